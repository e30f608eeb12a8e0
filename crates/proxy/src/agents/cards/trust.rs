//! Decides whether a card may be used: strict JSON, the agent's signature, hidden text, the pins.

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use gate_identity::{Detached, KeySet};
use gate_protocol::card::{CanonicalForm, Card, Internal, Site, Skill};
use gate_protocol::{Reason, Refusal, clean_document};
use gate_sanitize::Cleaner;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::known::hex;
use super::names::Names;
use super::probe::CARD_SIZE;
use super::{KnownCard, Upstream};

/// Each signature is tried in every form against every key, and comes from the agent.
const MAX_SIGNATURES: usize = 8;

impl Upstream {
    /// Judges a public card.
    pub(super) fn judge(&self, source: Bytes) -> Result<KnownCard, Refusal> {
        let mut cleaner = Cleaner::new(self.agent.unicode);
        let card = self.read(&source, &mut cleaner)?;
        let sha256 = self.check_pins(&card, "card")?;
        KnownCard::new(&self.agent, card, sha256, source, cleaner.counts())
    }

    /// Judges an extended card. If it lacks the signature or the pin that the policy asks for,
    /// operators are told and the public card stands in for it.
    pub(crate) fn judge_extended(
        &self,
        public: &KnownCard,
        source: &[u8],
        cleaner: &mut Cleaner,
    ) -> Result<Card, Refusal> {
        let judged = self.read(source, cleaner).and_then(|card| {
            // Each version lists other endpoints, and one pin should hold in all of them.
            let endpoints = public.card.endpoints.clone();
            let card = Card { endpoints, capabilities: public.card.capabilities, ..card };
            self.check_pins(&card, "extended card").map(|_| card)
        });
        let trust = &self.agent.card;
        let card = match judged {
            Ok(card) => card,
            Err(refusal) if trust.keys.is_none() && trust.sha256.is_empty() => return Err(refusal),
            Err(refusal) => {
                self.report_extended(public, refusal);
                return Ok(public.card.clone());
            }
        };
        let own = Names::of_card(&self.agent, &card);
        let withheld = |text: &str| {
            own.fault(&self.agent, text).or_else(|| self.shared.names.lock().fault(&self.agent, text))
        };
        let mut card = card;
        card.skills.retain(|skill| {
            let fault = withheld(&skill.id).or_else(|| withheld(&skill.name));
            fault.map(|cause| self.report_extended(public, Reason::InvalidReply.because(cause))).is_none()
        });
        Ok(card)
    }

    /// Whether the card's own name may be shown.
    pub(crate) fn shows_name(&self, card: &Card) -> bool {
        self.shared.names.lock().fault(&self.agent, &card.name).is_none()
    }

    /// Whether a skill may be shown.
    pub(crate) fn shows_skill(&self, skill: &Skill) -> bool {
        let names = self.shared.names.lock();
        names.fault(&self.agent, &skill.id).or_else(|| names.fault(&self.agent, &skill.name)).is_none()
    }

    /// Callers fetch the extended card as often as they like, so each fault is told once.
    fn report_extended(&self, public: &KnownCard, refusal: Refusal) {
        if public.first_mention(&refusal.cause) {
            self.report_refused(refusal);
        }
    }

    fn read(&self, source: &[u8], cleaner: &mut Cleaner) -> Result<Card, Refusal> {
        let agent = &self.agent;
        let invalid = |cause: &dyn std::fmt::Display| {
            Reason::InvalidReply.because(format!("the card is refused: {cause}"))
        };
        if source.len() > CARD_SIZE {
            return Err(invalid(&"it is too large"));
        }
        let limits = self.shared.limits.json();
        // Only the verdict counts here: a signature covers the text as it came.
        clean_document(source, &mut Cleaner::new(agent.unicode), limits).map_err(|it| invalid(&it.cause))?;
        let mut json: Value = serde_json::from_slice(source).map_err(|error| invalid(&error))?;
        if let Some(keys) = &agent.card.keys {
            json = signed_part(&json, keys).ok_or_else(|| invalid(&"no pinned key has signed it"))?;
        }

        let public_url = Url::parse(&agent.public_url).map_err(|error| invalid(&error))?;
        let url = agent.urls.first().ok_or_else(|| invalid(&"the agent has no url"))?;
        let site = Site { url, public_url: &public_url, protocol: &agent.protocol };
        let known = serde_json::to_vec(&Card::read(&json, &site)?).map_err(|error| invalid(&error))?;
        let cleaned = clean_document(&known, cleaner, limits).map_err(|it| invalid(&it.cause))?;
        self.shared.credentials.held(agent).check(cleaned.as_bytes()).map_err(|it| invalid(&it.cause))?;
        let mut card: Card = serde_json::from_str(&cleaned).map_err(|error| invalid(&error))?;

        let addresses = self.addresses();
        let hosts = addresses.iter().filter_map(|address| Some(address.rsplit_once(':')?.0.to_owned()));
        card.conceal(&Internal::new(hosts, &json, &site));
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
