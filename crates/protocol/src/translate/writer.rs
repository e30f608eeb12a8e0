//! Walks an object of one flavor by its table, and writes it in another.

use super::objects::{Field, Object, Value};
use crate::decode::malformed;
use crate::dialect::JsonFlavor;
use crate::json::{Document, JsonLimits, Kind, NodeId, write_string};
use crate::{Binding, Dialect, Reason, Refusal, TaskState};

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
    direction: Direction,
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
    fn word(&mut self, name: &str, word: &str) {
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

    /// Writes the object `node` as the member `name`.
    pub(super) fn object(&mut self, name: &str, node: NodeId, object: &Object) -> Result<(), Refusal> {
        self.key(name);
        self.raw("{");
        self.members(node, object).map(|()| self.raw("}"))
    }

    /// Writes the members of the object `node`, without its braces.
    pub(super) fn members(&mut self, node: NodeId, object: &Object) -> Result<(), Refusal> {
        self.enter(node, |writer, node| writer.fields(node, object))
    }

    fn fields(&mut self, node: NodeId, object: &Object) -> Result<(), Refusal> {
        let (doc, is_tagged) = (self.doc, self.to == JsonFlavor::V03JsonRpc);
        object.tag.into_iter().for_each(|tag| self.tag(tag));
        let mut written = 0u32;
        for member in doc.children(node).filter(|member| doc.kind(*member) != Kind::Null) {
            let key = doc.key_bytes(member);
            let is_its =
                |(_, field): &(_, &Field)| !key.is_empty() && name(field, self.from).as_bytes() == key;
            let before = self.out.len();
            match object.fields.iter().enumerate().find(is_its) {
                Some((index, field)) => {
                    self.field(member, field, object)?;
                    written |= u32::from(self.out.len() > before) << index;
                }
                // At the top of a REST body, `error` would make the answer one.
                None if self.keeps_unknown && key != b"error" => self.copy_member(member),
                None => self.left_out.note(object.name, doc.key(member)),
            }
        }
        if is_tagged && self.direction == Direction::Reply {
            for (index, field) in object.fields.iter().enumerate() {
                if let Some(default) = field.default.filter(|_| written & (1 << index) == 0) {
                    self.key(name(field, self.to));
                    self.raw(default);
                }
            }
        }
        Ok(())
    }

    fn field(&mut self, node: NodeId, field: &Field, object: &Object) -> Result<(), Refusal> {
        let (doc, name) = (self.doc, name(field, self.to));
        match field.value {
            Value::Elsewhere => {}
            Value::Id if doc.literal(node).is_empty() => {}
            Value::References if doc.first(node).is_none() => {}
            Value::References if name.is_empty() && self.direction == Direction::Request => {
                return Err(Reason::Unsupported.because(
                    "the agent speaks A2A 0.3 over HTTP+JSON or gRPC, which has no `referenceTaskIds`",
                ));
            }
            _ if name.is_empty() => self.left_out.note(object.name, doc.key(node)),
            Value::Copied | Value::Id | Value::References => self.copy(name, node),
            Value::HistoryLength if self.from != JsonFlavor::V1 && integer(doc, node) == Some(0) => {}
            Value::Integer | Value::HistoryLength => {
                self.key(name);
                self.raw(&integer(doc, node).unwrap_or_default().to_string());
            }
            Value::Role => self.role(name, node),
            Value::State => self.state(name, node)?,
            Value::Timestamp => self.timestamp(name, node),
            Value::Schemes => self.schemes(name, node),
            Value::Parts if self.keeps_unknown => self.copy(name, node),
            Value::Parts => self.list(name, node, |writer, part| writer.enter(part, super::part::write))?,
            Value::List(item) => self.list(name, node, |writer, node| writer.members(node, item))?,
            Value::Nested(inner) => self.object(name, node, inner)?,
        }
        Ok(())
    }

    /// Writes a list of objects. `members` writes the inside of one.
    fn list(
        &mut self,
        name: &str,
        list: NodeId,
        members: impl Fn(&mut Writer<'_>, NodeId) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.key(name);
        self.raw("[");
        self.enter(list, |writer, list| {
            writer.doc.children(list).try_for_each(|item| {
                writer.separate();
                writer.raw("{");
                members(writer, item).map(|()| writer.raw("}"))
            })
        })?;
        self.raw("]");
        Ok(())
    }

    fn role(&mut self, name: &str, node: NodeId) {
        let (proto, tagged) = match &*self.doc.text(node) {
            "ROLE_USER" | "user" => ("ROLE_USER", "user"),
            "ROLE_AGENT" | "agent" => ("ROLE_AGENT", "agent"),
            _ => return,
        };
        self.word(name, if self.to.is_proto() { proto } else { tagged });
    }

    fn state(&mut self, name: &str, node: NodeId) -> Result<(), Refusal> {
        let state = TaskState::parse(&self.doc.text(node), self.from);
        let state = state.ok_or_else(|| malformed("the task state is unknown"))?;
        self.word(name, &state.spelling(self.to));
        Ok(())
    }

    /// 0.3 JSON-RPC takes any string, but a ProtoJSON client rejects the whole reply unless it is RFC 3339.
    fn timestamp(&mut self, name: &str, node: NodeId) {
        if !self.to.is_proto() {
            return self.copy(name, node);
        }
        let text = self.doc.text(node);
        let is_usual = matches!(text.as_bytes().get(10..), Some([b'T', _, _, b':', _, _, b':', .., b'Z']));
        match text.parse::<jiff::Timestamp>() {
            Ok(_) if is_usual && !text.contains(',') => self.copy(name, node),
            Ok(time) => self.text(name, &time.to_string()),
            Err(_) => self.left_out.note("status", name),
        }
    }

    fn schemes(&mut self, name: &str, node: NodeId) {
        match (self.doc.kind(node), self.to) {
            (Kind::List, JsonFlavor::V1) => {
                let mut schemes = self.doc.children(node);
                schemes.next().into_iter().for_each(|first| self.copy(name, first));
                if schemes.next().is_some() {
                    self.left_out.note("authentication", "schemes");
                }
            }
            (Kind::List, _) | (_, JsonFlavor::V1) => self.copy(name, node),
            _ => {
                self.key(name);
                self.raw("[");
                self.doc.write(node, self.out);
                self.raw("]");
            }
        }
    }
}

fn name(field: &Field, flavor: JsonFlavor) -> &'static str {
    let [current, tagged, proto] = field.names;
    match flavor {
        JsonFlavor::V1 => current,
        JsonFlavor::V03JsonRpc | JsonFlavor::V01 => tagged,
        JsonFlavor::V03Proto => proto,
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
