//! Finds and reads the files that `include` names.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use glob::{MatchOptions, Pattern};

use super::keys::root;
use super::parse::parse;
use super::reader::{Reader, Report};
use super::yaml::Node;
use super::{grammar, keys};
use crate::Policy;

/// The included files, and the patterns that found them.
pub(super) fn read(reader: &Reader, root: &Node, root_path: &Path) -> (Vec<Node>, Vec<String>) {
    let (mut files, mut patterns) = (Vec::new(), Vec::new());
    let mut seen: HashSet<_> = root_path.canonicalize().into_iter().collect();
    let folder = reader.folder(root);
    let below = |folder: &Path, text| {
        Path::new(&Pattern::escape(&folder.to_string_lossy())).join(text).to_string_lossy().into_owned()
    };
    for (node, text) in root.list(root::INCLUDE).iter().filter_map(|node| Some((node, node.text()?))) {
        let paths = if Pattern::escape(text) == text {
            vec![folder.join(text)]
        } else {
            patterns.extend(std::path::absolute(folder.join(".")).map(|folder| below(&folder, text)));
            let Some(paths) =
                reader.ok(node, "cannot search for these files", matching(&below(&folder, text)))
            else {
                continue;
            };
            if paths.is_empty() {
                Report::warning(node.at, format!("`{text}` matches no file")).to(reader);
            }
            paths
        };
        for path in
            paths.into_iter().filter(|path| path.canonicalize().map_or(true, |real| seen.insert(real)))
        {
            let text = reader.ok(node, &format!("cannot read `{}`", path.display()), reader.read_text(&path));
            files.extend(
                text.and_then(|text| parse(reader, &path, &text))
                    .filter(|file| !file.is_null())
                    .inspect(|file| check(reader, file)),
            );
        }
    }
    (files, patterns)
}

/// Every file that a load of `policy` would read now, including any that have come to match an `include`.
pub fn watched_files(policy: &Policy) -> Vec<PathBuf> {
    let matched = policy.includes.iter().filter_map(|pattern| matching(pattern).ok()).flatten();
    let mut files: Vec<_> = policy.sources.iter().cloned().chain(matched).collect();
    files.sort();
    files.dedup();
    files
}

/// The files that match, less hidden ones: editors' drafts, and the copies in a Kubernetes volume.
fn matching(pattern: &str) -> Result<Vec<PathBuf>, String> {
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let paths = glob::glob_with(pattern, options).map_err(|error| error.msg.to_owned())?;
    paths
        .filter(|path| !path.as_ref().is_ok_and(|path| path.is_dir()))
        .map(|path| path.map_err(|error| error.to_string()))
        .collect()
}

fn check(reader: &Reader, file: &Node) {
    let main_only = |name: &str| {
        root::ALL.iter().any(|key| key.name == name) && keys::INCLUDED.iter().all(|key| key.name != name)
    };
    for (key, _) in file.entries().iter().filter(|(key, _)| key.text().is_some_and(main_only)) {
        reader.error(key, format!("only the main file may set `{}`", key.text().unwrap_or_default()));
    }
    grammar::check_file(reader, file, keys::INCLUDED, main_only);
}
