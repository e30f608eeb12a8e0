//! The agents behind the gateway: their replicas, their health and what their cards say.

mod approved;
mod body;
pub mod cards;
mod check;
pub mod credentials;
mod http1;
mod http2;
mod known;
mod names;
mod pool;
mod probe;
mod replica;
pub(crate) mod response;
mod target;
mod tls;
mod trust;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::{ArcSwap, ArcSwapOption};
use futures_util::FutureExt;
use futures_util::future::join_all;
use gate_identity::ReplicaTag;
use gate_policy::{Agent, Limits, Policy};
use gate_protocol::{Reason, Refusal};
use gate_state::Store;
use http::Response;
use parking_lot::{Mutex, RwLock};
use tokio::sync::OnceCell;
use tokio::task::AbortHandle;
use tokio::time::Instant;

pub use body::AgentBody;
pub use known::{Endpoint, KnownCard};
use names::Names;
use replica::Replicas;
pub use replica::{Placement, Replica, ReplicaHealth};
pub use target::{AgentRequest, Failure};
use tls::ClientTls;

use crate::agents::credentials::Credentials;
use crate::net::budget::Budget;
use crate::telemetry::Telemetry;

/// Every agent of one policy.
pub struct Upstreams {
    /// In the order of [`Policy::agents`].
    all: Vec<Arc<Upstream>>,
    shared: Arc<Shared>,
    monitors: Vec<AbortHandle>,
    surveyed: OnceCell<()>,
}

/// What the agents of one policy have in common.
struct Shared {
    limits: Arc<Limits>,
    credentials: Arc<Credentials>,
    telemetry: Arc<Telemetry>,
    /// Cards are read apart from callers' memory, so that a busy gateway ejects no replica.
    budget: Arc<Budget>,
    /// Where pinned cards are kept between runs.
    store: Store,
    names: Mutex<Names>,
    /// The indices of the agents that serve gRPC.
    grpc: RwLock<BTreeSet<usize>>,
}

/// An agent whose TLS settings cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("agent {agent}: {cause}")]
pub struct UpstreamError {
    agent: Arc<str>,
    cause: String,
}

impl Upstreams {
    /// Starts to watch the policy's agents, from the current runtime.
    ///
    /// Replicas, connections and cards carry over from `previous` where the new policy allows.
    /// `previous` then stops watching, so make this the last step of a reload that can fail.
    pub fn new(
        policy: &Policy,
        previous: Option<&Self>,
        credentials: &Arc<Credentials>,
        store: &Store,
        telemetry: &Arc<Telemetry>,
    ) -> Result<Self, UpstreamError> {
        let with_grpc = policy.agents.iter().filter(|agent| !agent.grpc_urls.is_empty());
        let shared = Arc::new(Shared {
            limits: Arc::new(policy.limits.clone()),
            credentials: credentials.clone(),
            telemetry: telemetry.clone(),
            budget: Arc::default(),
            store: store.clone(),
            names: Mutex::new(Names::of_agents(&policy.agents)),
            grpc: RwLock::new(with_grpc.map(|agent| agent.index).collect()),
        });
        let build = |agent: &Arc<Agent>| {
            let previous = previous.and_then(|previous| previous.named(&agent.name));
            Upstream::new(agent, &shared, previous)
                .map_err(|cause| UpstreamError { agent: agent.name.clone(), cause })
        };
        let all = policy.agents.iter().map(build).collect::<Result<Vec<_>, _>>()?;
        previous.iter().flat_map(|previous| &previous.monitors).for_each(AbortHandle::abort);
        let monitors =
            all.iter().map(|upstream| tokio::spawn(upstream.clone().monitor()).abort_handle()).collect();
        Ok(Self { all, shared, monitors, surveyed: OnceCell::new() })
    }

    /// The upstream of one of this policy's agents.
    pub fn of(&self, agent: &Agent) -> Result<&Arc<Upstream>, Refusal> {
        let found = self.all.get(agent.index).filter(|upstream| std::ptr::eq(&*upstream.agent, agent));
        found.ok_or_else(|| Reason::Unavailable.because("the agent belongs to another policy"))
    }

    /// The agent that takes a gRPC call with no tenant or authority to route by, if just one serves gRPC.
    pub fn only_grpc(&self) -> Option<&Arc<Agent>> {
        let serving = self.shared.grpc.read();
        let index = serving.first().filter(|_| serving.len() == 1)?;
        Some(&self.all.get(*index)?.agent)
    }

    /// Waits until each agent has been asked for its card once.
    pub async fn survey(&self) {
        let survey = || join_all(self.all.iter().map(|upstream| upstream.card_if_up())).map(drop);
        self.surveyed.get_or_init(survey).await;
    }

    /// [`Self::only_grpc`], once every card has been asked for. Sooner, one of two could seem alone.
    pub async fn route_grpc(&self) -> Result<Option<&Arc<Agent>>, Refusal> {
        self.survey().await;
        if self.shared.grpc.read().is_empty()
            && self.all.iter().any(|upstream| upstream.card.load().is_none())
        {
            return Err(Reason::AgentUnreachable.because("no agent that is up serves gRPC"));
        }
        Ok(self.only_grpc())
    }

    /// How each agent is, in the order of their names.
    pub fn health(&self) -> Vec<Health> {
        self.all.iter().map(|upstream| upstream.health()).collect()
    }

    fn named(&self, name: &str) -> Option<&Upstream> {
        let index = self.all.binary_search_by_key(&name, |upstream| &upstream.agent.name).ok()?;
        self.all.get(index).map(Arc::as_ref)
    }
}

impl Drop for Upstreams {
    fn drop(&mut self) {
        self.monitors.iter().for_each(AbortHandle::abort);
    }
}

/// One agent.
pub struct Upstream {
    agent: Arc<Agent>,
    shared: Arc<Shared>,
    link: Arc<ClientTls>,
    replicas: ArcSwap<Replicas>,
    card: ArcSwapOption<KnownCard>,
    /// Held during a check, so that calls waiting for a card share one.
    checks: tokio::sync::Mutex<check::Checks>,
    status: Mutex<Status>,
}

/// What operators have been told.
#[derive(Clone, Default)]
struct Status {
    checked: Option<SystemTime>,
    up: Option<bool>,
    /// Why no replica answers.
    outage: Option<String>,
    /// Why the agent's latest card is not the one in use.
    refused: Option<String>,
}

/// How one agent is, for the console and metrics.
#[derive(Clone, Debug)]
pub struct Health {
    /// Its name in the policy.
    pub agent: Arc<str>,
    /// Whether it has a card and a replica that answers.
    pub up: bool,
    /// Its replicas.
    pub replicas: Vec<ReplicaHealth>,
    /// The card in use.
    pub card: Option<Arc<KnownCard>>,
    /// Why it is down, or why its latest card is not the one in use.
    pub problem: Option<String>,
    /// When its card was last asked for.
    pub checked: Option<SystemTime>,
}

impl Upstream {
    fn new(agent: &Arc<Agent>, shared: &Arc<Shared>, previous: Option<&Self>) -> Result<Arc<Self>, String> {
        let link = match previous.filter(|previous| previous.link.suits(agent, &shared.limits)) {
            Some(previous) => previous.link.clone(),
            None => Arc::new(ClientTls::new(agent, &shared.limits)?),
        };
        let before = previous.map(|previous| previous.replicas.load_full()).unwrap_or_default();
        let replicas = before.with(agent, &link, |url| before.addresses_of(url));
        // With no replica in common, this is another agent under the old name.
        let previous =
            previous.filter(|previous| !replicas.is_empty() && previous.agent.card_url == agent.card_url);
        let upstream = Self {
            agent: agent.clone(),
            shared: shared.clone(),
            link,
            replicas: ArcSwap::from_pointee(replicas),
            card: ArcSwapOption::empty(),
            checks: tokio::sync::Mutex::default(),
            status: Mutex::new(previous.map(|previous| previous.status.lock().clone()).unwrap_or_default()),
        };
        // The last good card is judged afresh, since pins, keys and overrides may have changed.
        if let Some(card) = previous.and_then(|previous| previous.card.load_full())
            && let Ok(card) = upstream.judge(card.source.clone())
        {
            upstream.install(card);
        }
        Ok(Arc::new(upstream))
    }

    /// What the agent's card says. If it has none yet, waiting calls share one fetch.
    pub async fn card(self: &Arc<Self>) -> Result<Arc<KnownCard>, Refusal> {
        if let Some(card) = self.card.load_full() {
            return Ok(card);
        }
        Box::pin(self.check_unless_since(Instant::now())).await;
        self.card.load_full().ok_or_else(|| {
            let problem = self.health().problem.unwrap_or_default();
            Reason::AgentUnreachable.because(format!("the agent has no usable card: {problem}"))
        })
    }

    /// The replica that a call goes to. Replicas are known once [`card`](Self::card) has succeeded.
    pub fn pick(&self, placement: Placement<'_>) -> Result<Arc<Replica>, Refusal> {
        let picked = self.replicas.load().pick(placement).cloned();
        picked.ok_or_else(|| Reason::AgentUnreachable.because("the agent's host has no address"))
    }

    /// [`pick`](Self::pick), for a call whose replica is stored before it is sent, so that
    /// [`send`](Self::send) cannot move it. While it has anywhere else to go, it connects first.
    pub async fn pick_connected(
        &self,
        placement: Placement<'_>,
        grpc: bool,
    ) -> Result<Arc<Replica>, Refusal> {
        let mut replica = self.pick(placement)?;
        for _ in 0..self.shared.limits.retries {
            let may_move = !matches!(placement, Placement::Sealed(_)) && self.is_up_without(&[replica.tag()]);
            if !may_move || Box::pin(replica.prepare(grpc)).await {
                break;
            }
            replica = self.pick(placement)?;
        }
        Ok(replica)
    }

    /// Whether any replica but those in `apart` is up.
    pub fn is_up_without(&self, apart: &[ReplicaTag]) -> bool {
        self.replicas.load().iter().any(|replica| replica.is_up() && !apart.contains(&replica.tag()))
    }

    /// Picks a replica and sends to it. If nothing could be sent, that replica is ejected and the
    /// pick is made again, so new work moves on while a sealed id stays where it belongs.
    pub async fn send(
        &self,
        placement: Placement<'_>,
        mut request: AgentRequest,
        grpc: bool,
    ) -> Result<(ReplicaTag, Response<AgentBody>), Failure> {
        let mut retries = self.shared.limits.retries;
        loop {
            let replica = match self.pick(placement) {
                Ok(replica) => replica,
                Err(refusal) => return Err(Failure::unsent(refusal, request)),
            };
            match replica.send(request, grpc).await {
                Err(Failure { unsent: Some(unsent), .. }) if retries > 0 => request = *unsent,
                outcome => return outcome.map(|response| (replica.tag(), response)),
            }
            retries -= 1;
        }
    }

    /// The agent's `host:port` pairs, by name and by address, which must not reach a caller.
    pub fn addresses(&self) -> Vec<String> {
        let agent = &self.agent;
        let urls = agent.urls.iter().chain(&agent.grpc_urls).chain(&agent.card_url);
        let named =
            urls.filter_map(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?)));
        let replicas = self.replicas.load();
        let all: BTreeSet<_> =
            named.chain(replicas.iter().map(|replica| replica.address().to_string())).collect();
        all.into_iter().collect()
    }

    /// How the agent is.
    pub fn health(&self) -> Health {
        let Status { checked, outage, refused, .. } = self.status.lock().clone();
        let (replicas, card) = (self.replicas.load().health(), self.card.load_full());
        let up = card.is_some() && replicas.iter().any(|replica| replica.up);
        Health { agent: self.agent.name.clone(), up, replicas, card, problem: outage.or(refused), checked }
    }
}

#[cfg(test)]
mod tests;
