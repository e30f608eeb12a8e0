//! HTTP responses, in the caller's own binding.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use gate_protocol::{A2aError, Binding, Refusal, ReplyFormat, write_grpc_status};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use hyper::body::{Frame, SizeHint};

use crate::net::budget::Lease;
use crate::net::offload::Carried;

pub(crate) const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");
pub(crate) const A2A_JSON: HeaderValue = HeaderValue::from_static("application/a2a+json");
pub(crate) const EVENT_STREAM: HeaderValue = HeaderValue::from_static("text/event-stream");
pub(crate) const GRPC: HeaderValue = HeaderValue::from_static("application/grpc");

/// The body of any answer: some bytes, and then whatever follows them.
#[derive(Default)]
pub struct Body {
    pub(crate) data: Bytes,
    /// Works out the rest of a stream.
    pub(crate) rest: Option<Carried<Body>>,
    pub(crate) trailers: Option<Box<HeaderMap>>,
    /// Keeps the call's slot and memory until the bytes have left.
    pub(crate) lease: Option<Lease>,
}

impl From<Bytes> for Body {
    fn from(data: Bytes) -> Self {
        Self { data, ..Self::default() }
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

pub(crate) fn empty(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::default());
    *response.status_mut() = status;
    response
}

pub(crate) fn typed(status: StatusCode, content_type: HeaderValue, body: Body) -> Response<Body> {
    let mut response = empty(status).map(|_| body);
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

pub(crate) fn json(status: StatusCode, json: impl Into<Bytes>) -> Response<Body> {
    typed(status, JSON, json.into().into())
}

pub(crate) fn stopping() -> Response<Body> {
    empty(StatusCode::SERVICE_UNAVAILABLE)
}

/// A whole answer that has been checked.
pub(crate) fn result(
    form: &ReplyFormat,
    status: StatusCode,
    answer: Vec<u8>,
) -> Result<Response<Body>, Refusal> {
    let data = Bytes::from(form.reply_body(answer)?);
    let mut response = match form.dialect.binding {
        Binding::Grpc => {
            typed(StatusCode::OK, GRPC, Body { data, trailers: Some(grpc_trailers(None)), ..Body::default() })
        }
        Binding::JsonRpc => json(StatusCode::OK, data),
        Binding::Rest => json(status, data),
    };
    if form.dialect.binding == Binding::Rest {
        // A GET that carries an API key or a certificate would otherwise be open to shared caches.
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    Ok(response)
}

/// The start of a stream.
pub(crate) fn stream(form: &ReplyFormat, body: Body) -> Response<Body> {
    if form.dialect.binding == Binding::Grpc {
        return typed(StatusCode::OK, GRPC, body);
    }
    let mut response = typed(StatusCode::OK, EVENT_STREAM, body);
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
        .headers_mut()
        .insert(HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no"));
    response
}

/// The last of a stream: `events`, and then `fault` if it ends in one.
pub(crate) fn stream_end(form: &ReplyFormat, mut events: Vec<u8>, fault: Option<&A2aError>) -> Body {
    let trailers = (form.dialect.binding == Binding::Grpc).then(|| grpc_trailers(fault));
    if let (None, Some(fault)) = (&trailers, fault) {
        form.write_error_event(fault, &mut events);
    }
    Body { data: events.into(), trailers, ..Body::default() }
}

pub(crate) fn fault(form: &ReplyFormat, fault: &A2aError) -> Response<Body> {
    if form.dialect.binding == Binding::Grpc {
        let mut response = typed(StatusCode::OK, GRPC, Body::default());
        write_grpc_status(Some(fault), response.headers_mut());
        return response;
    }
    let error = form.error(fault);
    typed(error.status, if error.is_stream { EVENT_STREAM } else { JSON }, Bytes::from(error.body).into())
}

pub(crate) fn refusal(form: &ReplyFormat, refusal: &Refusal) -> Response<Body> {
    let mut response = fault(form, &refusal.into());
    if let Some(wait) = refusal.retry_after {
        response.headers_mut().insert(RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).max(1).into());
    }
    response
}

fn grpc_trailers(fault: Option<&A2aError>) -> Box<HeaderMap> {
    let mut trailers = Box::default();
    write_grpc_status(fault, &mut trailers);
    trailers
}
