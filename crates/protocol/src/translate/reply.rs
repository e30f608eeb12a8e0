//! Tasks, direct messages and events.

use super::objects::{self, Object};
use super::walk::{write_members, write_object};
use super::writer::{Writer, present};
use crate::dialect::JsonFlavor;
use crate::json::NodeId;
use crate::{ItemKind, Phase, Refusal, Reply, TaskState};

/// Writes the members of a reply's item.
pub(super) fn item(writer: &mut Writer<'_>, reply: &Reply<'_>, with_history: bool) -> Result<(), Refusal> {
    let object = match reply.item.kind {
        ItemKind::Task if with_history => &objects::TASK,
        ItemKind::Task => &objects::TASK_WITHOUT_HISTORY,
        ItemKind::Message => &objects::MESSAGE,
        ItemKind::StatusUpdate => &objects::STATUS_UPDATE,
        ItemKind::ArtifactUpdate => &objects::ARTIFACT_UPDATE,
    };
    write_members(writer, reply.item.node, object)?;
    if reply.item.kind == ItemKind::StatusUpdate {
        finality(writer, reply);
    }
    Ok(())
}

/// 1.0 has no `final`: its stream closes when the task has ended or needs input. It may stay open
/// while the task waits for authorization, and a client that stopped there would miss the result.
fn finality(writer: &mut Writer<'_>, reply: &Reply<'_>) {
    let stated = present(&reply.doc, reply.item.node, "final")
        .filter(|_| writer.from != JsonFlavor::V1 && reply.item.kind == ItemKind::StatusUpdate);
    match stated {
        _ if writer.to == JsonFlavor::V1 => {}
        Some(stated) => writer.copy("final", stated),
        None => {
            let may_go_on =
                reply.phase() == Some(Phase::Running) || reply.state() == Some(TaskState::AuthRequired);
            writer.flag("final", !may_go_on);
        }
    }
}

/// Writes the members of `task` as it was while it worked, with nothing to show yet.
pub(super) fn start(writer: &mut Writer<'_>, task: &Reply<'_>, with_history: bool) -> Result<(), Refusal> {
    let object = if with_history { &objects::STARTED_TASK } else { &objects::STARTED_TASK_WITHOUT_HISTORY };
    write_members(writer, task.item.node, object)?;
    writer.key("status");
    writer.raw(if writer.to.is_proto() {
        r#"{"state":"TASK_STATE_WORKING"}"#
    } else {
        r#"{"state":"working"}"#
    });
    Ok(())
}

/// Writes the members of an update that brings one of the artifacts of `task`, whole.
pub(super) fn artifact(writer: &mut Writer<'_>, task: &Reply<'_>, artifact: NodeId) -> Result<(), Refusal> {
    update_of(writer, task, &objects::ARTIFACT_UPDATE);
    writer.flag("lastChunk", true);
    write_object(writer, "artifact", artifact, &objects::ARTIFACT)
}

/// Writes the members of an update that brings the status of `task`.
pub(super) fn end(writer: &mut Writer<'_>, task: &Reply<'_>) -> Result<(), Refusal> {
    update_of(writer, task, &objects::STATUS_UPDATE);
    finality(writer, task);
    write_object(
        writer,
        "status",
        crate::decode::required(present(&task.doc, task.item.node, "status"), "status")?,
        &objects::STATUS,
    )
}

fn update_of(writer: &mut Writer<'_>, task: &Reply<'_>, update: &Object) {
    update.tag.into_iter().for_each(|tag| writer.tag(tag));
    writer.text("taskId", &task.task().unwrap_or_default());
    // The context may have been withheld since it was read.
    let context = present(&task.doc, task.item.node, "contextId").map(|context| task.doc.text(context));
    writer.text("contextId", &context.unwrap_or_default());
}
