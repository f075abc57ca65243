//! A language's helper functions, kept as source text beside its target.
//!
//! A library is a list of sections, each under a heading such as `//: group_{min,max}_{i32,u32}`,
//! which here defines four helpers, from `kn_group_min_i32` to `kn_group_max_u32`. In the text, `%T`
//! is the last choice, `%U` the unsigned integer of its width and `%B` its size in bytes; `%O` is the
//! first of two choices and `%S` its operator. A heading that ends in `if subgroups` holds only on
//! devices that have them, and the next section of that name holds on the rest. `%H` is the words of a
//! record's header, and `%Z` is the binding of the status buffer.
//!
//! Languages of one family share text. A library then has several layers, of which the first that
//! defines a helper counts, and placeholders of its own for what the shared layers leave open.

use std::collections::HashMap;
use std::sync::OnceLock;

use kernova_schedules::convention::{RECORD_HEADER_WORDS, STATUS_BINDING};

use super::template::When;

/// Every name of ours starts with this, and no user's name does.
pub(super) const PREFIX: &str = "kn_";

/// The letter after a `%`, and its text.
pub(super) type Placeholders = &'static [(&'static str, &'static str)];

pub(super) struct Library {
    layers: [&'static str; 3],
    placeholders: Placeholders,
    index: OnceLock<HashMap<String, Vec<Section>>>,
}

struct Section {
    text: &'static str,
    op: &'static str,
    ty: &'static str,
    needs_subgroups: bool,
}

impl Library {
    pub const fn new(text: &'static str) -> Self {
        Library::layered([text, "", ""], &[])
    }

    pub const fn layered(layers: [&'static str; 3], placeholders: Placeholders) -> Self {
        Library { layers, placeholders, index: OnceLock::new() }
    }

    /// The definitions of a helper, each with the devices that it is for.
    pub fn find(&self, name: &str) -> Vec<(When, String)> {
        let index = self.index.get_or_init(|| self.layers.into_iter().rev().flat_map(index).collect());
        let Some(sections) = index.get(name) else { return Vec::new() };
        let has_native = sections[0].needs_subgroups;
        let definition = |section: &Section| {
            let when = When { subgroups: has_native.then_some(section.needs_subgroups), ..When::ALWAYS };
            (when, section.instantiate(self.placeholders))
        };
        sections.iter().map(definition).collect()
    }
}

impl Section {
    fn instantiate(&self, placeholders: Placeholders) -> String {
        let (unsigned, bytes) = if self.ty.ends_with("64") { ("u64", "8") } else { ("u32", "4") };
        let symbol = match self.op {
            "add" => "+",
            "sub" => "-",
            "mul" => "*",
            "div" => "/",
            "rem" => "%",
            _ => "",
        };
        let [header, status] = [RECORD_HEADER_WORDS, STATUS_BINDING as usize].map(|n| n.to_string());
        let mut pieces = self.text.trim().split('%');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (replacement, rest) = match piece.split_at_checked(1) {
                Some(("T", rest)) => (self.ty, rest),
                Some(("U", rest)) => (unsigned, rest),
                Some(("B", rest)) => (bytes, rest),
                Some(("O", rest)) => (self.op, rest),
                Some(("S", rest)) => (symbol, rest),
                Some(("H", rest)) => (&header[..], rest),
                Some(("Z", rest)) => (&status[..], rest),
                _ => (placeholders.iter())
                    .find_map(|&(letter, text)| Some((text, piece.strip_prefix(letter)?)))
                    .unwrap_or(("%", piece)),
            };
            text.extend([replacement, rest]);
        }
        // Git may have checked the library out with Windows line ends.
        text.replace('\r', "") + "\n"
    }
}

fn index(library: &'static str) -> HashMap<String, Vec<Section>> {
    let mut index = HashMap::<String, Vec<Section>>::new();
    for section in library.split("\n//: ").skip(1) {
        let (heading, text) = section.split_once('\n').expect("a section has text");
        let (pattern, condition) = heading.split_once(' ').unwrap_or((heading.trim(), ""));
        let needs_subgroups = !condition.is_empty();
        let mut add = |name: String, op, ty| {
            index.entry(format!("{PREFIX}{name}")).or_default().push(Section { text, op, ty, needs_subgroups });
        };
        match pattern.split(['{', '}']).collect::<Vec<_>>()[..] {
            [stem, types, _] => types.split(',').for_each(|ty| add(format!("{stem}{ty}"), "", ty)),
            [stem, ops, middle, types, _] => {
                for op in ops.split(',') {
                    types.split(',').for_each(|ty| add(format!("{stem}{op}{middle}{ty}"), op, ty));
                }
            }
            _ => add(pattern.to_owned(), "", ""),
        }
    }
    index
}

/// Where each of our names starts in `text`, and the name.
pub(super) fn own_names(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    text.match_indices(PREFIX).filter(move |&(at, _)| !text[..at].ends_with(in_name)).map(move |(at, _)| {
        let rest = &text[at..];
        (at, &rest[..rest.find(|letter| !in_name(letter)).unwrap_or(rest.len())])
    })
}
