//! YAML as a tree that remembers where everything was written.
//!
//! Scalars stay text until a key says what they are, so `no` can be a name and `0.1` a version.

use std::rc::Rc;

use serde_json::Value as Json;

use crate::shape::{PolicyKey, Shape};

/// A place in a file that has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct At {
    pub(super) file: usize,
    pub(super) line: usize,
    pub(super) column: usize,
    pub(super) start: usize,
    pub(super) end: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) at: At,
    pub(super) value: Value,
    pub(super) weight: usize,
    pub(super) depth: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    /// `plain` says that it had no quotes.
    Scalar {
        text: Rc<str>,
        plain: bool,
    },
    List(Rc<[Node]>),
    /// Keys are scalars, and distinct.
    Map(Rc<[(Node, Node)]>),
}

impl Node {
    pub(super) fn get(&self, key: PolicyKey) -> Option<&Self> {
        self.entry(key).map(|(_, value)| value)
    }

    pub(super) fn entry(&self, key: PolicyKey) -> Option<&(Self, Self)> {
        self.entries().iter().find(|(name, _)| name.text() == Some(key.name))
    }

    /// A member of a document other than a policy, such as a schema.
    pub(super) fn member(&self, name: &str) -> Option<&Self> {
        self.entries().iter().find(|(key, _)| key.text() == Some(name)).map(|(_, value)| value)
    }

    pub(super) fn entries(&self) -> &[(Self, Self)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// A map of `entries`, in this value's place.
    pub(super) fn with_entries(&self, entries: impl IntoIterator<Item = (Self, Self)>) -> Self {
        Self { value: Value::Map(entries.into_iter().collect()), ..*self }
    }

    /// The items of a list. A lone value is a list of one.
    pub(super) fn items(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// The items under `key`, if there is such a key.
    pub(super) fn list(&self, key: PolicyKey) -> &[Self] {
        self.get(key).map_or(&[], Self::items)
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Value::Scalar { text, .. } = &self.value { Some(text) } else { None }
    }

    pub(super) fn string(&self, key: PolicyKey) -> Option<String> {
        self.get(key)?.text().map(str::to_owned)
    }

    pub(super) fn strings(&self, key: PolicyKey) -> Vec<String> {
        self.list(key).iter().filter_map(Self::text).map(str::to_owned).collect()
    }

    /// Whether `key` is set to `word`.
    pub(super) fn says(&self, key: PolicyKey, word: &str) -> bool {
        debug_assert!(matches!(key.shape, Shape::Word(words) if words.contains(&word)));
        self.get(key).and_then(Self::text) == Some(word)
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar { text, plain: true } if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    /// The value as JSON, with the types of YAML 1.2.
    pub(super) fn json(&self) -> Json {
        match &self.value {
            _ if self.is_null() => Json::Null,
            Value::Scalar { text, plain: false } => Json::from(&**text),
            Value::Scalar { text, plain: true } => match &**text {
                "true" | "True" | "TRUE" => Json::Bool(true),
                "false" | "False" | "FALSE" => Json::Bool(false),
                text => text.parse().map_or_else(|_| text.into(), Json::Number),
            },
            Value::List(items) => items.iter().map(Self::json).collect(),
            Value::Map(entries) => {
                entries.iter().filter_map(|(key, value)| Some((key.text()?, value.json()))).collect()
            }
        }
    }
}
