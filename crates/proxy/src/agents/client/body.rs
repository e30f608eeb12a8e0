//! The body of an agent's reply, in either version of HTTP.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use gate_protocol::{Reason, Refusal};
use hyper::body::{Body, Frame, SizeHint};

use super::http1::Http1Body;
use super::http2::Http2Body;

/// An agent's reply, trailers included. Reading it to its end frees the connection for another
/// call; dropping it sooner hangs up.
pub struct AgentBody(Inner);

enum Inner {
    Http1(Http1Body),
    Http2(Http2Body),
}

impl AgentBody {
    pub(super) fn http1(reply: Http1Body) -> Self {
        Self(Inner::Http1(reply))
    }

    pub(super) fn http2(reply: Http2Body) -> Self {
        Self(Inner::Http2(reply))
    }
}

impl Body for AgentBody {
    type Data = Bytes;
    type Error = Refusal;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Refusal>>> {
        match &mut self.get_mut().0 {
            Inner::Http1(reply) => reply.poll_frame(cx).map_err(broken),
            Inner::Http2(reply) => reply.poll_frame(cx).map_err(broken),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Inner::Http1(reply) => reply.is_end_stream(),
            Inner::Http2(reply) => reply.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Inner::Http1(reply) => reply.size_hint(),
            Inner::Http2(_) => SizeHint::default(),
        }
    }
}

fn broken(error: impl std::fmt::Display) -> Refusal {
    Reason::AgentUnreachable.because(format!("the reply broke off: {error}"))
}
