//! Whether a stream may go on after a reload.

use std::sync::Arc;

use gate_protocol::{Method, Operation, Reason, Refusal};

use super::agent_client::AgentClient;
use super::ids::{Ids, Reach};
use crate::gateway::snapshot::Snapshot;

/// Authorizes an open stream under a new policy, and gives the client that it goes on with.
pub(super) fn reauthorize(
    old: &AgentClient,
    ids: &Ids,
    method: Option<Method>,
    snapshot: Arc<Snapshot>,
) -> Result<AgentClient, Refusal> {
    let policy = &snapshot.policy;
    let caller = gate_policy::reidentify(policy, &old.caller)?;
    let (agent, operation) = policy
        .agent(&old.agent.name)
        .zip(method.and_then(Method::operation))
        .ok_or_else(|| Reason::Forbidden.because("no such agent"))?;
    let permit = policy.could_allow(&caller, agent, operation.into()).map_err(|denial| denial.refusal)?;
    if operation == Operation::Send {
        permit.check_skill(old.skill())?;
    }
    let still_reaches = match ids.reach {
        Reach::Own => caller.owners(agent).any(|owner| owner == ids.owner),
        Reach::Foreign => permit.any_task(),
        Reach::LeftToAgent => true,
    };
    if !still_reaches {
        return Err(Reason::Forbidden.because("the task is no longer this caller's to follow"));
    }
    let agent = Arc::clone(agent);
    old.under(snapshot, agent, caller)
}
