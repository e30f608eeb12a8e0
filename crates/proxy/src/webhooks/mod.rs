//! Callers' webhooks: how they are stored, and delivery to them. An agent's notifications reach the
//! outbox through `pipeline::reply`.

mod deliver;
mod dispatch;
mod notification;
mod registration;
mod secret;

use crate::gateway::Gateway;

pub(crate) use dispatch::route;
pub(crate) use notification::Notification;
pub(crate) use registration::{Entitled, Registration, check_config};
pub(crate) use secret::{id_of, is_ours, new_secret, relay_url, secret_in, unknown};

/// Starts to empty the outbox, until the gateway stops.
pub(crate) fn start_delivering(gateway: &Gateway) {
    dispatch::start_delivering(gateway.snapshot.clone(), gateway.telemetry.clone(), gateway.lifecycle());
}
