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
