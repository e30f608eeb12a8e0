//! Who may call what, for the console and for comparing policies.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use crate::scope::Selection;
use crate::{Action, Agent, Caller, Permit, Policy};

/// More than a page can show, and few enough to work out while someone waits.
const MAX_CELLS: usize = 20_000;

/// What each caller may do on each agent.
#[derive(Clone, Debug, Serialize)]
pub struct Grid {
    /// The names of the agents.
    pub agents: Vec<Arc<str>>,
    /// The names of the callers.
    pub callers: Vec<Arc<str>>,
    /// The pairs on which something is allowed.
    pub cells: Vec<Cell>,
    /// Whether there are more such pairs than are listed.
    pub truncated: bool,
}

/// What one caller may do on one agent.
#[derive(Clone, Debug, Serialize)]
pub struct Cell {
    /// The caller.
    pub caller: Arc<str>,
    /// The agent.
    pub agent: Arc<str>,
    /// Operations and extension methods.
    pub allowed: Vec<String>,
}

/// The calls that the policy allows one caller on one agent.
pub(crate) struct AllowedCalls<'p> {
    pub(crate) name: &'p Arc<str>,
    pub(crate) caller: Caller,
    pub(crate) agent: &'p Agent,
    pub(crate) permits: Vec<(Action<'p>, Permit)>,
}

impl Policy {
    /// What each caller, taken alone, may do on each agent.
    pub fn grid(&self) -> Grid {
        let mut cells = self.accesses().map(|access| Cell {
            caller: Arc::clone(access.name),
            agent: Arc::clone(&access.agent.name),
            allowed: access.permits.iter().map(|(action, _)| action.as_str().to_owned()).collect(),
        });
        Grid {
            agents: self.agents.iter().map(|agent| Arc::clone(&agent.name)).collect(),
            callers: self.directory.groups.iter().map(|group| Arc::clone(&group.name)).collect(),
            cells: cells.by_ref().take(MAX_CELLS).collect(),
            truncated: cells.next().is_some(),
        }
    }

    /// Each pair on which something is allowed, in the order of callers and then agents.
    pub(crate) fn accesses(&self) -> impl Iterator<Item = AllowedCalls<'_>> {
        let mut for_all = BTreeSet::new();
        let mut by_caller: Vec<Vec<&Selection>> = vec![Vec::new(); self.directory.groups.len()];
        for entry in self.rules.entries.iter().filter(|entry| !entry.item.allow.is_empty()) {
            if entry.callers == Selection::All {
                for_all.extend(entry.agents.indices(self.agents.len()));
            }
            for caller in entry.callers.indices(0) {
                by_caller.get_mut(caller).into_iter().for_each(|selections| selections.push(&entry.agents));
            }
        }
        self.directory.groups.iter().zip(by_caller).flat_map(move |(group, selections)| {
            let mut agents = for_all.clone();
            agents.extend(selections.into_iter().flat_map(|selection| selection.indices(self.agents.len())));
            agents.into_iter().filter_map(move |index| {
                let (caller, agent) =
                    (self.suppose([Arc::clone(group)].into_iter().collect())?, self.agents.get(index)?);
                let permit = |action| Some((action, self.authorize(&caller, agent, action).ok()?));
                let permits: Vec<_> = agent.actions().filter_map(permit).collect();
                (!permits.is_empty()).then_some(AllowedCalls { name: &group.name, caller, agent, permits })
            })
        })
    }
}
