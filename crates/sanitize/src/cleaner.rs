//! The profiles, and the entry points that apply them.

use serde::{Deserialize, Serialize};

use crate::class::Counts;
use crate::embedded::{self, Position};
use crate::search::has_hidden;
use crate::sweep::{self, Context};

/// Any text that was not built for the purpose settles in two.
const MAX_TURNS: usize = 4;

/// How hidden characters are treated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Profile {
    /// Removes them, except where the neighbouring characters need them.
    #[default]
    Strip,
    /// Removes them all, and turns private-use and unassigned characters into U+FFFD.
    Strict,
    /// Refuses text that `Strip` would change.
    Reject,
}

/// Why a text was refused rather than cleaned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.as_str())]
pub enum Rejected {
    /// The profile is `reject`, and `strip` would have removed something.
    Hidden,
    /// JSON is nested inside strings more than four levels deep.
    TooDeep,
    /// JSON inside a string, or a UTF-16 file, holds half of a surrogate pair.
    LoneSurrogate,
    /// A file that is not UTF-8, and so cannot be rewritten, hides something.
    HiddenInFile,
    /// JSON with escapes went on after the piece that was said to be its last.
    PieceAfterLast,
    /// Each removal uncovers another, in JSON inside a string.
    Unsettled,
}

impl Rejected {
    /// A description that quotes nothing from the text.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Hidden => "text holds hidden characters",
            Self::TooDeep => "JSON is nested too deeply inside strings",
            Self::LoneSurrogate => "text holds a lone surrogate",
            Self::HiddenInFile => "a text file that is not UTF-8 holds hidden characters",
            Self::PieceAfterLast => "JSON text continues after its last chunk",
            Self::Unsettled => "cleaning the JSON in a text keeps uncovering hidden characters",
        }
    }
}

/// Applies one profile to any number of texts, and counts what it removes.
#[derive(Clone, Debug)]
pub struct Cleaner {
    profile: Profile,
    counts: Counts,
}

/// What is remembered between the pieces of one text. Its size is bounded, and it can be stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Seam {
    #[serde(skip_serializing_if = "is_default")]
    text: Context,
    #[serde(skip_serializing_if = "is_default")]
    json: Position,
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
        if self.profile != Profile::Strict && !embedded::may_open(text) && !has_hidden(text) {
            return Ok(None);
        }
        self.clean_at(0, text)
    }

    /// Cleans the next piece of a text. `None` means that the piece goes on as it is.
    ///
    /// Hidden characters whose fate depends on what follows, and an unfinished escape in JSON, wait in `seam`
    /// and lead the next piece. `last` says that no further piece is expected, so nothing waits.
    pub fn clean_piece(
        &mut self,
        seam: &mut Seam,
        text: &str,
        last: bool,
    ) -> Result<Option<String>, Rejected> {
        let joined = self.clean_piece_at(0, seam, text, last)?;
        // A reader may also parse a piece alone, whatever came before it.
        Ok(embedded::clean(self, 0, joined.as_deref().unwrap_or(text))?.or(joined))
    }

    /// `depth` is the number of string literals that the text is inside.
    pub(crate) fn clean_at(&mut self, depth: u8, text: &str) -> Result<Option<String>, Rejected> {
        // Removing a character can complete an escape, and rewriting a literal can move a direction mark
        // away from the letter that kept it. So the two take turns until neither has more to do.
        let mut rewritten: Option<String> = None;
        for _ in 0..MAX_TURNS {
            let text = rewritten.as_deref().unwrap_or(text);
            let swept = self.sweep(text, |counts| Context::default().strip(text, true, counts).0)?;
            if swept.is_none() && rewritten.is_some() {
                return Ok(rewritten);
            }
            match embedded::clean(self, depth, swept.as_deref().unwrap_or(text))? {
                Some(again) => rewritten = Some(again),
                None => return Ok(swept),
            }
        }
        Err(Rejected::Unsettled)
    }

    pub(crate) fn clean_piece_at(
        &mut self,
        depth: u8,
        seam: &mut Seam,
        text: &str,
        last: bool,
    ) -> Result<Option<String>, Rejected> {
        let swept = self.sweep(text, |counts| seam.text.strip_piece(text, last, counts))?;
        Ok(seam.json.clean_piece(self, depth, swept.as_deref().unwrap_or(text), last)?.or(swept))
    }

    fn sweep(
        &mut self,
        text: &str,
        strip: impl FnOnce(&mut Counts) -> Option<String>,
    ) -> Result<Option<String>, Rejected> {
        match self.profile {
            Profile::Strip => Ok(strip(&mut self.counts)),
            Profile::Strict => Ok(sweep::strict(text, &mut self.counts)),
            Profile::Reject => {
                let before = self.counts;
                let stripped = strip(&mut self.counts);
                if self.counts == before { Ok(stripped) } else { Err(Rejected::Hidden) }
            }
        }
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
