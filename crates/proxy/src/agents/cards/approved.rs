//! Keeps pinned cards in the store, for a gateway that starts after the agent has changed its card.
//!
//! The store approves nothing: what comes out of it is verified like a card from the agent.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use gate_policy::Agent;
use gate_state::{Store, Unavailable};

use super::known::{KnownCard, hex};

/// The stored copies of one agent's pinned cards.
pub(crate) struct ApprovedCards {
    agent: Arc<Agent>,
    store: Store,
    /// Whether the last use of the store failed, so that an outage is logged once.
    failing: AtomicBool,
}

impl ApprovedCards {
    pub(crate) fn new(agent: Arc<Agent>, store: Store) -> Self {
        Self { agent, store, failing: AtomicBool::new(false) }
    }

    /// Makes sure that the store has `card`, if the agent has pins.
    pub(super) async fn save(&self, card: &KnownCard) {
        if self.agent.card.sha256.is_empty() {
            return;
        }
        let name = self.stored_name(&card.sha256);
        self.log_failure(match self.store.card(&name).await {
            Ok(Some(stored)) if stored == card.source => Ok(()),
            Ok(_) => self.store.keep_card(&name, &card.source).await,
            Err(error) => Err(error),
        });
    }

    /// A stored card that passes `verify`. Later pins come first, since a change is approved by adding one.
    pub(super) async fn load(&self, verify: impl Fn(Bytes) -> Option<KnownCard>) -> Option<KnownCard> {
        for pin in self.agent.card.sha256.iter().rev() {
            let stored = self.log_failure(self.store.card(&self.stored_name(pin)).await)?;
            if let Some(card) = stored.and_then(|source| verify(source.into())) {
                return Some(card);
            }
        }
        None
    }

    fn log_failure<T>(&self, outcome: Result<T, Unavailable>) -> Option<T> {
        if let (Err(error), false) = (&outcome, self.failing.swap(outcome.is_err(), Relaxed)) {
            tracing::warn!("agent {}: its approved card cannot be stored or read: {error}", self.agent.name);
        }
        outcome.ok()
    }

    /// This is part of the stored format.
    fn stored_name(&self, sha256: &[u8; 32]) -> String {
        format!("{}-{}", self.agent.name, hex(sha256))
    }
}
