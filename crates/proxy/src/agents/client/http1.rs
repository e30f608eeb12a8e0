//! HTTP/1.1 to agents.
//!
//! A connection has no task of its own. The call that holds it drives it, first from the request's
//! future and then from the reply's body, so dropping either one closes the socket.
//!
//! The benchmark's small call costs 28.6 µs of CPU this way, and 30.3 µs (6% more) with one hyper-util
//! client for each worker.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};

use bytes::Bytes;
use gate_protocol::Refusal;
use http::Response;
use http::header::HOST;
use http_body_util::Full;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;

use super::pool::{MAX_IDLE, Pool};
use super::target::{AgentRequest, Failure, Stream, Target};

/// hyper panics if its buffer is set any smaller.
const MIN_BUFFER: usize = 8192;

thread_local! {
    static IDLE: Pool<Box<Connection>> = Pool::new(|_| false);
}

/// Sends on an idle connection if there is one, or else on a new one.
pub(super) async fn send(target: &Target, mut request: AgentRequest) -> Result<Response<Http1Body>, Failure> {
    request.headers_mut().insert(HOST, target.host_header.clone());
    while let Some(connection) = take_idle(target.id) {
        match connection.exchange(request, Some(target.id)).await {
            // The agent closed it while it was idle.
            Err(Failure { unsent: Some(unsent), .. }) => request = unsent,
            outcome => return outcome,
        }
    }
    // Boxed, so that the state of a TLS handshake does not enlarge every call's future.
    Box::pin(send_on_new(target, request, Some(target.id))).await
}

pub(super) async fn prepare(target: &Target) -> Result<(), Refusal> {
    let open = std::iter::from_fn(|| take_idle(target.id)).find_map(|mut connection| {
        let _ = connection.drive(&Context::from_waker(Waker::noop()), |_| Poll::Ready(()));
        connection.driver.is_some().then_some(connection)
    });
    let open = if let Some(open) = open { open } else { Connection::open(target).await? };
    IDLE.with(|pool| pool.add(target.id, open));
    Ok(())
}

/// Sends on a new connection, which is closed afterwards.
pub(super) async fn probe(
    target: &Target,
    mut request: AgentRequest,
) -> Result<Response<Http1Body>, Failure> {
    request.headers_mut().insert(HOST, target.host_header.clone());
    send_on_new(target, request, None).await
}

/// Takes the connection to `target` that was used last.
fn take_idle(target: u64) -> Option<Box<Connection>> {
    IDLE.with(|pool| {
        pool.find(target, |idle| idle.pop().filter(|(_, used)| used.elapsed() < MAX_IDLE).map(|it| it.0))
    })
}

async fn send_on_new(
    target: &Target,
    request: AgentRequest,
    pool: Option<u64>,
) -> Result<Response<Http1Body>, Failure> {
    match Connection::open(target).await {
        Ok(connection) => connection.exchange(request, pool).await,
        Err(refusal) => Err(Failure::unsent(refusal, request)),
    }
}

struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// Gone once the connection has ended.
    driver: Option<http1::Connection<TokioIo<Stream>, Full<Bytes>>>,
    filter: Arc<WakeFilter>,
    /// Wakes `filter`.
    waker: Waker,
}

impl Connection {
    async fn open(target: &Target) -> Result<Box<Self>, Refusal> {
        let limits = &target.limits;
        let mut builder = http1::Builder::new();
        builder.max_buf_size(limits.connection_buffer.max(limits.header_size).max(MIN_BUFFER));
        builder.max_header_size(limits.header_size).max_headers(limits.header_count);
        let (sender, driver) = target.connect(|stream| builder.handshake(TokioIo::new(stream))).await?;
        let filter = Arc::<WakeFilter>::default();
        Ok(Box::new(Self { sender, driver: Some(driver), waker: filter.clone().into(), filter }))
    }

    async fn exchange(
        mut self: Box<Self>,
        request: AgentRequest,
        pool: Option<u64>,
    ) -> Result<Response<Http1Body>, Failure> {
        let mut reply = pin!(self.sender.try_send_request(*request));
        match poll_fn(|cx| self.drive(cx, |cx| reply.as_mut().poll(cx))).await {
            Ok(response) => Ok(response.map(|body| {
                let mut reply = Http1Body { body, connection: Some(self), pool };
                if reply.body.is_end_stream() {
                    reply.release();
                }
                reply
            })),
            Err(mut error) => Err(match error.take_message() {
                Some(request) => Failure::unsent(Failure::lost(error.error()).refusal, Box::new(request)),
                None => Failure::lost(error.error()),
            }),
        }
    }

    /// Lets hyper do its I/O, then polls for what that should have produced.
    fn drive<T>(&mut self, cx: &Context<'_>, outcome: impl FnOnce(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
        *self.filter.0.lock() = Waiting::Nobody;
        let mut filtered = Context::from_waker(&self.waker);
        // An error reaches the call through its reply or its body.
        self.driver.take_if(|driver| Pin::new(driver).poll(&mut filtered).is_ready());
        let outcome = outcome(&mut filtered);
        if outcome.is_pending() {
            self.filter.wait(cx.waker());
        }
        outcome
    }
}

/// hyper passes requests and replies over channels that wake their other end. Here both ends are in
/// one task, so this forwards a wake-up only while a call is really waiting.
#[derive(Default)]
struct WakeFilter(Mutex<Waiting>);

#[derive(Default)]
enum Waiting {
    #[default]
    Nobody,
    Woken,
    Call(Waker),
}

impl WakeFilter {
    fn wait(&self, call: &Waker) {
        let mut waiting = self.0.lock();
        match *waiting {
            Waiting::Woken => call.wake_by_ref(),
            Waiting::Nobody | Waiting::Call(_) => *waiting = Waiting::Call(call.clone()),
        }
    }
}

impl Wake for WakeFilter {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let waiting = std::mem::replace(&mut *self.0.lock(), Waiting::Woken);
        if let Waiting::Call(call) = waiting {
            call.wake();
        }
    }
}

/// The body of a reply, with the connection that it arrives on.
pub(super) struct Http1Body {
    body: Incoming,
    connection: Option<Box<Connection>>,
    /// The target whose pool the connection returns to.
    pool: Option<u64>,
}

impl Http1Body {
    pub(super) fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let mut body = Pin::new(&mut self.body);
        let Some(connection) = &mut self.connection else { return body.poll_frame(cx) };
        // A small body has already arrived with its headers.
        let frame = match body.as_mut().poll_frame(&mut Context::from_waker(&connection.waker)) {
            Poll::Ready(frame) => frame,
            Poll::Pending => ready!(connection.drive(cx, |cx| body.poll_frame(cx))),
        };
        if frame.is_none() || self.body.is_end_stream() {
            self.release();
        }
        Poll::Ready(frame)
    }

    pub(super) fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    pub(super) fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }

    fn release(&mut self) {
        let (Some(mut connection), Some(target)) = (self.connection.take(), self.pool) else { return };
        if !connection.sender.is_ready() {
            // hyper may have stopped just short of noticing that the exchange is over.
            let _ = connection.drive(&Context::from_waker(Waker::noop()), |_| Poll::Ready(()));
        }
        if connection.driver.is_some() && connection.sender.is_ready() {
            IDLE.with(|pool| pool.add(target, connection));
        }
    }
}
