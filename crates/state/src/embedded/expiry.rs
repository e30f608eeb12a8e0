//! Removes what has expired, a slice at a time, and gives its disk space back.

use std::{
    ops::Bound,
    thread::{self, JoinHandle},
};

use fjall::{Keyspace, Slice};

use super::{
    index::{Counts, Index, Stored},
    postings,
    tables::{NEVER, Tables},
};
use crate::{Cursor, Key, Unavailable, clock::HOUR};

/// Keys per slice: a few milliseconds, during which jobs wait.
const SLICE: usize = 8_192;

pub(super) struct Expiry {
    tables: Tables,
    tasks_swept: u64,
    records_swept: u64,
    pass: Option<Pass>,
    compaction: Option<JoinHandle<Result<(), Unavailable>>>,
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

impl Drop for Expiry {
    fn drop(&mut self) {
        self.compaction.take().map(JoinHandle::join);
    }
}

impl Expiry {
    pub(super) fn new(tables: Tables) -> Self {
        Self { tables, tasks_swept: 0, records_swept: 0, pass: None, compaction: None }
    }

    /// Sweeps one slice if a sweep is due. Returns whether there is more to do at once.
    pub(super) fn advance(&mut self, index: &mut Index) -> Result<bool, Unavailable> {
        if let Some(compaction) = self.compaction.take_if(|thread| thread.is_finished()) {
            compaction.join().map_err(|_| Unavailable::because("a compaction stopped"))??;
        }
        if self.compaction.is_some() {
            return Ok(false);
        }
        let settings = **self.tables.settings.load();
        let (now, horizon) = (self.tables.clock.certain(), self.tables.horizon());
        let mut pass = match self.pass.take() {
            Some(pass) => pass,
            None if index.oldest <= horizon && self.tasks_swept + settings.slack() <= now => {
                index.oldest_added = NEVER;
                Pass::of(Stage::Tasks)
            }
            None if self.records_swept + settings.slack().min(HOUR) <= now => Pass::of(Stage::Records),
            None => return Ok(false),
        };
        self.pass =
            if self.sweep(&mut pass, now, horizon)? { Some(pass) } else { self.conclude(&pass, index, now)? };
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
    fn conclude(&mut self, pass: &Pass, index: &mut Index, now: u64) -> Result<Option<Pass>, Unavailable> {
        let mut keyspaces = vec![self.keyspace(pass.stage).clone()];
        let next = match pass.stage {
            Stage::Tasks => {
                let mut batch = self.tables.batch();
                index.set_oldest(&mut batch, pass.oldest.min(index.oldest_added))?;
                batch.commit()?;
                self.tasks_swept = now;
                keyspaces.push(self.tables.contexts.clone());
                Some(Pass::of(Stage::Postings))
            }
            Stage::Postings => None,
            Stage::Records => {
                self.records_swept = now;
                None
            }
        };
        // Under steady writes the database reclaims space by itself; after a large expiry it would not.
        if pass.removed >= 1_000 && pass.removed * 40 >= pass.kept {
            let tables = self.tables.clone();
            let compact = move || tables.compact(&keyspaces);
            self.compaction = Some(thread::Builder::new().name("state-expiry".into()).spawn(compact)?);
        }
        Ok(next)
    }
}
