//! Holds the top-level modules to their order: each may import only those after it.

use std::fs;
use std::path::Path;

/// From the top down. `aws` stands high so that no job can import it.
const ORDER: &str = "sdk doctor runtime settings aws backup each_owner restore maintain save \
    browse health jobs m365 graph source repository format store queue ledger crypto halt swap meter model \
    pasted input clock util error damaged";

/// Modules that must not import some of those after them either.
const FORBIDDEN: &[(&str, &str)] = &[
    ("aws", "backup restore maintain save browse health jobs m365 graph source repository"),
    ("backup", "m365 graph"),
    ("each_owner", "m365 graph"),
    ("restore", "m365 graph"),
    ("m365", "repository"),
    ("graph", "repository"),
    ("source", "repository"),
    ("maintain", "m365 graph source"),
    ("save", "m365 graph source"),
    ("browse", "m365 graph source"),
    ("health", "m365"),
];

/// Returns the text of a file, or of all files in a directory.
fn source_of(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source_of(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

/// Returns the first name of every path that begins with `crate`, outside comments.
fn imports(source: &str) -> Vec<&str> {
    let code = source.lines().filter_map(|line| line.split("//").next());
    let paths = code.flat_map(|line| line.split("crate::").skip(1));
    let names = paths.flat_map(|path| match path.strip_prefix('{') {
        Some(group) => group.split(',').collect(),
        None => vec![path],
    });
    names
        .filter_map(|name| name.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next())
        .collect()
}

#[test]
fn no_module_imports_one_above_it() {
    let rank = |module: &str| ORDER.split(' ').position(|known| known == module);
    assert_eq!(imports("use crate::{a, b::C}; // crate::d\ncrate::e::f()"), ["a", "b", "e"]);
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if ["lib", "layers"].contains(&module) {
            continue;
        }
        let own = rank(module).unwrap_or_else(|| panic!("give {module} a place in ORDER"));
        let forbidden = FORBIDDEN.iter().find(|(it, _)| *it == module).map_or("", |(_, list)| list);
        for import in imports(&source_of(&path)) {
            let is_above = rank(import).is_some_and(|theirs| theirs < own);
            let is_forbidden = !import.is_empty() && forbidden.split(' ').any(|it| it == import);
            assert!(!is_above && !is_forbidden, "{module} must not import {import}");
        }
    }
}

/// A step holds the Graph client, so its methods can be called without importing it.
#[test]
fn backup_and_restore_call_graph_only_through_a_source_or_a_target() {
    for module in ["backup", "restore"] {
        let source = source_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module));
        let code: String = source.split_whitespace().collect();
        assert!(!code.contains(".graph.") && !code.contains("step.graph"), "{module} calls Graph");
    }
}
