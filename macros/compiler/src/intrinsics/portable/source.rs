//! Cuts the text of one function, and of those it calls, out of the bodies.
//!
//! Parsing all of them would cost each kernel tens of milliseconds. This relies on rustfmt's layout:
//! an item starts in the first column, and a function ends with a brace there.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::Dialect;
use crate::ir::Ty;

const SHARED: [&str; 4] = [
    include_str!("bodies/exact.rs"),
    include_str!("bodies/exponential.rs"),
    include_str!("bodies/logarithm.rs"),
    include_str!("bodies/trigonometry.rs"),
];

static SINGLE: LazyLock<Items> = LazyLock::new(|| Items::new(include_str!("bodies/single.rs")));
static DOUBLE: LazyLock<Items> = LazyLock::new(|| Items::new(include_str!("bodies/double.rs")));

/// rustc neither reassociates nor assumes that floats are finite, so the CPU needs no defence.
const ON_THE_CPU: [(&str, &str); 2] = [
    ("fence", "fn fence(x: Real) -> Real { x }"),
    ("at_most", "fn at_most(x: Real, cap: Real) -> Real { select(x > cap, cap, x) }"),
];

/// Functions alone, with each constant and type alias written out.
pub(super) fn gather(name: &'static str, dialect: Dialect, ty: Ty) -> String {
    let items = if ty == Ty::F64 { &*DOUBLE } else { &*SINGLE };
    let (mut source, mut wanted, mut next) = (String::new(), vec![name], 0);
    while let Some(&name) = wanted.get(next) {
        next += 1;
        let shortcut = ON_THE_CPU.iter().find(|row| row.0 == name && dialect == Dialect::Cpu);
        let text = shortcut.map_or(items.functions[name], |row| row.1);
        let mut after_dot = false;
        for line in text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")) {
            for piece in line.split_inclusive(|letter| !is_in_word(letter)) {
                let word = piece.trim_end_matches(|letter| !is_in_word(letter));
                let is_call = piece.ends_with('(') && !after_dot && items.functions.contains_key(word);
                if is_call && !wanted.contains(&word) {
                    wanted.push(word);
                }
                source.push_str(items.spellings.get(word).map_or(word, String::as_str));
                source.push_str(&piece[word.len()..]);
                after_dot = piece.ends_with('.');
            }
        }
        source.push('\n');
    }
    source
}

fn is_in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

#[derive(Default)]
struct Items {
    functions: HashMap<&'static str, &'static str>,
    /// The type of each alias, and the literal of each constant.
    spellings: HashMap<&'static str, String>,
}

impl Items {
    fn new(width: &'static str) -> Items {
        let mut items = Items::default();
        for file in [width].into_iter().chain(SHARED) {
            let (mut offset, mut open) = (0, None);
            for line in file.split_inclusive('\n') {
                let words: Vec<&str> = line.split([' ', ':', ';', '(', '\r', '\n']).collect();
                match words[..] {
                    ["type", name, "=", ty, ..] => drop(items.spellings.insert(name, ty.to_owned())),
                    ["const", name, "", ty, "=", literal, ..] => {
                        let suffix = items.spellings.get(ty).map_or(ty, String::as_str);
                        items.spellings.insert(name, format!("({literal}{suffix})"));
                    }
                    ["fn", name, ..] | ["pub", "fn", name, ..] => open = Some((name, offset)),
                    ["}", ..] => items.functions.extend(open.map(|(name, from)| (name, &file[from..=offset]))),
                    _ => {}
                }
                offset += line.len();
            }
        }
        items
    }
}
