//! Caches of ids, whose length a caller chooses.

use quick_cache::{Weighter, sync::Cache};

use crate::Key;

/// What an entry takes besides its text.
const ENTRY_BYTES: u64 = 96;

/// An id by its key, with whatever else is known of it.
pub(crate) type IdCache<T = ()> = Cache<Key, (String, T), ByLength>;

#[derive(Clone)]
pub(crate) struct ByLength;

impl<T> Weighter<Key, (String, T)> for ByLength {
    fn weight(&self, _: &Key, (id, _): &(String, T)) -> u64 {
        ENTRY_BYTES + id.len() as u64
    }
}

pub(crate) fn id_cache<T: Clone>(max_bytes: u64) -> IdCache<T> {
    Cache::with_weighter((max_bytes / (2 * ENTRY_BYTES)) as usize, max_bytes, ByLength)
}
