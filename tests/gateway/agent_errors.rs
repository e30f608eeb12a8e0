//! An error reaches each client in a form that it reads, and keeps its meaning.

use crate::harness::*;

#[test]
fn a_refused_stream_is_an_event_for_the_clients_that_read_nothing_else() {
    let gate = Gate::start(json!({}));
    for (id, content_type) in [(r#""id":"r""#, "text/event-stream"), (r#""id":1"#, "application/json")] {
        let body = rpc("SubscribeToTask", json!({ "id": "none" })).replace(r#""id":1"#, id);
        let reply = gate.refuses(NOT_FOUND, || gate.alice().post(body));
        assert_eq!(reply.header("content-type"), content_type);
        assert_has(&reply.body, id);
    }
}

#[test]
fn a_plain_http_error_keeps_its_meaning_and_none_of_its_words() {
    let gate = Gate::start(json!({}));
    for dialect in EVERY {
        let answer = |status, wait: &str| {
            let body = r#"{"detail":"leaked"}"#;
            gate.agent
                .will(Answer::Raw(Raw::new(status, "application/json", body).header("retry-after", wait)));
            let reply = gate.alice().via(dialect).hello();
            assert_lacks(&reply, "leaked");
            reply
        };
        answer(405, "7").is(UNSUPPORTED);
        assert_eq!(answer(500, "7").is(AGENT_FAILED).header("retry-after"), "");
        assert_eq!(answer(503, "7").is(BAD_GATEWAY).header("retry-after"), "7");
        assert_eq!(answer(429, "Fri, 01 Jan 2100 00:00:00 GMT").header("retry-after"), "86400");
        let busy = answer(429, "7");
        assert_eq!(busy.is(TOO_MANY).header("retry-after"), "7");
        let record = gate.record(&busy);
        assert_eq!([&record["decision"], &record["reason"]], ["error", "agent_rate_limited"]);
        assert_eq!(record["cause"], "the agent answered HTTP 429; its keys are detail");
    }
}

#[test]
fn an_error_loses_its_trace_and_nothing_else() {
    let gate = Gate::start(json!({}));
    let lines = ["Traceback (most recent call last):", "  File \"leaked.py\""];
    for trace in [
        json!({ "stack": "Error: no\n    at run (leaked.js:1)" }),
        json!({ "stackTrace": [{ "file": "leaked.java" }] }),
        json!({ "debug": { "lines": lines } }),
    ] {
        let kept =
            json!({ "code": -32602, "message": "Parcel number needed", "data": { "field": "parcel" } });
        let error = patched(kept.clone(), json!({ "data": trace }));
        gate.agent.will(Answer::Raw(Raw::json(json!({ "jsonrpc": "2.0", "id": 1, "error": error }))));
        assert_eq!(gate.alice().via(RPC_03).hello().error, Some(kept));
    }
}

#[test]
fn the_record_of_a_reply_that_is_not_a2a_names_its_keys() {
    let gate = Gate::start(json!({}));
    let other = || json!({ "output": "leaked", "usage": {} });
    for dialect in [RPC, REST, RPC_03, REST_03, RPC_01] {
        for answer in [Answer::Result(other()), Answer::Raw(Raw::json(other()))] {
            gate.agent.will(answer);
            let record = gate.record(gate.alice().via(dialect).hello().is(INVALID_REPLY));
            assert_has(&record["cause"], "its keys are output, usage");
            assert_lacks(record, "leaked");
        }
    }
}
