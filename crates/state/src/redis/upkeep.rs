//! What is done twice a second: reconnecting, checking that Redis takes writes, and expiry.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use super::{connection::Lane, server::Server};
use crate::Unavailable;

const INTERVAL: Duration = Duration::from_millis(500);
/// Each deletes up to 256 things, so a large expiry leaves Redis time for calls.
const MAX_SWEEPS_AT_ONCE: usize = 64;

pub(super) async fn watch(server: Arc<Server>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        // The store's health tells of a failure.
        maintain(&server).await.ok();
    }
}

pub(crate) async fn maintain(server: &Server) -> Result<(), Unavailable> {
    server.memory.sweep(server.clock.steady());
    let result = check(server).await;
    server.connection.report(result.clone().err());
    result
}

pub(crate) async fn flush(server: &Server) -> Result<(), Unavailable> {
    if server.health().buffered == 0 {
        return Ok(());
    }
    server.drain(&*server.connection.connections()?).await
}

async fn check(server: &Server) -> Result<(), Unavailable> {
    if server.connection.connections().is_err() {
        let connections = server.connection.connect().await.map_err(Unavailable::because)?;
        // What waited is older than what calls will record next, so it goes first. A server
        // that is full refuses it, but must still be used, or the outbox could never empty.
        server.drain(&connections).await.ok();
        server.connection.resume(connections);
    }
    server.clock.observe(server.connection.time().await?);
    // Before the probe, which a full server refuses, since a sweep is what may give it room.
    for _ in 0..MAX_SWEEPS_AT_ONCE {
        if !server.run(Lane::Bulk, server.script("sweep").arg(server.settings.load().retention())).await? {
            break;
        }
    }
    server.queued.store(server.run(Lane::Quick, &server.script("probe")).await?, Relaxed);
    flush(server).await
}
