//! Counts the validator's work.

use std::cell::Cell;

/// Reading this many bytes of a string, key or number costs about as much as visiting a value.
const BYTES_PER_STEP: usize = 8;

/// The validator remembers its verdict on a `$ref` for a list or object, at some 50 bytes each, until it
/// returns. Past this many it gets no key to remember one by, and must work it out again from its steps.
const MAX_MEMO_KEYS: usize = 1 << 19;

/// The work that one validation has left. Once it is spent, every container and string looks empty, so
/// the validator soon returns, with an answer that means nothing.
#[derive(Debug)]
pub(super) struct Steps {
    left: Cell<usize>,
    memo_keys: Cell<usize>,
}

impl Steps {
    pub(super) fn new(allowed: usize) -> Self {
        Self { left: Cell::new(allowed), memo_keys: Cell::new(MAX_MEMO_KEYS) }
    }

    pub(super) fn left(&self) -> usize {
        self.left.get()
    }

    #[inline]
    pub(super) fn are_spent(&self) -> bool {
        self.left() == 0
    }

    /// Takes `count` steps, and says whether any are left.
    #[inline]
    pub(super) fn take(&self, count: usize) -> bool {
        self.left.set(self.left().saturating_sub(count));
        !self.are_spent()
    }

    /// Says whether the validator may remember one more verdict.
    #[inline]
    pub(super) fn take_memo_key(&self) -> bool {
        self.memo_keys.replace(self.memo_keys.get().saturating_sub(1)) > 0
    }

    /// Takes the steps for reading `text`, and says whether any are left.
    #[inline]
    pub(super) fn read(&self, text: &str) -> bool {
        self.take(1 + text.len() / BYTES_PER_STEP)
    }
}
