//! One caller's way to one agent. Every request that is made on its behalf is built and sent here.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gate_content::guard::{Direction, Guards};
use gate_policy::{Agent, Caller, Limits};
use gate_protocol::{
    Answer, Binding, Call, Dialect, Method, Outgoing, Reason, Refusal, Repair, ReplyFormat, Version, grpc,
};
use gate_state::{Key, Store};
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, TE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Request, StatusCode, Uri};
use http_body_util::Full;

use super::ids::Sealer;
use crate::agents::credentials::OnBehalf;
use crate::agents::response::{AgentResponse, UnaryBody};
use crate::agents::{AgentRequest, KnownCard, Placement, Upstream};
use crate::gateway::snapshot::Snapshot;
use crate::headers::{EVENT_STREAM, EXTENSIONS, GRPC, JSON, VERSION, spell_extensions_both_ways};
use crate::net::budget::Lease;
use crate::scanners::Panel;

/// A `historyLength` that leaves nothing out.
const WHOLE_HISTORY: i32 = 1_000_000;

/// A caller and an agent, under one snapshot.
#[derive(Clone)]
pub(super) struct AgentClient {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) agent: Arc<Agent>,
    pub(super) upstream: Arc<Upstream>,
    pub(super) card: Arc<KnownCard>,
    pub(super) caller: Caller,
    /// Names the principal's quotas of tasks in the store.
    pub(super) principal_key: Key,
    /// How much history the caller asked for, where the agent is asked for all of it so that guards can read it.
    pub(super) history_length: Option<usize>,
    /// The caller's request, of whose headers few go on.
    head: Arc<Parts>,
    /// The skill that the identity token names.
    skill: Option<String>,
}

/// A request that got no response.
pub(super) struct SendError {
    pub(super) refusal: Refusal,
    /// Whether the agent may have received it.
    pub(super) maybe_sent: bool,
}

impl From<Refusal> for SendError {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, maybe_sent: false }
    }
}

impl AgentClient {
    /// `skill` picks the skill to vouch for, given the agent's card. This fails while the agent has
    /// never shown a usable one.
    pub(super) async fn new(
        snapshot: Arc<Snapshot>,
        agent: Arc<Agent>,
        caller: Caller,
        head: Arc<Parts>,
        skill: impl FnOnce(&KnownCard) -> Option<String>,
    ) -> Result<Self, Refusal> {
        let upstream = Arc::clone(snapshot.upstreams.of(&agent)?);
        let card = upstream.card().await?;
        let principal_key = Key::of(&[caller.principal().as_str().as_bytes()]);
        Ok(Self {
            skill: skill(&card),
            snapshot,
            agent,
            upstream,
            card,
            caller,
            principal_key,
            history_length: None,
            head,
        })
    }

    /// The same client after a reload. The card stays, since the call is already under way.
    pub(super) fn under(
        &self,
        snapshot: Arc<Snapshot>,
        agent: Arc<Agent>,
        caller: Caller,
    ) -> Result<Self, Refusal> {
        let upstream = Arc::clone(snapshot.upstreams.of(&agent)?);
        Ok(Self { snapshot, agent, upstream, caller, ..self.clone() })
    }

    /// Copies the caller's headers, which as they came would pin its connection's read buffer.
    pub(super) fn copy_headers(&mut self) {
        let copy =
            |value: &HeaderValue| HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone());
        let (mut head, ()) = Request::new(()).into_parts();
        head.headers = self.headers().iter().map(|(name, value)| (name.clone(), copy(value))).collect();
        self.head = Arc::new(head);
    }

    pub(super) fn headers(&self) -> &HeaderMap {
        &self.head.headers
    }

    pub(super) fn skill(&self) -> Option<&str> {
        self.skill.as_deref()
    }

    pub(super) fn sealer(&self) -> Sealer<'_> {
        Sealer { keys: &self.snapshot.secrets, agent: &self.agent }
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.snapshot.policy.limits
    }

    /// The built-in guards on what travels in `direction`.
    pub(super) fn guards(&self, direction: Direction) -> Guards {
        gate_policy::built_in_guards(&self.snapshot.policy, &self.caller, &self.agent, direction)
    }

    /// The outside scanners on what travels in `direction`, if there are any.
    pub(super) fn scanners(&self, direction: Direction) -> Option<Panel> {
        self.snapshot.scanners.panel(&self.snapshot.policy, &self.caller, &self.agent, direction)
    }

    /// The `historyLength` that gets all of a history. In 1.0 that is none, and LangGraph refuses one above 10. Some older
    /// agents give no history without one.
    pub(super) fn whole_history(&self, dialect: Dialect) -> Option<i32> {
        let is_current =
            dialect.version != Version::V0_1 && self.card.dialects().any(|it| it.version == Version::V1_0);
        (!is_current).then_some(WHOLE_HISTORY)
    }

    pub(super) fn store(&self) -> &Store {
        &self.snapshot.store
    }

    /// Whether the gateway adapts calls in `dialect` and their replies. It never does for 0.1.
    pub(super) fn translates(&self, dialect: Dialect) -> bool {
        self.agent.translate && dialect.version != Version::V0_1
    }

    /// Builds a request afresh. Of the caller's headers it gets only those that are listed.
    pub(super) fn request(&self, format: &ReplyFormat, outgoing: Outgoing) -> Result<AgentRequest, Refusal> {
        let (dialect, has_body) = (format.dialect, outgoing.verb == http::Method::POST);
        let mut request = Box::new(Request::new(Full::new(format.request_body(outgoing.body)?)));
        *request.uri_mut() = self.uri(format, &outgoing.path)?;
        *request.method_mut() = outgoing.verb;
        let headers = request.headers_mut();
        headers.reserve(8);
        headers.insert(VERSION, HeaderValue::from_static(dialect.version.as_str()));
        if dialect.binding == Binding::Grpc {
            headers.insert(CONTENT_TYPE, GRPC);
            headers.insert(TE, HeaderValue::from_static("trailers"));
        } else {
            headers.extend(has_body.then_some((CONTENT_TYPE, JSON)));
            headers
                .insert(ACCEPT, if format.method.is_some_and(Method::streams) { EVENT_STREAM } else { JSON });
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        for name in EXTENSIONS.iter().chain(&self.agent.forward_headers) {
            for value in self.headers().get_all(name) {
                if value.to_str().is_err()
                    && str::from_utf8(value.as_bytes()).is_ok_and(gate_sanitize::has_hidden)
                {
                    return Err(Reason::HiddenText.because(format!("the header {name} may not hold any")));
                }
                headers.append(name, value.clone());
            }
        }
        if self.translates(dialect) {
            spell_extensions_both_ways(headers);
        }
        Ok(request)
    }

    fn uri(&self, format: &ReplyFormat, below: &str) -> Result<Uri, Refusal> {
        let endpoint = self.card.route(format.dialect)?;
        let unfit = || Reason::InvalidParams.because("the call does not fit in a URL");
        match format.dialect.binding {
            Binding::JsonRpc => Ok(endpoint.uri.clone()),
            Binding::Grpc => format
                .method
                .and_then(|method| grpc::path(format.dialect.version, method))
                .map(Uri::from_static)
                .ok_or_else(unfit),
            Binding::Rest => {
                let mut uri = [&endpoint.path, below].concat();
                if let Some(query) = &endpoint.query {
                    uri.extend([if below.contains('?') { "&" } else { "?" }, query]);
                }
                uri.try_into().map_err(|_| unfit())
            }
        }
    }

    /// Sends what `build` makes, and once more if the agent only wants another final slash.
    pub(super) async fn send(
        &self,
        binding: Binding,
        build: impl Fn() -> Result<AgentRequest, Refusal>,
        placement: Placement<'_>,
        timeout: Duration,
    ) -> Result<Box<AgentResponse>, SendError> {
        let response = self.send_once(binding, build()?, placement, timeout).await?;
        if !response.is_redirect() {
            return Ok(response);
        }
        let mut request = build()?;
        let Some(uri) = response.slash_redirect(request.uri(), &self.upstream.addresses()) else {
            return Ok(response);
        };
        *request.uri_mut() = uri;
        let mut response = Box::pin(self.send_once(binding, request, placement, timeout)).await?;
        response.repairs.insert(Repair::FinalSlash);
        Ok(response)
    }

    /// Adds the gateway's credentials, sends, and waits for the response's headers.
    #[expect(clippy::disallowed_methods, reason = "this is the pipeline's way to an agent")]
    async fn send_once(
        &self,
        binding: Binding,
        mut request: AgentRequest,
        placement: Placement<'_>,
        timeout: Duration,
    ) -> Result<Box<AgentResponse>, SendError> {
        let credentials = &self.snapshot.credentials;
        let on_behalf = OnBehalf {
            caller: &self.caller,
            headers: self.headers(),
            skill: self.skill(),
            now: SystemTime::now(),
        };
        let secrets = credentials.present(&self.agent, Some(on_behalf), request.headers_mut()).await?;
        let sent = tokio::time::timeout(timeout, self.upstream.send(placement, request, binding)).await;
        let (replica, response) = sent
            .map_err(|_| SendError {
                refusal: Reason::AgentTimeout.because("the agent did not start its reply in time"),
                maybe_sent: true,
            })?
            .map_err(|failure| SendError { refusal: failure.refusal, maybe_sent: failure.maybe_sent })?;
        if response.status() == StatusCode::UNAUTHORIZED {
            credentials.rejected(&self.agent);
        }
        Ok(Box::new(AgentResponse::new(replica, response, secrets)))
    }

    /// Asks the agent for one task, on the gateway's own account.
    pub(super) async fn ask_for_task(
        &self,
        dialect: Dialect,
        task: &str,
        history: Option<i32>,
        placement: Placement<'_>,
        timeout: Duration,
    ) -> Result<(ReplyFormat, Box<AgentResponse>), Refusal> {
        let (outgoing, format) =
            Call::lookup(dialect, task, history, self.card.route(dialect)?.tenant.as_deref())?;
        let build = || self.request(&format, outgoing.clone());
        let response = self.send(dialect.binding, build, placement, self.agent.timeout.min(timeout)).await;
        Ok((format, response.map_err(|error| error.refusal)?))
    }

    /// The unchecked JSON of one task, if the agent has it.
    pub(super) async fn fetch_task(
        &self,
        dialect: Dialect,
        task: &str,
        placement: Placement<'_>,
        lease: &mut Lease,
    ) -> Result<Option<Vec<u8>>, Refusal> {
        let limits = self.limits();
        let (format, mut response) =
            self.ask_for_task(dialect, task, None, placement, limits.request_timeout).await?;
        let error = match response.read(&format, limits, self.agent.timeout, lease).await? {
            UnaryBody::Error(error) => error,
            UnaryBody::Json(json) => match Answer::parse(&format, &json, limits.json())? {
                Answer::Result(envelope) => return envelope.into_json().map(Some),
                Answer::Error(error) => error,
            },
        };
        if error.is_task_not_found() {
            return Ok(None);
        }
        Err(Reason::InvalidReply.because(format!("the agent answered a get with error {}", error.code)))
    }
}
