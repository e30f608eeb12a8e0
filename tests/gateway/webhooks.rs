//! Notifications pass through the gateway, are checked like replies, and reach only allowed addresses.

use crate::harness::*;

/// Starts a running task of Alice's with a webhook at `path`. Gives its id and the call that the agent got.
fn watched(gate: &Gate, path: &str) -> (String, Call) {
    gate.agent.will(Answer::Task(task("WORKING", &[])));
    (gate.alice().send_with_webhook(gate.webhook(path)).task()["id"].text(), gate.agent.last())
}

fn note(words: &str) -> Value {
    chunk(artifact("notes", &[text(words)]), &[])
}

fn words(delivered: &[Seen]) -> Vec<String> {
    let parts =
        delivered.iter().flat_map(|seen| seen.json()["artifactUpdate"]["artifact"]["parts"].items().to_vec());
    parts.map(|part| part["text"].text()).collect()
}

#[test]
fn a_notification_is_accepted_only_with_its_secret_and_for_its_own_task() {
    let gate = Gate::start(json!({}));
    gate.bob().start_task();
    let his = gate.agent.last();
    let (id, hers) = watched(&gate, "/hook");
    let url = hers.relay_url();
    let secret = url.rsplit('/').next().unwrap();
    assert!(url.starts_with(PUBLIC_URL) && secret.len() >= 22);

    assert!(!gate.relay(&url, his.about(note("foreign")).to_string()).is_ok());
    assert!(
        !gate
            .relay(&url.replace(secret, &"A".repeat(secret.len())), hers.about(note("guessed")).to_string())
            .is_ok()
    );
    assert!(!gate.relay(&url, "not JSON".into()).is_ok());
    gate.notify(&hers, note("own")).ok();
    assert_eq!(words(&gate.hooks.awaits("/hook", 1)), ["own"]);

    gate.audited(json!({ "event": "notification_delivered" }));
    assert!(
        gate.records()
            .iter()
            .any(|record| record["event"] == "notification" && record["decision"] != "allow")
    );
    let echo = artifact("notes", &[text(&format!("I report to {url}"))]);
    gate.agent.update(&hers.task, task("WORKING", &[echo]));
    gate.agent.will(Answer::Error(-32602, format!("cannot post to {url}")));
    let said =
        [gate.alice().add_webhook(&id, gate.webhook("/hook")), gate.alice().get(&id), gate.admin("/metrics")];
    for output in
        said.map(|reply| reply.body).into_iter().chain(["log", "audit.jsonl"].map(|name| gate.read(name)))
    {
        assert_lacks(output, secret);
    }
}

#[test]
fn a_notification_may_arrive_before_the_sends_reply() {
    let gate = Gate::start(json!({}));
    let held = gate.agent.will_hold();
    let params = json!({ "configuration": { "taskPushNotificationConfig": gate.webhook("/hook") } });
    let params = patched(hello_with(json!({ "contextId": "session-1" })), params);
    let reply = std::thread::scope(|scope| {
        let send = scope.spawn(|| gate.alice().call(Method::Send, params));
        eventually("the send to arrive", || gate.agent.count() == 1);
        gate.notify(&gate.agent.last(), started()).ok();
        held.release(Answer::Task(task("COMPLETED", &[])));
        send.join().unwrap()
    });
    let delivered = gate.hooks.awaits("/hook", 1)[0].json();
    assert_eq!(delivered["task"]["id"], reply.task()["id"]);
    assert_eq!(delivered["task"]["contextId"], "session-1");
}

#[test]
fn notifications_meet_the_contract_and_json_in_chunks_is_fetched_whole() {
    let gate =
        Gate::start(json!({ "agent": { "artifacts": [{ "name": "verdict", "schema": "verdict.json" }] } }));
    let (_, call) = watched(&gate, "/hook");
    let piece = |words, flags| chunk(artifact("verdict", &[text(words)]), flags);
    gate.notify(&call, chunk(artifact("verdict", &[data(json!({ "valid": "leaked" }))]), &[]));
    gate.audited(json!({ "event": "notification", "reason": "reply_contract" }));

    gate.notify(&call, piece(r#"{"val"#, &[])).ok();
    gate.crash_and_restart();
    gate.notify(&call, piece(r#"id": true}"#, &["append", "lastChunk"])).ok();
    gate.agent.update(&call.task, task("COMPLETED", &[artifact("verdict", &[text(r#"{"valid": true}"#)])]));
    gate.notify(&call, status("COMPLETED")).ok();
    eventually("the whole verdict", || words(&gate.hooks.seen()).concat() == r#"{"valid": true}"#);
    gate.hooks.seen().iter().for_each(|seen| assert_lacks(seen, "leaked"));
}

#[test]
fn delivery_is_retried_and_stays_in_order() {
    let gate = Gate::start(json!({}));
    let (_, call) = watched(&gate, "/hook");
    gate.hooks.fails(1);
    for number in ["1", "2", "3"] {
        gate.notify(&call, note(number)).ok();
    }
    assert_eq!(words(&gate.hooks.awaits("/hook", 4)), ["1", "1", "2", "3"]);
}

#[test]
fn the_queue_is_bounded_per_owner_and_giving_up_is_audited() {
    let gate = Gate::start(json!({ "limits": { "webhook_queue": 2 } }));
    gate.hooks.answers(|seen| Raw::empty(if seen.target == "/down" { 503 } else { 200 }));
    let (_, call) = watched(&gate, "/down");
    assert_eq!(["1", "2", "3"].map(|number| gate.notify(&call, note(number)).is_ok()), [true, true, false]);
    gate.bob().send_with_webhook(gate.webhook("/up")).ok();
    gate.notify(&gate.agent.last(), note("his")).ok();
    gate.hooks.awaits("/up", 1);

    gate.reload(json!({ "limits": { "webhook_give_up": "100ms" } }));
    gate.audited(json!({ "event": "notification_given_up" }));
    assert!(gate.metric("events_total", &["notification_given_up"]) > 0.0);
}

#[test]
fn delivery_stops_when_the_webhook_is_deleted_or_push_is_withdrawn() {
    let gate = Gate::start(json!({}));
    let ((id, deleted), (_, withdrawn)) = (watched(&gate, "/deleted"), watched(&gate, "/withdrawn"));
    gate.bob().send_with_webhook(gate.webhook("/kept")).ok();
    let kept = gate.agent.last();
    gate.alice().on_task(Method::PushDelete, &id).ok();
    assert!(!gate.notify(&deleted, note("late")).is_ok());

    gate.reload(json!({ "rules": [rule("alice", "allow", &["send"]), rule("bob", "allow", &["all"])] }));
    assert!(!gate.notify(&withdrawn, note("late")).is_ok());
    gate.notify(&kept, note("timely")).ok();
    gate.hooks.awaits("/kept", 1);
    assert_eq!(words(&gate.hooks.seen()), ["timely"]);
}

#[test]
fn a_config_id_that_the_agent_copied_from_the_task_can_be_deleted() {
    let gate = Gate::start(json!({}));
    let id = gate.alice().start_task();
    let unsealed = gate.agent.last().task;
    gate.alice().add_webhook(&id, patched(gate.webhook("/hook"), json!({ "id": null }))).ok();
    let created = gate.agent.last();
    let stored = patched(json!({ "id": unsealed }), created.webhook.clone().unwrap());
    gate.agent.will(Answer::Result(json!({ "configs": [stored] })));
    let shown = gate.alice().on_task(Method::PushList, &id).ok()["configs"][0]["id"].clone();

    gate.alice().call(Method::PushDelete, json!({ "taskId": id, "id": shown })).ok();
    assert_eq!(gate.agent.last().params["id"], stored["id"]);
    assert!(!gate.notify(&created, note("late")).is_ok());
}

#[test]
fn a_webhook_that_the_gateway_did_not_register_is_not_found() {
    let gate = Gate::start(json!({}));
    let id = gate.alice().start_task();
    gate.alice().add_webhook(&id, gate.webhook("/hook")).ok();
    for dialect in CURRENT {
        let get = || gate.alice().via(dialect).on_task(Method::PushGet, &id);
        assert_eq!(get().ok()["url"], gate.webhook("/hook")["url"]);
        gate.agent.will(Answer::Result(json!({ "id": "hook", "url": "https://other.example.com" })));
        assert_lacks(get().is(NOT_FOUND), "other.example");
    }
}

#[test]
fn a_callers_own_list_narrows_the_agents() {
    let (setup, other) = (Setup::new(), Site::start());
    let (both, one) =
        (json!({ "allow": [setup.hooks.url(), other.url()] }), json!({ "allow": [other.url()] }));
    let gate =
        setup.start(json!({ "agent": { "webhooks": both }, "callers": { "bob": { "webhooks": one } } }));
    gate.refuses(INVALID_PARAMS, || gate.bob().send_with_webhook(gate.webhook("/hook")));
    gate.bob().send_with_webhook(json!({ "url": other.url() })).ok();
    gate.alice().send_with_webhook(gate.webhook("/hook")).ok();
}

#[test]
fn a_redirect_is_not_followed() {
    let (gate, elsewhere) = (Gate::start(json!({})), Site::start());
    let target = elsewhere.url();
    gate.hooks.answers(move |_| Raw::empty(307).header("location", &target));
    gate.notify(&watched(&gate, "/hook").1, note("1")).ok();
    gate.hooks.awaits("/hook", 1);
    eventually("the attempt to end", || gate.metric("events_total", &["notification_"]) > 0.0);
    assert!(elsewhere.seen().is_empty());
    assert_eq!(gate.metric("events_total", &["notification_delivered"]), 0.0);
}

#[test]
fn a_name_that_resolves_inward_is_reached_only_if_the_policy_says_private() {
    let setup = Setup::new();
    let origin = format!("http://localhost:{}", setup.hooks.port());
    let gate = setup.start(json!({ "agent": { "webhooks": { "allow": [origin] } } }));
    for spelling in ["127.0.0.1", "2130706433", "0x7f.1", "localhost@127.0.0.1"] {
        let url = origin.replace("localhost", spelling);
        gate.refuses(INVALID_PARAMS, || gate.alice().send_with_webhook(json!({ "url": url })));
    }
    let notify = |path: &str| {
        gate.alice().send_with_webhook(json!({ "url": format!("{origin}{path}") })).ok();
        gate.notify(&gate.agent.last(), note("1")).ok();
    };
    notify("/inward");
    eventually("the attempt to end", || gate.metric("events_total", &["notification_"]) > 0.0);
    assert!(gate.hooks.seen().is_empty());

    gate.reload(json!({ "agent": { "webhooks": { "allow": [{ "origin": origin, "private": true }] } } }));
    notify("/private");
    gate.hooks.awaits("/private", 1);
}

#[test]
fn an_https_receiver_needs_a_certificate_for_its_name_from_an_authority_of_the_systems() {
    let mut setup = Setup::new();
    setup.trusted_by_system = true;
    let servers = [
        Authority::new().server("localhost"),
        setup.authority.server("other.example"),
        setup.authority.server("localhost"),
    ];
    let ports = servers.map(|server| setup.hooks.behind_tls(server));
    let origins = ports.each_ref().map(|it| format!("https://localhost:{}", it.port));
    let allow = origins.each_ref().map(|origin| json!({ "origin": origin, "private": true }));
    let gate = setup.start(json!({ "agent": { "webhooks": { "allow": allow } } }));
    for (origin, words) in origins.iter().zip(["other authority", "other name", "trusted"]) {
        let config = patched(gate.webhook(""), json!({ "url": format!("{origin}/hook") }));
        gate.alice().send_with_webhook(config).ok();
        gate.notify(&gate.agent.last(), note(words)).ok();
    }
    for cause in ["BadSignature", "not valid for name"] {
        let tells =
            |record: &Value| record["event"] == "notification_failed" && record.to_string().contains(cause);
        eventually(cause, || gate.records().iter().any(tells));
    }
    let delivered = gate.hooks.awaits("/hook", 1);
    assert_eq!(words(&delivered), ["trusted"]);
    assert_eq!(delivered[0].header("authorization"), "Bearer hook-credential");
}

#[test]
fn control_characters_in_a_webhook_are_refused() {
    let gate = Gate::start(json!({}));
    let injected = "a\r\nX-Injected: 1";
    for patch in [
        json!({ "token": injected }),
        json!({ "authentication": { "credentials": injected } }),
        json!({ "authentication": { "scheme": injected } }),
        json!({ "url": format!("{}/{injected}", gate.hooks.url()) }),
    ] {
        gate.refuses(INVALID_PARAMS, || {
            gate.alice().send_with_webhook(patched(gate.webhook("/hook"), patch))
        });
    }
    gate.alice().send_with_webhook(gate.webhook("/hook")).ok();
}

#[test]
fn stored_credentials_are_encrypted() {
    fn contents(path: &std::path::Path) -> String {
        match path.read_dir() {
            Ok(entries) => entries.map(|entry| contents(&entry.unwrap().path())).collect(),
            Err(_) => {
                String::from_utf8_lossy(&std::fs::read(path).unwrap()).trim_end_matches('\0').to_owned()
            }
        }
    }
    let gate = Gate::start(json!({}));
    gate.hooks.fails(usize::MAX);
    let (_, call) = watched(&gate, "/hook");
    gate.notify(&call, note("1")).ok();
    gate.signal(Signal::KILL);
    gate.exit();
    let stored = contents(&gate.path("state"));
    assert_has(&stored, &call.task);
    for private in ["hook-token", "hook-credential", call.relay_url().rsplit('/').next().unwrap()] {
        assert_lacks(&stored, private);
    }
}

#[test]
fn the_queue_is_bounded_in_bytes_too() {
    let gate = Gate::start(json!({ "limits": { "webhook_queue_size": "8 KiB" } }));
    gate.hooks.fails(usize::MAX);
    let (_, call) = watched(&gate, "/hook");
    assert_eq!(
        [3000, 3000, 10].map(|size| gate.notify(&call, note(&"a".repeat(size))).is_ok()),
        [true, false, true]
    );
}

#[test]
fn a_webhook_that_never_answers_fails_its_delivery_and_holds_up_no_other() {
    let (setup, mute) = (Setup::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", mute.local_addr().unwrap());
    let webhooks = json!({ "allow": [url, setup.hooks.url()] });
    let gate =
        setup.start(json!({ "agent": { "webhooks": webhooks }, "limits": { "webhook_timeout": "300ms" } }));
    gate.alice().send_with_webhook(json!({ "url": url })).ok();
    gate.notify(&gate.agent.last(), note("1")).ok();
    gate.notify(&watched(&gate, "/hook").1, note("2")).ok();
    gate.hooks.awaits("/hook", 1);
    gate.audited(json!({ "event": "notification_failed" }));
}

#[test]
fn a_notification_shows_only_what_its_caller_may_see() {
    let gate = Gate::start(json!({ "callers": { "alice": { "hide": ["metadata"] } } }));
    let event = patched(status("COMPLETED"), json!({ "statusUpdate": { "metadata": { "a": "workings" } } }));
    for (client, path, shown) in [(gate.alice(), "/hers", false), (gate.bob(), "/his", true)] {
        client.send_with_webhook(gate.webhook(path)).ok();
        gate.notify(&gate.agent.last(), event.clone()).ok();
        assert_eq!(gate.hooks.awaits(path, 1)[0].to_string().contains("workings"), shown);
    }
}

#[test]
fn a_webhook_that_the_agent_refused_leaves_no_relay_behind() {
    let gate = Gate::start(json!({}));
    let id = gate.alice().start_task();
    let add = |path| {
        let config = patched(gate.webhook(path), json!({ "id": path.replace('/', "") }));
        (gate.alice().add_webhook(&id, config).is_ok(), gate.agent.last())
    };
    let (first_added, first) = add("/first");
    gate.agent.will(Answer::Error(-32603, "no".into()));
    let (second_added, second) = add("/second");
    assert_eq!([first_added, second_added], [true, false]);
    assert!(!gate.notify(&second, note("refused")).is_ok());
    gate.notify(&first, note("kept")).ok();
}

#[test]
fn an_update_keeps_the_queue_and_counts_only_if_the_agent_accepts_it() {
    let gate = Gate::start(json!({}));
    gate.hooks.answers(|seen| Raw::empty(if seen.target == "/old" { 503 } else { 200 }));
    let (id, call) = watched(&gate, "/old");
    gate.notify(&call, note("1")).ok();
    gate.agent.will(Answer::Error(-32603, "no".into()));
    assert!(!gate.alice().add_webhook(&id, gate.webhook("/refused")).is_ok());
    assert_has(gate.alice().on_task(Method::PushGet, &id).ok(), "/old");

    let rotated = patched(gate.webhook("/new"), json!({ "token": "rotated" }));
    assert_eq!(gate.alice().add_webhook(&id, rotated).ok()["token"], "rotated");
    gate.notify(&gate.agent.last(), note("2")).ok();
    let delivered = gate.hooks.awaits("/new", 2);
    assert_eq!(words(&delivered), ["1", "2"]);
    assert_eq!(delivered[0].header("x-a2a-notification-token"), "rotated");
}

#[test]
fn a_webhook_with_no_id_may_change_with_every_turn() {
    let gate = Gate::start(json!({}));
    gate.hooks.answers(|seen| Raw::empty(if seen.target == "/12" { 200 } else { 503 }));
    let config = |turn: u32| patched(gate.webhook(&format!("/{turn}")), json!({ "id": null }));
    gate.agent.will(Answer::Task(task("INPUT_REQUIRED", &[])));
    let id = gate.alice().send_with_webhook(config(0)).task()["id"].text();
    for turn in 1..=12 {
        let webhook = json!({ "configuration": { "taskPushNotificationConfig": config(turn) } });
        gate.alice().call(Method::Send, patched(hello_with(json!({ "taskId": id })), webhook)).ok();
        gate.notify(&gate.agent.last(), note(&turn.to_string())).ok();
    }
    assert_eq!(words(&gate.hooks.awaits("/12", 12)), Vec::from_iter((1..=12).map(|turn| turn.to_string())));
}

#[test]
fn webhooks_of_tasks_that_ended_in_their_reply_do_not_count() {
    let gate = Gate::start(json!({ "limits": { "running_tasks": 2 } }));
    let send = || gate.alice().send_with_webhook(gate.webhook("/hook"));
    for _ in 0..4 {
        send().ok();
    }
    for _ in 0..2 {
        gate.agent.will(Answer::Task(task("INPUT_REQUIRED", &[])));
        send().ok();
    }
    gate.refuses(TOO_MANY, send);
}

#[test]
fn a_draining_gateway_takes_notifications_and_nothing_else() {
    let gate = Gate::start(json!({ "limits": { "shutdown_grace": "10m" } }));
    let held = gate.agent.will_hold();
    std::thread::scope(|scope| {
        let send = scope.spawn(|| gate.alice().send_with_webhook(gate.webhook("/hook")));
        eventually("the send to arrive", || gate.agent.count() == 1);
        gate.signal(Signal::TERM);
        let keys = || gate.anonymous().via(REST).try_http("GET", "/.well-known/jwks.json", "");
        eventually("the drain to begin", || keys().is_ok_and(|reply| reply.status == 503));
        assert_has(gate.anonymous().bytes(&format!("{}\r\n", request_head("alice"))), "HTTP/1.1 503");
        gate.notify(&gate.agent.last(), note("1")).ok();
        assert_eq!(words(&gate.hooks.awaits("/hook", 1)), ["1"]);
        held.release(Answer::Task(task("COMPLETED", &[])));
        send.join().unwrap().ok();
    });
    assert!(gate.exit().success());
}
