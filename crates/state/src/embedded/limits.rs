//! Saves long rate limits and replay marks, and brings them back into memory.

use fjall::OwnedWriteBatch;
use foldhash::HashMap;

use super::{
    journal::Change,
    tables::{Added, Kind, Tables},
};
use crate::{Unavailable, clock::Clock, memory::Memory};

pub(super) fn save(
    tables: &Tables,
    changes: &[Change<'_>],
    batch: &mut OwnedWriteBatch,
) -> Result<(), Unavailable> {
    let mut buckets = HashMap::default();
    for change in changes {
        match change {
            Change::Bucket { key, until } => drop(buckets.insert(key, *until)),
            Change::Mark { key, until } => tables.put(batch, Kind::Mark, &[&key.0], *until, &())?,
            Change::Task { .. } | Change::Forget { .. } | Change::Alias(_) => {}
        }
    }
    let now = tables.clock.now();
    buckets.into_iter().try_for_each(|(key, until)| tables.put(batch, Kind::Bucket, &[&key.0], until, &now))
}

pub(super) fn load(tables: &Tables, memory: &Memory) -> Result<(), Unavailable> {
    let clock = &tables.clock;
    tables.each(Kind::Bucket, |key, until, Added::<u64>(saved)| {
        // A bucket has refilled only for the time that has passed by both clocks since it was saved.
        let now = clock.now();
        let until = now + until.saturating_sub(saved.unwrap_or(0).max(now - clock.lead()));
        restore(&Change::Bucket { key, until }, memory, clock);
        Ok::<_, Unavailable>(())
    })?;
    tables.each(Kind::Mark, |key, until, ()| {
        restore(&Change::Mark { key, until: until + clock.doubt() }, memory, clock);
        Ok(())
    })
}

pub(super) fn restore(change: &Change<'_>, memory: &Memory, clock: &Clock) {
    match *change {
        Change::Bucket { key, until } => memory.buckets.restore(key, clock.to_steady(until)),
        Change::Mark { key, until } => drop(memory.mark(key, clock.to_steady(until), clock.steady())),
        Change::Task { .. } | Change::Forget { .. } | Change::Alias(_) => {}
    }
}
