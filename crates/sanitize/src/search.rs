//! Skips text that cannot hide anything, 64 bytes at a time, with the widest vectors that the CPU has.
//!
//! A vector test on three consecutive bytes marks the places where a character of interest might start, and
//! only those are decoded. Tests try every code point against it.
//!
//! 64 KB of mixed scripts take 4.8 µs with AVX-512, against 11 with SSE2 alone. That is 8% of such a call.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x64, u8x64};

use crate::class::{is_hidden, is_undefined};
use crate::escape;
use crate::profile::Profile;

const LANES: usize = 64;
/// Each lane also looks at the two bytes that follow it.
const WINDOW: usize = LANES + 2;
/// A text that is shorter is quicker to test a byte at a time.
const SHORT: usize = 16;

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
    Search::<STRICT, ESCAPES>::new(text).find(0).is_some()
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

    #[inline]
    fn next_marks(&self, from: usize) -> Option<(Range<usize>, u64)> {
        let rest = self.text.as_bytes().get(from..)?;
        if rest.len() < SHORT && is_printable::<ESCAPES>(rest) {
            return None;
        }
        let (at, marks) = dispatch!(Level::new(), simd => first_marks::<_, STRICT, ESCAPES>(simd, rest))?;
        Some((from + at..from + at + LANES, marks))
    }
}

/// The offset of the first window that has any marks, and those marks.
///
/// This and all that it calls must be inlined, to be compiled for the CPU that `dispatch!` finds.
#[inline(always)]
fn first_marks<S: Simd, const STRICT: bool, const ESCAPES: bool>(
    simd: S,
    text: &[u8],
) -> Option<(usize, u64)> {
    let mut padded;
    for at in (0..text.len()).step_by(LANES) {
        let rest = text.get(at..)?;
        let window = match rest.first_chunk() {
            Some(window) => window,
            None if is_printable::<ESCAPES>(rest) => break,
            None => {
                padded = [b' '; WINDOW];
                padded.get_mut(..rest.len())?.copy_from_slice(rest);
                &padded
            }
        };
        let marks = candidates::<S, STRICT, ESCAPES>(simd, window);
        if marks != 0 {
            return Some((at, marks));
        }
    }
    None
}

/// A fold has no early exit, so the compiler vectorises it.
#[inline(always)]
fn is_printable<const ESCAPES: bool>(bytes: &[u8]) -> bool {
    bytes.iter().fold(true, |all, &byte| all & matches!(byte, b' '..=b'~') & !(ESCAPES && byte == b'\\'))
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

/// One bit for each lane of the window, set where a closer look is needed.
#[inline(always)]
fn candidates<S: Simd, const STRICT: bool, const ESCAPES: bool>(simd: S, window: &[u8; WINDOW]) -> u64 {
    let [a, b, c] = [load(simd, window, 0), load(simd, window, 1), load(simd, window, 2)];
    let mut marks = is(a, 0x7F) | (within(a, 0x00, 0x1F) & !within(a, b'\t', b'\r'));
    if ESCAPES && is(a, b'\\').any_true() {
        marks |= may_start_escape(a, b, c);
    }
    if within(a, 0x80, 0xFF).any_true() {
        marks |= may_start_short_hidden(a, b) | may_start_hidden_among_cjk(a, b);
        if (within(a, 0xE1, 0xE2) | within(a, 0xF0, 0xFF)).any_true() {
            marks |= may_start_long_hidden(a, b, c);
        }
        if STRICT {
            marks |= may_start_undefined(a, b, c);
        }
    }
    marks.to_bitmask()
}

#[inline(always)]
fn load<S: Simd>(simd: S, window: &[u8; WINDOW], at: usize) -> u8x64<S> {
    u8x64::load_array_ref(simd, window.get(at..).and_then(<[u8]>::first_chunk).unwrap_or(&[0; LANES]))
}

#[inline(always)]
fn may_start_escape<S: Simd>(a: u8x64<S>, b: u8x64<S>, c: u8x64<S>) -> mask8x64<S> {
    // U+4000 to U+9FFF are all assigned and visible, which spares escaped Chinese a closer look.
    let unicode = is(b, b'u') & !within(c, b'4', b'9');
    is(a, b'\\') & (unicode | is(b, b'b') | (is(b, b'\\') & is(c, b'\\')))
}

#[inline(always)]
fn may_start_short_hidden<S: Simd>(a: u8x64<S>, b: u8x64<S>) -> mask8x64<S> {
    (is(a, 0xC2) & (within(b, 0x80, 0x9F) | is(b, 0xAD)))
        | (is(a, 0xCD) & is(b, 0x8F))
        | (is(a, 0xD8) & is(b, 0x9C))
}

/// Chinese and Japanese punctuation shares its first byte with a filler and with the specials.
#[inline(always)]
fn may_start_hidden_among_cjk<S: Simd>(a: u8x64<S>, b: u8x64<S>) -> mask8x64<S> {
    (is(a, 0xE3) & is(b, 0x85)) | (is(a, 0xEF) & !within(b, 0xBC, 0xBD))
}

#[inline(always)]
fn may_start_long_hidden<S: Simd>(a: u8x64<S>, b: u8x64<S>, c: u8x64<S>) -> mask8x64<S> {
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
fn may_start_undefined<S: Simd>(a: u8x64<S>, b: u8x64<S>, c: u8x64<S>) -> mask8x64<S> {
    let letters = within(a, 0xD0, 0xD3) | within(a, 0xD8, 0xDB) | within(a, 0xE4, 0xE9);
    let punctuation = (within(a, 0xE2, 0xE3) & is(b, 0x80)) | (is(a, 0xEF) & is(b, 0xBC) & !is(c, 0x80));
    within(a, 0xCD, 0xFF) & !(letters | punctuation)
}

#[inline(always)]
fn is<S: Simd>(bytes: u8x64<S>, value: u8) -> mask8x64<S> {
    bytes.simd_eq(value)
}

#[inline(always)]
fn within<S: Simd>(bytes: u8x64<S>, low: u8, high: u8) -> mask8x64<S> {
    (bytes - low).simd_le(high - low)
}
