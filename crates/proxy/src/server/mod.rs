//! A gateway's life as a process: its threads, ports and signals, from start to drained exit.
//!
//! Calls run on the workers, one single-threaded runtime each. A control runtime does the rest: the
//! admin port, reloads, health checks and exports.

mod admin;
mod error;
mod memory;
mod reload;
mod state;

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use gate_policy::Policy;
use pingora_runtime::NoStealRuntime;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::timeout;

pub use self::error::ServeError;
pub use self::memory::ReleaseMemory;
use self::reload::Reloader;
use self::state::{Server, listener_settings};
use crate::gateway::Gateway;
use crate::handlers::Router;
use crate::net::listen::{self, Listener};
use crate::telemetry::{self, Event, Telemetry};
use crate::webhooks;

/// How long slow agents may delay the start. Callers wait in the port's backlog meanwhile.
const FIRST_CARDS: Duration = Duration::from_secs(2);
/// Time for a runtime's blocking tasks to end.
const BLOCKING_TASKS: Duration = Duration::from_millis(500);

/// Serves the policy at `path`, reloading it as it changes, until SIGTERM or SIGINT.
pub fn run(path: &Path, release_memory: ReleaseMemory) -> Result<(), ServeError> {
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

    control.spawn(reloader.watch(Arc::clone(&process.server), Some(hangup)));
    control.spawn(memory::keep_releasing(Arc::clone(&process.server), release_memory));
    control.block_on(async {
        signalled().await;
        tracing::info!("draining; a second signal ends the wait");
        process.server.stop(signalled()).await;
    });
    process.finish(control)
}

/// Serves `policy` on threads of its own, with no signal handlers and no reloads.
pub fn start(policy: Policy) -> Result<Running, ServeError> {
    start_thread(policy, None)
}

/// As [`start`], for the policy at `path`, which is reloaded as it changes.
pub fn start_reloading(path: &Path) -> Result<Running, ServeError> {
    let (reloader, policy) = Reloader::first(path)?;
    start_thread(policy, Some(reloader))
}

fn start_thread(policy: Policy, reloader: Option<Reloader>) -> Result<Running, ServeError> {
    let (started, addresses) = std::sync::mpsc::sync_channel(1);
    let (stop, stopped) = oneshot::channel();
    let thread = std::thread::Builder::new().name("control".into()).spawn(move || {
        let control = control_runtime()?;
        let process = control.block_on(Process::start(policy))?;
        if let Some(reloader) = reloader {
            control.spawn(reloader.watch(Arc::clone(&process.server), None));
        }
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
            let max = settings.limits.connections;
            tracing::info!("the limit on file descriptors allows {max} connections");
        }

        let threads =
            policy.workers.or(std::thread::available_parallelism().ok().map(usize::from)).unwrap_or(1);
        let telemetry = Telemetry::start(&policy)?;
        let gateway = Gateway::start(policy, Arc::clone(&telemetry)).await?;
        telemetry.announce(Event::Started, &gateway.snapshot().signing);
        webhooks::start_delivering(&gateway);
        // What one card says of gRPC depends on the other agents' cards.
        let _ = timeout(FIRST_CARDS, gateway.snapshot().upstreams.survey()).await;
        let workers = NoStealRuntime::new(threads, "worker", Default::default(), Default::default());
        let handles: Vec<_> = (0..threads).map(|index| workers.get_runtime_at(index).clone()).collect();
        let dropped = telemetry.metrics().connections_dropped.clone();
        let listener = Listener::start(
            socket,
            settings,
            handles.clone(),
            Arc::new(Router(Arc::clone(&gateway))),
            dropped,
        )?;
        tokio::spawn(telemetry::export(Arc::clone(&telemetry)));

        let server = Arc::new(Server::new(gateway, telemetry, listener, handles));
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
        drop(telemetry.event(Event::Stopped));
        telemetry.close().map_err(ServeError::Audit)
    }
}
