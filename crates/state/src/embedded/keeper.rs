//! The thread that owns the database.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{
    expiry::Expiry,
    journal::{BATCH_BYTES, Change, Journal},
    outbox::Outbox,
    postings::Postings,
    registry::Counted,
    tables::{Kind, NEVER, Tables},
};
use crate::{Alias, Health, Key, Unavailable, clock, frame, local::Local, settings::SharedSettings};

/// Jobs that may wait; past this the store is unavailable.
const QUEUE: usize = 8_192;
const TICK: Duration = Duration::from_secs(1);
/// Under a light load the journal is applied this often, since a second's worth at once would hold up
/// a worker on the same core for milliseconds.
const PACE: Duration = Duration::from_millis(4);
/// More than this in one pace is some 8,000 tasks a second, where large batches save more CPU.
const LIGHT_BYTES: u64 = 5 << 10;
const JOURNAL_FILE_BYTES: u64 = 4 << 20;

type Job = Box<dyn FnOnce(&mut DbWorker) + Send>;

/// The way to the keeper. Dropping it stops the thread and waits for it.
pub(super) struct Handle {
    jobs: SyncSender<Option<Job>>,
    thread: Option<JoinHandle<()>>,
    health: Arc<Mutex<Health>>,
}

pub(super) struct DbWorker {
    pub(super) tables: Tables,
    pub(super) settings: SharedSettings,
    pub(super) local: Arc<Local>,
    pub(super) postings: Postings,
    pub(super) counted: Counted,
    pub(super) outbox: Outbox,
    pub(super) expiry: Expiry,
    journal: Arc<Journal>,
    /// The journal file and offset up to which changes are in the database.
    applied: (u64, u64),
}

/// Recovers the store in `dir` and starts its keeper.
pub(super) fn start(
    dir: &Path,
    local: Arc<Local>,
    settings: SharedSettings,
) -> Result<(Handle, Arc<Journal>), Unavailable> {
    let tables = Tables::open(&dir.join("database"))?;
    let applied: (u64, u64) = tables.get(Kind::Applied, &[])?.unwrap_or_default();
    let journal = Arc::new(Journal::open(dir.join("journal"), applied.0)?);
    let mut keeper = DbWorker {
        postings: Postings::load(&tables)?,
        counted: Counted::load(&tables)?,
        outbox: Outbox::load(&tables)?,
        expiry: Expiry::load(&tables)?,
        journal: Arc::clone(&journal),
        tables,
        settings,
        local,
        applied,
    };
    keeper.catch_up()?;
    keeper.load_limits()?;

    let (jobs, inbox) = mpsc::sync_channel(QUEUE);
    let health = Arc::new(Mutex::new(Health::default()));
    let report = Arc::clone(&health);
    let thread = thread::Builder::new().name("state".into()).spawn(move || keeper.serve(&inbox, &report))?;
    Ok((Handle { jobs, thread: Some(thread), health }, journal))
}

impl Handle {
    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut DbWorker) -> Result<T, Unavailable> + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (answer, answered) = oneshot::channel();
        let job: Job = Box::new(move |keeper| drop(answer.send(job(keeper))));
        self.jobs
            .try_send(Some(job))
            .map_err(|_| Unavailable::because("too many requests are waiting for the disk"))?;
        answered.await.map_err(|_| Unavailable::because("its thread has stopped"))?
    }

    /// Has the journal applied soon. If this fails, the next tick does it and reports any fault.
    pub(super) fn nudge(&self) {
        self.jobs.try_send(Some(Box::new(|keeper| drop(keeper.catch_up())))).ok();
    }

    pub(super) fn health(&self) -> Health {
        self.health.lock().clone()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.jobs.send(None).ok();
        self.thread.take().map(JoinHandle::join);
    }
}

impl DbWorker {
    fn serve(mut self, inbox: &Receiver<Option<Job>>, health: &Mutex<Health>) {
        let mut tick = Instant::now() + TICK;
        let mut pause = TICK;
        loop {
            match inbox.recv_timeout(pause.min(tick.saturating_duration_since(Instant::now()))) {
                Ok(Some(job)) => job(&mut self),
                Err(RecvTimeoutError::Timeout) => pause = self.keep_pace(pause),
                Ok(None) | Err(RecvTimeoutError::Disconnected) => return self.expiry.finish(),
            }
            if Instant::now() >= tick {
                let unfinished = self.tidy();
                // A sweep goes on in slices, with pauses in which jobs run.
                tick = Instant::now() + if unfinished == Ok(true) { TICK / 100 } else { TICK };
                *health.lock() =
                    Health { fault: unfinished.err(), queued: self.outbox.len(), ..Health::default() };
            }
        }
    }

    /// Catches up after a `pause`, and gives the next one. The next tick reports any fault.
    fn keep_pace(&mut self, pause: Duration) -> Duration {
        let before = self.applied;
        let grew = self.catch_up().is_ok() && self.applied != before;
        let is_heavy = pause == PACE && self.applied.1.saturating_sub(before.1) > LIGHT_BYTES;
        if grew && !is_heavy { PACE } else { TICK }
    }

    /// Returns whether a sweep is under way.
    fn tidy(&mut self) -> Result<bool, Unavailable> {
        let now = clock::now();
        self.local.sweep(now);
        self.catch_up()?;
        let unfinished = self.expire(now)?;
        self.journal.retry()?;
        Ok(unfinished)
    }

    /// Applies everything that has been written to the journal.
    pub(super) fn catch_up(&mut self) -> Result<(), Unavailable> {
        if self.applied.1 >= JOURNAL_FILE_BYTES {
            self.journal.rotate()?;
        }
        let (current, length) = self.journal.end();
        if self.applied.0 < current {
            for number in self.journal.numbers()?.into_iter().filter(|number| *number < current) {
                let path = self.journal.path(number);
                self.apply_file(number, fs::metadata(&path)?.len())?;
                fs::remove_file(path)?;
            }
        }
        self.apply_file(current, length)
    }

    /// Applies a file up to `length`, or up to a frame that a crash tore.
    fn apply_file(&mut self, number: u64, length: u64) -> Result<(), Unavailable> {
        self.applied = self.applied.max((number, 0));
        while self.applied < (number, length) {
            let offset = self.applied.1;
            let mut bytes = vec![0; (length - offset).min(2 * BATCH_BYTES) as usize];
            File::open(self.journal.path(number))?.read_exact_at(&mut bytes, offset)?;
            let (changes, read) = frame::read_all(&bytes)?;
            if changes.is_empty() {
                break;
            }
            let applied = (number, offset + read as u64);
            let mut batch = self.tables.batch();
            self.tables.put(&mut batch, Kind::Applied, &[], NEVER, &applied)?;
            self.apply(&changes, batch)?;
            self.applied = applied;
            self.tables.bound_memory()?;
        }
        Ok(())
    }

    fn load_limits(&self) -> Result<(), Unavailable> {
        let restore = |change| {
            self.restore_limit(&change);
            Ok(())
        };
        self.tables.each(Kind::Bucket, |key, until, ()| restore(Change::Bucket { key, until }))?;
        self.tables.each(Kind::Mark, |key, until, ()| restore(Change::Mark { key, until }))
    }

    pub(super) fn restore_limit(&self, change: &Change<'_>) {
        match *change {
            Change::Bucket { key, until } => self.local.buckets.restore(key, until),
            Change::Mark { key, until } => drop(self.local.mark(key, until, clock::now())),
            Change::Task { .. } | Change::Forget { .. } => {}
        }
    }

    /// Gives the stored form of each alias, or else the proposed one, and renews them in one commit.
    pub(super) fn aliases(&self, mut asked: Vec<AskedAlias>) -> Result<Vec<AskedAlias>, Unavailable> {
        for AskedAlias { key, alias, .. } in &mut asked {
            if let Some(stored) = self.tables.get(Kind::Alias, &[&key.0])? {
                *alias = stored;
            }
        }
        self.set_aliases(&asked).map(|()| asked)
    }

    /// Stores both directions of each alias.
    pub(super) fn set_aliases(&self, aliases: &[AskedAlias]) -> Result<(), Unavailable> {
        let until = clock::now() + self.settings.load().alias_life();
        let mut batch = self.tables.batch();
        for AskedAlias { key, owner, written, alias } in aliases {
            let backward = Alias::backward(*owner, alias);
            self.tables.put(&mut batch, Kind::Alias, &[&key.0], until, &(alias, backward))?;
            self.tables.put(&mut batch, Kind::Written, &[&backward.0], until, written)?;
        }
        Ok(batch.commit()?)
    }
}

/// An [`Alias`] on its way to the keeper's thread.
pub(super) struct AskedAlias {
    pub(super) key: Key,
    owner: Key,
    written: String,
    pub(super) alias: String,
}

impl From<&Alias<'_>> for AskedAlias {
    fn from(it: &Alias<'_>) -> Self {
        Self { key: it.forward(), owner: it.owner, written: it.written.into(), alias: it.proposed.into() }
    }
}
