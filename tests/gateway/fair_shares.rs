//! No one caller, agent or stream can take all of what the others need.

use crate::harness::*;

#[test]
fn calls_and_streams_left_on_a_hung_agent_count_against_that_agent_alone() {
    for method in ["SendMessage", "SendStreamingMessage"] {
        let gate = Gate::start(json!({ "limits": { "calls_per_principal": 2, "streams_per_principal": 2 } }));
        let mut held = Vec::new();
        for count in 1..=2 {
            held.push(gate.agent.will_hold());
            let socket = gate.abandonable("alice", &rpc(method, hello_with(json!({}))));
            eventually("the send to arrive", || gate.agent.count() == count);
            drop(socket);
        }
        let send =
            |client: Client| if method == "SendMessage" { client.hello() } else { client.stream().finish() };
        gate.refuses(TOO_MANY, || send(gate.alice()));
        send(gate.alice().via(RPC_01)).ok();
        send(gate.bob()).ok();
    }
}

#[test]
fn one_principals_unread_replies_leave_room_for_anothers_calls_to_that_agent() {
    let gate = Gate::start(json!({ "limits": { "memory_budget": "128 MiB", "message_size": "8 MiB" } }));
    let large = [artifact("scan", &[text(&"a".repeat(7 << 20))])];
    gate.agent.will(Answer::Task(task("COMPLETED", &large)));
    let id = gate.alice().start_task();
    let mut unread = Vec::new();
    for _ in 0..6 {
        let socket = gate.abandonable("alice", &rpc("GetTask", json!({ "id": id })));
        socket.peek(&mut [0]).unwrap();
        unread.push(socket);
    }
    gate.audited(json!({ "reason": "overloaded" }));
    gate.agent.will(Answer::Task(task("COMPLETED", &large)));
    assert_eq!(gate.bob().send(&[text(&"b".repeat(1 << 20))]).prose().len(), 7 << 20);
    gate.alice().hello().ok();
}

#[test]
fn what_a_stream_remembers_is_charged_and_it_ends_when_that_does_not_fit() {
    let limits = json!({ "memory_budget": "2 MiB", "message_size": "64 KiB" });
    let gate = Gate::start(
        json!({ "limits": limits, "agent": { "artifacts": [{ "media_types": ["text/plain"] }] } }),
    );
    let row = |number: usize| {
        chunk(json!({ "artifactId": format!("{number:01000}"), "parts": [text("row")] }), &[])
    };
    let (feed, mut stream) = gate.open_stream(&gate.alice());
    for number in 0..100 {
        feed.event(row(number));
        stream.event();
    }
    assert!(gate.metric("memory_used_bytes", &[]) > 100_000.0);
    std::thread::scope(|scope| {
        scope.spawn(move || (100..1000).for_each(|number| feed.event(row(number))));
        stream.finish().is(UNAVAILABLE);
    });
    eventually("memory to come back", || gate.metric("memory_used_bytes", &[]) == 0.0);
}
