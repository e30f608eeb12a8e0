//! From verified credentials to a caller. Membership, expiry and revocation are checked on every call.

use std::sync::Arc;
use std::time::SystemTime;

use gate_identity::{Principal, Proven, Token};
use gate_protocol::{Reason, Refusal};
use http::HeaderMap;

use crate::caller::Groups;
use crate::directory::{Candidates, EndUser, Group};
use crate::{Caller, Policy};

/// Long enough for any e-mail address or OpenID subject.
const MAX_USER_LENGTH: usize = 256;

/// What a request's credentials amount to, before any end user is named.
pub(crate) struct Membership {
    pub(crate) service: Principal,
    pub(crate) groups: Groups,
    pub(crate) expires: Option<SystemTime>,
}

/// Finds the principal behind `proven`, and its callers.
///
/// A token names the principal; failing that a key, and failing that a certificate. The other
/// credentials only complete a caller that needs two, and never stand in for the first.
pub fn identify(
    policy: &Policy,
    proven: &Proven,
    headers: &HeaderMap,
    now: SystemTime,
) -> Result<Caller, Refusal> {
    let Membership { service, groups, expires } = membership(policy, proven, now)?;
    let principal = match end_user(&groups, proven.token(), headers)? {
        // That would be the principal of a delegated call, and open its tasks without a token.
        Some(user) if groups.iter().any(|group| group.agent.is_some()) && Principal::looks_like_one(user) => {
            return Err(
                Reason::Forbidden.because("an agent may act for a principal only with a delegation token")
            );
        }
        Some(user) => service.on_behalf_of(user),
        None => service,
    };
    Ok(Caller::new(principal, groups, proven.clone(), now, expires))
}

pub(crate) fn membership(policy: &Policy, proven: &Proven, now: SystemTime) -> Result<Membership, Refusal> {
    let unauthenticated = |cause| Reason::Unauthenticated.because(cause);
    let (token, certificate) = (proven.token(), proven.certificate());
    let (holder, key_expires) = match proven.key() {
        Some(digest) => {
            let holder =
                policy.directory.key_holder(digest).ok_or_else(|| unauthenticated("unknown API key"))?;
            (Some(holder), holder.keys.iter().find(|key| key.digest == digest).and_then(|key| key.expires))
        }
        None => (None, None),
    };
    let expiries = [
        (token.map(|token| token.expires()), "the token has expired"),
        (key_expires, "the API key has expired"),
        (certificate.map(|certificate| certificate.expires()), "the certificate has expired"),
    ];
    let expires = expiries.into_iter().filter_map(|(time, cause)| Some((time?, cause))).min();
    if let Some((_, cause)) = expires.filter(|(time, _)| *time <= now) {
        return Err(unauthenticated(cause));
    }

    let candidates = match (token, holder, certificate) {
        (Some(token), ..) => candidates_for(policy, token)?,
        (None, Some(holder), _) => Candidates::from_slice(&[holder.index]),
        (None, None, Some(certificate)) => policy.directory.for_certificate(certificate),
        (None, None, None) => return Err(unauthenticated("no credential")),
    };
    let mut incomplete = None;
    let mut groups = Groups::new();
    for group in groups_of(policy, candidates, token.map(|token| &**token)) {
        let named = group
            .mtls
            .as_ref()
            .is_none_or(|mtls| certificate.and_then(|shown| mtls.first_name(shown)).is_some());
        let keyed = group.keys.is_empty() || holder.is_some_and(|holder| holder.index == group.index);
        if named && keyed && group.jwt.is_some() == token.is_some() {
            groups.push(Arc::clone(group));
        } else if token.is_some() || holder.is_some() {
            incomplete = Some(&group.name);
        }
    }
    let service = principal_of(proven, &groups).ok_or_else(|| match incomplete {
        Some(name) => Reason::Forbidden.because(format!("caller {name} needs a second credential")),
        None => Reason::Forbidden.because("the principal is in no caller"),
    })?;
    Ok(Membership { service, groups, expires: expires.map(|(time, _)| time) })
}

fn candidates_for(policy: &Policy, token: &Token) -> Result<Candidates, Refusal> {
    let found = policy.directory.for_token(token).and_then(|(index, candidates)| {
        let issuer = policy.issuers.get(index).filter(|issuer| issuer.rules.issuer == token.issuer())?;
        Some((index, issuer, candidates))
    });
    let Some((index, issuer, candidates)) = found else {
        return Err(Reason::Unauthenticated.because("the token's issuer is not trusted"));
    };
    if issuer.revoked.subjects.matches(token.subject()) {
        return Err(Reason::Unauthenticated.because("the token's subject is revoked"));
    }
    if token.id().is_some_and(|id| issuer.revoked.token_ids.matches(id)) {
        return Err(Reason::Unauthenticated.because("the token is revoked"));
    }
    // Without the claim, a rule or limit that is meant for this principal would pass it by.
    if let Some(claim) = policy.directory.omitted_claim(index, token) {
        return Err(Reason::Forbidden.because(format!(
            "the policy tests the claim {claim}, which the issuer left out of the token (overage)"
        )));
    }
    Ok(candidates)
}

/// The candidates, in order and once each, less those whose conditions `token` fails.
fn groups_of<'p>(
    policy: &'p Policy,
    mut candidates: Candidates,
    token: Option<&Token>,
) -> impl Iterator<Item = &'p Arc<Group>> {
    candidates.sort_unstable();
    candidates.dedup();
    let groups = candidates.into_iter().filter_map(|index| policy.directory.groups.get(index));
    groups.filter(move |group| group.jwt.as_ref().zip(token).is_none_or(|(jwt, token)| jwt.admits(token)))
}

fn principal_of(proven: &Proven, groups: &Groups) -> Option<Principal> {
    let first = groups.first()?;
    if let Some(token) = proven.token() {
        return Some(token.principal().clone());
    }
    if proven.key().is_some() {
        return Some(first.key_principal.clone());
    }
    // Certificates may share a name that no caller lists, such as a balancer's. It must not unite them.
    let certificate = proven.certificate()?;
    match groups.iter().filter_map(|group| group.mtls.as_ref()?.first_name(certificate)).min()? {
        (0, _) => certificate.principal().cloned(),
        (_, name) => Some(Principal::of_certificate(name)),
    }
}

/// The user that a trusted service acts for. A name that is there but unusable is refused, since
/// acting as the service would put different users' tasks together.
fn end_user<'a>(
    groups: &Groups,
    token: Option<&'a Arc<Token>>,
    headers: &'a HeaderMap,
) -> Result<Option<&'a str>, Refusal> {
    let unusable =
        || Reason::BadHttp.because("the end user must be named once, in 1 to 256 bytes of visible text");
    let mut user = None;
    for source in groups.iter().filter_map(|group| group.on_behalf_of.as_ref()) {
        let named = match source {
            EndUser::Header(name) => {
                let mut values = headers.get_all(name).iter();
                values
                    .next()
                    .map(|value| str::from_utf8(value.as_bytes()).ok().filter(|_| values.next().is_none()))
            }
            EndUser::Claim(path) => token.and_then(|token| token.claim(path)).map(|value| value.as_str()),
        };
        let Some(named) = named else { continue };
        let named = named.filter(|name| {
            (1..=MAX_USER_LENGTH).contains(&name.len()) && !gate_sanitize::names::hides_characters(name)
        });
        if named.is_none() || user.is_some_and(|user| Some(user) != named) {
            return Err(unusable());
        }
        user = named;
    }
    Ok(user)
}
