//! Limits and quotas in this process's memory. The embedded store always uses them, and the
//! Redis store does while Redis is away.

mod buckets;
mod slots;
mod table;

use std::sync::Arc;

use crate::{
    Admission, Admitted, Denied, Key, LimitKind, Quota, Slot, admission::Reservation, clock, settings::QUIET,
};
use buckets::Buckets;
use slots::Slots;
use table::{Lapsing, Table};

#[derive(Default)]
pub(crate) struct Local {
    pub(crate) buckets: Buckets,
    pub(crate) slots: Slots,
    turns: Table<Turns>,
    marks: Table<u64>,
}

#[derive(Default)]
struct Turns {
    taken: usize,
    until: u64,
}

impl Lapsing for Turns {
    fn until(&self) -> u64 {
        self.until
    }
}

impl Local {
    /// Everything of an admission but its aliases.
    pub(crate) fn admit(self: &Arc<Self>, admission: &Admission<'_>, now: u64) -> Result<Admitted, Denied> {
        let observed = self.buckets.take(admission.buckets, now)?;
        if let Some(once) = admission.once {
            // Whoever replays a proof must not spend the tokens of the one who made it.
            self.mark(once.key, now + clock::span(once.ttl), now)
                .inspect_err(|_| self.buckets.give_back(admission.buckets, &observed))?;
        }
        let mut slot = Slot::default();
        if let Some(quota) = admission.slot {
            self.slots.reserve(quota, now)?;
            slot.0 = Some(Reservation::Local(Arc::clone(self), quota.key));
        }
        if let Some(quota) = admission.turn {
            self.take_turn(quota, now)?;
        }
        Ok(Admitted { slot, aliases: Vec::new(), observed })
    }

    pub(crate) fn mark(&self, key: Key, until: u64, now: u64) -> Result<(), Denied> {
        let mut marks = self.marks.shard(key);
        if marks.get(&key).is_some_and(|held| *held > now) {
            return Err(LimitKind::Replay.for_now());
        }
        // Dropping a live mark would allow a replay, so a full table refuses.
        if marks.len() >= table::SHARD_CAPACITY {
            return Err(LimitKind::Unavailable.for_now());
        }
        marks.insert(key, until);
        Ok(())
    }

    fn take_turn(&self, quota: Quota, now: u64) -> Result<(), Denied> {
        self.turns.update(quota.key, |turns| {
            let taken = if turns.until > now { turns.taken } else { 0 };
            if taken >= quota.limit {
                return Err(LimitKind::Turn.for_now());
            }
            *turns = Turns { taken: taken + 1, until: now + QUIET };
            Ok(())
        })
    }

    /// Frees what has lapsed in a part of each table. Call it every second.
    pub(crate) fn sweep(&self, now: u64) {
        self.buckets.sweep(now);
        self.slots.sweep(now);
        self.turns.sweep(now, |_| {});
        self.marks.sweep(now, |_| {});
    }
}
