//! Spells out the names that a body imports, since items are linked and constants evaluated outside it.

use syn::spanned::Spanned;
use syn::{Ident, Path, UseTree};

use super::Resolver;
use crate::diagnostics::{Result, fail};

impl Resolver {
    pub(super) fn import(&mut self, tree: &UseTree, mut path: Path) -> Result<()> {
        let (last, name) = match tree {
            UseTree::Path(inner) => {
                path.segments.push(inner.ident.clone().into());
                return self.import(&inner.tree, path);
            }
            UseTree::Group(group) => return group.items.iter().try_for_each(|inner| self.import(inner, path.clone())),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.clone())),
            UseTree::Glob(glob) => {
                return fail(glob.span(), "a kernel cannot see what `*` imports here; list the names");
            }
        };
        path.segments.extend((last != "self").then(|| syn::PathSegment::from(last.clone())));
        let name = name.or_else(|| path.segments.last().map(|last| last.ident.clone()));
        let path = self.spelt_out(&path);
        self.imports.extend(name.map(|name| (name, path)));
        Ok(())
    }

    pub(super) fn imported(&self, name: &Ident) -> Option<&Path> {
        self.imports.iter().rev().find(|import| import.0 == *name).map(|import| &import.1)
    }

    /// The same path, without the help of the body's imports.
    pub(super) fn spelt_out(&self, path: &Path) -> Path {
        let first = path.segments.first().filter(|_| path.leading_colon.is_none());
        let Some((first, mut whole)) = first.and_then(|first| Some((first, self.imported(&first.ident)?.clone())))
        else {
            return path.clone();
        };
        if let Some(last) = whole.segments.last_mut() {
            last.ident.set_span(first.ident.span());
            last.arguments = first.arguments.clone();
        }
        whole.segments.extend(path.segments.iter().skip(1).cloned());
        whole
    }
}
