//! With `caller_task_ids`, a caller may choose a new task's id, and the task is still its own.

use crate::harness::*;

fn gate() -> Gate {
    Gate::start(json!({ "agent": { "caller_task_ids": true } }))
}

/// Starts a task under `name`, and gives the agent's id for it.
fn start(gate: &Gate, client: &Client, name: &str) -> String {
    gate.agent.will(Answer::Task(patched(task("COMPLETED", &[]), json!({ "contextId": "c" }))));
    assert_eq!(client.on_task(Method::Send, name).task()["id"], name);
    gate.agent.last().task
}

#[test]
fn two_callers_who_choose_one_id_have_two_tasks() {
    let gate = gate();
    for (number, dialect) in MODERN.into_iter().enumerate() {
        let (alice, bob, name) =
            (gate.alice().via(dialect), gate.bob().via(dialect), format!("job-{number}"));
        let hers = start(&gate, &alice, &name);
        [&name, &hers].iter().for_each(|id| assert!(!bob.get(id).is_ok()));
        let his = start(&gate, &bob, &name);
        assert!(hers != his && hers != name);
        for (client, upstream) in [(alice, hers), (bob, his)] {
            assert_eq!(client.get(&name).task()["id"], name);
            assert_eq!(gate.agent.last().task, upstream);
        }
    }
    gate.reload(json!({}));
    gate.refuses(NOT_FOUND, || gate.alice().on_task(Method::Send, "job-0"));
}

#[test]
fn anothers_sealed_id_starts_no_task() {
    let gate = gate();
    let id = gate.alice().start_task();
    gate.refuses(NOT_FOUND, || gate.bob().on_task(Method::Send, &id));
    assert_eq!(gate.alice().on_task(Method::Send, &id).task()["id"], id);
}

#[test]
fn a_named_task_is_listed_and_cited_by_its_name_and_only_by_its_owner() {
    let gate = gate();
    let hers = start(&gate, &gate.alice(), "job");
    assert_eq!(gate.alice().list(json!({})).ok()["tasks"][0]["id"], "job");
    assert!(gate.bob().list(json!({})).ok()["tasks"].items().is_empty());

    let cited = |client: Client| {
        client.call(Method::Send, hello_with(json!({ "referenceTaskIds": ["job", hers] }))).ok();
        gate.agent.last().message["referenceTaskIds"].clone()
    };
    assert_eq!(cited(gate.alice())[0], hers);
    assert_lacks(cited(gate.bob()), &hers);
}
