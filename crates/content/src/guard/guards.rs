//! The built-in guards that read one direction of one call.

use std::sync::Arc;

use gate_protocol::Refusal;
use gate_sanitize::{Flow, Pieces};
use smallvec::SmallVec;

use super::detect::{Builtin, Detectors, Find};
use super::json_text::may_hold_json;
use super::masks::Masks;
use super::reading::{Found, Reading};
use super::{Direction, FindCounts, Guard, GuardAction};

/// Some guards, and what they have found so far.
#[derive(Debug)]
pub struct Guards {
    /// Those that are enforced come first, so that a reload which changes only the others moves none of them.
    list: SmallVec<[Arc<Guard>; 2]>,
    direction: Direction,
    /// What they have found.
    pub counts: FindCounts,
}

impl Guards {
    /// Those of `guards` that have detectors.
    pub fn new<'g>(guards: impl IntoIterator<Item = &'g Arc<Guard>>, direction: Direction) -> Self {
        let mut list: SmallVec<[_; 2]> =
            guards.into_iter().filter(|guard| guard.detectors.is_some()).cloned().collect();
        list.sort_by_key(|guard| (guard.observe, guard.digest));
        Self { list, direction, counts: FindCounts::default() }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Whether any does more than observe.
    pub fn enforces(&self) -> bool {
        self.enforced().next().is_some()
    }

    /// A number that changes with the enforced guards, and is zero if there are none.
    pub fn digest(&self) -> u64 {
        self.enforced().fold(0, |sum, guard| sum.wrapping_add(guard.digest))
    }

    /// A guard that is enforced here, and is not in `earlier`.
    pub fn added_since(&self, earlier: &Self) -> Option<&Guard> {
        self.enforced().find(|guard| earlier.enforced().all(|known| known.digest != guard.digest))
    }

    /// Masks a whole text, which may be the value of a `key`. `None` means that nothing changed.
    pub fn mask(&mut self, text: &str, key: Option<&str>) -> Result<Option<String>, Refusal> {
        let found = self.find(text, key);
        if found.is_empty() {
            return Ok(None);
        }
        let mut masks = Masks::default();
        if let Some(denial) = masks.add(found, self).into_iter().next() {
            return Err(denial.refusal);
        }
        let masked = masks.apply(Pieces::of(text), text.len(), self).text;
        Ok((masked != text).then(|| masked.into_owned()))
    }

    /// What they object to in a whole text.
    pub(super) fn find(&self, text: &str, key: Option<&str>) -> Vec<Found> {
        let mut found = Vec::new();
        let has_escapes = text.contains('\\') && may_hold_json(text);
        for (guard, detectors) in self.detectors().filter(|_| !has_escapes) {
            found.extend(detectors.find(text, key).iter().map(|find| Found::new(guard, find)));
        }
        if has_escapes || (!found.is_empty() && may_hold_json(text)) {
            found.clear();
            Reading::new(0).read(self, text, 0, Flow::End, &mut found);
            // A reading knows nothing of the key.
            if let Some(key) = key.filter(|key| self.names_a_kind(key)) {
                for (guard, detectors) in self.detectors() {
                    found.extend(detectors.find_named(text, key).iter().map(|find| Found::new(guard, find)));
                }
                found.sort_by_key(|find| find.range.start);
            }
        }
        found
    }

    /// Whether `key` tells any of them what its value is.
    pub(super) fn names_a_kind(&self, key: &str) -> bool {
        self.detectors().any(|(_, detectors)| detectors.names_a_kind(key))
    }

    /// Reads a text that cannot be changed, so that any find denies.
    pub fn check(&mut self, text: &str) -> Result<(), Refusal> {
        self.deny_any(|detectors| detectors.find(text, None).first().map(|find| find.kind))
    }

    /// Reads a key or a name, which cannot be changed and may be a URL.
    pub(super) fn check_name(&mut self, name: &str) -> Result<(), Refusal> {
        self.deny_any(|detectors| detectors.find_in_name(name).first().map(|find| find.kind))
    }

    /// Reads the URL of a file.
    pub(super) fn check_url(&mut self, url: &str) -> Result<(), Refusal> {
        self.deny_any(|detectors| (!detectors.allows_url(url)).then_some(super::LINK))?;
        // The token in a signed URL's query is how the agent hands the file over.
        let query = url.find('?').unwrap_or(url.len());
        self.deny_any(|detectors| {
            let finds = detectors.find_in_name(url);
            let counts = |find: &&Find<'_>| find.kind != Builtin::Secret.name() || find.range.start < query;
            finds.iter().find(counts).map(|find| find.kind)
        })
    }

    /// The mask for a JSON number, if its `key` names a kind and it is one.
    pub(super) fn mask_number(&mut self, number: &str, key: &str) -> Result<Option<String>, Refusal> {
        let mut mask = None;
        for guard in &self.list {
            let Some(kind) = guard.detectors.as_ref().and_then(|it| it.find_in_number(number, key)) else {
                continue;
            };
            self.counts.add(guard, kind, 1);
            match guard.action {
                _ if guard.observe => {}
                GuardAction::Mask => mask = Some(super::mask(kind)),
                GuardAction::Deny => return Err(guard.denial(self.direction, kind)),
            }
        }
        Ok(mask)
    }

    /// Whether a whole text may hold a find. It errs towards `true`.
    pub(super) fn may_find(&self, text: &str) -> bool {
        text.contains('\\') || self.detectors().any(|(_, detectors)| !detectors.find(text, None).is_empty())
    }

    /// Each guard's place and detectors.
    pub(super) fn detectors(&self) -> impl Iterator<Item = (usize, &Detectors)> {
        self.list.iter().enumerate().filter_map(|(index, guard)| Some((index, guard.detectors.as_ref()?)))
    }

    pub(super) fn list(&self) -> &[Arc<Guard>] {
        &self.list
    }

    pub(super) fn direction(&self) -> Direction {
        self.direction
    }

    pub(super) fn enforced(&self) -> impl Iterator<Item = &Guard> {
        self.list.iter().map(|guard| &**guard).take_while(|guard| !guard.observe)
    }

    fn deny_any(&mut self, find: impl Fn(&Detectors) -> Option<&str>) -> Result<(), Refusal> {
        for guard in &self.list {
            let Some(kind) = guard.detectors.as_ref().and_then(&find) else { continue };
            self.counts.add(guard, kind, 1);
            if !guard.observe {
                return Err(guard.denial(self.direction, kind));
            }
        }
        Ok(())
    }
}
