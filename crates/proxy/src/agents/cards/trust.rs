//! Decides whether a card may be used: strict JSON, the agent's signature, hidden text, the pins.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use gate_identity::{Detached, KeySet};
use gate_policy::Agent;
use gate_protocol::card::{CanonicalForm, Card, Internal, Site};
use gate_protocol::{JsonLimits, Reason, Refusal, clean_document};
use gate_sanitize::Cleaner;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::known::{KnownCard, hex};
use crate::agents::credentials::Credentials;

/// Real cards are a few kilobytes, and each one stays in memory.
pub(crate) const MAX_CARD_BYTES: usize = 1 << 20;
/// A card is read into a tree that takes about 100 bytes for each JSON value, however short.
const MAX_VALUES: usize = 100_000;
/// Each skill's names are indexed, and looked up whenever the card is served.
const MAX_SKILLS: usize = 4096;
/// Each signature is tried in every form against every key, and comes from the agent.
const MAX_SIGNATURES: usize = 8;

/// The checks on one agent's cards.
pub(crate) struct CardVerifier {
    agent: Arc<Agent>,
    limits: JsonLimits,
    credentials: Arc<Credentials>,
}

impl CardVerifier {
    pub(crate) fn new(agent: Arc<Agent>, limits: JsonLimits, credentials: Arc<Credentials>) -> Self {
        Self { agent, limits: JsonLimits { values: limits.values.min(MAX_VALUES), ..limits }, credentials }
    }

    pub(super) fn public(&self, source: Bytes, addresses: &[String]) -> Result<KnownCard, Refusal> {
        let mut cleaner = Cleaner::new(self.agent.unicode);
        let card = self.read(&source, addresses, &mut cleaner)?;
        let sha256 = self.check_pins(&card, "card")?;
        KnownCard::new(&self.agent, card, sha256, source, cleaner.counts())
    }

    pub(super) fn extended(
        &self,
        public: &Card,
        source: &[u8],
        addresses: &[String],
        cleaner: &mut Cleaner,
    ) -> Result<Card, Refusal> {
        let card = self.read(source, addresses, cleaner)?;
        // Each version lists other endpoints, and one pin should hold in all of them.
        let card = Card { endpoints: public.endpoints.clone(), capabilities: public.capabilities, ..card };
        self.check_pins(&card, "extended card").map(|_| card)
    }

    fn read(&self, source: &[u8], addresses: &[String], cleaner: &mut Cleaner) -> Result<Card, Refusal> {
        let (agent, limits) = (&self.agent, self.limits);
        let invalid = |cause: &dyn std::fmt::Display| {
            Reason::InvalidReply.because(format!("the card is refused: {cause}"))
        };
        if source.len() > MAX_CARD_BYTES {
            return Err(invalid(&"it is too large"));
        }
        // This only checks. The text must stay as it came until its signature is verified.
        clean_document(source, &mut Cleaner::new(agent.unicode), limits).map_err(|it| invalid(&it.cause))?;
        let mut json: Value = serde_json::from_slice(source).map_err(|error| invalid(&error))?;
        if let Some(keys) = &agent.card.keys {
            json = signed_part(&json, keys).ok_or_else(|| invalid(&"no pinned key has signed it"))?;
        }

        let public_url = Url::parse(&agent.public_url).map_err(|error| invalid(&error))?;
        let url = agent.urls.first().ok_or_else(|| invalid(&"the agent has no url"))?;
        let site = Site { url, public_url: &public_url, protocol: &agent.protocol };
        let card = Card::read(&json, &site)?;
        if card.skills.len() > MAX_SKILLS {
            return Err(invalid(&format_args!("it has over {MAX_SKILLS} skills")));
        }
        let known = serde_json::to_vec(&card).map_err(|error| invalid(&error))?;
        let cleaned = clean_document(&known, cleaner, limits).map_err(|it| invalid(&it.cause))?;
        self.credentials.held(agent).check(cleaned.as_bytes()).map_err(|it| invalid(&it.cause))?;
        let mut card: Card = serde_json::from_str(&cleaned).map_err(|error| invalid(&error))?;

        let hosts = addresses.iter().filter_map(|address| Some(address.rsplit_once(':')?.0.to_owned()));
        Internal::new(hosts, &json, &site).conceal(&mut card);
        Ok(card)
    }

    fn check_pins(&self, card: &Card, what: &str) -> Result<[u8; 32], Refusal> {
        let mut sha256 = [0; 32];
        sha256.copy_from_slice(digest(&SHA256, card.pinned_text().as_bytes()).as_ref());
        let pins = &self.agent.card.sha256;
        if pins.is_empty() || pins.contains(&sha256) {
            return Ok(sha256);
        }
        Err(Reason::InvalidReply
            .because(format!("the {what} has sha256 {}, which is not pinned", hex(&sha256))))
    }
}

/// What one of `keys` vouches for. The SDKs leave some fields unsigned, such as a hybrid's `url`,
/// so the rest of the card is not read.
fn signed_part(card: &Value, keys: &KeySet) -> Option<Value> {
    let entries = card.get("signatures")?.as_array()?.iter().take(MAX_SIGNATURES);
    let signatures: Vec<_> = entries.filter_map(|entry| Detached::deserialize(entry).ok()).collect();
    let mut payloads = CanonicalForm::ALL.into_iter().filter_map(|form| form.payload(card));
    let signed =
        |payload: &String| signatures.iter().any(|it| keys.verify_detached(it, payload.as_bytes()).is_ok());
    serde_json::from_str(&payloads.find(signed)?).ok()
}
