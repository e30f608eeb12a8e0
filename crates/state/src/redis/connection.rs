//! The connections to Redis. Once they fail, calls are refused at once until new ones are made.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, Cmd, FromRedisValue, InfoDict, IntoConnectionInfo, Pipeline, RedisError,
    RedisResult, TlsCertificates, aio::MultiplexedConnection, cmd, io::tcp::TcpSettings,
};

use super::scripts::{PREFIX, SOURCE};
use crate::{
    FORMAT_VERSION, OpenError, Unavailable,
    clock::{self, SECOND},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The longest that a Redis which has gone silent delays a call.
const QUICK_TIMEOUT: Duration = Duration::from_secs(1);
const BULK_TIMEOUT: Duration = Duration::from_secs(10);

/// How to reach Redis.
#[derive(Clone)]
pub struct RedisOptions {
    /// `redis://[USER@]HOST[:PORT][/DATABASE]`, or `rediss://` for TLS.
    pub url: String,
    /// The password.
    pub password: Option<String>,
    /// PEM certificates to trust instead of the system's.
    pub ca: Option<Vec<u8>>,
}

impl fmt::Debug for RedisOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisOptions").finish_non_exhaustive()
    }
}

/// Notifications may be megabytes long, and must not hold up the limits of other calls.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Quick,
    Bulk,
}

pub(super) struct RedisConnection {
    client: Client,
    connections: ArcSwapOption<Connections>,
    fault: Mutex<Option<Unavailable>>,
}

pub(super) struct Connections {
    quick: MultiplexedConnection,
    bulk: MultiplexedConnection,
}

impl RedisConnection {
    pub(super) fn new(options: &RedisOptions) -> Result<Self, OpenError> {
        let client = client(options)
            .map_err(|error| OpenError::Unusable { place: "Redis".into(), cause: error.to_string() })?;
        Ok(Self { client, connections: ArcSwapOption::empty(), fault: Mutex::default() })
    }

    /// Connects, and checks that the server is fit for use. A failover may have changed it.
    pub(super) async fn connect(&self) -> Result<Connections, OpenError> {
        let unusable = |error| self.unusable(error);
        let mut quick = self.open(QUICK_TIMEOUT).await.map_err(unusable)?;

        // Hosted services often turn CONFIG off, but not INFO.
        let memory: InfoDict = cmd("INFO").arg("memory").query_async(&mut quick).await.map_err(unusable)?;
        let policy = memory.get::<String>("maxmemory_policy").unwrap_or_else(|| "not reported".into());
        if policy != "noeviction" {
            return Err(OpenError::MayEvict(policy));
        }
        let key = format!("{PREFIX}format");
        // A replica refuses this write, and so does a server that cannot persist.
        let written = cmd("SETNX").arg(&key).arg(FORMAT_VERSION).exec_async(&mut quick).await;
        written.or_else(|error| if is_full(&error) { Ok(()) } else { Err(unusable(error)) })?;
        match cmd("GET").arg(&key).query_async::<Option<String>>(&mut quick).await.map_err(unusable)? {
            None => {}
            Some(found) if found == FORMAT_VERSION.to_string() => {}
            Some(found) => return Err(OpenError::Version(found.escape_debug().to_string())),
        }
        cmd("SCRIPT").arg("LOAD").arg(SOURCE).exec_async(&mut quick).await.map_err(unusable)?;
        Ok(Connections { quick, bulk: self.open(BULK_TIMEOUT).await.map_err(unusable)? })
    }

    pub(super) fn unusable(&self, error: RedisError) -> OpenError {
        let place = format!("Redis {}", self.client.get_connection_info().addr());
        OpenError::Unusable { place, cause: error.to_string() }
    }

    /// What Redis's clock says.
    pub(super) async fn time(&self) -> Result<u64, Unavailable> {
        let asked = Instant::now();
        let (seconds, micros): (u64, u64) = self.run(Lane::Quick, &cmd("TIME")).await?;
        Ok(seconds * SECOND + micros + clock::span(asked.elapsed()) / 2)
    }

    async fn open(&self, timeout: Duration) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(timeout));
        self.client.get_multiplexed_async_connection_with_config(&config).await
    }

    pub(super) fn resume(&self, connections: Connections) {
        self.connections.store(Some(Arc::new(connections)));
    }

    pub(super) fn connections(&self) -> Result<Arc<Connections>, Unavailable> {
        let away = || self.fault().unwrap_or_else(|| Unavailable::because("Redis is away"));
        self.connections.load_full().ok_or_else(away)
    }

    pub(super) fn fault(&self) -> Option<Unavailable> {
        self.fault.lock().clone()
    }

    pub(super) fn report(&self, fault: Option<Unavailable>) {
        *self.fault.lock() = fault;
    }

    pub(super) async fn run<T: FromRedisValue>(&self, lane: Lane, command: &Cmd) -> Result<T, Unavailable> {
        let connections = self.connections()?;
        let mut connection = match lane {
            Lane::Quick => connections.quick.clone(),
            Lane::Bulk => connections.bulk.clone(),
        };
        command.query_async(&mut connection).await.map_err(|error| {
            // A full server still answers reads. Any other error may be cured by connecting again:
            // the script was flushed, or the address now leads to a new primary.
            let broken = !is_full(&error);
            let fault = Unavailable::from(error);
            self.report(Some(fault.clone()));
            if broken {
                self.connections.compare_and_swap(&Some(connections), None);
            }
            fault
        })
    }
}

impl Connections {
    /// What Redis's clock says, and when a gateway last used it.
    pub(super) async fn times(&self) -> RedisResult<(u64, Option<u64>)> {
        let mut both = Pipeline::new();
        both.cmd("TIME").cmd("GET").arg(format!("{PREFIX}expiry:clock"));
        let ((seconds, micros), last_used): ((u64, u64), _) =
            both.query_async(&mut self.quick.clone()).await?;
        Ok((seconds * SECOND + micros, last_used))
    }

    pub(super) async fn run_all(&self, commands: impl IntoIterator<Item = Cmd>) -> Result<(), Unavailable> {
        let mut pipeline = Pipeline::new();
        for command in commands {
            pipeline.add_command(command).ignore();
        }
        if !pipeline.is_empty() {
            pipeline.exec_async(&mut self.bulk.clone()).await?;
        }
        Ok(())
    }
}

fn is_full(error: &RedisError) -> bool {
    error.code() == Some("OOM")
}

fn client(options: &RedisOptions) -> RedisResult<Client> {
    let mut info = options
        .url
        .as_str()
        .into_connection_info()?
        .set_tcp_settings(TcpSettings::default().set_nodelay(true));
    if let Some(password) = &options.password {
        let login = info.redis_settings().clone().set_password(password);
        info = info.set_redis_settings(login);
    }
    match &options.ca {
        Some(ca) => {
            Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert: Some(ca.clone()) })
        }
        None => Client::open(info),
    }
}

impl From<RedisError> for Unavailable {
    fn from(error: RedisError) -> Self {
        Self(format!("Redis: {error}"))
    }
}
