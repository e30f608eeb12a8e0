//! Ids that callers made, in the embedded store.

use serde::{Deserialize, Serialize};

use super::tables::{Kind, Tables};
use crate::{Alias, Key, Unavailable};

/// An [`Alias`] on its way to the database. The order and types of the fields are part of the format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct NewAlias {
    pub(super) key: Key,
    owner: Key,
    written: String,
    pub(super) alias: String,
    /// It takes the place of a stored one.
    replace: bool,
}

impl NewAlias {
    pub(super) fn new(asked: &Alias<'_>, alias: String, replace: bool) -> Self {
        Self { key: asked.forward(), owner: asked.owner, written: asked.written.to_owned(), alias, replace }
    }

    pub(super) fn size(&self) -> usize {
        self.written.len() + self.alias.len()
    }
}

/// Stores or renews both directions of each alias in one commit. Returns those that now hold.
pub(super) fn store(tables: &Tables, aliases: &[NewAlias]) -> Result<Vec<String>, Unavailable> {
    let until = tables.clock.now() + tables.settings.load().alias_life();
    let (mut batch, mut held) = (tables.batch(), Vec::new());
    for NewAlias { key, owner, written, alias, replace } in aliases {
        let stored = if *replace { None } else { tables.get(Kind::Alias, &[&key.0])? };
        let alias: String = stored.unwrap_or_else(|| alias.clone());
        let backward = Alias::backward(*owner, &alias);
        tables.put(&mut batch, Kind::Alias, &[&key.0], until, &(&alias, backward))?;
        tables.put(&mut batch, Kind::Written, &[&backward.0], until, written)?;
        held.push(alias);
    }
    batch.commit()?;
    Ok(held)
}
