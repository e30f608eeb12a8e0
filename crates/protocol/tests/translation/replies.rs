use gate_protocol::{JsonLimits, Method, Translation, Version};
use serde_json::{Value, json};

use crate::support::*;

fn update(state: &str) -> Value {
    json!({ "statusUpdate": { "taskId": "t", "contextId": "c", "status": { "state": state } } })
}

fn finished() -> Value {
    let artifacts = ["a", "b"].map(|id| json!({ "artifactId": id, "parts": [{ "text": id }] }));
    json!({ "id": "t", "contextId": "c", "status": { "state": "TASK_STATE_COMPLETED" }, "artifacts": artifacts })
}

#[test]
fn an_update_is_final_once_the_task_has_ended_or_needs_input() {
    for (current, old, is_final) in [
        ("TASK_STATE_WORKING", "working", false),
        ("TASK_STATE_INPUT_REQUIRED", "input-required", true),
        ("TASK_STATE_AUTH_REQUIRED", "auth-required", false),
        ("TASK_STATE_CANCELED", "canceled", true),
    ] {
        let expected = json!({
            "kind": "status-update", "taskId": "t", "contextId": "c", "status": { "state": old }, "final": is_final,
        });
        assert_eq!(reply(Method::Stream, NEW, OLD, &update(current)), (expected.clone(), vec![]));
        assert_eq!(reply(Method::Stream, OLD, NEW_REST, &expected), (update(current), vec![]));
    }
    let (proto, _) = reply(Method::Subscribe, NEW, OLD_GRPC, &update("TASK_STATE_CANCELED"));
    assert_eq!(proto["statusUpdate"]["status"]["state"], "TASK_STATE_CANCELLED");
}

#[test]
fn the_defaults_that_protojson_omits_are_written_for_0_3() {
    let task = json!({ "id": "t", "status": { "message": {} }, "artifacts": [{ "artifactId": "a" }] });
    let message = json!({ "kind": "message", "messageId": "", "role": "agent", "parts": [] });
    let expected = json!({
        "kind": "task", "id": "t", "contextId": "", "status": { "state": "unknown", "message": message },
        "artifacts": [{ "artifactId": "a", "parts": [] }],
    });
    assert_eq!(reply(Method::Get, NEW_GRPC, OLD, &task).0, expected);
}

#[test]
fn a_timestamp_is_written_as_protojson_reads_it() {
    let task =
        json!({ "id": "t", "status": { "state": "working", "timestamp": "2026-01-01T12:00:00.5+02:00" } });
    assert_eq!(reply(Method::Get, OLD, NEW, &task).0["status"]["timestamp"], "2026-01-01T10:00:00.5Z");
}

#[test]
fn what_has_no_place_in_a_reply_is_named() {
    let message = json!({ "messageId": "m", "referenceTaskIds": ["t"], "parts": [{ "text": "a", "mediaType": "text/csv" }] });
    let (written, mut left_out) = reply(Method::Send, NEW, OLD_REST, &json!({ "message": message }));
    assert_eq!(written, json!({ "message": { "messageId": "m", "content": [{ "text": "a" }] } }));
    left_out.sort();
    assert_eq!(left_out, ["message.referenceTaskIds", "part.mediaType"]);
}

#[test]
fn a_tasks_unknown_member_does_not_become_a_rest_error() {
    let task = json!({ "id": "t", "status": {}, "error": { "message": "unchecked" }, "rank": 1 });
    let expected = json!({ "id": "t", "status": {}, "rank": 1 });
    assert_eq!(reply(Method::Get, NEW, NEW_REST, &task), (expected, vec!["task.error".to_owned()]));
}

#[test]
fn a_finished_task_unfolds_into_events_in_every_dialect() {
    let chunk = |at: usize| {
        let artifact = &finished()["artifacts"][at];
        json!({ "artifactUpdate": { "taskId": "t", "contextId": "c", "lastChunk": true, "artifact": artifact } })
    };
    let start =
        json!({ "task": { "id": "t", "contextId": "c", "status": { "state": "TASK_STATE_WORKING" } } });
    for caller in DIALECTS {
        let mut translation = translation(Method::Stream, NEW, caller);
        let json = answer(&translation, &json!({ "task": finished() }));
        let events = translation.unfold(&decode(&translation.agent_format(), &json)).unwrap();
        let events: Vec<_> = events.iter().map(|event| result(&translation, event)).collect();
        let read_back: Vec<_> =
            events.iter().map(|event| reply(Method::Stream, caller, NEW, event).0).collect();
        assert_eq!(read_back, [start.clone(), chunk(0), chunk(1), update("TASK_STATE_COMPLETED")]);
        assert_eq!(events[3].to_string().contains(r#""final":true"#), caller.version == Version::V0_3);
    }
}

#[test]
fn a_reply_in_both_shapes_holds_the_gateways_own_copy() {
    let mut translation = translation(Method::Send, OLD, OLD);
    translation.answer_in_both_shapes();
    let task = json!({ "kind": "task", "id": "t", "contextId": "c", "status": { "state": "working" } });
    let mut given = task.clone();
    given["statusUpdate"] = json!({ "taskId": "unsealed" });
    let json = answer(&translation, &given);
    let written = translation.reply(&decode(&translation.agent_format(), &json)).unwrap();
    let mut expected = task.clone();
    expected["task"] = task;
    assert_eq!(result(&translation, &written), expected);
}

#[test]
fn notifications_and_listed_tasks_have_no_envelope() {
    let source = translation(Method::Get, NEW_REST, NEW);
    let json = answer(&source, &finished());
    let task = decode(&source.agent_format(), &json);
    let notify = |version| parse(&Translation::of_notification(NEW, version).reply(&task).unwrap());
    assert_eq!(notify(Version::V1_0), json!({ "task": finished() }));
    assert_eq!(notify(Version::V0_3)["kind"], "task");
    assert_eq!(parse(&translation(Method::List, NEW_REST, NEW).listed(&task).unwrap()), finished());
}

#[test]
fn webhook_answers_cross_between_all_flavors() {
    let config = |authentication| json!({ "id": "w", "url": "https://a.example", "token": "k", "authentication": authentication });
    let (mut current, old) = (config(json!({ "scheme": "Basic" })), config(json!({ "schemes": ["Basic"] })));
    current["taskId"] = "t".into();
    let tagged = json!({ "taskId": "t", "pushNotificationConfig": old });
    let proto = json!({ "name": "tasks/t/pushNotificationConfigs/w", "pushNotificationConfig": old });
    let single = [(NEW, current.clone()), (OLD, tagged.clone()), (OLD_GRPC, proto.clone())];
    let lists = [
        (NEW_REST, json!({ "configs": [current, current] })),
        (OLD, json!([tagged, tagged])),
        (OLD_REST, json!({ "configs": [proto, proto] })),
    ];
    for (method, forms) in
        [(Method::PushCreate, &single), (Method::PushGet, &single), (Method::PushList, &lists)]
    {
        for ((agent, given), (caller, expected)) in
            forms.iter().flat_map(|a| forms.iter().map(move |b| (a, b)))
        {
            let mut translation = translation(method, *agent, *caller);
            let written =
                translation.webhooks(&answer(&translation, given), "t", JsonLimits::default()).unwrap();
            assert_eq!(&result(&translation, &written), expected);
        }
    }
}

#[test]
fn what_the_decoder_repaired_crosses_in_its_proper_form() {
    let parts = json!([{ "raw": "AA==", "mediaType": "image/png" }]);
    let slipped = json!({ "task": { "id": "t", "status": { "state": "COMPLETED" }, "artifacts": [{ "parts": parts }] } });
    let (written, left_out) = reply(Method::Send, OLD, NEW, &slipped);
    assert_eq!(written["task"]["status"]["state"], "TASK_STATE_COMPLETED");
    assert_eq!((&written["task"]["artifacts"][0]["parts"], left_out), (&parts, vec![]));
    assert!(written["task"]["artifacts"][0]["artifactId"].is_string());

    let bare = json!({ "kind": "status-update", "taskId": "t", "contextId": "c", "status": { "state": "working" }, "final": false });
    assert_eq!(reply(Method::Stream, NEW, OLD, &bare), (bare.clone(), vec![]));
    assert_eq!(reply(Method::Stream, NEW, NEW_REST, &bare), (update("TASK_STATE_WORKING"), vec![]));
}
