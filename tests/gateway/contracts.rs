//! No part that fails a contract reaches the other side, however it travels.

use crate::harness::*;

fn handoff(settings: Value) -> Gate {
    let entries = [
        json!({ "name": "verdict", "schema": "verdict.json" }),
        json!({ "name": "notes*", "media_types": ["text/plain"] }),
    ];
    Gate::start(json!({ "agent": patched(json!({ "artifacts": entries }), settings) }))
}

fn verdict(parts: &[Value]) -> Value {
    artifact("verdict", parts)
}

fn good() -> Value {
    data(json!({ "valid": true }))
}

fn bad() -> Value {
    data(json!({ "valid": "leaked" }))
}

/// A later chunk, which need not repeat the name.
fn more(part: Value, flags: &[&str]) -> Value {
    chunk(json!({ "artifactId": "0", "parts": [part] }), &[&["append"], flags].concat())
}

fn replying(gate: &Gate, task: Value) -> Reply {
    gate.agent.will(Answer::Task(task));
    gate.alice().hello()
}

fn completing(gate: &Gate, artifacts: &[Value]) -> Reply {
    replying(gate, task("COMPLETED", artifacts))
}

fn streaming(gate: &Gate, dialect: Dialect, events: &[Value]) -> Reply {
    gate.agent.will(Answer::Events([&[started()], events].concat()));
    gate.alice().via(dialect).stream().finish()
}

#[track_caller]
fn withheld(reply: Reply) {
    assert_lacks(reply.is(INVALID_REPLY), "leaked");
}

#[test]
fn each_kind_of_part_is_validated_by_its_own_rule() {
    let scans = json!({ "name": "scan", "media_types": ["image/*", "application/json"], "schema": "verdict.json",
        "max_size": "1 KiB", "file_hosts": ["files.example"] });
    let gate =
        handoff(json!({ "artifacts": [scans, { "name": "any", "media_types": ["application/json"] }] }));
    let link = |url: &str| json!({ "url": url, "mediaType": "image/png" });
    for (passes, fails) in [
        (good(), bad()),
        (text(r#"{"valid": true}"#), text("leaked")),
        (file("image/png", "x"), file("application/pdf", "x")),
        (file("image/png", [7; 500]), file("image/png", [7; 1100])),
        (file("application/json", r#"{"valid":true}"#), file("application/json", r#"{"valid":1}"#)),
        (link("https://files.example/a.png"), link("https://leaked.example/a.png")),
    ] {
        let passes = [passes];
        assert_eq!(completing(&gate, &[artifact("scan", &passes)]).parts(), passes);
        withheld(completing(&gate, &[artifact("scan", &[fails])]));
    }
    completing(&gate, &[artifact("any", &[data(json!({ "a": 1 }))])]).ok();
    withheld(completing(&gate, &[artifact("any", &[text("leaked")])]));
    assert!(gate.metric("contract_failures_total", &[r#"direction="out""#]) > 0.0);
}

#[test]
fn schemas_have_references_formats_and_integers_written_as_floats() {
    let setup = Setup::new();
    setup.write(
        "day.json",
        json!({ "$schema": "http://json-schema.org/draft-07/schema#", "type": "string", "format": "date" }),
    );
    setup.write(
        "due.json",
        json!({ "properties": { "count": { "type": "integer" }, "day": { "$ref": "day.json" } } }),
    );
    let gate = setup.start(json!({ "agent": { "input": { "schema": "due.json" } } }));
    gate.alice().send(&[data(json!({ "count": 1.0, "day": "2027-02-28" }))]).ok();
    for wrong in [json!({ "count": 1.5 }), json!({ "day": "2027-02-30" })] {
        gate.refuses(INVALID_PARAMS, || gate.alice().send(&[data(wrong)]));
    }
}

#[test]
fn a_lone_fence_around_valid_json_passes_and_nothing_beside_it() {
    let gate = handoff(json!({}));
    let fenced = "```json\n{\"valid\": true}\n```";
    assert_has(completing(&gate, &[verdict(&[text(fenced)])]).prose(), "valid");
    for words in [
        format!("leaked\n{fenced}"),
        format!("{fenced}\nleaked"),
        format!("{fenced}\n{fenced}"),
        fenced.replace("json", "json leaked"),
        r#"{"valid": "leaked", "valid": true}"#.into(),
    ] {
        withheld(completing(&gate, &[verdict(&[text(&words)])]));
    }
}

#[test]
fn an_artifact_must_match_an_entry_and_meet_all_that_it_matches() {
    let gate = handoff(json!({}));
    let stray = patched(artifact("debug", &[text("leaked")]), json!({ "artifactId": "1" }));
    completing(&gate, &[artifact("notes-2", &[text("prose")])]).ok();
    withheld(completing(&gate, &[verdict(&[good()]), stray.clone()]));

    let entries = json!([
        { "name": "v*", "media_types": ["application/json"] },
        { "name": "verdict", "schema": "verdict.json" },
    ]);
    gate.reload(json!({ "agent": { "artifacts": entries, "unmatched": "drop" } }));
    assert_eq!(completing(&gate, &[verdict(&[good()]), stray.clone()]).parts(), [good()]);
    withheld(completing(&gate, &[verdict(&[bad()])]));
    let rest = chunk(json!({ "artifactId": "1", "parts": [text("leaked")] }), &["append"]);
    let reply = streaming(
        &gate,
        RPC,
        &[chunk(stray, &[]), rest, chunk(verdict(&[good()]), &[]), status("COMPLETED")],
    );
    reply.ok();
    assert_eq!(reply.parts(), [good()]);
}

#[test]
fn a_direct_message_is_an_unnamed_artifact() {
    let gate = handoff(json!({}));
    let direct = |part: Value| {
        gate.agent.will(Answer::Message(agent_message(&[part])));
        gate.alice().hello()
    };
    direct(good()).is(INVALID_REPLY);
    gate.reload(json!({ "agent": { "artifacts": [{ "schema": "verdict.json" }] } }));
    assert_eq!(direct(good()).ok()["message"]["parts"], json!([good()]));
    withheld(direct(bad()));
}

#[test]
fn a_completed_task_must_have_its_required_artifact() {
    let gate =
        handoff(json!({ "artifacts": [{ "name": "verdict", "schema": "verdict.json", "required": true }] }));
    completing(&gate, &[]).is(INVALID_REPLY);
    completing(&gate, &[verdict(&[])]).is(INVALID_REPLY);
    completing(&gate, &[verdict(&[good()])]).ok();
    for state in ["WORKING", "INPUT_REQUIRED", "FAILED", "CANCELED"] {
        replying(&gate, task(state, &[])).ok();
    }
    for dialect in EVERY {
        assert_lacks(
            streaming(&gate, dialect, &[status("COMPLETED")]).is(INVALID_REPLY).body.to_lowercase(),
            "completed",
        );
        streaming(&gate, dialect, &[chunk(verdict(&[good()]), &[]), status("COMPLETED")]).ok();
    }
}

#[test]
fn json_text_is_held_until_it_is_whole() {
    let gate = handoff(json!({}));
    let head = chunk(verdict(&[text(r#"{"val"#)]), &[]);
    for dialect in EVERY {
        for (flags, end) in [(&["lastChunk"][..], "COMPLETED"), (&[], "COMPLETED"), (&[], "INPUT_REQUIRED")] {
            let reply =
                streaming(&gate, dialect, &[head.clone(), more(text(r#"id": true}"#), flags), status(end)]);
            reply.ok();
            assert_eq!(reply.prose(), r#"{"valid": true}"#);
            assert_has(reply.results.last().unwrap(), end);

            let reply = streaming(
                &gate,
                dialect,
                &[head.clone(), more(text(r#"id": "leaked"}"#), flags), status(end)],
            );
            assert!(reply.is(INVALID_REPLY).parts().is_empty());
        }
        assert!(
            streaming(&gate, dialect, &[head.clone(), status("COMPLETED")])
                .is(INVALID_REPLY)
                .parts()
                .is_empty()
        );
        assert!(streaming(&gate, dialect, std::slice::from_ref(&head)).parts().is_empty());
    }
}

#[test]
fn data_and_prose_are_relayed_as_they_arrive() {
    let gate = handoff(json!({}));
    let feed = gate.agent.will_feed();
    feed.event(started());
    let mut stream = gate.alice().stream();
    feed.event(chunk(verdict(&[good()]), &[]));
    stream.awaits("valid");
    feed.event(chunk(patched(artifact("notes", &[text("so far")]), json!({ "artifactId": "1" })), &[]));
    stream.awaits("so far");
    feed.event(more(bad(), &[]));
    withheld(stream.finish());
    eventually("the agent's stream to close", || feed.is_closed());
}

#[test]
fn the_first_chunk_binds_the_contract_until_the_artifact_is_replaced() {
    let gate = handoff(json!({}));
    let first = chunk(verdict(&[good()]), &["lastChunk"]);
    let as_notes = artifact("notes", &[text("leaked")]);
    for dialect in [RPC, GRPC_03, RPC_01] {
        withheld(streaming(&gate, dialect, &[first.clone(), chunk(as_notes.clone(), &["append"])]));
        withheld(streaming(&gate, dialect, &[first.clone(), more(text("leaked"), &[]), status("COMPLETED")]));
        withheld(streaming(&gate, dialect, &[first.clone(), chunk(verdict(&[bad()]), &[])]));

        let whole = r#"{"valid": true}"#;
        let replaced = [
            chunk(verdict(&[text("{\"leaked")]), &[]),
            chunk(verdict(&[text(whole)]), &[]),
            status("COMPLETED"),
        ];
        assert_eq!(streaming(&gate, dialect, &replaced).prose(), whole);
        let extended =
            [chunk(verdict(&[text(whole)]), &["lastChunk"]), more(text(" leaked"), &[]), status("COMPLETED")];
        withheld(streaming(&gate, dialect, &extended));
    }
}

#[test]
fn a_held_artifact_has_the_size_limit_of_a_message() {
    let gate = Gate::start(json!({
        "agent": { "artifacts": [{ "schema": "verdict.json" }] },
        "limits": { "message_size": "8 KiB" },
    }));
    let padded = |size: usize| {
        let spaces = size - r#"{"valid":true}"#.len();
        let padding = [4000, spaces - 4000].map(|length| more(text(&" ".repeat(length)), &[]));
        let ends =
            [chunk(verdict(&[text("{")]), &[]), more(text(r#""valid":true}"#), &[]), status("COMPLETED")];
        streaming(&gate, RPC, &[&ends[..1], &padding, &ends[1..]].concat())
    };
    padded(8192).ok();
    padded(8193).is(INVALID_REPLY);
}

#[test]
fn a_snapshot_of_a_running_task_omits_what_is_incomplete() {
    let gate = handoff(json!({}));
    let half = [verdict(&[text(r#"{"val"#)])];
    let reply = replying(&gate, task("WORKING", &half));
    let id = reply.task()["id"].text();
    assert!(reply.parts().is_empty());
    completing(&gate, &half).is(INVALID_REPLY);

    let rest = more(text(r#"id": true}"#), &["lastChunk"]);
    gate.agent.will(Answer::Events(vec![
        json!({ "task": task("WORKING", &half) }),
        rest,
        status("COMPLETED"),
    ]));
    let reply = gate.alice().on_task(Method::Subscribe, &id);
    reply.ok();
    assert_eq!(reply.prose(), r#"{"valid": true}"#);
    assert_ne!(reply.results[1]["artifactUpdate"]["append"], true, "the caller has nothing to append to");
}

#[test]
fn resuming_gets_no_unchecked_chunk_through() {
    let gate = handoff(json!({}));
    let id = gate.alice().start_task();
    let resume = |event: Value| {
        gate.agent.will(Answer::Events(vec![event, status("COMPLETED")]));
        gate.alice().header("last-event-id", 3).on_task(Method::Subscribe, &id)
    };
    assert_lacks(resume(more(text("leaked"), &[])), "leaked");
    assert_lacks(resume(more(bad(), &["lastChunk"])), "leaked");
    assert_lacks(resume(chunk(verdict(&[text(r#""leaked"}"#)]), &["append"])), "leaked");
    assert_eq!(resume(chunk(verdict(&[good()]), &[])).parts(), [good()]);
}

/// A task that says something in each place that `expose` governs.
fn talkative(state: &str) -> Value {
    let described = patched(
        verdict(&[good()]),
        json!({ "description": "says-metadata", "metadata": { "a": "says-metadata" } }),
    );
    patched(
        task(state, &[described]),
        json!({
            "status": { "message": agent_message(&[text("says-progress")]) },
            "history": [agent_message(&[text("says-history")])],
            "metadata": { "a": "says-metadata" },
        }),
    )
}

fn heard(gate: &Gate, client: &Client, state: &str) -> Vec<&'static str> {
    gate.agent.will(Answer::Task(talkative(state)));
    let task = client.hello().task().to_string();
    ["progress", "history", "metadata"]
        .into_iter()
        .filter(|it| task.contains(&format!("says-{it}")))
        .collect()
}

#[test]
fn a_typed_handoff_leaves_out_progress_history_and_metadata() {
    let gate = handoff(json!({}));
    for dialect in EVERY {
        let alice = gate.alice().via(dialect);
        for state in ["WORKING", "COMPLETED", "FAILED"] {
            assert_eq!(heard(&gate, &alice, state), [""; 0]);
        }
        for state in ["INPUT_REQUIRED", "REJECTED"] {
            assert_eq!(heard(&gate, &alice, state), ["progress"]);
        }
    }
    let unknown = patched(
        task("COMPLETED", &[verdict(&[patched(good(), json!({ "extra": "leaked" }))])]),
        json!({ "debug": "leaked" }),
    );
    assert_lacks(replying(&gate, unknown).task(), "leaked");
}

#[test]
fn expose_lets_them_through_and_hide_takes_them_from_one_caller() {
    let gate = Gate::start(json!({ "callers": { "bob": { "hide": ["history", "metadata"] } } }));
    assert_eq!(heard(&gate, &gate.alice(), "WORKING"), ["progress", "history", "metadata"]);
    assert_eq!(heard(&gate, &gate.bob(), "WORKING"), ["progress"]);
    for exposed in ["progress", "history", "metadata"] {
        let agent = json!({ "artifacts": [{ "schema": "verdict.json" }], "expose": [exposed] });
        gate.reload(json!({ "agent": agent, "callers": { "bob": { "hide": [exposed] } } }));
        assert_eq!(heard(&gate, &gate.alice(), "WORKING"), [exposed]);
        assert_eq!(heard(&gate, &gate.bob(), "WORKING"), [""; 0]);
    }
}

#[test]
fn a_frameworks_own_parts_are_dropped_before_anything_is_validated() {
    let gate = handoff(json!({ "drop_parts": [{ "metadata": { "thought": true } }] }));
    let marked = |thought: bool| {
        verdict(&[patched(text("leaked"), json!({ "metadata": { "thought": thought } })), good()])
    };
    for dialect in EVERY {
        assert_eq!(
            streaming(&gate, dialect, &[chunk(marked(true), &[]), status("COMPLETED")]).parts(),
            [good()]
        );
    }
    assert_eq!(completing(&gate, &[marked(true)]).parts(), [good()]);
    withheld(completing(&gate, &[marked(false)]));
}

#[test]
fn follow_up_replaces_input_for_messages_that_continue_a_task() {
    let contracts =
        json!({ "input": { "schema": "request.json" }, "follow_up": { "media_types": ["text/plain"] } });
    let gate = Gate::start(json!({ "agent": contracts }));
    let request = [data(json!({ "invoice": 7 }))];
    for dialect in EVERY {
        let alice = gate.alice().via(dialect);
        alice.hello().is(INVALID_PARAMS);
        let id = alice.send(&request).task()["id"].text();
        alice.on_task(Method::Send, &id).ok();
        alice.call(Method::Send, hello_with(json!({ "taskId": id, "parts": request }))).is(INVALID_PARAMS);
    }
    // In 0.1 the gateway may ask the agent whether a task exists, so only sends are counted.
    assert_eq!(gate.agent.calls().iter().filter(|call| call.method == Method::Send).count(), 2 * EVERY.len());
}

#[test]
fn observe_records_what_it_would_have_refused_but_still_cleans() {
    let observed = |rest: Value| patched(rest, json!({ "mode": "observe" }));
    let gate = Gate::start(json!({
        "agent": {
            "input": observed(json!({ "schema": "request.json" })),
            "artifacts": [observed(json!({ "schema": "verdict.json" }))],
        },
        "rules": [rule("alice", "allow", &["send", "get"]), observed(rule("alice", "deny", &["get", "cancel"]))],
        "rate_limits": [observed(json!({ "name": "slow", "operations": "get", "rate": "1/h", "burst": 1 }))],
    }));
    let observations = |reply: Reply| {
        reply.ok();
        gate.record(&reply)["observed"].items().len()
    };
    let (alice, request) = (gate.alice(), [data(json!({ "invoice": 7 }))]);
    assert_eq!(observations(alice.send(&request)), 0);
    assert_eq!(observations(alice.hello()), 1);
    gate.agent.will(Answer::Task(task("COMPLETED", &[verdict(&[text("pro\u{202E}se")])])));
    let reply = alice.send(&request);
    assert_eq!(reply.prose(), "prose");
    assert_eq!(observations(reply), 1);

    let id = alice.start_task();
    assert_eq!([observations(alice.get(&id)), observations(alice.get(&id))], [1, 2]);
    gate.refuses(FORBIDDEN, || alice.on_task(Method::Cancel, &id));
}

#[test]
fn a_resumed_stream_gets_the_artifact_whose_start_it_missed_whole() {
    let gate = handoff(json!({}));
    let whole = r#"{"valid": true}"#;
    for dialect in [RPC, REST_03, RPC_01] {
        let alice = gate.alice().via(dialect);
        gate.agent.will(Answer::Task(task("WORKING", &[])));
        let id = alice.start_task();
        let resume = |stored: &str| {
            gate.agent.update(&gate.agent.last().task, task("COMPLETED", &[verdict(&[text(stored)])]));
            gate.agent.will(Answer::Events(vec![more(text("true}"), &["lastChunk"]), status("COMPLETED")]));
            alice.header("last-event-id", 3).on_task(Method::Subscribe, &id)
        };
        assert_eq!(resume(whole).prose(), whole);
        withheld(resume(r#"{"leaked": true}"#));
    }
}

#[test]
fn a_continued_task_need_not_repeat_its_required_artifact() {
    let gate =
        handoff(json!({ "artifacts": [{ "name": "verdict", "schema": "verdict.json", "required": true }] }));
    let finish = |artifacts: &[Value]| {
        let id = replying(&gate, task("INPUT_REQUIRED", artifacts)).task()["id"].text();
        gate.agent.update(&gate.agent.last().task, task("COMPLETED", artifacts));
        gate.agent.will(Answer::Events(vec![status("WORKING"), status("COMPLETED")]));
        gate.alice().on_task(Method::Stream, &id)
    };
    finish(&[verdict(&[good()])]).ok();
    finish(&[]).is(INVALID_REPLY);
}

#[test]
fn text_that_a_contract_does_not_cover_cannot_ride_on_a_part_or_an_error() {
    let gate = handoff(json!({}));
    let part = patched(good(), json!({ "metadata": { "a": "leaked" } }));
    let update =
        patched(chunk(verdict(&[part]), &[]), json!({ "artifactUpdate": { "metadata": { "a": "leaked" } } }));
    let progress = patched(
        status("WORKING"),
        json!({ "statusUpdate": { "status": { "message": agent_message(&[text("leaked")]) } } }),
    );
    for dialect in EVERY {
        let reply = streaming(&gate, dialect, &[progress.clone(), update.clone(), status("COMPLETED")]);
        assert_eq!(reply.parts(), [good()]);
        assert_lacks(reply, "leaked");
        gate.agent.will(Answer::Error(-32603, "leaked".into()));
        assert_lacks(gate.alice().via(dialect).hello(), "leaked");
    }
}
