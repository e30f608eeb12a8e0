//! Finds secrets, personal data, links and an operator's patterns in a text, however it is cut.
//!
//! Every detector is a list of [`rule`]s, which are regular expressions. One [`machine`] follows all their possible
//! matches a byte at a time, and never looks ahead or goes back. So cutting a text cannot change what it finds, and what
//! is undecided is simply what lies in a match that is still possible. The rest is for speed: the [`filter`] spares
//! it the plain stretches, and the [`memo`] remembers its steps.

mod before;
mod filter;
mod finds;
mod hosts;
mod judge;
mod links;
mod machine;
mod markup;
mod memo;
mod pattern;
mod personal;
mod program;
mod reader;
mod rule;
mod secrets;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use gate_sanitize::Flow;
use regex_automata::util::pool::Pool;

pub use hosts::AllowedHost;
pub use pattern::Pattern;
pub use reader::Progress;

use judge::Scope;
use program::Program;
use reader::{Cache, Reader};

/// The shortest number that a built-in detector finds is a local phone number.
const FEWEST_DIGITS: usize = 7;

/// A detector that the gateway has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Builtin {
    /// Providers' keys, JWTs, private keys and passwords in URLs.
    Secret,
    /// Payment card numbers.
    Card,
    /// International bank account numbers.
    Iban,
    /// United States social security numbers.
    Ssn,
    /// Email addresses.
    Email,
    /// Phone numbers.
    Phone,
    /// URLs on hosts that are not allowed.
    Link,
}

impl Builtin {
    /// All of them.
    pub const ALL: [Self; 7] =
        [Self::Secret, Self::Card, Self::Iban, Self::Ssn, Self::Email, Self::Phone, Self::Link];

    /// Its name in a policy, and the kind of its finds.
    pub fn name(self) -> &'static str {
        match self {
            Self::Secret => "secret",
            Self::Card => "card",
            Self::Iban => "iban",
            Self::Ssn => "ssn",
            Self::Email => "email",
            Self::Phone => "phone",
            Self::Link => "link",
        }
    }

    /// The detector of this name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|builtin| builtin.name() == name)
    }

    fn rules(self) -> Vec<rule::Rule> {
        match self {
            Self::Secret => secrets::rules(),
            Self::Card => personal::cards(),
            Self::Iban => personal::ibans(),
            Self::Ssn => personal::ssns(),
            Self::Email => personal::emails(),
            Self::Phone => personal::phones(),
            Self::Link => links::rules().into_iter().chain(markup::rules()).collect(),
        }
    }
}

/// Something that was found. Finds come in order, and matches that overlap are one find, of the first one's kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Find<'d> {
    /// Its bytes in the whole text.
    pub range: Range<usize>,
    /// The name of the detector or pattern.
    pub kind: &'d str,
    /// This is more of the find before it. In a run, a long find is given as it grows, so that none of it need be held.
    pub continues: bool,
}

/// Detectors that read a text together, in one pass.
pub struct Detectors {
    compiled: Arc<Compiled>,
    /// Those that [`Builtin::Link`] allows.
    hosts: Vec<AllowedHost>,
}

/// All that does not depend on the allowed hosts.
struct Compiled {
    program: Program,
    patterns: Vec<Pattern>,
    has_link: bool,
    caches: Pool<Cache>,
}

impl Detectors {
    /// Compiles them. `hosts` are those that [`Builtin::Link`] allows.
    pub fn new(builtins: &[Builtin], patterns: &[Pattern], hosts: &[AllowedHost]) -> Result<Self, String> {
        let builtin_rules =
            Builtin::ALL.into_iter().filter(|it| builtins.contains(it)).flat_map(Builtin::rules);
        let rules = builtin_rules.chain(patterns.iter().map(Pattern::rule)).collect();
        let compiled = Compiled {
            program: Program::new(rules)?,
            patterns: patterns.to_vec(),
            has_link: builtins.contains(&Builtin::Link),
            caches: Pool::new(Cache::default),
        };
        Ok(Self { compiled: Arc::new(compiled), hosts: hosts.to_vec() })
    }

    /// The same detectors with other `hosts`. The two share what was compiled, and what they learn.
    #[must_use]
    pub fn allowing(&self, hosts: &[AllowedHost]) -> Self {
        Self { compiled: Arc::clone(&self.compiled), hosts: hosts.to_vec() }
    }

    /// The finds in a whole text. `key` is that of the JSON member which it is in, and may name bare digits.
    pub fn find(&self, text: &str, key: Option<&str>) -> Vec<Find<'_>> {
        self.find_in(text, key, Scope::All)
    }

    /// The finds in a key or an extension's name. These are often URLs, so links do not count.
    pub fn find_in_name(&self, name: &str) -> Vec<Find<'_>> {
        self.find_in(name, None, Scope::NoLinks)
    }

    /// Whether `key` says what its value is, as `homePhone` does.
    pub fn names_a_kind(&self, key: &str) -> bool {
        let machine = self.reader(&mut self.compiled.caches.get(), Scope::All).after_key(key);
        !machine.threads.is_empty() || self.compiled.patterns.iter().any(|pattern| pattern.is_named_by(key))
    }

    /// The finds in a whole text that count only because `key` names them.
    pub fn find_named(&self, text: &str, key: &str) -> Vec<Find<'_>> {
        self.find_in(text, Some(key), Scope::Named)
    }

    /// The kind of a JSON number, if it is of a kind that its key names.
    pub fn find_in_number(&self, number: &str, key: &str) -> Option<&str> {
        self.find_in_literal(number, key).or_else(|| self.find_in_literal(&without_exponent(number)?, key))
    }

    fn find_in_literal(&self, number: &str, key: &str) -> Option<&str> {
        let mut patterns = self.compiled.patterns.iter().filter(|pattern| pattern.is_named_by(key));
        let found =
            |pattern: &&Pattern| self.find(number, None).iter().any(|find| find.kind == pattern.name());
        let is_long = number.bytes().take_while(u8::is_ascii_digit).count() >= FEWEST_DIGITS;
        let named = || {
            (is_long && may_be_whole(number))
                .then(|| self.find_named(number, key))?
                .first()
                .map(|find| find.kind)
        };
        patterns.find(found).map(Pattern::name).or_else(named)
    }

    /// Whether a file may be linked at `url`.
    pub fn allows_url(&self, url: &str) -> bool {
        // As an attribute's value, it is read as a browser would read it.
        let as_attribute = || format!("<a href=\"{}\">", url.replace('"', "%22"));
        !self.compiled.has_link || self.find_in(&as_attribute(), None, Scope::Links).is_empty()
    }

    /// Reads the next piece of a run, which lies at offset `at`. Adds the finds that are now certain, and gives the offset
    /// before which there will be no more.
    ///
    /// After [`Flow::Pause`] everything is decided: a last match that is well begun counts as a find.
    pub fn read<'d>(
        &'d self,
        progress: &mut Progress,
        text: &str,
        at: usize,
        flow: Flow,
        finds: &mut Vec<Find<'d>>,
    ) -> usize {
        self.reader(&mut self.compiled.caches.get(), Scope::All).read(progress, text, at, flow, finds)
    }

    fn find_in(&self, text: &str, key: Option<&str>, scope: Scope) -> Vec<Find<'_>> {
        self.reader(&mut self.compiled.caches.get(), scope).read_whole(text, key)
    }

    fn reader<'c>(&self, cache: &'c mut Cache, scope: Scope) -> Reader<'_, 'c> {
        Reader { program: &self.compiled.program, hosts: &self.hosts, cache, scope }
    }
}

/// A whole number that has been a float or a decimal is written as `2125550100.0` or `2125550100.00`.
fn may_be_whole(number: &str) -> bool {
    let fraction = number.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.bytes().all(|digit| digit == b'0') || fraction.contains(['e', 'E'])
}

/// `123456789` for `1.23456789E8`, which is how Java writes a double of ten million or more.
fn without_exponent(number: &str) -> Option<String> {
    if !number.contains(['e', 'E']) {
        return None;
    }
    let value: f64 = number.parse().ok()?;
    // No card has more than 19 digits, and writing out `1e308` would be sixty times the work of reading it.
    (1e7..1e19).contains(&value).then(|| value.to_string())
}

impl fmt::Debug for Detectors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Detectors").field("patterns", &self.compiled.patterns).finish_non_exhaustive()
    }
}
