//! Reads the claims of a JWT or of an introspection answer.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Map, Value};

use crate::CredentialError;

/// Claims by name.
pub type Claims = Map<String, Value>;

/// From OpenID Connect Back-Channel Logout, §2.4.
const LOGOUT_EVENT: &str = "http://schemas.openid.net/event/backchannel-logout";
/// Where providers say what kind of token this is: Keycloak in `typ`, Cognito in `token_use`,
/// ForgeRock in `tokenName`, and others in the rest.
const KIND_CLAIMS: [&str; 7] =
    ["typ", "token_use", "tokenName", "token_type", "tokenType", "token_usage", "type"];
/// What an allocator takes beyond the bytes that were asked for, at most for small sizes.
const ALLOCATION: usize = 32;

/// A claim by its name, or a nested one by names joined with dots. The longest name wins.
/// The work depends on the path, which the operator wrote.
pub(crate) fn find<'a>(claims: &'a Claims, path: &str) -> Option<&'a Value> {
    claims.get(path).or_else(|| {
        path.rmatch_indices('.')
            .find_map(|(dot, _)| find(claims.get(path.get(..dot)?)?.as_object()?, path.get(dot + 1..)?))
    })
}

pub(crate) fn text<'a>(claims: &'a Claims, name: &str) -> Option<&'a str> {
    claims.get(name)?.as_str()
}

pub(crate) fn one_or_many(value: &Value) -> &[Value] {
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

/// Whether the claims say that they belong to an ID, refresh or logout token.
///
/// `nonce` and `at_hash` prove nothing, since some providers put them in access tokens too.
pub(crate) fn are_of_another_kind(claims: &Claims) -> bool {
    // A logout token need not have a `typ`, but always has this event.
    claims.get("events").is_some_and(|events| events.get(LOGOUT_EVENT).is_some())
        || KIND_CLAIMS.iter().filter_map(|name| text(claims, name)).any(names_another_kind)
}

/// Whether `kind` is an explicit type other than RFC 9068's `at+jwt`, or a word for another kind of
/// token. Providers have too many words for an access token to list those instead.
pub(crate) fn names_another_kind(kind: &str) -> bool {
    let kind = kind.to_ascii_lowercase();
    if let Some(explicit) = kind.strip_suffix("+jwt") {
        return explicit.rsplit(['/', '-', '.']).next() != Some("at");
    }
    let word = kind.trim_start_matches("urn:ietf:params:oauth:token-type:").trim_end_matches("token");
    matches!(word.trim_end_matches(['_', '-', ' ']), "id" | "identity" | "logout" | "offline" | "refresh")
}

/// The claims that the issuer says it has left out: the distributed and aggregated claims of OpenID
/// Connect (§5.6.2), and the groups for which Entra ID writes `hasgroups`.
pub(crate) fn omitted(claims: &Claims) -> Vec<String> {
    let named = claims.get("_claim_names").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    let has_groups = claims.get("hasgroups").is_some_and(|flag| *flag != false && *flag != "false");
    named
        .cloned()
        .chain((has_groups && !claims.contains_key("groups")).then(|| "groups".to_owned()))
        .collect()
}

/// A generous estimate of the memory that parsed claims hold, which can be many times their text.
pub(crate) fn heap_size(claims: &Claims) -> usize {
    // A map has a hash and an index beside each entry, and grows by doubling.
    const SLOT: usize = size_of::<(String, Value)>() + 3 * size_of::<usize>();
    let entries = claims.iter().map(|(name, value)| ALLOCATION + name.len() + value_heap_size(value));
    2 * ALLOCATION + (2 * claims.len()).max(3) * SLOT + entries.sum::<usize>()
}

fn value_heap_size(value: &Value) -> usize {
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        Value::String(text) => ALLOCATION + text.capacity(),
        Value::Array(items) => {
            ALLOCATION
                + items.capacity() * size_of::<Value>()
                + items.iter().map(value_heap_size).sum::<usize>()
        }
        Value::Object(claims) => heap_size(claims),
    }
}
