//! Lists come from the gateway's own index of each owner's tasks.

use gate_state::{Key, Settings, Slot, Store, TaskUpdate};

use crate::harness::*;

fn ids(page: &Value) -> Vec<String> {
    page["tasks"].items().iter().map(|task| task["id"].text()).collect()
}

fn listed(client: &Client, query: Value) -> Vec<String> {
    ids(&client.list(query).ok())
}

/// Starts a task whose status dates from this day of January 2020.
fn dated(gate: &Gate, state: &str, day: u32, context: &str) -> String {
    let status = json!({ "status": { "timestamp": format!("2020-01-{day:02}T00:00:00Z") } });
    gate.agent.will(Answer::Task(patched(task(state, &[artifact("notes", &[text("a")])]), status)));
    gate.alice().call(Method::Send, hello_with(json!({ "contextId": context }))).task()["id"].text()
}

/// Gives `bob` finished tasks before the gateway starts, which is much quicker than calls.
async fn fill(folder: std::path::PathBuf, count: usize) {
    let store = Store::embedded(&folder, Settings::default()).unwrap();
    let owner = Key::of(&[b"key:bob", b"agent"]);
    let records = (0..count).map(|number| {
        let (store, task) = (store.clone(), format!("earlier-{number}"));
        async move {
            let sighting = TaskUpdate {
                owner,
                principal: owner,
                task: &task,
                shown: &task,
                context: &task,
                state: gate_protocol::TaskState::Completed as u8,
                phase: gate_state::TaskPhase::Ended,
                sent: true,
                status_time: Some(std::time::UNIX_EPOCH),
                created: true,
            };
            store.record(sighting, Slot::default()).await;
        }
    });
    tokio::task::JoinSet::from_iter(records).join_all().await;
    store.flush().await.unwrap();
}

#[test]
fn five_tasks_among_ten_thousand_cost_five_fetches() {
    let setup = Setup::new();
    wait(fill(setup.path("state"), 9_990));
    let gate = setup.start(json!({}));
    let mut hers = Vec::new();
    for dialect in MODERN.into_iter().take(5) {
        hers.insert(0, gate.alice().via(dialect).start_task());
        (0..2).for_each(|_| drop(gate.bob().start_task()));
    }
    assert_eq!(gate.bob().list(json!({ "pageSize": 1 })).ok()["totalSize"], 10_000);
    for dialect in CURRENT {
        let before = gate.agent.count();
        let page = gate.alice().via(dialect).list(json!({})).ok();
        assert_eq!((ids(&page), &page["totalSize"]), (hers.clone(), &json!(5)));
        assert_eq!(
            Vec::from_iter(gate.agent.calls()[before..].iter().map(|call| call.method)),
            [Method::Get; 5]
        );
    }
}

#[test]
fn pages_follow_one_another_and_their_tokens_reveal_nothing() {
    let gate = Gate::start(json!({}));
    let newest_first = Vec::from_iter(
        (1..=7).map(|day| dated(&gate, "COMPLETED", day, "a")).collect::<Vec<_>>().into_iter().rev(),
    );
    for dialect in CURRENT {
        let (mut pages, mut query) = (Vec::new(), json!({ "pageSize": 3 }));
        loop {
            let page = gate.alice().via(dialect).list(query.clone()).ok();
            assert_eq!(page["totalSize"], 7);
            pages.push(ids(&page));
            let Some(token) = page["nextPageToken"].as_str().filter(|token| !token.is_empty()) else { break };
            let decoded =
                base64::Engine::decode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, token).unwrap_or_default();
            assert_lacks(format!("{token}{}", String::from_utf8_lossy(&decoded)), "task-");
            query["pageToken"] = json!(token);
            assert_lacks(gate.bob().via(dialect).list(query.clone()), "task-");
        }
        assert_eq!(pages, Vec::from_iter(newest_first.chunks(3)));
        for wrong in
            [json!({ "pageToken": "invented" }), json!({ "pageSize": -1 }), json!({ "pageSize": 101 })]
        {
            gate.refuses(INVALID_PARAMS, || gate.alice().via(dialect).list(wrong));
        }
    }
}

#[test]
fn every_filter_works() {
    let gate = Gate::start(json!({}));
    let tasks = [("COMPLETED", 1, "a"), ("WORKING", 2, "b"), ("WORKING", 3, "a")];
    let [first, second, third] = tasks.map(|(state, day, context)| dated(&gate, state, day, context));
    for dialect in CURRENT {
        let alice = gate.alice().via(dialect);
        assert_eq!(listed(&alice, json!({ "contextId": "a" })), [&*third, &first]);
        assert_eq!(listed(&alice, json!({ "status": "TASK_STATE_WORKING" })), [&*third, &second]);
        assert_eq!(listed(&alice, json!({ "status": "TASK_STATE_WORKING", "contextId": "b" })), [&*second]);
        assert_eq!(listed(&alice, json!({ "statusTimestampAfter": "2020-01-02T12:00:00Z" })), [&*third]);
        assert_eq!(listed(&alice, json!({ "contextId": "unknown" })), [""; 0]);
        assert_eq!(listed(&gate.bob().via(dialect), json!({ "contextId": "a" })), [""; 0]);

        assert_lacks(alice.list(json!({})), "notes");
        assert_has(alice.list(json!({ "includeArtifacts": true, "historyLength": 2 })), "notes");
        let fetch = gate.agent.last();
        assert!(fetch.params["historyLength"] == 2 || fetch.seen.target.ends_with("historyLength=2"));
    }
    let made = gate.alice().hello().task();
    assert_eq!(listed(&gate.alice(), json!({ "contextId": made["contextId"] })), [made["id"].text()]);
}

#[test]
fn the_newest_status_comes_first_and_a_filter_sees_it() {
    let gate = Gate::start(json!({}));
    let first = dated(&gate, "WORKING", 1, "a");
    let unsealed = gate.agent.last().task;
    let second = dated(&gate, "WORKING", 2, "a");
    gate.agent.update(
        &unsealed,
        json!({ "status": { "state": "TASK_STATE_FAILED", "timestamp": "2020-01-09T00:00:00Z" } }),
    );
    assert_eq!(listed(&gate.alice(), json!({ "status": "TASK_STATE_WORKING" })), [&*second]);
    gate.alice().get(&first).ok();
    assert_eq!(listed(&gate.alice(), json!({})), [&*first, &second]);
    assert_eq!(listed(&gate.alice(), json!({ "status": "TASK_STATE_FAILED" })), [first]);
}

#[test]
fn a_task_is_listed_although_its_caller_gave_up_waiting() {
    let gate = Gate::start(json!({}));
    let held = gate.agent.will_hold();
    let socket = gate.abandonable("alice", &rpc("SendMessage", hello_with(json!({}))));
    eventually("the send to arrive", || gate.agent.count() == 1);
    drop(socket);
    eventually("the gateway to notice", || gate.metric("open_connections", &[]) == 0.0);
    held.release(Answer::Task(task("COMPLETED", &[])));
    let id = found("the task to be listed", || listed(&gate.alice(), json!({})).pop());
    gate.alice().get(&id).ok();
}

#[test]
fn a_streamed_task_is_listed_and_a_direct_message_is_not() {
    let gate = Gate::start(json!({}));
    gate.agent
        .will(Answer::Message(patched(agent_message(&[text("hi")]), json!({ "taskId": "never-stored" }))));
    gate.alice().hello().ok();
    let id = gate.alice().stream().finish().task()["id"].text();
    let page = gate.alice().list(json!({})).ok();
    assert_eq!((ids(&page), &page["totalSize"]), (vec![id], &json!(1)));
    assert!(gate.agent.calls().iter().all(|call| call.task != "never-stored"));
}

#[test]
fn a_task_that_the_agent_has_forgotten_leaves_the_index() {
    let gate = Gate::start(json!({}));
    let (kept, _) = (gate.alice().start_task(), gate.alice().start_task());
    gate.agent.update(&gate.agent.last().task, Value::Null);
    assert_eq!(listed(&gate.alice(), json!({})), [kept]);
    eventually("the total to fall", || gate.alice().list(json!({})).ok()["totalSize"] == 1);
}

#[test]
fn one_failing_task_never_fails_a_list() {
    let gate = Gate::start(json!({ "agent": { "artifacts": [{ "schema": "verdict.json" }] } }));
    let [sound, _, _] = [(); 3].map(|()| gate.alice().start_task());
    let calls = gate.agent.calls();
    gate.agent.update(&calls[1].task, task("COMPLETED", &[artifact("verdict", &[text("leaked")])]));
    gate.agent.update(&calls[2].task, json!({ "status": "leaked" }));
    let page = gate.alice().list(json!({ "includeArtifacts": true })).ok();
    assert!(ids(&page).contains(&sound));
    assert_lacks(page, "leaked");

    gate.reload(json!({ "agent": { "artifacts": [{ "schema": "verdict.json" }], "ownership": "agent" } }));
    gate.agent.update(&calls[2].task, Value::Null);
    let page = gate.alice().list(json!({ "includeArtifacts": true })).ok();
    assert!(ids(&page).contains(&calls[0].task));
    assert_lacks(page, "leaked");
}

#[test]
fn an_entry_expires_but_access_does_not() {
    let gate = Gate::start(json!({ "limits": { "task_retention": "1s" } }));
    let id = gate.alice().start_task();
    eventually("the entry to expire", || {
        gate.alice().list(json!({ "status": "TASK_STATE_FAILED" })).ok()["totalSize"] == 0
    });
    assert_eq!(listed(&gate.alice(), json!({})), [""; 0]);
    gate.alice().get(&id).ok();
}
