//! Which characters are hidden, and the classes that they are counted in.

use std::ops::AddAssign;

use icu_properties::CodePointMapData;
use icu_properties::props::GeneralCategory;

/// A family of hidden characters. The set is small enough to label a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Direction marks, embeddings, overrides and isolates.
    Bidi,
    /// Tag characters, which mirror ASCII.
    Tag,
    /// Zero-width spaces and joiners.
    ZeroWidth,
    /// Variation selectors.
    Selector,
    /// C0 and C1 controls that are not white space.
    Control,
    /// Soft hyphens, fillers, invisible operators, noncharacters, and whatever `strict` replaces.
    Other,
}

impl Class {
    /// Every class.
    pub const ALL: [Self; 6] =
        [Self::Bidi, Self::Tag, Self::ZeroWidth, Self::Selector, Self::Control, Self::Other];

    /// The class of a hidden character, or `None` for a visible one.
    ///
    /// The ranges are written out for speed. A test compares them with the Unicode properties.
    #[inline]
    pub fn of(c: char) -> Option<Self> {
        Some(match u32::from(c) {
            0x20..=0x7E => return None,
            0x00..=0x08 | 0x0E..=0x1F | 0x7F..=0x84 | 0x86..=0x9F => Self::Control,
            0x061C | 0x200E | 0x200F | 0x202A..=0x202E | 0x2066..=0x2069 => Self::Bidi,
            0x034F | 0x180E | 0x200B..=0x200D | 0x2060 | 0xFEFF => Self::ZeroWidth,
            0x180B..=0x180D | 0x180F | 0xFE00..=0xFE0F | 0xE0100..=0xE01EF => Self::Selector,
            0xE0000..=0xE007F => Self::Tag,
            0xAD | 0x115F | 0x1160 | 0x17B4 | 0x17B5 | 0x2061..=0x2065 | 0x206A..=0x206F => Self::Other,
            0x3164 | 0xFDD0..=0xFDEF | 0xFFA0 | 0xFFF0..=0xFFFC | 0x13430..=0x1343F => Self::Other,
            0x1BCA0..=0x1BCA3 | 0x1D159 | 0x1D173..=0x1D17A => Self::Other,
            0xE0080..=0xE00FF | 0xE01F0..=0xE0FFF => Self::Other,
            plane_end if plane_end & 0xFFFE == 0xFFFE => Self::Other,
            _ => return None,
        })
    }

    /// The name used in audit records and metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Bidi => "bidi",
            Self::Tag => "tag",
            Self::ZeroWidth => "zero_width",
            Self::Selector => "selector",
            Self::Control => "control",
            Self::Other => "other",
        }
    }
}

/// Whether a reader would not see `c`.
#[inline]
pub fn is_hidden(c: char) -> bool {
    // Most text lies in these stretches, and is spared the search through the classes.
    !matches!(u32::from(c), 0x20..=0x7E | 0xAE..=0x34E | 0x61D..=0x115E | 0x3165..=0xFDCF | 0x1F000..=0x1FFFD)
        && Class::of(c).is_some()
}

/// Whether Unicode gives `c` no meaning.
pub(crate) fn is_undefined(c: char) -> bool {
    let category = CodePointMapData::<GeneralCategory>::new().get(c);
    matches!(category, GeneralCategory::PrivateUse | GeneralCategory::Unassigned)
}

/// How many characters of each class were removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts([u64; Class::ALL.len()]);

impl Counts {
    /// The sum over all classes.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// The classes that occurred, each with its count.
    pub fn iter(&self) -> impl Iterator<Item = (Class, u64)> + use<> {
        Class::ALL.into_iter().zip(self.0).filter(|&(_, count)| count > 0)
    }

    /// Counts `c`, and gives its class if it is hidden.
    pub(crate) fn record(&mut self, c: char) -> Option<Class> {
        let class = Class::of(c);
        if let Some(count) = self.0.get_mut(class.unwrap_or(Class::Other) as usize) {
            *count += 1;
        }
        class
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        for (count, more) in self.0.iter_mut().zip(other.0) {
            *count += more;
        }
    }
}
