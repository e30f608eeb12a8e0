//! What the gateway remembers: the task index, rate buckets, quotas, the webhook outbox and approved cards.
//!
//! [`Store`] is the one interface, over a folder on this machine or a Redis that replicas share.
//! It decides nothing about access: it files what it is given under opaque [`Key`]s.

mod admission;
mod backup;
mod cache;
mod clock;
mod embedded;
mod error;
mod frame;
mod health;
mod key;
mod memory;
mod redis;
mod settings;
mod shares;
mod store;
mod task;
mod webhook;

pub use admission::{
    Admission, Alias, Bucket, Denied, Grant, LimitKind, Quota, ReplayGuard, Slot, SlotRequest,
};
pub use backup::{BackupError, Contents};
pub use clock::TimeShift;
pub use embedded::Folder;
pub use error::{OpenError, Unavailable};
pub use health::Health;
pub use key::Key;
pub use redis::{RedisOptions, SentinelOptions};
pub use settings::Settings;
pub use store::Store;
pub use task::{Cursor, Entry, Page, TaskPhase, TaskUpdate};
pub use webhook::{BindOutcome, Claim, Delivery, Enqueued, Intake, NewWebhook, Registered, Route, Webhook};

/// The version of every stored form: the embedded store, the keys in Redis and a backup.
pub const FORMAT_VERSION: u32 = 1;
