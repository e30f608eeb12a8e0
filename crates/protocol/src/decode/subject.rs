//! The task, and perhaps the webhook, that a request or a push reply is about.
//!
//! An id can stand in a path, a field and a resource name at once, and servers differ on which one
//! wins. So all of them must agree, and all are rewritten together.

use smallvec::SmallVec;

use super::webhook::decode_webhook;
use super::{Decoder, Field, Type, Webhook, field, forbid, malformed, required};
use crate::dialect::JsonFlavor;
use crate::json::{Document, New, NodeId};
use crate::{Method, Refusal};

#[derive(Debug, Default)]
pub(crate) struct Subject {
    pub(crate) task: Option<String>,
    pub(crate) config: Option<String>,
    pub(crate) webhook: Option<Webhook>,
    pub(crate) tenant: Option<NodeId>,
    places: SmallVec<[(NodeId, IdField); 2]>,
}

#[derive(Clone, Copy, Debug)]
enum IdField {
    Task,
    Config,
    /// `tasks/ID`, or `tasks/ID/pushNotificationConfigs/ID`.
    Name,
}

const ABOUT_TASK: [Field; 13] = [
    field("id", Type::Id),
    field("taskId", Type::Id),
    field("tenant", Type::Id),
    field("name", Type::Exact),
    field("parent", Type::Exact),
    field("pushNotificationConfigId", Type::Id),
    field("configId", Type::Id),
    field("pushNotificationConfig", Type::Object),
    field("config", Type::Object),
    field("historyLength", Type::Integer),
    field("pageSize", Type::Integer),
    field("pageToken", Type::Id),
    field("metadata", Type::Metadata),
];

/// Reads an object that names a task: the parameters of `method`, or a config in its reply.
pub(crate) fn decode_subject(
    decoder: &mut Decoder<'_, '_>,
    node: NodeId,
    method: Method,
    subject: &mut Subject,
) -> Result<(), Refusal> {
    if (decoder.flavor, method) == (JsonFlavor::V1, Method::PushCreate) {
        attach_webhook(decoder, node, subject)?;
        subject.tenant = subject.webhook.as_ref().and_then(|webhook| webhook.tenant);
        return Ok(());
    }
    let [id, task, tenant, name, parent, old_config, config_id, webhook, wrapper, ..] =
        decoder.read(node, "the parameters", &ABOUT_TASK)?;
    subject.tenant = subject.tenant.or(tenant);
    let id_names_config =
        decoder.flavor == JsonFlavor::V1 && matches!(method, Method::PushGet | Method::PushDelete);
    subject.note(decoder.doc, id, if id_names_config { IdField::Config } else { IdField::Task })?;
    subject.note(decoder.doc, task, IdField::Task)?;
    subject.note(decoder.doc, old_config, IdField::Config)?;
    subject.note(decoder.doc, config_id, IdField::Config)?;
    if decoder.flavor == JsonFlavor::V03Proto {
        subject.note(decoder.doc, name, IdField::Name)?;
        subject.note(decoder.doc, parent, IdField::Name)?;
    }
    match (method, wrapper) {
        (Method::PushCreate, Some(wrapper)) if decoder.flavor == JsonFlavor::V03Proto => {
            forbid(decoder.doc, webhook)?;
            decode_subject(decoder, wrapper, method, subject)
        }
        (Method::PushCreate, None) => {
            attach_webhook(decoder, required(webhook, "pushNotificationConfig")?, subject)
        }
        _ => forbid(decoder.doc, webhook.or(wrapper)),
    }
}

pub(crate) fn attach_webhook(
    decoder: &mut Decoder<'_, '_>,
    node: NodeId,
    subject: &mut Subject,
) -> Result<(), Refusal> {
    let webhook = decode_webhook(decoder, node)?;
    subject.note(decoder.doc, webhook.task, IdField::Task)?;
    subject.note(decoder.doc, webhook.id, IdField::Config)?;
    subject.webhook = Some(webhook);
    Ok(())
}

impl Subject {
    pub(crate) fn new(task: Option<String>, config: Option<String>) -> Self {
        Self { task, config, ..Self::default() }
    }

    pub(crate) fn note_task(&mut self, doc: &Document<'_>, node: Option<NodeId>) -> Result<(), Refusal> {
        self.note(doc, node, IdField::Task)
    }

    fn note(&mut self, doc: &Document<'_>, node: Option<NodeId>, place: IdField) -> Result<(), Refusal> {
        let Some(node) = node else { return Ok(()) };
        let text = doc.text(node);
        let (task, config) = match place {
            IdField::Task => (Some(&*text), None),
            IdField::Config => (None, Some(&*text)),
            IdField::Name => parse_name(&text).map(|(task, config)| (Some(task), config))?,
        };
        for (known, seen) in [(&mut self.task, task), (&mut self.config, config)] {
            if seen.is_some_and(|seen| known.get_or_insert_with(|| seen.to_owned()) != seen) {
                return Err(malformed("an id is given twice, with two values"));
            }
        }
        self.places.push((node, place));
        Ok(())
    }

    /// Rewrites the task id. A config id equal to it follows: that is the Python SDK's default.
    pub(crate) fn set_task(&mut self, doc: &mut Document<'_>, task: &str) {
        let Some(old) = self.task.replace(task.to_owned()) else { return };
        let follows = self.config.as_ref() == Some(&old);
        if follows {
            self.config = Some(task.to_owned());
        }
        for &(node, place) in &self.places {
            match place {
                IdField::Task => doc.set(node, New::Text(task)),
                IdField::Config if follows => doc.set(node, New::Text(task)),
                IdField::Config => {}
                IdField::Name => {
                    let name = doc.text(node).into_owned();
                    let is_id = |at: usize, segment: &str| segment == old && (at == 1 || at == 3);
                    let segments =
                        name.split('/').enumerate().map(|(at, s)| if is_id(at, s) { task } else { s });
                    doc.set(node, New::Text(&segments.collect::<Vec<_>>().join("/")));
                }
            }
        }
    }
}

/// Splits a resource name of the 0.3 proto. The whole name must match, since SDKs match a prefix.
fn parse_name(name: &str) -> Result<(&str, Option<&str>), Refusal> {
    match *name.splitn(5, '/').collect::<Vec<_>>() {
        ["tasks", task] | ["tasks", task, "pushNotificationConfigs"] if !task.is_empty() => Ok((task, None)),
        ["tasks", task, "pushNotificationConfigs", config] if !task.is_empty() => {
            // The Python SDK writes "None" for a config that has no id.
            Ok((task, Some(config).filter(|config| !matches!(*config, "" | "None"))))
        }
        _ => Err(malformed("a resource name must be tasks/ID or tasks/ID/pushNotificationConfigs/ID")),
    }
}
