//! The JSON-RPC envelope of a request.

use crate::decode::{Decoder, Field, Type, field};
use crate::json::{Kind, New, NodeId};
use crate::{Binding, Dialect, Method, Reason, Refusal, Repair, ReplyFormat, Version};

pub(super) struct RequestEnvelope {
    pub(super) method: Method,
    pub(super) extension: Option<String>,
    pub(super) params: NodeId,
    /// A missing id is reported last, since older clients send bad requests without one and
    /// expect to hear what else is wrong.
    pub(super) unanswerable: Option<Refusal>,
}

const ENVELOPE: [Field; 4] = [
    field("jsonrpc", Type::Any),
    field("id", Type::Any),
    field("method", Type::Any),
    field("params", Type::Any),
];

/// What the agent gets in place of a null id, which some servers take for a request that needs no answer.
pub(crate) const STAND_IN_ID: &str = "1";

/// JavaScript rounds integers above this.
const MAX_NUMERIC_ID: u64 = 1 << 53;

pub(super) fn decode_envelope(
    decoder: &mut Decoder<'_, '_>,
    version: Result<Version, Refusal>,
    extensions: &[String],
    format: &mut ReplyFormat,
) -> Result<RequestEnvelope, Refusal> {
    let invalid = |cause: &'static str| Reason::InvalidRequest.because(cause);
    if decoder.doc.kind(NodeId::ROOT) == Kind::List {
        return Err(invalid("batches are not supported"));
    }
    let [jsonrpc, id, method, params] = decoder
        .read(NodeId::ROOT, "a request", &ENVELOPE)
        .map_err(|refusal| Refusal { reason: Reason::InvalidRequest, ..refusal })?;
    let null_id = id.filter(|id| decoder.doc.kind(*id) == Kind::Null);
    let id = id.filter(|id| decoder.doc.kind(*id) != Kind::Null);
    if let Some(id) = id {
        if !is_request_id(decoder, id) {
            return Err(invalid("`id` must be a short, plain string or an integer below 2^53"));
        }
        format.id = decoder.doc.to_json(id).into();
    }
    let text = |node: Option<NodeId>| {
        node.filter(|n| decoder.doc.kind(*n) == Kind::Text).map(|n| decoder.doc.text(n))
    };
    if text(jsonrpc).is_none_or(|jsonrpc| jsonrpc != "2.0") {
        return Err(invalid("`jsonrpc` must be \"2.0\""));
    }
    let name = text(method).ok_or_else(|| invalid("`method` must be a string"))?;
    let version = version?;
    format.dialect = Dialect::new(version, Binding::JsonRpc);
    let (method, extension) = match Method::from_rpc_name(&name, version) {
        Some(method) => (method, None),
        None if extensions.iter().any(|known| *known == name) => (Method::Extension, Some(name.into_owned())),
        None => return Err(unknown_method(&name, version)),
    };
    format.method = Some(method);
    let params = match params.filter(|params| decoder.doc.kind(*params) != Kind::Null) {
        Some(params) => params,
        None => decoder.doc.put(NodeId::ROOT, "params", New::Json(Kind::Object, "{}")),
    };
    // Only a send makes sense with no answer, so only there could a null id mean that none is wanted.
    let null_id = null_id.filter(|_| !method.sends() && method != Method::Extension);
    if let Some(null_id) = null_id {
        decoder.doc.set(null_id, New::Json(Kind::Number, STAND_IN_ID));
        decoder.repairs.insert(Repair::RequestId);
    }
    let unanswerable = id.or(null_id).is_none().then(|| invalid("`id` is required"));
    Ok(RequestEnvelope { method, extension, params, unanswerable })
}

fn is_request_id(decoder: &Decoder<'_, '_>, id: NodeId) -> bool {
    let text = decoder.doc.text(id);
    match decoder.doc.kind(id) {
        Kind::Text => text.len() <= decoder.limits.id_length && !gate_sanitize::has_hidden(&text),
        Kind::Number => text.parse::<i64>().is_ok_and(|number| number.unsigned_abs() <= MAX_NUMERIC_ID),
        Kind::Null | Kind::Bool | Kind::List | Kind::Object => false,
    }
}

fn unknown_method(name: &str, version: Version) -> Refusal {
    match [Version::V1_0, Version::V0_3]
        .into_iter()
        .find(|other| Method::from_rpc_name(name, *other).is_some())
    {
        Some(other) => Reason::VersionUnsupported.because(format!(
            "{name} is a method of A2A {}, but the call is in {}; the A2A-Version header sets that",
            other.as_str(),
            version.as_str()
        )),
        None => Reason::UnknownMethod.because(format!("A2A {} has no such method", version.as_str())),
    }
}
