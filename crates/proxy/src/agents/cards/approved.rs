//! Keeps pinned cards in the store, for a gateway that starts after the agent has changed its card.
//!
//! The store approves nothing: what comes out of it is judged like a card from the agent.

use gate_state::Unavailable;

use super::known::hex;
use super::{KnownCard, Upstream};

impl Upstream {
    /// Makes sure that the store has the card in use, or with none in use takes up a stored one. Every
    /// check does this, since a store may fail or lose what it had. `failing` says that the last try failed.
    pub(super) async fn share_approved(&self, failing: &mut bool) {
        if self.agent.card.sha256.is_empty() {
            return;
        }
        let outcome = match self.card.load_full() {
            Some(card) => self.keep(&card).await,
            None => self.recall().await,
        };
        if let (Err(error), false) = (&outcome, *failing) {
            tracing::warn!("agent {}: its approved card cannot be stored or read: {error}", self.agent.name);
        }
        *failing = outcome.is_err();
    }

    async fn keep(&self, card: &KnownCard) -> Result<(), Unavailable> {
        let (store, name) = (&self.shared.store, self.stored_name(&card.sha256));
        if store.card(&name).await?.is_some_and(|stored| stored == card.source) {
            return Ok(());
        }
        store.keep_card(&name, &card.source).await
    }

    /// Later pins come first, since a change is approved by adding its digest.
    async fn recall(&self) -> Result<(), Unavailable> {
        for pin in self.agent.card.sha256.iter().rev() {
            if let Some(source) = self.shared.store.card(&self.stored_name(pin)).await?
                && let Ok(card) = self.judge(source.into())
            {
                self.adopt(card);
                break;
            }
        }
        Ok(())
    }

    /// This is part of the stored format.
    fn stored_name(&self, sha256: &[u8; 32]) -> String {
        format!("{}-{}", self.agent.name, hex(sha256))
    }
}
