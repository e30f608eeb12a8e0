//! Validates messages and replies against an agent's contracts.

mod assembly;
mod exposure;
mod json_text;
mod part;
mod reply;
mod rules;
mod sample;
mod schema;

use gate_protocol::{Call, JsonLimits, Reason, Refusal};
use gate_sanitize::Cleaner;

pub use assembly::Assemblies;
pub use exposure::Exposure;
pub use rules::{
    ArtifactContracts, ArtifactEntry, Contract, Contracts, Glob, MediaTypes, PartFilter, Schema, Validator,
    is_token,
};
pub use sample::validate_sample;
pub use schema::Tree;

use assembly::Assembly;

/// One agent's contracts, applied to one call or reply.
#[derive(Debug)]
pub struct Validation<'a> {
    /// The agent's contracts.
    pub contracts: &'a Contracts,
    /// Bounds on JSON inside text, and on text that is held.
    pub limits: ContentLimits,
    /// Cleans JSON that only shows as such once it is joined or unfenced.
    pub cleaner: &'a mut Cleaner,
    /// What to add to the audit record.
    pub notes: &'a mut Notes,
}

/// Bounds on what validation parses and holds.
#[derive(Clone, Copy, Debug)]
pub struct ContentLimits {
    /// For JSON inside text and files.
    pub json: JsonLimits,
    /// The most text that may be held.
    pub message_size: usize,
}

/// What validation did without refusing.
#[derive(Debug, Default)]
pub struct Notes {
    /// Breaches of contracts that are in `mode: observe`.
    pub observed: Vec<String>,
    /// Parts that `drop_parts` or `unmatched: drop` removed.
    pub dropped_parts: u32,
    /// Metadata entries and unknown members that were removed from a request.
    pub dropped_members: u32,
}

/// A long stream can breach one contract many times over.
const MAX_OBSERVED: usize = 16;

impl Validation<'_> {
    /// Judges what a call sends. `continues` says that its message continues a task.
    pub fn call(&mut self, call: &mut Call<'_>, continues: bool) -> Result<(), Refusal> {
        let contract =
            self.contracts.follow_up.as_ref().filter(|_| continues).or(self.contracts.input.as_ref());
        let (Some(contract), Some((doc, message))) = (contract, call.message()) else { return Ok(()) };
        let refuse = |cause| Reason::InputContract.because(cause);
        if contract.schema.is_some() && message.parts.as_slice().is_empty() {
            self.breach(contract.observe, "the message has no parts".into()).map_err(refuse)?;
        }
        let mut whole = Assembly::default();
        self.parts(doc, message.node, &mut message.parts, &[contract], &mut whole, true)
            .map(drop)
            .map_err(refuse)
    }

    fn json_limits(&self) -> JsonLimits {
        self.limits.json
    }

    /// Fails with `cause`, unless the contract is only observed.
    fn breach(&mut self, observe: bool, cause: String) -> Result<(), String> {
        if !observe {
            return Err(cause);
        }
        if self.notes.observed.len() < MAX_OBSERVED && !self.notes.observed.contains(&cause) {
            self.notes.observed.push(cause);
        }
        Ok(())
    }
}
