//! Warns of a JSON Schema that checks less than it seems to, since unknown words in one are ignored.

use jsonschema::Draft;

use super::reader::{Reader, Report};
use super::yaml::{Node, Value};
use crate::diagnostic::near_match;

/// Keywords whose value is a schema or a list of schemas.
#[rustfmt::skip]
const APPLICATORS: &[&str] = &[
    "additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "else", "if", "items", "not", "oneOf",
    "prefixItems", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
];
/// Keywords whose value maps names to schemas.
pub(super) const NAMING: &[&str] =
    &["$defs", "definitions", "dependentSchemas", "patternProperties", "properties"];
#[rustfmt::skip]
const ASSERTIONS: &[&str] = &[
    "$ref", "const", "dependencies", "dependentRequired", "enum", "exclusiveMaximum", "exclusiveMinimum", "format",
    "maxContains", "maxItems", "maxLength", "maxProperties", "maximum", "minContains", "minItems", "minLength",
    "minProperties", "minimum", "multipleOf", "pattern", "required", "type", "uniqueItems",
];

/// Other words are left alone: annotations such as OpenAPI's `int64` are common, and meant.
pub(super) fn warn(reader: &Reader, schema: &Node) {
    let options = jsonschema::options();
    visit(reader, schema, &options.known_formats(Draft::Draft202012));
    let mut words = schema.entries().iter().filter_map(|(key, _)| key.text());
    if matches!(schema.value, Value::Map(_)) && !words.any(checks_something) {
        let wrapper =
            ["schema", "json_schema", "parameters"].into_iter().find(|key| schema.member(key).is_some());
        let help = wrapper.map_or_else(
            || "add `type`, or a `$ref` to one of its definitions; write `true` to admit any JSON".to_owned(),
            |key| format!("the file should hold only the schema that is under `{key}`"),
        );
        Report::warning(schema.at, "this schema checks nothing, so any JSON meets it").help(help).to(reader);
    }
}

fn checks_something(word: &str) -> bool {
    !matches!(word, "$defs" | "definitions")
        && [APPLICATORS, NAMING, ASSERTIONS, &["$dynamicRef"]].iter().any(|words| words.contains(&word))
}

fn visit(reader: &Reader, schema: &Node, formats: &[&str]) {
    for (key, value) in schema.entries() {
        match key.text().unwrap_or_default() {
            word if APPLICATORS.contains(&word) => {
                value.items().iter().for_each(|child| visit(reader, child, formats))
            }
            word if NAMING.contains(&word) => {
                value.entries().iter().for_each(|(_, child)| visit(reader, child, formats))
            }
            "format" => misspelt(reader, value, formats),
            _ => misspelt(reader, key, &[APPLICATORS, NAMING, ASSERTIONS].concat()),
        }
    }
}

fn misspelt(reader: &Reader, node: &Node, known: &[&str]) {
    let Some(word) = node.text().filter(|word| !known.contains(word)) else { return };
    let max_edits = if word.len() > 6 { 2 } else { 1 };
    let close = known
        .iter()
        .copied()
        .filter(|known| word.len() < 32 && strsim::osa_distance(word, known) <= max_edits);
    if let Some(hint) = near_match(word, close) {
        Report::warning(node.at, format!("JSON Schema does not know `{word}`, so it checks nothing"))
            .help(hint)
            .to(reader);
    }
}
