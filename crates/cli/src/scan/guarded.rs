//! What a policy's built-in guards would find in a text. The values are never shown.

use std::fmt;

use gate_policy::Policy;
use serde::Serialize;

use super::places::places;

#[derive(Serialize)]
pub(super) struct Find {
    file: String,
    line: usize,
    column: usize,
    /// In bytes of UTF-8.
    start: usize,
    end: usize,
    kind: Box<str>,
    guard: String,
    action: &'static str,
}

impl fmt::Display for Find {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, column, start, end, kind, guard, action } = self;
        writeln!(f, "{file}:{line}:{column}: {kind}, {} bytes: guard {guard} would {action} it", end - start)
    }
}

/// The finds of every guard, whomever it applies to. Guards read what cleaning leaves.
pub(super) fn find(policy: &Policy, file: &str, text: &str) -> Vec<Find> {
    let removed: Vec<_> =
        gate_sanitize::findings(text).into_iter().filter(|it| !it.kept).map(|it| it.offset).collect();
    // For each byte that is left, its offset in the file.
    let (mut cleaned, mut offsets) = (String::new(), Vec::new());
    for (at, character) in text.char_indices().filter(|(at, _)| removed.binary_search(at).is_err()) {
        cleaned.push(character);
        offsets.extend(at..at + character.len_utf8());
    }
    let guards = gate_policy::all_guards(policy).map(|entry| &entry.guard);
    let mut finds: Vec<_> =
        guards.flat_map(|guard| guard.finds(&cleaned).into_iter().map(move |find| (guard, find))).collect();
    finds.sort_by_key(|(_, (_, range))| range.start);
    let mut place = places(text);
    let located = finds.into_iter().filter_map(|(guard, (kind, range))| {
        let bytes = offsets.get(range)?;
        let (start, end) = (*bytes.first()?, bytes.last()? + 1);
        let (line, column) = place(start);
        let action = if guard.observe { "observe" } else { guard.action.as_str() };
        Some(Find {
            file: file.to_owned(),
            line,
            column,
            start,
            end,
            kind,
            guard: guard.name.to_string(),
            action,
        })
    });
    located.collect()
}
