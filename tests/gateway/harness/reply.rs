//! The gateway's answers, read back into 1.0's spelling.

use std::fmt;

use gate_protocol::{JsonLimits, grpc};
use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::*;

/// A refusal as each binding must show it. JSON-RPC codes are the protocol's own, which travel with HTTP 200.
#[derive(Clone, Copy, Debug)]
pub struct Refused {
    json_rpc: &'static [i64],
    http: u16,
    grpc: i64,
    /// The `ErrorInfo` reason, where the protocol has one.
    reason: &'static str,
}

const fn refused(json_rpc: &'static [i64], http: u16, grpc: i64, reason: &'static str) -> Refused {
    Refused { json_rpc, http, grpc, reason }
}

pub const UNAUTHENTICATED: Refused = refused(&[], 401, 16, "");
pub const FORBIDDEN: Refused = refused(&[], 403, 7, "");
pub const TOO_MANY: Refused = refused(&[], 429, 8, "");
pub const TOO_LARGE: Refused = refused(&[], 413, 8, "");
pub const BAD_GATEWAY: Refused = refused(&[], 502, 14, "");
pub const UNAVAILABLE: Refused = refused(&[], 503, 14, "");
pub const TIMED_OUT: Refused = refused(&[], 504, 4, "");
pub const MALFORMED: Refused = refused(&[-32700, -32600, -32602], 400, 3, "");
pub const INVALID_PARAMS: Refused = refused(&[-32602], 400, 3, "");
pub const NO_METHOD: Refused = refused(&[-32601], 404, 12, "");
pub const NOT_FOUND: Refused = refused(&[-32001], 404, 5, "TASK_NOT_FOUND");
pub const NO_PUSH: Refused = refused(&[-32003], 400, 9, "PUSH_NOTIFICATION_NOT_SUPPORTED");
pub const UNSUPPORTED: Refused = refused(&[-32004], 400, 9, "UNSUPPORTED_OPERATION");
pub const INVALID_REPLY: Refused = refused(&[-32006], 500, 13, "INVALID_AGENT_RESPONSE");
pub const AGENT_FAILED: Refused = refused(&[-32603], 500, 13, "");
pub const WRONG_VERSION: Refused = refused(&[-32009], 400, 9, "VERSION_NOT_SUPPORTED");

/// A whole answer.
pub struct Reply {
    dialect: Dialect,
    pub status: u16,
    pub headers: HeaderMap,
    /// The body as sent. In gRPC, the JSON of each message and of the status.
    pub body: String,
    /// The result, or each event of a stream.
    pub results: Vec<Value>,
    /// The error, with the binding's own `code`.
    pub error: Option<Value>,
    /// Whether the connection broke before the answer ended.
    pub cut: bool,
}

impl Reply {
    pub fn header(&self, name: &str) -> String {
        header(&self.headers, name)
    }

    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.status) && self.error.is_none() && !self.cut
    }

    /// The first result of an answer that must be a success.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(self.is_ok(), "expected success: {self:.3000}");
        self.results.first().cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn task(&self) -> Value {
        let mut result = self.ok();
        take(&mut result, "task").unwrap_or(result)
    }

    /// The parts of every artifact that arrived, in a task or in events.
    pub fn parts(&self) -> Vec<Value> {
        let artifacts = self.results.iter().flat_map(|result| {
            let whole = result.get("task").unwrap_or(result)["artifacts"].items();
            whole.iter().chain(result["artifactUpdate"].get("artifact"))
        });
        artifacts.flat_map(|artifact| artifact["parts"].items().to_vec()).collect()
    }

    /// The text of [`Self::parts`], joined.
    pub fn prose(&self) -> String {
        self.parts().iter().filter_map(|part| part["text"].as_str()).collect()
    }

    /// Asserts that the answer is this refusal, or a stream that ends with it.
    #[track_caller]
    pub fn is(&self, expected: Refused) -> &Self {
        let code = self.error.as_ref().and_then(|error| error["code"].as_i64());
        let has_status = |status| self.status == status || (self.status == 200 && self.is_stream());
        let matches = match self.dialect.binding {
            Binding::JsonRpc if expected.json_rpc.is_empty() => {
                // A2A leaves the code of these open. In a stream, ours is the only sign of which one it is.
                self.status == expected.http && code.is_some()
                    || has_status(expected.http) && code == Some(-31000 - i64::from(expected.http))
            }
            Binding::JsonRpc => {
                self.status == 200 && code.is_some_and(|code| expected.json_rpc.contains(&code))
            }
            Binding::Rest => has_status(expected.http) && code == Some(expected.http.into()),
            Binding::Grpc => self.status == 200 && code == Some(expected.grpc),
        };
        let is_explained = self.dialect.version != Version::V1_0 || self.body.contains(expected.reason);
        assert!(matches && is_explained && !self.cut, "expected {expected:?}: {self:.3000}");
        assert_ne!(self.header("x-request-id"), "");
        self
    }

    fn is_stream(&self) -> bool {
        self.header("content-type").starts_with("text/event-stream")
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dialect, status, headers, body, cut, .. } = self;
        f.pad(&format!("{dialect:?} {status} cut={cut} {headers:?} {body}"))
    }
}

/// An answer that is still arriving. Dropping it hangs up.
pub struct Stream {
    method: Method,
    incoming: Incoming,
    unread: Vec<u8>,
    ended: bool,
    taken: usize,
    pub reply: Reply,
}

impl Stream {
    pub(super) fn new(dialect: Dialect, method: Method, response: Response<Incoming>) -> Self {
        let (head, incoming) = response.into_parts();
        let (status, headers) = (head.status.as_u16(), head.headers);
        let reply =
            Reply { dialect, status, headers, body: String::new(), results: vec![], error: None, cut: false };
        Self { method, incoming, unread: Vec::new(), ended: false, taken: 0, reply }
    }

    /// The next event, which must come.
    #[track_caller]
    pub fn event(&mut self) -> Value {
        self.read_until(|reply, taken| reply.results.len() > taken);
        self.taken += 1;
        self.reply.results[self.taken - 1].clone()
    }

    /// Reads until this text has arrived.
    #[track_caller]
    pub fn awaits(&mut self, text: &str) {
        self.read_until(|reply, _| reply.body.contains(text));
    }

    pub fn finish(mut self) -> Reply {
        while !self.ended {
            self.read();
        }
        self.reply
    }

    #[track_caller]
    fn read_until(&mut self, enough: impl Fn(&Reply, usize) -> bool) {
        while !enough(&self.reply, self.taken) {
            assert!(!self.ended, "the stream ended early: {}", self.reply);
            self.read();
        }
    }

    fn read(&mut self) {
        match wait(self.incoming.frame()) {
            Some(Ok(frame)) => match frame.into_data() {
                Ok(bytes) => self.unread.extend_from_slice(&bytes),
                Err(frame) => self.reply.headers.extend(frame.into_trailers().unwrap()),
            },
            end => (self.ended, self.reply.cut) = (true, end.is_some()),
        }
        if self.reply.header("content-type").starts_with("application/grpc") {
            self.read_frames();
        } else if self.reply.is_stream() {
            while let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                let event = String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap();
                event.lines().filter_map(|line| line.strip_prefix("data: ")).for_each(|json| self.note(json));
                self.reply.body += &event;
            }
        } else if self.ended {
            let body = String::from_utf8_lossy(&self.unread).into_owned();
            self.note(&body);
            self.reply.body = body;
        }
    }

    fn read_frames(&mut self) {
        while let Some([_, length @ ..]) = self.unread.first_chunk::<5>()
            && let end = 5 + u32::from_be_bytes(*length) as usize
            && end <= self.unread.len()
        {
            let (version, frame) = (self.reply.dialect.version, Vec::from_iter(self.unread.drain(..end)));
            let json = grpc::reply_to_json(version, self.method, &frame[5..], JsonLimits::default()).unwrap();
            let json = String::from_utf8(json).unwrap();
            self.note(&json);
            self.reply.body += &json;
        }
        if self.ended && !self.reply.cut {
            let grpc::Status { code, message, details } = grpc::Status::read(&self.reply.headers).unwrap();
            if code != 0 {
                let error = json!({ "code": code, "message": message, "details": details });
                self.reply.body += &error.to_string();
                self.reply.error = Some(error);
            }
        }
    }

    fn note(&mut self, json: &str) {
        let Ok(mut value) = serde_json::from_str::<Value>(json) else { return };
        assert!(self.reply.error.is_none(), "{json} follows the error in {}", self.reply);
        let dialect = self.reply.dialect;
        if let Some(error) = take(&mut value, "error") {
            return self.reply.error = Some(error);
        }
        if dialect.binding == Binding::JsonRpc {
            value = take(&mut value, "result").unwrap_or_default();
        }
        self.reply.results.push(match self.method {
            Method::Send | Method::Stream | Method::Subscribe => unspell_event(dialect, value),
            Method::Get | Method::Cancel => unspell(dialect, value),
            _ => value,
        });
    }
}
