//! Agent cards: read in any version, kept as known fields, and written afresh for each caller.
//!
//! Nothing of an agent's card is patched and passed on. What [`Card`] has no field for is gone,
//! the agent's own URLs, security schemes and signatures among it.

mod canonical;
mod conceal;
mod endpoint;
mod fields;
mod read;
mod security;
mod write;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use canonical::CanonicalForm;
pub use conceal::Internal;
pub use endpoint::{Endpoint, Site};
pub use security::{Scheme, Security};
pub use write::{Layout, View};

/// What an agent says of itself.
///
/// Pins are digests of this type's serialized form, so a new field must be left out of it when
/// it is empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    /// The name for people.
    pub name: String,
    /// What the agent does.
    pub description: String,
    /// The agent's own version.
    pub version: String,
    /// Who runs it.
    pub provider: Option<Provider>,
    /// Where its manual is.
    pub documentation_url: Option<String>,
    /// Where its icon is.
    pub icon_url: Option<String>,
    /// What it can do besides answering a send.
    pub capabilities: Capabilities,
    /// The protocol extensions that it knows.
    pub extensions: Vec<Extension>,
    /// The media types that it takes.
    pub input_modes: Vec<String>,
    /// The media types that it gives.
    pub output_modes: Vec<String>,
    /// Its skills.
    pub skills: Vec<Skill>,
    /// One endpoint for each dialect, the preferred one first.
    pub endpoints: Vec<Endpoint>,
}

/// The optional parts of the protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Capabilities {
    /// Streaming sends and subscriptions.
    pub streaming: bool,
    /// Webhooks.
    pub push: bool,
    /// An extended card.
    pub extended: bool,
}

/// The organization behind an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provider {
    /// Its name.
    pub organization: String,
    /// Its site.
    pub url: Option<String>,
}

/// A protocol extension.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extension {
    /// Its identifier.
    pub uri: String,
    /// How the agent uses it.
    pub description: String,
    /// Whether callers must activate it.
    pub required: bool,
    /// Its settings.
    pub params: Map<String, Value>,
}

/// One thing that an agent can do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skill {
    /// The identifier that `show_skills` names.
    pub id: String,
    /// The name for people.
    pub name: String,
    /// What it does.
    pub description: String,
    /// Keywords for discovery.
    pub tags: Vec<String>,
    /// Sample prompts.
    pub examples: Vec<String>,
    /// The media types that it takes, where they differ from the card's.
    pub input_modes: Vec<String>,
    /// The media types that it gives, where they differ from the card's.
    pub output_modes: Vec<String>,
}

impl Card {
    /// The text whose digest pins this card. It is the same for every replica and order of keys.
    pub fn pinned_text(&self) -> String {
        // A card holds only text, lists and finite numbers, all of which serialize.
        serde_json_canonicalizer::to_string(self).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests;
