//! Counts the validator's work.

use std::cell::Cell;

/// Reading this many bytes of a string, key or number costs about as much as visiting a value.
const BYTES_PER_STEP: usize = 8;

/// The work that one validation has left. Once it is spent, every container and string looks empty, so
/// the validator soon returns, with an answer that means nothing.
#[derive(Debug)]
pub(super) struct Steps(Cell<usize>);

impl Steps {
    pub(super) fn new(allowed: usize) -> Self {
        Self(Cell::new(allowed))
    }

    pub(super) fn left(&self) -> usize {
        self.0.get()
    }

    #[inline]
    pub(super) fn are_spent(&self) -> bool {
        self.left() == 0
    }

    /// Takes `count` steps, and says whether any are left.
    #[inline]
    pub(super) fn take(&self, count: usize) -> bool {
        self.0.set(self.left().saturating_sub(count));
        !self.are_spent()
    }

    /// Takes the steps for reading `text`, and says whether any are left.
    #[inline]
    pub(super) fn read(&self, text: &str) -> bool {
        self.take(1 + text.len() / BYTES_PER_STEP)
    }
}
