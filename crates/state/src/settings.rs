//! How long a store keeps things, and how many.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;

use crate::clock::{self, HOUR, SECOND};

/// A store's bounds. [`Store::tune`](crate::Store::tune) changes them while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// How long a task stays listed after its status last changed.
    pub retention: Duration,
    /// How long a running or paused task, or a webhook, counts against its bound without news.
    pub slot_idle: Duration,
    /// How long a webhook waits for the agent to accept it or use it.
    pub unbound_webhook: Duration,
    /// Webhooks per owner whose tasks have neither ended nor lapsed.
    pub webhooks_per_owner: usize,
    /// Undelivered notifications per owner.
    pub queued_per_owner: usize,
    /// Bytes of undelivered notifications per owner.
    pub queued_bytes_per_owner: usize,
}

pub(crate) type SharedSettings = Arc<ArcSwap<Settings>>;

/// A count of turns that is silent for this long stops counting against its bound.
pub(crate) const TURNS_LIFE: u64 = 24 * HOUR;

impl Default for Settings {
    fn default() -> Self {
        Self {
            retention: Duration::from_hours(30 * 24),
            slot_idle: Duration::from_mins(10),
            // Longer than a blocking send may wait for its reply.
            unbound_webhook: Duration::from_mins(15),
            webhooks_per_owner: 10_000,
            queued_per_owner: 10_000,
            queued_bytes_per_owner: 64 << 20,
        }
    }
}

impl Settings {
    pub(crate) fn retention(&self) -> u64 {
        clock::span(self.retention)
    }

    pub(crate) fn slot_idle(&self) -> u64 {
        clock::span(self.slot_idle)
    }

    /// How late expiry may be: the pause between sweeps, and between renewals of an alias.
    pub(crate) fn slack(&self) -> u64 {
        (self.retention() / 30).max(SECOND)
    }

    /// An alias outlives every task that was started with it.
    pub(crate) fn alias_life(&self) -> u64 {
        self.retention() + self.slack()
    }

    /// A short retention must not take a webhook from under its undelivered notifications.
    pub(crate) fn webhook_life(&self) -> u64 {
        self.retention().max(7 * 24 * HOUR)
    }
}
