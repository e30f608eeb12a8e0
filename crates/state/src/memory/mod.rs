//! Limits and quotas in this process's memory. The embedded store always uses them, and the
//! Redis store does while Redis is away. All times here are the clock's steady ones.

mod buckets;
mod deadlines;
mod slots;
mod table;

use std::sync::Arc;

use crate::{Admission, Denied, Grant, Key, LimitKind, Quota, Slot, clock, settings::TURNS_LIFE};
use buckets::Buckets;
pub(crate) use deadlines::Deadlines;
use slots::Slots;
use table::Lapsing;
pub(crate) use table::Table;

#[derive(Default)]
pub(crate) struct Memory {
    pub(crate) buckets: Buckets,
    pub(crate) slots: Arc<Slots>,
    turns: Table<Count>,
    chain_sends: Table<Count>,
    marks: Table<u64>,
}

#[derive(Default)]
struct Count {
    taken: usize,
    until: u64,
}

impl Lapsing for Count {
    fn until(&self) -> u64 {
        self.until
    }
}

impl Memory {
    /// Everything of an admission but its aliases, in the same order as `limits.lua`.
    pub(crate) fn admit(&self, admission: &Admission<'_>, now: u64, idle: u64) -> Result<Grant, Denied> {
        // Whoever replays a proof must not spend the tokens of the one who made it.
        if let Some(once) = admission.once {
            self.mark(once.key, now + clock::span(once.ttl), now)?;
        }
        let observed = self.buckets.take(admission.buckets, now).inspect_err(|_| {
            admission.once.iter().for_each(|once| self.unmark(once.key));
        })?;
        let mut slot = Slot::default();
        if let Some(request) = &admission.slot
            && let Some(ticket) = self.slots.reserve(request, now, idle)?
        {
            slot = Slot::new(self.slots.clone(), request.principal, ticket);
        }
        if let Some((quota, life)) = admission.chain {
            count(&self.chain_sends, quota, now, clock::span(life), LimitKind::Chain)?;
        }
        if let Some(quota) = admission.turn {
            count(&self.turns, quota, now, TURNS_LIFE, LimitKind::Turn)?;
        }
        Ok(Grant { slot, aliases: Vec::new(), observed })
    }

    pub(crate) fn mark(&self, key: Key, until: u64, now: u64) -> Result<(), Denied> {
        let mut marks = self.marks.shard(key);
        if marks.get(&key).is_some_and(|held| *held > now) {
            return Err(LimitKind::Replay.denied());
        }
        // Dropping a live mark would allow a replay, so a full table refuses.
        if marks.len() >= table::MAX_SHARD_KEYS {
            return Err(LimitKind::Unavailable.denied());
        }
        marks.insert(key, until);
        Ok(())
    }

    fn unmark(&self, key: Key) {
        self.marks.shard(key).remove(&key);
    }

    /// Frees what has lapsed in a part of each table. Call it every second.
    pub(crate) fn sweep(&self, now: u64) {
        self.buckets.sweep(now);
        self.slots.sweep(now);
        self.turns.sweep(now);
        self.chain_sends.sweep(now);
        self.marks.sweep(now);
    }
}

/// Adds one to a count that lapses after `life`, unless it has reached its quota.
fn count(table: &Table<Count>, quota: Quota, now: u64, life: u64, kind: LimitKind) -> Result<(), Denied> {
    table.update(quota.key, |count| {
        let taken = if count.until > now { count.taken } else { 0 };
        if taken >= quota.limit {
            return Err(kind.denied());
        }
        *count = Count { taken: taken + 1, until: now + life };
        Ok(())
    })
}
