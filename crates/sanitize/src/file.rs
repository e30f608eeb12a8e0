//! Files, which are not always text, and whose text is not always UTF-8.

use encoding_rs::{Encoding, ISO_2022_JP, REPLACEMENT, UTF_8, UTF_16BE, UTF_16LE};
use memchr::memmem;

use crate::class::{Class, is_hidden, is_undefined};
use crate::cleaner::Cleaner;
use crate::gap::{BLACK_FLAG, FLAG_TAILS};
use crate::profile::Rejected;

const BOM: &str = "\u{FEFF}";

/// Cleans a file that is declared to be text, perhaps in a `charset`. `None` means that nothing changed.
///
/// A file is rewritten only if no byte but those of its hidden characters would change.
pub fn clean_text_file(
    cleaner: &mut Cleaner,
    bytes: &[u8],
    charset: Option<&str>,
) -> Result<Option<Vec<u8>>, Rejected> {
    let (label, declared) = (label(charset), declared_encoding(charset));
    if label.starts_with("utf32") || bytes.starts_with(b"\xFF\xFE\0\0") || bytes.starts_with(b"\0\0\xFE\xFF")
    {
        return check_utf32(cleaner, bytes).map(|()| None);
    }
    let (encoding, bom) = Encoding::for_bom(bytes).unwrap_or((declared, 0));
    if [encoding, declared].iter().any(|&it| it == UTF_16LE || it == UTF_16BE) {
        // Receivers disagree on the byte order where the label and the mark leave any doubt.
        for order in [UTF_16LE, UTF_16BE] {
            refuse_if(order != encoding && order.decode_without_bom_handling(bytes).0.contains(is_tag))?;
        }
    }
    let body = bytes.get(bom..).unwrap_or_default();
    // UTF-8 is often mislabelled, and text in a charset of single bytes is hardly ever UTF-8 by chance.
    let may_be_utf8 = encoding == UTF_8 || encoding.is_single_byte();
    match simdutf8::basic::from_utf8(body) {
        Ok(text) if may_be_utf8 => {
            let bom = if bom > 0 { BOM } else { "" };
            Ok(cleaner.clean(text)?.map(|cleaned| [bom, &cleaned].concat().into_bytes()))
        }
        _ if encoding == UTF_8 => check(cleaner, &read_leniently(body)).map(|()| None),
        _ if encoding == REPLACEMENT => Err(Rejected::Charset),
        _ => clean_encoded(cleaner, body, encoding),
    }
}

pub(crate) fn declared_encoding(charset: Option<&str>) -> &'static Encoding {
    match label(charset).as_str() {
        "utf7" | "unicode11utf7" => REPLACEMENT,
        "utf16" | "utf16le" => UTF_16LE,
        "utf16be" => UTF_16BE,
        _ => charset.and_then(|name| Encoding::for_label(name.as_bytes())).unwrap_or(UTF_8),
    }
}

fn label(charset: Option<&str>) -> String {
    charset.unwrap_or_default().to_ascii_lowercase().replace(['-', '_'], "")
}

/// Refuses a file of any other type that is UTF-8 and holds a bidi override, or tags that are not a flag's.
pub fn check_other_file(cleaner: &mut Cleaner, text: &str) -> Result<(), Rejected> {
    let mut flag_end = 0;
    let overrides = memmem::find_iter(text.as_bytes(), b"\xE2\x80");
    let mut characters = memmem::find_iter(text.as_bytes(), b"\xF3\xA0").chain(overrides);
    let stray = characters.find_map(|at| {
        let (before, rest) = text.split_at_checked(at)?;
        if let Some(tail) =
            FLAG_TAILS.iter().find(|&tail| before.ends_with(BLACK_FLAG) && rest.starts_with(tail))
        {
            flag_end = at + tail.len();
        }
        rest.chars().next().filter(|&c| matches!(c, '\u{202D}' | '\u{202E}') || (is_tag(c) && at >= flag_end))
    });
    stray.inspect(|&c| _ = cleaner.counts.record(c)).map_or(Ok(()), |_| Err(Rejected::HiddenInFile))
}

fn clean_encoded(
    cleaner: &mut Cleaner,
    bytes: &[u8],
    encoding: &'static Encoding,
) -> Result<Option<Vec<u8>>, Rejected> {
    let (text, is_damaged) = encoding.decode_without_bom_handling(bytes);
    if is_damaged && !encoding.is_ascii_compatible() {
        // What the decoder skipped could be anything, such as a terminal's escape sequence.
        return Err(if encoding == ISO_2022_JP { Rejected::Charset } else { Rejected::LoneSurrogate });
    }
    check_as_utf8(bytes)?;
    let Some(cleaned) = cleaner.clean(&text)? else { return Ok(None) };
    let (rewritten, _, is_lossy) = encoding.encode(&cleaned);
    refuse_if(is_lossy || encoding.encode(&text).0 != bytes)?;
    check_as_utf8(&rewritten).map(|()| Some(rewritten.into_owned()))
}

/// Only one byte order can be valid for any text but the oddest, and each that is gets checked.
fn check_utf32(cleaner: &mut Cleaner, bytes: &[u8]) -> Result<(), Rejected> {
    check_as_utf8(bytes)?;
    let read = |unit: fn([u8; 4]) -> u32| {
        bytes.as_chunks().0.iter().map(|&four| char::from_u32(unit(four))).collect::<Option<String>>()
    };
    let mut readings = [u32::from_le_bytes, u32::from_be_bytes].into_iter().filter_map(read).peekable();
    readings.peek().ok_or(Rejected::Charset)?;
    readings.try_for_each(|text| check(cleaner, text.strip_prefix(BOM).unwrap_or(&text)))
}

/// Refuses a text that cleaning would change.
fn check(cleaner: &mut Cleaner, text: &str) -> Result<(), Rejected> {
    refuse_if(cleaner.clean(text)?.is_some())
}

/// A receiver may ignore the charset and read UTF-8 regardless.
fn check_as_utf8(bytes: &[u8]) -> Result<(), Rejected> {
    refuse_if(bytes.utf8_chunks().any(|chunk| chunk.valid().contains(is_unmistakable)))
}

fn refuse_if(hides: bool) -> Result<(), Rejected> {
    if hides { Err(Rejected::HiddenInFile) } else { Ok(()) }
}

fn is_tag(c: char) -> bool {
    Class::of(c) == Some(Class::Tag)
}

/// What a receiver sees that reads the bytes as UTF-8 and skips the errors.
///
/// Runs of GBK or Shift JIS are full of short sequences that are valid UTF-8 by chance. So in non-ASCII text
/// that touches an invalid byte, only the characters that chance does not explain are held against a file.
fn read_leniently(bytes: &[u8]) -> String {
    let counts = |&c: &char| is_unmistakable(c) || !(is_hidden(c) || is_undefined(c));
    let mut reading = String::with_capacity(bytes.len());
    for (index, chunk) in bytes.utf8_chunks().enumerate() {
        let valid = chunk.valid();
        let start = if index == 0 { 0 } else { valid.find(|c: char| c.is_ascii()).unwrap_or(valid.len()) };
        let (head, rest) = valid.split_at(start);
        let middle =
            if chunk.invalid().is_empty() { rest } else { rest.trim_end_matches(|c: char| !c.is_ascii()) };
        reading.extend(head.chars().filter(counts));
        reading.push_str(middle);
        reading.extend(rest.split_at(middle.len()).1.chars().filter(counts));
    }
    reading
}

fn is_unmistakable(c: char) -> bool {
    match Class::of(c) {
        Some(Class::Other) => matches!(c, '\u{2061}'..='\u{206F}' | '\u{E0000}'..='\u{E0FFF}'),
        Some(_) => c.len_utf8() > 2,
        None => false,
    }
}
