//! Schema files, tested with sample artifacts.

use gate_content::contract::MediaTypes;

use super::*;

/// Loads a policy whose contract is the first of `files`, and which expects `good` to pass and `bad` to fail.
fn contract(files: &[(&str, &str)], good: &str, bad: &str) -> Result<Policy, Diagnostics> {
    let text = format!(
        "{HEAD}{ANYONE}agents: {{ x: {{ url: 'http://x:1', artifacts: {{ schema: '{}' }} }} }}
rules: {{ callers: a, agents: x, allow: all }}
tests:
  - {{ agent: x, artifact: {{ data: {good} }}, expect: allow }}
  - {{ agent: x, artifact: {{ data: {bad} }}, expect: deny }}",
        files[0].0,
    );
    load_text(&text, folder(files).path(), Mode::Check)
}

#[test]
fn both_drafts_load_from_json_or_yaml_with_formats_on() {
    let draft7 = "\u{feff}{\r\n\t\"$schema\": \"http://json-schema.org/draft-07/schema#\",\r\n\t\"properties\": {\"v\": {\"items\": [{\"format\": \"date\"}]}}}";
    for file in [
        ("s.json", draft7),
        ("my schema.yml", "properties: { v: { prefixItems: [{ format: date }] } } # 2020-12"),
    ] {
        contract(&[file], "{ v: [2030-02-28] }", "{ v: [2030-02-30] }").unwrap();
        assert_refused(contract(&[file], "{ v: [never] }", "{ v: [2030-02-30] }"), "the artifact is denied");
    }
    contract(&[("s.json", r#"{"properties":{"v":{"const":"\ud83d\ude00\/"}}}"#)], "{ v: 😀/ }", "{ v: x }")
        .unwrap();
}

#[test]
fn references_reach_files_and_never_the_network() {
    let common = ("common/n.yaml", "$defs: { n: { required: [n] } }");
    for root in [
        r#"{"$ref":"common/n.yaml#/$defs/n"}"#,
        r#"{"$id":"https://schemas.example/v1/s.json","$ref":"common/n.yaml#/$defs/n"}"#,
    ] {
        let policy = contract(&[("s.json", root), common], "{ n: 1 }", "{ m: 1 }").unwrap();
        assert!(policy.sources.iter().any(|path| path.ends_with("common/n.yaml")));
    }
    assert_refused(
        contract(&[("s.json", r#"{"$ref":"https://schemas.example/n.json"}"#)], "{}", "{}"),
        "nothing is fetched",
    );
    assert_refused(contract(&[("s.json", r#"{"$ref":"absent.json"}"#)], "{}", "{}"), "absent.json");
}

#[test]
fn a_faulty_schema_is_shown_at_its_line() {
    for (schema, words) in [
        ("{\n\"type\": \"objetc\"}", "s.json:2:"),
        ("{ // note\n\"type\": \"object\"}", "invalid JSON"),
        (r#"{"type":"object","type":"string"}"#, "defined twice"),
        (r#"{"pattern":"^(a"}"#, "regex"),
        (r#"{"$schema":"https://schemas.example/meta"}"#, "invalid schema"),
    ] {
        assert_refused(contract(&[("s.json", schema)], "{}", "{}"), words);
    }
}

/// Loads a policy in which the text `good` must meet `schema`, and `bad` must not.
#[track_caller]
fn tells_apart(schema: Value, good: &str, bad: &str) {
    let schema = json!({ "properties": { "v": schema } }).to_string();
    let [good, bad] = [good, bad].map(|text| json!({ "v": text }).to_string());
    contract(&[("s.json", &schema)], &good, &bad).unwrap();
}

/// Asserts which values meet `schema`, as the property `v` beside a definition of `word`.
#[track_caller]
fn admits(schema: &Value, good: &[Value], bad: &[Value]) {
    let whole =
        json!({ "properties": { "v": schema }, "$defs": { "word": { "type": "string" } } }).to_string();
    for (good, bad) in good.iter().flat_map(|good| bad.iter().map(move |bad| (good, bad))) {
        let [good, bad] = [good, bad].map(|value| json!({ "v": value }).to_string());
        let loaded = contract(&[("s.json", &whole)], &good, &bad);
        assert!(loaded.is_ok(), "{schema} with {good} and {bad}: {}", loaded.unwrap_err());
    }
}

#[test]
fn nullable_admits_null_and_nothing_more() {
    let word = json!({ "$ref": "#/$defs/word" });
    for mut schema in [
        json!({ "type": "string" }),
        json!({ "type": "string", "enum": ["a"] }),
        json!({ "const": "a" }),
        json!({ "allOf": [word] }),
        json!({ "anyOf": [word] }),
        json!({ "oneOf": [word, { "type": "boolean" }] }),
        word,
    ] {
        schema["nullable"] = json!(true);
        admits(&schema, &[json!("a"), Value::Null], &[json!(1)]);
        schema["nullable"] = json!(false);
        admits(&schema, &[json!("a")], &[Value::Null]);
    }
}

#[test]
fn nullable_works_in_an_openapi_description() {
    let api = "openapi: 3.0.3\ncomponents: { schemas: { default: { properties: { v: { type: string, nullable: true } } } } }";
    let root = r#"{"$ref":"api.yaml#/components/schemas/default"}"#;
    contract(&[("s.json", root), ("api.yaml", api)], "{ v: null }", "{ v: 1 }").unwrap();
}

#[test]
fn data_and_names_that_look_like_older_keywords_are_left_alone() {
    let data = json!({ "type": "string", "nullable": true, "items": [1] });
    admits(&json!({ "const": data }), &[data], &[Value::Null]);
    let named = json!({ "properties": { "exclusiveMinimum": false, "enum": { "type": "string", "nullable": true } } });
    admits(&named, &[json!({ "enum": null })], &[json!({ "exclusiveMinimum": 1 })]);
}

#[test]
fn older_bounds_and_tuples_keep_their_meaning() {
    let bounds = json!({ "minimum": 0, "exclusiveMinimum": true, "maximum": 5, "exclusiveMaximum": false });
    admits(&bounds, &[json!(0.5), json!(5)], &[json!(0), json!(6)]);
    let pair = json!({ "items": [{ "type": "number" }, { "$ref": "#/properties/v/items/0" }], "additionalItems": false });
    admits(&pair, &[json!([1, 2])], &[json!(["a", 2]), json!([1, "b"]), json!([1, 2, 3])]);
    let draft4 = r#"{"$schema":"http://json-schema.org/draft-04/schema#","properties":{"v":{"minimum":0,"exclusiveMinimum":true}}}"#;
    contract(&[("s.json", draft4)], "{ v: 1 }", "{ v: 0 }").unwrap();
}

#[test]
fn a_duration_may_have_a_fraction_and_a_sign() {
    let good = ["PT1.5S", "-P1DT2H", "P1Y35DT0.000001S", "P2W", "PT0S"].map(Value::from);
    let bad = ["P", "PT", "1.5", "1 hour", "PT1S and more", "PT1S2H"].map(Value::from);
    admits(&json!({ "format": "duration" }), &good, &bad);
}

#[test]
fn pydantics_pattern_for_a_decimal_works_at_any_length() {
    let decimal = json!({ "pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$" });
    let long = "0".repeat(5000);
    for (good, bad) in [("-12.50", "-."), (".5", "1.2.3"), (&long, &format!("{long}x"))] {
        tells_apart(decimal.clone(), good, bad);
    }
}

#[test]
fn a_match_that_backtracks_too_often_fails_the_contract_even_under_not() {
    // Both texts match, but only once the first branch has been tried in every way.
    let costly = json!({ "pattern": r"^(?:(a+)+\1b|a+c)$" });
    let long = format!("{}c", "a".repeat(40));
    tells_apart(costly.clone(), "aac", &long);
    tells_apart(json!({ "not": costly }), "aad", &long.replace('c', "d"));
}

#[test]
fn a_plain_pattern_never_meets_the_limit_on_backtracking() {
    let long = "a".repeat(5000);
    for pattern in ["^(a+)+$", r"^\b(a|aa)+\b$"] {
        tells_apart(json!({ "not": { "pattern": pattern } }), &format!("{long}b"), &long);
    }
}

#[test]
fn a_keyword_or_format_that_would_check_nothing_gets_a_warning() {
    let schema = r#"{"required":["requried"],"x-note":1,"properties":{"requried":{"format":"datetime","maxLenght":3}}}"#;
    let policy = contract(&[("s.json", schema)], "{ requried: 1 }", "{}").unwrap();
    let found: Vec<_> = policy.warnings.iter().map(|fault| fault.help.as_deref().unwrap()).collect();
    assert_eq!(found, ["did you mean `date-time`?", "did you mean `maxLength`?"]);
}

#[test]
fn media_types_match_whatever_the_case_and_parameters() {
    let types = MediaTypes(vec!["text/plain".into(), "image/*".into()]);
    assert!(["Text/Plain; charset=utf-8", "image/svg+xml"].iter().all(|declared| types.allows(declared)));
    assert!(
        !["text/html", "image", "image/*", "image/png, text/html", ""]
            .iter()
            .any(|declared| types.allows(declared))
    );
}

#[test]
fn artifacts_that_are_only_observed_hide_nothing() {
    use gate_policy::Exposure;
    let exposed = |keys: &str| try_agent(keys).unwrap().agents[0].expose;
    let observed = "{ media_types: text/plain, mode: observe }";
    assert_eq!(exposed(&format!("artifacts: [{observed}]")), Exposure::ALL);
    assert_eq!(exposed(&format!("artifacts: [{observed}], expose: []")), Exposure::NONE);
    assert_eq!(exposed(&format!("artifacts: [{observed}, {{ media_types: image/png }}]")), Exposure::NONE);
    assert_eq!(exposed("artifacts: []"), Exposure::NONE);
}
