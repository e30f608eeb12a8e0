//! HTTP/2 to agents, for gRPC. This uses h2 itself, to open another connection when one has all the streams
//! that the agent allows.

use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use gate_protocol::{Reason, Refusal};
use h2::client::SendRequest;
use h2::{Ping, RecvStream};
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::body::Frame;
use tokio::time::Instant;

use super::pool::Pool;
use super::target::{AgentRequest, Failure, Target};

/// What an agent may send ahead of a slow caller. It lies outside the memory budget, so it is small.
const MAX_STREAM_WINDOW: usize = 256 << 10;

/// The largest window that RFC 9113 allows. Callers share a connection, so only the windows of
/// their own streams may hold them up.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;

thread_local! {
    static SHARED: Pool<Connection> = Pool::new(|connection| connection.streams() > 0);
}

/// Sends on a connection that has room for a stream, or else on a new one.
pub(super) async fn send(target: &Target, request: AgentRequest) -> Result<Response<Http2Body>, Failure> {
    let mut connection = match reserve(target.id) {
        Some(connection) => connection,
        None => match Box::pin(open_shared(target)).await {
            Ok(connection) => connection,
            Err(refusal) => return Err(Failure::unsent(refusal, request)),
        },
    };
    let (mut head, body) = request.into_parts();
    let mut uri = head.uri.into_parts();
    (uri.scheme, uri.authority) = (Some(target.scheme.clone()), Some(target.authority.clone()));
    head.uri = Uri::from_parts(uri).map_err(Failure::lost)?;
    head.version = http::Version::HTTP_2;
    let Ok(body) = body.collect().await;

    let (reply, mut stream) =
        connection.sender.send_request(Request::from_parts(head, ()), false).map_err(Failure::lost)?;
    stream.send_data(body.to_bytes(), true).map_err(Failure::lost)?;
    let response = reply.await.map_err(Failure::lost)?;
    if response.headers().len() > target.limits.header_count {
        return Err(Failure::lost("too many headers"));
    }
    Ok(response.map(|body| Http2Body { body, _connection: connection }))
}

pub(super) async fn prepare(target: &Target) -> Result<(), Refusal> {
    match reserve(target.id) {
        Some(_) => Ok(()),
        None => open_shared(target).await.map(drop),
    }
}

/// Opens a connection, waits for the answer to a ping, and closes it.
pub(crate) async fn ping(target: &Target) -> Result<(), Refusal> {
    Connection::open(target).await.map(drop)
}

/// Reserves a stream on the oldest connection that has room, so that spare ones fall idle.
fn reserve(target: u64) -> Option<Connection> {
    SHARED.with(|pool| {
        pool.find(target, |connections| {
            connections.retain_mut(|(connection, _)| connection.is_open());
            let (connection, used) = connections.iter_mut().find(|(connection, _)| connection.has_room())?;
            *used = Instant::now();
            Some(connection.clone())
        })
    })
}

async fn open_shared(target: &Target) -> Result<Connection, Refusal> {
    let connection = Connection::open(target).await?;
    SHARED.with(|pool| pool.add(target.id, connection.clone()));
    Ok(connection)
}

/// A handle on a connection. The pool has one, and each stream has another.
#[derive(Clone)]
struct Connection {
    sender: SendRequest<Bytes>,
    /// Our own limit on streams. The count of references is the count of handles.
    limit: Arc<usize>,
}

impl Connection {
    async fn open(target: &Target) -> Result<Self, Refusal> {
        let limits = &target.limits;
        let narrow = |size: usize| u32::try_from(size).unwrap_or(u32::MAX);
        let mut builder = h2::client::Builder::new();
        builder
            .initial_window_size(narrow(limits.http2_stream_window.min(MAX_STREAM_WINDOW)))
            .initial_connection_window_size(CONNECTION_WINDOW)
            // h2 refuses a list of exactly the size that it is given.
            .max_header_list_size(narrow(limits.header_size.saturating_add(1)))
            .enable_push(false);
        let handshake = |stream| async move {
            let (sender, mut driver) = builder.handshake(stream).await?;
            // The agent's settings, with its limit on streams, come before its answer to a ping.
            if let Some(mut pings) = driver.ping_pong() {
                tokio::select! {
                    pong = pings.ping(Ping::opaque()) => pong.map(|_| ())?,
                    ended = &mut driver => ended?,
                }
            }
            Ok::<_, h2::Error>((sender, driver))
        };
        let (sender, driver) = target.connect(handshake).await?;
        let mut connection = Self { sender, limit: Arc::new(limits.http2_streams) };
        if !connection.is_open() {
            return Err(Reason::AgentUnreachable.because("the agent closed a new HTTP/2 connection"));
        }
        // It ends when the last handle is dropped.
        tokio::spawn(driver);
        Ok(connection)
    }

    /// False once the connection has failed or the agent has sent GOAWAY.
    fn is_open(&mut self) -> bool {
        !matches!(self.sender.poll_ready(&mut Context::from_waker(Waker::noop())), Poll::Ready(Err(_)))
    }

    /// The streams in use, as the pool's handle sees them.
    fn streams(&self) -> usize {
        Arc::strong_count(&self.limit) - 1
    }

    fn has_room(&self) -> bool {
        self.streams() < self.sender.current_max_send_streams().min(*self.limit)
    }
}

/// The body of a reply. Dropping it early resets the stream.
pub(super) struct Http2Body {
    body: RecvStream,
    _connection: Connection,
}

impl Http2Body {
    pub(super) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        let Some(data) = ready!(self.body.poll_data(cx)?) else {
            return self
                .body
                .poll_trailers(cx)
                .map(|trailers| Some(trailers.transpose()?.map(Frame::trailers)));
        };
        self.body.flow_control().release_capacity(data.len())?;
        Poll::Ready(Some(Ok(Frame::data(data))))
    }

    pub(super) fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
