//! Removes hidden characters from every string and key of a document.

use gate_sanitize::{Cleaner, Profile, Rejected, is_plain_json};

use super::{CLEANED, CUT, Document, JsonLimits, Kind, New, NodeId, TEXT_ADDED};
use crate::{Reason, Refusal};

/// Parses `bytes` strictly and returns them with every string and key cleaned.
pub fn clean_document(bytes: &[u8], cleaner: &mut Cleaner, limits: JsonLimits) -> Result<String, Refusal> {
    let mut document = Document::parse(bytes, limits)?;
    clean(&mut document, cleaner)?;
    Ok(document.to_json(NodeId::ROOT))
}

impl From<Rejected> for Refusal {
    fn from(rejected: Rejected) -> Self {
        Reason::HiddenText.because(rejected.to_string())
    }
}

/// Cleans every string and key, and says whether any changed.
pub fn clean(doc: &mut Document<'_>, cleaner: &mut Cleaner) -> Result<bool, Refusal> {
    Ok(!is_plain(doc, cleaner) && clean_value(doc, NodeId::ROOT, cleaner)?)
}

/// Whether one pass over the source shows that no string in it can hide anything.
fn is_plain(doc: &Document<'_>, cleaner: &Cleaner) -> bool {
    doc.plain && (cleaner.profile() != Profile::Strict || is_plain_json(doc.source, Profile::Strict))
}

fn clean_value(doc: &mut Document<'_>, id: NodeId, cleaner: &mut Cleaner) -> Result<bool, Refusal> {
    match doc.kind(id) {
        Kind::Text => clean_text(doc, id, cleaner),
        Kind::List | Kind::Object => clean_children(doc, id, cleaner),
        Kind::Null | Kind::Bool | Kind::Number => Ok(false),
    }
}

fn clean_text(doc: &mut Document<'_>, id: NodeId, cleaner: &mut Cleaner) -> Result<bool, Refusal> {
    let flags = doc.node(id).flags;
    if flags & CUT != 0 {
        return Err(Rejected::LoneSurrogate.into());
    }
    if flags & CLEANED != 0 || (flags & TEXT_ADDED == 0 && is_plain_json(doc.literal(id), cleaner.profile()))
    {
        return Ok(false);
    }
    let Some(cleaned) = cleaner.clean(&doc.text(id))? else { return Ok(false) };
    doc.set(id, New::Text(&cleaned));
    Ok(true)
}

fn clean_children(doc: &mut Document<'_>, id: NodeId, cleaner: &mut Cleaner) -> Result<bool, Refusal> {
    let (mut changed, mut renamed) = (false, false);
    let mut next = doc.first(id);
    while let Some(child) = next {
        if let Some(key) = cleaner.clean(doc.key(child))? {
            doc.rename(child, &key);
            renamed = true;
        }
        changed |= clean_value(doc, child, cleaner)?;
        next = doc.after(child);
    }
    if renamed && doc.has_duplicate_keys(id) {
        return Err(Reason::HiddenText.because("two keys are the same once hidden characters are removed"));
    }
    Ok(changed || renamed)
}
