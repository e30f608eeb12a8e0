//! Export from Redis, and import into it.

use std::io::{Read, Write};

use redis::{Cmd, cmd};

use super::{
    Redis,
    cards::restore_card,
    index::{Replace, read_entry},
    link::Lane,
    scripts::{PREFIX, Script, parse_key},
    webhooks::task_arguments,
};
use crate::{
    BackupError, Key, Unavailable,
    backup::{Batch, Item, Reader, Writer},
    clock,
};

const SCAN_COUNT: usize = 500;

impl Redis {
    /// Gateways may go on working meanwhile; what they change may or may not be included.
    pub(crate) async fn export(&self, out: &mut Writer<impl Write>) -> Result<(), BackupError> {
        let mut position = 0u64;
        loop {
            let mut scan = cmd("SCAN");
            scan.arg(position).arg("MATCH").arg(format!("{PREFIX}*")).arg("COUNT").arg(SCAN_COUNT);
            let names: Vec<String>;
            (position, names) = self.link.run(Lane::Bulk, &scan).await?;
            for name in &names {
                self.export_key(name, out).await?;
            }
            if position == 0 {
                return self.export_cards(out).await;
            }
        }
    }

    async fn export_key(&self, name: &str, out: &mut Writer<impl Write>) -> Result<(), BackupError> {
        match name.strip_prefix(PREFIX).and_then(|name| name.split_once(':')) {
            Some(("tasks", owner)) => self.export_tasks(name, parse_key(owner)?, out).await,
            Some(("webhook", id)) => {
                let id = parse_key(id)?;
                let Some((registration, until, queue)) = self.read_webhook(id, true).await? else {
                    return Ok(());
                };
                out.write(&Item::Webhook { id, until, registration, queue })
            }
            Some((kind @ ("alias" | "written" | "bucket" | "mark"), key)) => {
                let key = parse_key(key)?;
                let text: Option<String> = self.link.run(Lane::Bulk, cmd("GET").arg(name)).await?;
                let left: i64 = self.link.run(Lane::Bulk, cmd("PTTL").arg(name)).await?;
                let (Some(text), Ok(left)) = (text, u64::try_from(left)) else { return Ok(()) };
                let until = clock::now() + left * 1_000;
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
        &self,
        name: &str,
        owner: Key,
        out: &mut Writer<impl Write>,
    ) -> Result<(), BackupError> {
        let horizon = clock::now().saturating_sub(self.settings.load().retention());
        let mut position = 0u64;
        loop {
            let entries: Vec<(Vec<u8>, Vec<u8>)>;
            (position, entries) = self
                .link
                .run(Lane::Bulk, cmd("HSCAN").arg(name).arg(position).arg("COUNT").arg(SCAN_COUNT))
                .await?;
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

    pub(crate) async fn import(&self, backup: &mut Reader<impl Read>) -> Result<(), BackupError> {
        while let Some(batch) = backup.batch()? {
            self.import_batch(batch).await?;
        }
        Ok(())
    }

    async fn import_batch(&self, batch: Batch) -> Result<(), Unavailable> {
        let mut commands = Vec::new();
        for item in batch.items()? {
            commands.push(match item {
                Item::Task { owner, row } => self.entry(owner, &row, Replace::Never)?,
                Item::Alias { key, until, alias, backward } => {
                    restore("alias", key, until, &format!("{backward}{alias}"))
                }
                Item::Written { key, until, written } => restore("written", key, until, written),
                Item::Bucket { key, until } => restore("bucket", key, until, &until.to_string()),
                Item::Mark { key, until } => restore("mark", key, until, ""),
                Item::Webhook { id, until, registration: it, queue } => {
                    let mut command = Script::RestoreWebhook.call();
                    command
                        .arg(id)
                        .arg(until)
                        .arg(self.webhook_lapse())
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
        self.link.connections()?.run_all(commands).await
    }
}

fn restore(kind: &str, key: Key, until: u64, value: &str) -> Cmd {
    let mut command = Script::Restore.call();
    command.arg(kind).arg(key).arg(until).arg(value);
    command
}
