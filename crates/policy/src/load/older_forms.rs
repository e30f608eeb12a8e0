//! Rewrites the forms of OpenAPI 3.0 and of older drafts, which generators mix into any schema.
//!
//! Subschemas stay where they are if they can, since a `$ref` may point at them.

use jsonschema::Draft;
use serde_json::{Map, Value, json};

use super::keywords::NAMING;

type Keywords = Map<String, Value>;

/// Keywords whose values are data, however much they look like schemas.
const DATA: &[&str] = &["const", "default", "dependentRequired", "enum", "example", "examples"];

/// Rewrites every schema in `document`, which may be a whole OpenAPI description.
pub(super) fn rewrite(document: &mut Value, draft: Draft) {
    let draft = draft.detect(document);
    let schema = match document {
        Value::Object(schema) => schema,
        Value::Array(items) => return items.iter_mut().for_each(|item| rewrite(item, draft)),
        _ => return,
    };
    if draft != Draft::Draft4 {
        exclusive_bound(schema, "exclusiveMinimum", "minimum");
        exclusive_bound(schema, "exclusiveMaximum", "maximum");
    }
    if !matches!(draft, Draft::Draft4 | Draft::Draft6 | Draft::Draft7 | Draft::Draft201909) {
        tuple(schema);
    }
    for (key, member) in schema.iter_mut().filter(|(key, _)| !DATA.contains(&key.as_str())) {
        let has_names = NAMING.contains(&key.as_str())
            || ["dependencies", "responses", "schemas"].contains(&key.as_str());
        match member {
            Value::Object(named) if has_names => named.values_mut().for_each(|child| rewrite(child, draft)),
            _ => rewrite(member, draft),
        }
    }
    if schema.get("nullable") == Some(&Value::Bool(true)) {
        admit_null(schema);
    }
}

/// Draft 4 has a flag beside the bound, where later drafts have the bound itself.
fn exclusive_bound(schema: &mut Keywords, exclusive: &str, inclusive: &str) {
    match (schema.get(exclusive), schema.get(inclusive)) {
        (Some(Value::Bool(true)), Some(bound)) => schema.insert(exclusive.into(), bound.clone()),
        (Some(Value::Bool(false)), _) => schema.remove(exclusive),
        _ => None,
    };
}

/// 2020-12 renamed a list of `items` to `prefixItems`, and `additionalItems` to `items`.
fn tuple(schema: &mut Keywords) {
    if schema.get("items").is_some_and(Value::is_array) && !schema.contains_key("prefixItems") {
        for (old, new) in [("items", "prefixItems"), ("additionalItems", "items")] {
            let moved = schema.remove(old);
            schema.extend(moved.map(|value| (new.to_owned(), value)));
        }
    }
    if let Some(Value::String(pointer)) = schema.get_mut("$ref")
        && pointer.starts_with("#/")
    {
        let steps: Vec<_> = pointer.split('/').collect();
        let is_index = |at: usize| steps.get(at).is_some_and(|step| step.parse::<usize>().is_ok());
        let renamed = steps.iter().enumerate().map(|(at, &step)| match step {
            "items" if is_index(at + 1) => "prefixItems",
            _ => step,
        });
        *pointer = Vec::from_iter(renamed).join("/");
    }
}

/// Lets null past each keyword that could refuse it, and nothing else.
fn admit_null(schema: &mut Keywords) {
    if let Some(name @ Value::String(_)) = schema.get_mut("type") {
        *name = json!([name]);
    }
    for (keyword, null) in
        [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({ "type": "null" }))]
    {
        if let Some(Value::Array(options)) = schema.get_mut(keyword)
            && !options.contains(&null)
        {
            options.push(null);
        }
    }
    if let Some(Value::Array(parts)) = schema.get_mut("allOf") {
        parts.iter_mut().filter_map(Value::as_object_mut).for_each(admit_null);
    }
    let rest: Keywords =
        ["$ref", "const", "not", "oneOf"].iter().filter_map(|key| schema.remove_entry(*key)).collect();
    if !rest.is_empty()
        && let Value::Array(parts) = schema.entry("allOf").or_insert(json!([]))
    {
        parts.push(json!({ "anyOf": [{ "type": "null" }, rest] }));
    }
}
