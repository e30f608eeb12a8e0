//! Text that is cut in the middle of a surrogate pair, as JavaScript's `slice` cuts an emoji.
//!
//! The parser refuses lone surrogates. The one exception is a string named `text` that starts with the
//! second half of a pair or ends with the first. Whoever joins such strings must replace them, or
//! [`clean`](super::clean) refuses them.

use super::parse::unescape;
use super::{CUT, Document, JsonError, JsonLimits, Kind, NodeId, Span};

/// A well-formed escape, as long as that of a half.
const STAND_IN: &str = r"\ufffd";

/// The halves of surrogate pairs at the two ends of a string. [`Document::text`] leaves them out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Halves {
    /// The low surrogate that the string starts with.
    pub leading: Option<u16>,
    /// The high surrogate that it ends with.
    pub trailing: Option<u16>,
}

impl Halves {
    /// The halves at the ends of a string.
    #[inline]
    pub fn of(doc: &Document<'_>, id: NodeId) -> Self {
        let node = doc.node(id);
        if node.flags & CUT == 0 { Self::default() } else { halves_of(doc.source, node.text) }
    }
}

/// Parses a request, reply or event, whose text parts may have [`Halves`]. It must then be cleaned.
#[inline]
pub fn parse_message(bytes: &[u8], limits: JsonLimits) -> Result<Document<'_>, JsonError> {
    match Document::parse(bytes, limits) {
        Err(error @ JsonError::Syntax(_)) => parse_with_halves(bytes, limits).ok_or(error),
        parsed => parsed,
    }
}

/// Parses a copy with stand-ins for the halves. Its offsets are those of the original.
#[cold]
fn parse_with_halves(bytes: &[u8], limits: JsonLimits) -> Option<Document<'_>> {
    let source = str::from_utf8(bytes).ok()?;
    let mut expected = 0;
    let mut copy = None;
    for at in backslashes(bytes).filter(|&at| is_leading(source, at) || is_trailing(source, at)) {
        let copy = copy.get_or_insert_with(|| bytes.to_vec());
        copy.get_mut(at..at + STAND_IN.len())?.copy_from_slice(STAND_IN.as_bytes());
        expected += 1;
    }
    let Document { nodes, added, .. } = Document::parse(copy.as_ref()?, limits).ok()?;
    let mut document = Document { edits: 0, source, nodes, added, plain: false };
    for id in (0..document.nodes.len()).map(NodeId::at) {
        if document.kind(id) == Kind::Text && document.key(id) == "text" {
            let Halves { leading, trailing } = halves_of(source, document.node(id).text);
            let count = leading.into_iter().chain(trailing).count();
            document.nodes.get_mut(id.index())?.flags |= if count > 0 { CUT } else { 0 };
            expected -= count as isize;
        }
    }
    (expected == 0).then_some(document)
}

/// Decodes what lies between a string's halves.
#[cold]
pub(super) fn text_between_halves(doc: &Document<'_>, id: NodeId) -> String {
    let (Halves { leading, trailing }, literal) = (Halves::of(doc, id), doc.literal(id));
    let length = |half: Option<u16>| half.map_or(0, |_| STAND_IN.len());
    let between = literal.get(length(leading)..literal.len() - length(trailing)).unwrap_or_default();
    unescape(&format!("\"{between}\""), Span { start: 1, end: between.len() as u32 + 1 })
}

fn halves_of(source: &str, string: Span) -> Halves {
    let start = string.start as usize;
    let last = backslashes(string.bytes_of(source)).last().map(|at| start + at);
    Halves {
        leading: unit(source, start).filter(|_| is_leading(source, start)),
        trailing: last.filter(|&at| is_trailing(source, at)).and_then(|at| unit(source, at)),
    }
}

/// The offsets of the backslashes that start an escape.
fn backslashes(json: &[u8]) -> impl Iterator<Item = usize> {
    let mut escaped = None;
    memchr::memchr_iter(b'\\', json).filter(move |&at| {
        let starts = escaped != Some(at);
        escaped = starts.then_some(at + 1);
        starts
    })
}

fn is_leading(source: &str, at: usize) -> bool {
    source.get(..at).is_some_and(|before| before.ends_with('"'))
        && matches!(unit(source, at), Some(0xDC00..=0xDFFF))
}

fn is_trailing(source: &str, at: usize) -> bool {
    source.as_bytes().get(at + STAND_IN.len()) == Some(&b'"')
        && matches!(unit(source, at), Some(0xD800..=0xDBFF))
}

/// The value of the `\uXXXX` at `at`.
fn unit(source: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(source.get(at..at + STAND_IN.len())?.strip_prefix(r"\u")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use gate_sanitize::{Cleaner, Profile};

    use super::*;

    fn parse(json: &str) -> Result<Document<'_>, JsonError> {
        parse_message(json.as_bytes(), JsonLimits::default())
    }

    #[test]
    fn halves_are_read_at_the_ends_of_a_text_and_refused_unless_joined() {
        let json = r#"{"text":"\ude00 \\ud83d\n\ud83d"}"#;
        let mut doc = parse(json).unwrap();
        let text = doc.member(NodeId::ROOT, "text").unwrap();
        assert_eq!(Halves::of(&doc, text), Halves { leading: Some(0xDE00), trailing: Some(0xD83D) });
        assert_eq!(doc.text(text), " \\ud83d\n");
        assert!(super::super::clean(&mut doc, &mut Cleaner::new(Profile::Strip)).is_err());
        assert!(Document::parse(json.as_bytes(), JsonLimits::default()).is_err());
    }

    #[test]
    fn a_half_anywhere_else_is_refused() {
        for json in [
            r#"{"name":"\ud83d"}"#,
            r#"{"\ud83d":"a"}"#,
            r#"{"text":["\ud83d"]}"#,
            r#"{"text":"\ud83d "}"#,
            r#"{"text":"\"\ude00"}"#,
            r#"{"text":"\ude00\ude00"}"#,
            r#"{"text":"\ud83d","name":"\ude00"}"#,
        ] {
            assert!(parse(json).is_err(), "{json}");
        }
    }
}
