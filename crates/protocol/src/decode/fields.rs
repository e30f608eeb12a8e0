//! Matches an object's keys to the protocol's fields, so that every parser reads the same ones.
//!
//! Python honours `task_id`, Go honours `TASKID`, and JavaScript turns `["A"]` into `"A"`. So other
//! official spellings are renamed, near misses are refused, and types are checked.

use gate_sanitize::has_hidden;

use super::{Decoder, malformed};
use crate::json::{Document, JsonLimits, Kind, NodeId};
use crate::words::fold_key;
use crate::{Reason, Refusal};

/// One field of a protocol object.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    name: &'static str,
    /// The name in the 0.3 proto, where that is not the snake-case form of `name`.
    proto_name: Option<&'static str>,
    kind: Type,
}

/// What a field may hold. Null always counts as absent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Type {
    Text,
    /// A URL or name, which is refused rather than cleaned. Empty counts as absent.
    Exact,
    /// An exact string of bounded length.
    Id,
    /// A list of exact strings.
    Names,
    Bool,
    /// A whole number, which ProtoJSON may quote.
    Integer,
    /// A name or a number.
    Enum,
    Object,
    List,
    /// Anything, null included.
    Any,
    /// An object that a contract hides with the unknown members.
    Metadata,
}

pub(crate) const fn field(name: &'static str, kind: Type) -> Field {
    Field { name, proto_name: None, kind }
}

impl Field {
    pub(crate) const fn or(self, proto_name: &'static str) -> Self {
        Self { proto_name: Some(proto_name), ..self }
    }

    fn is_spelt(&self, key: &str) -> bool {
        let snake_case = self.name.bytes().flat_map(|byte| {
            let underscore = byte.is_ascii_uppercase().then_some(b'_');
            underscore.into_iter().chain([byte.to_ascii_lowercase()])
        });
        snake_case.eq(key.bytes()) || self.proto_name == Some(key)
    }

    /// Whether a case-blind parser, or cleaning, could turn `key` into this field.
    fn resembles(&self, key: &str) -> bool {
        let folded = fold_key(key);
        let is = |name: &str| folded.clone().eq(name.chars().map(|c| c.to_ascii_lowercase()));
        is(self.name) || self.proto_name.is_some_and(is)
    }
}

/// Whether a string is plainly a valid id. One that is not may still be, on a closer look.
#[inline]
pub(crate) fn is_short_id(doc: &Document<'_>, string: NodeId, limits: &JsonLimits) -> bool {
    doc.is_plain_line(string) && (1..=limits.id_length).contains(&doc.literal(string).len())
}

impl Decoder<'_, '_> {
    /// Finds `fields` in the object `node`, called `what` in errors. Other members become extras.
    // Inlined, each table becomes comparisons with constants.
    #[inline(always)]
    pub(crate) fn read<const N: usize>(
        &mut self,
        node: NodeId,
        what: &str,
        fields: &[Field; N],
    ) -> Result<[Option<NodeId>; N], Refusal> {
        if self.doc.kind(node) != Kind::Object {
            return Err(malformed(format!("{what} must be an object")));
        }
        let mut found = [None; N];
        let mut seen = 0u32;
        let mut next = self.doc.first(node);
        while let Some(member) = next {
            next = self.doc.after(member);
            let key = self.doc.key_bytes(member);
            let index = match fields.iter().position(|field| field.name.as_bytes() == key) {
                Some(index) => Some(index),
                None => self.respell(member, fields)?,
            };
            let Some((index, field, slot)) = index.and_then(|i| Some((i, fields.get(i)?, found.get_mut(i)?)))
            else {
                self.extras.push(member);
                continue;
            };
            if seen & (1 << index) != 0 {
                return Err(malformed(format!("`{}` is given in two spellings", field.name)));
            }
            seen |= 1 << index;
            *slot = self.typed(member, field)?;
        }
        Ok(found)
    }

    /// Renames a field that came in another official spelling.
    #[cold]
    fn respell(&mut self, member: NodeId, fields: &[Field]) -> Result<Option<usize>, Refusal> {
        let key = self.doc.key(member);
        let Some((index, field)) = fields.iter().enumerate().find(|(_, field)| field.resembles(key)) else {
            return Ok(None);
        };
        if !field.is_spelt(key) {
            return Err(malformed(format!(
                "a key could be read as `{}`, but is spelt otherwise",
                field.name
            )));
        }
        self.doc.rename(member, field.name);
        Ok(Some(index))
    }

    #[inline(always)]
    fn typed(&mut self, node: NodeId, field: &Field) -> Result<Option<NodeId>, Refusal> {
        match (field.kind, self.doc.kind(node)) {
            (Type::Any, _)
            | (Type::Text, Kind::Text)
            | (Type::Bool, Kind::Bool)
            | (Type::Enum, Kind::Text | Kind::Number)
            | (Type::Object, Kind::Object)
            | (Type::List, Kind::List) => Ok(Some(node)),
            (Type::Id, Kind::Text) if is_short_id(self.doc, node, &self.limits) => Ok(Some(node)),
            _ => self.typed_with_care(node, field),
        }
    }

    fn typed_with_care(&mut self, node: NodeId, field: &Field) -> Result<Option<NodeId>, Refusal> {
        let wanted = match (field.kind, self.doc.kind(node)) {
            (_, Kind::Null) => return Ok(None),
            (Type::Exact | Type::Id, Kind::Text) => return self.exact(node, field),
            (Type::Metadata, Kind::Object) => {
                self.extras.push(node);
                return Ok(Some(node));
            }
            (Type::Names, Kind::List) if self.doc.children(node).all(|n| self.doc.kind(n) == Kind::Text) => {
                self.doc.children(node).try_for_each(|name| self.exact(name, field).map(drop))?;
                return Ok(Some(node));
            }
            (Type::Integer, Kind::Number | Kind::Text) if self.integer(Some(node)).is_some() => {
                return Ok(Some(node));
            }
            (Type::Text | Type::Exact | Type::Id | Type::Enum, _) => "a string",
            (Type::Names, _) => "a list of strings",
            (Type::Bool, _) => "true or false",
            (Type::Integer, _) => "a whole number",
            (Type::Object | Type::Metadata | Type::Any, _) => "an object",
            (Type::List, _) => "a list",
        };
        Err(malformed(format!("`{}` must be {wanted}", field.name)))
    }

    fn exact(&self, node: NodeId, field: &Field) -> Result<Option<NodeId>, Refusal> {
        let text = self.doc.text(node);
        if field.kind != Type::Exact && (self.limits.id_proper)(&text).len() > self.limits.id_length {
            return Err(malformed(format!(
                "`{}` is longer than {} bytes",
                field.name, self.limits.id_length
            )));
        }
        if has_hidden(&text) || text.contains(['\t', '\n', '\x0b', '\x0c', '\r']) {
            return Err(Reason::HiddenText.because(format!("`{}` may not hold any", field.name)));
        }
        Ok((!text.is_empty()).then_some(node))
    }

    /// The value of an integer field. The Python SDK writes 1 as `1.0`.
    pub(crate) fn integer(&self, node: Option<NodeId>) -> Option<i32> {
        let number: f64 = self.doc.text(node?).parse().ok()?;
        (f64::from(number as i32) == number).then_some(number as i32)
    }
}
