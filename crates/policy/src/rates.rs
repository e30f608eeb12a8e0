//! Which rate buckets a call draws from. The store does the counting.

use foldhash::HashSet;
use gate_identity::{Principal, Proven};
use smallvec::SmallVec;

use crate::caller::Party;
use crate::rate_limit::{Per, Rate, RateLimit};
use crate::scope::ScopedEntry;
use crate::{Action, Agent, Caller, Policy};

/// One bucket that a call draws from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket<'p> {
    /// Its identity, which is the same on every replica and after a reload.
    pub key: [u8; 16],
    /// How fast it refills.
    pub rate: Rate,
    /// How much it holds.
    pub burst: u32,
    /// Who shares it.
    pub per: Per,
    /// Whether running dry is only recorded.
    pub observe: bool,
    /// The entry's name, its `FILE:LINE` if it has none, or `default`.
    pub name: &'p str,
}

impl<'p> Bucket<'p> {
    fn of(limit: &'p RateLimit, holder: u128) -> Self {
        let &RateLimit { identity, rate, burst, per, observe, .. } = limit;
        // The rotation keeps a holder whose name spells an entry's identity from cancelling it out.
        let key = (identity.rotate_left(1) ^ holder).to_le_bytes();
        Self { key, rate, burst, per, observe, name: &limit.name }
    }
}

/// The buckets of one call.
pub type Buckets<'p> = SmallVec<[Bucket<'p>; 4]>;

/// The buckets for a call. Where a malformed call leaves the agent or action unknown, only
/// entries that do not name one apply.
pub fn rate_buckets<'p>(
    policy: &'p Policy,
    caller: &Caller,
    agent: Option<&Agent>,
    action: Option<Action<'_>>,
) -> Buckets<'p> {
    let mut buckets = Buckets::new();
    let mut hashed = None;
    let mut holder = |principal: &Principal| match caller.is_delegated() {
        true => digest(principal.as_str()),
        false => *hashed.get_or_insert_with(|| digest(principal.as_str())),
    };
    for entry in policy.rate_limits.matching(caller.party_indices(), agent.map(|agent| agent.index)) {
        let limit = &entry.item;
        let applies = limit.actions.all || action.is_some_and(|action| limit.actions.covers(action));
        if !applies || caller.is_excepted(&limit.except) {
            continue;
        }
        match limit.per {
            Per::Principal => {
                buckets
                    .extend(charged(entry, caller).map(|party| Bucket::of(limit, holder(party.principal))));
            }
            Per::Caller => {
                let groups = charged(entry, caller).flat_map(|party| party.groups);
                let sharing = groups.filter(|group| entry.callers.contains(group.index));
                buckets.extend(sharing.map(|group| Bucket::of(limit, digest(&group.name))));
            }
            Per::Agent => buckets.extend(agent.map(|agent| Bucket::of(limit, digest(&agent.name)))),
        }
    }
    if caller.is_delegated() {
        // Parties may share a caller, and an agent may come twice, but a call counts once.
        let mut seen = HashSet::default();
        buckets.retain(|bucket| seen.insert(bucket.key));
    }
    if buckets.iter().all(|bucket| bucket.observe || bucket.per == Per::Agent) {
        buckets.push(default_bucket(policy, holder(caller.principal())));
    }
    buckets
}

/// The bucket for valid credentials that [`identify`](crate::identify) found to be in no caller.
pub fn stranger_bucket<'p>(policy: &'p Policy, proven: &Proven) -> Option<Bucket<'p>> {
    let principal: &Principal = match (proven.token(), proven.key()) {
        (Some(token), _) => token.principal(),
        (None, Some(key)) => &policy.directory.key_holder(key)?.key_principal,
        (None, None) => proven.certificate()?.principal()?,
    };
    Some(default_bucket(policy, digest(principal.as_str())))
}

fn default_bucket(policy: &Policy, principal: u128) -> Bucket<'_> {
    Bucket {
        key: principal.to_le_bytes(),
        rate: policy.limits.default_rate,
        burst: u32::try_from(policy.limits.default_burst).unwrap_or(u32::MAX),
        per: Per::Principal,
        observe: false,
        name: "default",
    }
}

/// The parties from whose buckets a limit takes. An excepted one is spared if another can be charged.
fn charged<'c>(entry: &'c ScopedEntry<RateLimit>, caller: &'c Caller) -> impl Iterator<Item = Party<'c>> {
    let named = caller.parties().filter(|party| party.is_in(&entry.callers));
    let is_excepted = |party: Party| party.is_in(&entry.item.except);
    let spares = caller.is_delegated() && !named.clone().all(is_excepted);
    named.filter(move |party| !(spares && is_excepted(*party)))
}

pub(crate) fn digest(text: &str) -> u128 {
    blake3::hash(text.as_bytes()).as_bytes().first_chunk().copied().map_or(0, u128::from_le_bytes)
}
