//! `explain` and the grid.

use gate_policy::Who;

use super::*;

pub(crate) const RULES: &str = "rules:
  - { name: use, callers: [a, b], agents: x, allow: [send, cancel] }
  - { name: keep, callers: b, agents: '*', deny: cancel }
";

#[test]
fn an_explanation_names_the_rule_limits_and_contracts() {
    let cast = CAST.replace("extension_methods: [x/ping]", "input: { media_types: text/plain }");
    let policy = policy(&format!(
        "{cast}{RULES}rate_limits: {{ name: slow, operations: send, rate: 60/min, burst: 5 }}"
    ));
    let b = Who::Callers(vec!["b".into()]);
    let send = gate_policy::explain(&policy, &b, "x", "send").unwrap();
    assert_eq!((send.allowed, send.rule.as_deref()), (true, Some("use")));
    assert_eq!(send.limits, ["slow: 60/min per principal, burst 5"]);
    assert_eq!(
        send.contracts,
        ["input: text/plain", "local_links: links to `file:`, loopback and link-local hosts are refused"]
    );
    let cancel = gate_policy::explain(&policy, &b, "x", "cancel").unwrap();
    assert_eq!((cancel.allowed, cancel.rule.as_deref()), (false, Some("keep")));
    assert_eq!(cancel.rules, ["use (policy.yaml:7) allows it", "keep (policy.yaml:8) denies it"]);
    assert!(
        gate_policy::explain(&policy, &b, "x", "cancle")
            .unwrap_err()
            .to_string()
            .contains("did you mean `cancel`?")
    );
}

#[test]
fn the_grid_lists_what_is_allowed() {
    let cells = Value::from_iter(
        gate_policy::grid(&policy(&format!("{CAST}{RULES}")), gate_policy::GridFilter::ALL, 0)
            .filter_map(|(_, cell)| Some(json!(cell?))),
    );
    assert_eq!(
        cells,
        json!([{ "caller": "a", "agent": "x", "allowed": ["send", "cancel"] }, { "caller": "b", "agent": "x", "allowed": ["send"] }])
    );
}

#[test]
fn the_grid_can_be_filtered_and_taken_up_at_any_place() {
    let loaded = policy(&format!(
        "{CAST}rules:
  - {{ callers: '*', agents: y, allow: get }}
  - {{ callers: [a, c], agents: '*', allow: [send, x/ping] }}
  - {{ callers: c, agents: y, deny: send }}"
    ));
    let pairs = |filter, from| {
        let cells = gate_policy::grid(&loaded, filter, from).filter_map(|(_, cell)| cell);
        Vec::from_iter(cells.map(|cell| format!("{}{}", cell.caller, cell.agent))).join(" ")
    };
    let all = gate_policy::GridFilter::ALL;
    assert_eq!(pairs(all, 0), "ax ay by cx cy");
    assert_eq!(pairs(all, gate_policy::grid(&loaded, all, 0).nth(1).unwrap().0), "ay by cx cy");
    assert_eq!(pairs(all, usize::MAX), "");
    assert_eq!(pairs(gate_policy::GridFilter { agents: &|name| name == "x", ..all }, 0), "ax cx");
    assert_eq!(pairs(gate_policy::GridFilter { callers: &|name| name == "b", ..all }, 0), "by");
    assert_eq!(pairs(gate_policy::GridFilter { operations: &|name| name == "send", ..all }, 0), "ax ay cx");
    assert_eq!(pairs(gate_policy::GridFilter { operations: &|name| name == "x/ping", ..all }, 0), "ax cx");
}

#[test]
fn a_sample_is_taken_as_a_signed_token_with_those_claims() {
    let loaded = policy(
        "callers: { a: { jwt: { issuer: corp, claims: { token_use: access } } } }
agents: { x: { url: 'http://x:1' } }
rules: { callers: a, agents: x, allow: send }
tests:
  - { claims: { token_use: access }, agent: x, operation: send, expect: allow }
  - { claims: { token_use: id }, agent: x, operation: send, expect: deny }",
    );
    assert_eq!(loaded.tests_passed, 2);
}

#[test]
fn an_explanation_says_what_passes_beside_a_schema() {
    let files = folder(&[("order.json", r#"{ "type": "object" }"#)]);
    let cast = CAST.replace(
        "extension_methods: [x/ping]",
        "local_links: true, input: { schema: order.json, keep: 'trace*' }",
    );
    let policy = load_text(&format!("{HEAD}{cast}{RULES}"), files.path(), Mode::Check).unwrap();
    let contracts =
        gate_policy::explain(&policy, &Who::Callers(vec!["a".into()]), "x", "send").unwrap().contracts;
    assert!(
        contracts[0].ends_with("but for `keep`: [trace*]") && contracts[1].ends_with("hosts pass"),
        "{contracts:?}"
    );
}
