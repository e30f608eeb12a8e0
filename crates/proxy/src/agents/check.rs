//! The periodic check of one agent: resolve its hosts, fetch each replica's card, judge what came.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use foldhash::HashMap;
use gate_protocol::{Binding, Reason, Refusal};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::{KnownCard, Upstream};
use crate::telemetry::Event;

/// The gap between two agents' first checks, so that a thousand do not connect at once.
const STAGGER: Duration = Duration::from_millis(1);

/// What the last check found.
#[derive(Default)]
pub(super) struct Checks {
    finished: Option<Instant>,
    /// The cards that were judged, which need not be judged again.
    cards: Vec<Bytes>,
    store_failing: bool,
}

impl Upstream {
    pub(super) async fn monitor(self: Arc<Self>) {
        let mut due = Instant::now();
        sleep(STAGGER * u32::try_from(self.agent.index).unwrap_or_default()).await;
        loop {
            self.check_unless_since(due).await;
            sleep(self.shared.limits.health_interval).await;
            due = Instant::now();
        }
    }

    /// The card, waiting only for the check that follows a start or a reload.
    pub(crate) async fn card_if_up(self: &Arc<Self>) -> Option<Arc<KnownCard>> {
        let checked = self.status.lock().checked.is_some();
        if checked { self.card.load_full() } else { self.card().await.ok() }
    }

    /// Checks the agent, unless another check has finished since `asked`.
    pub(super) async fn check_unless_since(self: &Arc<Self>, asked: Instant) {
        let mut checks = self.checks.lock().await;
        if checks.finished.is_some_and(|finished| finished > asked) {
            return;
        }
        let unresolved = self.find_replicas().await;
        let (cards, failure) = self.probe_all().await;
        if !cards.is_empty() && cards != checks.cards {
            self.consider(&cards);
            checks.cards = cards;
        }
        // An agent that has never answered stays without a card, so that each call checks it again.
        if !checks.cards.is_empty() || self.card.load().is_some() {
            self.share_approved(&mut checks.store_failing).await;
        }
        self.report_health(failure.or(unresolved));
        checks.finished = Some(Instant::now());
    }

    /// Resolves each URL again. One that fails keeps its last addresses, and the failure is returned.
    async fn find_replicas(&self) -> Option<String> {
        let before = self.replicas.load_full();
        let (mut found, mut failure) = (HashMap::default(), None);
        for url in &self.agent.urls {
            match self.resolve(url).await {
                Ok(addresses) if addresses.is_empty() || addresses == before.addresses_of(url) => {}
                Ok(addresses) => drop(found.insert(url, addresses)),
                Err(cause) => failure = Some(cause),
            }
        }
        if !found.is_empty() {
            let addresses = |url: &_| found.get(url).cloned().unwrap_or_else(|| before.addresses_of(url));
            self.replicas.store(Arc::new(before.with(&self.agent, &self.link, addresses)));
        }
        failure
    }

    /// The cards that arrived, in the replicas' order, and the most telling failure.
    async fn probe_all(self: &Arc<Self>) -> (Vec<Bytes>, Option<String>) {
        let mut probes = JoinSet::new();
        for (place, replica) in self.replicas.load().iter().cloned().enumerate() {
            let upstream = self.clone();
            probes.spawn(async move {
                let outcome = upstream.probe(&replica).await;
                replica.checked(outcome.as_ref().map(drop));
                (place, outcome)
            });
        }
        let mut outcomes = probes.join_all().await;
        outcomes.sort_by_key(|(place, _)| *place);
        let failures = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().err());
        let failure =
            failures.max_by_key(|failure| failure.maybe_sent).map(|it| it.refusal.cause.to_string());
        (outcomes.into_iter().filter_map(|(_, outcome)| outcome.ok()).collect(), failure)
    }

    /// Uses the first acceptable card. With none, the last one stays.
    fn consider(&self, cards: &[Bytes]) {
        let (mut accepted, mut refused) = (None, None);
        for card in cards {
            match self.judge(card.clone()) {
                Ok(card) => accepted = accepted.or(Some(card)),
                Err(refusal) => refused = refused.or(Some(refusal.cause.into_owned())),
            }
        }
        let told = std::mem::replace(&mut self.status.lock().refused, refused.clone());
        if let Some(cause) = refused.filter(|cause| Some(cause) != told.as_ref()) {
            self.report_refused(Reason::InvalidReply.because(cause));
        }
        if let Some(card) = accepted {
            self.adopt(card);
        }
    }

    /// Puts a card in use and tells operators, unless it is the one in use.
    pub(super) fn adopt(&self, card: KnownCard) {
        let current = self.card.load_full().map(|card| card.sha256);
        if Some(card.sha256) != current {
            tracing::info!("agent {}: its card has sha256 {}", self.agent.name, card.digest());
            if current.is_some() {
                self.report(Event::CardChanged, Some(format!("sha256 {}", card.digest())), None);
            }
            card.notes.iter().for_each(|note| tracing::warn!("agent {}: {note}", self.agent.name));
            self.install(card);
        }
    }

    pub(super) fn install(&self, card: KnownCard) {
        let mut grpc = self.shared.grpc.write();
        if card.dialects().any(|dialect| dialect.binding == Binding::Grpc) {
            grpc.insert(self.agent.index);
        } else {
            grpc.remove(&self.agent.index);
        }
        drop(grpc);
        let withheld = self.shared.names.lock().replace(&self.agent, &card.card);
        for (agent, cause) in withheld {
            tracing::warn!("agent {agent}: {cause}");
            let mut record = self.shared.telemetry.event(Event::CardRefused);
            (record.agent, record.refusal) = (Some(agent), Some(Reason::InvalidReply.because(cause)));
        }
        self.card.store(Some(Arc::new(card)));
    }

    fn report_health(&self, failure: Option<String>) {
        let up = self.replicas.load().iter().any(|replica| replica.is_up());
        let outage = failure.filter(|_| !up);
        let was_up = {
            let mut status = self.status.lock();
            (status.checked, status.outage) = (Some(SystemTime::now()), outage.clone());
            status.up.replace(up)
        };
        match (was_up, outage) {
            (Some(false), None) => {
                tracing::info!("agent {} is up", self.agent.name);
                self.report(Event::AgentUp, None, None);
            }
            (None | Some(true), Some(cause)) => {
                tracing::warn!("agent {} is down: {cause}", self.agent.name);
                self.report(Event::AgentDown, None, Some(Reason::AgentUnreachable.because(cause)));
            }
            _ => {}
        }
    }

    pub(super) fn report_refused(&self, refusal: Refusal) {
        tracing::warn!("agent {}: {}", self.agent.name, refusal.cause);
        self.report(Event::CardRefused, None, Some(refusal));
    }

    fn report(&self, event: Event, detail: Option<String>, refusal: Option<Refusal>) {
        let mut record = self.shared.telemetry.event(event);
        (record.agent, record.detail, record.refusal) = (Some(self.agent.name.clone()), detail, refusal);
    }
}
