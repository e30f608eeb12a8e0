//! A port that serves HTTP/1.1 and HTTP/2, within every limit that applies before a call is read.
//!
//! A connection stays on one worker for life. No connection has a timer: it notes what it is
//! waiting for, and one sweep judges all of them a few times a second.

mod body;
mod connection;
mod link;
mod registry;
mod socket;
mod stream;
#[cfg(test)]
mod tests;
mod tls;

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use gate_identity::Certificate;
use gate_policy::Limits;
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use self::link::{CloseReason, ConnectionState};
use self::registry::Registry;
pub use self::tls::{Tls, TlsError};
use crate::telemetry::Telemetry;

const SWEEP_EVERY: Duration = Duration::from_millis(200);
/// The kernel lowers this to its own maximum.
const BACKLOG: u32 = 65_535;

/// What answers requests.
pub trait Handler: Send + Sync + 'static {
    /// The body of its answers. It is kept until nearly all of it has been sent.
    type Body: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + Unpin + 'static;

    /// Answers one request. The future is dropped if the client leaves.
    fn handle(
        &self,
        request: Request<Incoming>,
        peer: Arc<Peer>,
    ) -> impl Future<Output = Response<Self::Body>> + Send;
}

/// The other end of a connection.
pub struct Peer {
    /// Its address.
    pub address: SocketAddr,
    /// Its verified certificate, if it showed one.
    pub certificate: Option<Arc<Certificate>>,
    link: Option<Arc<ConnectionState>>,
}

impl Peer {
    /// A peer with no connection behind it.
    pub fn new(address: SocketAddr, certificate: Option<Arc<Certificate>>) -> Self {
        Self { address, certificate, link: None }
    }

    /// Frees the connection from the cap and the deadline on those that have shown no credential.
    pub fn mark_authenticated(&self) {
        if let Some(link) = &self.link {
            link.mark_authenticated();
        }
    }

    /// Tells the connection to close once its requests are answered.
    pub fn dismiss(&self) {
        if let Some(link) = &self.link {
            link.drain();
        }
    }
}

/// What a reload may change.
pub struct Settings {
    /// The limits. Times apply to open connections too, sizes to new ones.
    pub limits: Limits,
    /// TLS, or plain HTTP.
    pub tls: Option<Arc<Tls>>,
}

/// A port that is being served. Dropping it closes the port and every connection.
pub struct Listener {
    address: SocketAddr,
    shared: Arc<Shared>,
    accepting: JoinHandle<()>,
    sweeping: JoinHandle<()>,
}

struct Shared {
    settings: ArcSwap<Settings>,
    registry: Arc<Registry>,
    telemetry: Arc<Telemetry>,
}

impl Shared {
    fn count(&self, cut: CloseReason) {
        self.telemetry.metrics().connections_dropped.with_label_values(&[cut.as_str()]).inc();
    }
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
    pub fn start(
        socket: std::net::TcpListener,
        settings: Settings,
        workers: Vec<Handle>,
        handler: Arc<impl Handler>,
        telemetry: Arc<Telemetry>,
    ) -> io::Result<Self> {
        let first = workers.first().cloned().ok_or_else(|| io::Error::other("there are no workers"))?;
        let address = socket.local_addr()?;
        let registry = Arc::new(Registry::new(workers.len()));
        let shared = Arc::new(Shared { settings: ArcSwap::from_pointee(settings), registry, telemetry });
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
            self.shared.registry.visit(|link| {
                if link.chain().is_some_and(|chain| !tls.trusts(chain)) && link.close() {
                    self.shared.count(CloseReason::Revoked);
                }
            });
        }
    }

    /// Tells each open connection to close once its requests are answered. The port stays open.
    pub fn dismiss(&self) {
        self.shared.registry.visit(|link| _ = link.drain());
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
        self.shared.registry.visit(|link| _ = link.close());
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
        let Some(ticket) = shared.registry.admit(&shared.settings.load().limits, |cut| shared.count(cut))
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
        let settings = shared.settings.load_full();
        let now = (std::time::Instant::now(), std::time::SystemTime::now());
        shared.registry.visit(|link| {
            if let Some(cut) = link.enforce(&settings.limits, now) {
                shared.count(cut);
            }
        });
    }
}
