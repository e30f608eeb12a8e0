//! Approved agent cards in Redis: one hash, from each card's name to the card. They never expire.

use std::io::Write;

use redis::{Cmd, cmd};

use super::{connection::Lane, scripts::PREFIX, server::Server};
use crate::{
    BackupError, Unavailable,
    backup::{Item, Writer},
};

pub(crate) async fn keep_card(server: &Server, name: &str, card: &[u8]) -> Result<(), Unavailable> {
    server.run(Lane::Bulk, on_cards("HSET").arg(name).arg(card)).await
}

pub(crate) async fn card(server: &Server, name: &str) -> Result<Option<Vec<u8>>, Unavailable> {
    server.run(Lane::Bulk, on_cards("HGET").arg(name)).await
}

/// One at a time, since each may be a megabyte.
pub(super) async fn export_cards(server: &Server, out: &mut Writer<impl Write>) -> Result<(), BackupError> {
    for name in &server.run::<Vec<String>>(Lane::Bulk, &on_cards("HKEYS")).await? {
        if let Some(card) = card(server, name).await? {
            out.write(&Item::Card { name, card: &card })?;
        }
    }
    Ok(())
}

/// Imports a card, unless one of that name is there already.
pub(super) fn restore_card(name: &str, card: &[u8]) -> Cmd {
    let mut command = on_cards("HSETNX");
    command.arg(name).arg(card);
    command
}

fn on_cards(verb: &str) -> Cmd {
    let mut command = cmd(verb);
    command.arg(format!("{PREFIX}cards"));
    command
}
