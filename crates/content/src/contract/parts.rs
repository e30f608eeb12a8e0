//! Applies contracts to a list of parts, joining and holding the text that must be JSON.

use std::mem;
use std::ops::Range;

use gate_protocol::json::{Document, JsonError, New, NodeId, clean};
use gate_protocol::{Content, JsonLimits, Part, Parts};
use gate_sanitize::Cleaner;

use super::assembly::Assembly;
use super::{Contract, Notes, part};

/// Text that looks whole is parsed on the chance that it is, until this many times its length has
/// been spent on failed attempts. That keeps the cost linear.
const ATTEMPT_BUDGET: usize = 2;
const FENCE: &str = "```";

/// Bounds on what validation parses and holds.
#[derive(Clone, Copy, Debug)]
pub struct ContentLimits {
    /// For JSON inside text and files.
    pub json: JsonLimits,
    /// The most text that may be held.
    pub message_size: usize,
}

/// Validates the parts of a message, an artifact or a chunk.
pub(super) struct PartsValidator<'a> {
    pub(super) limits: ContentLimits,
    pub(super) cleaner: &'a mut Cleaner,
    pub(super) notes: &'a mut Notes,
}

impl PartsValidator<'_> {
    /// Validates `parts`, which continue `assembly`. JSON text that is not whole is taken out and held,
    /// unless it is `due`. Says whether any part is left to relay.
    pub(super) fn validate(
        &mut self,
        doc: &mut Document<'_>,
        owner: NodeId,
        parts: &mut Parts,
        contracts: &[&Contract],
        assembly: &mut Assembly,
        due: bool,
    ) -> Result<bool, String> {
        self.check_each(doc, parts, contracts, assembly)?;
        let is_json = |doc: &Document<'_>, part: &Part| contracts.iter().any(|c| c.wants_json(doc, part));
        let held_before = !assembly.text.is_empty();
        let mut first = None;
        for part in parts.as_slice().iter().filter(|part| is_json(doc, part)) {
            if let Content::Text(text) = part.content {
                first.get_or_insert(text);
                assembly.text.push_str(&doc.text(text));
                assembly.enforced |= contracts.iter().any(|c| !c.observe && c.wants_json(doc, part));
            }
        }
        if first.is_none() && !held_before {
            return Ok(!parts.as_slice().is_empty());
        }
        // Text that follows a gap may look whole and be the middle of another value.
        if assembly.after_gap && !(assembly.delivered && assembly.text.trim_ascii().is_empty()) {
            assembly.text = String::new();
            assembly.missed = assembly.enforced;
            return Ok(!assembly.missed);
        }
        // Agents often close an artifact of data with a chunk of empty text.
        let has_other_parts = assembly.delivered || parts.as_slice().iter().any(|part| !is_json(doc, part));
        if due && has_other_parts && assembly.text.trim_ascii().is_empty() {
            assembly.text.clear();
            return Ok(!parts.as_slice().is_empty());
        }
        let outcome = self.validate_text(contracts, assembly, due);
        let outcome =
            outcome.or_else(|cause| self.notes.breach(!assembly.enforced, cause).map(|()| Text::Whole))?;
        if outcome == Text::Incomplete {
            if assembly.enforced {
                parts.remove_if(doc, is_json);
            }
            return Ok(!parts.as_slice().is_empty());
        }
        let text = mem::take(&mut assembly.text);
        assembly.validated = true;
        if assembly.enforced && (held_before || outcome == Text::Cleaned) {
            parts.remove_if(doc, |doc, part| {
                is_json(doc, part) && !matches!(part.content, Content::Text(t) if Some(t) == first)
            });
            match first {
                Some(first) => doc.set(first, New::Text(&text)),
                None => parts.push_text(doc, owner, &text),
            }
            return Ok(true);
        }
        Ok(!parts.as_slice().is_empty())
    }

    fn check_each(
        &mut self,
        doc: &Document<'_>,
        parts: &Parts,
        contracts: &[&Contract],
        assembly: &mut Assembly,
    ) -> Result<(), String> {
        if contracts.iter().any(|contract| contract.max_size.is_some()) {
            assembly.size += parts.as_slice().iter().map(|part| part::size(doc, part)).sum::<usize>();
        }
        let limits = self.limits.json;
        for contract in contracts {
            let checked = match contract.max_size {
                Some(max) if assembly.size > max => Err(format!("the parts hold more than {max} bytes")),
                _ => parts.as_slice().iter().try_for_each(|part| contract.check(doc, parts, part, limits)),
            };
            checked.or_else(|cause| self.notes.breach(contract.observe, cause))?;
        }
        Ok(())
    }

    fn validate_text(
        &mut self,
        contracts: &[&Contract],
        assembly: &mut Assembly,
        due: bool,
    ) -> Result<Text, String> {
        let text = &assembly.text;
        if assembly.validated {
            return if text.trim_ascii().is_empty() {
                Ok(Text::Whole)
            } else {
                Err("text follows the JSON".into())
            };
        }
        if text.len() > self.limits.message_size {
            return Err(format!("held text is larger than {} bytes", self.limits.message_size));
        }
        if !due {
            if assembly.attempted > ATTEMPT_BUDGET * text.len() {
                return Ok(Text::Incomplete);
            }
            let trimmed = text.trim_ascii();
            if !(trimmed.starts_with(['{', '[', '`']) && trimmed.ends_with(['}', ']', '`'])) {
                assembly.attempted += text.len() - trimmed.len();
                return Ok(Text::Incomplete);
            }
            assembly.attempted += text.len();
        }
        let inside = unfenced(text);
        let mut json =
            match Document::parse_str(text.get(inside.clone()).unwrap_or_default(), self.limits.json) {
                Err(JsonError::Syntax(_)) if !due => return Ok(Text::Incomplete),
                parsed => parsed.map_err(|error| format!("the text is not JSON: {error}"))?,
            };
        let changed = clean(&mut json, self.cleaner).map_err(|refusal| refusal.cause)?;
        for contract in contracts.iter().filter(|contract| !contract.media_types.allows_prose()) {
            let checked = contract.check_json(&json, NodeId::ROOT, "the JSON text");
            checked.or_else(|cause| self.notes.breach(contract.observe, cause))?;
        }
        if !changed {
            return Ok(Text::Whole);
        }
        let cleaned = json.to_json(NodeId::ROOT);
        assembly.text.replace_range(inside, &cleaned);
        Ok(Text::Cleaned)
    }
}

#[derive(PartialEq, Eq)]
enum Text {
    Incomplete,
    Whole,
    /// Whole, and changed by cleaning.
    Cleaned,
}

/// Where the JSON lies: inside a lone Markdown fence, or else in the whole text.
pub fn unfenced(text: &str) -> Range<usize> {
    let fenced = || {
        let inside = text.trim_ascii().strip_prefix(FENCE)?.strip_suffix(FENCE)?;
        let labelled = inside.get(.."json".len()).is_some_and(|label| label.eq_ignore_ascii_case("json"));
        let end = text.trim_ascii_end().len() - FENCE.len();
        Some(end - inside.len() + if labelled { "json".len() } else { 0 }..end)
    };
    fenced().unwrap_or(0..text.len())
}
