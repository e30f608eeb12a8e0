//! A webhook gets the artifacts that the agent made, whole, whatever is missed or refused on the way.

use std::net::{TcpListener, TcpStream};

use crate::harness::*;

fn watched(gate: &Gate, dialect: Dialect) -> Call {
    gate.agent.will(Answer::Task(task("WORKING", &[])));
    gate.alice().via(dialect).send_with_webhook(gate.webhook("/hook")).ok();
    gate.agent.last()
}

/// Pushes the pieces of one artifact but the `missed`, and then the end of its task. Gives what the receiver got.
fn push(gate: &Gate, call: &Call, pieces: &[&str], missed: Option<usize>) -> Vec<Value> {
    let before = gate.hooks.seen().len();
    for (index, piece) in pieces.iter().enumerate().filter(|(index, _)| Some(*index) != missed) {
        let flags = [(index > 0, "append"), (index + 1 == pieces.len(), "lastChunk")];
        let flags = Vec::from_iter(flags.into_iter().filter_map(|(set, flag)| set.then_some(flag)));
        gate.notify(call, chunk(artifact("total", &[text(piece)]), &flags)).ok();
    }
    gate.agent.update(&call.task, task("COMPLETED", &[artifact("total", &[text(&pieces.concat())])]));
    gate.notify(call, status("COMPLETED")).ok();
    found("the final status", || {
        let seen = gate.hooks.seen().split_off(before);
        let has_ended = seen.last()?.to_string().to_uppercase().contains("COMPLETED");
        has_ended.then(|| seen.iter().map(Seen::json).collect())
    })
}

/// The artifact's text after each notification that changed it, as a receiver joins it.
fn readings(delivered: &[Value]) -> Vec<String> {
    let mut joined = String::new();
    let updates = delivered.iter().map(|event| event.get("artifactUpdate").unwrap_or(event));
    let read = |update: &Value| {
        if update["append"] != true && update["artifact"]["append"] != true {
            joined.clear();
        }
        joined.extend(update["artifact"]["parts"].items().iter().map(|part| part["text"].text()));
        joined.clone()
    };
    updates.filter(|update| update["artifact"].is_object()).map(read).collect()
}

#[test]
fn json_of_which_any_chunk_is_missed_arrives_true() {
    let setup = Setup::new();
    setup.write("total.json", json!({ "required": ["total"] }));
    let gate =
        setup.start(json!({ "agent": { "artifacts": [{ "schema": "total.json", "required": true }] } }));
    for dialect in [RPC, RPC_03, RPC_01] {
        for missed in [None, Some(0), Some(1), Some(2), Some(3)] {
            let delivered =
                push(&gate, &watched(&gate, dialect), &[r#"{"total":"#, "12", "500", "}"], missed);
            assert_eq!(readings(&delivered), [r#"{"total":12500}"#], "{dialect:?}, without {missed:?}");
        }
    }
}

#[test]
fn prose_arrives_live_and_is_replaced_only_if_a_chunk_was_missed() {
    let gate = Gate::start(json!({}));
    let pieces = ["Pay ", "12", "500", " now"];
    let whole = readings(&push(&gate, &watched(&gate, RPC), &pieces, None));
    assert_eq!(whole, ["Pay ", "Pay 12", "Pay 12500", "Pay 12500 now"]);
    for missed in 0..pieces.len() {
        let delivered = push(&gate, &watched(&gate, RPC), &pieces, Some(missed));
        assert_eq!(readings(&delivered).last().unwrap(), "Pay 12500 now");
    }
}

/// The last notification, once it tells of `state`.
fn ending(gate: &Gate, state: &str) -> Vec<Value> {
    found("the final status", || {
        let seen = gate.hooks.seen();
        seen.last()?.to_string().to_uppercase().contains(state).then(|| seen.iter().map(Seen::json).collect())
    })
}

#[test]
fn a_first_chunk_is_completed_however_the_end_is_told() {
    for end in [status("COMPLETED"), json!({ "task": task("COMPLETED", &[]) })] {
        let gate = Gate::start(json!({}));
        let call = watched(&gate, RPC);
        gate.notify(&call, chunk(artifact("total", &[text("Pay 12")]), &[])).ok();
        gate.agent.update(&call.task, task("COMPLETED", &[artifact("total", &[text("Pay 12500")])]));
        gate.notify(&call, end).ok();
        assert_eq!(readings(&ending(&gate, "COMPLETED")), ["Pay 12", "Pay 12500"]);
    }
}

#[test]
fn a_task_that_is_saved_late_does_not_undo_what_was_pushed() {
    let gate = Gate::start(json!({}));
    let call = watched(&gate, RPC);
    gate.agent.update(&call.task, task("WORKING", &[artifact("total", &[text("Pay 12")])]));
    gate.notify(&call, chunk(artifact("total", &[text("Pay 12")]), &[])).ok();
    gate.notify(&call, chunk(artifact("total", &[text("500")]), &["append"])).ok();
    gate.notify(&call, status("COMPLETED")).ok();
    assert_eq!(readings(&ending(&gate, "COMPLETED")), ["Pay 12", "Pay 12500"]);
}

#[test]
fn a_task_with_a_refused_chunk_ends_as_failed() {
    for dialect in [RPC, RPC_03, RPC_01] {
        for saved in [vec![artifact("total", &[text("Pay 125\u{200B}00")])], vec![]] {
            let gate = Gate::start(json!({ "agent": { "unicode": "reject" } }));
            let call = watched(&gate, dialect);
            gate.notify(&call, chunk(artifact("total", &[text("Pay 12")]), &[])).ok();
            let refused = gate.notify(&call, chunk(artifact("total", &[text("5\u{200B}00")]), &["append"]));
            gate.agent
                .update(&call.task, task(if saved.is_empty() { "WORKING" } else { "COMPLETED" }, &saved));
            assert_eq!([refused.status, gate.notify(&call, status("COMPLETED")).status], [422, 422]);
            let [_, end] = &ending(&gate, "FAILED")[..] else { panic!("{:?}", gate.hooks.seen().len()) };
            assert_has(end, "withheld");
            assert_lacks(end, &format!("\"{}\"", call.task));
        }
    }
}

#[test]
fn an_agent_that_outruns_a_healthy_receiver_is_slowed_and_loses_nothing() {
    // The way to the receiver leads through a port that answers nothing until the queue is full.
    let (setup, door) = (Setup::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", door.local_addr().unwrap());
    let gate =
        setup.start(json!({ "limits": { "webhook_queue": 4 }, "agent": { "webhooks": { "allow": [url] } } }));
    gate.alice().send_with_webhook(json!({ "url": url })).ok();
    let (call, pieces) = (gate.agent.last(), Vec::from_iter((0..40).map(|number| format!("{number} "))));
    let delivered = std::thread::scope(|scope| {
        let pushing =
            scope.spawn(|| push(&gate, &call, &Vec::from_iter(pieces.iter().map(String::as_str)), None));
        eventually("the queue to fill", || {
            gate.records().iter().filter(|it| it["event"] == "notification").count() >= 2
        });
        let port = gate.hooks.port();
        std::thread::spawn(move || {
            for near in door.incoming().flatten() {
                let far = TcpStream::connect(("127.0.0.1", port)).unwrap();
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    std::thread::spawn(move || std::io::copy(&mut from, &mut to));
                }
            }
        });
        pushing.join().unwrap()
    });
    assert_eq!((delivered.len(), readings(&delivered).pop().unwrap()), (41, pieces.concat()));
}

#[test]
fn a_status_message_that_nothing_follows_is_delivered_all_the_same() {
    let gate = Gate::start(json!({}));
    let said = json!({ "statusUpdate": { "status": { "message": agent_message(&[text("\u{645}\u{6CC}\u{200C}")]) } } });
    gate.notify(&watched(&gate, RPC), patched(status("WORKING"), said)).ok();
    assert_has(gate.hooks.awaits("/hook", 1)[0].json(), "\u{645}\u{6CC}");
}

#[test]
fn a_notification_that_names_no_task_may_come_before_the_sends_reply() {
    let gate = Gate::start(json!({}));
    let held = gate.agent.will_hold();
    std::thread::scope(|scope| {
        let send = scope.spawn(|| gate.alice().send_with_webhook(gate.webhook("/hook")));
        eventually("the send to arrive", || gate.agent.count() == 1);
        gate.notify(&gate.agent.last(), json!({ "message": agent_message(&[text("On it")]) })).ok();
        held.release(Answer::Task(task("WORKING", &[])));
        send.join().unwrap().ok();
    });
    gate.notify(&gate.agent.last(), status("COMPLETED")).ok();
    assert_has(&gate.hooks.awaits("/hook", 2)[1], "COMPLETED");
}

#[test]
fn guessed_relay_secrets_are_throttled_and_a_real_one_from_the_same_address_is_not() {
    let gate = Gate::start(json!({ "limits": { "failed_logins": "3/h" } }));
    let call = watched(&gate, RPC);
    let url = call.relay_url();
    let guess = format!("{}{}", url.split_at(url.len() - 20).0, "A".repeat(20));
    let statuses = [(); 5].map(|()| gate.relay(&guess, call.about(status("WORKING")).to_string()).status);
    assert_eq!(statuses, [404, 404, 404, 429, 429]);
    gate.notify(&call, status("COMPLETED")).ok();
    assert_has(&gate.hooks.awaits("/hook", 1)[0], "COMPLETED");
}
