//! Callers that have shown no credential, for a policy's tests, warnings and explanations.

use std::sync::Arc;

use crate::caller::{Chain, Groups, Hop};
use crate::{Agent, Caller, Policy};

/// Someone who is in exactly these callers.
pub(crate) fn suppose(mut groups: Groups) -> Option<Caller> {
    groups.sort_by_key(|group| group.index);
    groups.dedup_by_key(|group| group.index);
    Some(Caller::assumed(groups.first()?.key_principal.clone(), groups))
}

/// `user`'s call as it would come through these agents. Each agent is taken to be in every caller that names it.
pub(crate) fn suppose_via(policy: &Policy, user: Caller, via: &[Arc<Agent>]) -> Result<Caller, String> {
    let hop = |agent: &Arc<Agent>| {
        let groups = policy.directory.groups.iter().filter(|group| group.agent == Some(agent.index));
        let actor = suppose(groups.cloned().collect());
        let actor = actor.ok_or_else(|| format!("no caller has `agent: {}`", agent.name))?;
        Ok(Hop::new(agent, actor, &user))
    };
    let hops = via.iter().map(hop).collect::<Result<_, String>>()?;
    Ok(Caller::of_chain(Chain { user, hops, delegation: None, expires: None }))
}
