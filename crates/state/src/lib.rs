//! What the gateway remembers: the task index, rate buckets, quotas, the webhook outbox and approved cards.
//!
//! [`Store`] is the one interface, over a folder on this machine or a Redis that replicas share.
//! It decides nothing about access: it files what it is given under opaque [`Key`]s.

mod admission;
mod backup;
mod clock;
mod embedded;
mod error;
mod frame;
mod key;
mod local;
mod settings;
mod shared;
mod store;
mod task;
mod webhook;

pub use admission::{Admission, Admitted, Alias, Bucket, Denied, LimitKind, Quota, ReplayGuard, Slot};
pub use backup::{BackupError, Contents};
pub use error::{OpenError, Unavailable};
pub use key::Key;
pub use settings::Settings;
pub use shared::RedisOptions;
pub use store::{Health, Store};
pub use task::{Cursor, Entry, Filter, Page, TaskUpdate};
pub use webhook::{BindOutcome, Claim, Delivery, Enqueued, Intake, NewWebhook, Registered, Webhook};

/// The version of every stored form: the embedded store, the keys in Redis and a backup.
pub const FORMAT_VERSION: u32 = 1;
