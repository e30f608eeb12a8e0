//! Equality as JSON Schema defines it, on values in place: 1 equals 1.0, and the order of keys is ignored.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use gate_protocol::json::{Document, Kind, NodeId};
use serde_json::Value;

use super::steps::Steps;

/// A number in the one form that all its spellings share.
#[derive(PartialEq, Eq, Hash)]
enum Number {
    Whole(i128),
    Bits(u64),
}

impl Number {
    /// Like the validator, this takes a number that 64 bits cannot hold as its nearest float.
    fn parse(digits: &str) -> Self {
        let whole = digits.parse::<i64>().map(i128::from).or_else(|_| digits.parse::<u64>().map(i128::from));
        whole.map_or_else(|_| Self::of_float(digits.parse().unwrap_or_default()), Self::Whole)
    }

    fn of_value(number: &serde_json::Number) -> Self {
        number.as_i128().map_or_else(|| Self::of_float(number.as_f64().unwrap_or_default()), Self::Whole)
    }

    fn of_float(float: f64) -> Self {
        let is_whole = float.fract() == 0.0 && float.abs() <= u64::MAX as f64;
        if is_whole { Self::Whole(float as i128) } else { Self::Bits(float.to_bits()) }
    }
}

/// Whether a value equals one from the policy. The cost is linear in the value.
pub(in crate::contract) fn is_equal(doc: &Document<'_>, value: NodeId, expected: &Value) -> bool {
    Comparison { doc, steps: &Steps::new(usize::MAX) }.equals(value, expected)
}

/// Compares values of one document. Its answers mean nothing once `steps` are spent.
pub(super) struct Comparison<'a> {
    pub(super) doc: &'a Document<'a>,
    pub(super) steps: &'a Steps,
}

impl Comparison<'_> {
    pub(super) fn equals(&self, value: NodeId, expected: &Value) -> bool {
        let doc = self.doc;
        let has_length = |length: usize| doc.children(value).take(length + 1).count() == length;
        match (doc.kind(value), expected) {
            (Kind::Null, Value::Null) => true,
            (Kind::Bool, Value::Bool(expected)) => (doc.literal(value) == "true") == *expected,
            (Kind::Number, Value::Number(expected)) => {
                self.visit(value) && Number::parse(doc.literal(value)) == Number::of_value(expected)
            }
            (Kind::Text, Value::String(expected)) => self.visit(value) && doc.text(value) == *expected,
            (Kind::List, Value::Array(items)) => {
                self.steps.take(1 + items.len())
                    && has_length(items.len())
                    && doc.children(value).zip(items).all(|(item, expected)| self.equals(item, expected))
            }
            (Kind::Object, Value::Object(members)) => {
                let is_expected = |member| {
                    self.steps.read(doc.key(member))
                        && members.get(doc.key(member)).is_some_and(|expected| self.equals(member, expected))
                };
                self.steps.take(1 + members.len())
                    && has_length(members.len())
                    && doc.children(value).all(is_expected)
            }
            _ => false,
        }
    }

    /// Whether the items of `list` all differ. This needs 8 bytes for each, and copies none.
    pub(super) fn is_unique(&self, list: NodeId) -> bool {
        let hasher = RandomState::default();
        let items = self.doc.children(list).take_while(|_| !self.steps.are_spent());
        let mut hashed: Vec<_> = items.map(|item| (self.hash(&hasher, item) as u32, item)).collect();
        hashed.sort_unstable_by_key(|(hash, _)| *hash);
        hashed.chunk_by(|left, right| left.0 == right.0).all(|mut alike| {
            while let [(_, first), rest @ ..] = alike {
                if self.steps.are_spent() || rest.iter().any(|(_, other)| self.are_equal(*first, *other)) {
                    return false;
                }
                alike = rest;
            }
            true
        })
    }

    fn hash(&self, hasher: &RandomState, value: NodeId) -> u64 {
        let (doc, kind) = (self.doc, self.doc.kind(value));
        if !self.visit(value) {
            return 0;
        }
        let children = doc.children(value).take_while(|child| self.steps.read(doc.key(*child)));
        let content = match kind {
            Kind::Null | Kind::Bool | Kind::Text => hasher.hash_one(doc.text(value)),
            Kind::Number => hasher.hash_one(Number::parse(doc.literal(value))),
            Kind::List => children.fold(0, |hash, item| hasher.hash_one((hash, self.hash(hasher, item)))),
            // A sum is the same in any order.
            Kind::Object => children
                .map(|member| hasher.hash_one((doc.key(member), self.hash(hasher, member))))
                .fold(0, u64::wrapping_add),
        };
        hasher.hash_one((kind as u8, content))
    }

    fn are_equal(&self, left: NodeId, right: NodeId) -> bool {
        let doc = self.doc;
        if doc.kind(left) != doc.kind(right) || !self.visit(left) || !self.visit(right) {
            return false;
        }
        match doc.kind(left) {
            Kind::Null | Kind::Bool | Kind::Text => doc.text(left) == doc.text(right),
            Kind::Number => Number::parse(doc.literal(left)) == Number::parse(doc.literal(right)),
            Kind::List | Kind::Object => {
                let (left, right) = (self.in_order(left), self.in_order(right));
                left.len() == right.len()
                    && left
                        .into_iter()
                        .zip(right)
                        .all(|(l, r)| doc.key(l) == doc.key(r) && self.are_equal(l, r))
            }
        }
    }

    /// An object's members by key, or a list's items as they stand.
    fn in_order(&self, container: NodeId) -> Vec<NodeId> {
        let doc = self.doc;
        let mut children: Vec<_> =
            doc.children(container).take_while(|child| self.steps.read(doc.key(*child))).collect();
        if doc.kind(container) == Kind::Object {
            children.sort_unstable_by_key(|member| doc.key(*member));
        }
        children
    }

    /// Takes the steps for a value, apart from its children.
    fn visit(&self, value: NodeId) -> bool {
        match self.doc.kind(value) {
            Kind::List | Kind::Object => self.steps.take(1),
            Kind::Null | Kind::Bool | Kind::Number | Kind::Text => self.steps.read(self.doc.literal(value)),
        }
    }
}
