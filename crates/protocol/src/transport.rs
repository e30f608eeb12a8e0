//! JSON to and from the bytes that each binding carries. Only gRPC's are not JSON already.

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use crate::grpc::{self, Frames, Status};
use crate::sse::{self, Event, EventReader};
use crate::{A2aError, Binding, JsonLimits, Method, Reason, Refusal, ReplyFormat, Version};

impl ReplyFormat {
    /// The version and method, if the call is in gRPC.
    fn grpc(&self) -> Option<(Version, Method)> {
        self.method
            .filter(|_| self.dialect.binding == Binding::Grpc)
            .map(|method| (self.dialect.version, method))
    }

    /// The JSON in a request's whole body.
    pub fn request_json(
        &self,
        headers: &HeaderMap,
        body: Bytes,
        size: usize,
        limits: JsonLimits,
    ) -> Result<Bytes, Refusal> {
        let Some((version, method)) = self.grpc() else { return Ok(body) };
        let message = Frames::new(headers, size).only_message(body)?;
        grpc::request_to_json(version, method, &message, limits).map(Bytes::from)
    }

    /// The body of a request that has this JSON.
    pub fn request_body(&self, json: Bytes) -> Result<Bytes, Refusal> {
        let Some((version, method)) = self.grpc() else { return Ok(json) };
        let mut body = Vec::with_capacity(json.len());
        grpc::write_frame(&mut body, |out| grpc::request_from_json(version, method, as_text(&json)?, out))?;
        Ok(body.into())
    }

    /// The JSON in a unary reply's whole body.
    pub fn reply_json(
        &self,
        headers: &HeaderMap,
        body: Bytes,
        size: usize,
        limits: JsonLimits,
    ) -> Result<Bytes, Refusal> {
        let Some((version, method)) = self.grpc() else { return Ok(body) };
        let message = Frames::new(headers, size).only_message(body).map_err(Refusal::of_reply)?;
        grpc::reply_to_json(version, method, &message, limits).map(Bytes::from)
    }

    /// The body of a unary reply that has this JSON.
    pub fn reply_body(&self, json: Vec<u8>) -> Result<Vec<u8>, Refusal> {
        if self.grpc().is_none() {
            return Ok(json);
        }
        let mut body = Vec::with_capacity(json.len());
        self.write_event(&mut body, &json).map(|()| body)
    }

    /// Appends one event of a stream.
    pub fn write_event(&self, out: &mut Vec<u8>, json: &[u8]) -> Result<(), Refusal> {
        match self.grpc() {
            Some((version, method)) => {
                grpc::write_frame(out, |out| grpc::reply_from_json(version, method, as_text(json)?, out))
            }
            None => {
                sse::write_event(out, None, json);
                Ok(())
            }
        }
    }
}

fn as_text(json: &[u8]) -> Result<&str, Refusal> {
    simdutf8::basic::from_utf8(json).map_err(|_| Reason::InvalidReply.because("a message is not UTF-8"))
}

/// One event as it arrived. Decoding is a step of its own, so that a large one can first leave the worker.
#[derive(Debug)]
pub struct RawEvent(Payload);

#[derive(Debug)]
enum Payload {
    Json(Event),
    Grpc { message: Bytes, version: Version, method: Method, limits: JsonLimits },
}

impl RawEvent {
    /// Its length in bytes.
    pub fn size(&self) -> usize {
        match &self.0 {
            Payload::Json(event) => event.data.len(),
            Payload::Grpc { message, .. } => message.len(),
        }
    }

    /// The event with its data as JSON. Only gRPC makes this cost anything.
    #[inline]
    pub fn decode(self) -> Result<Event, Refusal> {
        match self.0 {
            Payload::Json(event) => Ok(event),
            Payload::Grpc { message, version, method, limits } => Ok(Event {
                data: grpc::reply_to_json(version, method, &message, limits)?,
                ..Event::default()
            }),
        }
    }
}

/// The events of an agent's stream, whichever way they are framed.
#[derive(Debug)]
pub struct Events(Framing);

#[derive(Debug)]
enum Framing {
    Lines { reader: EventReader, unread: Bytes },
    Grpc { frames: Frames, version: Version, method: Method, limits: JsonLimits },
}

impl Events {
    /// For a reply with these headers, whose events may have `size` bytes each.
    pub fn new(format: &ReplyFormat, headers: &HeaderMap, size: usize, limits: JsonLimits) -> Self {
        Self(match format.grpc() {
            Some((version, method)) => {
                Framing::Grpc { frames: Frames::new(headers, size), version, method, limits }
            }
            None => Framing::Lines { reader: EventReader::new(size), unread: Bytes::new() },
        })
    }

    /// Adds bytes, once [`Self::next_event`] has given `None`.
    pub fn push(&mut self, bytes: Bytes) {
        match &mut self.0 {
            Framing::Lines { unread, .. } => *unread = bytes,
            Framing::Grpc { frames, .. } => frames.push(bytes),
        }
    }

    /// The next event that has arrived whole.
    pub fn next_event(&mut self) -> Result<Option<RawEvent>, Refusal> {
        match &mut self.0 {
            Framing::Lines { reader, unread } => {
                let mut rest = &unread[..];
                let event = reader.next(&mut rest)?;
                match rest.len() {
                    // An idle stream must not pin the buffer that its last event came in.
                    0 => *unread = Bytes::new(),
                    left => bytes::Buf::advance(unread, unread.len() - left),
                }
                Ok(event.map(Payload::Json).map(RawEvent))
            }
            &mut Framing::Grpc { ref mut frames, version, method, limits } => {
                let message = frames.next_message().map_err(Refusal::of_reply)?;
                Ok(message.map(|message| RawEvent(Payload::Grpc { message, version, method, limits })))
            }
        }
    }

    /// What is left when the stream has ended.
    pub fn finish(&mut self) -> Result<Option<RawEvent>, Refusal> {
        match &mut self.0 {
            Framing::Lines { reader, .. } => Ok(reader.finish().map(Payload::Json).map(RawEvent)),
            Framing::Grpc { frames, .. } => frames.finish().map(|()| None).map_err(Refusal::of_reply),
        }
    }

    /// Bytes kept of an event that is not whole yet.
    pub fn held(&self) -> usize {
        match &self.0 {
            Framing::Lines { reader, .. } => reader.held(),
            Framing::Grpc { frames, .. } => frames.buffered(),
        }
    }
}

impl A2aError {
    /// The agent's error in a gRPC reply's last headers, if it has one.
    pub fn from_grpc(trailers: &HeaderMap) -> Result<Option<Self>, Refusal> {
        let status = Status::read(trailers)
            .ok_or_else(|| Reason::AgentUnreachable.because("the reply has no gRPC status"))?;
        match status.code {
            0 => Ok(None),
            // The gateway's own credential is at fault, so the caller can do nothing about it.
            16 => Err(Reason::AgentUnreachable.because("the agent refuses the gateway's credential")),
            code => {
                let details = Some(status.details).filter(|details| !details.is_null());
                Ok(Some(Self::from_status(StatusCode::INTERNAL_SERVER_ERROR, code, status.message, details)))
            }
        }
    }
}

/// Sets the status that ends a gRPC call: `error`, or success.
pub fn write_grpc_status(error: Option<&A2aError>, trailers: &mut HeaderMap) {
    let status = error.map(|error| Status {
        code: error.grpc,
        message: error.message.clone(),
        details: error.details.clone().unwrap_or_default(),
    });
    status.unwrap_or_default().write(trailers);
}
