//! Every protection holds in every version and binding, and in every pair of them that is translated.

use crate::harness::*;

const ON_A_TASK: [Method; 8] = [
    Method::Get,
    Method::Cancel,
    Method::Subscribe,
    Method::Send,
    Method::Stream,
    Method::PushGet,
    Method::PushList,
    Method::PushDelete,
];

#[test]
fn the_agent_is_called_in_its_dialect_and_the_caller_answered_in_its_own() {
    let parts = [text("hello"), data(json!({ "unit": "kg" })), file("image/png", b"\x89PNG\0")];
    for (gate, way) in ways(json!({})) {
        let alice = gate.alice().along(way);
        gate.agent.will(Answer::Task(task("WORKING", &[artifact("copy", &parts)])));
        let reply = alice.send(&parts);
        let (id, sent) = (reply.task()["id"].text(), gate.agent.last());
        assert_eq!(sent.message["parts"], json!(parts));
        assert_eq!(reply.parts(), parts);

        if way.offers(Method::PushCreate) {
            alice.add_webhook(&id, gate.webhook("/hook")).ok();
        }
        for method in ON_A_TASK.into_iter().filter(|method| way.offers(*method)) {
            alice.on_task(method, &id).ok();
            let call = gate.agent.last();
            assert_eq!((call.dialect, call.method, &call.task), (way.agent, method, &sent.task));
        }
    }
}

#[test]
fn each_kind_of_credential_is_checked() {
    for (gate, way) in ways(over_tls()) {
        let certified = |name| gate.authority.client(Some(&gate.authority.issue(name)));
        let (ledger, stranger) =
            (certified("spiffe://example.com/ledger/1"), certified("spiffe://example.com/x"));
        let nobody = gate.anonymous().along(way);
        let expired = gate.token(json!({ "exp": 1_000_000 }));
        for bad in [nobody.clone(), nobody.header("x-api-key", key("mallory")), nobody.bearer(&expired)] {
            let reply = gate.refuses(UNAUTHENTICATED, || bad.hello());
            assert!(way.caller.binding == Binding::Grpc || !reply.header("www-authenticate").is_empty());
            gate.refuses(UNAUTHENTICATED, || bad.stream().finish());
            gate.refuses(UNAUTHENTICATED, || bad.get("any"));
        }
        gate.refuses(FORBIDDEN, || nobody.bearer(&gate.token(json!({ "groups": ["guests"] }))).hello());
        gate.refuses(FORBIDDEN, || nobody.tls(stranger.clone()).hello());

        for (good, principal) in [
            (nobody.header("x-api-key", key("alice")), "key:alice"),
            (nobody.bearer(&gate.token(json!({}))), "jwt:https://login.example#carol"),
            (nobody.tls(ledger.clone()), "mtls:spiffe://example.com/ledger/1"),
        ] {
            good.hello().ok();
            let seen = gate.agent.last().seen;
            assert_eq!(seen.header("x-gate-caller"), principal);
            assert_eq!(seen.header("authorization") + &seen.header("x-api-key"), "");
        }
    }
}

#[test]
fn nothing_is_allowed_until_a_rule_allows_it() {
    let policy = json!({ "rules": [rule("alice", "allow", &["all"]), rule("bob", "allow", &["send"])] });
    for (gate, way) in ways(policy) {
        let (alice, bob) = (gate.alice().along(way), gate.bob().along(way));
        let (hers, his) = (alice.start_task(), bob.start_task());
        bob.stream().finish().ok();
        for method in [Method::Get, Method::Cancel, Method::Subscribe, Method::PushList] {
            if way.offers(method) {
                gate.refuses(FORBIDDEN, || bob.on_task(method, &his));
                alice.on_task(method, &hers).ok();
            }
        }
        for method in [Method::List, Method::ExtendedCard].into_iter().filter(|it| way.offers(*it)) {
            gate.refuses(FORBIDDEN, || bob.call(method, json!({})));
            alice.call(method, json!({})).ok();
        }
        gate.refuses(FORBIDDEN, || bob.send_with_webhook(gate.webhook("/hook")));
        alice.send_with_webhook(gate.webhook("/hook")).ok();
        gate.refuses(FORBIDDEN, || gate.staff(json!({})).along(way).hello());
    }
}

#[test]
fn a_deny_on_cancel_beats_an_allow_in_every_spelling() {
    let rules =
        [rule("bob", "deny", &["cancel"]), rule("bob", "allow", &["all"]), rule("alice", "allow", &["all"])];
    for (gate, way) in ways(json!({ "rules": rules })).filter(|(_, way)| way.offers(Method::Cancel)) {
        let (alice, bob) = (gate.alice().along(way), gate.bob().along(way));
        let his = bob.start_task();
        let reply = gate.refuses(FORBIDDEN, || bob.on_task(Method::Cancel, &his));
        assert_eq!(gate.record(&reply)["rule"], "bob-deny");
        let cancelled = alice.on_task(Method::Cancel, &alice.start_task()).task();
        assert_eq!(cancelled["status"]["state"], "TASK_STATE_CANCELED");
    }
}

#[test]
fn all_dialects_draw_on_one_rate_limit() {
    for (gate, ways) in gates(json!({})) {
        gate.reload(json!({ "rate_limits": [{ "operations": "send", "rate": "1/h", "burst": ways.len() }] }));
        let tasks = Vec::from_iter(ways.iter().map(|way| gate.alice().along(*way).start_task()));
        for (way, task) in ways.into_iter().zip(tasks) {
            let alice = gate.alice().along(way);
            let reply = gate.refuses(TOO_MANY, || alice.hello());
            assert!(reply.header("retry-after").parse::<u32>().unwrap() > 0);
            gate.refuses(TOO_MANY, || alice.stream().finish());
            alice.get(&task).ok();
            gate.bob().along(way).hello().ok();
        }
    }
}

#[test]
fn size_limits_bind_the_caller_and_the_agent() {
    let (fits, too_large) = ([text(&"a".repeat(7000))], [text(&"a".repeat(8200))]);
    for (gate, way) in ways(json!({ "limits": { "message_size": "8 KiB" } })) {
        let alice = gate.alice().along(way);
        gate.refuses(TOO_LARGE, || alice.send(&too_large));
        gate.agent.will(Answer::Task(task("COMPLETED", &[artifact("big", &fits)])));
        assert_eq!(alice.send(&fits).parts(), fits);
        gate.agent.will(Answer::Task(task("COMPLETED", &[artifact("big", &too_large)])));
        alice.hello().is(INVALID_REPLY);
        gate.agent.will(Answer::Events(vec![started(), chunk(artifact("big", &too_large), &[])]));
        assert!(alice.stream().finish().is(INVALID_REPLY).parts().is_empty());
    }
}

#[test]
fn hidden_text_is_removed_in_both_directions() {
    let parts = |hidden: &str| {
        let word = format!("pay{hidden}ment");
        [text(&word), data(json!({ &word: [&word] })), file("text/plain", &word)]
    };
    let (dirty, clean) = (parts("\u{202E}\u{E0041}\u{200B}"), parts(""));
    for (gate, way) in ways(json!({})) {
        let alice = gate.alice().along(way);
        gate.agent.will(Answer::Task(task("COMPLETED", &[artifact("re\u{200B}port", &dirty)])));
        let reply = alice.send(&dirty);
        assert_eq!(gate.agent.last().message["parts"], json!(clean));
        assert_eq!(reply.task()["artifacts"][0]["name"], "report");
        assert_eq!(reply.parts(), clean);
        assert_eq!(alice.get(&reply.task()["id"].text()).parts(), clean);

        let last = chunk(artifact("report", &dirty), &["lastChunk"]);
        gate.agent.will(Answer::Events(vec![started(), last, status("COMPLETED")]));
        assert_eq!(alice.stream().finish().parts(), clean);

        gate.agent.will(Answer::Error(-32603, "no su\u{202E}ch thing".into()));
        assert_eq!(alice.hello().error.unwrap()["message"], "no such thing");
    }
}

#[test]
fn the_input_contract_judges_what_callers_send() {
    let policy = json!({ "agent": { "input": { "schema": "request.json" } } });
    for (gate, way) in ways(policy) {
        let alice = gate.alice().along(way);
        for bad in [data(json!({ "invoice": "seven" })), text("hello"), file("image/png", "x")] {
            gate.refuses(INVALID_PARAMS, || alice.send(std::slice::from_ref(&bad)));
            gate.refuses(INVALID_PARAMS, || alice.call(Method::Stream, saying(&[bad])));
        }
        alice.send(&[data(json!({ "invoice": 7 }))]).ok();
        alice.send(&[text(r#"{"invoice": 7}"#)]).ok();
    }
}

#[test]
fn an_artifact_is_judged_wherever_it_travels() {
    let (good, bad) = ([data(json!({ "valid": true }))], [data(json!({ "valid": "leaked" }))]);
    let policy = json!({ "agent": { "artifacts": [{ "name": "verdict", "schema": "verdict.json" }] } });
    for (gate, way) in ways(policy) {
        let alice = gate.alice().along(way);
        let id = alice.start_task();
        for method in ON_A_TASK.into_iter().take(5).filter(|method| way.offers(*method)) {
            let answer_with = |parts: &[Value]| {
                let verdict = artifact("verdict", parts);
                gate.agent.will(match method {
                    Method::Stream | Method::Subscribe => {
                        Answer::Events(vec![started(), chunk(verdict, &[]), status("COMPLETED")])
                    }
                    _ => Answer::Task(task("COMPLETED", &[verdict])),
                });
                alice.on_task(method, &id)
            };
            assert_eq!(answer_with(&good).parts(), good);
            assert_lacks(answer_with(&bad).is(INVALID_REPLY), "leaked");
        }
    }
}

#[test]
fn a_task_made_in_one_binding_is_guarded_in_all_the_others() {
    for (gate, made_in) in ways(json!({})).filter(|(_, way)| MODERN.contains(&way.caller)) {
        gate.agent.will(Answer::Task(task("WORKING", &[])));
        let id = gate.alice().along(made_in).start_task();
        let unsealed = gate.agent.last().task;
        let to_that_agent = match made_in.is_translated() {
            true => translated().into_iter().filter(|way| way.agent == made_in.agent).collect(),
            false => Vec::from(MODERN.map(|dialect| Way { caller: dialect, agent: dialect })),
        };
        for way in to_that_agent {
            let (alice, bob) = (gate.alice().along(way), gate.bob().along(way));
            for method in ON_A_TASK {
                let foreign = gate.refuses(NOT_FOUND, || bob.on_task(method, &id));
                let unknown = gate.refuses(NOT_FOUND, || alice.on_task(method, &unsealed));
                assert_eq!(foreign.body, unknown.body);
            }
            gate.refuses(NOT_FOUND, || bob.add_webhook(&id, gate.webhook("/hook")));
            assert_eq!(alice.get(&id).task()["id"], id);
        }
    }
}

#[test]
fn ids_that_callers_choose_in_0_1_are_theirs_alone() {
    let gate = Gate::start(json!({}));
    for dialect in [RPC_01, PLAIN] {
        let (alice, bob) = (gate.alice().via(dialect), gate.bob().via(dialect));
        let id = format!("job-{}", dialect.binding as u8);
        let params = hello_with(json!({ "taskId": id, "contextId": "session-1" }));
        let made = alice.call(Method::Send, params.clone()).task();
        assert_eq!((made["id"].text(), made["contextId"].text()), (id.clone(), "session-1".into()));
        let hers = gate.agent.last();
        assert_lacks(&hers.seen, "job-");

        bob.get(&id).is(NOT_FOUND);
        bob.get(&hers.task).is(NOT_FOUND);
        bob.call(Method::Send, params).ok();
        let his = gate.agent.last();
        assert!(his.task != hers.task && his.context != hers.context);
        for other in [RPC_01, PLAIN] {
            let again = alice.via(other).get(&id).task();
            assert_eq!((&again["id"], &again["contextId"]), (&made["id"], &made["contextId"]));
            assert_eq!(gate.agent.last().task, hers.task);
        }
    }
}

#[test]
fn every_event_carries_the_id_that_the_caller_can_use() {
    for (gate, way) in ways(json!({})) {
        let alice = gate.alice().along(way);
        let events = vec![started(), chunk(artifact("notes", &[text("a")]), &[]), status("COMPLETED")];
        gate.agent.will(Answer::Events(events));
        let reply = alice.stream().finish();
        let [_, update, end] = &reply.results[..] else { panic!("{reply}") };
        let id = end["statusUpdate"]["taskId"].text();
        assert_eq!(update["artifactUpdate"]["taskId"], id);
        assert_eq!(end["statusUpdate"]["final"] == true, way.caller.version != Version::V1_0);
        assert_lacks(&reply, &format!("\"{}\"", gate.agent.last().task));
        alice.get(&id).ok();
    }
}

#[test]
fn a_reply_about_another_task_is_never_sealed() {
    for (gate, way) in ways(json!({})) {
        let alice = gate.alice().along(way);
        let id = alice.start_task();
        gate.agent.will(Answer::Task(patched(task("WORKING", &[]), json!({ "id": "elsewhere" }))));
        assert_lacks(alice.get(&id).is(INVALID_REPLY), "elsewhere");
        let stray = patched(status("COMPLETED"), json!({ "statusUpdate": { "taskId": "elsewhere" } }));
        gate.agent.will(Answer::Events(vec![started(), stray]));
        assert_lacks(alice.stream().finish().is(INVALID_REPLY), "elsewhere");
        alice.get(&id).ok();
    }
}

#[test]
fn a_webhook_on_an_unlisted_host_is_refused_inline_and_by_the_create_call() {
    let unlisted = Site::start();
    let config = json!({ "id": "hook", "url": unlisted.url() });
    for (gate, way) in ways(json!({})) {
        let alice = gate.alice().along(way);
        gate.refuses(INVALID_PARAMS, || alice.send_with_webhook(config.clone()));
        alice.send_with_webhook(gate.webhook("/hook")).ok();
        if way.offers(Method::PushCreate) {
            let id = alice.start_task();
            gate.refuses(INVALID_PARAMS, || alice.add_webhook(&id, config.clone()));
            alice.add_webhook(&id, gate.webhook("/hook")).ok();
        }
    }
    assert!(unlisted.seen().is_empty());
}

#[test]
fn notifications_pass_through_the_relay() {
    let rows = ways(json!({})).flat_map(|row| [(row.clone(), true), (row, false)]);
    let rows = rows.filter(|((_, way), inline)| *inline || way.offers(Method::PushCreate));
    for (row, ((gate, way), inline)) in rows.enumerate() {
        let (alice, path) = (gate.alice().along(way), format!("/hook/{row}"));
        let webhook = gate.webhook(&path);
        gate.agent.will(Answer::Task(task("WORKING", &[])));
        let id =
            if inline { alice.send_with_webhook(webhook.clone()) } else { alice.hello() }.task()["id"].text();
        if !inline {
            assert_lacks(alice.add_webhook(&id, webhook.clone()).ok(), PUBLIC_URL);
        }
        let call = gate.agent.last();
        for private in [&gate.hooks.url(), "hook-token", "hook-credential"] {
            assert_lacks(&call.seen, private);
        }
        for read in [Method::PushGet, Method::PushList].into_iter().filter(|read| way.offers(*read)) {
            let shown = alice.on_task(read, &id).ok();
            assert_has(&shown, &webhook["url"].text());
            assert_lacks(&shown, PUBLIC_URL);
        }

        let done = task("COMPLETED", &[artifact("notes", &[text("pay\u{200B}ment")])]);
        gate.notify(&call, json!({ "task": done })).ok();
        let delivered = &gate.hooks.awaits(&path, 1)[0];
        assert_eq!(delivered.header("authorization"), "Bearer hook-credential");
        assert_eq!(delivered.header("x-a2a-notification-token"), "hook-token");
        assert_eq!(delivered.header("a2a-notification-token"), "hook-token");
        assert_has(delivered, "payment");
        assert_has(delivered, &format!("\"{id}\""));
    }
}

#[test]
fn a_slow_agent_is_reported_in_the_callers_binding() {
    for (gate, ways) in gates(json!({ "agent": { "timeout": "100ms" } })) {
        eventually("a prompt answer", || gate.alice().along(ways[0]).hello().is_ok());
        let _held = Vec::from_iter((0..2 * ways.len()).map(|_| gate.agent.will_hold()));
        for way in ways {
            gate.alice().along(way).hello().is(TIMED_OUT);
        }
    }
}

#[test]
fn an_agent_that_hangs_up_is_reported_and_not_asked_again() {
    for (gate, way) in ways(json!({})) {
        let (alice, before) = (gate.alice().along(way), gate.agent.count());
        gate.agent.will(Answer::HangUp);
        alice.hello().is(BAD_GATEWAY);
        assert_eq!(gate.agent.count(), before + 1, "a send that arrived was repeated");
        alice.hello().ok();
    }
}
