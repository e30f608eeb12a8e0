//! A line for each setting that two policies have differently.

use std::collections::BTreeSet;

use crate::written::{Written, WrittenSettings};
use crate::{Policy, visible};

pub(super) fn between(old: &Policy, new: &Policy) -> Vec<String> {
    let (mut lines, nothing) = (Vec::new(), WrittenSettings::new());
    for subject in old.written.keys().chain(new.written.keys()).collect::<BTreeSet<_>>() {
        let Some(after) = new.written.get(subject) else {
            lines.push(format!("{subject} is removed"));
            continue;
        };
        let before = old.written.get(subject).unwrap_or_else(|| {
            lines.push(format!("{subject} is added"));
            &nothing
        });
        for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let (from, to) = (before.get(key), after.get(key));
            let is_private = from.into_iter().chain(to).flatten().any(|value| value.private);
            let (verb, details) = match (from, to) {
                (Some(from), Some(to)) => match change(from, to) {
                    Some(details) => ("changes", details),
                    None => continue,
                },
                (Some(from), None) => ("drops", format!(", which was {}", Written::list(from).text)),
                (None, to) => ("sets", format!(" to {}", Written::list(to.map_or(&[], Vec::as_slice)).text)),
            };
            lines.push(visible(&format!(
                "{subject} {verb} `{key}`{}",
                if is_private { "" } else { &details }
            )));
        }
    }
    lines
}

/// How the values under one key differ, if they do.
fn change(from: &[Written], to: &[Written]) -> Option<String> {
    // Files go by what they hold, or by their names if one of them could not be read.
    let by_content = from.iter().chain(to).all(|value| value.content.is_some());
    let (removed, added) = (missing(from, to, by_content), missing(to, from, by_content));
    if removed.is_empty() && added.is_empty() {
        return None;
    }
    if let ([from], [to]) = (from, to)
        && from.text != to.text
    {
        return Some(format!(" from {} to {}", from.text, to.text));
    }
    let terms =
        [("new content in", &added & &removed), ("adds", &added - &removed), ("removes", &removed - &added)];
    let terms = terms.into_iter().filter(|(_, texts)| !texts.is_empty());
    let terms: Vec<_> =
        terms.map(|(words, texts)| format!("{words} {}", Vec::from_iter(texts).join(", "))).collect();
    Some(format!(": {}", terms.join("; ")))
}

/// The texts of those of `ours` that `theirs` lacks.
fn missing<'w>(ours: &'w [Written], theirs: &'w [Written], by_content: bool) -> BTreeSet<&'w str> {
    let identity = |value: &'w Written| value.content.as_ref().filter(|_| by_content).unwrap_or(&value.text);
    let theirs: BTreeSet<_> = theirs.iter().map(identity).collect();
    ours.iter().filter(|value| !theirs.contains(identity(value))).map(|value| &*value.text).collect()
}
