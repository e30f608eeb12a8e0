//! One agent: where its calls go, and the periodic check that keeps its replicas and card current.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use gate_identity::ReplicaTag;
use gate_policy::{Agent, Limits};
use gate_protocol::card::Card;
use gate_protocol::{Binding, Reason, Refusal};
use gate_sanitize::Cleaner;
use gate_state::Store;
use http::Response;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::cards::{ApprovedCards, CardVerifier, CurrentCard, Directory, KnownCard};
use super::client::{AgentBody, AgentRequest, ClientTls, Failure};
use super::credentials::Credentials;
use super::health::{Health, Status};
use super::probe::{Prober, check_grpc};
use super::replica::{Placement, Replica, Replicas};
use crate::net::budget::Budget;
use crate::telemetry::Telemetry;

/// The gap between two agents' first checks, so that a thousand do not connect at once.
const STAGGER: Duration = Duration::from_millis(1);

/// What the agents of one policy have in common.
pub(super) struct Shared {
    pub(super) limits: Arc<Limits>,
    pub(super) credentials: Arc<Credentials>,
    pub(super) telemetry: Arc<Telemetry>,
    /// Cards are read apart from callers' memory, so that a busy gateway ejects no replica.
    pub(super) budget: Arc<Budget>,
    pub(super) store: Store,
    pub(super) directory: Arc<Directory>,
}

/// One agent.
pub struct Upstream {
    pub(super) agent: Arc<Agent>,
    pub(super) card: CurrentCard,
    pub(super) replicas: ArcSwap<Replicas>,
    tls: Arc<ClientTls>,
    /// Locked during a check, so that calls waiting for a card share one.
    pub(super) last_check: tokio::sync::Mutex<LastCheck>,
    status: Mutex<Status>,
    shared: Arc<Shared>,
}

#[derive(Default)]
pub(super) struct LastCheck {
    finished: Option<Instant>,
    /// Hashes of the cards that last arrived, which need not be verified again.
    cards: Vec<blake3::Hash>,
}

impl Upstream {
    pub(super) fn new(
        agent: &Arc<Agent>,
        shared: &Arc<Shared>,
        previous: Option<&Self>,
    ) -> Result<Arc<Self>, String> {
        let tls = match previous.filter(|previous| previous.tls.suits(agent, &shared.limits)) {
            Some(previous) => previous.tls.clone(),
            None => Arc::new(ClientTls::new(agent, &shared.limits).map_err(|error| error.to_string())?),
        };
        let before = previous.map(|previous| previous.replicas.load_full()).unwrap_or_default();
        let replicas = before.with(agent, &tls, |url| before.addresses_of(url));
        // With no replica in common, this is another agent under the old name.
        let previous = previous.filter(|previous| {
            replicas.shares_any_with(&before) && previous.agent.card_url == agent.card_url
        });
        let card = CurrentCard::new(
            agent.clone(),
            CardVerifier::new(agent.clone(), shared.limits.json(), shared.credentials.clone()),
            ApprovedCards::new(agent.clone(), shared.store.clone()),
            shared.directory.clone(),
            shared.telemetry.clone(),
        );
        let upstream = Self {
            agent: agent.clone(),
            card,
            replicas: ArcSwap::from_pointee(replicas),
            tls,
            last_check: tokio::sync::Mutex::default(),
            status: Mutex::new(previous.map(|previous| previous.status.lock().clone()).unwrap_or_default()),
            shared: shared.clone(),
        };
        if let Some(previous) = previous {
            upstream.card.inherit(&previous.card, &upstream.addresses());
        }
        Ok(Arc::new(upstream))
    }

    /// What the agent's card says. If it has none yet, waiting calls share one fetch.
    pub async fn card(&self) -> Result<Arc<KnownCard>, Refusal> {
        if let Some(card) = self.card.get() {
            return Ok(card);
        }
        Box::pin(self.check_unless_since(Instant::now())).await;
        self.card.get().ok_or_else(|| {
            let problem = self.health().problem.unwrap_or_default();
            Reason::AgentUnreachable.because(format!("the agent has no usable card: {problem}"))
        })
    }

    /// The card, waiting only for the check that follows a start or a reload.
    pub(super) async fn card_if_up(&self) -> Option<Arc<KnownCard>> {
        let checked = self.status.lock().checked.is_some();
        if checked { self.card.get() } else { self.card().await.ok() }
    }

    pub(super) fn verify_extended(
        &self,
        public: &KnownCard,
        source: &[u8],
        cleaner: &mut Cleaner,
    ) -> Result<Card, Refusal> {
        self.card.extended(public, source, &self.addresses(), cleaner)
    }

    /// The replica that a call goes to. Replicas are known once [`card`](Self::card) has succeeded.
    pub fn pick(&self, placement: Placement<'_>, binding: Binding) -> Result<Arc<Replica>, Refusal> {
        let picked = self.replicas.load().pick(placement, binding).cloned();
        picked.ok_or_else(|| Reason::AgentUnreachable.because("the agent's host has no address"))
    }

    /// [`pick`](Self::pick), for a call whose replica is stored before it is sent, so that
    /// [`send`](Self::send) cannot move it. While it has anywhere else to go, it connects first.
    pub async fn pick_connected(
        &self,
        placement: Placement<'_>,
        binding: Binding,
    ) -> Result<Arc<Replica>, Refusal> {
        let mut replica = self.pick(placement, binding)?;
        for _ in 0..self.shared.limits.retries {
            let may_move =
                !matches!(placement, Placement::Sealed(_)) && self.is_up_without(&[replica.tag()], binding);
            if !may_move || Box::pin(replica.prepare(binding)).await {
                break;
            }
            replica = self.pick(placement, binding)?;
        }
        Ok(replica)
    }

    /// Whether any replica but those in `apart` is up for `binding`.
    pub fn is_up_without(&self, apart: &[ReplicaTag], binding: Binding) -> bool {
        self.replicas.load().iter().any(|replica| replica.is_up(binding) && !apart.contains(&replica.tag()))
    }

    /// Picks a replica and sends to it. If nothing could be sent, that replica is ejected and the
    /// pick is made again, so new work moves on while a sealed id stays where it belongs.
    pub async fn send(
        &self,
        placement: Placement<'_>,
        mut request: AgentRequest,
        binding: Binding,
    ) -> Result<(ReplicaTag, Response<AgentBody>), Failure> {
        let mut retries = self.shared.limits.retries;
        loop {
            let replica = match self.pick(placement, binding) {
                Ok(replica) => replica,
                Err(refusal) => return Err(Failure::unsent(refusal, request)),
            };
            match replica.send(request, binding).await {
                Err(Failure { unsent: Some(unsent), .. }) if retries > 0 => request = unsent,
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
            named.chain(replicas.iter().filter_map(|replica| Some(replica.address()?.to_string()))).collect();
        all.into_iter().collect()
    }

    /// How the agent is.
    pub fn health(&self) -> Health {
        let Status { checked, outage } = self.status.lock().clone();
        let (all, card) = (self.replicas.load(), self.card.get());
        let with_grpc = self.shared.directory.serves_grpc(&self.agent);
        let replicas = all.health(with_grpc);
        let up = card.is_some() && all.iter().any(|replica| replica.is_http_up());
        let grpc_down = || {
            let down = all.iter().find(|it| with_grpc && it.is_http_up() && !it.is_up(Binding::Grpc))?;
            Some(format!("gRPC is down on replica {}", down.name()))
        };
        let problem = outage.or_else(|| self.card.refused()).or_else(grpc_down);
        Health { agent: self.agent.name.clone(), up, replicas, card, problem, checked }
    }

    /// Checks the agent at each interval, for ever.
    pub(super) async fn monitor(self: Arc<Self>) {
        let mut due = Instant::now();
        sleep(STAGGER * u32::try_from(self.agent.index).unwrap_or_default()).await;
        loop {
            self.check_both_ports(due).await;
            self.rest().await;
            due = Instant::now();
        }
    }

    /// Waits for the next check. An agent's own long interval lets it sleep, but holds only while it is
    /// well: a replica that a call ejected must not wait a day to be found again.
    async fn rest(&self) {
        let end = Instant::now() + self.agent.health_interval;
        loop {
            sleep_until(end.min(Instant::now() + self.shared.limits.health_interval)).await;
            let replicas = self.replicas.load_full();
            let is_well = self.health().up && replicas.health(false).iter().all(|replica| replica.up);
            if Instant::now() >= end || !is_well {
                return;
            }
            // A gRPC port that is down is no reason to wake the agent over HTTP.
            if self.health().replicas.iter().any(|replica| !replica.up) {
                check_grpc(&replicas).await;
            }
        }
    }

    /// gRPC comes last and outside the lock, so that no call waits for a port that it does not use.
    pub(super) async fn check_both_ports(&self, due: Instant) {
        self.check_unless_since(due).await;
        if self.shared.directory.serves_grpc(&self.agent) {
            check_grpc(&self.replicas.load_full()).await;
        }
    }

    /// Finds the replicas and fetches their cards, unless another check has finished since `asked`.
    async fn check_unless_since(&self, asked: Instant) {
        let mut last = self.last_check.lock().await;
        if last.finished.is_some_and(|finished| finished > asked) {
            return;
        }
        let Shared { limits, credentials, budget, telemetry, .. } = &*self.shared;
        let prober = Prober { agent: &self.agent, tls: &self.tls, limits, credentials, budget };
        let unresolved = prober.find_replicas(&self.replicas).await;
        let replicas = self.replicas.load_full();
        let (cards, failure) = prober.fetch_cards(&replicas).await;

        let (hashes, addresses) =
            (Vec::from_iter(cards.iter().map(|card| blake3::hash(card))), self.addresses());
        if !cards.is_empty() && hashes != last.cards {
            self.card.update(&cards, &addresses);
            last.cards = hashes;
        }
        // An agent that has never answered stays without a card, so that each call checks it again.
        if !last.cards.is_empty() || self.card.get().is_some() {
            self.card.sync_with_store(&addresses).await;
        }
        let up = replicas.iter().any(|replica| replica.is_http_up());
        self.status.lock().update(failure.or(unresolved).filter(|_| !up), &self.agent.name, telemetry);
        last.finished = Some(Instant::now());
    }
}
