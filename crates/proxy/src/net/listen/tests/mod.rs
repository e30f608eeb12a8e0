//! The listener against real sockets on loopback.

mod http1;
mod http2;
mod tls;

use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use gate_policy::Limits;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Body, Frame, Incoming};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Semaphore;

use super::*;
use crate::waiting::{eventually, soon};

const SHORT: Duration = Duration::from_millis(100);
const BIG: usize = 32 << 20;

/// Answers by path, and counts the bodies that are still held.
struct Mock {
    held: Arc<()>,
    waiting: AtomicUsize,
    gate: Semaphore,
    /// The bytes of `/endless` that were taken before any other task could run.
    burst: Arc<AtomicUsize>,
}

impl Handler for Mock {
    type Body = http_body_util::combinators::BoxBody<Bytes, std::convert::Infallible>;

    async fn handle(&self, mut request: Request<Incoming>, peer: Arc<Peer>) -> Response<Self::Body> {
        let held = Arc::clone(&self.held);
        let text = match request.uri().path() {
            "/big" => "x".repeat(BIG),
            "/endless" => return Response::new(endless(Arc::clone(&self.burst)).boxed()),
            "/who" => peer.certificate.as_ref().map_or("nobody".into(), |shown| shown.dns_names().concat()),
            "/wait" => {
                self.waiting.fetch_add(1, Ordering::SeqCst);
                drop(self.gate.acquire().await);
                "waited".into()
            }
            "/largest-piece" => {
                let mut largest = 0;
                while let Some(frame) = request.body_mut().frame().await {
                    largest = largest.max(frame.unwrap().into_data().unwrap().len());
                }
                largest.to_string()
            }
            "/login" => {
                peer.mark_authenticated();
                "hello".into()
            }
            _ => "hello".into(),
        };
        let mut body = Full::from(text).boxed();
        if request.uri().path() == "/trailers" {
            let trailers = [("grpc-status".parse().unwrap(), 0.into())].into_iter().collect();
            body = body.with_trailers(std::future::ready(Some(Ok(trailers)))).boxed();
        }
        Response::new(body.map_err(move |never| (never, &held).0).boxed())
    }
}

/// One byte after another. A test's runtime has one thread, so `burst` is set when the reader first pauses.
fn endless(burst: Arc<AtomicUsize>) -> impl Body<Data = Bytes, Error = std::convert::Infallible> {
    let taken = Arc::new(AtomicUsize::new(0));
    StreamBody::new(futures_util::stream::repeat_with(move || {
        if taken.fetch_add(1, Ordering::SeqCst) == 0 {
            let (taken, burst) = (Arc::clone(&taken), Arc::clone(&burst));
            tokio::spawn(async move { burst.store(taken.load(Ordering::SeqCst), Ordering::SeqCst) });
        }
        Ok(Frame::data(Bytes::from_static(b"x")))
    }))
}

struct Served {
    listener: Listener,
    mock: Arc<Mock>,
}

impl Served {
    fn plain(limits: Limits) -> Self {
        Self::new(Settings { limits, tls: None, balancers: Vec::new() })
    }

    fn new(settings: Settings) -> Self {
        let mock = Arc::new(Mock {
            held: Arc::default(),
            waiting: 0.into(),
            gate: Semaphore::new(0),
            burst: Arc::default(),
        });
        let socket = bind(([127, 0, 0, 1], 0).into()).unwrap();
        let workers = vec![Handle::current(); 2];
        let dropped = IntCounterVec::new(prometheus::Opts::new("dropped", "Dropped."), &["reason"]).unwrap();
        let listener = Listener::start(socket, settings, workers, Arc::clone(&mock), dropped);
        Self { listener: listener.unwrap(), mock }
    }

    async fn connect(&self) -> TcpStream {
        TcpStream::connect(self.listener.address()).await.unwrap()
    }

    async fn has_cut(&self, reason: CloseReason) {
        eventually(|| self.count_of(reason) > 0).await;
    }

    /// Sweeps with the clock `later` ahead, until one more connection is cut for `reason`.
    async fn cuts_after(&self, later: Duration, reason: CloseReason) {
        let before = self.count_of(reason);
        eventually(|| {
            self.sweep_after(later);
            self.count_of(reason) > before
        })
        .await;
    }

    fn sweep_after(&self, later: Duration) {
        self.listener.shared.enforce_timeouts(Instant::now() + later, SystemTime::now() + later);
    }

    fn count_of(&self, reason: CloseReason) -> u64 {
        self.listener.shared.dropped.with_label_values(&[reason.as_str()]).get()
    }

    async fn holds(&self, bodies: usize) {
        eventually(|| Arc::strong_count(&self.mock.held) == 1 + bodies).await;
    }

    async fn has_waiting(&self, requests: usize) {
        eventually(|| self.mock.waiting.load(Ordering::SeqCst) == requests).await;
    }
}

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nhost: a\r\n\r\n")
}

/// Sends `request` and returns the first of the answer, which is empty if the connection closed.
async fn ask(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), request: &str) -> String {
    let _ = stream.write_all(request.as_bytes()).await;
    let mut answer = Vec::with_capacity(4096);
    let _ = soon(stream.read_buf(&mut answer)).await;
    String::from_utf8(answer).unwrap()
}

async fn closes(stream: &mut (impl AsyncRead + Unpin)) {
    let _ = soon(tokio::io::copy(stream, &mut tokio::io::sink())).await;
}
