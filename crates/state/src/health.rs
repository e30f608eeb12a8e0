//! What a store reports about itself.

use crate::Unavailable;

/// What may wait in memory while the disk is full or Redis is away.
pub(crate) const MAX_BUFFERED_BYTES: usize = 32 << 20;
const MAX_DAMAGE_REPORTS: usize = 64;

/// How the store is doing, for metrics and the operator's log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// What is wrong, if anything.
    pub fault: Option<Unavailable>,
    /// Notifications that wait for delivery.
    pub queued: u64,
    /// Index entries that wait in memory until the store can take them.
    pub buffered: u64,
    /// Index entries lost so far because that buffer was full.
    pub dropped: u64,
    /// Losses of stored state that were found since the store was opened, in words for the operator.
    pub damage: Vec<String>,
}

impl Health {
    pub(crate) fn report_damage(&mut self, damage: String) {
        if self.damage.len() < MAX_DAMAGE_REPORTS {
            self.damage.push(damage);
        }
    }
}
