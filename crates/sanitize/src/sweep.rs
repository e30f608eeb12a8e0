//! Applies `strip` to a stream of characters: gap by gap, and to direction marks by what is near them.

use serde::{Deserialize, Serialize};

use crate::gap::Gap;
use crate::is_default;
use crate::neighbours::is_right_to_left;
use crate::removals::{Candidate, Removals};

/// How far a right-to-left character gives direction marks a purpose along its line, in visible characters.
const REACH: u8 = 32;

/// What `strip` remembers of the characters so far.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sweep {
    gap: Gap,
    /// What is left of the last right-to-left character's reach.
    #[serde(skip_serializing_if = "is_default")]
    reach: u8,
    /// Marks that stay only if right-to-left text comes within so many characters.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    marks: Vec<(Candidate, u8)>,
}

impl Sweep {
    pub(crate) fn hidden(&mut self, candidate: Candidate, removals: &mut Removals<'_>) {
        self.gap.push(candidate, removals);
    }

    pub(crate) fn visible(&mut self, text: &str, removals: &mut Removals<'_>) {
        if !self.gap.is_empty() {
            self.close_gap(text.chars().next(), removals);
        }
        let mut characters = text.chars();
        while !self.marks.is_empty()
            && let Some(c) = characters.next()
        {
            if is_right_to_left(c) {
                self.marks.clear();
            }
            let is_too_far = |(_, left): &mut (Candidate, u8)| {
                *left = left.saturating_sub(1);
                *left == 0 || ends_line(c)
            };
            self.marks.extract_if(.., is_too_far).for_each(|(mark, _)| removals.remove(mark));
        }
        self.gap.before = text.chars().next_back();
        self.reach = reach_after(text, self.reach);
    }

    /// Decides all that waits, as at the end of the text.
    pub(crate) fn settle(&mut self, removals: &mut Removals<'_>) {
        if !self.gap.waiting.is_empty() {
            self.close_gap(None, removals);
            // The end of a text may keep a mark that its middle may not, so false ends must not add up.
            self.reach = 0;
        }
        self.marks.drain(..).for_each(|(mark, _)| removals.remove(mark));
    }

    /// Where the first character that waits starts.
    pub(crate) fn undecided(&self) -> Option<usize> {
        self.marks
            .iter()
            .map(|(mark, _)| mark)
            .chain(&self.gap.waiting)
            .map(|candidate| candidate.start)
            .min()
    }

    pub(crate) fn is_in_gap(&self) -> bool {
        !self.gap.is_empty()
    }

    pub(crate) fn heap_size(&self) -> usize {
        (self.marks.capacity() + self.gap.waiting.capacity()) * size_of::<(Candidate, u8)>()
    }

    fn close_gap(&mut self, after: Option<char>, removals: &mut Removals<'_>) {
        self.gap.close(after, removals, |mark| {
            if self.reach == 0 {
                self.marks.push((mark, REACH));
            }
        });
    }
}

/// The reach that is left at the end of `text`, given what was left at its start.
fn reach_after(text: &str, reach: u8) -> u8 {
    if reach == 0 && text.len() <= REACH.into() && text.is_ascii() {
        return 0;
    }
    let mut distance = 0;
    for c in text.chars().rev().take(REACH.into()) {
        if ends_line(c) {
            return 0;
        }
        if is_right_to_left(c) {
            return REACH - distance;
        }
        distance += 1;
    }
    reach.saturating_sub(distance)
}

fn ends_line(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}
