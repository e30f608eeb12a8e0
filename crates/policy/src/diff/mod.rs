//! What changes between two policies: who gains and loses what, which settings differ, and which
//! sealed ids stop working.

mod facts;
mod orphans;
mod settings;

use std::fmt;

use serde::Serialize;

pub use self::facts::Change;
use crate::Policy;

/// Every difference that alters what the gateway does.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Diff {
    /// What callers gain and lose on agents.
    pub access: Vec<Change>,
    /// Changes to who counts as a caller, and to whose tokens are believed.
    pub identities: Vec<Change>,
    /// Every other change, a line for each.
    pub settings: Vec<String>,
    /// Changes after which tasks and conversations that exist can no longer be reached.
    pub warnings: Vec<String>,
}

impl Diff {
    /// Compares two policies. Each caller's access is worked out as if its principals were in no other.
    pub fn between(old: &Policy, new: &Policy) -> Self {
        Self {
            access: facts::compare(facts::access, old, new),
            identities: facts::compare(facts::identities, old, new),
            settings: settings::between(old, new),
            warnings: orphans::between(old, new),
        }
    }

    /// Whether nothing has changed.
    pub fn is_empty(&self) -> bool {
        self.access.is_empty()
            && self.identities.is_empty()
            && self.settings.is_empty()
            && self.warnings.is_empty()
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return writeln!(f, "No caller gains or loses access.");
        }
        for Change { subject, gains, loses } in self.access.iter().chain(&self.identities) {
            for (sign, verb, items) in [('+', "gains", gains), ('-', "loses", loses)] {
                if !items.is_empty() {
                    writeln!(f, "{sign} {subject} {verb} {}", items.join(", "))?;
                }
            }
        }
        self.settings.iter().try_for_each(|setting| writeln!(f, "~ {setting}"))?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))
    }
}
