//! A Bloom filter of tags, which are hashes already. Each sets three bits of one word.

/// At 16 bits for each tag, about one stranger in a hundred passes.
const TAGS_PER_WORD: usize = 4;

#[derive(Clone)]
pub(super) struct Filter {
    words: Box<[u64]>,
    inserted: usize,
}

impl Filter {
    pub(super) fn with_capacity(tags: usize) -> Self {
        Self { words: vec![0; tags.div_ceil(TAGS_PER_WORD).max(1)].into(), inserted: 0 }
    }

    pub(super) fn insert(&mut self, tag: u64) {
        let (place, bits) = self.bits(tag);
        self.words.get_mut(place).into_iter().for_each(|word| *word |= bits);
        self.inserted += 1;
    }

    pub(super) fn may_hold(&self, tag: u64) -> bool {
        let (place, bits) = self.bits(tag);
        self.words.get(place).is_some_and(|word| word & bits == bits)
    }

    /// Whether it is worth making anew: it is over its capacity and could be larger, or has taken so
    /// many tags that most may have expired.
    pub(super) fn is_outgrown(&self, max_capacity: usize) -> bool {
        let capacity = self.words.len() * TAGS_PER_WORD;
        self.inserted > if capacity < max_capacity { capacity } else { 2 * capacity }
    }

    /// The low 12 bits are left out, since they choose a tag's bucket.
    fn bits(&self, tag: u64) -> (usize, u64) {
        (
            (tag >> 12) as usize % self.words.len(),
            1 << (tag >> 58) | 1 << (tag >> 52 & 63) | 1 << (tag >> 46 & 63),
        )
    }
}
