//! Puts every setting of a policy in one spelling, for `diff`.
//!
//! This walks the table of keys, so a new key is compared without any code of its own. It reads the
//! files rather than the loaded policy, because a check loads no secret: only the text shows that a
//! credential now comes from elsewhere.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::fingerprint;
use super::keys::{agent, root, rule, secret};
use super::reader::Reader;
use super::yaml::Node;
use crate::condition::on_one_line;
use crate::shape::{Compared, PolicyKey, Shape};
use crate::written::{Written, WrittenSettings};
use crate::{Agent, Limits};

/// The settings of the `policy` as a whole, and of each named part, such as `agent NAME`.
pub(super) fn read(
    reader: &Reader,
    files: &[Node],
    agents: &[Arc<Agent>],
    limits: &Limits,
) -> BTreeMap<String, WrittenSettings> {
    let (mut subjects, mut own) = (BTreeMap::new(), WrittenSettings::new());
    let walk = Walk { reader, agent: None };
    for key in root::ALL.iter().filter(|key| key.compared != Compared::Never) {
        let kind = key.name.trim_end_matches('s').replace('_', " ");
        for node in files.iter().filter_map(|file| file.get(*key)) {
            match key.shape {
                Shape::Named(Shape::Section(keys)) => {
                    for (name, body) in named(node) {
                        let place = agents.binary_search_by_key(&name, |agent| &agent.name).ok();
                        let agent =
                            place.and_then(|place| agents.get(place)).filter(|_| *key == root::AGENTS);
                        let mut settings =
                            Walk { reader, agent: agent.map(|agent| &**agent) }.section("", keys, body);
                        settings.extend(agent.and_then(|agent| grpc_pairs(agent)));
                        subjects.insert(format!("{kind} {name}"), settings);
                    }
                }
                Shape::List(item @ Shape::Section(keys)) => {
                    for body in node.items() {
                        match body.string(rule::NAME) {
                            Some(name) => {
                                let mut settings = walk.section("", keys, body);
                                settings.remove(rule::NAME.name);
                                subjects.insert(format!("{kind} {name}"), settings);
                            }
                            None => {
                                own.entry(key.name.to_owned()).or_default().push(walk.inline(*item, body))
                            }
                        }
                    }
                }
                _ => own.extend(walk.key("", *key, node)),
            }
        }
    }
    let limits = limits.settings().into_iter();
    own.extend(
        limits
            .map(|(key, value)| (format!("{}.{key}", root::LIMITS), vec![Written::plain(value.to_string())])),
    );
    subjects.insert("policy".to_owned(), own);
    subjects
}

/// The order of replicas matters only in that it pairs each with its gRPC address.
fn grpc_pairs(agent: &Agent) -> Option<(String, Vec<Written>)> {
    let pairs = agent
        .grpc_urls
        .iter()
        .zip(&agent.urls)
        .map(|(grpc, url)| Written::plain(format!("{grpc} for {url}")));
    (agent.grpc_urls.len() > 1).then(|| (agent::GRPC_URL.name.to_owned(), pairs.collect()))
}

struct Walk<'a> {
    reader: &'a Reader,
    /// The agent whose settings these are. It knows the digests of its schemas.
    agent: Option<&'a Agent>,
}

impl Walk<'_> {
    fn section(&self, path: &str, keys: &[PolicyKey], node: &Node) -> WrittenSettings {
        keys.iter().filter_map(|key| Some(self.key(path, *key, node.get(*key)?))).flatten().collect()
    }

    fn key(&self, parent: &str, key: PolicyKey, node: &Node) -> WrittenSettings {
        if matches!(key.compared, Compared::AsLoaded | Compared::Never) {
            return WrittenSettings::new();
        }
        let path = dotted(parent, key.name);
        if key.compared == Compared::AsCondition {
            let line = Written::plain(on_one_line(node.text().unwrap_or_default()));
            return WrittenSettings::from([(path, vec![Written { private: false, ..line }])]);
        }
        let mut settings = self.value(&path, key.shape, node);
        if let (Compared::WithFirstApart, Shape::Several(item), [first, ..]) =
            (key.compared, key.shape, node.items())
        {
            let first = Written::joined(&[self.inline(*item, first)], |text| format!("first {text}"));
            settings.entry(path.clone()).or_default().push(first);
        }
        settings.retain(|at, values| *at != path || Some(&*Written::list(values).text) != key.default);
        if key.compared == Compared::Privately
            || (key.shape.holds_secret() && !matches!(key.shape, Shape::Section(_)))
        {
            settings.values_mut().flatten().for_each(|value| value.private = true);
        }
        settings
    }

    fn value(&self, path: &str, shape: Shape, node: &Node) -> WrittenSettings {
        let mut settings = match shape {
            Shape::Either(scalar, map) => {
                self.value(path, if node.text().is_some() { *scalar } else { *map }, node)
            }
            Shape::Section(keys) => self.section(path, keys, node),
            Shape::Secret => self.section(path, secret::ALL, node),
            Shape::Named(item) => {
                named(node).flat_map(|(name, node)| self.value(&dotted(path, name), *item, node)).collect()
            }
            Shape::List(item) | Shape::Several(item) => self.list(path, *item, node.items()),
            _ => WrittenSettings::from([(path.to_owned(), vec![self.scalar(shape, node)])]),
        };
        // A section may mean something by being there, as `input: {}` does.
        if settings.is_empty() {
            settings.insert(path.to_owned(), vec![Written::plain("{}".to_owned())]);
        }
        settings
    }

    fn list(&self, path: &str, shape: Shape, items: &[Node]) -> WrittenSettings {
        let (mut settings, mut values) = (WrittenSettings::new(), Vec::new());
        let is_unique = |name: &String| {
            items.iter().filter(|item| item.string(rule::NAME).as_ref() == Some(name)).count() == 1
        };
        for item in items {
            match (shape, item.string(rule::NAME).filter(is_unique)) {
                (Shape::Section(keys), Some(name)) => {
                    settings.extend(self.section(&format!("{path}[{name}]"), keys, item))
                }
                _ => values.push(self.inline(shape, item)),
            }
        }
        values.sort();
        values.dedup();
        if settings.is_empty() || !values.is_empty() {
            settings.insert(path.to_owned(), values);
        }
        settings
    }

    /// A value on one line, as in `{ rate: 1/s }`.
    fn inline(&self, shape: Shape, node: &Node) -> Written {
        let settings = self.value("", shape, node);
        if let Some(values) = settings.get("") {
            return Written::list(values);
        }
        let pair = |(key, values): (&String, &Vec<_>)| {
            Written::joined(&[Written::list(values)], |text| format!("{key}: {text}"))
        };
        Written::joined(&settings.iter().map(pair).collect::<Vec<_>>(), |text| format!("{{ {text} }}"))
    }

    fn scalar(&self, shape: Shape, node: &Node) -> Written {
        // The code that uses a value reports what is wrong with it, so this reader's reports are dropped.
        let quiet = Reader::new(self.reader.mode);
        let spelt = match shape {
            Shape::Flag => quiet.boolean(node).map(|flag| flag.to_string()),
            Shape::Any => {
                let mut json = node.json();
                json.sort_all_objects();
                Some(json.to_string())
            }
            _ => quiet.quantity(shape, node).map(|quantity| quantity.to_string()),
        };
        let written = Written::plain(spelt.unwrap_or_else(|| node.text().unwrap_or_default().to_owned()));
        let Shape::File(content) = shape else { return written };
        let digest = self.reader.path(node).and_then(|path| fingerprint::of(&path, content, self.agent));
        Written { content: digest.map(|digest| digest.to_string()), ..written }
    }
}

fn named(node: &Node) -> impl Iterator<Item = (&str, &Node)> {
    node.entries().iter().filter_map(|(key, value)| Some((key.text()?, value)))
}

fn dotted(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") }
}
