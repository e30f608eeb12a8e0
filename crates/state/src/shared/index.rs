//! The task index in Redis, and the entries that wait while Redis is away.

use std::collections::VecDeque;

use redis::Cmd;

use super::{
    Redis,
    link::{Connections, Lane},
    scripts::{Script, tag},
};
use crate::{
    Cursor, Filter, Key, Page, Slot, TaskUpdate, Unavailable,
    admission::Reservation,
    clock,
    task::{Row, SCAN_LIMIT},
};

/// About 75,000 entries with ids of the usual length.
const WAITING_BYTES: usize = 32 << 20;
/// What a command occupies besides its ids.
const COMMAND_BYTES: usize = 320;
const DRAINED_AT_ONCE: usize = 256;
/// The fields before the row in a stored entry, which `index.lua` reads.
const HEADER: usize = 42;

/// Entries that Redis has yet to take, oldest first, with their sizes.
#[derive(Default)]
pub(super) struct Waiting {
    commands: VecDeque<(Cmd, usize)>,
    bytes: usize,
    dropped: u64,
}

/// When an entry may replace a stored one.
#[derive(Clone, Copy)]
pub(super) enum Replace {
    IfNews = 0,
    /// It is the first sighting of a task.
    IfLater = 1,
    Never = 2,
}

impl Waiting {
    /// How many entries wait, and how many were lost.
    pub(super) fn counts(&self) -> (u64, u64) {
        (self.commands.len() as u64, self.dropped)
    }

    /// A full buffer loses the entry and not the call: access to a task never needs the index.
    pub(super) fn push(&mut self, command: Cmd, id_bytes: usize) {
        let size = COMMAND_BYTES + id_bytes;
        if self.bytes + size > WAITING_BYTES {
            self.dropped += 1;
            return;
        }
        self.bytes += size;
        self.commands.push_back((command, size));
    }
}

impl Redis {
    pub(crate) async fn record(&self, update: &TaskUpdate<'_>, mut slot: Slot) -> Result<(), Unavailable> {
        let &TaskUpdate { owner, principal, task, shown, context, running, sent, created, .. } = update;
        let (now, idle) = (clock::now(), clock::span(self.settings.load().slot_idle));
        let replace = if created { Replace::IfLater } else { Replace::IfNews };
        let mut command = self.entry(owner, &Row::new(update, now), replace)?;
        let reservation = match slot.0.take_if(|held| matches!(held, Reservation::Redis(..))) {
            Some(Reservation::Redis(_, _, name)) => name,
            _ => String::new(),
        };
        command.arg(principal).arg(reservation).arg(if running { idle } else { 0 }).arg(sent);

        let away = self.link.run::<()>(Lane::Quick, &command).await.is_err();
        if away {
            self.waiting.lock().push(command, task.len() + shown.len() + context.len());
        }
        if away || !created && !running {
            self.local.slots.track(update, now, idle);
        }
        Ok(())
    }

    /// The command that stores a row; the arguments about its slot may follow.
    pub(super) fn entry(&self, owner: Key, row: &Row<'_>, replace: Replace) -> Result<Cmd, Unavailable> {
        let (status, context) = (row.status, tag(owner, row.context));
        let flags = [status.state, status.stamped.into()];
        let header = [&row.cursor(owner).0, context.as_bytes(), &flags, &status.seen.to_be_bytes()].concat();
        let mut command = Script::Record.call();
        command.arg(owner).arg(self.settings.load().retention());
        command.arg(postcard::to_extend(row, header)?).arg(replace as u8);
        Ok(command)
    }

    /// Sends what has waited. Entries leave the buffer only once Redis has them.
    pub(super) async fn drain(&self, connections: &Connections) -> Result<(), Unavailable> {
        loop {
            let batch: Vec<_> = {
                let commands = &mut self.waiting.lock().commands;
                commands.drain(..commands.len().min(DRAINED_AT_ONCE)).collect()
            };
            if batch.is_empty() {
                return Ok(());
            }
            let sent = connections.run_all(batch.iter().map(|(command, _)| command.clone())).await;
            let mut waiting = self.waiting.lock();
            if sent.is_err() {
                batch.into_iter().rev().for_each(|entry| waiting.commands.push_front(entry));
                return sent;
            }
            waiting.bytes -= batch.iter().map(|(_, size)| size).sum::<usize>();
        }
    }

    pub(crate) async fn forget(&self, owner: Key, task: &str) -> Result<(), Unavailable> {
        self.link.run(Lane::Quick, Script::Forget.call().arg(owner).arg(&owner.tag(task).to_be_bytes())).await
    }

    pub(crate) async fn list(
        &self,
        owner: Key,
        filter: Filter<'_>,
        before: Cursor,
        limit: usize,
    ) -> Result<Page, Unavailable> {
        let mut command = Script::List.call();
        command.arg(owner).arg(self.settings.load().retention());
        command.arg(filter.context.map(|context| tag(owner, context)).unwrap_or_default());
        command.arg(filter.state.map_or(-1, i16::from)).arg(&filter.floor().0).arg(&before.0);
        command.arg(limit).arg(SCAN_LIMIT);
        let (total, stored, next): (u64, Vec<Vec<u8>>, Vec<u8>) =
            self.link.run(Lane::Quick, &command).await?;
        let entries = stored.iter().map(|entry| Ok(read_entry(entry)?.entry(owner)));
        Ok(Page {
            entries: entries.collect::<Result<_, Unavailable>>()?,
            next: next.try_into().ok().map(Cursor),
            total,
        })
    }
}

pub(super) fn read_entry(entry: &[u8]) -> Result<Row<'_>, Unavailable> {
    Ok(postcard::from_bytes(entry.get(HEADER..).unwrap_or_default())?)
}
