//! Removes what a request carries beside its parts, which a schema would never see. LangGraph, for one,
//! obeys a `command` member of the message.

use gate_protocol::Call;
use gate_protocol::json::{Document, Kind, NodeId};

use super::Glob;
use super::fields::{drop_malformed_labels, is_media_type, is_uri, is_word};

/// Entries that pass if they hold a word. Rules read the first, and ADK marks an approval with the second.
const WORD_ENTRIES: [&str; 2] = ["skillId", "adk_type"];

/// No caller needs more extensions or output modes than this.
const MAX_LISTED: usize = 64;

/// Removes metadata entries and unknown members, except those that `keep` names, and whatever does not
/// fit the field that it is in. Says how many were removed.
pub(super) fn drop_extras(call: &mut Call<'_>, keep: &[Glob]) -> usize {
    let labels = call.message().map_or(0, |(doc, message)| drop_malformed_labels(doc, &mut message.parts));
    let (doc, extras) = call.extras();
    let is_kept = |doc: &Document<'_>, member| keep.iter().any(|glob| glob.matches(doc.key(member)));
    let passes = |doc: &Document<'_>, member| {
        is_kept(doc, member) || (WORD_ENTRIES.contains(&doc.key(member)) && holds(doc, member, is_word))
    };
    let mut dropped = labels;
    for &member in &extras.members {
        if doc.key(member) == "metadata" && doc.kind(member) == Kind::Object {
            dropped += retain(doc, member, |doc, _, entry| passes(doc, entry));
            if doc.children(member).next().is_none() {
                doc.remove(member);
            }
        } else if Some(member) == extras.extensions {
            dropped += retain(doc, member, |doc, at, uri| at < MAX_LISTED && holds(doc, uri, is_uri));
        } else if !passes(doc, member) {
            doc.remove(member);
            dropped += 1;
        }
    }
    // Older clients ask for modes such as `text`.
    let is_mode = |text: &str| is_media_type(text) || is_word(text);
    for &modes in extras.output_modes.iter().flatten() {
        dropped += retain(doc, modes, |doc, at, mode| at < MAX_LISTED && holds(doc, mode, is_mode));
    }
    dropped
}

fn holds(doc: &Document<'_>, value: NodeId, is_valid: impl Fn(&str) -> bool) -> bool {
    doc.kind(value) == Kind::Text && is_valid(&doc.text(value))
}

/// Removes the children that do not pass, given their position, and counts them.
fn retain(
    doc: &mut Document<'_>,
    container: NodeId,
    passes: impl Fn(&Document<'_>, usize, NodeId) -> bool,
) -> usize {
    let children = doc.children(container).enumerate();
    let unwanted: Vec<_> =
        children.filter_map(|(at, child)| (!passes(doc, at, child)).then_some(child)).collect();
    unwanted.iter().for_each(|child| doc.remove(*child));
    unwanted.len()
}
