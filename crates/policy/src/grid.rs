//! Who may call what, for the console and for comparing policies.

use std::sync::Arc;

use serde::Serialize;

use crate::directory::Group;
use crate::pairs::{GridFilter, pairs};
use crate::scope::Selection;
use crate::suppose::{suppose, suppose_via};
use crate::{Action, Agent, Caller, Dependency, Permit, Policy};

/// What one caller may do on one agent.
#[derive(Clone, Debug, Serialize)]
pub struct Cell {
    /// The caller.
    pub caller: Arc<str>,
    /// The agent.
    pub agent: Arc<str>,
    /// The operations and extension methods that it may call directly, whatever the call holds.
    pub allowed: Vec<String>,
    /// Those that it may call only on a condition, or only through other agents.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditional: Vec<Conditional>,
}

impl Cell {
    /// Every operation that is ever allowed.
    fn operations(&self) -> impl Iterator<Item = &str> {
        self.allowed.iter().chain(self.conditional.iter().map(|some| &some.operation)).map(String::as_str)
    }
}

/// An operation that only some calls may ask for.
#[derive(Clone, Debug, Serialize)]
pub struct Conditional {
    /// The operation or extension method.
    pub operation: String,
    /// The agents that the call must come through. It is empty for a direct call.
    pub via: Vec<Arc<str>>,
    /// The conditions that decide it.
    pub depends_on: Vec<Dependency>,
}

/// The calls that the policy may allow one caller on one agent, directly or through one chain.
pub(crate) struct AllowedCalls<'p> {
    pub(crate) name: &'p Arc<str>,
    pub(crate) caller: Caller,
    pub(crate) agent: &'p Agent,
    pub(crate) permits: Vec<(Action<'p>, Permit)>,
}

/// What each caller, taken alone, may do on each agent, from the place `from` on. Each pair that is looked at
/// gives its place, and a cell if something that `filter` asks about is allowed, so the reader can stop at any time.
pub fn grid(
    policy: &Policy,
    filter: GridFilter<'_>,
    from: usize,
) -> impl Iterator<Item = (usize, Option<Cell>)> {
    let is_wanted = move |cell: &Cell| cell.operations().any(filter.operations);
    pairs(policy, filter, from)
        .map(move |pair| (pair.place, cell(policy, pair.group, pair.agent).filter(is_wanted)))
}

/// What one caller, taken alone, may do on one agent, if anything.
fn cell(policy: &Policy, group: &Arc<Group>, agent: &Agent) -> Option<Cell> {
    let (mut allowed, mut conditional) = (Vec::new(), Vec::new());
    for AllowedCalls { caller, permits, .. } in allowed_calls(policy, group, agent) {
        for (action, Permit { depends_on, .. }) in permits {
            let operation = action.as_str().to_owned();
            let via: Vec<_> = caller.via().map(|agent| Arc::clone(&agent.name)).collect();
            if via.is_empty() && depends_on.is_empty() {
                allowed.push(operation);
            } else {
                conditional.push(Conditional { operation, via, depends_on });
            }
        }
    }
    let (caller, agent) = (Arc::clone(&group.name), Arc::clone(&agent.name));
    (allowed.len() + conditional.len() > 0).then_some(Cell { caller, agent, allowed, conditional })
}

/// All that may be allowed, in the order of callers and then agents.
pub(crate) fn accesses(policy: &Policy) -> impl Iterator<Item = AllowedCalls<'_>> {
    pairs(policy, GridFilter::ALL, 0).flat_map(|pair| allowed_calls(policy, pair.group, pair.agent))
}

/// Those of the `selected` agents that a call can come through.
pub(crate) fn delegating(policy: &Policy, selected: &Selection) -> Vec<Arc<Agent>> {
    let agents = selected.indices(policy.agents.len()).filter_map(|index| policy.agents.get(index));
    agents.filter(|agent| agent.delegates).cloned().collect()
}

/// Tries the direct call, each agent that a rule's `via` lists, and all of a list together.
fn allowed_calls<'p>(policy: &'p Policy, group: &'p Arc<Group>, agent: &'p Agent) -> Vec<AllowedCalls<'p>> {
    let rules = policy.rules.matching([group.index].into_iter(), Some(agent.index)).map(|entry| &entry.item);
    let mut chains = vec![Vec::new()];
    for via in rules.filter(|rule| !rule.allow.is_empty()).filter_map(|rule| rule.via.as_ref()) {
        let listed = delegating(policy, via);
        chains.extend(listed.chunks(1).chain([listed.as_slice()]).map(<[_]>::to_vec));
    }
    let places = |chain: &Vec<Arc<Agent>>| chain.iter().map(|agent| agent.index).collect::<Vec<_>>();
    chains.sort_by_key(places);
    chains.dedup_by_key(|chain| places(chain));
    let through = |chain: &Vec<_>| {
        let caller = suppose_via(policy, suppose([Arc::clone(group)].into_iter().collect())?, chain).ok()?;
        let permit = |action| Some((action, policy.could_allow_member(&caller, agent, action)?));
        let permits: Vec<_> = agent.actions().filter_map(permit).collect();
        (!permits.is_empty()).then_some(AllowedCalls { name: &group.name, caller, agent, permits })
    };
    chains.iter().filter_map(through).collect()
}
