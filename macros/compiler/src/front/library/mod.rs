//! The part of `std` that kernels can use, written in the kernel language.
//!
//! The files beside this one are text, not modules. A function is parsed when a kernel first names
//! it, and gives both its signature and its meaning. A body of `native` means that the compiler
//! implements it. A method takes its receiver first; a turbofish sets the last type parameters, and
//! `Type::function` sets the first. They are not checked as strictly as Rust: bounds, `mut` on
//! references, and initialisation are taken on trust. A receiver is borrowed as it is in `std`, except for
//! iterators and ranges.

use std::collections::HashMap;
use std::sync::LazyLock;

/// A file of functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Family {
    Array,
    Atomic,
    Builtin,
    Iterator,
    Number,
    Option,
    Range,
    Result,
    Slice,
    /// Free functions of `std`.
    Std,
    /// What only the library itself calls.
    Support,
    /// The text that was given to [`lower_source`](super::lower_source).
    Source,
}

const FAMILIES: [(Family, &str, &str); 11] = [
    (Family::Array, "array", include_str!("array.rs")),
    (Family::Atomic, "atomic", include_str!("atomic.rs")),
    (Family::Builtin, "builtin", include_str!("builtin.rs")),
    (Family::Iterator, "iterator", include_str!("iterator.rs")),
    (Family::Number, "number", include_str!("number.rs")),
    (Family::Option, "option", include_str!("option.rs")),
    (Family::Range, "range", include_str!("range.rs")),
    (Family::Result, "result", include_str!("result.rs")),
    (Family::Slice, "slice", include_str!("slice.rs")),
    (Family::Std, "std", include_str!("std.rs")),
    (Family::Support, "support", include_str!("support.rs")),
];

impl Family {
    pub fn from_name(name: &str) -> Option<Family> {
        FAMILIES.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    pub fn text(self) -> &'static str {
        FAMILIES.iter().find(|row| row.0 == self).map_or("", |row| row.2)
    }

    /// Inference asks at every method call, so the files are searched only once.
    fn function(self, name: &str) -> Option<&'static str> {
        static FUNCTIONS: LazyLock<HashMap<Family, HashMap<&str, &str>>> = LazyLock::new(|| {
            let functions =
                |family: Family| family.names().filter_map(|name| Some((name, find(family.text(), name)?))).collect();
            FAMILIES.iter().map(|row| (row.0, functions(row.0))).collect()
        });
        FUNCTIONS.get(&self)?.get(name).copied()
    }

    pub fn has(self, name: &str) -> bool {
        self.function(name).is_some()
    }

    /// A function's text from the type of its first parameter on.
    pub fn first_parameter(self, name: &str) -> &'static str {
        let parameters = self.function(name).and_then(|text| text.split_once('('));
        parameters.and_then(|(_, rest)| rest.split_once(": ")).map_or("", |(_, ty)| ty)
    }

    /// The names of its functions.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.text().lines().filter_map(|line| line.strip_prefix("fn ")?.split(['<', '(']).next())
    }
}

/// The text of one top-level function of a formatted file.
pub(super) fn find<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let heading = format!("fn {name}");
    let (start, _) = text.match_indices(&heading).find(|&(start, _)| {
        let before = text[..start].rsplit('\n').next().unwrap_or("");
        text[start + heading.len()..].starts_with(['<', '(']) && !before.starts_with([' ', '/'])
    })?;
    let rest = &text[start..];
    let first_line = rest.lines().next()?;
    Some(if first_line.ends_with('}') { first_line } else { &rest[..rest.find("\n}")? + 2] })
}

/// Some method or function of this name takes a function as its last argument.
pub(super) fn takes_function(name: &str) -> bool {
    let families = [Family::Iterator, Family::Option, Family::Slice, Family::Std, Family::Number];
    let signatures = families.iter().filter_map(|family| family.function(name)?.split('{').next());
    signatures.into_iter().any(|signature| signature.contains("impl Fn"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::front::units::{Name, Units};

    #[test]
    fn every_function_of_the_library_type_checks() {
        let units = Units::for_source("");
        for (family, ..) in FAMILIES {
            for name in family.names() {
                let checked = units.unit(&Name::Library(family, name.to_owned())).and_then(|unit| units.typed(&unit));
                assert!(checked.is_ok(), "{family:?} {name}: {:?}", checked.err());
            }
        }
    }
}
