//! Webhook configs, whose ids stand in a different place in each flavor.

use super::objects::WEBHOOK;
use super::walk::write_members;
use super::writer::{self, Direction, LeftOut, Writer, present};
use crate::decode::{Subject, malformed};
use crate::dialect::JsonFlavor;
use crate::json::{JsonLimits, NodeId};
use crate::{Answer, Dialect, Method, Reason, Refusal, ReplyFormat};

/// The name that 0.3's proto gives a task, or one of its webhooks.
pub(super) fn resource_name(task: &str, config: Option<&str>) -> Result<String, Refusal> {
    // SDKs match a prefix of the name, and would find another task in it.
    if task.contains('/') || config.is_some_and(|config| config.contains('/')) {
        return Err(Reason::InvalidParams.because("an id may not hold / in A2A 0.3 over HTTP+JSON or gRPC"));
    }
    Ok(match config {
        Some(config) => format!("tasks/{task}/pushNotificationConfigs/{config}"),
        None => format!("tasks/{task}"),
    })
}

/// Writes the parameters that name a task's webhooks, or one of them.
pub(super) fn address(writer: &mut Writer<'_>, task: &str, config: Option<&str>) -> Result<(), Refusal> {
    let (task_key, config_key) = match writer.to {
        JsonFlavor::V1 => ("taskId", "id"),
        JsonFlavor::V03JsonRpc | JsonFlavor::V01 => ("id", "pushNotificationConfigId"),
        JsonFlavor::V03Proto => {
            writer.text(if config.is_some() { "name" } else { "parent" }, &resource_name(task, config)?);
            return Ok(());
        }
    };
    writer.text(task_key, task);
    config.into_iter().for_each(|config| writer.text(config_key, config));
    Ok(())
}

/// Writes the parameters that create a webhook.
pub(super) fn create(writer: &mut Writer<'_>, task: &str, subject: &Subject) -> Result<(), Refusal> {
    if writer.to != JsonFlavor::V03Proto {
        return config(writer, task, subject);
    }
    address(writer, task, None)?;
    subject.config.iter().for_each(|id| writer.text("configId", id));
    writer.key("config");
    writer.raw("{");
    config(writer, task, subject).map(|()| writer.raw("}"))
}

/// Writes the members of a webhook together with its task.
fn config(writer: &mut Writer<'_>, task: &str, subject: &Subject) -> Result<(), Refusal> {
    let webhook = subject.webhook.as_ref().ok_or_else(|| malformed("a webhook is required"))?;
    let (id, is_nested) = (subject.config.as_deref(), writer.to != JsonFlavor::V1);
    match writer.to {
        JsonFlavor::V03Proto => writer.text("name", &resource_name(task, id.or(Some(task)))?),
        _ => writer.text("taskId", task),
    }
    if is_nested {
        writer.key("pushNotificationConfig");
        writer.raw("{");
    }
    id.into_iter().for_each(|id| writer.text("id", id));
    write_members(writer, webhook.node, &WEBHOOK)?;
    if is_nested {
        writer.raw("}");
    }
    Ok(())
}

/// The result of an agent's answer about the webhooks of `task`, in the dialect `to`.
pub(super) fn answer(
    json: &[u8],
    task: &str,
    from: &ReplyFormat,
    to: Dialect,
    limits: JsonLimits,
    left_out: &mut LeftOut,
) -> Result<Vec<u8>, Refusal> {
    let Answer::Result(envelope) = Answer::parse(from, json, limits)? else {
        return Err(malformed("an error is no webhook"));
    };
    let reply = envelope.into_webhooks()?;
    let (doc, is_list) = (&reply.doc, from.method == Some(Method::PushList));
    let mut out = writer::buffer(doc);
    let mut writer = Writer::new(doc, (from.dialect, to), Direction::Reply, &mut out, left_out)?;
    let is_proto = writer.to.is_proto();
    if is_list {
        writer.raw(if is_proto { r#"{"configs":["# } else { "[" });
    }
    for (_, subject) in &reply.entries {
        writer.separate();
        writer.raw("{");
        config(&mut writer, task, subject)?;
        writer.raw("}");
    }
    if is_list {
        writer.raw("]");
        let result =
            if from.has_envelope() { doc.member(NodeId::ROOT, "result") } else { Some(NodeId::ROOT) };
        let token = result.and_then(|result| present(doc, result, "nextPageToken"));
        match token.filter(|token| !doc.literal(*token).is_empty()) {
            Some(token) if is_proto => writer.copy("nextPageToken", token),
            Some(_) => writer.left_out.note("result", "nextPageToken"),
            None => {}
        }
        writer.raw(if is_proto { "}" } else { "" });
    }
    Ok(out)
}
