//! Whatever both versions can say comes back as it went, and reads the same on the way.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gate_protocol::json::{Document, NodeId};
use gate_protocol::{Content, Dialect, Method, Parts};
use proptest::collection::vec;
use proptest::option::of as maybe;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::*;

fn text() -> impl Strategy<Value = String> {
    vec(select(&['a', '{', '[', ',', '"', '\\', '\n', 'é', '😀'][..]), 0..6).prop_map(String::from_iter)
}

/// Its keys are the protocol's own words, which must mean nothing inside data or metadata.
fn object_of(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    let key = select(&["kind", "text", "data", "value", "file", "raw", "parts", "role", "taskId", "é\""][..]);
    vec((key, values), 1..4).prop_map(Value::from_iter)
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map_into(),
        any::<i32>().prop_map_into(),
        text().prop_map_into()
    ];
    leaf.prop_recursive(2, 8, 3, |inner| {
        prop_oneof![vec(inner.clone(), 0..3).prop_map_into(), object_of(inner)]
    })
}

fn metadata() -> impl Strategy<Value = Option<Value>> {
    maybe(object_of(value()))
}

/// Leaves out the members that are null.
fn compact(mut object: Value) -> Value {
    object.as_object_mut().unwrap().retain(|_, member| !member.is_null());
    object
}

fn parts() -> impl Strategy<Value = Vec<Value>> {
    // The first byte keeps the file from being base64 itself.
    let bytes =
        vec(any::<u8>(), 0..9).prop_map(|bytes| ("raw", STANDARD.encode([&[0xff], &*bytes].concat())));
    let source = prop_oneof![bytes, Just(("url", "https://files.example/a?b=c".to_owned()))];
    let file = (source, maybe(Just("image/png")), maybe(Just("a \"b\".png"))).prop_map(
        |((key, source), kind, name)| compact(json!({ key: source, "mediaType": kind, "filename": name })),
    );
    let content = prop_oneof![
        text().prop_map(|text| json!({ "text": text })),
        value().prop_map(|data| json!({ "data": data })),
        file
    ];
    let part = (content, metadata()).prop_map(|(mut part, metadata)| {
        part.as_object_mut().unwrap().extend(metadata.map(|metadata| ("metadata".to_owned(), metadata)));
        part
    });
    vec(part, 1..4)
}

fn message() -> impl Strategy<Value = Value> {
    (select(&["ROLE_USER", "ROLE_AGENT"][..]), parts(), metadata(), maybe(Just("t")), maybe(Just(["urn:a"])))
        .prop_map(|(role, parts, metadata, task, extensions)| {
            compact(json!({
                "messageId": "m", "role": role, "parts": parts, "metadata": metadata, "taskId": task,
                "extensions": extensions,
            }))
        })
}

fn task() -> impl Strategy<Value = Value> {
    let states = &[
        "SUBMITTED",
        "WORKING",
        "COMPLETED",
        "FAILED",
        "CANCELED",
        "INPUT_REQUIRED",
        "REJECTED",
        "AUTH_REQUIRED",
    ];
    let status = (select(&states[..]), maybe(message()), maybe(Just("2026-01-01T00:00:00.250Z"))).prop_map(
        |(state, message, time)| {
            compact(json!({ "state": format!("TASK_STATE_{state}"), "message": message, "timestamp": time }))
        },
    );
    let artifact = (parts(), maybe(text()), metadata()).prop_map(|(parts, name, metadata)| {
        compact(json!({ "artifactId": "a", "parts": parts, "name": name, "description": name, "metadata": metadata }))
    });
    (status, maybe(vec(artifact, 0..3)), maybe(vec(message(), 0..3)), metadata()).prop_map(
        |(status, artifacts, history, metadata)| {
            compact(json!({
                "id": "t", "contextId": "c", "status": status, "artifacts": artifacts, "history": history,
                "metadata": metadata,
            }))
        },
    )
}

/// The parts as the checks see them.
fn as_checked(doc: &Document<'_>, parts: &Parts) -> Vec<Value> {
    let read = |node: NodeId| parse(&doc.to_bytes(node));
    let content = |content| match content {
        Content::Text(text) => ("text", read(text)),
        Content::Data(data) => ("data", read(data)),
        Content::Bytes(bytes) => ("bytes", parts.decode(doc, bytes).unwrap().bytes.into()),
        Content::Link(link) => ("link", read(link)),
    };
    let parts = parts.as_slice().iter();
    parts
        .map(|part| json!([content(part.content), part.media_type.map(read), part.filename.map(read)]))
        .collect()
}

fn parts_of_send(request: &Request) -> Vec<Value> {
    request.read(|call, _| call.message().map(|(doc, message)| as_checked(doc, &message.parts)).unwrap())
}

fn parts_of_task(dialect: Dialect, task: &Value) -> Vec<Vec<Value>> {
    let translation = translation(Method::Get, dialect, NEW);
    let json = answer(&translation, task);
    let reply = decode(&translation.agent_format(), &json);
    let artifacts = reply.item.artifacts.iter().map(|artifact| &artifact.parts);
    let all = artifacts.chain(reply.item.messages().map(|message| &message.parts));
    all.map(|parts| as_checked(&reply.doc, parts)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_message_survives_the_trip(message in message(), route in vec(select(&DIALECTS[..]), 2)) {
        let original = Request::new(NEW, Method::Send, json!({ "message": message }));
        let (first, expected) = (original.to(route[0]), parts_of_send(&original));
        let second = first.to(route[1]);
        prop_assert_eq!(&parts_of_send(&first), &expected);
        prop_assert_eq!(&parts_of_send(&second), &expected);
        prop_assert_eq!(&second.to(NEW).params()["message"], &message);
        prop_assert!(first.left_out.is_empty() && second.left_out.is_empty());
    }

    #[test]
    fn a_task_survives_the_trip(task in task(), route in vec(select(&DIALECTS[..]), 2)) {
        let (mut from, mut carried) = (NEW, task.clone());
        for to in route.into_iter().chain([NEW]) {
            let (written, left_out) = reply(Method::Get, from, to, &carried);
            prop_assert_eq!(parts_of_task(to, &written), parts_of_task(NEW, &task));
            prop_assert!(left_out.is_empty());
            (from, carried) = (to, written);
        }
        prop_assert_eq!(carried, task);
    }
}
