//! Finds a task's row from its id or its context's id.
//!
//! Ids are random, and a database key for each would cost more than the rest of a call. So each
//! gets a 24-byte posting in one of 4,096 buckets, and postings gather in memory until a bucket's
//! can be written as one value. A look-up reads one bucket: 60 KB with five million tasks.
//! Postings are never changed. One whose row is gone is ignored, and expires with its value.

use std::iter::successors;
use std::ops::ControlFlow;

use fjall::OwnedWriteBatch;

use super::filter::Filter;
use super::tables::{Kind, NEVER, Tables};
use crate::{Cursor, Unavailable};

const BUCKETS: usize = 4_096;
/// 32 to a bucket, and 3 MiB in all.
const GATHERED: usize = 32 * BUCKETS;
/// What a bucket's filter is made for at most: 16 million tasks in all, in 32 MiB. More make it less exact.
const MAX_FILTERED: usize = 4_096;

const NOWHERE: u32 = u32::MAX;

/// The tag of a task or context, then the status time and task tag that make the row's key.
type Posting = [[u8; 8]; 3];

pub(super) struct Postings {
    gathered: Generation,
    /// What was last written out, so that "recent" never means "none".
    previous: Generation,
    /// For each bucket that has been searched, the tasks that it has on disk.
    written: Vec<Option<Filter>>,
    /// Postings that no batch has saved yet.
    unsaved: Vec<Posting>,
    /// The number of `Pending` records, which hold `gathered` across a restart.
    pending: u64,
    written_at: u64,
}

/// The postings that gathered between two write-outs.
struct Generation {
    /// Each with the place of the one before it in its bucket. One list for each bucket would take twice the memory.
    postings: Vec<(Posting, u32)>,
    /// The place of each bucket's newest posting.
    newest: Vec<u32>,
    /// Most names are new, and this saves scanning a bucket for them.
    filter: Filter,
}

impl Generation {
    fn new() -> Self {
        Self { postings: Vec::new(), newest: vec![NOWHERE; BUCKETS], filter: Filter::with_capacity(GATHERED) }
    }

    fn push(&mut self, posting: Posting) {
        let name = u64::from_be_bytes(posting[0]);
        self.filter.insert(name);
        if let Some(newest) = self.newest.get_mut(bucket_of(name)) {
            let earlier = std::mem::replace(newest, self.postings.len() as u32);
            self.postings.push((posting, earlier));
        }
    }

    /// The postings of one bucket, newest first.
    fn bucket(&self, bucket: usize) -> impl Iterator<Item = &Posting> {
        let at = |place: &u32| self.postings.get(*place as usize);
        successors(self.newest.get(bucket).and_then(at), move |(_, earlier)| at(earlier))
            .map(|(posting, _)| posting)
    }

    /// The rows that are posted under `name`, newest first.
    fn named(&self, name: u64) -> impl Iterator<Item = Cursor> {
        named(self.filter.may_hold(name).then(|| self.bucket(bucket_of(name))).into_iter().flatten(), name)
    }
}

impl Postings {
    pub(super) fn load(tables: &Tables) -> Result<Self, Unavailable> {
        let mut postings = Self {
            gathered: Generation::new(),
            previous: Generation::new(),
            written: vec![None; BUCKETS],
            unsaved: Vec::new(),
            pending: 0,
            written_at: 0,
        };
        for item in tables.records.prefix(Kind::Pending.key(&[])) {
            let value = item.value()?;
            let (_, packed): (u64, &[u8]) = postcard::from_bytes(&value)?;
            unpack(packed).iter().for_each(|posting| postings.gathered.push(*posting));
            postings.pending += 1;
        }
        Ok(postings)
    }

    pub(super) fn add(&mut self, name: u64, time: u64, task: u64) {
        let posting = [name, time, task].map(u64::to_be_bytes);
        self.gathered.push(posting);
        self.unsaved.push(posting);
    }

    /// Puts what was added into `batch`.
    pub(super) fn save(&mut self, tables: &Tables, batch: &mut OwnedWriteBatch) -> Result<(), Unavailable> {
        let unsaved = std::mem::take(&mut self.unsaved);
        if self.gathered.postings.len() >= GATHERED {
            self.write_out(tables, batch)?;
        } else if !unsaved.is_empty() {
            let mut value = postcard::to_stdvec(&(NEVER, size_of_val(unsaved.as_slice())))?;
            value.extend_from_slice(unsaved.as_flattened().as_flattened());
            batch.insert(&tables.records, Kind::Pending.key(&[&self.pending.to_be_bytes()]), value);
            self.pending += 1;
        }
        Ok(())
    }

    fn write_out(&mut self, tables: &Tables, batch: &mut OwnedWriteBatch) -> Result<(), Unavailable> {
        // Newer values must sort later even if the clock was set back.
        if let Some(last) = tables.postings.last_key_value() {
            self.written_at = self.written_at.max(written_at(&last.key()?)?);
        }
        self.written_at = tables.clock.now().max(self.written_at + 1);
        for bucket in 0..BUCKETS as u16 {
            let mut postings = Vec::from_iter(self.gathered.bucket(bucket.into()).copied());
            if postings.is_empty() {
                continue;
            }
            postings.reverse();
            let key = [&bucket.to_be_bytes()[..], &self.written_at.to_be_bytes()].concat();
            batch.insert(&tables.postings, key, postings.as_flattened().as_flattened());
            if let Some(slot) = self.written.get_mut(usize::from(bucket)) {
                slot.iter_mut().for_each(|filter| tasks(&postings).for_each(|task| filter.insert(task)));
                slot.take_if(|filter| filter.is_outgrown(MAX_FILTERED));
            }
        }
        for number in 0..self.pending {
            batch.remove(&tables.records, Kind::Pending.key(&[&number.to_be_bytes()]));
        }
        self.previous = std::mem::replace(&mut self.gathered, Generation::new());
        self.pending = 0;
        self.previous.postings.shrink_to_fit();
        Ok(())
    }

    /// The newest posting for `name` among those in memory.
    pub(super) fn recent(&self, name: u64) -> Option<Cursor> {
        [&self.gathered, &self.previous].into_iter().find_map(|generation| generation.named(name).next())
    }

    /// The newest posting for a task. Nearly every task that is new is found to be so without the disk.
    pub(super) fn task(&mut self, tables: &Tables, tag: u64) -> Result<Option<Cursor>, Unavailable> {
        if let Some(cursor) = self.recent(tag) {
            return Ok(Some(cursor));
        }
        let Some(slot) = self.written.get_mut(bucket_of(tag)) else { return Ok(None) };
        if slot.is_none() {
            let mut stored = Vec::new();
            for item in tables.postings.prefix((bucket_of(tag) as u16).to_be_bytes()) {
                stored.extend(tasks(unpack(&item.value()?)));
            }
            let filter = slot.insert(Filter::with_capacity((2 * stored.len()).clamp(64, MAX_FILTERED)));
            stored.into_iter().for_each(|task| filter.insert(task));
        }
        if slot.as_ref().is_some_and(|filter| filter.may_hold(tag)) {
            return self.search(tables, tag, ControlFlow::Break);
        }
        Ok(None)
    }

    /// Visits the postings for `name`, newest first, until `visit` breaks with a result.
    pub(super) fn search<T>(
        &self,
        tables: &Tables,
        name: u64,
        mut visit: impl FnMut(Cursor) -> ControlFlow<T>,
    ) -> Result<Option<T>, Unavailable> {
        let bucket = bucket_of(name);
        if let Some(found) = self.gathered.named(name).try_for_each(&mut visit).break_value() {
            return Ok(Some(found));
        }
        for item in tables.postings.prefix((bucket as u16).to_be_bytes()).rev() {
            let value = item.value()?;
            if let Some(found) =
                named(unpack(&value).iter().rev(), name).try_for_each(&mut visit).break_value()
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

/// The time in a key of the `postings` keyspace. Every row that its value names is older.
pub(super) fn written_at(key: &[u8]) -> Result<u64, Unavailable> {
    Ok(u64::from_be_bytes(postcard::from_bytes::<([u8; 2], [u8; 8])>(key)?.1))
}

fn bucket_of(name: u64) -> usize {
    name as usize % BUCKETS
}

fn unpack(packed: &[u8]) -> &[Posting] {
    packed.as_chunks().0.as_chunks().0
}

/// The tags of the tasks that have their own postings among these.
fn tasks(postings: &[Posting]) -> impl Iterator<Item = u64> {
    postings.iter().filter(|[name, _, task]| name == task).map(|[name, ..]| u64::from_be_bytes(*name))
}

fn named<'p>(postings: impl Iterator<Item = &'p Posting>, name: u64) -> impl Iterator<Item = Cursor> {
    let found = postings.filter(move |posting| posting[0] == name.to_be_bytes());
    found.map(|[_, time, task]| Cursor::new(u64::from_be_bytes(*time), u64::from_be_bytes(*task)))
}
