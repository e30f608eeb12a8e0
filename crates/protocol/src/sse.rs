//! Server-sent events. An agent's bytes are parsed and written afresh, because clients disagree on
//! what ends a line.

use crate::item_kind::is_protocol_member;
use crate::json::{Document, Kind, NodeId};
use crate::{ItemKind, JsonLimits, Reason, Refusal};

/// A comment that keeps a silent stream open.
pub const KEEP_ALIVE: &[u8] = b": keep-alive\n\n";

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const MAX_EVENT_ID_LENGTH: usize = 1024;

/// Finds the events in a stream that arrives in arbitrary pieces.
#[derive(Debug)]
pub struct EventReader {
    limit: usize,
    /// The start of a line whose end has not arrived.
    partial: Vec<u8>,
    event: Event,
    has_data: bool,
    /// The last line ended in CR, so an LF that follows belongs to it.
    after_return: bool,
    started: bool,
    /// No `data` line has come yet, so the body may be plain JSON.
    may_be_unframed: bool,
}

/// One event that has data.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// Its `data` lines, joined by LF.
    pub data: Vec<u8>,
    /// Its `id`, if that is short, printable ASCII.
    pub id: Option<String>,
    /// Whether it is named `error`.
    pub is_error: bool,
    /// Whether it came as plain JSON, with no `data:`.
    pub is_unframed: bool,
}

impl Event {
    /// Whether it is a ping, `[DONE]` or the like. An error is not, nor is what could be a damaged event of A2A's.
    pub fn is_foreign(&self, limits: JsonLimits) -> bool {
        let is_of_a2a = |doc: &Document<'_>, member| match doc.key(member) {
            "result" | "error" | "code" => true,
            "kind" | "type" => doc.text(member) == "error" || ItemKind::named(&doc.text(member)).is_some(),
            _ => doc.kind(member) != Kind::Text && is_protocol_member(doc, member),
        };
        !self.is_error
            && match Document::parse(&self.data, limits) {
                Ok(doc) if doc.kind(NodeId::ROOT) == Kind::Object => {
                    !doc.children(NodeId::ROOT).any(|member| is_of_a2a(&doc, member))
                }
                _ => memchr::memchr2(b'{', b'}', &self.data).is_none(),
            }
    }
}

impl EventReader {
    /// A reader that refuses an event of more than `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            partial: Vec::new(),
            event: Event::default(),
            has_data: false,
            after_return: false,
            started: false,
            may_be_unframed: true,
        }
    }

    /// Consumes `input` up to the end of the next event, or all of it.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Event>, Refusal> {
        while !input.is_empty() {
            if std::mem::take(&mut self.after_return) {
                *input = input.strip_prefix(b"\n").unwrap_or(input);
            }
            let end = memchr::memchr2(b'\n', b'\r', input);
            let (line, rest) = input.split_at(end.unwrap_or(input.len()));
            self.after_return = rest.first() == Some(&b'\r');
            *input = rest.get(1..).unwrap_or_default();
            // The allowance is for the field's name.
            if self.held() + line.len() > self.limit + "data: ".len() {
                return Err(
                    Reason::InvalidReply.because(format!("an event is larger than {} bytes", self.limit))
                );
            }
            if end.is_none() {
                self.partial.extend_from_slice(line);
            } else if let Some(event) = self.end_line(line) {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// The last event, if the stream ended without the blank line after it.
    pub fn finish(&mut self) -> Option<Event> {
        self.end_line(b"").or_else(|| self.end_line(b""))
    }

    /// Bytes kept of an event that is not whole yet.
    pub fn held(&self) -> usize {
        self.partial.len() + self.event.data.len()
    }

    fn end_line(&mut self, end: &[u8]) -> Option<Event> {
        let mut joined = std::mem::take(&mut self.partial);
        let mut line = end;
        if !joined.is_empty() {
            joined.extend_from_slice(end);
            line = &joined;
        }
        if !std::mem::replace(&mut self.started, true) {
            line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        }
        if line.is_empty() {
            let event = std::mem::take(&mut self.event);
            self.has_data = false;
            return (!event.data.trim_ascii().is_empty()).then_some(event);
        }
        let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':').unwrap_or(line.len()));
        let value = value.strip_prefix(b": ").or(value.strip_prefix(b":")).unwrap_or_default();
        match name {
            b"data" => {
                if std::mem::take(&mut self.may_be_unframed) && std::mem::take(&mut self.event.is_unframed) {
                    self.event.data.clear();
                }
                self.event.data.extend(std::mem::replace(&mut self.has_data, true).then_some(b'\n'));
                self.event.data.extend_from_slice(value);
            }
            b"id" => {
                let printable = value.len() <= MAX_EVENT_ID_LENGTH
                    && value.iter().all(|byte| matches!(byte, b' '..=b'~'));
                self.event.id = printable.then(|| String::from_utf8_lossy(value).into_owned());
            }
            b"event" => self.event.is_error = value.trim_ascii().eq_ignore_ascii_case(b"error"),
            _ if self.event.is_unframed => self.event.data.extend([b"\n", line].concat()),
            _ if self.may_be_unframed && line.starts_with(b"{") => {
                (self.event.data, self.event.is_unframed) = (line.to_vec(), true);
                // A line that is a whole object need not wait for the end of the body.
                return line.trim_ascii_end().ends_with(b"}").then(|| std::mem::take(&mut self.event));
            }
            _ => {}
        }
        None
    }
}

/// Appends one event, with its JSON as a single `data` line.
pub(crate) fn write_event(out: &mut Vec<u8>, name: Option<&str>, json: &[u8]) {
    if let Some(name) = name {
        out.extend_from_slice(format!("event: {name}\n").as_bytes());
    }
    out.extend_from_slice(b"data: ");
    if may_end_a_line(json) {
        write_on_one_line(&String::from_utf8_lossy(json), out);
    } else {
        out.extend_from_slice(json);
    }
    out.extend_from_slice(b"\n\n");
}

fn may_end_a_line(json: &[u8]) -> bool {
    let at_line_end = |at: usize| {
        matches!(json.get(at..), Some([b'\n', ..] | [0xc2, 0x85, ..] | [0xe2, 0x80, 0xa8 | 0xa9, ..]))
    };
    memchr::memchr3_iter(b'\n', 0xc2, 0xe2, json).any(at_line_end) || memchr::memchr(b'\r', json).is_some()
}

/// In JSON a raw CR or LF can only be white space, and the other three can only be in a string. The
/// Python SDK ends a line at any of them.
fn write_on_one_line(json: &str, out: &mut Vec<u8>) {
    let ends = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
    for piece in json.split_inclusive(ends) {
        out.extend_from_slice(piece.strip_suffix(ends).unwrap_or(piece).as_bytes());
        if let Some(end @ ('\u{85}' | '\u{2028}' | '\u{2029}')) = piece.chars().next_back() {
            out.extend_from_slice(format!("\\u{:04x}", u32::from(end)).as_bytes());
        }
    }
}
