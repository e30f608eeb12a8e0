//! An error on the wire, the gateway's or an agent's, in a form that any binding can write.

use gate_sanitize::Cleaner;
use http::StatusCode;
use serde_json::{Map, Value, json};

use crate::decode::malformed;
use crate::json::{Document, JsonLimits, clean_document};
use crate::words::is_same_word;
use crate::{Reason, Refusal, Version};

/// An error for a caller.
#[derive(Clone, Debug)]
pub struct A2aError {
    /// The JSON-RPC code.
    pub code: i64,
    /// The HTTP status in REST.
    pub(crate) http: StatusCode,
    /// Whether JSON-RPC uses that status too, rather than 200.
    pub(crate) of_transport: bool,
    pub(crate) grpc: u8,
    pub(crate) message: String,
    /// JSON-RPC's `data`, or the `details` of the other bindings.
    pub(crate) details: Option<Value>,
}

const INTERNAL_ERROR: i64 = -32603;
const INVALID_PARAMS: i64 = -32602;
const METHOD_NOT_FOUND: i64 = -32601;
const TASK_NOT_FOUND: i64 = -32001;
const NO_EXTENDED_CARD: i64 = -32007;

const ERROR_DOMAIN: &str = "a2a-protocol.org";

/// A2A's own errors: JSON-RPC code, `ErrorInfo` reason and text.
const A2A_ERRORS: [(i64, &str, &str); 9] = [
    (TASK_NOT_FOUND, "TASK_NOT_FOUND", "Task not found"),
    (-32002, "TASK_NOT_CANCELABLE", "Task cannot be canceled"),
    (-32003, "PUSH_NOTIFICATION_NOT_SUPPORTED", "Push notifications are not supported"),
    (-32004, "UNSUPPORTED_OPERATION", "This operation is not supported"),
    (-32005, "CONTENT_TYPE_NOT_SUPPORTED", "Content type not supported"),
    (-32006, "INVALID_AGENT_RESPONSE", "Invalid agent response"),
    (NO_EXTENDED_CARD, "EXTENDED_AGENT_CARD_NOT_CONFIGURED", "No extended card is configured"),
    (-32008, "EXTENSION_SUPPORT_REQUIRED", "An extension is required"),
    (-32009, "VERSION_NOT_SUPPORTED", "Version not supported"),
];

/// gRPC's status names, by number.
const GRPC_NAMES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

/// Stands in for an agent's own words about what went wrong.
pub(crate) const WITHHELD_TEXT: &str = "The agent reported an error";

/// How Python, Node, Java and Go write a stack trace.
const TRACE_MARKS: [&str; 5] =
    ["Traceback (most recent call last)", "\n  File \"", "\n    at ", "\n\tat ", "\ngoroutine "];

/// The members in which frameworks put a trace, perhaps as a list of frames that has none of those marks.
const TRACE_KEYS: [&str; 3] = ["stack", "stackTrace", "traceback"];

/// An error is a few lines; a larger one is a dump of something else.
const MAX_ERROR_SIZE: usize = 64 * 1024;

impl From<&Refusal> for A2aError {
    fn from(refusal: &Refusal) -> Self {
        let wire = refusal.reason.wire();
        let code = i64::from(wire.json_rpc);
        let before_json_rpc =
            matches!(refusal.reason, Reason::BadHttp | Reason::NoSuchPath | Reason::WrongVerb);
        Self {
            code,
            http: wire.http,
            of_transport: code > -32000 || before_json_rpc,
            grpc: wire.grpc,
            message: refusal.message().into_owned(),
            details: error_info(code),
        }
    }
}

fn error_info(code: i64) -> Option<Value> {
    let (_, reason, _) = A2A_ERRORS.iter().find(|error| error.0 == code)?;
    Some(
        json!([{ "@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": ERROR_DOMAIN }]),
    )
}

impl A2aError {
    /// Reads the `error` object of a JSON-RPC response.
    pub(crate) fn from_json_rpc(error: &[u8]) -> Result<Self, Refusal> {
        let mut error = read_object(error)?;
        let code =
            error.get("code").and_then(Value::as_i64).ok_or_else(|| malformed("an error has no code"))?;
        let mut read = Self::of_agent(StatusCode::INTERNAL_SERVER_ERROR, 13, &error, None)?;
        (read.code, read.details) = (code, error.remove("data").filter(|data| !data.is_null()));
        Ok(read)
    }

    /// Reads a REST error body. One inside a stream has no `status` of its own.
    ///
    /// Any proxy can answer 404 in JSON, so a 404 counts only if something marks it as A2A's.
    pub fn from_rest(status: Option<StatusCode>, body: &[u8]) -> Result<Self, Refusal> {
        let mut body = read_object(body)?;
        let mut error = match body.remove("error") {
            Some(Value::Object(error)) => error,
            _ => body,
        };
        let code = error.get("code").and_then(Value::as_i64);
        let inner = code.and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
        let http = status.or(inner).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let name = error.get("status").and_then(Value::as_str);
        let grpc = GRPC_NAMES.iter().position(|known| Some(*known) == name).unwrap_or(match http.as_u16() {
            400 | 415 | 422 => 3,
            404 => 5,
            409 => 9,
            405 | 501 => 12,
            429 => 8,
            _ => 13,
        });
        let details = error.remove("details").filter(Value::is_array);
        let mut read = Self::of_agent(http, grpc as u8, &error, details)?;
        if http == StatusCode::TOO_MANY_REQUESTS && read.code == INTERNAL_ERROR {
            (read.code, read.of_transport) = (Reason::AgentRateLimited.wire().json_rpc.into(), true);
        }
        // The JS SDK's 0.3 server gives the JSON-RPC code in REST too.
        read.code = code.filter(|code| code.is_negative()).unwrap_or(read.code);
        let in_domain = |detail: &Value| detail.get("domain").is_some_and(|domain| domain == ERROR_DOMAIN);
        let is_marked =
            code.is_some_and(i64::is_negative) || each_detail(read.details.as_ref()).any(in_domain);
        if read.code == METHOD_NOT_FOUND && !is_marked {
            return Err(malformed("a 404 is not an error of A2A"));
        }
        Ok(read)
    }

    fn of_agent(
        http: StatusCode,
        grpc: u8,
        error: &Map<String, Value>,
        details: Option<Value>,
    ) -> Result<Self, Refusal> {
        let message = error
            .get("message")
            .and_then(Value::as_str)
            .ok_or_else(|| malformed("an error has no message"))?;
        Ok(Self::from_status(http, grpc, message.to_owned(), details))
    }

    pub(crate) fn from_status(http: StatusCode, grpc: u8, message: String, details: Option<Value>) -> Self {
        let reasons = each_detail(details.as_ref()).filter_map(|detail| detail.get("reason"));
        let known = reasons.filter_map(|reason| A2A_ERRORS.iter().find(|error| reason == error.1)).next();
        let code = known.map(|error| error.0).unwrap_or_else(|| match grpc {
            3 => INVALID_PARAMS,
            5 => code_of_not_found(&message),
            9 | 12 => -32004,
            _ => INTERNAL_ERROR,
        });
        Self { code, http, of_transport: false, grpc, message, details }
    }

    /// Whether the agent says that it has no such task.
    pub fn is_task_not_found(&self) -> bool {
        self.code == TASK_NOT_FOUND
    }

    /// Removes hidden characters and anything like a stack trace.
    pub fn clean(&mut self, cleaner: &mut Cleaner) -> Result<(), Refusal> {
        // Validation errors run to several lines too, and are the caller's to read.
        let is_long = self.message.trim().contains('\n') && self.code != INVALID_PARAMS;
        if is_long || has_stack_trace(&self.message) {
            self.withhold_text();
        }
        self.details.take_if(|details| !remove_traces(details));
        if self.code == INTERNAL_ERROR {
            self.details = None;
        }
        let json = json!([self.message, self.details]).to_string();
        let cleaned =
            clean_document(json.as_bytes(), cleaner, JsonLimits::default()).map_err(Refusal::of_reply)?;
        (self.message, self.details) = serde_json::from_str(&cleaned)
            .map_err(|_| Reason::InvalidReply.because("an error is unreadable"))?;
        Ok(())
    }

    /// Lets `edit` change the message and the details, which it gets as the members of a JSON object.
    pub fn edit(&mut self, edit: impl FnOnce(Vec<u8>) -> Result<Vec<u8>, Refusal>) -> Result<(), Refusal> {
        let json =
            edit(json!({ "message": self.message, "details": self.details }).to_string().into_bytes())?;
        let mut edited: Map<String, Value> = serde_json::from_slice(&json).unwrap_or_default();
        self.message = edited.get("message").and_then(Value::as_str).unwrap_or(WITHHELD_TEXT).to_owned();
        self.details = edited.remove("details").filter(|details| !details.is_null());
        Ok(())
    }

    /// Rewrites the message, and each string and key of the details.
    pub fn rewrite(&mut self, rewrite: &mut impl FnMut(&str) -> String) {
        self.message = rewrite(&self.message);
        self.details.iter_mut().for_each(|details| rewrite_strings(details, rewrite));
    }

    /// Keeps the code alone. SDK agents put the text of an exception into the rest.
    pub fn withhold_text(&mut self) {
        let known = A2A_ERRORS.iter().find(|error| error.0 == self.code).map(|error| error.2);
        let text =
            known.unwrap_or(if self.code == INVALID_PARAMS { "Invalid parameters" } else { WITHHELD_TEXT });
        (self.message, self.details) = (text.to_owned(), error_info(self.code));
    }

    pub(crate) fn json_rpc_error(&self) -> Value {
        let mut error =
            Map::from_iter([("code".into(), self.code.into()), ("message".into(), json!(self.message))]);
        error.extend(self.details.clone().map(|data| ("data".into(), data)));
        error.into()
    }

    pub(crate) fn rest_body(&self, version: Version) -> Value {
        let error = json!({
            "code": self.http.as_u16(),
            "status": GRPC_NAMES.get(usize::from(self.grpc)),
            "message": self.message,
            "details": self.details.as_ref().filter(|details| details.is_array()).unwrap_or(&json!([])),
        });
        match version {
            Version::V1_0 => json!({ "error": error }),
            // Older clients read the top level, and newer ones that speak 0.3 read `error`.
            Version::V0_3 | Version::V0_1 => {
                json!({ "code": self.code, "message": self.message, "error": error })
            }
        }
    }
}

/// Whether `text` holds something like a stack trace.
pub fn has_stack_trace(text: &str) -> bool {
    TRACE_MARKS.iter().any(|mark| text.contains(mark))
}

/// Takes the stack traces out of `value`, and says whether the rest is to be kept.
fn remove_traces(value: &mut Value) -> bool {
    match value {
        Value::String(text) => !has_stack_trace(text),
        // A trace that is cut into lines has its mark in only one of them.
        Value::Array(items) if items.iter().filter_map(Value::as_str).any(has_stack_trace) => false,
        Value::Array(items) if !items.is_empty() => {
            items.retain_mut(remove_traces);
            !items.is_empty()
        }
        Value::Object(members) if !members.is_empty() => {
            let is_trace =
                |key: &str| has_stack_trace(key) || TRACE_KEYS.iter().any(|name| is_same_word(key, name));
            members.retain(|key, member| !is_trace(key) && remove_traces(member));
            !members.is_empty()
        }
        _ => true,
    }
}

fn each_detail(details: Option<&Value>) -> impl Iterator<Item = &Value> {
    details.and_then(Value::as_array).into_iter().flatten()
}

/// Before 1.0 only the text says what was not found. A proxy's text may quote a path such as
/// `/tasks/ID`, but does not speak of a task.
fn code_of_not_found(message: &str) -> i64 {
    let message = message.to_ascii_lowercase();
    let mut words = message.split_whitespace().map(|word| word.trim_end_matches([':', '.', ',']));
    if words.any(|word| matches!(word, "task" | "tasknotfound" | "tasknotfounderror")) {
        TASK_NOT_FOUND
    } else if message.contains("extended card") {
        NO_EXTENDED_CARD
    } else {
        METHOD_NOT_FOUND
    }
}

fn read_object(json: &[u8]) -> Result<Map<String, Value>, Refusal> {
    if json.len() > MAX_ERROR_SIZE {
        return Err(malformed(format!("an error is larger than {MAX_ERROR_SIZE} bytes")));
    }
    Document::parse(json, JsonLimits::default())?;
    serde_json::from_slice(json).map_err(|_| malformed("an error is not an object"))
}

fn rewrite_strings(value: &mut Value, rewrite: &mut impl FnMut(&str) -> String) {
    match value {
        Value::String(text) => *text = rewrite(text),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_strings(item, rewrite)),
        Value::Object(members) => {
            members.values_mut().for_each(|member| rewrite_strings(member, rewrite));
            *members =
                std::mem::take(members).into_iter().map(|(key, member)| (rewrite(&key), member)).collect();
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
