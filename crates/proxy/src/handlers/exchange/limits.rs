//! Rate limits and quotas. The store is asked once for each call.

use std::time::Duration;

use gate_policy::{Action, Agent, Buckets, Caller, Per};
use gate_protocol::{Call, Reason, Refusal, Version};
use gate_state::{Admission, Admitted, Bucket, Denied, Key, LimitKind, Quota, Slot, SlotRequest};
use smallvec::SmallVec;

use super::Exchange;
use super::permit::action;
use crate::auth;
use crate::net::budget::Lease;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::Ids;

/// Waiting does not give a task more turns, so a client that retries should do so seldom.
const RETRY_WHEN_FUTILE: Duration = Duration::from_secs(60);

impl Exchange {
    /// Takes all that an allowed call needs before it is forwarded.
    pub(super) async fn admit(
        &mut self,
        access: &AgentClient,
        call: &Call<'_>,
        ids: &mut Ids,
        lease: &mut Lease,
    ) -> Result<Slot, Refusal> {
        let (policy, sends) = (&access.snapshot.policy, call.method().sends());
        let limits = &policy.limits;
        lease.enter(limits, &access.agent.name)?;
        if call.method().streams() {
            lease.stream(limits)?;
        }
        ids.sent_to = sends;
        let task = ids.shown.task.as_ref().filter(|_| sends);
        let may_start_task = sends && (task.is_none() || call.dialect().version == Version::V0_1);
        let binding = call.dialect().binding;
        let home = match ids.is_homeless() {
            // A 0.1 task never leaves the replica that is stored for it.
            true if task.is_some() => Some(access.upstream.pick_connected(ids.placement(), binding).await?),
            true => Some(access.upstream.pick(ids.placement(), binding)?),
            false => None,
        };
        let home = home.map(|replica| ids.specimen(access.sealer(), replica.tag()));
        let aliases = ids.aliases(home.as_deref());
        let admission = Admission {
            slot: sends.then(|| SlotRequest {
                principal: access.principal_key,
                task: task.map(|task| (ids.owner_key, task.agent.as_str())),
                may_start: may_start_task,
                max_running: limits.running_tasks,
                max_paused: limits.paused_tasks,
            }),
            turn: task.map(|task| Quota {
                key: Key::of(&[&ids.owner_key.0, task.agent.as_bytes()]),
                // The send that started the task was its first turn, and was not counted.
                limit: limits.turns_per_task.saturating_sub(usize::from(!may_start_task)),
            }),
            aliases: &aliases,
            ..Admission::default()
        };
        let buckets = policy.buckets(&access.caller, Some(&access.agent), Some(action(call)));
        let admitted = self.ask_store(&buckets, admission).await?;
        drop(aliases);
        ids.adopt(admitted.aliases);
        Ok(admitted.slot)
    }

    /// Counts a call that the gateway answers itself.
    pub(super) async fn count(
        &mut self,
        caller: &Caller,
        agent: Option<&Agent>,
        action: Option<Action<'_>>,
    ) -> Result<(), Refusal> {
        let snapshot = self.snapshot.clone();
        self.ask_store(&snapshot.policy.buckets(caller, agent, action), Admission::default()).await.map(drop)
    }

    /// Counts a refused call, if that has not happened yet. An agent's shared bucket is left alone,
    /// or a caller with no access could empty it for everyone.
    pub(super) async fn count_refused(&mut self) -> Result<(), Refusal> {
        let snapshot = self.snapshot.clone();
        let action = self
            .form
            .method
            .and_then(|method| method.operation())
            .or(self.record.operation)
            .map(Action::Operation);
        let mut buckets = match &self.caller {
            _ if self.counted => return Ok(()),
            Some(caller) => snapshot.policy.buckets(caller, self.agent.as_deref(), action),
            None => snapshot.policy.stranger_bucket(&self.proven).into_iter().collect(),
        };
        buckets.retain(|bucket| bucket.per != Per::Agent);
        if buckets.is_empty() {
            return Ok(());
        }
        self.ask_store(&buckets, Admission::default()).await.map(drop)
    }

    async fn ask_store(
        &mut self,
        buckets: &Buckets<'_>,
        admission: Admission<'_>,
    ) -> Result<Admitted, Refusal> {
        let stored: SmallVec<[Bucket; 4]> = buckets.iter().map(stored_form).collect();
        let name = |index: usize| buckets.get(index).map_or("", |bucket| bucket.name);
        self.counted = true;
        match self.snapshot.store.admit(Admission { buckets: &stored, once: self.once, ..admission }).await {
            Ok(admitted) => {
                self.record.observed.extend(
                    admitted.observed.iter().map(|index| format!("rate limit {} is exceeded", name(*index))),
                );
                Ok(admitted)
            }
            Err(Denied { kind, retry_after }) => Err(match kind {
                LimitKind::Bucket(index) => Reason::RateLimited
                    .because(format!("rate limit {}", name(index)))
                    .retry_after(retry_after),
                LimitKind::Slot => {
                    Reason::OverQuota.because("too many running tasks").retry_after(retry_after)
                }
                LimitKind::Paused => {
                    Reason::OverQuota.because("too many paused tasks").retry_after(retry_after)
                }
                LimitKind::Turn => {
                    Reason::OverQuota.because("the task has had all its turns").retry_after(RETRY_WHEN_FUTILE)
                }
                LimitKind::Replay => auth::replayed(),
                LimitKind::Unavailable => Reason::Unavailable
                    .because("a DPoP proof cannot be checked for replay")
                    .retry_after(retry_after),
            }),
        }
    }
}

fn stored_form(bucket: &gate_policy::Bucket<'_>) -> Bucket {
    Bucket {
        key: Key(bucket.key),
        count: bucket.rate.count.into(),
        period: bucket.rate.period,
        burst: bucket.burst.into(),
        observe: bucket.observe,
    }
}
