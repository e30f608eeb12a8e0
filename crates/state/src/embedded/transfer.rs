//! Export from the embedded store, and import into it.

use std::io::Write;

use super::{
    cards::Cards,
    database::Database,
    index::read_row,
    journal::Change,
    limits, outbox,
    tables::{Kind, Tables},
};
use crate::{
    BackupError, Key, Route, Unavailable,
    backup::{Batch, Item, Writer},
};

/// Writes everything that has not expired.
pub(super) fn export(tables: &Tables, out: &mut Writer<impl Write>) -> Result<(), BackupError> {
    let horizon = tables.horizon();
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

/// Adds those of `items` that the store lacks.
pub(super) fn import(database: &mut Database, items: &Batch, cards: &Cards) -> Result<(), Unavailable> {
    let Database { tables, index, webhooks, environment, .. } = database;
    let (memory, clock) = (&environment.memory, &environment.clock);
    let (mut changes, mut batch) = (Vec::new(), tables.batch());
    for item in items.items()? {
        match item {
            Item::Task { owner, row } => {
                let known = index.find(owner, owner.tag(row.task))?.is_some();
                changes.extend((!known).then_some(Change::Task { owner, created: true, row }));
            }
            Item::Alias { key, until, alias, backward } => {
                if tables.get::<String>(Kind::Alias, &[&key.0])?.is_none() {
                    tables.put(&mut batch, Kind::Alias, &[&key.0], until, &(alias, backward))?;
                }
            }
            Item::Written { key, until, written } => {
                if tables.get::<String>(Kind::Written, &[&key.0])?.is_none() {
                    tables.put(&mut batch, Kind::Written, &[&key.0], until, &written)?;
                }
            }
            Item::Bucket { key, until } => {
                changes.extend(
                    (memory.buckets.full_at(key) < clock.to_steady(until))
                        .then_some(Change::Bucket { key, until }),
                );
            }
            Item::Mark { key, until } => changes.push(Change::Mark { key, until }),
            Item::Webhook { id, until, registration, queue } if webhooks.registration(id)?.is_none() => {
                webhooks.store(id, &registration, until, Route::unknown(registration.owner), &queue)?;
            }
            Item::Card { name, card } => cards.import(name, card)?,
            Item::Webhook { .. } | Item::End => {}
        }
    }
    limits::save(tables, &changes, &mut batch)?;
    index.apply(&changes, batch)?;
    changes.iter().for_each(|change| limits::restore(change, memory, clock));
    Ok(())
}
