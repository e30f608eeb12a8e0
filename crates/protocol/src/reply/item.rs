//! Reads a task, a direct message or an event.

use std::mem;

use smallvec::{SmallVec, smallvec};

use super::{Item, ItemKind, Status};
use crate::decode::{Artifact, Decoder, Field, Type, field, forbid, malformed, required};
use crate::dialect::JsonFlavor;
use crate::json::{Kind, New, NodeId};
use crate::{Method, Refusal, TaskState};

const WRAPPER: [Field; 4] = [
    field("statusUpdate", Type::Object),
    field("artifactUpdate", Type::Object),
    field("task", Type::Object),
    field("message", Type::Object).or("msg"),
];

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

impl ItemKind {
    pub(crate) fn tag(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::Message => "message",
            Self::StatusUpdate => "status-update",
            Self::ArtifactUpdate => "artifact-update",
        }
    }
}

impl Decoder<'_, '_> {
    pub(super) fn item(&mut self, result: NodeId, method: Method) -> Result<Item, Refusal> {
        let (kind, node) = match self.flavor.is_proto() {
            true if matches!(method, Method::Get | Method::Cancel) => (ItemKind::Task, result),
            true => self.unwrap(result)?,
            false => (self.recognise(result, method)?, result),
        };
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
        item.extras = mem::take(&mut self.extras);
        Ok(item)
    }

    fn unwrap(&mut self, wrapper: NodeId) -> Result<(ItemKind, NodeId), Refusal> {
        match self.read(wrapper, "a result", &WRAPPER)? {
            [Some(node), None, None, None] => Ok((ItemKind::StatusUpdate, node)),
            [None, Some(node), None, None] => Ok((ItemKind::ArtifactUpdate, node)),
            [None, None, Some(node), None] => Ok((ItemKind::Task, node)),
            [None, None, None, Some(node)] => Ok((ItemKind::Message, node)),
            _ => Err(malformed("a result must hold exactly one of a task, a message and an update")),
        }
    }

    fn recognise(&mut self, node: NodeId, method: Method) -> Result<ItemKind, Refusal> {
        if self.doc.kind(node) != Kind::Object {
            return Err(malformed("a result must be an object"));
        }
        let has = |key| self.doc.member(node, key).filter(|member| self.doc.kind(*member) != Kind::Null);
        if let Some(tag) = has("kind") {
            let all = [ItemKind::StatusUpdate, ItemKind::ArtifactUpdate, ItemKind::Task, ItemKind::Message];
            let tag = self.doc.text(tag);
            return all
                .into_iter()
                .find(|kind| kind.tag() == tag)
                .ok_or_else(|| malformed("`kind` is unknown"));
        }
        let is_snapshot = match self.flavor {
            JsonFlavor::V01 => !method.streams() || has("artifacts").or(has("history")).is_some(),
            JsonFlavor::V1 | JsonFlavor::V03JsonRpc | JsonFlavor::V03Proto => has("id").is_some(),
        };
        let kind = match (has("artifact"), has("status")) {
            (Some(_), _) => ItemKind::ArtifactUpdate,
            (None, Some(_)) if is_snapshot => ItemKind::Task,
            (None, Some(_)) => ItemKind::StatusUpdate,
            (None, None) if has("parts").is_some() && self.flavor == JsonFlavor::V03JsonRpc => {
                ItemKind::Message
            }
            (None, None) => return Err(malformed("`status` is required")),
        };
        if self.flavor == JsonFlavor::V03JsonRpc {
            // Without the tag each client would make its own guess.
            self.doc.put(node, "kind", New::Text(kind.tag()));
        }
        Ok(kind)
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
            _,
            append,
            last_chunk,
            _,
            session,
        ] = self.read(node, "a task or update", &TASK_OR_UPDATE)?;
        self.expect_tag(tag, kind.tag())?;
        let oldest = self.flavor == JsonFlavor::V01;
        let (task, spare_task) = if oldest || kind == ItemKind::Task { (id, task_id) } else { (task_id, id) };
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
            task: Some(required(task, "the task's id")?),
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
                artifact.append = append.filter(|_| self.is_true(append));
                artifact.last_chunk = self.is_true(last_chunk);
            }
            item.artifacts.push(artifact);
            return Ok(item);
        }
        forbid(self.doc, chunk)?;
        item.status = Some(self.status(required(status, "status")?)?);
        item.artifacts = self.each(artifact_list, Self::artifact)?;
        if let Some(list) = history {
            item.history = Some((list, self.each(history, Self::message)?));
        }
        Ok(item)
    }

    fn status(&mut self, node: NodeId) -> Result<Status, Refusal> {
        let [state, message, timestamp] = self.read(node, "`status`", &STATUS)?;
        let outer = mem::take(&mut self.extras);
        let message = message.map(|message| self.message(message)).transpose()?;
        let message_extras = mem::replace(&mut self.extras, outer);
        Ok(Status { state: self.state(state)?, message, timestamp, message_extras })
    }

    pub(crate) fn state(&self, node: Option<NodeId>) -> Result<TaskState, Refusal> {
        let Some(node) = node else { return Ok(TaskState::Unknown) };
        TaskState::parse(&self.doc.text(node), self.flavor)
            .ok_or_else(|| malformed("the task state is unknown"))
    }
}
