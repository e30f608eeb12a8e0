//! Streams are parsed and written afresh, one event at a time.

use crate::harness::*;

fn notes(words: &str) -> Value {
    chunk(artifact("notes", &[text(words)]), &[])
}

#[test]
fn one_small_event_is_delivered_while_the_agent_stays_silent() {
    let gate = Gate::start(json!({}));
    for dialect in EVERY {
        let feed = gate.agent.will_feed();
        feed.event(started());
        let mut stream = gate.alice().via(dialect).stream();
        assert_has(stream.event(), "TASK_STATE_WORKING");
        assert!(dialect.binding == Binding::Grpc || stream.reply.header("x-accel-buffering") == "no");
        feed.event(notes("later"));
        assert_has(stream.event(), "later");
    }
}

#[test]
fn every_framing_is_parsed_and_written_as_one_data_line() {
    let gate = Gate::start(json!({}));
    let ids = json!({ "taskId": "t", "contextId": "c" });
    let events = [
        patched(started(), json!({ "task": { "id": "t", "contextId": "c" } })),
        patched(notes("é\u{2028}\u{2029}\u{85}é"), json!({ "artifactUpdate": ids })),
        patched(status("COMPLETED"), json!({ "statusUpdate": ids })),
    ];
    for ending in ["\n", "\r\n", "\r"] {
        let lines = |event: &Value| {
            format!("{event:#}").lines().map(|line| format!("data:{line}\n")).collect::<String>()
        };
        let wire =
            events.iter().map(|event| format!(": remark\u{2028}data: 1\nevent: any\n{}\n", lines(event)));
        let wire = wire.collect::<String>().replace('\n', ending);
        let feed = gate.agent.will_feed();
        let reply = std::thread::scope(|scope| {
            scope.spawn(move || wire.bytes().for_each(|byte| feed.write(Piece::Bytes(vec![byte]))));
            gate.alice().via(REST).stream().finish()
        });
        reply.ok();
        assert_eq!(reply.prose(), "é\u{2028}\u{2029}\u{85}é");
        assert_eq!((reply.results.len(), reply.body.matches("data:").count()), (3, 3));
        for foreign in ["remark", "\r", "\u{2028}", "\u{2029}", "\u{85}"] {
            assert_lacks(&reply.body, foreign);
        }
    }
}

#[test]
fn an_event_that_cannot_be_read_ends_the_stream_with_an_error() {
    let gate = Gate::start(json!({}));
    for dialect in [RPC, REST, RPC_03, REST_03, RPC_01, PLAIN] {
        let feed = gate.agent.will_feed();
        feed.event(started());
        feed.write(Piece::Bytes(b"data: {\"result\": Traceback\n\n".to_vec()));
        feed.event(notes("after"));
        let reply = gate.alice().via(dialect).stream().finish();
        assert_eq!(reply.is(INVALID_REPLY).results.len(), 1);
        assert_lacks(reply, "Traceback");
    }
}

#[test]
fn event_ids_are_relayed_and_last_event_id_is_forwarded() {
    let gate = Gate::start(json!({}));
    for dialect in [RPC, REST, RPC_03, RPC_01] {
        let alice = gate.alice().via(dialect);
        let id = alice.start_task();
        let feed = gate.agent.will_feed();
        feed.write(Piece::Numbered(8, notes("resumed")));
        let mut stream = alice.header("last-event-id", 7).open(Method::Subscribe, json!({ "id": id }));
        assert_has(stream.event(), "resumed");
        assert_has(&stream.reply.body, "id: 8\n");
        assert_eq!(gate.agent.last().seen.header("last-event-id"), "7");
    }
}

#[test]
fn a_caller_that_leaves_frees_the_agents_stream() {
    let gate = Gate::start(json!({}));
    for dialect in [RPC, GRPC] {
        let (feed, stream) = gate.open_stream(&gate.alice().via(dialect));
        assert!(!feed.is_closed());
        drop(stream);
        eventually("the agent's stream to close", || feed.is_closed());
    }
    eventually("the gauge to fall", || gate.metric("open_streams", &[]) == 0.0);
}

#[test]
fn a_caller_that_leaves_before_the_first_event_frees_the_stream_even_if_that_event_is_held() {
    let contract = json!({ "artifacts": [{ "schema": "verdict.json" }] });
    let gate = Gate::start(json!({ "limits": { "stream_keepalive": "200s" }, "agent": contract }));
    let feed = gate.agent.will_feed();
    drop(gate.alice().stream());
    feed.event(chunk(artifact("verdict", &[text("{")]), &[]));
    eventually("the agent's stream to close", || feed.is_closed());
    assert_eq!(gate.alice().list(json!({})).ok()["totalSize"], 1);
}

#[test]
fn a_silent_stream_gets_comments_and_in_the_end_an_error() {
    let gate = Gate::start(json!({ "limits": { "stream_keepalive": "50ms" } }));
    let open = || {
        let feed = gate.agent.will_feed();
        feed.event(started());
        (feed, gate.alice().via(REST).stream())
    };
    let (feed, mut stream) = open();
    stream.awaits("\n\n:");
    feed.event(status("COMPLETED"));
    drop(feed);
    assert_has(stream.finish().results.last().unwrap(), "COMPLETED");

    gate.reload(json!({ "limits": { "stream_silence": "300ms" } }));
    let (feed, stream) = open();
    stream.finish().is(TIMED_OUT);
    eventually("the agent's stream to close", || feed.is_closed());
}

#[test]
fn comments_go_to_the_caller_while_the_agent_says_only_what_is_dropped_or_held() {
    let contract = json!({ "artifacts": [{ "schema": "verdict.json" }] });
    let gate = Gate::start(json!({ "limits": { "stream_keepalive": "200ms" }, "agent": contract }));
    let ticks: [fn() -> Piece; 2] = [
        || Piece::Bytes(b": ping\n\n".to_vec()),
        || Piece::Event(chunk(artifact("verdict", &[text(" ")]), &["append"])),
    ];
    for tick in ticks {
        let (feed, mut stream) = gate.open_stream(&gate.alice());
        feed.event(chunk(artifact("verdict", &[text("{")]), &[]));
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| stream.awaits(": keep-alive"));
            eventually("a keep-alive", || (feed.write(tick()), waiting.is_finished()).1);
        });
    }
}

#[test]
fn a_status_message_that_nothing_follows_waits_only_a_little() {
    let gate = Gate::start(json!({}));
    let (feed, mut stream) = gate.open_stream(&gate.alice());
    let said = json!({ "status": { "message": agent_message(&[text("\u{645}\u{6CC}\u{200C}")]) } });
    feed.event(patched(status("WORKING"), json!({ "statusUpdate": said })));
    assert_has(stream.event(), "\u{645}\u{6CC}");
}

#[test]
fn a_0_3_stream_call_gets_its_protocol_error_as_an_event() {
    let gate = Gate::start(json!({}));
    let alice = gate.alice().via(RPC_03);
    let reply = gate.refuses(NOT_FOUND, || alice.on_task(Method::Subscribe, "unsealed"));
    assert_has(reply.header("content-type"), "text/event-stream");
    alice.on_task(Method::Subscribe, &alice.start_task()).ok();
}

#[test]
fn a_grpc_deadline_reaches_the_agent_and_is_kept() {
    let gate = Gate::start(json!({}));
    let alice = gate.alice().via(GRPC);
    let id = alice.start_task();
    alice.header("grpc-timeout", "100S").get(&id).ok();
    let passed = gate_protocol::grpc::parse_timeout(&gate.agent.last().seen.headers["grpc-timeout"]);
    assert!(passed.is_some_and(|timeout| (60..100).contains(&timeout.as_secs())), "{passed:?}");
    let _held = gate.agent.will_hold();
    alice.header("grpc-timeout", "200m").get(&id).is(TIMED_OUT);
}

#[test]
fn a_grpc_send_that_starts_a_task_is_awaited_past_its_deadline_and_listed() {
    let gate = Gate::start(json!({}));
    let alice = gate.alice().via(GRPC);
    // This client does not enforce its deadline, so it sees how the wait ends.
    let id = alice.header("grpc-timeout", "1n").start_task();
    assert_eq!(gate.agent.last().seen.header("grpc-timeout"), "");
    assert_eq!(alice.list(json!({})).ok()["tasks"][0]["id"], id);
}

#[test]
fn a_stream_that_the_agent_cuts_does_not_look_complete() {
    let gate = Gate::start(json!({}));
    for dialect in EVERY {
        let (feed, stream) = gate.open_stream(&gate.alice().via(dialect));
        feed.write(Piece::Cut);
        stream.finish().is(BAD_GATEWAY);
    }
}
