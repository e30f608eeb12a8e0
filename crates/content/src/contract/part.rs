//! One contract, and what it says of one part. A breach is described without quoting the part.

use gate_protocol::json::{Document, NodeId};
use gate_protocol::{Content, JsonLimits, Part, Parts, is_json_type, is_text_type};
use url::Url;

use super::fields::is_media_type;
use super::{Glob, MediaTypes, Schema};
use crate::HostPatterns;

const JSON: &str = "application/json";

/// The conditions on the parts of a message or an artifact.
#[derive(Clone, Debug, Default)]
pub struct Contract {
    /// The schema for data, and for text and files that must be JSON.
    pub schema: Option<Schema>,
    /// Types that pass as they are.
    pub media_types: MediaTypes,
    /// The most bytes that the parts may hold together.
    pub max_size: Option<usize>,
    /// Where linked files may be. If it is empty, only their type is checked.
    pub file_hosts: HostPatterns,
    /// Names of metadata entries and unknown members that stay in a request.
    pub keep: Vec<Glob>,
    /// Whether a breach is only recorded.
    pub observe: bool,
}

impl Contract {
    /// Validates all but JSON text, which [`Self::wants_json`] picks out to be joined first.
    pub(super) fn check(
        &self,
        doc: &Document<'_>,
        parts: &Parts,
        part: &Part,
        limits: JsonLimits,
    ) -> Result<(), String> {
        let declared = part.media_type.map(|media_type| doc.text(media_type));
        match part.content {
            Content::Data(data) => self.check_json(doc, data, "a data part"),
            Content::Text(_) if !self.wants_json(doc, part) || self.takes_json() => Ok(()),
            Content::Text(_) => Err("a text part is not among `media_types`".into()),
            Content::Bytes(bytes) if self.check_file_type(declared.as_deref())? => {
                let file = parts.decode(doc, bytes).map_err(|refusal| refusal.cause)?;
                let json = file.bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&file.bytes);
                let inner =
                    Document::parse(json, limits).map_err(|error| format!("a file is not JSON: {error}"))?;
                self.check_json(&inner, NodeId::ROOT, "a file")
            }
            Content::Bytes(_) => Ok(()),
            Content::Link(link) => {
                self.check_link(&doc.text(link), self.check_file_type(declared.as_deref())?)
            }
        }
    }

    /// Whether this is text that does not pass as prose.
    pub(super) fn wants_json(&self, doc: &Document<'_>, part: &Part) -> bool {
        if !matches!(part.content, Content::Text(_)) || self.media_types.allows_prose() {
            return false;
        }
        // Calling text an image, or JSON, must not be a way round the schema.
        let declared = part.media_type.map(|media_type| doc.text(media_type));
        !declared.is_some_and(|declared| {
            is_text_type(&declared) && self.media_types.allows(&declared) && !self.has_schema_for(&declared)
        })
    }

    pub(super) fn check_json(&self, doc: &Document<'_>, value: NodeId, what: &str) -> Result<(), String> {
        match &self.schema {
            Some(schema) => schema.validate(doc, value).map_err(|breach| format!("{what} {breach}")),
            None if self.takes_json() => Ok(()),
            None => Err(format!("{what} is not among `media_types`")),
        }
    }

    fn takes_json(&self) -> bool {
        self.schema.is_some() || self.media_types.allows(JSON)
    }

    fn has_schema_for(&self, media_type: &str) -> bool {
        self.schema.is_some() && is_json_type(media_type)
    }

    /// Says whether a file of an allowed type must also meet the schema.
    fn check_file_type(&self, declared: Option<&str>) -> Result<bool, String> {
        let declared = declared.unwrap_or("application/octet-stream");
        if !is_media_type(declared) || !self.media_types.allows(declared) {
            return Err("a file's type is not among `media_types`".into());
        }
        Ok(self.has_schema_for(declared))
    }

    fn check_link(&self, link: &str, needs_schema: bool) -> Result<(), String> {
        // Parsers disagree on where the host ends in a URL with a backslash.
        let url = Url::parse(link)
            .ok()
            .filter(|_| !link.contains('\\'))
            .ok_or("a file's link is not a plain URL")?;
        if !self.file_hosts.0.is_empty() {
            return self
                .file_hosts
                .allows(&url)
                .then_some(())
                .ok_or_else(|| "a file's link is not on `file_hosts`".into());
        }
        if needs_schema {
            return Err(
                "linked JSON cannot be checked against the schema, and no `file_hosts` vouches for it".into(),
            );
        }
        // A `data:` URL is an inline file that no check would see.
        if !url.has_host() || url.scheme() == "file" {
            return Err("a file's link names no host".into());
        }
        Ok(())
    }
}

/// The bytes that a part holds, with its file name. A file counts as decoded, and a link as its URL.
pub(super) fn size(doc: &Document<'_>, part: &Part) -> usize {
    let name = part.filename.map_or(0, |name| doc.text(name).len());
    name + match part.content {
        Content::Text(text) | Content::Link(text) => doc.text(text).len(),
        Content::Data(data) => doc.written_size(data),
        Content::Bytes(bytes) => doc.text(bytes).trim_end_matches('=').len() * 3 / 4,
    }
}
