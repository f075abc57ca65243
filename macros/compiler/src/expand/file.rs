//! Links the marked items of one source file without rustc, for tests and fuzzers.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};

use super::kernel::mark;
use crate::diagnostics::{Result, fail};
use crate::link::{Item, Kind, Program};

/// A program for each `#[kernel]` item of a file, in order. An item may name those before it.
pub fn link_file(source: TokenStream) -> Result<Vec<Program>> {
    crate::front::check_depth(source.clone())?;
    let mut items: Vec<Item> = Vec::new();
    for mut item in syn::parse2::<syn::File>(source)?.items {
        let attributes = match &mut item {
            syn::Item::Fn(item) => &mut item.attrs,
            syn::Item::Struct(item) => &mut item.attrs,
            syn::Item::Type(item) => &mut item.attrs,
            _ => continue,
        };
        let Some(position) = attributes.iter().position(|attribute| attribute.path().is_ident("kernel")) else {
            continue;
        };
        let arguments =
            attributes.remove(position).meta.require_list().map(|list| list.tokens.clone()).unwrap_or_default();
        let mut marked = mark(arguments, item.into_token_stream())?;
        for path in marked.wanted? {
            let name = path.segments.last().map(|last| &last.ident);
            match items.iter().rev().find(|item| Some(&item.name) == name) {
                Some(item) => marked.item.links.push(item.id),
                None => {
                    return fail(name.map_or_else(Span::call_site, syn::Ident::span), "this is not marked `#[kernel]`");
                }
            }
        }
        items.push(marked.item);
    }
    Ok(items.iter().map(|root| Program::new(quote!(::kernova), root.id, items.iter().cloned())).collect())
}

/// The kernel of the last entry point of a file, before any pass.
pub fn lower_file(source: TokenStream) -> Result<crate::ir::Kernel> {
    let programs = link_file(source)?;
    match programs.iter().rfind(|program| program.item(program.root).kind == Kind::Entry) {
        Some(program) => super::entry::lower(program).map_err(|failure| failure.into_error(Span::call_site())),
        None => fail(Span::call_site(), "the file has no entry point"),
    }
}
