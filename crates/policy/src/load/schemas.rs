//! Compiles JSON Schemas from files. No reference leaves the disk, and no pattern backtracks without bound.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gate_content::contract::Schema;
use jiff::fmt::temporal::SpanParser;
use jsonschema::{Draft, PatternOptions, Retrieve, Uri};
use parking_lot::Mutex;
use serde_json::Value;
use url::Url;

use super::parse::parse_required;
use super::reader::{Reader, Report};
use super::yaml::{At, Node};
use super::{Mode, older_forms};

/// How often one match may backtrack. Only a pattern that looks around or refers back does so at all:
/// the engine hands any other to its linear matcher. The validator accepts a value with an
/// unfinished match only if it would be valid whichever way the match had gone.
const MAX_BACKTRACKS: usize = 1000;

/// Compiles the schema at `path`, which the policy names at `node`.
pub(super) fn compile(reader: &Reader, node: &Node, path: &Path) -> Option<Schema> {
    let document = read_document(reader, node, path)?;
    super::keywords::warn(reader, &document);
    let mut schema = document.json();
    let draft = Draft::default().detect(&schema);
    older_forms::rewrite(&mut schema, draft);
    let location = Url::from_file_path(std::path::absolute(path).ok()?).map_err(|()| "it has no file URL");
    let location = reader.ok(node, "cannot place the schema", location)?;
    let id = schema.get("$id").and_then(Value::as_str).and_then(|id| Url::parse(id).ok());
    let neighbours = Neighbours { location: location.clone(), id, draft, read: Arc::default() };
    let read = Arc::clone(&neighbours.read);
    let built = jsonschema::options_for()
        .should_validate_formats(true)
        // The draft's own grammar has no fractions or sign, which Pydantic and others write.
        .with_format("duration", |text| SpanParser::new().parse_span(text).is_ok())
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS))
        // A WHATWG URL leaves these in a path, and an RFC 3986 one may not have them.
        .with_base_uri(
            location.as_str().replace('[', "%5B").replace(']', "%5D").replace('|', "%7C").replace('^', "%5E"),
        )
        .with_retriever(neighbours)
        .build(&schema);
    let mut read = std::mem::take(&mut *read.lock());
    read.iter().for_each(|(path, _)| reader.watch(path));
    read.sort();
    let mut digest = blake3::Hasher::new();
    for content in read.iter().map(|(_, content)| content).chain([&canonical(&schema)]) {
        digest.update(content.as_bytes());
    }
    let digest = digest.finalize().into();
    let error = match built {
        Ok(validator) => {
            let referred_to = read.iter().filter_map(|(_, content)| serde_json::from_str(content).ok());
            let documents: Vec<_> = referred_to.chain([schema]).collect();
            return Some(Schema::new(path.to_owned(), digest, validator, &documents));
        }
        Err(error) => error,
    };
    Report::error(locate(&document, error.instance_path().as_str()), format!("invalid schema: {error}"))
        .to(reader);
    None
}

/// The same text for schemas that differ only in layout and the order of keys.
fn canonical(schema: &Value) -> String {
    let mut schema = schema.clone();
    schema.sort_all_objects();
    schema.to_string()
}

/// Reads a file of JSON, or of YAML if its name says so.
pub(super) fn read_document(reader: &Reader, node: &Node, path: &Path) -> Option<Node> {
    let text = reader.ok(node, &format!("cannot read `{}`", path.display()), reader.read_text(path))?;
    parse_document(reader, path, &text)
}

fn parse_document(reader: &Reader, path: &Path, text: &str) -> Option<Node> {
    let is_yaml = path
        .extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("yaml") || end.eq_ignore_ascii_case("yml"));
    // YAML would take a `//` comment for part of the next key, and so lose that key.
    if !is_yaml && let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(text) {
        let line_start: usize =
            text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let start = text.floor_char_boundary(line_start + error.column().saturating_sub(1));
        let at = At {
            line: error.line().max(1),
            column: error.column().max(1),
            start,
            end: start,
            ..reader.register(path, text)
        };
        Report::error(at, format!("invalid JSON: {error}"))
            .help("JSON has no comments or trailing commas; a `.yaml` file may have both")
            .to(reader);
        return None;
    }
    parse_required(reader, path, text)
}

/// The place of the value at a JSON Pointer, or of the nearest value that holds it.
fn locate(document: &Node, pointer: &str) -> At {
    let mut node = document;
    for step in pointer.split('/').skip(1) {
        let by_index = || node.items().get(step.parse::<usize>().ok()?);
        match node.member(&step.replace("~1", "/").replace("~0", "~")).or_else(by_index) {
            Some(child) => node = child,
            None => break,
        }
    }
    node.at
}

/// Follows `$ref` to other files.
struct Neighbours {
    location: Url,
    /// A schema's `$id` becomes the base of its references. What lies beside the id is sought beside the file.
    id: Option<Url>,
    /// The draft of a file that names none.
    draft: Draft,
    /// Each file that was read, with its content if that is JSON.
    read: Arc<Mutex<Vec<(PathBuf, String)>>>,
}

impl Neighbours {
    fn path_of(&self, mut url: Url) -> Option<PathBuf> {
        if url.scheme() != "file" {
            url = self.location.join(&self.id.as_ref()?.make_relative(&url)?).ok()?;
        }
        url.to_file_path().ok().filter(|_| url.scheme() == "file" && url.host().is_none())
    }
}

impl Retrieve for Neighbours {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn Error + Send + Sync>> {
        let path = self
            .path_of(uri.as_str().parse()?)
            .ok_or("nothing is fetched; save that schema beside this one")?;
        self.read.lock().push((path.clone(), String::new()));
        let reader = Reader::new(Mode::Check);
        let mut schema = parse_document(&reader, &path, &reader.read_text(&path)?).map(|it| it.json());
        if let Some(schema) = &mut schema {
            older_forms::rewrite(schema, self.draft);
            self.read.lock().push((path, canonical(schema)));
        }
        match reader.finish().iter().next() {
            Some(problem) => Err(format!("{}: {}", problem.place, problem.message).into()),
            None => Ok(schema.ok_or("the file is empty")?),
        }
    }
}
