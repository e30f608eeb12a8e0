//! Parses a YAML file into nodes, with its aliases and merges written out.

use std::path::Path;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use granit_parser::{Event, Marker, Parser, ScalarStyle};

use super::reader::{Reader, Report};
use super::yaml::{At, Node, Value};

/// The most that a document may stand for once its aliases are written out, in values.
const MAX_WEIGHT: usize = 2_000_000;
/// A long scalar weighs one more value for each run of this many bytes.
const BYTES_PER_VALUE: usize = 32;
const MAX_DEPTH: usize = 64;

pub(super) fn parse_required(reader: &Reader, path: &Path, text: &str) -> Option<Node> {
    let root = parse(reader, path, text)?;
    if root.is_null() {
        reader.error(&root, "the file is empty");
        return None;
    }
    Some(root)
}

/// Parses the one document in `text`. An empty file is null.
pub(super) fn parse(reader: &Reader, path: &Path, text: &str) -> Option<Node> {
    let origin = reader.register(path, text);
    let mut builder =
        Builder { reader, open: Vec::new(), anchors: HashMap::default(), weight: 0, root: None };
    builder.run(origin, text).map_err(|report| report.to(reader)).ok()?;
    let nothing = Value::Scalar { text: "".into(), plain: true };
    Some(builder.root.unwrap_or(Node { at: origin, value: nothing, weight: 1, depth: 0 }))
}

/// The likeliest cause of a syntax error, which the parser may notice only lines later.
fn syntax_hint(text: &str) -> String {
    match text.lines().position(|line| line.contains('\u{a0}')) {
        Some(index) => format!("line {} has a no-break space (U+00A0), which YAML does not count as a space", index + 1),
        None if text.starts_with("```") => "remove the Markdown fence".to_owned(),
        None => "indent with spaces, and put quotes around a value that begins with `*`, `&`, `@` or `%` or holds `: `".to_owned(),
    }
}

struct Builder<'r> {
    reader: &'r Reader,
    /// Lists and maps that have begun: where, with which anchor, and their children so far.
    open: Vec<(At, usize, Vec<Node>)>,
    anchors: HashMap<usize, Node>,
    weight: usize,
    root: Option<Node>,
}

impl Builder<'_> {
    fn run(&mut self, origin: At, text: &str) -> Result<(), Report> {
        let between = |start: &Marker, end: &Marker| At {
            line: start.line(),
            column: start.col() + 1,
            start: start.byte_offset().unwrap_or_default(),
            end: end.byte_offset().unwrap_or_default(),
            ..origin
        };
        for parsed in Parser::new_from_str(text) {
            let (event, span) = parsed.map_err(|error| {
                let at = between(error.marker(), error.marker());
                self.reader.conceal_unparsed(at, text);
                Report::error(at, format!("invalid YAML: {}", error.info())).help(syntax_hint(text))
            })?;
            let at = between(&span.start, &span.end);
            if let Some(tag) = event.tag().filter(|tag| !tag.is_yaml_core_schema_tag("str")) {
                return Err(Report::error(at, format!("the tag `{}` is not supported", tag.original())));
            }
            match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    let weight = 1 + value.len() / BYTES_PER_VALUE;
                    let value = Value::Scalar {
                        text: value.into(),
                        plain: matches!(style, ScalarStyle::Plain { .. }) && tag.is_none(),
                    };
                    self.add(Node { at, value, weight, depth: 0 }, anchor_id, weight)?;
                }
                Event::Alias { anchor_id, .. } => {
                    let node = self.anchors.get(&anchor_id).cloned();
                    let node =
                        node.ok_or_else(|| Report::error(at, "an alias may not lie inside its own anchor"))?;
                    let weight = node.weight;
                    self.add(Node { at, ..node }, 0, weight)?;
                }
                Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                    self.open.push((at, anchor_id, Vec::new()));
                }
                Event::SequenceEnd { .. } => self.close(false)?,
                Event::MappingEnd { .. } => self.close(true)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn close(&mut self, is_map: bool) -> Result<(), Report> {
        let Some((at, anchor, children)) = self.open.pop() else { return Ok(()) };
        let weight = 1 + children.iter().map(|child| child.weight).sum::<usize>();
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or_default();
        let value =
            if is_map { Value::Map(self.pair(children).into()) } else { Value::List(children.into()) };
        // The mark runs to the end of the first line.
        self.add(Node { at: At { end: usize::MAX, ..at }, value, weight, depth }, anchor, 1)
    }

    fn add(&mut self, node: Node, anchor: usize, added_weight: usize) -> Result<(), Report> {
        self.weight += added_weight;
        if self.weight > MAX_WEIGHT {
            return Err(Report::error(
                node.at,
                "with its aliases written out, the file has over 2,000,000 values",
            ));
        }
        if self.open.len() + node.depth > MAX_DEPTH {
            return Err(Report::error(node.at, format!("the file is nested more than {MAX_DEPTH} deep")));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        match self.open.last_mut() {
            Some((_, _, siblings)) => siblings.push(node),
            None if node.is_null() => {}
            None if self.root.is_none() => self.root = Some(node),
            None => {
                return Err(Report::error(node.at, "the file has a second YAML document")
                    .help("remove the `---` above"));
            }
        }
        Ok(())
    }

    /// Pairs keys with values. A key that is written wins over a merged one, and an earlier merge over a later.
    fn pair(&self, children: Vec<Node>) -> Vec<(Node, Node)> {
        let (mut entries, mut merges) = (Vec::with_capacity(children.len() / 2), Vec::new());
        let mut written = HashMap::default();
        let mut children = children.into_iter();
        while let (Some(key), Some(value)) = (children.next(), children.next()) {
            let Value::Scalar { text, plain } = &key.value else {
                Report::error(key.at, "a key must be text")
                    .help("`{{ ... }}` is not filled in here")
                    .to(self.reader);
                continue;
            };
            if let Some(first) = written.insert(Rc::clone(text), key.at) {
                Report::error(key.at, format!("`{text}` is defined twice")).related(first).to(self.reader);
            } else if *plain && &**text == "<<" {
                merges.extend_from_slice(value.items());
            } else {
                entries.push((key, value));
            }
        }
        let mut merged = HashSet::default();
        for merge in &merges {
            if !matches!(merge.value, Value::Map(_)) {
                self.reader.error(merge, "only a map can be merged");
            }
            let mut is_new = |name| !written.contains_key(name) && merged.insert(name);
            entries.extend(
                merge.entries().iter().filter(|(key, _)| key.text().is_some_and(&mut is_new)).cloned(),
            );
        }
        entries
    }
}
