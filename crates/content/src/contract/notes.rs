//! What validation adds to the audit record.

use gate_protocol::Repairs;

/// What validation did without refusing.
#[derive(Debug, Default)]
pub struct Notes {
    /// Breaches of contracts that are in `mode: observe`.
    pub observed: Vec<String>,
    /// Parts that `drop_parts` or `unmatched: drop` removed.
    pub dropped_parts: u32,
    /// Metadata entries and unknown members that were removed from a request.
    pub dropped_members: u32,
    /// Slips that were put right.
    pub repairs: Repairs,
}

/// A long stream can breach one contract many times over.
const MAX_OBSERVED: usize = 16;

impl Notes {
    /// Fails with `cause`, unless the contract is only observed.
    pub(super) fn breach(&mut self, observe: bool, cause: String) -> Result<(), String> {
        if !observe {
            return Err(cause);
        }
        if self.observed.len() < MAX_OBSERVED && !self.observed.contains(&cause) {
            self.observed.push(cause);
        }
        Ok(())
    }

    pub(super) fn count_dropped_parts(&mut self, count: usize) {
        self.dropped_parts = self.dropped_parts.saturating_add(count.try_into().unwrap_or(u32::MAX));
    }
}
