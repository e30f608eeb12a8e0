//! Identifies the caller of an open stream or a webhook again, under a later policy.
//!
//! The question is whether this policy would have accepted the same credentials at the time when
//! they were shown. So revocations and new conditions apply, and the passing of time does not.

use std::sync::Arc;
use std::time::SystemTime;

use gate_identity::{Proven, Token};
use gate_protocol::{Reason, Refusal};

use crate::delegation::resume;
use crate::identify::membership;
use crate::restore::{refuse, restore_direct, rules_of, same_principal};
use crate::{Caller, CallerSnapshot, Policy};

/// The caller of an open stream, which an earlier policy identified. Its credential may have
/// expired since: [`Caller::stream_deadline`] says how long the stream may last.
pub fn reidentify(policy: &Policy, caller: &Caller) -> Result<Caller, Refusal> {
    let (proven, since) = caller.credentials();
    if let Some(delegation) = caller.delegation() {
        return resume(policy, reidentify(policy, caller.actor())?, delegation.clone(), since);
    }
    let revalidate = |token: &Arc<Token>| token.revalidate(rules_of(policy, token.issuer())?, since);
    let token = proven.token().map(revalidate).transpose().map_err(refuse)?;
    let proven = Proven::new(token, proven.key(), proven.certificate().cloned());
    let membership = membership(policy, &proven, since)?;
    same_principal(caller.principal(), membership, proven, since)
}

/// The caller of a webhook, or a 403 that says why it is one no longer.
pub fn restore_caller(
    policy: &Policy,
    snapshot: &CallerSnapshot,
    now: SystemTime,
) -> Result<Caller, Refusal> {
    let restored = match snapshot.delegated.as_deref() {
        Some((actor, delegation)) => {
            resume(policy, restore_caller(policy, actor, now)?, delegation.clone(), now)
        }
        None => restore_direct(policy, snapshot, now),
    };
    restored.map_err(|refusal| Reason::Forbidden.because(refusal.cause))
}
