//! The store's time, in microseconds since 1970.
//!
//! Expiry deletes for good, so the system's clock is not taken at its word. The store counts the
//! time that really passes, and follows a step of the system's clock only once the step has lasted.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;

pub(crate) const SECOND: u64 = 1_000_000;
pub(crate) const HOUR: u64 = 3_600 * SECOND;

/// Redis scripts count in doubles, which are exact up to here (the year 2112).
const MAX_TIME: u64 = 1 << 52;
/// Readings are not exact, and following each would make the clock go back and forth.
const MAX_NOISE: u64 = SECOND / 10;
/// A difference this small is drift, and is followed at once. `common.lua` has it too.
const MAX_DRIFT: u64 = 2 * SECOND;
/// How long a step must last to be believed.
const SETTLE: u64 = 300 * SECOND;

/// Moves the time that a store sees, so that a test need not wait. Clones move together.
#[derive(Clone, Debug, Default)]
pub struct TimeShift {
    passed: Arc<AtomicU64>,
    stepped: Arc<AtomicI64>,
}

impl TimeShift {
    /// Lets time pass.
    pub fn pass(&self, time: Duration) {
        self.passed.fetch_add(span(time), Relaxed);
    }

    /// Sets the system's clock ahead or back, while no time passes.
    pub fn step(&self, seconds: i64) {
        self.stepped.fetch_add(seconds.saturating_mul(SECOND.cast_signed()), Relaxed);
    }

    fn apply(&self, system: u64) -> u64 {
        (system + self.passed.load(Relaxed)).saturating_add_signed(self.stepped.load(Relaxed))
    }
}

pub(crate) struct Clock {
    shift: TimeShift,
    started: Instant,
    /// What `steady` would have read at `started` with no shift.
    origin: u64,
    /// The steps that were believed.
    offset: AtomicI64,
    /// How far the true time may be behind `now`.
    doubt: AtomicU64,
    /// A step that has yet to last: its size, and when it was first seen.
    pending: Mutex<Option<(i64, u64)>>,
    /// A long gap since the store's last use, and until when it is in doubt.
    absence: (u64, u64),
}

impl Clock {
    /// `last_used` guards against a start while the system's clock is wrong: time does not go back
    /// from there, and what a long gap would expire is kept until the gap has lasted.
    pub(crate) fn new(shift: TimeShift, system: u64, last_used: Option<u64>) -> Self {
        let wall = shift.apply(system);
        let now = wall.max(last_used.unwrap_or(0));
        let gap = last_used.map(|last| now - last).filter(|gap| *gap > HOUR).unwrap_or(0);
        let clock = Self {
            started: Instant::now(),
            origin: now.saturating_sub(shift.passed.load(Relaxed)),
            offset: AtomicI64::new(0),
            doubt: AtomicU64::new(0),
            pending: Mutex::new(None),
            absence: (gap, now + SETTLE),
            shift,
        };
        clock.observe(system);
        clock
    }

    /// Never steps. For what is kept only in memory.
    pub(crate) fn steady(&self) -> u64 {
        self.origin + span(self.started.elapsed()) + self.shift.passed.load(Relaxed)
    }

    /// For what is stored.
    pub(crate) fn now(&self) -> u64 {
        self.to_stored(self.steady())
    }

    /// The time that has certainly come. Only what expires by then is deleted or given up.
    pub(crate) fn certain(&self) -> u64 {
        self.now().saturating_sub(self.doubt())
    }

    pub(crate) fn doubt(&self) -> u64 {
        self.doubt.load(Relaxed)
    }

    /// How far this clock is ahead of the system's, after a step back that has yet to last.
    pub(crate) fn lead(&self) -> u64 {
        self.pending.lock().map_or(0, |(step, _)| step.min(0).unsigned_abs())
    }

    pub(crate) fn to_stored(&self, steady: u64) -> u64 {
        steady.saturating_add_signed(self.offset.load(Relaxed))
    }

    pub(crate) fn to_steady(&self, stored: u64) -> u64 {
        stored.saturating_add_signed(-self.offset.load(Relaxed))
    }

    /// Compares this clock with a reading of the system's. Call it about every second.
    pub(crate) fn observe(&self, system: u64) {
        let mut pending = self.pending.lock();
        let steady = self.steady();
        let step = self.shift.apply(system).cast_signed() - self.to_stored(steady).cast_signed();
        let same = pending.filter(|(size, _)| size.abs_diff(step) <= MAX_DRIFT);
        let since = same.map_or(steady, |(_, since)| since);
        let believed = step.unsigned_abs() <= MAX_DRIFT || steady - since >= SETTLE;
        if believed && step.unsigned_abs() > MAX_NOISE {
            self.offset.fetch_add(step, Relaxed);
        }
        *pending = (!believed).then_some((step, since));
        let behind = if believed { 0 } else { step.min(0).unsigned_abs() };
        let (gap, until) = self.absence;
        self.doubt.store(behind.max(if steady < until { gap } else { 0 }), Relaxed);
    }
}

/// What the system's clock says.
pub(crate) fn system_now() -> u64 {
    moment(SystemTime::now())
}

pub(crate) fn moment(time: SystemTime) -> u64 {
    span(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// Capped, so that sums of a few times and spans cannot overflow.
pub(crate) fn span(duration: Duration) -> u64 {
    duration.as_micros().min(MAX_TIME.into()) as u64
}

pub(crate) fn system_time(moment: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_micros(moment.min(MAX_TIME))
}
