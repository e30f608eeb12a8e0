//! The gateway as a whole: what lasts from start to stop, and the snapshot in force.

pub(crate) mod snapshot;
pub(crate) mod store;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use futures_util::future::BoxFuture;
use gate_policy::Policy;
use gate_state::OpenError;
use tokio::sync::watch;

use crate::agents::UpstreamError;
use crate::agents::credentials::KeysError;
use crate::gateway::snapshot::Snapshot;
use crate::gateway::store::{open_store, store_settings};
use crate::net::budget::Budget;
use crate::net::fetch::TlsError;
use crate::telemetry::Telemetry;

/// A running gateway, less its listeners.
pub struct Gateway {
    pub(crate) snapshot: Arc<ArcSwap<Snapshot>>,
    pub(crate) telemetry: Arc<Telemetry>,
    budget: Arc<Budget>,
    /// Changes with each reload, so that open streams are authorized again.
    lifecycle: watch::Sender<Lifecycle>,
    stopping: AtomicBool,
    relay_only: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lifecycle {
    Serving,
    Stopped,
}

/// Why a policy that loads cannot be put in force.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The state cannot be opened.
    #[error(transparent)]
    State(#[from] OpenError),
    /// The gateway's own keys cannot be read or made.
    #[error(transparent)]
    Keys(#[from] KeysError),
    /// An issuer's or a token endpoint's TLS settings cannot be used.
    #[error(transparent)]
    Tls(#[from] TlsError),
    /// An agent's TLS settings cannot be used.
    #[error(transparent)]
    Upstream(#[from] UpstreamError),
}

impl Gateway {
    /// Opens the state, and starts to watch the agents.
    pub async fn start(policy: Policy, telemetry: Arc<Telemetry>) -> Result<Arc<Self>, StartError> {
        let store = open_store(&policy).await?;
        let snapshot = Snapshot::new(policy, store, None, &telemetry)?;
        Ok(Arc::new(Self {
            snapshot: Arc::new(ArcSwap::from_pointee(snapshot)),
            telemetry,
            budget: Arc::default(),
            lifecycle: watch::Sender::new(Lifecycle::Serving),
            stopping: AtomicBool::new(false),
            relay_only: AtomicBool::new(false),
        }))
    }

    /// Puts `policy` in force, or changes nothing.
    pub async fn reload(&self, policy: Policy) -> Result<(), StartError> {
        let previous = self.snapshot();
        let snapshot = Snapshot::new(policy, previous.store.clone(), Some(&previous), &self.telemetry)?;
        snapshot.store.tune(store_settings(&snapshot.policy));
        self.snapshot.store(Arc::new(snapshot));
        self.lifecycle.send_modify(|_| {});
        Ok(())
    }

    /// Why new calls should go elsewhere, if they should. An agent that is down is no reason: it is
    /// down for every replica of the gateway.
    pub(crate) fn unready(&self) -> Option<&'static str> {
        if self.stopping.load(Ordering::Relaxed) {
            Some("shutting down")
        } else if !self.telemetry.ready() {
            Some("the audit log is behind")
        } else {
            None
        }
    }

    pub(crate) fn fail_readiness(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// Takes no more calls, but still takes agents' notifications.
    pub fn serve_relay_only(&self) {
        self.relay_only.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_relay_only(&self) -> bool {
        self.relay_only.load(Ordering::Relaxed)
    }

    /// Ends the streams that are still open, and writes out the state.
    pub async fn stop(&self) {
        self.lifecycle.send_replace(Lifecycle::Stopped);
        if let Err(error) = self.snapshot().store.flush().await {
            tracing::error!("{error}");
        }
    }

    /// The snapshot in force.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// What calls and streams hold now.
    pub fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }

    pub(crate) fn has_stopped(&self) -> bool {
        *self.lifecycle.borrow() == Lifecycle::Stopped
    }

    /// Waits for the first reload or stop that comes after this call.
    pub(crate) fn next_change(&self) -> BoxFuture<'static, ()> {
        let mut lifecycle = self.lifecycle();
        Box::pin(async move { _ = lifecycle.changed().await })
    }

    pub(crate) fn lifecycle(&self) -> watch::Receiver<Lifecycle> {
        self.lifecycle.subscribe()
    }
}
