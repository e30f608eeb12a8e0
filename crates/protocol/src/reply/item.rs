//! Reads a task, a direct message or an event.

use std::collections::HashSet;
use std::mem;

use smallvec::{SmallVec, smallvec};

use super::shape::{drop_stray_copies, locate_item};
use super::{Item, Status};
use crate::decode::{
    Artifact, Decoder, Field, Type, decode_artifact, decode_message, decode_state, decode_tag,
    decode_timestamp, field, forbid, malformed, owned_text, required,
};
use crate::dialect::JsonFlavor;
use crate::json::{New, NodeId};
use crate::{ItemKind, Method, Refusal, Repair};

/// The fields of a task and of both updates. Some clients tell the three apart by their fields, so
/// each is refused if it has another's.
const TASK_OR_UPDATE: [Field; 13] = [
    field("id", Type::Id),
    field("taskId", Type::Id),
    field("contextId", Type::Id),
    field("status", Type::Object),
    field("artifacts", Type::List),
    field("artifact", Type::Object),
    field("history", Type::List),
    field("kind", Type::Text),
    field("final", Type::Bool),
    field("append", Type::Bool),
    field("lastChunk", Type::Bool),
    field("metadata", Type::Metadata),
    field("sessionId", Type::Id),
];

const STATUS: [Field; 3] =
    [field("state", Type::Enum), field("message", Type::Object).or("update"), field("timestamp", Type::Id)];

pub(super) fn decode_item(
    decoder: &mut Decoder<'_, '_>,
    result: NodeId,
    method: Method,
) -> Result<Item, Refusal> {
    let (kind, node) = locate_item(decoder, result, method)?;
    let expected = match kind {
        ItemKind::Task => true,
        ItemKind::Message => method.sends() || method.streams(),
        ItemKind::StatusUpdate | ItemKind::ArtifactUpdate => method.streams(),
    };
    if !expected {
        return Err(malformed(format!("a {} does not answer this method", kind.tag())));
    }
    let mut item = if kind == ItemKind::Message {
        decode_direct_message(decoder, node)?
    } else {
        decode_task(decoder, node, kind)?
    };
    let status = item.status.as_ref().map(|status| status.node);
    drop_stray_copies(decoder, (node != result).then_some(result), [Some(NodeId::ROOT), Some(node), status]);
    item.extras = mem::take(&mut decoder.extras);
    Ok(item)
}

fn decode_direct_message(decoder: &mut Decoder<'_, '_>, node: NodeId) -> Result<Item, Refusal> {
    let message = decode_message(decoder, node)?;
    let artifact =
        Artifact { node, id: None, name: None, parts: message.parts, append: None, last_chunk: true };
    Ok(Item {
        kind: ItemKind::Message,
        status: None,
        artifacts: smallvec![artifact],
        artifacts_hidden: false,
        artifact_list: None,
        node,
        task: message.task,
        context: message.context,
        references: message.references,
        history: None,
        extras: Vec::new(),
    })
}

fn decode_task(decoder: &mut Decoder<'_, '_>, node: NodeId, kind: ItemKind) -> Result<Item, Refusal> {
    let [
        id,
        task_id,
        context_id,
        status,
        artifact_list,
        chunk,
        history,
        tag,
        is_final,
        append,
        last_chunk,
        _,
        session,
    ] = decoder.read(node, "a task or update", &TASK_OR_UPDATE)?;
    decode_tag(decoder, node, tag, kind.tag())?;
    if let Some(is_final) = is_final.filter(|_| decoder.flavor == JsonFlavor::V1) {
        decoder.doc.remove(is_final);
        decoder.repairs.insert(Repair::Tag);
    }
    let oldest = decoder.flavor == JsonFlavor::V01;
    let (key, mut task, mut spare_task) =
        if oldest || kind == ItemKind::Task { ("id", id, task_id) } else { ("taskId", task_id, id) };
    if let Some(spare) = spare_task.take_if(|_| task.is_none()) {
        task = Some(decoder.doc.relocate(spare, node, key));
        decoder.repairs.insert(Repair::MissingId);
    }
    let (context, spare_context) = if oldest { (session, context_id) } else { (context_id, session) };
    // An id in another version's field would reach the caller unsealed.
    spare_task.into_iter().chain(spare_context).for_each(|spare| decoder.doc.remove(spare));
    let mut item = Item {
        kind,
        status: None,
        artifacts: SmallVec::new(),
        artifacts_hidden: false,
        artifact_list,
        node,
        task: Some(required(task, key)?),
        context,
        references: None,
        history: None,
        extras: Vec::new(),
    };
    if kind != ItemKind::Task {
        forbid(decoder.doc, artifact_list.or(history))?;
    }
    if kind == ItemKind::ArtifactUpdate {
        forbid(decoder.doc, status)?;
        let mut artifact = decode_artifact(decoder, required(chunk, "artifact")?)?;
        if !oldest {
            // A chunk has no position: it could start an artifact, or continue or replace any.
            required(artifact.id, "artifactId")?;
            artifact.append = append.filter(|_| decoder.is_true(append));
            artifact.last_chunk = decoder.is_true(last_chunk);
        }
        item.artifacts.push(artifact);
        return Ok(item);
    }
    forbid(decoder.doc, chunk)?;
    item.status = Some(decode_status(decoder, required(status, "status")?)?);
    item.artifacts = decoder.each(artifact_list, decode_artifact)?;
    if !oldest && item.artifacts.iter().any(|artifact| artifact.id.is_none()) {
        number_artifacts(decoder, &mut item.artifacts);
    }
    if let Some(list) = history {
        item.history = Some((list, decoder.each(history, decode_message)?));
    }
    Ok(item)
}

/// Gives each artifact of a whole task that has no id one from its position.
#[cold]
fn number_artifacts(decoder: &mut Decoder<'_, '_>, artifacts: &mut [Artifact]) {
    let taken: HashSet<String> =
        artifacts.iter().filter_map(|artifact| owned_text(decoder, artifact.id)).collect();
    for (position, artifact) in artifacts.iter_mut().enumerate().filter(|(_, it)| it.id.is_none()) {
        let mut id = format!("artifact-{position}");
        while taken.contains(&id) {
            id.push('_');
        }
        artifact.id = Some(decoder.doc.put(artifact.node, "artifactId", New::Text(&id)));
    }
    decoder.repairs.insert(Repair::MissingId);
}

fn decode_status(decoder: &mut Decoder<'_, '_>, node: NodeId) -> Result<Status, Refusal> {
    let [state, message, timestamp] = decoder.read(node, "`status`", &STATUS)?;
    let outer = mem::take(&mut decoder.extras);
    let message = message.map(|message| decode_message(decoder, message)).transpose()?;
    let message_extras = mem::replace(&mut decoder.extras, outer);
    timestamp.into_iter().for_each(|timestamp| decode_timestamp(decoder, timestamp));
    Ok(Status { state: decode_state(decoder, state)?, message, node, timestamp, message_extras })
}
