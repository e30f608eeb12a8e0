//! What messages and artifacts must look like.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};
use wildmatch::WildMatchPattern;

use crate::HostPatterns;

/// All that one agent's messages and replies must meet.
#[derive(Clone, Debug, Default)]
pub struct Contracts {
    /// The contract for what callers send.
    pub input: Option<Contract>,
    /// The contract that replaces `input` for messages that continue a task.
    pub follow_up: Option<Contract>,
    /// The contracts for what it returns.
    pub artifacts: Option<ArtifactContracts>,
    /// Parts that are removed before anything is validated.
    pub drop_parts: Vec<PartFilter>,
    /// Whether a request may link to files that are local to the agent.
    pub local_links: bool,
    /// Whether the agent is itself on loopback, so that a link to loopback gains a caller nothing.
    pub on_loopback: bool,
}

impl Contracts {
    /// The entries for which a completed task must have an artifact.
    pub(super) fn required(&self) -> impl Iterator<Item = &ArtifactEntry> {
        self.artifacts.iter().flat_map(|artifacts| &artifacts.entries).filter(|entry| entry.required)
    }
}

/// The conditions on the parts of a message or an artifact.
#[derive(Clone, Debug, Default)]
pub struct Contract {
    /// The schema for data, and for text and files that must be JSON.
    pub schema: Option<Schema>,
    /// Types that pass as they are.
    pub media_types: MediaTypes,
    /// The most bytes that the parts may hold together.
    pub max_size: Option<usize>,
    /// Where linked files may be. If it is empty, only their type is judged.
    pub file_hosts: HostPatterns,
    /// Names of metadata entries and unknown members that stay in a request.
    pub keep: Vec<Glob>,
    /// Whether a breach is only recorded.
    pub observe: bool,
}

/// The artifacts that an agent may return.
#[derive(Clone, Debug)]
pub struct ArtifactContracts {
    /// An artifact must match one entry, and meet all that it matches.
    pub entries: Vec<ArtifactEntry>,
    /// Whether an artifact that matches none is omitted, as opposed to failing the reply.
    pub drop_unmatched: bool,
}

/// One entry of `artifacts`.
#[derive(Clone, Debug)]
pub struct ArtifactEntry {
    /// The names that it covers, or all if there is none.
    pub name: Option<Glob>,
    /// Whether a completed task must have such an artifact.
    pub required: bool,
    /// What the artifact must meet.
    pub contract: Contract,
}

impl ArtifactEntry {
    /// Whether this entry covers an artifact of that name. Only a nameless entry covers a nameless one.
    pub fn matches(&self, name: Option<&str>) -> bool {
        self.name.as_ref().is_none_or(|glob| name.is_some_and(|name| glob.matches(name)))
    }
}

/// Picks out a framework's own parts.
#[derive(Clone, Debug)]
pub struct PartFilter {
    /// Entries that the part's metadata must all have. There is at least one.
    pub metadata: Map<String, Value>,
    /// Whether the part also leaves the status message of a paused or failed task.
    pub everywhere: bool,
}

/// The compiled form of a schema.
pub type Validator = jsonschema::Validator<super::Tree>;

/// A compiled JSON Schema.
#[derive(Clone)]
pub struct Schema {
    /// Its file.
    pub path: PathBuf,
    /// A hash of its content and of every file that it refers to.
    pub digest: [u8; 32],
    /// Its validator, shared by every contract that names the file.
    pub validator: Arc<Validator>,
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schema").field(&self.path).finish()
    }
}

/// A list of media types, in lower case, each `type/subtype`, `type/*` or `*/*`.
#[derive(Clone, Debug, Default)]
pub struct MediaTypes(pub Vec<String>);

impl MediaTypes {
    /// Whether the list covers `declared`, whatever its case and parameters.
    pub fn allows(&self, declared: &str) -> bool {
        let essence = declared.split(';').next().unwrap_or_default().trim();
        let Some((kind, subtype)) = essence.split_once('/') else { return false };
        // A wildcard must not admit `image/png, text/html`, which a browser reads as the last type.
        if !is_token(kind) || !is_token(subtype) {
            return false;
        }
        self.0.iter().any(|listed| match listed.strip_suffix("/*") {
            Some(listed_kind) => listed_kind == "*" || listed_kind.eq_ignore_ascii_case(kind),
            None => listed.eq_ignore_ascii_case(essence),
        })
    }
}

/// The characters of a type or subtype name (RFC 6838, section 4.2).
pub fn is_token(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$&-^_.+".contains(&byte))
}

/// A pattern in which `*` stands for any run of characters.
#[derive(Clone, Debug)]
pub struct Glob(WildMatchPattern<'*', '\0'>);

impl Glob {
    /// Compiles `pattern`.
    pub fn new(pattern: &str) -> Self {
        Self(WildMatchPattern::new(pattern))
    }

    /// Whether the whole of `text` matches.
    pub fn matches(&self, text: &str) -> bool {
        self.0.matches(text)
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.pattern())
    }
}
