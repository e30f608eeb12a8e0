//! A store's contents as one file that either kind of store can write and read.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use crate::{
    FORMAT_VERSION, Key, Unavailable, frame,
    task::Row,
    webhook::{Registration, Undelivered},
};

const MAGIC: &[u8] = b"a2a-gate state\n";
/// An import is applied in batches of about this size.
const BATCH_BYTES: usize = 256 << 10;

/// One frame of a backup. Variants and fields are part of the format: only add at the end.
#[derive(Serialize, Deserialize)]
pub(crate) enum Item<'a> {
    /// The last frame, without which the file was cut short.
    End,
    Task {
        owner: Key,
        #[serde(borrow)]
        row: Row<'a>,
    },
    /// With the key of its written form.
    Alias {
        key: Key,
        until: u64,
        alias: &'a str,
        backward: Key,
    },
    Written {
        key: Key,
        until: u64,
        written: &'a str,
    },
    Bucket {
        key: Key,
        until: u64,
    },
    Mark {
        key: Key,
        until: u64,
    },
    /// With its undelivered notifications, and when each was queued.
    Webhook {
        id: Key,
        until: u64,
        registration: Registration,
        queue: Undelivered,
    },
    Card {
        name: &'a str,
        card: &'a [u8],
    },
}

/// What a backup holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    /// Index entries.
    pub tasks: usize,
    /// Ids that callers made.
    pub aliases: usize,
    /// Rate buckets and replay marks.
    pub limits: usize,
    /// Webhook registrations.
    pub webhooks: usize,
    /// Undelivered notifications.
    pub notifications: usize,
    /// Approved agent cards.
    pub cards: usize,
}

/// Why an export or import stopped.
#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] Unavailable),
    /// The file could not be read or written.
    #[error(transparent)]
    File(#[from] io::Error),
    /// The file is something else.
    #[error("this is not a file that `a2a-gate state export` wrote")]
    Foreign,
    /// A later release wrote the file.
    #[error("the backup has format version {0}, and this release reads version {FORMAT_VERSION}")]
    Version(u32),
    /// The file is incomplete or altered.
    #[error("the backup is cut short or damaged")]
    Damaged,
}

impl Contents {
    fn count(&mut self, item: &Item<'_>) {
        match item {
            Item::Task { .. } => self.tasks += 1,
            Item::Alias { .. } => self.aliases += 1,
            Item::Bucket { .. } | Item::Mark { .. } => self.limits += 1,
            Item::Webhook { queue, .. } => {
                self.webhooks += 1;
                self.notifications += queue.len();
            }
            Item::Card { .. } => self.cards += 1,
            Item::Written { .. } | Item::End => {}
        }
    }
}

pub(crate) struct Writer<W> {
    file: W,
    frame: Vec<u8>,
    contents: Contents,
}

impl<W: Write> Writer<W> {
    pub(crate) fn new(mut file: W) -> io::Result<Self> {
        file.write_all(&[MAGIC, &FORMAT_VERSION.to_le_bytes()].concat())?;
        Ok(Self { file, frame: Vec::new(), contents: Contents::default() })
    }

    pub(crate) fn write(&mut self, item: &Item<'_>) -> Result<(), BackupError> {
        self.contents.count(item);
        self.frame.clear();
        frame::append(&mut self.frame, item).map_err(Unavailable::from)?;
        Ok(self.file.write_all(&self.frame)?)
    }

    pub(crate) fn finish(mut self) -> Result<Contents, BackupError> {
        self.write(&Item::End)?;
        self.file.flush()?;
        Ok(self.contents)
    }
}

pub(crate) struct Reader<R> {
    file: R,
    ended: bool,
    pub(crate) contents: Contents,
}

/// Whole frames whose checksums hold.
pub(crate) struct Batch(Vec<u8>);

impl<R: Read> Reader<R> {
    pub(crate) fn new(mut file: R) -> Result<Self, BackupError> {
        let mut head = Vec::new();
        file.by_ref().take(MAGIC.len() as u64 + 4).read_to_end(&mut head)?;
        let version = head.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk).ok_or(BackupError::Foreign)?;
        match u32::from_le_bytes(*version) {
            FORMAT_VERSION => Ok(Self { file, ended: false, contents: Contents::default() }),
            other => Err(BackupError::Version(other)),
        }
    }

    pub(crate) fn batch(&mut self) -> Result<Option<Batch>, BackupError> {
        let mut bytes = Vec::new();
        while !self.ended && bytes.len() < BATCH_BYTES {
            let mut next = Vec::new();
            self.file.by_ref().take(frame::HEADER as u64).read_to_end(&mut next)?;
            let length = frame::length(*next.first_chunk().ok_or(BackupError::Damaged)?);
            self.file.by_ref().take(length as u64).read_to_end(&mut next)?;
            let item = frame::split(&next).and_then(|(body, _)| postcard::from_bytes(body).ok());
            let item = item.ok_or(BackupError::Damaged)?;
            self.contents.count(&item);
            self.ended = matches!(item, Item::End);
            bytes.append(&mut next);
        }
        Ok((!bytes.is_empty()).then_some(Batch(bytes)))
    }
}

impl Batch {
    pub(crate) fn items(&self) -> postcard::Result<Vec<Item<'_>>> {
        frame::read_all(&self.0).map(|(items, _)| items)
    }
}
