//! The store in a folder.
//!
//! A worker never touches the database, whose commits can wait on a flush for a long time. It
//! appends to a [`journal`], one write for all the calls of a scheduler tick, and that is enough
//! to survive `kill -9`. One thread, the [`db_worker`], owns the database: it folds the journal into
//! it in large batches, and runs everything else as jobs, which makes each of them atomic.

mod aliases;
mod cards;
mod database;
mod db_worker;
mod expiry;
mod filter;
mod folder;
mod index;
mod integrity;
mod journal;
mod limits;
mod listing;
mod lull;
mod outbox;
mod postings;
mod registry;
mod tables;
mod transfer;

use std::{
    io::{Read, Write},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::task::spawn_blocking;

use crate::{
    Admission, Alias, BackupError, BindOutcome, Claim, Cursor, Delivery, Denied, Enqueued, Grant, Health,
    Intake, Key, LimitKind, NewWebhook, OpenError, Page, Registered, Slot, TaskPhase, TaskUpdate, TimeShift,
    Unavailable, Webhook,
    backup::{Reader, Writer},
    cache::{IdCache, id_cache},
    clock::{self, Clock, SECOND},
    settings::SharedSettings,
    task::Row,
};
use aliases::NewAlias;
use cards::Cards;
use database::{Database, Environment};
use db_worker::Handle;
pub use folder::Folder;
use journal::{Backlog, Change, Journal};

const RECENT_TASKS: usize = 1 << 14;
const MAX_ALIAS_BYTES: u64 = 5 << 20;

pub(crate) struct Embedded {
    worker: Handle,
    journal: Arc<Journal>,
    environment: Environment,
    /// A digest of the status last journalled for each recent task, so that polling writes nothing.
    recent: Box<[AtomicU64]>,
    /// Recent aliases, each with the steady time at which it is due to be renewed.
    aliases: IdCache<u64>,
    cards: Cards,
    /// Declared last, so that the folder stays locked until the worker has stopped.
    _lock: folder::FolderLock,
}

impl Embedded {
    pub(crate) fn open(dir: &Path, settings: SharedSettings, time: TimeShift) -> Result<Self, OpenError> {
        let folder = Folder::at(dir);
        let lock = folder.lock()?;
        let last_used =
            journal::last_written(&folder.join("journal")).map_err(|error| folder.unusable(error))?;
        let clock = Arc::new(Clock::new(time, clock::system_now(), last_used));
        let environment =
            Environment { folder, settings, clock, memory: Arc::default(), health: Arc::default() };
        let (worker, journal) =
            db_worker::start(environment.clone()).map_err(|error| environment.folder.unusable(error.0))?;
        Ok(Self {
            worker,
            journal,
            recent: (0..RECENT_TASKS).map(|_| AtomicU64::new(0)).collect(),
            aliases: id_cache(MAX_ALIAS_BYTES),
            cards: Cards::within(&environment.folder),
            environment,
            _lock: lock,
        })
    }

    pub(crate) fn health(&self) -> Health {
        let health = self.environment.health.lock().clone();
        self.journal.health(health)
    }

    pub(crate) async fn maintain(&self) -> Result<(), Unavailable> {
        self.worker.maintain().await
    }

    pub(crate) async fn flush(&self) -> Result<(), Unavailable> {
        // Even with the database closed, what waited in memory may now fit in the journal.
        self.journal.retry()?;
        self.worker.run(Database::sync).await
    }

    pub(crate) async fn export(&self, out: &mut Writer<impl Write>) -> Result<(), BackupError> {
        let tables = self.worker.run(|db| db.catch_up().map(|()| db.tables.clone())).await?;
        transfer::export(&tables, out)?;
        self.cards.export(out)
    }

    pub(crate) async fn import(&self, backup: &mut Reader<impl Read>) -> Result<(), BackupError> {
        self.environment.folder.mark_used()?;
        while let Some(batch) = backup.batch()? {
            let cards = self.cards.clone();
            self.worker
                .run(move |db| db.catch_up().and_then(|()| transfer::import(db, &batch, &cards)))
                .await?;
        }
        Ok(())
    }

    pub(crate) async fn admit(&self, admission: &Admission<'_>) -> Result<Grant, Denied> {
        let Environment { clock, memory, settings, .. } = &self.environment;
        let now = clock.steady();
        let mut admitted = memory.admit(admission, now, settings.load().slot_idle())?;
        for bucket in admission.buckets.iter().filter(|bucket| bucket.is_durable()) {
            // The level still holds in memory if this fails, and `health` reports the fault.
            let until = clock.to_stored(memory.buckets.full_at(bucket.key));
            self.write(&Change::Bucket { key: bucket.key, until }).await.ok();
        }
        if let Some(once) = admission.once {
            let change = Change::Mark { key: once.key, until: clock.to_stored(now) + clock::span(once.ttl) };
            self.write(&change).await.map_err(|_| LimitKind::Unavailable.denied())?;
        }
        admitted.aliases = self.aliases(admission.aliases, now).await;
        Ok(admitted)
    }

    /// Asks the database about all of a call's aliases at once, or about none.
    async fn aliases(&self, aliases: &[Alias<'_>], now: u64) -> Vec<String> {
        let cached = |alias: &Alias<'_>| self.aliases.get(&alias.forward());
        let fresh = |alias| cached(alias).and_then(|(known, renew)| (now < renew).then_some(known));
        if let Some(known) = aliases.iter().map(fresh).collect() {
            return known;
        }
        let best = |alias| cached(alias).map_or_else(|| alias.proposed.to_owned(), |(known, _)| known);
        self.store_aliases(aliases.iter().map(|alias| NewAlias::new(alias, best(alias), false)).collect())
            .await
    }

    /// Gives the aliases that hold. While the database is away these do, and wait in the journal.
    async fn store_aliases(&self, asked: Vec<NewAlias>) -> Vec<String> {
        let (job, bytes) = (asked.clone(), asked.iter().map(NewAlias::size).sum());
        let stored = self.worker.run_holding(bytes, move |db| aliases::store(&db.tables, &job)).await;
        let Environment { clock, settings, .. } = &self.environment;
        let renew = if stored.is_ok() { clock.steady() + settings.load().slack() } else { 0 };
        for alias in asked.iter().filter(|_| stored.is_err()) {
            self.write(&Change::Alias(alias.clone())).await.ok();
        }
        let held = stored.unwrap_or_else(|_| asked.iter().map(|it| it.alias.clone()).collect());
        asked.iter().zip(&held).for_each(|(it, alias)| self.aliases.insert(it.key, (alias.clone(), renew)));
        held
    }

    pub(crate) async fn replace_alias(&self, alias: &Alias<'_>) -> Result<(), Unavailable> {
        self.store_aliases(vec![NewAlias::new(alias, alias.proposed.to_owned(), true)]).await;
        Ok(())
    }

    pub(crate) async fn written(&self, key: Key) -> Result<Option<String>, Unavailable> {
        self.worker.run(move |db| db.tables.get(tables::Kind::Written, &[&key.0])).await
    }

    pub(crate) async fn record(&self, update: &TaskUpdate<'_>, slot: Slot) {
        let Environment { clock, memory, settings, .. } = &self.environment;
        let &TaskUpdate { owner, created, phase, .. } = update;
        let (now, tag) = (clock.steady(), owner.tag(update.task));
        if phase != TaskPhase::Ended || !created {
            memory.slots.track(update, now, settings.load().slot_idle());
        }
        drop(slot);

        let row = Row::new(update, clock.to_stored(now));
        // The digest changes every few seconds, so it cannot stand in for an entry that has expired.
        let stamp = if row.status.stamped { row.status.time } else { 0 };
        let words = [tag, stamp, row.status.state.into(), now / (4 * SECOND)].map(u64::to_le_bytes);
        let digest = xxhash_rust::xxh3::xxh3_64(words.as_flattened());
        if created || self.recent(tag).load(Relaxed) != digest {
            // If this fails the entry waits in memory, and `health` reports the fault.
            self.write(&Change::Task { owner, created, row }).await.ok();
            self.recent(tag).store(digest, Relaxed);
        }
    }

    pub(crate) async fn forget(&self, owner: Key, task: &str) {
        let tag = owner.tag(task);
        self.recent(tag).store(0, Relaxed);
        self.write(&Change::Forget { owner, tag }).await.ok();
    }

    #[expect(clippy::indexing_slicing, reason = "the index is reduced to the slice's length")]
    fn recent(&self, tag: u64) -> &AtomicU64 {
        &self.recent[tag as usize % RECENT_TASKS]
    }

    async fn write(&self, change: &Change<'_>) -> Result<(), Unavailable> {
        match self.journal.write(change).await? {
            Backlog::Short => {}
            Backlog::Batch => self.worker.nudge(),
            // The change is safe already. Waiting keeps writers from outrunning the database.
            Backlog::Long => drop(self.worker.run(Database::catch_up).await),
        }
        Ok(())
    }

    pub(crate) async fn list(
        &self,
        owner: Key,
        context: Option<&str>,
        before: Cursor,
        limit: usize,
    ) -> Result<Page, Unavailable> {
        let context = context.map(str::to_owned);
        let job = move |db: &mut Database| {
            db.catch_up()?;
            listing::list(&db.index, owner, context.as_deref(), before, limit)
        };
        self.worker.run(job).await
    }

    pub(crate) async fn keep_card(&self, name: &str, card: &[u8]) -> Result<(), Unavailable> {
        let (cards, name, card) = (self.cards.clone(), name.to_owned(), card.to_vec());
        Ok(spawn_blocking(move || cards.write(&name, &card)).await.map_err(Unavailable::because)??)
    }

    pub(crate) async fn card(&self, name: &str) -> Result<Option<Vec<u8>>, Unavailable> {
        let (cards, name) = (self.cards.clone(), name.to_owned());
        Ok(spawn_blocking(move || cards.read(&name)).await.map_err(Unavailable::because)??)
    }

    pub(crate) async fn register(&self, webhook: NewWebhook) -> Result<Registered, Unavailable> {
        self.worker.run_holding(webhook.blob.len(), move |db| db.webhooks.register(webhook)).await
    }

    pub(crate) async fn bind(
        &self,
        id: Key,
        task: &str,
        config: Option<&str>,
    ) -> Result<BindOutcome, Unavailable> {
        let (task, config) = (task.to_owned(), config.map(str::to_owned));
        self.worker.run(move |db| db.webhooks.bind(id, task, config)).await
    }

    pub(crate) async fn amend(&self, id: Key, blob: Vec<u8>) -> Result<bool, Unavailable> {
        self.worker.run_holding(blob.len(), move |db| db.webhooks.amend(id, blob)).await
    }

    pub(crate) async fn release_webhook(&self, owner: Key, id: Key) -> Result<(), Unavailable> {
        self.worker.run(move |db| db.webhooks.release_webhook(owner, id)).await
    }

    pub(crate) async fn webhook(&self, id: Key) -> Result<Option<Webhook>, Unavailable> {
        self.worker.run(move |db| db.webhooks.webhook(id)).await
    }

    pub(crate) async fn webhook_ids(&self, owner: Key, task: &str) -> Result<Vec<Key>, Unavailable> {
        let tag = owner.tag(task);
        self.worker.run(move |db| db.webhooks.webhook_ids(owner, tag)).await
    }

    pub(crate) async fn unregister(&self, id: Key) -> Result<(), Unavailable> {
        self.worker.run(move |db| db.webhooks.unregister(id)).await
    }

    pub(crate) async fn enqueue(&self, intake: Intake) -> Result<Enqueued, Unavailable> {
        let bytes = intake.stream.len() + intake.notifications.iter().map(Vec::len).sum::<usize>();
        self.worker.run_holding(bytes, move |db| db.webhooks.enqueue(intake)).await
    }

    pub(crate) async fn claim(&self, claim: Claim) -> Result<Vec<Delivery>, Unavailable> {
        self.worker.run(move |db| db.webhooks.claim(&claim)).await
    }

    pub(crate) async fn finish(&self, delivery: &Delivery) -> Result<(), Unavailable> {
        let (id, sequence, bytes) = (delivery.id, delivery.sequence, delivery.notification.len());
        self.worker.run(move |db| db.webhooks.finish(id, sequence, bytes)).await
    }

    pub(crate) async fn retry(&self, delivery: &Delivery, delay: Duration) -> Result<(), Unavailable> {
        let &Delivery { id, sequence, .. } = delivery;
        let job = move |db: &mut Database| {
            db.webhooks.outbox.retry(id, sequence, delay);
            Ok(())
        };
        self.worker.run(job).await
    }
}
