//! Asks the policy whether a call is allowed, and the agent's card whether it is possible.

use std::sync::Arc;

use gate_policy::{Action, Agent, Arrival, Caller, Circumstances, Denial, Permit, Policy};
use gate_protocol::{Call, Dialect, Method, Operation, Reason, Refusal};

use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::{Ids, Reach};
use crate::telemetry::Record;

pub(crate) fn no_such_agent() -> Refusal {
    Reason::Forbidden.because("no such agent")
}

/// Whether the caller may do anything with `agent`, and so may learn that it exists.
pub(crate) fn may_know(policy: &Policy, caller: &Caller, agent: &Agent) -> bool {
    agent.actions().any(|action| policy.could_allow(caller, agent, action).is_ok())
}

/// What a rule must allow for this call.
pub(super) fn action_of<'c>(call: &'c Call<'_>) -> Action<'c> {
    let extension = || Action::Extension(call.extension().unwrap_or_default());
    call.method().operation().map_or_else(extension, Action::Operation)
}

/// The rules' answer to a call, and what is needed to ask them again.
pub(super) struct Authorization {
    pub(super) permit: Permit,
    arrival: Arrival,
    /// The revision of the call that a condition read, if one did.
    judged: Option<usize>,
}

impl Authorization {
    /// Asks about the call, and about the webhook that it may carry.
    pub(super) fn ask(
        policy: &Policy,
        caller: &Caller,
        agent: &Agent,
        call: &Call<'_>,
        arrival: Arrival,
        record: &mut Record,
    ) -> Result<Self, Denial> {
        let circumstances = arrival.with(Some(call));
        let mut ask = |asked| action(policy, caller, agent, asked, circumstances, record);
        let carries_webhook = call.method().sends() && call.webhook().is_some();
        let webhook_read_message = carries_webhook && ask(Operation::Push.into())?.read_message();
        let permit = ask(action_of(call))?;
        let judged = (webhook_read_message || permit.read_message()).then(|| call.revision());
        Ok(Self { permit, arrival, judged })
    }

    /// Asks again if the message has changed since a condition read it, since that must hold for what is sent.
    pub(super) fn renew(
        &mut self,
        client: &AgentClient,
        call: &Call<'_>,
        ids: &Ids,
        record: &mut Record,
    ) -> Result<(), Refusal> {
        if self.judged.is_none_or(|revision| revision == call.revision()) {
            return Ok(());
        }
        *self = Self::ask(&client.snapshot.policy, &client.caller, &client.agent, call, self.arrival, record)
            .map_err(|denial| denial.of_changed_message().refusal)?;
        if ids.reach == Reach::Foreign && !self.permit.any_task() {
            return Err(Reason::Forbidden.because("no rule lets the changed message name another's task"));
        }
        Ok(())
    }
}

/// Authorizes one action, and records the rule that decided.
pub(super) fn action(
    policy: &Policy,
    caller: &Caller,
    agent: &Agent,
    action: Action<'_>,
    circumstances: Circumstances<'_>,
    record: &mut Record,
) -> Result<Permit, Denial> {
    let permit = policy.authorize(caller, agent, action, circumstances);
    let permit = permit.inspect_err(|denial| record.rule.clone_from(&denial.rule))?;
    record.rule = Some(Arc::clone(permit.rule()));
    record.note_observed(permit.observed().map(|rule| format!("rule {rule} denies it")));
    Ok(permit)
}

/// Refuses a version, tenant or capability that the agent or its policy lacks, and gives the dialect to call the agent in.
pub(super) fn support(client: &AgentClient, call: &Call<'_>) -> Result<Dialect, Refusal> {
    let (agent, card, endpoint) = (&client.agent, &client.card, client.card.route(call.dialect())?);
    if call
        .tenant()
        .is_some_and(|tenant| tenant != &*agent.name && Some(tenant) != endpoint.tenant.as_deref())
    {
        return Err(Reason::Forbidden.because("the call names a tenant that is not this mount's"));
    }
    if call.method().streams() && !card.streaming {
        return Err(Reason::Unsupported.because("the agent does not stream"));
    }
    if call.method() == Method::ExtendedCard && !card.extended {
        return Err(Reason::Unsupported.because("the agent has no extended card"));
    }
    if call.concerns_webhooks() && (!card.push || agent.webhooks.is_empty()) {
        return Err(Reason::PushUnsupported.because("the agent's card or its policy has no webhooks"));
    }
    Ok(endpoint.dialect)
}
