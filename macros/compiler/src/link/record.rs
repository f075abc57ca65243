//! The tokens in which items travel between macro invocations.

use std::collections::BTreeMap;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Generics, Ident, LitInt, LitStr, Path, Visibility, braced, bracketed};

use super::{Item, ItemId, Kind, Program};
use crate::diagnostics::{Result, fail};

const KINDS: [Kind; 6] = [Kind::Function, Kind::Entry, Kind::Struct, Kind::Alias, Kind::Graph, Kind::Broken];

/// The state that is handed from carrier to carrier.
pub(super) fn header(krate: &TokenStream, visibility: &Visibility, item: &Item, wanted: &[Path]) -> TokenStream {
    let record = write(item);
    quote!({ #krate } { #visibility } [#({ #wanted })*] #record)
}

pub(super) fn write(item: &Item) -> TokenStream {
    let Item { id: ItemId(id), kind, name, generics, params, source, links } = item;
    let (kind, links) = (format_ident!("{kind:?}"), links.iter().map(|link| link.0));
    let where_clause = &generics.where_clause;
    quote!(#id #kind #name { #generics #where_clause } #params [#(#links)*] { #source })
}

/// Reads a header, and the records that each carrier has appended to it.
pub(super) fn program(tokens: TokenStream) -> Result<Program> {
    let parse = |input: ParseStream| {
        let krate = in_braces(input, TokenStream::parse)?;
        let visibility = in_braces(input, Visibility::parse)?;
        let wanted = list(input, |input| in_braces(input, Path::parse))?;
        let mut root = read(input)?;
        let mut items = BTreeMap::new();
        for _ in &wanted {
            let records = records(input)?;
            root.links.push(records[0].id);
            items.extend(records.into_iter().map(|item| (item.id, item)));
        }
        let id = root.id;
        items.insert(id, root);
        Ok(Program { krate, root: id, visibility, wanted, items })
    };
    parse.parse2(tokens)
}

/// What one carrier appends: its own item first, then all that the item reaches.
pub(crate) fn records(input: ParseStream) -> Result<Vec<Item>> {
    let records = list(input, read)?;
    if records.is_empty() { fail(input.span(), "expected an item") } else { Ok(records) }
}

fn read(input: ParseStream) -> Result<Item> {
    let id = read_id(input)?;
    let kind: Ident = input.parse()?;
    let Some(kind) = KINDS.into_iter().find(|known| kind == format!("{known:?}")) else {
        return fail(kind.span(), "this item was built by another version of Kernova");
    };
    Ok(Item {
        id,
        kind,
        name: input.parse()?,
        generics: in_braces(input, |input| {
            let generics: Generics = input.parse()?;
            Ok(Generics { where_clause: input.parse()?, ..generics })
        })?,
        params: input.parse::<LitStr>()?.value(),
        links: list(input, read_id)?,
        source: in_braces(input, TokenStream::parse)?,
    })
}

fn read_id(input: ParseStream) -> Result<ItemId> {
    input.parse::<LitInt>()?.base10_parse().map(ItemId)
}

fn in_braces<T>(input: ParseStream, parse: impl FnOnce(ParseStream) -> Result<T>) -> Result<T> {
    let content;
    braced!(content in input);
    parse(&content)
}

fn list<T>(input: ParseStream, parse: impl Fn(ParseStream) -> Result<T>) -> Result<Vec<T>> {
    let content;
    bracketed!(content in input);
    let mut list = Vec::new();
    while !content.is_empty() {
        list.push(parse(&content)?);
    }
    Ok(list)
}
