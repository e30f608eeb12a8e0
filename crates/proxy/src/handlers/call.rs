//! A caller's request, from its credential to its audit record.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::SystemTime;

use gate_identity::strip_seal;
use gate_policy::{Arrival, Caller};
use gate_protocol::{Binding, Call, JsonLimits, Reason, Refusal, Target};
use http::header::WWW_AUTHENTICATE;
use http::request::Parts;
use http::{Response, StatusCode};
use hyper::body::Incoming;
use tokio::time::Instant;

use super::stream;
use super::target::{self, Addressee, Asked};
use crate::auth::{Authenticated, delegation};
use crate::gateway::Gateway;
use crate::gateway::snapshot::Snapshot;
use crate::net::budget::{BodyError, Lease, read_body};
use crate::net::listen::Peer;
use crate::net::offload;
use crate::pipeline::forward::{Answered, forward};
use crate::pipeline::reply::ReplyError;
use crate::pipeline::request::{self, Parsed, RateCheck, may_know, no_such_agent};
use crate::pipeline::response::{self, Body};
use crate::telemetry::Record;

/// One request and its response.
pub(super) struct Exchange {
    gateway: Arc<Gateway>,
    snapshot: Arc<Snapshot>,
    head: Arc<Parts>,
    arrival: Arrival,
    started: Instant,
    to: Addressee,
    record: Record,
}

impl Exchange {
    /// It is boxed because a future holds a copy of each argument that it passes on.
    pub(super) fn new(
        gateway: Arc<Gateway>,
        snapshot: Arc<Snapshot>,
        head: Parts,
        client: IpAddr,
        mut record: Record,
    ) -> Box<Self> {
        record.policy = snapshot.policy.digest;
        let to = Addressee::guess(&head);
        Box::new(Self {
            gateway,
            snapshot,
            head: Arc::new(head),
            arrival: Arrival { at: SystemTime::now(), client },
            started: Instant::now(),
            to,
            record,
        })
    }

    /// Answers the request. Its record is written when that has been dropped.
    pub(super) async fn run(mut self: Box<Self>, body: &mut Incoming, peer: &Peer) -> Response<Body> {
        let response = match self.answer(body, peer).await {
            Ok(Answered::Whole(response)) => response,
            Ok(Answered::Stream(events, headers)) => {
                let mut response = stream::relay(events, self.gateway, self.started, self.record);
                response.headers_mut().extend(headers);
                return response;
            }
            Err(error) => self.fail(error),
        };
        self.record.status = Some(response.status());
        response
    }

    async fn answer(&mut self, body: &mut Incoming, peer: &Peer) -> Result<Answered, ReplyError> {
        let (caller, mut rates) = self.authenticate(peer).await?;
        match self.serve(&caller, &mut rates, body).await {
            Err(ReplyError::Refused(refusal)) => {
                let (agent, operation) = (self.to.agent.as_deref(), self.to.operation());
                let counted =
                    rates.count_refused(&self.snapshot, &caller, agent, operation, &mut self.record);
                Box::pin(counted).await.inspect_err(|_| self.record.overtaken(&refusal))?;
                Err(refusal.into())
            }
            answered => answered,
        }
    }

    async fn authenticate(&mut self, peer: &Peer) -> Result<(Caller, RateCheck), Refusal> {
        self.gateway.telemetry.require_audit()?;
        let (snapshot, now) = (&self.snapshot, self.arrival.at);
        let authenticated = snapshot.authenticator.authenticate(&self.head, peer, now).await;
        let Authenticated { proven, replay } = authenticated.inspect_err(|_| {
            self.record.turned_away(&snapshot.policy, &snapshot.authenticator.genuine(&self.head, now));
        })?;
        let rates = RateCheck::new(replay);
        let identified = match delegation::read(&snapshot.secrets, &self.head.headers) {
            Ok(None) => gate_policy::identify(&snapshot.policy, &proven, &self.head.headers, now),
            Ok(Some(delegation)) => {
                self.record.chain = Some(delegation::link(&delegation));
                gate_policy::identify_delegated(&snapshot.policy, &proven, *delegation, now)
            }
            Err(refusal) => Err(refusal),
        };
        match identified {
            Ok(caller) => {
                peer.mark_authenticated();
                self.record.identified(&caller, &proven);
                Ok((caller, rates))
            }
            Err(refusal) => {
                self.record.turned_away(&snapshot.policy, &proven);
                Box::pin(rates.count_stranger(snapshot, &proven, &mut self.record)).await.and(Err(refusal))
            }
        }
    }

    async fn serve(
        &mut self,
        caller: &Caller,
        rates: &mut RateCheck,
        body: &mut Incoming,
    ) -> Result<Answered, ReplyError> {
        let lease = self.gateway.budget().admit(&self.snapshot.policy.limits, caller.principal().as_str())?;
        let asked = self.to.locate(&self.snapshot.policy, caller, &self.head, &mut self.record);
        let (snapshot, head, record) = (&self.snapshot, &self.head, &mut self.record);
        let answered = match (asked, &self.to.agent) {
            (Ok(Asked::Discovery), _) => {
                return Ok(Answered::Whole(
                    Box::pin(request::discovery(snapshot, head, self.arrival, caller, rates, lease, record))
                        .await?,
                ));
            }
            (Ok(Asked::Card), Some(agent)) => {
                let card =
                    Box::pin(request::card(snapshot, head, self.arrival, caller, agent, rates, record)).await;
                card.map(Answered::Whole).map_err(ReplyError::from)
            }
            (Ok(Asked::Card), None) => Err(no_such_agent().into()),
            (Ok(Asked::Call(target)), _) => self.call(target, caller, rates, body, lease).await,
            (Err(refusal), _) => Err(refusal.into()),
        };
        answered.map_err(|error| match error {
            ReplyError::Refused(refusal) => self.conceal_agent(caller, refusal).into(),
            error @ ReplyError::Agent(_) => error,
        })
    }

    /// The path of a call.
    async fn call(
        &mut self,
        target: Target,
        caller: &Caller,
        rates: &mut RateCheck,
        body: &mut Incoming,
        mut lease: Lease,
    ) -> Result<Answered, ReplyError> {
        let limits = &self.snapshot.policy.limits;
        let body = read_body(body, limits.message_size, limits.request_timeout, &mut lease)
            .await
            .map_err(BodyError::of_request)?;
        offload::before_checking(&self.head.headers, body.len()).await;
        let json = target::json_of(&target, &self.to.format, &self.head, body, limits, &mut lease)?;

        let call = self.parse(target, &json, caller, &mut lease).await?;
        let record = &mut self.record;
        let call = call.clean(record)?.authorize(record).await?.open_ids()?;
        let call = call.admit(rates, &mut lease, record).await?.guard(&mut lease, record).await?;
        let call = call.validate(&mut lease, record).await?.encode(record).await?;
        drop(json);
        forward(call, lease, record).await
    }

    async fn parse<'j>(
        &mut self,
        target: Target,
        json: &'j bytes::Bytes,
        caller: &Caller,
        lease: &mut Lease,
    ) -> Result<Parsed<'j>, Refusal> {
        let extensions = self.to.agent.as_ref().map_or(&[][..], |agent| &agent.extension_methods);
        let limits = JsonLimits {
            id_proper: |id| strip_seal(id).map_or(id, |(id, _)| id),
            ..self.snapshot.policy.limits.json()
        };
        let call = Box::new(Call::parse(target, extensions, json, limits, &mut self.to.format)?);
        self.record.note_call(&call);
        lease.charge(call.footprint())?;
        if call.dialect().binding == Binding::Grpc {
            Box::pin(self.to.locate_grpc(&self.snapshot, &self.head, call.tenant(), &mut self.record))
                .await?;
        }
        Ok(Parsed {
            call,
            json,
            format: self.to.format.clone(),
            head: Arc::clone(&self.head),
            caller: caller.clone(),
            arrival: self.arrival,
            agent: self.to.agent.clone().ok_or_else(no_such_agent)?,
            snapshot: Arc::clone(&self.snapshot),
            started: self.started,
        })
    }

    /// To a caller that may do nothing with an agent, any refusal looks as it does with no agent.
    fn conceal_agent(&mut self, caller: &Caller, refusal: Refusal) -> Refusal {
        let has_agent = match &self.to.agent {
            Some(agent) if may_know(&self.snapshot.policy, caller, agent) => return refusal,
            agent => agent.is_some(),
        };
        let binding = self.to.format.dialect.binding;
        if binding == Binding::Rest {
            self.to.format = Addressee::guess(&self.head).format;
        }
        match (refusal.reason, binding) {
            (Reason::Forbidden | Reason::BadHttp, _) => refusal,
            // This is met only after a rule has allowed the call.
            (Reason::Loop, _) => refusal,
            // These are met before the agent is looked at, and only JSON-RPC gets that far without one.
            (Reason::TooLarge | Reason::RequestTimeout | Reason::Overloaded, Binding::JsonRpc) => refusal,
            _ if has_agent => Reason::Forbidden.because("no rule allows this caller anything on the agent"),
            // gRPC names its agent in the message, so a malformed one has not named any.
            (_, Binding::Grpc) => refusal,
            _ => no_such_agent(),
        }
    }

    fn fail(&mut self, error: ReplyError) -> Response<Body> {
        let (authenticator, format) = (&self.snapshot.authenticator, &self.to.format);
        if let Some(method) = format.method {
            self.record.note_method(method, format.dialect);
        }
        self.record.note_target(&self.head);
        let error = match error {
            ReplyError::Refused(refusal) => authenticator.throttle(self.arrival.client, refusal).into(),
            error @ ReplyError::Agent(_) => error,
        };
        let mut response = response::error(format, &error);
        if let ReplyError::Refused(refusal) = &error
            && refusal.reason.wire().http == StatusCode::UNAUTHORIZED
        {
            response.headers_mut().insert(WWW_AUTHENTICATE, authenticator.challenge(&self.head, refusal));
        }
        error.audit(&mut self.record);
        response
    }
}
