//! Keeps a call's task in its owner's list, and in its principal's quotas, as replies show it.

use std::time::{Duration, SystemTime};

use gate_protocol::{ItemKind, Phase, Reply, TaskState};
use gate_state::{Slot, TaskPhase, TaskUpdate};
use tokio::time::Instant;

use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::{Ids, Reach};

/// A model's every token can be a status update. While the state stays the same, the index hears of
/// one this often, which keeps the task's slot and its place in the list.
const SAME_STATE_INTERVAL: Duration = Duration::from_secs(1);

/// What the replies to one call have shown of its task, and how much of that the store knows.
#[derive(Default)]
pub(in crate::pipeline) struct TaskIndex {
    /// The place among its principal's running tasks that a send has reserved.
    slot: Slot,
    /// The call is a send, so its task counts against its principal.
    sent: bool,
    /// The call starts its task, and the index does not have it yet.
    is_new: bool,
    has_seen_a_reply: bool,
    status: Option<(TaskState, Option<SystemTime>)>,
    /// `status` has come since the last write.
    unwritten: bool,
    written: Option<(TaskState, Instant)>,
}

impl TaskIndex {
    /// For a send, which starts a task unless `ids` names one.
    pub(in crate::pipeline) fn of_send(slot: Slot, ids: &Ids) -> Self {
        Self { slot, sent: true, is_new: ids.task().is_none(), ..Self::default() }
    }

    pub(super) fn observe(&mut self, reply: &Reply<'_>) {
        let implied = self.is_new && self.status.is_none() && reply.item.kind == ItemKind::ArtifactUpdate;
        self.has_seen_a_reply = true;
        if let Some(state) = reply.state().or(implied.then_some(TaskState::Working)) {
            (self.status, self.unwritten) = (Some((state, reply.status_time())), true);
        }
    }

    pub(super) fn has_seen_a_reply(&self) -> bool {
        self.has_seen_a_reply
    }

    /// The task's latest state, and the time that the agent gave for it.
    pub(super) fn status(&self) -> Option<(TaskState, Option<SystemTime>)> {
        self.status
    }

    pub(super) fn phase(&self) -> Option<Phase> {
        self.status.map(|(state, _)| state.phase())
    }

    /// Whether there is a task, which has not been seen to end.
    pub(super) fn may_go_on(&self, ids: &Ids) -> bool {
        ids.task().is_some() && self.phase() != Some(Phase::Ended)
    }

    /// Whether the index lacks a status that is worth a write.
    pub(super) fn has_news(&self) -> bool {
        let is_stale = |state| {
            self.written.is_none_or(|(known, at)| known != state || at.elapsed() >= SAME_STATE_INTERVAL)
        };
        self.unwritten && self.status.is_some_and(|(state, _)| is_stale(state))
    }

    pub(super) async fn write(&mut self, client: &AgentClient, ids: &Ids) {
        let Some((state, status_time)) = self.status.filter(|_| self.has_news()) else { return };
        (self.unwritten, self.written) = (false, Some((state, Instant::now())));
        let Some(task) = ids.mapped.task.as_ref().filter(|_| ids.reach != Reach::Foreign) else { return };
        let shown = ids.indexed_as(client.sealer(), task);
        let update = TaskUpdate {
            owner: ids.owner_key,
            principal: client.principal_key,
            task: &task.upstream,
            shown: &shown,
            context: ids.context().unwrap_or_default(),
            state: state as u8,
            phase: match state.phase() {
                Phase::Running => TaskPhase::Running,
                Phase::Interrupted => TaskPhase::Paused,
                Phase::Ended => TaskPhase::Ended,
            },
            sent: self.sent,
            status_time,
            created: std::mem::take(&mut self.is_new),
        };
        client.store().record(update, std::mem::take(&mut self.slot)).await;
    }
}
