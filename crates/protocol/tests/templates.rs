//! An event that is read by a template is read exactly as a parse would read it.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

use gate_protocol::{
    Answer, Binding, Dialect, EventTemplate, JsonLimits, Method, Reply, ReplyFormat, Version,
};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// Updates in which `$text`, `$id` and `$time` stand for what changes.
const UPDATES: [(Version, Binding, &str); 4] = [
    (
        Version::V1_0,
        Binding::Rest,
        r#"{"statusUpdate":{"taskId":"t","status":{"timestamp":"$time","state":"TASK_STATE_WORKING",
            "message":{"parts":[{"text":"$text"},{"data":{"a":"b"}},{"text":"$id"}],"messageId":"$id"}},
            "metadata":{"event":"$id","usage":[1,{"model":"$text"}]}}}"#,
    ),
    (
        Version::V1_0,
        Binding::JsonRpc,
        r#"{"jsonrpc":"2.0","result":{"artifactUpdate":{"taskId":"t","contextId":"c","append":true,
            "artifact":{"parts":[{"text":"$text"}],"artifactId":"a"}}},"id":1}"#,
    ),
    (
        Version::V0_3,
        Binding::JsonRpc,
        r#" { "id": 1, "result": { "kind": "status-update", "taskId": "t", "final": false, "status": { "state": "working",
            "message": { "kind": "message", "messageId": "$id", "parts": [ { "kind": "text", "text": "$text" } ] },
            "timestamp": "$time" } } } "#,
    ),
    (
        Version::V0_3,
        Binding::Rest,
        r#"{"statusUpdate":{"taskId":"t","status":{"message":{"messageId":"$id","content":[{"text":"$text"}]}}}}"#,
    ),
];
const TIME: &str = "2027-01-02T03:04:05Z";
const LIMITS: JsonLimits = JsonLimits { depth: 16, values: 100, id_length: 40, id_proper: |id| id };

fn format((version, binding, _): (Version, Binding, &str)) -> ReplyFormat {
    let dialect = Dialect::new(version, binding);
    let mut format = ReplyFormat::of_method(dialect, Method::Stream);
    if binding == Binding::JsonRpc {
        let method = Method::Subscribe.rpc_name(version).unwrap();
        let call = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{{"id":"t"}}}}"#);
        let target = gate_protocol::Target::JsonRpc(Ok(version));
        gate_protocol::Call::parse(target, &[], call.as_bytes(), LIMITS, &mut format).unwrap();
    }
    format
}

fn event(update: &str, [text, id, time]: [&str; 3]) -> Vec<u8> {
    update.replace("$text", text).replace("$id", id).replace("$time", time).into()
}

fn parse<'j>(format: &ReplyFormat, json: &'j [u8]) -> Option<Reply<'j>> {
    match Answer::parse(format, json, LIMITS).ok()? {
        Answer::Result(envelope) => envelope.into_reply().ok(),
        Answer::Error(_) => None,
    }
}

fn template(format: &ReplyFormat, json: &[u8]) -> Option<Box<EventTemplate>> {
    EventTemplate::of(&parse(format, json).unwrap())
}

#[test]
fn the_next_token_fits_with_its_own_text_id_and_time() {
    for update in UPDATES {
        let format = format(update);
        let template = template(&format, &event(update.2, ["One", "m-9", TIME])).unwrap();
        for text in ["", " two", r#"\"três\"\n"#] {
            let next = event(update.2, [text, "m-10", "2027-01-02T03:04:05.678+01:00"]);
            let read = template.read(&next, &LIMITS).unwrap();
            assert_eq!(format!("{read:?}"), format!("{:?}", parse(&format, &next).unwrap()));
        }
    }
}

#[test]
fn what_decoding_reads_or_repairs_does_not_fit() {
    let (format, update) = (format(UPDATES[0]), UPDATES[0].2);
    let first = template(&format, &event(update, ["One", "m", TIME])).unwrap();
    for other in [
        event(&update.replace("WORKING", "FAILED"), ["One", "m", TIME]),
        event(&update.replace(r#""t""#, r#""u""#), ["One", "m", TIME]),
        event(update, [r#"One","raw":"AA=="#, "m", TIME]),
        event(update, ["One", &"m".repeat(41), TIME]),
        event(update, ["One", "m\u{200B}", TIME]),
        event(update, ["One", "m", "2027-01-02 03:04:05"]),
        event(update, [r"\ud83d", "m", TIME]),
    ] {
        assert!(first.read(&other, &LIMITS).is_none(), "{}", String::from_utf8_lossy(&other));
    }
    assert!(template(&format, &event(&update.replace("taskId", "task_id"), ["One", "m", TIME])).is_none());
    assert!(template(&format, &event(update, [&"long ".repeat(500), "m", TIME])).is_none());
    assert!(template(&format, &event(&format!("{update:2500}"), ["One", "m", TIME])).is_none());
}

fn string() -> impl Strategy<Value = String> {
    let pieces =
        ["a", "m-1", "é", "\u{200B}", r"\n", r"\u200b", r"\ud83d", r"\ude00", r"\", "\"", "\t", r#"","x":""#];
    proptest::collection::vec(select(pieces.to_vec()), 0..3).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, cases: 4096, ..ProptestConfig::default() })]

    #[test]
    fn whatever_fits_is_what_a_parse_gives(
        update in select(UPDATES.to_vec()),
        first in select(vec!["", "One", r"a\nb"]),
        (text, id) in (string(), prop_oneof![Just("m-22".to_owned()), string()]),
        time in select(vec![TIME, TIME, "2027-01-02T03:04:05.1Z", "2027-01-02T03:04:05", ""]),
        damage in proptest::option::weighted(0.3, any::<(Index, u8)>()),
    ) {
        let (format, mut next) = (format(update), event(update.2, [&text, &id, time]));
        if let Some((at, byte)) = damage {
            *at.get_mut(&mut next) = byte;
        }
        let template = template(&format, &event(update.2, [first, "m", TIME])).unwrap();
        if let Some(read) = template.read(&next, &LIMITS) {
            prop_assert_eq!(format!("{:?}", Some(read)), format!("{:?}", parse(&format, &next)));
        }
    }
}
