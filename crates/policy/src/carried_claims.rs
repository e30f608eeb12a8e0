//! Chooses the claims that a delegation token carries: those that the policy reads.
//!
//! A later policy may read more. So the token also says what was looked for and not found, and a
//! claim that it says nothing of is never taken to be absent.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use gate_identity::{Claims, Token};
use gate_protocol::{Reason, Refusal};
use serde_json::Value;

use crate::issuer::{ClaimsRead, Reading};
use crate::rates::digest;
use crate::restore::restore_direct;
use crate::snapshot::PartySnapshot;
use crate::{Caller, Issuer, Policy};

/// What validating a token, revoking it and naming its actors depend on.
const ALWAYS_READ: [&str; 8] = ["iss", "exp", "jti", "uti", "cnf", "act", "_claim_names", "hasgroups"];
/// About fifty groups. Of a longer list, only the items that some caller asks for are carried.
const MAX_WHOLE_LIST_BYTES: usize = 2 << 10;

/// A direct caller, with no more of its claims than this policy reads.
pub(crate) fn party_snapshot(policy: &Policy, caller: &Caller) -> PartySnapshot {
    let mut party = PartySnapshot { caller: caller.snapshot(), absent: Vec::new(), cut: BTreeMap::new() };
    let Some((token, stored)) = caller.token().zip(party.caller.credentials.as_mut()) else {
        return party;
    };
    let mut carried = Claims::new();
    for (name, reading) in claims_read_in(policy, token) {
        match (token.claims().get(name), reading) {
            (None, _) => party.absent.push(name.clone()),
            (Some(Value::Array(items)), Reading::Items { wanted, digest }) if is_long(items) => {
                let kept = items.iter().filter(|item| item.as_str().is_none_or(|text| wanted.matches(text)));
                carried.insert(name.clone(), kept.cloned().collect());
                party.cut.insert(name.clone(), *digest);
            }
            (Some(value), _) => drop(carried.insert(name.clone(), value.clone())),
        }
    }
    stored.claims = Some(carried);
    party
}

/// The party as this policy sees it, unless that depends on a claim that was not carried.
pub(crate) fn restore_party(
    policy: &Policy,
    party: &PartySnapshot,
    now: SystemTime,
) -> Result<Caller, Refusal> {
    let caller = restore_direct(policy, &party.caller, now)?;
    let Some(token) = caller.token() else { return Ok(caller) };
    let is_known = |name: &String, reading: &Reading| match party.cut.get(name) {
        Some(cut_for) => matches!(reading, Reading::Items { digest, .. } if digest == cut_for),
        None => token.claims().contains_key(name) || party.absent.contains(name),
    };
    if let Some((name, _)) = claims_read_in(policy, token).find(|(name, reading)| !is_known(name, reading)) {
        return Err(Reason::Forbidden.because(format!("the policy now reads more of the claim {name}")));
    }
    Ok(caller)
}

fn claims_read_in<'p>(
    policy: &'p Policy,
    token: &Token,
) -> impl Iterator<Item = (&'p String, &'p Reading)> + use<'p> {
    let by_issuer = policy.claims_read.get_or_init(|| {
        let issuers = policy.issuers.iter().enumerate();
        issuers
            .map(|(index, issuer)| (issuer.rules.issuer.clone(), find_claims_read(policy, index, issuer)))
            .collect()
    });
    by_issuer.get(token.issuer()).into_iter().flatten()
}

fn find_claims_read(policy: &Policy, index: usize, issuer: &Issuer) -> ClaimsRead {
    let mut whole = BTreeSet::from_iter(ALWAYS_READ.into_iter().chain(policy.condition_claims()));
    for path in [&issuer.rules.audience_claim, &issuer.rules.subject_claim] {
        whole.extend(parents(path).chain([path.as_str()]));
    }
    let mut listed = BTreeMap::<&str, BTreeSet<&str>>::new();
    let matches = policy.directory.groups.iter().filter_map(|group| group.jwt.as_ref());
    for jwt in matches.filter(|jwt| jwt.issuer == index) {
        whole.extend(["scope", "scp"].into_iter().filter(|_| !jwt.scopes.is_empty()));
        for claim in &jwt.claims {
            // An item of these two may hold several words.
            whole.extend(
                parents(&claim.path).chain(["scope", "scp"].into_iter().filter(|name| *name == claim.path)),
            );
            listed.entry(&claim.path).or_default().extend(claim.values.iter().filter_map(Value::as_str));
        }
    }
    let items = listed.into_iter().map(|(name, values)| {
        let digest = digest(&Value::from_iter(values.iter().copied()).to_string());
        (name, Reading::Items { wanted: values.into_iter().map(str::to_owned).collect(), digest })
    });
    // Of two readings of one claim, the later stays.
    let readings = items.chain(whole.into_iter().map(|name| (name, Reading::Whole)));
    readings.map(|(name, reading)| (name.to_owned(), reading)).collect()
}

/// The top-level claims that the claim at a dotted path may be nested in.
fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('.').filter_map(|(dot, _)| path.get(..dot))
}

fn is_long(items: &[Value]) -> bool {
    items.iter().filter_map(Value::as_str).map(|text| text.len() + r#""","#.len()).sum::<usize>()
        > MAX_WHOLE_LIST_BYTES
}
