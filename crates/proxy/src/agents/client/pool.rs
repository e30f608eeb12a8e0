//! Each thread's connections to agents. A socket stays with the runtime that opened it, so a call
//! never wakes another thread.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::{http1, http2};

/// Node and uvicorn close a connection after 5 s of silence. A request that crosses that close may
/// or may not have arrived, so we let go well before.
const IDLE_LIMIT: Duration = Duration::from_secs(2);

thread_local! {
    // The lock is only shared with this pool's own sweeper, so nothing ever waits on it.
    static POOL: Arc<Mutex<Pool>> = Arc::default();
}

#[derive(Default)]
struct Pool {
    /// By target, the most recently used last.
    idle: HashMap<u64, Vec<(Box<http1::Connection>, Instant)>>,
    /// By target, the oldest first, so that spare ones fall idle.
    shared: HashMap<u64, Vec<(http2::Connection, Instant)>>,
    sweeper: Option<JoinHandle<()>>,
}

/// Takes the HTTP/1.1 connection to `target` that was used last.
pub(super) fn take(target: u64) -> Option<Box<http1::Connection>> {
    let (connection, since) = POOL.with(|pool| pool.lock().idle.get_mut(&target)?.pop())?;
    (since.elapsed() < IDLE_LIMIT).then_some(connection)
}

/// Keeps an HTTP/1.1 connection that is ready for another request.
pub(super) fn put(target: u64, connection: Box<http1::Connection>) {
    add(|pool| pool.idle.entry(target).or_default().push((connection, Instant::now())));
}

/// Reserves a stream on an HTTP/2 connection to `target` that has room.
pub(super) fn reserve(target: u64) -> Option<http2::Connection> {
    POOL.with(|pool| {
        let mut pool = pool.lock();
        let connections = pool.shared.get_mut(&target)?;
        connections.retain_mut(|(connection, _)| connection.is_open());
        let (connection, used) = connections.iter_mut().find(|(connection, _)| connection.has_room())?;
        *used = Instant::now();
        Some(connection.clone())
    })
}

/// Offers an HTTP/2 connection to other calls.
pub(super) fn share(target: u64, connection: http2::Connection) {
    add(|pool| pool.shared.entry(target).or_default().push((connection, Instant::now())));
}

fn add(insert: impl FnOnce(&mut Pool)) {
    POOL.with(|shared| {
        let mut pool = shared.lock();
        insert(&mut pool);
        if pool.sweeper.as_ref().is_none_or(JoinHandle::is_finished) {
            pool.sweeper = Some(tokio::spawn(sweep(shared.clone())));
        }
    });
}

/// Closes idle connections until none is left.
async fn sweep(pool: Arc<Mutex<Pool>>) {
    loop {
        tokio::time::sleep(IDLE_LIMIT / 4).await;
        let mut pool = pool.lock();
        let now = Instant::now();
        pool.idle.retain(|_, connections| {
            connections.retain(|(_, since)| now - *since < IDLE_LIMIT);
            !connections.is_empty()
        });
        pool.shared.retain(|_, connections| {
            connections.retain(|(connection, used)| connection.streams() > 0 || now - *used < IDLE_LIMIT);
            !connections.is_empty()
        });
        if pool.idle.is_empty() && pool.shared.is_empty() {
            pool.sweeper = None;
            return;
        }
    }
}
