//! The task index in Redis.

use redis::Cmd;

use super::{connection::Lane, scripts::tag, server::Server};
use crate::{
    Cursor, Key, Page, Slot, TaskPhase, TaskUpdate, Unavailable,
    task::{MAX_SCANNED_ROWS, Row},
};

/// The fields before the row in a stored entry, which `index.lua` reads.
const HEADER: usize = 42;

/// When an entry may replace a stored one.
#[derive(Clone, Copy)]
pub(super) enum Replace {
    IfNews = 0,
    /// It is from the call that made the task.
    IfLater = 1,
    Never = 2,
}

pub(crate) async fn record(server: &Server, update: &TaskUpdate<'_>, slot: Slot) {
    let &TaskUpdate { owner, principal, phase, sent, created, .. } = update;
    let idle = server.settings.load().slot_idle();
    let replace = if created { Replace::IfLater } else { Replace::IfNews };
    let Ok(mut command) = entry(server, owner, &Row::new(update, server.clock.now()), replace) else {
        return;
    };
    let set = match phase {
        TaskPhase::Running => "slots",
        TaskPhase::Paused => "paused",
        TaskPhase::Ended => "",
    };
    command.arg(principal).arg(set).arg(idle).arg(sent).arg(slot.name_in_redis());

    let stored = server.run_or_buffer(command).await;
    if !stored || !created && phase != TaskPhase::Running {
        // With Redis there, this only frees what was counted here while it was away.
        server.memory.slots.track(
            &TaskUpdate { sent: sent && !stored, ..*update },
            server.clock.steady(),
            idle,
        );
    }
    if slot.name_in_redis().is_some() {
        slot.dismiss();
    }
}

/// The command that stores a row; the arguments about its slot may follow.
pub(super) fn entry(
    server: &Server,
    owner: Key,
    row: &Row<'_>,
    replace: Replace,
) -> Result<Cmd, Unavailable> {
    let (status, context) = (row.status, tag(owner, row.context));
    let flags = [status.state, status.stamped.into()];
    let header = [&row.cursor(owner).0, context.as_bytes(), &flags, &status.seen.to_be_bytes()].concat();
    let mut command = server.script("record");
    command.arg(owner).arg(server.settings.load().retention());
    command.arg(postcard::to_extend(row, header)?).arg(replace as u8);
    Ok(command)
}

pub(crate) async fn forget(server: &Server, owner: Key, task: &str) {
    let mut command = server.script("forget");
    command.arg(owner).arg(&owner.tag(task).to_be_bytes());
    server.run_or_buffer(command).await;
}

pub(crate) async fn list(
    server: &Server,
    owner: Key,
    context: Option<&str>,
    before: Cursor,
    limit: usize,
) -> Result<Page, Unavailable> {
    // While entries wait, as for a full server, a list would lack them without saying so.
    if let Some(fault) = server.connection.fault().filter(|_| server.health().buffered > 0) {
        return Err(fault);
    }
    let mut command = server.script("list");
    command.arg(owner).arg(server.settings.load().retention());
    command.arg(context.map(|context| tag(owner, context)).unwrap_or_default());
    command.arg(&before.0).arg(limit).arg(MAX_SCANNED_ROWS);
    let (total, stored, next): (u64, Vec<Vec<u8>>, Vec<u8>) = server.run(Lane::Quick, &command).await?;
    let entries = stored.iter().map(|entry| Ok(read_entry(entry)?.entry(owner)));
    let entries = entries.collect::<Result<_, Unavailable>>()?;
    Ok(Page { entries, next: next.try_into().ok().map(Cursor), total })
}

pub(super) fn read_entry(entry: &[u8]) -> Result<Row<'_>, Unavailable> {
    Ok(postcard::from_bytes(entry.get(HEADER..).unwrap_or_default())?)
}
