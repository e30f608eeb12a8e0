//! Folds a batch of the journal's changes into the database.

use fjall::OwnedWriteBatch;
use foldhash::{HashMap, HashMapExt};

use super::{
    journal::Change,
    postings::Postings,
    tables::{Kind, NEVER, Tables, context_key, context_prefix, task_key},
};
use crate::{
    Cursor, Key, Unavailable,
    task::{Row, Status},
};

/// What it takes to find every key of a stored task.
#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub(super) status: Status,
    /// The context's tag, if the task has a key in `contexts`.
    context: Option<u64>,
}

/// The net effect of a batch on one task.
struct Edit<'a> {
    owner: Key,
    tag: u64,
    remove: Option<Stored>,
    insert: Option<&'a Row<'a>>,
    stored: Option<Stored>,
}

/// Changes to the counts of owners and of contexts.
#[derive(Default)]
pub(super) struct Counts(HashMap<(Key, Option<u64>), i64>);

pub(super) struct Index {
    pub(super) tables: Tables,
    pub(super) postings: Postings,
    /// No task was seen before this, so the index is not swept until that time has expired.
    pub(super) oldest: u64,
    /// The same for the tasks that were stored since a sweep began, which it may have passed.
    pub(super) oldest_added: u64,
}

impl Index {
    pub(super) fn load(tables: Tables) -> Result<Self, Unavailable> {
        let oldest = tables.get(Kind::Oldest, &[])?.unwrap_or(NEVER);
        Ok(Self { postings: Postings::load(&tables)?, tables, oldest, oldest_added: NEVER })
    }

    pub(super) fn set_oldest(&mut self, batch: &mut OwnedWriteBatch, seen: u64) -> Result<(), Unavailable> {
        self.oldest = seen;
        self.tables.put(batch, Kind::Oldest, &[], NEVER, &seen)
    }

    /// Adds `changes` to `batch` and commits it.
    pub(super) fn apply(
        &mut self,
        changes: &[Change<'_>],
        mut batch: OwnedWriteBatch,
    ) -> Result<(), Unavailable> {
        let mut counts = Counts::default();
        let mut scratch = Vec::new();
        for Edit { owner, tag, remove, insert, .. } in self.edits(changes)? {
            if let Some(old) = remove {
                old.uncount(&mut counts, owner);
                // One batch must not both remove and insert a key.
                if insert.is_none_or(|row| row.status.time != old.status.time) {
                    old.remove(&self.tables, &mut batch, owner, tag);
                }
            }
            let Some(row) = insert else { continue };
            let (time, context) = (row.status.time, owner.tag(row.context));
            let cursor = Cursor::new(time, tag);
            let kept_key = remove.is_some_and(|old| old.status.time == time && old.context == Some(context));
            if let Some(old) = remove.filter(|old| old.status.time == time && !kept_key) {
                old.remove_from_context(&self.tables, &mut batch, owner, tag);
            }
            // Most contexts have one task, and a posting finds it. The others get keys in order,
            // so that a context with a million tasks neither swells a bucket nor is read whole.
            let keyed = kept_key
                || self.postings.recent(context_name(context)).is_some_and(|first| first.tag() != tag);
            if keyed {
                batch.insert(&self.tables.contexts, context_key(owner, context, cursor), []);
                counts.add(owner, Some(context), 1);
            } else if !row.context.is_empty() {
                self.postings.add(context_name(context), time, tag);
            }
            self.postings.add(tag, time, tag);
            scratch.clear();
            scratch = postcard::to_extend(&(keyed, row), scratch)?;
            batch.insert(&self.tables.tasks, task_key(owner, cursor), scratch.as_slice());
            counts.add(owner, None, 1);
            self.oldest_added = self.oldest_added.min(row.status.seen);
        }
        if self.oldest_added < self.oldest {
            self.set_oldest(&mut batch, self.oldest_added)?;
        }
        counts.save(&self.tables, &mut batch)?;
        self.postings.save(&self.tables, &mut batch)?;
        Ok(batch.commit()?)
    }

    /// One edit for each task, however often the batch mentions it.
    fn edits<'a>(&mut self, changes: &'a [Change<'a>]) -> Result<Vec<Edit<'a>>, Unavailable> {
        let retention = self.tables.settings.load().retention();
        let mut edits = Vec::with_capacity(changes.len());
        let mut places = HashMap::with_capacity(changes.len());
        for change in changes {
            let (owner, tag, created, row) = match change {
                Change::Task { owner, created, row } => (*owner, owner.tag(row.task), *created, Some(row)),
                Change::Forget { owner, tag } => (*owner, *tag, false, None),
                Change::Bucket { .. } | Change::Mark { .. } | Change::Alias(_) => continue,
            };
            let place = *places.entry((owner, tag)).or_insert(edits.len());
            if place == edits.len() {
                edits.push(Edit { owner, tag, remove: None, insert: None, stored: self.find(owner, tag)? });
            }
            let Some(edit) = edits.get_mut(place) else { continue };
            let current = match edit.insert {
                Some(row) => Some(row.status),
                None => edit.stored.filter(|_| edit.remove.is_none()).map(|stored| stored.status),
            };
            let is_news = row.zip(current).is_none_or(|(row, old)| {
                row.status.supersedes(&old, created) || old.seen + retention <= row.status.seen
            });
            if is_news {
                (edit.remove, edit.insert) = (edit.stored, row);
            }
        }
        Ok(edits)
    }

    pub(super) fn find(&mut self, owner: Key, tag: u64) -> Result<Option<Stored>, Unavailable> {
        let Some(cursor) = self.postings.task(&self.tables, tag)? else { return Ok(None) };
        self.tables.tasks.get(task_key(owner, cursor))?.map(|value| Stored::read(owner, &value)).transpose()
    }
}

/// A context's name among the postings, which differs from that of a task with the same id.
pub(super) fn context_name(tag: u64) -> u64 {
    !tag
}

/// Reads a value of the `tasks` keyspace: whether the task has a key in `contexts`, and its row.
pub(super) fn read_row(value: &[u8]) -> postcard::Result<(bool, Row<'_>)> {
    postcard::from_bytes(value)
}

impl Stored {
    pub(super) fn read(owner: Key, value: &[u8]) -> Result<Self, Unavailable> {
        let (keyed, row) = read_row(value)?;
        Ok(Self { status: row.status, context: keyed.then(|| owner.tag(row.context)) })
    }

    pub(super) fn uncount(&self, counts: &mut Counts, owner: Key) {
        counts.add(owner, None, -1);
        if self.context.is_some() {
            counts.add(owner, self.context, -1);
        }
    }

    pub(super) fn remove(&self, tables: &Tables, batch: &mut OwnedWriteBatch, owner: Key, tag: u64) {
        batch.remove(&tables.tasks, task_key(owner, Cursor::new(self.status.time, tag)));
        self.remove_from_context(tables, batch, owner, tag);
    }

    fn remove_from_context(&self, tables: &Tables, batch: &mut OwnedWriteBatch, owner: Key, tag: u64) {
        if let Some(context) = self.context {
            batch.remove(&tables.contexts, context_key(owner, context, Cursor::new(self.status.time, tag)));
        }
    }
}

impl Counts {
    fn add(&mut self, owner: Key, context: Option<u64>, change: i64) {
        *self.0.entry((owner, context)).or_default() += change;
    }

    pub(super) fn save(self, tables: &Tables, batch: &mut OwnedWriteBatch) -> Result<(), Unavailable> {
        for ((owner, context), change) in self.0.into_iter().filter(|(_, change)| *change != 0) {
            let key = context.map_or_else(|| owner.0.to_vec(), |context| context_prefix(owner, context));
            match tables.get(Kind::Count, &[&key])?.unwrap_or(0u64).saturating_add_signed(change) {
                0 => batch.remove(&tables.records, Kind::Count.key(&[&key])),
                count => tables.put(batch, Kind::Count, &[&key], NEVER, &count)?,
            }
        }
        Ok(())
    }
}
