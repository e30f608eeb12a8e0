//! Lists hidden characters for a person to look at.

use crate::class::Class;
use crate::cleaner::Cleaner;
use crate::profile::Profile;
use crate::seam::Seam;
use crate::tail::{Flow, Step};

/// One hidden character in a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Where it starts, in bytes.
    pub offset: usize,
    /// The character.
    pub character: char,
    /// Its class.
    pub class: Class,
    /// Whether `strip` keeps it.
    pub kept: bool,
}

impl Finding {
    /// The ASCII character that it mirrors, if it is a tag character.
    pub fn spells(&self) -> Option<char> {
        let mirrored = char::from_u32(u32::from(self.character).checked_sub(0xE0000)?)?;
        matches!(mirrored, ' '..='~').then_some(mirrored)
    }
}

/// Every hidden character in `text`, in order. JSON escapes are not decoded.
pub fn findings(text: &str) -> Vec<Finding> {
    let mut edits = Vec::new();
    let step = Step { text, at: 0, flow: Flow::End, edits: &mut edits };
    // `strip` refuses only JSON.
    let _ = Cleaner::new(Profile::Strip).read(&mut Seam::of_prose(), step);
    edits.sort_unstable_by_key(|edit| edit.range.start);
    let finding = |(offset, character)| {
        let class = Class::of(character)?;
        let kept = edits.binary_search_by_key(&offset, |edit| edit.range.start).is_err();
        Some(Finding { offset, character, class, kept })
    };
    text.char_indices().filter_map(finding).collect()
}
