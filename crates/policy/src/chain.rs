//! The limits on calls that an agent makes for a user.

use std::time::Duration;

use gate_protocol::{Operation, Reason, Refusal};

use crate::{Action, Agent, Caller, Credential, Policy};

/// Waiting does not end a loop, so a client that retries should do so seldom.
const RETRY_AFTER_LOOP: Duration = Duration::from_secs(60);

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
