//! One way of recognising a kind of value.

use super::Builtin;
use super::before::Anchor;
use super::hosts::AllowedHost;

/// No letter or digit follows.
pub(super) const END: &str = r"\b{end-half}";

/// The `max_length` of most rules. None has less.
pub(super) const SHORTEST_LIMIT: usize = 512;

/// A regular expression, and what a match of it must pass.
///
/// A built-in rule's expression reads bytes, and its groups have meanings. A match passes one `find`, though there may be several.
///
/// - `(?<find>…)` is the value. What comes before and after it is context, which is not masked. Nothing is held back for the
///   context before it, so that may be of any length.
/// - Each unnamed group after that adds to the find as soon as it matches, so a find can be of any length too.
/// - After `(?<sure>)`, a match that is still undecided at `max_length` counts. Otherwise it is forgotten.
pub(super) struct Rule {
    pub(super) kind: Kind,
    pub(super) anchor: Anchor,
    pub(super) regex: String,
    /// The most bytes that a match may hold back.
    pub(super) max_length: usize,
    pub(super) check: Check,
    /// Whether this much of a value counts, in a text that is cut off.
    pub(super) is_begun: fn(&str) -> bool,
}

#[derive(PartialEq, Eq)]
pub(super) enum Kind {
    Builtin(Builtin),
    /// An operator's pattern. It reads characters, and the whole of it is the value.
    Pattern(Box<str>),
}

/// What an expression cannot say of a value.
#[derive(Clone, Copy)]
pub(super) enum Check {
    None,
    Value(fn(&str) -> bool),
    Hosts(fn(&str, &[AllowedHost]) -> bool),
}

impl Rule {
    pub(super) fn new(builtin: Builtin, anchor: Anchor, regex: String) -> Self {
        let kind = Kind::Builtin(builtin);
        Self { kind, anchor, regex, max_length: SHORTEST_LIMIT, check: Check::None, is_begun: |_| false }
    }

    pub(super) fn check(self, check: fn(&str) -> bool) -> Self {
        Self { check: Check::Value(check), ..self }
    }

    pub(super) fn begun(self, is_begun: fn(&str) -> bool) -> Self {
        Self { is_begun, ..self }
    }

    pub(super) fn name(&self) -> &str {
        match &self.kind {
            Kind::Builtin(builtin) => builtin.name(),
            Kind::Pattern(name) => name,
        }
    }

    pub(super) fn accepts(&self, value: &str, hosts: &[AllowedHost]) -> bool {
        match self.check {
            Check::None => true,
            Check::Value(check) => check(value),
            Check::Hosts(check) => check(value, hosts),
        }
    }
}

pub(super) fn at_least<const BYTES: usize>(text: &str) -> bool {
    text.len() >= BYTES
}
