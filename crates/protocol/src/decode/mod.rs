//! Reads protocol objects out of a JSON document, in any dialect's spelling.

mod content;
mod fields;
mod file;
mod file_form;
mod spelling;
mod subject;
mod webhook;
mod wrapper;

use std::time::SystemTime;

pub use content::{Artifact, Content, Message, Part, Parts};
pub(crate) use content::{decode_artifact, decode_message, rewrite_list};
pub(crate) use fields::{Field, Type, field, is_short_id};
pub use file::{InlineFile, is_json_type, is_text_type};
pub(crate) use file::{decode_loosely, hides_tags_in_base64};
pub(crate) use spelling::{decode_state, decode_tag, decode_timestamp, is_proper_timestamp};
pub(crate) use subject::{Subject, attach_webhook, decode_subject};
pub use webhook::{Authentication, WebhookConfig};
pub(crate) use webhook::{Webhook, owned_text};
pub(crate) use wrapper::COMPAT_MARK;

use crate::dialect::JsonFlavor;
use crate::json::{Document, JsonLimits, NodeId};
use crate::{Reason, Refusal, Repairs};

/// The state of one walk over a request or reply.
pub(crate) struct Decoder<'d, 's> {
    pub(crate) doc: &'d mut Document<'s>,
    pub(crate) flavor: JsonFlavor,
    pub(crate) limits: JsonLimits,
    /// Metadata, descriptions and unknown members met so far.
    pub(crate) extras: Vec<NodeId>,
    pub(crate) repairs: Repairs,
    /// Whether anything met so far came with a `kind`.
    pub(crate) has_tags: bool,
}

impl<'d, 's> Decoder<'d, 's> {
    pub(crate) fn new(doc: &'d mut Document<'s>, flavor: JsonFlavor, limits: JsonLimits) -> Self {
        Self { doc, flavor, limits, extras: Vec::new(), repairs: Repairs::default(), has_tags: false }
    }

    /// Reads each item of a list that may be absent.
    pub(crate) fn each<T, C: Default + Extend<T>>(
        &mut self,
        list: Option<NodeId>,
        mut read: impl FnMut(&mut Self, NodeId) -> Result<T, Refusal>,
    ) -> Result<C, Refusal> {
        let mut all = C::default();
        let mut next = list.and_then(|list| self.doc.first(list));
        while let Some(item) = next {
            all.extend([read(self, item)?]);
            next = self.doc.after(item);
        }
        Ok(all)
    }

    /// Refuses a tag that contradicts what the object is.
    #[inline(always)]
    pub(crate) fn expect_tag(&self, tag: Option<NodeId>, expected: &str) -> Result<(), Refusal> {
        match tag {
            Some(tag) if self.doc.text(tag) != expected => {
                Err(malformed(format!("`{}` must be \"{expected}\" here", self.doc.key(tag))))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn is_true(&self, flag: Option<NodeId>) -> bool {
        flag.is_some_and(|flag| self.doc.literal(flag) == "true")
    }
}

#[cold]
pub(crate) fn malformed(cause: impl Into<std::borrow::Cow<'static, str>>) -> Refusal {
    Reason::InvalidParams.because(cause)
}

pub(crate) fn required(node: Option<NodeId>, name: &str) -> Result<NodeId, Refusal> {
    node.ok_or_else(|| malformed(format!("`{name}` is required")))
}

/// Refuses a field that belongs to another dialect, which a lenient peer might still honour.
pub(crate) fn forbid(doc: &Document<'_>, node: Option<NodeId>) -> Result<(), Refusal> {
    match node {
        Some(node) => Err(malformed(format!("`{}` does not belong here in this version", doc.key(node)))),
        None => Ok(()),
    }
}

/// Reads an RFC 3339 time.
pub(crate) fn parse_time(text: &str) -> Option<SystemTime> {
    text.parse::<jiff::Timestamp>().ok()?.try_into().ok()
}
