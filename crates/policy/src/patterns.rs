//! Finds the patterns that a name may match without trying them all.

use foldhash::HashMap;
use gate_content::contract::Glob;
use smallvec::SmallVec;

type Filed = HashMap<Box<[u8]>, SmallVec<[usize; 2]>>;

/// Values filed under patterns in which `*` stands for any run of characters.
#[derive(Clone, Debug, Default)]
pub(crate) struct PatternIndex {
    exact: Filed,
    prefixes: Filed,
    suffixes: Filed,
    /// The distinct lengths of the keys of both, which are few even when patterns are many.
    lengths: Vec<usize>,
}

impl PatternIndex {
    pub(crate) fn insert(&mut self, pattern: &str, value: usize) {
        let (Some((prefix, _)), Some((_, suffix))) = (pattern.split_once('*'), pattern.rsplit_once('*'))
        else {
            return self.exact.entry(pattern.as_bytes().into()).or_default().push(value);
        };
        let (filed, key) = if prefix.len() >= suffix.len() {
            (&mut self.prefixes, prefix)
        } else {
            (&mut self.suffixes, suffix)
        };
        filed.entry(key.as_bytes().into()).or_default().push(value);
        if !self.lengths.contains(&key.len()) {
            self.lengths.push(key.len());
        }
    }

    /// Adds the value of every pattern that matches `name`, and of a few that only begin or end like it.
    pub(crate) fn candidates(&self, name: &str, found: &mut impl Extend<usize>) {
        let name = name.as_bytes();
        let mut add = |filed: &Filed, key: Option<&[u8]>| {
            found.extend(key.and_then(|key| filed.get(key)).into_iter().flatten().copied());
        };
        add(&self.exact, Some(name));
        for length in &self.lengths {
            add(&self.prefixes, name.get(..*length));
            add(&self.suffixes, name.len().checked_sub(*length).and_then(|start| name.get(start..)));
        }
    }
}

/// A list of patterns, of which a name is tried against only the likely ones.
#[derive(Clone, Debug, Default)]
pub struct Patterns {
    globs: Vec<Glob>,
    index: PatternIndex,
}

impl Patterns {
    /// Whether one of them matches the whole of `name`.
    pub fn matches(&self, name: &str) -> bool {
        if self.globs.is_empty() {
            return false;
        }
        let mut found = SmallVec::<[usize; 8]>::new();
        self.index.candidates(name, &mut found);
        found.into_iter().filter_map(|place| self.globs.get(place)).any(|glob| glob.matches(name))
    }

    pub(crate) fn written(&self) -> impl Iterator<Item = String> {
        self.globs.iter().map(Glob::to_string)
    }
}

impl FromIterator<String> for Patterns {
    fn from_iter<I: IntoIterator<Item = String>>(patterns: I) -> Self {
        let mut all = Self::default();
        for pattern in patterns {
            all.index.insert(&pattern, all.globs.len());
            all.globs.push(Glob::new(&pattern));
        }
        all
    }
}

impl PartialEq for Patterns {
    fn eq(&self, other: &Self) -> bool {
        self.written().eq(other.written())
    }
}
