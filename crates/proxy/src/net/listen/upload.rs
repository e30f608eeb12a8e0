//! A request's body, and what becomes of it if the request is answered without it.

use std::time::Duration;

use futures_lite::future::poll_once;
use http::header::{CONNECTION, EXPECT};
use http::request::Parts;
use http::{HeaderValue, Response, Version};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use tokio::time::timeout;

/// An unwanted body is let in up to this size, and for this long.
const MAX_BYTES: usize = 64 << 10;
const MAX_WAIT: Duration = Duration::from_millis(500);

pub(crate) struct Upload {
    pub(crate) body: Incoming,
    is_http2: bool,
    expects_continue: bool,
}

impl Upload {
    pub(crate) fn new(head: &Parts, body: Incoming) -> Self {
        let (is_http2, expects_continue) =
            (head.version == Version::HTTP_2, head.headers.contains_key(EXPECT));
        Self { body, is_http2, expects_continue }
    }

    /// Gives `response` once it is safe to send, whether or not the body was read.
    pub(crate) async fn answer<B>(self, mut response: Response<B>) -> Response<B> {
        if self.body.is_end_stream() {
            return response;
        }
        if self.is_http2 {
            // Dropping the body would reset the stream, and some clients, such as curl 7, then throw the answer away.
            tokio::spawn(timeout(MAX_WAIT, discard(self.body)));
        } else if !Box::pin(self.ends_soon()).await {
            // hyper will close the connection. A client that is not told would lose its next request on it.
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn ends_soon(self) -> bool {
        // Waiting would tell a client that has asked for leave to send its body.
        if self.expects_continue || self.body.size_hint().lower() > MAX_BYTES as u64 {
            return poll_once(discard(self.body)).await == Some(true);
        }
        timeout(MAX_WAIT, discard(self.body)).await == Ok(true)
    }
}

/// Says whether the body came to a proper end within [`MAX_BYTES`].
async fn discard(body: Incoming) -> bool {
    let mut body = Limited::new(body, MAX_BYTES);
    loop {
        match body.frame().await {
            Some(Ok(_)) => {}
            end => return end.is_none(),
        }
    }
}
