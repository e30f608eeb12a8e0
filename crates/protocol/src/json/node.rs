//! The nodes of a document's tree, which point into its text.

use std::num::NonZeroU32;

/// A value in a [`Document`](super::Document).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(NonZeroU32);

/// The type of a JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "JSON's own types")]
pub enum Kind {
    Null,
    Bool,
    Number,
    Text,
    List,
    Object,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub(super) key: Span,
    /// The value's text; for a string, what lies between the quotes.
    pub(super) text: Span,
    pub(super) parent: Option<NodeId>,
    pub(super) first: Option<NodeId>,
    pub(super) next: Option<NodeId>,
    pub(super) kind: Kind,
    pub(super) flags: u8,
}

// The documented bounds on memory count on this.
const _: () = assert!(size_of::<Node>() == 32);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    pub(super) start: u32,
    pub(super) end: u32,
}

/// The string's source text holds escapes.
pub(super) const ESCAPED: u8 = 1;
pub(super) const KEY_ADDED: u8 = 2;
pub(super) const TEXT_ADDED: u8 = 4;
/// Something below the container has changed.
pub(super) const DIRTY: u8 = 8;
pub(super) const REMOVED: u8 = 16;
/// The string was cleaned with its neighbours, and must not be cleaned again alone.
pub(super) const CLEANED: u8 = 32;
/// The string has [`Halves`](super::Halves).
pub(super) const CUT: u8 = 64;

pub(super) const ABSENT: Node = Node {
    key: Span { start: 0, end: 0 },
    text: Span { start: 0, end: 0 },
    parent: None,
    first: None,
    next: None,
    kind: Kind::Null,
    flags: 0,
};

impl Node {
    /// Where the value lies in the source, if nothing in it has changed.
    #[inline]
    pub(super) fn untouched(&self) -> Option<Span> {
        (self.flags & (DIRTY | TEXT_ADDED) == 0)
            .then(|| if self.kind == Kind::Text { self.text.quoted() } else { self.text })
    }

    /// Follows the source, in which all that came after the offset `from` now comes after `to`.
    pub(super) fn shift(&mut self, from: u32, to: u32) {
        for offset in [&mut self.key.start, &mut self.key.end, &mut self.text.start, &mut self.text.end] {
            *offset = offset.wrapping_add(if *offset > from { to.wrapping_sub(from) } else { 0 });
        }
    }
}

impl Span {
    /// A string's span with its quotes.
    #[inline]
    pub(super) fn quoted(self) -> Self {
        Self { start: self.start.saturating_sub(1), end: self.end + 1 }
    }

    #[inline]
    pub(super) fn of(self, text: &str) -> &str {
        text.get(self.start as usize..self.end as usize).unwrap_or_default()
    }

    /// Spares the checks for character boundaries.
    #[inline]
    pub(super) fn bytes_of(self, text: &str) -> &[u8] {
        text.as_bytes().get(self.start as usize..self.end as usize).unwrap_or_default()
    }
}

impl NodeId {
    /// The document's top value.
    pub const ROOT: Self = Self(NonZeroU32::MIN);

    /// A number that no other value in the document has.
    pub fn number(self) -> u32 {
        self.0.get()
    }

    /// Ids start at one, which keeps the many optional ones small.
    #[inline]
    pub(super) fn at(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// The values directly inside a list or object.
#[derive(Clone, Debug)]
pub struct Children<'d> {
    pub(super) nodes: &'d [Node],
    pub(super) next: Option<NodeId>,
}

impl Iterator for Children<'_> {
    type Item = NodeId;

    #[inline]
    fn next(&mut self) -> Option<NodeId> {
        while let Some(id) = self.next {
            let node = self.nodes.get(id.index())?;
            self.next = node.next;
            if node.flags & REMOVED == 0 {
                return Some(id);
            }
        }
        None
    }
}
