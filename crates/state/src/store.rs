//! The one interface to both kinds of store.

use std::{
    io::{Read, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};

use arc_swap::ArcSwap;
use quick_cache::sync::Cache;
use tokio::sync::{Notify, Semaphore};

use crate::{
    Admission, Alias, BackupError, BindOutcome, Claim, Contents, Cursor, Delivery, Denied, Enqueued, Grant,
    Health, Intake, Key, NewWebhook, OpenError, Page, RedisOptions, Registered, Settings, Slot, TaskUpdate,
    TimeShift, Unavailable, Webhook, backup,
    cache::{IdCache, id_cache},
    embedded::Embedded,
    redis::{self, Redis},
    settings::SharedSettings,
    task::MAX_PAGE_SIZE,
};

/// Written forms are kept in memory, since every reply in a conversation asks for one.
const MAX_WRITTEN_BYTES: u64 = 1 << 20;
const MAX_KNOWN_WEBHOOKS: usize = 32_768;
/// Look-ups under way for webhooks that may not exist. Anyone can ask for one, with no credential.
const MAX_UNKNOWN_LOOKUPS: usize = 4;

/// A handle to the state. Clones share it; the last one to be dropped closes it.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    backend: Backend,
    settings: SharedSettings,
    written: IdCache,
    /// Webhooks that were recently seen to exist.
    known_webhooks: Cache<Key, ()>,
    unknown_lookups: Arc<Semaphore>,
    enqueued: Notify,
    dequeued: Notify,
}

enum Backend {
    Embedded(Embedded),
    Redis(Redis),
}

/// Calls the embedded store's method, or the function of that name in this module of `redis`.
macro_rules! backend {
    ($store:ident, $module:ident::$name:ident($($argument:expr),*)) => {
        match &$store.0.backend {
            Backend::Embedded(embedded) => embedded.$name($($argument),*).await,
            Backend::Redis(it) => redis::$module::$name(&it.server, $($argument),*).await,
        }
    };
}

impl Store {
    /// Opens the store in `dir`, making it if need be. Blocks while it recovers.
    pub fn embedded(dir: &Path, settings: Settings) -> Result<Self, OpenError> {
        Self::embedded_with_time(dir, settings, TimeShift::default())
    }

    /// Connects to Redis, which must answer now. The runtime must last as long as the store.
    pub async fn redis(options: RedisOptions, settings: Settings) -> Result<Self, OpenError> {
        Self::redis_with_time(options, settings, TimeShift::default()).await
    }

    /// [`embedded`](Self::embedded), on a clock that `time` moves.
    pub fn embedded_with_time(dir: &Path, settings: Settings, time: TimeShift) -> Result<Self, OpenError> {
        let settings = Arc::new(ArcSwap::from_pointee(settings));
        Ok(Self::new(Backend::Embedded(Embedded::open(dir, Arc::clone(&settings), time)?), settings))
    }

    /// [`redis`](Self::redis), on a clock that `time` moves.
    pub async fn redis_with_time(
        options: RedisOptions,
        settings: Settings,
        time: TimeShift,
    ) -> Result<Self, OpenError> {
        let settings = Arc::new(ArcSwap::from_pointee(settings));
        Ok(Self::new(Backend::Redis(Redis::open(&options, Arc::clone(&settings), time).await?), settings))
    }

    fn new(backend: Backend, settings: SharedSettings) -> Self {
        Self(Arc::new(Inner {
            backend,
            settings,
            written: id_cache(MAX_WRITTEN_BYTES),
            known_webhooks: Cache::new(MAX_KNOWN_WEBHOOKS),
            unknown_lookups: Arc::new(Semaphore::new(MAX_UNKNOWN_LOOKUPS)),
            enqueued: Notify::new(),
            dequeued: Notify::new(),
        }))
    }

    /// Applies new settings, as after a reload.
    pub fn tune(&self, settings: Settings) {
        self.0.settings.store(Arc::new(settings));
    }

    /// How the store was doing at most a second ago.
    pub fn health(&self) -> Health {
        match &self.0.backend {
            Backend::Embedded(backend) => backend.health(),
            Backend::Redis(backend) => backend.server.health(),
        }
    }

    /// Does now what the store does every second: reads the system's clock, recovers from an outage
    /// and deletes what has expired.
    pub async fn maintain(&self) -> Result<(), Unavailable> {
        backend!(self, upkeep::maintain())
    }

    /// Writes out what is still in memory. Call it before the process exits.
    pub async fn flush(&self) -> Result<(), Unavailable> {
        backend!(self, upkeep::flush())
    }

    /// Writes a backup. This blocks on `file`, so it is not for a thread that serves calls.
    pub async fn export(&self, file: impl Write) -> Result<Contents, BackupError> {
        let mut writer = backup::Writer::new(file)?;
        backend!(self, transfer::export(&mut writer))?;
        writer.finish()
    }

    /// Adds what a backup holds and the store does not, so it can be run again after a failure.
    pub async fn import(&self, file: impl Read) -> Result<Contents, BackupError> {
        let mut reader = backup::Reader::new(file)?;
        backend!(self, transfer::import(&mut reader))?;
        self.flush().await?;
        Ok(reader.contents)
    }

    /// Checks a call against its limits. If aliases cannot be stored, the proposed ones are used.
    pub async fn admit(&self, admission: Admission<'_>) -> Result<Grant, Denied> {
        let admitted = backend!(self, limits::admit(&admission))?;
        for (asked, alias) in admission.aliases.iter().zip(&admitted.aliases) {
            let key = Alias::backward(asked.owner, alias);
            if !self.0.written.contains_key(&key) {
                self.0.written.insert(key, (asked.written.to_owned(), ()));
            }
        }
        Ok(admitted)
    }

    /// Stores the proposed alias in place of the one that [`admit`](Self::admit) stored.
    pub async fn replace_alias(&self, alias: Alias<'_>) -> Result<(), Unavailable> {
        backend!(self, limits::replace_alias(&alias))
    }

    /// The id that the caller wrote, given what the agent knows it as.
    pub async fn written(&self, owner: Key, alias: &str) -> Option<String> {
        let key = Alias::backward(owner, alias);
        if let Some((written, ())) = self.0.written.get(&key) {
            return Some(written);
        }
        let written = backend!(self, limits::written(key)).ok()??;
        self.0.written.insert(key, (written.clone(), ()));
        Some(written)
    }

    /// Indexes a task, and resolves once the entry would survive the death of this process or,
    /// if the store is away, is buffered. A running task takes over `slot`; any other frees its own.
    pub async fn record(&self, update: TaskUpdate<'_>, slot: Slot) {
        backend!(self, index::record(&update, slot));
    }

    /// Takes a task out of the index.
    pub async fn forget(&self, owner: Key, task: &str) {
        backend!(self, index::forget(owner, task));
    }

    /// Lists up to `limit` (1 to 1,000) of the tasks of `owners` that come after `cursor`, in all
    /// contexts or in one, by the agent's id for it.
    pub async fn list(
        &self,
        owners: &[Key],
        context: Option<&str>,
        cursor: Option<Cursor>,
        limit: usize,
    ) -> Result<Page, Unavailable> {
        let limit = limit.clamp(1, MAX_PAGE_SIZE);
        let mut pages = Vec::new();
        for &owner in owners {
            // One more than is asked for shows whether there is a next page.
            pages
                .push(backend!(self, index::list(owner, context, cursor.unwrap_or(Cursor::END), limit + 1))?);
        }
        Ok(Page::merge(pages, limit))
    }

    /// Keeps an agent's card for good, in place of any of that name.
    pub async fn keep_card(&self, name: &str, card: &[u8]) -> Result<(), Unavailable> {
        backend!(self, cards::keep_card(name, card))
    }

    /// The card that was kept under this name.
    pub async fn card(&self, name: &str) -> Result<Option<Vec<u8>>, Unavailable> {
        backend!(self, cards::card(name))
    }

    /// Stores a webhook. Until [`bind`](Self::bind) or an intake, it replaces nothing and expires soon.
    pub async fn register(&self, webhook: NewWebhook) -> Result<Registered, Unavailable> {
        self.0.known_webhooks.insert(webhook.id, ());
        backend!(self, webhooks::register(webhook))
    }

    /// Ties a webhook to `task` for good, once the agent has accepted it; the first task wins.
    /// Given a `config` id, it replaces the task's other webhook of that id, whose queue is still delivered.
    pub async fn bind(&self, id: Key, task: &str, config: Option<&str>) -> Result<BindOutcome, Unavailable> {
        backend!(self, webhooks::bind(id, task, config))
    }

    /// Replaces a webhook's blob, and keeps its queue and stream state. Says whether it exists.
    pub async fn amend(&self, id: Key, blob: Vec<u8>) -> Result<bool, Unavailable> {
        backend!(self, webhooks::amend(id, blob))
    }

    /// Stops counting a webhook against its owner until it is next used. It still takes notifications.
    pub async fn release_webhook(&self, owner: Key, id: Key) -> Result<(), Unavailable> {
        backend!(self, webhooks::release_webhook(owner, id))
    }

    /// Finds a webhook by the hash of its relay secret. Look-ups of ids that were not seen lately
    /// take turns, so that guesses cannot crowd other work out.
    pub async fn webhook(&self, id: Key) -> Result<Option<Webhook>, Unavailable> {
        if self.0.known_webhooks.get(&id).is_some() {
            return self.find_webhook(id).await;
        }
        let permit = Arc::clone(&self.0.unknown_lookups).acquire_owned().await;
        // A task of its own holds the permit, or a client could have it back by hanging up.
        let store = self.clone();
        let lookup = tokio::spawn(async move { (store.find_webhook(id).await, permit).0 });
        lookup.await.map_err(Unavailable::because)?
    }

    async fn find_webhook(&self, id: Key) -> Result<Option<Webhook>, Unavailable> {
        let found = backend!(self, webhooks::webhook(id))?;
        match found {
            Some(_) => self.0.known_webhooks.insert(id, ()),
            None => drop(self.0.known_webhooks.remove(&id)),
        }
        Ok(found)
    }

    /// The webhooks that are bound to a task.
    pub async fn webhooks(&self, owner: Key, task: &str) -> Result<Vec<Webhook>, Unavailable> {
        let mut webhooks = Vec::new();
        for id in backend!(self, webhooks::webhook_ids(owner, task))? {
            let found = self.find_webhook(id).await?;
            webhooks.extend(found.filter(|webhook| webhook.task.as_deref() == Some(task)));
        }
        Ok(webhooks)
    }

    /// Deletes a webhook and its undelivered notifications.
    pub async fn unregister(&self, id: Key) -> Result<(), Unavailable> {
        backend!(self, webhooks::unregister(id))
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
        let enqueued = backend!(self, outbox::enqueue(intake))?;
        if enqueued == Enqueued::Stored {
            self.0.enqueued.notify_one();
        }
        Ok(enqueued)
    }

    /// Resolves when this process has enqueued something since it last resolved. For one waiter.
    pub async fn enqueued(&self) {
        self.0.enqueued.notified().await;
    }

    /// Resolves when this process next finishes a delivery, counting from this call.
    pub fn dequeued(&self) -> impl Future<Output = ()> + '_ {
        self.0.dequeued.notified()
    }

    /// Leases notifications that are due: one from each route in turn, the longest waiting first.
    pub async fn claim(&self, claim: Claim) -> Result<Vec<Delivery>, Unavailable> {
        backend!(self, outbox::claim(claim))
    }

    /// Removes a notification that was delivered or given up on, which makes the next one due.
    pub async fn finish(&self, delivery: &Delivery) -> Result<(), Unavailable> {
        backend!(self, outbox::finish(delivery))?;
        self.0.dequeued.notify_waiters();
        Ok(())
    }

    /// Notes that an attempt failed, and makes the notification due again after `delay`.
    pub async fn retry(&self, delivery: &Delivery, delay: Duration) -> Result<(), Unavailable> {
        backend!(self, outbox::retry(delivery, delay))
    }
}
