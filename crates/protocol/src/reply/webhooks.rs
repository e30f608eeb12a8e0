//! The webhook configs that an agent reads back.

use gate_sanitize::Cleaner;

use super::MappedId;
use crate::decode::{Decoder, Subject, Type, WebhookConfig, decode_subject, field};
use crate::json::{Document, Kind, NodeId, clean};
use crate::{Method, Reason, Refusal};

/// The answer to creating, getting or listing webhooks.
#[derive(Debug)]
pub struct WebhookReply<'s> {
    pub(crate) doc: Document<'s>,
    pub(crate) entries: Vec<(NodeId, Subject)>,
    /// The entries are a list's, and not the whole result.
    pub(super) listed: bool,
}

pub(super) fn decode_webhooks(
    decoder: &mut Decoder<'_, '_>,
    result: NodeId,
    listed: bool,
) -> Result<Vec<(NodeId, Subject)>, Refusal> {
    let entry = |decoder: &mut Decoder<'_, '_>, node| {
        let mut subject = Subject::default();
        decode_subject(decoder, node, Method::PushCreate, &mut subject).map(|()| (node, subject))
    };
    let entries = match (listed, decoder.doc.kind(result)) {
        (false, _) => vec![entry(decoder, result)?],
        (true, Kind::List) => decoder.each(Some(result), entry)?,
        (true, _) => {
            let fields = [field("configs", Type::List), field("nextPageToken", Type::Exact)];
            let [configs, _] = decoder.read(result, "a list of webhooks", &fields)?;
            decoder.each(configs, entry)?
        }
    };
    // An unknown member could repeat the relay's secret, and a tenant is the agent's own affair.
    let tenants = entries.iter().filter_map(|(_, subject)| subject.tenant);
    decoder.extras.drain(..).chain(tenants).for_each(|extra| decoder.doc.remove(extra));
    Ok(entries)
}

impl WebhookReply<'_> {
    /// The URL and id of each config, as the agent has them.
    pub fn configs(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.entries.iter().map(|(_, subject)| {
            (
                subject.webhook.as_ref().map_or("", |webhook| webhook.config.url.as_str()),
                subject.config.as_deref(),
            )
        })
    }

    /// Writes the answer with the callers' own configs, one for each of [`Self::configs`], in place
    /// of the relay's. A list leaves out an entry that has none.
    pub fn restore(
        mut self,
        task: &MappedId,
        configs: &[Option<WebhookConfig>],
        cleaner: &mut Cleaner,
    ) -> Result<Vec<u8>, Refusal> {
        clean(&mut self.doc, cleaner).map_err(Refusal::of_reply)?;
        for (index, (node, subject)) in self.entries.iter_mut().enumerate() {
            if subject.task.get_or_insert_with(|| task.upstream.clone()) != &task.upstream {
                return Err(
                    Reason::InvalidReply.because("a webhook belongs to another task than the one asked for")
                );
            }
            subject.set_task(&mut self.doc, &task.public);
            match (&subject.webhook, configs.get(index)) {
                (Some(webhook), Some(Some(config))) => webhook.replace(&mut self.doc, config),
                _ if self.listed => self.doc.remove(*node),
                _ => return Err(Reason::TaskNotFound.because("no such webhook")),
            }
        }
        Ok(self.doc.to_bytes(NodeId::ROOT))
    }
}
