//! The request path: one call, from its credential to its audit record.

mod head;
mod limits;
mod list;
mod permit;
mod push;
mod relay;
mod stream;

use std::sync::Arc;

use bytes::Bytes;
use gate_content::contract::{Notes, Validation};
use gate_identity::{Proven, strip_seal};
use gate_policy::{Agent, Caller, Permit};
use gate_protocol::{Call, JsonLimits, ListQuery, Operation, Outgoing, Refusal, ReplyFormat, Target};
use gate_sanitize::Cleaner;
use gate_state::{Key, ReplayGuard};
use http::header::WWW_AUTHENTICATE;
use http::request::Parts;
use http::{Response, StatusCode};
use hyper::body::Incoming;

use self::head::Asked;
use crate::auth::Authenticated;
use crate::gateway::Gateway;
use crate::gateway::snapshot::Snapshot;
use crate::handlers::respond::{self, Body};
use crate::net::budget::{Lease, read_body};
use crate::net::listen::Peer;
use crate::net::offload::Carrier;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::{Ids, Reach};
use crate::pipeline::inspect::Inspector;
use crate::telemetry::Record;

/// What is known of one call so far. A refusal at any step is answered and audited from this.
pub(crate) struct Exchange {
    gateway: Arc<Gateway>,
    snapshot: Arc<Snapshot>,
    carrier: Carrier,
    record: Record,
    head: Parts,
    form: ReplyFormat,
    proven: Proven,
    /// The mark of a DPoP proof, which the store must not have seen.
    once: Option<ReplayGuard>,
    caller: Option<Caller>,
    agent: Option<Arc<Agent>>,
    /// Whether the call has been counted against its rate limits.
    counted: bool,
}

/// A call that has passed every check. Only [`Exchange::check`] makes one, and nothing else can be
/// forwarded.
struct Cleared {
    inspector: Box<Inspector>,
    permit: Permit,
    job: Job,
}

enum Job {
    /// The agent answers, perhaps with a new webhook waiting for it to accept.
    Forward(Outgoing, Option<push::Pending>),
    /// The gateway answers from its own index.
    List(ListQuery),
}

/// How a call is answered.
enum Answered {
    Whole(Response<Body>),
    Stream(Box<stream::Opened>),
}

impl Exchange {
    /// Boxed, as the inspector is, because a future holds a copy of each argument that it passes on.
    pub(crate) fn new(
        gateway: Arc<Gateway>,
        snapshot: Arc<Snapshot>,
        carrier: Carrier,
        record: Record,
        head: Parts,
    ) -> Box<Self> {
        let form = head::guess_form(&head);
        let (proven, once, caller, agent, counted) = Default::default();
        Box::new(Self {
            gateway,
            snapshot,
            carrier,
            record,
            head,
            form,
            proven,
            once,
            caller,
            agent,
            counted,
        })
    }

    /// Answers the call, and audits it.
    pub(crate) async fn run(mut self: Box<Self>, body: Incoming, peer: &Peer) -> Response<Body> {
        let response = match self.answer(body, peer).await {
            Ok(Answered::Whole(response)) => response,
            Ok(Answered::Stream(opened)) => return opened.relay(*self),
            Err(refusal) => Box::pin(self.refuse(refusal)).await,
        };
        self.record.status = Some(response.status());
        response
    }

    async fn answer(&mut self, body: Incoming, peer: &Peer) -> Result<Answered, Refusal> {
        let snapshot = Arc::clone(&self.snapshot);
        let limits = &snapshot.policy.limits;
        let caller = self.authenticate(peer).await?;
        let mut lease = self.gateway.budget().admit(limits, caller.principal().as_str())?;
        let target = match self.locate()? {
            Asked::Call(target) => target,
            Asked::Card => return Box::pin(self.card(&caller)).await.map(Answered::Whole),
            Asked::Discovery => return Box::pin(self.discover(&caller)).await.map(Answered::Whole),
        };
        let body = read_body(body, limits.message_size, limits.request_timeout, &mut lease).await;
        let body = body.map_err(|error| error.of_request())?;
        self.carrier.line_up(body.len()).await;
        let json = self.json_of(&target, body, &mut lease)?;
        let cleared = self.check(caller, target, &json, &mut lease).await?;
        drop(json);
        self.relay(cleared, lease).await
    }

    async fn authenticate(&mut self, peer: &Peer) -> Result<Caller, Refusal> {
        self.gateway.telemetry.require_audit()?;
        let now = self.record.time();
        let Authenticated { proven, replay } =
            self.snapshot.authenticator.authenticate(&self.head, peer, now).await?;
        (self.proven, self.once) =
            (proven, replay.map(|mark| ReplayGuard { key: Key::of(&[&mark.key]), ttl: mark.ttl }));
        let caller = self.snapshot.policy.identify(&self.proven, &self.head.headers, now)?;
        peer.mark_authenticated();
        self.record.identified(&caller);
        Ok(self.caller.insert(caller).clone())
    }

    /// Every check on a request, in order.
    async fn check(
        &mut self,
        caller: Caller,
        target: Target,
        json: &Bytes,
        lease: &mut Lease,
    ) -> Result<Cleared, Refusal> {
        let snapshot = Arc::clone(&self.snapshot);
        let limits = &snapshot.policy.limits;
        let extensions = self.agent.as_ref().map_or(&[][..], |agent| &agent.extension_methods);
        let json_limits =
            JsonLimits { id_proper: |id| strip_seal(id).map_or(id, |(id, _)| id), ..limits.json() };
        let mut call = Call::parse(target, extensions, json, json_limits, &mut self.form)?;
        lease.charge(call.footprint())?;
        let agent = self.agent_of(&call).await?;
        let mut cleaner = Cleaner::new(agent.unicode);
        let cleaned = gate_content::text::clean_call(&mut call, &mut cleaner);
        self.record.stripped_in = cleaner.counts();
        cleaned?;

        let permit = self.authorize(&caller, &agent, &call)?;
        let access = AgentClient::new(Arc::clone(&snapshot), agent, caller).await?;
        access.check_support(&call)?;
        // A webhook on another's task would outlast the rule, and reading one would show its token.
        let any_task = permit.any_task() && !call.concerns_webhooks();
        let mut ids = Ids::open(access.sealer(), &access.caller, &call, any_task)?;
        let slot = self.admit(&access, &call, &mut ids, lease).await?;

        let continues = self.continues(&access, &call, &ids, lease).await?;
        let mut notes = Notes::default();
        let screened = Validation {
            contracts: &access.agent.contracts,
            limits: limits.content(),
            cleaner: &mut cleaner,
            notes: &mut notes,
        }
        .call(&mut call, continues);
        self.record.stripped_in = cleaner.counts();
        self.record.observed.append(&mut notes.observed);
        self.record.dropped_members = notes.dropped_members;
        if call.method().sends() {
            permit.check_skill(call.declared_skill().as_deref())?;
        }
        screened?;

        self.record.dropped_references = ids.unseal(access.sealer(), &access.caller, &mut call);
        let mut inspector = Inspector::new(access, self.form.clone(), ids, slot);
        let job = self.prepare(&mut inspector, &mut call, json, &permit).await?;
        Ok(Cleared { inspector, permit, job })
    }

    /// Writes what goes to the agent.
    async fn prepare(
        &mut self,
        inspector: &mut Inspector,
        call: &mut Call<'_>,
        json: &Bytes,
        permit: &Permit,
    ) -> Result<Job, Refusal> {
        let Inspector { access, ids, starts_task, .. } = inspector;
        self.record.any_task = ids.reach == Reach::Foreign;
        *starts_task = call.method().sends() && ids.shown.task.is_none();
        access.headers = std::mem::take(&mut self.head.headers);
        // The gateway signs for this name, so it must be one that the policy or the card knows.
        let is_known = |skill: &str| permit.show_skills().is_some() || access.card.has_skill(skill);
        access.skill = call.declared_skill().filter(|skill| is_known(skill)).map(Into::into);
        if let Some(query) = call.list_query().filter(|_| ids.reach != Reach::LeftToAgent) {
            return Ok(Job::List(query.clone()));
        }
        let pending = match call.concerns_webhooks() {
            true => Some(Box::pin(push::prepare(access, call, ids)).await?),
            false => None,
        };
        let outgoing = call.encode(access.endpoint(call.dialect())?.tenant.as_deref())?;
        Ok(Job::Forward(outgoing.sharing(json), pending))
    }

    async fn card(&mut self, caller: &Caller) -> Result<Response<Body>, Refusal> {
        let agent = self.agent.clone().ok_or_else(head::no_such_agent)?;
        let permit = self.permit(caller, &agent, Operation::Card.into())?;
        self.count(caller, Some(&agent), Some(Operation::Card.into())).await?;
        Ok(self.snapshot.cards().serve(caller, &agent, &permit, &self.head.headers).await?.map(Body::from))
    }

    async fn discover(&mut self, caller: &Caller) -> Result<Response<Body>, Refusal> {
        (self.record.operation, self.record.method) = (Some(Operation::Card), Some("discover".into()));
        self.count(caller, None, Some(Operation::Card.into())).await?;
        Ok(self.snapshot.cards().discover(caller, self.head.uri.query()).await?.map(Body::from))
    }

    async fn refuse(&mut self, refusal: Refusal) -> Response<Body> {
        self.record.dialect = self.form.method.map(|_| self.form.dialect);
        let refusal = self.conceal_agent(refusal);
        let refusal = self.count_refused().await.err().unwrap_or(refusal);
        let refusal = match self.record.client {
            Some(client) => self.snapshot.authenticator.throttle(client, refusal),
            None => refusal,
        };
        let mut response = respond::refusal(&self.form, &refusal);
        if refusal.reason.wire().http == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(WWW_AUTHENTICATE, self.snapshot.authenticator.challenge(&self.head, &refusal));
        }
        self.record.refusal = Some(refusal);
        response
    }
}
