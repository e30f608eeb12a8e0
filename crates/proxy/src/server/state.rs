//! The running server, as the admin port, reloads and shutdown share it.

use std::sync::Arc;
use std::time::Duration;

use gate_policy::{Limits, Policy};
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::error::ServeError;
use crate::gateway::Gateway;
use crate::net::listen::{Listener, ServerTlsError, Settings, Tls};
use crate::telemetry::Telemetry;

/// Descriptors kept back from connections, for the store, the logs, the admin port and fetches.
const SPARE_DESCRIPTORS: usize = 512;
/// Time for streams to send their last event once the grace period is over.
const LAST_EVENTS: Duration = Duration::from_secs(2);
/// A worker that takes longer than this to begin a task counts as stalled.
const MAX_WORKER_DELAY: Duration = Duration::from_secs(1);

/// What the admin port reports on and a reload changes.
pub(super) struct Server {
    pub(super) gateway: Arc<Gateway>,
    pub(super) telemetry: Arc<Telemetry>,
    pub(super) listener: Listener,
    pub(super) reloads: Mutex<Reloads>,
    /// Tells this start of the gateway from every other.
    pub(super) run: String,
    pub(super) started: jiff::Timestamp,
    pub(super) workers: Vec<Handle>,
}

/// How reloads have gone, for the console.
#[derive(Default)]
pub(super) struct Reloads {
    /// Those that succeeded.
    pub(super) count: u64,
    /// Why the files on disk are not in force.
    pub(super) failure: Option<Arc<ServeError>>,
}

impl Server {
    pub(super) fn new(
        gateway: Arc<Gateway>,
        telemetry: Arc<Telemetry>,
        listener: Listener,
        workers: Vec<Handle>,
    ) -> Self {
        Self {
            gateway,
            telemetry,
            listener,
            reloads: Mutex::default(),
            run: format!("{:016x}", rand::random::<u64>()),
            started: jiff::Timestamp::now(),
            workers,
        }
    }

    /// The admin port has a thread of its own, so it answers even if no worker does.
    pub(super) async fn stalled_workers(&self) -> usize {
        count_stalled(&self.workers).await
    }

    pub(super) fn unready(&self) -> Option<&'static str> {
        self.gateway.unready()
    }

    /// Fails readiness, takes no more calls, and waits for those in flight until the grace period or `hurry` ends.
    pub(super) async fn stop(&self, hurry: impl Future<Output = ()>) {
        self.gateway.fail_readiness();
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

async fn count_stalled(workers: &[Handle]) -> usize {
    let (deadline, mut stalled) = (Instant::now() + MAX_WORKER_DELAY, 0);
    for task in Vec::from_iter(workers.iter().map(|worker| worker.spawn(async {}))) {
        stalled += usize::from(timeout_at(deadline, task).await.is_err());
    }
    stalled
}

/// The main port's settings under `policy`.
pub(super) fn listener_settings(
    policy: &Policy,
    previous: Option<Arc<Tls>>,
) -> Result<Settings, ServerTlsError> {
    let listen = &policy.listen;
    let tls = match &listen.tls {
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
        balancers: if listen.proxy_protocol { listen.trusted_proxies.clone() } else { Vec::new() },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_that_runs_nothing_is_stalled() {
        let runtime =
            || tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let (running, stuck) = (runtime().unwrap(), runtime().unwrap());
        assert_eq!(running.block_on(count_stalled(&[stuck.handle().clone(), running.handle().clone()])), 1);
    }
}
