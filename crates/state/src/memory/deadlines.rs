//! A set whose members each lapse at a time of their own.

use foldhash::HashMap;

use super::table::Lapsing;

#[derive(Default)]
pub(crate) struct Deadlines {
    until: HashMap<u64, u64>,
    /// Nothing lapses before this, so a set at its limit is refused without a scan.
    earliest: u64,
    latest: u64,
}

impl Deadlines {
    /// When `member` lapses, unless it has.
    pub(crate) fn get(&self, member: u64, now: u64) -> Option<u64> {
        self.until.get(&member).copied().filter(|until| *until > now)
    }

    pub(crate) fn set(&mut self, member: u64, until: u64) {
        self.until.insert(member, until);
        self.earliest = self.earliest.min(until);
        self.latest = self.latest.max(until);
    }

    /// Says whether it was there.
    pub(crate) fn remove(&mut self, member: u64) -> bool {
        self.until.remove(&member).is_some()
    }

    pub(crate) fn has_at_least(&mut self, count: usize, now: u64) -> bool {
        if self.until.len() >= count {
            self.tidy(now);
        }
        self.until.len() >= count
    }
}

impl Lapsing for Deadlines {
    fn until(&self) -> u64 {
        if self.until.is_empty() { 0 } else { self.latest }
    }

    fn heap_bytes(&self) -> usize {
        // 16 bytes and a control byte for each place, of which an eighth stay empty.
        self.until.capacity() * 20
    }

    fn tidy(&mut self, now: u64) {
        if self.earliest <= now {
            self.until.retain(|_, until| *until > now);
            self.until.shrink_to(self.until.len() * 2);
            self.earliest = self.until.values().copied().min().unwrap_or(u64::MAX);
        }
    }
}
