//! The store in a folder.
//!
//! A worker never touches the database, whose commits can wait on a flush for a long time. It
//! appends to a [`journal`], one write for all the calls of a scheduler tick, and that is enough
//! to survive `kill -9`. One thread, the [`keeper`], owns the database: it folds the journal into
//! it in large batches, and runs everything else as jobs, which makes each of them atomic.

mod cards;
mod expiry;
mod index;
mod journal;
mod keeper;
mod listing;
mod outbox;
mod postings;
mod registry;
mod tables;
mod transfer;

use std::{
    fs::{self, File, TryLockError},
    io::{Read, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use quick_cache::sync::Cache;
use tokio::task::spawn_blocking;

use crate::{
    Admission, Admitted, Alias, BackupError, BindOutcome, Claim, Cursor, Delivery, Denied, Enqueued,
    FORMAT_VERSION, Filter, Health, Intake, Key, LimitKind, NewWebhook, OpenError, Page, Registered, Slot,
    TaskUpdate, Unavailable, Webhook,
    backup::{Reader, Writer},
    clock::{self, SECOND},
    local::Local,
    settings::SharedSettings,
    task::Row,
};
use cards::Cards;
use journal::{Backlog, Change, Journal};
use keeper::{AskedAlias, Handle};

const RECENT_TASKS: usize = 1 << 14;
const CACHED_ALIASES: usize = 4_096;

pub(crate) struct Embedded {
    keeper: Handle,
    journal: Arc<Journal>,
    local: Arc<Local>,
    settings: SharedSettings,
    /// A digest of the status last journalled for each recent task, so that polling writes nothing.
    recent: Box<[AtomicU64]>,
    /// Recent aliases, with the time at which each was last renewed.
    aliases: Cache<Key, (String, u64)>,
    cards: Cards,
    /// Declared last, so that the folder stays locked until the keeper has stopped.
    _lock: File,
}

impl Embedded {
    pub(crate) fn open(dir: &Path, settings: SharedSettings) -> Result<Self, OpenError> {
        let lock = claim_folder(dir)?;
        let local = Arc::new(Local::default());
        let (keeper, journal) = keeper::start(dir, Arc::clone(&local), Arc::clone(&settings))
            .map_err(|error| unusable(dir, error.0))?;
        let recent = (0..RECENT_TASKS).map(|_| AtomicU64::new(0)).collect();
        Ok(Self {
            keeper,
            journal,
            local,
            settings,
            recent,
            aliases: Cache::new(CACHED_ALIASES),
            cards: Cards::within(dir),
            _lock: lock,
        })
    }

    pub(crate) fn health(&self) -> Health {
        let health = self.keeper.health();
        Health { fault: self.journal.fault().or(health.fault), ..health }
    }

    pub(crate) async fn flush(&self) -> Result<(), Unavailable> {
        self.keeper.run(|keeper| keeper.catch_up().and_then(|()| keeper.tables.sync())).await
    }

    pub(crate) async fn export(&self, out: &mut Writer<impl Write>) -> Result<(), BackupError> {
        let tables = self.keeper.run(|keeper| keeper.catch_up().map(|()| keeper.tables.clone())).await?;
        transfer::export(&tables, clock::now().saturating_sub(self.settings.load().retention()), out)?;
        self.cards.export(out)
    }

    pub(crate) async fn import(&self, backup: &mut Reader<impl Read>) -> Result<(), BackupError> {
        let was_empty = self
            .keeper
            .run(|keeper| keeper.catch_up().and_then(|()| Ok(keeper.tables.tasks.is_empty()?)))
            .await?;
        while let Some(batch) = backup.batch()? {
            let cards = self.cards.clone();
            self.keeper.run(move |keeper| keeper.import(&batch, was_empty, &cards)).await?;
        }
        Ok(())
    }

    pub(crate) async fn admit(&self, admission: &Admission<'_>) -> Result<Admitted, Denied> {
        let now = clock::now();
        let mut admitted = self.local.admit(admission, now)?;
        for bucket in admission.buckets.iter().filter(|bucket| bucket.is_durable()) {
            // The level still holds in memory if this fails, and `health` reports the fault.
            let change = Change::Bucket { key: bucket.key, until: self.local.buckets.full_at(bucket.key) };
            self.write(&change).await.ok();
        }
        if let Some(once) = admission.once {
            let change = Change::Mark { key: once.key, until: now + clock::span(once.ttl) };
            self.write(&change).await.map_err(|_| LimitKind::Unavailable.for_now())?;
        }
        admitted.aliases = match self.aliases(admission.aliases, now).await {
            Ok(known) => known,
            Err(_) => admission.aliases.iter().map(|alias| alias.proposed.to_owned()).collect(),
        };
        Ok(admitted)
    }

    /// Asks the keeper about all of a call's aliases at once, or about none.
    async fn aliases(&self, aliases: &[Alias<'_>], now: u64) -> Result<Vec<String>, Unavailable> {
        let cached = |alias: &Alias<'_>| {
            let (known, renewed) = self.aliases.get(&alias.forward())?;
            (now < renewed + self.settings.load().slack()).then_some(known)
        };
        if let Some(known) = aliases.iter().map(cached).collect() {
            return Ok(known);
        }
        let asked = aliases.iter().map(AskedAlias::from).collect();
        let remember = |AskedAlias { key, alias, .. }| {
            self.aliases.insert(key, (alias.clone(), now));
            alias
        };
        Ok(self.keeper.run(move |keeper| keeper.aliases(asked)).await?.into_iter().map(remember).collect())
    }

    pub(crate) async fn replace_alias(&self, alias: &Alias<'_>) -> Result<(), Unavailable> {
        let asked = AskedAlias::from(alias);
        self.keeper.run(move |keeper| keeper.set_aliases(&[asked])).await?;
        self.aliases.insert(alias.forward(), (alias.proposed.to_owned(), clock::now()));
        Ok(())
    }

    pub(crate) async fn written(&self, key: Key) -> Result<Option<String>, Unavailable> {
        self.keeper.run(move |keeper| keeper.tables.get(tables::Kind::Written, &[&key.0])).await
    }

    pub(crate) async fn record(&self, update: &TaskUpdate<'_>, slot: Slot) -> Result<(), Unavailable> {
        let &TaskUpdate { owner, created, running, .. } = update;
        let (now, tag) = (clock::now(), owner.tag(update.task));
        if running || !created {
            self.local.slots.track(update, now, clock::span(self.settings.load().slot_idle));
        }
        drop(slot);

        let row = Row::new(update, now);
        // The digest changes every few seconds, so it cannot stand in for an entry that has expired.
        let stamp = if row.status.stamped { row.status.time } else { 0 };
        let words = [tag, stamp, row.status.state.into(), now / (4 * SECOND)].map(u64::to_le_bytes);
        let digest = xxhash_rust::xxh3::xxh3_64(words.as_flattened());
        if self.recent(tag).load(Relaxed) != digest {
            self.write(&Change::Task { owner, created, row }).await?;
            self.recent(tag).store(digest, Relaxed);
        }
        Ok(())
    }

    pub(crate) async fn forget(&self, owner: Key, task: &str) -> Result<(), Unavailable> {
        let tag = owner.tag(task);
        self.recent(tag).store(0, Relaxed);
        self.write(&Change::Forget { owner, tag }).await
    }

    #[expect(clippy::indexing_slicing, reason = "the index is reduced to the slice's length")]
    fn recent(&self, tag: u64) -> &AtomicU64 {
        &self.recent[tag as usize % RECENT_TASKS]
    }

    async fn write(&self, change: &Change<'_>) -> Result<(), Unavailable> {
        match self.journal.write(change).await? {
            Backlog::Short => {}
            Backlog::Batch => self.keeper.nudge(),
            // The change is safe already. Waiting keeps writers from outrunning the keeper.
            Backlog::Long => self.keeper.run(keeper::DbWorker::catch_up).await?,
        }
        Ok(())
    }

    pub(crate) async fn list(
        &self,
        owner: Key,
        filter: Filter<'_>,
        before: Cursor,
        limit: usize,
    ) -> Result<Page, Unavailable> {
        let (context, state, after) = (filter.context.map(str::to_owned), filter.state, filter.after);
        let job = move |keeper: &mut keeper::DbWorker| {
            keeper.catch_up()?;
            keeper.list(owner, Filter { context: context.as_deref(), state, after }, before, limit)
        };
        self.keeper.run(job).await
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
        self.keeper.run(move |keeper| keeper.register(webhook)).await
    }

    pub(crate) async fn bind(
        &self,
        id: Key,
        task: &str,
        config: Option<&str>,
    ) -> Result<BindOutcome, Unavailable> {
        let (task, config) = (task.to_owned(), config.map(str::to_owned));
        self.keeper.run(move |keeper| keeper.bind(id, task, config)).await
    }

    pub(crate) async fn amend(&self, id: Key, blob: Vec<u8>) -> Result<bool, Unavailable> {
        self.keeper.run(move |keeper| keeper.amend(id, blob)).await
    }

    pub(crate) async fn release_webhook(&self, owner: Key, id: Key) -> Result<(), Unavailable> {
        self.keeper.run(move |keeper| keeper.release_webhook(owner, id)).await
    }

    pub(crate) async fn webhook(&self, id: Key) -> Result<Option<Webhook>, Unavailable> {
        self.keeper.run(move |keeper| keeper.webhook(id)).await
    }

    pub(crate) async fn webhook_ids(&self, owner: Key, task: &str) -> Result<Vec<Key>, Unavailable> {
        let tag = owner.tag(task);
        self.keeper.run(move |keeper| keeper.webhook_ids(owner, tag)).await
    }

    pub(crate) async fn unregister(&self, id: Key) -> Result<(), Unavailable> {
        self.keeper.run(move |keeper| keeper.unregister(id)).await
    }

    pub(crate) async fn enqueue(&self, intake: Intake) -> Result<Enqueued, Unavailable> {
        self.keeper.run(move |keeper| keeper.enqueue(intake)).await
    }

    pub(crate) async fn claim(&self, claim: Claim) -> Result<Vec<Delivery>, Unavailable> {
        self.keeper.run(move |keeper| keeper.claim(&claim)).await
    }

    pub(crate) async fn finish(&self, id: Key, sequence: u64) -> Result<(), Unavailable> {
        self.keeper.run(move |keeper| keeper.finish(id, sequence)).await
    }

    pub(crate) async fn retry(&self, id: Key, sequence: u64, delay: Duration) -> Result<(), Unavailable> {
        let due = clock::now() + clock::span(delay);
        let job = move |keeper: &mut keeper::DbWorker| {
            keeper.outbox.postpone(id, sequence, due);
            Ok(())
        };
        self.keeper.run(job).await
    }
}

/// Locks the folder's `format` file, and checks or writes the version in it.
fn claim_folder(dir: &Path) -> Result<File, OpenError> {
    let failed = |error| unusable(dir, error);
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(failed)?;
    let mut file =
        File::options().read(true).append(true).create(true).open(dir.join("format")).map_err(failed)?;
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => OpenError::InUse(dir.to_owned()),
        TryLockError::Error(error) => failed(error),
    })?;
    match std::io::read_to_string(&file).map_err(failed)?.trim() {
        "" => file
            .write_all(format!("{FORMAT_VERSION}\n").as_bytes())
            .and_then(|()| file.sync_all())
            .map_err(failed)?,
        found if found == FORMAT_VERSION.to_string() => {}
        found => return Err(OpenError::Version(found.escape_debug().to_string())),
    }
    Ok(file)
}

fn unusable(dir: &Path, cause: impl ToString) -> OpenError {
    OpenError::Unusable { place: dir.display().to_string(), cause: cause.to_string() }
}
