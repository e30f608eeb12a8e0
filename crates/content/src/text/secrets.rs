//! Spots a secret that an agent repeats, as one does when it quotes its request in an error.
//!
//! This catches accidents. An agent that means to leak its credential can encode it.

use std::fmt;
use std::sync::Arc;

use gate_protocol::{Reason, Refusal};
use memchr::memmem::Finder;

/// A shorter secret would turn up in ordinary text.
pub const MIN_SECRET_LENGTH: usize = 8;
/// A part of a secret that is this long does not occur by chance.
const DISTINCT_PART: usize = 16;
const MAX_NEEDLE: usize = 32;

/// Marks a relay secret, so that one can be found in anything that an agent says.
pub const RELAY_PREFIX: &str = "a2awh_";
/// 256 bits in base64.
pub const RELAY_RANDOM_LENGTH: usize = 43;

/// The secrets that a request carried.
#[derive(Clone, Default)]
pub struct OwnSecrets {
    credential: Finders,
    /// Kept apart, so that a call joins the two without allocating.
    identity: Finders,
    /// The agent may have been given relay URLs.
    relay: bool,
}

type Finders = Option<Arc<[Finder<'static>]>>;

impl OwnSecrets {
    /// An agent's credentials.
    pub fn of<'a>(secrets: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let secrets = secrets.into_iter().filter(|secret| secret.len() >= MIN_SECRET_LENGTH);
        Self { credential: Some(secrets.flat_map(needles).collect()), ..Self::default() }
    }

    /// Both sets.
    pub fn and(&self, other: &Self) -> Self {
        Self { credential: Some(self.finders().chain(other.finders()).cloned().collect()), ..Self::default() }
    }

    /// The token that names a caller.
    pub fn of_identity(token: &[u8]) -> Self {
        Self { identity: Some(needles(token).into()), ..Self::default() }
    }

    /// This credential, with the identity token of `other`.
    pub fn with_identity(self, other: Self) -> Self {
        Self { identity: other.identity, ..self }
    }

    /// These, and the secret of any relay URL if `relay` says that the agent may have one.
    pub fn with_relay(self, relay: bool) -> Self {
        Self { relay, ..self }
    }

    /// The last check on JSON or text for a caller: refuses a credential, and masks relay secrets.
    pub fn conceal(&self, output: &mut [u8]) -> Result<(), Refusal> {
        self.check(output)?;
        if self.relay {
            mask_relay_secrets(output);
        }
        Ok(())
    }

    /// Refuses bytes that hold one of the secrets.
    pub fn check(&self, bytes: &[u8]) -> Result<(), Refusal> {
        if self.finders().any(|finder| finder.find(bytes).is_some()) {
            return Err(
                Reason::InvalidReply.because("the reply repeats the credential that the agent was sent")
            );
        }
        Ok(())
    }

    fn finders(&self) -> impl Iterator<Item = &Finder<'static>> {
        self.credential.iter().chain(&self.identity).flat_map(|finders| finders.iter())
    }
}

impl fmt::Debug for OwnSecrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnSecrets").finish_non_exhaustive()
    }
}

/// Writers of JSON, URLs and HTML each escape different punctuation, so the needle is a stretch
/// that has none. It is the end of that stretch, because JWTs and many API keys begin alike.
/// Without such a stretch, the secret is looked for whole, as it is and as JSON spells it.
fn needles(secret: &[u8]) -> Vec<Finder<'static>> {
    let is_escapable = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"-_.".contains(byte);
    let plain = secret.split(is_escapable).max_by_key(|run| run.len()).unwrap_or_default();
    if plain.len() >= DISTINCT_PART || plain.len() == secret.len() {
        return plain.rchunks(MAX_NEEDLE).take(1).map(|end| Finder::new(end).into_owned()).collect();
    }
    let quoted = serde_json::Value::from(String::from_utf8_lossy(secret)).to_string();
    let escaped = quoted.as_bytes().get(1..quoted.len() - 1).filter(|escaped| *escaped != secret);
    escaped.into_iter().chain([secret]).map(|needle| Finder::new(needle).into_owned()).collect()
}

/// Overwrites every relay secret in `text`.
pub fn mask_relay_secrets(text: &mut [u8]) {
    let starts: Vec<usize> =
        memchr::memmem::find_iter(text, RELAY_PREFIX).map(|at| at + RELAY_PREFIX.len()).collect();
    for start in starts {
        let is_secret = |random: &&mut [u8]| {
            random.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
        };
        if let Some(random) = text.get_mut(start..start + RELAY_RANDOM_LENGTH).filter(is_secret) {
            random.fill(b'*');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn echoes(secret: &str, reply: &str) -> bool {
        OwnSecrets::of([secret.as_bytes()]).check(reply.as_bytes()).is_err()
    }

    #[test]
    fn a_secret_is_found_however_its_punctuation_is_escaped() {
        let secret = "Zm9v+YmFyYmF6cXV4MTIzNDU2/Nzg=";
        assert!(echoes(secret, &format!("bad header: Bearer {secret}")));
        assert!(echoes(secret, r"Zm9v\u002BYmFyYmF6cXV4MTIzNDU2\/Nzg\u003d"));
        assert!(echoes(r#"p@ss"word"#, r#"{"error":"p@ss\"word"}"#));
        assert!(!echoes(secret, "an ordinary reply"));
    }

    #[test]
    fn a_shared_beginning_or_a_tiny_secret_withholds_nothing() {
        let start = "eyJhbGciOiJSUzI1NiIsInR5cCI6IkpXVCJ9.eyJpc3MiOiJodHRwczovL2xvZ2luIn0";
        assert!(!echoes(&format!("{start}.b3Vycw"), &format!("{start}.dGhlaXJz")));
        assert!(!echoes("task", "the task is done"));
        assert!(echoes("task-key", "got task-key"));
    }
}
