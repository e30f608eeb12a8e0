//! Caches that are bounded by the memory that their entries hold, whatever a token claims.

use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use quick_cache::sync::Cache;
use quick_cache::{Equivalent, Weighter};

/// The cache's own links and table slot for one entry, with room for both to grow.
const BOOKKEEPING: usize = 256;
/// Only sizes the cache's history of evicted keys.
const TYPICAL_ENTRY: usize = 2 << 10;

pub(crate) type ByteCache<K, V> = Cache<K, V, ByBytes>;

/// A key or value of a [`ByteCache`].
pub(crate) trait MemorySize {
    /// A generous estimate of the bytes that it holds on the heap.
    fn memory_size(&self) -> usize;
}

pub(crate) fn byte_cache<K: MemorySize + Eq + Hash, V: MemorySize + Clone>(bytes: usize) -> ByteCache<K, V> {
    Cache::with_weighter(bytes / TYPICAL_ENTRY, bytes as u64, ByBytes)
}

/// A [`ByteCache`] that can drop what is no longer used, for values that the gateway can make again by itself.
pub(crate) struct ShrinkingCache<K, V>(ByteCache<K, Arc<Entry<V>>>);

pub(crate) struct Entry<V> {
    value: V,
    was_used: AtomicBool,
}

impl<K: MemorySize + Eq + Hash, V: MemorySize> ShrinkingCache<K, V> {
    pub(crate) fn new(bytes: usize) -> Self {
        Self(byte_cache(bytes))
    }

    pub(crate) fn get(&self, key: &(impl Hash + Equivalent<K> + ?Sized)) -> Option<Arc<Entry<V>>> {
        self.0.get(key).inspect(|entry| entry.was_used.store(true, Relaxed))
    }

    pub(crate) fn insert(&self, key: K, value: V) -> Arc<Entry<V>> {
        let entry = Arc::new(Entry { value, was_used: true.into() });
        self.0.insert(key, Arc::clone(&entry));
        entry
    }

    /// Drops each entry that has not been used since this was last called.
    pub(crate) fn forget_unused(&self) {
        self.0.retain(|_, entry| entry.was_used.swap(false, Relaxed));
    }

    pub(crate) fn clear(&self) {
        self.0.clear();
    }
}

impl<V> Deref for Entry<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

impl<V: MemorySize> MemorySize for Arc<Entry<V>> {
    fn memory_size(&self) -> usize {
        size_of::<Entry<V>>() + self.value.memory_size()
    }
}

#[derive(Clone)]
pub(crate) struct ByBytes;

impl<K: MemorySize, V: MemorySize> Weighter<K, V> for ByBytes {
    fn weight(&self, key: &K, value: &V) -> u64 {
        (BOOKKEEPING + size_of::<(K, V)>() + key.memory_size() + value.memory_size()) as u64
    }
}

impl MemorySize for Box<[u8]> {
    fn memory_size(&self) -> usize {
        self.len()
    }
}

impl MemorySize for blake3::Hash {
    fn memory_size(&self) -> usize {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_entry_that_goes_unused_from_one_sweep_to_the_next_is_forgotten() {
        let cache = ShrinkingCache::<Box<[u8]>, Box<[u8]>>::new(1 << 20);
        let (busy, idle) = (b"busy".as_slice(), b"idle".as_slice());
        for key in [busy, idle] {
            cache.insert(key.into(), key.into());
        }
        for left in [2, 1, 1] {
            cache.forget_unused();
            assert_eq!(cache.0.len(), left);
            assert_eq!(&***cache.get(busy).unwrap(), busy);
        }
    }
}
