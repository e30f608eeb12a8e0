//! The state of one load: the files that it has read, and the faults that it has found.
//!
//! A fault never stops a load. The value that it spoils is left out, and the rest is still checked.

use std::cell::RefCell;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::HashSet;

use super::Mode;
use super::yaml::{At, Node, Value};
use crate::diagnostic::{near_match, visible};
use crate::{Diagnostic, Diagnostics, Place, Severity};

/// Ten times what a policy of 1,000 agents, 10,000 callers and 10,000 rules needs.
const MAX_FILE_SIZE: u64 = 16 << 20;
/// Each hint compares a name with every other, so a file full of faults gets only so many.
const MAX_HINTS: usize = 200;
/// Lines longer than this, in bytes, are not quoted.
const MAX_EXCERPT_LENGTH: usize = 1000;

pub(super) struct Reader {
    pub(super) mode: Mode,
    documents: RefCell<Vec<(PathBuf, Rc<str>)>>,
    sources: RefCell<Vec<PathBuf>>,
    reports: RefCell<Vec<Report>>,
    secret_lines: RefCell<HashSet<(usize, usize)>>,
}

/// A fault whose places are not yet looked up.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Report {
    at: At,
    warning: bool,
    message: String,
    help: Option<String>,
    related: Option<Box<At>>,
}

impl Report {
    pub(super) fn error(at: At, message: impl Display) -> Self {
        Self { at, warning: false, message: message.to_string(), help: None, related: None }
    }

    pub(super) fn warning(at: At, message: impl Display) -> Self {
        Self { warning: true, ..Self::error(at, message) }
    }

    pub(super) fn help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    pub(super) fn related(self, other: At) -> Self {
        Self { related: Some(Box::new(other)), ..self }
    }

    pub(super) fn to(self, reader: &Reader) {
        reader.reports.borrow_mut().push(self);
    }
}

impl Reader {
    pub(super) fn new(mode: Mode) -> Self {
        Self {
            mode,
            documents: RefCell::default(),
            sources: RefCell::default(),
            reports: RefCell::default(),
            secret_lines: RefCell::default(),
        }
    }

    pub(super) fn error(&self, node: &Node, message: impl Display) {
        Report::error(node.at, message).to(self);
    }

    /// The value, or nothing and an error at `node`.
    pub(super) fn ok<T>(&self, node: &Node, what: &str, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.error(node, format!("{what}: {error}"))).ok()
    }

    /// Reports that `node` is none of the `known` names of its `kind`.
    pub(super) fn unknown<'k>(
        &self,
        node: &Node,
        kind: &str,
        known: impl IntoIterator<Item = &'k str> + Clone,
    ) {
        let written = node.text().unwrap_or_default();
        let mut report = Report::error(node.at, format!("unknown {kind} `{written}`"));
        if written.contains(',') {
            report = report.help(format!("a list goes in brackets: `[{written}]`"));
        } else if self.reports.borrow().len() < MAX_HINTS {
            let few: Vec<_> = known.clone().into_iter().take(13).collect();
            let listing =
                (1..=12).contains(&few.len()).then(|| format!("expected one of: {}", few.join(", ")));
            report.help = near_match(written, known).or(listing);
        }
        report.to(self);
    }

    /// Keeps the lines of `node` out of every message.
    pub(super) fn conceal(&self, node: &Node) {
        self.secret_lines.borrow_mut().insert((node.at.file, node.at.line));
        match &node.value {
            Value::Scalar { .. } => {}
            Value::List(items) => items.iter().for_each(|item| self.conceal(item)),
            Value::Map(entries) => {
                entries.iter().flat_map(|(key, value)| [key, value]).for_each(|node| self.conceal(node))
            }
        }
    }

    /// Keeps a line that could not be parsed out of every message, if it may hold a secret.
    pub(super) fn conceal_unparsed(&self, at: At, text: &str) {
        if split_line(text, at).is_some_and(|line| suggests_secret(&line.concat())) {
            self.secret_lines.borrow_mut().insert((at.file, at.line));
        }
    }

    pub(super) fn has_errors(&self) -> bool {
        self.reports.borrow().iter().any(|report| !report.warning)
    }

    /// Where a path that is written at `node` leads.
    pub(super) fn path(&self, node: &Node) -> Option<PathBuf> {
        Some(self.folder(node).join(node.text()?))
    }

    pub(super) fn folder(&self, node: &Node) -> PathBuf {
        let documents = self.documents.borrow();
        documents
            .get(node.at.file)
            .and_then(|(path, _)| path.parent())
            .map(Path::to_owned)
            .unwrap_or_default()
    }

    /// `FILE:LINE`, with the file's name alone, for naming an entry that has no name.
    pub(super) fn label(&self, node: &Node) -> String {
        let documents = self.documents.borrow();
        let name = documents.get(node.at.file).and_then(|(path, _)| path.file_name()).unwrap_or_default();
        format!("{}:{}", name.display(), node.at.line)
    }

    /// Where the bytes `span` of a scalar's text are written. Where escapes hide that, it is the whole scalar.
    pub(super) fn within(&self, node: &Node, span: Range<usize>) -> At {
        // Folding and indenting change only white space.
        let marks = |text: &str| text.split_whitespace().collect::<String>();
        let (documents, text) = (self.documents.borrow(), node.text().unwrap_or_default());
        let found = documents.get(node.at.file).and_then(|(_, file)| {
            let written = file.get(node.at.start..node.at.end)?;
            let skipped = marks(written).find(&marks(text))? + marks(text.get(..span.start)?).len();
            let mut places = written
                .char_indices()
                .filter(|(_, c)| !c.is_whitespace())
                .flat_map(|(at, c)| at..at + c.len_utf8());
            let start = node.at.start + places.nth(skipped)?;
            let line = node.at.line + file.get(node.at.start..start)?.matches('\n').count();
            let column = file.get(..start)?.chars().rev().take_while(|c| *c != '\n').count() + 1;
            Some(At { line, column, start, end: start + span.len(), ..node.at })
        });
        found.unwrap_or(node.at)
    }

    pub(super) fn watch(&self, path: &Path) {
        // Links are left unresolved, since Kubernetes updates a file by pointing a link elsewhere.
        self.sources.borrow_mut().push(std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
    }

    pub(super) fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.watch(path);
        read_file(path)
    }

    pub(super) fn read_text(&self, path: &Path) -> io::Result<String> {
        decode(&self.read(path)?).ok_or_else(|| io::Error::other("the file is not UTF-8; save it as UTF-8"))
    }

    /// Makes `text` available to messages, and returns the place of its start.
    pub(super) fn register(&self, path: &Path, text: &str) -> At {
        let mut documents = self.documents.borrow_mut();
        documents.push((path.to_owned(), text.into()));
        At { file: documents.len() - 1, line: 1, column: 1, start: 0, end: 0 }
    }

    /// The text of each document so far.
    pub(super) fn texts(&self) -> Vec<Rc<str>> {
        self.documents.borrow().iter().map(|(_, text)| Rc::clone(text)).collect()
    }

    pub(super) fn finish(self) -> Diagnostics {
        let mut reports = self.reports.take();
        // What an alias repeats is reported once for each use.
        reports.sort();
        reports.dedup();
        let list = reports.into_iter().map(|report| Diagnostic {
            severity: if report.warning { Severity::Warning } else { Severity::Error },
            message: visible(&report.message),
            place: self.place(report.at),
            help: report.help.as_deref().map(visible),
            related: report.related.map(|at| self.place(*at)),
        });
        let mut files = self.sources.take();
        files.sort();
        files.dedup();
        Diagnostics { list: list.collect(), files }
    }

    fn place(&self, at: At) -> Place {
        let documents = self.documents.borrow();
        let document = documents.get(at.file);
        let quotable = document.filter(|_| !self.secret_lines.borrow().contains(&(at.file, at.line)));
        let [before, text, after] =
            quotable.and_then(|(_, text)| split_line(text, at)).unwrap_or_default().map(visible);
        Place {
            file: document.map(|(path, _)| visible(&path.to_string_lossy())).unwrap_or_default(),
            line: at.line,
            column: at.column,
            excerpt: format!("{before}{text}{after}"),
            marked: before.len()..before.len() + text.len(),
            text,
        }
    }
}

/// Whether a key, or a line that could not be parsed, has a word that goes with secrets.
pub(super) fn suggests_secret(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    ["secret", "pass", "token", "bearer", "key", "auth", "header", "sha"]
        .iter()
        .any(|word| text.contains(word))
}

pub(super) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_SIZE {
        return Err(io::Error::other("the file is larger than 16 MiB"));
    }
    Ok(bytes)
}

/// The text of a file in UTF-8, or in whichever encoding its byte order mark names.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed).then(|| text.into_owned())
}

/// The line of `at`: what comes before it, it, and what comes after.
fn split_line(text: &str, at: At) -> Option<[&str; 3]> {
    let is_break = |byte: u8| byte == b'\n' || byte == b'\r';
    let (head, tail) = text.split_at_checked(at.start)?;
    let before = head.bytes().rev().take(MAX_EXCERPT_LENGTH).take_while(|byte| !is_break(*byte)).count();
    let after = tail.bytes().take(MAX_EXCERPT_LENGTH).take_while(|byte| !is_break(*byte)).count();
    if before + after >= MAX_EXCERPT_LENGTH {
        return None;
    }
    let (marked, rest) = tail.get(..after)?.split_at_checked(at.end.saturating_sub(at.start).min(after))?;
    Some([head.get(head.len() - before..)?, marked, rest])
}
