//! Warns of agents that may send to each other in a circle in their own right.
//!
//! The limits on chains stop a loop only if every agent in it passes its delegation token on.

use std::collections::{BTreeMap, VecDeque};

use gate_protocol::Operation;

use super::defined::Defined;
use super::keys::caller;
use super::reader::Report;
use crate::Policy;
use crate::suppose::suppose;

/// For each agent, by its place: the agents that it may send to, each with the caller that lets it.
type Sends = BTreeMap<usize, BTreeMap<usize, usize>>;

pub(super) fn warn(defined: &Defined, policy: &Policy) {
    let mut sends = direct_sends(policy);
    for start in Vec::from_iter(sends.keys().copied()) {
        let Some((caller, cycle)) = shortest_cycle(&sends, start) else { continue };
        let key = defined.callers.list.get(caller).and_then(|definition| definition.body.get(caller::AGENT));
        let names = cycle.iter().filter_map(|agent| Some(&*policy.agents.get(*agent)?.name));
        let path = Vec::from_iter(names).join(" -> ");
        if let Some(key) = key {
            Report::warning(key.at, format!("agents may call each other in a cycle: {path}"))
                .help("a loop is stopped only while each passes `X-Gate-Delegation` on; allow these sends with `via` instead")
                .to(defined.reader);
        }
        // One warning for an agent is enough.
        sends.retain(|agent, _| !cycle.contains(agent));
    }
}

fn direct_sends(policy: &Policy) -> Sends {
    let mut sends = Sends::new();
    let delegating = Vec::from_iter(policy.agents.iter().filter(|agent| agent.delegates));
    for group in &policy.directory.groups {
        let Some(from) = group.agent else { continue };
        let Some(caller) = suppose([group].into_iter().cloned().collect()) else { continue };
        let allowed = delegating
            .iter()
            .filter(|to| policy.could_allow_member(&caller, to, Operation::Send.into()).is_some());
        sends.entry(from).or_default().extend(allowed.map(|to| (to.index, group.index)));
    }
    sends
}

/// The agents from `start` round to `start`, and the caller that makes the first send.
fn shortest_cycle(sends: &Sends, start: usize) -> Option<(usize, Vec<usize>)> {
    let (mut reached_from, mut queue) = (BTreeMap::new(), VecDeque::from([start]));
    while !reached_from.contains_key(&start) {
        let from = queue.pop_front()?;
        for to in sends.get(&from).into_iter().flat_map(BTreeMap::keys) {
            reached_from.entry(*to).or_insert_with(|| {
                queue.push_back(*to);
                from
            });
        }
    }
    let before = |agent: &usize| reached_from.get(agent).copied().filter(|before| *before != start);
    let mut cycle = Vec::from_iter(std::iter::successors(Some(start), before).chain([start]));
    cycle.reverse();
    Some((*sends.get(&start)?.get(cycle.get(1)?)?, cycle))
}
