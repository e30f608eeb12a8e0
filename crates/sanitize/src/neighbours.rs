//! What the visible characters beside a gap are.

use std::sync::LazyLock;

use foldhash::HashSet;
use icu_properties::props::{
    BidiClass, CanonicalCombiningClass, Emoji, GeneralCategory, GeneralCategoryGroup, Script,
};
use icu_properties::{CodePointMapData, CodePointSetData};

/// Whether `c` belongs to writing that is spelt with ZWNJ or ZWJ.
pub(crate) fn takes_joiners(c: char) -> bool {
    match c {
        '\0'..='\u{590}' => false,
        // The tatweel and these vowel signs are shared by several scripts, so they have none of their own.
        '\u{640}' | '\u{64B}'..='\u{65F}' | '\u{670}' => true,
        _ => match script(c) {
            Script::Hebrew => is_in(GeneralCategoryGroup::Mark, c),
            script => {
                is_joiner_script(script)
                    && is_in(GeneralCategoryGroup::Letter.union(GeneralCategoryGroup::Mark), c)
            }
        },
    }
}

#[rustfmt::skip]
fn is_joiner_script(script: Script) -> bool {
    matches!(
        script,
        Script::Arabic | Script::Syriac | Script::Nko | Script::Mandaic | Script::Mongolian
            | Script::PhagsPa | Script::Adlam | Script::HanifiRohingya | Script::Devanagari
            | Script::Bengali | Script::Gurmukhi | Script::Gujarati | Script::Oriya | Script::Tamil
            | Script::Telugu | Script::Kannada | Script::Malayalam | Script::Sinhala | Script::Tibetan
            | Script::Myanmar | Script::Khmer | Script::Balinese | Script::Javanese | Script::Sundanese
            | Script::Buginese | Script::TaiTham | Script::Limbu | Script::MeeteiMayek | Script::Newa
            | Script::Saurashtra | Script::SylotiNagri | Script::Chakma | Script::Tifinagh
    )
}

/// Whether `c` belongs to a script that puts no spaces between words.
#[rustfmt::skip]
pub(crate) fn is_unspaced(c: char) -> bool {
    !c.is_ascii() && matches!(
        script(c),
        Script::Thai | Script::Lao | Script::Khmer | Script::Myanmar | Script::Tibetan | Script::Javanese
            | Script::Balinese | Script::TaiTham | Script::TaiLe | Script::NewTaiLue | Script::TaiViet
    )
}

pub(crate) fn is_mongolian_letter(c: char) -> bool {
    script(c) == Script::Mongolian && is_in(GeneralCategoryGroup::Letter, c)
}

pub(crate) fn is_combining(c: char) -> bool {
    CodePointMapData::<CanonicalCombiningClass>::new().get(c) != CanonicalCombiningClass::NotReordered
}

pub(crate) fn is_right_to_left(c: char) -> bool {
    c >= '\u{590}'
        && matches!(
            CodePointMapData::<BidiClass>::new().get(c),
            BidiClass::RightToLeft | BidiClass::ArabicLetter | BidiClass::ArabicNumber
        )
        && !is_in(GeneralCategoryGroup::Unassigned, c)
}

pub(crate) fn is_emoji(c: char) -> bool {
    // The library's own test is a binary search, which costs more than all else in a text of emoji.
    static ALL: LazyLock<HashSet<u32>> =
        LazyLock::new(|| CodePointSetData::new::<Emoji>().iter_ranges().flatten().collect());
    ALL.contains(&c.into())
}

/// Whether some emoji has a ZWJ between these two characters.
pub(crate) fn join_in_emoji(before: char, after: char) -> bool {
    static PAIRS: LazyLock<HashSet<(char, char)>> = LazyLock::new(emoji_pairs);
    !before.is_ascii() && PAIRS.contains(&(before, after))
}

fn emoji_pairs() -> HashSet<(char, char)> {
    let toned = emojis::iter().filter_map(emojis::Emoji::skin_tones).flatten();
    let mut pairs = HashSet::default();
    for emoji in emojis::iter().chain(toned) {
        let members = emoji.as_str().split('\u{200D}').map(|member| member.trim_end_matches('\u{FE0F}'));
        let adjacent = members.clone().zip(members.skip(1));
        pairs.extend(adjacent.filter_map(|(left, right)| left.chars().next_back().zip(right.chars().next())));
    }
    pairs
}

/// Script and not Script_Extensions, which would take in accents that Latin also uses.
fn script(c: char) -> Script {
    CodePointMapData::<Script>::new().get(c)
}

pub(crate) fn is_in(group: GeneralCategoryGroup, c: char) -> bool {
    group.contains(CodePointMapData::<GeneralCategory>::new().get(c))
}
