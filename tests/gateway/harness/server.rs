//! A small HTTP/1.1 and h2c server, which stands in for agents, issuers and webhooks.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::{fmt, io};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, JoinSet};

use super::*;

pub(super) type Outgoing = Response<BoxBody<Bytes, io::Error>>;

/// A request that a mock received.
#[derive(Clone, Debug)]
pub struct Seen {
    pub verb: String,
    /// The path and query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Seen {
    /// Every value of a header, joined. Empty if it is absent.
    pub fn header(&self, name: &str) -> String {
        header(&self.headers, name)
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {:?} {}", self.verb, self.target, self.headers, String::from_utf8_lossy(&self.body))
    }
}

pub(super) fn header(headers: &HeaderMap, name: &str) -> String {
    headers.get_all(name).iter().map(|value| value.to_str().unwrap()).collect::<Vec<_>>().join(", ")
}

/// A response, byte for byte.
#[derive(Clone)]
pub struct Raw {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Bytes,
    trailers: Option<HeaderMap>,
}

impl Raw {
    pub fn new(status: u16, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..Self::empty(status) }.header("content-type", content_type)
    }

    pub fn json(body: impl ToString) -> Self {
        Self::new(200, "application/json", body.to_string())
    }

    pub fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Bytes::new(), trailers: None }
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn trailer(mut self, name: &'static str, value: &str) -> Self {
        self.trailers.get_or_insert_default().insert(name, value.parse().unwrap());
        self
    }

    pub(super) fn into_response(self) -> Outgoing {
        let head = Response::builder().status(self.status);
        let head = self.headers.into_iter().fold(head, |head, (name, value)| head.header(name, value));
        let body = Full::new(self.body).map_err(|never| match never {});
        head.body(match self.trailers {
            None => body.boxed(),
            Some(trailers) => body.with_trailers(std::future::ready(Some(Ok(trailers)))).boxed(),
        })
        .unwrap()
    }
}

/// A body that is written while it is being sent.
pub(super) struct Piped(pub mpsc::Receiver<io::Result<Frame<Bytes>>>);

impl Body for Piped {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.0.poll_recv(cx)
    }
}

/// A listener that closes, with its connections, when dropped.
pub(super) struct Server {
    pub address: SocketAddr,
    accepting: JoinHandle<()>,
    open: Arc<()>,
}

impl Server {
    /// An error from `handle` cuts the connection.
    pub fn start<F>(address: &str, handle: impl Fn(Seen) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Outgoing>> + Send + 'static,
    {
        let listener = wait(TcpListener::bind(address)).unwrap();
        let address = listener.local_addr().unwrap();
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let handle = handle.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
                let target = head.uri.path_and_query().unwrap().to_string();
                handle(Seen { verb: head.method.to_string(), target, headers: head.headers, body }).await
            }
        });
        let open = Arc::new(());
        let counter = Arc::downgrade(&open);
        let accepting = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let (service, counted) = (service.clone(), counter.upgrade());
                connections.spawn(async move {
                    let _ = socket.set_nodelay(true);
                    let mut builder = Builder::new(TokioExecutor::new());
                    // Node and uvicorn close a connection that has been idle this long.
                    builder.http1().timer(TokioTimer::new()).header_read_timeout(Duration::from_secs(5));
                    let _ = builder.serve_connection(TokioIo::new(socket), service).await;
                    drop(counted);
                });
            }
        });
        Self { address, accepting, open }
    }

    pub fn connections(&self) -> usize {
        Arc::strong_count(&self.open) - 1
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.accepting.abort();
        let _ = wait(&mut self.accepting);
        eventually("connections to close", || self.connections() == 0);
    }
}

type Responder = Box<dyn Fn(&Seen) -> Raw + Send>;

/// A web server that records its requests, and answers 200 until told otherwise.
pub struct Site {
    server: Server,
    state: Arc<Mutex<(Vec<Seen>, Responder)>>,
}

impl Site {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new((Vec::new(), Box::new(|_: &Seen| Raw::empty(200)) as Responder)));
        let shared = state.clone();
        let server = Server::start("127.0.0.1:0", move |seen| {
            let (log, respond) = &mut *shared.lock().unwrap();
            let response = respond(&seen).into_response();
            log.push(seen);
            async { Ok(response) }
        });
        Self { server, state }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    pub fn port(&self) -> u16 {
        self.server.address.port()
    }

    /// Opens a second port, which takes TLS and leads to this site.
    pub fn behind_tls(&self, config: Arc<rustls::ServerConfig>) -> TlsPort {
        let (listener, site) = (wait(TcpListener::bind("127.0.0.1:0")).unwrap(), self.server.address);
        let port = listener.local_addr().unwrap().port();
        let accepting = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let handshake = tokio_rustls::TlsAcceptor::from(config.clone()).accept(socket);
                connections.spawn(async move {
                    let (mut outer, mut inner) = (handshake.await?, TcpStream::connect(site).await?);
                    tokio::io::copy_bidirectional(&mut outer, &mut inner).await
                });
            }
        });
        TlsPort { port, accepting }
    }

    pub fn answers(&self, respond: impl Fn(&Seen) -> Raw + Send + 'static) {
        self.state.lock().unwrap().1 = Box::new(respond);
    }

    /// Fails the next `times` requests with 503.
    pub fn fails(&self, times: usize) {
        let count = AtomicUsize::new(0);
        self.answers(move |_| {
            Raw::empty(if count.fetch_add(1, Ordering::Relaxed) < times { 503 } else { 200 })
        });
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.state.lock().unwrap().0.clone()
    }

    /// Waits for `count` requests to `path`.
    #[track_caller]
    pub fn awaits(&self, path: &str, count: usize) -> Vec<Seen> {
        found(path, || {
            let seen: Vec<_> = self.seen().into_iter().filter(|seen| seen.target == path).collect();
            (seen.len() >= count).then_some(seen)
        })
    }
}

/// A port that closes, with its connections, when dropped.
pub struct TlsPort {
    pub port: u16,
    accepting: JoinHandle<()>,
}

impl Drop for TlsPort {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}
