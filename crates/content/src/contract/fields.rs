//! What the protocol's own fields may hold under a contract, so that none of them can carry prose.

use gate_protocol::json::{Document, NodeId};
use gate_protocol::{Content, Parts};

use super::is_token;

const MAX_WORD: usize = 64;
/// RFC 6838 allows a type and a subtype 127 characters each, and file systems a name 255.
const MAX_LABEL: usize = 255;
/// A time with nanoseconds and an offset has 35 characters.
const MAX_TIMESTAMP: usize = 40;

/// Whether `text` is a short identifier, such as `function_response` or `billing/refund`.
pub(super) fn is_word(text: &str) -> bool {
    (1..=MAX_WORD).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:/".contains(&byte))
}

pub(super) fn is_uri(text: &str) -> bool {
    text.len() <= MAX_LABEL && text.contains(':') && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Whether `text` is written like a time. Older SDKs leave out the offset, so it is not parsed.
pub(super) fn is_timestamp(text: &str) -> bool {
    text.len() <= MAX_TIMESTAMP
        && text.bytes().all(|byte| byte.is_ascii_digit() || b"-:.+ TZtz".contains(&byte))
}

/// Whether `text` is a media type or range, whose parameters are words or lists of words.
pub(super) fn is_media_type(text: &str) -> bool {
    let is_name = |name: &str| name == "*" || is_token(name);
    let is_parameter = |(name, value): (&str, &str)| {
        let value = value.strip_prefix('"').and_then(|quoted| quoted.strip_suffix('"')).unwrap_or(value);
        let is_item = |item: &str| item.trim().bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"');
        is_token(name) && value.split(',').all(is_item)
    };
    let mut pieces = text.split(';').map(str::trim);
    text.len() <= MAX_LABEL
        && pieces
            .next()
            .and_then(|it| it.split_once('/'))
            .is_some_and(|(kind, sub)| is_name(kind) && is_name(sub))
        && pieces.all(|piece| piece.is_empty() || piece.split_once('=').is_some_and(is_parameter))
}

fn is_file_name(text: &str) -> bool {
    text.chars().nth(MAX_LABEL).is_none() && !text.contains(char::is_control)
}

/// Removes each media type and file name that is not one, and counts them. A file keeps its type, which
/// says how to read it; the contract refuses a malformed one.
pub(super) fn drop_malformed_labels(doc: &mut Document<'_>, parts: &mut Parts) -> usize {
    let mut dropped = 0;
    let mut check = |label: &mut Option<NodeId>, is_valid: fn(&str) -> bool| {
        if let Some(node) = label.take_if(|node| !is_valid(&doc.text(*node))) {
            doc.remove(node);
            dropped += 1;
        }
    };
    for part in parts.as_mut_slice() {
        match part.content {
            Content::Text(_) | Content::Data(_) => check(&mut part.media_type, is_media_type),
            Content::Bytes(_) | Content::Link(_) => check(&mut part.filename, is_file_name),
        }
    }
    dropped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_media_type_may_have_parameters_but_no_sentence() {
        for text in [
            "application/json",
            "image/*",
            "text/plain; charset=\"UTF-8\";",
            "video/mp4; codecs=\"avc1.42E01E, mp4a.40.2\"",
            "application/ld+json;profile=\"https://example.com/p\"",
        ] {
            assert!(is_media_type(text), "{text}");
        }
        for text in ["", "json", "pay the/invoice", "a/b; pay it", "a/b; note=\"pay it\"", "a/b; x=\"1;y=2\""]
        {
            assert!(!is_media_type(text), "{text}");
        }
    }

    #[test]
    fn a_timestamp_need_not_have_an_offset() {
        assert!(is_timestamp("2027-03-01T09:00:00.123456"));
        assert!(is_timestamp("2027-03-01T09:00:00.123456789+05:30"));
        assert!(!is_timestamp("2027-03-01T09:00:00Z[pay=now]"));
    }
}
