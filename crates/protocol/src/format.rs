//! How one call's answers are wrapped.

use std::borrow::Cow;

use http::StatusCode;

use crate::dialect::JsonFlavor;
use crate::json::{JsonLimits, NodeId, parse_message, write_string};
use crate::{A2aError, Binding, Dialect, Method, Refusal, Version, sse};

/// All that is needed to read a call's answers and to write them, refusals included.
#[derive(Clone, Debug)]
pub struct ReplyFormat {
    /// The caller's dialect, or the best guess at it until the request has been read.
    pub dialect: Dialect,
    /// The method, once it is known.
    pub method: Option<Method>,
    /// The JSON-RPC id, as JSON.
    pub(crate) id: Cow<'static, str>,
    /// Notifications and the tasks of a list travel with no JSON-RPC envelope.
    bare: bool,
}

/// An error as an HTTP response.
#[derive(Debug)]
pub struct ErrorBody {
    /// The status.
    pub status: StatusCode,
    /// Whether the body is an event stream rather than JSON.
    pub is_stream: bool,
    /// The body.
    pub body: Vec<u8>,
}

impl ReplyFormat {
    /// The format of a call that has not been read yet.
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, method: None, id: "null".into(), bare: false }
    }

    /// The format of a call whose path names its method.
    pub fn of_method(dialect: Dialect, method: Method) -> Self {
        Self { method: Some(method), ..Self::new(dialect) }
    }

    /// The format of a task on its own, as a list holds it.
    pub fn bare_task(dialect: Dialect) -> Self {
        Self { method: Some(Method::Get), bare: true, ..Self::new(dialect) }
    }

    /// The format of a webhook notification. Senders ignore the dialect of the call that `registered`
    /// the webhook, so the body decides.
    pub fn of_notification(json: &[u8], registered: Version, limits: JsonLimits) -> Result<Self, Refusal> {
        let doc = parse_message(json, limits).map_err(|error| Refusal::from(error).of_reply())?;
        let has = |key| doc.member(NodeId::ROOT, key).is_some();
        let version = match registered {
            Version::V0_1 => Version::V0_1,
            _ if has("kind") || has("status") => Version::V0_3,
            _ => Version::V1_0,
        };
        Ok(Self {
            method: Some(Method::Stream),
            bare: true,
            ..Self::new(Dialect::new(version, Binding::JsonRpc))
        })
    }

    pub(crate) fn has_envelope(&self) -> bool {
        self.dialect.binding == Binding::JsonRpc && !self.bare
    }

    /// The answer that has `result` as its result.
    pub fn result(&self, result: Vec<u8>) -> Vec<u8> {
        if self.has_envelope() { self.envelope("result", &result) } else { result }
    }

    fn envelope(&self, member: &str, json: &[u8]) -> Vec<u8> {
        [format!(r#"{{"jsonrpc":"2.0","id":{},"{member}":"#, self.id).as_bytes(), json, b"}"].concat()
    }

    fn error_json(&self, error: &A2aError) -> Vec<u8> {
        if self.has_envelope() {
            self.envelope("error", error.json_rpc_error().to_string().as_bytes())
        } else {
            error.rest_body(self.dialect.version).to_string().into_bytes()
        }
    }

    /// An error that ends the call before any event, in JSON-RPC or REST.
    pub fn error(&self, error: &A2aError) -> ErrorBody {
        let in_band = self.has_envelope() && !error.of_transport;
        let status = if in_band { StatusCode::OK } else { error.http };
        // Older clients take any 200 to a streaming call for an event stream, and in 1.0 so do Go's and .NET's,
        // whose ids are strings. The JS client and the conformance kit, whose ids are numbers, want plain JSON.
        let expects_events = self.dialect.version != Version::V1_0 || self.id.starts_with('"');
        let is_stream = in_band && expects_events && self.method.is_some_and(Method::streams);
        let mut body = Vec::new();
        if is_stream {
            self.write_error_event(error, &mut body);
        } else {
            body = self.error_json(error);
        }
        ErrorBody { status, is_stream, body }
    }

    /// Appends an error as the last event of a stream, in JSON-RPC or REST.
    pub fn write_error_event(&self, error: &A2aError, out: &mut Vec<u8>) {
        // In REST only the name marks an error. In older JSON-RPC, agents leave it unnamed.
        let named = self.dialect.version == Version::V1_0 || !self.has_envelope();
        sse::write_event(out, named.then_some("error"), &self.error_json(error));
    }

    /// An event, as the agent would write it, that replaces an artifact with `artifact`.
    pub fn artifact_event(&self, task: &str, context: Option<&str>, artifact: &[u8]) -> Vec<u8> {
        self.chunk(task, context, r#""lastChunk":true"#, artifact)
    }

    /// An event, as the agent would write it, that ends the artifact `key` and adds nothing to it.
    pub fn closing_event(&self, task: &str, context: Option<&str>, key: &str) -> Vec<u8> {
        let flags = r#""append":true,"lastChunk":true"#;
        let artifact = match self.dialect.flavor() {
            JsonFlavor::V01 => format!(r#"{{"index":{key},{flags},"parts":[]}}"#),
            JsonFlavor::V1 | JsonFlavor::V03JsonRpc | JsonFlavor::V03Proto => {
                serde_json::json!({ "artifactId": key, "parts": [] }).to_string()
            }
        };
        self.chunk(task, context, flags, artifact.as_bytes())
    }

    /// An event, as the agent would write it, with a task that has failed for `cause` and has no artifacts.
    pub fn failure_event(&self, task: &str, context: Option<&str>, cause: &str) -> Vec<u8> {
        use serde_json::json;
        let (flavor, id) = (self.dialect.flavor(), "a2a-gate-withheld");
        let message = match flavor {
            JsonFlavor::V1 => json!({ "messageId": id, "role": "ROLE_AGENT", "parts": [{ "text": cause }] }),
            JsonFlavor::V03Proto => {
                json!({ "messageId": id, "role": "ROLE_AGENT", "content": [{ "text": cause }] })
            }
            JsonFlavor::V03JsonRpc => {
                json!({ "kind": "message", "messageId": id, "role": "agent", "parts": [{ "kind": "text", "text": cause }] })
            }
            JsonFlavor::V01 => json!({ "role": "agent", "parts": [{ "type": "text", "text": cause }] }),
        };
        let state = if flavor.is_proto() { "TASK_STATE_FAILED" } else { "failed" };
        let mut members = serde_json::Map::from_iter([
            ("id".to_owned(), task.into()),
            ("status".to_owned(), json!({ "state": state, "message": message })),
        ]);
        members.extend(
            context.filter(|_| flavor != JsonFlavor::V01).map(|id| ("contextId".to_owned(), id.into())),
        );
        members.extend((flavor == JsonFlavor::V03JsonRpc).then(|| ("kind".to_owned(), "task".into())));
        let event = if flavor.is_proto() { json!({ "task": members }) } else { members.into() };
        self.result(event.to_string().into_bytes())
    }

    /// An event, as the agent would write it, that appends `text` to the artifact `key`.
    pub fn text_event(
        &self,
        task: &str,
        context: Option<&str>,
        key: &str,
        text: &str,
        media_type: Option<&str>,
    ) -> Vec<u8> {
        let mut part = serde_json::Map::from_iter([("text".to_owned(), text.into())]);
        let (name, value) = match self.dialect.flavor() {
            JsonFlavor::V1 => ("mediaType", media_type),
            JsonFlavor::V03Proto => ("mediaType", None),
            JsonFlavor::V03JsonRpc => ("kind", Some("text")),
            JsonFlavor::V01 => ("type", Some("text")),
        };
        part.extend(value.map(|value| (name.to_owned(), value.into())));
        let parts = serde_json::json!([part]);
        let artifact = match self.dialect.flavor() {
            JsonFlavor::V01 => format!(r#"{{"index":{key},"append":true,"parts":{parts}}}"#),
            JsonFlavor::V1 | JsonFlavor::V03JsonRpc | JsonFlavor::V03Proto => {
                serde_json::json!({ "artifactId": key, "parts": parts }).to_string()
            }
        };
        self.chunk(task, context, r#""append":true"#, artifact.as_bytes())
    }

    fn chunk(&self, task: &str, context: Option<&str>, flags: &str, artifact: &[u8]) -> Vec<u8> {
        let flavor = self.dialect.flavor();
        let mut event = Vec::from(match flavor {
            JsonFlavor::V1 | JsonFlavor::V03Proto => format!(r#"{{"artifactUpdate":{{{flags},"taskId":"#),
            JsonFlavor::V03JsonRpc => format!(r#"{{"kind":"artifact-update",{flags},"taskId":"#),
            JsonFlavor::V01 => r#"{"id":"#.to_owned(),
        });
        write_string(task, &mut event);
        if let Some(context) = context.filter(|_| flavor != JsonFlavor::V01) {
            event.extend_from_slice(br#","contextId":"#);
            write_string(context, &mut event);
        }
        let end = if flavor.is_proto() { "}}" } else { "}" };
        event.extend([r#","artifact":"#.as_bytes(), artifact, end.as_bytes()].concat());
        self.result(event)
    }
}
