//! One pass over a text's own characters, leaving any escapes in it alone.

use serde::{Deserialize, Serialize};

use crate::class::{Counts, is_hidden};
use crate::cleaner::is_default;
use crate::gap::{Gap, Stage, Verdict};
use crate::neighbours::is_right_to_left;
use crate::right_to_left::{Zones, reach_after};
use crate::search::Search;

/// What `strip` needs to know of the pieces that came before.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Context {
    /// The last visible character.
    #[serde(skip_serializing_if = "is_default")]
    before: Option<char>,
    /// For how many more visible characters right-to-left text counts as near.
    #[serde(skip_serializing_if = "is_default")]
    reach: u8,
    #[serde(skip_serializing_if = "is_default")]
    stage: Stage,
    #[serde(skip_serializing_if = "is_default")]
    held: String,
}

impl Context {
    /// Applies `strip` to the next piece.
    pub(crate) fn strip_piece(&mut self, piece: &str, last: bool, counts: &mut Counts) -> Option<String> {
        let joined = (!self.held.is_empty()).then(|| std::mem::take(&mut self.held) + piece);
        let text = joined.as_deref().unwrap_or(piece);
        let (stripped, at_end) = self.strip(text, last, counts);
        if let Some(visible) = text.chars().rfind(|&c| !is_hidden(c)) {
            self.before = Some(visible);
            self.stage = Stage::Fresh;
        }
        if let Some(verdict) = at_end {
            self.stage = verdict.stage;
            self.held = verdict.held;
        }
        // The end of a text may keep a mark that its middle may not, so a false end must not be repeatable.
        self.reach = if last { 0 } else { reach_after(text, self.reach) };
        stripped.or(joined).filter(|cleaned| cleaned != piece)
    }

    /// Returns the text if it changed, and the verdict on a gap that it ends in.
    pub(crate) fn strip(
        &self,
        text: &str,
        last: bool,
        counts: &mut Counts,
    ) -> (Option<String>, Option<Verdict>) {
        let mut editor = Editor::new(text);
        let mut at_end = None;
        for (start, hidden, verdict) in self.gaps(text, last) {
            let mut held = verdict.held.chars().peekable();
            for (offset, c) in hidden.char_indices().filter(|&(offset, _)| !verdict.keeps(offset)) {
                editor.replace(start + offset, c.len_utf8(), "");
                if held.next_if_eq(&c).is_none() {
                    counts.record(c);
                }
            }
            if start + hidden.len() == text.len() {
                at_end = Some(verdict);
            }
        }
        (editor.finish(), at_end)
    }

    /// Each gap's offset, characters and verdict.
    pub(crate) fn gaps<'a>(
        &self,
        text: &'a str,
        last: bool,
    ) -> impl Iterator<Item = (usize, &'a str, Verdict)> {
        let (mut search, mut from) = (Search::<false>::new(text), 0);
        let mut zones = None;
        std::iter::from_fn(move || {
            let start = search.find(from)?;
            let (earlier, rest) = text.split_at_checked(start)?;
            let visible = rest.char_indices().skip(1).find(|&(_, c)| !is_hidden(c));
            let hidden = rest.get(..visible.map_or(rest.len(), |(at, _)| at))?;
            from = start + hidden.len();
            let gap = Gap {
                hidden,
                before: earlier.chars().next_back().or(self.before),
                after: visible.map(|(_, c)| c),
                stage: if start == 0 { self.stage } else { Stage::Fresh },
            };
            let near = || {
                gap.before.into_iter().chain(gap.after).any(is_right_to_left)
                    || zones.get_or_insert_with(|| Zones::of(text, self.reach)).contains(start)
            };
            let verdict =
                if last || visible.is_some() { gap.judge(near) } else { gap.judge_unfinished(near) };
            Some((start, hidden, verdict))
        })
    }
}

/// Applies `strict`, which needs no context.
pub(crate) fn strict(text: &str, counts: &mut Counts) -> Option<String> {
    let mut editor = Editor::new(text);
    let (mut search, mut from) = (Search::<true>::new(text), 0);
    while let Some(at) = search.find(from)
        && let Some(c) = text.get(at..).and_then(|rest| rest.chars().next())
    {
        counts.record(c);
        editor.replace(at, c.len_utf8(), if is_hidden(c) { "" } else { "\u{FFFD}" });
        from = at + c.len_utf8();
    }
    editor.finish()
}

/// Makes edits from left to right, and copies nothing unless there is one.
pub(crate) struct Editor<'a> {
    source: &'a str,
    copied: usize,
    edited: Option<String>,
}

impl<'a> Editor<'a> {
    pub(crate) fn new(source: &'a str) -> Self {
        Self { source, copied: 0, edited: None }
    }

    #[inline]
    pub(crate) fn replace(&mut self, at: usize, length: usize, with: &str) {
        let edited = self.edited.get_or_insert_with(|| String::with_capacity(self.source.len()));
        if at > self.copied {
            edited.push_str(self.source.get(self.copied..at).unwrap_or_default());
        }
        edited.push_str(with);
        self.copied = at + length;
    }

    pub(crate) fn finish(self) -> Option<String> {
        self.edited.map(|edited| edited + self.source.get(self.copied..).unwrap_or_default())
    }
}
