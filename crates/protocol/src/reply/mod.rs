//! An agent's answer, decoded from any dialect.

mod envelope;
mod ids;
mod item;
mod page;
mod shape;
mod template;
mod webhooks;

use std::time::SystemTime;

use smallvec::SmallVec;

pub use envelope::{Answer, Envelope};
pub use ids::{MappedId, MappedIds};
pub use page::TaskPage;
pub use shape::name_keys;
pub use template::EventTemplate;
pub use webhooks::WebhookReply;

use crate::decode::{Artifact, Message, parse_time};
use crate::error::WITHHELD_TEXT;
use crate::json::{Document, NodeId};
use crate::{ItemKind, Phase, Repairs, TaskState};

/// A task, a direct message or a stream event.
#[derive(Debug)]
pub struct Reply<'s> {
    /// The JSON, with the edits made so far.
    pub doc: Document<'s>,
    /// Where its protocol fields lie.
    pub item: Item,
    /// What had to be put right to read it.
    pub repairs: Repairs,
}

/// The protocol fields of a [`Reply`].
#[derive(Clone, Debug)]
pub struct Item {
    /// Which of the four it is.
    pub kind: ItemKind,
    /// The status of a task or status update.
    pub status: Option<Status>,
    /// A task's artifacts, an update's one chunk, or the direct message.
    pub artifacts: SmallVec<[Artifact; 1]>,
    /// The artifacts were not asked for, so none can be missing.
    pub artifacts_hidden: bool,
    /// The list of a task's artifacts.
    artifact_list: Option<NodeId>,
    pub(crate) node: NodeId,
    task: Option<NodeId>,
    context: Option<NodeId>,
    references: Option<NodeId>,
    history: Option<(NodeId, Vec<Message>)>,
    /// Metadata, descriptions and unknown members, except the status message's.
    extras: Vec<NodeId>,
}

/// A task's status.
#[derive(Clone, Debug)]
pub struct Status {
    /// The state.
    pub state: TaskState,
    /// What the agent says with it.
    pub message: Option<Message>,
    node: NodeId,
    timestamp: Option<NodeId>,
    message_extras: Vec<NodeId>,
}

/// Most artifacts that one stream may carry. ADK makes one for each tool call.
pub const MAX_ARTIFACTS: usize = 10_000;

impl Reply<'_> {
    /// The task's state, if the reply gives one.
    pub fn state(&self) -> Option<TaskState> {
        self.item.status.as_ref().map(|status| status.state)
    }

    /// The class of [`Self::state`].
    pub fn phase(&self) -> Option<Phase> {
        self.state().map(TaskState::phase)
    }

    /// When the agent says that the status was set.
    pub fn status_time(&self) -> Option<SystemTime> {
        parse_time(&self.doc.text(self.item.status.as_ref()?.timestamp?))
    }

    /// Leaves out the status message.
    pub fn hide_status_message(&mut self) {
        if let Some(message) = self.item.status.as_mut().and_then(|status| status.message.take()) {
            self.doc.remove(message.node);
        }
    }

    /// Puts the words for a withheld error in place of all that the status message says.
    pub fn withhold_status_text(&mut self) {
        let Some(Status { message: Some(message), message_extras, .. }) = &mut self.item.status else {
            return;
        };
        message_extras.iter().for_each(|extra| self.doc.remove(*extra));
        message.parts.remove_if(&mut self.doc, |_, _| true);
        if message.parts.were_all_removed() {
            message.parts.push_text(&mut self.doc, message.node, WITHHELD_TEXT);
        }
    }

    /// Leaves out the status's timestamp, unless its text `is_valid`.
    pub fn hide_timestamp_unless(&mut self, is_valid: impl FnOnce(&str) -> bool) {
        let Some(status) = &mut self.item.status else { return };
        if let Some(timestamp) = status.timestamp.take_if(|time| !is_valid(&self.doc.text(*time))) {
            self.doc.remove(timestamp);
        }
    }

    /// Leaves out the task's history.
    pub fn hide_history(&mut self) {
        if let Some((list, _)) = self.item.history.take() {
            self.doc.remove(list);
        }
    }

    /// Stops listing the messages that a check has removed from the history.
    pub fn forget_removed_history(&mut self) {
        self.item
            .history
            .iter_mut()
            .for_each(|(_, messages)| messages.retain(|it| self.doc.is_attached(it.node)));
    }

    /// Leaves out metadata, descriptions and unknown members; the status message's only if asked.
    pub fn hide_metadata(&mut self, of_status_message: bool) {
        let status = self.item.status.iter().filter(|_| of_status_message);
        for extra in self.item.extras.iter().chain(status.flat_map(|status| &status.message_extras)) {
            self.doc.remove(*extra);
        }
    }

    /// Leaves out a task's artifacts.
    pub fn hide_artifacts(&mut self) {
        self.item.artifacts.clear();
        self.item.artifacts_hidden = true;
        if let Some(list) = self.item.artifact_list.take() {
            self.doc.remove(list);
        }
    }

    /// The task, message or event alone, with no envelope.
    pub fn item_json(&self) -> Vec<u8> {
        self.doc.to_bytes(self.item.node)
    }
}

impl Item {
    /// The messages of the task's history.
    pub fn history_mut(&mut self) -> &mut [Message] {
        self.history.as_mut().map_or(&mut [], |(_, messages)| messages)
    }

    /// The messages of the task's history.
    pub fn history(&self) -> &[Message] {
        self.history.as_ref().map_or(&[], |(_, messages)| messages)
    }

    /// The message of the history that `node` is, or lies in.
    pub fn history_message_around(&self, doc: &Document<'_>, node: NodeId) -> Option<NodeId> {
        let (list, _) = self.history.as_ref()?;
        std::iter::successors(Some(node), |node| doc.container_of(*node))
            .find(|node| doc.container_of(*node) == Some(*list))
    }

    /// All metadata, descriptions, extensions and unknown members, hidden or not.
    pub fn extras(&self) -> impl Iterator<Item = NodeId> {
        self.extras.iter().chain(self.status.iter().flat_map(|status| &status.message_extras)).copied()
    }

    /// The status's timestamp, which may be any string.
    pub fn timestamp(&self) -> Option<NodeId> {
        self.status.as_ref()?.timestamp
    }

    /// The status message, and then the history.
    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        let history = self.history.iter().flat_map(|(_, messages)| messages);
        self.status.iter().filter_map(|status| status.message.as_ref()).chain(history)
    }
}
