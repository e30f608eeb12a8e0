//! Puts the ids that a caller may hold in place of the agent's own.

use std::borrow::Cow;

use super::Reply;
use crate::decode::rewrite_list;
use crate::json::{Document, New, NodeId};

/// An id as the agent knows it, and as the caller does.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct MappedId {
    /// The agent's form.
    #[serde(rename = "agent")]
    pub upstream: String,
    /// The caller's form.
    #[serde(rename = "shown")]
    pub public: String,
}

/// The task and context that a reply is about.
#[derive(Clone, Debug, Default)]
pub struct MappedIds {
    /// The task.
    pub task: Option<MappedId>,
    /// The context.
    pub context: Option<MappedId>,
}

impl Reply<'_> {
    /// The id of the task that the reply is about. A direct message may have none.
    pub fn task(&self) -> Option<Cow<'_, str>> {
        self.item.task.map(|task| self.doc.text(task))
    }

    /// The id of its context.
    pub fn context(&self) -> Option<Cow<'_, str>> {
        self.item.context.map(|context| self.doc.text(context))
    }

    /// Rewrites every protocol field that holds an id. A field that names any other task or
    /// context is left out. `reference` decides on each of the `referenceTaskIds`, and is told
    /// whether the message that cites it came from a caller.
    pub fn show_ids(&mut self, ids: &MappedIds, mut reference: impl FnMut(&str, bool) -> Option<String>) {
        let (doc, item) = (&mut self.doc, &self.item);
        let messages = item.messages().map(|m| (m.task, m.context, m.references, m.from_user));
        for (task, context, references, from_user) in
            [(item.task, item.context, item.references, false)].into_iter().chain(messages)
        {
            show(doc, task, ids.task.as_ref());
            show(doc, context, ids.context.as_ref());
            rewrite_list(doc, references, |id| reference(id, from_user));
        }
    }
}

fn show(doc: &mut Document<'_>, node: Option<NodeId>, id: Option<&MappedId>) {
    let Some(node) = node else { return };
    match id.filter(|id| doc.text(node) == id.upstream) {
        Some(id) => doc.set(node, New::Text(&id.public)),
        None => doc.remove(node),
    }
}
