//! The tokens in which items travel between macro invocations.

use std::collections::BTreeMap;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{format_ident, quote};
use syn::parse::{ParseStream, Parser};
use syn::{Generics, Ident};

use super::{Batch, Item, ItemId, Kind, Root};
use crate::diagnostics::{Error, Result};

const KINDS: [Kind; 12] = [
    Kind::Function,
    Kind::Entry,
    Kind::Adt,
    Kind::Alias,
    Kind::Trait,
    Kind::Impl,
    Kind::Associated,
    Kind::Module,
    Kind::Glam,
    Kind::Graph,
    Kind::Tensors,
    Kind::Broken,
];

/// The state that is handed from carrier to carrier.
pub(super) fn header(Batch { krate, roots, items }: &Batch) -> TokenStream {
    let roots = roots.iter().map(|Root { id: ItemId(id), visibility, wanted }| {
        let visibility = visibility.iter();
        quote!({ #id [#({ #visibility })*] [#({ #wanted })*] })
    });
    let records = items.values().map(write);
    quote!({ #krate } [#(#roots)*] [#(#records)*])
}

pub(super) fn write(item: &Item) -> TokenStream {
    let Item { id: ItemId(id), kind, name, generics, params, source, links, members } = item;
    let (kind, where_clause) = (format_ident!("{kind:?}"), &generics.where_clause);
    let [links, members] = [links, members].map(|ids| ids.iter().map(|id| id.0));
    quote!({ #id #kind #name { #generics #where_clause } #params [#(#links)*] [#(#members)*] { #source } })
}

/// Reads a header, and the records that each carrier has appended to it.
pub(super) fn batch(tokens: TokenStream) -> Result<Batch> {
    let mut tokens = Tokens(tokens.into_iter());
    let krate = tokens.group()?;
    let roots = tokens.list(|root| {
        let mut root = Tokens(root.group()?.into_iter());
        let (id, mut visibility) = (root.id()?, root.list(|inner| syn::parse2(inner.group()?))?);
        Ok(Root { id, visibility: visibility.pop(), wanted: root.list(|inner| syn::parse2(inner.group()?))? })
    })?;
    let mut batch = Batch { krate, roots, items: BTreeMap::new() };
    tokens.records(&mut batch.items)?;
    for path in batch.pending() {
        let found = tokens.records(&mut batch.items)?;
        for root in &batch.roots {
            let links = batch.items.get_mut(&root.id).into_iter().flat_map(|item| &mut item.links);
            links.zip(&root.wanted).filter(|link| *link.1 == path).for_each(|link| *link.0 = found);
        }
    }
    Ok(batch)
}

/// The item whose carrier has appended these tokens.
pub(crate) fn carried(tokens: TokenStream) -> Result<Item> {
    let mut items = BTreeMap::new();
    let id = Tokens(tokens.into_iter()).records(&mut items)?;
    items.remove(&id).ok_or_else(foreign)
}

fn foreign() -> Error {
    Error::new(Span::call_site(), "this item was built by another version of Kernova")
}

/// `syn` would first copy all the source in every record, though most come several times.
struct Tokens(proc_macro2::token_stream::IntoIter);

impl Tokens {
    /// Adds the items of one list that are not known yet, and gives the first: the carrier's own.
    fn records(&mut self, items: &mut BTreeMap<ItemId, Item>) -> Result<ItemId> {
        let ids = self.list(|list| {
            let mut record = Tokens(list.group()?.into_iter());
            let id = record.id()?;
            if let std::collections::btree_map::Entry::Vacant(place) = items.entry(id) {
                place.insert(record.item(id)?);
            }
            Ok(id)
        })?;
        ids.first().copied().ok_or_else(foreign)
    }

    fn item(&mut self, id: ItemId) -> Result<Item> {
        let generics = |input: ParseStream| {
            let generics: Generics = input.parse()?;
            Ok(Generics { where_clause: input.parse()?, ..generics })
        };
        let kind = self.word()?;
        Ok(Item {
            id,
            kind: KINDS.into_iter().find(|known| kind == format!("{known:?}")).ok_or_else(foreign)?,
            name: self.word()?,
            generics: generics.parse2(self.group()?)?,
            params: self.next()?.to_string().replace('"', ""),
            links: self.list(Tokens::id)?,
            members: self.list(Tokens::id)?,
            source: self.group()?,
        })
    }

    fn next(&mut self) -> Result<TokenTree> {
        self.0.next().ok_or_else(foreign)
    }

    fn word(&mut self) -> Result<Ident> {
        if let TokenTree::Ident(word) = self.next()? { Ok(word) } else { Err(foreign()) }
    }

    fn group(&mut self) -> Result<TokenStream> {
        if let TokenTree::Group(group) = self.next()? { Ok(group.stream()) } else { Err(foreign()) }
    }

    fn id(&mut self) -> Result<ItemId> {
        self.next()?.to_string().trim_end_matches("u64").parse().map(ItemId).map_err(|_| foreign())
    }

    /// Reads a group whose every token is one entry.
    fn list<T>(&mut self, mut read: impl FnMut(&mut Tokens) -> Result<T>) -> Result<Vec<T>> {
        self.group()?.into_iter().map(|entry| read(&mut Tokens(TokenStream::from(entry).into_iter()))).collect()
    }
}
