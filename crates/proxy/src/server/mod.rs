//! A gateway's life as a process: its threads, ports and signals, from start to drained exit.
//!
//! Calls run on the workers, one single-threaded runtime each. A control runtime does the rest: the
//! admin port, reloads, health checks and exports.

mod admin;
mod reload;

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use gate_policy::{Diagnostics, Limits, Policy};
use parking_lot::Mutex;
use pingora_runtime::NoStealRuntime;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::gateway::{Gateway, StartError};
use crate::net::listen::{self, Listener, Settings, Tls, TlsError};
use crate::server::reload::{Reloader, Reloads};
use crate::telemetry::{self, Telemetry};

/// Descriptors kept back from connections, for the store, the logs, the admin port and fetches.
const SPARE_DESCRIPTORS: usize = 512;
/// How long slow agents may delay the start. Callers wait in the port's backlog meanwhile.
const FIRST_CARDS: Duration = Duration::from_secs(2);
/// Time for streams to send their last event once the grace period is over.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// Time for a runtime's blocking tasks to end.
const BLOCKING_TASKS: Duration = Duration::from_millis(500);

/// Why the gateway did not start, did not take a new policy, or did not stop cleanly.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// The policy has faults.
    #[error(transparent)]
    Policy(#[from] Diagnostics),
    /// A port cannot be bound.
    #[error("cannot listen on {0}: {1}")]
    Bind(SocketAddr, io::Error),
    /// The main port's TLS cannot be set up.
    #[error(transparent)]
    Tls(#[from] TlsError),
    /// The policy cannot be put in force.
    #[error(transparent)]
    Gateway(#[from] StartError),
    /// A reload changes settings that are read only at start.
    #[error("a change to {0} needs a restart")]
    NeedsRestart(String),
    /// The last audit records were not written.
    #[error("audit records were lost at exit: {0}")]
    Audit(io::Error),
    /// The system refused a file, thread or signal handler.
    #[error(transparent)]
    System(#[from] io::Error),
}

/// Serves the policy at `path`, reloading it as it changes, until SIGTERM or SIGINT.
pub fn run(path: &Path) -> Result<(), ServeError> {
    telemetry::log::start();
    let control = control_runtime()?;
    // Handlers come first, so that a signal during a slow start is neither fatal nor lost.
    let [hangup, terminate, interrupt] =
        [SignalKind::hangup(), SignalKind::terminate(), SignalKind::interrupt()]
            .map(|kind| control.block_on(async { signal(kind) }));
    let (hangup, mut terminate, mut interrupt) = (hangup?, terminate?, interrupt?);
    let mut signalled = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };

    let (reloader, policy) = Reloader::first(path)?;
    let process = control.block_on(Process::start(policy))?;
    if let Some(admin) = &process.admin {
        tracing::info!("admin on {}", admin.address());
    }
    tracing::info!("listening on {}", process.server.listener.address());

    control.spawn(reloader.watch(Arc::clone(&process.server), hangup));
    control.block_on(async {
        signalled().await;
        tracing::info!("draining; a second signal ends the wait");
        process.server.stop(signalled()).await;
    });
    process.finish(control)
}

/// Serves `policy` on threads of its own, with no signal handlers and no reloads.
pub fn start(policy: Policy) -> Result<Running, ServeError> {
    let (started, addresses) = std::sync::mpsc::sync_channel(1);
    let (stop, stopped) = oneshot::channel();
    let thread = std::thread::Builder::new().name("control".into()).spawn(move || {
        let control = control_runtime()?;
        let process = control.block_on(Process::start(policy))?;
        let _ =
            started.send((process.server.listener.address(), process.admin.as_ref().map(Listener::address)));
        control.block_on(async {
            let _ = stopped.await;
            process.server.stop(std::future::pending()).await;
        });
        process.finish(control)
    })?;
    match addresses.recv() {
        Ok((address, admin)) => Ok(Running { address, admin, stop, thread }),
        Err(_) => Err(join(thread).err().unwrap_or_else(|| io::Error::other("the gateway stopped").into())),
    }
}

/// A gateway inside another program. Dropping it starts a shutdown and does not wait.
pub struct Running {
    /// The main port.
    pub address: SocketAddr,
    /// The admin port, if the policy has one.
    pub admin: Option<SocketAddr>,
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Result<(), ServeError>>,
}

impl Running {
    /// Drains the gateway and flushes its logs. It blocks, for the grace period at most.
    pub fn shutdown(self) -> Result<(), ServeError> {
        let _ = self.stop.send(());
        join(self.thread)
    }
}

fn join(thread: JoinHandle<Result<(), ServeError>>) -> Result<(), ServeError> {
    thread.join().map_err(|_| io::Error::other("the gateway's control thread failed"))?
}

fn control_runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().thread_name("blocking").build()
}

struct Process {
    server: Arc<Server>,
    admin: Option<Listener>,
    workers: NoStealRuntime,
}

/// What the admin port reports on and a reload changes.
pub(crate) struct Server {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) telemetry: Arc<Telemetry>,
    pub(crate) listener: Listener,
    pub(crate) reloads: Mutex<Reloads>,
    stopping: AtomicBool,
}

impl Process {
    async fn start(policy: Policy) -> Result<Self, ServeError> {
        let descriptors = getrlimit(Resource::Nofile);
        // If this is refused, the cap on connections is fitted to the limit that we have.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors });

        let bind = |address| listen::bind(address).map_err(|error| ServeError::Bind(address, error));
        let socket = bind(policy.listen.address)?;
        let admin_socket = policy.admin.as_ref().map(|admin| bind(admin.address)).transpose()?;
        let settings = listener_settings(&policy, None)?;
        if settings.limits.connections < policy.limits.connections {
            let most = settings.limits.connections;
            tracing::info!("the limit on file descriptors allows {most} connections");
        }

        let threads =
            policy.workers.or(std::thread::available_parallelism().ok().map(usize::from)).unwrap_or(1);
        let telemetry = Telemetry::start(&policy)?;
        let gateway = Gateway::start(policy, Arc::clone(&telemetry)).await?;
        // What one card says of gRPC depends on the other agents' cards.
        let _ = timeout(FIRST_CARDS, gateway.snapshot().upstreams.survey()).await;
        let workers = NoStealRuntime::new(threads, "worker", Default::default(), Default::default());
        let handles = (0..threads).map(|index| workers.get_runtime_at(index).clone()).collect();
        let listener =
            Listener::start(socket, settings, handles, Arc::clone(&gateway), Arc::clone(&telemetry))?;
        tokio::spawn(telemetry::export(Arc::clone(&telemetry)));

        let (reloads, stopping) = Default::default();
        let server = Arc::new(Server { gateway, telemetry, listener, reloads, stopping });
        let admin = admin_socket.map(|socket| admin::start(socket, Arc::clone(&server))).transpose()?;
        Ok(Self { server, admin, workers })
    }

    /// Ending the runtimes drops what is still in flight, which makes its records. The log closes last.
    fn finish(self, control: Runtime) -> Result<(), ServeError> {
        let telemetry = Arc::clone(&self.server.telemetry);
        self.workers.shutdown_timeout(BLOCKING_TASKS);
        control.block_on(telemetry::export_rest(&telemetry));
        drop((self.admin, self.server));
        control.shutdown_timeout(BLOCKING_TASKS);
        telemetry.close().map_err(ServeError::Audit)
    }
}

impl Server {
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

    /// Fails readiness, takes no more calls, and waits for those in flight until the grace period or `hurry` ends.
    async fn stop(&self, hurry: impl Future<Output = ()>) {
        self.stopping.store(true, Ordering::Relaxed);
        let Limits { shutdown_delay, shutdown_grace, .. } = self.gateway.snapshot().policy.limits;
        let patiently = async {
            sleep(shutdown_delay).await;
            let _ = timeout(shutdown_grace, self.drain()).await;
        };
        tokio::select! { () = patiently => {}, () = hurry => {} }
        self.listener.drain();
        self.gateway.stop().await;
        let _ = timeout(LAST_WORDS, self.idle()).await;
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
pub(crate) fn listener_settings(policy: &Policy, previous: Option<Arc<Tls>>) -> Result<Settings, TlsError> {
    let tls = match &policy.listen.tls {
        gate_policy::Tls::Own(files) => Some(Tls::new(files, previous)?),
        gate_policy::Tls::Off | gate_policy::Tls::External => None,
    };
    let descriptors = getrlimit(Resource::Nofile).current.and_then(|limit| usize::try_from(limit).ok());
    let descriptors = descriptors.unwrap_or(usize::MAX);
    // Each caller's connection may need another to the agent.
    let most = (descriptors - SPARE_DESCRIPTORS.min(descriptors / 2)) / 2;
    Ok(Settings {
        limits: Limits { connections: policy.limits.connections.min(most), ..policy.limits.clone() },
        tls,
    })
}
