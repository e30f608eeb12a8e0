//! A port that serves HTTP/1.1 and HTTP/2, within every limit that applies before a call is read.
//!
//! A connection stays on one worker for life. No connection has a timer: it notes what it is
//! waiting for, and one sweep checks all of them a few times a second.

mod body;
mod connection;
mod handler;
mod proxy_protocol;
mod registry;
mod shared;
mod socket;
mod state;
mod stream;
#[cfg(test)]
mod tests;
mod tls;
mod upload;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use arc_swap::ArcSwap;
use prometheus::IntCounterVec;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

pub use self::handler::{Handler, Peer};
use self::registry::Registry;
pub use self::shared::Settings;
use self::shared::Shared;
use self::state::CloseReason;
pub use self::tls::{ServerTlsError, Tls};
pub(crate) use self::upload::Upload;

const SWEEP_EVERY: Duration = Duration::from_millis(200);
/// The kernel lowers this to its own maximum.
const BACKLOG: u32 = 65_535;

/// A port that is being served. Dropping it closes the port and every connection.
pub struct Listener {
    address: SocketAddr,
    shared: Arc<Shared>,
    accepting: JoinHandle<()>,
    sweeping: JoinHandle<()>,
}

/// Binds a port, so that a clash shows before anything else starts. It must be called on a runtime.
pub fn bind(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)?.into_std()
}

impl Listener {
    /// Serves `socket` on `workers`, of which the first also accepts. The sweep runs on the current runtime.
    /// `dropped` counts, by reason, the connections and requests that are refused or cut.
    pub fn start(
        socket: std::net::TcpListener,
        settings: Settings,
        workers: Vec<Handle>,
        handler: Arc<impl Handler>,
        dropped: IntCounterVec,
    ) -> io::Result<Self> {
        let first = workers.first().cloned().ok_or_else(|| io::Error::other("there are no workers"))?;
        let address = socket.local_addr()?;
        let registry = Arc::new(Registry::new(workers.len()));
        let shared = Arc::new(Shared { settings: ArcSwap::from_pointee(settings), registry, dropped });
        let socket = {
            let _on_first = first.enter();
            TcpListener::from_std(socket)?
        };
        let accepting = first.spawn(accept(socket, Arc::clone(&shared), workers, handler));
        Ok(Self { address, accepting, sweeping: tokio::spawn(sweep(Arc::clone(&shared))), shared })
    }

    /// The address that is bound, with the real port if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The number of open connections.
    pub fn connections(&self) -> usize {
        self.shared.registry.len()
    }

    /// The TLS in use.
    pub fn tls(&self) -> Option<Arc<Tls>> {
        self.shared.settings.load().tls.clone()
    }

    /// Applies new settings, and closes connections whose certificates they no longer trust.
    pub fn configure(&self, settings: Settings) {
        let tls = settings.tls.clone();
        let before = self.shared.settings.swap(Arc::new(settings));
        if let (Some(tls), Some(before)) = (tls, &before.tls)
            && !tls.trusts_as(before)
        {
            self.shared.registry.visit(|state| {
                if state.chain().is_some_and(|chain| !tls.trusts(chain)) && state.close() {
                    self.shared.count(CloseReason::Revoked);
                }
            });
        }
    }

    /// Tells each open connection to close once its requests are answered. The port stays open.
    pub fn dismiss(&self) {
        self.shared.registry.visit(|state| _ = state.drain());
    }

    /// Closes the port, and tells each connection to close once its requests are answered.
    pub fn drain(&self) {
        self.accepting.abort();
        self.shared.registry.drain();
    }

    /// Waits until no connection is open.
    pub async fn drained(&self) {
        while self.connections() > 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.drain();
        self.sweeping.abort();
        self.shared.registry.visit(|state| _ = state.close());
    }
}

async fn accept(socket: TcpListener, shared: Arc<Shared>, workers: Vec<Handle>, handler: Arc<impl Handler>) {
    let mut failing = false;
    loop {
        let (stream, address) = match socket.accept().await {
            Ok(accepted) => accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(error) => {
                // Most likely there are no descriptors left, and only time can free some.
                if !std::mem::replace(&mut failing, true) {
                    tracing::error!("cannot accept connections: {error}");
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        failing = false;
        let Some(ticket) =
            shared.registry.admit(&shared.settings.load().limits, |reason| shared.count(reason))
        else {
            continue;
        };
        let (worker, shared, handler) = (ticket.worker(), Arc::clone(&shared), Arc::clone(&handler));
        if worker == 0 {
            tokio::spawn(connection::serve(stream, address, ticket, shared, handler));
        } else if let (Some(worker), Ok(stream)) = (workers.get(worker), stream.into_std()) {
            // A socket wakes the runtime that it was registered on, so it moves there.
            let _on_worker = worker.enter();
            if let Ok(stream) = TcpStream::from_std(stream) {
                worker.spawn(connection::serve(stream, address, ticket, shared, handler));
            }
        }
    }
}

async fn sweep(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        shared.enforce_timeouts(Instant::now(), SystemTime::now());
    }
}
