//! Guards read every string of a request and of a reply, and the policy says whom they apply to.

use crate::harness::*;

pub const CARD: &str = "4111 1111 1111 1111";
pub const MASK: &str = "[REDACTED:card]";

/// A policy with one guard against cards and links, after a merge patch.
pub fn guarded(patch: Value) -> Value {
    let guard = json!({ "name": "no-leaks", "detect": ["card", "link"], "allow_hosts": "*.example.com" });
    json!({ "guards": [patched(guard, patch)] })
}

fn answers(gate: &Gate, client: &Client, task: Value) -> Reply {
    gate.agent.will(Answer::Task(task));
    client.hello()
}

fn done(parts: &[Value]) -> Value {
    task("COMPLETED", &[artifact("notes", parts)])
}

/// Every kind of part that can be masked, around `words`.
fn parts(words: &str) -> Vec<Value> {
    vec![
        text(&format!("It is {words}.")),
        data(json!({ "lines": [{ "note": words }], "order": 4111111111111111_u64 })),
        file("text/csv", format!("a,{words}")),
        file("application/octet-stream", format!("a = {words}")),
        file("text/plain", [b"caf\xE9 ", words.as_bytes()].concat()),
        patched(file("image/png", b"\x89PNG"), json!({ "filename": words })),
    ]
}

#[test]
fn each_kind_of_part_is_masked_in_both_directions_and_every_dialect() {
    let contents = |parts: &[Value]| {
        Vec::from_iter(parts.iter().map(|part| ["text", "raw"].map(|key| part[key].clone())))
    };
    for (gate, way) in ways(guarded(json!({}))) {
        gate.agent.will(Answer::Task(done(&parts(CARD))));
        let reply = gate.alice().along(way).send(&parts(CARD));
        for got in [reply.parts(), gate.agent.last().message["parts"].items().to_vec()] {
            assert_lacks(json!(got), CARD);
            assert_eq!(got[1]["data"]["lines"][0]["note"], MASK, "{way:?}");
            assert!(got[1]["data"]["order"].is_number(), "{way:?}");
            // Translation to and from 0.3's proto bindings changes how often a file is encoded.
            if !way.is_translated() {
                assert_eq!(contents(&got), contents(&parts(MASK)), "{way:?}");
            }
        }
        assert_eq!(gate.record(&reply)["guarded"], json!({ "no-leaks": { "card": 12 } }), "{way:?}");
    }
}

#[test]
fn every_other_string_is_masked_but_the_ids() {
    let gate = Gate::start(guarded(json!({})));
    let extras = json!({ "metadata": { "id": CARD, "card_number": 4111111111111111_u64 }, "unknown": { "messageId": [CARD] } });
    let with_extras = |value: Value| patched(value, extras.clone());
    let part = with_extras(text("hello"));
    let message = with_extras(patched(
        agent_message(std::slice::from_ref(&part)),
        json!({ "messageId": "4111111111111111" }),
    ));
    let artifact = with_extras(patched(artifact(CARD, &[part]), json!({ "description": CARD })));
    let task = patched(
        task("INPUT_REQUIRED", &[artifact]),
        json!({ "history": [message], "status": with_extras(json!({ "message": message })) }),
    );
    gate.agent.will(Answer::Task(with_extras(task)));
    let reply =
        gate.alice().call(Method::Send, with_extras(json!({ "message": message, "configuration": extras })));
    for (got, ids) in [(reply.ok().to_string(), 2), (gate.agent.last().params.to_string(), 1)] {
        assert_eq!(got.matches("4111111111111111").count(), ids, "{got}");
        assert_lacks(got, CARD);
    }
    gate.alice().post(rpc("GetTask", json!({ "id": reply.task()["id"], "metadata": { "a": CARD } }))).ok();
    assert_eq!(gate.agent.last().params["metadata"]["a"], MASK);
    assert!(gate.metric("guard_finds_total", &[r#"guard="no-leaks""#, r#"kind="card""#]) > 0.0);
}

#[test]
fn a_text_file_keeps_its_charset() {
    let gate = Gate::start(guarded(json!({})));
    let utf16 =
        |words: &str| Vec::from_iter(format!("\u{FEFF}é {words}").encode_utf16().flat_map(u16::to_be_bytes));
    assert_eq!(
        answers(&gate, &gate.alice(), done(&[file("text/plain", utf16(CARD))])).parts()[0]["raw"],
        base64(utf16(MASK))
    );
}

#[test]
fn a_find_that_cannot_be_masked_denies() {
    let gate = Gate::start(guarded(json!({})));
    let link = |url: &str| json!({ "url": url, "mediaType": "image/png" });
    let utf32 = Vec::from_iter(CARD.chars().flat_map(|c| u32::from(c).to_le_bytes()));
    for part in [
        data(json!({ CARD: "ours" })),
        link("https://files.example.com/a?card=4111111111111111"),
        link("https://elsewhere.test/a.png"),
        file("application/pdf", format!("%PDF-1.4 ({CARD})")),
        file("text/plain; charset=utf-32", utf32),
    ] {
        let parts = [part];
        let refused = gate.refuses(INVALID_PARAMS, || gate.alice().send(&parts));
        assert_eq!(gate.record(&refused)["refused_by"], "no-leaks");
        assert_lacks(answers(&gate, &gate.alice(), done(&parts)).is(INVALID_REPLY), "4111");
    }
    let by_url = json!({ "extensions": ["https://elsewhere.test/ext"], "metadata": { "https://elsewhere.test/ext": 1 } });
    gate.alice()
        .call(
            Method::Send,
            hello_with(patched(by_url, json!({ "parts": [link("https://files.example.com/a")] }))),
        )
        .ok();
    assert_lacks(gate.agent.last().message, "REDACTED");
    gate.alice().send_with_webhook(patched(gate.webhook("/hook"), json!({ "token": CARD }))).ok();
}

#[test]
fn a_signed_link_to_a_file_passes_and_a_password_in_one_does_not() {
    let gate = Gate::start(guarded(json!({ "detect": ["secret"], "allow_hosts": null })));
    let link = |url: &str| done(&[json!({ "url": url, "mediaType": "image/png" })]);
    let signed = format!("https://files.example.com/a.png?token={}", gate.token(json!({})));
    assert_eq!(answers(&gate, &gate.alice(), link(&signed)).parts()[0]["url"], signed);
    answers(&gate, &gate.alice(), link("https://app:hunter2@files.example.com/a.png?a=b")).is(INVALID_REPLY);
}

#[test]
fn a_vague_key_takes_the_name_of_the_one_around_it() {
    let gate = Gate::start(guarded(json!({})));
    let number = json!({ "number": 4111111111111111_u64 });
    gate.alice().send(&[data(json!({ "card": number, "order": number }))]).ok();
    assert_eq!(
        gate.agent.last().message["parts"][0]["data"],
        json!({ "card": { "number": MASK }, "order": number })
    );
}

#[test]
fn a_label_beside_a_vague_key_names_its_value() {
    let gate = Gate::start(guarded(json!({ "detect": ["ssn", "phone"], "allow_hosts": null })));
    let record = |ssn: Value, phone: &str| {
        json!({
            "tags": [{ "Value": ssn, "Key": "ssn" }, { "Key": "order", "Value": 123456789 }],
            "telecom": { "name": "Ana", "system": "phone", "value": [phone] },
            "phone": { "type": "social", "number": phone },
            "phones": format!(r#"["{phone}"]"#),
            "call": { "type": "phone", "started": "1700000000" },
        })
    };
    gate.alice().send(&[data(record(json!(123456789), "2125550100"))]).ok();
    let masked = record(json!("[REDACTED:ssn]"), "[REDACTED:phone]");
    assert_eq!(gate.agent.last().message["parts"][0]["data"], masked);
}

#[test]
fn deny_refuses_a_request_or_a_reply_and_drops_a_message_of_the_history() {
    for (gate, way) in ways(guarded(json!({ "action": "deny" }))) {
        let alice = gate.alice().along(way);
        let refused = gate.refuses(INVALID_PARAMS, || alice.send(&[text(CARD)]));
        let withheld = answers(&gate, &alice, done(&[text(CARD)]));
        withheld.is(INVALID_REPLY);
        for (reply, reason) in [(refused, "request_guard"), (withheld, "reply_guard")] {
            let record = gate.record(&reply);
            assert_eq!(
                [&record["reason"], &record["refused_by"], &record["decision"]],
                [reason, "no-leaks", "deny"]
            );
            assert_lacks(format!("{reply} {record}"), "1111");
        }
        let history =
            [text(CARD), data(json!({ "a": CARD })), text("Kept")].map(|part| agent_message(&[part]));
        let task =
            answers(&gate, &alice, patched(done(&[text("fine")]), json!({ "history": history }))).task();
        assert_eq!(task["history"].items().len(), 1, "{way:?}: {task}");
        assert_has(task, "Kept");
    }
}

#[test]
fn what_the_caller_does_not_see_denies_nothing() {
    let hidden = json!({ "callers": { "alice": { "hide": ["metadata", "history"] } } });
    let gate = Gate::start(patched(guarded(json!({ "action": "deny" })), hidden));
    let task = patched(
        done(&[text("fine")]),
        json!({ "metadata": { "a": CARD }, "history": [agent_message(&[text(CARD)])] }),
    );
    let reply = answers(&gate, &gate.alice(), task.clone());
    assert_eq!((reply.prose().as_str(), &gate.record(&reply)["guarded"]), ("fine", &Value::Null));
    answers(&gate, &gate.bob(), task).is(INVALID_REPLY);
}

#[test]
fn a_guard_reads_only_its_callers_agents_and_direction() {
    let gate = Gate::start(guarded(json!({ "direction": "request", "agents": "agent", "except": "bob" })));
    for (client, sent) in [(gate.alice(), MASK), (gate.bob(), CARD), (gate.alice().via(RPC_01), CARD)] {
        gate.agent.will(Answer::Task(done(&[text(CARD)])));
        assert_eq!(client.send(&[text(CARD)]).prose(), CARD);
        assert_eq!(gate.agent.last().message["parts"][0]["text"], sent);
    }
}

#[test]
fn observe_changes_nothing_and_is_recorded() {
    let gate = Gate::start(guarded(json!({ "action": "deny", "mode": "observe" })));
    let parts = [text(CARD), data(json!({ CARD: 1 }))];
    gate.agent.will(Answer::Task(task("WORKING", &[artifact("notes", &[text("4111 11")])])));
    let reply = gate.alice().send(&parts);
    assert_eq!((reply.prose().as_str(), gate.agent.last().message["parts"].items()), ("4111 11", &parts[..]));
    let record = gate.record(&reply);
    assert_eq!(record["guarded"], json!({ "no-leaks": { "card": 2 } }));
    assert_eq!(record["observed"], json!(["guard no-leaks found `card`"]));
}

#[test]
fn contracts_and_conditions_hold_for_what_is_finally_sent() {
    let setup = Setup::new();
    setup.write("digits.json", json!({ "properties": { "pan": { "pattern": "^[0-9 ]*$" } } }));
    let contract = json!({ "schema": "digits.json", "media_types": ["text/plain"], "max_size": 60 });
    let rules = [
        json!({ "callers": "*", "agents": "*", "allow": "send", "when": r#"!message.text.contains("REDACTED")"# }),
    ];
    let policy = json!({ "agent": { "input": contract, "artifacts": [contract] }, "rules": rules });
    let gate = setup.start(patched(
        guarded(json!({ "patterns": { "a_very_long_name_for_a_short_code": "X[0-9]" } })),
        policy,
    ));
    for part in [data(json!({ "pan": CARD })), data(json!({ "note": "X1 X2" }))] {
        let parts = [part];
        assert_eq!(
            gate.record(&gate.refuses(INVALID_PARAMS, || gate.alice().send(&parts)))["reason"],
            "input_contract"
        );
        assert_eq!(gate.record(&answers(&gate, &gate.alice(), done(&parts)))["reason"], "reply_contract");
    }
    gate.refuses(FORBIDDEN, || gate.alice().send(&[text(CARD)]));
    gate.alice().send(&[data(json!({ "pan": "12", "note": CARD }))]).ok();
}
