//! An answer's body, handed to hyper no faster than the peer takes it.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

use super::state::ActiveRequest;
use super::stream;

/// hyper takes a whole frame and then drops the body, and with it the lease that pays for the frame.
/// So a larger frame goes out as copies of this size, and only those outlive the lease.
const PIECE: usize = 128 << 10;

pub(super) struct Paced<B> {
    /// None for the listener's own refusals, which are empty.
    body: Option<B>,
    rest: Bytes,
    http2: bool,
    _active: ActiveRequest,
}

impl<B> Paced<B> {
    pub(super) fn new(body: Option<B>, http2: bool, active: ActiveRequest) -> Self {
        Self { body, rest: Bytes::new(), http2, _active: active }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Paced<B> {
    fn next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        if self.rest.is_empty() {
            let Some(body) = &mut self.body else { return Poll::Ready(None) };
            match Pin::new(body).poll_frame(cx) {
                Poll::Ready(Some(Ok(frame))) if frame.data_ref().is_some_and(|data| data.len() > PIECE) => {
                    self.rest = frame.into_data().unwrap_or_default();
                }
                other => return other,
            }
        }
        let piece = Bytes::copy_from_slice(&self.rest.split_to(self.rest.len().min(PIECE)));
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for Paced<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let next = self.next(cx);
        if self.http2 {
            stream::note(next.is_ready());
        }
        next
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let unpolled = self.body.as_ref().map_or(Some(0), |body| body.size_hint().exact());
        unpolled.map_or_else(SizeHint::new, |length| SizeHint::with_exact(length + self.rest.len() as u64))
    }
}
