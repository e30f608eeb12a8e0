//! Content cannot get round a check by the label, the place or the encoding that it comes in.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::*;

fn handoff(entries: Value) -> Gate {
    Gate::start(
        json!({ "agent": { "artifacts": entries, "drop_parts": [{ "metadata": { "thought": true } }] } }),
    )
}

fn verdict_and_notes() -> Gate {
    handoff(
        json!([{ "name": "verdict", "schema": "verdict.json" }, { "name": "notes", "media_types": ["text/plain"] }]),
    )
}

fn completing(gate: &Gate, name: &str, parts: &[Value]) -> Reply {
    gate.agent.will(Answer::Task(task("COMPLETED", &[artifact(name, parts)])));
    gate.alice().hello()
}

fn streaming(gate: &Gate, events: &[Value]) -> Reply {
    gate.agent.will(Answer::Events([events, &[status("COMPLETED")]].concat()));
    gate.alice().stream().finish()
}

fn good() -> Value {
    data(json!({ "valid": true }))
}

fn with_id_a(name: &str, part: Value) -> Value {
    json!({ "artifactId": "a", "name": name, "parts": [part] })
}

#[test]
fn a_snapshot_cannot_rebind_an_artifacts_id() {
    let gate = verdict_and_notes();
    let snapshot = |artifacts: &[Value]| json!({ "task": patched(task("WORKING", &[]), json!({ "artifacts": artifacts })) });
    let verdict = with_id_a("verdict", good());
    let prose = chunk(with_id_a("notes", text("leaked")), &["append"]);
    streaming(&gate, &[snapshot(std::slice::from_ref(&verdict)), snapshot(std::slice::from_ref(&verdict))])
        .ok();
    for events in [
        [snapshot(&[verdict.clone(), with_id_a("notes", text("fine"))]), status("WORKING"), prose.clone()],
        [snapshot(std::slice::from_ref(&verdict)), snapshot(&[]), prose],
    ] {
        assert_lacks(streaming(&gate, &events).is(INVALID_REPLY), "leaked");
    }
}

#[test]
fn text_passes_as_prose_only_under_a_type_of_text() {
    let gate = handoff(
        json!([{ "schema": "verdict.json", "media_types": ["application/json", "image/png", "text/markdown"] }]),
    );
    let labelled = |media_type: &str| {
        completing(&gate, "any", &[patched(text("prose"), json!({ "mediaType": media_type }))])
    };
    assert_eq!(labelled("text/markdown").prose(), "prose");
    labelled("image/png").is(INVALID_REPLY);
    labelled("application/json").is(INVALID_REPLY);
}

#[test]
fn a_file_name_is_no_place_for_unchecked_text() {
    let gate = handoff(json!([{ "schema": "verdict.json", "media_types": ["image/png"], "max_size": 100 }]));
    let named =
        |part: Value, name: String| completing(&gate, "any", &[patched(part, json!({ "filename": name }))]);
    assert_eq!(named(good(), "leaked".into()).parts(), [good()]);
    assert_eq!(named(file("image/png", "x"), "scan.png".into()).parts()[0]["filename"], "scan.png");
    named(file("image/png", "x"), "a".repeat(100)).is(INVALID_REPLY);
}

#[test]
fn empty_text_may_close_an_artifact_of_data_but_is_no_verdict() {
    let gate = verdict_and_notes();
    let closing = chunk(with_id_a("verdict", text("")), &["append", "lastChunk"]);
    streaming(&gate, &[started(), chunk(with_id_a("verdict", good()), &[]), closing]).ok();
    completing(&gate, "verdict", &[text("")]).is(INVALID_REPLY);
}

#[test]
fn json_is_cleaned_whatever_part_comes_before_it() {
    let gate = verdict_and_notes();
    let (hiding, clean) = (text(r#"{"q":"a\u200b\udb40\udc41b"}"#), text(r#"{"q":"ab"}"#));
    for first in ["Check this:", "{\""] {
        gate.alice().send(&[text(first), hiding.clone()]).ok();
        assert_eq!(gate.agent.last().message["parts"][1], clean);
    }
    let thought = patched(text("می"), json!({ "metadata": { "thought": true } }));
    assert_eq!(completing(&gate, "notes", &[thought, text("\u{200C}ok")]).prose(), "ok");
}

#[test]
fn a_file_that_is_encoded_twice_hides_nothing() {
    let gate = Gate::start(json!({}));
    let send = |outer: String| gate.alice().via(REST_03).send(&[file("text/plain", outer)]);
    let inner = BASE64_STANDARD.encode("ok\u{E0041}\u{E0042}");
    send(format!("{inner}\n")).ok();
    assert_eq!(gate.agent.last().message["parts"][0], file("text/plain", BASE64_STANDARD.encode("ok")));
    gate.refuses(INVALID_PARAMS, || send(format!("!{inner}")));
    let digest = format!("{}\n", "9f86d081".repeat(8));
    send(digest.clone()).ok();
    assert_eq!(gate.agent.last().message["parts"][0], file("text/plain", digest));
}

#[test]
fn ids_and_webhooks_beside_the_message_do_not_reach_the_agent() {
    let gate = Gate::start(json!({}));
    let send = |beside: Value| gate.alice().call(Method::Send, patched(saying(&[text("hi")]), beside));
    send(json!({ "taskId": "theirs", "context_id": "theirs", "other": "kept" })).ok();
    let received = gate.agent.last().params.to_string();
    assert!(received.contains("kept") && !received.contains("theirs"), "{received}");
    gate.refuses(INVALID_PARAMS, || {
        send(json!({ "pushNotificationConfig": { "url": "http://127.0.0.1:9" } }))
    });
}

#[test]
fn a_task_in_the_query_of_an_extended_card_does_not_reach_the_agent() {
    let gate = Gate::start(json!({}));
    let hers = gate.alice().start_task();
    let ask =
        |client: Client| client.via(REST).below("GET", &format!("/extendedAgentCard?taskId={hers}"), "");
    gate.refuses(NOT_FOUND, || ask(gate.bob()));
    ask(gate.alice()).ok();
    assert!(gate.agent.last().seen.target.ends_with("/extendedAgentCard"));
}

#[test]
fn an_errors_details_hold_no_trace_or_address() {
    let gate = Gate::start(json!({}));
    let failing = |data: Value| {
        let error =
            json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": -32000, "message": "no", "data": data } });
        gate.agent.will(Answer::Raw(Raw::json(error)));
        gate.alice().post(rpc("SendMessage", saying(&[text("hi")])))
    };
    assert_has(failing(json!({ "hint": "try later" })), "try later");
    assert_lacks(failing(json!({ gate.agent.address(): 1 })), &gate.agent.address());
    assert_lacks(failing(json!({ "stack": "Error: x\n    at leaked (a.js:1)" })), "leaked");
}

#[test]
fn a_stream_ends_when_its_skill_is_withdrawn() {
    let showing = |skill: &str| json!({ "rules": [patched(rule("alice", "allow", &["all"]), json!({ "show_skills": [skill] }))] });
    let gate = Gate::start(showing("verify"));
    let feed = gate.agent.will_feed();
    feed.event(started());
    let mut stream =
        gate.alice().open(Method::Stream, hello_with(json!({ "metadata": { "skillId": "verify" } })));
    stream.event();
    gate.reload(showing("verify"));
    feed.event(status("WORKING"));
    stream.event();
    gate.reload(showing("pay"));
    stream.finish().is(FORBIDDEN);
}

#[test]
fn a_delete_must_name_its_webhook() {
    let gate = Gate::start(json!({}));
    let id = gate.alice().send_with_webhook(gate.webhook("/hook")).task()["id"].text();
    for params in [json!({ "taskId": id }), json!({ "taskId": id, "id": "" })] {
        gate.refuses(INVALID_PARAMS, || gate.alice().post(rpc("DeleteTaskPushNotificationConfig", params)));
    }
    gate.refuses(INVALID_PARAMS, || {
        gate.alice().via(RPC_03).post(rpc("tasks/pushNotificationConfig/delete", json!({ "id": id })))
    });
    gate.alice().on_task(Method::PushDelete, &id).ok();
}
