//! Room for calls, streams and buffered bytes, shared out so that nobody can take all of it.
//!
//! Nothing here waits. What does not fit is refused at once, so overload builds no queue.

mod accounts;
mod read;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use gate_policy::Limits;
use gate_protocol::{Reason, Refusal};
use parking_lot::Mutex;
use smallvec::SmallVec;

pub(crate) use self::accounts::Accounts;
use self::accounts::Level;
pub use self::read::{BodyError, inflate, read_body};

/// One principal may hold a quarter of the memory and one agent half, so that no principal can take all of an agent's.
const PRINCIPAL_SHARES: usize = 4;
const AGENT_SHARES: usize = 2;

/// hyper reads into one buffer while another waits in its channel and a third is being copied.
const BUFFERS_IN_TRANSIT: usize = 3;
/// The most that a small call holds. It covers 256 KiB of text with its buffers, or its tree.
const SMALL_CALL: usize = 512 << 10;

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// What is in use. It outlives reloads, so the limits arrive with each call.
#[derive(Default)]
pub struct Budget {
    bytes: Level,
    principals: Accounts<PrincipalAccount>,
    agents: Accounts<AgentAccount>,
}

#[derive(Default)]
struct PrincipalAccount {
    bytes: Level,
    /// Requests that are being read, and name no agent yet.
    arriving: Level,
    /// Slots are counted for each agent, so that a hung agent costs the principal no other.
    slots: Mutex<SmallVec<[Slots; 1]>>,
}

/// What one principal has open on one agent.
struct Slots {
    agent: Arc<AgentAccount>,
    calls: usize,
    streams: usize,
}

#[derive(Default)]
struct AgentAccount {
    bytes: Level,
    calls: Level,
}

impl Budget {
    /// Takes one of the principal's slots for requests that are arriving.
    pub fn admit(self: &Arc<Self>, limits: &Limits, principal: &str) -> Result<Lease, Refusal> {
        let principal = self.principals.open(principal);
        if !principal.arriving.raise(1, limits.calls_per_principal) {
            return Err(refusal(Reason::OverQuota, TOO_MANY_CALLS));
        }
        let (budget, memory) = (Arc::clone(self), limits.memory_budget);
        let in_transit = limits.connection_buffer.saturating_mul(BUFFERS_IN_TRANSIT);
        Ok(Lease { budget, principal, agent: None, memory, in_transit, held: 0, is_request: true })
    }

    /// Whether no lease is held. A call can outlive its connection, so shutdown waits for this too.
    pub fn is_idle(&self) -> bool {
        self.principals.are_idle()
    }

    /// Drops the accounts of principals that have no call. Each is small, but keeps the allocator's page around it.
    pub(crate) fn forget_idle_principals(&self) {
        self.principals.forget_idle();
    }

    /// The bytes that all leases hold.
    pub fn used(&self) -> usize {
        self.bytes.get()
    }
}

/// Which of a principal's limits a lease counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotKind {
    /// A call with one answer. It takes one of the agent's slots too.
    Call,
    /// A stream.
    Stream,
}

/// One call's slot and memory, which return to the budget when it is dropped.
pub struct Lease {
    budget: Arc<Budget>,
    principal: Arc<PrincipalAccount>,
    agent: Option<(Arc<AgentAccount>, SlotKind)>,
    memory: usize,
    /// The most that hyper holds of a body that is arriving.
    in_transit: usize,
    held: usize,
    /// The call has yet to pass its checks.
    is_request: bool,
}

impl Lease {
    /// Trades the slot for an arriving request for one on `agent`, whose share then counts what is held.
    pub fn enter(&mut self, limits: &Limits, agent: &str, kind: SlotKind) -> Result<(), Refusal> {
        if self.agent.is_some() {
            return Ok(());
        }
        let agent = self.budget.agents.open(agent);
        self.principal.take_slot(&agent, kind, limits)?;
        let calls = usize::from(kind == SlotKind::Call);
        let cause = if !agent.calls.raise(calls, limits.calls_per_agent) {
            ("the agent has too many calls in flight", "limits.calls_per_agent")
        } else if !agent.bytes.raise(self.held, self.room(self.held, AGENT_SHARES, agent.bytes.get())) {
            agent.calls.lower(calls);
            AGENT_SHARE
        } else {
            self.principal.arriving.lower(1);
            self.agent = Some((agent, kind));
            return Ok(());
        };
        self.principal.free_slot(&agent, kind);
        Err(refusal(Reason::Overloaded, cause))
    }

    /// Lets a call that has passed its checks use the room that is kept for replies.
    pub fn expect_reply(&mut self) {
        self.is_request = false;
    }

    /// Takes `bytes` more of memory, or none.
    pub fn charge(&mut self, bytes: usize) -> Result<(), Refusal> {
        let total = self.held.saturating_add(bytes);
        let fits = |level: &Level, shares: usize| {
            level.raise(bytes, self.room(total, shares, level.get().saturating_sub(self.held)))
        };
        if !fits(&self.principal.bytes, PRINCIPAL_SHARES) {
            return Err(refusal(
                Reason::Overloaded,
                ("the principal's share of memory is in use", MEMORY_BUDGET),
            ));
        }
        let cause = if !fits(&self.budget.bytes, 1) {
            ("the memory budget is in use", MEMORY_BUDGET)
        } else if self.agent.as_ref().is_some_and(|(agent, _)| !fits(&agent.bytes, AGENT_SHARES)) {
            self.budget.bytes.lower(bytes);
            AGENT_SHARE
        } else {
            self.held = total;
            return Ok(());
        };
        self.principal.bytes.lower(bytes);
        Err(refusal(Reason::Overloaded, cause))
    }

    /// Holds exactly `bytes` from now on. Only growing can fail.
    pub fn resize(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.shrink_to(bytes);
        self.grow_to(bytes)
    }

    /// Holds at least `bytes` from now on.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Refusal> {
        if bytes > self.held { self.charge(bytes - self.held) } else { Ok(()) }
    }

    /// Gives back what is held beyond `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        self.release(self.held.saturating_sub(bytes));
    }

    /// The memory that is held.
    pub fn held(&self) -> usize {
        self.held
    }

    /// Refuses if `bytes` more could not be taken now. It takes none.
    fn expect(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.charge(bytes).map(|()| self.release(bytes))
    }

    fn release(&mut self, bytes: usize) {
        let bytes = bytes.min(self.held);
        self.held -= bytes;
        self.budget.bytes.lower(bytes);
        self.principal.bytes.lower(bytes);
        if let Some((agent, _)) = &self.agent {
            agent.bytes.lower(bytes);
        }
    }

    /// How far a call that holds `total` may fill one of `shares` equal parts of the memory, in which
    /// `others` are held. Large calls leave room for small ones, and requests for the replies to calls
    /// that agents have begun.
    fn room(&self, total: usize, shares: usize, others: usize) -> usize {
        let eighths = match (total > SMALL_CALL, self.is_request) {
            _ if others == 0 => 8,
            // A flood of these costs more than it is charged: its connections, and memory that the allocator has yet to reuse.
            (true, true) if shares == 1 => 4,
            (true, true) => 5,
            (true, false) => 6,
            (false, true) => 7,
            (false, false) => 8,
        };
        (self.memory / shares).saturating_mul(eighths) / 8
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.shrink_to(0);
        match &self.agent {
            None => self.principal.arriving.lower(1),
            Some((agent, kind)) => {
                agent.calls.lower(usize::from(*kind == SlotKind::Call));
                self.principal.free_slot(agent, *kind);
            }
        }
    }
}

impl PrincipalAccount {
    fn take_slot(&self, agent: &Arc<AgentAccount>, kind: SlotKind, limits: &Limits) -> Result<(), Refusal> {
        let (limit, cause) = match kind {
            SlotKind::Call => (limits.calls_per_principal, TOO_MANY_CALLS),
            SlotKind::Stream => {
                (limits.streams_per_principal, ("too many open streams", "limits.streams_per_principal"))
            }
        };
        self.with_count(agent, kind, |count| {
            (*count < limit).then(|| *count += 1).ok_or_else(|| refusal(Reason::OverQuota, cause))
        })
    }

    fn free_slot(&self, agent: &Arc<AgentAccount>, kind: SlotKind) {
        self.with_count(agent, kind, |count| *count = count.saturating_sub(1));
    }

    /// Only agents with something open have an entry.
    fn with_count<T>(
        &self,
        agent: &Arc<AgentAccount>,
        kind: SlotKind,
        change: impl FnOnce(&mut usize) -> T,
    ) -> T {
        let mut all = self.slots.lock();
        let mut slots = match all.iter().position(|slots| Arc::ptr_eq(&slots.agent, agent)) {
            Some(index) => all.swap_remove(index),
            None => Slots { agent: Arc::clone(agent), calls: 0, streams: 0 },
        };
        let result = change(if kind == SlotKind::Call { &mut slots.calls } else { &mut slots.streams });
        if slots.calls + slots.streams > 0 {
            all.push(slots);
        }
        result
    }
}

/// A cause, and the setting behind it.
type Cause = (&'static str, &'static str);

const MEMORY_BUDGET: &str = "limits.memory_budget";
const TOO_MANY_CALLS: Cause = ("too many calls in flight", "limits.calls_per_principal");
const AGENT_SHARE: Cause = ("the agent's share of memory is in use", MEMORY_BUDGET);

fn refusal(reason: Reason, (cause, setting): Cause) -> Refusal {
    reason.because(cause).by(setting).retry_after(RETRY_AFTER)
}
