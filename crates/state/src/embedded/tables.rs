//! The database's keyspaces, and the layout of their keys.

use std::{path::Path, sync::Arc, thread, time::Duration};

use fjall::{
    CompressionType, Database, Keyspace, KeyspaceCreateOptions, OwnedWriteBatch, PersistMode,
    compaction::Leveled,
    config::{CompressionPolicy, FilterPolicy, PartitioningPolicy, PinningPolicy},
};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};

use crate::{Cursor, Key, Unavailable, clock::Clock, settings::SharedSettings};

/// The expiry of a record that has none.
pub(super) const NEVER: u64 = u64::MAX;
/// What all memtables together may hold before writing waits for them to be flushed.
const MAX_UNFLUSHED_BYTES: u64 = 24 << 20;
/// Nothing is flushed during a compaction, and small tables keep each one short.
const TABLE_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(super) struct Tables {
    database: Database,
    pub(super) settings: SharedSettings,
    pub(super) clock: Arc<Clock>,
    /// Owner, status time, task tag: whether the task is in `contexts`, and its row.
    pub(super) tasks: Keyspace,
    /// Owner, context tag, status time, task tag: nothing.
    pub(super) contexts: Keyspace,
    /// Bucket, time written: packed postings.
    pub(super) postings: Keyspace,
    /// A [`Kind`], then its own key: an expiry, then a value.
    pub(super) records: Keyspace,
    /// Webhook, sequence number: owner, time queued, notification, route.
    pub(super) outbox: Keyspace,
}

/// The first byte of a key in `records`, with the rest of the key and the value.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Nothing: the journal file and offset up to which changes are applied.
    Applied = 0,
    /// Nothing: a time before which no task in the index was seen.
    Oldest = 1,
    /// Owner: its number of tasks. Owner, context tag: that context's keys in `contexts`.
    Count = 2,
    /// A sequence number: postings that are not in their buckets yet.
    Pending = 3,
    /// The forward key of an alias: the alias, and its backward key.
    Alias = 4,
    /// The backward key of an alias: the id as written.
    Written = 5,
    /// A bucket: when it was saved. It expires when it is full again.
    Bucket = 6,
    /// A replay mark: nothing.
    Mark = 7,
    /// A webhook: its registration.
    Webhook = 8,
    /// Owner, task tag, webhook: nothing.
    TaskWebhooks = 9,
    /// Owner, webhook: nothing. It expires when the webhook stops counting against the owner.
    Counted = 10,
}

impl Kind {
    pub(super) fn key(self, parts: &[&[u8]]) -> Vec<u8> {
        std::iter::once(self as u8).chain(parts.iter().flat_map(|part| part.iter().copied())).collect()
    }
}

/// The last field of a stored value, which values from an earlier release lack.
pub(super) struct Added<T>(pub(super) Option<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Added<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(T::deserialize(deserializer).ok()))
    }
}

impl Tables {
    pub(super) fn open(
        path: &Path,
        settings: SharedSettings,
        clock: Arc<Clock>,
    ) -> Result<Self, Unavailable> {
        let database = Database::builder(path)
            // The system caches the files too, and this never shrinks.
            .cache_size(2 << 20)
            .worker_threads(1)
            .max_cached_files(Some(128))
            .max_journaling_size(64 << 20)
            .open()?;
        // Indexes and filters go through the cache in parts, so memory does not grow with the data.
        let small = || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(4 << 20)
                .compaction_strategy(Arc::new(Leveled::default().with_table_target_size(TABLE_BYTES)))
                .index_block_partitioning_policy(PartitioningPolicy::all(true))
                .filter_block_partitioning_policy(PartitioningPolicy::all(true))
                .index_block_pinning_policy(PinningPolicy::all(false))
                .filter_block_pinning_policy(PinningPolicy::all(false))
                .data_block_compression_policy(CompressionPolicy::all(CompressionType::None))
        };
        let scanned = || small().filter_policy(FilterPolicy::disabled());
        Ok(Self {
            tasks: database.keyspace("tasks", scanned)?,
            contexts: database.keyspace("contexts", scanned)?,
            postings: database.keyspace("postings", scanned)?,
            records: database.keyspace("records", small)?,
            outbox: database.keyspace("outbox", scanned)?,
            database,
            settings,
            clock,
        })
    }

    /// An atomic batch that reaches the operating system when it is committed.
    pub(super) fn batch(&self) -> OwnedWriteBatch {
        self.database.batch().durability(Some(PersistMode::Buffer))
    }

    pub(super) fn sync(&self) -> Result<(), Unavailable> {
        Ok(self.database.persist(PersistMode::SyncAll)?)
    }

    /// Fails once any write has failed, in the background too.
    pub(super) fn check(&self) -> Result<(), Unavailable> {
        Ok(self.database.persist(PersistMode::Buffer)?)
    }

    /// fjall's one worker both compacts and seals memtables, so while it compacts they grow
    /// past their size and nothing holds the writer back. Call this after each commit.
    pub(super) fn bound_memory(&self) -> Result<(), Unavailable> {
        if self.buffered() > MAX_UNFLUSHED_BYTES {
            return self.flush();
        }
        // At four, fjall would hold a commit itself, and for ever if its worker has failed.
        self.wait_for_flushes(2)
    }

    /// The bytes in all memtables.
    pub(super) fn buffered(&self) -> u64 {
        self.database.write_buffer_size()
    }

    /// Has the memtables written out in the background, unless one waits for that already.
    pub(super) fn seal(&self) -> Result<(), Unavailable> {
        self.write_nothing()?;
        for keyspace in self.keyspaces().into_iter().filter(|it| it.sealed_memtable_count() == 0) {
            keyspace.rotate_memtable()?;
        }
        Ok(())
    }

    /// Rewrites `keyspaces` without what was removed from them, and deletes their old files.
    pub(super) fn compact(&self, keyspaces: &[Keyspace]) -> Result<(), Unavailable> {
        self.release()?;
        keyspaces.iter().try_for_each(Keyspace::major_compact)?;
        self.release()
    }

    fn release(&self) -> Result<(), Unavailable> {
        self.write_nothing()?;
        self.flush()
    }

    /// fjall lets go of old values and files only when it seals a memtable after a later write,
    /// which an idle store never does. No record has the key that is removed here.
    fn write_nothing(&self) -> Result<(), Unavailable> {
        Ok(self.records.remove(Kind::Count.key(&[]))?)
    }

    /// All of them, since a file of fjall's log stays until every keyspace in it has been flushed.
    fn flush(&self) -> Result<(), Unavailable> {
        for keyspace in self.keyspaces() {
            keyspace.rotate_memtable()?;
            self.wait_for_flushes(0)?;
        }
        Ok(())
    }

    /// Waits until no keyspace has more than `sealed` memtables that wait to be written.
    fn wait_for_flushes(&self, sealed: usize) -> Result<(), Unavailable> {
        while self.keyspaces().iter().any(|keyspace| keyspace.sealed_memtable_count() > sealed) {
            self.check()?;
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    fn keyspaces(&self) -> [&Keyspace; 5] {
        [&self.tasks, &self.contexts, &self.postings, &self.records, &self.outbox]
    }

    /// Tasks that were seen at or before this have expired.
    pub(super) fn horizon(&self) -> u64 {
        self.clock.certain().saturating_sub(self.settings.load().retention())
    }

    /// The value of a record that has not expired.
    pub(super) fn get<T: DeserializeOwned>(
        &self,
        kind: Kind,
        key: &[&[u8]],
    ) -> Result<Option<T>, Unavailable> {
        Ok(self.record(kind, key)?.and_then(|(until, value)| (until > self.clock.certain()).then_some(value)))
    }

    /// When a record expires or expired, and its value.
    pub(super) fn record<T: DeserializeOwned>(
        &self,
        kind: Kind,
        key: &[&[u8]],
    ) -> Result<Option<(u64, T)>, Unavailable> {
        Ok(self.records.get(kind.key(key))?.map(|bytes| postcard::from_bytes(&bytes)).transpose()?)
    }

    pub(super) fn put(
        &self,
        batch: &mut OwnedWriteBatch,
        kind: Kind,
        key: &[&[u8]],
        until: u64,
        value: &impl Serialize,
    ) -> Result<(), Unavailable> {
        batch.insert(&self.records, kind.key(key), postcard::to_stdvec(&(until, value))?);
        Ok(())
    }

    /// Visits the key, expiry and value of each record of a kind that has not expired.
    pub(super) fn each<K: DeserializeOwned, T: DeserializeOwned, E: From<Unavailable>>(
        &self,
        kind: Kind,
        mut visit: impl FnMut(K, u64, T) -> Result<(), E>,
    ) -> Result<(), E> {
        let now = self.clock.certain();
        let read = |item: fjall::Guard| -> Result<_, Unavailable> {
            let (key, value) = item.into_inner()?;
            Ok((postcard::from_bytes::<(u8, K)>(&key)?, postcard::from_bytes::<(u64, T)>(&value)?))
        };
        for item in self.records.prefix(kind.key(&[])) {
            let ((_, key), (until, value)) = read(item)?;
            if until > now {
                visit(key, until, value)?;
            }
        }
        Ok(())
    }
}

pub(super) fn task_key(owner: Key, cursor: Cursor) -> fjall::Slice {
    [owner.0, cursor.0].as_flattened().into()
}

/// What the keys of one context's tasks start with, in `contexts` and among the counts.
pub(super) fn context_prefix(owner: Key, context: u64) -> Vec<u8> {
    [&owner.0[..], &context.to_be_bytes()].concat()
}

pub(super) fn context_key(owner: Key, context: u64, cursor: Cursor) -> Vec<u8> {
    [&context_prefix(owner, context)[..], &cursor.0].concat()
}
