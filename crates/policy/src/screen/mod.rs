//! Judges messages and replies against an agent's contracts. No check here knows a dialect.

mod assembly;
mod json_text;
mod part;
mod reply;
mod sample;
mod tree;

use gate_protocol::{Call, JsonLimits, Reason, Refusal};
use gate_sanitize::Cleaner;

pub use assembly::Assemblies;
pub use reply::Verdict;
pub use sample::judge_sample;
pub use tree::Tree;

use crate::{Agent, Limits, Permit};
use assembly::Assembly;

/// One agent's contracts, applied to one call or reply.
#[derive(Debug)]
pub struct Screen<'a> {
    /// The agent whose contracts apply.
    pub agent: &'a Agent,
    /// Bounds on JSON inside text, and on text that is held.
    pub limits: &'a Limits,
    /// Cleans JSON that only shows as such once it is joined or unfenced.
    pub cleaner: &'a mut Cleaner,
    /// What to add to the audit record.
    pub notes: &'a mut Notes,
}

/// What screening did without refusing.
#[derive(Debug, Default)]
pub struct Notes {
    /// Breaches of contracts that are in `mode: observe`.
    pub observed: Vec<String>,
    /// Parts that `drop_parts` or `unmatched: drop` removed.
    pub dropped_parts: u32,
}

/// A long stream can breach one contract many times over.
const MAX_OBSERVED: usize = 16;

impl Screen<'_> {
    /// Judges what a call sends. `continues` says that its message continues a task.
    pub fn call(&mut self, call: &mut Call<'_>, permit: &Permit, continues: bool) -> Result<(), Refusal> {
        if call.method().sends() {
            permit.check_skill(call.declared_skill().as_deref())?;
        }
        let contract = self.agent.follow_up.as_ref().filter(|_| continues).or(self.agent.input.as_ref());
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
        self.limits.json()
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

impl Permit {
    /// Judges the skill that a send declares.
    pub fn check_skill(&self, declared: Option<&str>) -> Result<(), Refusal> {
        match (declared, self.show_skills()) {
            (None, _) if self.require_skill() => {
                Err(Reason::Forbidden.because("the message declares no skill"))
            }
            (Some(skill), Some(shown)) if !shown.iter().any(|shown| shown == skill) => {
                Err(Reason::Forbidden.because("the message declares a skill that this caller may not use"))
            }
            _ => Ok(()),
        }
    }
}

impl Limits {
    /// The limits that concern JSON.
    pub fn json(&self) -> JsonLimits {
        JsonLimits {
            depth: self.json_depth,
            values: self.json_values,
            id_length: self.id_size,
            ..JsonLimits::default()
        }
    }
}
