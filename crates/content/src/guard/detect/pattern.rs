//! An operator's own pattern.

use super::Builtin;
use super::before::Anchor;
use super::program::Program;
use super::rule::{Check, Kind, Rule, at_least};

/// The most bytes that a pattern may match, and so hold back.
const MAX_MATCH: usize = 1024;
const MAX_NAME: usize = 64;

/// A regular expression whose matches are short, and its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    name: String,
    source: String,
}

impl Pattern {
    /// Checks a pattern. An error tells the operator what to change.
    pub fn new(name: &str, source: &str) -> Result<Self, String> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !is_plain || !(1..=MAX_NAME).contains(&name.len()) {
            return Err(format!("a pattern's name is 1 to {MAX_NAME} letters, digits, `_` and `-`"));
        }
        if Builtin::from_name(name).is_some() {
            return Err(format!("`{name}` is the name of a built-in detector"));
        }
        let hir = regex_syntax::parse(source).map_err(|error| match error {
            regex_syntax::Error::Parse(error) => error.kind().to_string(),
            regex_syntax::Error::Translate(error) => error.kind().to_string(),
            other => other.to_string(),
        })?;
        match (hir.properties().minimum_len(), hir.properties().maximum_len()) {
            (None, _) => return Err("it can match nothing".into()),
            (Some(0), _) => return Err("it matches the empty text".into()),
            (_, None) => {
                return Err("it could hold a stream back without bound: give each `*`, `+` and `{n,}` \
                            a limit, such as `{1,64}`"
                    .into());
            }
            (_, Some(longest)) if longest > MAX_MATCH => {
                return Err(format!(
                    "it could hold back {longest} bytes of a stream, and the limit is {MAX_MATCH}; \
                     `.`, `\\w` and `\\d` count as 4, and `[0-9]` as 1"
                ));
            }
            _ => {}
        }
        let pattern = Self { name: name.into(), source: source.into() };
        Program::new(vec![pattern.rule()])?;
        Ok(pattern)
    }

    /// The kind of its finds.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The regular expression.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Whether `key` ends with its name, as `managerEmployeeId` does with `employee_id`.
    pub(super) fn is_named_by(&self, key: &str) -> bool {
        fn backwards(name: &str) -> impl Iterator<Item = u8> {
            name.bytes().rev().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
        }
        let mut key = backwards(key);
        backwards(&self.name).all(|byte| key.next() == Some(byte))
    }

    pub(super) fn rule(&self) -> Rule {
        Rule {
            kind: Kind::Pattern(self.name.as_str().into()),
            anchor: Anchor::Anywhere,
            regex: self.source.clone(),
            max_length: MAX_MATCH,
            check: Check::None,
            is_begun: at_least::<8>,
        }
    }
}
