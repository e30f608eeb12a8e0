//! HTTP responses, in the caller's own binding. Of an agent's words they take only what is [`Checked`].

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use gate_protocol::sse::KEEP_ALIVE;
use gate_protocol::{A2aError, Binding, Refusal, ReplyFormat, write_grpc_status};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use hyper::body::{Frame, SizeHint};
use url::form_urlencoded;

use super::reply::{Checked, ReplyError, StreamEnd};
use crate::gateway::snapshot::Snapshot;
use crate::headers::{EVENT_STREAM, GRPC, JSON};
use crate::net::budget::Lease;
use crate::net::offload::Movable;
use crate::telemetry::Record;

const KEYS_PATH: &str = "/.well-known/jwks.json";
const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");

/// The body of any response: some bytes, and then whatever follows them.
#[derive(Default)]
pub struct Body {
    data: Bytes,
    /// Works out the rest of a stream.
    rest: Option<Movable<Body>>,
    trailers: Option<Box<HeaderMap>>,
    /// Keeps the call's slot and memory until the bytes have left.
    _lease: Option<Lease>,
}

impl Body {
    pub(super) fn new(data: impl Into<Bytes>) -> Self {
        Self { data: data.into(), ..Self::default() }
    }

    /// The same bytes, and then those of `rest`.
    pub(crate) fn followed_by(self, rest: Movable<Self>) -> Self {
        Self { rest: Some(rest), ..self }
    }

    /// Keeps as much of `lease` as these bytes take, until they have left.
    pub(super) fn holding(self, mut lease: Lease) -> Self {
        lease.shrink_to(self.data.len());
        Self { _lease: Some(lease), ..self }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        while self.data.is_empty() {
            let Some(rest) = &mut self.rest else {
                return Poll::Ready(self.trailers.take().map(|trailers| Ok(Frame::trailers(*trailers))));
            };
            *self = ready!(Pin::new(rest).poll(cx)).unwrap_or_default();
        }
        Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.data)))))
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty() && self.rest.is_none() && self.trailers.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match (&self.rest, &self.trailers) {
            (None, None) => SizeHint::with_exact(self.data.len() as u64),
            _ => SizeHint::new(),
        }
    }
}

/// The one answer to a call.
pub fn result(format: &ReplyFormat, answer: Checked) -> Result<Response<Body>, Refusal> {
    let body = Body::new(format.reply_body(answer.into_json())?);
    let mut response = match format.dialect.binding {
        Binding::Grpc => typed(StatusCode::OK, GRPC, Body { trailers: Some(grpc_trailers(None)), ..body }),
        Binding::JsonRpc | Binding::Rest => typed(StatusCode::OK, JSON, body),
    };
    if format.dialect.binding == Binding::Rest {
        // A GET that carries an API key or a certificate would otherwise be open to shared caches.
        response.headers_mut().insert(CACHE_CONTROL, NO_STORE);
    }
    Ok(response)
}

/// An error that ends a call before any event.
pub(crate) fn error(format: &ReplyFormat, error: &ReplyError) -> Response<Body> {
    let on_the_wire = error.on_the_wire();
    let mut response = if format.dialect.binding == Binding::Grpc {
        let mut response = typed(StatusCode::OK, GRPC, Body::default());
        write_grpc_status(Some(&on_the_wire), response.headers_mut());
        response
    } else {
        let written = format.error(&on_the_wire);
        typed(written.status, if written.is_stream { EVENT_STREAM } else { JSON }, Body::new(written.body))
    };
    match error {
        ReplyError::Agent(error) => response.headers_mut().extend(error.headers().clone()),
        ReplyError::Refused(Refusal { retry_after: Some(wait), .. }) => {
            response.headers_mut().insert(RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).max(1).into());
        }
        ReplyError::Refused(_) => {}
    }
    response
}

/// The start of a stream.
pub(crate) fn stream(format: &ReplyFormat, body: Body) -> Response<Body> {
    if format.dialect.binding == Binding::Grpc {
        return typed(StatusCode::OK, GRPC, body);
    }
    let mut response = typed(StatusCode::OK, EVENT_STREAM, body);
    let unbuffered = (HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no"));
    response.headers_mut().extend([(CACHE_CONTROL, NO_STORE), unbuffered]);
    response
}

/// Some events of a stream.
pub(crate) fn events(format: &ReplyFormat, events: &[Checked]) -> Result<Body, Refusal> {
    frame_events(format, events).map(Body::new)
}

/// The last bytes of a stream. If it ends in an error, that goes into `record`.
pub(crate) fn end_of_stream(end: StreamEnd, record: &mut Record) -> Body {
    let StreamEnd { format, events, mut error, lease } = end;
    let body = last_events(&format, &events, error.as_ref())
        .or_else(|refusal| last_events(&format, &[], Some(error.insert(refusal.into()))));
    error.into_iter().for_each(|error| error.audit(record));
    body.unwrap_or_default().holding(lease)
}

/// `events`, and then `error` if there is one, with nothing to follow.
pub(super) fn last_events(
    format: &ReplyFormat,
    events: &[Checked],
    error: Option<&ReplyError>,
) -> Result<Body, Refusal> {
    let (mut data, error) = (frame_events(format, events)?, error.map(ReplyError::on_the_wire));
    let trailers = (format.dialect.binding == Binding::Grpc).then(|| grpc_trailers(error.as_ref()));
    if let (None, Some(error)) = (&trailers, &error) {
        format.write_error_event(error, &mut data);
    }
    Ok(Body { trailers, ..Body::new(data) })
}

fn frame_events(format: &ReplyFormat, events: &[Checked]) -> Result<Vec<u8>, Refusal> {
    let framing = "data: \n\n".len();
    let mut data = Vec::with_capacity(events.iter().map(|event| event.json().len() + framing).sum());
    for event in events {
        if let Some(id) = event.event_id() {
            data.extend_from_slice(format!("id: {id}\n").as_bytes());
        }
        format.write_event(&mut data, event.json())?;
    }
    Ok(data)
}

/// What keeps a quiet stream open. gRPC has no comments, and HTTP/2 has its own pings.
pub(crate) fn keep_alive(format: &ReplyFormat) -> Body {
    if format.dialect.binding == Binding::Grpc { Body::default() } else { Body::new(KEEP_ALIVE) }
}

/// The gateway's public keys or its OAuth metadata, if that is asked for, with its name in the audit log.
pub(crate) fn public_document(snapshot: &Snapshot, head: &Parts) -> Option<(&'static str, Response<Body>)> {
    let (name, json) = match snapshot.policy.listen.local_path(head.uri.path()) {
        _ if head.method != Method::GET => return None,
        KEYS_PATH => ("jwks", snapshot.signing.jwks().to_owned()),
        _ => ("resource_metadata", snapshot.authenticator.metadata(head)?),
    };
    let mut response = typed(StatusCode::OK, JSON, Body::new(json));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("public, max-age=60"));
    Some((name, response))
}

/// Before it accepts a webhook, a 0.1 agent asks it to repeat a token. This is the answer, if the request is that.
pub(crate) fn webhook_challenge(head: &Parts) -> Option<Response<Body>> {
    let mut pairs = form_urlencoded::parse(head.uri.query()?.as_bytes());
    let (_, token) = pairs.find(|(key, _)| head.method == Method::GET && key == "validationToken")?;
    let text = HeaderValue::from_static("text/plain; charset=utf-8");
    let mut response = typed(StatusCode::OK, text, Body::new(token.into_owned()));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Some(response)
}

/// The answer to `grpc.health.v1.Health/Check`.
pub(crate) fn grpc_health(serving: bool) -> Response<Body> {
    // A frame of two bytes, which sets field 1 to SERVING or NOT_SERVING.
    let frame = vec![0, 0, 0, 0, 2, 1 << 3, if serving { 1 } else { 2 }];
    typed(StatusCode::OK, GRPC, Body { trailers: Some(grpc_trailers(None)), ..Body::new(frame) })
}

pub(crate) fn empty(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::default());
    *response.status_mut() = status;
    response
}

fn typed(status: StatusCode, content_type: HeaderValue, body: Body) -> Response<Body> {
    let mut response = empty(status).map(|_| body);
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

fn grpc_trailers(error: Option<&A2aError>) -> Box<HeaderMap> {
    let mut trailers = Box::default();
    write_grpc_status(error, &mut trailers);
    trailers
}
