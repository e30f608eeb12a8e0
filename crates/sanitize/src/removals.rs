//! Collects what cleaning takes out of a text.

use serde::{Deserialize, Serialize};

use crate::class::Counts;
use crate::profile::{Profile, Rejected};
use crate::tail::Edit;

/// Stands for the start of an escape that was passed on before it was finished.
pub(crate) const RELEASED: usize = usize::MAX;

/// A character that may have to go, and the bytes of the whole text that spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Candidate {
    pub(crate) c: char,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

/// The removals of one step.
pub(crate) struct Removals<'a> {
    pub(crate) profile: Profile,
    counts: &'a mut Counts,
    edits: &'a mut Vec<Edit>,
    outcome: Result<(), Rejected>,
}

impl<'a> Removals<'a> {
    pub(crate) fn new(profile: Profile, counts: &'a mut Counts, edits: &'a mut Vec<Edit>) -> Self {
        Self { profile, counts, edits, outcome: Ok(()) }
    }

    /// Deletes a hidden character, or puts U+FFFD in place of a visible one.
    pub(crate) fn remove(&mut self, Candidate { c, start, end }: Candidate) {
        let class = self.counts.record(c);
        if self.profile == Profile::Reject {
            self.outcome = Err(Rejected::Hidden);
        } else if start == RELEASED {
            self.outcome = Err(Rejected::CutEscape);
        } else {
            let with = if class.is_some() { "" } else { "\u{FFFD}" };
            self.edits.push(Edit { range: start..end, with: with.into() });
        }
    }

    /// Refuses the text if some removal could not be made.
    pub(crate) fn finish(self) -> Result<(), Rejected> {
        self.outcome
    }
}
