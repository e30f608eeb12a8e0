//! What the outbox worker asks of the gateway: whether a notification may still go, and where.

use std::sync::Arc;

use arc_swap::ArcSwap;
use bytes::Bytes;
use gate_protocol::{Operation, Reason};
use gate_state::Delivery;
use http::header::CONTENT_TYPE;
use tokio::sync::watch;

use super::deliver::{self, Dispatch, Outcome, Post, Prepared};
use super::registration::Destination;
use super::{Notification, Registration};
use crate::gateway::Lifecycle;
use crate::gateway::snapshot::Snapshot;
use crate::handlers::respond::{A2A_JSON, JSON};
use crate::telemetry::{Event, Telemetry};

/// Starts the outbox worker, which runs until the gateway stops.
pub(crate) fn start_delivering(
    snapshot: Arc<ArcSwap<Snapshot>>,
    telemetry: Arc<Telemetry>,
    mut lifecycle: watch::Receiver<Lifecycle>,
) {
    let store = snapshot.load().store.clone();
    let worker = deliver::run(store, Arc::new(Dispatcher { snapshot, telemetry }));
    tokio::spawn(async move {
        tokio::select! {
            () = worker => {}
            _ = lifecycle.wait_for(|now| *now == Lifecycle::Stopped) => {}
        }
    });
}

struct Dispatcher {
    snapshot: Arc<ArcSwap<Snapshot>>,
    telemetry: Arc<Telemetry>,
}

impl Dispatch for Dispatcher {
    fn prepare(&self, delivery: &Delivery) -> Prepared {
        let snapshot = self.snapshot.load();
        let registration = Registration::open(&snapshot.secrets, delivery.id, &delivery.blob);
        let Some((registration, notification)) = registration.zip(Notification::load(&delivery.notification))
        else {
            return Prepared::Drop("no `secret_key` opens its webhook".into());
        };
        let Destination { url, target, mut headers } = match registration.entitled(&snapshot.policy) {
            Ok(entitled) => entitled.destination,
            Err(refusal) => return Prepared::Drop(refusal.cause.into_owned()),
        };
        headers.insert(CONTENT_TYPE, if notification.a2a_json { A2A_JSON } else { JSON });
        let limits = &snapshot.policy.limits;
        Prepared::Send(Box::new(Post {
            url,
            private: target.private,
            headers,
            body: Bytes::copy_from_slice(notification.json),
            timeout: limits.webhook_timeout,
            give_up: limits.webhook_give_up,
        }))
    }

    fn report(&self, delivery: &Delivery, outcome: Outcome) {
        let (event, failure, refusal) = match outcome {
            Outcome::Delivered => (Event::Delivered, None, None),
            Outcome::Retrying(failure) => (Event::DeliveryFailed, Some(failure), None),
            Outcome::GaveUp(failure) => (Event::GivenUp, Some(failure), None),
            Outcome::Dropped(cause) => (Event::GivenUp, None, Some(Reason::Forbidden.because(cause))),
        };
        let (snapshot, mut record) = (self.snapshot.load(), self.telemetry.event(event));
        (record.operation, record.attempts, record.refusal) =
            (Some(Operation::Push), delivery.attempt, refusal);
        let Some(registration) = Registration::open(&snapshot.secrets, delivery.id, &delivery.blob) else {
            return;
        };
        registration.describe(&snapshot.policy, &mut record);
        // The rest of the URL may be the receiver's own secret.
        let origin = url::Url::parse(&registration.config.url).map(|url| url.origin().ascii_serialization());
        let origin = origin.unwrap_or_default();
        record.detail =
            Some(failure.map_or_else(|| origin.clone(), |failure| format!("{origin}: {failure}")));
    }
}
