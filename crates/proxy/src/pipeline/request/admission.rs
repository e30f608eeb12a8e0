//! Slots, rate limits and quotas. The store is asked once for each request.

use std::time::{Duration, SystemTime};

use gate_identity::{Proven, ReplayMark};
use gate_policy::{Action, Agent, Buckets, Caller, Delegation, Per};
use gate_protocol::{Binding, Call, Operation, Reason, Refusal};
use gate_state::{Admission, Bucket, Denied, Grant, Key, LimitKind, Quota, ReplayGuard, Slot, SlotRequest};
use smallvec::SmallVec;

use super::authorize::action_of;
use crate::auth;
use crate::gateway::snapshot::Snapshot;
use crate::net::budget::{Lease, SlotKind};
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::Ids;
use crate::telemetry::Record;

/// The quotas on a task's turns and a chain's sends never refill, so a client should retry seldom.
const RETRY_WHEN_FUTILE: Duration = Duration::from_secs(60);
/// A chain's count outlasts the chain by this much, since replicas' clocks differ.
const CHAIN_COUNT_GRACE: Duration = Duration::from_secs(60);

/// Takes all that an allowed call needs before it is forwarded in `binding`.
pub(super) async fn admit(
    client: &AgentClient,
    call: &Call<'_>,
    binding: Binding,
    ids: &mut Ids,
    rates: &mut RateCheck,
    lease: &mut Lease,
    record: &mut Record,
) -> Result<Slot, Refusal> {
    let (limits, sends) = (client.limits(), call.method().sends());
    lease.enter(
        limits,
        &client.agent.name,
        if call.method().streams() { SlotKind::Stream } else { SlotKind::Call },
    )?;
    let task = ids.task().filter(|_| sends);
    let may_start = task.is_none() || call.caller_names_task();
    let replica = match ids.needs_replica() {
        // A task that its caller named never leaves the replica that is stored for it.
        true if task.is_some() => Some(client.upstream.pick_connected(ids.placement(), binding).await?),
        true => Some(client.upstream.pick(ids.placement(), binding)?),
        false => None,
    };
    let replica = replica.map(|replica| replica.tag()).or(ids.replica_of_named_task());
    let affinity = replica.map(|replica| ids.affinity_token(client.sealer(), replica));
    let aliases = ids.aliases(affinity.as_deref());
    let admission = Admission {
        slot: sends.then(|| SlotRequest {
            principal: client.principal_key,
            task: task.map(|task| (ids.owner_key, task)),
            may_start,
            max_running: limits.running_tasks,
            max_paused: limits.paused_tasks,
        }),
        turn: task.map(|task| Quota {
            key: Key::of(&[&ids.owner_key.0, task.as_bytes()]),
            // The send that started the task was its first turn, and was not counted.
            limit: limits.turns_per_task.saturating_sub(usize::from(!may_start)),
        }),
        chain: client
            .caller
            .delegation()
            .filter(|_| sends)
            .map(|chain| chain_quota(chain, limits.chain_sends)),
        aliases: &aliases,
        ..Admission::default()
    };
    let buckets = gate_policy::rate_buckets(
        &client.snapshot.policy,
        &client.caller,
        Some(&client.agent),
        Some(action_of(call)),
    );
    let admitted = rates.ask(&client.snapshot, &buckets, admission, record).await?;
    drop(aliases);
    ids.adopt(admitted.aliases);
    Ok(admitted.slot)
}

fn chain_quota(chain: &Delegation, limit: usize) -> (Quota, Duration) {
    let left = chain.expires.duration_since(SystemTime::now()).unwrap_or_default();
    (Quota { key: Key::of(&[&chain.chain_id.to_le_bytes()]), limit }, left + CHAIN_COUNT_GRACE)
}

/// Counts one request against its rate limits: once, whether it is allowed or refused.
pub struct RateCheck {
    /// The request's DPoP proof, which the store must not have seen.
    replay: Option<ReplayGuard>,
    counted: bool,
}

impl RateCheck {
    pub(crate) fn new(proof: Option<ReplayMark>) -> Self {
        Self {
            replay: proof.map(|mark| ReplayGuard { key: Key::of(&[&mark.key]), ttl: mark.ttl }),
            counted: false,
        }
    }

    /// Counts a request for a card, or with no `agent` for all of them.
    pub(super) async fn count_card(
        &mut self,
        snapshot: &Snapshot,
        caller: &Caller,
        agent: Option<&Agent>,
        record: &mut Record,
    ) -> Result<(), Refusal> {
        let buckets =
            gate_policy::rate_buckets(&snapshot.policy, caller, agent, Some(Operation::Card.into()));
        self.ask(snapshot, &buckets, Admission::default(), record).await.map(drop)
    }

    /// Counts a refused request, unless that has been done. An agent's shared bucket is left alone,
    /// or a caller with no authorization could empty it for everyone.
    pub(crate) async fn count_refused(
        mut self,
        snapshot: &Snapshot,
        caller: &Caller,
        agent: Option<&Agent>,
        operation: Option<Operation>,
        record: &mut Record,
    ) -> Result<(), Refusal> {
        let mut buckets =
            gate_policy::rate_buckets(&snapshot.policy, caller, agent, operation.map(Action::Operation));
        buckets.retain(|bucket| bucket.per != Per::Agent);
        if self.counted || buckets.is_empty() {
            return Ok(());
        }
        self.ask(snapshot, &buckets, Admission::default(), record).await.map(drop)
    }

    /// Counts a request whose credentials are valid, but are in no caller.
    pub(crate) async fn count_stranger(
        mut self,
        snapshot: &Snapshot,
        proven: &Proven,
        record: &mut Record,
    ) -> Result<(), Refusal> {
        let Some(bucket) = gate_policy::stranger_bucket(&snapshot.policy, proven) else { return Ok(()) };
        self.ask(snapshot, &Buckets::from_iter([bucket]), Admission::default(), record).await.map(drop)
    }

    async fn ask(
        &mut self,
        snapshot: &Snapshot,
        buckets: &Buckets<'_>,
        admission: Admission<'_>,
        record: &mut Record,
    ) -> Result<Grant, Refusal> {
        let stored: SmallVec<[Bucket; 4]> = buckets.iter().map(stored_bucket).collect();
        let name = |index: usize| buckets.get(index).map_or("", |bucket| bucket.name);
        self.counted = true;
        let answer =
            snapshot.store.admit(Admission { buckets: &stored, once: self.replay, ..admission }).await;
        let admitted = answer.map_err(|Denied { kind, retry_after }| match kind {
            LimitKind::Bucket(index) => Reason::RateLimited
                .because(format!("rate limit {}", name(index)))
                .by(name(index))
                .retry_after(retry_after),
            LimitKind::Slot => Reason::OverQuota
                .because("too many running tasks")
                .by("limits.running_tasks")
                .retry_after(retry_after),
            LimitKind::Paused => Reason::OverQuota
                .because("too many paused tasks")
                .by("limits.paused_tasks")
                .retry_after(retry_after),
            LimitKind::Turn => Reason::OverQuota
                .because("the task has had all its turns")
                .by("limits.turns_per_task")
                .retry_after(RETRY_WHEN_FUTILE),
            LimitKind::Chain => Reason::Loop
                .because("the chain has made all its sends")
                .by("limits.chain_sends")
                .retry_after(RETRY_WHEN_FUTILE),
            LimitKind::Replay => auth::replayed(),
            LimitKind::Unavailable => Reason::Unavailable
                .because("a DPoP proof cannot be checked for replay")
                .retry_after(retry_after),
        })?;
        record.note_observed(
            admitted.observed.iter().map(|index| format!("rate limit {} is exceeded", name(*index))),
        );
        Ok(admitted)
    }
}

fn stored_bucket(bucket: &gate_policy::Bucket<'_>) -> Bucket {
    Bucket {
        key: Key(bucket.key),
        count: bucket.rate.count.into(),
        period: bucket.rate.period,
        burst: bucket.burst.into(),
        observe: bucket.observe,
    }
}
