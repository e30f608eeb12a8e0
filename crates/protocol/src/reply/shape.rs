//! Finds the one task, message or event in a result, and gives it the wrapper that its version has.

use crate::decode::{Decoder, Field, Type, field, malformed};
use crate::dialect::JsonFlavor;
use crate::item_kind::is_protocol_member;
use crate::json::{Document, Kind, NodeId};
use crate::words::is_same_word;
use crate::{ItemKind, Method, Refusal, Repair};

const WRAPPER: [Field; 4] = [
    field("statusUpdate", Type::Object),
    field("artifactUpdate", Type::Object),
    field("task", Type::Object),
    field("message", Type::Object).or("msg"),
];

const MAX_KEYS_NAMED: usize = 8;
const MAX_KEY_LENGTH: usize = 24;

/// What `result` holds, and where.
pub(super) fn locate_item(
    decoder: &mut Decoder<'_, '_>,
    result: NodeId,
    method: Method,
) -> Result<(ItemKind, NodeId), Refusal> {
    if decoder.doc.kind(result) != Kind::Object {
        return Err(malformed("a result must be an object"));
    }
    let bare = match decoder.flavor.is_proto() {
        true if matches!(method, Method::Get | Method::Cancel) => {
            decoder.doc.member(result, "status").map(|_| ItemKind::Task)
        }
        true => return locate_wrapped(decoder, result, method),
        false => recognise_item(decoder, result, method),
    };
    bare.map_or_else(|| take_off_wrapper(decoder, result), Ok).map(|kind| (kind, result))
}

fn locate_wrapped(
    decoder: &mut Decoder<'_, '_>,
    result: NodeId,
    method: Method,
) -> Result<(ItemKind, NodeId), Refusal> {
    let known_extras = decoder.extras.len();
    match read_wrapper(decoder, result)? {
        Some(found) if decoder.extras.len() == known_extras => Ok(found),
        // Some agents write the item twice, bare and wrapped. Two different items have no one reading.
        Some((kind, _)) if recognise_item(decoder, result, method).is_some_and(|outer| outer != kind) => {
            Err(malformed(ONE_ITEM))
        }
        Some(found) => Ok(found),
        None => {
            let kind = recognise_item(decoder, result, method).ok_or_else(|| not_a2a(decoder.doc, result))?;
            decoder.extras.truncate(known_extras);
            decoder.repairs.insert(Repair::Wrapper);
            Ok((kind, decoder.doc.enclose(result, kind.wrapper_key())))
        }
    }
}

#[cold]
fn take_off_wrapper(decoder: &mut Decoder<'_, '_>, result: NodeId) -> Result<ItemKind, Refusal> {
    let known_extras = decoder.extras.len();
    let found = read_wrapper(decoder, result)?;
    // The wrapper's other members would have nowhere to go.
    let found = found.filter(|_| decoder.extras.len() == known_extras && decoder.flavor != JsonFlavor::V01);
    let (kind, item) = found.ok_or_else(|| not_a2a(decoder.doc, result))?;
    decoder.doc.hoist(item, result);
    decoder.repairs.insert(Repair::Wrapper);
    Ok(kind)
}

#[inline]
fn read_wrapper(
    decoder: &mut Decoder<'_, '_>,
    result: NodeId,
) -> Result<Option<(ItemKind, NodeId)>, Refusal> {
    match decoder.read(result, "a result", &WRAPPER) {
        Ok([Some(node), None, None, None]) => Ok(Some((ItemKind::StatusUpdate, node))),
        Ok([None, Some(node), None, None]) => Ok(Some((ItemKind::ArtifactUpdate, node))),
        Ok([None, None, Some(node), None]) => Ok(Some((ItemKind::Task, node))),
        Ok([None, None, None, Some(node)]) => Ok(Some((ItemKind::Message, node))),
        Ok([None, None, None, None]) => Ok(None),
        Ok(_) => Err(malformed(ONE_ITEM)),
        Err(refusal) => Err(malformed(format!("{}; {}", refusal.cause, name_keys(decoder.doc, result)))),
    }
}

/// What an object with no wrapper is, by its tag or else by its fields.
pub(super) fn recognise_item(decoder: &Decoder<'_, '_>, node: NodeId, method: Method) -> Option<ItemKind> {
    let has = |key| decoder.doc.member(node, key).filter(|member| decoder.doc.kind(*member) != Kind::Null);
    if let Some(tag) = has("kind") {
        return ItemKind::named(&decoder.doc.text(tag));
    }
    let is_oldest = decoder.flavor == JsonFlavor::V01;
    let is_snapshot = match is_oldest {
        true => !method.streams() || has("artifacts").or(has("history")).is_some(),
        false => has("id").is_some(),
    };
    let parts = if decoder.flavor == JsonFlavor::V03Proto { "content" } else { "parts" };
    match (has("artifact"), has("status").filter(|status| decoder.doc.kind(*status) == Kind::Object)) {
        (Some(_), _) => Some(ItemKind::ArtifactUpdate),
        (None, Some(_)) if is_snapshot => Some(ItemKind::Task),
        (None, Some(_)) => Some(ItemKind::StatusUpdate),
        (None, None) => has(parts).filter(|_| !is_oldest).map(|_| ItemKind::Message),
    }
}

/// Removes the unknown members of an item, its status and its wrappers that a client of another
/// version would read in the item's place. No check has seen them as content or as ids.
pub(super) fn drop_stray_copies(
    decoder: &mut Decoder<'_, '_>,
    wrapper: Option<NodeId>,
    others: [Option<NodeId>; 3],
) {
    let Decoder { doc, extras, repairs, .. } = decoder;
    extras.retain(|&extra| {
        let (container, key) = (doc.container_of(extra), doc.key(extra));
        let is_stray = key != "metadata"
            && (container == wrapper || others.contains(&container))
            && (is_protocol_member(doc, extra)
                || (container == wrapper && ["id", "kind"].iter().any(|name| is_same_word(key, name))));
        if is_stray {
            doc.remove(extra);
            repairs.insert(Repair::StrayCopy);
        }
        !is_stray
    });
}

const ONE_ITEM: &str = "a result must hold exactly one of a task, a message and an update";

#[cold]
pub(super) fn not_a2a(doc: &Document<'_>, object: NodeId) -> Refusal {
    malformed(format!("the reply is not a task, a message or an update; {}", name_keys(doc, object)))
}

/// Says which keys an object has, for the audit record. A key that could be data is not repeated.
pub fn name_keys(doc: &Document<'_>, object: NodeId) -> String {
    let is_name = |key: &&str| {
        (1..=MAX_KEY_LENGTH).contains(&key.len()) && key.bytes().all(|b| b.is_ascii_alphabetic() || b == b'_')
    };
    let members = doc.children(object).filter(|_| doc.kind(object) == Kind::Object);
    let mut keys = members.map(|member| Some(doc.key(member)).filter(is_name).unwrap_or("?"));
    let mut named: Vec<&str> = keys.by_ref().take(MAX_KEYS_NAMED).collect();
    named.extend(keys.next().map(|_| "..."));
    if named.is_empty() { "it has no keys".into() } else { format!("its keys are {}", named.join(", ")) }
}
