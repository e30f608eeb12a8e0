//! A task that several principals share counts against those who send to it, and loses nobody's notifications.

use crate::harness::*;

#[test]
fn reading_a_shared_task_takes_none_of_the_readers_slots() {
    let gate = Gate::start(
        json!({ "callers": { "staff": { "owner": "caller" } }, "limits": { "running_tasks": 1 } }),
    );
    let [carol, dave] = ["carol", "dave"].map(|subject| gate.staff(json!({ "sub": subject })));
    gate.agent.will(Answer::Task(task("WORKING", &[])));
    let id = carol.start_task();
    for reader in [&carol, &dave] {
        reader.get(&id).ok();
        assert_eq!(reader.list(json!({})).ok()["tasks"][0]["id"], id);
    }
    gate.refuses(TOO_MANY, || carol.hello());
    dave.hello().ok();

    gate.agent.will(Answer::Task(task("WORKING", &[])));
    dave.on_task(Method::Send, &id).ok();
    gate.refuses(TOO_MANY, || dave.hello());
}

#[test]
fn a_notification_about_a_shared_task_takes_none_either() {
    let gate = Gate::start(
        json!({ "callers": { "staff": { "owner": "caller" } }, "limits": { "running_tasks": 1 } }),
    );
    let [carol, dave] = ["carol", "dave"].map(|subject| gate.staff(json!({ "sub": subject })));
    gate.agent.will(Answer::Task(task("WORKING", &[])));
    let id = carol.start_task();
    dave.add_webhook(&id, gate.webhook("/hook")).ok();
    assert_eq!(gate.notify(&gate.agent.last(), status("WORKING")).status, 204);
    gate.refuses(TOO_MANY, || carol.hello());
    dave.hello().ok();
}

#[test]
fn reusing_a_colleagues_webhook_id_loses_none_of_her_notifications() {
    let gate = Gate::start(json!({ "callers": { "staff": { "owner": "caller" } } }));
    let [carol, dave] = ["carol", "dave"].map(|subject| gate.staff(json!({ "sub": subject })));
    let note = |words| chunk(artifact("notes", &[text(words)]), &[]);
    let heard = |path: &str| {
        let seen = gate.hooks.seen().into_iter().filter(|seen| seen.target == path);
        let mut words =
            Vec::from_iter(seen.map(|it| it.json()["artifactUpdate"]["artifact"]["parts"][0]["text"].text()));
        words.dedup();
        words
    };
    gate.hooks.fails(usize::MAX);
    gate.agent.will(Answer::Task(task("WORKING", &[])));
    let id = carol.send_with_webhook(gate.webhook("/hers")).task()["id"].text();
    let hers = gate.agent.last();
    for words in ["1", "2"] {
        gate.notify(&hers, note(words)).ok();
    }

    dave.add_webhook(&id, gate.webhook("/his")).ok();
    gate.notify(&gate.agent.last(), note("3")).ok();
    assert_eq!(gate.notify(&hers, note("late")).status, 404);
    gate.hooks.fails(0);
    eventually("each to hear its own", || heard("/hers") == ["1", "2"] && heard("/his") == ["3"]);
}
