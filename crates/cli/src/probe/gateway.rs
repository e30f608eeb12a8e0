//! A real gateway in this process, with one agent of a policy and a caller that lasts as long as it does.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gate_policy::{Agent, Mode};
use gate_proxy::Running;
use http::header::HOST;
use http::{HeaderMap, request};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;
use url::{Position, Url};

use crate::Failure;

/// The name by which the agent knows the probe.
const CALLER: &str = "a2a-gate-probe";
/// The most that is kept of one answer or stream.
const MAX_ANSWER_BYTES: usize = 64 << 20;
/// The gateway writes its audit log in batches.
const RECORD_INTERVAL: Duration = Duration::from_millis(20);
const RECORD_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Gateway {
    pub(super) agent: Arc<Agent>,
    mount: Url,
    key: String,
    running: Running,
    folder: TempDir,
}

/// One whole answer, and the gateway's record of it.
pub(super) struct Exchange {
    /// The headers, and then the trailers.
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    pub(super) record: Value,
}

impl Gateway {
    pub(super) fn start(path: &Path, name: &str) -> Result<Self, Failure> {
        let whole = gate_policy::load(path, Mode::Check)?;
        if whole.agent(name).is_none() {
            let names = Vec::from_iter(whole.agents.iter().map(|agent| &*agent.name)).join(", ");
            return Err(format!("the policy has no agent `{name}`; it has: {names}").into());
        }
        let folder = tempfile::Builder::new().prefix("a2a-gate-probe-").tempdir()?;
        let (key, digest) = gate_identity::generate_api_key()?;
        let setting = json!({
            "version": 1,
            // A card may name the gateway, so the public URL stays. Nothing is sent to it.
            "listen": { "address": "127.0.0.1:0", "public_url": whole.listen.public_url },
            "workers": 1,
            "state": { "dir": folder.path().join("state").to_string_lossy() },
            "audit": { "file": folder.path().join("audit.jsonl").to_string_lossy() },
            "callers": { CALLER: { "api_key": { "sha256": digest.to_string() } } },
            "rules": { "callers": CALLER, "agents": "*", "allow": ["card", "send", "get"] },
            "rate_limits": { "rate": "1000/s", "burst": 1000 },
        });
        let mut policy = gate_policy::load_agent_into(&setting.to_string(), path, name)?;
        (policy.limits.shutdown_delay, policy.limits.shutdown_grace) = (Duration::ZERO, Duration::ZERO);
        let agent = Arc::clone(policy.agent(name).ok_or("the policy changed while it was read")?);
        let (mount, key) = (agent.public_url.parse()?, str::from_utf8(key.expose())?.to_owned());
        Ok(Self { agent, mount, key, running: gate_proxy::start(policy)?, folder })
    }

    pub(super) fn stop(self) -> Result<(), Failure> {
        Ok(self.running.shutdown()?)
    }

    /// The URL that callers use for the agent.
    pub(super) fn mount(&self) -> &Url {
        &self.mount
    }

    /// Sends a request for `path` on the mount's host, and reads the answer to its end.
    pub(super) async fn send(
        &self,
        head: request::Builder,
        path: &str,
        body: Vec<u8>,
    ) -> Result<Exchange, Failure> {
        let host = &self.mount[Position::BeforeHost..Position::AfterPort];
        let (head, body) = (head.header("x-api-key", &self.key), Full::<Bytes>::from(body));
        let socket = TokioIo::new(TcpStream::connect(self.running.address).await?);
        let response = if head.version_ref() == Some(&http::Version::HTTP_2) {
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), socket).await?;
            tokio::spawn(connection);
            sender.send_request(head.uri(format!("http://{host}{path}")).body(body)?).await?
        } else {
            let (mut sender, connection) = http1::handshake(socket).await?;
            tokio::spawn(connection);
            sender.send_request(head.uri(path).header(HOST, host).body(body)?).await?
        };
        let (mut head, body) = response.into_parts();
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await?;
        head.headers.extend(body.trailers().cloned().unwrap_or_default());
        let id = head.headers.get("x-request-id").ok_or("the answer has no request id")?.to_str()?;
        Ok(Exchange { record: self.record(id).await?, headers: head.headers, body: body.to_bytes() })
    }

    async fn record(&self, id: &str) -> Result<Value, Failure> {
        let is_wanted = |record: &Value| {
            text(record, "/event") == Some("call") && text(record, "/request_id") == Some(id)
        };
        let appears = async {
            loop {
                let log = std::fs::read_to_string(self.folder.path().join("audit.jsonl")).unwrap_or_default();
                match log.lines().filter_map(|line| serde_json::from_str(line).ok()).find(is_wanted) {
                    Some(record) => return record,
                    None => tokio::time::sleep(RECORD_INTERVAL).await,
                }
            }
        };
        Ok(tokio::time::timeout(RECORD_TIMEOUT, appears).await.map_err(|_| "the call has no audit record")?)
    }
}

/// The string at a JSON Pointer.
pub(super) fn text<'v>(value: &'v Value, pointer: &str) -> Option<&'v str> {
    value.pointer(pointer)?.as_str()
}
