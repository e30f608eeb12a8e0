//! Mock agents on loopback, and a policy in front of them.
#![expect(clippy::disallowed_methods, reason = "these tests stand in for the pipeline")]

mod approved;
mod cards;
mod connections;
mod limits;
mod replicas;
mod trust;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use gate_identity::{KeyDigest, Proven, ReplicaTag, SigningKeys};
use gate_policy::{Caller, Limits, Mode, Policy};
use gate_protocol::Binding::{Grpc, JsonRpc};
use gate_protocol::{Binding, Operation, Reason, Refusal};
use http::{HeaderMap, Request, Response};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::Instant;

use super::credentials::Credentials;
use super::*;
use crate::telemetry::Telemetry;
use crate::waiting::eventually;

/// An agent that serves a card at one path, never answers `/hang`, and echoes everything else.
struct Mock {
    address: SocketAddr,
    state: Arc<MockState>,
    server: JoinHandle<()>,
}

#[derive(Default)]
struct MockState {
    card: Mutex<(&'static str, Bytes)>,
    card_requests: Mutex<Vec<HeaderMap>>,
    accepted: AtomicUsize,
    closed: AtomicUsize,
    hanging: AtomicUsize,
}

impl Mock {
    async fn start(card: &Value) -> Self {
        Self::start_at(([127, 0, 0, 1], 0).into(), card, None).await
    }

    async fn start_at(address: SocketAddr, card: &Value, tls: Option<tokio_rustls::TlsAcceptor>) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let (address, state) = (listener.local_addr().unwrap(), Arc::<MockState>::default());
        let shared = state.clone();
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let (state, tls) = (shared.clone(), tls.clone());
                state.accepted.fetch_add(1, SeqCst);
                connections.spawn(async move {
                    let mut builder = auto::Builder::new(TokioExecutor::new());
                    builder.http2().max_concurrent_streams(2);
                    let service = service_fn(|request| state.clone().answer(request));
                    match tls {
                        Some(tls) => {
                            if let Ok(stream) = tls.accept(socket).await {
                                let _ = builder.serve_connection(TokioIo::new(stream), service).await;
                            }
                        }
                        None => drop(builder.serve_connection(TokioIo::new(socket), service).await),
                    }
                    state.closed.fetch_add(1, SeqCst);
                });
            }
        });
        let mock = Self { address, state, server };
        mock.set_card(card);
        mock
    }

    fn set_card(&self, card: &Value) {
        *self.state.card.lock() = ("/.well-known/agent-card.json", card.to_string().into());
    }

    fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    fn accepted(&self) -> usize {
        self.state.accepted.load(SeqCst)
    }

    /// Closes the port and every connection.
    async fn stop(self) -> SocketAddr {
        self.server.abort();
        let _ = self.server.await;
        eventually(|| Arc::strong_count(&self.state) == 1).await;
        self.address
    }
}

impl MockState {
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<BoxBody<Bytes, Infallible>>, String> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(|error| error.to_string())?.to_bytes();
        let (card_path, card) = self.card.lock().clone();
        let mut response = Response::builder();
        let body = match head.uri.path() {
            path if path == card_path => {
                self.card_requests.lock().push(head.headers);
                if card.starts_with(&[0x1f, 0x8b]) {
                    response = response.header("content-encoding", "gzip");
                }
                Full::new(card).boxed()
            }
            path if path.contains(".well-known") => Full::from("<html>No such page</html>").boxed(),
            "/hang" => {
                self.hanging.fetch_add(1, SeqCst);
                std::future::pending().await
            }
            "/crash" => {
                self.hanging.fetch_add(1, SeqCst);
                return Err("crashed".into());
            }
            "/headers" => {
                let count = std::str::from_utf8(&body).unwrap().parse().unwrap();
                response =
                    (0..count).fold(response, |response, n: usize| response.header(format!("x-{n}"), "v"));
                Full::default().boxed()
            }
            "/padded" => {
                response = response.header("x-padding", &*body);
                Full::default().boxed()
            }
            "/trailers" => {
                let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), "0".parse().unwrap())]);
                Full::new(body).with_trailers(std::future::ready(Some(Ok(trailers)))).boxed()
            }
            // With no known length, HTTP/1.1 sends chunks.
            "/chunked" => Full::new(body).map_frame(|frame| frame).boxed(),
            _ => Full::new(body).boxed(),
        };
        Ok(response.body(body).unwrap())
    }
}

/// One policy, loaded and watching its agents.
struct Gate {
    policy: Policy,
    upstreams: Upstreams,
    keys: SigningKeys,
    folder: Arc<TempDir>,
}

impl Gate {
    /// `agents` as in a policy. The caller `all` may do everything; `few` has only the rules given.
    async fn start(agents: Value) -> Self {
        Self::load(agents, json!([]), Arc::new(tempfile::tempdir().unwrap()), None).await
    }

    async fn reload(&self, agents: Value, rules: Value) -> Self {
        Self::load(agents, rules, self.folder.clone(), Some(&self.upstreams)).await
    }

    /// Starts again on the same files, with nothing carried over in memory.
    async fn restart(self, agents: Value) -> Self {
        let (folder, shared) = (self.folder.clone(), Arc::downgrade(&self.upstreams.shared));
        drop(self);
        eventually(|| shared.strong_count() == 0).await;
        Self::load(agents, json!([]), folder, None).await
    }

    async fn load(
        agents: Value,
        mut rules: Value,
        folder: Arc<TempDir>,
        previous: Option<&Upstreams>,
    ) -> Self {
        let caller =
            |name: &str| json!({ "api_key": { "sha256": KeyDigest::of(name.as_bytes()).to_string() } });
        rules
            .as_array_mut()
            .unwrap()
            .push(json!({ "name": "all", "callers": "all", "agents": "*", "allow": "all" }));
        let policy = json!({
            "version": 1,
            "listen": { "address": "127.0.0.1:0", "public_url": "https://gw.example.com", "tls": "external" },
            "audit": { "file": "audit.jsonl" },
            "limits": { "health_interval": "1h" },
            "callers": { "all": caller("all"), "few": caller("few") },
            "agents": agents,
            "rules": rules,
        });
        let policy = gate_policy::load_text(&format!("{policy:#}"), folder.path(), Mode::Serve)
            .unwrap_or_else(|diagnostics| panic!("{diagnostics}"));
        let keys = SigningKeys::from_pems(&[SigningKeys::generate_pem().unwrap()]).unwrap();
        let telemetry = Telemetry::start(&policy).unwrap();
        let credentials = Arc::new(Credentials::new(&policy, &keys, None).unwrap());
        let store = match previous {
            Some(previous) => previous.shared.store.clone(),
            None => crate::open_store(&policy).await.unwrap(),
        };
        let upstreams = Upstreams::new(&policy, previous, &credentials, &store, &telemetry).unwrap();
        Self { policy, upstreams, keys, folder }
    }

    fn upstream(&self, name: &str) -> &Arc<Upstream> {
        self.upstreams.of(self.policy.agent(name).unwrap()).unwrap()
    }

    /// Runs the health check of every agent now.
    async fn check(&self) {
        for agent in &self.policy.agents {
            let upstream = self.upstream(&agent.name);
            drop(upstream.last_check.lock().await);
            upstream.check_both_ports(Instant::now()).await;
        }
    }

    fn caller(&self, name: &str) -> Caller {
        let proven = Proven::new(None, Some(KeyDigest::of(name.as_bytes())), None);
        gate_policy::identify(&self.policy, &proven, &HeaderMap::new(), SystemTime::now()).unwrap()
    }

    fn cards(&self) -> Cards<'_> {
        Cards { policy: &self.policy, upstreams: &self.upstreams, keys: &self.keys }
    }

    async fn serve(
        &self,
        caller: &str,
        agent: &str,
        headers: &HeaderMap,
    ) -> Result<Response<Bytes>, Refusal> {
        let (caller, agent) = (self.caller(caller), self.policy.agent(agent).unwrap());
        let permit = self.policy.could_allow(&caller, agent, Operation::Card.into()).unwrap();
        self.cards().serve(&caller, agent, &permit, headers).await
    }

    async fn card(&self, caller: &str, agent: &str) -> Value {
        serde_json::from_slice(self.serve(caller, agent, &HeaderMap::new()).await.unwrap().body()).unwrap()
    }

    /// Waits for an audit record that holds `text`.
    async fn audited(&self, text: &str) {
        let path = self.folder.path().join("audit.jsonl");
        eventually(|| std::fs::read_to_string(&path).is_ok_and(|log| log.contains(text))).await;
    }
}

/// A 1.0 card with skills of these ids.
fn card(skills: &[&str]) -> Value {
    let skill = |id| json!({ "id": id, "name": id, "description": "A skill", "tags": [format!("Tag-{id}")] });
    json!({
        "name": "Mock", "description": "An agent", "version": "1",
        "supportedInterfaces": [{ "url": "http://localhost:1/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0" }],
        "capabilities": { "streaming": true, "pushNotifications": true, "extendedAgentCard": true },
        "skills": skills.iter().map(skill).collect::<Value>(),
    })
}

fn skills(card: &Value) -> Vec<&str> {
    card["skills"].as_array().unwrap().iter().map(|skill| skill["id"].as_str().unwrap()).collect()
}

fn post(path: &str, body: impl Into<Bytes>) -> AgentRequest {
    Box::new(Request::post(path).body(Full::new(body.into())).unwrap())
}
