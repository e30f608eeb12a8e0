//! What a call asks of the store before it is forwarded, and the answer.

use std::{sync::Arc, time::Duration};

use crate::{
    Key,
    clock::{self, HOUR},
};

/// Everything that a call needs before it goes to the agent, so that Redis is asked once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Admission<'a> {
    /// Rate limits. A token is taken from all of them or from none.
    pub buckets: &'a [Bucket],
    /// For a message, which may start a task or resume one.
    pub slot: Option<SlotRequest<'a>>,
    /// For a call that continues a task: a key for the task, and how many such calls it may take.
    pub turn: Option<Quota>,
    /// For a delegated send: how many its chain may make, and how long the chain may still last.
    pub chain: Option<(Quota, Duration)>,
    /// The ids in the call that the caller made.
    pub aliases: &'a [Alias<'a>],
    /// A proof that may be used only once.
    pub once: Option<ReplayGuard>,
}

/// One rate limit as it applies to this call.
#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    /// Its level carries over for as long as this stays the same.
    pub key: Key,
    /// Calls per `period`.
    pub count: u64,
    /// With an hour or more, the level survives a restart.
    pub period: Duration,
    /// Calls that may come at once.
    pub burst: u64,
    /// Report that it is empty, but let the call through.
    pub observe: bool,
}

impl Bucket {
    /// The microseconds that one token takes to come back, and that a whole burst takes.
    pub(crate) fn pace(&self) -> (u64, u64) {
        let interval = clock::span(self.period) / self.count.max(1);
        (interval, clock::span(Duration::from_micros(interval.saturating_mul(self.burst.max(1)))))
    }

    pub(crate) fn is_durable(&self) -> bool {
        clock::span(self.period) >= HOUR
    }
}

/// Asks for a place among a principal's running tasks. A task that has one takes no second.
#[derive(Clone, Copy, Debug)]
pub struct SlotRequest<'a> {
    /// Whose tasks are counted.
    pub principal: Key,
    /// The task that the message names: its owner, and the agent's id for it.
    pub task: Option<(Key, &'a str)>,
    /// Whether the message may start a task. Only then does `max_paused` apply.
    pub may_start: bool,
    /// The most tasks that may be running.
    pub max_running: usize,
    /// With this many tasks paused, no new one starts.
    pub max_paused: usize,
}

impl SlotRequest<'_> {
    pub(crate) fn tag(&self) -> Option<u64> {
        self.task.map(|(owner, task)| owner.tag(task))
    }
}

/// A bound on a count.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    /// What is counted.
    pub key: Key,
    /// The most that it may reach.
    pub limit: usize,
}

/// An id that the caller made. The first alias stored for it stays, even after keys rotate.
#[derive(Clone, Copy, Debug)]
pub struct Alias<'a> {
    /// Whose id it is.
    pub owner: Key,
    /// Tells a task id from a context id with the same text.
    pub kind: u8,
    /// The id as the caller wrote it.
    pub written: &'a str,
    /// What the agent will know it as, unless it already knows it as something else.
    pub proposed: &'a str,
}

impl Alias<'_> {
    /// The key under which the alias is kept.
    pub(crate) fn forward(&self) -> Key {
        Key::of(&[&self.owner.0, &[self.kind], self.written.as_bytes()])
    }

    /// The key under which the written form is kept.
    pub(crate) fn backward(owner: Key, alias: &str) -> Key {
        Key::of(&[&owner.0, alias.as_bytes()])
    }
}

/// A mark against replay.
#[derive(Clone, Copy, Debug)]
pub struct ReplayGuard {
    /// Names the proof.
    pub key: Key,
    /// How long the proof could still be accepted.
    pub ttl: Duration,
}

/// The call may go on.
#[derive(Debug, Default)]
pub struct Grant {
    /// Hand this to [`Store::record`](crate::Store::record), or drop it.
    pub slot: Slot,
    /// What the agent knows each of [`Admission::aliases`] as, in order.
    pub aliases: Vec<String>,
    /// The positions of the observing buckets that would have refused.
    pub observed: Vec<usize>,
}

/// The call may not go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Denied {
    /// What stopped it.
    pub kind: LimitKind,
    /// When another try may succeed; zero if waiting does not help.
    pub retry_after: Duration,
}

/// What stopped a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitKind {
    /// The bucket at this position is empty.
    Bucket(usize),
    /// The principal has too many tasks running.
    Slot,
    /// The principal has too many tasks paused.
    Paused,
    /// The task has had all its turns.
    Turn,
    /// The chain has made all its sends.
    Chain,
    /// The proof was used before.
    Replay,
    /// The proof cannot be checked for replay now.
    Unavailable,
}

impl LimitKind {
    pub(crate) fn denied(self) -> Denied {
        // A slot frees whenever a task ends, which cannot be foreseen.
        let passing = matches!(self, Self::Slot | Self::Paused | Self::Unavailable);
        Denied { kind: self, retry_after: Duration::from_secs(passing.into()) }
    }
}

/// A place among a principal's running tasks, given back on drop. The default holds nothing.
#[derive(Default)]
pub struct Slot(Option<(Arc<dyn Release>, Key, Ticket)>);

/// Says which of a principal's slots a [`Slot`] holds.
#[derive(Clone, Copy)]
pub(crate) enum Ticket {
    /// In memory, for a task that has no id yet.
    Starting,
    /// In memory, for the task with this tag.
    Resuming { task: u64, until: u64 },
    /// In Redis, under this name.
    InRedis(Key),
}

/// Takes slots back.
pub(crate) trait Release: Send + Sync {
    fn release(&self, principal: Key, ticket: Ticket);
}

impl Slot {
    pub(crate) fn new(source: Arc<dyn Release>, principal: Key, ticket: Ticket) -> Self {
        Self(Some((source, principal, ticket)))
    }

    pub(crate) fn name_in_redis(&self) -> Option<Key> {
        if let Some((_, _, Ticket::InRedis(name))) = self.0 { Some(name) } else { None }
    }

    /// Drops a slot that needs no giving back.
    pub(crate) fn dismiss(mut self) {
        self.0 = None;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some((source, principal, ticket)) = self.0.take() {
            source.release(principal, ticket);
        }
    }
}

impl std::fmt::Debug for Slot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Slot").field("held", &self.0.is_some()).finish()
    }
}
