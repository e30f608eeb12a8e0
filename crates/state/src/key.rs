//! Opaque names for owners, principals, buckets and webhooks.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A 128-bit name. Users' text reaches a store's keys only through one of these.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key(pub [u8; 16]);

impl Key {
    /// The BLAKE3 hash of `parts`, each preceded by its length so that no two lists share a key.
    pub fn of(parts: &[&[u8]]) -> Self {
        // For so little input, one call costs half of what an incremental hasher does.
        let mut input = Vec::with_capacity(192);
        for part in parts {
            input.extend_from_slice(&(part.len() as u64).to_le_bytes());
            input.extend_from_slice(part);
        }
        Self(blake3::hash(&input).as_bytes().first_chunk().copied().unwrap_or_default())
    }

    /// A short name for one of this owner's task or context ids. It is only ever used beside the
    /// owner's key, so a collision cannot cross owners and a fast hash will do.
    pub(crate) fn tag(self, id: &str) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(id.as_bytes(), u128::from_le_bytes(self.0) as u64)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_boundaries_between_parts_count() {
        assert_eq!(Key::of(&[b"ab", b"c"]), Key::of(&[b"ab", b"c"]));
        assert_ne!(Key::of(&[b"ab", b"c"]), Key::of(&[b"a", b"bc"]));
    }
}
