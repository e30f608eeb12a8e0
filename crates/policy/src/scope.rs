//! Files rules and rate limits by caller and agent, so that a call looks only at its own.

use foldhash::HashMap;
use smallvec::SmallVec;

/// Stands for every caller, or every agent, in a key.
const ANY: usize = usize::MAX;

/// Some callers or agents, by their places in the policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Selection {
    All,
    /// Sorted, with no repeats.
    Only(Vec<usize>),
}

impl Selection {
    pub(crate) fn contains(&self, index: usize) -> bool {
        match self {
            Self::All => true,
            Self::Only(indices) => indices.binary_search(&index).is_ok(),
        }
    }

    /// The selected places among `total`.
    pub(crate) fn indices(&self, total: usize) -> impl Iterator<Item = usize> + Clone + '_ {
        let (all, listed) = match self {
            Self::All => (total, [].as_slice()),
            Self::Only(indices) => (0, indices.as_slice()),
        };
        (0..all).chain(listed.iter().copied())
    }

    fn keys(&self) -> &[usize] {
        match self {
            Self::All => &[ANY],
            Self::Only(indices) => indices,
        }
    }
}

/// A rule or rate limit, with whom and what it is about.
#[derive(Debug)]
pub(crate) struct ScopedEntry<T> {
    pub(crate) callers: Selection,
    pub(crate) agents: Selection,
    pub(crate) item: T,
}

#[derive(Debug)]
pub(crate) struct Scoped<T> {
    pub(crate) entries: Vec<ScopedEntry<T>>,
    filed: HashMap<(usize, usize), SmallVec<[usize; 2]>>,
}

impl<T> Scoped<T> {
    pub(crate) fn new(entries: Vec<ScopedEntry<T>>) -> Self {
        let mut filed: HashMap<_, SmallVec<_>> = HashMap::default();
        for (index, entry) in entries.iter().enumerate() {
            let (callers, mut agents) = (entry.callers.keys(), entry.agents.keys());
            // Many callers on many agents would take their product in memory; `matching` sifts those.
            if callers.len().min(agents.len()) > 4 {
                agents = &[ANY];
            }
            for caller in callers {
                for agent in agents {
                    filed.entry((*caller, *agent)).or_default().push(index);
                }
            }
        }
        Self { entries, filed }
    }

    /// The entries about any of `callers` on `agent`, once each, in the order of the file. With no
    /// agent, only the entries that are about every agent.
    pub(crate) fn matching(
        &self,
        callers: impl Iterator<Item = usize>,
        agent: Option<usize>,
    ) -> impl Iterator<Item = &ScopedEntry<T>> {
        let mut found = SmallVec::<[usize; 8]>::new();
        for caller in callers.chain([ANY]) {
            for agent in agent.into_iter().chain([ANY]) {
                found.extend_from_slice(self.filed.get(&(caller, agent)).map_or(&[], |indices| indices));
            }
        }
        found.sort_unstable();
        found.dedup();
        let entries = found.into_iter().filter_map(|index| self.entries.get(index));
        entries.filter(move |entry| entry.agents.contains(agent.unwrap_or(ANY)))
    }
}
