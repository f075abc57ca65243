//! Finds what a name means outside the functions.
//!
//! Whatever is declared there has a *key*, which is its whole path, such as `::config::tile`. That of a namespace ends in
//! `::`. An `enum` is a namespace too.

use std::collections::HashMap;
use std::ops::Range;

use crate::syntax::Name;
use crate::{Position, Result, fail};

pub(crate) const GLOBAL: &str = "::";
pub(crate) const STD: &str = "::std::";
const MAX_KEY_BYTES: usize = 512;
/// The most in a file, and the most `using namespace`s that hold at once.
const MAX_USINGS: [usize; 2] = [4096, 256];

/// A `using`, or another name for a namespace.
pub(crate) struct Using {
    /// The namespace that it stands in.
    pub home: Name,
    pub target: Name,
    /// The tokens for which it holds.
    pub range: Range<u32>,
}

#[derive(Default)]
pub(crate) struct Namespaces {
    /// Where the text enters a namespace, or comes back to it.
    stretches: Vec<(u32, Name)>,
    /// Where each key is first declared.
    declared: HashMap<Name, u32>,
    /// By the name that they bring in, which for `using namespace` is empty.
    usings: HashMap<Name, Vec<Using>>,
    using_count: usize,
}

/// The namespaces of a key or a path, and the plain name.
pub(crate) fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind("::").map_or(0, |at| at + 2))
}

/// A name that the file does not declare, as the toolkit has it.
pub(crate) fn of_toolkit(path: &str) -> &str {
    path.trim_start_matches(STD).trim_start_matches(GLOBAL)
}

impl Using {
    fn is_in_block(&self) -> bool {
        self.range.end < u32::MAX
    }
}

impl Namespaces {
    pub fn around(&self, at: Position) -> &str {
        let count = self.stretches.partition_point(|stretch| stretch.0 <= at.order);
        self.stretches[..count].last().map_or(GLOBAL, |stretch| &stretch.1)
    }

    pub fn enter(&mut self, namespace: &str, at: Position) -> Result<()> {
        if namespace.len() > MAX_KEY_BYTES {
            return fail(at, "namespaces are nested too deeply");
        }
        self.stretches.push((at.order, namespace.into()));
        Ok(())
    }

    pub fn key(&self, name: &str, at: Position) -> Name {
        format!("{}{name}", self.around(at)).into()
    }

    pub fn declare(&mut self, name: &str, at: Position) -> Name {
        let key = self.key(name, at);
        self.declared.entry(key.clone()).or_insert(at.order);
        key
    }

    pub fn is_declared(&self, key: &str) -> bool {
        self.declared.contains_key(key)
    }

    pub fn add(&mut self, name: &str, using: Using, at: Position) -> Result<()> {
        self.using_count += 1;
        if self.using_count > MAX_USINGS[0] || self.usings("", at).count() > MAX_USINGS[1] {
            return fail(at, "the file has too many `using`s");
        }
        self.usings.entry(name.into()).or_default().push(using);
        Ok(())
    }

    /// The keys that a path can mean here. `std` has every name, since its headers are not read.
    pub fn find(&self, path: &str, at: Position) -> Vec<Name> {
        let mut parts = path.split_inclusive("::");
        let first = match parts.next().unwrap_or_default() {
            GLOBAL => vec![GLOBAL.into()],
            first => self.unqualified(first, at),
        };
        let found = parts.fold(first, |outer, name| {
            let Some(outer) = outer.first() else { return outer };
            let own = self.members(outer, name, at);
            if !own.is_empty() {
                return own;
            }
            let used = self.used(|using| using.home == *outer && !using.is_in_block(), at);
            used.iter().flat_map(|used| self.members(used.1, name, at)).collect()
        });
        match path.trim_start_matches(GLOBAL).trim_start_matches("cuda::").strip_prefix("std::") {
            Some(name) if found.is_empty() => vec![format!("{STD}{name}").into()],
            _ => found,
        }
    }

    fn usings(&self, name: &str, at: Position) -> impl Iterator<Item = &Using> {
        self.usings.get(name).into_iter().flatten().filter(move |using| using.range.contains(&at.order))
    }

    fn members(&self, namespace: &str, name: &str, at: Position) -> Vec<Name> {
        let own = self.declared.get_key_value(&*format!("{namespace}{name}")).filter(|own| *own.1 <= at.order);
        let brought = self.usings(name, at).filter(|using| &*using.home == namespace && !using.is_in_block());
        own.map(|own| own.0).into_iter().chain(brought.map(|using| &using.target)).cloned().collect()
    }

    /// The namespaces that some `using namespace`s lead to, each after the home of the first on its way.
    fn used(&self, starts: impl Fn(&Using) -> bool, at: Position) -> Vec<(&str, &str)> {
        let (first, mut rest): (Vec<_>, Vec<_>) = self.usings("", at).partition(|using| starts(using));
        let (mut used, mut done) = (Vec::from_iter(first.iter().map(|using| (&*using.home, &*using.target))), 0);
        while let Some(&(home, target)) = used.get(done) {
            let further = rest.extract_if(.., |using| &*using.home == target && !using.is_in_block());
            used.extend(further.map(|using| (home, &*using.target)));
            done += 1;
        }
        used
    }

    fn unqualified(&self, name: &str, at: Position) -> Vec<Name> {
        let in_block = self.usings(name, at).filter(|using| using.is_in_block());
        let (mut found, here) = (Vec::from_iter(in_block.map(|using| using.target.clone())), self.around(at));
        found.reverse();
        let used = self.used(|using| here.starts_with(&*using.home), at);
        for (end, _) in here.rmatch_indices("::") {
            if !found.is_empty() {
                break;
            }
            // What a `using namespace` brings in is found in the innermost namespace that holds both its ends.
            let scope = &here[..end + 2];
            let inner = used.iter().filter(|used| used.0.starts_with(scope) && used.1.starts_with(scope));
            found.extend([scope].into_iter().chain(inner.map(|used| used.1)).flat_map(|it| self.members(it, name, at)));
        }
        found
    }
}
