//! What the first release stored about a webhook. Every later release must read all of it.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::pipeline::inspect::StreamState;
use crate::webhooks::Registration;

/// Fields may be added, so what is written back need only contain what was stored.
fn assert_kept<T: Serialize + DeserializeOwned>(stored: &Value) {
    let read: T = serde_json::from_str(&stored.to_string()).unwrap();
    assert_contains(&serde_json::to_value(read).unwrap(), stored);
}

fn assert_contains(written: &Value, stored: &Value) {
    match stored.as_object() {
        Some(fields) => fields.iter().for_each(|(name, field)| assert_contains(&written[name], field)),
        None => assert_eq!(written, stored),
    }
}

#[test]
fn a_registration_of_format_1_is_read() {
    for version in ["V0_1", "V0_3", "V1_0"] {
        assert_kept::<Registration>(&json!({
            "secret": "a2awh_example",
            "config": {
                "url": "https://hooks.example/a",
                "token": "token",
                "authentication": { "schemes": ["Bearer"], "credentials": "credential" },
            },
            "standing": { "principal": "key:alice", "callers": ["alice"] },
            "agent": "invoices",
            "owner": "key:alice",
            "version": version,
            "task": { "agent": "t", "shown": "t_sealed" },
            "context": { "agent": "c", "shown": "session-1" },
            "specimen": "_sealed",
        }));
    }
}

#[test]
fn a_stream_state_of_format_1_is_read() {
    let assembly = json!({
        "name": "report", "size": 5, "enforced": true,
        "judged": true, "unstarted": true, "delivered": true, "headless": true,
    });
    let inner = json!({ "text": { "before": "a", "reach": 1, "held": "\u{200D}" } });
    let seam = json!({ "json": { "literal": { "object": true, "escape": "\\u20", "seam": inner } } });
    // Seams are migrated, which the content crate tests.
    serde_json::from_value::<StreamState>(json!({ "seams": { "report": seam } })).unwrap();
    assert_kept::<StreamState>(&json!({
        "assemblies": { "by_key": { "report": assembly }, "joined_late": true },
    }));
}
