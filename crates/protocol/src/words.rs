//! Compares names as leniently as other parsers do.

use gate_sanitize::is_hidden;

/// A key as it could be after cleaning, to a parser that ignores case and underscores.
pub fn fold_key(key: &str) -> impl Iterator<Item = char> + Clone {
    key.chars().filter(|c| *c != '_' && (c.is_ascii_graphic() || !is_hidden(*c))).map(|c| match c {
        '\u{17f}' => 's',
        '\u{212a}' => 'k',
        c => c.to_ascii_lowercase(),
    })
}

/// Whether two names differ only in case and punctuation, as `input-required` and `INPUT_REQUIRED` do.
pub(crate) fn is_same_word(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

/// Whether `text` is `word`, alone or after the name of its enum, as in `ROLE_USER` and `Role.user`.
pub(crate) fn is_variant(text: &str, of_enum: &str, word: &str) -> bool {
    is_same_word(text, word) || letters(text).eq(letters(of_enum).chain(letters(word)))
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes()
        .filter(|byte| !matches!(byte, b'_' | b'-' | b'.' | b' '))
        .map(|byte| byte.to_ascii_lowercase())
}
