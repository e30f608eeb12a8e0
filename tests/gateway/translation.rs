//! With `translate`, any caller reaches any agent. `dialects` shows that every protection still holds.

use crate::harness::*;

fn interfaces(card: &Value) -> Vec<String> {
    let name = |it: &Value| format!("{} {}", it["protocolBinding"].text(), it["protocolVersion"].text());
    card["supportedInterfaces"].items().iter().map(name).collect()
}

/// A gateway whose `agent` has these settings, and serves only these bindings and versions.
fn gate_for(served: &[(&str, &str)], settings: Value) -> Gate {
    let setup = Setup::new();
    let listed = served.iter().map(|(binding, version)| interface(&setup.agent.url(), binding, version));
    setup.agent.patch_card(json!({ "supportedInterfaces": Value::from_iter(listed) }));
    setup.start(json!({ "agents": { "agent": settings } }))
}

fn translating(served: &[(&str, &str)]) -> Gate {
    gate_for(served, json!({ "translate": true }))
}

#[test]
fn a_card_offers_both_versions_with_1_0_first() {
    let gate = Gate::start_translating(json!({}));
    for agent in MODERN {
        let mut expected = vec!["JSONRPC 1.0", "HTTP+JSON 1.0", "JSONRPC 0.3"];
        match agent {
            GRPC => expected.insert(2, "GRPC 1.0"),
            REST_03 => expected.push("HTTP+JSON 0.3"),
            _ => {}
        }
        let alice = gate.alice().to(&serving(agent));
        let card = alice.card().ok();
        assert_eq!(interfaces(&card), expected);
        assert_eq!(card["url"], format!("{PUBLIC_URL}/agents/{}", serving(agent)));
        assert_eq!([&card["preferredTransport"], &card["protocolVersion"]], ["JSONRPC", "0.3.0"]);
        let scheme = &card["securitySchemes"]["apiKey"];
        assert_eq!([&scheme["name"], &scheme["apiKeySecurityScheme"]["name"]], ["X-API-Key"; 2]);
        assert_eq!(card["security"].items().len(), 2);

        // The caller of an extended card has named its version, and a strict one refuses the other's fields.
        for caller in OFFERED {
            let extended = alice.via(caller).call(Method::ExtendedCard, json!({})).ok();
            let (own, other) = if caller == RPC_03 {
                ("url", "supportedInterfaces")
            } else {
                ("supportedInterfaces", "url")
            };
            assert_eq!((&extended[own], &extended[other]), (&card[own], &Value::Null));
        }
    }
}

#[test]
fn the_scheme_that_fetched_a_card_comes_first() {
    let gate = Gate::start_tls(json!({}));
    let certificate = gate.authority.client(Some(&gate.authority.issue("spiffe://example.com/ledger/1")));
    let ledger = gate.anonymous().tls(certificate);
    for (client, scheme) in [(gate.alice(), "apiKey"), (gate.staff(json!({})), "bearer"), (ledger, "mtls")] {
        let card = client.card().ok();
        assert_eq!(card["security"][0], json!({ scheme: [] }));
        assert_eq!(card["security"].items().len(), 3);
    }
}

#[test]
fn a_caller_may_have_cards_without_security_requirements() {
    let gate = Gate::start(json!({ "callers": { "bob": { "omit_security_requirements": true } } }));
    assert_eq!(
        gate.alice().card().ok()["securityRequirements"][0],
        json!({ "schemes": { "apiKey": { "list": [] } } })
    );
    for card in [gate.bob().card().ok(), gate.bob().call(Method::ExtendedCard, json!({})).ok()] {
        assert_lacks(&card, "securityRequirements");
        assert_has(&card["securitySchemes"], "X-API-Key");
    }
}

#[test]
fn a_refusal_names_what_the_agent_serves() {
    let gate = gate_for(&[("JSONRPC", "0.3"), ("HTTP+JSON", "0.3")], json!({}));
    let refused = gate.refuses(WRONG_VERSION, || gate.alice().hello());
    assert_has(refused, "A2A 1.0 over JSONRPC; it serves 0.3 over JSONRPC, 0.3 over HTTP+JSON");
    assert_lacks(gate.alice().card().ok(), "supportedInterfaces");
    gate.alice().via(RPC_03).hello().ok();

    gate.reload(json!({ "agents": { "agent": { "translate": true } } }));
    gate.alice().hello().ok();
    let refused = gate.refuses(WRONG_VERSION, || gate.alice().via(GRPC).to("agent").hello());
    assert_has(refused, "it serves 1.0 over JSONRPC, 1.0 over HTTP+JSON, 0.3 over JSONRPC");
}

#[test]
fn the_agent_is_called_in_the_nearest_dialect_and_the_record_says_which() {
    let gate = translating(&[("HTTP+JSON", "0.3"), ("GRPC", "1.0"), ("JSONRPC", "1.0")]);
    for (caller, agent, recorded) in [
        (RPC, RPC, json!([null, null])),
        (REST, RPC, json!([null, "JSONRPC"])),
        (RPC_03, REST_03, json!([null, "HTTP+JSON"])),
    ] {
        let record = gate.record(&gate.alice().via(caller).hello());
        assert_eq!(gate.agent.last().dialect, agent);
        assert_eq!(json!([record["agent_version"], record["agent_binding"]]), recorded);
    }

    let gate =
        gate_for(&[("JSONRPC", "0.3"), ("JSONRPC", "1.0")], json!({ "translate": true, "tenant": "acme" }));
    let record = gate.record(&gate.alice().via(RPC_03).hello());
    assert_eq!((gate.agent.last().dialect, &gate.agent.last().params["tenant"]), (RPC, &json!("acme")));
    assert_eq!(
        json!([record["version"], record["agent_version"], record["agent_binding"]]),
        json!(["0.3", "1.0", null])
    );
}

#[test]
fn version_0_1_is_not_translated() {
    let gate = Gate::start(json!({ "agent": { "translate": true } }));
    gate.refuses(WRONG_VERSION, || gate.alice().to("old").hello());
    gate.agent.will(Answer::Task(task("WORKING", &[])));
    assert_eq!(gate.alice().via(RPC_01).hello().task()["status"]["state"], "TASK_STATE_WORKING");
    assert_eq!(gate.agent.count(), 1);
}

#[test]
fn a_task_pauses_goes_on_and_is_cancelled() {
    let gate = Gate::start_translating(json!({}));
    let question = agent_message(&[text("Which year?")]);
    let paused = patched(task("INPUT_REQUIRED", &[]), json!({ "status": { "message": question } }));
    let link = json!({ "url": "https://files.example/a.pdf", "mediaType": "application/pdf" });
    for way in translated() {
        let alice = gate.alice().along(way);
        gate.agent.will(Answer::Task(paused.clone()));
        let asked = alice.hello().task();
        assert_eq!(asked["status"], paused["status"]);
        let (id, first) = (asked["id"].text(), gate.agent.last());

        let answer = hello_with(json!({ "taskId": id, "contextId": asked["contextId"], "parts": [link] }));
        gate.agent.will(Answer::Events(vec![status("WORKING"), status("INPUT_REQUIRED")]));
        let events = alice.call(Method::Stream, answer).results;
        let message = gate.agent.last().message;
        assert_eq!(json!([message["taskId"], message["contextId"]]), json!([first.task, first.context]));
        assert_eq!(message["parts"], json!([link]));
        let finals = Vec::from_iter(events.iter().map(|event| event["statusUpdate"]["final"].as_bool()));
        assert_eq!(finals, if way.caller == RPC_03 { [Some(false), Some(true)] } else { [None, None] });

        assert_eq!(alice.on_task(Method::Cancel, &id).task()["status"]["state"], "TASK_STATE_CANCELED");
        gate.agent.will(Answer::Message(question.clone()));
        assert_eq!(alice.hello().ok()["message"]["parts"], question["parts"]);
    }
}

#[test]
fn an_agents_error_has_the_callers_codes() {
    let gate = Gate::start_translating(json!({}));
    for way in translated() {
        let alice = gate.alice().along(way);
        let id = alice.start_task();
        if way.agent.binding == Binding::JsonRpc {
            for (code, expected) in [(-32602, INVALID_PARAMS), (-32004, UNSUPPORTED), (-32003, NO_PUSH)] {
                for method in [Method::Send, Method::Stream] {
                    gate.agent.will(Answer::Error(code, "Not today".into()));
                    assert_has(alice.on_task(method, &id).is(expected), "Not today");
                }
            }
        }
        gate.agent.update(&gate.agent.last().task, Value::Null);
        alice.get(&id).is(NOT_FOUND);
        alice.on_task(Method::Subscribe, &id).is(NOT_FOUND);
    }
}

#[test]
fn a_0_3_stream_that_opens_with_an_error_is_a_failed_call_in_1_0() {
    let gate = translating(&[("JSONRPC", "0.3")]);
    let error = json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": -32004, "message": "It has ended" } });
    let (alice, event) = (gate.alice().via(REST), format!("data: {error}\n\n"));
    gate.agent.will(Answer::Raw(Raw::new(200, "text/event-stream", event.clone())));
    assert_eq!(alice.stream().finish().is(UNSUPPORTED).status, 400);

    let (feed, stream) = gate.open_stream(&alice);
    feed.write(Piece::Bytes(event.into()));
    let reply = stream.finish();
    assert_eq!((reply.is(UNSUPPORTED).status, reply.results.len()), (200, 1));
}

#[test]
fn an_agent_of_either_version_has_lists() {
    let gate = Gate::start_translating(json!({}));
    let done = patched(
        task("COMPLETED", &[artifact("notes", &[text("done")])]),
        json!({ "history": [agent_message(&[text("thinking")])] }),
    );
    for agent in MODERN {
        let (alice, bob) = (gate.alice().to(&serving(agent)), gate.bob().to(&serving(agent)));
        gate.agent.will(Answer::Task(done.clone()));
        let made = alice.hello().task();
        for caller in [RPC, REST] {
            assert_eq!(
                alice.via(caller).list(json!({ "includeArtifacts": true })).ok()["tasks"],
                json!([made])
            );
            assert_eq!((gate.agent.last().dialect, gate.agent.last().method), (agent, Method::Get));
            assert_lacks(alice.via(caller).list(json!({ "historyLength": 0 })).ok(), "thinking");
            assert_eq!(bob.via(caller).list(json!({})).ok()["tasks"], json!([]));
        }
    }
}

#[test]
fn extensions_are_named_in_both_spellings() {
    const URI: &str = "https://example.com/ext/v1";
    let gate = Gate::start_translating(json!({}));
    let (current, old) = ("a2a-extensions", "x-a2a-extensions");
    for (caller, agent, callers_name, agents_name) in
        [(RPC, RPC_03, current, old), (RPC_03, RPC, old, current)]
    {
        let alice = gate.alice().along(Way { caller, agent }).header(callers_name, URI);
        let error = json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": -32004, "message": "No" } });
        gate.agent.will(Answer::Raw(Raw::json(error).header(agents_name, URI)));
        assert_eq!(alice.hello().header(callers_name), URI);
        assert_eq!(gate.agent.last().seen.header(agents_name), URI);
    }
}

#[test]
fn what_the_other_version_cannot_say_is_recorded() {
    let gate = translating(&[("JSONRPC", "0.3")]);
    let stray = hello_with(json!({ "file": { "uri": "https://files.example/unchecked" } }));
    let reply = gate.alice().call(Method::Send, stray);
    assert_lacks(gate.agent.last().seen, "unchecked");
    assert_eq!(gate.record(&reply)["untranslated"].items().len(), 1);
    assert_eq!(gate.record(&gate.alice().hello())["untranslated"], Value::Null);
}

#[test]
fn a_notification_arrives_in_the_version_that_it_was_registered_in() {
    let gate = Gate::start_translating(json!({}));
    for (row, way) in translated().into_iter().enumerate() {
        let path = format!("/hook/{row}");
        gate.agent.will(Answer::Task(task("WORKING", &[])));
        let id = gate.alice().along(way).send_with_webhook(gate.webhook(&path)).task()["id"].clone();
        // Whatever their binding, 0.3 agents notify in JSON-RPC's shapes.
        let call = gate.agent.last();
        let call = Call { dialect: Dialect::new(call.dialect.version, Binding::JsonRpc), ..call };
        gate.notify(&call, status("WORKING")).ok();
        gate.notify(&call, json!({ "task": task("COMPLETED", &[]) })).ok();

        let delivered = gate.hooks.awaits(&path, 2);
        let (update, end) = (delivered[0].json(), delivered[1].json());
        if way.caller == RPC_03 {
            assert_eq!(json!([update["kind"], update["taskId"]]), json!(["status-update", id]));
            assert_eq!(json!([end["kind"], end["status"]["state"]]), json!(["task", "completed"]));
        } else {
            assert_eq!(update["statusUpdate"]["taskId"], id);
            assert_eq!(end["task"]["status"]["state"], "TASK_STATE_COMPLETED");
        }
    }
}

#[test]
fn a_send_waits_for_an_agent_that_does_not() {
    let gate = Gate::start_translating(json!({}));
    for (caller, agent) in MODERN.into_iter().flat_map(|agent| OFFERED.map(|caller| (caller, agent))) {
        let before = gate.agent.count();
        gate.agent.will(Answer::Task(task("SUBMITTED", &[])));
        gate.agent.will(Answer::Task(task("COMPLETED", &[artifact("notes", &[text("pay\u{200B}ment")])])));
        let alice = gate.alice().via(caller).to(&serving(agent));
        let reply = alice.hello();
        assert_eq!(reply.ok()["task"]["status"]["state"], "TASK_STATE_COMPLETED");
        assert_eq!((reply.prose(), gate.agent.count()), ("payment".into(), before + 2));
        alice.get(&reply.task()["id"].text()).ok();
    }
}

#[test]
fn a_wait_ends_at_a_pause_a_refusal_an_error_or_the_timeout() {
    let artifacts = json!([{ "name": "verdict", "schema": "verdict.json" }]);
    let gate = gate_for(&[("JSONRPC", "1.0")], json!({ "translate": true, "artifacts": artifacts }));
    let after = |answers: Vec<Answer>| {
        gate.agent.will(Answer::Task(task("WORKING", &[])));
        answers.into_iter().for_each(|answer| gate.agent.will(answer));
        gate.alice().hello()
    };
    let paused = after(vec![Answer::Task(task("WORKING", &[])), Answer::Task(task("INPUT_REQUIRED", &[]))]);
    assert_eq!(paused.task()["status"]["state"], "TASK_STATE_INPUT_REQUIRED");

    let bad = artifact("verdict", &[data(json!({ "valid": "leaked" }))]);
    assert_lacks(after(vec![Answer::Task(task("COMPLETED", &[bad]))]).is(INVALID_REPLY), "leaked");

    let no_get = after(vec![Answer::Error(-32601, "No such method".into())]);
    assert_eq!(no_get.task()["status"]["state"], "TASK_STATE_WORKING");
    assert_has(&gate.record(&no_get)["detail"], "the agent answered error -32601");

    gate.reload(json!({ "agents": { "agent": { "translate": true, "timeout": "500ms" } } }));
    let late = found("a send that is answered in time", || Some(after(vec![])).filter(Reply::is_ok));
    assert_eq!(late.task()["status"]["state"], "TASK_STATE_WORKING");
    assert_has(&gate.record(&late)["detail"], "the wait for the task ended");
}

#[test]
fn a_stream_that_is_one_finished_task_is_unfolded() {
    let gate = Gate::start_translating(json!({}));
    let notes = artifact("notes", &[text("done")]);
    let finished = json!({ "task": task("COMPLETED", std::slice::from_ref(&notes)) });
    for (caller, agent) in MODERN.into_iter().flat_map(|agent| OFFERED.map(|caller| (caller, agent))) {
        let alice = gate.alice().via(caller).to(&serving(agent));
        gate.agent.will(Answer::Events(vec![finished.clone()]));
        let reply = alice.stream().finish();
        let [start, update, end] = &reply.results[..] else { panic!("{reply}") };
        assert_eq!(start["task"]["status"]["state"], "TASK_STATE_WORKING");
        assert_eq!((reply.prose(), &update["artifactUpdate"]["lastChunk"]), ("done".into(), &json!(true)));
        assert_eq!(end["statusUpdate"]["status"]["state"], "TASK_STATE_COMPLETED");
        assert_eq!(end["statusUpdate"]["taskId"], start["task"]["id"]);
    }

    let alice = gate.alice().to(&serving(RPC_03));
    gate.agent.will(Answer::Events(vec![started(), finished.clone()]));
    let reply = alice.stream().finish();
    assert_eq!(Vec::from_iter(reply.results.iter().map(|it| it.get("task").is_some())), [true, false, false]);
    let streamed = vec![started(), chunk(notes, &["lastChunk"]), finished];
    let resumed =
        vec![json!({ "task": task("INPUT_REQUIRED", &[]) }), status("WORKING"), status("COMPLETED")];
    for events in [streamed, resumed] {
        let id = alice.start_task();
        gate.agent.will(Answer::Events(events));
        assert_eq!(alice.on_task(Method::Stream, &id).results.len(), 3);
    }
}

#[test]
fn a_caller_that_writes_no_kind_is_answered_in_both_shapes() {
    let gate = Gate::start_translating(json!({}));
    let untagged = json!({ "message": { "messageId": "m", "role": "user", "parts": [{ "text": "hello" }] } });
    for agent in [RPC, RPC_03] {
        let alice = gate.alice().via(RPC_03).to(&serving(agent));
        let both = alice.post(rpc("message/send", &untagged)).ok();
        assert_eq!(json!([both["kind"], both["task"]["status"]["state"]]), json!(["task", "completed"]));
        assert_eq!(both["task"]["id"], both["id"]);
        alice.get(&both["id"].text()).ok();
        assert_lacks(alice.hello().body, r#""task":"#);
    }
}

#[test]
fn without_the_setting_nothing_is_awaited_unfolded_or_respelt() {
    let gate = Gate::start(json!({}));
    let alice = gate.alice().via(RPC_03).header("x-a2a-extensions", "https://example.com/ext/v1");
    gate.agent.will(Answer::Task(task("WORKING", &[])));
    assert_eq!(
        alice.send_with_webhook(gate.webhook("/hook")).task()["status"]["state"],
        "TASK_STATE_WORKING"
    );
    let call = gate.agent.last();
    assert_eq!((call.method, call.seen.header("a2a-extensions")), (Method::Send, String::new()));

    gate.notify(&Call { dialect: RPC, ..call }, status("COMPLETED")).ok();
    assert_has(&gate.hooks.awaits("/hook", 1)[0], "TASK_STATE_COMPLETED");

    gate.agent.will(Answer::Events(vec![json!({ "task": task("COMPLETED", &[]) })]));
    assert_eq!(alice.stream().finish().results.len(), 1);
}
