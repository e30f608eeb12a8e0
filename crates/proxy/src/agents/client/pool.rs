//! One thread's connections to agents. A socket stays with the runtime that opened it, so a call
//! never wakes another thread.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::Instant;

/// Node and uvicorn close a connection after 5 s of silence. A request that crosses that close may
/// or may not have arrived, so we let go well before.
pub(super) const MAX_IDLE: Duration = Duration::from_secs(2);

/// Connections of one kind. The lock is only shared with the pool's own sweeper, so nothing waits on it.
pub(super) struct Pool<C>(Arc<Mutex<Inner<C>>>);

struct Inner<C> {
    /// By target, in the order that they were added, each with the time of its last use.
    connections: HashMap<u64, Vec<(C, Instant)>>,
    /// Whether a connection carries a call now, however long ago that began.
    is_busy: fn(&C) -> bool,
    sweeper: Option<JoinHandle<()>>,
}

impl<C: Send + 'static> Pool<C> {
    pub(super) fn new(is_busy: fn(&C) -> bool) -> Self {
        Self(Arc::new(Mutex::new(Inner { connections: HashMap::default(), is_busy, sweeper: None })))
    }

    /// Lets `choose` take or share one of the connections to `target`.
    pub(super) fn find(
        &self,
        target: u64,
        choose: impl FnOnce(&mut Vec<(C, Instant)>) -> Option<C>,
    ) -> Option<C> {
        choose(self.0.lock().connections.get_mut(&target)?)
    }

    pub(super) fn add(&self, target: u64, connection: C) {
        let mut pool = self.0.lock();
        pool.connections.entry(target).or_default().push((connection, Instant::now()));
        if pool.sweeper.as_ref().is_none_or(JoinHandle::is_finished) {
            pool.sweeper = Some(tokio::spawn(sweep(self.0.clone())));
        }
    }
}

/// Closes idle connections until none is left.
async fn sweep<C>(pool: Arc<Mutex<Inner<C>>>) {
    loop {
        tokio::time::sleep(MAX_IDLE / 4).await;
        let (Inner { connections, is_busy, sweeper }, now) = (&mut *pool.lock(), Instant::now());
        connections.retain(|_, connections| {
            connections.retain(|(connection, used)| is_busy(connection) || now - *used < MAX_IDLE);
            !connections.is_empty()
        });
        if connections.is_empty() {
            *sweeper = None;
            return;
        }
    }
}
