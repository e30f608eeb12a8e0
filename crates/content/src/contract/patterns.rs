//! The patterns that a policy writes for media types and for names.

use std::fmt;

use wildmatch::WildMatchPattern;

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

    /// Whether the list covers `text/plain`.
    pub fn allows_prose(&self) -> bool {
        self.0.iter().any(|listed| matches!(listed.as_str(), "text/plain" | "text/*" | "*/*"))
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
