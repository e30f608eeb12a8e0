//! Webhook registrations and their queues of notifications.

use std::{collections::HashMap, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Key;

/// A delivery weighs one more for each of these that it holds in memory.
pub(crate) const WEIGHT_BYTES: usize = 128 << 10;

/// The task of a webhook that was replaced, and is kept only until its queue is empty. It takes no
/// new field, so the stored format is the same. `webhooks.lua` has it too.
pub(crate) const REPLACED: &str = "\0replaced";

/// A webhook to store before the agent hears of it.
#[derive(Clone, Debug)]
pub struct NewWebhook {
    /// The hash of its relay secret.
    pub id: Key,
    /// Whose bounds it counts against.
    pub owner: Key,
    /// The agent's id of its task, if that is known yet.
    pub task: Option<String>,
    /// Whatever delivery needs, encrypted by the caller.
    pub blob: Vec<u8>,
}

/// The result of storing a webhook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Registered {
    /// It is stored, and expires soon unless it is bound.
    Stored,
    /// The owner has too many.
    Full,
}

/// A stored webhook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Webhook {
    /// The hash of its relay secret.
    pub id: Key,
    /// Whose it is.
    pub owner: Key,
    /// The only task that it accepts notifications about.
    pub task: Option<String>,
    /// The id of its config at the agent.
    pub config: Option<String>,
    /// As registered.
    pub blob: Vec<u8>,
    /// What the last [`Intake`] left for the next; empty at first.
    pub stream: Vec<u8>,
    /// Counts the intakes so far.
    pub version: u64,
}

impl Webhook {
    /// Whether `config` is its id. SDKs give a config that came without one the id of its task.
    pub fn is_named(&self, config: &str) -> bool {
        self.config.as_deref().or(self.task.as_deref()) == Some(config)
    }
}

/// The result of tying a webhook to a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum BindOutcome {
    /// It belongs to that task.
    Bound,
    /// It already belongs to another.
    OtherTask,
    /// It was deleted or replaced, or has expired.
    Missing,
}

/// Whose notifications these are, and where they go. Room in queues and deliveries under way are
/// shared out by both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Route {
    /// The caller in the policy, which may stand for many principals.
    pub caller: Key,
    /// The origin of the webhook's URL.
    pub receiver: Key,
}

impl Route {
    /// For a queue from a backup or an earlier release, until its next intake. `queues.lua` has it too.
    pub(crate) fn unknown(owner: Key) -> Self {
        Self { caller: Key([0; 16]), receiver: owner }
    }
}

/// What one notification from the agent comes to. It is stored whole or not at all.
#[derive(Clone, Debug)]
pub struct Intake {
    /// The webhook.
    pub id: Key,
    /// The agent's id of the task that it names, if any. An unbound webhook becomes bound to it.
    pub task: Option<String>,
    /// Where the webhook's notifications go now.
    pub route: Route,
    /// The [`Webhook::version`] that `stream` was worked out from.
    pub version: u64,
    /// The new stream state.
    pub stream: Vec<u8>,
    /// What to deliver, in order; none if everything was held back.
    pub notifications: Vec<Vec<u8>>,
    /// The task is over, so the webhook no longer counts against its owner.
    pub ended: bool,
    /// It pauses or ends its task, so it may go a little past the queue's bounds.
    pub urgent: bool,
}

/// The result of an [`Intake`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Enqueued {
    /// It will survive the death of the process.
    Stored,
    /// Another intake came first: read the webhook and work it out again.
    Stale,
    /// The webhook's share of its owner's queue has no room.
    Full {
        /// No attempt at the webhook's oldest notification has failed, so waiting may help.
        draining: bool,
    },
    /// The webhook belongs to another task.
    OtherTask,
    /// The webhook was deleted or replaced, or has expired.
    Missing,
}

/// A request for notifications to deliver.
#[derive(Clone, Debug)]
pub struct Claim {
    /// The [`Delivery::weight`] that the claimant may have under way. The last delivery may pass it.
    pub capacity: usize,
    /// The weight that it has under way on each route.
    pub busy: HashMap<Route, usize>,
    /// How long before an unsettled delivery is handed out again.
    pub lease: Duration,
}

/// The oldest notification of one webhook. The next is not handed out until this one is finished.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// The webhook.
    pub id: Key,
    /// As of the webhook's last intake.
    pub route: Route,
    /// The webhook's [`NewWebhook::blob`].
    pub blob: Vec<u8>,
    /// As enqueued.
    pub notification: Bytes,
    /// How long ago it was enqueued.
    pub age: Duration,
    /// Counts from 1.
    pub attempt: u32,
    /// Its place in the queue, so that settling it late cannot touch its successor.
    pub(crate) sequence: u64,
}

impl Delivery {
    /// How much of a [`Claim::capacity`] it takes: one, and one more for each 128 KiB.
    pub fn weight(&self) -> usize {
        1 + (self.blob.len() + self.notification.len()) / WEIGHT_BYTES
    }
}

/// A webhook as it is stored. The order and types of the fields are part of the format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Registration {
    pub(crate) owner: Key,
    pub(crate) task: Option<String>,
    pub(crate) config: Option<String>,
    pub(crate) blob: Vec<u8>,
    pub(crate) stream: Vec<u8>,
    pub(crate) version: u64,
    pub(crate) ended: bool,
    /// The sequence number of its next notification.
    pub(crate) next: u64,
}

/// A webhook's undelivered notifications, each with the time at which it was queued.
pub(crate) type Undelivered = Vec<(u64, Vec<u8>)>;

impl Registration {
    pub(crate) fn is_replaced(&self) -> bool {
        self.task.as_deref() == Some(REPLACED)
    }

    /// Ties an unbound webhook to `task`. Says whether it is that task's.
    pub(crate) fn bind(&mut self, task: &str) -> bool {
        self.task.get_or_insert_with(|| task.to_owned()) == task
    }

    pub(crate) fn into_webhook(self, id: Key) -> Webhook {
        let Self { owner, task, config, blob, stream, version, .. } = self;
        Webhook { id, owner, task, config, blob, stream, version }
    }
}
