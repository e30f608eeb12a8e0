//! The open database, with all that is kept in memory about it. If a write to it fails, it is
//! dropped whole and opened again, so that memory and disk cannot disagree.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    slice,
    sync::Arc,
};

use parking_lot::Mutex;

use super::{
    aliases,
    expiry::Expiry,
    folder::Folder,
    index::Index,
    integrity,
    journal::{BATCH_BYTES, Change, Journal},
    limits,
    lull::Lull,
    registry::Registry,
    tables::{Kind, NEVER, Tables},
};
use crate::{Health, Unavailable, clock::Clock, frame, memory::Memory, settings::SharedSettings};

const MAX_JOURNAL_FILE_BYTES: u64 = 4 << 20;

/// What outlives the database when it is opened again.
#[derive(Clone)]
pub(super) struct Environment {
    pub(super) folder: Folder,
    pub(super) settings: SharedSettings,
    pub(super) clock: Arc<Clock>,
    pub(super) memory: Arc<Memory>,
    pub(super) health: Arc<Mutex<Health>>,
}

impl Environment {
    pub(super) fn open_tables(&self) -> Result<Tables, Unavailable> {
        integrity::check(&self.folder)?.into_iter().for_each(|damage| self.report(damage));
        let path = self.folder.join("database");
        let tables = Tables::open(&path, Arc::clone(&self.settings), Arc::clone(&self.clock))?;
        tables.sync()?;
        integrity::write_checkpoint(&self.folder)?;
        Ok(tables)
    }

    fn report(&self, damage: String) {
        self.health.lock().report_damage(damage);
    }
}

pub(super) struct Database {
    pub(super) tables: Tables,
    pub(super) index: Index,
    pub(super) webhooks: Registry,
    pub(super) environment: Environment,
    expiry: Expiry,
    lull: Lull,
    journal: Arc<Journal>,
    /// The journal file and offset up to which changes are in the database.
    applied: (u64, u64),
}

/// How far into the journal `tables` are.
pub(super) fn applied(tables: &Tables) -> Result<(u64, u64), Unavailable> {
    Ok(tables.get(Kind::Applied, &[])?.unwrap_or_default())
}

impl Database {
    pub(super) fn load(
        environment: Environment,
        tables: Tables,
        journal: Arc<Journal>,
    ) -> Result<Self, Unavailable> {
        let mut database = Self {
            index: Index::load(tables.clone())?,
            webhooks: Registry::load(tables.clone())?,
            expiry: Expiry::new(tables.clone()),
            lull: Lull::default(),
            applied: applied(&tables)?,
            tables,
            environment,
            journal,
        };
        database.catch_up()?;
        Ok(database)
    }

    pub(super) fn position(&self) -> (u64, u64) {
        self.applied
    }

    /// Makes everything so far survive a power cut.
    pub(super) fn sync(&mut self) -> Result<(), Unavailable> {
        self.catch_up()?;
        self.tables.sync()?;
        Ok(integrity::write_checkpoint(&self.environment.folder)?)
    }

    /// Does the work of one tick. Returns whether a sweep is under way.
    pub(super) fn tidy(&mut self) -> Result<bool, Unavailable> {
        self.tables.check()?;
        self.webhooks.sweep();
        self.catch_up()?;
        if self.lull.tick(self.tables.buffered()) {
            self.tables.seal()?;
        }
        self.expiry.advance(&mut self.index)
    }

    /// Applies every change that calls have made. Fails if some still wait for room on the disk.
    pub(super) fn catch_up(&mut self) -> Result<(), Unavailable> {
        let written = self.journal.retry();
        if written.is_ok() && self.applied.1 >= MAX_JOURNAL_FILE_BYTES {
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
        self.apply_file(current, length).and(written)
    }

    /// Applies a file up to `length`. Damage is reported and passed over.
    fn apply_file(&mut self, number: u64, length: u64) -> Result<(), Unavailable> {
        self.applied = self.applied.max((number, 0));
        let mut is_kept = false;
        while self.applied < (number, length) {
            let (path, offset) = (self.journal.path(number), self.applied.1);
            let mut bytes = vec![0; (length - offset).min(2 * BATCH_BYTES) as usize];
            File::open(&path)?.read_exact_at(&mut bytes, offset)?;
            let (changes, mut read) = frame::read_all(&bytes)?;
            if changes.is_empty() {
                let next = frame::find(&bytes);
                let is_torn =
                    next.is_none() && offset + bytes.len() as u64 == length && frame::is_cut(&bytes);
                if !is_torn && !std::mem::replace(&mut is_kept, true) {
                    self.environment.report(self.environment.folder.keep_damaged(&path)?);
                }
                read = next.unwrap_or(bytes.len());
            }
            self.apply(&changes, (number, offset + read as u64))?;
        }
        Ok(())
    }

    fn apply(&mut self, changes: &[Change<'_>], applied: (u64, u64)) -> Result<(), Unavailable> {
        for change in changes {
            if let Change::Alias(alias) = change {
                aliases::store(&self.tables, slice::from_ref(alias))?;
            }
        }
        let mut batch = self.tables.batch();
        self.tables.put(&mut batch, Kind::Applied, &[], NEVER, &applied)?;
        limits::save(&self.tables, changes, &mut batch)?;
        self.index.apply(changes, batch)?;
        self.applied = applied;
        self.tables.bound_memory()
    }
}
