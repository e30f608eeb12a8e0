//! How an owner's queue, and the deliveries under way, are shared out. `outbox.lua` has the same rules.
//!
//! Nobody has a fixed part. Each may take a fraction of what the others leave, so that one alone gets
//! most of it and a newcomer still finds room.

use foldhash::HashMap;

use crate::{Claim, Key, Route};

/// What is queued, in notifications or in bytes. Each figure includes the next.
#[derive(Clone, Copy)]
pub(crate) struct Queued {
    pub(crate) owner: usize,
    pub(crate) receiver: usize,
    pub(crate) webhook: usize,
}

impl Queued {
    /// A receiver may have three quarters of what the owner's others leave of `limit`, and a webhook
    /// three quarters of what the receiver's others leave of that. The last eighth of `limit` is not
    /// for webhooks that are `failing`.
    pub(crate) fn has_room(self, added: usize, limit: usize, failing: bool) -> bool {
        // With nothing queued there is no share, so that a large notification can pass.
        let part = |used, room| if used == 0 { room } else { share(room) };
        let limit = if failing { limit - limit / 8 } else { limit };
        let for_receiver = part(self.receiver, limit.saturating_sub(self.owner - self.receiver));
        let for_webhook = part(self.webhook, for_receiver.saturating_sub(self.receiver - self.webhook));
        self.webhook + added <= for_webhook
    }

    /// An urgent intake of any size passes until a share is an eighth of `limit` over its largest.
    pub(crate) fn has_urgent_room(self, limit: usize) -> bool {
        let is_within = |used: usize, bound| used.saturating_sub(limit / 8) <= bound;
        is_within(self.owner, limit)
            && is_within(self.receiver, share(limit))
            && is_within(self.webhook, share(share(limit)))
    }
}

fn share(room: usize) -> usize {
    room - room / 4
}

/// The weight of one claimant's deliveries under way.
#[derive(Default)]
pub(crate) struct InFlight {
    free: usize,
    routes: HashMap<Route, usize>,
    callers: HashMap<Key, usize>,
    receivers: HashMap<Key, usize>,
}

impl InFlight {
    pub(crate) fn of(claim: &Claim) -> Self {
        let mut in_flight = Self { free: claim.capacity, ..Self::default() };
        claim.busy.iter().for_each(|(route, weight)| in_flight.add(*route, *weight));
        in_flight
    }

    pub(crate) fn add(&mut self, route: Route, weight: usize) {
        self.free = self.free.saturating_sub(weight);
        *self.routes.entry(route).or_default() += weight;
        *self.callers.entry(route.caller).or_default() += weight;
        *self.receivers.entry(route.receiver).or_default() += weight;
    }

    /// One route can reach an eighth of the capacity, and one caller or receiver half of it.
    pub(crate) fn has_room(&self, route: Route) -> bool {
        let larger = self.callers.get(&route.caller).max(self.receivers.get(&route.receiver));
        6 * self.routes.get(&route).unwrap_or(&0) + larger.unwrap_or(&0) < self.free
    }
}
