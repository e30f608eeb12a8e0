//! Removes what has expired, a slice at a time, and gives its disk space back.

use std::{
    ops::Bound,
    thread::{self, JoinHandle},
};

use fjall::{Keyspace, OwnedWriteBatch, Slice};

use super::{
    index::{Counts, Stored},
    keeper::DbWorker,
    postings,
    tables::{Kind, NEVER, Tables},
};
use crate::{Cursor, Key, Unavailable, clock::HOUR};

/// Keys per slice: a few milliseconds, during which jobs wait.
const SLICE: usize = 8_192;

pub(super) struct Expiry {
    /// No task was seen before this, so the index is not swept until that time has expired.
    oldest: u64,
    tasks_swept: u64,
    records_swept: u64,
    pass: Option<Pass>,
    compaction: Option<JoinHandle<fjall::Result<()>>>,
}

/// A sweep of one keyspace.
struct Pass {
    stage: Stage,
    after: Bound<Slice>,
    kept: usize,
    removed: usize,
    oldest: u64,
}

#[derive(Clone, Copy)]
enum Stage {
    Tasks,
    Postings,
    Records,
}

impl Pass {
    fn of(stage: Stage) -> Self {
        Self { stage, after: Bound::Unbounded, kept: 0, removed: 0, oldest: NEVER }
    }
}

impl Expiry {
    pub(super) fn load(tables: &Tables) -> Result<Self, Unavailable> {
        let oldest = tables.get(Kind::Oldest, &[])?.unwrap_or(NEVER);
        Ok(Self { oldest, tasks_swept: 0, records_swept: 0, pass: None, compaction: None })
    }

    /// Takes account of a task that `batch` stores.
    pub(super) fn note(
        &mut self,
        tables: &Tables,
        batch: &mut OwnedWriteBatch,
        seen: u64,
    ) -> Result<(), Unavailable> {
        if let Some(pass) = &mut self.pass {
            pass.oldest = pass.oldest.min(seen);
        }
        if seen < self.oldest {
            self.oldest = seen;
            tables.put(batch, Kind::Oldest, &[], NEVER, &seen)?;
        }
        Ok(())
    }

    pub(super) fn finish(self) {
        self.compaction.map(JoinHandle::join);
    }
}

impl DbWorker {
    /// Sweeps one slice if a sweep is due. Returns whether there is more to do at once.
    pub(super) fn expire(&mut self, now: u64) -> Result<bool, Unavailable> {
        if let Some(compaction) = self.expiry.compaction.take_if(|thread| thread.is_finished()) {
            compaction.join().map_err(|_| Unavailable::because("a compaction stopped"))??;
        }
        if self.expiry.compaction.is_some() {
            return Ok(false);
        }
        let settings = **self.settings.load();
        let horizon = now.saturating_sub(settings.retention());
        let mut pass = match self.expiry.pass.take() {
            Some(pass) => pass,
            None if self.expiry.oldest <= horizon && self.expiry.tasks_swept + settings.slack() <= now => {
                Pass::of(Stage::Tasks)
            }
            None if self.expiry.records_swept + settings.slack().min(HOUR) <= now => Pass::of(Stage::Records),
            None => return Ok(false),
        };
        self.expiry.pass =
            if self.sweep(&mut pass, now, horizon)? { Some(pass) } else { self.conclude(&pass, now)? };
        Ok(true)
    }

    fn keyspace(&self, stage: Stage) -> &Keyspace {
        match stage {
            Stage::Tasks => &self.tables.tasks,
            Stage::Postings => &self.tables.postings,
            Stage::Records => &self.tables.records,
        }
    }

    /// Returns whether the keyspace has more keys.
    fn sweep(&self, pass: &mut Pass, now: u64, horizon: u64) -> Result<bool, Unavailable> {
        let keyspace = self.keyspace(pass.stage);
        let (mut batch, mut counts, mut visited) = (self.tables.batch(), Counts::default(), 0);
        for item in keyspace.range((pass.after.clone(), Bound::Unbounded)).take(SLICE) {
            let (key, value) = item.into_inner()?;
            let before = batch.len();
            match pass.stage {
                Stage::Tasks => {
                    let (owner, cursor): (Key, _) = postcard::from_bytes(&key)?;
                    let stored = Stored::read(owner, &value)?;
                    if stored.status.seen <= horizon {
                        stored.uncount(&mut counts, owner);
                        stored.remove(&self.tables, &mut batch, owner, Cursor(cursor).tag());
                    } else {
                        pass.oldest = pass.oldest.min(stored.status.seen);
                    }
                }
                Stage::Postings if postings::written_at(&key)? > horizon => {}
                Stage::Records if postcard::from_bytes::<u64>(&value)? > now => {}
                Stage::Postings | Stage::Records => batch.remove(keyspace, key.to_vec()),
            }
            *if batch.len() > before { &mut pass.removed } else { &mut pass.kept } += 1;
            pass.after = Bound::Excluded(key);
            visited += 1;
        }
        counts.save(&self.tables, &mut batch)?;
        batch.commit()?;
        self.tables.bound_memory()?;
        Ok(visited == SLICE)
    }

    /// Ends a pass, and returns the one that follows it.
    fn conclude(&mut self, pass: &Pass, now: u64) -> Result<Option<Pass>, Unavailable> {
        let mut keyspaces = vec![self.keyspace(pass.stage).clone()];
        let next = match pass.stage {
            Stage::Tasks => {
                let mut batch = self.tables.batch();
                self.tables.put(&mut batch, Kind::Oldest, &[], NEVER, &pass.oldest)?;
                batch.commit()?;
                (self.expiry.oldest, self.expiry.tasks_swept) = (pass.oldest, now);
                keyspaces.push(self.tables.contexts.clone());
                Some(Pass::of(Stage::Postings))
            }
            Stage::Postings => None,
            Stage::Records => {
                self.expiry.records_swept = now;
                self.counted.sweep(now);
                None
            }
        };
        // Under steady writes the database reclaims space by itself; after a large expiry it would not.
        if pass.removed >= 1_000 && pass.removed * 40 >= pass.kept {
            let tables = self.tables.clone();
            let compact = move || tables.compact(&keyspaces);
            self.expiry.compaction = Some(thread::Builder::new().name("state-expiry".into()).spawn(compact)?);
        }
        Ok(next)
    }
}
