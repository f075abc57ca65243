//! The modules form layers, and each uses only those below it.

use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up. `expand` and `graph` share the top: one starts each macro, and both emit descriptors.
const LAYERS: [&[&str]; 10] = [
    &["diagnostics"],
    &["ir"],
    &["passes"],
    &["analysis"],
    &["scalar"],
    &["link"],
    &["front"],
    &["intrinsics"],
    &["back"],
    &["expand", "graph"],
];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// The first segment of each path from the crate's root, outside comments and tests.
fn modules_used(source: &str) -> Vec<String> {
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let words = |text: &str| Vec::from_iter(text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned));
    let first_segments = |path: &str| match path.strip_prefix('{') {
        Some(list) => words(list.split(';').next().unwrap_or_default()),
        None => words(path).drain(..1).collect(),
    };
    code.split("crate::").skip(1).flat_map(first_segments).collect()
}

#[test]
fn no_module_uses_one_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let layer = |module: &str| LAYERS.iter().position(|layer| layer.contains(&module));
    for path in sources(&root).iter().filter(|path| !path.ends_with("tests.rs")) {
        let file = path.strip_prefix(&root).unwrap();
        let module = file.iter().next().and_then(|name| name.to_str()).unwrap().trim_end_matches(".rs");
        if matches!(module, "lib" | "testing") {
            continue;
        }
        let own = layer(module).unwrap_or_else(|| panic!("give `{module}` a layer"));
        for used in modules_used(&fs::read_to_string(path).unwrap()) {
            assert!(layer(&used).is_none_or(|layer| layer <= own), "{} uses `{used}`", file.display());
        }
    }
}
