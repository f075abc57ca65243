//! Links the marked items of one source file without rustc, for tests and fuzzers.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};

use super::kernel::expand;
use crate::diagnostics::{Result, fail};
use crate::link::{Item, ItemId, Kind, Program};

/// A program for each `#[kernel]` item of a file, in order. An item may name those before it.
pub fn link_file(source: TokenStream) -> Result<Vec<Program>> {
    crate::front::check_depth(source.clone())?;
    let (mut items, mut named): (Vec<Item>, Vec<(syn::Ident, ItemId)>) = (Vec::new(), Vec::new());
    for mut item in syn::parse2::<syn::File>(source)?.items {
        let Some(attributes) = super::module::attributes(&mut item) else { continue };
        let Some(position) = attributes.iter().position(|attribute| attribute.path().is_ident("kernel")) else {
            continue;
        };
        let arguments =
            attributes.remove(position).meta.require_list().map(|list| list.tokens.clone()).unwrap_or_default();
        let (.., expansion) = expand(arguments, item.into_token_stream())?;
        items.extend(expansion.others);
        for mut marked in expansion.marked {
            marked.error.map_or(Ok(()), Err)?;
            let open = marked.item.links.iter_mut().zip(&marked.wanted).filter(|link| *link.0 <= ItemId::PENDING);
            for (link, name) in open.filter_map(|(link, path)| Some((link, &path.segments.last()?.ident))) {
                match named.iter().rfind(|known| known.0 == *name) {
                    Some(known) => *link = known.1,
                    None if *link == ItemId::PENDING => return fail(name.span(), "this is not marked `#[kernel]`"),
                    None => {}
                }
            }
            named.extend(marked.visibility.map(|_| (marked.item.name.clone(), marked.item.id)));
            items.push(marked.item);
        }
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
