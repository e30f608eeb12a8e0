//! Reads `guards`.

use std::collections::HashMap;
use std::sync::Arc;

use gate_content::guard::detect::{AllowedHost, Builtin, Detectors, Pattern};
use gate_content::guard::{Direction, Guard, GuardAction};

use super::defined::Defined;
use super::keys::guard;
use super::reader::Reader;
use super::scanner;
use super::yaml::Node;
use crate::guard_entry::GuardEntry;
use crate::rates::digest;
use crate::scope::{Scoped, ScopedEntry};

/// Guards that look for the same things share their detectors, which take milliseconds and megabytes to build.
type Compiled = HashMap<(Vec<Builtin>, Vec<Pattern>), Result<Detectors, String>>;

pub(super) fn read(defined: &Defined, sections: &[&Node]) -> Scoped<GuardEntry> {
    defined.check_names(sections, "guard");
    let mut compiled = Compiled::new();
    let entries = sections.iter().map(|section| {
        let ScopedEntry { callers, agents, item: () } = defined.entry(section, |_| ());
        let entry = GuardEntry {
            guard: Arc::new(read_guard(defined.reader, section, &mut compiled)),
            direction: [("request", Direction::Request), ("reply", Direction::Reply)]
                .into_iter()
                .find_map(|(word, direction)| section.says(guard::DIRECTION, word).then_some(direction)),
            scanner: section
                .get(guard::SCANNER)
                .and_then(|node| scanner::read(defined.reader, node))
                .map(Arc::new),
            except: defined.except(section, &callers, "guard"),
        };
        ScopedEntry { callers, agents, item: entry }
    });
    Scoped::new(entries.collect())
}

fn read_guard(reader: &Reader, section: &Node, compiled: &mut Compiled) -> Guard {
    let builtins = section.strings(guard::DETECT);
    let mut builtins: Vec<_> = builtins.iter().filter_map(|name| Builtin::from_name(name)).collect();
    builtins.sort();
    builtins.dedup();
    let (patterns, hosts) = (patterns(reader, section), hosts(reader, section, &builtins));
    if [guard::DETECT, guard::SCANNER].iter().all(|key| section.get(*key).is_none())
        && section.get(guard::PATTERNS).is_none_or(|patterns| patterns.entries().is_empty())
        && section.text().is_none()
    {
        reader.error(section, "a guard needs something to look for: `detect`, `patterns` or `scanner`");
    }
    let kinds: Vec<_> = builtins
        .iter()
        .map(|it| it.name())
        .chain(patterns.iter().map(Pattern::name))
        .map(str::to_owned)
        .collect();
    let compile = || {
        let entry = compiled.entry((builtins.clone(), patterns.clone()));
        let shared = entry.or_insert_with(|| Detectors::new(&builtins, &patterns, &[]));
        reader.ok(section, "cannot build this guard", shared.as_ref()).map(|it| it.allowing(&hosts))
    };
    let action = if section.says(guard::ACTION, "deny") { GuardAction::Deny } else { GuardAction::Mask };
    let sources = patterns
        .iter()
        .map(|pattern| pattern.source().to_owned())
        .chain(hosts.iter().map(ToString::to_string));
    let written: Vec<_> = kinds.iter().cloned().chain(sources).chain([action.as_str().to_owned()]).collect();
    Guard {
        name: section.string(guard::NAME).unwrap_or_else(|| reader.label(section)).into(),
        action,
        observe: section.says(guard::MODE, "observe"),
        detectors: (!kinds.is_empty()).then(compile).flatten(),
        kinds,
        digest: digest(&written.join("\n")) as u64,
    }
}

/// The operator's own patterns, in the order of their names.
fn patterns(reader: &Reader, section: &Node) -> Vec<Pattern> {
    let entries = section.get(guard::PATTERNS).map_or(&[][..], Node::entries);
    let read = |(name, source): &(Node, Node)| {
        let name = name.text()?;
        reader.ok(source, &format!("pattern `{name}`"), Pattern::new(name, source.text()?))
    };
    let mut patterns: Vec<_> = entries.iter().filter_map(read).collect();
    patterns.sort_by(|one, other| one.name().cmp(other.name()));
    patterns
}

fn hosts(reader: &Reader, section: &Node, builtins: &[Builtin]) -> Vec<AllowedHost> {
    if let Some((key, _)) = section.entry(guard::ALLOW_HOSTS).filter(|_| !builtins.contains(&Builtin::Link)) {
        reader.error(key, "`allow_hosts` goes with `detect: [link]`");
    }
    let read = |node: &Node| reader.ok(node, "this is not a host", AllowedHost::parse(node.text()?));
    let mut hosts: Vec<_> = section.list(guard::ALLOW_HOSTS).iter().filter_map(read).collect();
    hosts.sort_by_cached_key(ToString::to_string);
    hosts
}
