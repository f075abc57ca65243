//! Checks that the manual holds together: its links lead somewhere, and its Rust is compiled.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{BrokenLink, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

/// The files that make pages into documentation tests.
const LISTS: [&str; 2] = ["src/lib.rs", "kernels/src/lib.rs"];
/// Every block names one of these, so that a slip such as `rsut` or `rust,ignore` cannot hide Rust from the tests.
const RUST: [&str; 3] = ["rust", "rust,no_run", "rust,compile_fail"];
const OTHER_LANGUAGES: [&str; 5] = ["cuda", "sh", "text", "toml", "wgsl"];

#[derive(Default)]
struct Page {
    links: Vec<String>,
    anchors: HashSet<String>,
    languages: Vec<String>,
}

impl Page {
    fn parse(text: &str) -> Page {
        // `[B, Out]` is prose, but `[text][label]` without its definition is a broken link.
        let undefined = |link: BrokenLink| {
            (link.link_type != LinkType::Shortcut).then(|| (format!("[{}]", link.reference).into(), "".into()))
        };
        let (mut page, mut heading) = (Page::default(), String::new());
        for event in Parser::new_with_broken_link_callback(text, Options::ENABLE_TABLES, Some(undefined)) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string())
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => page.languages.push(name.into_string()),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => page.languages.push(String::new()),
                Event::Start(Tag::Heading { .. }) => heading.clear(),
                Event::Text(words) | Event::Code(words) => heading += &words,
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&heading),
                _ => {}
            }
        }
        page
    }

    /// Names a heading as GitHub does.
    fn add_anchor(&mut self, heading: &str) {
        let name = heading.to_lowercase().replace(' ', "-").replace(|c: char| !is_in_name(c), "");
        let (mut anchor, mut repeats) = (name.clone(), 0);
        while !self.anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{name}-{repeats}");
        }
    }
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(letter, '-' | '_')
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

/// Everything but build outputs.
fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let sources = paths.filter(|path| !path.ends_with("target"));
    sources.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn pages() -> impl Iterator<Item = (PathBuf, Page)> {
    let top = fs::read_dir(root()).unwrap().map(|entry| entry.unwrap().path());
    top.chain(files_under(&root().join("docs"))).filter(|path| is_page(path)).map(|path| {
        let page = Page::parse(&read(&path));
        (path, page)
    })
}

/// The file that a link in `page` leads to, if it exists and has the link's anchor.
fn follow(page: &Path, link: &str) -> Option<PathBuf> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) }.canonicalize().ok()?;
    (anchor.is_empty() || is_page(&target) && Page::parse(&read(&target)).anchors.contains(anchor)).then_some(target)
}

fn assert_none(problems: Vec<String>) {
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut problems = Vec::new();
    for (path, page) in pages() {
        let local = page.links.iter().filter(|link| !link.starts_with("https://"));
        let broken = local.filter(|link| follow(&path, link).is_none());
        problems.extend(broken.map(|link| format!("{}: `{link}` leads nowhere", path.display())));
    }
    assert_none(problems);
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = root().join("README.md");
    let linked: HashSet<_> =
        Page::parse(&read(&readme)).links.iter().filter_map(|link| follow(&readme, link)).collect();
    let manual = files_under(&root().join("docs")).into_iter().filter(|path| is_page(path));
    let lost = manual.filter(|path| !linked.contains(&path.canonicalize().unwrap()));
    assert_none(lost.map(|path| format!("{}: the README does not link to it", path.display())).collect());
}

#[test]
fn every_page_that_code_names_exists() {
    let folders = [".ci", "benches", "examples", "kernels", "macros", "runtime", "src", "tests", "tools"];
    let mut problems = Vec::new();
    for file in folders.iter().flat_map(|folder| files_under(&root().join(folder))) {
        let Ok(text) = fs::read_to_string(&file) else { continue };
        for (start, _) in text.match_indices("docs/") {
            let path =
                text[start..].split(|c| !is_in_name(c) && !"/.#".contains(c)).next().unwrap().trim_end_matches('.');
            if path.contains(".md") && follow(&root().join("README.md"), path).is_none() {
                problems.push(format!("{}: `{path}` leads nowhere", file.display()));
            }
        }
    }
    assert_none(problems);
}

#[test]
fn every_rust_block_is_a_documentation_test() {
    let mut listed = HashSet::new();
    for list in LISTS.map(|list| root().join(list)) {
        let text = read(&list);
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        listed.extend(code.filter_map(|line| follow(&list, line.split('"').nth(1)?)));
    }
    let mut problems = Vec::new();
    for (path, page) in pages() {
        for language in page.languages.iter().map(String::as_str).filter(|name| !OTHER_LANGUAGES.contains(name)) {
            if !RUST.contains(&language) {
                problems.push(format!("{}: no test compiles a block of `{language}`", path.display()));
            } else if !listed.contains(&path.canonicalize().unwrap()) {
                problems.push(format!("{}: it has a Rust block, so add it to src/lib.rs", path.display()));
            }
        }
    }
    assert_none(problems);
}

#[test]
fn anchors_drop_punctuation_and_number_repeats() {
    let page = Page::parse("# The `#[kernel]` macro, in short\n## Limits\n```sh\n# a comment\n```\n## Limits");
    assert_eq!(page.anchors, ["the-kernel-macro-in-short", "limits", "limits-1"].map(String::from).into());
}
