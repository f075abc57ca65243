//! The part of `std` that kernels can use, written in the kernel language.
//!
//! The files beside this one are text, not modules. A function is parsed when a kernel first names
//! it, and gives both its signature and its meaning. A body of `native` means that the compiler
//! implements it. A method takes its receiver first; a turbofish sets the last type parameters, and
//! `Type::function` sets the first. They are not checked as strictly as Rust: bounds, `mut` on
//! references, and initialisation are taken on trust. A receiver is borrowed as it is in `std`, except for
//! iterators and ranges.

pub(super) mod glam;

use std::collections::HashMap;
use std::sync::OnceLock;

use super::hir::Receiver;
use crate::diagnostics::Result;

/// A file of functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Family {
    Array,
    Atomic,
    Builtin,
    Fragment,
    Iterator,
    Matrix,
    NdSlice,
    Number,
    Option,
    Quat,
    Range,
    Result,
    Slice,
    /// Free functions of `std`.
    Std,
    /// What only the library itself calls.
    Support,
    /// The traits of `std`, one on each line. A member's name is `Trait::member`.
    Traits,
    Vector,
    /// The text that was given to [`lower_source`](super::lower_source).
    Source,
}

/// The methods of iterators that take `&mut self`.
pub(super) const ADVANCING: [&str; 8] = ["by_ref", "next", "nth", "find", "find_map", "position", "any", "all"];

const TRAITS: &str = include_str!("traits.rs");

const FAMILIES: [(Family, &str, &str); 16] = [
    (Family::Matrix, "matrix", include_str!("glam/matrix.rs")),
    (Family::NdSlice, "nd_slice", include_str!("nd_slice.rs")),
    (Family::Quat, "quat", include_str!("glam/quat.rs")),
    (Family::Vector, "vector", include_str!("glam/vector.rs")),
    (Family::Array, "array", include_str!("array.rs")),
    (Family::Atomic, "atomic", include_str!("atomic.rs")),
    (Family::Builtin, "builtin", include_str!("builtin.rs")),
    (Family::Fragment, "fragment", include_str!("fragment.rs")),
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

    /// Inference asks at every method call, so each file is searched only once.
    fn function(self, name: &str) -> Option<&'static str> {
        type Functions = OnceLock<HashMap<&'static str, &'static str>>;
        static FUNCTIONS: [Functions; FAMILIES.len()] = [const { OnceLock::new() }; FAMILIES.len()];
        let functions = &FUNCTIONS[FAMILIES.iter().position(|row| row.0 == self)?];
        let starts =
            || self.text().match_indices("\nfn ").map(|(at, _)| at + 1).chain([0]).map(|at| &self.text()[at..]);
        functions
            .get_or_init(|| starts().filter_map(|text| Some((name_of(text)?, whole(text)?))).collect())
            .get(name)
            .copied()
    }

    /// The syntax of a function, of a trait or of a member of one. `source` is the text of [`Family::Source`].
    pub fn item(self, name: &str, source: &str) -> Option<Result<syn::Item>> {
        let (owner, member) = name.split_once("::").unwrap_or((name, ""));
        let header = match self {
            Family::Source => return find(source, name).map(syn::parse_str),
            Family::Traits => return trait_line(owner).map(|line| trait_with(line, member)),
            Family::Vector => "impl<T, const N: usize> Vector<T, N>",
            Family::Matrix => "impl<const N: usize> Matrix<N>",
            Family::Quat => "impl Quat",
            Family::NdSlice => "impl<T, const N: usize> NdSlice<T, N>",
            _ => return self.function(name).map(syn::parse_str),
        };
        self.function(name).map(|text| syn::parse_str(&format!("{header} {{ {text} }}")))
    }

    pub fn has(self, name: &str) -> bool {
        self.function(name).is_some()
    }

    /// How a function takes its first parameter.
    pub fn receiver(self, name: &str) -> Receiver {
        let parameters = self.function(name).and_then(|text| text.split_once('(')).map_or("", |(_, rest)| rest);
        let first = parameters.split([',', ')']).next().unwrap_or_default();
        match first.split_once(": ").map_or(first, |(_, ty)| ty) {
            ty if ty.starts_with("&mut") => Receiver::Mutable,
            ty if ty.starts_with('&') => Receiver::Shared,
            _ => Receiver::Value,
        }
    }

    /// The names of its functions.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.text().lines().filter_map(name_of)
    }
}

/// The name of the function with which a text starts, and all of that function.
fn name_of(text: &str) -> Option<&str> {
    text.strip_prefix("fn ")?.split(['<', '(']).next()
}

fn whole(text: &str) -> Option<&str> {
    let first_line = text.lines().next()?;
    Some(if first_line.ends_with('}') { first_line } else { &text[..text.find("\n}")? + 2] })
}

/// The name and the line of each trait of `std`.
fn traits() -> impl Iterator<Item = (&'static str, &'static str)> {
    static LINES: OnceLock<Vec<(&str, &str)>> = OnceLock::new();
    let named = |line: &'static str| Some((line.strip_prefix("trait ")?.split(['<', ' ', ':']).next()?, line));
    LINES.get_or_init(|| TRAITS.lines().filter_map(named).collect()).iter().copied()
}

fn trait_line(name: &str) -> Option<&'static str> {
    traits().find(|row| row.0 == name).map(|row| row.1)
}

/// A trait with only this member, or else with only its types.
fn trait_with(line: &str, member: &str) -> Result<syn::Item> {
    let mut definition: syn::ItemTrait = syn::parse_str(line)?;
    definition.items.retain(|item| {
        if let syn::TraitItem::Fn(function) = item { function.sig.ident == member } else { member.is_empty() }
    });
    Ok(syn::Item::Trait(definition))
}

/// The same name, if kernels know this trait of `std`.
pub(super) fn std_trait(name: &str) -> Option<&'static str> {
    traits().map(|row| row.0).find(|known| *known == name)
}

/// The trait of `std` that has a function of this name.
pub(super) fn std_trait_with(function: &str) -> Option<&'static str> {
    traits()
        .find(|row| row.1.match_indices("fn ").any(|(at, _)| name_of(&row.1[at..]) == Some(function)))
        .map(|row| row.0)
}

/// The first function of a trait of `std`.
pub(super) fn first_function(of: &str) -> &'static str {
    trait_line(of).and_then(|line| name_of(&line[line.find("fn ")?..])).unwrap_or_default()
}

/// The text of one top-level function of a formatted file.
fn find<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let heading = format!("fn {name}");
    let (start, _) = text.match_indices(&heading).find(|&(start, _)| {
        let before = text[..start].rsplit('\n').next().unwrap_or("");
        text[start + heading.len()..].starts_with(['<', '(']) && !before.starts_with([' ', '/'])
    })?;
    whole(&text[start..])
}

/// Some method or function of this name takes a function as its last argument.
pub(super) fn takes_function(name: &str) -> bool {
    let families = [
        Family::Iterator,
        Family::Option,
        Family::Result,
        Family::Slice,
        Family::Std,
        Family::Number,
        Family::Fragment,
    ];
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
        let functions = FAMILIES.iter().flat_map(|row| row.0.names().map(|name| (row.0, name.to_owned())));
        let members = traits().flat_map(|(of, line)| {
            line.match_indices("fn ")
                .filter_map(move |(at, _)| Some((Family::Traits, format!("{of}::{}", name_of(&line[at..])?))))
        });
        let check = |(family, name): (Family, String)| {
            let checked = units.unit(&Name::Library(family, name.clone())).and_then(|unit| units.typed(&unit));
            checked.err().map(|failure| format!("{family:?} {name}: {failure:?}"))
        };
        let failures: Vec<String> = functions.chain(members).filter_map(check).collect();
        assert!(failures.is_empty(), "{failures:#?}");
    }
}
