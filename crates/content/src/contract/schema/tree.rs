//! Lets the schema validator read our JSON tree in place, and counts each read.

use std::borrow::Cow;

use gate_protocol::json::{Children, Document, Kind, NodeId};
use jsonschema::JsonType;
use jsonschema::json::{Array, Json, JsonNumber, Node, NodeIdentity, Object};
use serde_json::{Number, Value};

use super::equality::Comparison;
use super::steps::Steps;

/// An error is a few allocations, and is kept until the validator returns.
const STEPS_PER_ERROR: usize = 50;

/// The representation that schemas are compiled for.
#[derive(Debug)]
pub struct Tree;

/// A value of a document, or a key that `propertyNames` validates as one.
#[derive(Clone, Copy, Debug)]
pub enum Instance<'a> {
    /// A value.
    Value(TreeValue<'a>),
    /// A key.
    Key(&'a str),
}

/// One value of a document.
#[derive(Clone, Copy, Debug)]
pub struct TreeValue<'a> {
    doc: &'a Document<'a>,
    steps: &'a Steps,
    id: NodeId,
}

/// A number as it was written.
#[derive(Debug)]
pub struct Digits<'a>(&'a str);

/// The members or items of a container.
#[derive(Debug)]
pub struct Inside<'a>(TreeValue<'a>, Children<'a>);

/// The members of an object, with their keys.
#[derive(Debug)]
pub struct Members<'a>(Inside<'a>);

impl<'a> Instance<'a> {
    pub(super) fn new(doc: &'a Document<'a>, id: NodeId, steps: &'a Steps) -> Self {
        Self::Value(TreeValue { doc, steps, id })
    }

    #[inline]
    fn of_kind(&self, kind: Kind) -> Option<TreeValue<'a>> {
        match self {
            Self::Value(value) if value.doc.kind(value.id) == kind => Some(*value),
            Self::Value(_) | Self::Key(_) => None,
        }
    }
}

impl<'a> TreeValue<'a> {
    /// Counts the children, which are a linked list.
    fn count(&self) -> usize {
        let count = self.doc.children(self.id).take(self.steps.left()).count();
        self.steps.take(count);
        count
    }

    fn comparison(&self) -> Comparison<'a> {
        Comparison { doc: self.doc, steps: self.steps }
    }
}

impl Json for Tree {
    type Node<'a> = Instance<'a>;
    type PreparedKey = Box<str>;
    type StringBuffer = ();

    // A lookup is itself a pass over the members, so one pass is always the cheaper.
    const KEYS_PER_LOOKUP: usize = 1 << 20;
    const MEMBERS_PER_PROPERTY: usize = 1 << 20;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Box<str> {
        key.into()
    }

    fn with_string_node<T>((): &mut (), string: &str, f: impl FnOnce(Instance<'_>) -> T) -> T {
        f(Instance::Key(string))
    }
}

impl<'a> Node<'a, Tree> for Instance<'a> {
    type Object = TreeValue<'a>;
    type Array = TreeValue<'a>;
    type Number = Digits<'a>;

    #[inline]
    fn as_object(&self) -> Option<TreeValue<'a>> {
        self.of_kind(Kind::Object)
    }

    #[inline]
    fn as_array(&self) -> Option<TreeValue<'a>> {
        self.of_kind(Kind::List)
    }

    #[inline]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        match self {
            Self::Key(key) => Some(Cow::Borrowed(key)),
            Self::Value(_) => self.of_kind(Kind::Text).map(|TreeValue { doc, steps, id }| {
                if steps.read(doc.literal(id)) { doc.text(id) } else { Cow::default() }
            }),
        }
    }

    #[inline]
    fn as_number(&self) -> Option<Digits<'a>> {
        let TreeValue { doc, steps, id } = self.of_kind(Kind::Number)?;
        let digits = doc.literal(id);
        Some(Digits(if steps.read(digits) { digits } else { "0" }))
    }

    #[inline]
    fn is_number(&self) -> bool {
        self.of_kind(Kind::Number).is_some()
    }

    #[inline]
    fn as_boolean(&self) -> Option<bool> {
        self.of_kind(Kind::Bool).map(|value| value.doc.literal(value.id) == "true")
    }

    fn is_null(&self) -> bool {
        self.of_kind(Kind::Null).is_some()
    }

    #[inline]
    fn json_type(&self) -> JsonType {
        let Self::Value(value) = self else { return JsonType::String };
        match value.doc.kind(value.id) {
            Kind::Null => JsonType::Null,
            Kind::Bool => JsonType::Boolean,
            Kind::Number => JsonType::Number,
            Kind::Text => JsonType::String,
            Kind::List => JsonType::Array,
            Kind::Object => JsonType::Object,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        match self {
            Self::Value(value) => value.comparison().equals(value.id, expected),
            Self::Key(key) => expected == key,
        }
    }

    /// With equality and uniqueness done in place, only an error asks for a copy, and ours quote no value.
    fn to_value(&self) -> Cow<'a, Value> {
        if let Self::Value(value) = self {
            value.steps.take(STEPS_PER_ERROR);
        }
        Cow::Owned(Value::Null)
    }

    fn container_identity(&self) -> Option<NodeIdentity> {
        let container = self.of_kind(Kind::Object).or(self.of_kind(Kind::List))?;
        self.identity().filter(|_| container.steps.take_memo_key())
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(match self {
            Self::Value(value) => {
                NodeIdentity::tagged(std::ptr::from_ref(value.doc).addr(), value.id.number())
            }
            Self::Key(key) => NodeIdentity::tagged(key.as_ptr().addr(), u32::MAX),
        })
    }
}

impl<'a> Object<'a, Tree> for TreeValue<'a> {
    type Node = Instance<'a>;
    type MemberName = &'a str;
    type MembersIter = Members<'a>;

    fn len(&self) -> usize {
        self.count()
    }

    #[inline]
    fn get(&self, key: &Box<str>) -> Option<Instance<'a>> {
        if self.steps.are_spent() {
            return None;
        }
        let mut passed = 0;
        let found =
            self.doc.children(self.id).inspect(|_| passed += 1).find(|id| self.doc.key(*id) == &**key);
        self.steps.take(1 + passed);
        found.map(|id| Instance::Value(TreeValue { id, ..*self }))
    }

    #[inline]
    fn members(&self) -> Members<'a> {
        Members(self.elements())
    }
}

impl<'a> Array<'a, Tree> for TreeValue<'a> {
    type Node = Instance<'a>;
    type ElementsIter = Inside<'a>;

    fn len(&self) -> usize {
        self.count()
    }

    #[inline]
    fn elements(&self) -> Inside<'a> {
        Inside(*self, self.doc.children(self.id))
    }

    fn is_unique(&self) -> bool {
        self.comparison().is_unique(self.id)
    }
}

impl<'a> Iterator for Inside<'a> {
    type Item = Instance<'a>;

    #[inline]
    fn next(&mut self) -> Option<Instance<'a>> {
        let id = self.1.next()?;
        self.0.steps.take(1).then_some(Instance::Value(TreeValue { id, ..self.0 }))
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, Instance<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let Inside(parent, children) = &mut self.0;
        let id = children.next()?;
        let key = parent.doc.key(id);
        parent.steps.read(key).then_some((key, Instance::Value(TreeValue { id, ..*parent })))
    }
}

impl JsonNumber for Digits<'_> {
    #[inline]
    fn as_u64(&self) -> Option<u64> {
        self.0.parse().ok()
    }

    #[inline]
    fn as_i64(&self) -> Option<i64> {
        self.0.parse().ok()
    }

    #[inline]
    fn as_f64(&self) -> Option<f64> {
        self.0.parse().ok()
    }

    fn as_str(&self) -> Cow<'_, str> {
        Cow::Borrowed(self.0)
    }

    fn to_number(&self) -> Cow<'_, Number> {
        let integer = self.as_u64().map(Number::from).or_else(|| self.as_i64().map(Number::from));
        // The parse has refused every number that is not finite.
        Cow::Owned(integer.or_else(|| Number::from_f64(self.as_f64()?)).unwrap_or(0.into()))
    }

    /// The Python SDK writes 1 as `1.0`, which JSON Schema counts as an integer.
    #[inline]
    fn is_integer(&self) -> bool {
        self.0.bytes().all(|byte| byte.is_ascii_digit())
            || self.as_f64().is_some_and(|number| number.fract() == 0.0)
    }
}
