//! Asks the policy whether a call is allowed.

use std::sync::Arc;

use gate_policy::{Action, Agent, Caller, Permit};
use gate_protocol::{Binding, Call, Operation, Reason, Refusal, Version};

use super::Exchange;
use super::head::{guess_form, no_such_agent};
use crate::net::budget::Lease;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::Ids;

/// What a rule must allow for this call.
pub(super) fn action<'c>(call: &'c Call<'_>) -> Action<'c> {
    call.method()
        .operation()
        .map_or_else(|| Action::Extension(call.extension().unwrap_or_default()), Action::Operation)
}

impl Exchange {
    pub(super) fn authorize(
        &mut self,
        caller: &Caller,
        agent: &Agent,
        call: &Call<'_>,
    ) -> Result<Permit, Refusal> {
        let name = call.method().rpc_name(call.dialect().version).map(Into::into);
        self.record.method = name.or_else(|| call.extension().map(|name| name.to_owned().into()));
        self.record.dialect = Some(call.dialect());
        self.record.task = call.task().map(str::to_owned);
        if call.method().sends() && call.webhook().is_some() {
            let pushing = self.permit(caller, agent, Operation::Push.into());
            self.record.operation = Some(Operation::Send);
            pushing?;
        }
        self.permit(caller, agent, action(call))
    }

    pub(super) fn permit(
        &mut self,
        caller: &Caller,
        agent: &Agent,
        action: Action<'_>,
    ) -> Result<Permit, Refusal> {
        if let Action::Operation(operation) = action {
            self.record.operation = Some(operation);
        }
        match self.snapshot.policy.authorize(caller, agent, action) {
            Ok(permit) => {
                self.record.rule = Some(Arc::clone(permit.rule()));
                self.record.observed.extend(permit.observed().map(|rule| format!("rule {rule} denies it")));
                Ok(permit)
            }
            Err(denial) => {
                self.record.rule = denial.rule;
                Err(denial.refusal)
            }
        }
    }

    /// Whether a send continues a task, so that `follow_up` judges it.
    pub(super) async fn continues(
        &self,
        access: &AgentClient,
        call: &Call<'_>,
        ids: &Ids,
        lease: &mut Lease,
    ) -> Result<bool, Refusal> {
        let Some(task) = ids.shown.task.as_ref().filter(|_| call.method().sends()) else { return Ok(false) };
        if call.dialect().version != Version::V0_1 || access.agent.contracts.follow_up.is_none() {
            return Ok(true);
        }
        // Every 0.1 send names a task, and only the agent knows whether it exists.
        let access = AgentClient { headers: self.head.headers.clone(), ..access.clone() };
        let found = Box::pin(access.fetch_task(call.dialect(), &task.agent, ids.placement(), lease)).await?;
        Ok(found.is_some())
    }

    /// Whether the caller may do anything with `agent`, and so may learn that it exists.
    pub(super) fn may_know(&self, agent: &Agent) -> bool {
        let may = |caller, action| self.snapshot.policy.authorize(caller, agent, action).is_ok();
        self.caller.as_ref().is_some_and(|caller| agent.actions().any(|action| may(caller, action)))
    }

    /// To a caller that may do nothing with an agent, any refusal looks as it does with no agent.
    pub(super) fn conceal_agent(&mut self, refusal: Refusal) -> Refusal {
        if self.caller.is_none() || self.agent.as_deref().is_some_and(|agent| self.may_know(agent)) {
            return refusal;
        }
        let binding = self.form.dialect.binding;
        if binding == Binding::Rest {
            self.form = guess_form(&self.head);
        }
        let says_nothing_of_it = match refusal.reason {
            Reason::Forbidden | Reason::BadHttp => true,
            // These are met before the agent is looked at, and only JSON-RPC gets that far without one.
            Reason::TooLarge | Reason::RequestTimeout | Reason::Overloaded if binding == Binding::JsonRpc => {
                true
            }
            // gRPC names its agent in the message, so a malformed one has not named any.
            _ if binding == Binding::Grpc => self.agent.is_none(),
            // Discovery is counted with no agent, and a slot is taken before there is one.
            _ => self.counted || refusal.reason == Reason::OverQuota,
        };
        match &self.agent {
            _ if says_nothing_of_it => refusal,
            Some(_) => Reason::Forbidden.because("no rule allows this caller anything on the agent"),
            None => no_such_agent(),
        }
    }
}
