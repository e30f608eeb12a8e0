//! All that is remembered between the events of one stream, or the notifications of one webhook.

use std::time::Duration;

use gate_content::contract::Assemblies;
use gate_content::text::Runs;
use gate_identity::SecretKeys;
use gate_policy::Limits;
use gate_protocol::{Content, ItemKind, Reason, Refusal, Reply};
use gate_state::Key;
use serde::{Deserialize, Serialize};

/// The longest that a status message waits for the text that would decide it.
pub(crate) const MAX_MESSAGE_WAIT: Duration = Duration::from_secs(2);

/// What a stream may keep beyond one message's worth of held text: the ids and names of its artifacts.
const MAX_BOOKKEEPING: usize = 16 << 20;

/// Webhooks store this, so its fields keep their stored names.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::pipeline) struct StreamState {
    /// Where each run of text has got to.
    #[serde(rename = "seams")]
    pub(super) runs: Runs,
    /// What the contracts know of each artifact.
    pub(super) assemblies: Assemblies,
    /// Only a webhook has this.
    pushed: Option<Tally>,
}

/// How much of a task's artifacts has been pushed. An agent never repeats a notification that
/// failed, so only a comparison with the task itself shows that a chunk was missed.
#[derive(Default, Serialize, Deserialize)]
struct Tally {
    size: usize,
    /// Some of it came in appended chunks, which the receiver has joined.
    appended: bool,
}

impl StreamState {
    /// `exists` says that the task began before this stream did.
    pub(in crate::pipeline) fn of_stream(exists: bool) -> Self {
        let assemblies = if exists { Assemblies::of_existing_task() } else { Assemblies::default() };
        Self { assemblies, ..Self::default() }
    }

    /// What the last notification to the webhook `id` left. Without that, `exists` says that the task may have artifacts.
    pub(super) fn of_webhook(keys: &SecretKeys, id: Key, stored: &[u8], exists: bool) -> Self {
        // Format 1 began with plain JSON here.
        let json = keys.decrypt(&purpose(id), stored);
        let stored: Option<Self> = serde_json::from_slice(json.as_deref().unwrap_or(stored)).ok();
        let mut state =
            stored.unwrap_or_else(|| Self { assemblies: Assemblies::of_webhook(exists), ..Self::default() });
        state.pushed.get_or_insert_default();
        state
    }

    /// The form that the webhook `id` stores. It is encrypted because held text may be the start of a secret.
    pub(super) fn store(&mut self, keys: &SecretKeys, id: Key) -> Result<Vec<u8>, Refusal> {
        self.assemblies.shrink();
        let json =
            serde_json::to_vec(self).map_err(|error| Reason::Unavailable.because(error.to_string()))?;
        keys.encrypt(&purpose(id), &json).map_err(|error| Reason::Unavailable.because(error.to_string()))
    }

    /// The memory that it takes, which must be within the cap.
    pub(super) fn size(&self, limits: &Limits) -> Result<usize, Refusal> {
        let (size, cap) = (self.runs.size() + self.assemblies.held(), limits.message_size + MAX_BOOKKEEPING);
        if size > cap {
            return Err(
                Reason::InvalidReply.because(format!("following the stream takes more than {cap} bytes"))
            );
        }
        Ok(size)
    }

    pub(super) fn is_pushed(&self) -> bool {
        self.pushed.is_some()
    }

    /// Counts the artifacts of an event as the agent wrote it.
    pub(super) fn observe(&mut self, reply: &Reply<'_>) {
        match (&mut self.pushed, reply.item.kind) {
            (Some(tally), ItemKind::Task) => *tally = Tally { size: artifacts_size(reply), appended: false },
            (Some(tally), ItemKind::ArtifactUpdate) => {
                tally.size += artifacts_size(reply);
                tally.appended |= reply.item.artifacts.iter().any(|chunk| chunk.append.is_some());
            }
            _ => {}
        }
    }

    /// Whether the receiver has joined chunks, of which one may have been missed.
    pub(super) fn may_have_a_gap(&self) -> bool {
        self.pushed.as_ref().is_some_and(|tally| tally.appended)
    }

    /// Whether the receiver's artifacts differ in size from those of `task`. From here on they count as the same.
    pub(super) fn close_gap(&mut self, task: &Reply<'_>) -> bool {
        let Some(tally) = &mut self.pushed else { return false };
        let before = std::mem::replace(tally, Tally { size: artifacts_size(task), appended: false });
        before.appended && before.size != tally.size
    }
}

/// The bytes of text, and the number of other parts. Neither changes when an agent joins its chunks.
fn artifacts_size(reply: &Reply<'_>) -> usize {
    let parts = reply.item.artifacts.iter().flat_map(|artifact| artifact.parts.as_slice());
    parts
        .map(|part| if let Content::Text(text) = part.content { reply.doc.text(text).len() } else { 1 })
        .sum()
}

fn purpose(id: Key) -> Vec<u8> {
    [b"stream", &id.0[..]].concat()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn keys() -> SecretKeys {
        SecretKeys::new(&[gate_identity::Secret::new(vec![7; 32])]).unwrap()
    }

    #[test]
    fn a_state_of_format_1_opens_and_is_encrypted_from_then_on() {
        let assembly = json!({ "name": "report", "size": 5, "judged": true, "delivered": true });
        let inner = json!({ "text": { "before": "a", "reach": 1, "held": "\u{200D}" } });
        let seam = json!({ "json": { "literal": { "object": true, "escape": "\\u20", "seam": inner } } });
        let stored = json!({
            "seams": { "report": seam },
            "assemblies": { "by_key": { "report": assembly }, "joined_late": false, "held": 12 },
        });
        let (keys, id) = (keys(), Key::of(&[b"webhook"]));
        let mut state = StreamState::of_webhook(&keys, id, stored.to_string().as_bytes(), true);
        assert!(state.assemblies.has_followed("report") && state.is_pushed());

        let stored = state.store(&keys, id).unwrap();
        assert!(!String::from_utf8_lossy(&stored).contains("report"));
        assert!(StreamState::of_webhook(&keys, id, &stored, true).assemblies.has_followed("report"));
        assert!(
            !StreamState::of_webhook(&keys, Key::of(&[b"other"]), &stored, true)
                .assemblies
                .has_followed("report")
        );
    }
}
