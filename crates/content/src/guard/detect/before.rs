//! What a position in a text comes after, which decides whether a match may start there.

use regex_automata::util::look::Look;
use serde::{Deserialize, Serialize};

/// All that is remembered of the bytes that lie in no match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Before {
    #[default]
    Start,
    LineBreak,
    /// White space, or punctuation that sets words apart.
    Gap,
    /// Punctuation that joins the parts of a name or URL.
    Joint,
    Colon,
    Dash,
    Underscore,
    Lower,
    Upper,
    Digit,
    /// A digit and then `.` or `-`, as inside a decimal or a date.
    DigitAndJoint,
    DigitAndSpace,
    /// `[`, and then any numbers that end in `;`, as in a terminal's colour code, whose escape cleaning has removed.
    Bracket,
    /// The same, and then a digit.
    BracketAndDigit,
    /// A whole colour code, such as `[1;31m` or `[K`. The start of `[my.example.com]` looks the same.
    Colour,
    /// A letter of an alphabet other than ASCII's: Latin, Greek, Cyrillic, Hebrew or Arabic.
    Alphabet,
    /// Any other character, or a whole escape such as `\n`, `\u4e2d` or `%20`.
    Other,
    Backslash,
    Percent,
    /// An escape that lacks this many hexadecimal digits.
    Lacks1,
    Lacks2,
    Lacks3,
    Lacks4,
}

/// Where a match may start.
#[derive(Clone, Copy, Debug)]
pub(super) enum Anchor {
    Anywhere,
    /// Not after an ASCII letter or digit.
    Word,
    /// As `Word`, and at a capital inside a name such as `homePhone`.
    Name,
    /// As `Word`, but not inside a token of Base64, where a match that may hold `-` and `_` would never stop starting.
    Token,
    /// As `Word`, but not inside a decimal or a date.
    Number,
    /// As `Number`, but not in a row of numbers.
    LoneNumber,
    /// As `Word`, but not after the colon of a scheme.
    NoScheme,
    /// As `Word`, but not inside a name or URL.
    Apart,
}

impl Before {
    pub(super) const COUNT: usize = Self::Lacks4 as usize + 1;

    pub(super) fn then(self, byte: u8) -> Self {
        match (self, byte) {
            (Self::Backslash, b'n' | b'r' | b't') => Self::Other,
            (Self::Backslash, b'u') => Self::Lacks4,
            (Self::Lacks4, _) if byte.is_ascii_hexdigit() => Self::Lacks3,
            (Self::Lacks3, _) if byte.is_ascii_hexdigit() => Self::Lacks2,
            (Self::Lacks2 | Self::Percent, _) if byte.is_ascii_hexdigit() => Self::Lacks1,
            (Self::Lacks1, _) if byte.is_ascii_hexdigit() => Self::Other,
            (Self::Bracket | Self::BracketAndDigit, b'0'..=b'9') => Self::BracketAndDigit,
            (Self::Bracket | Self::BracketAndDigit, b'm' | b'K') => Self::Colour,
            (Self::BracketAndDigit, b';') | (_, b'[') => Self::Bracket,
            (Self::Digit | Self::BracketAndDigit, b'.' | b'-') => Self::DigitAndJoint,
            (Self::Digit | Self::BracketAndDigit, b' ') => Self::DigitAndSpace,
            (_, b'a'..=b'z') => Self::Lower,
            (_, b'A'..=b'Z') => Self::Upper,
            (_, b'0'..=b'9') => Self::Digit,
            (_, b'\n') => Self::LineBreak,
            (_, b'_') => Self::Underscore,
            (_, b'\\') => Self::Backslash,
            (_, b'%') => Self::Percent,
            (_, b'-') => Self::Dash,
            (_, b':') => Self::Colon,
            (_, b'.' | b'/' | b'@' | b'=' | b'+') => Self::Joint,
            (_, ..0x80) => Self::Gap,
            (Self::Alphabet, 0x80..0xC0) | (_, 0xC3..0xE0) => Self::Alphabet,
            _ => Self::Other,
        }
    }

    /// Whether a match that starts with `byte` is at `anchor`.
    pub(super) fn is_at(self, anchor: Anchor, byte: u8) -> bool {
        let is_word_start =
            || self.is_word() != Some(true) || matches!(self, Self::Underscore | Self::Alphabet);
        match anchor {
            Anchor::Anywhere => true,
            Anchor::Word => is_word_start(),
            Anchor::Name => is_word_start() || (self == Self::Lower && byte.is_ascii_uppercase()),
            Anchor::Token => {
                is_word_start() && !matches!(self, Self::Dash | Self::Underscore | Self::DigitAndJoint)
            }
            Anchor::NoScheme => is_word_start() && self != Self::Colon,
            Anchor::Number => is_word_start() && self != Self::DigitAndJoint,
            Anchor::LoneNumber => {
                is_word_start() && !matches!(self, Self::DigitAndJoint | Self::DigitAndSpace)
            }
            Anchor::Apart => {
                matches!(
                    self,
                    Self::Start
                        | Self::LineBreak
                        | Self::Gap
                        | Self::Bracket
                        | Self::DigitAndSpace
                        | Self::Other
                )
            }
        }
    }

    /// Whether an assertion holds before `next`. If it is not known whether a character is a letter, it holds.
    pub(super) fn satisfies(self, look: Look, next: Option<u8>) -> bool {
        let (left, right) = (self.is_word(), next.map_or(Some(false), |byte| Self::Gap.then(byte).is_word()));
        match look {
            Look::Start => self == Self::Start,
            Look::End => next.is_none(),
            Look::StartLF | Look::StartCRLF => matches!(self, Self::Start | Self::LineBreak),
            Look::EndLF | Look::EndCRLF => matches!(next, None | Some(b'\n' | b'\r')),
            Look::WordAscii | Look::WordUnicode => left.zip(right).is_none_or(|(left, right)| left != right),
            Look::WordAsciiNegate | Look::WordUnicodeNegate => {
                left.zip(right).is_none_or(|(left, right)| left == right)
            }
            Look::WordStartAscii | Look::WordStartUnicode => left != Some(true) && right != Some(false),
            Look::WordEndAscii | Look::WordEndUnicode => left != Some(false) && right != Some(true),
            Look::WordStartHalfAscii | Look::WordStartHalfUnicode => left != Some(true),
            Look::WordEndHalfUnicode => right != Some(true),
            // The built-in rules end with this, and a value may stand in Markdown's underscores.
            Look::WordEndHalfAscii => next.is_none_or(|byte| !byte.is_ascii_alphanumeric()),
        }
    }

    fn is_word(self) -> Option<bool> {
        match self {
            Self::Other | Self::Colour => None,
            Self::Underscore | Self::Lower | Self::Upper | Self::Digit | Self::Alphabet => Some(true),
            Self::BracketAndDigit | Self::Lacks1 | Self::Lacks2 | Self::Lacks3 | Self::Lacks4 => Some(true),
            Self::Start | Self::LineBreak | Self::Gap | Self::Joint | Self::Backslash | Self::Percent => {
                Some(false)
            }
            Self::Colon | Self::Dash | Self::Bracket | Self::DigitAndJoint | Self::DigitAndSpace => {
                Some(false)
            }
        }
    }
}
