//! The body of an agent's reply, in either version of HTTP.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use gate_protocol::{Reason, Refusal};
use hyper::body::{Body, Frame, SizeHint};

use super::{http1, http2};

/// An agent's reply, trailers included. Reading it to its end frees the connection for another
/// call; dropping it sooner hangs up.
pub struct AgentBody(Version);

enum Version {
    One(http1::Reply),
    Two(http2::Reply),
}

impl AgentBody {
    pub(super) fn http1(reply: http1::Reply) -> Self {
        Self(Version::One(reply))
    }

    pub(super) fn http2(reply: http2::Reply) -> Self {
        Self(Version::Two(reply))
    }
}

impl Body for AgentBody {
    type Data = Bytes;
    type Error = Refusal;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Refusal>>> {
        match &mut self.get_mut().0 {
            Version::One(reply) => reply.poll_frame(cx).map_err(broken),
            Version::Two(reply) => reply.poll_frame(cx).map_err(broken),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Version::One(reply) => reply.is_end_stream(),
            Version::Two(reply) => reply.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Version::One(reply) => reply.size_hint(),
            Version::Two(_) => SizeHint::default(),
        }
    }
}

fn broken(error: impl std::fmt::Display) -> Refusal {
    Reason::AgentUnreachable.because(format!("the reply broke off: {error}"))
}
