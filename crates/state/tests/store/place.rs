//! Where a test's store lives.

use std::time::Duration;

use gate_state::{Settings, Store, TimeShift};
use tempfile::TempDir;

pub(crate) struct Place {
    kind: Kind,
    /// Moves the time of every store that is opened here.
    pub(crate) time: TimeShift,
}

enum Kind {
    Folder(TempDir),
    #[cfg(feature = "redis-tests")]
    Redis(Box<crate::redis::Server>),
}

impl Place {
    pub(crate) fn folder() -> Self {
        Self { kind: Kind::Folder(tempfile::tempdir().unwrap()), time: TimeShift::default() }
    }

    #[cfg(feature = "redis-tests")]
    pub(crate) async fn redis() -> Self {
        Self {
            kind: Kind::Redis(Box::new(crate::redis::Server::start(&[]).await)),
            time: TimeShift::default(),
        }
    }

    pub(crate) async fn open(&self) -> Store {
        self.open_with(Settings::default()).await
    }

    /// Lets time pass, and has `store` do what it would have done meanwhile.
    pub(crate) async fn pass(&self, store: &Store, time: Duration) {
        self.time.pass(time);
        store.maintain().await.unwrap();
    }

    pub(crate) async fn open_with(&self, settings: Settings) -> Store {
        let time = self.time.clone();
        match &self.kind {
            Kind::Folder(folder) => Store::embedded_with_time(folder.path(), settings, time).unwrap(),
            #[cfg(feature = "redis-tests")]
            Kind::Redis(server) => Store::redis_with_time(server.options(), settings, time).await.unwrap(),
        }
    }
}

/// Waits for something that time or another process brings about.
pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..1_200 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("it never came about");
}
