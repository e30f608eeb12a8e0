//! The entry points that apply a profile to text.

use std::borrow::Cow;

use crate::class::{Counts, is_hidden};
use crate::profile::{Profile, Rejected};
use crate::removals::Removals;
use crate::seam::Seam;
use crate::search::{has_hidden, is_plain_json};
use crate::tail::{Flow, Pieces, Step, Tail};

/// Applies one profile to any number of texts, and counts what it removes.
#[derive(Clone, Debug)]
pub struct Cleaner {
    profile: Profile,
    pub(crate) counts: Counts,
}

impl Cleaner {
    /// A cleaner that has counted nothing yet.
    pub fn new(profile: Profile) -> Self {
        Self { profile, counts: Counts::default() }
    }

    /// The profile that it applies.
    pub fn profile(&self) -> Profile {
        self.profile
    }

    /// What it has removed so far, or refused text for.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// Cleans a whole text, and its string literals if it is JSON. `None` means that nothing changed.
    #[inline]
    pub fn clean(&mut self, text: &str) -> Result<Option<String>, Rejected> {
        let is_plain = match self.profile {
            Profile::Strip | Profile::Reject if !may_be_json(text) => !has_hidden(text),
            profile => is_plain_json(text, profile),
        };
        if is_plain { Ok(None) } else { self.whole(text, Seam::read) }
    }

    /// Cleans the escapes of one piece of a text, if the piece is JSON by itself. A receiver may parse it alone.
    #[inline]
    pub fn clean_alone(&mut self, piece: &str) -> Result<Option<String>, Rejected> {
        let trimmed = piece.trim_matches(|c: char| c.is_whitespace() || is_hidden(c)).as_bytes();
        let is_json = matches!(trimmed, [b'{', .., b'}'] | [b'[', .., b']'] | [b'"', .., b'"']);
        if is_json && !is_plain_json(piece, self.profile) {
            self.whole(piece, Seam::read_escapes)
        } else {
            Ok(None)
        }
    }

    /// The reader for a [`Tail`]. `seam` belongs to that tail's text.
    pub fn read(&mut self, seam: &mut Seam, step: Step<'_>) -> Result<usize, Rejected> {
        self.step(seam, step, Seam::read)
    }

    fn whole(&mut self, text: &str, read: Read) -> Result<Option<String>, Rejected> {
        let mut seam = Seam::default();
        let cleaned =
            Tail::default().read(Pieces::of(text), Flow::End, |step| self.step(&mut seam, step, read))?;
        Ok(match cleaned.text {
            Cow::Borrowed(_) => None,
            Cow::Owned(cleaned) => Some(cleaned),
        })
    }

    #[inline]
    fn step(&mut self, seam: &mut Seam, step: Step<'_>, read: Read) -> Result<usize, Rejected> {
        let mut removals = Removals::new(self.profile, &mut self.counts, step.edits);
        read(seam, step.text, step.at, &mut removals)?;
        if step.flow == Flow::Pause && self.profile == Profile::Reject {
            // That a text was cut short, as after the joiner in an emoji, is no reason to refuse it.
            removals.finish()?;
            removals = Removals::new(Profile::Strip, &mut self.counts, step.edits);
        }
        if step.flow != Flow::More {
            seam.settle(&mut removals);
        }
        removals.finish().map(|()| seam.undecided().unwrap_or(usize::MAX))
    }
}

type Read = fn(&mut Seam, &str, usize, &mut Removals<'_>) -> Result<(), Rejected>;

/// A quick test that is false for most prose.
#[inline]
fn may_be_json(text: &str) -> bool {
    !text.as_bytes().first().is_some_and(u8::is_ascii_alphanumeric)
        && text.trim_start().starts_with(['{', '[', '"'])
}
