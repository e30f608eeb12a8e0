//! Writes the JSON of a translation, member by member.

use crate::dialect::JsonFlavor;
use crate::json::{Document, JsonLimits, Kind, NodeId, write_string};
use crate::{Binding, Dialect, Reason, Refusal};

const MAX_LEFT_OUT: usize = 16;
const MAX_NAME_LENGTH: usize = 32;

/// The names of the members that had no place in the other dialect.
#[derive(Clone, Debug, Default)]
pub(super) struct LeftOut(Vec<String>);

impl LeftOut {
    pub(super) fn note(&mut self, object: &str, key: &str) {
        // The names are logged, and a key can hold anything.
        let is_name = key.len() <= MAX_NAME_LENGTH
            && key.bytes().all(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'-'));
        let key = if is_name { key } else { "?" };
        if self.0.len() < MAX_LEFT_OUT
            && !self.0.iter().any(|name| name.split_once('.') == Some((object, key)))
        {
            self.0.push([object, key].join("."));
        }
    }

    pub(super) fn take(&mut self) -> Vec<String> {
        std::mem::take(&mut self.0)
    }
}

/// Whose words are being written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    /// What a request lacks stays missing, for the agent to judge.
    Request,
    Reply,
}

/// Room for a translation of `doc`, which has more tags or longer ids.
pub(super) fn buffer(doc: &Document<'_>) -> Vec<u8> {
    let length = doc.literal(NodeId::ROOT).len();
    Vec::with_capacity(length + length / 8 + 512)
}

/// Writes values of one document in another flavor.
pub(super) struct Writer<'a> {
    pub(super) doc: &'a Document<'a>,
    pub(super) from: JsonFlavor,
    pub(super) to: JsonFlavor,
    /// A member that A2A does not define means nothing in the target either, and can travel there.
    pub(super) keeps_unknown: bool,
    pub(super) direction: Direction,
    pub(super) out: &'a mut Vec<u8>,
    pub(super) left_out: &'a mut LeftOut,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        doc: &'a Document<'a>,
        (source, target): (Dialect, Dialect),
        direction: Direction,
        out: &'a mut Vec<u8>,
        left_out: &'a mut LeftOut,
    ) -> Result<Self, Refusal> {
        let (from, to) = (source.flavor(), target.flavor());
        if from == JsonFlavor::V01 || to == JsonFlavor::V01 {
            return Err(Reason::VersionUnsupported.because("A2A 0.1 is not translated"));
        }
        let keeps_unknown = from == to && target.binding != Binding::Grpc;
        Ok(Self { doc, from, to, keeps_unknown, direction, out, left_out })
    }

    #[inline]
    pub(super) fn raw(&mut self, json: &str) {
        self.out.extend_from_slice(json.as_bytes());
    }

    /// Starts the next item of a list or member of an object.
    #[inline]
    pub(super) fn separate(&mut self) {
        if !matches!(self.out.last(), None | Some(b'{' | b'[')) {
            self.out.push(b',');
        }
    }

    /// Starts a member whose name needs no escapes.
    #[inline]
    pub(super) fn key(&mut self, name: &str) {
        self.separate();
        self.raw("\"");
        self.raw(name);
        self.raw("\":");
    }

    pub(super) fn text(&mut self, name: &str, text: &str) {
        self.key(name);
        write_string(text, self.out);
    }

    /// Writes one of the protocol's own words, which needs no escapes either.
    #[inline]
    pub(super) fn word(&mut self, name: &str, word: &str) {
        self.key(name);
        self.raw("\"");
        self.raw(word);
        self.raw("\"");
    }

    #[inline]
    pub(super) fn copy(&mut self, name: &str, node: NodeId) {
        self.key(name);
        self.doc.write(node, self.out);
    }

    /// Copies a member under its own name.
    pub(super) fn copy_member(&mut self, member: NodeId) {
        self.separate();
        write_string(self.doc.key(member), self.out);
        self.raw(":");
        self.doc.write(member, self.out);
    }

    pub(super) fn flag(&mut self, name: &str, flag: bool) {
        self.key(name);
        self.raw(if flag { "true" } else { "false" });
    }

    /// Says what the object is, in the flavor that wants that.
    #[inline]
    pub(super) fn tag(&mut self, kind: &str) {
        if self.to == JsonFlavor::V03JsonRpc {
            self.word("kind", kind);
        }
    }

    pub(super) fn open_envelope(&mut self, id: &str) {
        self.raw(r#"{"jsonrpc":"2.0","id":"#);
        self.raw(id);
    }

    /// Runs `write` on a list or object. One that a check put in as JSON text is parsed first.
    #[inline]
    pub(super) fn enter(
        &mut self,
        node: NodeId,
        write: impl FnOnce(&mut Writer<'_>, NodeId) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        if !self.doc.is_opaque(node) {
            return write(self, node);
        }
        let doc = &Document::parse_str(self.doc.literal(node), JsonLimits::default())?;
        write(&mut Writer { doc, out: self.out, left_out: self.left_out, ..*self }, NodeId::ROOT)
    }
}

/// A whole number, which ProtoJSON and a query may quote, and the Python SDK writes as `1.0`.
pub(super) fn integer(doc: &Document<'_>, node: NodeId) -> Option<i32> {
    doc.text(node).parse::<f64>().ok().map(|number| number as i32)
}

/// The member `key` of an object, unless it is null.
pub(super) fn present(doc: &Document<'_>, object: NodeId, key: &str) -> Option<NodeId> {
    doc.member(object, key).filter(|member| doc.kind(*member) != Kind::Null)
}
