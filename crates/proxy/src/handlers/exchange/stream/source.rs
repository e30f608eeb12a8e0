//! The agent's side of a stream: from the frames of its body to events.

use std::io::Write;

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use gate_policy::Limits;
use gate_protocol::sse::Event;
use gate_protocol::{Events, Reason, Refusal, ReplyFormat};
use http::HeaderMap;
use hyper::body::Frame;

use crate::agents::AgentBody;
use crate::agents::response::AgentResponse;

pub(super) struct Source {
    pub(super) body: AgentBody,
    pub(super) events: Events,
    pub(super) trailers: Option<HeaderMap>,
    pub(super) ended: bool,
    inflater: Option<Box<Inflater>>,
}

impl Source {
    pub(super) fn new(form: &ReplyFormat, arrival: AgentResponse, limits: &Limits) -> Result<Self, Refusal> {
        let events = Events::new(form, &arrival.headers, limits.message_size, limits.json());
        let inflater = arrival.is_gzipped()?.then(|| Box::new(Inflater::new()));
        Ok(Self { body: arrival.body, events, trailers: None, ended: false, inflater })
    }

    /// Takes the body's next frame, or its end, once [`Self::next_event`] has given `None`.
    pub(super) fn push(&mut self, frame: Option<Frame<Bytes>>) {
        match (frame.map(Frame::into_data), &mut self.inflater) {
            (Some(Ok(data)), Some(inflater)) => inflater.push(data),
            (Some(Ok(data)), None) => self.events.push(data),
            (Some(Err(frame)), _) => self.trailers = frame.into_trailers().ok(),
            (None, _) => self.ended = true,
        }
    }

    pub(super) fn next_event(&mut self) -> Result<Option<Event>, Refusal> {
        loop {
            if let Some(event) = self.events.next_event()? {
                return event.decode().map(Some);
            }
            match self.inflater.as_mut().map(|inflater| inflater.next()).transpose()?.flatten() {
                Some(bytes) => self.events.push(bytes),
                None => return Ok(None),
            }
        }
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
