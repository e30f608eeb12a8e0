//! A parsed text with slots. A text that differs from it only inside those strings needs no parse.

use gate_sanitize::{Profile, is_plain_json};
use jiter::Jiter;

use super::{Document, ESCAPED, Kind, Node, NodeId};

/// A stream keeps its template while it is idle, and a longer event is no token.
const MAX_SOURCE: usize = 2048;
/// Each slot may move every node, so a text with more is cheaper to parse.
const MAX_SLOTS: usize = 32;

#[derive(Debug)]
pub(crate) struct Template {
    source: Box<[u8]>,
    nodes: Box<[Node]>,
    /// The strings that may differ, in the order of the source.
    slots: Box<[NodeId]>,
}

impl Template {
    /// Whether the document is short, has nothing hidden in it, and is just as it was parsed.
    pub(crate) fn suits(doc: &Document<'_>) -> bool {
        doc.source.len() <= MAX_SOURCE && doc.plain && doc.edits == 0 && doc.added.is_empty()
    }

    /// `None` if the document does not suit, or there are too many slots.
    pub(crate) fn new(doc: &Document<'_>, mut slots: Vec<NodeId>) -> Option<Self> {
        slots.retain(|slot| doc.kind(*slot) == Kind::Text);
        slots.sort_unstable_by_key(|slot| slot.number());
        slots.dedup();
        (Self::suits(doc) && slots.len() <= MAX_SLOTS).then(|| Self {
            source: doc.source.as_bytes().into(),
            nodes: doc.nodes.as_slice().into(),
            slots: slots.into(),
        })
    }

    /// The document that parsing `bytes` would give, if they are this text with other strings in its slots.
    pub(crate) fn fill<'s>(&self, bytes: &'s [u8]) -> Option<Document<'s>> {
        if bytes.len() > MAX_SOURCE {
            return None;
        }
        let (mut nodes, mut matched, mut rest) = (self.nodes.to_vec(), 0, bytes);
        for slot in &self.slots {
            let old = self.nodes.get(slot.index())?.text;
            rest = rest.strip_prefix(self.source.get(matched..old.start as usize)?)?;
            let start = bytes.len() - rest.len();
            let mut string = Jiter::new(bytes.get(start - 1..)?);
            let text = string.known_bytes().ok()?;
            (matched, rest) = (old.end as usize, rest.get(text.len()..)?);
            let end = u32::try_from(start + text.len()).ok()?;
            let old_end = nodes.get(slot.index())?.text.end;
            if end != old_end {
                nodes.iter_mut().for_each(|node| node.shift(old_end, end));
            }
            let node = nodes.get_mut(slot.index())?;
            (node.text.end, node.flags) = (end, if text.contains(&b'\\') { ESCAPED } else { 0 });
        }
        if rest != self.source.get(matched..)? {
            return None;
        }
        let source = simdutf8::basic::from_utf8(bytes).ok()?;
        let plain = is_plain_json(source, Profile::Strip);
        Some(Document { source, nodes, added: String::new(), plain, edits: 0 })
    }

    /// The memory that it takes on the heap.
    pub(crate) fn heap_size(&self) -> usize {
        self.source.len() + size_of_val(&*self.nodes) + size_of_val(&*self.slots)
    }
}
