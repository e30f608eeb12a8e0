//! An agent's request to a relay URL.

use std::net::IpAddr;
use std::sync::Arc;

use gate_protocol::{Binding, Dialect, Operation, Reason, Refusal, ReplyFormat, Version};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::request::Parts;
use http::{Method, Response, StatusCode};
use hyper::body::Incoming;

use crate::gateway::Gateway;
use crate::gateway::snapshot::Snapshot;
use crate::headers::REQUEST_ID;
use crate::net::budget::{BodyError, SlotKind, read_body};
use crate::net::listen::Peer;
use crate::net::offload;
use crate::pipeline::reply::{Inbox, ReplyError};
use crate::pipeline::response::{self, Body};
use crate::telemetry::{Event, Record};
use crate::webhooks::{self, Registration};

pub(super) async fn handle(
    gateway: &Gateway,
    snapshot: Arc<Snapshot>,
    secret: &str,
    head: &Parts,
    body: &mut Incoming,
    peer: &Peer,
) -> Response<Body> {
    let (mut record, client) = (
        gateway.telemetry.event(Event::Notification),
        snapshot.authenticator.client_address(&head.headers, peer),
    );
    (record.client, record.operation) = (Some(client), Some(Operation::Push));
    record.policy = snapshot.policy.digest;
    let accepted = async {
        gateway.telemetry.require_audit()?;
        let found = find(&snapshot, secret, client).await?;
        peer.mark_authenticated();
        accept(gateway, snapshot, found, head, body, &mut record).await
    };
    let mut response = accepted.await.unwrap_or_else(|refusal| {
        // Here the agent is the client, so what it got wrong is a client error.
        let is_agents_fault =
            matches!(refusal.reason, Reason::InvalidReply | Reason::ReplyContract | Reason::ReplyGuard);
        let error = ReplyError::from(refusal);
        let mut response =
            response::error(&ReplyFormat::new(Dialect::new(Version::V1_0, Binding::Rest)), &error);
        if is_agents_fault {
            *response.status_mut() = StatusCode::UNPROCESSABLE_ENTITY;
        }
        record.note_target(head);
        error.audit(&mut record);
        response
    });
    record.status = Some(response.status());
    response.headers_mut().insert(REQUEST_ID, record.request_id());
    response
}

/// The secret is the request's only credential, so a guess counts as a failed login. Past their limit
/// guesses cost the store nothing, while a secret of the gateway's making is still looked up.
async fn find(
    snapshot: &Snapshot,
    secret: &str,
    client: IpAddr,
) -> Result<(Registration, gate_state::Webhook), Refusal> {
    let is_ours = webhooks::is_ours(&snapshot.secrets, secret);
    let guessed = || {
        let counted = snapshot
            .authenticator
            .throttle(client, Reason::Unauthenticated.because(webhooks::unknown().cause));
        if counted.reason == Reason::RateLimited { counted } else { webhooks::unknown() }
    };
    if !is_ours && snapshot.authenticator.is_throttled(client) {
        return Err(guessed());
    }
    let stored = match Inbox::find(snapshot, webhooks::id_of(secret)).await {
        Err(refusal) if refusal.reason == Reason::NoSuchPath && !is_ours => return Err(guessed()),
        stored => stored?,
    };
    Ok((
        Registration::open(&snapshot.secrets, stored.id, &stored.blob).ok_or_else(webhooks::unknown)?,
        stored,
    ))
}

async fn accept(
    gateway: &Gateway,
    snapshot: Arc<Snapshot>,
    (registration, stored): (Registration, gate_state::Webhook),
    head: &Parts,
    body: &mut Incoming,
    record: &mut Record,
) -> Result<Response<Body>, Refusal> {
    registration.describe(&snapshot.policy, record);
    let entitled = registration.entitled(&snapshot.policy)?;
    record.rule = Some(Arc::clone(&entitled.rule));
    if head.method != Method::POST {
        return response::webhook_challenge(head).ok_or_else(|| Reason::WrongVerb.because("use POST"));
    }
    if head.headers.contains_key(CONTENT_ENCODING) {
        return Err(Reason::ContentType.because("send the body without a Content-Encoding"));
    }
    // Notifications have their own account, or a caller's waiting sends could crowd out their own. They
    // count as streams, since those sends may hold all of the agent's slots for calls too.
    let limits = &snapshot.policy.limits;
    let mut lease = gateway.budget().admit(limits, &format!("webhook {}", entitled.caller.principal()))?;
    lease.enter(limits, &entitled.agent.name, SlotKind::Stream)?;
    lease.expect_reply();
    let body = read_body(body, limits.message_size, limits.request_timeout, &mut lease)
        .await
        .map_err(BodyError::of_request)?;
    // An agent that tires of waiting will not send it again.
    offload::outlive_caller();
    offload::if_large(body.len()).await;
    let a2a_json = head
        .headers
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/a2a+json"));
    let inbox = Inbox::new(Arc::clone(&snapshot), registration, stored, entitled, a2a_json).await?;
    inbox.accept(&body, &mut lease, &gateway.telemetry, record).await?;
    Ok(response::empty(StatusCode::NO_CONTENT))
}
