//! The kinds of thing that an agent answers with, and the names by which each is known.

use crate::json::{Document, Kind, NodeId};
use crate::words::{fold_key, is_same_word};

/// The members in which some client looks for a task, its content or its ids.
const PROTOCOL_MEMBERS: [(&str, Kind); 15] = [
    ("result", Kind::Object),
    ("task", Kind::Object),
    ("message", Kind::Object),
    ("msg", Kind::Object),
    ("statusUpdate", Kind::Object),
    ("artifactUpdate", Kind::Object),
    ("status", Kind::Object),
    ("artifact", Kind::Object),
    ("artifacts", Kind::List),
    ("history", Kind::List),
    ("parts", Kind::List),
    ("content", Kind::List),
    ("taskId", Kind::Text),
    ("contextId", Kind::Text),
    ("sessionId", Kind::Text),
];

/// What a [`Reply`](crate::Reply) is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemKind {
    /// A snapshot of a task.
    Task,
    /// A direct answer, outside any task.
    Message,
    /// A change of status.
    StatusUpdate,
    /// A chunk of an artifact.
    ArtifactUpdate,
}

impl ItemKind {
    pub(crate) fn tag(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::Message => "message",
            Self::StatusUpdate => "status-update",
            Self::ArtifactUpdate => "artifact-update",
        }
    }

    /// The kind that a tag or a wrapper's key names, in any spelling.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let all = [Self::StatusUpdate, Self::ArtifactUpdate, Self::Task, Self::Message];
        let exact = all.into_iter().find(|kind| kind.tag() == name);
        exact.or_else(|| all.into_iter().find(|kind| is_same_word(kind.tag(), name)))
    }

    /// The member of ProtoJSON's wrapper that holds this kind of item.
    pub(crate) fn wrapper_key(self) -> &'static str {
        match self {
            Self::Task | Self::Message => self.tag(),
            Self::StatusUpdate => "statusUpdate",
            Self::ArtifactUpdate => "artifactUpdate",
        }
    }
}

pub(crate) fn is_protocol_member(doc: &Document<'_>, member: NodeId) -> bool {
    // Cleaning comes later, and a case-blind parser folds more than ASCII.
    let key: String = fold_key(doc.key(member)).collect();
    PROTOCOL_MEMBERS.iter().any(|(name, kind)| doc.kind(member) == *kind && name.eq_ignore_ascii_case(&key))
}
