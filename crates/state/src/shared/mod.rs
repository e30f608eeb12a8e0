//! The store in a Redis or Valkey that replicas share. Each operation is one script, so it is
//! atomic and costs one round trip.

mod cards;
mod index;
mod limits;
mod link;
mod scripts;
mod transfer;
mod webhooks;

use std::{fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::{runtime::Handle, task::JoinHandle};

use crate::{Health, Key, OpenError, Unavailable, clock, local::Local, settings::SharedSettings};
use index::Waiting;
use link::{Lane, RedisConnection};
use scripts::Script;

/// How often Redis is checked, and how soon a lost connection is tried again.
const WATCH: Duration = Duration::from_millis(500);
/// A caller's id has two: what the agent knows it as, and its replica.
const CACHED_ALIASES: usize = 32_768;

/// How to reach Redis.
#[derive(Clone)]
pub struct RedisOptions {
    /// `redis://[USER@]HOST[:PORT][/DATABASE]`, or `rediss://` for TLS.
    pub url: String,
    /// The password.
    pub password: Option<String>,
    /// PEM certificates to trust instead of the system's.
    pub ca: Option<Vec<u8>>,
}

impl fmt::Debug for RedisOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisOptions").finish_non_exhaustive()
    }
}

/// The store, and the task that watches its connection for as long as it is open.
pub(crate) struct Watched {
    pub(crate) redis: Arc<Redis>,
    watcher: JoinHandle<()>,
}

pub(crate) struct Redis {
    link: RedisConnection,
    settings: SharedSettings,
    /// Stands in for the shared limits while Redis is away.
    local: Arc<Local>,
    /// Recent aliases, by their forward keys, so that conversations stay put while Redis is away.
    aliases: Cache<Key, String>,
    waiting: Mutex<Waiting>,
    queued: Mutex<u64>,
    /// Gives slots back when they are dropped, which may be outside any runtime.
    runtime: Handle,
}

impl Watched {
    pub(crate) async fn open(options: &RedisOptions, settings: SharedSettings) -> Result<Self, OpenError> {
        let link = RedisConnection::new(options)?;
        link.resume(link.connect().await?);
        let (local, waiting, queued) = Default::default();
        let (aliases, runtime) = (Cache::new(CACHED_ALIASES), Handle::current());
        let redis = Arc::new(Redis { link, settings, local, aliases, waiting, queued, runtime });
        Ok(Self { watcher: tokio::spawn(Arc::clone(&redis).watch()), redis })
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.watcher.abort();
    }
}

impl Redis {
    pub(crate) fn health(&self) -> Health {
        let (buffered, dropped) = self.waiting.lock().counts();
        Health { fault: self.link.fault(), queued: *self.queued.lock(), buffered, dropped }
    }

    pub(crate) async fn flush(&self) -> Result<(), Unavailable> {
        if self.health().buffered == 0 {
            return Ok(());
        }
        self.drain(&*self.link.connections()?).await
    }

    async fn watch(self: Arc<Self>) {
        loop {
            tokio::time::sleep(WATCH).await;
            self.local.sweep(clock::now());
            self.link.report(self.check().await.err());
        }
    }

    async fn check(&self) -> Result<(), Unavailable> {
        if self.link.connections().is_err() {
            let connections = self.link.connect().await.map_err(Unavailable::because)?;
            // What waited is older than what calls will record next, so it goes first. A server
            // that is full refuses it, but must still be used, or the outbox could never empty.
            self.drain(&connections).await.ok();
            self.link.resume(connections);
        }
        let queued = self.link.run(Lane::Quick, &Script::Queued.call()).await?;
        *self.queued.lock() = queued;
        self.flush().await
    }
}
