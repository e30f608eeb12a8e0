//! In each crate, the top-level modules depend on each other one way.

#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

/// The code of each top-level module. That of the crate's root is under the empty name.
type Modules = BTreeMap<String, String>;

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let folders = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).unwrap();
    for src in folders.map(|folder| folder.unwrap().path().join("src")).filter(|src| src.is_dir()) {
        let modules = read_modules(&src);
        assert!(modules.len() > 1, "{} has no modules", src.display());
        assert_eq!(in_circles(&modules), BTreeMap::new(), "in {}", src.display());
    }
}

#[test]
fn a_circle_is_found_through_a_name_that_the_root_exports() {
    let with = |low: &str| {
        let root = "pub use high::{High, Higher};\npub use self::low::Low;";
        let code = [("", root), ("top", "use crate::high;"), ("high", "use crate::Low;"), ("low", low)];
        Modules::from(code.map(|(name, code)| (name.to_owned(), code.to_owned())))
    };
    assert!(in_circles(&with("/// See [`crate::High`].")).is_empty());
    assert_eq!(Vec::from_iter(in_circles(&with("use crate::{Low, Higher};")).into_keys()), ["high", "low"]);
}

fn read_modules(src: &Path) -> Modules {
    let mut modules = Modules::new();
    for path in glob::glob(&format!("{}/**/*.rs", glob::Pattern::escape(src.to_str().unwrap()))).unwrap() {
        let path = path.unwrap();
        let below = path.strip_prefix(src).unwrap().with_extension("");
        if below.iter().any(|part| part == "tests") {
            continue;
        }
        let name = below.iter().next().unwrap().to_str().unwrap();
        let code = fs::read_to_string(&path).unwrap();
        let module = modules.entry(if matches!(name, "lib" | "main") { "" } else { name }.to_owned());
        module.or_default().push_str(code.split("mod tests {").next().unwrap());
    }
    modules
}

/// The modules that lie on a circle or between two, each with the others of them that it imports.
fn in_circles(modules: &Modules) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut left = imports(modules);
    loop {
        let imported = BTreeSet::from_iter(left.values().flatten().copied());
        let is_an_end = |name: &&str| left[name].is_empty() || !imported.contains(name);
        let Some(end) = left.keys().copied().find(is_an_end) else { return left };
        left.remove(end);
        for imports in left.values_mut() {
            imports.remove(end);
        }
    }
}

fn imports(modules: &Modules) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut homes = BTreeMap::from_iter(modules.keys().map(|name| (name.as_str(), name.as_str())));
    for export in Regex::new(r"use (?:self::|crate::)?(\w+)::([^;]*)").unwrap().captures_iter(&modules[""]) {
        let (_, [module, names]) = export.extract();
        for name in words(names).filter(|_| modules.contains_key(module)) {
            homes.entry(name).or_insert(module);
        }
    }
    // A comment matches too, so that the paths in it do not.
    let paths = Regex::new(r"//.*|crate::(\w+|\{[^;]*)").unwrap();
    let mut imports = BTreeMap::new();
    for (name, code) in modules {
        let named =
            paths.captures_iter(code).filter_map(|path| path.get(1)).flat_map(|it| words(it.as_str()));
        let others = named.filter_map(|word| homes.get(word).copied()).filter(|home| home != name);
        imports.insert(name.as_str(), others.collect());
    }
    imports
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}
