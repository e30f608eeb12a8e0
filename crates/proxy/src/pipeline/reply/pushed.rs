//! Counts what an agent has pushed of a task's artifacts. Agents never repeat a notification that
//! failed, so only a comparison with the task itself shows that a chunk was missed.

use gate_protocol::{Content, ItemKind, Phase, Reply};
use serde::{Deserialize, Serialize};

/// Webhooks store this.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PushedArtifacts {
    size: usize,
    /// The receiver has an artifact that came in chunks, or that more chunks could continue.
    may_have_a_gap: bool,
    /// The receiver certainly lacks a chunk, since the gateway refused it.
    has_a_gap: bool,
    /// The notification in hand has artifacts.
    #[serde(skip)]
    has_chunk_in_hand: bool,
}

impl PushedArtifacts {
    /// Counts the artifacts of a notification as the agent wrote it.
    pub(super) fn observe(&mut self, reply: &Reply<'_>) {
        let (size, chunks) = (artifacts_size(reply), &reply.item.artifacts);
        match reply.item.kind {
            ItemKind::Task if !chunks.is_empty() => {
                *self =
                    Self { size, may_have_a_gap: reply.phase() == Some(Phase::Running), ..Self::default() };
            }
            ItemKind::ArtifactUpdate => {
                self.size += size;
                self.may_have_a_gap |= chunks.iter().any(|chunk| chunk.append.is_some() || !chunk.last_chunk);
            }
            _ => return,
        }
        self.has_chunk_in_hand = true;
    }

    /// Notes that the notification in hand was refused.
    pub(super) fn refuse(&mut self) {
        self.has_a_gap |= self.has_chunk_in_hand;
    }

    pub(super) fn may_have_a_gap(&self) -> bool {
        self.may_have_a_gap || self.has_a_gap
    }

    pub(super) fn has_a_gap(&self) -> bool {
        self.has_a_gap
    }

    /// Whether `task` lacks some of what was pushed, as when an agent notifies before it saves.
    pub(super) fn is_ahead_of(&self, task: &Reply<'_>) -> bool {
        task.phase() == Some(Phase::Running) && artifacts_size(task) < self.size
    }

    /// Whether the receiver's artifacts differ from those of `task`. From here on they count as the same.
    pub(super) fn compare(&mut self, task: &Reply<'_>) -> bool {
        let before = std::mem::replace(self, Self { size: artifacts_size(task), ..Self::default() });
        self.has_chunk_in_hand = true;
        before.has_a_gap || (before.may_have_a_gap && before.size != self.size)
    }
}

/// The bytes of text, and the number of other parts. Neither changes when an agent joins its chunks.
fn artifacts_size(reply: &Reply<'_>) -> usize {
    let parts = reply.item.artifacts.iter().flat_map(|artifact| artifact.parts.as_slice());
    parts
        .map(|part| if let Content::Text(text) = part.content { reply.doc.text(text).len() } else { 1 })
        .sum()
}
