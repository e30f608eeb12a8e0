//! Empties the outbox: at least once, in order for each webhook, and with backoff.

mod client;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gate_state::{Claim, Delivery, Health, Key, Route, Store};
use tokio::task::{Id, JoinError, JoinSet};

use client::WebhookClient;
pub(crate) use client::{DeliveryError, Post};

/// The weight of the deliveries under way in one process: 512 small ones, or 64 MiB.
const CAPACITY: usize = 512;
/// What a lease allows beyond the time for the receiver to answer. After it, another replica takes over.
const MARGIN: Duration = Duration::from_secs(5);
/// How often to look for retries that are due, and for what other replicas left.
const POLL: Duration = Duration::from_millis(500);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_mins(5);

/// What the worker needs from the rest of the gateway.
pub(crate) trait Dispatch: Send + Sync + 'static {
    fn timing(&self) -> Timing;
    /// Authorizes a notification under the policy in force. Called before every attempt.
    fn prepare(&self, delivery: &Delivery) -> Prepared;
    /// Hears how an attempt ended.
    fn report(&self, delivery: &Delivery, outcome: Outcome);
}

#[derive(Clone, Copy)]
pub(crate) struct Timing {
    /// Time for the receiver to answer.
    pub(crate) timeout: Duration,
    /// The age from which a failed attempt is the last.
    pub(crate) give_up: Duration,
}

pub(crate) enum Prepared {
    Send(Box<Post>),
    /// The attempt fails before anything is sent, and a later one may not.
    Fail(DeliveryError),
    /// It is not to be delivered, for this reason.
    Drop(String),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Delivered,
    Retrying(DeliveryError),
    GaveUp(DeliveryError),
    Dropped(String),
}

/// Delivers until it is dropped. What was under way then is delivered again later.
pub(crate) async fn run(store: Store, dispatch: Arc<impl Dispatch>) {
    let client = Arc::new(WebhookClient::default());
    let (mut attempts, mut under_way) = (JoinSet::new(), HashMap::<Id, (Route, usize)>::new());
    let id_of = |ended: Result<(Id, ()), JoinError>| ended.map_or_else(|error| error.id(), |(id, ())| id);
    let mut health = Health::default();
    loop {
        while let Some(ended) = attempts.try_join_next_with_id() {
            under_way.remove(&id_of(ended));
        }
        let (timing, mut busy) = (dispatch.timing(), HashMap::new());
        under_way.values().for_each(|(route, weight)| *busy.entry(*route).or_default() += weight);
        let claim = Claim { capacity: CAPACITY, busy, lease: timing.timeout.saturating_add(MARGIN) };
        // A store that cannot answer shows in its health, and is asked again on the next round.
        for delivery in store.claim(claim).await.unwrap_or_default() {
            let load = (delivery.route, delivery.weight());
            let task = attempt(store.clone(), Arc::clone(&dispatch), Arc::clone(&client), delivery, timing);
            under_way.insert(attempts.spawn(task).id(), load);
        }
        log_change(&mut health, store.health());
        // An attempt that ends makes its webhook's next notification due, so that one goes at once.
        tokio::select! {
            Some(ended) = attempts.join_next_with_id() => drop(under_way.remove(&id_of(ended))),
            () = store.enqueued() => {}
            () = tokio::time::sleep(POLL) => {}
        }
    }
}

/// If the store cannot be told the result, the lease runs out and the attempt is repeated.
async fn attempt(
    store: Store,
    dispatch: Arc<impl Dispatch>,
    client: Arc<WebhookClient>,
    delivery: Delivery,
    timing: Timing,
) {
    let failed = |error: DeliveryError| {
        let is_last = error.is_final() || delivery.age >= timing.give_up;
        if is_last { Outcome::GaveUp(error) } else { Outcome::Retrying(error) }
    };
    let outcome = match dispatch.prepare(&delivery) {
        Prepared::Send(post) => {
            client.post(*post, timing.timeout).await.map_or_else(failed, |()| Outcome::Delivered)
        }
        Prepared::Fail(error) => failed(error),
        Prepared::Drop(reason) => Outcome::Dropped(reason),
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

/// This worker is the one part that keeps asking the store, so it tells operators of outages and losses.
fn log_change(before: &mut Health, now: Health) {
    match (&before.fault, &now.fault) {
        (None, Some(fault)) => tracing::error!("{fault}"),
        (Some(_), None) => tracing::info!("the state store is available again"),
        _ => {}
    }
    for damage in now.damage.iter().skip(before.damage.len()) {
        tracing::error!("{damage}");
    }
    if before.dropped == 0 && now.dropped > 0 {
        tracing::error!("the state store has been away for too long, so new tasks are being lost from lists");
    }
    *before = now;
}
