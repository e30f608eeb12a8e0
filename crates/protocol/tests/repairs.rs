//! Each slip with one reading comes out in the proper form, and each with two is refused.

#![cfg(test)]

use gate_protocol::json::NodeId;
use gate_protocol::sse::EventReader;
use gate_protocol::{
    Answer, Binding, Call, Dialect, JsonLimits, Method, Refusal, Repair, ReplyFormat, Target, Version,
};
use serde_json::{Value, json};

const V1: Dialect = Dialect::new(Version::V1_0, Binding::Rest);
const PROTO_03: Dialect = Dialect::new(Version::V0_3, Binding::Rest);
const RPC_03: Dialect = Dialect::new(Version::V0_3, Binding::JsonRpc);

fn decode(format: &ReplyFormat, body: &[u8]) -> Result<(Value, Vec<Repair>), Refusal> {
    let Answer::Result(envelope) = Answer::parse(format, body, JsonLimits::default())? else { panic!() };
    let reply = envelope.into_reply()?;
    Ok((serde_json::from_slice(&reply.doc.to_bytes(NodeId::ROOT)).unwrap(), reply.repairs.iter().collect()))
}

/// The format of a JSON-RPC call in 0.3, and the request that the agent gets.
fn request(id: &Value, method: &str, params: Value) -> Result<(ReplyFormat, Value), Refusal> {
    let json = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string();
    let (target, mut format) = (Target::JsonRpc(Ok(Version::V0_3)), ReplyFormat::new(RPC_03));
    let mut call = Call::parse(target, &[], json.as_bytes(), JsonLimits::default(), &mut format)?;
    Ok((format, serde_json::from_slice(&call.encode(None)?.body).unwrap()))
}

fn read(dialect: Dialect, method: Method, result: &Value) -> Result<(Value, Vec<Repair>), Refusal> {
    if dialect != RPC_03 {
        return decode(&ReplyFormat::of_method(dialect, method), format!("{result:#}").as_bytes());
    }
    let (mut format, _) = request(&json!(1), "tasks/get", json!({ "id": "t" }))?;
    format.method = Some(method);
    let (mut body, repairs) = decode(&format, &format.result(result.to_string().into_bytes()))?;
    Ok((body["result"].take(), repairs))
}

/// Also shows that the proper form is left alone.
#[track_caller]
fn repairs(dialect: Dialect, method: Method, slip: Value, proper: &Value, made: &[Repair]) {
    assert_eq!(read(dialect, method, &slip).unwrap(), (proper.clone(), made.to_vec()), "{slip}");
    assert_eq!(read(dialect, method, proper).unwrap(), (proper.clone(), Vec::new()));
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn task(dialect: Dialect, more: Value) -> Value {
    let task = match dialect {
        RPC_03 => json!({ "kind": "task", "id": "t", "status": { "state": "working" } }),
        _ => json!({ "id": "t", "status": { "state": "TASK_STATE_WORKING" } }),
    };
    with(task, more)
}

#[test]
fn a_state_is_written_as_its_version_spells_it() {
    for (dialect, slip, proper) in [
        (V1, "submitted", "TASK_STATE_SUBMITTED"),
        (V1, "input-required", "TASK_STATE_INPUT_REQUIRED"),
        (V1, "COMPLETED", "TASK_STATE_COMPLETED"),
        (PROTO_03, "canceled", "TASK_STATE_CANCELLED"),
        (RPC_03, "TASK_STATE_AUTH_REQUIRED", "auth-required"),
        (RPC_03, "input_required", "input-required"),
        (RPC_03, "TaskState.failed", "failed"),
        (RPC_03, "cancelled", "canceled"),
    ] {
        let at = |state| task(dialect, json!({ "status": { "state": state } }));
        repairs(dialect, Method::Get, at(slip), &at(proper), &[Repair::EnumSpelling]);
    }
    for state in [json!("done"), json!(""), json!(3), json!("comp\u{200b}leted")] {
        assert!(read(RPC_03, Method::Get, &task(RPC_03, json!({ "status": { "state": state } }))).is_err());
    }
}

#[test]
fn a_timestamp_gets_an_offset() {
    let at = |time| task(V1, json!({ "status": { "state": "TASK_STATE_WORKING", "timestamp": time } }));
    for (slip, proper) in [
        ("2027-01-04T10:06:45.650200", "2027-01-04T10:06:45.650200Z"),
        ("2027-01-04T10:06:45+0200", "2027-01-04T10:06:45+02:00"),
        ("2027-01-04 10:06:45", "2027-01-04T10:06:45Z"),
        ("2027-01-04 10:06:45+02:00", "2027-01-04T10:06:45+02:00"),
    ] {
        repairs(V1, Method::Get, at(slip), &at(proper), &[Repair::Timestamp]);
    }
    for other in ["2027-01-04", "yesterday, at about noon"] {
        assert_eq!(read(V1, Method::Get, &at(other)).unwrap(), (at(other), Vec::new()));
    }
}

#[test]
fn a_wrapper_is_added_or_taken_off() {
    let update = json!({ "taskId": "t", "status": { "state": "TASK_STATE_WORKING" } });
    let chunk = json!({ "taskId": "t", "artifact": { "artifactId": "a", "parts": [{ "text": "a\n" }] } });
    for dialect in [V1, PROTO_03] {
        let whole = task(dialect, json!({}));
        for (key, bare) in [("task", &whole), ("statusUpdate", &update), ("artifactUpdate", &chunk)] {
            repairs(dialect, Method::Stream, bare.clone(), &json!({ key: bare }), &[Repair::Wrapper]);
        }
    }
    let tagged = with(update.clone(), json!({ "kind": "status-update", "final": false }));
    repairs(V1, Method::Stream, tagged, &json!({ "statusUpdate": update }), &[Repair::Wrapper, Repair::Tag]);
    for (dialect, method) in [(V1, Method::Get), (PROTO_03, Method::Cancel), (RPC_03, Method::Send)] {
        let bare = task(dialect, json!({}));
        repairs(dialect, method, json!({ "task": bare }), &bare, &[Repair::Wrapper]);
    }
    let (format, _) = request(&json!("r"), "tasks/get", json!({ "id": "t" })).unwrap();
    let bare = task(RPC_03, json!({}));
    let proper = json!({ "jsonrpc": "2.0", "id": "r", "result": bare });
    assert_eq!(decode(&format, bare.to_string().as_bytes()).unwrap(), (proper, vec![Repair::Wrapper]));
}

#[test]
fn a_result_that_could_be_two_things_is_refused() {
    let (bare, message) = (task(V1, json!({})), json!({ "role": "ROLE_AGENT", "parts": [] }));
    for result in [
        json!({ "task": bare, "message": message }),
        task(V1, json!({ "message": message })),
        json!({ "task": task(V1, json!({ "kind": "message" })) }),
        json!({ "message": with(message, json!({ "kind": "task" })) }),
        task(V1, json!({ "kind": "thought" })),
    ] {
        assert!(read(V1, Method::Stream, &result).is_err(), "{result}");
    }
}

#[test]
fn a_file_takes_its_own_versions_form() {
    let holding = |dialect, part: &Value| {
        task(dialect, json!({ "artifacts": [{ "artifactId": "a", "parts": [part] }] }))
    };
    for (flat, nested, proto) in [("raw", "bytes", "fileWithBytes"), ("url", "uri", "fileWithUri")] {
        let current =
            json!({ flat: "aGk=", "mediaType": "text/plain", "filename": "é\"", "metadata": { "a": 1 } });
        let older = |key: &str| json!({ "file": { key: "aGk=", "mimeType": "text/plain", "name": "é\"" }, "metadata": { "a": 1 } });
        let tagged = with(older(nested), json!({ "kind": "file" }));
        for (dialect, slip, proper, made) in [
            (V1, &tagged, &current, &[Repair::Tag, Repair::PartForm][..]),
            (RPC_03, &current, &tagged, &[Repair::Tag, Repair::PartForm]),
            (PROTO_03, &current, &older(proto), &[Repair::PartForm]),
        ] {
            repairs(dialect, Method::Get, holding(dialect, slip), &holding(dialect, proper), made);
        }
    }
    for (dialect, part) in [
        (V1, json!({ "file": { "bytes": "aGk=", "uri": "https://a.example" } })),
        (V1, json!({ "file": { "bytes": "aGk=", "mimeType": "text/plain" }, "mediaType": "image/png" })),
        (V1, json!({ "file": { "fileWithBytes": "aGk=" } })),
        (V1, json!({ "file": {} })),
        (V1, json!({ "file": { "bytes": "aGk=" }, "text": "a" })),
        (RPC_03, json!({ "raw": "aGk=", "file": { "bytes": "aGk=" } })),
        (RPC_03, json!({ "kind": "text", "raw": "aGk=" })),
    ] {
        assert!(read(dialect, Method::Get, &holding(dialect, &part)).is_err(), "{part}");
    }
}

#[test]
fn position_supplies_an_id_in_a_whole_task_but_not_in_a_chunk() {
    let listing = |artifacts| task(V1, json!({ "artifacts": artifacts }));
    let slip = listing(json!([{}, { "artifactId": "artifact-0" }, { "artifactId": "" }]));
    let ids = ["artifact-0_", "artifact-0", "artifact-2"].map(|id| json!({ "artifactId": id }));
    repairs(V1, Method::Get, slip, &listing(json!(ids)), &[Repair::MissingId]);

    let update =
        |key: &str| json!({ "statusUpdate": { key: "t", "status": { "state": "TASK_STATE_WORKING" } } });
    repairs(V1, Method::Stream, update("id"), &update("taskId"), &[Repair::MissingId]);
    let chunk = json!({ "artifactUpdate": { "taskId": "t", "artifact": { "parts": [] }, "append": true } });
    assert!(read(V1, Method::Stream, &chunk).is_err());
}

#[test]
fn a_stray_copy_is_left_out_and_other_unknown_members_stay() {
    let copy = task(V1, json!({}));
    for dialect in [V1, PROTO_03, RPC_03] {
        let proper = task(dialect, json!({ "mine": copy, "message": "ok" }));
        for key in ["task", "Task", "ta\u{200b}sk", "status_update", "artifactUpdate", "result"] {
            let slip = with(proper.clone(), json!({ key: copy }));
            repairs(dialect, Method::Get, slip, &proper, &[Repair::StrayCopy]);
        }
    }
    let wrapped = json!({ "task": copy });
    let both = with(task(V1, json!({ "kind": "task", "contextId": "c", "artifacts": [] })), wrapped.clone());
    repairs(V1, Method::Send, both, &wrapped, &[Repair::StrayCopy]);
    let message = json!({ "kind": "message", "role": "agent", "parts": [] });
    let both = with(message.clone(), json!({ "message": message, "status": {}, "artifacts": [] }));
    repairs(RPC_03, Method::Send, both, &message, &[Repair::StrayCopy]);
}

#[test]
fn an_id_that_came_back_changed_is_the_callers_again() {
    let answer = |sent: &Value, echoed: Value| {
        let (format, _) = request(sent, "tasks/get", json!({ "id": "t" })).unwrap();
        let body = json!({ "jsonrpc": "2.0", "id": echoed, "result": task(RPC_03, json!({})) });
        decode(&format, body.to_string().as_bytes()).map(|(body, repairs)| (body["id"].clone(), repairs))
    };
    for (sent, echoed) in [
        (json!(1), json!("1")),
        (json!("007"), json!(7)),
        (json!(5_000_000_000_u64), json!(705_032_704)),
        (json!("5000000000"), json!(i32::MAX)),
        (json!("r"), Value::Null),
    ] {
        assert_eq!(answer(&sent, echoed).unwrap(), (sent, vec![Repair::RequestId]));
    }
    for (sent, echoed) in [(json!(1), json!(2)), (json!("a"), json!("b")), (json!("a"), json!(0))] {
        assert!(answer(&sent, echoed).is_err());
    }
    let (_, forwarded) = request(&Value::Null, "tasks/get", json!({ "id": "t" })).unwrap();
    assert!(forwarded["id"].is_number());
    assert_eq!(answer(&Value::Null, forwarded["id"].clone()).unwrap().0, Value::Null);
}

#[test]
fn a_request_is_repaired_like_a_reply() {
    let send = |message| request(&json!(1), "message/send", json!({ "message": message }));
    let slip =
        json!({ "kind": "agentMessage", "role": "ROLE_USER", "parts": [{ "type": "text", "text": "a" }] });
    let proper = json!({ "kind": "message", "role": "user", "parts": [{ "type": "text", "text": "a", "kind": "text" }] });
    assert_eq!(send(slip).unwrap().1["params"]["message"], proper);
    assert!(send(with(proper.clone(), json!({ "role": "system" }))).is_err());
    assert!(send(with(proper, json!({ "parts": [{ "kind": "thought", "text": "a" }] }))).is_err());
}

#[test]
fn a_reply_that_is_not_a2a_is_described_by_a_few_of_its_keys() {
    let cause = |result| read(V1, Method::Send, &result).unwrap_err().cause;
    let named = cause(json!({ "output": "private", "ann@example.com": 1, "usage": { "inner": 1 } }));
    assert!(named.ends_with("its keys are output, ?, usage"), "{named}");
    let many = cause(Value::from_iter(('a'..='z').map(|key| (key.to_string(), 1))));
    assert!(many.ends_with("g, h, ..."), "{many}");
}

#[test]
fn only_what_cannot_be_an_event_of_a2a_is_foreign() {
    let is_foreign = |stream: &str| {
        let event = EventReader::new(1000).next(&mut format!("{stream}\n\n").as_bytes()).unwrap();
        event.unwrap().is_foreign(JsonLimits::default())
    };
    for stream in
        ["event: ping\ndata: {\"type\":\"ping\"}", "data: [DONE]", "data: {}", r#"data: {"message":"alive"}"#]
    {
        assert!(is_foreign(stream), "{stream}");
    }
    for data in
        [r#"{"result":{}}"#, r#"{"result":{"ki"#, r#"[{"a":1}]"#, r#"{"task":{}}"#, r#"{"type":"error"}"#]
    {
        assert!(!is_foreign(&format!("event: ping\ndata: {data}")), "{data}");
    }
    assert!(!is_foreign("event: error\ndata: out of memory"));
}

#[test]
fn a_stream_of_plain_json_is_read_until_a_data_line_comes() {
    let events = |stream: &str| {
        let (mut reader, mut rest) = (EventReader::new(1000), stream.as_bytes());
        let mut events = Vec::from_iter(std::iter::from_fn(|| reader.next(&mut rest).unwrap()));
        events.extend(reader.finish());
        Vec::from_iter(events.into_iter().map(|it| (String::from_utf8(it.data).unwrap(), it.is_unframed)))
    };
    assert_eq!(events("{\n \"a\": {}\n}"), [("{\n \"a\": {}\n}".into(), true)]);
    assert_eq!(events("{}\n{ }\n"), [("{}".into(), true), ("{ }".into(), true)]);
    assert_eq!(events("{ prose\ndata: 1\n\n{}\n\n"), [("1".into(), false)]);
}

#[test]
fn the_manual_has_every_repair() {
    let page = include_str!("../../../docs/repairs.md");
    Repair::ALL
        .iter()
        .for_each(|repair| assert!(page.contains(&format!("| `{}` |", repair.as_str())), "{repair:?}"));
}
