//! Under a contract, the fields around an artifact carry no text of the agent's choosing.

use crate::harness::*;

const TRACE: &str = "Traceback (most recent call last):\n  File \"a.py\", line 7\nError: leaked";

fn exposing(expose: &[&str]) -> Value {
    let entries = json!([
        { "name": "verdict", "schema": "verdict.json", "required": true },
        { "name": "notes*", "media_types": ["text/plain"] },
    ]);
    json!({ "agent": { "artifacts": entries, "expose": expose } })
}

fn good() -> Value {
    data(json!({ "valid": true }))
}

fn answering(gate: &Gate, task: Value) -> Reply {
    gate.agent.will(Answer::Task(task));
    gate.alice().hello()
}

#[test]
fn a_failures_text_is_shown_only_where_an_errors_would_be() {
    let gate = Gate::start(exposing(&["progress"]));
    let shows = |parts: &[Value]| {
        let status = json!({ "status": { "state": "TASK_STATE_FAILED", "message": agent_message(parts) } });
        let replies = EVERY.into_iter().flat_map(|dialect| {
            gate.agent.will(Answer::Task(status.clone()));
            let unary = gate.alice().via(dialect).hello();
            gate.agent.will(Answer::Events(vec![started(), json!({ "statusUpdate": status })]));
            [unary, gate.alice().via(dialect).stream().finish()]
        });
        let last = replies.map(|reply| reply.results.last().unwrap().to_string());
        last.inspect(|json| assert_has(json, "FAILED")).filter(|json| json.contains("leaked")).count()
    };
    assert_eq!(shows(&[text("login leaked refused")]), 0);
    gate.reload(exposing(&["metadata"]));
    assert_eq!(shows(&[text("login leaked refused")]), 2 * EVERY.len());
    let (start, end) = ("Traceback (most recent", " call last): leaked");
    for trace in [&[text(TRACE)][..], &[text(start), text(end)], &[data(json!({ "error": [TRACE] }))]] {
        assert_eq!(shows(trace), 0);
    }
}

#[test]
fn a_timestamp_or_media_type_that_is_prose_is_left_out() {
    let gate = Gate::start(exposing(&[]));
    let reply = |timestamp: &str, media_type: &str| {
        let part = patched(good(), json!({ "mediaType": media_type }));
        let done = task("COMPLETED", &[artifact("verdict", &[part])]);
        answering(&gate, patched(done, json!({ "status": { "timestamp": timestamp } }))).task()
    };
    let plain = reply("2027-03-01T09:00:00.123456", "application/json; charset=utf-8");
    assert_eq!(plain["status"]["timestamp"], "2027-03-01T09:00:00.123456Z");
    assert_eq!(plain["artifacts"][0]["parts"][0]["mediaType"], "application/json; charset=utf-8");
    assert_lacks(reply("it leaked", "it leaked"), "leaked");
    assert_lacks(reply("2027-03-01T09:00:00Z[x=leaked]", "application/json; x=\"it leaked\""), "leaked");
}

#[test]
fn a_snapshots_artifacts_follow_a_streams_rules() {
    let gate = Gate::start(exposing(&[]));
    let verdict = artifact("verdict", &[good()]);
    let with = |second: Value| answering(&gate, task("COMPLETED", &[verdict.clone(), second]));
    let notes = |id: &str, name: &str| json!({ "artifactId": id, "name": name, "parts": [text("leaked")] });
    with(notes("1", "notes")).ok();
    with(verdict.clone()).ok();
    for second in
        [notes("0", "notes"), notes("0", ""), artifact("verdict", &[]), notes("1", &"notes".repeat(300))]
    {
        assert_lacks(with(second).is(INVALID_REPLY), "leaked");
    }
    // Agents of 0.1 leave every artifact's index at 0.
    gate.agent.will(Answer::Task(task("COMPLETED", &[verdict.clone(), notes("0", "notes")])));
    gate.alice().via(RPC_01).hello().ok();
}
