//! Removes hidden characters from every string and key of a document.

use gate_sanitize::{Cleaner, Profile, Rejected, is_plain_json};

use super::{CLEANED, CUT, Document, JsonLimits, Kind, New, NodeId, TEXT_ADDED};
use crate::{Reason, Refusal};

/// Parses `bytes` strictly and returns them with every string and key cleaned.
pub fn clean_document(bytes: &[u8], cleaner: &mut Cleaner, limits: JsonLimits) -> Result<String, Refusal> {
    let mut document = Document::parse(bytes, limits)?;
    document.clean(cleaner)?;
    Ok(document.to_json(NodeId::ROOT))
}

impl From<Rejected> for Refusal {
    fn from(rejected: Rejected) -> Self {
        Reason::HiddenText.because(rejected.to_string())
    }
}

impl Document<'_> {
    /// Cleans every string and key, and says whether any changed.
    pub fn clean(&mut self, cleaner: &mut Cleaner) -> Result<bool, Refusal> {
        Ok(!self.is_plain(cleaner) && self.clean_value(NodeId::ROOT, cleaner)?)
    }

    /// Whether one pass over the source shows that no string in it can hide anything.
    pub fn is_plain(&self, cleaner: &Cleaner) -> bool {
        self.plain && (cleaner.profile() != Profile::Strict || is_plain_json(self.source, Profile::Strict))
    }

    /// Notes that a string was cleaned with its neighbours, so that [`Self::clean`] leaves it alone.
    pub fn mark_cleaned(&mut self, id: NodeId) {
        if let Some(node) = self.nodes.get_mut(id.index()) {
            node.flags |= CLEANED;
        }
    }

    pub(crate) fn clean_value(&mut self, id: NodeId, cleaner: &mut Cleaner) -> Result<bool, Refusal> {
        match self.kind(id) {
            Kind::Text => self.clean_text(id, cleaner),
            Kind::List | Kind::Object => self.clean_children(id, cleaner),
            Kind::Null | Kind::Bool | Kind::Number => Ok(false),
        }
    }

    fn clean_text(&mut self, id: NodeId, cleaner: &mut Cleaner) -> Result<bool, Refusal> {
        let flags = self.node(id).flags;
        if flags & CUT != 0 {
            return Err(Rejected::LoneSurrogate.into());
        }
        if flags & CLEANED != 0
            || (flags & TEXT_ADDED == 0 && is_plain_json(self.literal(id), cleaner.profile()))
        {
            return Ok(false);
        }
        let Some(cleaned) = cleaner.clean(&self.text(id))? else { return Ok(false) };
        self.set(id, New::Text(&cleaned));
        Ok(true)
    }

    fn clean_children(&mut self, id: NodeId, cleaner: &mut Cleaner) -> Result<bool, Refusal> {
        let (mut changed, mut renamed) = (false, false);
        let mut next = self.first(id);
        while let Some(child) = next {
            if let Some(key) = cleaner.clean(self.key(child))? {
                self.rename(child, &key);
                renamed = true;
            }
            changed |= self.clean_value(child, cleaner)?;
            next = self.after(child);
        }
        if renamed && self.has_duplicate_keys(id) {
            return Err(
                Reason::HiddenText.because("two keys are the same once hidden characters are removed")
            );
        }
        Ok(changed || renamed)
    }
}
