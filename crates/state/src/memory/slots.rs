//! Each principal's running and paused tasks, and its calls that are about to start one.

use super::{
    deadlines::Deadlines,
    table::{Lapsing, Table},
};
use crate::{
    Denied, Key, LimitKind, SlotRequest, TaskPhase, TaskUpdate,
    admission::{Release, Ticket},
};

#[derive(Default)]
pub(crate) struct Slots(Table<Tasks>);

/// Tasks are known by their tags.
#[derive(Default)]
struct Tasks {
    /// Calls whose task has no id yet.
    starting: usize,
    running: Deadlines,
    paused: Deadlines,
}

impl Lapsing for Tasks {
    fn until(&self) -> u64 {
        if self.starting > 0 { u64::MAX } else { self.running.until().max(self.paused.until()) }
    }

    fn heap_bytes(&self) -> usize {
        self.running.heap_bytes() + self.paused.heap_bytes()
    }

    fn tidy(&mut self, now: u64) {
        self.running.tidy(now);
        self.paused.tidy(now);
    }
}

impl Slots {
    /// Gives no ticket if the task has a slot already.
    pub(super) fn reserve(
        &self,
        request: &SlotRequest<'_>,
        now: u64,
        idle: u64,
    ) -> Result<Option<Ticket>, Denied> {
        let task = request.tag();
        self.0.update(request.principal, |tasks| {
            let is_in = |set: &Deadlines| task.is_some_and(|task| set.get(task, now).is_some());
            if is_in(&tasks.running) {
                return Ok(None);
            }
            let is_new = request.may_start && !is_in(&tasks.paused);
            if tasks.running.has_at_least(request.max_running.saturating_sub(tasks.starting), now) {
                return Err(LimitKind::Slot.denied());
            }
            if is_new && tasks.paused.has_at_least(request.max_paused, now) {
                return Err(LimitKind::Paused.denied());
            }
            let Some(task) = task else {
                tasks.starting += 1;
                return Ok(Some(Ticket::Starting));
            };
            tasks.running.set(task, now + idle);
            Ok(Some(Ticket::Resuming { task, until: now + idle }))
        })
    }

    /// Counts a task that was seen as running or paused until `idle` has passed, or no longer.
    pub(crate) fn track(&self, update: &TaskUpdate<'_>, now: u64, idle: u64) {
        let task = update.owner.tag(update.task);
        self.0.update(update.principal, |tasks| {
            let counts =
                update.sent || tasks.running.get(task, now).or(tasks.paused.get(task, now)).is_some();
            for (phase, set) in
                [(TaskPhase::Running, &mut tasks.running), (TaskPhase::Paused, &mut tasks.paused)]
            {
                if counts && update.phase == phase {
                    // One later than a reservation made at this instant, which must not match it.
                    set.set(task, now + idle + 1);
                } else {
                    set.remove(task);
                }
            }
        });
    }

    pub(super) fn sweep(&self, now: u64) {
        self.0.sweep(now);
    }
}

impl Release for Slots {
    fn release(&self, principal: Key, ticket: Ticket) {
        self.0.update(principal, |tasks| match ticket {
            Ticket::Starting => tasks.starting = tasks.starting.saturating_sub(1),
            // News of the task since then has made the slot the task's own.
            Ticket::Resuming { task, until } if tasks.running.get(task, 0) == Some(until) => {
                tasks.running.remove(task);
            }
            Ticket::Resuming { .. } | Ticket::InRedis(_) => {}
        });
    }
}
