//! The thread that owns the database, runs jobs on it one at a time, and opens it again after a
//! failed write.

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver, SyncSender, TryRecvError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use tokio::sync::{Semaphore, oneshot};

use super::{
    database::{Database, Environment, applied},
    journal::Journal,
    limits,
};
use crate::{Unavailable, clock};

/// What waiting jobs may hold. Past this, calls wait to hand theirs in.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// What a job counts for besides its data.
const JOB_BYTES: usize = 4 << 10;
const TICK: Duration = Duration::from_secs(1);
/// Under a light load the journal is applied this often, since a second's worth at once would hold up
/// a worker on the same core for milliseconds.
const PACE: Duration = Duration::from_millis(4);
/// More than this in one pace is some 8,000 tasks a second, where large batches save more CPU.
const LIGHT_BYTES: u64 = 5 << 10;

type Job = Box<dyn FnOnce(&mut DbWorker) + Send>;

/// The way to the thread. Dropping it stops the thread and waits for it.
pub(super) struct Handle {
    jobs: SyncSender<Option<Job>>,
    room: Arc<Semaphore>,
    thread: Option<JoinHandle<()>>,
}

struct DbWorker {
    /// Or why it is closed.
    database: Result<Database, Unavailable>,
    environment: Environment,
    journal: Arc<Journal>,
    /// Why a job failed since the last tick.
    failure: Option<Unavailable>,
}

/// Recovers the store and starts its thread.
pub(super) fn start(environment: Environment) -> Result<(Handle, Arc<Journal>), Unavailable> {
    environment.health.lock().damage.extend(environment.folder.earlier_damage()?);
    let tables = environment.open_tables()?;
    let journal = Arc::new(Journal::open(environment.folder.join("journal"), applied(&tables)?.0)?);
    let database = Database::load(environment.clone(), tables, Arc::clone(&journal))?;
    limits::load(&database.tables, &environment.memory)?;

    let worker =
        DbWorker { database: Ok(database), environment, journal: Arc::clone(&journal), failure: None };
    // Twice what `room` admits, which leaves places for nudges.
    let (jobs, inbox) = mpsc::sync_channel(2 * MAX_QUEUED_BYTES / JOB_BYTES);
    let thread = thread::Builder::new().name("state".into()).spawn(move || worker.serve(&inbox))?;
    Ok((Handle { jobs, room: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)), thread: Some(thread) }, journal))
}

impl Handle {
    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Database) -> Result<T, Unavailable> + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.run_holding(0, job).await
    }

    /// Runs a job that carries `bytes` of data.
    pub(super) async fn run_holding<T: Send + 'static>(
        &self,
        bytes: usize,
        job: impl FnOnce(&mut Database) -> Result<T, Unavailable> + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.submit(bytes, |worker| worker.run(job)).await
    }

    /// Ticks now, and again until no sweep is under way.
    pub(super) async fn maintain(&self) -> Result<(), Unavailable> {
        while self.submit(0, DbWorker::tick).await? {}
        Ok(())
    }

    /// Has the journal applied soon. If this fails, the next tick does it.
    pub(super) fn nudge(&self) {
        self.jobs.try_send(Some(Box::new(|worker| drop(worker.run(Database::catch_up))))).ok();
        self.wake();
    }

    fn wake(&self) {
        self.thread.iter().for_each(|handle| handle.thread().unpark());
    }

    async fn submit<T: Send + 'static>(
        &self,
        bytes: usize,
        job: impl FnOnce(&mut DbWorker) -> Result<T, Unavailable> + Send + 'static,
    ) -> Result<T, Unavailable> {
        let stopped = || Unavailable::because("its thread has stopped");
        let weight = (JOB_BYTES + bytes).min(MAX_QUEUED_BYTES) as u32;
        let room = Arc::clone(&self.room).acquire_many_owned(weight).await.map_err(|_| stopped())?;
        let (answer, answered) = oneshot::channel();
        // The job keeps its room even if its caller leaves.
        let job: Job = Box::new(move |worker| drop((answer.send(job(worker)), room)));
        self.jobs.try_send(Some(job)).map_err(|_| stopped())?;
        // Calls that are ready now share one wake-up of the thread. That saves 6% of a 0.1 send's CPU.
        futures_lite::future::yield_now().await;
        if answered.is_empty() {
            self.wake();
        }
        answered.await.map_err(|_| stopped())?
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.jobs.send(None).ok();
        self.wake();
        self.thread.take().map(JoinHandle::join);
    }
}

impl DbWorker {
    fn serve(mut self, inbox: &Receiver<Option<Job>>) {
        let mut tick = Instant::now() + TICK;
        let mut pause = TICK;
        loop {
            match inbox.try_recv() {
                Ok(Some(job)) => job(&mut self),
                Err(TryRecvError::Empty) => {
                    let due = tick.min(Instant::now() + pause);
                    thread::park_timeout(due.saturating_duration_since(Instant::now()));
                    if Instant::now() >= due {
                        pause = self.keep_pace(pause);
                    }
                }
                Ok(None) | Err(TryRecvError::Disconnected) => return,
            }
            let began = Instant::now();
            if began >= tick {
                let rest = match self.tick() {
                    // A sweep goes on in slices, with pauses in which jobs run.
                    Ok(true) => TICK / 100,
                    Ok(false) => TICK,
                    // Opening a large database again and again must not take the whole core.
                    Err(_) => TICK.max(4 * began.elapsed()),
                };
                tick = Instant::now() + rest;
            }
        }
    }

    fn run<T>(
        &mut self,
        job: impl FnOnce(&mut Database) -> Result<T, Unavailable>,
    ) -> Result<T, Unavailable> {
        let database = self.database.as_mut().map_err(|fault| fault.clone())?;
        let result = job(database);
        let bounded = database.tables.bound_memory();
        if let Some(fault) = result.as_ref().err().or(bounded.as_ref().err()).cloned() {
            // fjall takes no write after one has failed.
            if database.tables.check().is_err() {
                self.database = Err(fault.clone());
            }
            self.environment.health.lock().fault = Some(fault.clone());
            self.failure = Some(fault);
        }
        result
    }

    /// Catches up after a `pause`, and gives the next one.
    fn keep_pace(&mut self, pause: Duration) -> Duration {
        let moved = self.run(|database| {
            let before = database.position();
            database.catch_up().map(|()| (before, database.position()))
        });
        let Ok((before, after)) = moved else { return TICK };
        let is_heavy = pause == PACE && after.1.saturating_sub(before.1) > LIGHT_BYTES;
        if after != before && !is_heavy { PACE } else { TICK }
    }

    /// Returns whether a sweep is under way.
    fn tick(&mut self) -> Result<bool, Unavailable> {
        let Environment { clock, memory, .. } = &self.environment;
        clock.observe(clock::system_now());
        memory.sweep(clock.steady());
        if self.database.is_err() {
            self.database = self.reopen();
        }
        let unfinished = self.run(Database::tidy);
        let mut health = self.environment.health.lock();
        health.fault = unfinished.clone().err().or(self.failure.take());
        health.queued = self.database.as_ref().map_or(health.queued, |it| it.webhooks.outbox.len());
        unfinished
    }

    fn reopen(&self) -> Result<Database, Unavailable> {
        self.journal.retry()?;
        self.environment.folder.check_room()?;
        Database::load(self.environment.clone(), self.environment.open_tables()?, Arc::clone(&self.journal))
    }
}
