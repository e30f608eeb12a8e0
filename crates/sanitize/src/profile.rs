//! The profiles, and the reasons for which text is refused.

use serde::{Deserialize, Serialize};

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

/// Why a text was refused rather than cleaned. No description quotes the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejected {
    /// The profile is `reject`, and `strip` would have removed something.
    #[error("text holds hidden characters")]
    Hidden,
    /// JSON is nested inside strings more than four levels deep.
    #[error("JSON is nested too deeply inside strings")]
    TooDeep,
    /// Half of a surrogate pair has no other half.
    #[error("text holds a lone surrogate")]
    LoneSurrogate,
    /// A file hides something, and rewriting it could damage it.
    #[error("a file that cannot be rewritten holds hidden characters")]
    HiddenInFile,
    /// A file's charset could hide characters that the cleaner would not see.
    #[error("a text file cannot be read in its declared charset")]
    Charset,
    /// An escape turned out to spell a hidden character after its start had been passed on.
    #[error("an escape that was cut short spells a hidden character")]
    CutEscape,
}
