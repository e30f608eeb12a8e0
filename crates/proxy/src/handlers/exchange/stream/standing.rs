//! Whether an open stream may go on.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gate_protocol::{Method, Operation, Reason, Refusal};
use tokio::time::Instant;

use super::Relay;
use crate::gateway::Lifecycle;
use crate::gateway::snapshot::Snapshot;
use crate::handlers::exchange::head::no_such_agent;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::Reach;

impl Relay {
    /// Ends a stream whose credential has expired, or whose permission a reload has withdrawn.
    pub(super) async fn check_standing(&mut self) -> Result<(), Refusal> {
        let now = SystemTime::now();
        if self.deadline().is_some_and(|deadline| deadline <= now) {
            return Err(Reason::Unauthenticated.because("the credential expired during the stream"));
        }
        if *self.lifecycle.borrow_and_update() == Lifecycle::Stopped {
            return Err(Reason::Overloaded.because("the gateway is stopping"));
        }
        let snapshot = self.gateway.snapshot();
        let reloaded = !Arc::ptr_eq(&snapshot, &self.access().snapshot);
        if reloaded || self.until_recheck().is_some_and(|wait| wait.is_zero()) {
            let AgentClient { caller, headers, .. } = &self.opened.inspector.access;
            snapshot.authenticator.recheck(caller, headers, now).await?;
            self.rechecked = Instant::now();
        }
        if reloaded { self.adopt(snapshot) } else { Ok(()) }
    }

    /// When the caller's credential stops serving for this stream.
    pub(super) fn deadline(&self) -> Option<SystemTime> {
        let operation = self.opened.inspector.form.method.and_then(Method::operation);
        self.access().caller.stream_deadline(&self.access().agent, operation.unwrap_or(Operation::Subscribe))
    }

    /// The time until the issuer must be asked again whether the token still stands.
    pub(super) fn until_recheck(&self) -> Option<Duration> {
        let period = self.access().snapshot.authenticator.recheck_period(&self.access().caller)?;
        Some(period.saturating_sub(self.rechecked.elapsed()))
    }

    fn adopt(&mut self, snapshot: Arc<Snapshot>) -> Result<(), Refusal> {
        let inspector = &mut self.opened.inspector;
        let (old, policy) = (&inspector.access, &snapshot.policy);
        let caller = policy.reidentify(&old.caller)?;
        let agent = policy.agent(&old.agent.name).ok_or_else(no_such_agent)?;
        let operation = inspector.form.method.and_then(Method::operation).ok_or_else(no_such_agent)?;
        let permit = policy.authorize(&caller, agent, operation.into()).map_err(|denial| denial.refusal)?;
        if operation == Operation::Send {
            permit.check_skill(old.skill.as_deref())?;
        }
        let still_reaches = match inspector.ids.reach {
            Reach::Own => caller.owners(agent).any(|owner| owner == inspector.ids.owner),
            Reach::Foreign => permit.any_task(),
            Reach::LeftToAgent => true,
        };
        if !still_reaches {
            return Err(Reason::Forbidden.because("the task is no longer this caller's to follow"));
        }
        // The rest of the stream meets the new contracts. The card stays: the stream is already open.
        let (agent, upstream) = (Arc::clone(agent), Arc::clone(snapshot.upstreams.of(agent)?));
        inspector.access = AgentClient { snapshot, agent, upstream, caller, ..old.clone() };
        inspector.report(&mut self.record);
        Ok(())
    }
}
