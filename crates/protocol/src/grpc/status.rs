//! The outcome of a gRPC call, as it travels in trailers.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, STANDARD_PAD_INDIFFERENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use serde_json::Value;

use super::schema::{BAD_REQUEST, ERROR_INFO, Fields};
use super::wire::{Payload, Reader, Writer};
use super::{from_json, to_json};
use crate::json::JsonLimits;

const CODE: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const DETAILS: HeaderName = HeaderName::from_static("grpc-status-details-bin");

const UNKNOWN: u8 = 2;
const MAX_CODE: u8 = 16;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
/// Clients refuse trailers past 8 KiB by default. These two keep ours under that once encoded.
const MAX_MESSAGE: usize = 1024;
const MAX_DETAILS: usize = 2048;

const DETAIL_TYPES: [(&str, Fields); 2] = [
    ("type.googleapis.com/google.rpc.ErrorInfo", ERROR_INFO),
    ("type.googleapis.com/google.rpc.BadRequest", BAD_REQUEST),
];

/// A `google.rpc.Status`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The gRPC status code. Zero is success.
    pub code: u8,
    /// The text, decoded.
    pub message: String,
    /// A list of `ErrorInfo` and `BadRequest` objects in ProtoJSON, each with its `@type`, or null for none.
    pub details: Value,
}

impl Status {
    /// Reads trailers, or the headers of an answer with no body. `None` if they hold no status.
    ///
    /// A code that is unreadable or given twice is `UNKNOWN`. Details that are damaged, or of any other type,
    /// are dropped, because they could not be checked.
    pub fn read(trailers: &HeaderMap) -> Option<Self> {
        let mut codes = trailers.get_all(CODE).into_iter();
        let code = codes.next()?.to_str().ok().and_then(|code| code.parse().ok());
        let message = trailers.get(MESSAGE).map(|text| percent_decode(text.as_bytes()).decode_utf8_lossy());
        Some(Self {
            code: code.filter(|&code| code <= MAX_CODE && codes.next().is_none()).unwrap_or(UNKNOWN),
            message: message.unwrap_or_default().into_owned(),
            details: trailers.get(DETAILS).and_then(read_details).map_or(Value::Null, Value::Array),
        })
    }

    /// Sets the status's fields in `trailers`. A long message is cut, and details that do not fit are left out.
    pub fn write(&self, trailers: &mut HeaderMap) {
        trailers.insert(CODE, u16::from(self.code).into());
        // HTTP/2 forbids a field value to start or end with a space.
        let message =
            self.message.split_at(self.message.floor_char_boundary(MAX_MESSAGE)).0.trim_matches(' ');
        let encoded = (!message.is_empty()).then(|| utf8_percent_encode(message, ESCAPED).to_string());
        for (name, text) in [(MESSAGE, encoded), (DETAILS, self.encode_details(message))] {
            match text.and_then(|text| HeaderValue::try_from(text).ok()) {
                Some(value) => trailers.insert(name, value),
                None => trailers.remove(name),
            };
        }
    }

    /// Whether a detail is of a type that [`Self::write`] can encode.
    pub(crate) fn can_carry(detail: &Value) -> bool {
        encode_detail(detail).is_some()
    }

    /// Clients check that the code and message in here are those of the other two fields.
    fn encode_details(&self, message: &str) -> Option<String> {
        let details = self.details.as_array()?;
        let mut status = Vec::new();
        let mut wire = Writer::new(&mut status);
        wire.varint(1, self.code.into());
        wire.bytes(2, message.as_bytes());
        let mut size = 0;
        for (type_url, detail) in details.iter().filter_map(encode_detail) {
            if size + type_url.len() + detail.len() <= MAX_DETAILS {
                size += type_url.len() + detail.len();
                let any = wire.open(3);
                wire.bytes(1, type_url.as_bytes());
                wire.bytes(2, &detail);
                wire.close(any);
            }
        }
        wire.finish();
        (size > 0).then(|| STANDARD_NO_PAD.encode(status))
    }
}

fn read_details(header: &HeaderValue) -> Option<Vec<Value>> {
    let status = STANDARD_PAD_INDIFFERENT.decode(header).ok()?;
    let mut fields = Reader::new(&status);
    let mut details = Vec::new();
    while let Some(any) = fields.element(3).ok()? {
        details.extend(read_detail(any));
    }
    (!details.is_empty()).then_some(details)
}

fn read_detail(any: Payload<'_>) -> Option<Value> {
    let [type_url, value] = any.message().ok()?.singular([1, 2]).ok()?;
    let (type_url, fields) = detail_type(type_url?.text().ok()?)?;
    let json =
        to_json::transcode(fields, value.unwrap_or(Payload::EMPTY).bytes().ok()?, JsonLimits::default());
    let members: serde_json::Map<_, _> = serde_json::from_slice(&json.ok()?).ok()?;
    Some(std::iter::once(("@type".to_owned(), type_url.into())).chain(members).collect())
}

fn encode_detail(detail: &Value) -> Option<(&'static str, Vec<u8>)> {
    let (type_url, fields) = detail_type(detail.get("@type")?.as_str()?)?;
    let mut encoded = Vec::new();
    from_json::transcode(fields, &detail.to_string(), &mut encoded).ok()?;
    Some((type_url, encoded))
}

fn detail_type(type_url: &str) -> Option<(&'static str, Fields)> {
    DETAIL_TYPES.into_iter().find(|&(known, _)| known == type_url)
}
