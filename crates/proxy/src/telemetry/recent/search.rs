//! Searching the kept records.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gate_sanitize::names::search_form;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::{Map, Value};

use super::ring::{Chunk, Ring};

type Fields = Map<String, Value>;

/// What to look for. A part that is empty asks for nothing.
#[derive(Default)]
pub(crate) struct Query {
    /// Any one of these decisions.
    pub(crate) decisions: Vec<String>,
    /// Words that must all occur.
    pub(crate) text: String,
    pub(crate) limit: usize,
}

/// The records at one moment. It shares their memory.
pub(crate) struct Kept {
    /// Each with whether it is there for its allowed calls.
    chunks: Vec<(Chunk, bool)>,
    cursor: u64,
    reach: KeptSince,
}

/// For each kind of record that is no longer kept from the start, the time after which all are.
#[derive(Debug, Serialize)]
pub(super) struct KeptSince {
    pub(super) allowed: Option<jiff::Timestamp>,
    /// By reason.
    pub(super) refusals: BTreeMap<&'static str, jiff::Timestamp>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Found {
    /// The last written comes first.
    pub(crate) records: Vec<Fields>,
    /// Whether older records match too.
    pub(super) more: bool,
    /// The last batch that was searched.
    pub(super) cursor: u64,
    pub(super) reach: KeptSince,
}

impl Kept {
    pub(super) fn new(
        allowed: &Ring,
        refusals: &BTreeMap<&'static str, Ring>,
        after: u64,
        cursor: u64,
    ) -> Self {
        let refused = refusals.values().flat_map(|ring| ring.after(after)).map(|chunk| (chunk, false));
        let loss = |ring: &Ring| ring.last_loss()?.try_into().ok();
        let reach = KeptSince {
            allowed: loss(allowed),
            refusals: refusals.iter().filter_map(|(reason, ring)| Some((*reason, loss(ring)?))).collect(),
        };
        Self {
            chunks: allowed.after(after).map(|chunk| (chunk, true)).chain(refused).collect(),
            cursor,
            reach,
        }
    }

    pub(crate) fn search(mut self, query: &Query) -> Found {
        // The page shows "REASON by NAME", and people paste that.
        let words: Vec<_> = readable(&query.text)
            .split_whitespace()
            .filter(|word| *word != "by")
            .map(str::to_owned)
            .collect();
        let wants =
            |decision: &str| query.decisions.is_empty() || query.decisions.iter().any(|it| it == decision);
        self.chunks
            .retain(|(_, allowed)| if *allowed { wants("allow") } else { wants("deny") || wants("error") });
        self.chunks.sort_by_key(|(chunk, _)| Reverse(chunk.batch));

        let mut records = Vec::new();
        for batch in self.chunks.chunk_by(|(one, _), (other, _)| one.batch == other.batch) {
            let mut found = Vec::new();
            for (chunk, allowed) in batch {
                let lines = chunk.lines();
                let lines = lines.rsplit(|byte| *byte == b'\n');
                found.extend(lines.filter_map(|line| serde_json::from_slice(line).ok()).filter(|record| {
                    let decision = text(record, "decision").unwrap_or("allow");
                    (decision == "allow") == *allowed && wants(decision) && has_all(record, &words)
                }));
            }
            // A batch holds one thread's records after another's.
            found.sort_by(|one, other| text(other, "time").cmp(&text(one, "time")));
            records.append(&mut found);
            if records.len() > query.limit {
                break;
            }
        }
        let more = records.len() > query.limit;
        records.truncate(query.limit);
        Found { records, more, cursor: self.cursor, reach: self.reach }
    }
}

fn text<'r>(record: &'r Fields, key: &str) -> Option<&'r str> {
    record.get(key)?.as_str()
}

fn has_all(record: &Fields, words: &[String]) -> bool {
    if words.is_empty() {
        return true;
    }
    let mut all = String::new();
    record.iter().for_each(|(key, value)| write_words(key, value, &mut all));
    let all = readable(&all);
    words.iter().all(|word| all.contains(word))
}

/// A text's key would match nearly every record, so only other keys count, such as `observed` and `guarded`.
fn write_words(key: &str, value: &Value, all: &mut String) {
    match value {
        Value::String(text) => all.extend([text, "\n"]),
        Value::Number(number) => all.extend([&number.to_string(), "\n"]),
        Value::Array(items) => {
            all.extend([key, "\n"]);
            items.iter().for_each(|item| write_words("", item, all));
        }
        Value::Object(members) => {
            all.extend([key, "\n"]);
            for (name, member) in members {
                all.extend([name, "\n"]);
                write_words("", member, all);
            }
        }
        Value::Bool(_) | Value::Null => all.extend([key, "\n"]),
    }
}

/// A principal is percent-encoded, and the user of a delegated call, who is a principal within it, twice.
fn readable(text: &str) -> String {
    let once = percent_decode_str(text).decode_utf8_lossy();
    search_form(&percent_decode_str(&once).decode_utf8_lossy())
}
