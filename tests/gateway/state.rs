//! What the gateway stores is shared out fairly, and is never lost in silence.

use std::fs;

use rustix::process::Signal;

use crate::harness::*;

fn note(words: &str) -> Value {
    chunk(artifact("notes", &[text(words)]), &[])
}

/// Starts a running task with a webhook at `url`, and gives the call that the agent got.
fn watched(gate: &Gate, client: &Client, url: String) -> Call {
    gate.agent.will(Answer::Task(task("WORKING", &[])));
    client.send_with_webhook(json!({ "url": url })).ok();
    gate.agent.last()
}

fn start_in(gate: &Gate, client: &Client, state: &str) -> String {
    gate.agent.will(Answer::Task(task(state, &[])));
    client.start_task()
}

fn stop(gate: &Gate) {
    gate.signal(Signal::TERM);
    assert!(gate.exit().success());
}

/// What a start that must fail says.
fn refused_start(gate: &Gate) -> String {
    assert!(!gate.spawn("refused").exit().success());
    gate.read("refused")
}

#[test]
fn resuming_a_paused_task_takes_a_slot() {
    for dialect in [RPC, GRPC, RPC_01] {
        let gate = Gate::start(json!({ "limits": { "running_tasks": 1 } }));
        let alice = gate.alice().via(dialect);
        let [first, second] = [(); 2].map(|()| start_in(&gate, &alice, "INPUT_REQUIRED"));
        for _ in 0..2 {
            gate.agent.will(Answer::Task(task("WORKING", &[])));
            alice.on_task(Method::Send, &first).ok();
        }
        gate.refuses(TOO_MANY, || alice.on_task(Method::Send, &second));
        alice.on_task(Method::Cancel, &first).ok();
        alice.on_task(Method::Send, &second).ok();
    }
}

#[test]
fn paused_tasks_stop_new_ones_and_can_still_be_answered() {
    for dialect in [RPC, GRPC, RPC_01] {
        let gate = Gate::start(json!({ "limits": { "paused_tasks": 2 } }));
        let alice = gate.alice().via(dialect);
        let [first, _] = [(); 2].map(|()| start_in(&gate, &alice, "INPUT_REQUIRED"));
        gate.refuses(TOO_MANY, || alice.hello());
        gate.bob().hello().ok();
        gate.agent.will(Answer::Task(task("COMPLETED", &[])));
        alice.on_task(Method::Send, &first).ok();
        alice.hello().ok();
    }
}

#[test]
fn a_dead_webhook_leaves_its_owner_room() {
    let gate = Gate::start(json!({ "limits": { "webhook_queue": 16 } }));
    gate.hooks.answers(|seen| Raw::empty(if seen.target == "/dead" { 404 } else { 200 }));
    let dead = watched(&gate, &gate.alice(), gate.hooks.url() + "/dead");
    assert!((0..16).any(|_| !gate.notify(&dead, note("lost")).is_ok()));
    gate.notify(&watched(&gate, &gate.alice(), gate.hooks.url() + "/well"), note("news")).ok();
    gate.hooks.awaits("/well", 1);
}

#[test]
fn many_users_of_a_hung_receiver_hold_up_nobody_else() {
    let (setup, hung) = (Setup::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", hung.local_addr().unwrap());
    let webhooks = json!({ "allow": [url, setup.hooks.url()] });
    // No attempt ends while the test runs, so a notification that waited for one would never come.
    let gate =
        setup.start(json!({ "agent": { "webhooks": webhooks }, "limits": { "webhook_timeout": "1h" } }));
    for user in 0..140 {
        let call = watched(&gate, &gate.staff(json!({ "sub": user.to_string() })), url.clone());
        gate.notify(&call, note("stuck")).ok();
    }
    for (path, client) in [("/colleague", gate.staff(json!({}))), ("/stranger", gate.bob())] {
        gate.notify(&watched(&gate, &client, gate.hooks.url() + path), note("news")).ok();
        gate.hooks.awaits(path, 1);
    }
}

#[test]
fn a_lost_key_is_not_made_anew() {
    let gate = Gate::start(json!({}));
    let id = gate.alice().start_task();
    for name in ["state/secret.key", "state/signing.pem"] {
        gate.reloads("failure", || fs::rename(gate.path(name), gate.path("aside")).unwrap());
        gate.alice().get(&id).ok();
        stop(&gate);
        let said = refused_start(&gate);
        [name, "Restore", "afresh"].into_iter().for_each(|piece| assert_has(&said, piece));
        assert!(!gate.path(name).exists());

        fs::rename(gate.path("aside"), gate.path(name)).unwrap();
        gate.restart();
        gate.alice().get(&id).ok();
    }
}

#[test]
fn a_key_that_the_policy_no_longer_names_is_not_made_anew() {
    let setup = Setup::new();
    setup.write("given.key", "k".repeat(43));
    let gate = setup.start(json!({ "secret_key": { "file": "given.key" } }));
    let id = gate.alice().start_task();
    stop(&gate);
    gate.write("policy.yaml", gate.policy(json!({})));
    assert_has(refused_start(&gate), "`secret_key`");

    fs::copy(gate.path("given.key"), gate.path("state/secret.key")).unwrap();
    gate.restart();
    gate.alice().get(&id).ok();
}

#[test]
fn the_log_tells_of_damaged_state() {
    let gate = Gate::start(json!({}));
    gate.alice().start_task();
    stop(&gate);
    gate.restart();
    assert_eq!(gate.alice().list(json!({})).ok()["totalSize"], 1);
    stop(&gate);
    assert_lacks(gate.read("log"), "damaged");

    let log = gate.path("state/database/0.jnl");
    fs::write(&log, vec![0; fs::read(&log).unwrap().len()]).unwrap();
    gate.restart();
    eventually("the log to tell", || gate.read("log").contains("0.jnl is damaged"));
    assert_eq!(fs::read_dir(gate.path("state/damaged")).unwrap().count(), 1);
    gate.alice().hello().ok();
}
