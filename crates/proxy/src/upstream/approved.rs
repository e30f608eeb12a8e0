//! Keeps pinned cards in the store, for a gateway that starts after the agent has changed its card.
//!
//! The store approves nothing: what comes out of it is judged like a card from the agent.

use bytes::Bytes;
use gate_state::Unavailable;

use super::known::hex;
use super::{KnownCard, Upstream};
use crate::telemetry::log;

/// What is left to do in the store. Whatever fails is tried again at the next check.
#[derive(Default)]
pub(super) struct Approved {
    /// The digest and source of a card that the store has yet to take.
    unkept: Option<([u8; 32], Bytes)>,
    failing: bool,
}

impl Approved {
    pub(super) fn note(&mut self, card: &KnownCard) {
        self.unkept = Some((card.sha256, card.source.clone()));
    }
}

impl Upstream {
    /// Stores the card that was last noted. With no card in use, takes up a stored one.
    pub(super) async fn share_approved(&self, approved: &mut Approved) {
        if self.agent.card.sha256.is_empty() {
            return;
        }
        let outcome = self.keep(approved).await.and(self.recall().await);
        if let (Err(error), false) = (&outcome, approved.failing) {
            log::warn(format_args!(
                "agent {}: its approved card cannot be stored or read: {error}",
                self.agent.name
            ));
        }
        approved.failing = outcome.is_err();
    }

    async fn keep(&self, approved: &mut Approved) -> Result<(), Unavailable> {
        if let Some((sha256, source)) = &approved.unkept {
            self.shared.store.keep_card(&self.stored_name(sha256), source).await?;
        }
        approved.unkept = None;
        Ok(())
    }

    /// Later pins come first, since a change is approved by adding its digest.
    async fn recall(&self) -> Result<(), Unavailable> {
        if self.card.load().is_some() {
            return Ok(());
        }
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
