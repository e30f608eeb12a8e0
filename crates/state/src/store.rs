//! The one interface to both kinds of store.

use std::{
    io::{Read, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};

use arc_swap::ArcSwap;
use quick_cache::sync::Cache;
use tokio::sync::Notify;

use crate::{
    Admission, Admitted, Alias, BackupError, BindOutcome, Claim, Contents, Cursor, Delivery, Denied,
    Enqueued, Filter, Intake, Key, NewWebhook, OpenError, Page, RedisOptions, Registered, Settings, Slot,
    TaskUpdate, Unavailable, Webhook, backup, embedded::Embedded, settings::SharedSettings, shared::Watched,
    task::PAGE_LIMIT,
};

/// Written forms kept in memory, since every reply in a conversation asks for one.
const CACHED_IDS: usize = 4_096;

/// A handle to the state. Clones share it; the last one to be dropped closes it.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    backend: Backend,
    settings: SharedSettings,
    written: Cache<Key, String>,
    enqueued: Notify,
}

enum Backend {
    Embedded(Embedded),
    Redis(Watched),
}

/// Calls the same method on whichever backend is in use.
macro_rules! backend {
    ($store:ident.$method:ident($($argument:expr),*)) => {
        match &$store.0.backend {
            Backend::Embedded(backend) => backend.$method($($argument),*).await,
            Backend::Redis(backend) => backend.redis.$method($($argument),*).await,
        }
    };
}

/// How the store is doing, for metrics and the operator's log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// What is wrong, if anything.
    pub fault: Option<Unavailable>,
    /// Notifications that wait for delivery.
    pub queued: u64,
    /// Index entries that wait for Redis to come back.
    pub buffered: u64,
    /// Index entries lost so far because that buffer was full.
    pub dropped: u64,
}

impl Store {
    /// Opens the store in `dir`, making it if need be. Blocks while it recovers.
    pub fn embedded(dir: &Path, settings: Settings) -> Result<Self, OpenError> {
        let settings = Arc::new(ArcSwap::from_pointee(settings));
        Ok(Self::new(Backend::Embedded(Embedded::open(dir, Arc::clone(&settings))?), settings))
    }

    /// Connects to Redis, which must answer now. The runtime must last as long as the store.
    pub async fn redis(options: RedisOptions, settings: Settings) -> Result<Self, OpenError> {
        let settings = Arc::new(ArcSwap::from_pointee(settings));
        Ok(Self::new(Backend::Redis(Watched::open(&options, Arc::clone(&settings)).await?), settings))
    }

    fn new(backend: Backend, settings: SharedSettings) -> Self {
        Self(Arc::new(Shared { backend, settings, written: Cache::new(CACHED_IDS), enqueued: Notify::new() }))
    }

    /// Applies new settings, as after a reload.
    pub fn tune(&self, settings: Settings) {
        self.0.settings.store(Arc::new(settings));
    }

    /// How the store was doing at most a second ago.
    pub fn health(&self) -> Health {
        match &self.0.backend {
            Backend::Embedded(backend) => backend.health(),
            Backend::Redis(backend) => backend.redis.health(),
        }
    }

    /// Writes out what is still in memory. Call it before the process exits.
    pub async fn flush(&self) -> Result<(), Unavailable> {
        backend!(self.flush())
    }

    /// Writes a backup. This blocks on `file`, so it is not for a thread that serves calls.
    pub async fn export(&self, file: impl Write) -> Result<Contents, BackupError> {
        let mut writer = backup::Writer::new(file)?;
        backend!(self.export(&mut writer))?;
        writer.finish()
    }

    /// Adds what a backup holds and the store does not, so it can be run again after a failure.
    pub async fn import(&self, file: impl Read) -> Result<Contents, BackupError> {
        let mut reader = backup::Reader::new(file)?;
        backend!(self.import(&mut reader))?;
        self.flush().await?;
        Ok(reader.contents)
    }

    /// Judges a call against its limits. If aliases cannot be stored, the proposed ones are used.
    pub async fn admit(&self, admission: Admission<'_>) -> Result<Admitted, Denied> {
        let admitted = backend!(self.admit(&admission))?;
        for (asked, alias) in admission.aliases.iter().zip(&admitted.aliases) {
            let key = Alias::backward(asked.owner, alias);
            if !self.0.written.contains_key(&key) {
                self.0.written.insert(key, asked.written.to_owned());
            }
        }
        Ok(admitted)
    }

    /// Stores the proposed alias in place of the one that [`admit`](Self::admit) stored.
    pub async fn replace_alias(&self, alias: Alias<'_>) -> Result<(), Unavailable> {
        backend!(self.replace_alias(&alias))
    }

    /// The id that the caller wrote, given what the agent knows it as.
    pub async fn written(&self, owner: Key, alias: &str) -> Option<String> {
        let key = Alias::backward(owner, alias);
        if let Some(written) = self.0.written.get(&key) {
            return Some(written);
        }
        let written = backend!(self.written(key)).ok()??;
        self.0.written.insert(key, written.clone());
        Some(written)
    }

    /// Indexes a task, and resolves once the entry would survive the death of this process (or,
    /// with Redis away, is buffered). A running task takes over `slot`; any other frees its own.
    pub async fn record(&self, update: TaskUpdate<'_>, slot: Slot) -> Result<(), Unavailable> {
        backend!(self.record(&update, slot))
    }

    /// Takes a task out of the index.
    pub async fn forget(&self, owner: Key, task: &str) -> Result<(), Unavailable> {
        backend!(self.forget(owner, task))
    }

    /// Lists up to `limit` (1 to 1,000) of the tasks of `owners` that come after `cursor`.
    pub async fn list(
        &self,
        owners: &[Key],
        filter: Filter<'_>,
        cursor: Option<Cursor>,
        limit: usize,
    ) -> Result<Page, Unavailable> {
        let limit = limit.clamp(1, PAGE_LIMIT);
        let mut pages = Vec::new();
        for &owner in owners {
            // One more than is asked for shows whether there is a next page.
            pages.push(backend!(self.list(owner, filter, cursor.unwrap_or(Cursor::END), limit + 1))?);
        }
        Ok(Page::merge(pages, limit))
    }

    /// Keeps an agent's card for good, in place of any of that name.
    pub async fn keep_card(&self, name: &str, card: &[u8]) -> Result<(), Unavailable> {
        backend!(self.keep_card(name, card))
    }

    /// The card that was kept under this name.
    pub async fn card(&self, name: &str) -> Result<Option<Vec<u8>>, Unavailable> {
        backend!(self.card(name))
    }

    /// Stores a webhook. Until [`bind`](Self::bind) or an intake, it replaces nothing and expires soon.
    pub async fn register(&self, webhook: NewWebhook) -> Result<Registered, Unavailable> {
        backend!(self.register(webhook))
    }

    /// Ties a webhook to `task` for good, once the agent has accepted it; the first task wins.
    /// Given a `config` id, it replaces the task's other webhook of that id, whose queue is still delivered.
    pub async fn bind(&self, id: Key, task: &str, config: Option<&str>) -> Result<BindOutcome, Unavailable> {
        backend!(self.bind(id, task, config))
    }

    /// Replaces a webhook's blob, and keeps its queue and stream state. Says whether it exists.
    pub async fn amend(&self, id: Key, blob: Vec<u8>) -> Result<bool, Unavailable> {
        backend!(self.amend(id, blob))
    }

    /// Stops counting a webhook against its owner until it is next used. It still takes notifications.
    pub async fn release_webhook(&self, owner: Key, id: Key) -> Result<(), Unavailable> {
        backend!(self.release_webhook(owner, id))
    }

    /// Finds a webhook by the hash of its relay secret.
    pub async fn webhook(&self, id: Key) -> Result<Option<Webhook>, Unavailable> {
        backend!(self.webhook(id))
    }

    /// The webhooks that are bound to a task.
    pub async fn webhooks(&self, owner: Key, task: &str) -> Result<Vec<Webhook>, Unavailable> {
        let mut webhooks = Vec::new();
        for id in backend!(self.webhook_ids(owner, task))? {
            webhooks.extend(self.webhook(id).await?.filter(|webhook| webhook.task.as_deref() == Some(task)));
        }
        Ok(webhooks)
    }

    /// Deletes a webhook and its undelivered notifications.
    pub async fn unregister(&self, id: Key) -> Result<(), Unavailable> {
        backend!(self.unregister(id))
    }

    /// Deletes the task's webhook with this config id, or with `None` all of the task's.
    pub async fn delete_webhook(
        &self,
        owner: Key,
        task: &str,
        config: Option<&str>,
    ) -> Result<(), Unavailable> {
        for webhook in self.webhooks(owner, task).await? {
            if config.is_none_or(|config| webhook.is_named(config)) {
                self.unregister(webhook.id).await?;
            }
        }
        Ok(())
    }

    /// Stores notifications and the stream state that follows them, if no other intake came first.
    pub async fn enqueue(&self, intake: Intake) -> Result<Enqueued, Unavailable> {
        let enqueued = backend!(self.enqueue(intake))?;
        if enqueued == Enqueued::Stored {
            self.0.enqueued.notify_one();
        }
        Ok(enqueued)
    }

    /// Resolves when this process has enqueued something since it last resolved. For one waiter.
    pub async fn enqueued(&self) {
        self.0.enqueued.notified().await;
    }

    /// Leases notifications that are due, the longest waiting first.
    pub async fn claim(&self, claim: Claim) -> Result<Vec<Delivery>, Unavailable> {
        backend!(self.claim(claim))
    }

    /// Removes a notification that was delivered or given up on, which makes the next one due.
    pub async fn finish(&self, delivery: &Delivery) -> Result<(), Unavailable> {
        backend!(self.finish(delivery.id, delivery.sequence))
    }

    /// Makes a notification due again after `delay`.
    pub async fn retry(&self, delivery: &Delivery, delay: Duration) -> Result<(), Unavailable> {
        backend!(self.retry(delivery.id, delivery.sequence, delay))
    }
}
