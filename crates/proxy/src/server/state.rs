//! The running server, as the admin port, reloads and shutdown share it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use gate_policy::{Limits, Policy};
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use serde::Serialize;
use tokio::time::{sleep, timeout};

use crate::gateway::Gateway;
use crate::net::listen::{Listener, ServerTlsError, Settings, Tls};
use crate::telemetry::Telemetry;

/// Descriptors kept back from connections, for the store, the logs, the admin port and fetches.
const SPARE_DESCRIPTORS: usize = 512;
/// Time for streams to send their last event once the grace period is over.
const LAST_EVENTS: Duration = Duration::from_secs(2);

/// What the admin port reports on and a reload changes.
pub(super) struct Server {
    pub(super) gateway: Arc<Gateway>,
    pub(super) telemetry: Arc<Telemetry>,
    pub(super) listener: Listener,
    pub(super) reloads: Mutex<Reloads>,
    stopping: AtomicBool,
}

/// How reloads have gone, for the console.
#[derive(Clone, Default, Serialize)]
pub(super) struct Reloads {
    pub(super) count: u64,
    /// Why the files on disk are not in force.
    pub(super) failure: Option<String>,
}

impl Server {
    pub(super) fn new(gateway: Arc<Gateway>, telemetry: Arc<Telemetry>, listener: Listener) -> Self {
        Self { gateway, telemetry, listener, reloads: Mutex::default(), stopping: AtomicBool::new(false) }
    }

    /// Why new calls should go elsewhere, if they should. An agent that is down is no reason: it is
    /// down for every replica of the gateway.
    pub(super) fn unready(&self) -> Option<&'static str> {
        if self.stopping.load(Ordering::Relaxed) {
            Some("shutting down")
        } else if !self.telemetry.ready() {
            Some("the audit log is behind")
        } else {
            None
        }
    }

    /// Fails readiness, takes no more calls, and waits for those in flight until the grace period or `hurry` ends.
    pub(super) async fn stop(&self, hurry: impl Future<Output = ()>) {
        self.stopping.store(true, Ordering::Relaxed);
        let Limits { shutdown_delay, shutdown_grace, .. } = self.gateway.snapshot().policy.limits;
        let patiently = async {
            sleep(shutdown_delay).await;
            let _ = timeout(shutdown_grace, self.drain()).await;
        };
        tokio::select! { () = patiently => {}, () = hurry => {} }
        self.listener.drain();
        self.gateway.stop().await;
        let _ = timeout(LAST_EVENTS, self.idle()).await;
    }

    /// The tasks of calls in flight still send notifications, so the port stays open for those.
    async fn drain(&self) {
        if self.gateway.snapshot().policy.agents.iter().any(|agent| !agent.webhooks.is_empty()) {
            self.gateway.serve_relay_only();
            self.listener.dismiss();
            self.calls_ended().await;
        }
        self.listener.drain();
        self.idle().await;
    }

    async fn idle(&self) {
        self.listener.drained().await;
        self.calls_ended().await;
    }

    async fn calls_ended(&self) {
        while !self.gateway.budget().is_idle() {
            sleep(Duration::from_millis(10)).await;
        }
    }
}

/// The main port's settings under `policy`.
pub(super) fn listener_settings(
    policy: &Policy,
    previous: Option<Arc<Tls>>,
) -> Result<Settings, ServerTlsError> {
    let tls = match &policy.listen.tls {
        gate_policy::Tls::Own(files) => Some(Tls::new(files, previous)?),
        gate_policy::Tls::Off | gate_policy::Tls::External => None,
    };
    let descriptors = getrlimit(Resource::Nofile).current.and_then(|limit| usize::try_from(limit).ok());
    let descriptors = descriptors.unwrap_or(usize::MAX);
    // Each caller's connection may need another to the agent.
    let max = (descriptors - SPARE_DESCRIPTORS.min(descriptors / 2)) / 2;
    Ok(Settings {
        limits: Limits { connections: policy.limits.connections.min(max), ..policy.limits.clone() },
        tls,
    })
}
