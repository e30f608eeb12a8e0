//! What is remembered of a task's artifacts between one event and the next.

use std::collections::BTreeMap;

use gate_protocol::TaskState;
use serde::{Deserialize, Serialize};

use super::Contracts;

/// The artifacts of one stream, or of one webhook's notifications, which store it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Assemblies {
    pub(super) by_key: BTreeMap<String, Assembly>,
    /// The task had begun before we saw it, and no snapshot has come since.
    pub(super) joined_late: bool,
    /// Bytes of names and text in `by_key`.
    pub(super) held: usize,
}

/// One artifact so far.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Assembly {
    /// The name that binds its contracts.
    pub(super) name: Option<String>,
    pub(super) size: usize,
    /// JSON text that is not whole yet.
    pub(super) text: String,
    /// Whether a contract that is enforced wants that text, so that it is kept from the caller.
    pub(super) enforced: bool,
    /// Bytes spent on parsing the text too early.
    pub(super) attempted: usize,
    /// The text was whole, and has been judged.
    pub(super) judged: bool,
    /// The caller has not had the chunk that starts or replaces this artifact.
    pub(super) unstarted: bool,
    /// The caller has a part of it.
    pub(super) delivered: bool,
    /// Its start was missed, so its chunks cannot be judged.
    pub(super) headless: bool,
}

impl Assembly {
    pub(super) fn held(&self) -> usize {
        self.text.len() + self.name.as_ref().map_or(0, String::len)
    }
}

impl Assemblies {
    /// For a task that may already have artifacts.
    pub fn of_existing_task() -> Self {
        Self { joined_late: true, ..Self::default() }
    }

    /// Bytes that are kept in memory.
    pub fn held(&self) -> usize {
        self.held
    }

    /// The artifacts whose text must be judged before the task is shown to be in `state`.
    pub fn due(&self, state: TaskState) -> Vec<String> {
        if !is_due(state) {
            return Vec::new();
        }
        self.by_key
            .iter()
            .filter(|(_, assembly)| !assembly.text.is_empty())
            .map(|(key, _)| key.clone())
            .collect()
    }

    /// Whether `state` can be judged only with artifacts that came before we joined.
    pub fn needs_snapshot(&self, contracts: &Contracts, state: TaskState) -> bool {
        self.joined_late
            && is_due(state)
            && (self.by_key.values().any(|assembly| assembly.headless)
                || (state == TaskState::Completed && self.missing(contracts).next().is_some()))
    }

    /// Whether the artifact `key` has been followed from its start.
    pub fn has_followed(&self, key: &str) -> bool {
        self.by_key.get(key).is_some_and(|assembly| !assembly.headless)
    }

    /// Notes that every earlier artifact is about to be replayed.
    pub fn caught_up(&mut self) {
        self.joined_late = false;
    }

    /// The required entries that no delivered artifact matches.
    pub(super) fn missing<'a>(
        &self,
        contracts: &'a Contracts,
    ) -> impl Iterator<Item = &'a super::ArtifactEntry> {
        let entries = contracts.artifacts.iter().flat_map(|handoff| &handoff.entries);
        entries.filter(|entry| {
            entry.required
                && !self.by_key.values().any(|seen| seen.delivered && entry.matches(seen.name.as_deref()))
        })
    }
}

/// A task that failed or was stopped may leave text unfinished. That is omitted, so that the caller
/// still learns what became of the task.
pub(super) fn is_due(state: TaskState) -> bool {
    matches!(state, TaskState::Completed | TaskState::InputRequired | TaskState::AuthRequired)
}
