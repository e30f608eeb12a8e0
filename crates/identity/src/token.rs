//! Access tokens: JWTs (RFC 7519) and the answers of introspection (RFC 7662), judged alike.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::Value;

use crate::binding::Binding;
use crate::jws::{Claims, Unverified};
use crate::{CredentialError, KeySet, Principal};

/// OpenID Connect allows 255 bytes. The subject travels in headers, so it needs some bound.
const MAX_SUBJECT: usize = 1024;
/// From OpenID Connect Back-Channel Logout, §2.4.
const LOGOUT_EVENT: &str = "http://schemas.openid.net/event/backchannel-logout";

/// What the policy asks of one issuer's tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenRules {
    /// The issuer's name in the policy.
    pub name: Arc<str>,
    /// The exact value of `iss`.
    pub issuer: String,
    /// `aud` must hold one of these.
    pub audiences: Vec<String>,
    /// The claim that names the principal.
    pub subject_claim: String,
    /// How far the issuer's clock may differ from ours.
    pub clock_skew: Duration,
    /// Whether plain bearer tokens are refused.
    pub require_binding: bool,
}

/// A token that its issuer vouches for. Its binding is checked on each use, by [`Token::check_use`].
pub struct Token {
    pub(crate) rules: Arc<TokenRules>,
    pub(crate) binding: Binding,
    claims: Claims,
    subject: String,
    principal: Principal,
    expires: SystemTime,
    /// The thumbprint of the key that signed it. An opaque token has none.
    signer: Option<Arc<str>>,
}

impl Token {
    /// Checks a JWT's signature and claims.
    pub fn verify(
        jwt: &Unverified<'_>,
        keys: &KeySet,
        rules: &Arc<TokenRules>,
        now: SystemTime,
    ) -> Result<Self, CredentialError> {
        let signer = keys.signer(&jwt.header, jwt.signed, jwt.signature)?.thumbprint.clone();
        if jwt.header.typ.as_deref().is_some_and(names_another_kind) {
            return Err(CredentialError::Kind);
        }
        Self::judge(jwt.claims.clone(), Some(signer), rules, now)
    }

    /// Checks what the issuer's introspection endpoint answered.
    pub fn introspected(
        answer: Value,
        rules: &Arc<TokenRules>,
        now: SystemTime,
    ) -> Result<Self, CredentialError> {
        let Value::Object(mut claims) = answer else { return Err(CredentialError::Inactive) };
        // Some servers write null for each field that does not apply.
        claims.retain(|_, value| !value.is_null());
        // The endpoint also calls a refresh token active, and says so in one of these fields.
        let is_access_token =
            ["token_type", "token_use"].iter().filter_map(|name| claims.get(*name)).all(|kind| {
                let kind = kind.as_str().unwrap_or_default();
                ["Bearer", "DPoP", "access_token"].iter().any(|known| kind.eq_ignore_ascii_case(known))
            });
        if claims.get("active") != Some(&Value::Bool(true)) || !is_access_token {
            return Err(CredentialError::Inactive);
        }
        Self::vouched_for(claims, rules, now)
    }

    /// Checks claims that are taken to be the issuer's, such as the sample in a policy's test.
    /// Nothing that a caller sent may be passed here.
    pub fn vouched_for(
        mut claims: Claims,
        rules: &Arc<TokenRules>,
        now: SystemTime,
    ) -> Result<Self, CredentialError> {
        // `iss` is optional here, since we know whose claims they are.
        claims.entry("iss").or_insert_with(|| rules.issuer.as_str().into());
        Self::judge(claims, None, rules, now)
    }

    fn judge(
        claims: Claims,
        signer: Option<Arc<str>>,
        rules: &Arc<TokenRules>,
        now: SystemTime,
    ) -> Result<Self, CredentialError> {
        if claims.get("iss").ok_or(CredentialError::Claim("iss"))? != rules.issuer.as_str() {
            return Err(CredentialError::Issuer);
        }
        // A logout token need not have a `typ`, but always has this event.
        let logs_out = claims.get("events").is_some_and(|events| events.get(LOGOUT_EVENT).is_some());
        if logs_out || claims.get("typ").and_then(Value::as_str).is_some_and(names_another_kind) {
            return Err(CredentialError::Kind);
        }
        let audiences = one_or_many(claims.get("aud").ok_or(CredentialError::Claim("aud"))?);
        if !audiences.iter().any(|audience| rules.audiences.iter().any(|ours| audience == ours)) {
            return Err(CredentialError::Audience);
        }
        let expires =
            date(&claims, "exp")?.checked_add(rules.clock_skew).ok_or(CredentialError::Claim("exp"))?;
        if expires <= now {
            return Err(CredentialError::Expired);
        }
        if claims.contains_key("nbf") && is_ahead(date(&claims, "nbf")?, now, rules.clock_skew) {
            return Err(CredentialError::Early);
        }
        let subject = match find(&claims, &rules.subject_claim) {
            Some(Value::String(subject)) if (1..=MAX_SUBJECT).contains(&subject.len()) => subject.clone(),
            _ => return Err(CredentialError::Claim("subject")),
        };
        Ok(Self {
            binding: Binding::of(&claims, rules.require_binding)?,
            principal: Principal::of_token(&rules.issuer, &subject),
            rules: rules.clone(),
            claims,
            subject,
            expires,
            signer,
        })
    }

    /// The issuer's name in the policy.
    pub fn issuer_name(&self) -> &str {
        &self.rules.name
    }

    /// Its `iss`.
    pub fn issuer(&self) -> &str {
        &self.rules.issuer
    }

    /// The value of the issuer's subject claim.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// The principal that it names.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// Its `jti`, or the `uti` that Entra ID writes instead.
    pub fn id(&self) -> Option<&str> {
        self.claims.get("jti").or_else(|| self.claims.get("uti"))?.as_str()
    }

    /// Its `exp`, with the allowed clock skew added.
    pub fn expires(&self) -> SystemTime {
        self.expires
    }

    /// Whether it was introspected rather than signed.
    pub fn is_opaque(&self) -> bool {
        self.signer.is_none()
    }

    /// Whether the key that signed it is among `keys`.
    pub fn is_signed_by(&self, keys: &KeySet) -> bool {
        self.signer.as_ref().is_some_and(|signer| keys.holds(signer))
    }

    /// Whether `scope` or `scp`, as a list or as words in a text, grants this scope.
    pub fn has_scope(&self, scope: &str) -> bool {
        let granted =
            ["scope", "scp"].into_iter().filter_map(|name| self.claims.get(name)).flat_map(one_or_many);
        granted.filter_map(Value::as_str).flat_map(str::split_ascii_whitespace).any(|word| word == scope)
    }

    /// A claim by its name, or a nested one by names joined with dots. A name may hold dots itself,
    /// as in `https://example.com/roles` and `kubernetes.io.namespace`.
    pub fn claim(&self, path: &str) -> Option<&Value> {
        find(&self.claims, path)
    }

    /// Whether the claim is `wanted`, or is a list that holds it.
    pub fn has_claim(&self, path: &str, wanted: &Value) -> bool {
        self.claim(path).is_some_and(|claim| claim == wanted || one_or_many(claim).contains(wanted))
    }

    /// Its chain of delegation (RFC 8693 §4.1).
    pub fn act(&self) -> Option<&Value> {
        self.claims.get("act").filter(|act| act.is_object())
    }
}

// Claims may hold personal data.
impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("principal", &self.principal).finish_non_exhaustive()
    }
}

/// Whether a `typ` is an explicit type other than RFC 9068's `at+jwt`, or one of Keycloak's words for
/// its other tokens. Providers have too many words for an access token to list those instead.
fn names_another_kind(typ: &str) -> bool {
    let typ = typ.to_ascii_lowercase();
    match typ.strip_suffix("+jwt") {
        Some(kind) => kind.rsplit(['/', '-', '.']).next() != Some("at"),
        None => matches!(typ.as_str(), "id" | "logout" | "offline" | "refresh"),
    }
}

/// The longest name wins. The work depends on the path, which the operator wrote.
fn find<'a>(claims: &'a Claims, path: &str) -> Option<&'a Value> {
    claims.get(path).or_else(|| {
        path.rmatch_indices('.')
            .find_map(|(dot, _)| find(claims.get(path.get(..dot)?)?.as_object()?, path.get(dot + 1..)?))
    })
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A NumericDate, which may have a fraction (RFC 7519 §2). Dates past the year 9999 count as that
/// year, so that timers and log formats can hold them.
pub(crate) fn date(claims: &Claims, name: &'static str) -> Result<SystemTime, CredentialError> {
    const YEAR_9999: f64 = 253_370_764_800.0;
    let seconds = claims.get(name).and_then(Value::as_f64).ok_or(CredentialError::Claim(name))?;
    let since =
        Duration::try_from_secs_f64(seconds.min(YEAR_9999)).map_err(|_| CredentialError::Claim(name))?;
    UNIX_EPOCH.checked_add(since).ok_or(CredentialError::Claim(name))
}

pub(crate) fn is_ahead(date: SystemTime, now: SystemTime, skew: Duration) -> bool {
    date.duration_since(now).is_ok_and(|ahead| ahead > skew)
}
