//! What `strip` keeps of a gap, which is a row of hidden characters between two visible ones.

use serde::{Deserialize, Serialize};

use crate::neighbours::{
    is_combining, is_emoji, is_mongolian_letter, is_unspaced, join_in_emoji, takes_joiners,
};
use crate::removals::{Candidate, Removals};

pub(crate) const BLACK_FLAG: char = '\u{1F3F4}';
const KEYCAP: char = '\u{20E3}';
/// `gbeng`, `gbsct` and `gbwls` in tag characters, each with its terminator.
pub(crate) const FLAG_TAILS: [&str; 3] = [
    "\u{E0067}\u{E0062}\u{E0065}\u{E006E}\u{E0067}\u{E007F}",
    "\u{E0067}\u{E0062}\u{E0073}\u{E0063}\u{E0074}\u{E007F}",
    "\u{E0067}\u{E0062}\u{E0077}\u{E006C}\u{E0073}\u{E007F}",
];
const FLAG_TAIL_LENGTH: usize = 6;

/// The gap that the text so far ends in, which may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Gap {
    /// The last visible character.
    pub(crate) before: Option<char>,
    stage: GapStage,
    /// Characters whose fate depends on what follows: part of a flag's tail, or one of each kind.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) waiting: Vec<Candidate>,
    /// An earlier gap kept a field separator, so the text is a record.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_fields: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum GapStage {
    #[default]
    Empty,
    /// All of the gap so far is the start of a flag's tail.
    Flag,
    /// A joiner or direction marks may still stay.
    Open,
    /// Nothing more may stay.
    Spent,
}

impl Gap {
    pub(crate) fn is_empty(&self) -> bool {
        self.stage == GapStage::Empty
    }

    /// Takes the next hidden character. One that is neither removed nor left waiting stays.
    pub(crate) fn push(&mut self, candidate: Candidate, removals: &mut Removals<'_>) {
        let is_first = self.is_empty();
        if (self.stage == GapStage::Flag || is_first && self.before == Some(BLACK_FLAG))
            && self.extend_flag(candidate)
        {
            return;
        }
        if self.stage == GapStage::Spent {
            return removals.remove(candidate);
        }
        self.stage = GapStage::Open;
        self.remove_waiting(|c| is_field_separator(c) || c >= '\u{E0000}', removals);
        let (c, before) = (candidate.c, self.before);
        if is_first && selects(c, before, None) {
            return;
        }
        if joins(c, before, None) && !self.waiting.iter().any(|earlier| is_joiner(earlier.c)) {
            self.remove_waiting(is_direction_mark, removals);
            self.stage = GapStage::Spent;
            return;
        }
        let may_lead = is_first && (is_field_separator(c) || selects(c, before, Some(KEYCAP)));
        let is_new = self.waiting.iter().all(|earlier| earlier.c != c);
        if may_lead || is_new && (is_joiner(c) || is_direction_mark(c)) {
            self.waiting.push(candidate);
        } else {
            removals.remove(candidate);
        }
    }

    /// Decides what waits, given the next visible character. The direction marks that may stay go to `marks`.
    ///
    /// With no next character, the text may yet go on, and the gap with it.
    pub(crate) fn close(
        &mut self,
        after: Option<char>,
        removals: &mut Removals<'_>,
        mut marks: impl FnMut(Candidate),
    ) {
        self.stage = match after {
            Some(_) => GapStage::Empty,
            None if self.waiting.is_empty() => self.stage,
            None => GapStage::Spent,
        };
        let before = self.before;
        let both = |test: fn(char) -> bool| before.is_some_and(test) && after.is_some_and(test);
        let beside_digit = before.into_iter().chain(after).any(|c| c.is_ascii_digit());
        let joiner = self.waiting.iter().map(|candidate| candidate.c).find(|&c| joins(c, before, after));
        let mut room_for_marks = match after {
            _ if joiner.is_some() || both(|c| c.is_ascii_alphabetic()) => 0,
            // ICU writes one mark for the amount, and another to keep the sign on its left.
            Some('-' | '+' | '\u{2212}') => 2,
            _ => 1,
        };
        for candidate in self.waiting.drain(..) {
            if is_direction_mark(candidate.c) && room_for_marks > 0 {
                room_for_marks -= 1;
                marks(candidate);
            } else if is_field_separator(candidate.c)
                && (beside_digit || self.has_fields && !both(char::is_alphabetic))
            {
                self.has_fields = true;
            } else if joiner != Some(candidate.c) && !selects(candidate.c, before, after) {
                removals.remove(candidate);
            }
        }
    }

    /// Takes `candidate` if it continues the tail of a flag.
    fn extend_flag(&mut self, candidate: Candidate) -> bool {
        let length = self.waiting.len() + 1;
        let so_far = || self.waiting.iter().chain([&candidate]).map(|it| it.c);
        if !FLAG_TAILS.iter().any(|tail| tail.chars().take(length).eq(so_far())) {
            return false;
        }
        if length == FLAG_TAIL_LENGTH {
            self.waiting.clear();
            self.stage = GapStage::Spent;
        } else {
            self.waiting.push(candidate);
            self.stage = GapStage::Flag;
        }
        true
    }

    fn remove_waiting(&mut self, unwanted: fn(char) -> bool, removals: &mut Removals<'_>) {
        self.waiting
            .extract_if(.., |candidate| unwanted(candidate.c))
            .for_each(|candidate| removals.remove(candidate));
    }
}

/// Whether `c` is a variation selector that chooses a form of `before`.
fn selects(c: char, before: Option<char>, after: Option<char>) -> bool {
    before.is_some_and(|before| match c {
        '\u{FE0E}' | '\u{FE0F}' => (!before.is_ascii() || after == Some(KEYCAP)) && is_emoji(before),
        '\u{180B}'..='\u{180D}' | '\u{180F}' => is_mongolian_letter(before),
        _ => false,
    })
}

/// Whether `c` is a joiner that its neighbours are spelt with.
fn joins(c: char, before: Option<char>, after: Option<char>) -> bool {
    let either = |test: fn(char) -> bool| before.is_some_and(test) || after.is_some_and(test);
    let both = |test: fn(char) -> bool| before.is_some_and(test) && after.is_some_and(test);
    match c {
        '\u{200C}' => either(takes_joiners),
        '\u{200D}' => either(takes_joiners) || before.zip(after).is_some_and(|(p, n)| join_in_emoji(p, n)),
        '\u{200B}' => either(is_unspaced),
        '\u{180E}' => both(is_mongolian_letter),
        '\u{34F}' => both(is_combining),
        _ => false,
    }
}

/// The characters that join letters or keep them apart.
fn is_joiner(c: char) -> bool {
    matches!(c, '\u{200B}'..='\u{200D}' | '\u{180E}' | '\u{34F}')
}

fn is_direction_mark(c: char) -> bool {
    matches!(c, '\u{200E}' | '\u{200F}' | '\u{61C}')
}

/// FIX's separator, and the four of ASCII, which barcodes use.
fn is_field_separator(c: char) -> bool {
    matches!(c, '\u{1}' | '\u{1C}'..='\u{1F}')
}
