//! Export from the embedded store, and import into it.

use std::io::Write;

use super::{
    cards::Cards,
    index::read_row,
    journal::Change,
    keeper::DbWorker,
    outbox,
    tables::{Kind, Tables},
};
use crate::{
    BackupError, Key, Unavailable,
    backup::{Batch, Item, Writer},
};

/// Writes everything that has not expired; tasks seen at or before `horizon` have.
pub(super) fn export(tables: &Tables, horizon: u64, out: &mut Writer<impl Write>) -> Result<(), BackupError> {
    for item in tables.tasks.iter() {
        let (key, value) = item.into_inner().map_err(Unavailable::from)?;
        let owner: Key = postcard::from_bytes(&key).map_err(Unavailable::from)?;
        let (_, row) = read_row(&value).map_err(Unavailable::from)?;
        if row.status.seen > horizon {
            out.write(&Item::Task { owner, row })?;
        }
    }
    tables.each(Kind::Alias, |key, until, (alias, backward): (String, Key)| {
        out.write(&Item::Alias { key, until, alias: &alias, backward })
    })?;
    tables.each(Kind::Written, |key, until, text: String| {
        out.write(&Item::Written { key, until, written: &text })
    })?;
    tables.each(Kind::Bucket, |key, until, ()| out.write(&Item::Bucket { key, until }))?;
    tables.each(Kind::Mark, |key, until, ()| out.write(&Item::Mark { key, until }))?;
    tables.each(Kind::Webhook, |id, until, registration| {
        out.write(&Item::Webhook { id, until, registration, queue: outbox::read_queue(tables, id)? })
    })
}

impl DbWorker {
    /// With `was_empty`, no task is looked up on disk, which makes a large restore much faster.
    pub(super) fn import(
        &mut self,
        items: &Batch,
        was_empty: bool,
        cards: &Cards,
    ) -> Result<(), Unavailable> {
        let (mut changes, mut batch) = (Vec::new(), self.tables.batch());
        for item in items.items()? {
            match item {
                Item::Task { owner, row } => {
                    let known = !was_empty && self.find(owner, owner.tag(row.task), false)?.is_some();
                    changes.extend((!known).then_some(Change::Task { owner, created: true, row }));
                }
                Item::Alias { key, until, alias, backward } => {
                    if self.tables.get::<String>(Kind::Alias, &[&key.0])?.is_none() {
                        self.tables.put(&mut batch, Kind::Alias, &[&key.0], until, &(alias, backward))?;
                    }
                }
                Item::Written { key, until, written } => {
                    if self.tables.get::<String>(Kind::Written, &[&key.0])?.is_none() {
                        self.tables.put(&mut batch, Kind::Written, &[&key.0], until, &written)?;
                    }
                }
                Item::Bucket { key, until } => {
                    changes.extend(
                        (self.local.buckets.full_at(key) < until).then_some(Change::Bucket { key, until }),
                    );
                }
                Item::Mark { key, until } => changes.push(Change::Mark { key, until }),
                Item::Webhook { id, until, registration, queue } if self.registration(id)?.is_none() => {
                    let mut batch = self.tables.batch();
                    self.save(&mut batch, id, &registration, until)?;
                    let first = registration.next.saturating_sub(queue.len() as u64);
                    self.commit_queued(batch, id, registration.owner, first, &queue)?;
                }
                Item::Card { name, card } => cards.import(name, card)?,
                Item::Webhook { .. } | Item::End => {}
            }
        }
        self.apply(&changes, batch)?;
        changes.iter().for_each(|change| self.restore_limit(change));
        Ok(())
    }
}
