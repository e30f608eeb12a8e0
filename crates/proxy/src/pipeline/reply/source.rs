//! The agent's side of a stream: from the frames of its body to events.

use std::io::Write;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use gate_policy::Limits;
use gate_protocol::{A2aError, Binding, Events, RawEvent, Reason, Refusal, ReplyFormat};
use http::HeaderMap;
use hyper::body::{Body, Frame};

use crate::agents::AgentBody;
use crate::agents::response::AgentResponse;
use crate::net::offload;

pub(super) struct Source {
    body: AgentBody,
    events: Events,
    /// Only gRPC ends with a status.
    trailers: Option<Box<HeaderMap>>,
    ended: bool,
    inflater: Option<Box<Inflater>>,
    /// The most that one byte of the body can come to.
    inflation: usize,
}

impl Source {
    pub(super) fn new(format: &ReplyFormat, response: AgentResponse, limits: &Limits) -> Self {
        Self {
            events: Events::new(format, &response.headers, limits.message_size, limits.json()),
            trailers: (format.dialect.binding == Binding::Grpc).then(Box::default),
            ended: false,
            inflater: (response.is_gzipped() == Ok(true)).then(|| Box::new(Inflater::new())),
            inflation: offload::inflated_size(&response.headers, 1),
            body: response.body,
        }
    }

    /// Takes the body's next frame, or its end, once [`Self::next_event`] has given `None`. It gives the frame's size.
    pub(super) fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Result<usize, Refusal>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose()?;
        let size = frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
        match (frame.map(Frame::into_data), &mut self.inflater) {
            (Some(Ok(data)), Some(inflater)) => inflater.push(data),
            (Some(Ok(data)), None) => self.events.push(data),
            (Some(Err(frame)), _) => {
                self.trailers
                    .iter_mut()
                    .zip(frame.into_trailers())
                    .for_each(|(kept, trailers)| **kept = trailers);
            }
            (None, _) => self.ended = true,
        }
        Poll::Ready(Ok(size))
    }

    /// The next event that has arrived whole.
    pub(super) fn next_event(&mut self) -> Result<Option<RawEvent>, Refusal> {
        loop {
            if let Some(event) = self.events.next_event()? {
                return Ok(Some(event));
            }
            match self.inflater.as_mut().map(|inflater| inflater.next()).transpose()?.flatten() {
                Some(bytes) => self.events.push(bytes),
                None if self.ended => return self.events.finish(),
                None => return Ok(None),
            }
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended
    }

    /// The error that an ended stream's trailers hold.
    pub(super) fn error(&self) -> Result<Option<A2aError>, Refusal> {
        self.trailers.as_deref().map_or(Ok(None), A2aError::from_grpc)
    }

    /// Bytes kept of an event that is not whole yet.
    pub(super) fn held(&self) -> usize {
        self.events.held()
    }

    /// The most that `size` bytes of the body can come to.
    pub(super) fn inflated_size(&self, size: usize) -> usize {
        size.saturating_mul(self.inflation)
    }
}

/// Inflates a gzipped stream a little at a time.
struct Inflater {
    decoder: MultiGzDecoder<Vec<u8>>,
    unread: Bytes,
}

impl Inflater {
    /// Deflate expands at most about a thousandfold, so one step gives a megabyte at worst.
    const STEP: usize = 1024;

    fn new() -> Self {
        Self { decoder: MultiGzDecoder::new(Vec::new()), unread: Bytes::new() }
    }

    /// Adds bytes, once [`Self::next`] has given `None`.
    fn push(&mut self, bytes: Bytes) {
        self.unread = bytes;
    }

    fn next(&mut self) -> Result<Option<Bytes>, Refusal> {
        if self.unread.is_empty() {
            return Ok(None);
        }
        let step = self.unread.split_to(self.unread.len().min(Self::STEP));
        let inflated = self.decoder.write_all(&step).and_then(|()| self.decoder.flush());
        inflated.map_err(|_| Reason::InvalidReply.because("the stream is not valid gzip"))?;
        Ok(Some(std::mem::take(self.decoder.get_mut()).into()))
    }
}
