//! Counters, and tables of them by name.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use parking_lot::Mutex;

/// An amount in use, which never passes the limit that it is raised under.
#[derive(Default)]
pub(super) struct Level(AtomicUsize);

impl Level {
    pub(super) fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(super) fn raise(&self, by: usize, limit: usize) -> bool {
        let raised = |level: usize| level.checked_add(by).filter(|&level| level <= limit);
        by == 0 || self.0.try_update(Relaxed, Relaxed, raised).is_ok()
    }

    pub(super) fn lower(&self, by: usize) {
        if by > 0 {
            self.0.fetch_sub(by, Relaxed);
        }
    }
}

/// Accounts by name, split so that cores seldom meet at a lock.
#[derive(Default)]
pub(crate) struct Accounts<A> {
    hasher: foldhash::fast::RandomState,
    shards: [Shard<A>; 32],
}

#[derive(Default)]
#[repr(align(128))]
struct Shard<A>(Mutex<Table<A>>);

#[derive(Default)]
struct Table<A> {
    accounts: HashMap<Box<str>, Arc<A>>,
    /// How many were in use at the last sweep.
    busy: usize,
}

impl<A: Default> Accounts<A> {
    /// Idle accounts are kept up to this many a shard, so that regular callers cost no allocation.
    const KEPT: usize = 512;

    pub(super) fn are_idle(&self) -> bool {
        let is_idle = |account: &Arc<A>| Arc::strong_count(account) == 1;
        self.shards.iter().all(|shard| shard.0.lock().accounts.values().all(is_idle))
    }

    pub(crate) fn open(&self, name: &str) -> Arc<A> {
        let [first, ..] = &self.shards;
        let shard = self.shards.get(self.hasher.hash_one(name) as usize % self.shards.len()).unwrap_or(first);
        let mut table = shard.0.lock();
        if let Some(account) = table.accounts.get(name) {
            return Arc::clone(account);
        }
        // Waiting until the table has doubled keeps the sweep's cost for each name constant.
        if table.accounts.len() >= Self::KEPT + 2 * table.busy {
            table.sweep();
        }
        Arc::clone(table.accounts.entry(name.into()).or_default())
    }

    /// Drops the accounts that nothing holds.
    pub(super) fn forget_idle(&self) {
        self.shards.iter().for_each(|shard| shard.0.lock().sweep());
    }
}

impl<A> Table<A> {
    fn sweep(&mut self) {
        self.accounts.retain(|_, account| Arc::strong_count(account) > 1);
        self.busy = self.accounts.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_accounts_are_forgotten_and_busy_ones_are_not() {
        let accounts = Accounts::<Level>::default();
        let busy = accounts.open("ann");
        (0..100_000).for_each(|n| drop(accounts.open(&n.to_string())));
        let limit = 2 * Accounts::<Level>::KEPT;
        assert!(accounts.shards.iter().all(|shard| shard.0.lock().accounts.len() < limit));
        assert!(Arc::ptr_eq(&busy, &accounts.open("ann")));
    }
}
