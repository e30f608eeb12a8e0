//! One caller's way to one agent: every request that is made on its behalf is built here.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gate_policy::{Agent, Caller, Limits};
use gate_protocol::{Answer, Binding, Call, Dialect, Method, Outgoing, Reason, Refusal, ReplyFormat, grpc};
use gate_state::Key;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, Uri};
use http_body_util::Full;

use crate::agents::credentials::OnBehalf;
use crate::agents::response::{AgentResponse, Whole};
use crate::agents::{AgentRequest, Endpoint, KnownCard, Placement, Upstream};
use crate::gateway::snapshot::Snapshot;
use crate::handlers::respond::{EVENT_STREAM, GRPC, JSON};
use crate::net::budget::Lease;
use crate::pipeline::ids::Sealer;

pub(crate) const VERSION: HeaderName = HeaderName::from_static("a2a-version");
/// The header that lists extensions, as 1.0 and 0.3 spell it.
pub(crate) const EXTENSIONS: [HeaderName; 2] =
    [HeaderName::from_static("a2a-extensions"), HeaderName::from_static("x-a2a-extensions")];

/// A caller and an agent of one snapshot.
#[derive(Clone)]
pub(crate) struct AgentClient {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) agent: Arc<Agent>,
    pub(crate) upstream: Arc<Upstream>,
    pub(crate) card: Arc<KnownCard>,
    pub(crate) caller: Caller,
    /// Names the principal's quota of running tasks.
    pub(crate) principal_key: Key,
    /// The caller's headers, of which few go on.
    pub(crate) headers: HeaderMap,
    /// The skill that the identity token names.
    pub(crate) skill: Option<String>,
}

impl AgentClient {
    /// Fails while the agent has never shown a usable card.
    pub(crate) async fn new(
        snapshot: Arc<Snapshot>,
        agent: Arc<Agent>,
        caller: Caller,
    ) -> Result<Self, Refusal> {
        let upstream = Arc::clone(snapshot.upstreams.of(&agent)?);
        let card = upstream.card().await?;
        let principal_key = Key::of(&[caller.principal().as_str().as_bytes()]);
        Ok(Self {
            snapshot,
            agent,
            upstream,
            card,
            caller,
            principal_key,
            headers: HeaderMap::new(),
            skill: None,
        })
    }

    pub(crate) fn sealer(&self) -> Sealer<'_> {
        Sealer { keys: &self.snapshot.secrets, agent: &self.agent }
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.snapshot.policy.limits
    }

    pub(crate) fn endpoint(&self, dialect: Dialect) -> Result<&Endpoint, Refusal> {
        self.card.endpoint(dialect).ok_or_else(|| {
            let (version, binding) = (dialect.version.as_str(), dialect.binding.as_str());
            Reason::VersionUnsupported
                .because(format!("the agent does not serve A2A {version} over {binding}"))
        })
    }

    /// Refuses a version, tenant or capability that the agent or its policy lacks.
    pub(crate) fn check_support(&self, call: &Call<'_>) -> Result<(), Refusal> {
        let endpoint = self.endpoint(call.dialect())?;
        let method = call.method();
        if call
            .tenant()
            .is_some_and(|tenant| tenant != &*self.agent.name && Some(tenant) != endpoint.tenant.as_deref())
        {
            return Err(Reason::Forbidden.because("the call names a tenant that is not this mount's"));
        }
        if method.streams() && !self.card.streaming {
            return Err(Reason::Unsupported.because("the agent does not stream"));
        }
        if method == Method::ExtendedCard && !self.card.extended {
            return Err(Reason::Unsupported.because("the agent has no extended card"));
        }
        if call.concerns_webhooks() && (!self.card.push || self.agent.webhooks.is_empty()) {
            return Err(Reason::PushUnsupported.because("the agent's card or its policy has no webhooks"));
        }
        Ok(())
    }

    /// Builds a request afresh. Of the caller's headers it gets only those that are listed.
    pub(crate) fn request(&self, form: &ReplyFormat, outgoing: Outgoing) -> Result<AgentRequest, Refusal> {
        let (dialect, has_body) = (form.dialect, outgoing.verb == http::Method::POST);
        let mut request = Request::new(Full::new(form.request_body(outgoing.body)?));
        *request.uri_mut() = self.uri(form, &outgoing.path)?;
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
                .insert(ACCEPT, if form.method.is_some_and(Method::streams) { EVENT_STREAM } else { JSON });
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        for name in EXTENSIONS.iter().chain(&self.agent.forward_headers) {
            for value in self.headers.get_all(name) {
                if value.to_str().is_err()
                    && str::from_utf8(value.as_bytes()).is_ok_and(gate_sanitize::has_hidden)
                {
                    return Err(Reason::HiddenText.because(format!("the header {name} may not hold any")));
                }
                headers.append(name, value.clone());
            }
        }
        Ok(request)
    }

    fn uri(&self, form: &ReplyFormat, below: &str) -> Result<Uri, Refusal> {
        let endpoint = self.endpoint(form.dialect)?;
        let unfit = || Reason::InvalidParams.because("the call does not fit in a URL");
        match form.dialect.binding {
            Binding::JsonRpc => Ok(endpoint.uri.clone()),
            Binding::Grpc => form
                .method
                .and_then(|method| grpc::path(form.dialect.version, method))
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

    /// Adds the gateway's credentials, sends, and waits for the reply's headers.
    pub(crate) async fn send(
        &self,
        form: &ReplyFormat,
        mut request: AgentRequest,
        placement: Placement<'_>,
        timeout: Duration,
    ) -> Result<AgentResponse, Refusal> {
        let presented = {
            let (caller, headers, skill) = (&self.caller, &self.headers, self.skill.as_deref());
            let on_behalf = OnBehalf { caller, headers, skill, now: SystemTime::now() };
            self.snapshot.credentials.present(&self.agent, Some(on_behalf), request.headers_mut()).await?
        };
        let sending = self.upstream.send(placement, request, form.dialect.binding);
        let sent = pingora_timeout::timeout(timeout, sending).await;
        let sent =
            sent.map_err(|_| Reason::AgentTimeout.because("the agent did not start its reply in time"))?;
        let (replica, response) = sent.map_err(|failure| failure.refusal)?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.snapshot.credentials.rejected(&self.agent);
        }
        Ok(AgentResponse::new(replica, response, presented))
    }

    /// Asks the agent for one task, on the gateway's own account.
    pub(crate) async fn ask_for_task(
        &self,
        dialect: Dialect,
        task: &str,
        history: Option<i32>,
        placement: Placement<'_>,
        patience: Duration,
    ) -> Result<(ReplyFormat, AgentResponse), Refusal> {
        let (outgoing, form) =
            Call::lookup(dialect, task, history, self.endpoint(dialect)?.tenant.as_deref())?;
        let timeout = self.agent.timeout.min(patience);
        let arrival = self.send(&form, self.request(&form, outgoing)?, placement, timeout).await?;
        Ok((form, arrival))
    }

    /// The unchecked JSON of one task, if the agent has it.
    pub(crate) async fn fetch_task(
        &self,
        dialect: Dialect,
        task: &str,
        placement: Placement<'_>,
        lease: &mut Lease,
    ) -> Result<Option<Vec<u8>>, Refusal> {
        let (form, mut arrival) =
            self.ask_for_task(dialect, task, None, placement, self.limits().request_timeout).await?;
        let fault = match arrival.read(&form, self.limits(), self.agent.timeout, lease).await? {
            Whole::Error(fault) => fault,
            Whole::Json(json) => match Answer::parse(&form, &json, self.limits().json())? {
                Answer::Result(envelope) => return envelope.into_json().map(Some),
                Answer::Error(fault) => fault,
            },
        };
        match fault.is_task_not_found() {
            true => Ok(None),
            false => {
                Err(Reason::InvalidReply
                    .because(format!("the agent answered a get with error {}", fault.code)))
            }
        }
    }
}
