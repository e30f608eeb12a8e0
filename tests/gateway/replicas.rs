//! Lists, named conversations and new tasks when one of an agent's replicas is removed, hung or dead.

use crate::harness::*;

fn policy(urls: &[String], request_timeout: &str) -> Value {
    let limits = json!({ "health_interval": "1h", "request_timeout": request_timeout });
    json!({ "agents": { "agent": { "url": urls } }, "limits": limits })
}

fn with_second_replica(request_timeout: &str) -> (Gate, Agent) {
    let (setup, second) = (Setup::new(), Agent::start());
    let urls = [setup.agent.url(), second.url()];
    let gate = setup.start(policy(&urls, request_timeout));
    eventually("both replicas", || gate.metric("agent_healthy_replicas", &[r#"agent="agent""#]) == 2.0);
    (gate, second)
}

/// How many tasks a list shows, and its `totalSize`.
fn listed(gate: &Gate) -> (usize, Value) {
    let page = gate.alice().list(json!({})).ok();
    (page["tasks"].items().len(), page["totalSize"].clone())
}

fn say(gate: &Gate, context: &str) -> Reply {
    gate.alice().call(Method::Send, hello_with(json!({ "contextId": context })))
}

#[test]
fn a_replica_that_leaves_and_returns_has_its_tasks_listed_again() {
    let (gate, second) = with_second_replica("30s");
    (0..4).for_each(|_| drop(gate.alice().start_task()));
    gate.reload(policy(&[gate.agent.url()], "30s"));
    assert_eq!(listed(&gate), (2, json!(4)));
    gate.reload(policy(&[gate.agent.url(), second.url()], "30s"));
    eventually("all its tasks", || listed(&gate) == (4, json!(4)));
}

#[test]
fn a_list_waits_once_for_a_hung_replica_and_shows_the_others_tasks() {
    let (gate, second) = with_second_replica("6s");
    (0..40).for_each(|_| drop(gate.alice().start_task()));
    assert_eq!(listed(&gate), (40, json!(40)));
    let before = second.count();
    let _held = [(); 20].map(|()| second.will_hold());
    assert_eq!(listed(&gate), (20, json!(40)));
    assert!(second.count() - before <= 8);
}

#[test]
fn a_list_that_runs_out_of_time_resumes_where_it_stopped() {
    let gate = Gate::start(json!({ "limits": { "request_timeout": "6s" } }));
    let tasks = [(); 12].map(|()| gate.alice().start_task());
    let before = gate.agent.count();
    let mut held = Vec::from([(); 8].map(|()| gate.agent.will_hold()));
    let page = std::thread::scope(|scope| {
        let listing = scope.spawn(|| gate.alice().list(json!({})));
        // The first eight fetches find their tasks gone, and all later ones hang.
        eventually("the first fetches", || gate.agent.count() == before + 8);
        let first = std::mem::replace(&mut held, Vec::from([(); 32].map(|()| gate.agent.will_hold())));
        first.into_iter().for_each(|hold| hold.release(Answer::Error(-32001, "gone".into())));
        listing.join().unwrap().ok()
    });
    held.split_off(gate.agent.count() - before - 8)
        .into_iter()
        .for_each(|hold| hold.release(Answer::Error(-32001, "gone".into())));
    let before = gate.agent.count();
    gate.alice().list(json!({ "pageToken": page["nextPageToken"] })).ok();
    // At most three of the four that hung had their whole time, and the oldest was never among them.
    let asked = Vec::from_iter(gate.agent.calls()[before..].iter().map(|call| call.params["id"].text()));
    assert!(asked.len() <= 4 && asked.iter().any(|id| tasks[0].starts_with(id)), "{asked:?}");
}

#[test]
fn a_named_context_leaves_a_dead_replica_and_stays_where_it_went() {
    let (gate, second) = with_second_replica("30s");
    let mut names = (0..).map(|number| format!("session-{number}"));
    let context = found("a context on the second replica", || {
        names.next().filter(|name| say(&gate, name).is_ok() && second.count() > 0)
    });
    let (urls, port) = ([gate.agent.url(), second.url()], second.stop());
    let moved = say(&gate, &context).task();
    assert_eq!(moved["contextId"], context);

    let back = port.fill();
    gate.reload(patched(policy(&urls, "30s"), json!({ "limits": { "health_interval": "1s" } })));
    eventually("its return", || gate.metric("agent_healthy_replicas", &[r#"agent="agent""#]) == 2.0);
    say(&gate, &context).ok();
    gate.alice().get(&moved["id"].text()).ok();
    assert_eq!(back.count(), 0);
}

#[test]
fn a_new_named_context_fails_over_like_any_send() {
    let (gate, second) = with_second_replica("30s");
    let _port = second.stop();
    (0..24).for_each(|number| drop(say(&gate, &format!("session-{number}")).ok()));
    assert_eq!(gate.agent.count(), 24);
}

/// Two replicas of `agent` and of its 0.1 side, `old`.
fn with_both_sides_doubled() -> (Gate, Agent) {
    let (setup, second) = (Setup::new(), Agent::start());
    let urls = [setup.agent.url(), second.url()];
    let old = json!({ "agents": { "old": { "url": urls.each_ref().map(|url| format!("{url}/old")) } } });
    // With one worker, every call meets the connections that earlier calls left.
    let gate = setup.start(patched(patched(policy(&urls, "30s"), old), json!({ "workers": 1 })));
    eventually("every replica", || gate.metric("agent_healthy_replicas", &[]) == 4.0);
    (gate, second)
}

#[test]
fn a_new_task_with_a_webhook_fails_over_and_its_notifications_name_it() {
    for dialect in [RPC, GRPC, RPC_01] {
        let (gate, second) = with_both_sides_doubled();
        let alice = gate.alice().via(dialect);
        eventually("a task on the second replica", || alice.hello().is_ok() && second.count() > 0);
        let (_port, before) = (second.stop(), gate.agent.count());
        let mut sends = 0;
        eventually("a send to meet the dead replica", || {
            sends += 1;
            let path = format!("/{sends}");
            let id = alice.send_with_webhook(gate.webhook(&path)).task()["id"].text();
            assert_eq!(gate.agent.count(), before + sends);
            gate.notify(&gate.agent.last(), status("COMPLETED")).ok();
            assert_has(&gate.hooks.awaits(&path, 1)[0], &id);
            gate.metric("agent_healthy_replicas", &[]) == 3.0
        });
    }
}

#[test]
fn a_new_0_1_task_fails_over_and_an_existing_one_does_not() {
    let (gate, second) = with_both_sides_doubled();
    let alice = gate.alice().via(RPC_01);
    let stranded =
        found("a task on the second replica", || Some(alice.start_task()).filter(|_| second.count() > 0));
    let _port = second.stop();
    eventually("a send to meet the dead replica", || {
        alice.get(&alice.start_task()).ok();
        gate.metric("agent_healthy_replicas", &[]) == 3.0
    });
    gate.refuses(BAD_GATEWAY, || alice.on_task(Method::Send, &stranded));
}

#[test]
fn a_send_that_connects_first_is_still_never_repeated() {
    for dialect in [RPC, GRPC, RPC_01] {
        let (gate, second) = with_both_sides_doubled();
        let send = || gate.alice().via(dialect).send_with_webhook(gate.webhook("/hook"));
        send().ok();
        [&gate.agent, &second].into_iter().for_each(|replica| replica.will(Answer::HangUp));
        send().is(BAD_GATEWAY);
        assert_eq!(gate.agent.count() + second.count(), 2);
    }
}
