//! Tags, enums and timestamps: each is read in any spelling that has one meaning, and written in its own.

use super::{Decoder, malformed, parse_time};
use crate::dialect::JsonFlavor;
use crate::json::{New, NodeId};
use crate::words::{is_same_word, is_variant};
use crate::{ItemKind, Refusal, Repair, TaskState};

/// The length of `2025-01-31T12:00:00`.
const DATE_AND_TIME: usize = 19;

/// Whether a time has the `T` and the offset that RFC 3339 wants.
#[inline]
pub(crate) fn is_proper_timestamp(text: &str) -> bool {
    let has_offset = matches!(text.as_bytes(), [.., b'Z'] | [.., b'+' | b'-', _, _, b':', _, _]);
    has_offset && text.as_bytes().get(10) == Some(&b'T')
}

/// Gives `object` the `kind` that its version wants, or none. A `tag` that says it is something else is refused.
#[inline(always)]
pub(crate) fn decode_tag(
    decoder: &mut Decoder<'_, '_>,
    object: NodeId,
    tag: Option<NodeId>,
    proper: &str,
) -> Result<(), Refusal> {
    decoder.has_tags |= tag.is_some();
    match (tag, decoder.flavor == JsonFlavor::V03JsonRpc) {
        (None, false) => Ok(()),
        (Some(tag), true) if decoder.doc.literal(tag) == proper => Ok(()),
        _ => retag(decoder, object, tag, proper),
    }
}

#[cold]
fn retag(
    decoder: &mut Decoder<'_, '_>,
    object: NodeId,
    tag: Option<NodeId>,
    proper: &str,
) -> Result<(), Refusal> {
    if let Some(written) = tag.map(|tag| decoder.doc.text(tag)) {
        // Where only a message can stand, a label of the sender's own changes nothing.
        let is_label = proper == ItemKind::Message.tag() && ItemKind::named(&written).is_none();
        if !is_label && !is_same_word(&written, proper) {
            return Err(malformed(format!("`kind` must be \"{proper}\" here")));
        }
        if written == proper && !decoder.flavor.is_proto() {
            return Ok(());
        }
    }
    match tag.filter(|_| decoder.flavor.is_proto()) {
        Some(tag) => decoder.doc.remove(tag),
        None => drop(decoder.doc.put(object, "kind", New::Text(proper))),
    }
    decoder.repairs.insert(Repair::Tag);
    Ok(())
}

/// Whether a role is the caller's.
#[inline]
pub(super) fn is_user(decoder: &mut Decoder<'_, '_>, role: NodeId) -> Result<bool, Refusal> {
    match (decoder.flavor.is_proto(), &*decoder.doc.text(role)) {
        (true, "ROLE_USER") | (false, "user") => Ok(true),
        (true, "ROLE_AGENT" | "ROLE_UNSPECIFIED") | (false, "agent") => Ok(false),
        _ => respell_role(decoder, role),
    }
}

#[cold]
fn respell_role(decoder: &mut Decoder<'_, '_>, role: NodeId) -> Result<bool, Refusal> {
    let is_proto = decoder.flavor.is_proto();
    let [user, agent] = if is_proto { ["ROLE_USER", "ROLE_AGENT"] } else { ["user", "agent"] };
    let proper = match &*decoder.doc.text(role) {
        // ProtoJSON allows the numbers, so they are no slip.
        "0" if is_proto => "ROLE_UNSPECIFIED",
        "1" if is_proto => user,
        "2" if is_proto => agent,
        text => {
            decoder.repairs.insert(Repair::EnumSpelling);
            let named = [("user", user), ("agent", agent)].into_iter();
            let mut named = named.filter(|(word, _)| is_variant(text, "role", word));
            named.next().ok_or_else(|| malformed(format!("`role` must be {user} or {agent}")))?.1
        }
    };
    decoder.doc.set(role, New::Text(proper));
    Ok(proper == user)
}

#[inline]
pub(crate) fn decode_state(
    decoder: &mut Decoder<'_, '_>,
    node: Option<NodeId>,
) -> Result<TaskState, Refusal> {
    let Some(node) = node else { return Ok(TaskState::Unknown) };
    TaskState::parse(&decoder.doc.text(node), decoder.flavor).map_or_else(|| respell_state(decoder, node), Ok)
}

#[cold]
fn respell_state(decoder: &mut Decoder<'_, '_>, node: NodeId) -> Result<TaskState, Refusal> {
    let state = TaskState::parse_loosely(&decoder.doc.text(node));
    let state = state.ok_or_else(|| malformed("the task state is unknown"))?;
    decoder.doc.set(node, New::Text(&state.spelling(decoder.flavor)));
    decoder.repairs.insert(Repair::EnumSpelling);
    Ok(state)
}

/// Makes an RFC 3339 time of one that nearly is. Protobuf's parsers refuse a whole reply over it.
#[inline]
pub(crate) fn decode_timestamp(decoder: &mut Decoder<'_, '_>, node: NodeId) {
    if !is_proper_timestamp(decoder.doc.literal(node)) && decoder.flavor != JsonFlavor::V01 {
        respell_timestamp(decoder, node);
    }
}

#[cold]
fn respell_timestamp(decoder: &mut Decoder<'_, '_>, node: NodeId) {
    let written = decoder.doc.text(node);
    let mut spelt = written.replacen(' ', "T", 1);
    // `strftime` writes an offset as `+0200`.
    if let [.., b'+' | b'-', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'] = spelt.as_bytes() {
        spelt.insert(spelt.len() - 2, ':');
    }
    let proper = [format!("{spelt}Z"), spelt].into_iter().rfind(|time| parse_time(time).is_some());
    if let Some(proper) = proper.filter(|proper| written.len() >= DATE_AND_TIME && *proper != written) {
        decoder.doc.set(node, New::Text(&proper));
        decoder.repairs.insert(Repair::Timestamp);
    }
}
