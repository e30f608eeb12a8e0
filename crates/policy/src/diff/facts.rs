//! What each caller may do, and who counts as a caller, as facts that a change adds or removes.

use std::collections::{BTreeMap, BTreeSet};

use gate_protocol::Operation;
use serde::Serialize;

use crate::directory::{ClaimMatch, EndUser, Group};
use crate::explain::through;
use crate::grid::{AllowedCalls, accesses};
use crate::{Dependency, Issuer, Ownership, Policy};

/// What is added to and removed from one subject.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// `CALLER on AGENT`, `CALLER via AGENT on AGENT`, `caller NAME` or `issuer NAME`.
    pub subject: String,
    /// What only the new policy has.
    pub gains: Vec<String>,
    /// What only the old policy has.
    pub loses: Vec<String>,
}

type Facts = BTreeMap<String, Vec<String>>;

pub(super) fn compare(facts: fn(&Policy) -> Facts, old: &Policy, new: &Policy) -> Vec<Change> {
    let (old, new) = (facts(old), facts(new));
    let only_in = |ours: &Facts, theirs: &Facts, subject: &String| -> Vec<String> {
        let theirs: BTreeSet<_> = theirs.get(subject).into_iter().flatten().collect();
        ours.get(subject).into_iter().flatten().filter(|fact| !theirs.contains(fact)).cloned().collect()
    };
    let subjects: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let change = |subject: &String| Change {
        subject: subject.clone(),
        gains: only_in(&new, &old, subject),
        loses: only_in(&old, &new, subject),
    };
    subjects
        .into_iter()
        .map(change)
        .filter(|change| !change.gains.is_empty() || !change.loses.is_empty())
        .collect()
}

pub(super) fn access(policy: &Policy) -> Facts {
    let facts = |AllowedCalls { name, caller, agent, permits }: AllowedCalls| {
        let mut facts = Vec::new();
        for (action, permit) in &permits {
            let mut terms = permit.terms(*action);
            terms.extend(Dependency::in_words(&permit.depends_on));
            facts.push(if terms.is_empty() {
                action.as_str().to_owned()
            } else {
                format!("{} ({})", action.as_str(), terms.join("; "))
            });
            if *action == Operation::Push.into() {
                facts.extend(agent.webhooks.0.iter().map(|origin| format!("webhooks to {origin}")));
            }
        }
        if permits.iter().any(|(action, _)| action.carries_tasks()) {
            facts.extend(caller.exposure(agent).names().into_iter().map(|part| format!("sight of {part}")));
            if agent.ownership == Ownership::Agent {
                facts.push("every task that the agent shows it".to_owned());
            } else if caller.owners(agent).count() > 1 {
                facts.push("the tasks of its other principals".to_owned());
            }
        }
        (format!("{name}{} on {}", through(caller.via().map(|agent| &*agent.name)), agent.name), facts)
    };
    accesses(policy).map(facts).collect()
}

pub(super) fn identities(policy: &Policy) -> Facts {
    let callers = policy
        .directory
        .groups
        .iter()
        .map(|group| (format!("caller {}", group.name), members(policy, group)));
    callers
        .chain(policy.issuers.iter().map(|issuer| (format!("issuer {}", issuer.rules.name), trust(issuer))))
        .collect()
}

fn members(policy: &Policy, group: &Group) -> Vec<String> {
    let mut facts = Vec::new();
    if let Some(jwt) = &group.jwt {
        let issuer = policy.issuers.get(jwt.issuer).map_or("", |issuer| &issuer.rules.name);
        let claims = jwt.claims.iter().map(|ClaimMatch { path, values, .. }| {
            let values: BTreeSet<_> = values.iter().map(ToString::to_string).collect();
            format!(" with {path} in [{}]", Vec::from_iter(values).join(","))
        });
        let mut terms: Vec<_> =
            claims.chain(jwt.scopes.iter().map(|scope| format!(" with scope {scope}"))).collect();
        terms.sort();
        terms.dedup();
        let terms = terms.concat();
        facts.extend(jwt.subjects.is_empty().then(|| format!("all tokens of {issuer}{terms}")));
        facts.extend(jwt.subjects.iter().map(|subject| format!("tokens of {issuer} for {subject}{terms}")));
    }
    for key in &group.keys {
        let until = key.expires.and_then(|time| jiff::Timestamp::try_from(time).ok());
        facts.push(format!(
            "API key {}{}",
            key.digest,
            until.map(|time| format!(" until {time}")).unwrap_or_default()
        ));
    }
    if let Some(mtls) = &group.mtls {
        facts.extend(mtls.uris.iter().map(|uri| format!("certificates for the URI {uri}")));
        facts.extend(mtls.dns_names.iter().map(|name| format!("certificates for the DNS name {name}")));
    }
    let needs = group.needs();
    if [needs.jwt, needs.api_key, needs.mtls].into_iter().filter(|needed| *needed).count() > 1 {
        facts.push("the need to show each kind of credential together".to_owned());
    }
    let agent = group.agent.and_then(|index| policy.agents.get(index));
    facts.extend(agent.map(|agent| format!("acting for the users of agent {}", agent.name)));
    facts.extend(group.on_behalf_of.as_ref().map(|source| match source {
        EndUser::Header(name) => format!("acting for the user in header {name}"),
        EndUser::Claim(name) => format!("acting for the user in claim {name}"),
    }));
    facts
}

fn trust(issuer: &Issuer) -> Vec<String> {
    let mut facts =
        vec![format!("iss {}", issuer.rules.issuer), format!("subjects from {}", issuer.rules.subject_claim)];
    facts.extend(issuer.rules.audiences.iter().map(|audience| format!("audience {audience}")));
    facts.extend((!issuer.rules.require_binding).then(|| "unbound tokens".to_owned()));
    facts.extend(issuer.introspection.as_ref().map(|_| "opaque tokens".to_owned()));
    facts.extend(issuer.revoked.subjects.written().map(|name| format!("the revocation of subject {name}")));
    facts.extend(issuer.revoked.token_ids.written().map(|id| format!("the revocation of token {id}")));
    facts
}
