//! Counts failed logins by address, in fixed memory.
//!
//! Only a request that has already failed is refused here. A valid caller at the same address, or
//! at one that the sketch confuses with it, is never turned away.

use std::net::{IpAddr, Ipv6Addr};

use gate_policy::Rate;
use gate_protocol::{Reason, Refusal};

/// A count-min sketch of 256 KiB.
const HASHES: usize = 4;
const SLOTS: usize = 4096;

pub(super) struct Throttle {
    pub(super) limit: Rate,
    failures: pingora_limits::rate::Rate,
}

impl Throttle {
    pub(super) fn new(limit: Rate) -> Self {
        Self {
            limit,
            failures: pingora_limits::rate::Rate::new_with_estimator_config(limit.period, HASHES, SLOTS),
        }
    }

    pub(super) fn count(&self, client: IpAddr, refusal: Refusal) -> Refusal {
        if !matches!(refusal.reason, Reason::Unauthenticated | Reason::InvalidProof) || !self.add(client, 1) {
            return refusal;
        }
        Reason::RateLimited
            .because(format!("too many failed logins: {}", refusal.cause))
            .retry_after(self.limit.period)
    }

    pub(super) fn is_over(&self, client: IpAddr) -> bool {
        self.add(client, 0)
    }

    /// Whether the address is over the limit after these failures.
    fn add(&self, client: IpAddr, failures: isize) -> bool {
        // One IPv6 host commonly holds a whole /64.
        let network = match client {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            IpAddr::V4(_) => client,
        };
        self.failures.observe(&network, failures) > isize::try_from(self.limit.count).unwrap_or(isize::MAX)
    }
}
