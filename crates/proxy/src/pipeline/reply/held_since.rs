//! When each status update came that waits for the text that follows it.
//!
//! Under a guard, a steady stream of tokens nearly always has one waiting. Only one that has itself waited too long
//! may be hurried, or the start of a find would leave every two seconds.

use std::collections::VecDeque;
use std::ops::Range;

use tokio::time::Instant;

#[derive(Default)]
pub(super) struct HeldSince {
    /// Oldest first.
    times: VecDeque<Instant>,
    /// How many updates have ever waited.
    total: usize,
}

impl HeldSince {
    /// Notes the numbers of the updates that are `waiting`. Any that are new came `now`.
    pub(super) fn update(&mut self, waiting: Range<usize>, now: Instant) {
        self.times.extend((self.total..waiting.end).map(|_| now));
        self.times.drain(..self.times.len().saturating_sub(waiting.len()));
        self.total = waiting.end;
    }

    /// When the one came that has waited longest.
    pub(super) fn oldest(&self) -> Option<Instant> {
        self.times.front().copied()
    }

    pub(super) fn clear(&mut self) {
        self.times.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_wait_counts_from_the_oldest_update_that_still_waits() {
        let (mut held_since, start) = (HeldSince::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        for (now, waiting, oldest) in
            [(0, 0..1, Some(0)), (1, 0..2, Some(0)), (2, 1..3, Some(1)), (3, 3..4, Some(3)), (4, 4..4, None)]
        {
            held_since.update(waiting, at(now));
            assert_eq!(held_since.oldest(), oldest.map(at));
        }
    }
}
