//! Rate buckets. governor makes each decision, over a table of ours, because a call needs all of
//! its buckets or none and their levels must be saved. A level is one number, the time at which the
//! bucket will be full again, which is also what Redis keeps.

use std::{num::NonZeroU32, time::Duration};

use governor::{
    Quota, RateLimiter,
    clock::Clock,
    middleware::NoOpMiddleware,
    nanos::Nanos,
    state::{NotKeyed, StateStore},
};

use super::table::Table;
use crate::{Bucket, Denied, Key, LimitKind, clock};

#[derive(Default)]
pub(crate) struct Buckets(Table<u64>);

impl Buckets {
    /// Takes a token from every bucket or from none. Returns the observing ones that had none.
    pub(super) fn take(&self, buckets: &[Bucket], now: u64) -> Result<Vec<usize>, Denied> {
        let mut empty = Vec::new();
        let mut longest = None;
        for (index, bucket) in buckets.iter().enumerate() {
            let wait = Level { table: &self.0, bucket, now }.take();
            if wait > 0 {
                empty.push(index);
                longest = longest.max((!bucket.observe).then_some((wait, index)));
            }
        }
        let Some((wait, index)) = longest else { return Ok(empty) };
        self.give_back(buckets, &empty);
        Err(Denied { kind: LimitKind::Bucket(index), retry_after: Duration::from_micros(wait) })
    }

    fn give_back(&self, buckets: &[Bucket], empty: &[usize]) {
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
        self.0.sweep(now);
    }
}

/// One bucket's entry in the table, at one instant. governor counts time from that instant.
#[derive(Clone, Copy)]
struct Level<'a> {
    table: &'a Table<u64>,
    bucket: &'a Bucket,
    now: u64,
}

impl Level<'_> {
    /// Takes a token and returns zero, or returns the microseconds until there is one.
    fn take(self) -> u64 {
        let (interval, depth) = self.bucket.pace();
        // More than a million calls a second is no limit.
        let Some(quota) = Quota::with_period(Duration::from_micros(interval)) else { return 0 };
        let burst = NonZeroU32::new((depth / interval).try_into().unwrap_or(u32::MAX));
        let quota = quota.allow_burst(burst.unwrap_or(NonZeroU32::MIN));
        let limiter = RateLimiter::<_, _, _, NoOpMiddleware<Duration>>::new(quota, self, self);
        limiter.check().map_or_else(|empty| clock::span(empty.earliest_possible()), |()| 0)
    }
}

impl Clock for Level<'_> {
    type Instant = Duration;

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

impl StateStore for Level<'_> {
    type Key = NotKeyed;

    fn measure_and_replace<T, F, E>(&self, _: &NotKeyed, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        self.table.update(self.bucket.key, |full| {
            // The upper bound keeps a debt from outlasting a raised rate.
            *full = (*full).clamp(self.now, self.now + self.bucket.pace().1);
            let (outcome, debt) = decide(Some(Duration::from_micros(*full - self.now).into()))?;
            *full = self.now + clock::span(debt.into());
            Ok(outcome)
        })
    }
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
