//! What one call came to, whichever version and binding it was made in.

use std::collections::{BTreeMap, BTreeSet};

use gate_protocol::Repair;
use serde_json::Value;

use super::calls::Answer;
use super::gateway::text;

/// The keys under which one dialect or another wraps a task, message or event.
const WRAPPERS: [&str; 5] = ["task", "message", "msg", "statusUpdate", "artifactUpdate"];

#[derive(Default)]
pub(super) struct Outcome {
    /// The call's audit record.
    pub(super) record: Value,
    /// The task's id, unless the answer was a message.
    pub(super) task: Option<String>,
    /// The task's last state, in 0.3's spelling.
    state: Option<String>,
    /// The message of an error that the caller got.
    error: Option<String>,
    /// By id, each with its name and kinds of part.
    artifacts: BTreeMap<String, (Option<String>, BTreeSet<String>)>,
}

impl Outcome {
    pub(super) fn of(Answer { documents, record }: Answer) -> Self {
        let mut outcome = Self { record, ..Self::default() };
        for document in &documents {
            let result = document.get("result").unwrap_or(document);
            outcome.note(WRAPPERS.iter().find_map(|key| result.get(key)).unwrap_or(result));
            outcome.error = text(document, "/error/message").map(str::to_owned).or(outcome.error.take());
        }
        outcome
    }

    fn note(&mut self, item: &Value) {
        if let Some(state) = text(item, "/status/state") {
            self.state = Some(state.trim_start_matches("TASK_STATE_").to_lowercase().replace('_', "-"));
            self.task = text(item, "/taskId").or(text(item, "/id")).map(str::to_owned);
        }
        for (place, artifact) in items(item, "artifacts").iter().chain(item.get("artifact")).enumerate() {
            // 0.1 numbers its artifacts.
            let id = artifact
                .get("artifactId")
                .or(artifact.get("index"))
                .map_or_else(|| place.to_string(), Value::to_string);
            let (name, kinds) = self.artifacts.entry(id).or_default();
            *name = text(artifact, "/name").map(str::to_owned).or(name.take());
            kinds.extend(items(artifact, "parts").iter().map(kind));
        }
    }

    /// Why the call failed, if it did.
    pub(super) fn failure(&self) -> Option<String> {
        match (text(&self.record, "/reason"), &self.error, self.state.as_deref()) {
            (Some(reason), ..) => {
                Some(format!("{reason}: {}", text(&self.record, "/cause").unwrap_or_default()))
            }
            (None, Some(message), _) => Some(format!("the agent answered with an error: {message}")),
            (None, None, Some(state @ ("failed" | "rejected"))) => {
                Some(format!("the agent's task is {state}"))
            }
            (None, None, _) => None,
        }
    }

    pub(super) fn has_artifacts(&self) -> bool {
        !self.artifacts.is_empty()
    }

    /// A few words on a call that worked.
    pub(super) fn summary(&self) -> String {
        let mut words =
            self.state.as_ref().map_or_else(|| "a message".to_owned(), |state| format!("a task, {state}"));
        let agent = ["/agent_binding", "/agent_version"].map(|field| text(&self.record, field));
        if agent.iter().any(Option::is_some) {
            words += &format!(", translated to {}", Vec::from_iter(agent.into_iter().flatten()).join(" "));
        }
        words
    }

    /// A line for each artifact and repair, and for each thing that a contract did or would do.
    pub(super) fn details(&self) -> Vec<String> {
        let artifacts = self.artifacts.values().map(|(name, kinds)| {
            let name = name.as_ref().map_or_else(|| "with no name".to_owned(), |name| format!("`{name}`"));
            format!("artifact {name}: {}", Vec::from_iter(kinds.iter().map(String::as_str)).join(", "))
        });
        let listed = |field| items(&self.record, field).iter().filter_map(Value::as_str);
        let repairs =
            Repair::ALL.iter().filter(|repair| listed("repaired").any(|label| label == repair.as_str()));
        let repairs = repairs.map(|repair| format!("repaired {}: {}", repair.as_str(), repair.description()));
        let observed =
            listed("observed").map(|breach| format!("`mode: enforce` would refuse this: {breach}"));
        let dropped =
            self.record.get("dropped_parts").map(|count| format!("parts and artifacts left out: {count}"));
        artifacts.chain(repairs).chain(observed).chain(dropped).collect()
    }
}

fn items<'v>(object: &'v Value, name: &str) -> &'v [Value] {
    object.get(name).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// A part's kind as contracts name it, with a file's media type.
fn kind(part: &Value) -> String {
    if let Some(kind) = ["text", "data"].into_iter().find(|key| part.get(key).is_some()) {
        return kind.to_owned();
    }
    let media_type = text(part, "/mediaType").or(text(part, "/file/mimeType"));
    format!("file ({})", media_type.unwrap_or("no media type"))
}
