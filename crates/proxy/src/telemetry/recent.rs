//! The last few records and minutes, which the console shows.

use std::collections::VecDeque;
use std::ops::AddAssign;
use std::time::SystemTime;

use serde::Serialize;
use serde_json::value::RawValue;

use super::line::since_epoch;
use super::outcome::Decision;

const MAX_RECORDS: usize = 500;
/// Ordinary records need a quarter of this, but callers can make theirs far longer.
const MAX_BYTES: usize = 1 << 20;
/// Under load only the end of each batch is kept, so that the console costs nothing per call.
const RECORDS_PER_BATCH: usize = 100;
const SECONDS: u64 = 300;

/// Calls by decision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(super) struct Tally {
    pub(super) allow: u64,
    pub(super) deny: u64,
    pub(super) error: u64,
}

impl Tally {
    pub(super) fn add(&mut self, decision: Decision) {
        match decision {
            Decision::Allow => self.allow += 1,
            Decision::Deny => self.deny += 1,
            Decision::Error => self.error += 1,
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.allow += other.allow;
        self.deny += other.deny;
        self.error += other.error;
    }
}

#[derive(Default)]
pub(super) struct Recent {
    records: VecDeque<Box<[u8]>>,
    bytes: usize,
    /// How many records were ever kept, which is the cursor of the newest.
    kept: u64,
    seconds: VecDeque<(u64, Tally)>,
}

/// What the console has not yet seen.
#[derive(Serialize)]
pub(crate) struct Activity {
    cursor: u64,
    /// Oldest first.
    pub(super) records: Vec<Box<RawValue>>,
    now: u64,
    /// Unix times and their calls. Seconds with no call are left out.
    pub(super) seconds: Vec<(u64, Tally)>,
}

impl Recent {
    pub(super) fn add(&mut self, lines: &[u8], tally: Tally, now: SystemTime) {
        let start = memchr::memrchr_iter(b'\n', lines).nth(RECORDS_PER_BATCH).map_or(0, |end| end + 1);
        let mut rest = lines.get(start..).unwrap_or_default();
        while let Some((line, after)) = memchr::memchr(b'\n', rest).map(|end| rest.split_at(end + 1)) {
            self.records.push_back(line.into());
            self.bytes += line.len();
            while self.records.len() > MAX_RECORDS || self.bytes > MAX_BYTES {
                self.bytes -= self.records.pop_front().map_or(self.bytes, |oldest| oldest.len());
            }
            self.kept += 1;
            rest = after;
        }

        let second = since_epoch(now).as_secs();
        // The clock may have been set back.
        while self.seconds.pop_back_if(|(last, _)| *last > second).is_some() {}
        match self.seconds.back_mut() {
            Some((last, total)) if *last == second => *total += tally,
            _ if tally != Tally::default() => self.seconds.push_back((second, tally)),
            _ => {}
        }
        while self.seconds.pop_front_if(|(first, _)| *first + SECONDS <= second).is_some() {}
    }

    pub(super) fn activity(&self, after: u64, now: SystemTime) -> Activity {
        // A cursor from the future is from before a restart.
        let unseen =
            usize::try_from(self.kept.checked_sub(after).unwrap_or(self.kept)).unwrap_or(MAX_RECORDS);
        let records = self.records.iter().skip(self.records.len().saturating_sub(unseen));
        Activity {
            cursor: self.kept,
            records: records.filter_map(|line| serde_json::from_slice(line).ok()).collect(),
            now: since_epoch(now).as_secs(),
            seconds: self.seconds.iter().copied().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn long_records_are_kept_only_as_far_as_they_fit() {
        let (mut recent, now) = (Recent::default(), SystemTime::now());
        let line = format!("\"{}\"\n", "a".repeat(MAX_BYTES / 16 - 3));
        (0..40).for_each(|_| recent.add(line.as_bytes(), Tally::default(), now));
        assert_eq!(recent.activity(0, now).records.len(), 16);
    }

    #[test]
    fn counting_goes_on_after_the_clock_is_set_back() {
        let (mut recent, one) = (Recent::default(), Tally { allow: 1, ..Tally::default() });
        let at = |second| SystemTime::UNIX_EPOCH + Duration::from_secs(second);
        [9000, 10, 11].into_iter().for_each(|second| recent.add(b"", one, at(second)));
        assert_eq!(recent.activity(0, at(11)).seconds, [(10, one), (11, one)]);
    }
}
