use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::grpc::wire::{Reader, Writer};
use crate::grpc::{path, reply_from_json, reply_to_json, request_from_json, request_to_json, route};
use crate::json::{Document, JsonLimits};
use crate::{Method, Reason, Version};

fn vectors() -> impl Iterator<Item = (Version, Method, bool, Vec<u8>, Value)> {
    include_str!("vectors.jsonl").lines().map(|line| {
        let case: Value = serde_json::from_str(line).unwrap();
        let (version, method) = route(case["path"].as_str().unwrap()).unwrap();
        let protobuf = BASE64_STANDARD.decode(case["protobuf"].as_str().unwrap()).unwrap();
        (version, method, case["side"] == "request", protobuf, case["json"].clone())
    })
}

fn field(number: u64, value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    Writer::new(&mut out).bytes(number, value.as_ref());
    out
}

/// Reads a 1.0 send request whose message has these fields.
fn read(message: &[&[u8]]) -> Result<Value, Reason> {
    let json =
        request_to_json(Version::V1_0, Method::Send, &field(2, message.concat()), JsonLimits::default());
    Ok(serde_json::from_slice::<Value>(&json.map_err(|refusal| refusal.reason)?).unwrap()["message"].take())
}

fn write(method: Method, json: &str) -> Result<Vec<u8>, Reason> {
    let mut out = Vec::new();
    let result = request_from_json(Version::V1_0, method, json, &mut out);
    assert!(result.is_ok() || out.is_empty());
    result.map(|()| out).map_err(|refusal| refusal.reason)
}

#[test]
fn both_directions_agree_with_python() {
    for (version, method, is_request, protobuf, json) in vectors() {
        let to_json = if is_request { request_to_json } else { reply_to_json };
        let from_json = if is_request { request_from_json } else { reply_from_json };
        let printed = to_json(version, method, &protobuf, JsonLimits::default()).unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&printed).unwrap(), json);
        let mut encoded = vec![7];
        from_json(version, method, &json.to_string(), &mut encoded).unwrap();
        assert_eq!(encoded[1..], protobuf, "{json}");
    }
}

#[test]
fn a_damaged_message_is_refused_or_reads_the_same_once_encoded_again() {
    let (mut accepted, mut refused) = (0, 0);
    for (version, method, _, protobuf, _) in vectors().filter(|&(_, _, is_request, ..)| is_request) {
        for (at, flip) in (0..protobuf.len()).flat_map(|at| [1, 2, 8, 0x10, 0x80].map(|flip| (at, flip))) {
            let mut damaged = protobuf.clone();
            damaged[at] ^= flip;
            let Ok(json) = request_to_json(version, method, &damaged, JsonLimits::default()) else {
                refused += 1;
                continue;
            };
            let mut encoded = Vec::new();
            request_from_json(version, method, str::from_utf8(&json).unwrap(), &mut encoded).unwrap();
            assert_eq!(request_to_json(version, method, &encoded, JsonLimits::default()).unwrap(), json);
            accepted += 1;
        }
    }
    assert!(accepted > 100 && refused > 100);
}

#[test]
fn only_the_exact_paths_route() {
    assert_eq!(route("/a2a.v1.A2AService/TaskSubscription"), Some((Version::V0_3, Method::Subscribe)));
    for unknown in
        ["/a2a.v1.A2AService/ListTasks", "/lf.a2a.v1.A2AService/gettask", "/x/a2a.v1.A2AService/GetTask"]
    {
        assert_eq!(route(unknown), None);
    }
    assert_eq!(path(Version::V0_1, Method::Send), None);
}

#[test]
fn nothing_has_two_readings() {
    let (task, text, url) = (field(3, "t"), field(1, "hi"), field(3, "https://example.com"));
    assert_eq!(read(&[&task, &field(5, &text)]), Ok(json!({"taskId": "t", "parts": [{"text": "hi"}]})));
    assert_eq!(read(&[&task, &task]), Err(Reason::InvalidRequest));
    assert_eq!(read(&[&field(3, ""), &task]), Err(Reason::InvalidRequest));
    assert_eq!(read(&[&field(5, [text, url].concat())]), Err(Reason::InvalidRequest));
    assert_eq!(
        read(&[&field(5, field(4, [field(3, "a"), field(6, "")].concat()))]),
        Err(Reason::InvalidRequest)
    );
    assert_eq!(
        write(Method::Send, r#"{"message":{"parts":[{"text":"","url":""}]}}"#),
        Err(Reason::InvalidRequest)
    );

    for (entries, parses) in [(1, true), (2, false)] {
        let request = field(4, field(1, field(1, "key")).repeat(entries));
        let json = request_to_json(Version::V1_0, Method::Send, &request, JsonLimits::default()).unwrap();
        assert_eq!(Document::parse(&json, JsonLimits::default()).is_ok(), parses);
    }
}

#[test]
fn scattered_elements_are_gathered_and_unknown_fields_dropped() {
    let unknown = [&field(99, "secret")[..], b"\x78\x01\x7Dfour\x79eight..."].concat();
    let read = read(&[&field(8, "a"), &unknown, &field(7, "x"), &field(2, ""), &field(8, "b"), b"\x20\x09"]);
    assert_eq!(read, Ok(json!({"referenceTaskIds": ["a", "b"], "extensions": ["x"], "role": 9})));
}

#[test]
fn malformed_values_are_refused() {
    let data = |number: f64| field(5, field(4, [&[0x11][..], &number.to_le_bytes()].concat()));
    assert_eq!(read(&[&data(3.0), &data(1e300)]), Ok(json!({"parts": [{"data": 3}, {"data": 1e300}]})));
    assert_eq!(read(&[&data(f64::NAN)]), Err(Reason::InvalidParams));
    assert_eq!(read(&[&data(f64::INFINITY)]), Err(Reason::InvalidParams));
    // Bad UTF-8, a surrogate, the wrong wire type, a length past the end, field zero, and a group.
    for bad in
        [&b"\x0A\x01\xFF"[..], b"\x0A\x03\xED\xA0\x80", b"\x08\x01", b"\x0A\x05a", b"\x02\x00", b"\x7B\x7C"]
    {
        assert_eq!(read(&[bad]), Err(Reason::InvalidRequest), "{bad:?}");
    }
    let reply = reply_to_json(Version::V1_0, Method::Get, b"\x0A\x05a", JsonLimits::default());
    assert_eq!(reply.unwrap_err().reason, Reason::InvalidReply);
}

#[test]
fn limits_are_those_of_the_json_parser() {
    let json = r#"{"message":{"parts":[{},{"data":[[{"a":1}]]}],"metadata":{"b":null}}}"#;
    let message = write(Method::Send, json).unwrap();
    let mut outcomes = Vec::new();
    for (depth, values) in (1..10).flat_map(|depth| (1..14).map(move |values| (depth, values))) {
        let limits = JsonLimits { depth, values, ..JsonLimits::default() };
        let fits = request_to_json(Version::V1_0, Method::Send, &message, limits).is_ok();
        assert_eq!(fits, Document::parse_str(json, limits).is_ok(), "{depth} deep, {values} values");
        outcomes.push(fits);
    }
    assert!(outcomes.contains(&true) && outcomes.contains(&false));

    let deep = format!(r#"{{"metadata":{{"a":{}{}}}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    assert_eq!(write(Method::Send, &deep), Err(Reason::InvalidRequest));
}

#[test]
fn control_characters_cannot_multiply_a_message() {
    let text = |c: &str, count| read(&[&field(5, field(1, c.repeat(count)))]).map(drop);
    assert_eq!(text("\u{1}", 100_000), Ok(()));
    assert_eq!(text("\u{1}", 1 << 20), Err(Reason::TooLarge));
    assert_eq!(text("\n\"\t", 1 << 20), Ok(()));
    let key = field(6, field(1, field(1, "\u{1}".repeat(1 << 20))));
    assert_eq!(read(&[&key]), Err(Reason::TooLarge));
}

#[test]
fn varints_of_every_width_read_back_and_overlong_ones_are_refused() {
    let value_of = |bytes: &[u8]| Reader::new(bytes).field().ok()??.1.varint().ok();
    for value in (0..64).flat_map(|bits| [(1 << bits) - 1, 1 << bits]).chain([u64::MAX]) {
        let mut out = Vec::new();
        Writer::new(&mut out).varint(1, value);
        assert_eq!((value_of(&out), value_of(&out[..out.len() - 1])), (Some(value), None));
    }
    for end in [&[2][..], &[0x81, 0]] {
        assert_eq!(value_of(&[&[8][..], &[0xFF; 9], end].concat()), None);
    }
}

#[test]
fn lengths_of_every_width_nest() {
    for size in [0, 120, 127, 128, 16_370, 16_384, 2_100_000] {
        let text = "a".repeat(size);
        let json = json!({"message": {"parts": [{"text": text}, {"text": text}]}, "tenant": "t"});
        let expected = [field(2, field(5, field(1, &text)).repeat(2)), field(1, "t")].concat();
        assert!(write(Method::Send, &json.to_string()) == Ok(expected), "{size}");
    }
}

#[test]
fn json_may_have_unknown_members_nulls_and_other_spellings_of_numbers() {
    let expected = write(Method::List, r#"{"status":"TASK_STATE_WORKING","pageSize":5}"#).unwrap();
    for json in [
        r#"{"x":[{}],"tenant":null,"contextId":"","status":2,"pageSize":"5"}"#,
        r#"{"status":2,"pageSize":5.0}"#,
    ] {
        assert_eq!(write(Method::List, json).unwrap(), expected);
    }
    for json in [
        r#"{"status":"working"}"#,
        r#"{"pageSize":5.5}"#,
        r#"{"pageSize":3000000000}"#,
        r#"{"tenant":1}"#,
        "[]",
    ] {
        assert_eq!(write(Method::List, json), Err(Reason::InvalidParams), "{json}");
    }
}
