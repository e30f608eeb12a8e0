//! A slip with one reading is put right before the checks, and is audited.

use crate::harness::*;

const PROTO_JSON: [Dialect; 3] = [RPC, REST, REST_03];
const OVER_HTTP: [Dialect; 4] = [RPC, REST, RPC_03, REST_03];

fn finished() -> Value {
    let ids = json!({ "id": "raw-task", "contextId": "raw-context" });
    patched(ids, task("COMPLETED", &[artifact("verdict", &[data(json!({ "valid": true }))])]))
}

/// One event with exactly this result, in answer to the request id 1.
fn event(dialect: Dialect, result: Value) -> Piece {
    let json = match dialect.binding {
        Binding::JsonRpc => json!({ "jsonrpc": "2.0", "id": 1, "result": result }),
        _ => result,
    };
    Piece::Bytes(format!("data: {json}\n\n").into_bytes())
}

fn under_contract() -> Gate {
    Gate::start(json!({ "agent": { "artifacts": [{ "schema": "verdict.json" }], "expose": ["metadata"] } }))
}

#[test]
fn a_reply_in_another_dialects_form_is_sealed_and_held_to_the_contract() {
    let gate = under_contract();
    for dialect in [RPC, REST] {
        let answer = |task: Value| {
            gate.agent.will(Answer::Result(spell(RPC_03, task)));
            gate.alice().via(dialect).hello()
        };
        let status = json!({ "status": { "timestamp": "2027-01-04T10:06:45" } });
        let reply = answer(patched(finished(), status));
        let status = json!({ "state": "TASK_STATE_COMPLETED", "timestamp": "2027-01-04T10:06:45Z" });
        assert_eq!(reply.ok()["task"]["status"], status);
        assert_lacks(&reply.body, "\"raw-task\"");
        assert_lacks(&reply.body, "kind");
        assert_eq!(gate.record(&reply)["repaired"], json!(["enum_spelling", "wrapper", "tag", "timestamp"]));
        let breach = json!({ "artifacts": [{ "parts": [data(json!({ "valid": "no" }))] }] });
        answer(patched(finished(), breach)).is(INVALID_REPLY);
    }
}

#[test]
fn a_proper_call_has_no_repairs() {
    let gate = Gate::start(json!({}));
    for dialect in EVERY {
        let alice = gate.alice().via(dialect);
        for reply in [alice.hello(), alice.stream().finish()] {
            reply.ok();
            assert_eq!(gate.record(&reply)["repaired"], Value::Null, "{dialect:?}");
        }
    }
}

#[test]
fn a_file_in_the_other_form_is_cleaned_and_its_link_is_checked() {
    let gate = Gate::start(json!({}));
    let older = |file: Value| gate.alice().send(&[json!({ "kind": "file", "file": file })]);
    let reply = older(json!({ "bytes": base64("a\u{202E}b"), "mimeType": "text/plain" }));
    assert_eq!(gate.agent.last().message["parts"], json!([file("text/plain", "ab")]));
    assert_eq!(gate.record(&reply)["repaired"], json!(["tag", "part_form"]));
    gate.refuses(INVALID_PARAMS, || older(json!({ "uri": "file:///report.txt" })));
}

#[test]
fn a_stray_copy_gets_round_neither_a_seal_nor_a_contract() {
    let copy = patched(finished(), json!({ "artifacts": [artifact("notes", &[text("leaked")])] }));
    for gate in [Gate::start(json!({})), under_contract()] {
        for dialect in OVER_HTTP {
            let inner = patched(spell(dialect, finished()), json!({ "task": copy }));
            let result = match PROTO_JSON.contains(&dialect) {
                true => patched(copy.clone(), json!({ "task": inner })),
                false => inner,
            };
            gate.agent.will(Answer::Result(result.clone()));
            let sent = gate.alice().via(dialect).hello();
            let feed = gate.agent.will_feed();
            feed.write(event(dialect, result));
            drop(feed);
            for reply in [sent, gate.alice().via(dialect).stream().finish()] {
                assert_eq!(reply.parts().len(), 1);
                ["leaked", "\"raw-task\"", "\"raw-context\""]
                    .iter()
                    .for_each(|it| assert_lacks(&reply.body, it));
                assert_eq!(gate.record(&reply)["repaired"], json!(["stray_copy"]));
            }
        }
    }
}

#[test]
fn a_notification_is_repaired_too() {
    let gate = Gate::start(json!({}));
    gate.alice().send_with_webhook(patched(gate.webhook("/hook"), json!({ "token": "mine" }))).ok();
    let call = gate.agent.last();
    let update =
        json!({ "taskId": call.task, "status": { "state": "completed" }, "task": { "id": call.task } });
    let relay = call.webhook.unwrap()["url"].text();
    gate.relay(&relay, json!({ "statusUpdate": update }).to_string()).ok();
    let seen = gate.hooks.awaits("/hook", 1).remove(0);
    assert_eq!(seen.json()["statusUpdate"]["status"]["state"], "TASK_STATE_COMPLETED");
    assert_lacks(seen.json(), &format!("\"{}\"", call.task));
    assert_eq!(
        ["x-a2a-notification-token", "a2a-notification-token"].map(|name| seen.header(name)),
        ["mine"; 2]
    );
}

#[test]
fn events_that_are_not_a2as_are_left_out() {
    let gate = Gate::start(json!({}));
    let ping = || Piece::Bytes(b"event: ping\ndata: {\"type\":\"ping\"}\n\n".to_vec());
    for dialect in OVER_HTTP {
        let stream = |pieces: Vec<Piece>| {
            let feed = gate.agent.will_feed();
            pieces.into_iter().for_each(|piece| feed.write(piece));
            drop(feed);
            gate.alice().via(dialect).stream().finish()
        };
        let done = Piece::Bytes(b"data: [DONE]\n\n".to_vec());
        let reply =
            stream(vec![ping(), Piece::Event(started()), ping(), Piece::Event(status("COMPLETED")), done]);
        assert!(reply.is_ok() && reply.results.len() == 2, "{reply}");
        assert_eq!(gate.record(&reply)["repaired"], json!(["foreign_event"]));
        stream(vec![ping()]).is(INVALID_REPLY);
        stream(vec![Piece::Event(started()), Piece::Bytes(b"event: error\ndata: oh\n\n".to_vec())])
            .is(INVALID_REPLY);
    }
}

#[test]
fn plain_json_under_the_type_of_a_stream_is_one_event() {
    let gate = Gate::start(json!({}));
    let error = json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": -32004, "message": "No streams" } });
    for body in [error.to_string(), format!("{error:#}")] {
        gate.agent.will(Answer::Raw(Raw::new(200, "text/event-stream", body)));
        gate.alice().via(RPC_03).stream().finish().is(UNSUPPORTED);
    }
    gate.agent.will(Answer::Raw(Raw::new(
        200,
        "text/event-stream",
        json!({ "task": finished() }).to_string(),
    )));
    let reply = gate.alice().via(REST).stream().finish();
    assert_eq!(reply.parts().len(), 1);
    assert_eq!(gate.record(&reply)["repaired"], json!(["unframed_event"]));
}

#[test]
fn a_first_chunk_does_not_append_unless_the_task_may_have_its_start() {
    let gate = Gate::start(json!({}));
    let appended = || chunk(artifact("notes", &[text("a ")]), &["append"]);
    let appends = |reply: Reply| {
        Vec::from_iter(reply.results[1..].iter().map(|it| it["artifactUpdate"]["append"] == true))
    };
    for dialect in MODERN {
        let alice = gate.alice().via(dialect);
        let id = alice.start_task();
        gate.agent.will(Answer::Events(vec![started(), appended(), appended()]));
        assert_eq!(appends(alice.stream().finish()), [false, true]);
        gate.agent.will(Answer::Events(vec![started(), appended()]));
        assert_eq!(appends(alice.on_task(Method::Subscribe, &id)), [true]);
        gate.agent.will(Answer::Events(vec![status("WORKING"), appended()]));
        assert_eq!(appends(alice.stream().finish()), [true]);
    }
}

#[test]
fn an_agent_whose_sdk_added_0_3_to_its_card_is_called_in_1_0_if_calls_are_translated() {
    for (translate, called_in) in [(false, RPC_03), (true, RPC)] {
        let setup = Setup::new();
        let interfaces = [json!({ "url": "/rpc", "protocolBinding": "JSONRPC" })];
        setup.agent.patch_card(
            json!({ "supportedInterfaces": interfaces, "url": "/rpc", "protocolVersion": "0.3" }),
        );
        let gate = setup.start(json!({ "agents": { "agent": { "translate": translate } } }));
        gate.alice().hello().ok();
        gate.alice().via(RPC_03).hello().ok();
        assert_eq!(gate.agent.last().dialect, called_in);
    }
}

#[test]
fn a_rest_caller_reaches_a_task_with_a_colon_in_its_id_unless_the_agents_path_would_hold_it() {
    for binding in ["JSONRPC", "HTTP+JSON"] {
        let setup = Setup::new();
        setup.agent.patch_card(json!({ "supportedInterfaces": [interface("/", binding, "1.0")] }));
        let gate = setup.start(json!({ "agents": { "agent": { "translate": true } } }));
        gate.agent.will(Answer::Task(patched(finished(), json!({ "id": "thread:run" }))));
        let id = gate.alice().start_task();
        for (verb, operation) in [("GET", ""), ("POST", ":cancel")] {
            let call = || gate.alice().via(REST).below(verb, &format!("/tasks/{id}{operation}"), "");
            if binding == "JSONRPC" {
                assert_eq!(call().task()["id"], id);
            } else {
                gate.refuses(INVALID_PARAMS, call);
                gate.refuses(INVALID_PARAMS, || gate.alice().get(&id));
            }
        }
    }
}

#[test]
fn a_get_with_a_null_id_is_answered_with_one() {
    let gate = Gate::start(json!({}));
    let alice = gate.alice().via(RPC_03);
    let id = alice.start_task();
    let reply = alice.post(rpc("tasks/get", json!({ "id": id })).replace(r#""id":1"#, r#""id":null"#));
    assert_eq!(reply.task()["id"], id);
    assert_has(&reply.body, r#""id":null"#);
    assert_eq!(gate.record(&reply)["repaired"], json!(["request_id"]));
}

#[test]
fn only_a_redirect_for_a_final_slash_is_followed_and_only_once() {
    let (gate, elsewhere) = (Gate::start(json!({})), Site::start());
    let redirect = |status, to: &str| gate.agent.will(Answer::Raw(Raw::empty(status).header("location", to)));
    for (status, to) in [(307, format!("{}/rpc/", gate.agent.url())), (308, "/rpc/".into())] {
        redirect(status, &to);
        let reply = gate.alice().hello();
        reply.ok();
        assert_eq!(gate.agent.last().seen.target, "/rpc/");
        assert_eq!(gate.record(&reply)["repaired"], json!(["final_slash"]));
    }
    let foreign = format!("{}/rpc/", elsewhere.url());
    for redirects in
        [&[(307, &*foreign)][..], &[(307, "/other/")], &[(302, "/rpc/")], &[(307, "/rpc/"), (307, "/rpc")]]
    {
        let before = gate.agent.count();
        redirects.iter().for_each(|(status, to)| redirect(*status, to));
        gate.alice().hello().is(BAD_GATEWAY);
        assert_eq!(gate.agent.count() - before, redirects.len());
    }
    assert!(elsewhere.seen().is_empty());
}
