//! Room for calls, streams and buffered bytes, shared out so that nobody can take all of it.
//!
//! Nothing here waits. What does not fit is refused at once, so overload builds no queue.

mod read;
#[cfg(test)]
mod tests;

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashMap;
use gate_policy::Limits;
use gate_protocol::{Reason, Refusal};
use parking_lot::Mutex;

pub use self::read::{BodyError, inflate, read_body};

/// One principal or one agent may hold one part in this many of the memory.
const SHARES: usize = 4;
/// hyper reads into one buffer while another waits in its channel and a third is being copied.
const BUFFERS_IN_TRANSIT: usize = 3;
/// The most that a small request holds. It covers 256 KiB of text with its buffers, or its tree.
const SMALL_REQUEST: usize = 512 << 10;
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// What is in use. It outlives reloads, so the limits arrive with each call.
#[derive(Default)]
pub struct Budget {
    bytes: Level,
    principals: Accounts,
    agents: Accounts,
}

impl Budget {
    /// Takes one of the principal's slots for calls.
    pub fn admit(self: &Arc<Self>, limits: &Limits, principal: &str) -> Result<Lease, Refusal> {
        let principal = self.principals.open(principal);
        if !principal.calls.raise(1, limits.calls_per_principal) {
            return Err(refusal(Reason::OverQuota, "too many calls in flight"));
        }
        let (budget, memory) = (Arc::clone(self), limits.memory_budget);
        let in_transit = limits.connection_buffer.saturating_mul(BUFFERS_IN_TRANSIT);
        let (held, cleared, streaming) = Default::default();
        Ok(Lease { budget, principal, agent: None, memory, in_transit, held, cleared, streaming })
    }

    /// Whether no lease is held. A call can outlive its connection, so shutdown waits for this too.
    pub fn is_idle(&self) -> bool {
        let is_idle =
            |shard: &Shard| shard.0.lock().accounts.values().all(|account| Arc::strong_count(account) == 1);
        self.principals.shards.iter().all(is_idle)
    }

    /// The bytes that all leases hold.
    pub fn used(&self) -> usize {
        self.bytes.get()
    }
}

/// One call's slots and memory, which return to the budget when it is dropped.
pub struct Lease {
    budget: Arc<Budget>,
    principal: Arc<Account>,
    agent: Option<Arc<Account>>,
    memory: usize,
    /// The most that hyper holds of a body that is arriving.
    in_transit: usize,
    held: usize,
    cleared: bool,
    streaming: bool,
}

impl Lease {
    /// Takes one of the agent's slots. What is already held counts towards the agent's share too.
    pub fn enter(&mut self, limits: &Limits, agent: &str) -> Result<(), Refusal> {
        if self.agent.is_some() {
            return Ok(());
        }
        let agent = self.budget.agents.open(agent);
        let slots = usize::from(!self.streaming);
        if !agent.calls.raise(slots, limits.calls_per_agent) {
            return Err(refusal(Reason::Overloaded, "the agent has too many calls in flight"));
        }
        if !agent.bytes.raise(self.held, self.share(agent.bytes.get())) {
            agent.calls.lower(slots);
            return Err(refusal(Reason::Overloaded, AGENT_SHARE));
        }
        self.agent = Some(agent);
        Ok(())
    }

    /// Turns the call's slots into one of the principal's slots for streams.
    pub fn stream(&mut self, limits: &Limits) -> Result<(), Refusal> {
        if !self.streaming {
            if !self.principal.streams.raise(1, limits.streams_per_principal) {
                return Err(refusal(Reason::OverQuota, "too many open streams"));
            }
            self.free_slots();
            self.streaming = true;
        }
        Ok(())
    }

    /// Lets a call that has passed its checks use the room that is kept for replies.
    pub fn clear(&mut self) {
        self.cleared = true;
    }

    /// Takes `bytes` of memory, or none.
    pub fn charge(&mut self, bytes: usize) -> Result<(), Refusal> {
        let fits = |level: &Level| level.raise(bytes, self.share(level.get().saturating_sub(self.held)));
        if !fits(&self.principal.bytes) {
            return Err(refusal(Reason::Overloaded, "the principal's share of memory is in use"));
        }
        let cause = if !self.budget.bytes.raise(bytes, self.ceiling(bytes)) {
            "the memory budget is in use"
        } else if self.agent.as_ref().is_some_and(|agent| !fits(&agent.bytes)) {
            self.budget.bytes.lower(bytes);
            AGENT_SHARE
        } else {
            self.held += bytes;
            return Ok(());
        };
        self.principal.bytes.lower(bytes);
        Err(refusal(Reason::Overloaded, cause))
    }

    /// Refuses if `bytes` more could not be taken now. It takes none.
    fn expect(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.charge(bytes).map(|()| self.release(bytes))
    }

    /// Gives back `bytes` of memory, or all that is held if that is less.
    pub fn release(&mut self, bytes: usize) {
        let bytes = bytes.min(self.held);
        self.held -= bytes;
        self.budget.bytes.lower(bytes);
        self.principal.bytes.lower(bytes);
        if let Some(agent) = &self.agent {
            agent.bytes.lower(bytes);
        }
    }

    /// Gives back all memory, and keeps the slots.
    pub fn release_all(&mut self) {
        self.release(self.held);
    }

    /// The memory that is held.
    pub fn held(&self) -> usize {
        self.held
    }

    /// The limit on an account of which `others` hold this much. A call alone has no other to make room for.
    fn share(&self, others: usize) -> usize {
        if others == 0 { self.memory / SHARES } else { self.usable(self.memory / SHARES) }
    }

    /// Large requests stop at half. A flood of them then leaves room for small calls, and for what it
    /// costs besides: its connections, and memory that the allocator has yet to reuse.
    fn ceiling(&self, more: usize) -> usize {
        let is_large_request = !self.cleared && self.held.saturating_add(more) > SMALL_REQUEST;
        if is_large_request { self.memory / 2 } else { self.usable(self.memory) }
    }

    /// Requests leave an eighth free, so that a flood cannot fail the calls that agents have begun.
    fn usable(&self, limit: usize) -> usize {
        if self.cleared { limit } else { limit - limit / 8 }
    }

    fn free_slots(&self) {
        if self.streaming {
            return self.principal.streams.lower(1);
        }
        self.principal.calls.lower(1);
        if let Some(agent) = &self.agent {
            agent.calls.lower(1);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.release_all();
        self.free_slots();
    }
}

const AGENT_SHARE: &str = "the agent's share of memory is in use";

fn refusal(reason: Reason, cause: &'static str) -> Refusal {
    reason.because(cause).retry_after(RETRY_AFTER)
}

/// An amount in use, which never passes the limit that it is raised under.
#[derive(Default)]
struct Level(AtomicUsize);

impl Level {
    fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    fn raise(&self, by: usize, limit: usize) -> bool {
        let raised = |level: usize| level.checked_add(by).filter(|&level| level <= limit);
        by == 0 || self.0.try_update(Relaxed, Relaxed, raised).is_ok()
    }

    fn lower(&self, by: usize) {
        if by > 0 {
            self.0.fetch_sub(by, Relaxed);
        }
    }
}

#[derive(Default)]
struct Account {
    calls: Level,
    streams: Level,
    bytes: Level,
}

/// Accounts by name, split so that cores seldom meet at a lock.
#[derive(Default)]
struct Accounts {
    hasher: foldhash::fast::RandomState,
    shards: [Shard; 32],
}

#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Table>);

#[derive(Default)]
struct Table {
    accounts: HashMap<Box<str>, Arc<Account>>,
    /// How many were in use at the last sweep.
    busy: usize,
}

impl Accounts {
    /// Idle accounts are kept up to this many a shard, so that regular callers cost no allocation.
    const KEPT: usize = 512;

    fn open(&self, name: &str) -> Arc<Account> {
        let [first, ..] = &self.shards;
        let shard = self.shards.get(self.hasher.hash_one(name) as usize % self.shards.len()).unwrap_or(first);
        let Table { accounts, busy } = &mut *shard.0.lock();
        if let Some(account) = accounts.get(name) {
            return Arc::clone(account);
        }
        // Waiting until the table has doubled keeps the sweep's cost for each name constant.
        if accounts.len() >= Self::KEPT + 2 * *busy {
            accounts.retain(|_, account| Arc::strong_count(account) > 1);
            *busy = accounts.len();
        }
        Arc::clone(accounts.entry(name.into()).or_default())
    }
}
