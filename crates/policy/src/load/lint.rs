//! Warns of what is valid but has no effect.

use gate_protocol::Operation;

use super::defined::Defined;
use super::keys::rule;
use super::reader::Report;
use super::yaml::Node;
use crate::grid::delegating;
use crate::rules::Rule;
use crate::scope::{ScopedEntry, Selection};
use crate::suppose::{suppose, suppose_via};
use crate::{Action, Caller, Policy};

/// A rule that is denied on this many agents is assumed to apply on some other, to keep loading linear.
const MAX_AGENTS: usize = 32;
/// The skills of a rule are tried for this many of its callers, on as many of its agents.
const MAX_TRIED: usize = 8;

pub(super) fn warn(defined: &Defined, policy: &Policy, rule_sections: &[&Node]) {
    let reader = defined.reader;
    let callers = defined.callers.list.len();
    let mut idle_callers: Vec<_> = (0..callers).collect();
    let mut has_access = vec![false; callers];
    let mut reached = vec![false; policy.agents.len()];
    let mut all_reached = false;
    for (entry, section) in policy
        .rules
        .entries
        .iter()
        .zip(rule_sections)
        .filter(|(_, section)| section.get(rule::ALLOW).is_some())
    {
        let name = &entry.item.name;
        if !entry.callers.indices(callers).any(|caller| gives_access(policy, entry, caller)) {
            let is_plain = entry.item.when.is_none() && entry.item.via.is_none();
            let why = if is_plain {
                "all that it allows is denied"
            } else {
                "no call meets it without being denied"
            };
            Report::warning(section.at, format!("rule `{name}` can never apply: {why}")).to(reader);
            continue;
        }
        let mut agents =
            entry.agents.indices(policy.agents.len()).filter_map(|index| policy.agents.get(index));
        if entry.item.allow.operations.contains(&Operation::Push)
            && agents.all(|agent| agent.webhooks.is_empty())
        {
            Report::warning(
                section.at,
                format!("rule `{name}` allows `push`, but none of its agents has `webhooks.allow`"),
            )
            .to(reader);
        }
        if let Some(key) = overridden_key(policy, entry) {
            Report::warning(section.at, format!("`{key}` of rule `{name}` is undone by a broader rule"))
                .help("grants add up, so every rule that allows the same call needs it")
                .to(reader);
        }
        let candidates = match &entry.callers {
            Selection::All => {
                idle_callers.retain(|caller| has_access.get(*caller) == Some(&false));
                &idle_callers
            }
            Selection::Only(listed) => listed,
        };
        for caller in candidates {
            if let Some(flag) = has_access.get_mut(*caller).filter(|flag| !**flag) {
                *flag = gives_access(policy, entry, *caller);
            }
        }
        match &entry.agents {
            Selection::All => all_reached = true,
            Selection::Only(listed) => mark(&mut reached, listed.iter().copied()),
        }
    }

    // A caller that exists to be denied is meant to have no access.
    let named = |allowing: bool| {
        let entries =
            policy.rules.entries.iter().filter(move |entry| entry.item.allow.is_empty() != allowing);
        entries
            .filter(|entry| entry.callers != Selection::All)
            .flat_map(|entry| entry.callers.indices(callers))
    };
    let mut allowed = vec![false; callers];
    mark(&mut allowed, named(true));
    mark(&mut has_access, named(false).filter(|caller| allowed.get(*caller) == Some(&false)));
    // An agent that only acts for users needs no access of its own.
    mark(
        &mut has_access,
        policy.directory.groups.iter().filter_map(|group| group.agent.and(Some(group.index))),
    );

    let mut used = vec![false; policy.issuers.len()];
    mark(&mut used, policy.directory.groups.iter().filter_map(|group| Some(group.jwt.as_ref()?.issuer)));
    let reached = if all_reached { Vec::new() } else { reached };
    for (names, flags, kind, problem) in [
        (defined.callers, has_access, "caller", "has no access: no rule lets it do anything"),
        (defined.agent_names, reached, "agent", "is out of reach: no rule lets anyone call it"),
        (defined.issuers, used, "issuer", "is not used by any caller"),
    ] {
        for (definition, _) in names.list.iter().zip(flags).filter(|(_, flag)| !flag) {
            Report::warning(definition.key.at, format!("{kind} `{}` {problem}", definition.name)).to(reader);
        }
    }
}

fn mark(flags: &mut [bool], indices: impl Iterator<Item = usize>) {
    for index in indices {
        if let Some(flag) = flags.get_mut(index) {
            *flag = true;
        }
    }
}

/// Whether something that `entry` allows this caller survives the rules that deny.
fn gives_access(policy: &Policy, entry: &ScopedEntry<Rule>, caller: usize) -> bool {
    let Some(caller) = alone(policy, entry, caller) else { return false };
    let agents = entry.agents.indices(policy.agents.len()).filter_map(|index| policy.agents.get(index));
    agents.enumerate().any(|(tried, agent)| {
        let allowed = |action: Action| {
            entry.item.allow.grants(action) && policy.could_allow_member(&caller, agent, action).is_some()
        };
        tried >= MAX_AGENTS || agent.actions().any(allowed)
    })
}

/// The key by which `entry` limits skills, if another rule lifts that limit.
fn overridden_key(policy: &Policy, entry: &ScopedEntry<Rule>) -> Option<&'static str> {
    let Rule { allow, grant, .. } = &entry.item;
    grant.show_skills.as_ref()?;
    // A broader rule that has a condition leaves the limit in force for other calls.
    let is_sure = |caller: &Caller, agent: usize| {
        policy
            .rules
            .matching(caller.indices(), Some(agent))
            .all(|other| other.item.when.is_none() || std::ptr::eq(other, entry))
    };
    let on_agent = |caller: &Caller, agent: usize| {
        let agent = policy.agents.get(agent).filter(|_| is_sure(caller, agent))?;
        let operations = [Operation::Card, Operation::ExtendedCard, Operation::Send].into_iter();
        operations.filter(|operation| allow.grants((*operation).into())).find_map(|operation| {
            let permit = policy.could_allow_member(caller, agent, operation.into())?;
            let unasked = operation == Operation::Send && grant.require_skill && !permit.require_skill();
            permit.show_skills().is_none().then_some("show_skills").or(unasked.then_some("require_skill"))
        })
    };
    let mut keys = entry.callers.indices(policy.directory.groups.len()).take(MAX_TRIED).map(|caller| {
        let caller = alone(policy, entry, caller)?;
        entry.agents.indices(policy.agents.len()).take(MAX_TRIED).find_map(|agent| on_agent(&caller, agent))
    });
    match entry.callers {
        // A rule for everyone is a floor, above which some callers are meant to rise.
        Selection::All => keys.reduce(Option::and).flatten(),
        Selection::Only(_) => keys.find_map(|key| key),
    }
}

/// A principal that is in this caller and no other, as it calls through the first agent that `entry` asks for.
fn alone(policy: &Policy, entry: &ScopedEntry<Rule>, caller: usize) -> Option<Caller> {
    let user = suppose(policy.directory.groups.get(caller).into_iter().cloned().collect())?;
    match &entry.item.via {
        Some(via) => suppose_via(policy, user, delegating(policy, via).get(..1)?).ok(),
        None => Some(user),
    }
}
