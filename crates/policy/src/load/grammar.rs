//! Checks a file against the table of keys, and makes the JSON Schema for editors from the same
//! table, so that the two cannot disagree.

use serde_json::{Map, Value as Json, json};

use super::keys::{root, secret};
use super::reader::{Reader, Report, suggests_secret};
use super::yaml::{Node, Value};
use crate::diagnostic::nearest;
use crate::shape::{PolicyKey, Shape};

/// Checks a file's top level, where keys that begin with `x-` are free to hold anchors.
pub(super) fn check_file(reader: &Reader, file: &Node, keys: &[PolicyKey], reported: fn(&str) -> bool) {
    match file.value {
        Value::Map(_) => check_keys(reader, file, keys, &|name| name.starts_with("x-") || reported(name)),
        _ => reader.error(file, "a policy file is a map of keys such as `agents:` and `rules:`"),
    }
}

fn check_keys(reader: &Reader, section: &Node, keys: &[PolicyKey], free: &dyn Fn(&str) -> bool) {
    let names = || keys.iter().map(|key| key.name);
    let mut misspelt = Vec::new();
    for (name, value) in section.entries() {
        let written = name.text().unwrap_or_default();
        match keys.iter().find(|key| key.name == written) {
            Some(key) => check(reader, name, value, key.shape),
            None if free(written) => {}
            None => {
                // Nobody knows what an unknown key holds, unless it is a slip for a harmless one.
                let meant = nearest(written, names());
                let is_harmless = |key: &PolicyKey| Some(key.name) == meant && !key.shape.holds_secret();
                if suggests_secret(written) || !keys.iter().any(is_harmless) {
                    reader.conceal(value);
                }
                reader.unknown(name, "key", names());
                misspelt.extend(meant);
            }
        }
    }
    for key in keys
        .iter()
        .filter(|key| key.required && section.get(**key).is_none() && !misspelt.contains(&key.name))
    {
        Report::error(section.at, format!("`{}` is missing", key.name)).help(key.about).to(reader);
    }
}

/// Checks the structure of `node`, the value of `key`. Whoever reads a scalar checks its spelling.
fn check(reader: &Reader, key: &Node, node: &Node, shape: Shape) {
    let name = key.text().unwrap_or_default();
    match (shape, &node.value) {
        (Shape::Any, _) => {}
        (Shape::List(_) | Shape::Named(_), _) if node.is_null() => {}
        (_, _) if node.is_null() || node.text() == Some("") => {
            reader.error(key, format!("`{name}` has no value"))
        }
        (Shape::Several(_), Value::List(items)) if items.is_empty() => {
            reader.error(node, format!("`{name}` is empty, so it could mean all or none"));
        }
        (Shape::List(item) | Shape::Several(item), _) => {
            node.items().iter().for_each(|node| check(reader, key, node, *item))
        }
        (Shape::Either(Shape::Word(["caller"]), _), Value::Scalar { text, .. }) if &**text != "caller" => {
            reader.conceal(node);
            Report::error(
                node.at,
                format!("`{name}` takes `caller`, or a map such as `{{ bearer: {{ env: NAME }} }}`"),
            )
            .to(reader);
        }
        (Shape::Either(scalar, _), Value::Scalar { .. }) => check(reader, key, node, *scalar),
        (Shape::Either(_, map), _) => check(reader, key, node, *map),
        (Shape::Secret, Value::Map(entries))
            if entries
                .iter()
                .all(|(source, _)| secret::ALL.iter().any(|key| source.text() == Some(key.name))) =>
        {
            check(reader, key, node, Shape::Section(secret::ALL))
        }
        (Shape::Secret, _) => {
            reader.conceal(node);
            Report::error(node.at, format!("`{name}` is a secret, which may not be written in the policy"))
                .help("write `{ file: PATH }` or `{ env: NAME }`")
                .to(reader);
        }
        (Shape::Section(keys), Value::Map(_)) => check_keys(reader, node, keys, &|_| false),
        (Shape::Section(keys), _) => {
            reader.conceal(node);
            let names: Vec<_> = keys.iter().take(6).map(|key| key.name).collect();
            Report::error(node.at, format!("`{name}` takes a map"))
                .help(format!("its keys include: {}", names.join(", ")))
                .to(reader);
        }
        (Shape::Named(item), Value::Map(entries)) => {
            entries.iter().for_each(|(name, node)| check(reader, name, node, *item))
        }
        (Shape::Named(_), _) => {
            reader.conceal(node);
            reader.error(node, format!("`{name}` takes a map of names, as in `NAME: ...`"))
        }
        (_, Value::List(_) | Value::Map(_)) => {
            reader.conceal(node);
            reader.error(node, format!("`{name}` takes a plain value here"))
        }
        (Shape::Word(words), Value::Scalar { text, .. }) if !words.contains(&&**text) => {
            reader.unknown(node, &format!("`{name}` value"), words.iter().copied());
        }
        (_, Value::Scalar { text, .. }) => {
            if gate_sanitize::findings(text).iter().any(|finding| !finding.kept) {
                reader.error(node, format!("`{text}` has hidden characters"));
            } else if !unicode_normalization::is_nfc(text) {
                Report::warning(node.at, format!("`{text}` will not match the same text in its usual Unicode form (NFC)"))
                    .help("its accents are separate characters, as in text copied from a macOS file name; type it again")
                    .to(reader);
            }
        }
    }
}

/// The JSON Schema of a policy file, or of a file that one includes.
pub fn json_schema() -> Json {
    // An included file has none of the keys that the main file must have.
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "a2a-gate policy",
        "type": "object",
        "properties": properties(root::ALL, "#"),
        "patternProperties": { "^x-": { "description": "Ignored. A place for YAML anchors." } },
        "additionalProperties": false,
    })
}

fn properties(keys: &[PolicyKey], at: &str) -> Map<String, Json> {
    let described = |key: &PolicyKey| {
        let mut schema = Map::from_iter([("description".to_owned(), key.about.into())]);
        schema.extend(
            describe(key.shape, &format!("{at}/properties/{}", key.name))
                .as_object()
                .cloned()
                .unwrap_or_default(),
        );
        (key.name.to_owned(), schema.into())
    };
    keys.iter().map(described).collect()
}

/// `at` points to where the result will stand, so that a list can refer to its item.
fn describe(shape: Shape, at: &str) -> Json {
    match shape {
        Shape::Text | Shape::File(_) => json!({ "type": ["string", "number", "boolean"] }),
        Shape::Flag => json!({ "type": "boolean" }),
        Shape::Number => json!({ "type": "integer", "minimum": 0 }),
        Shape::Count => json!({ "type": "integer", "minimum": 1 }),
        Shape::Size | Shape::Delay => json!({ "type": ["string", "integer"] }),
        Shape::Duration | Shape::Rate => json!({ "type": "string" }),
        Shape::Word(words) => json!({ "enum": words }),
        Shape::Secret => describe(Shape::Section(secret::ALL), at),
        Shape::Any => json!({}),
        Shape::Section(keys) => {
            let required: Vec<_> = keys.iter().filter(|key| key.required).map(|key| key.name).collect();
            json!({ "type": "object", "properties": properties(keys, at), "required": required, "additionalProperties": false })
        }
        Shape::Named(item) => {
            json!({ "type": "object", "additionalProperties": describe(*item, &format!("{at}/additionalProperties")) })
        }
        Shape::List(item) | Shape::Several(item) => {
            let one = format!("{at}/anyOf/0");
            json!({ "anyOf": [describe(*item, &one), { "type": "array", "items": { "$ref": one } }] })
        }
        Shape::Either(scalar, map) => {
            json!({ "anyOf": [describe(*scalar, at), describe(*map, &format!("{at}/anyOf/1"))] })
        }
    }
}
