//! An agent's side of the relay. A notification is checked like any reply, and stored before the
//! agent hears that it arrived, since SDK agents never try twice.

use std::sync::Arc;

use bytes::Bytes;
use gate_protocol::{Binding, Dialect, MappedIds, Operation, Phase, Reason, Refusal, ReplyFormat, Version};
use gate_state::{Enqueued, Intake, Key, Slot, Webhook};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};
use hyper::body::Incoming;
use url::form_urlencoded;

use super::registration::Entitled;
use super::{Notification, Registration, id_of};
use crate::gateway::Gateway;
use crate::gateway::snapshot::Snapshot;
use crate::gateway::store::unavailable;
use crate::handlers::respond::{self, Body, REQUEST_ID};
use crate::net::budget::{BodyError, Lease, read_body};
use crate::net::listen::Peer;
use crate::net::offload::Carrier;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::Ids;
use crate::pipeline::inspect::{Checked, Inspector, StreamState};
use crate::telemetry::{Event, Record};

/// An agent sends one task's notifications in turn, so a race is rare and short.
const MAX_RACES: usize = 64;

/// Answers a request to a relay URL.
pub(crate) async fn receive(
    gateway: &Gateway,
    snapshot: Arc<Snapshot>,
    carrier: &Carrier,
    secret: &str,
    head: &Parts,
    body: Incoming,
    peer: &Peer,
) -> Response<Body> {
    let mut record = gateway.telemetry.event(Event::Notification);
    record.client = Some(snapshot.authenticator.client_address(&head.headers, peer));
    record.operation = Some(Operation::Push);
    let mut arriving = Arriving { gateway, snapshot, carrier, id: id_of(secret), record: &mut record };
    let mut response = arriving.accept(head, body, peer).await.unwrap_or_else(|refusal| {
        let mut response =
            respond::refusal(&ReplyFormat::new(Dialect::new(Version::V1_0, Binding::Rest)), &refusal);
        // Here the agent is the client, so what it got wrong is a client error.
        if matches!(refusal.reason, Reason::InvalidReply | Reason::ReplyContract) {
            *response.status_mut() = StatusCode::UNPROCESSABLE_ENTITY;
        }
        record.refusal = Some(refusal);
        response
    });
    record.status = Some(response.status());
    response.headers_mut().insert(REQUEST_ID, record.request_id());
    response
}

struct Arriving<'a> {
    gateway: &'a Gateway,
    snapshot: Arc<Snapshot>,
    carrier: &'a Carrier,
    id: Key,
    record: &'a mut Record,
}

impl Arriving<'_> {
    async fn accept(&mut self, head: &Parts, body: Incoming, peer: &Peer) -> Result<Response<Body>, Refusal> {
        self.gateway.telemetry.require_audit()?;
        let snapshot = Arc::clone(&self.snapshot);
        let mut stored = self.stored().await?;
        let registration =
            Registration::open(&snapshot.secrets, self.id, &stored.blob).ok_or_else(unknown)?;
        peer.mark_authenticated();
        registration.describe(&snapshot.policy, self.record);
        let Entitled { caller, agent, rule, destination } = registration.entitled(&snapshot.policy)?;
        self.record.rule = Some(rule);
        let route = super::dispatch::route(&caller, &destination.url);
        if head.method != Method::POST {
            return answer_challenge(head);
        }
        if head.headers.contains_key(CONTENT_ENCODING) {
            return Err(Reason::ContentType.because("send the body without a Content-Encoding"));
        }
        let limits = &snapshot.policy.limits;
        // Notifications have their own account, or a caller's waiting sends could crowd out their own.
        let mut lease = self.gateway.budget().admit(limits, &format!("webhook {}", caller.principal()))?;
        let body = read_body(body, limits.message_size, limits.request_timeout, &mut lease)
            .await
            .map_err(BodyError::of_request)?;
        self.carrier.make_way(body.len()).await;
        let access = AgentClient::new(Arc::clone(&snapshot), agent, caller).await?;
        let a2a_json = head
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/a2a+json"));
        for _ in 0..MAX_RACES {
            let intake =
                self.check(&access, &registration, &stored, &body, (a2a_json, route), &mut lease).await?;
            match snapshot.store.enqueue(intake).await.map_err(unavailable)? {
                Enqueued::Stored => return Ok(respond::empty(StatusCode::NO_CONTENT)),
                Enqueued::Stale => stored = self.stored().await?,
                Enqueued::Full { .. } => {
                    return Err(Reason::OverQuota.because("too many notifications are waiting"));
                }
                Enqueued::OtherTask => return Err(another_task()),
                Enqueued::Missing => return Err(unknown()),
            }
        }
        Err(Reason::Overloaded.because("too many notifications came at once"))
    }

    async fn stored(&self) -> Result<Webhook, Refusal> {
        let stored = self.snapshot.store.webhook(self.id).await;
        stored.map_err(unavailable)?.ok_or_else(unknown)
    }

    async fn check(
        &mut self,
        access: &AgentClient,
        registration: &Registration,
        stored: &Webhook,
        body: &Bytes,
        (a2a_json, route): (bool, gate_state::Route),
        lease: &mut Lease,
    ) -> Result<Intake, Refusal> {
        let form = ReplyFormat::of_notification(body, registration.version, access.limits().json())?;
        let mut ids = Ids::of_owner(access.sealer(), &registration.owner);
        ids.shown = MappedIds { task: registration.task.clone(), context: registration.context.clone() };
        ids.follow(access.sealer(), &registration.specimen);
        stored.task.iter().for_each(|task| ids.expect_task(access.sealer(), task));
        let mut inspector = Inspector::new(access.clone(), form, ids, Slot::default());
        inspector.presented = access.snapshot.credentials.held(&access.agent);
        let following = serde_json::from_slice(&stored.stream);
        inspector.following =
            Some(following.unwrap_or_else(|_| {
                StreamState::of_webhook(registration.task.is_some() || stored.version > 0)
            }));
        let mut notifications = Vec::new();
        let mut sink = |_: &ReplyFormat, json: &[u8]| {
            notifications.push(Notification { a2a_json, json }.store());
            Ok(())
        };
        let checked = inspector.event(body, lease, &mut sink).await;
        inspector.index().await?;
        inspector.report(self.record);
        let Checked::Event(phase) = checked? else {
            return Err(Reason::InvalidReply.because("a notification is an error"));
        };
        inspector.following.iter_mut().for_each(StreamState::shrink);
        self.record.events = notifications.len() as u64;
        Ok(Intake {
            id: self.id,
            task: inspector.ids.shown.task.map(|task| task.agent),
            route,
            urgent: phase.is_some_and(|phase| phase != Phase::Running),
            version: stored.version,
            stream: serde_json::to_vec(&inspector.following).unwrap_or_default(),
            notifications,
            ended: phase == Some(Phase::Ended),
        })
    }
}

/// Before it accepts a webhook, a 0.1 agent asks it to repeat a token.
fn answer_challenge(head: &Parts) -> Result<Response<Body>, Refusal> {
    let mut pairs = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let token = pairs.find(|(key, _)| head.method == Method::GET && key == "validationToken");
    let token = token.ok_or_else(|| Reason::WrongVerb.because("use POST"))?.1.into_owned();
    let mut response = respond::typed(
        StatusCode::OK,
        HeaderValue::from_static("text/plain; charset=utf-8"),
        Bytes::from(token).into(),
    );
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

fn unknown() -> Refusal {
    Reason::NoSuchPath.because("no webhook has this secret")
}

fn another_task() -> Refusal {
    Reason::InvalidReply.because("the notification is about another task than its webhook's")
}
