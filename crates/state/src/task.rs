//! The index of each owner's tasks: what goes in, what comes out, and the stored row.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{Key, clock};

/// The most entries that one list returns.
pub(crate) const MAX_PAGE_SIZE: usize = 1_000;
/// The most rows of one owner that a list looks at; after that it returns a short page.
pub(crate) const MAX_SCANNED_ROWS: usize = 5_000;

/// A task as a reply, an event or a notification showed it.
#[derive(Clone, Copy, Debug)]
pub struct TaskUpdate<'a> {
    /// Whose list it belongs in.
    pub owner: Key,
    /// Whose quota of running tasks it counts against.
    pub principal: Key,
    /// The agent's id for it.
    pub task: &'a str,
    /// The id that the caller saw.
    pub shown: &'a str,
    /// The agent's id for its context; empty if it has none.
    pub context: &'a str,
    /// Its state, in the caller's own numbering.
    pub state: u8,
    /// Which of the principal's quotas it counts against.
    pub phase: TaskPhase,
    /// It answers the principal's own send. Only then does a task start to count against its quotas.
    pub sent: bool,
    /// The timestamp of its status. Without one, the time at which the state changed is used.
    pub status_time: Option<SystemTime>,
    /// This is the first that this call, which made the task, has seen of it.
    pub created: bool,
}

/// A task's state, as far as quotas care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskPhase {
    /// The agent is at work on it.
    Running,
    /// It waits for its caller.
    Paused,
    /// It is over.
    Ended,
}

/// A place in a list. It holds a status time, so encrypt it before a caller sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor(pub [u8; 16]);

/// Part of a list, newest status first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// May be short, or empty, while `next` is set, if expired tasks are yet to be swept.
    pub entries: Vec<Entry>,
    /// Where the next page starts, if there may be one.
    pub next: Option<Cursor>,
    /// All the tasks of these owners or of the context.
    pub total: u64,
}

/// One listed task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Whose it is.
    pub owner: Key,
    /// The agent's id for it.
    pub task: String,
    /// The id that the caller saw.
    pub shown: String,
    /// The agent's id for its context.
    pub context: String,
    /// Its state when last seen.
    pub state: u8,
    /// The time of that status.
    pub status_time: SystemTime,
    /// Continues the list after this entry.
    pub cursor: Cursor,
}

impl Cursor {
    /// Where a list starts: every entry comes after it.
    pub const END: Self = Self([0xff; 16]);

    pub(crate) fn new(time: u64, tag: u64) -> Self {
        Self((u128::from(time) << 64 | u128::from(tag)).to_be_bytes())
    }

    pub(crate) fn tag(self) -> u64 {
        u128::from_be_bytes(self.0) as u64
    }
}

impl Page {
    /// Joins the pages of several owners into one of at most `limit` entries.
    pub(crate) fn merge(pages: Vec<Self>, limit: usize) -> Self {
        let total = pages.iter().map(|page| page.total).sum();
        // Below the place where one owner's page stopped, the others' entries would be out of order.
        let mut next = pages.iter().filter_map(|page| page.next).max();
        let mut entries: Vec<_> = pages.into_iter().flat_map(|page| page.entries).collect();
        entries.retain(|entry| Some(entry.cursor) >= next);
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.cursor));
        if entries.len() > limit {
            entries.truncate(limit);
            next = entries.last().map(|entry| entry.cursor);
        }
        Self { entries, next, total }
    }
}

/// A task as it is stored. The order and types of the fields are part of the format.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Row<'a> {
    pub(crate) status: Status,
    pub(crate) task: &'a str,
    pub(crate) context: &'a str,
    /// The shown id is the task's id followed by `shown`, and not `shown` alone.
    suffixed: bool,
    shown: &'a str,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) state: u8,
    pub(crate) time: u64,
    /// `time` is the agent's, not ours.
    pub(crate) stamped: bool,
    /// When we saw it. Expiry counts from here, so an agent's wrong clock cannot empty a list.
    pub(crate) seen: u64,
}

impl<'a> Row<'a> {
    pub(crate) fn new(update: &TaskUpdate<'a>, now: u64) -> Self {
        let &TaskUpdate { task, context, shown, state, status_time, .. } = update;
        let time = status_time.map_or(now, clock::moment);
        let suffix = shown.strip_prefix(task);
        let status = Status { state, time, stamped: status_time.is_some(), seen: now };
        Self { status, task, context, suffixed: suffix.is_some(), shown: suffix.unwrap_or(shown) }
    }

    pub(crate) fn cursor(&self, owner: Key) -> Cursor {
        Cursor::new(self.status.time, owner.tag(self.task))
    }

    pub(crate) fn entry(&self, owner: Key) -> Entry {
        Entry {
            owner,
            task: self.task.to_owned(),
            shown: [if self.suffixed { self.task } else { "" }, self.shown].concat(),
            context: self.context.to_owned(),
            state: self.status.state,
            status_time: clock::system_time(self.status.time),
            cursor: self.cursor(owner),
        }
    }
}

impl Status {
    /// Whether this is news. Replies and notifications race, so the later one may be the older;
    /// the reply that `created` the task is the oldest unless its timestamp says otherwise.
    pub(crate) fn supersedes(&self, old: &Self, created: bool) -> bool {
        if self.stamped && old.stamped && self.time != old.time {
            return self.time > old.time;
        }
        self.state != old.state && !created
    }
}
