//! Skips text that cannot hide anything, sixteen bytes at a time.
//!
//! A vector test on three consecutive bytes marks the places where a character of interest might start, and
//! only those are decoded. It needs nothing beyond SSE2 or NEON. Tests try every code point against it.

use std::ops::Range;

use wide::u8x16;

use crate::class::{is_hidden, is_undefined};
use crate::escape;
use crate::profile::Profile;

const LANES: usize = 16;
/// Each lane also looks at the two bytes that follow it.
const WINDOW: usize = LANES + 2;
const LONG_WINDOW: usize = 3 * LANES + WINDOW;

/// Whether `text` holds any hidden character, even one that cleaning would keep.
#[inline]
pub fn has_hidden(text: &str) -> bool {
    finds_any::<false, false>(text)
}

/// Whether cleaning is certain to accept every string and key in this JSON text, and to change none.
///
/// `json_text` is a whole document or the inside of one string literal, with its escapes as written.
/// `false` means only that the strings must be decoded and cleaned to find out.
#[inline]
pub fn is_plain_json(json_text: &str, profile: Profile) -> bool {
    match profile {
        Profile::Strict => !finds_any::<true, true>(json_text),
        Profile::Strip | Profile::Reject => !finds_any::<false, true>(json_text),
    }
}

#[inline]
fn finds_any<const STRICT: bool, const ESCAPES: bool>(text: &str) -> bool {
    !(text.len() < WINDOW && is_printable::<ESCAPES>(text.as_bytes()))
        && Search::<STRICT, ESCAPES>::new(text).find(0).is_some()
}

/// One pass over a text for its hidden characters. `STRICT` adds private-use and unassigned ones, and
/// `ESCAPES` adds the JSON escapes that may spell any of those.
pub(crate) struct Search<'a, const STRICT: bool, const ESCAPES: bool = false> {
    text: &'a str,
    /// The bytes that were tested last. Hidden characters come in crowds, so one test serves many.
    tested: Range<usize>,
    /// One bit for each of those bytes that has yet to get a closer look.
    marks: u64,
}

impl<'a, const STRICT: bool, const ESCAPES: bool> Search<'a, STRICT, ESCAPES> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, tested: 0..0, marks: 0 }
    }

    /// The offset of the next one that is at or after `from`.
    #[inline]
    pub(crate) fn find(&mut self, from: usize) -> Option<usize> {
        loop {
            while self.marks != 0 {
                let candidate = self.tested.start + self.marks.trailing_zeros() as usize;
                self.marks &= self.marks - 1;
                if candidate >= from && confirm::<STRICT>(self.text, candidate) {
                    return Some(candidate);
                }
            }
            (self.tested, self.marks) = self.next_marks(self.tested.end.max(from))?;
        }
    }

    fn next_marks(&self, mut at: usize) -> Option<(Range<usize>, u64)> {
        loop {
            let rest = self.text.as_bytes().get(at..)?;
            let (marks, step) = if rest.len() >= LONG_WINDOW {
                (candidates::<STRICT, ESCAPES, 4>(rest), 4 * LANES)
            } else if is_printable_end::<ESCAPES>(self.text) {
                return None;
            } else if rest.len() >= WINDOW {
                (candidates::<STRICT, ESCAPES, 1>(rest), LANES)
            } else if is_printable::<ESCAPES>(rest) {
                return None;
            } else {
                let mut window = [b' '; WINDOW];
                window.get_mut(..rest.len())?.copy_from_slice(rest);
                (candidates::<STRICT, ESCAPES, 1>(&window), LANES)
            };
            if marks != 0 {
                return Some((at..at + step, marks));
            }
            at += step;
        }
    }
}

#[inline]
fn is_printable<const ESCAPES: bool>(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| matches!(byte, b' '..=b'~') && !(ESCAPES && byte == b'\\'))
}

/// Tests all that long steps can leave over, in one piece that overlaps them.
#[inline(always)]
fn is_printable_end<const ESCAPES: bool>(text: &str) -> bool {
    let end = text.as_bytes().last_chunk::<{ 5 * LANES }>();
    end.is_some_and(|end| Survey::of::<ESCAPES, 5>(end).is_printable())
}

/// What some windows hold, which says which groups of tests could find anything in them.
struct Survey {
    lowest: u8x16,
    highest: u8x16,
    backslash: bool,
}

impl Survey {
    #[inline(always)]
    fn of<const ESCAPES: bool, const N: usize>(bytes: &[u8]) -> Self {
        let (mut lowest, mut highest, mut backslashes) =
            (u8x16::splat(0xFF), u8x16::splat(0), u8x16::splat(0));
        for window in (0..N).map(|index| load(bytes, index * LANES)) {
            (lowest, highest) = (lowest.min(window), highest.max(window));
            backslashes |= is(window, b'\\');
        }
        Self { lowest, highest, backslash: ESCAPES && backslashes.to_bitmask() != 0 }
    }

    #[inline(always)]
    fn is_printable(&self) -> bool {
        !self.backslash
            && (within(self.lowest, 0x00, 0x1F) | within(self.highest, 0x7F, 0xFF)).to_bitmask() == 0
    }
}

#[inline(always)]
fn load(bytes: &[u8], at: usize) -> u8x16 {
    u8x16::from_array(bytes.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or_default())
}

#[inline]
fn confirm<const STRICT: bool>(text: &str, at: usize) -> bool {
    let unwanted = |c| is_hidden(c) || (STRICT && is_undefined(c));
    match text.get(at..).and_then(|rest| rest.chars().next()) {
        Some('\\') => escape::may_spell(text.as_bytes(), at, unwanted),
        Some(c) => unwanted(c),
        None => false,
    }
}

/// One bit for each byte of the first `N` windows, set where a closer look is needed.
#[inline(always)]
fn candidates<const STRICT: bool, const ESCAPES: bool, const N: usize>(bytes: &[u8]) -> u64 {
    let survey = Survey::of::<ESCAPES, N>(bytes);
    if survey.is_printable() {
        return 0;
    }
    let beyond_ascii = survey.highest.to_bitmask() != 0;
    let beyond_two_bytes = within(survey.highest, 0xE1, 0xFF).to_bitmask() != 0;
    let any = |test: fn(u8x16) -> u8x16| {
        (0..N).fold(u8x16::splat(0), |any, index| any | test(load(bytes, index * LANES))).to_bitmask() != 0
    };
    let control = within(survey.lowest, 0x00, 0x1F).to_bitmask() != 0;
    let beyond_cjk = beyond_two_bytes && any(|a| within(a, 0xE1, 0xE2) | within(a, 0xF0, 0xFF));
    let mut all = 0;
    for at in (0..N).map(|index| index * LANES) {
        let (a, b, c) = (load(bytes, at), load(bytes, at + 1), load(bytes, at + 2));
        let mut marks = is(a, 0x7F);
        if control {
            marks |= within(a, 0x00, 0x1F) & !within(a, b'\t', b'\r');
        }
        if survey.backslash {
            marks |= may_start_escape(a, b, c);
        }
        if beyond_ascii {
            marks |= may_start_short_hidden(a, b);
            if beyond_two_bytes {
                marks |= may_start_hidden_among_cjk(a, b);
            }
            if beyond_cjk {
                marks |= may_start_long_hidden(a, b, c);
            }
            if STRICT {
                marks |= may_start_undefined(a, b, c);
            }
        }
        all |= u64::from(marks.to_bitmask()) << at;
    }
    all
}

#[inline(always)]
fn may_start_escape(a: u8x16, b: u8x16, c: u8x16) -> u8x16 {
    // U+4000 to U+9FFF are all assigned and visible, which spares escaped Chinese a closer look.
    let unicode = is(b, b'u') & !within(c, b'4', b'9');
    is(a, b'\\') & (unicode | is(b, b'b') | (is(b, b'\\') & is(c, b'\\')))
}

#[inline(always)]
fn may_start_short_hidden(a: u8x16, b: u8x16) -> u8x16 {
    (is(a, 0xC2) & (within(b, 0x80, 0x9F) | is(b, 0xAD)))
        | (is(a, 0xCD) & is(b, 0x8F))
        | (is(a, 0xD8) & is(b, 0x9C))
}

/// Chinese and Japanese punctuation shares its first byte with a filler and with the specials.
#[inline(always)]
fn may_start_hidden_among_cjk(a: u8x16, b: u8x16) -> u8x16 {
    (is(a, 0xE3) & is(b, 0x85)) | (is(a, 0xEF) & !within(b, 0xBC, 0xBD))
}

#[inline(always)]
fn may_start_long_hidden(a: u8x16, b: u8x16, c: u8x16) -> u8x16 {
    let hangul_fillers = is(a, 0xE1) & is(b, 0x85);
    let khmer_and_mongolian = is(a, 0xE1) & ((is(b, 0x9E) & within(c, 0xB4, 0xB5)) | is(b, 0xA0));
    let punctuation =
        is(a, 0xE2) & (is(b, 0x81) | (is(b, 0x80) & (within(c, 0x8B, 0x8F) | within(c, 0xAA, 0xAE))));
    let emoji = is(a, 0xF0) & is(b, 0x9F) & !is(c, 0xBF);
    let astral = within(a, 0xF0, 0xFF) & !emoji;
    hangul_fillers | khmer_and_mongolian | punctuation | astral
}

/// Every character outside the fully assigned ranges of Latin, Cyrillic, Arabic, Han and punctuation.
#[inline(always)]
fn may_start_undefined(a: u8x16, b: u8x16, c: u8x16) -> u8x16 {
    let letters = within(a, 0xD0, 0xD3) | within(a, 0xD8, 0xDB) | within(a, 0xE4, 0xE9);
    let punctuation = (within(a, 0xE2, 0xE3) & is(b, 0x80)) | (is(a, 0xEF) & is(b, 0xBC) & !is(c, 0x80));
    within(a, 0xCD, 0xFF) & !(letters | punctuation)
}

#[inline(always)]
fn is(bytes: u8x16, value: u8) -> u8x16 {
    bytes.simd_eq(u8x16::splat(value))
}

#[inline(always)]
fn within(bytes: u8x16, low: u8, high: u8) -> u8x16 {
    let offset = bytes - u8x16::splat(low);
    offset.min(u8x16::splat(high - low)).simd_eq(offset)
}
