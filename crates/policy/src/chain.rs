//! Calls that an agent makes for a user, and the parties to them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gate_identity::Principal;
use gate_protocol::{Operation, Reason, Refusal};

use crate::directory::Group;
use crate::identify::suppose;
use crate::scope::Selection;
use crate::{Action, Agent, Caller, Credential, Delegation, Policy};

/// Waiting does not end a loop, so a client that retries should do so seldom.
const RETRY_AFTER_LOOP: Duration = Duration::from_secs(60);

/// Who is behind a delegated call.
#[derive(Debug)]
pub(crate) struct Chain {
    /// Whoever made the first call.
    pub(crate) user: Caller,
    /// In order. The last is the one that is calling now.
    pub(crate) hops: Vec<Hop>,
    /// What the last agent's token said. A chain that is only supposed has none, and never expires.
    pub(crate) delegation: Option<Delegation>,
    pub(crate) expires: Option<SystemTime>,
}

/// One agent that a call came through.
#[derive(Clone, Debug)]
pub(crate) struct Hop {
    pub(crate) agent: Arc<Agent>,
    /// The agent as it called out, in its own right.
    pub(crate) actor: Caller,
    /// The actor for the chain's user.
    pub(crate) principal: Principal,
}

impl Hop {
    pub(crate) fn new(agent: &Arc<Agent>, actor: Caller, user: &Caller) -> Self {
        let principal = actor.principal().on_behalf_of(user.principal().as_str());
        Self { agent: Arc::clone(agent), actor, principal }
    }
}

/// One of those whose restrictions apply to a call: its user, or an agent that it came through.
#[derive(Clone, Copy)]
pub(crate) struct Party<'c> {
    pub(crate) principal: &'c Principal,
    pub(crate) groups: &'c [Arc<Group>],
}

impl Party<'_> {
    pub(crate) fn is_in(self, callers: &Selection) -> bool {
        self.groups.iter().any(|group| callers.contains(group.index))
    }
}

/// `user`'s call as it would come through these agents, for tests and explanations. Each agent
/// is taken to be in every caller that names it.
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

/// Refuses a delegated call that no rule can make safe.
pub(crate) fn check_chain(
    policy: &Policy,
    caller: &Caller,
    agent: &Agent,
    action: Action<'_>,
) -> Result<(), Refusal> {
    if !caller.is_delegated() {
        return Ok(());
    }
    // The only credential at hand is the acting agent's, so every user would get that agent's rights.
    if matches!(agent.credential, Credential::Caller | Credential::Exchange(..)) {
        return Err(Reason::Forbidden
            .because("the agent needs the user's own credential, which a delegated call does not have"));
    }
    let depth = policy.limits.chain_depth;
    if action == Operation::Send.into() && caller.via().len() > depth {
        let refusal = Reason::Loop.because(format!("the call has come through more than {depth} agents"));
        return Err(refusal.by("limits.chain_depth").retry_after(RETRY_AFTER_LOOP));
    }
    Ok(())
}
