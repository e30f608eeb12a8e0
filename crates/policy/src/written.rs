//! A policy's settings in one spelling, as `diff` compares them.

use std::collections::BTreeMap;

/// The values under each dotted key.
pub(crate) type WrittenSettings = BTreeMap<String, Vec<Written>>;

/// One value, or one item of a list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Written {
    pub(crate) text: String,
    /// The text with a digest in place of each file's name, if every such file could be read.
    pub(crate) content: Option<String>,
    /// Whether it must not be shown.
    pub(crate) private: bool,
}

impl Written {
    pub(crate) fn plain(text: String) -> Self {
        // A secret may have been pasted into a URL's query, or in place of a file's name.
        Self {
            private: text.contains(['?', '\n']) || text.contains("PRIVATE KEY"),
            content: Some(text.clone()),
            text,
        }
    }

    pub(crate) fn joined(parts: &[Self], wrap: impl Fn(String) -> String) -> Self {
        let texts: Vec<_> = parts.iter().map(|part| part.text.as_str()).collect();
        let contents: Option<Vec<_>> = parts.iter().map(|part| part.content.as_deref()).collect();
        Self {
            text: wrap(texts.join(", ")),
            content: contents.map(|contents| wrap(contents.join(", "))),
            private: parts.iter().any(|part| part.private),
        }
    }

    pub(crate) fn list(items: &[Self]) -> Self {
        Self::joined(items, |text| if items.len() == 1 { text } else { format!("[{text}]") })
    }
}
