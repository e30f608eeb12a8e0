//! The latest records and counts, which the console shows.
//!
//! Refusals are kept apart from allowed calls, and each reason apart from the others, so that a flood of
//! one kind pushes out only its own. An allowed call pays nothing here: the writer copies the end of each batch.

mod counts;
mod ring;
mod search;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::SystemTime;

use self::counts::{DecisionCounts, Seconds};
use self::ring::Ring;
pub(crate) use self::search::{Kept, Query};
use super::event::Event;
use super::line::since_epoch;
use super::outcome::{Decision, Outcome};

/// About 15,000 records.
const MAX_REFUSAL_BYTES: usize = 8 << 20;
/// About 3,000 records.
const MAX_ALLOWED_BYTES: usize = 2 << 20;
/// The most that one batch adds of allowed calls: all of them, up to about 1,500 a second.
const MAX_ALLOWED_BATCH_BYTES: usize = 48 << 10;
/// The most that one thread adds to a batch for one reason.
const MAX_REFUSAL_BATCH_BYTES: usize = 256 << 10;

/// What has been set aside for the console since the last batch.
#[derive(Default)]
pub(super) struct Pending {
    decisions: DecisionCounts,
    refusals: Vec<Refusals>,
}

struct Refusals {
    reason: &'static str,
    lines: Vec<u8>,
    is_complete: bool,
}

impl Pending {
    pub(super) fn count(&mut self, decision: Decision) {
        self.decisions.add(decision);
    }

    /// Copies a record's line, unless its decision is `allow`.
    #[inline]
    pub(super) fn keep(&mut self, event: Event, outcome: Outcome, line: &[u8]) {
        if outcome != Outcome::Allowed {
            self.keep_refusal(outcome.reason().unwrap_or(event.as_str()), line);
        }
    }

    fn keep_refusal(&mut self, reason: &'static str, line: &[u8]) {
        match self.refusals.iter_mut().find(|kept| kept.reason == reason) {
            Some(kept) if kept.lines.len() > MAX_REFUSAL_BATCH_BYTES => kept.is_complete = false,
            Some(kept) => kept.lines.extend_from_slice(line),
            None => self.refusals.push(Refusals { reason, lines: line.to_vec(), is_complete: true }),
        }
    }

    /// Takes all that `other` holds.
    pub(super) fn append(&mut self, other: &mut Self) {
        self.decisions += std::mem::take(&mut other.decisions);
        self.refusals.append(&mut other.refusals);
    }
}

/// What is kept.
#[derive(Default)]
pub(crate) struct Recent {
    /// The end of each batch. Its refusals are passed over in a search, since `refusals` has them.
    allowed: Ring,
    refusals: BTreeMap<&'static str, Ring>,
    seconds: Seconds,
    batches: u64,
    updated: Option<SystemTime>,
}

impl Recent {
    /// Takes one batch: all its `lines`, and what was set aside as they were made.
    pub(super) fn add(&mut self, lines: &[u8], pending: Pending, now: SystemTime) {
        self.updated = Some(now);
        self.batches += 1;
        self.seconds.add(pending.decisions, since_epoch(now).as_secs());

        let end = last_lines(lines, MAX_ALLOWED_BATCH_BYTES);
        self.allowed.push(self.batches, now, end, end.len() == lines.len());
        while self.allowed.bytes() > MAX_ALLOWED_BYTES {
            self.allowed.pop();
        }
        for Refusals { reason, lines, is_complete } in pending.refusals {
            self.refusals.entry(reason).or_default().push(self.batches, now, &lines, is_complete);
        }
        while self.refusals.values().map(Ring::bytes).sum::<usize>() > MAX_REFUSAL_BYTES {
            self.refusals.values_mut().max_by_key(|ring| ring.bytes()).map(Ring::pop);
        }
    }

    /// When the last batch came. One comes several times a second, unless the writer is blocked.
    pub(crate) fn updated(&self) -> Option<SystemTime> {
        self.updated
    }

    /// Unix times and their calls. Seconds with no call are left out.
    pub(crate) fn seconds(&self) -> Seconds {
        self.seconds.clone()
    }

    /// The records of every batch after the one numbered `after`, to be searched without holding up the writer.
    pub(crate) fn after(&self, after: u64) -> Kept {
        Kept::new(&self.allowed, &self.refusals, after, self.batches)
    }
}

/// The whole lines among the last `max` bytes.
fn last_lines(lines: &[u8], max: usize) -> &[u8] {
    let Some(end) = lines.len().checked_sub(max + 1).and_then(|start| lines.get(start..)) else {
        return lines;
    };
    memchr::memchr(b'\n', end).and_then(|newline| end.get(newline + 1..)).unwrap_or_default()
}
