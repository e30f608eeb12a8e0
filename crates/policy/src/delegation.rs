//! What a delegation token says, and the caller that it makes together with an agent's credential.

use std::borrow::Cow;
use std::time::SystemTime;

use gate_identity::Proven;
use gate_protocol::{Reason, Refusal};

use crate::caller::{Chain, Hop};
use crate::carried_claims::{party_snapshot, restore_party};
use crate::identify::{Membership, membership};
use crate::snapshot::{Delegation, DelegationFormat, PartySnapshot, StoredCredentials};
use crate::{Agent, Caller, Policy};

/// Room in a token for the certificates of earlier agents. Past it they are known by name alone,
/// since many servers refuse a header of over 8 KiB.
const MAX_CERTIFICATE_BYTES: usize = 3 << 10;

/// What lets `agent` act on the send `request_id` from `caller`. A direct call begins a chain.
pub fn delegate(
    policy: &Policy,
    caller: &Caller,
    agent: &Agent,
    request_id: u128,
    now: SystemTime,
) -> Delegation {
    let Some(received) = caller.delegation() else {
        return Delegation {
            format: DelegationFormat::V1,
            chain_id: request_id,
            parent_request_id: request_id,
            started: now,
            expires: now.checked_add(policy.limits.chain_lifetime).unwrap_or(now),
            user: party_snapshot(policy, caller),
            actors: Vec::new(),
            earlier: Vec::new(),
            agent: agent.name.to_string(),
        };
    };
    let mut next = Delegation { parent_request_id: request_id, ..received.clone() };
    let mut actor = party_snapshot(policy, caller.actor());
    let stored = next.actors.iter().filter_map(|known| known.caller.credentials.as_ref());
    let room = MAX_CERTIFICATE_BYTES.saturating_sub(stored.map(StoredCredentials::chain_size).sum());
    if !next.actors.contains(&actor) {
        actor.caller.credentials.take_if(|credentials| credentials.chain_size() > room);
    }
    let place = next.actors.iter().position(|known| *known == actor).unwrap_or_else(|| {
        next.actors.push(actor);
        next.actors.len() - 1
    });
    next.earlier.push((std::mem::replace(&mut next.agent, agent.name.to_string()), place));
    next
}

/// The caller of a request that came with a delegation token. If the token is no good, the
/// request is refused, whatever its sender may do in its own right.
pub fn identify_delegated(
    policy: &Policy,
    proven: &Proven,
    delegation: Delegation,
    now: SystemTime,
) -> Result<Caller, Refusal> {
    let Membership { service, groups, expires } = membership(policy, proven, now)?;
    let caller = resume(policy, Caller::new(service, groups, proven.clone(), now, expires), delegation, now)?;
    if caller.expires().is_some_and(|expires| expires <= now) {
        return Err(refuse("the delegation token, or an API key that it rests on, has expired"));
    }
    Ok(caller)
}

/// Identifies every party again, and joins them to `actor`. The result may have expired.
pub(crate) fn resume(
    policy: &Policy,
    actor: Caller,
    delegation: Delegation,
    now: SystemTime,
) -> Result<Caller, Refusal> {
    let as_agent = |name: &str, actor: &Caller| {
        policy.agent(name).filter(|agent| actor.groups().any(|group| group.agent == Some(agent.index)))
    };
    let agent = as_agent(&delegation.agent, &actor)
        .ok_or_else(|| refuse("the delegation token was given to an agent that this caller is not"))?;
    let restore = |role: &str, party: &PartySnapshot| {
        restore_party(policy, party, now)
            .map_err(|refusal| refuse(format!("the delegation token's {role}: {}", refusal.cause)))
    };
    let user = restore("user", &delegation.user)?;
    let actors: Vec<_> =
        delegation.actors.iter().map(|party| restore("earlier agent", party)).collect::<Result<_, _>>()?;
    let earlier = delegation.earlier.iter().map(|(name, place)| {
        let actor = actors.get(*place)?;
        Some(Hop::new(as_agent(name, actor)?, actor.clone(), &user))
    });
    let mut hops: Vec<_> = earlier
        .collect::<Option<_>>()
        .ok_or_else(|| refuse("the delegation token came through a caller that is no longer an agent"))?;
    hops.push(Hop::new(agent, actor, &user));

    // A token may run out while its user waits. The expiry of a key is the policy's own word.
    let key_expiries = actors.iter().chain([&user]).filter_map(|party| key_expiry(policy, party));
    let shortened = delegation.started.checked_add(policy.limits.chain_lifetime);
    let expires = key_expiries.chain(shortened).fold(delegation.expires, SystemTime::min);
    Ok(Caller::of_chain(Chain { user, hops, delegation: Some(delegation), expires: Some(expires) }))
}

fn key_expiry(policy: &Policy, party: &Caller) -> Option<SystemTime> {
    let digest = party.credentials().0.key()?;
    policy.directory.key_holder(digest)?.keys.iter().find(|key| key.digest == digest)?.expires
}

fn refuse(cause: impl Into<Cow<'static, str>>) -> Refusal {
    Reason::Unauthenticated.because(cause)
}
