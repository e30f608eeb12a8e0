//! Identifies a caller from what was stored of it.

use std::sync::Arc;
use std::time::SystemTime;

use gate_identity::{Certificate, CredentialError, Principal, Proven, Token, TokenRules};
use gate_protocol::{Reason, Refusal};

use crate::caller::Groups;
use crate::directory::Group;
use crate::identify::{Membership, membership};
use crate::snapshot::StoredCredentials;
use crate::{Caller, CallerSnapshot, Policy};

/// A caller that is no chain, as this policy sees it.
pub(crate) fn restore_direct(
    policy: &Policy,
    snapshot: &CallerSnapshot,
    now: SystemTime,
) -> Result<Caller, Refusal> {
    match &snapshot.credentials {
        Some(stored) => restore_by_credentials(policy, &snapshot.principal, stored, now),
        None => restore_by_names(policy, snapshot, now),
    }
}

fn restore_by_credentials(
    policy: &Policy,
    principal: &Principal,
    stored: &StoredCredentials,
    now: SystemTime,
) -> Result<Caller, Refusal> {
    let token = stored.claims.as_ref().map(|claims| {
        let rules = rules_of(policy, claims.get("iss").and_then(|iss| iss.as_str()).unwrap_or_default())?;
        Token::vouched_for(claims.clone(), &Arc::new(rules.clone()), stored.shown).map(Arc::new)
    });
    let proven = Proven::new(token.transpose().map_err(refuse)?, stored.key, certificate_of(policy, stored)?);
    // A key that expires beside a live one is a rotation, which webhooks outlast.
    let holder = stored.key.and_then(|key| policy.directory.key_holder(key));
    if holder.is_some_and(|holder| !holder.has_live_key(now)) {
        return Err(Reason::Forbidden.because("all of the caller's API keys have expired"));
    }
    // Expiry is settled above, so ask about a time at which nothing had expired.
    let membership = membership(policy, &proven, SystemTime::UNIX_EPOCH)?;
    same_principal(principal, membership, proven, stored.shown)
}

fn certificate_of(policy: &Policy, stored: &StoredCredentials) -> Result<Option<Arc<Certificate>>, Refusal> {
    if let Some(names) = &stored.forwarded {
        return match policy.listen.xfcc {
            true => Ok(Some(Arc::new(Certificate::forwarded(names.clone(), None, None)))),
            false => Err(Reason::Forbidden.because("forwarded certificates are no longer believed")),
        };
    }
    let chain = stored.chain();
    if chain.is_empty() {
        return Ok(None);
    }
    let trusted = policy.client_trust.as_ref().is_some_and(|trust| trust.trusts(&chain, stored.shown));
    match Certificate::from_verified_chain(&chain) {
        Ok(certificate) if trusted => Ok(Some(Arc::new(certificate))),
        _ => Err(Reason::Forbidden.because("the certificate is revoked, or its authority is gone")),
    }
}

/// Without stored credentials, a principal stays in each of its callers that could still hold it.
fn restore_by_names(policy: &Policy, snapshot: &CallerSnapshot, now: SystemTime) -> Result<Caller, Refusal> {
    let principal = &snapshot.principal;
    let (subject, certificate_name) = (principal.token_subject(), principal.certificate_name());
    let could_hold = |group: &&Arc<Group>| match (&subject, &group.jwt) {
        (Some((iss, subject)), Some(jwt)) => policy.issuers.get(jwt.issuer).is_some_and(|issuer| {
            issuer.rules.issuer == *iss
                && !issuer.revoked.subjects.matches(subject)
                && jwt.has_subject(subject)
        }),
        (None, None) => group.keys.is_empty() == certificate_name.is_some(),
        _ => false,
    };
    let named = snapshot.callers.iter().filter_map(|name| policy.directory.group(name));
    let groups: Groups = named
        .filter(could_hold)
        .filter(|group| group.keys.is_empty() || group.has_live_key(now))
        .cloned()
        .collect();
    let is_listed =
        |name: &str| groups.iter().filter_map(|group| group.mtls.as_ref()).any(|mtls| mtls.lists(name));
    if groups.is_empty() || certificate_name.is_some_and(|name| !is_listed(&name)) {
        return Err(Reason::Forbidden.because("the principal is no longer in any caller"));
    }
    Ok(Caller::assumed(principal.clone(), groups))
}

pub(crate) fn rules_of<'p>(policy: &'p Policy, iss: &str) -> Result<&'p TokenRules, CredentialError> {
    let mut all = policy.issuers.iter().map(|issuer| &issuer.rules);
    all.find(|rules| rules.issuer == iss).ok_or(CredentialError::Issuer)
}

/// The caller, unless its credentials now name somebody else or may no longer name an end user.
pub(crate) fn same_principal(
    principal: &Principal,
    Membership { service, groups, expires }: Membership,
    proven: Proven,
    since: SystemTime,
) -> Result<Caller, Refusal> {
    let names_users = groups.iter().any(|group| group.on_behalf_of.is_some());
    if service.as_str() != principal.service() || (principal.is_end_user() && !names_users) {
        return Err(Reason::Forbidden.because("the credential now names another principal"));
    }
    Ok(Caller::new(principal.clone(), groups, proven, since, expires))
}

pub(crate) fn refuse(error: CredentialError) -> Refusal {
    Reason::Unauthenticated.because(error.to_string())
}
