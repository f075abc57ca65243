//! The first expansion of a `#[kernel] mod`. Its items are linked together, so their order does not matter.

use std::collections::HashMap;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Attribute, Generics, Ident, Path};

use super::impls;
use super::kernel::{Expansion, Marked, mark};
use super::scope::{Scope, take_host};
use crate::diagnostics::{Error, Result, fail};
use crate::front;
use crate::link::{Item, ItemId, Kind};

/// Its `tokens` are what stands inside the braces.
pub(super) fn expand(krate: &TokenStream, module: &syn::ItemMod) -> Result<Expansion> {
    let Some((_, items)) = &module.content else {
        return fail(module.ident.span(), "a `#[kernel] mod` has its items in braces");
    };
    let (mut tokens, mut own, mut host) = (TokenStream::new(), Vec::new(), Vec::new());
    for mut item in items.iter().cloned() {
        if attributes(&mut item).is_some_and(take_host) {
            host.extend(name(&item).cloned());
            item.to_tokens(&mut tokens);
        } else {
            own.push(item);
        }
    }
    let scope = Scope::new(own.iter(), host);
    let code = items.iter().filter(|item| !matches!(item, syn::Item::Use(_))).map(ToTokens::to_token_stream).collect();
    let header = Item::new(Kind::Module, module.ident.clone(), Generics::default(), String::new(), TokenStream::new());
    let mut header = Marked::new(header, None, tokens);
    header.wanted = scope.imported_traits(code);
    header.item.links = vec![ItemId::UNLINKED; header.wanted.len()];
    let mut marked = vec![header];
    for item in own {
        match member(krate, &scope, item.clone()) {
            Ok(members) if members.is_empty() => item.to_tokens(&mut marked[0].tokens),
            Ok(members) => marked.extend(members),
            Err(error) => marked[0].tokens.extend([error.into_compile_error(), item.into_token_stream()]),
        }
    }
    let impls = marked[1..].iter().filter(|member| member.visibility.is_none());
    marked[0].item.members = impls.map(|member| member.item.id).collect();
    let module = marked[0].item.id;
    marked[1..].iter_mut().for_each(|member| member.item.members.push(module));
    let glam = link_inside(&scope, &mut marked);
    for Marked { error, .. } in marked.iter_mut().filter(|member| member.item.params.is_empty()) {
        let is_missing = |error: &mut Error| error.to_string().starts_with("kernels ");
        *error = error
            .take_if(is_missing)
            .map(|error| Error::new(error.span(), format!("{error}, or mark this item `#[host]`")))
            .or(error.take());
    }
    refuse_recursive_types(&mut marked);
    Ok(Expansion { marked, others: glam })
}

pub(super) fn attributes(item: &mut syn::Item) -> Option<&mut Vec<Attribute>> {
    use syn::Item::{Const, Enum, Fn, Impl, Macro, Mod, Static, Struct, Trait, Type, Union, Use};
    match item {
        Fn(syn::ItemFn { attrs, .. })
        | Struct(syn::ItemStruct { attrs, .. })
        | Enum(syn::ItemEnum { attrs, .. })
        | Union(syn::ItemUnion { attrs, .. })
        | Type(syn::ItemType { attrs, .. })
        | Trait(syn::ItemTrait { attrs, .. })
        | Impl(syn::ItemImpl { attrs, .. })
        | Const(syn::ItemConst { attrs, .. })
        | Static(syn::ItemStatic { attrs, .. })
        | Macro(syn::ItemMacro { attrs, .. })
        | Mod(syn::ItemMod { attrs, .. })
        | Use(syn::ItemUse { attrs, .. }) => Some(attrs),
        _ => None,
    }
}

pub(super) fn name(item: &syn::Item) -> Option<&Ident> {
    match item {
        syn::Item::Fn(function) => Some(&function.sig.ident),
        syn::Item::Struct(syn::ItemStruct { ident, .. })
        | syn::Item::Enum(syn::ItemEnum { ident, .. })
        | syn::Item::Type(syn::ItemType { ident, .. })
        | syn::Item::Trait(syn::ItemTrait { ident, .. }) => Some(ident),
        _ => None,
    }
}

/// Nothing, if the item is no kernel code or is expanded by itself.
fn member(krate: &TokenStream, scope: &Scope, mut item: syn::Item) -> Result<Vec<Marked>> {
    let is_code = match &item {
        syn::Item::Impl(block) => block.trait_.as_ref().is_none_or(|(path, _)| !front::is_only_for_host(path)),
        other => name(other).is_some(),
    };
    let Some(attributes) = attributes(&mut item).filter(|_| is_code) else { return Ok(Vec::new()) };
    let is_kernel = |attribute: &Attribute| attribute.path().segments.last().is_some_and(|last| last.ident == "kernel");
    if let Some(condition) = attributes.iter().find(|attribute| attribute.path().is_ident("cfg")) {
        let message =
            "a kernel module cannot tell what `#[cfg]` decides; put it on the module, or mark this item `#[host]`";
        return if attributes.iter().any(is_kernel) {
            Ok(Vec::new())
        } else {
            Err(Error::new_spanned(condition, message))
        };
    }
    let attribute = attributes.extract_if(.., |attribute| is_kernel(attribute)).last();
    let arguments = match &attribute {
        Some(attribute) => attribute.meta.require_list().map(|list| list.tokens.clone()).unwrap_or_default(),
        None if matches!(item, syn::Item::Fn(_)) => quote!(helper),
        None => TokenStream::new(),
    };
    let mut members = match item {
        syn::Item::Impl(block) => impls::implementation(scope, block),
        syn::Item::Trait(definition) => impls::definition(scope, definition),
        other => vec![mark(Some(krate), arguments, other, scope)?],
    };
    // The attribute is gone, and its import must not seem unused.
    let path = attribute.iter().map(Attribute::path);
    members[0]
        .tokens
        .extend(quote!(#(#[allow(unused_imports, clippy::single_component_path_imports)] use #path as _;)*));
    Ok(members)
}

/// Links what the module's items name of each other and of glam, and gives the items that stand for the latter.
fn link_inside(scope: &Scope, marked: &mut [Marked]) -> Vec<Item> {
    let named = marked.iter().filter(|member| member.visibility.is_some());
    let ids: HashMap<Ident, ItemId> = named.map(|member| (member.item.name.clone(), member.item.id)).collect();
    let (mut glam, module) = (Vec::new(), marked[0].item.name.clone());
    for member in &mut marked[1..] {
        for (position, path) in member.wanted.clone().iter().enumerate() {
            let Some(link) = member.item.links.get_mut(position) else { break };
            if let Some((name, refusal)) = scope.unseen(path).filter(|_| *link == ItemId::PENDING) {
                member.fail(Error::new(name.span(), refusal));
                break;
            }
            let Some(name) = own_name(path, &module) else { continue };
            let refusal = match ids.get(name).or_else(|| ids.get(scope.enum_of(name)?)) {
                Some(&id) => {
                    *link = id;
                    continue;
                }
                None if scope.glam_name(path).is_some() => continue,
                None if *link != ItemId::PENDING => continue,
                None if scope.host.contains(name) => {
                    format!("`{name}` is marked `#[host]`, so kernel code cannot use it")
                }
                None if scope.is_from_std(name) => {
                    format!("kernels do not have `{name}` of `std` by this name; use a type or a path that they have")
                }
                None if path.segments.len() == 1 && !scope.may_import(name) => {
                    format!("`{name}` is not among this module's items or imports")
                }
                None => {
                    member.wanted[position] =
                        path.get_ident().and_then(|name| scope.carrier_of(name)).unwrap_or_else(|| path.clone());
                    continue;
                }
            };
            member.fail(Error::new(name.span(), refusal));
        }
        member.link_glam(scope, &mut glam);
    }
    glam
}

/// The name that a path has in this module.
fn own_name<'p>(path: &'p Path, module: &Ident) -> Option<&'p Ident> {
    match &Vec::from_iter(path.segments.iter().map(|segment| &segment.ident))[..] {
        [name] if path.leading_colon.is_none() => Some(name),
        [first, name] if *first == "self" => Some(name),
        [first, .., own, name] if *own == module && (*first == "crate" || *first == "super") => Some(name),
        _ => None,
    }
}

/// Only here can types lead back to themselves, and a kernel would take them apart for ever.
fn refuse_recursive_types(marked: &mut [Marked]) {
    let types = marked.iter().map(|member| &member.item).filter(|item| matches!(item.kind, Kind::Adt | Kind::Alias));
    let fields: HashMap<ItemId, Vec<ItemId>> = types.map(|item| (item.id, item.links.clone())).collect();
    for member in marked {
        let (mut pending, mut seen) = (fields.get(&member.item.id).cloned().unwrap_or_default(), Vec::new());
        while let Some(id) = pending.pop() {
            if !seen.contains(&id) {
                seen.push(id);
                pending.extend(fields.get(&id).into_iter().flatten());
            }
        }
        if seen.contains(&member.item.id) {
            let name = &member.item.name;
            member.fail(Error::new(
                name.span(),
                format!("`{name}` holds itself, which a kernel's type cannot; hold an index"),
            ));
        }
    }
}
