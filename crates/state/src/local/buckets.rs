//! Rate buckets by the generic cell rate algorithm: each is one number, the time at which it
//! will be full again. That number is also what is saved, and what Redis keeps.

use std::time::Duration;

use super::table::Table;
use crate::{Bucket, Denied, Key, LimitKind};

#[derive(Default)]
pub(crate) struct Buckets(Table<u64>);

impl Buckets {
    /// Takes a token from every bucket or from none. Returns the observing ones that had none.
    pub(super) fn take(&self, buckets: &[Bucket], now: u64) -> Result<Vec<usize>, Denied> {
        let mut empty = Vec::new();
        let mut longest = None;
        for (index, bucket) in buckets.iter().enumerate() {
            let wait = self.0.update(bucket.key, |full| take_one(full, bucket, now));
            if wait > 0 {
                empty.push(index);
                longest = longest.max((!bucket.observe).then_some((wait, index)));
            }
        }
        let Some((wait, index)) = longest else { return Ok(empty) };
        self.give_back(buckets, &empty);
        Err(Denied { which: LimitKind::Bucket(index), retry_after: Duration::from_micros(wait) })
    }

    pub(super) fn give_back(&self, buckets: &[Bucket], empty: &[usize]) {
        for (_, bucket) in buckets.iter().enumerate().filter(|(index, _)| !empty.contains(index)) {
            self.0.update(bucket.key, |full| *full = full.saturating_sub(bucket.pace().0));
        }
    }

    pub(crate) fn full_at(&self, key: Key) -> u64 {
        self.0.shard(key).get(&key).copied().unwrap_or(0)
    }

    pub(crate) fn restore(&self, key: Key, full_at: u64) {
        self.0.update(key, |full| *full = full_at);
    }

    pub(super) fn sweep(&self, now: u64) {
        self.0.sweep(now, |_| {});
    }
}

/// Takes a token and returns zero, or returns how long until there is one.
fn take_one(full: &mut u64, bucket: &Bucket, now: u64) -> u64 {
    let (interval, depth) = bucket.pace();
    // The upper bound keeps a debt from outlasting a raised rate or a clock that was set back.
    *full = (*full).clamp(now, now + depth);
    let wait = (*full + interval).saturating_sub(now + depth);
    if wait == 0 {
        *full += interval;
    }
    wait
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::SECOND;

    fn per_minute(count: u64, burst: u64) -> [Bucket; 1] {
        [Bucket { key: Key([1; 16]), count, period: Duration::from_mins(1), burst, observe: false }]
    }

    #[test]
    fn tokens_come_back_at_the_rate() {
        let (buckets, limit) = (Buckets::default(), per_minute(60, 2));
        assert!(buckets.take(&limit, 0).is_ok() && buckets.take(&limit, 0).is_ok());
        assert_eq!(buckets.take(&limit, SECOND - 1).unwrap_err().retry_after, Duration::from_micros(1));
        assert!(buckets.take(&limit, SECOND).is_ok());
        assert!(buckets.take(&limit, SECOND).is_err());
    }

    #[test]
    fn a_raised_rate_applies_at_once() {
        let buckets = Buckets::default();
        buckets.take(&per_minute(1, 1), 0).unwrap();
        assert_eq!(buckets.take(&per_minute(60, 1), 0).unwrap_err().retry_after, Duration::from_secs(1));
        assert!(buckets.take(&per_minute(60, 1), SECOND).is_ok());
    }
}
