//! The headers that tell an agent who is calling.

use std::time::{Duration, SystemTime};

use gate_identity::{Identity, SigningKeys};
use gate_policy::Agent;
use gate_protocol::{Reason, Refusal};
use http::{HeaderMap, HeaderName, HeaderValue};
use smallvec::SmallVec;

use super::{OnBehalf, OwnSecrets, secret_size};
use crate::auth::time_between;
use crate::net::cache::{MemorySize, ShrinkingCache};

static CALLER: HeaderName = HeaderName::from_static("x-gate-caller");
static IDENTITY: HeaderName = HeaderName::from_static("x-gate-identity");

/// How long a token is sent again. The agent always gets one with most of its life left.
const REUSE: Duration = Duration::from_secs(60);
/// Room for about 10,000 tokens.
const MAX_CACHE_BYTES: usize = 32 << 20;

pub(super) struct Identities {
    issuer: String,
    signing: SigningKeys,
    /// Recognises any of these tokens in a reply.
    pub(super) secrets: OwnSecrets,
    /// By everything in a token's claims but the time.
    pub(super) minted: ShrinkingCache<Box<[u8]>, Minted>,
}

pub(super) struct Minted {
    caller: HeaderValue,
    token: HeaderValue,
    presented: OwnSecrets,
    at: SystemTime,
}

impl MemorySize for Minted {
    fn memory_size(&self) -> usize {
        self.caller.len() + secret_size(&self.token)
    }
}

impl Identities {
    pub(super) fn new(issuer: &str, signing: &SigningKeys, previous: Option<&Self>) -> Self {
        // Slow calls keep the previous policy alive, and its cache must not add to ours.
        previous.inspect(|previous| previous.minted.clear());
        Self {
            issuer: issuer.to_owned(),
            signing: signing.clone(),
            secrets: OwnSecrets::of_identities(&signing.identity_header()),
            minted: ShrinkingCache::new(MAX_CACHE_BYTES),
        }
    }

    pub(super) fn present(
        &self,
        agent: &Agent,
        call: OnBehalf<'_>,
        headers: &mut HeaderMap,
    ) -> Result<OwnSecrets, Refusal> {
        let callers: SmallVec<[&str; 8]> = call.caller.names().map(|name| &**name).collect();
        let act = call.caller.act();
        let identity = Identity {
            issuer: &self.issuer,
            audience: &agent.name,
            principal: call.caller.principal(),
            callers: &callers,
            skill: call.skill,
            act: act.as_deref(),
        };
        let key = cache_key(&identity);
        let cached = self.minted.get(key.as_slice());
        let minted = match cached.filter(|minted| time_between(call.now, minted.at) < REUSE) {
            Some(minted) => minted,
            None => {
                let minted = self.mint(&identity, call.now);
                let minted = minted
                    .ok_or_else(|| Reason::Unavailable.because("the identity token could not be signed"))?;
                self.minted.insert(key.as_slice().into(), minted)
            }
        };
        headers.insert(&CALLER, minted.caller.clone());
        headers.insert(&IDENTITY, minted.token.clone());
        Ok(minted.presented.clone())
    }

    fn mint(&self, identity: &Identity<'_>, now: SystemTime) -> Option<Minted> {
        let mut token = HeaderValue::try_from(self.signing.identity_token(identity, now).ok()?).ok()?;
        token.set_sensitive(true);
        Some(Minted {
            caller: HeaderValue::from_str(identity.principal.as_str()).ok()?,
            presented: self.secrets.and_identity(token.as_bytes()),
            token,
            at: now,
        })
    }
}

/// The pattern names every field, so a new claim does not compile until it is part of the key.
fn cache_key(identity: &Identity<'_>) -> Vec<u8> {
    let Identity { issuer: _, audience, principal, callers, skill, act } = *identity;
    let act = act.map(ToString::to_string);
    let fields = [Some(audience), Some(principal.as_str()), skill, act.as_deref()];
    let mut key = Vec::with_capacity(256);
    for field in fields.into_iter().chain(callers.iter().copied().map(Some)) {
        key.extend_from_slice(field.unwrap_or_default().as_bytes());
        // Neither byte occurs in UTF-8, so no field can run into the next.
        key.push(if field.is_some() { 0xff } else { 0xfe });
    }
    key
}
