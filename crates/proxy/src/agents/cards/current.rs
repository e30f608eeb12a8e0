//! The card that is in use for one agent. A card that fails its checks never replaces it.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use gate_policy::Agent;
use gate_protocol::card::Card;
use gate_protocol::{Reason, Refusal};
use gate_sanitize::Cleaner;
use parking_lot::Mutex;

use super::approved::ApprovedCards;
use super::directory::Directory;
use super::known::KnownCard;
use super::names::Names;
use super::trust::CardVerifier;
use crate::telemetry::{Event, Telemetry};

/// Methods that verify a card take the agent's `addresses`, which are removed from its text.
pub(crate) struct CurrentCard {
    agent: Arc<Agent>,
    verifier: CardVerifier,
    approved: ApprovedCards,
    directory: Arc<Directory>,
    telemetry: Arc<Telemetry>,
    card: ArcSwapOption<KnownCard>,
    refused: Mutex<Option<String>>,
}

impl CurrentCard {
    pub(crate) fn new(
        agent: Arc<Agent>,
        verifier: CardVerifier,
        approved: ApprovedCards,
        directory: Arc<Directory>,
        telemetry: Arc<Telemetry>,
    ) -> Self {
        Self { agent, verifier, approved, directory, telemetry, card: None.into(), refused: None.into() }
    }

    /// The last card that passed, if any has.
    pub(crate) fn get(&self) -> Option<Arc<KnownCard>> {
        self.card.load_full()
    }

    /// Why the agent's latest card is not the one in use.
    pub(crate) fn refused(&self) -> Option<String> {
        self.refused.lock().clone()
    }

    /// Carries a card over a reload. It is verified afresh, since pins, keys and overrides may have changed.
    pub(crate) fn inherit(&self, previous: &Self, addresses: &[String]) {
        *self.refused.lock() = previous.refused();
        if let Some(card) = previous.get()
            && let Ok(card) = self.verifier.public(card.source.clone(), addresses)
        {
            self.install(card);
        }
    }

    /// Uses the first of the replicas' cards that passes.
    pub(crate) fn update(&self, sources: &[Bytes], addresses: &[String]) {
        let (mut accepted, mut refused) = (None, None);
        for source in sources {
            match self.verifier.public(source.clone(), addresses) {
                Ok(card) => accepted = accepted.or(Some(card)),
                Err(refusal) => refused = refused.or(Some(refusal.cause.into_owned())),
            }
        }
        let reported = std::mem::replace(&mut *self.refused.lock(), refused.clone());
        if let Some(cause) = refused.filter(|cause| Some(cause) != reported.as_ref()) {
            self.report_refused(&self.agent.name, cause);
        }
        if let Some(card) = accepted {
            self.adopt(card);
        }
    }

    /// Stores the card in use, or with none takes up a stored one. Every health check does this, since
    /// a store may fail or lose what it had.
    pub(crate) async fn sync_with_store(&self, addresses: &[String]) {
        if let Some(card) = self.get() {
            self.approved.save(&card).await;
        } else if let Some(card) =
            self.approved.load(|source| self.verifier.public(source, addresses).ok()).await
        {
            self.adopt(card);
        }
    }

    /// Verifies an extended card, and takes out its look-alike skills. If it lacks the signature or the
    /// pin that the policy asks for, operators are told and the `public` card stands in for it.
    pub(crate) fn extended(
        &self,
        public: &KnownCard,
        source: &[u8],
        addresses: &[String],
        cleaner: &mut Cleaner,
    ) -> Result<Card, Refusal> {
        let (agent, trust) = (&self.agent, &self.agent.card);
        // Callers fetch the extended card as often as they like, so each cause is reported once.
        let report = |cause: String| {
            if public.first_mention(&cause) {
                self.report_refused(&agent.name, cause);
            }
        };
        let mut card = match self.verifier.extended(&public.card, source, addresses, cleaner) {
            Ok(card) => card,
            Err(refusal) if trust.keys.is_none() && trust.sha256.is_empty() => return Err(refusal),
            Err(refusal) => {
                report(refusal.cause.into_owned());
                return Ok(public.card.clone());
            }
        };
        let own = Names::of_card(agent, &card);
        let objection =
            |text: &str| own.objection(agent, text).or_else(|| self.directory.objection(agent, text));
        card.skills
            .retain(|skill| objection(&skill.id).or_else(|| objection(&skill.name)).map(report).is_none());
        Ok(card)
    }

    /// Puts a card in use and tells operators, unless it is the one in use.
    fn adopt(&self, card: KnownCard) {
        let (name, current) = (&self.agent.name, self.get().map(|card| card.sha256));
        if Some(card.sha256) == current {
            return;
        }
        tracing::info!("agent {name}: its card has sha256 {}", card.digest());
        if current.is_some() {
            let mut record = self.telemetry.event(Event::CardChanged);
            (record.agent, record.detail) = (Some(name.clone()), Some(format!("sha256 {}", card.digest())));
        }
        card.notes.iter().for_each(|note| tracing::warn!("agent {name}: {note}"));
        self.install(card);
    }

    fn install(&self, card: KnownCard) {
        for (agent, cause) in self.directory.update(&self.agent, &card) {
            self.report_refused(&agent, cause);
        }
        self.card.store(Some(Arc::new(card)));
    }

    fn report_refused(&self, agent: &Arc<str>, cause: String) {
        tracing::warn!("agent {agent}: {cause}");
        let mut record = self.telemetry.event(Event::CardRefused);
        (record.agent, record.refusal) = (Some(agent.clone()), Some(Reason::InvalidReply.because(cause)));
    }
}
