//! A bounded map whose entries lapse, in shards so that workers rarely meet at a lock.

use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};

use crate::Key;

const SHARDS: usize = 64;
/// Just fills a hash table of 8,192 places; a whole table holds 458,752 keys.
pub(super) const MAX_SHARD_KEYS: usize = 7_168;
/// What the entries of one table may own besides their places in it.
const MAX_HEAP_BYTES: usize = 32 << 20;
const SHARDS_PER_SWEEP: usize = 8;

pub(crate) trait Lapsing: Default {
    /// From this time on, the entry says no more than its absence would.
    fn until(&self) -> u64;

    fn heap_bytes(&self) -> usize {
        0
    }

    /// Drops the parts of the entry that have lapsed.
    fn tidy(&mut self, _now: u64) {}
}

impl Lapsing for u64 {
    fn until(&self) -> u64 {
        *self
    }
}

pub(crate) struct Table<V> {
    shards: Box<[Mutex<HashMap<Key, V>>; SHARDS]>,
    swept: AtomicUsize,
    heap_bytes: AtomicUsize,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        let shards = Box::new(std::array::from_fn(|_| Mutex::default()));
        Self { shards, swept: AtomicUsize::new(0), heap_bytes: AtomicUsize::new(0) }
    }
}

impl<V: Lapsing> Table<V> {
    #[expect(clippy::indexing_slicing, reason = "the index is reduced to the array's length")]
    pub(super) fn shard(&self, key: Key) -> MutexGuard<'_, HashMap<Key, V>> {
        self.shards[usize::from(key.0[0]) % SHARDS].lock()
    }

    /// Changes the entry for `key`, making it if need be. A full table forgets the eighth of the shard's
    /// other entries that are nearest to lapsing: refusing instead would let a flood lock newcomers out.
    pub(crate) fn update<T>(&self, key: Key, change: impl FnOnce(&mut V) -> T) -> T {
        let mut shard = self.shard(key);
        if shard.len() >= MAX_SHARD_KEYS && !shard.contains_key(&key)
            || self.heap_bytes.load(Ordering::Relaxed) > MAX_HEAP_BYTES
        {
            let others = shard.iter().filter(|(other, _)| **other != key);
            let mut order: Vec<_> = others.map(|(key, value)| (value.until(), *key)).collect();
            order.sort_unstable();
            for (_, key) in order.iter().take(order.len().div_ceil(8)) {
                self.resized(shard.remove(key).map_or(0, |value| value.heap_bytes()), 0);
            }
        }
        let value = shard.entry(key).or_default();
        let before = value.heap_bytes();
        let result = change(value);
        self.resized(before, value.heap_bytes());
        result
    }

    /// Visits the next few shards, tidying each entry and dropping those that have lapsed.
    pub(crate) fn sweep(&self, now: u64) {
        let first = self.swept.fetch_add(SHARDS_PER_SWEEP, Ordering::Relaxed) % SHARDS;
        for shard in self.shards.iter().skip(first).take(SHARDS_PER_SWEEP) {
            let mut shard = shard.lock();
            shard.retain(|_, value| {
                let before = value.heap_bytes();
                value.tidy(now);
                let stays = value.until() > now;
                self.resized(before, if stays { value.heap_bytes() } else { 0 });
                stays
            });
            let room = shard.len() * 2;
            shard.shrink_to(room);
        }
    }

    fn resized(&self, before: usize, after: usize) {
        if before != after {
            self.heap_bytes.fetch_add(after.wrapping_sub(before), Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: usize) -> Key {
        Key((number as u128).to_be_bytes())
    }

    #[test]
    fn a_full_shard_forgets_what_is_nearest_to_lapsing() {
        let table = Table::<u64>::default();
        for number in 1..=MAX_SHARD_KEYS * 2 {
            table.update(key(number), |until| *until = number as u64);
        }
        let shard = table.shard(key(0));
        assert!(shard.len() <= MAX_SHARD_KEYS);
        assert!(!shard.contains_key(&key(1)));
        assert!(shard.contains_key(&key(MAX_SHARD_KEYS * 3 / 2)));
    }

    #[test]
    fn large_entries_are_bounded_in_bytes() {
        #[derive(Default)]
        struct Large(usize);
        impl Lapsing for Large {
            fn until(&self) -> u64 {
                1
            }
            fn heap_bytes(&self) -> usize {
                self.0
            }
        }
        let table = Table::<Large>::default();
        (0..100).for_each(|number| table.update(key(number), |entry| entry.0 = MAX_HEAP_BYTES / 8));
        assert!((8..=9).contains(&table.shard(key(0)).len()));
        table.sweep(1);
        assert_eq!(table.heap_bytes.load(Ordering::Relaxed), 0);
    }

    #[test]
    fn a_sweep_drops_only_what_has_lapsed() {
        let table = Table::<u64>::default();
        table.update(key(1), |until| *until = 10);
        table.update(key(2), |until| *until = 11);
        table.sweep(10);
        assert_eq!(table.shard(key(0)).keys().collect::<Vec<_>>(), [&key(2)]);
    }
}
