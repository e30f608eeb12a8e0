//! Writes a document back out.

use std::borrow::Cow;

use jiter::JsonWriter;

use super::{DIRTY, Document, KEY_ADDED, Kind, NodeId, Span};

impl<'s> Document<'s> {
    /// The JSON text of a value, with every edit.
    pub fn to_bytes(&self, id: NodeId) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.literal(id).len() + self.added.len().min(4096) + 64);
        self.write(id, &mut out);
        out
    }

    /// The length of a value's text, with every edit. That of a string leaves out its quotes.
    pub fn written_size(&self, id: NodeId) -> usize {
        if self.node(id).flags & DIRTY == 0 { self.literal(id).len() } else { self.to_bytes(id).len() }
    }

    /// [`Self::to_bytes`] as a string.
    pub fn to_json(&self, id: NodeId) -> String {
        String::from_utf8(self.to_bytes(id)).unwrap_or_default()
    }

    /// The JSON text of the top value, which is a part of the source if nothing has changed.
    pub fn whole(&self) -> Cow<'s, [u8]> {
        match self.node(NodeId::ROOT).untouched() {
            Some(span) => span.bytes_of(self.source).into(),
            None => self.to_bytes(NodeId::ROOT).into(),
        }
    }

    /// Appends the JSON text of a value to `out`.
    pub fn write(&self, id: NodeId, out: &mut Vec<u8>) {
        let mut writer = Writer { doc: self, run: Span::default(), out };
        writer.value(id);
        writer.flushed();
    }
}

/// Output that follows the source is not copied until it departs from it, and then in one piece.
struct Writer<'a> {
    doc: &'a Document<'a>,
    run: Span,
    out: &'a mut Vec<u8>,
}

impl Writer<'_> {
    #[inline(always)]
    fn value(&mut self, id: NodeId) {
        match self.doc.node(id).untouched() {
            Some(span) => self.copy(span),
            None => self.edited(id),
        }
    }

    fn edited(&mut self, id: NodeId) {
        let (doc, node) = (self.doc, self.doc.node(id));
        let [open, close] = match node.kind {
            Kind::Text => return write_string(doc.literal(id), self.flushed()),
            Kind::Object if node.flags & DIRTY != 0 => *b"{}",
            Kind::List if node.flags & DIRTY != 0 => *b"[]",
            _ => return self.flushed().extend_from_slice(doc.literal(id).as_bytes()),
        };
        self.punctuation(open);
        for (index, child) in doc.children(id).enumerate() {
            if index > 0 {
                self.punctuation(b',');
            }
            if node.kind == Kind::Object { self.member(child) } else { self.value(child) }
        }
        self.punctuation(close);
    }

    #[inline(always)]
    fn member(&mut self, id: NodeId) {
        let node = self.doc.node(id);
        match ((node.flags & KEY_ADDED == 0).then(|| node.key.quoted()), node.untouched()) {
            (Some(key), Some(value)) => return self.copy(Span { start: key.start, end: value.end }),
            (Some(key), None) => self.copy(key),
            (None, _) => write_string(self.doc.key(id), self.flushed()),
        }
        self.punctuation(b':');
        self.value(id);
    }

    #[inline]
    fn copy(&mut self, span: Span) {
        if span.start != self.run.end {
            self.flushed();
            self.run.start = span.start;
        }
        self.run.end = span.end;
    }

    #[inline]
    fn punctuation(&mut self, mark: u8) {
        if self.doc.source.as_bytes().get(self.run.end as usize) == Some(&mark) {
            self.run.end += 1;
        } else {
            self.flushed().push(mark);
        }
    }

    #[inline]
    fn flushed(&mut self) -> &mut Vec<u8> {
        if self.run.start != self.run.end {
            self.out.extend_from_slice(self.run.bytes_of(self.doc.source));
            self.run.start = self.run.end;
        }
        self.out
    }
}

/// Appends `text` as a JSON string.
pub(crate) fn write_string(text: &str, out: &mut Vec<u8>) {
    if text.len() <= 128 && !needs_escapes(text.as_bytes()) {
        out.push(b'"');
        out.extend_from_slice(text.as_bytes());
        out.push(b'"');
        return;
    }
    let mut writer = JsonWriter::new(out);
    // Only a failed allocation can fail this, and it leaves text that no parser accepts.
    let _ = writer.write_str(text);
    writer.finish();
}

/// Blocks of a fixed size, the last overlapping, compile to a few vector instructions.
fn needs_escapes(text: &[u8]) -> bool {
    let any =
        |block: &[u8]| block.iter().fold(false, |any, b| any | (*b < 0x20) | (*b == b'"') | (*b == b'\\'));
    match text.last_chunk::<16>() {
        Some(last) => any(last) || text.as_chunks::<16>().0.iter().any(|block| any(block)),
        None => any(text),
    }
}
