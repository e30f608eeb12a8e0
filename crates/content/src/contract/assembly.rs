//! What is remembered of a task's artifacts between one event and the next.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;

use gate_protocol::{MAX_ARTIFACTS, TaskState};
use serde::{Deserialize, Serialize};

use super::starts::Starts;
use super::{ArtifactEntry, Contracts};

/// The JSON that a webhook stores about its artifacts. It is read and written for every notification.
const MAX_STORED: usize = 4000;

/// One entry's share of a B-tree whose nodes may be half empty, and the headers of its three strings.
const ENTRY_OVERHEAD: usize = 5 * size_of::<(String, Assembly)>() / 2 + 3 * 16;

/// A B-tree's first node has room for eleven entries.
const ROOT_NODE: usize = 11 * size_of::<(String, Assembly)>();

/// The artifacts of one stream, or of one webhook.
///
/// A stream sees every event from where it joined. A webhook can miss any notification, because agents
/// do not retry, so it never joins JSON text: such an artifact is withheld, and fetched whole later.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub struct Assemblies {
    by_key: BTreeMap<String, Assembly>,
    /// The task had begun before we saw it, and no snapshot has come since.
    joined_late: bool,
    forgotten: Forgotten,
    #[serde(skip)]
    of_webhook: bool,
    /// The memory that the entries of `by_key` take.
    #[serde(skip)]
    held: usize,
    /// The latest `Assembly::order`.
    #[serde(skip)]
    order: u64,
    #[serde(skip)]
    pub(super) starts: Starts,
}

/// What [`Assemblies::shrink`] has left out since the last snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Forgotten {
    #[default]
    Nothing,
    /// Only artifacts that need no fetch.
    Followed,
    /// An artifact that is still to be fetched.
    Missed,
}

/// What a webhook reads back from the store.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    by_key: BTreeMap<String, Assembly>,
    joined_late: bool,
    forgotten: Forgotten,
}

/// One artifact so far.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Assembly {
    /// The name that selects its contracts.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) name: Option<String>,
    /// The bytes that count towards `max_size`.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) size: usize,
    /// JSON text that is not whole yet. Only the first release stored it.
    #[serde(skip_serializing)]
    pub(super) text: String,
    /// Whether a contract that is enforced wants that text, so that it is kept from the caller.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) enforced: bool,
    /// Bytes spent on parsing the text too early.
    #[serde(skip)]
    pub(super) attempted: usize,
    /// The text was whole, and has been validated.
    #[serde(rename = "judged", skip_serializing_if = "is_default")]
    pub(super) validated: bool,
    /// The caller has not had the chunk that starts or replaces this artifact.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) unstarted: bool,
    /// The caller has a part of it.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) delivered: bool,
    /// Some of it was not seen or not kept, so its chunks are withheld until it is fetched whole.
    #[serde(rename = "headless", skip_serializing_if = "is_default")]
    pub(super) missed: bool,
    /// The chunk in hand may follow one that never arrived.
    #[serde(skip)]
    pub(super) after_gap: bool,
    /// It matches a required entry, so forgetting it would cost a fetch.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) required: bool,
    /// Higher for an artifact that changed more recently.
    pub(super) order: u64,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Assembly {
    /// Whether later chunks must keep its name. A client may add them to what it has under that name.
    pub(super) fn binds_name(&self) -> bool {
        !self.missed || self.delivered
    }

    /// Drops unfinished text. If that was kept from the caller, the artifact must be fetched.
    pub(super) fn give_up_text(&mut self) {
        self.missed |= !mem::take(&mut self.text).is_empty() && self.enforced;
    }

    fn held(&self, key: &str) -> usize {
        ENTRY_OVERHEAD + key.len() + self.text.capacity() + self.name.as_ref().map_or(0, String::capacity)
    }
}

impl From<Stored> for Assemblies {
    fn from(Stored { by_key, joined_late, forgotten }: Stored) -> Self {
        let mut all = Self { by_key, forgotten, ..Self::of_webhook(joined_late) };
        for (key, assembly) in &mut all.by_key {
            assembly.give_up_text();
            all.held += assembly.held(key);
            all.order = all.order.max(assembly.order);
        }
        all
    }
}

impl Assemblies {
    /// For a stream about a task that may already have artifacts.
    pub fn of_existing_task() -> Self {
        Self { joined_late: true, starts: Starts::unknown(), ..Self::default() }
    }

    /// For a webhook, whose task `exists` already or not. What is read from JSON is always a webhook's.
    pub fn of_webhook(exists: bool) -> Self {
        Self { joined_late: exists, of_webhook: true, starts: Starts::unknown(), ..Self::default() }
    }

    /// The memory that it takes.
    pub fn held(&self) -> usize {
        self.held + self.starts.held() + if self.by_key.is_empty() { 0 } else { ROOT_NODE }
    }

    /// Makes it small enough to store, by forgetting the artifacts that changed longest ago. Those that
    /// are required have the first claim to half of the room.
    pub fn shrink(&mut self) {
        let mut newest_first: Vec<_> = self.by_key.iter().collect();
        newest_first.sort_by_key(|(_, assembly)| Reverse(assembly.order));
        let mut used = 0;
        for (only_required, room) in [(true, MAX_STORED / 2), (false, MAX_STORED)] {
            newest_first.retain(|entry| {
                if only_required && !entry.1.required {
                    return true;
                }
                let size = serde_json::to_vec(entry).map_or(room, |json| json.len());
                let is_kept = used + size <= room;
                used += if is_kept { size } else { 0 };
                !is_kept
            });
        }
        let left_out: Vec<_> = newest_first.into_iter().map(|(key, _)| key.clone()).collect();
        for key in left_out {
            let was_missed = self.take(&key).is_some_and(|assembly| assembly.missed);
            self.forgotten =
                self.forgotten.max(if was_missed { Forgotten::Missed } else { Forgotten::Followed });
        }
    }

    /// The artifacts whose text must be validated before the task is shown to be in `state`.
    pub fn due(&self, state: TaskState) -> Vec<String> {
        if !is_due(state) {
            return Vec::new();
        }
        let unfinished = self.by_key.iter().filter(|(_, assembly)| !assembly.text.is_empty());
        unfinished.map(|(key, _)| key.clone()).collect()
    }

    /// Whether the task must be fetched, for artifacts that were not followed, before it is shown to be in `state`.
    pub fn needs_snapshot(&self, contracts: &Contracts, state: TaskState) -> bool {
        let lacks_required = || contracts.required().any(|entry| !self.has_delivered(entry));
        self.may_miss_starts()
            && is_due(state)
            && (self.forgotten == Forgotten::Missed
                || self.by_key.values().any(|assembly| assembly.missed)
                || (state == TaskState::Completed && lacks_required()))
    }

    /// Whether the artifact `key` has been followed from its start.
    pub fn has_followed(&self, key: &str) -> bool {
        self.by_key.get(key).is_some_and(|assembly| !assembly.missed)
    }

    /// Notes that every artifact that was not followed is about to be replayed.
    pub fn caught_up(&mut self) {
        (self.joined_late, self.forgotten) = (false, Forgotten::Nothing);
    }

    pub(super) fn is_of_webhook(&self) -> bool {
        self.of_webhook
    }

    /// Whether an artifact that is not known here may have begun already.
    pub(super) fn may_miss_starts(&self) -> bool {
        self.joined_late || self.of_webhook
    }

    pub(super) fn has_forgotten(&self) -> bool {
        self.forgotten != Forgotten::Nothing
    }

    pub(super) fn has_delivered(&self, entry: &ArtifactEntry) -> bool {
        self.by_key.values().any(|seen| seen.delivered && !seen.missed && entry.matches(seen.name.as_deref()))
    }

    pub(super) fn take(&mut self, key: &str) -> Option<Assembly> {
        let assembly = self.by_key.remove(key)?;
        self.held = self.held.saturating_sub(assembly.held(key));
        Some(assembly)
    }

    pub(super) fn keep(&mut self, mut key: String, mut assembly: Assembly) -> Result<(), String> {
        self.take(&key);
        if self.by_key.len() >= MAX_ARTIFACTS {
            return Err(format!("a task has more than {MAX_ARTIFACTS} artifacts"));
        }
        if self.of_webhook {
            assembly.give_up_text();
        }
        key.shrink_to_fit();
        self.order += 1;
        assembly.order = self.order;
        self.held += assembly.held(&key);
        self.by_key.insert(key, assembly);
        Ok(())
    }
}

/// Whether JSON text must be whole in `state`. A task that failed or was stopped may leave it unfinished.
/// It is then omitted, so that the caller still learns what became of the task.
pub(super) fn is_due(state: TaskState) -> bool {
    matches!(state, TaskState::Completed | TaskState::InputRequired | TaskState::AuthRequired)
}
