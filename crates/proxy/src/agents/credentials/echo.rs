//! Spots a secret that an agent repeats, as one does when it quotes its request in an error.
//!
//! This catches accidents. An agent that means to leak its credential can encode it.

use std::fmt;
use std::sync::Arc;

use gate_protocol::{Reason, Refusal};
use memchr::memmem::Finder;

/// A shorter secret would turn up in ordinary text.
pub(super) const SHORTEST: usize = 8;
/// A part of a secret that is this long does not occur by chance.
const DISTINCT_PART: usize = 16;
const LONGEST_NEEDLE: usize = 32;

/// The secrets that a request carried.
#[derive(Clone, Default)]
pub struct Presented {
    credential: Finders,
    /// Kept apart, so that a call joins the two without allocating.
    identity: Finders,
}

type Finders = Option<Arc<[Finder<'static>]>>;

impl Presented {
    pub(super) fn of<'a>(secrets: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let secrets = secrets.into_iter().filter(|secret| secret.len() >= SHORTEST);
        Self { credential: Some(secrets.flat_map(needles).collect()), identity: None }
    }

    pub(super) fn and(&self, other: &Self) -> Self {
        Self { credential: Some(self.finders().chain(other.finders()).cloned().collect()), identity: None }
    }

    pub(super) fn of_identity(token: &[u8]) -> Self {
        Self { credential: None, identity: Some(needles(token).into()) }
    }

    /// This credential, with the identity token of `other`.
    pub(super) fn with_identity(self, other: Self) -> Self {
        Self { identity: other.identity, ..self }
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

impl fmt::Debug for Presented {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Presented").finish_non_exhaustive()
    }
}

/// Writers of JSON, URLs and HTML each escape different punctuation, so the needle is a stretch
/// that has none. It is the end of that stretch, because JWTs and many API keys begin alike.
/// Without such a stretch, the secret is looked for whole, as it is and as JSON spells it.
fn needles(secret: &[u8]) -> Vec<Finder<'static>> {
    let is_escapable = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"-_.".contains(byte);
    let plain = secret.split(is_escapable).max_by_key(|run| run.len()).unwrap_or_default();
    if plain.len() >= DISTINCT_PART || plain.len() == secret.len() {
        return plain.rchunks(LONGEST_NEEDLE).take(1).map(|end| Finder::new(end).into_owned()).collect();
    }
    let quoted = serde_json::Value::from(String::from_utf8_lossy(secret)).to_string();
    let escaped = quoted.as_bytes().get(1..quoted.len() - 1).filter(|escaped| *escaped != secret);
    escaped.into_iter().chain([secret]).map(|needle| Finder::new(needle).into_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn echoes(secret: &str, reply: &str) -> bool {
        Presented::of([secret.as_bytes()]).check(reply.as_bytes()).is_err()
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
