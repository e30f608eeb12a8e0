//! The outside of an agent's answer: a result, or an error.

use gate_sanitize::Cleaner;

use super::{Reply, TaskPage, WebhookReply};
use crate::decode::{Decoder, Field, Type, field, malformed, required};
use crate::dialect::JsonFlavor;
use crate::json::{Document, JsonLimits, Kind, New, NodeId};
use crate::{A2aError, Binding, Method, Refusal, ReplyFormat};

/// What an agent answered.
#[derive(Debug)]
pub enum Answer<'s> {
    /// A result, still to be read as what the method returns.
    Result(Envelope<'s>),
    /// An error of the agent's own.
    Error(A2aError),
}

/// A parsed answer that holds a result.
#[derive(Debug)]
pub struct Envelope<'s> {
    doc: Document<'s>,
    /// The Python SDK's 0.3 reply to a delete has none.
    result: Option<NodeId>,
    extras: Vec<NodeId>,
    flavor: JsonFlavor,
    method: Method,
    limits: JsonLimits,
}

const RESPONSE: [Field; 4] = [
    field("result", Type::Any),
    field("id", Type::Any),
    field("jsonrpc", Type::Text),
    field("error", Type::Object),
];

impl<'s> Answer<'s> {
    /// Parses the body of a successful HTTP response, or one event.
    pub fn parse(format: &ReplyFormat, json: &'s [u8], limits: JsonLimits) -> Result<Self, Refusal> {
        Self::read(format, json, limits).map_err(Refusal::of_reply)
    }

    fn read(format: &ReplyFormat, json: &'s [u8], limits: JsonLimits) -> Result<Self, Refusal> {
        let mut doc = Document::parse_message(json, limits)?;
        let (flavor, method) = (format.dialect.flavor(), format.method.unwrap_or(Method::Stream));
        let mut decoder = Decoder::new(&mut doc, flavor, limits);
        let mut result = Some(NodeId::ROOT);
        if format.has_envelope() {
            let [found, id, jsonrpc, error] = decoder.read(NodeId::ROOT, "a response", &RESPONSE)?;
            decoder.expect_tag(jsonrpc, "2.0")?;
            result = found;
            if let Some(error) = error {
                if result.is_some_and(|result| doc.kind(result) != Kind::Null) {
                    return Err(malformed("a response has both a result and an error"));
                }
                return A2aError::from_json_rpc(&doc.to_bytes(error)).map(Self::Error);
            }
            answers(decoder.doc, id, format)?;
        } else if format.dialect.binding == Binding::Rest
            && decoder.doc.member(NodeId::ROOT, "error").is_some()
        {
            return A2aError::from_rest(None, json).map(Self::Error);
        }
        let extras = decoder.extras;
        Ok(Self::Result(Envelope { doc, result, extras, flavor, method, limits }))
    }
}

/// Refuses a result that answers some other request.
fn answers(doc: &mut Document<'_>, id: Option<NodeId>, format: &ReplyFormat) -> Result<(), Refusal> {
    let id = id.filter(|id| doc.kind(*id) != Kind::Null);
    let own = format.id.strip_prefix('"').and_then(|quoted| quoted.strip_suffix('"'));
    if id.is_some_and(|id| {
        doc.literal(id) == own.unwrap_or(&format.id) && (doc.kind(id) == Kind::Text) == own.is_some()
    }) {
        return Ok(());
    }
    // The same id may come back with other escapes, or as 1.0 for 1.
    let read = |json: &[u8]| serde_json::from_slice::<serde_json::Value>(json).unwrap_or_default();
    if let Some((theirs, ours)) = id.map(|id| (read(&doc.to_bytes(id)), read(format.id.as_bytes())))
        && theirs != ours
        && theirs.as_f64().is_none_or(|number| Some(number) != ours.as_f64())
    {
        return Err(malformed("the response has another request's JSON-RPC id"));
    }
    doc.put(NodeId::ROOT, "id", New::Json(Kind::Number, &format.id));
    Ok(())
}

impl<'s> Envelope<'s> {
    /// Reads the result of a send, get or cancel, or a stream's event.
    pub fn into_reply(mut self) -> Result<Reply<'s>, Refusal> {
        let method = self.method;
        let item = self.decode(|decoder, result| decoder.item(result, method))?;
        Ok(Reply { doc: self.doc, item })
    }

    /// Reads the result of creating, getting or listing webhooks.
    pub fn into_webhooks(mut self) -> Result<WebhookReply<'s>, Refusal> {
        let listed = self.method == Method::PushList;
        let entries = self.decode(|decoder, result| decoder.webhook_entries(result, listed))?;
        Ok(WebhookReply { doc: self.doc, entries, listed })
    }

    /// Reads the result of a list, leaving each task to be checked alone.
    pub fn into_page(mut self) -> Result<TaskPage, Refusal> {
        self.decode(Decoder::page)
    }

    /// The result as it came, for a card, which is rebuilt elsewhere.
    pub fn into_json(mut self) -> Result<Vec<u8>, Refusal> {
        self.decode(|decoder, result| Ok(decoder.doc.to_bytes(result)))
    }

    /// The whole answer, cleaned, for a result that the protocol gives no shape.
    pub fn into_cleaned(mut self, cleaner: &mut Cleaner) -> Result<Vec<u8>, Refusal> {
        self.doc.clean(cleaner).map_err(Refusal::of_reply)?;
        Ok(self.doc.to_bytes(NodeId::ROOT))
    }

    fn decode<'d, T>(
        &'d mut self,
        read: impl FnOnce(&mut Decoder<'d, 's>, NodeId) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut decoder = Decoder::new(&mut self.doc, self.flavor, self.limits);
        decoder.extras = std::mem::take(&mut self.extras);
        required(self.result, "result")
            .and_then(|result| read(&mut decoder, result))
            .map_err(Refusal::of_reply)
    }
}
