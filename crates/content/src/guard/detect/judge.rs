//! Decides which of the machine's matches count.

use std::ops::Range;

use super::Builtin;
use super::finds::Finds;
use super::hosts::AllowedHost;
use super::machine::Listener;
use super::program::Program;
use super::rule::Kind;

/// Which matches count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    All,
    Links,
    NoLinks,
    /// Those whose context starts in the key.
    Named,
}

/// Checks the values that the machine meets, and keeps those that count.
pub(super) struct Judge<'a> {
    program: &'a Program,
    hosts: &'a [AllowedHost],
    scope: Scope,
    pub(super) text: &'a str,
    /// The offset of `text` in the whole.
    pub(super) origin: usize,
    finds: &'a mut Finds,
    /// A link has been found that holds a quote or `>`.
    pub(super) has_lost_marks: bool,
}

impl<'a> Judge<'a> {
    pub(super) fn new(
        program: &'a Program,
        hosts: &'a [AllowedHost],
        scope: Scope,
        text: &'a str,
        origin: usize,
        finds: &'a mut Finds,
    ) -> Self {
        Self { program, hosts, scope, text, origin, finds, has_lost_marks: false }
    }

    pub(super) fn text(&self, range: Range<usize>) -> Option<&'a str> {
        self.text.get(range.start.checked_sub(self.origin)?..range.end.checked_sub(self.origin)?)
    }
}

impl Listener for Judge<'_> {
    fn accepts(&mut self, rule: usize, range: Range<usize>) -> bool {
        let (rule, value) = (self.program.rules.get(rule), self.text(range));
        rule.zip(value).is_some_and(|(rule, value)| rule.accepts(value, self.hosts))
    }

    fn found(&mut self, rule: usize, range: Range<usize>) {
        let is_link =
            self.program.rules.get(rule).is_some_and(|rule| rule.kind == Kind::Builtin(Builtin::Link));
        if self.scope != if is_link { Scope::NoLinks } else { Scope::Links } {
            // The built-in rules read bytes, and may stop inside a character.
            let end = self.origin + self.text.ceil_char_boundary(range.end.saturating_sub(self.origin));
            let found = self.text.as_bytes().get(range.start.saturating_sub(self.origin)..end - self.origin);
            self.has_lost_marks |=
                is_link && found.unwrap_or_default().iter().any(|byte| b"\"'>".contains(byte));
            self.finds.add(rule, range.start..end);
        }
    }

    fn takes_starts(&self) -> bool {
        self.scope != Scope::Named
    }
}
