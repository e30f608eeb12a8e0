//! In 0.3 a data part must be an object. The Python, JavaScript and Go SDKs send any other value as
//! `{"value": …}`, mark that in the part's metadata, and unwrap whatever arrives with the mark.

use gate_sanitize::is_hidden;

use super::malformed;
use crate::Refusal;
use crate::json::{Document, Kind, NodeId};

pub(crate) const COMPAT_MARK: &str = "data_part_compat";

/// A data part that an SDK will unwrap.
pub(super) struct Wrapped {
    /// The entry of its metadata that says so.
    pub(super) mark: NodeId,
    pub(super) value: NodeId,
}

impl Wrapped {
    /// Refuses a part that some SDKs would unwrap and others not, or that would lose members.
    pub(super) fn find(doc: &Document<'_>, data: NodeId, metadata: NodeId) -> Result<Option<Self>, Refusal> {
        // Cleaning comes later, and could turn another key into the mark.
        let could_be_mark = |entry: &NodeId| {
            doc.key(*entry).chars().filter(|c| c.is_ascii_graphic() || !is_hidden(*c)).eq(COMPAT_MARK.chars())
        };
        let mut found = None;
        for mark in doc.children(metadata).filter(could_be_mark) {
            // Python takes 1 or "no" for true, and the others do not.
            if doc.key(mark) != COMPAT_MARK || !matches!(doc.kind(mark), Kind::Bool | Kind::Null) {
                return Err(malformed(format!("`{COMPAT_MARK}` must be spelt so, and be true or false")));
            }
            found = Some(mark).filter(|mark| doc.literal(*mark) == "true");
        }
        let Some(mark) = found else { return Ok(None) };
        let mut members = doc.children(data);
        match (members.next(), members.next()) {
            (Some(value), None) if doc.key(value) == "value" => Ok(Some(Self { mark, value })),
            _ => Err(malformed(format!(
                "data that is marked `{COMPAT_MARK}` must have `value` as its only member"
            ))),
        }
    }
}
