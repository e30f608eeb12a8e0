//! Which of a new task's artifacts have begun, so that a first chunk which claims to append is known for what it is.

use std::collections::BTreeSet;

use gate_protocol::json::{Kind, New};
use gate_protocol::{ItemKind, Repair, Repairs, Reply, TaskState};

/// Past this many bytes of ids, chunks go on as they came.
const MAX_HELD: usize = 64 << 10;
/// What the tree and the allocator add to each id.
const OVERHEAD: usize = 64;

/// The artifacts that a stream has begun. The default is for a stream that starts its task.
#[derive(Debug, Default)]
pub(super) struct Starts {
    begun: BTreeSet<Box<str>>,
    held: usize,
    /// An artifact may have begun that is not in `begun`.
    is_partial: bool,
    /// The agent has shown the task. Until then it may be continuing an older one of the same context.
    has_seen_task: bool,
}

impl Starts {
    /// For a task that may have artifacts already.
    pub(super) fn unknown() -> Self {
        Self { is_partial: true, ..Self::default() }
    }

    pub(super) fn held(&self) -> usize {
        self.held
    }

    /// Clears `append` on a chunk that begins its artifact. SDK clients drop such a chunk, or fail on it.
    pub(super) fn observe(&mut self, reply: &mut Reply<'_>, repairs: &mut Repairs) {
        if self.is_partial || reply.item.kind == ItemKind::Message {
            return;
        }
        self.has_seen_task |=
            reply.item.kind == ItemKind::Task || reply.state() == Some(TaskState::Submitted);
        let is_followed_chunk = self.has_seen_task && reply.item.kind == ItemKind::ArtifactUpdate;
        for artifact in &mut reply.item.artifacts {
            let key = artifact.id.map_or_else(|| artifact.key(&reply.doc).into(), |id| reply.doc.text(id));
            if self.begun.contains(&*key) {
                continue;
            }
            self.held += key.len() + OVERHEAD;
            if self.held > MAX_HELD {
                *self = Self::unknown();
                return;
            }
            self.begun.insert(key.into());
            if let Some(append) = artifact.append.take_if(|_| is_followed_chunk) {
                reply.doc.set(append, New::Json(Kind::Bool, "false"));
                repairs.insert(Repair::FirstChunk);
            }
        }
    }
}
