//! Empties the outbox: at least once, in order for each webhook, and with backoff.

mod courier;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gate_state::{Claim, Delivery, Health, Key, Store};
use http::HeaderMap;
use tokio::task::{Id, JoinSet};
use url::Url;

pub(crate) use courier::Failure;
use courier::WebhookClient;

/// Deliveries under way in one process, and for one owner.
const AT_ONCE: usize = 128;
const PER_OWNER: usize = 16;
/// How soon the deliveries of a replica that died are taken over.
const LEASE: Duration = Duration::from_secs(15);
/// What a lease allows beyond the time for the receiver to answer.
const MARGIN: Duration = Duration::from_secs(5);
/// How often to look for retries that are due, and for what other replicas left.
const POLL: Duration = Duration::from_millis(500);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_mins(5);

/// What the worker needs from the rest of the gateway.
pub(crate) trait Dispatch: Send + Sync + 'static {
    /// Judges a notification under the policy in force. Called before every attempt.
    fn prepare(&self, delivery: &Delivery) -> Prepared;
    /// Hears how an attempt ended.
    fn report(&self, delivery: &Delivery, outcome: Outcome);
}

pub(crate) enum Prepared {
    Send(Box<Post>),
    /// It is not to be delivered, for this reason.
    Drop(String),
}

/// One request to a caller's webhook.
pub(crate) struct Post {
    pub(crate) url: Url,
    /// Whether the URL may lead to an address that is not public.
    pub(crate) private: bool,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    /// Time for the receiver to answer.
    pub(crate) timeout: Duration,
    /// The age from which a failed attempt is the last.
    pub(crate) give_up: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Delivered,
    Retrying(Failure),
    GaveUp(Failure),
    Dropped(String),
}

/// Delivers until it is dropped. What was under way then is delivered again later.
pub(crate) async fn run(store: Store, dispatch: Arc<impl Dispatch>) {
    let courier = Arc::new(WebhookClient::default());
    let (mut attempts, mut owners) = (JoinSet::new(), HashMap::<Id, Key>::new());
    let mut health = Health::default();
    loop {
        while let Some(ended) = attempts.try_join_next_with_id() {
            owners.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        }
        let (limit, busy) = (AT_ONCE.saturating_sub(owners.len()), owners.values().copied().collect());
        // A store that cannot answer shows in its health, and is asked again on the next round.
        let claimed = store.claim(Claim { limit, per_owner: PER_OWNER, busy, lease: LEASE }).await;
        for delivery in claimed.unwrap_or_default() {
            let owner = delivery.owner;
            let task = attempt(store.clone(), Arc::clone(&dispatch), Arc::clone(&courier), delivery);
            owners.insert(attempts.spawn(task).id(), owner);
        }
        log_change(&mut health, store.health());
        tokio::select! {
            Some(ended) = attempts.join_next_with_id() => {
                owners.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
            () = store.enqueued() => {}
            () = tokio::time::sleep(POLL) => {}
        }
    }
}

/// If the store cannot be told the result, the lease runs out and the attempt is repeated.
async fn attempt(
    store: Store,
    dispatch: Arc<impl Dispatch>,
    courier: Arc<WebhookClient>,
    delivery: Delivery,
) {
    let outcome = match dispatch.prepare(&delivery) {
        Prepared::Drop(reason) => Outcome::Dropped(reason),
        Prepared::Send(post) => {
            let (needed, give_up) = (post.timeout.saturating_add(MARGIN), post.give_up);
            if needed > LEASE && store.retry(&delivery, needed).await.is_err() {
                return;
            }
            match courier.post(*post).await {
                Ok(()) => Outcome::Delivered,
                Err(failure)
                    if failure.is_final() || delivery.queued.elapsed().is_ok_and(|age| age >= give_up) =>
                {
                    Outcome::GaveUp(failure)
                }
                Err(failure) => Outcome::Retrying(failure),
            }
        }
    };
    let again = matches!(outcome, Outcome::Retrying(_));
    dispatch.report(&delivery, outcome);
    if again {
        store.retry(&delivery, backoff(delivery.attempt, delivery.id)).await.ok();
    } else {
        store.finish(&delivery).await.ok();
    }
}

/// Doubles with each attempt. Each webhook waits its own share of that, from three quarters up,
/// so that a receiver which comes back is not hit by all of them together.
fn backoff(attempt: u32, webhook: Key) -> Duration {
    let full = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(attempt.saturating_sub(1))).min(MAX_BACKOFF);
    full - full * u32::from(webhook.0[0]) / 1024
}

/// This worker is the one part that keeps asking the store, so it tells operators of an outage.
fn log_change(before: &mut Health, now: Health) {
    match (&before.fault, &now.fault) {
        (None, Some(fault)) => tracing::error!("{fault}"),
        (Some(_), None) => tracing::info!("the state store is available again"),
        _ => {}
    }
    *before = now;
}
