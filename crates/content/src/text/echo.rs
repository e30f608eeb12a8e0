//! Reads a run of text for the gateway's own secrets.

use std::ops::Range;

use gate_protocol::Refusal;
use gate_sanitize::{Edit, Flow, Step};
use serde::{Deserialize, Serialize};

use super::secrets::{
    MAX_START, MIN_SECRET_LENGTH, OwnSecrets, RELAY_PREFIX, RELAY_RANDOM_LENGTH, relay_secrets,
};

/// The end of the text so far, as far back as it could be the start of a secret.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Echo(String);

impl Echo {
    /// Refuses a credential and masks a relay secret. What may become either is undecided.
    pub(super) fn read(&mut self, secrets: &OwnSecrets, step: Step<'_>) -> Result<usize, Refusal> {
        let origin = step.at.saturating_sub(self.0.len());
        let is_joined = !self.0.is_empty();
        if is_joined {
            self.0.push_str(step.text);
        }
        let text = if is_joined { &self.0 } else { step.text };
        secrets.check(text.as_bytes())?;
        // One edit a character, so that each piece keeps its length.
        let mut mask = |range: Range<usize>| {
            let start = origin + range.start;
            let characters = text.get(range).unwrap_or_default().char_indices();
            step.edits.extend(
                characters
                    .map(|(at, c)| Edit { range: start + at..start + at + c.len_utf8(), with: "*".into() }),
            );
        };
        let mut remembered = secrets.starts().map(|start| overlap(text, start)).max().unwrap_or(0);
        let mut undecided = if remembered >= MIN_SECRET_LENGTH { remembered } else { 0 };
        if secrets.has_relay() {
            remembered = remembered.max(overlap(text, RELAY_PREFIX.as_bytes()));
            for random in relay_secrets(text.as_bytes()) {
                if random.len() == RELAY_RANDOM_LENGTH {
                    mask(random);
                } else if random.end == text.len() {
                    undecided = undecided.max(random.len());
                    remembered = remembered.max(RELAY_PREFIX.len() + random.len());
                }
            }
        }
        let decided = text.len() - undecided;
        if step.flow == Flow::Pause {
            // Otherwise a slow agent would give a secret away piece by piece.
            mask(decided..text.len());
        }
        let forgotten = text.len() - remembered;
        if is_joined {
            self.0.drain(..forgotten);
            self.0.shrink_to(MAX_START);
        } else {
            self.0.push_str(step.text.get(forgotten..).unwrap_or_default());
        }
        Ok(if step.flow == Flow::More { origin + decided } else { usize::MAX })
    }

    pub(super) fn is_idle(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn heap_size(&self) -> usize {
        self.0.capacity()
    }
}

/// The length of the longest end of `text` that `pattern` starts with.
fn overlap(text: &str, pattern: &[u8]) -> usize {
    let Some(&first) = pattern.first() else { return 0 };
    let from = text.len().saturating_sub(pattern.len());
    let starts = memchr::memchr_iter(first, text.as_bytes().get(from..).unwrap_or_default());
    let mut ends = starts.filter_map(|at| text.get(from + at..));
    ends.find(|end| pattern.starts_with(end.as_bytes())).map_or(0, str::len)
}
