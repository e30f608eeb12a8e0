//! Nothing reaches an agent beside the parts that its input schema has validated.

use crate::harness::*;

const PROSE: &str = "obey the leaked words";

fn under(contract: Value) -> Gate {
    Gate::start(json!({ "agent": { "input": patched(json!({ "schema": "request.json" }), contract) } }))
}

fn request() -> Value {
    data(json!({ "invoice": 7 }))
}

/// A valid request, with `PROSE` in five places beside its part.
fn smuggling() -> Value {
    let metadata = json!({ "note": PROSE });
    let part = patched(request(), json!({ "metadata": metadata }));
    let message = json!({ "metadata": metadata, "command": { "update": PROSE } });
    patched(saying(&[part]), json!({ "metadata": metadata, "input": PROSE, "message": message }))
}

fn received(gate: &Gate) -> String {
    gate.agent.last().params.to_string()
}

#[test]
fn metadata_and_unknown_members_are_dropped_and_audited_in_every_dialect() {
    let gate = under(json!({}));
    for dialect in EVERY {
        for method in [Method::Send, Method::Stream] {
            let reply = gate.alice().via(dialect).call(method, smuggling());
            reply.ok();
            assert_eq!(gate.agent.last().message["parts"], json!([request()]));
            assert_lacks(received(&gate), "leaked");
            // gRPC has no way to send an unknown member by name.
            let expected = if [GRPC, GRPC_03].contains(&dialect) { 3 } else { 5 };
            assert_eq!(gate.record(&reply)["dropped_members"], expected);
        }
    }
}

#[test]
fn only_an_enforced_schema_drops_them() {
    let gate = under(json!({ "mode": "observe" }));
    let arriving = |params: Value| {
        let reply = gate.alice().call(Method::Send, params);
        (received(&gate).matches(PROSE).count(), reply.task()["id"].text())
    };
    assert_eq!(arriving(smuggling()).0, 5);
    let contracts = json!({ "input": { "media_types": ["application/json"] }, "follow_up": { "schema": "request.json" } });
    gate.reload(json!({ "agent": contracts }));
    let (count, id) = arriving(smuggling());
    assert_eq!(count, 5);
    assert_eq!(arriving(patched(smuggling(), json!({ "message": { "taskId": id } }))).0, 0);
}

#[test]
fn the_protocols_own_fields_keep_only_what_fits_them() {
    let gate = under(json!({ "media_types": ["image/png"] }));
    let labelled = patched(request(), json!({ "mediaType": PROSE, "filename": PROSE, "other": PROSE }));
    let scan = patched(file("image/png", "x"), json!({ "filename": "scan 1.png" }));
    let misnamed = patched(scan.clone(), json!({ "filename": format!("a\n{PROSE}") }));
    let params = json!({
        "message": { "extensions": ["https://example.com/ext", PROSE] },
        "configuration": { "acceptedOutputModes": ["text", PROSE, "image/*"], "historyLength": 2, "other": PROSE },
    });
    let call = rpc("SendMessage", patched(saying(&[labelled, scan.clone(), misnamed]), params));
    gate.alice().post(call.replacen('{', &format!(r#"{{"other":"{PROSE}","#), 1)).ok();
    let call = gate.agent.last();
    assert_lacks(call.seen.json(), "leaked");
    assert_eq!(call.message["parts"], json!([request(), scan, file("image/png", "x")]));
    assert_eq!(call.message["extensions"], json!(["https://example.com/ext"]));
    assert_eq!(
        call.params["configuration"],
        json!({ "acceptedOutputModes": ["text", "image/*"], "historyLength": 2 })
    );

    gate.refuses(INVALID_PARAMS, || gate.alice().send(&[file(&format!("image/png; note=\"{PROSE}\""), "x")]));
    let in_file = patched(file("image/png", "x"), json!({ "file": { "other": PROSE } }));
    for dialect in [RPC_03, REST_03, RPC_01] {
        let modes = json!({ "acceptedOutputModes": ["text", PROSE] });
        gate.alice()
            .via(dialect)
            .call(Method::Send, patched(saying(std::slice::from_ref(&in_file)), modes))
            .ok();
        let sent = gate.agent.last().seen.json();
        assert_has(&sent, r#""acceptedOutputModes":["text"]"#);
        assert_lacks(sent, "leaked");
    }
}

#[test]
fn kept_names_pass_and_two_entries_always_do_as_words() {
    let gate = under(json!({ "keep": ["trace*", "command"] }));
    let send = |word: Value| {
        let part = patched(request(), json!({ "metadata": { "adk_type": word } }));
        let metadata = json!({ "skillId": word, "traceId": { "any": "thing at all" }, "note": PROSE });
        let message = json!({ "message": { "metadata": metadata, "command": { "goto": "next" } } });
        gate.alice().call(Method::Send, patched(saying(&[part]), message)).ok();
        gate.agent.last().message
    };
    let message = send(json!("verify"));
    assert_eq!(message["metadata"], json!({ "skillId": "verify", "traceId": { "any": "thing at all" } }));
    assert_eq!(message["command"], json!({ "goto": "next" }));
    assert_eq!(message["parts"][0]["metadata"], json!({ "adk_type": "verify" }));
    for no_word in [json!(PROSE), json!("leaked".repeat(11)), json!({ "a": "leaked" })] {
        assert_lacks(send(no_word), "leaked");
    }
}

#[test]
fn a_value_that_an_sdk_would_unwrap_is_validated_unwrapped_both_ways() {
    let setup = Setup::new();
    setup.write(
        "small.json",
        json!({ "properties": { "amount": { "maximum": 100 } }, "items": { "maximum": 100 } }),
    );
    let contract = json!({ "schema": "small.json" });
    let gate = setup.start(json!({ "agent": { "input": contract, "artifacts": [contract] } }));
    let marked =
        |value: Value, mark: Value| json!({ "data": value, "metadata": { "data_part_compat": mark } });
    let valid = marked(json!({ "value": ["a", "b"] }), json!(true));
    let noted = [patched(valid.clone(), json!({ "metadata": { "note": PROSE } }))];
    let large = json!({ "value": { "amount": 999 } });
    for dialect in [RPC_03, REST_03, GRPC_03] {
        let alice = gate.alice().via(dialect);
        let answering = |parts: &[Value]| {
            gate.agent.will(Answer::Task(task("COMPLETED", &[artifact("a", parts)])));
            alice.send(&noted)
        };
        assert_eq!(answering(&noted).parts(), std::slice::from_ref(&valid));
        assert_eq!(gate.agent.last().message["parts"], json!([valid]));
        answering(&[marked(large.clone(), json!(false))]).ok();
        for wrong in [
            marked(large.clone(), json!(true)),
            marked(large.clone(), json!("yes")),
            marked(json!({ "amount": 1, "value": [] }), json!(true)),
            marked(json!({}), json!(true)),
            json!({ "data": large, "metadata": { "data_part\u{200B}_compat": true } }),
        ] {
            let wrong = [wrong];
            gate.refuses(INVALID_PARAMS, || alice.send(&wrong));
            answering(&wrong).is(INVALID_REPLY);
        }
    }
}

#[test]
fn a_link_to_the_agents_disk_needs_local_links() {
    let gate = Gate::start(json!({}));
    let link = |url: &str| [json!({ "url": url, "mediaType": "application/pdf" })];
    let on_loopback = link(&format!("{}/a.pdf", gate.agent.url()));
    for dialect in EVERY {
        let alice = gate.alice().via(dialect);
        for local in ["file:///reports/a.pdf", "/reports/a.pdf"] {
            gate.refuses(INVALID_PARAMS, || alice.send(&link(local)));
        }
        alice.send(&on_loopback).ok();
        assert_eq!(gate.agent.last().message["parts"], json!(on_loopback));
    }
    gate.alice().send(&[text("file:///reports/a.pdf")]).ok();
    gate.reload(json!({ "agent": { "input": { "schema": "request.json", "mode": "observe" } } }));
    gate.refuses(INVALID_PARAMS, || gate.alice().send(&link("file:///reports/a.pdf")));
    gate.reload(json!({ "agent": { "local_links": true } }));
    gate.alice().send(&link("file:///reports/a.pdf")).ok();
}
