//! A webhook may miss any notification and stores little, yet delivers only artifacts that the agent made.

#![cfg(test)]

use gate_content::Verdict;
use gate_content::contract::{
    ArtifactContracts, ArtifactEntry, Assemblies, ContentLimits, Contract, Contracts, Glob, MediaTypes,
    Notes, Validation,
};
use gate_protocol::{Answer, JsonLimits, Refusal, ReplyFormat, TaskState, Version};
use gate_sanitize::{Cleaner, Profile};
use serde_json::{Value, json};

const WHOLE: &str = r#"{"total":12500}"#;

/// Stores and reads its state after each notification, as the gateway does.
struct Webhook {
    contracts: Contracts,
    state: Assemblies,
}

impl Webhook {
    /// `total` is JSON and required. `note*` is prose of at most 10 bytes.
    fn new() -> Self {
        let entry = |name: &str, media_type: &str, max_size| ArtifactEntry {
            name: Some(Glob::new(name)),
            required: name == "total",
            contract: Contract {
                media_types: MediaTypes(vec![media_type.into()]),
                max_size,
                ..Contract::default()
            },
        };
        let entries = vec![entry("total", "application/json", None), entry("note*", "text/plain", Some(10))];
        let artifacts = Some(ArtifactContracts { entries, drop_unmatched: false });
        Self {
            contracts: Contracts { artifacts, ..Contracts::default() },
            state: Assemblies::of_webhook(false),
        }
    }

    fn validate(&mut self, event: &Value) -> Result<Verdict, Refusal> {
        let (json, limits) = (event.to_string().into_bytes(), JsonLimits::default());
        let format = ReplyFormat::of_notification(&json, Version::V1_0, limits)?;
        let Answer::Result(envelope) = Answer::parse(&format, &json, limits)? else { panic!("an error") };
        let limits = ContentLimits { json: limits, message_size: 1 << 20 };
        let (cleaner, notes) = (&mut Cleaner::new(Profile::default()), &mut Notes::default());
        Validation { contracts: &self.contracts, limits, cleaner, notes }
            .reply(&mut envelope.into_reply()?, Some(&mut self.state))
    }

    fn relays(&mut self, event: &Value) -> bool {
        let verdict = self.validate(event).unwrap();
        self.state.shrink();
        let stored = serde_json::to_vec(&self.state).unwrap();
        assert!(stored.len() <= 4096, "{} bytes", stored.len());
        self.state = serde_json::from_slice(&stored).unwrap();
        verdict == Verdict::Relay
    }

    fn fetches_at(&self, state: TaskState) -> bool {
        self.state.needs_snapshot(&self.contracts, state)
    }

    fn hears_many_notes(&mut self) {
        (0..300)
            .for_each(|number| assert!(self.relays(&chunk(&format!("{number:0>50}"), "note", "a", false))));
    }
}

fn chunk(id: &str, name: &str, text: &str, append: bool) -> Value {
    let artifact = json!({ "artifactId": id, "name": name, "parts": [{ "text": text }] });
    json!({ "artifactUpdate": { "taskId": "t", "append": append, "artifact": artifact } })
}

fn total(text: &str, append: bool) -> Value {
    chunk("1", "total", text, append)
}

#[test]
fn json_in_chunks_is_withheld_and_fetched_whichever_chunks_arrive() {
    let pieces = ["[", r#"{"total":12}"#, ",500", "]"];
    for arriving in 0..1 << pieces.len() {
        let mut webhook = Webhook::new();
        for (at, piece) in pieces.iter().enumerate().filter(|(at, _)| arriving & (1 << at) != 0) {
            assert!(!webhook.relays(&total(piece, at > 0)));
        }
        assert!(webhook.fetches_at(TaskState::Completed) && !webhook.state.has_followed("1"));
        assert_eq!(webhook.fetches_at(TaskState::InputRequired), arriving != 0);
        assert!(!webhook.fetches_at(TaskState::Failed));
        webhook.state.caught_up();
        assert!(webhook.relays(&total(WHOLE, false)));
        assert!(!webhook.fetches_at(TaskState::Completed));
    }
}

#[test]
fn text_that_looks_whole_is_not_trusted_after_an_empty_first_chunk() {
    let mut webhook = Webhook::new();
    assert!(!webhook.relays(&total("", false)));
    assert!(!webhook.relays(&total(WHOLE, true)));
    assert!(webhook.fetches_at(TaskState::InputRequired));
}

#[test]
fn prose_and_whole_json_need_no_fetch_however_many_artifacts_there_are() {
    let mut webhook = Webhook::new();
    assert!(webhook.relays(&total(WHOLE, false)));
    webhook.hears_many_notes();
    assert!(
        webhook.relays(&chunk("2", "note", "12345", false)) && webhook.relays(&chunk("2", "", "12345", true))
    );
    assert!(!webhook.fetches_at(TaskState::Completed));
    assert!(webhook.validate(&chunk("2", "", "6", true)).is_err(), "max_size counts across notifications");
}

#[test]
fn forgetting_an_artifact_costs_a_fetch_and_no_check() {
    for append in [true, false] {
        let mut webhook = Webhook::new();
        assert!(webhook.relays(&chunk("2", "note", "1234567890", false)));
        webhook.hears_many_notes();
        assert!(!webhook.relays(&chunk("2", "", "1", append)));
        webhook.hears_many_notes();
        assert!(webhook.fetches_at(TaskState::InputRequired) && !webhook.state.has_followed("2"));
    }
}

#[test]
fn text_that_the_first_release_stored_is_fetched_again() {
    let held = json!({ "name": "total", "size": 0, "text": "{\"total\":12", "enforced": true, "attempted": 2,
        "judged": false, "unstarted": true, "delivered": false, "headless": false });
    let stored = json!({ "by_key": { "1": held }, "joined_late": false, "held": 17 });
    let mut webhook = Webhook { state: serde_json::from_value(stored).unwrap(), ..Webhook::new() };
    assert!(webhook.state.due(TaskState::Completed).is_empty());
    assert!(!webhook.relays(&total("}", true)));
    assert!(webhook.fetches_at(TaskState::InputRequired));
}

#[test]
fn a_streams_memory_includes_each_artifacts_overhead_and_is_given_back() {
    let mut stream = Webhook { state: Assemblies::default(), ..Webhook::new() };
    for number in 0..100 {
        assert_eq!(stream.validate(&chunk(&number.to_string(), "note", "a", false)).unwrap(), Verdict::Relay);
    }
    let notes = stream.state.held();
    assert!(notes > 100 * 100);
    assert_eq!(stream.validate(&chunk("a", "total", &"[".repeat(50_000), false)).unwrap(), Verdict::Withhold);
    assert!(stream.state.held() > notes + 50_000);
    assert_eq!(stream.validate(&chunk("a", "total", WHOLE, false)).unwrap(), Verdict::Relay);
    assert!(stream.state.held() < notes + 1000);
}
