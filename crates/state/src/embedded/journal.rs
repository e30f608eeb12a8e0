//! The files that workers append to, and from which the database reads what it has yet to apply.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{aliases::NewAlias, folder::if_found};
use crate::{Health, Key, Unavailable, clock, frame, health::MAX_BUFFERED_BYTES, task::Row};

/// About 6,000 tasks: enough to make waking its thread cost nothing per task.
pub(super) const BATCH_BYTES: u64 = 1 << 20;
/// Past this, writers wait for the database.
const MAX_BACKLOG_BYTES: u64 = 16 << 20;

/// One record of the journal. Variants and fields are part of the format: only add at the end.
#[derive(Serialize, Deserialize)]
pub(super) enum Change<'a> {
    Task {
        owner: Key,
        created: bool,
        #[serde(borrow)]
        row: Row<'a>,
    },
    Forget {
        owner: Key,
        tag: u64,
    },
    Bucket {
        key: Key,
        until: u64,
    },
    Mark {
        key: Key,
        until: u64,
    },
    /// One that the database could not take at the time.
    Alias(NewAlias),
}

/// How far the database is behind, as a write found it.
pub(super) enum Backlog {
    Short,
    /// This write completed a batch.
    Batch,
    Long,
}

pub(super) struct Journal {
    dir: PathBuf,
    tail: Mutex<Tail>,
}

struct Tail {
    file: File,
    number: u64,
    length: u64,
    buffer: Vec<u8>,
    /// The changes in `buffer`, and those for which it had no room.
    buffered: u64,
    dropped: u64,
    /// Counts successful writes, so that a call can tell that another one wrote for it.
    writes: u64,
    /// Bytes written since the database last looked.
    unread: u64,
    fault: Option<Unavailable>,
}

impl Journal {
    /// Starts a file after every one in `dir` and after number `applied`.
    /// An old file is never continued, since its end may be torn.
    pub(super) fn open(dir: PathBuf, applied: u64) -> io::Result<Self> {
        fs::create_dir_all(&dir)?;
        let number = numbers(&dir)?.last().map_or(applied, |last| applied.max(*last)) + 1;
        let file = File::create(dir.join(number.to_string()))?;
        let tail = Tail {
            file,
            number,
            length: 0,
            buffer: Vec::new(),
            buffered: 0,
            dropped: 0,
            writes: 0,
            unread: 0,
            fault: None,
        };
        Ok(Self { dir, tail: Mutex::new(tail) })
    }

    /// Resolves once the operating system has `change`. If the disk refuses it, this fails, and the
    /// change waits in memory for [`Self::retry`] if there is room.
    pub(super) async fn write(&self, change: &Change<'_>) -> Result<Backlog, Unavailable> {
        let writes = {
            let mut tail = self.tail.lock();
            if let Some(fault) = tail.fault.clone() {
                // Limits hold in memory, so the buffer is left to what would be lost.
                if !matches!(change, Change::Bucket { .. } | Change::Mark { .. }) {
                    tail.append(change)?;
                }
                return Err(fault);
            }
            tail.append(change)?;
            tail.writes
        };
        // Calls that are ready now join the same write. Tokio's own yield would cost a system call.
        futures_lite::future::yield_now().await;
        let mut tail = self.tail.lock();
        let before = tail.unread;
        if tail.writes == writes {
            tail.write_out()?;
        }
        Ok(match tail.unread {
            MAX_BACKLOG_BYTES.. => Backlog::Long,
            BATCH_BYTES.. if before < BATCH_BYTES => Backlog::Batch,
            _ => Backlog::Short,
        })
    }

    /// Adds the journal's part to the database's `health`.
    pub(super) fn health(&self, health: Health) -> Health {
        let tail = self.tail.lock();
        let buffered = if tail.fault.is_some() { tail.buffered } else { 0 };
        Health { fault: tail.fault.clone().or(health.fault), buffered, dropped: tail.dropped, ..health }
    }

    /// The number and length of the file being written. The database is to read up to there.
    pub(super) fn end(&self) -> (u64, u64) {
        let mut tail = self.tail.lock();
        tail.unread = 0;
        (tail.number, tail.length)
    }

    /// Writes what a failed write or an abandoned call left in the buffer.
    pub(super) fn retry(&self) -> Result<(), Unavailable> {
        let mut tail = self.tail.lock();
        if tail.buffer.is_empty() { Ok(()) } else { tail.write_out() }
    }

    /// Moves the writers on to a new file, so that the present one can be deleted once it is read.
    pub(super) fn rotate(&self) -> io::Result<()> {
        let number = self.tail.lock().number + 1;
        let mut file = File::create(self.path(number))?;
        let mut tail = self.tail.lock();
        std::mem::swap(&mut tail.file, &mut file);
        (tail.number, tail.length) = (number, 0);
        Ok(())
    }

    pub(super) fn numbers(&self) -> io::Result<Vec<u64>> {
        numbers(&self.dir)
    }

    pub(super) fn path(&self, number: u64) -> PathBuf {
        self.dir.join(number.to_string())
    }
}

impl Tail {
    fn append(&mut self, change: &Change<'_>) -> Result<(), Unavailable> {
        if self.buffer.len() >= MAX_BUFFERED_BYTES {
            self.dropped += 1;
            return Err(Unavailable::because("too many changes are waiting for the disk"));
        }
        self.buffered += 1;
        Ok(frame::append(&mut self.buffer, change)?)
    }

    fn write_out(&mut self) -> Result<(), Unavailable> {
        // Writing at an offset lets the next try overwrite whatever a failed one left.
        self.fault = self.file.write_all_at(&self.buffer, self.length).err().map(Unavailable::from);
        self.fault.clone().map_or(Ok(()), Err)?;
        self.length += self.buffer.len() as u64;
        self.unread += self.buffer.len() as u64;
        self.writes += 1;
        self.buffered = 0;
        self.buffer.clear();
        self.buffer.shrink_to(BATCH_BYTES as usize);
        Ok(())
    }
}

/// When the journal in `dir` was last written to, by the system's clock.
pub(super) fn last_written(dir: &Path) -> io::Result<Option<u64>> {
    let Some(number) = if_found(numbers(dir))?.and_then(|mut numbers| numbers.pop()) else { return Ok(None) };
    Ok(Some(clock::moment(fs::metadata(dir.join(number.to_string()))?.modified()?)))
}

fn numbers(dir: &Path) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for entry in fs::read_dir(dir)? {
        numbers.extend(entry?.file_name().to_str().and_then(|name| name.parse::<u64>().ok()));
    }
    numbers.sort_unstable();
    Ok(numbers)
}
