//! All that is remembered between the events of one stream, or the notifications of one webhook.

use std::time::Duration;

use gate_content::contract::Assemblies;
use gate_content::guard::Guards;
use gate_content::scan::Sentences;
use gate_content::text::Runs;
use gate_identity::SecretKeys;
use gate_policy::Limits;
use gate_protocol::{EventTemplate, Reason, Refusal};
use gate_state::Key;
use serde::{Deserialize, Serialize};

use super::pushed::PushedArtifacts;

/// The longest that a status message waits for the text that would decide it.
pub(super) const MAX_MESSAGE_WAIT: Duration = Duration::from_secs(2);

/// What a stream may keep beyond one message's worth of held text: the ids and names of its artifacts.
const MAX_BOOKKEEPING: usize = 16 << 20;

/// Webhooks store this, so its fields keep their stored names.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::pipeline) struct StreamState {
    /// Where each run of text has got to.
    #[serde(rename = "seams")]
    pub(super) runs: Runs,
    /// The text that waits for a scanner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) sentences: Option<Box<Sentences>>,
    /// What the contracts know of each artifact.
    pub(super) assemblies: Assemblies,
    /// Only a webhook has this.
    pub(super) pushed: Option<PushedArtifacts>,
    /// The digest of the enforced guards that have read a webhook's runs.
    guards: u64,
    /// An earlier update of a stream, by which the next may be read.
    #[serde(skip)]
    pub(super) template: Option<Box<EventTemplate>>,
}

impl StreamState {
    /// `exists` says that the task began before this stream did.
    pub(in crate::pipeline) fn of_stream(exists: bool, runs: Runs) -> Self {
        let assemblies = if exists { Assemblies::of_existing_task() } else { Assemblies::default() };
        Self { runs, assemblies, ..Self::default() }
    }

    /// What the last notification to the webhook `id` left. Without that, `exists` says that the task may have artifacts.
    pub(super) fn of_webhook(keys: &SecretKeys, id: Key, stored: &[u8], exists: bool) -> Self {
        // Releases up to 0.2.0 stored it unencrypted.
        let json = keys.decrypt(&purpose(id), stored);
        let stored: Option<Self> = serde_json::from_slice(json.as_deref().unwrap_or(stored)).ok();
        let mut state =
            stored.unwrap_or_else(|| Self { assemblies: Assemblies::of_webhook(exists), ..Self::default() });
        state.pushed.get_or_insert_default();
        state
    }

    /// Goes on under `guards`. Unless they are the ones that have read the runs so far, they cannot tell what text continues.
    pub(super) fn under(mut self, guards: &Guards, exists: bool) -> Self {
        if std::mem::replace(&mut self.guards, guards.digest()) != self.guards && exists {
            self.runs.lose_place();
        }
        self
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
        let text = self.runs.size() + self.sentences.as_ref().map_or(0, |sentences| sentences.size());
        let template = self.template.as_ref().map_or(0, |template| template.size());
        let (size, cap) = (text + self.assemblies.held() + template, limits.message_size + MAX_BOOKKEEPING);
        if size > cap {
            return Err(
                Reason::InvalidReply.because(format!("following the stream takes more than {cap} bytes"))
            );
        }
        Ok(size)
    }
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
    fn a_state_of_release_0_2_opens_and_is_encrypted_from_then_on() {
        let assembly = json!({ "name": "report", "size": 5, "judged": true, "delivered": true });
        let inner = json!({ "text": { "before": "a", "reach": 1, "held": "\u{200D}" } });
        let seam = json!({ "json": { "literal": { "object": true, "escape": "\\u20", "seam": inner } } });
        let stored = json!({
            "seams": { "report": seam },
            "assemblies": { "by_key": { "report": assembly }, "joined_late": false, "held": 12 },
        });
        let (keys, id) = (keys(), Key::of(&[b"webhook"]));
        let mut state = StreamState::of_webhook(&keys, id, stored.to_string().as_bytes(), true);
        assert!(state.assemblies.has_followed("report") && state.pushed.is_some());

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
