//! Follows a text, and the JSON literals inside it, whose escapes become characters when a receiver parses them.
//!
//! The inside of a literal is a text in its own right, one level down. Each level decides about the hidden
//! characters that first appear in it, and hands down only visible ones. The JSON is never validated:
//! receivers forgive different things, and its end may not have arrived.

use memchr::memchr3;
use serde::{Deserialize, Serialize};

use crate::class::{is_hidden, is_undefined};
use crate::escape::{self, Escape};
use crate::is_default;
use crate::profile::{Profile, Rejected};
use crate::removals::{Candidate, RELEASED, Removals};
use crate::search::Search;
use crate::sweep::Sweep;

const MAX_LEVELS: u8 = 4;
/// The bytes after which a character waits no longer. Only a flood of hidden characters takes so long.
const MAX_WAIT: usize = 1024;

/// What the cleaner remembers between the pieces of one text. Its size is bounded, and it can be stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Seam {
    #[serde(skip_serializing_if = "is_default")]
    sweep: Sweep,
    position: Position,
    /// The text opened with a brace. Prose often opens with a bracket or a quotation mark, but not with that.
    #[serde(skip_serializing_if = "is_default")]
    object: bool,
    /// The braces that are open, or the brackets if the text did not open with a brace.
    #[serde(skip_serializing_if = "is_default")]
    open: usize,
    /// An escape that is not finished.
    #[serde(skip_serializing_if = "is_default")]
    escape: String,
    #[serde(skip_serializing_if = "is_default")]
    escape_start: usize,
    /// How many literals this text is inside.
    #[serde(skip_serializing_if = "is_default")]
    level: u8,
    /// The inside of the current literal.
    #[serde(skip_serializing_if = "is_default")]
    inner: Option<Box<Seam>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Position {
    /// Nothing but white space has been seen.
    #[default]
    Start,
    /// The text is not JSON.
    Prose,
    /// Between literals.
    Between,
    /// Inside a literal.
    Literal,
    /// In prose that follows an object, and may lead to another.
    AfterObject,
}

/// Visible text, and the bytes of the whole text that spell it: itself, or the escape of its one character.
#[derive(Clone, Copy)]
struct Visible<'a> {
    text: &'a str,
    start: usize,
    end: usize,
}

impl Visible<'_> {
    fn split_at(self, length: usize) -> (Self, Self) {
        let (head, rest) = self.text.split_at_checked(length).unwrap_or((self.text, ""));
        let middle = if rest.is_empty() { self.end } else { self.start + length };
        (Self { text: head, end: middle, ..self }, Self { text: rest, start: middle, ..self })
    }
}

impl Seam {
    /// Whether the text so far is JSON that has not been closed.
    pub fn is_inside_json(&self) -> bool {
        self.position == Position::Literal || (self.position == Position::Between && self.open > 0)
    }

    /// Whether a new seam would let no more through than this one.
    pub fn is_idle(&self) -> bool {
        !self.is_inside_json() && !self.sweep.is_in_gap() && self.undecided().is_none()
    }

    /// The memory that it takes on the heap.
    pub fn heap_size(&self) -> usize {
        let inner = self.inner.as_ref().map_or(0, |inner| size_of::<Self>() + inner.heap_size());
        self.sweep.heap_size() + self.escape.capacity() + inner
    }

    /// A seam that follows no JSON.
    pub(crate) fn of_prose() -> Self {
        Self { position: Position::Prose, ..Self::default() }
    }

    /// Reads `text`, which starts at the offset `at` of the whole.
    pub(crate) fn read(
        &mut self,
        text: &str,
        at: usize,
        removals: &mut Removals<'_>,
    ) -> Result<(), Rejected> {
        let (mut hidden, mut hidden_or_undefined) = (Search::<false>::new(text), Search::<true>::new(text));
        let (is_strict, mut from) = (removals.profile == Profile::Strict, 0);
        loop {
            let next = if is_strict { hidden_or_undefined.find(from) } else { hidden.find(from) };
            let stop = next.unwrap_or(text.len());
            if let Some(visible) = text.get(from..stop).filter(|visible| !visible.is_empty()) {
                self.visible(Visible { text: visible, start: at + from, end: at + stop }, removals)?;
            }
            let Some(c) = text.get(stop..).and_then(|rest| rest.chars().next()) else { return Ok(()) };
            from = stop + c.len_utf8();
            self.unwanted(Candidate { c, start: at + stop, end: at + from }, removals)?;
        }
    }

    /// Like [`Self::read`], but leaves alone the hidden characters that are not escaped.
    pub(crate) fn read_escapes(
        &mut self,
        text: &str,
        at: usize,
        removals: &mut Removals<'_>,
    ) -> Result<(), Rejected> {
        let mut start = at;
        text.split_inclusive(is_hidden).try_for_each(|piece| {
            let text = piece.strip_suffix(is_hidden).unwrap_or(piece);
            let visible = Visible { text, start, end: start + text.len() };
            start += piece.len();
            self.visible(visible, removals)
        })
    }

    /// Decides all that waits, as at the end of the text. An unfinished escape is still followed if more comes.
    pub(crate) fn settle(&mut self, removals: &mut Removals<'_>) {
        self.sweep.settle(removals);
        if !self.escape.is_empty() {
            self.escape_start = RELEASED;
        }
        if let Some(inner) = &mut self.inner {
            inner.settle(removals);
        }
    }

    /// The offset of the first byte that may yet be removed.
    pub(crate) fn undecided(&self) -> Option<usize> {
        let earlier = |one: Option<usize>, other: Option<usize>| {
            one.map_or(other, |one| Some(one.min(other.unwrap_or(one))))
        };
        let own = earlier(self.sweep.undecided(), (!self.escape.is_empty()).then_some(self.escape_start));
        self.inner.as_ref().map_or(own, |inner| earlier(own, inner.undecided()))
    }

    fn limit_wait(&mut self, now: usize, removals: &mut Removals<'_>) {
        if self.undecided().is_some_and(|since| now.saturating_sub(since) > MAX_WAIT) {
            self.settle(removals);
        }
    }

    /// Takes a hidden character, or one that `strict` replaces.
    fn unwanted(&mut self, candidate: Candidate, removals: &mut Removals<'_>) -> Result<(), Rejected> {
        match removals.profile {
            Profile::Strict => removals.remove(candidate),
            Profile::Strip | Profile::Reject => self.sweep.hidden(candidate, removals),
        }
        self.limit_wait(candidate.end, removals);
        if removals.profile != Profile::Strict || is_hidden(candidate.c) {
            return Ok(());
        }
        self.visible(Visible { text: "\u{FFFD}", start: candidate.start, end: candidate.end }, removals)
    }

    fn visible(&mut self, mut rest: Visible<'_>, removals: &mut Removals<'_>) -> Result<(), Rejected> {
        if !rest.text.is_empty() {
            self.sweep.visible(rest.text, removals);
        }
        while !rest.text.is_empty() {
            rest = match self.position {
                Position::Prose => break,
                Position::Start => self.start(rest),
                Position::Between => self.between(rest),
                Position::AfterObject => {
                    let Some(brace) = rest.text.find('{') else { break };
                    self.position = Position::Between;
                    rest.split_at(brace).1
                }
                Position::Literal if self.escape.is_empty() => self.literal(rest, removals)?,
                Position::Literal => self.continue_escape(rest, removals)?,
            };
        }
        Ok(())
    }

    fn start<'a>(&mut self, text: Visible<'a>) -> Visible<'a> {
        let rest = text.split_at(text.text.len() - text.text.trim_start().len()).1;
        if let Some(opener) = rest.text.bytes().next() {
            self.position = if b"{[\"".contains(&opener) { Position::Between } else { Position::Prose };
            self.object = opener == b'{';
        }
        rest
    }

    fn between<'a>(&mut self, text: Visible<'a>) -> Visible<'a> {
        for (at, byte) in text.text.bytes().enumerate() {
            match (byte, self.object) {
                (b'"', _) => {
                    self.position = Position::Literal;
                    return text.split_at(at + 1).1;
                }
                (b'{', true) | (b'[', false) => self.open += 1,
                (b'}', true) | (b']', false) => self.open = self.open.saturating_sub(1),
                (_, false) if !is_syntax(byte) => {
                    self.position = Position::Prose;
                    break;
                }
                (_, true) if self.open == 0 && !is_syntax(byte) => {
                    self.position = Position::AfterObject;
                    return text.split_at(at).1;
                }
                _ => {}
            }
        }
        text.split_at(text.text.len()).1
    }

    /// Reads up to and including the next backslash, or the end of the literal or its line.
    fn literal<'a>(
        &mut self,
        text: Visible<'a>,
        removals: &mut Removals<'_>,
    ) -> Result<Visible<'a>, Rejected> {
        let stop = memchr3(b'"', b'\\', b'\n', text.text.as_bytes()).unwrap_or(text.text.len());
        let (plain, rest) = text.split_at(stop);
        if self.level < MAX_LEVELS {
            self.inner().visible(plain, removals)?;
        }
        match rest.text.bytes().next() {
            None => {}
            Some(b'\\') if self.level >= MAX_LEVELS => return Err(Rejected::TooDeep),
            Some(b'\\') => {
                self.escape.push('\\');
                self.escape_start = rest.start;
            }
            Some(_) => {
                if let Some(inner) = &mut self.inner {
                    inner.settle(removals);
                    **inner = Self { level: inner.level, ..Self::default() };
                }
                self.position = Position::Between;
            }
        }
        Ok(rest.split_at(1).1)
    }

    /// Adds one character to the escape.
    fn continue_escape<'a>(
        &mut self,
        text: Visible<'a>,
        removals: &mut Removals<'_>,
    ) -> Result<Visible<'a>, Rejected> {
        let (next, rest) = text.split_at(text.text.ceil_char_boundary(1));
        let (start, end) = (self.escape_start, next.end);
        self.escape.push_str(next.text);
        match escape::read(self.escape.as_bytes()) {
            Escape::Unfinished => {}
            Escape::LoneSurrogate => return Err(Rejected::LoneSurrogate),
            Escape::Char(c) => {
                // `\b` is far more often part of a path or a pattern than a backspace.
                let is_unwanted = self.escape.starts_with(r"\u")
                    && (is_hidden(c) || (removals.profile == Profile::Strict && is_undefined(c)));
                self.escape.clear();
                if is_unwanted {
                    self.inner().unwanted(Candidate { c, start, end }, removals)?;
                } else {
                    self.inner()
                        .visible(Visible { text: c.encode_utf8(&mut [0; 4]), start, end }, removals)?;
                }
            }
            Escape::Unknown => {
                self.escape.clear();
                self.inner().visible(Visible { text: "?", start, end: next.start }, removals)?;
                if next.text != "\\" {
                    return Ok(text);
                }
                // Taking `\u200b` out of `\u20\u200b0b` would complete the broken escape, so that goes with it.
                self.escape.push('\\');
                self.limit_wait(end, removals);
            }
        }
        Ok(rest)
    }

    fn inner(&mut self) -> &mut Self {
        let level = self.level + 1;
        self.inner.get_or_insert_with(|| Box::new(Self { level, ..Self::default() }))
    }
}

/// Whether `byte` can stand between literals, in JSON or in Python's `NaN` and `Infinity`.
fn is_syntax(byte: u8) -> bool {
    byte.is_ascii_digit() || b" ,:[]{}\n\r\t+-.EtruefalsnNIiy".contains(&byte)
}
