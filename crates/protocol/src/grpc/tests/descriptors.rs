//! The field tables against the SDKs' descriptors. The interop suite keeps the recorded copy true.

use serde_json::{Map, Value, json};

use crate::grpc::route;
use crate::grpc::schema::{self, Kind};
use crate::{Method, Version};

/// The kind as the descriptors name it, with messages and enums written out in place.
fn ours(kind: Kind) -> Value {
    match kind {
        Kind::Text => "string".into(),
        Kind::Bytes => "bytes".into(),
        Kind::Bool => "bool".into(),
        Kind::Int => "int32".into(),
        Kind::Timestamp => "google.protobuf.Timestamp".into(),
        Kind::Struct => "google.protobuf.Struct".into(),
        Kind::Value => "google.protobuf.Value".into(),
        Kind::Enum(names) => names.into(),
        Kind::Message(fields) => {
            assert!(fields.len() <= 32);
            fields
                .iter()
                .map(|it| json!([it.number, it.name, format!("{:?}", it.rule), ours(it.kind)]))
                .collect()
        }
    }
}

fn theirs(name: &Value, recorded: &Map<String, Value>) -> Value {
    let Some(Value::Array(entries)) = recorded.get(name.as_str().unwrap()) else { return name.clone() };
    let expand = |entry: &Value| match entry.as_array().map(Vec::as_slice) {
        Some([number, name, rule, kind]) => json!([number, name, rule, theirs(kind, recorded)]),
        _ => entry.clone(),
    };
    entries.iter().map(expand).collect()
}

#[test]
fn every_method_and_field_is_as_the_sdks_have_it() {
    let lines = include_str!("descriptors.jsonl").lines();
    let recorded: Map<_, _> =
        lines.map(|line| serde_json::from_str::<(String, Value)>(line).unwrap()).collect();
    let methods = Vec::from_iter(recorded.iter().filter(|(name, _)| name.starts_with('/')));
    for (path, sides) in &methods {
        let rpc = route(path).and_then(|(version, method)| schema::rpc(version, method)).expect(path);
        assert_eq!(ours(Kind::Message(rpc.request)), theirs(&sides[0], &recorded), "the request of {path}");
        assert_eq!(ours(Kind::Message(rpc.reply)), theirs(&sides[1], &recorded), "the reply of {path}");
    }
    let served =
        |version| Method::STANDARD.into_iter().filter_map(|method| schema::rpc(version, method)).count();
    assert_eq!(served(Version::V1_0) + served(Version::V0_3), methods.len());
}
