//! The secret in a relay URL, which is all that an agent knows of a webhook.

use gate_content::text::{RELAY_PREFIX, RELAY_RANDOM_LENGTH};
use gate_identity::{IdKind, SecretKeys, random_token};
use gate_policy::Listen;
use gate_protocol::{Reason, Refusal};
use gate_state::Key;

/// A secret ends in this many hex digits of a keyed hash, which leaves 186 random bits before them.
const MARK_LENGTH: usize = 12;

pub(crate) fn new_secret(keys: &SecretKeys) -> Result<String, Refusal> {
    let mut random = random_token().map_err(|error| Reason::Unavailable.because(error.to_string()))?;
    random.truncate(RELAY_RANDOM_LENGTH - MARK_LENGTH);
    let start = [RELAY_PREFIX, &random].concat();
    Ok([start.as_str(), &mark(keys, &start)].concat())
}

/// Whether the secret was made under the current `secret_key`. It grants nothing, but tells it from a guess without asking the store.
pub(crate) fn is_ours(keys: &SecretKeys, secret: &str) -> bool {
    let halves = secret.split_at_checked(secret.len().saturating_sub(MARK_LENGTH));
    halves.is_some_and(|(start, end)| mark(keys, start) == end)
}

fn mark(keys: &SecretKeys, start: &str) -> String {
    // No agent has an empty name, so this is no caller's alias.
    let mut hash = keys.alias("relay", "", IdKind::Task, start);
    hash.split_off(hash.len().saturating_sub(MARK_LENGTH))
}

/// The store knows a webhook only by this hash of its secret.
pub(crate) fn id_of(secret: &str) -> Key {
    Key::of(&[b"webhook", secret.as_bytes()])
}

/// The URL that the agent is given.
pub(crate) fn relay_url(listen: &Listen, secret: &str) -> String {
    format!("{}/relay/{secret}", listen.relay_url)
}

/// The secret that ends a relay URL or its path.
pub(crate) fn secret_in(url: &str) -> Option<&str> {
    let (before, secret) =
        url.split_at_checked(url.len().checked_sub(RELAY_PREFIX.len() + RELAY_RANDOM_LENGTH)?)?;
    (before.ends_with("/relay/") && secret.starts_with(RELAY_PREFIX)).then_some(secret)
}

pub(crate) fn unknown() -> Refusal {
    Reason::NoSuchPath.because("no webhook has this secret")
}
