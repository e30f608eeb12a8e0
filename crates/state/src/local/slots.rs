//! Each principal's running tasks, and its calls that are about to start one.

use foldhash::HashMap;

use super::table::{Lapsing, Table};
use crate::{Denied, Key, LimitKind, Quota, TaskUpdate};

#[derive(Default)]
pub(crate) struct Slots(Table<Running>);

#[derive(Default)]
struct Running {
    reserved: usize,
    /// When each task's slot lapses, by its tag.
    tasks: HashMap<u64, u64>,
    /// No slot lapses before this, so a principal at its limit is refused without a scan.
    earliest: u64,
    latest: u64,
}

impl Lapsing for Running {
    fn until(&self) -> u64 {
        if self.reserved > 0 { u64::MAX } else { self.latest }
    }
}

impl Running {
    fn lapse(&mut self, now: u64) {
        if self.earliest <= now {
            self.tasks.retain(|_, until| *until > now);
            self.earliest = self.tasks.values().copied().min().unwrap_or(u64::MAX);
        }
    }
}

impl Slots {
    pub(super) fn reserve(&self, quota: Quota, now: u64) -> Result<(), Denied> {
        self.0.update(quota.key, |running| {
            if running.reserved + running.tasks.len() >= quota.limit {
                running.lapse(now);
            }
            if running.reserved + running.tasks.len() >= quota.limit {
                return Err(LimitKind::Slot.for_now());
            }
            running.reserved += 1;
            Ok(())
        })
    }

    pub(crate) fn release(&self, principal: Key) {
        self.0.update(principal, |running| running.reserved = running.reserved.saturating_sub(1));
    }

    /// Takes, renews or frees the slot of a task that was seen. It lapses after `idle`.
    pub(crate) fn track(&self, update: &TaskUpdate<'_>, now: u64, idle: u64) {
        let (task, until) = (update.owner.tag(update.task), now + idle);
        self.0.update(update.principal, |running| {
            let counts = update.sent || running.tasks.get(&task).is_some_and(|held| *held > now);
            if update.running && counts {
                running.tasks.insert(task, until);
                running.earliest = running.earliest.min(until);
                running.latest = running.latest.max(until);
            } else {
                running.tasks.remove(&task);
            }
        });
    }

    pub(super) fn sweep(&self, now: u64) {
        self.0.sweep(now, |running| running.lapse(now));
    }
}
