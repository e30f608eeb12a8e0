//! The issuers, callers or agents of all files together, and references to them.

use foldhash::HashMap;
use gate_content::contract::Glob;
use gate_sanitize::names::{mixes_scripts, skeleton};

use super::reader::{Reader, Report};
use super::yaml::Node;
use crate::scope::Selection;
use crate::shape::PolicyKey;

pub(super) struct Definition<'n> {
    pub(super) name: &'n str,
    pub(super) key: &'n Node,
    pub(super) body: &'n Node,
}

/// Definitions in the order of their names, so that nothing depends on the order of files.
pub(super) struct Definitions<'n> {
    kind: &'static str,
    pub(super) list: Vec<Definition<'n>>,
}

impl<'n> Definitions<'n> {
    /// Gathers the maps under `section`, whose entries are each a `kind`.
    pub(super) fn gather(reader: &Reader, files: &'n [Node], section: PolicyKey, kind: &'static str) -> Self {
        let entries = files.iter().filter_map(|file| file.get(section)).flat_map(Node::entries);
        Self::new(reader, kind, entries.map(|(key, body)| (key, body)))
    }

    pub(super) fn new(
        reader: &Reader,
        kind: &'static str,
        entries: impl Iterator<Item = (&'n Node, &'n Node)>,
    ) -> Self {
        let mut list: Vec<_> =
            entries.map(|(key, body)| Definition { name: reader.name(key), key, body }).collect();
        list.sort_by_key(|definition| definition.name);
        list.dedup_by(|later, first| {
            let twice = later.name == first.name;
            if twice {
                Report::error(later.key.at, format!("{kind} `{}` is defined twice", later.name))
                    .related(first.key.at)
                    .to(reader);
            }
            twice
        });
        let mut by_look = HashMap::default();
        for Definition { name, key, .. } in &list {
            if let Some((other, at)) =
                by_look.insert(skeleton(&skeleton(name).to_lowercase()), (name, key.at))
            {
                Report::warning(key.at, format!("{kind} `{name}` looks like `{other}`"))
                    .related(at)
                    .to(reader);
            } else if !name.is_ascii() && mixes_scripts(name) {
                Report::warning(key.at, format!("{kind} `{name}` mixes scripts within a word")).to(reader);
            }
        }
        Self { kind, list }
    }

    /// The place of the definition that `node` names.
    pub(super) fn find(&self, reader: &Reader, node: &Node) -> Option<usize> {
        let name = node.text().filter(|name| !name.is_empty() && !node.is_null())?;
        let found = self.list.binary_search_by_key(&name, |definition| definition.name).ok();
        if found.is_none() {
            reader.unknown(node, self.kind, self.list.iter().map(|definition| definition.name));
        }
        found
    }

    /// The definitions that a list of names and patterns selects, or all if there is no list.
    pub(super) fn select(&self, reader: &Reader, list: Option<&Node>) -> Selection {
        let Some(list) = list else { return Selection::All };
        let (mut all, mut selected) = (false, Vec::new());
        for node in list.items() {
            match node.text().and_then(|text| Some((text, text.split_once('*')?.0))) {
                Some(("*", _)) => all = true,
                Some((pattern, prefix)) => {
                    let (glob, before) = (Glob::new(pattern), selected.len());
                    let start = self.list.partition_point(|definition| definition.name < prefix);
                    let range = self
                        .list
                        .iter()
                        .enumerate()
                        .skip(start)
                        .take_while(|(_, found)| found.name.starts_with(prefix));
                    selected
                        .extend(range.filter(|(_, found)| glob.matches(found.name)).map(|(index, _)| index));
                    if selected.len() == before {
                        reader.error(node, format!("`{pattern}` matches no {}", self.kind));
                    }
                }
                None => selected.extend(self.find(reader, node)),
            }
        }
        selected.sort_unstable();
        selected.dedup();
        if all { Selection::All } else { Selection::Only(selected) }
    }
}
