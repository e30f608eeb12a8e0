//! What a record says beyond the reason for a refusal.

use super::*;

#[test]
fn a_call_is_recorded_with_its_key_context_and_message_in_every_dialect() {
    let gate = Gate::start(json!({}));
    for dialect in MODERN {
        let alice = gate.alice().via(dialect);
        let first = alice.call(Method::Send, hello_with(json!({ "messageId": "m-1" })));
        let (task, context) = (first.task()["id"].take(), first.task()["contextId"].take());
        let expected = json!({ "key_id": key_id("alice"), "task": task, "context": context, "message_id": "m-1", "path": null });
        assert_fields(&gate.record(&first), expected);

        let stolen = hello_with(json!({ "messageId": "m-2", "taskId": task, "contextId": context }));
        let refused = gate.refuses(NOT_FOUND, || gate.bob().via(dialect).call(Method::Send, stolen));
        assert_fields(
            &gate.record(&refused),
            json!({ "task": task, "context": context, "message_id": "m-2" }),
        );
    }
}

#[test]
fn a_credential_that_does_not_get_in_is_still_named() {
    let expired = patched(key_holder("bob"), json!({ "api_key": { "expires": "2020-01-01T00:00:00Z" } }));
    let revoked = json!({ "corp": { "revoked": { "subjects": ["eve"] } } });
    let gate = Gate::start(json!({ "callers": { "bob": expired }, "issuers": revoked }));
    let principal = |subject: &str| format!("jwt:{ISSUER}#{subject}");
    for (client, expected) in [
        (
            gate.staff(json!({ "groups": ["visitors"] })),
            json!({ "principal": principal("carol"), "status": 403 }),
        ),
        (gate.staff(json!({ "sub": "eve" })), json!({ "principal": principal("eve"), "status": 401 })),
        (gate.staff(json!({ "aud": "another" })), json!({ "principal": null })),
        (gate.bob(), json!({ "principal": null, "key_id": key_id("bob"), "key_of": "bob" })),
        (gate.caller("mallory"), json!({ "principal": null, "key_id": key_id("mallory"), "key_of": null })),
    ] {
        let record = gate.record(&gate.stops(|| client.hello()));
        assert_fields(&record, expected);
        assert_fields(&record, json!({ "callers": null, "http_method": "POST", "path": "/agents/agent" }));
    }
}

#[test]
fn the_cause_names_the_holder_of_a_stale_token_only_if_it_is_genuine() {
    let gate = Gate::start(json!({}));
    let cause =
        |token: &str| gate.record(&gate.stops(|| gate.anonymous().bearer(token).hello()))["cause"].text();
    for claims in [json!({ "exp": 1 }), json!({ "aud": "another" })] {
        let token = gate.token(claims);
        assert_has(cause(&token), &format!("it was issued to jwt:{ISSUER}#carol"));
        assert_lacks(cause(&format!("{}.AAAA", token.rsplit_once('.').unwrap().0)), "carol");
    }
}

#[test]
fn a_record_has_the_code_that_the_caller_got_and_says_if_the_task_failed() {
    let gate = Gate::start(json!({}));
    assert_fields(&gate.record(&gate.alice().hello()), json!({ "code": null, "task_state": null }));
    for dialect in MODERN {
        let code = (dialect.binding == Binding::JsonRpc).then_some(-32001);
        let record = gate.record(&gate.alice().via(dialect).get("t-1"));
        assert_fields(&record, json!({ "code": code, "reason": "task_not_found" }));
    }
    gate.agent.will(Answer::Task(task("FAILED", &[])));
    assert_fields(
        &gate.record(&gate.alice().hello()),
        json!({ "decision": "allow", "task_state": "failed" }),
    );
}

#[test]
fn a_tokens_actors_are_recorded_and_nothing_else_of_that_claim() {
    let gate = Gate::start(json!({}));
    let act = json!({ "sub": "portal", "email": "private@example.com", "act": { "iss": ISSUER, "sub": "desk", "act": 1 } });
    let record = gate.record(&gate.staff(json!({ "act": act })).hello());
    assert_eq!(record["act"], json!({ "sub": "portal", "act": { "iss": ISSUER, "sub": "desk", "act": {} } }));
    assert_eq!(gate.record(&gate.staff(json!({})).hello())["act"], Value::Null);
}

#[test]
fn a_path_is_recorded_without_its_query_or_a_relay_secret() {
    let gate = Gate::start(json!({}));
    let record = gate.record(&gate.alice().fetch("/agents/typo/tasks?token=private"));
    assert_fields(&record, json!({ "http_method": "GET", "path": "/agents/typo/tasks" }));

    gate.agent.will(Answer::Task(task("WORKING", &[])));
    gate.alice().send_with_webhook(gate.webhook("/hook")).ok();
    let url = gate.agent.last().relay_url();
    let (_, secret) = url.rsplit_once("a2awh_").unwrap();
    let unknown = url.replace(secret, &"a".repeat(secret.len()));
    for wrong in [
        format!("{url}/"),
        format!("{url}x"),
        url.replace("/relay/", "/hooks/"),
        url.replace('_', "%5F"),
        unknown,
    ] {
        let reply = gate.relay(&wrong, "{}".into());
        assert_has(&gate.audited(json!({ "request_id": reply.header("x-request-id") }))["path"], "/***");
    }
    assert_lacks(gate.read("audit.jsonl"), secret.get(..8).unwrap());
}

#[test]
fn starts_reloads_and_stops_are_events_and_each_record_names_its_policy() {
    let gate = Gate::start(json!({ "agent": { "input": { "schema": "request.json", "mode": "observe" } } }));
    let checked = || {
        let mut check = Command::new(env!("CARGO_BIN_EXE_a2a-gate"));
        let output =
            check.args(["check", "--format", "json"]).arg(gate.path("policy.yaml")).output().unwrap();
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["policy"].text()
    };
    let mut digests = vec![checked()];
    gate.reloads("success", || gate.write("request.json", "{}"));
    digests.push(checked());
    gate.reload(json!({}));
    digests.push(checked());
    assert!(digests[0] != digests[1] && digests[1] != digests[2], "{digests:?}");
    gate.reloads("failure", || gate.write("policy.yaml", "version: private"));
    assert_eq!(gate.record(&gate.alice().hello())["policy"], digests[2]);
    stop(&gate);

    let records = gate.records();
    assert_fields(&records[0], json!({ "event": "started", "policy": digests[0] }));
    gate.audited(json!({ "event": "reloaded", "policy": digests[1] }));
    gate.audited(json!({ "event": "reloaded", "policy": digests[2] }));
    gate.audited(json!({ "event": "reload_failed", "decision": "error", "policy": digests[2] }));
    let last = Vec::from_iter(records.iter().rev().take(2).map(|record| record["event"].text()));
    assert_eq!(last, ["checkpoint", "stopped"]);
}

#[test]
fn a_breach_names_its_artifact_and_place_whether_enforced_or_observed() {
    let entry =
        |mode: &str| json!({ "artifacts": [{ "name": "verdict*", "schema": "verdict.json", "mode": mode }] });
    let gate = Gate::start(json!({ "agent": entry("enforce") }));
    let answer = |name: &str, part: Value| {
        gate.agent.will(Answer::Task(task("COMPLETED", &[artifact(name, &[part])])));
        let record = gate.record(&gate.alice().hello());
        assert_lacks(&record, "private");
        record
    };
    let place = "fails the schema at /properties/valid/type (in the value, at /valid)";
    let breach = format!("the artifact `verdict-2`: a data part {place}");
    let record = answer("verdict-2", data(json!({ "valid": "private" })));
    assert_fields(
        &record,
        json!({ "cause": breach, "refused_by": "artifacts[verdict*]", "rule": "everyone" }),
    );
    assert_has(&answer("verdict", text(r#"{"valid":"private"}"#))["cause"], place);
    assert_has(
        &answer("verdict", data(json!({ "valid": true, "private": 1 })))["cause"],
        "/additionalProperties",
    );
    let unmatched =
        json!({ "cause": "the artifact `notes` matches no entry of `artifacts`", "refused_by": "artifacts" });
    assert_fields(&answer("notes", text("private")), unmatched);
    answer(&format!("{}private", "x".repeat(64)), text("hello"));

    gate.reload(json!({ "agent": entry("observe") }));
    let record = answer("verdict-2", data(json!({ "valid": "private" })));
    assert_fields(&record, json!({ "decision": "allow", "observed": [breach], "refused_by": null }));
}

#[test]
fn an_artifacts_name_cannot_carry_the_gateways_credential_into_the_log() {
    let (setup, secret) = (Setup::new(), "the-agents-own-credential");
    setup.write("credential", secret);
    let agent = json!({ "credential": { "bearer": { "file": "credential" } }, "artifacts": [{ "name": "verdict", "schema": "verdict.json" }] });
    let gate = setup.start(json!({ "agent": agent }));
    gate.agent.will(Answer::Task(task("COMPLETED", &[artifact(secret, &[text("hello")])])));
    assert_lacks(gate.record(gate.alice().hello().is(INVALID_REPLY)), secret);
}
