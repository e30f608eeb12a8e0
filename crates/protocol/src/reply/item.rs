//! Reads a task, a direct message or an event.

use std::collections::HashSet;
use std::mem;

use smallvec::{SmallVec, smallvec};

use super::{Item, ItemKind, Status};
use crate::decode::{Artifact, Decoder, Field, Type, field, forbid, malformed, required};
use crate::dialect::JsonFlavor;
use crate::json::{New, NodeId};
use crate::{Method, Refusal, Repair};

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

impl Decoder<'_, '_> {
    pub(super) fn item(&mut self, result: NodeId, method: Method) -> Result<Item, Refusal> {
        let (kind, node) = self.locate(result, method)?;
        let expected = match kind {
            ItemKind::Task => true,
            ItemKind::Message => method.sends() || method.streams(),
            ItemKind::StatusUpdate | ItemKind::ArtifactUpdate => method.streams(),
        };
        if !expected {
            return Err(malformed(format!("a {} does not answer this method", kind.tag())));
        }
        let mut item =
            if kind == ItemKind::Message { self.direct_message(node)? } else { self.task(node, kind)? };
        let status = item.status.as_ref().map(|status| status.node);
        self.drop_stray_copies((node != result).then_some(result), [Some(NodeId::ROOT), Some(node), status]);
        item.extras = mem::take(&mut self.extras);
        Ok(item)
    }

    fn direct_message(&mut self, node: NodeId) -> Result<Item, Refusal> {
        let message = self.message(node)?;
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

    fn task(&mut self, node: NodeId, kind: ItemKind) -> Result<Item, Refusal> {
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
        ] = self.read(node, "a task or update", &TASK_OR_UPDATE)?;
        self.tag(node, tag, kind.tag())?;
        if let Some(is_final) = is_final.filter(|_| self.flavor == JsonFlavor::V1) {
            self.doc.remove(is_final);
            self.repairs.insert(Repair::Tag);
        }
        let oldest = self.flavor == JsonFlavor::V01;
        let (key, mut task, mut spare_task) =
            if oldest || kind == ItemKind::Task { ("id", id, task_id) } else { ("taskId", task_id, id) };
        if let Some(spare) = spare_task.take_if(|_| task.is_none()) {
            task = Some(self.doc.relocate(spare, node, key));
            self.repairs.insert(Repair::MissingId);
        }
        let (context, spare_context) = if oldest { (session, context_id) } else { (context_id, session) };
        // An id in another version's field would reach the caller unsealed.
        spare_task.into_iter().chain(spare_context).for_each(|spare| self.doc.remove(spare));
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
            forbid(self.doc, artifact_list.or(history))?;
        }
        if kind == ItemKind::ArtifactUpdate {
            forbid(self.doc, status)?;
            let mut artifact = self.artifact(required(chunk, "artifact")?)?;
            if !oldest {
                // A chunk has no position: it could start an artifact, or continue or replace any.
                required(artifact.id, "artifactId")?;
                artifact.append = append.filter(|_| self.is_true(append));
                artifact.last_chunk = self.is_true(last_chunk);
            }
            item.artifacts.push(artifact);
            return Ok(item);
        }
        forbid(self.doc, chunk)?;
        item.status = Some(self.status(required(status, "status")?)?);
        item.artifacts = self.each(artifact_list, Self::artifact)?;
        if !oldest && item.artifacts.iter().any(|artifact| artifact.id.is_none()) {
            self.number_artifacts(&mut item.artifacts);
        }
        if let Some(list) = history {
            item.history = Some((list, self.each(history, Self::message)?));
        }
        Ok(item)
    }

    /// Gives each artifact of a whole task that has no id one from its position.
    #[cold]
    fn number_artifacts(&mut self, artifacts: &mut [Artifact]) {
        let taken: HashSet<String> =
            artifacts.iter().filter_map(|artifact| self.owned(artifact.id)).collect();
        for (position, artifact) in artifacts.iter_mut().enumerate().filter(|(_, it)| it.id.is_none()) {
            let mut id = format!("artifact-{position}");
            while taken.contains(&id) {
                id.push('_');
            }
            artifact.id = Some(self.doc.put(artifact.node, "artifactId", New::Text(&id)));
        }
        self.repairs.insert(Repair::MissingId);
    }

    fn status(&mut self, node: NodeId) -> Result<Status, Refusal> {
        let [state, message, timestamp] = self.read(node, "`status`", &STATUS)?;
        let outer = mem::take(&mut self.extras);
        let message = message.map(|message| self.message(message)).transpose()?;
        let message_extras = mem::replace(&mut self.extras, outer);
        timestamp.into_iter().for_each(|timestamp| self.timestamp(timestamp));
        Ok(Status { state: self.state(state)?, message, node, timestamp, message_extras })
    }
}
