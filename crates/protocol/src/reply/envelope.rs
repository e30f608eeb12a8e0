//! The outside of an agent's answer: a result, or an error.

use gate_sanitize::Cleaner;
use serde_json::Value;

use super::item::decode_item;
use super::page::decode_page;
use super::shape::recognise_item;
use super::webhooks::decode_webhooks;
use super::{Reply, TaskPage, WebhookReply, name_keys};
use crate::call::STAND_IN_ID;
use crate::decode::{Decoder, Field, Type, field, malformed};
use crate::dialect::JsonFlavor;
use crate::json::{Document, JsonLimits, Kind, New, NodeId, clean, parse_message};
use crate::{A2aError, Binding, ItemKind, Method, Refusal, Repair, Repairs, ReplyFormat};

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
    repairs: Repairs,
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
        let mut doc = parse_message(json, limits)?;
        let (flavor, method) = (format.dialect.flavor(), format.method.unwrap_or(Method::Stream));
        let mut decoder = Decoder::new(&mut doc, flavor, limits);
        let mut result = Some(NodeId::ROOT);
        if format.has_envelope() {
            let response = decoder.read(NodeId::ROOT, "a response", &RESPONSE);
            let [found, id, jsonrpc, error] = response
                .map_err(|it| malformed(format!("{}; {}", it.cause, name_keys(decoder.doc, NodeId::ROOT))))?;
            decoder.expect_tag(jsonrpc, "2.0")?;
            result = found;
            if let Some(error) = error {
                if result.is_some_and(|result| doc.kind(result) != Kind::Null) {
                    return Err(malformed("a response has both a result and an error"));
                }
                return A2aError::from_json_rpc(&doc.to_bytes(error)).map(Self::Error);
            }
            match found.or(jsonrpc) {
                None if is_bare_result(&decoder, method) => result = Some(add_envelope(&mut decoder, format)),
                None if method != Method::PushDelete => return Err(no_result(decoder.doc)),
                _ => expect_id(&mut decoder, id, format)?,
            }
        } else if format.dialect.binding == Binding::Rest
            && decoder.doc.member(NodeId::ROOT, "error").is_some()
        {
            return A2aError::from_rest(None, json).map(Self::Error);
        }
        let Decoder { extras, repairs, .. } = decoder;
        Ok(Self::Result(Envelope { doc, result, extras, repairs, flavor, method, limits }))
    }
}

/// Whether the whole body is a task, a message or an event, wrapped or not.
#[cold]
fn is_bare_result(decoder: &Decoder<'_, '_>, method: Method) -> bool {
    let mut members = decoder.doc.children(NodeId::ROOT);
    let is_wrapper = |member| {
        ItemKind::named(decoder.doc.key(member)).is_some() && decoder.doc.kind(member) == Kind::Object
    };
    (method.sends() || method.streams() || matches!(method, Method::Get | Method::Cancel))
        && (recognise_item(decoder, NodeId::ROOT, method).is_some() || members.any(is_wrapper))
}

#[cold]
fn add_envelope(decoder: &mut Decoder<'_, '_>, format: &ReplyFormat) -> NodeId {
    decoder.extras.clear();
    decoder.repairs.insert(Repair::Wrapper);
    let result = decoder.doc.enclose(NodeId::ROOT, "result");
    decoder.doc.put(NodeId::ROOT, "jsonrpc", New::Text("2.0"));
    decoder.doc.put(NodeId::ROOT, "id", New::Json(Kind::Number, &format.id));
    result
}

/// Gives a result the caller's own id, and refuses one that answers some other request.
fn expect_id(decoder: &mut Decoder<'_, '_>, id: Option<NodeId>, format: &ReplyFormat) -> Result<(), Refusal> {
    let doc = &mut *decoder.doc;
    let id = id.filter(|id| doc.kind(*id) != Kind::Null);
    let own = format.id.strip_prefix('"').and_then(|quoted| quoted.strip_suffix('"'));
    if id.is_some_and(|id| {
        doc.literal(id) == own.unwrap_or(&format.id) && (doc.kind(id) == Kind::Text) == own.is_some()
    }) {
        return Ok(());
    }
    let read = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap_or_default();
    let sent = read(if format.id == "null" { STAND_IN_ID } else { &format.id }.as_bytes());
    match id.map(|id| read(&doc.to_bytes(id))) {
        // Other escapes are no slip.
        Some(echoed) if echoed == sent => {}
        Some(echoed) if !is_same_number(&sent, &echoed) => {
            return Err(malformed("the response has another request's JSON-RPC id"));
        }
        _ => decoder.repairs.insert(Repair::RequestId),
    }
    doc.put(NodeId::ROOT, "id", New::Json(Kind::Number, &format.id));
    Ok(())
}

/// Whether `echoed` is what becomes of `sent` in a string, a double or a 32-bit integer.
fn is_same_number(sent: &Value, echoed: &Value) -> bool {
    let number = |id: &Value| id.as_f64().or_else(|| id.as_str()?.parse().ok());
    let whole = sent.as_i64().or_else(|| sent.as_str()?.parse().ok());
    let cut = whole.map(|whole| f64::from(whole as i32));
    let (sent, echoed) = (number(sent), number(echoed));
    echoed.is_some() && [sent, cut, sent.map(|sent| f64::from(sent as i32))].contains(&echoed)
}

#[cold]
fn no_result(doc: &Document<'_>) -> Refusal {
    malformed(format!("the response has no `result`; {}", name_keys(doc, NodeId::ROOT)))
}

impl<'s> Envelope<'s> {
    /// What had to be put right in the envelope itself.
    pub fn repairs(&self) -> Repairs {
        self.repairs
    }

    /// Reads the result of a send, get or cancel, or a stream's event.
    pub fn into_reply(mut self) -> Result<Reply<'s>, Refusal> {
        let method = self.method;
        let (item, repairs) =
            self.decode(|decoder, result| Ok((decode_item(decoder, result, method)?, decoder.repairs)))?;
        Ok(Reply { doc: self.doc, item, repairs })
    }

    /// Reads the result of creating, getting or listing webhooks.
    pub fn into_webhooks(mut self) -> Result<WebhookReply<'s>, Refusal> {
        let listed = self.method == Method::PushList;
        let entries = self.decode(|decoder, result| decode_webhooks(decoder, result, listed))?;
        Ok(WebhookReply { doc: self.doc, entries, listed })
    }

    /// Reads the result of a list, leaving each task to be checked alone.
    pub fn into_page(mut self) -> Result<TaskPage, Refusal> {
        self.decode(decode_page)
    }

    /// The result as it came, for a card, which is rebuilt elsewhere.
    pub fn into_json(mut self) -> Result<Vec<u8>, Refusal> {
        self.decode(|decoder, result| Ok(decoder.doc.to_bytes(result)))
    }

    /// The whole answer, cleaned, for a result that the protocol gives no shape.
    pub fn into_cleaned(mut self, cleaner: &mut Cleaner) -> Result<Vec<u8>, Refusal> {
        clean(&mut self.doc, cleaner).map_err(Refusal::of_reply)?;
        Ok(self.doc.to_bytes(NodeId::ROOT))
    }

    fn decode<'d, T>(
        &'d mut self,
        read: impl FnOnce(&mut Decoder<'d, 's>, NodeId) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut decoder = Decoder::new(&mut self.doc, self.flavor, self.limits);
        decoder.extras = std::mem::take(&mut self.extras);
        decoder.repairs = self.repairs;
        self.result
            .ok_or_else(|| no_result(decoder.doc))
            .and_then(|result| read(&mut decoder, result))
            .map_err(Refusal::of_reply)
    }
}
