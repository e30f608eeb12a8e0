//! Export from Redis, and import into it.

use std::io::{Read, Write};

use redis::{Cmd, cmd};

use super::{
    cards::{export_cards, restore_card},
    connection::Lane,
    index::{Replace, entry, read_entry},
    scripts::{PREFIX, parse_key, task_arguments},
    server::Server,
    webhooks::read_webhook,
};
use crate::{
    BackupError, Key, Unavailable,
    backup::{Batch, Item, Reader, Writer},
};

const SCAN_COUNT: usize = 500;

/// Gateways may go on working meanwhile; what they change may or may not be included.
pub(crate) async fn export(server: &Server, out: &mut Writer<impl Write>) -> Result<(), BackupError> {
    let mut position = 0u64;
    loop {
        let mut scan = cmd("SCAN");
        scan.arg(position).arg("MATCH").arg(format!("{PREFIX}*")).arg("COUNT").arg(SCAN_COUNT);
        let names: Vec<String>;
        (position, names) = server.run(Lane::Bulk, &scan).await?;
        for name in &names {
            export_key(server, name, out).await?;
        }
        if position == 0 {
            return export_cards(server, out).await;
        }
    }
}

async fn export_key(server: &Server, name: &str, out: &mut Writer<impl Write>) -> Result<(), BackupError> {
    match name.strip_prefix(PREFIX).and_then(|name| name.split_once(':')) {
        Some(("tasks", owner)) => export_tasks(server, name, parse_key(owner)?, out).await,
        Some(("webhook", id)) => {
            let id = parse_key(id)?;
            let Some((registration, until, queue)) = read_webhook(server, id, true).await? else {
                return Ok(());
            };
            out.write(&Item::Webhook { id, until, registration, queue })
        }
        Some((kind @ ("alias" | "written" | "bucket" | "mark"), key)) => {
            let key = parse_key(key)?;
            let value: Option<(String, u64)> =
                server.run(Lane::Bulk, server.script("read").arg(name)).await?;
            let Some((text, until)) = value else { return Ok(()) };
            out.write(&match kind {
                "alias" => {
                    let (backward, alias) = text.split_at_checked(32).unwrap_or_default();
                    Item::Alias { key, until, alias, backward: parse_key(backward)? }
                }
                "written" => Item::Written { key, until, written: &text },
                "bucket" => Item::Bucket { key, until },
                _ => Item::Mark { key, until },
            })
        }
        // The rest is rebuilt from the above, or is about calls under way.
        _ => Ok(()),
    }
}

async fn export_tasks(
    server: &Server,
    name: &str,
    owner: Key,
    out: &mut Writer<impl Write>,
) -> Result<(), BackupError> {
    let horizon = server.clock.certain().saturating_sub(server.settings.load().retention());
    let mut position = 0u64;
    loop {
        let entries: Vec<(Vec<u8>, Vec<u8>)>;
        (position, entries) =
            server.run(Lane::Bulk, cmd("HSCAN").arg(name).arg(position).arg("COUNT").arg(SCAN_COUNT)).await?;
        for (_, entry) in &entries {
            let row = read_entry(entry)?;
            if row.status.seen > horizon {
                out.write(&Item::Task { owner, row })?;
            }
        }
        if position == 0 {
            return Ok(());
        }
    }
}

pub(crate) async fn import(server: &Server, backup: &mut Reader<impl Read>) -> Result<(), BackupError> {
    while let Some(batch) = backup.batch()? {
        import_batch(server, batch).await?;
    }
    Ok(())
}

async fn import_batch(server: &Server, batch: Batch) -> Result<(), Unavailable> {
    let mut commands = Vec::new();
    for item in batch.items()? {
        commands.push(match item {
            Item::Task { owner, row } => entry(server, owner, &row, Replace::Never)?,
            Item::Alias { key, until, alias, backward } => {
                restore(server, "alias", key, until, &format!("{backward}{alias}"))
            }
            Item::Written { key, until, written } => restore(server, "written", key, until, written),
            Item::Bucket { key, until } => restore(server, "bucket", key, until, &until.to_string()),
            Item::Mark { key, until } => restore(server, "mark", key, until, ""),
            Item::Webhook { id, until, registration: it, queue } => {
                let mut command = server.script("restore_webhook");
                command
                    .arg(id)
                    .arg(until)
                    .arg(server.settings.load().slot_idle())
                    .arg(it.owner)
                    .arg(it.blob)
                    .arg(it.stream);
                command.arg(it.version).arg(it.ended).arg(it.next);
                command.arg(it.task.is_some()).arg(it.task.as_deref().map(task_arguments));
                command.arg(it.config.is_some()).arg(it.config).arg(queue);
                command
            }
            Item::Card { name, card } => restore_card(name, card),
            Item::End => continue,
        });
    }
    server.connection.connections()?.run_all(commands).await
}

fn restore(server: &Server, kind: &str, key: Key, until: u64, value: &str) -> Cmd {
    let mut command = server.script("restore");
    command.arg(kind).arg(key).arg(until).arg(value);
    command
}
