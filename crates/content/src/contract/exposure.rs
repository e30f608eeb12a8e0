//! What a caller sees of a reply besides its artifacts, and the removal of the rest.

use gate_protocol::json::{Document, Kind, NodeId};
use gate_protocol::{Parts, Reply, TaskState, has_stack_trace};

use super::fields::{drop_malformed_labels, is_timestamp};
use super::{Contracts, Notes, PartFilter};

/// Which parts of a reply, besides its artifacts, a caller sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Exposure {
    /// The status message of a running or completed task.
    pub progress: bool,
    /// The agent's messages in the history.
    pub history: bool,
    /// The agent's metadata, artifact descriptions and unknown fields, and the text of its errors and failures.
    pub metadata: bool,
}

impl Exposure {
    /// Everything is shown.
    pub const ALL: Self = Self { progress: true, history: true, metadata: true };
    /// Nothing is shown.
    pub const NONE: Self = Self { progress: false, history: false, metadata: false };

    /// The parts that are set, by their names in policies.
    pub fn names(self) -> Vec<&'static str> {
        let parts = [(self.progress, "progress"), (self.history, "history"), (self.metadata, "metadata")];
        parts.into_iter().filter_map(|(set, name)| set.then_some(name)).collect()
    }

    /// What is left once the parts that are set in `hidden` are taken away.
    #[must_use]
    pub fn without(self, hidden: Self) -> Self {
        Self {
            progress: self.progress && !hidden.progress,
            history: self.history && !hidden.history,
            metadata: self.metadata && !hidden.metadata,
        }
    }
}

/// Removes what `exposure` and `contracts` keep from the caller.
pub(super) fn hide(reply: &mut Reply<'_>, exposure: Exposure, contracts: &Contracts, notes: &mut Notes) {
    let is_enforced = contracts.enforced_artifacts().is_some();
    let state = reply.state();
    // The caller cannot go on without knowing why the task stopped.
    let explains = matches!(
        state,
        Some(TaskState::InputRequired | TaskState::AuthRequired | TaskState::Failed | TaskState::Rejected)
    );
    if !exposure.history {
        reply.hide_history();
    }
    if !exposure.progress && !explains {
        reply.hide_status_message();
    }
    if !contracts.drop_parts.is_empty() {
        drop_framework_parts(reply, &contracts.drop_parts, explains, notes);
    }
    // SDKs put the text of an exception into a failed task's message, as they do into an error.
    let has_failed = state == Some(TaskState::Failed);
    let gave_up = has_failed || state == Some(TaskState::Rejected);
    if (has_failed && !exposure.metadata) || (gave_up && is_enforced && status_has_stack_trace(reply)) {
        reply.withhold_status_text();
    }
    if is_enforced {
        reply.hide_timestamp_unless(is_timestamp);
        for artifact in &mut reply.item.artifacts {
            drop_malformed_labels(&mut reply.doc, &mut artifact.parts);
        }
    }
    if !exposure.metadata {
        reply.hide_metadata(!explains);
    }
}

/// Removes the parts that `filters` match, and each message that had no others.
fn drop_framework_parts(reply: &mut Reply<'_>, filters: &[PartFilter], explains: bool, notes: &mut Notes) {
    let mut drop_from = |doc: &mut Document<'_>, parts: &mut Parts, is_explanation: bool| {
        let before = parts.as_slice().len();
        parts.remove_if(doc, |doc, part| {
            filters.iter().any(|filter| (filter.everywhere || !is_explanation) && filter.matches(doc, part))
        });
        notes.count_dropped_parts(before - parts.as_slice().len());
        parts.were_all_removed()
    };
    if let Some(message) = reply.item.status.as_mut().and_then(|status| status.message.as_mut())
        && drop_from(&mut reply.doc, &mut message.parts, explains)
    {
        reply.hide_status_message();
    }
    for message in reply.item.history_mut() {
        if drop_from(&mut reply.doc, &mut message.parts, false) {
            reply.doc.remove(message.node);
        }
    }
    for artifact in &mut reply.item.artifacts {
        drop_from(&mut reply.doc, &mut artifact.parts, false);
    }
}

/// Looks at the joined text of the status message, and at each other string in it.
fn status_has_stack_trace(reply: &Reply<'_>) -> bool {
    fn in_any_string(doc: &Document<'_>, value: NodeId) -> bool {
        match doc.kind(value) {
            Kind::Text => has_stack_trace(&doc.text(value)),
            _ => doc.children(value).any(|child| in_any_string(doc, child)),
        }
    }
    reply.item.status.iter().filter_map(|status| status.message.as_ref()).any(|message| {
        let joined: String = message.parts.texts().map(|text| reply.doc.text(text)).collect();
        has_stack_trace(&joined) || in_any_string(&reply.doc, message.node)
    })
}
