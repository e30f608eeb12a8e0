//! The strict parse, edits, and cleaning of whole documents.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

use gate_protocol::JsonLimits;
use gate_protocol::json::{Document, JsonError, Kind, New, NodeId, clean};
use gate_sanitize::{Cleaner, Profile};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn parse(text: &str) -> Result<Document<'_>, JsonError> {
    Document::parse(text.as_bytes(), JsonLimits::default())
}

#[test]
fn what_two_parsers_could_read_differently_is_refused() {
    let many_keys = (0..100).map(|n| format!(r#""k{n}":0,"#)).collect::<String>();
    for text in [
        r#"{"a":1,"a":2}"#,
        r#"{"a":1,"\u0061":2}"#,
        r#"[{"x":{"a":1,"b":2,"a":3}}]"#,
        &format!(r#"{{{many_keys}"k57":1}}"#),
        "\u{feff}{}",
        "{} {}",
        "[NaN]",
        "[1e999]",
        "[-1E+999]",
        &format!("[{}]", "9".repeat(400)),
        r#"["\ud800"]"#,
        r#"["\udc00"]"#,
        r#"{"\ud800x":1}"#,
        "[\"a\tb\"]",
        "[1,]",
        "[01]",
        "/**/1",
        "",
    ] {
        assert!(parse(text).is_err(), "{text}");
    }
    assert!(matches!(Document::parse(b"\"\xff\"", JsonLimits::default()), Err(JsonError::NotUtf8)));
    assert!(parse(&format!(r#"{{{many_keys}"k100":1e308}}"#)).is_ok());
}

#[test]
fn limits_hold_at_their_value_and_one_past_it() {
    let limits = JsonLimits { depth: 3, values: 5, ..JsonLimits::default() };
    assert!(Document::parse(b"[[[1]]]", limits).is_ok());
    assert!(matches!(Document::parse(b"[[[[]]]]", limits), Err(JsonError::TooDeep(3))));
    assert!(Document::parse(b"[1,2,3,4]", limits).is_ok());
    assert!(matches!(Document::parse(b"[1,2,3,4,5]", limits), Err(JsonError::TooManyValues(5))));
}

#[test]
fn an_edit_keeps_the_order_of_keys_and_the_digits_of_numbers() {
    let mut doc =
        parse(r#"{"z":1.10,"id":"a","gone":[1],"big":123456789012345678901234567890,"in":{ "b":-0.0 }}"#)
            .unwrap();
    doc.set(doc.member(NodeId::ROOT, "id").unwrap(), New::Text("b\"\n"));
    doc.remove(doc.member(NodeId::ROOT, "gone").unwrap());
    let list = doc.put(NodeId::ROOT, "new", New::Json(Kind::List, "[]"));
    doc.push(list, New::Text("x"));
    let expected =
        r#"{"z":1.10,"id":"b\"\n","big":123456789012345678901234567890,"in":{ "b":-0.0 },"new":["x"]}"#;
    assert_eq!(doc.to_json(NodeId::ROOT), expected);
}

#[test]
fn the_tree_of_a_long_text_is_small() {
    let text = json!({ "text": "long ".repeat(20_000) }).to_string();
    assert!(parse(&text).unwrap().footprint() < 1000);
}

fn values() -> impl Strategy<Value = Value> {
    let text = || {
        proptest::collection::vec(
            proptest::sample::select(&['a', 'b', '"', '\\', '\n', 'é', '😀', '\u{200b}', '\u{202e}'][..]),
            0..6,
        )
        .prop_map(String::from_iter)
    };
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text().prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![
            proptest::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            proptest::collection::vec((text(), inner), 0..5)
                .prop_map(|members| Value::Object(members.into_iter().collect())),
        ]
    })
}

fn read(doc: &Document<'_>, id: NodeId) -> Value {
    match doc.kind(id) {
        Kind::Text => json!(doc.text(id)),
        Kind::List => doc.children(id).map(|item| read(doc, item)).collect(),
        Kind::Object => Value::Object(
            doc.children(id).map(|member| (doc.key(member).to_owned(), read(doc, member))).collect(),
        ),
        Kind::Null | Kind::Bool | Kind::Number => serde_json::from_str(doc.literal(id)).unwrap(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_tree_agrees_with_another_parser(value in values(), pretty: bool) {
        let text = if pretty { format!("{value:#}") } else { value.to_string() };
        let doc = parse(&text).unwrap();
        prop_assert_eq!(read(&doc, NodeId::ROOT), value);
        prop_assert_eq!(doc.to_json(NodeId::ROOT), text);
    }

    #[test]
    fn what_is_written_after_cleaning_is_what_was_judged(value in values()) {
        let text = format!("{value:#}");
        let mut doc = parse(&text).unwrap();
        if clean(&mut doc, &mut Cleaner::new(Profile::Strip)).is_ok() {
            let written = doc.to_json(NodeId::ROOT);
            prop_assert!(!gate_sanitize::has_hidden(&written));
            prop_assert_eq!(serde_json::from_str::<Value>(&written).unwrap(), read(&doc, NodeId::ROOT));
        }
    }

    #[test]
    fn any_edits_are_written_as_they_read(value in values(), pretty: bool, edits: [u8; 32]) {
        let text = if pretty { format!("{value:#}") } else { value.to_string() };
        let mut doc = parse(&text).unwrap();
        let mut unvisited: Vec<_> = doc.children(NodeId::ROOT).collect();
        for edit in edits {
            let Some(id) = unvisited.pop() else { break };
            unvisited.extend(doc.children(id));
            match (edit % 8, doc.kind(id)) {
                (0, _) => doc.remove(id),
                (1, _) => doc.set(id, New::Text(r#"a longer text, with ",:]}" in it"#)),
                (2, Kind::Object) => _ = doc.put(id, "a", New::Json(Kind::Null, "null")),
                (2, Kind::List) => _ = doc.push(id, New::Text("")),
                _ => {}
            }
        }
        prop_assert_eq!(serde_json::from_slice::<Value>(&doc.whole()).unwrap(), read(&doc, NodeId::ROOT));
    }
}
