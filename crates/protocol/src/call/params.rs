//! The parameters of each method.

use super::ListQuery;
use super::list::decode_list;
use crate::decode::{
    Decoder, Field, Message, Subject, Type, attach_webhook, decode_message, decode_subject, field, forbid,
    malformed, required,
};
use crate::dialect::JsonFlavor;
use crate::json::NodeId;
use crate::{Method, Refusal};

#[derive(Default)]
pub(super) struct Params {
    pub(super) context: Option<NodeId>,
    pub(super) message: Option<Message>,
    pub(super) list: Option<ListQuery>,
    pub(super) output_modes: [Option<NodeId>; 2],
}

const SEND: [Field; 13] = [
    field("message", Type::Object).or("request"),
    field("configuration", Type::Object),
    field("metadata", Type::Metadata),
    field("tenant", Type::Id),
    field("id", Type::Id),
    field("sessionId", Type::Id),
    field("pushNotification", Type::Object),
    field("historyLength", Type::Integer),
    field("taskId", Type::Any),
    field("contextId", Type::Any),
    field("pushNotificationConfig", Type::Object),
    field("taskPushNotificationConfig", Type::Object),
    field("acceptedOutputModes", Type::Names),
];

const CONFIGURATION: [Field; 7] = [
    field("taskPushNotificationConfig", Type::Object),
    field("pushNotificationConfig", Type::Object),
    field("pushNotification", Type::Object),
    field("acceptedOutputModes", Type::Names),
    field("historyLength", Type::Integer),
    field("returnImmediately", Type::Bool),
    field("blocking", Type::Bool),
];

const EXTENSION: [Field; 3] =
    [field("tenant", Type::Id), field("taskId", Type::Id), field("contextId", Type::Id)];

pub(super) fn decode_params(
    decoder: &mut Decoder<'_, '_>,
    node: NodeId,
    method: Method,
    subject: &mut Subject,
) -> Result<Params, Refusal> {
    match method {
        Method::Send | Method::Stream => decode_send(decoder, node, subject),
        Method::List => {
            let (list, context) = decode_list(decoder, node, subject)?;
            Ok(Params { context, list: Some(list), ..Params::default() })
        }
        Method::ExtendedCard | Method::Extension => {
            let [tenant, task, context] = decoder.read(node, "the parameters", &EXTENSION)?;
            subject.tenant = tenant;
            subject.note_task(decoder.doc, task)?;
            Ok(Params { context, ..Params::default() })
        }
        Method::Get
        | Method::Cancel
        | Method::Subscribe
        | Method::PushCreate
        | Method::PushGet
        | Method::PushList
        | Method::PushDelete => {
            decode_subject(decoder, node, method, subject)?;
            subject.task.as_ref().ok_or_else(|| malformed("a task id is required"))?;
            // Agents read a delete without one as a delete of them all, or of a default.
            if method == Method::PushDelete && subject.config.is_none() {
                return Err(malformed("the id of the webhook to delete is required"));
            }
            Ok(Params::default())
        }
    }
}

fn decode_send(
    decoder: &mut Decoder<'_, '_>,
    node: NodeId,
    subject: &mut Subject,
) -> Result<Params, Refusal> {
    let [
        message,
        configuration,
        _,
        tenant,
        id,
        session,
        oldest_webhook,
        _,
        task,
        context,
        webhook,
        task_webhook,
        oldest_modes,
    ] = decoder.read(node, "the parameters", &SEND)?;
    subject.tenant = tenant;
    // No version has these here, but a hand-written agent might obey them.
    task.into_iter().chain(context).for_each(|misplaced| decoder.doc.remove(misplaced));
    forbid(decoder.doc, webhook.or(task_webhook))?;
    let message = decode_message(decoder, required(message, "message")?)?;
    let [current, kinds, old_proto, modes, ..] = match configuration {
        Some(configuration) => decoder.read(configuration, "`configuration`", &CONFIGURATION)?,
        None => Default::default(),
    };
    let context = if decoder.flavor == JsonFlavor::V01 {
        forbid(decoder.doc, message.task.or(message.context))?;
        subject.note_task(decoder.doc, Some(required(id, "id")?))?;
        session
    } else {
        // Clients ported from 0.1 still send these, and an agent ported from it might obey them.
        id.into_iter().chain(session).for_each(|leftover| decoder.doc.remove(leftover));
        subject.note_task(decoder.doc, message.task)?;
        message.context
    };
    let continues = subject.task.is_some();
    let webhooks = [
        (JsonFlavor::V1, current),
        (JsonFlavor::V03JsonRpc, kinds),
        (JsonFlavor::V03Proto, old_proto),
        (JsonFlavor::V01, oldest_webhook),
    ];
    for (flavor, webhook) in webhooks {
        match webhook {
            Some(empty) if decoder.doc.first(empty).is_none() => decoder.doc.remove(empty),
            Some(webhook) if flavor == decoder.flavor => attach_webhook(decoder, webhook, subject)?,
            foreign => forbid(decoder.doc, foreign)?,
        }
    }
    if subject.task.is_some() && !continues {
        return Err(malformed("the webhook names a task that the message does not"));
    }
    Ok(Params { context, message: Some(message), list: None, output_modes: [modes, oldest_modes] })
}
