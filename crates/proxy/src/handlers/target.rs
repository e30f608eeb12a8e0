//! What a request's line and headers ask for.

use std::sync::Arc;

use bytes::Bytes;
use gate_policy::{Agent, Caller, Limits, Policy};
use gate_protocol::{
    Binding, Dialect, Operation, Reason, Refusal, ReplyFormat, Route, Target, Version, check_path, grpc,
};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HOST};
use http::request::Parts;
use http::{HeaderMap, HeaderName, Method};
use url::form_urlencoded;

use crate::gateway::snapshot::Snapshot;
use crate::headers::VERSION;
use crate::net::budget::Lease;
use crate::pipeline::request::{may_know, no_such_agent};
use crate::telemetry::Record;

pub(super) enum Asked {
    /// The cards that the caller may read.
    Discovery,
    Card,
    Call(Target),
}

/// Whom a request is for and how to answer it, as far as it has been read. A refusal at any point is written from this.
pub(super) struct Addressee {
    pub(super) agent: Option<Arc<Agent>>,
    pub(super) format: ReplyFormat,
    asks_for_card: bool,
}

impl Addressee {
    /// For a request that has not been read. It does not depend on which agents exist.
    pub(super) fn guess(head: &Parts) -> Self {
        let path = head.uri.path();
        let binding = if is_grpc(&head.headers) {
            Binding::Grpc
        } else if head.method != Method::POST || path.contains(':') || path.contains("/tasks/") {
            Binding::Rest
        } else {
            Binding::JsonRpc
        };
        let current = head.headers.get(VERSION).is_some_and(|version| version.as_bytes().starts_with(b"1"));
        let dialect = Dialect::new(if current { Version::V1_0 } else { Version::V0_3 }, binding);
        Self { agent: None, format: ReplyFormat::new(dialect), asks_for_card: false }
    }

    pub(super) fn operation(&self) -> Option<Operation> {
        self.format
            .method
            .and_then(|method| method.operation())
            .or(self.asks_for_card.then_some(Operation::Card))
    }

    /// Finds the agent, where the path names one, and what is asked of it.
    pub(super) fn locate(
        &mut self,
        policy: &Policy,
        caller: &Caller,
        head: &Parts,
        record: &mut Record,
    ) -> Result<Asked, Refusal> {
        check_path(head.uri.path())?;
        let host = host(head)?;
        if self.format.dialect.binding == Binding::Grpc {
            let (version, method) = grpc::route(head.uri.path())
                .ok_or_else(|| Reason::UnknownMethod.because("gRPC has no such method"))?;
            self.format = ReplyFormat::of_method(Dialect::new(version, Binding::Grpc), method);
            expect_version(declared_version(head)?.unwrap_or(version), version)?;
            return Ok(Asked::Call(Target::Grpc(version, method)));
        }
        let path = policy.listen.local_path(head.uri.path());
        if head.method == Method::GET && matches!(path, "/agents" | "/agents/") {
            return Ok(self.expect(Asked::Discovery));
        }
        if let Some((agent, below)) = policy.route(host, path) {
            record.agent = Some(Arc::clone(&agent.name));
            let asked = asked_of(agent, below, head);
            if asked.is_ok() || may_know(policy, caller, agent) {
                self.agent = Some(Arc::clone(agent));
                return asked.map(|asked| self.expect(asked));
            }
        }
        // The body is read all the same, so that this refusal echoes the id as any other does.
        match self.format.dialect.binding {
            Binding::JsonRpc => Ok(Asked::Call(Target::JsonRpc(Ok(self.format.dialect.version)))),
            Binding::Rest | Binding::Grpc => Err(no_such_agent()),
        }
    }

    fn expect(&mut self, asked: Asked) -> Asked {
        match &asked {
            Asked::Call(Target::JsonRpc(_)) => self.format.dialect.binding = Binding::JsonRpc,
            Asked::Call(Target::Rest(path)) => {
                self.format = ReplyFormat::of_method(Dialect::new(path.version, Binding::Rest), path.method)
            }
            Asked::Call(Target::Grpc(..)) => {}
            Asked::Card | Asked::Discovery => self.asks_for_card = true,
        }
        asked
    }

    /// gRPC has no mount, so the call's `tenant` decides its agent, and then its authority.
    pub(super) async fn locate_grpc(
        &mut self,
        snapshot: &Snapshot,
        head: &Parts,
        tenant: Option<&str>,
        record: &mut Record,
    ) -> Result<(), Refusal> {
        let mounted = snapshot.policy.route(host(head)?, "/").map(|(agent, _)| agent);
        self.agent = match tenant.and_then(|tenant| snapshot.policy.agent(tenant)).or(mounted) {
            Some(agent) => Some(Arc::clone(agent)),
            None => snapshot.upstreams.route_grpc().await?.cloned(),
        };
        record.agent = self.agent.as_ref().map(|agent| Arc::clone(&agent.name));
        Ok(())
    }
}

/// The call's parameters as JSON, from wherever its binding puts them.
pub(super) fn json_of(
    target: &Target,
    format: &ReplyFormat,
    head: &Parts,
    body: Bytes,
    limits: &Limits,
    lease: &mut Lease,
) -> Result<Bytes, Refusal> {
    if head.headers.get_all(CONTENT_ENCODING).iter().any(|encoding| encoding != "identity") {
        return Err(Reason::ContentType.because("send the body without a Content-Encoding"));
    }
    match target {
        Target::Grpc(..) => {
            let json = format.request_json(&head.headers, body, limits.message_size, limits.json())?;
            return lease.charge(json.len()).map(|()| json);
        }
        Target::Rest(path) => match path.query_as_json(head.uri.query()) {
            Some(json) => return Ok(json.into()),
            None if body.is_empty() => return Ok(Bytes::from_static(b"{}")),
            None => {}
        },
        Target::JsonRpc(_) => {}
    }
    let is_json = only(&head.headers, &CONTENT_TYPE)?.is_some_and(is_utf8_json);
    is_json
        .then_some(body)
        .ok_or_else(|| Reason::ContentType.because("send Content-Type: application/json, in UTF-8"))
}

/// What the path `below` an agent's mount asks for.
fn asked_of(agent: &Agent, below: &str, head: &Parts) -> Result<Asked, Refusal> {
    let oldest = agent.protocol.contains(&Version::V0_1);
    let version = declared_version(head)
        .map(|version| version.unwrap_or(if oldest { Version::V0_1 } else { Version::V0_3 }));
    Ok(match Route::find(&head.method, below, version == Ok(Version::V0_1))? {
        Route::Card => Asked::Card,
        Route::JsonRpc => Asked::Call(Target::JsonRpc(version)),
        Route::Rest(path) => {
            expect_version(version?, path.version)?;
            Asked::Call(Target::Rest(path))
        }
    })
}

fn is_grpc(headers: &HeaderMap) -> bool {
    headers
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind == "application/grpc" || kind == "application/grpc+proto")
}

/// Express decodes a body by its `charset`, UTF-7 included, so no other is believed.
fn is_utf8_json(content_type: &str) -> bool {
    let mut pieces = content_type.split(';').map(str::trim);
    let is = |piece: &str, names: [&str; 2]| names.iter().any(|name| piece.eq_ignore_ascii_case(name));
    pieces.next().is_some_and(|essence| is(essence, ["application/json", "application/a2a+json"]))
        && pieces.filter_map(|parameter| parameter.split_once('=')).all(|(name, value)| {
            !name.trim().eq_ignore_ascii_case("charset")
                || is(value.trim_matches([' ', '"']), ["utf-8", "utf8"])
        })
}

/// The value of a header that may come only once.
fn only<'h>(headers: &'h HeaderMap, name: &HeaderName) -> Result<Option<&'h str>, Refusal> {
    let mut values = headers.get_all(name).iter();
    match (values.next().map(|value| value.to_str()), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(value)), None) => Ok(Some(value)),
        _ => Err(Reason::BadHttp.because(format!("{name} must come once, in ASCII"))),
    }
}

fn host(head: &Parts) -> Result<Option<&str>, Refusal> {
    match (head.uri.authority().map(|authority| authority.as_str()), only(&head.headers, &HOST)?) {
        (Some(authority), Some(host)) if !authority.eq_ignore_ascii_case(host) => {
            Err(Reason::BadHttp.because("Host disagrees with the request's authority"))
        }
        (authority, host) => Ok(authority.or(host)),
    }
}

/// `A2A-Version`, from the header or the query. Empty counts as absent.
fn declared_version(head: &Parts) -> Result<Option<Version>, Refusal> {
    let pairs = head.uri.query().into_iter().flat_map(|query| form_urlencoded::parse(query.as_bytes()));
    let in_query =
        pairs.filter(|(key, _)| key.eq_ignore_ascii_case(VERSION.as_str())).map(|(_, value)| value);
    let mut found = None;
    for text in only(&head.headers, &VERSION)?.map(Into::into).into_iter().chain(in_query) {
        if text.is_empty() {
            continue;
        }
        let version = Version::parse(&text)
            .ok_or_else(|| Reason::VersionUnsupported.because("the gateway speaks 1.0, 0.3 and 0.1"))?;
        if *found.get_or_insert(version) != version {
            return Err(Reason::BadHttp.because("A2A-Version is given twice, with two values"));
        }
    }
    Ok(found)
}

fn expect_version(declared: Version, of_path: Version) -> Result<(), Refusal> {
    if declared == of_path {
        return Ok(());
    }
    let (of_path, declared) = (of_path.as_str(), declared.as_str());
    Err(Reason::VersionUnsupported.because(format!(
        "this path belongs to A2A {of_path}, but the call is in {declared}; the A2A-Version header sets that"
    )))
}
