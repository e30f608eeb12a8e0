//! Carries JSON through a translation, as the gateway does.

use bytes::Bytes;
use gate_protocol::{
    Answer, Binding, Call, Dialect, JsonLimits, Method, Outgoing, Refusal, Reply, ReplyFormat, Route, Target,
    Translation, Version,
};
use serde_json::{Value, json};

pub(crate) const NEW: Dialect = Dialect::new(Version::V1_0, Binding::JsonRpc);
pub(crate) const NEW_REST: Dialect = Dialect::new(Version::V1_0, Binding::Rest);
pub(crate) const NEW_GRPC: Dialect = Dialect::new(Version::V1_0, Binding::Grpc);
pub(crate) const OLD: Dialect = Dialect::new(Version::V0_3, Binding::JsonRpc);
pub(crate) const OLD_REST: Dialect = Dialect::new(Version::V0_3, Binding::Rest);
pub(crate) const OLD_GRPC: Dialect = Dialect::new(Version::V0_3, Binding::Grpc);
pub(crate) const DIALECTS: [Dialect; 6] = [NEW, NEW_REST, NEW_GRPC, OLD, OLD_REST, OLD_GRPC];

/// A request on its way to a server.
#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) dialect: Dialect,
    pub(crate) method: Method,
    pub(crate) sent: Outgoing,
    pub(crate) left_out: Vec<String>,
}

impl Request {
    /// A request in JSON-RPC or gRPC.
    pub(crate) fn new(dialect: Dialect, method: Method, params: Value) -> Self {
        let name = method.rpc_name(dialect.version).unwrap_or("acme/ping");
        let body = match dialect.binding {
            Binding::JsonRpc => json!({ "jsonrpc": "2.0", "id": 7, "method": name, "params": params }),
            Binding::Rest | Binding::Grpc => params,
        };
        let sent = Outgoing { verb: http::Method::POST, path: "".into(), body: body.to_string().into() };
        Self { dialect, method, sent, left_out: Vec::new() }
    }

    /// Decodes the request as its server would. gRPC goes by way of protobuf.
    pub(crate) fn read<T>(&self, look: impl FnOnce(&mut Call<'_>, ReplyFormat) -> T) -> T {
        let (mut format, limits) = (ReplyFormat::of_method(self.dialect, self.method), JsonLimits::default());
        let body = format.request_body(self.sent.body.clone()).unwrap();
        let mut json = format.request_json(&http::HeaderMap::new(), body, 1 << 20, limits).unwrap();
        let target = match self.dialect.binding {
            Binding::JsonRpc => Target::JsonRpc(Ok(self.dialect.version)),
            Binding::Grpc => Target::Grpc(self.dialect.version, self.method),
            Binding::Rest => {
                let (path, query) = self.sent.path.split_once('?').unwrap_or((&self.sent.path, ""));
                let Route::Rest(path) = Route::find(&self.sent.verb, path, false).unwrap() else { panic!() };
                json = path.query_as_json(Some(query)).map_or(json, Bytes::from);
                Target::Rest(path)
            }
        };
        let mut call = Call::parse(target, &["acme/ping".into()], &json, limits, &mut format).unwrap();
        assert_eq!((call.dialect(), call.method()), (self.dialect, self.method));
        look(&mut call, format)
    }

    pub(crate) fn translate(&self, dialect: Dialect, tenant: Option<&str>) -> Result<Self, Refusal> {
        self.read(|call, format| {
            let mut translation = Translation::new(format, dialect);
            let sent = translation.request(call, tenant)?;
            Ok(Self { dialect, method: self.method, sent, left_out: translation.take_left_out() })
        })
    }

    pub(crate) fn to(&self, dialect: Dialect) -> Self {
        self.translate(dialect, None).unwrap()
    }

    pub(crate) fn params(&self) -> Value {
        let body = parse(&self.sent.body);
        if self.dialect.binding == Binding::JsonRpc { body["params"].clone() } else { body }
    }
}

/// Parses strictly, since a key that is written twice would otherwise go unseen.
pub(crate) fn parse(json: &[u8]) -> Value {
    gate_protocol::json::Document::parse(json, JsonLimits::default()).unwrap();
    serde_json::from_slice(json).unwrap()
}

/// The agent's answer that has this result.
pub(crate) fn answer(translation: &Translation, result: &Value) -> Vec<u8> {
    translation.agent_format().result(result.to_string().into())
}

pub(crate) fn decode<'j>(format: &ReplyFormat, json: &'j [u8]) -> Reply<'j> {
    let Answer::Result(envelope) = Answer::parse(format, json, JsonLimits::default()).unwrap() else {
        panic!()
    };
    envelope.into_reply().unwrap()
}

/// The result in an answer for the caller.
pub(crate) fn result(translation: &Translation, json: &[u8]) -> Value {
    let has_envelope = translation.caller().dialect.binding == Binding::JsonRpc;
    if has_envelope { parse(json)["result"].clone() } else { parse(json) }
}

pub(crate) fn translation(method: Method, agent: Dialect, caller: Dialect) -> Translation {
    Translation::new(ReplyFormat::of_method(caller, method), agent)
}

/// An agent's result as the caller gets it, and what was left out.
pub(crate) fn reply(method: Method, agent: Dialect, caller: Dialect, given: &Value) -> (Value, Vec<String>) {
    let mut translation = translation(method, agent, caller);
    let json = answer(&translation, given);
    let written = translation.reply(&decode(&translation.agent_format(), &json)).unwrap();
    decode(translation.caller(), &written);
    translation.caller().reply_body(written.clone()).unwrap();
    (result(&translation, &written), translation.take_left_out())
}
