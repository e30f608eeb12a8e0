//! How a table describes a message.

/// The fields of a message. None has more than 32, or more than one `oneof`.
pub(crate) type Fields = &'static [Field];

pub(crate) struct Field {
    pub(crate) number: u64,
    /// The name in ProtoJSON.
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) rule: Rule,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Text,
    Bytes,
    Bool,
    /// `int32`.
    Int,
    /// The names of the values, which count up from zero.
    Enum(&'static [&'static str]),
    Message(Fields),
    /// `google.protobuf.Timestamp`.
    Timestamp,
    /// `google.protobuf.Struct`.
    Struct,
    /// `google.protobuf.Value`.
    Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// At most one, and a scalar's default value is the same as none.
    One,
    /// At most one, and present even with the default value.
    Optional,
    /// A member of the message's `oneof`.
    Choice,
    /// `repeated`. No such field in A2A is a number, so none is packed.
    List,
    /// A map with string keys.
    Map,
}

/// Tracks which fields of one message have been met, so that no message has two readings.
#[derive(Default)]
pub(crate) struct Seen {
    fields: u32,
    choice: bool,
}

impl Seen {
    pub(crate) fn contains(&self, index: usize) -> bool {
        self.fields & (1 << index) != 0
    }

    /// Notes the field at `index`. False if it, or another member of its `oneof`, came before.
    pub(crate) fn insert(&mut self, index: usize, field: &Field) -> bool {
        let clashes = self.contains(index) || (self.choice && field.rule == Rule::Choice);
        self.fields |= 1 << index;
        self.choice |= field.rule == Rule::Choice;
        !clashes
    }
}

pub(super) const fn one(number: u64, name: &'static str, kind: Kind) -> Field {
    Field { number, name, kind, rule: Rule::One }
}

pub(super) const fn optional(number: u64, name: &'static str, kind: Kind) -> Field {
    Field { number, name, kind, rule: Rule::Optional }
}

pub(super) const fn choice(number: u64, name: &'static str, kind: Kind) -> Field {
    Field { number, name, kind, rule: Rule::Choice }
}

pub(super) const fn list(number: u64, name: &'static str, kind: Kind) -> Field {
    Field { number, name, kind, rule: Rule::List }
}

pub(super) const fn map(number: u64, name: &'static str, kind: Kind) -> Field {
    Field { number, name, kind, rule: Rule::Map }
}
