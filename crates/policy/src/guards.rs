//! Which guards read a call.

use gate_content::guard::{Direction, FindCounts, Guards};

use crate::scope::Selection;
use crate::{Agent, Caller, GuardEntry, Policy};

/// Every guard, whomever it applies to.
pub fn all_guards(policy: &Policy) -> impl Iterator<Item = &GuardEntry> {
    policy.guards.entries.iter().map(|entry| &entry.item)
}

/// The guards that read what travels in `direction` between `caller` and `agent`, in the order of the file.
pub fn guards_for<'p>(
    policy: &'p Policy,
    caller: &Caller,
    agent: &Agent,
    direction: Direction,
) -> impl Iterator<Item = &'p GuardEntry> {
    // A policy with no guards pays for no look-up.
    let scoped = (!policy.guards.entries.is_empty())
        .then(|| policy.guards.matching(caller.party_indices(), Some(agent.index)));
    let entries = scoped.into_iter().flatten().map(|entry| &entry.item);
    entries.filter(move |entry| {
        entry.direction.is_none_or(|only| only == direction) && !caller.is_excepted(&entry.except)
    })
}

/// Those of [`guards_for`] that have detectors, ready to read one call.
pub fn built_in_guards(policy: &Policy, caller: &Caller, agent: &Agent, direction: Direction) -> Guards {
    Guards::new(guards_for(policy, caller, agent, direction).map(|entry| &entry.guard), direction)
}

/// The built-in guards that read `agent`'s replies whoever calls it.
pub(crate) fn guards_for_anyone(policy: &Policy, agent: &Agent) -> Guards {
    let entries = policy.guards.matching(std::iter::empty(), Some(agent.index)).map(|entry| &entry.item);
    let entries = entries
        .filter(|it| it.direction != Some(Direction::Request) && it.except == Selection::Only(Vec::new()));
    Guards::new(entries.map(|entry| &entry.guard), Direction::Reply)
}

/// A line for each guard on a call, and one for each kind that is among the `finds`.
pub(crate) fn guard_lines(
    policy: &Policy,
    caller: &Caller,
    agent: &Agent,
    finds: &FindCounts,
) -> Vec<String> {
    let on_requests = guards_for(policy, caller, agent, Direction::Request);
    let only_on_replies =
        guards_for(policy, caller, agent, Direction::Reply).filter(|entry| entry.direction.is_some());
    let finds = finds
        .iter()
        .map(|(guard, kind, count)| format!("{} finds {count} `{kind}` in this message", guard.name));
    on_requests.chain(only_on_replies).map(GuardEntry::describe).chain(finds).collect()
}
