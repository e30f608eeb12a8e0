//! Validation costs work and memory in proportion to the value, whether or not it is valid.

use crate::harness::*;

/// A recursive union, as Pydantic writes one.
fn expression() -> Value {
    let operator = |name: &str| {
        let args = json!({ "type": "array", "items": { "$ref": "#" } });
        json!({ "required": ["op", "args"], "properties": { "op": { "const": name }, "args": args } })
    };
    let leaf = json!({ "required": ["field"], "properties": { "field": { "type": "string" } } });
    json!({ "anyOf": [operator("and"), operator("or"), operator("not"), leaf] })
}

fn nested(leaf: Value) -> Value {
    (0..24).fold(json!({ "field": leaf }), |inner, _| json!({ "op": "not", "args": [inner] }))
}

#[test]
fn one_wrong_leaf_under_a_recursive_union_is_refused_in_both_directions() {
    let setup = Setup::new();
    setup.write("expression.json", expression());
    let contract = json!({ "schema": "expression.json" });
    let gate = setup.start(json!({ "agent": { "input": contract, "artifacts": [contract] } }));
    let (valid, invalid) = ([data(nested(json!("total")))], [data(nested(json!(1)))]);

    gate.refuses(INVALID_PARAMS, || gate.alice().send(&invalid));
    gate.agent.will(Answer::Task(task("COMPLETED", &[artifact("rule", &invalid)])));
    gate.alice().send(&valid).is(INVALID_REPLY);
    gate.agent.will(Answer::Task(task("COMPLETED", &[artifact("rule", &valid)])));
    assert_eq!(gate.alice().send(&valid).parts(), valid);
}

#[test]
fn a_long_list_is_checked_for_repeats_and_for_bad_rows() {
    let setup = Setup::new();
    let rows = json!({ "type": "array", "uniqueItems": true, "items": { "required": ["a"] } });
    setup.write("rows.json", json!({ "anyOf": [rows, { "type": "null" }] }));
    let gate = setup.start(json!({ "agent": { "input": { "schema": "rows.json" } } }));
    let send = |key: &str, last: Value| {
        let rows = (0..20_000).map(|number| json!({ key: number })).chain([json!({ key: last })]);
        gate.alice().send(&[data(rows.collect())])
    };
    send("a", json!(7.5)).ok();
    gate.refuses(INVALID_PARAMS, || send("a", json!(7.0)));
    gate.refuses(INVALID_PARAMS, || send("b", json!(7.5)));
}
