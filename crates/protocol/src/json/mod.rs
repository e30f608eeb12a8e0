//! A strictly parsed JSON document that can be edited in place.
//!
//! Values point into the source text, so key order and the digits of numbers survive, and writing
//! copies every untouched subtree as it came.

mod clean;
mod halves;
mod node;
mod parse;
mod template;
mod write;

use std::borrow::Cow;

pub use clean::{clean, clean_document};
pub use halves::{Halves, parse_message};
use node::{ABSENT, CLEANED, CUT, DIRTY, ESCAPED, KEY_ADDED, Node, REMOVED, Span, TEXT_ADDED};
pub use node::{Children, Kind, NodeId};
pub use parse::JsonError;
pub(crate) use template::Template;
pub(crate) use write::write_string;

/// Bounds on what a parse will take.
#[derive(Clone, Copy, Debug)]
pub struct JsonLimits {
    /// Deepest nesting of lists and objects.
    pub depth: usize,
    /// Most values in one document. The tree of `[0,0,…]` is 16 times its text.
    pub values: usize,
    /// Longest id, in bytes.
    pub id_length: usize,
    /// The part of an id that counts towards that length, which a seal does not.
    pub id_proper: fn(&str) -> &str,
}

impl JsonLimits {
    /// For reading again what has already met the policy's limits, which may be above the defaults.
    pub fn unbounded() -> Self {
        Self { depth: usize::MAX, values: usize::MAX, id_length: usize::MAX, ..Self::default() }
    }
}

impl Default for JsonLimits {
    fn default() -> Self {
        Self { depth: 64, values: 2_000_000, id_length: 1024, id_proper: |id| id }
    }
}

/// One JSON text and its edits.
#[derive(Debug)]
pub struct Document<'s> {
    source: &'s str,
    nodes: Vec<Node>,
    /// Decoded text that is not in the source.
    added: String,
    /// One pass over the source has shown that the default profile would change no string in it.
    plain: bool,
    edits: usize,
}

/// A value to put into a document.
#[derive(Clone, Copy, Debug)]
pub enum New<'a> {
    /// A string.
    Text(&'a str),
    /// JSON text that the gateway wrote itself. Its members cannot be read back.
    Json(Kind, &'a str),
}

impl Document<'_> {
    /// The type of a value.
    #[inline]
    pub fn kind(&self, id: NodeId) -> Kind {
        self.node(id).kind
    }

    /// The key of an object's member.
    #[inline]
    pub fn key(&self, id: NodeId) -> &str {
        let node = self.node(id);
        node.key.of(if node.flags & KEY_ADDED == 0 { self.source } else { &self.added })
    }

    #[inline]
    pub(crate) fn key_bytes(&self, id: NodeId) -> &[u8] {
        let node = self.node(id);
        node.key.bytes_of(if node.flags & KEY_ADDED == 0 { self.source } else { &self.added })
    }

    /// Whether a string is known to hold no hidden character, line break or tab.
    #[inline]
    pub(crate) fn is_plain_line(&self, id: NodeId) -> bool {
        self.plain && self.node(id).flags & (ESCAPED | TEXT_ADDED) == 0
    }

    /// Whether a list or object was put in as [`New::Json`], so that its members cannot be read back.
    #[inline]
    pub(crate) fn is_opaque(&self, id: NodeId) -> bool {
        self.node(id).flags & (TEXT_ADDED | DIRTY) == TEXT_ADDED
    }

    /// A string, decoded; or the literal text of a number, `true`, `false` or `null`.
    #[inline]
    pub fn text(&self, id: NodeId) -> Cow<'_, str> {
        let node = self.node(id);
        if node.flags & ESCAPED == 0 {
            Cow::Borrowed(self.literal(id))
        } else if node.flags & CUT == 0 {
            Cow::Owned(parse::unescape(self.source, node.text))
        } else {
            Cow::Owned(halves::text_between_halves(self, id))
        }
    }

    /// The value's text with escapes undecoded. A container's is as it arrived.
    #[inline]
    pub fn literal(&self, id: NodeId) -> &str {
        let node = self.node(id);
        node.text.of(if node.flags & TEXT_ADDED == 0 { self.source } else { &self.added })
    }

    /// The members of an object or the items of a list.
    #[inline]
    pub fn children(&self, id: NodeId) -> Children<'_> {
        Children { nodes: &self.nodes, next: self.node(id).first }
    }

    /// The member of an object that has exactly this key.
    #[inline]
    pub fn member(&self, object: NodeId, key: &str) -> Option<NodeId> {
        self.children(object).find(|member| self.key_bytes(*member) == key.as_bytes())
    }

    /// The list or object that a value is in.
    pub fn container_of(&self, id: NodeId) -> Option<NodeId> {
        self.node(id).parent
    }

    /// Whether neither a value nor anything that it is in has been removed.
    pub fn is_attached(&self, id: NodeId) -> bool {
        std::iter::successors(Some(id), |id| self.container_of(*id))
            .all(|id| self.node(id).flags & REMOVED == 0)
    }

    /// The memory that the tree takes beside its source.
    pub fn footprint(&self) -> usize {
        self.nodes.capacity() * size_of::<Node>() + self.added.capacity()
    }

    /// How many values it holds, with any that were removed.
    pub fn values(&self) -> usize {
        self.nodes.len()
    }

    /// A number that changes with each edit.
    pub fn revision(&self) -> usize {
        self.edits
    }

    /// Replaces a value.
    pub fn set(&mut self, id: NodeId, value: New<'_>) {
        let (kind, text) = match value {
            New::Text(text) => (Kind::Text, text),
            New::Json(kind, text) => (kind, text),
        };
        let text = self.add(text);
        self.edit(id, |node| {
            let flags = node.flags & !(ESCAPED | DIRTY | CUT) | TEXT_ADDED;
            *node = Node { text, kind, first: None, flags, ..*node };
        });
    }

    /// Sets the member `key` of an object, adding it if it is missing.
    pub fn put(&mut self, object: NodeId, key: &str, value: New<'_>) -> NodeId {
        if let Some(member) = self.member(object, key) {
            self.set(member, value);
            return member;
        }
        let member = self.push(object, value);
        self.rename(member, key);
        member
    }

    /// Adds an item to the end of a list.
    pub fn push(&mut self, list: NodeId, value: New<'_>) -> NodeId {
        let id = NodeId::at(self.nodes.len());
        self.nodes.push(Node { parent: Some(list), ..ABSENT });
        let last = self.children(list).last();
        match last.and_then(|last| self.nodes.get_mut(last.index())) {
            Some(last) => last.next = Some(id),
            None => self.edit(list, |list| list.first = Some(id)),
        }
        self.set(id, value);
        id
    }

    /// Takes a value out of its list or object.
    pub fn remove(&mut self, id: NodeId) {
        self.edit(id, |node| node.flags |= REMOVED);
    }

    pub(crate) fn rename(&mut self, id: NodeId, key: &str) {
        let key = self.add(key);
        self.edit(id, |node| {
            node.key = key;
            node.flags |= KEY_ADDED;
        });
    }

    /// Makes a value the member `key` of `object`, and gives its new id.
    pub(crate) fn relocate(&mut self, id: NodeId, object: NodeId, key: &str) -> NodeId {
        self.remove(id);
        self.put_node(object, key, *self.node(id))
    }

    /// Replaces a value with an object that holds it under `key`, and gives its new id.
    pub(crate) fn enclose(&mut self, id: NodeId, key: &str) -> NodeId {
        let value = *self.node(id);
        self.set(id, New::Json(Kind::Object, "{}"));
        self.put_node(id, key, value)
    }

    /// Replaces `object` with the value of one of its members.
    pub(crate) fn hoist(&mut self, member: NodeId, object: NodeId) {
        // A key that is still in the source would be written with the text that follows it there.
        let key = self.key(object).to_owned();
        self.rename(object, &key);
        self.assign(object, *self.node(member));
    }

    /// Notes that a string was cleaned with its neighbours, so that [`clean`] leaves it alone.
    pub fn mark_cleaned(&mut self, id: NodeId) {
        if let Some(node) = self.nodes.get_mut(id.index()) {
            node.flags |= CLEANED;
        }
    }

    /// The first child, for walks that edit as they go.
    #[inline]
    pub fn first(&self, id: NodeId) -> Option<NodeId> {
        self.children(id).next()
    }

    /// The value that follows this one in its list or object.
    #[inline]
    pub fn after(&self, id: NodeId) -> Option<NodeId> {
        Children { nodes: &self.nodes, next: self.node(id).next }.next()
    }

    #[inline]
    fn node(&self, id: NodeId) -> &Node {
        self.nodes.get(id.index()).unwrap_or(&ABSENT)
    }

    fn add(&mut self, text: &str) -> Span {
        if self.added.capacity() == 0 {
            // Room for the ids that nearly every reply has rewritten.
            self.added.reserve(text.len().max(512));
        }
        let start = self.added.len() as u32;
        self.added.push_str(text);
        Span { start, end: self.added.len() as u32 }
    }

    fn put_node(&mut self, object: NodeId, key: &str, value: Node) -> NodeId {
        let member = self.put(object, key, New::Json(Kind::Null, "null"));
        self.rename(member, key);
        self.assign(member, value);
        member
    }

    /// Gives the value of another node to `id`, whose key is not in the source.
    fn assign(&mut self, id: NodeId, value: Node) {
        let Node { text, kind, first, flags, .. } = value;
        self.edit(id, |node| {
            *node = Node { text, kind, first, flags: flags & !REMOVED | KEY_ADDED, ..*node }
        });
        let mut next = first;
        while let Some(child) = next.and_then(|child| self.nodes.get_mut(child.index())) {
            child.parent = Some(id);
            next = child.next;
        }
    }

    /// Changes a node, and marks the containers above it as no longer matching their source.
    fn edit(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        let Some(node) = self.nodes.get_mut(id.index()) else { return };
        change(node);
        self.edits += 1;
        let mut above = node.parent;
        while let Some(node) = above.and_then(|above| self.nodes.get_mut(above.index()))
            && node.flags & DIRTY == 0
        {
            node.flags |= DIRTY;
            above = node.parent;
        }
    }
}
