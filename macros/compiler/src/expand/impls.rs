//! Splits an impl or a trait of a kernel module into items: its header, and each function and constant.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::visit_mut::VisitMut;
use syn::{Generics, Ident, ImplItem, TraitItem, parse_quote};

use super::kernel::{Marked, SharedLints, allow_kernel_lints};
use super::scope::{Scope, take_host};
use crate::diagnostics::Error;
use crate::link::{HOST, Item, Kind};

/// The header comes first, and has the tokens for rustc.
pub(super) fn implementation(scope: &Scope, mut block: syn::ItemImpl) -> Vec<Marked> {
    let mut header = syn::ItemImpl { attrs: Vec::new(), items: Vec::new(), ..block.clone() };
    let (mut members, mut refusal) = (Vec::new(), None);
    for inner in &mut block.items {
        let (attributes, name, generics) = match inner {
            ImplItem::Fn(function) => (&mut function.attrs, function.sig.ident.clone(), function.sig.generics.clone()),
            ImplItem::Const(constant) => (&mut constant.attrs, constant.ident.clone(), Generics::default()),
            ImplItem::Type(_) => {
                header.items.push(inner.clone());
                continue;
            }
            // What a macro adds to an inherent impl is only unseen, but in a trait's it might replace a default.
            _ => {
                refusal = block.trait_.as_ref().map(|_| unseen(inner));
                continue;
            }
        };
        let is_host = take_host(attributes);
        let source = syn::ItemImpl { items: vec![inner.clone()], ..header.clone() };
        members.push(if is_host {
            let source = syn::ItemImpl { items: vec![parse_quote!(fn #name() {})], ..source };
            let mut marked = scope.mark(Kind::Associated, name, Generics::default(), &source);
            marked.item.params = HOST.to_owned();
            marked
        } else {
            scope.mark(
                Kind::Associated,
                name,
                merged(&header.generics, &generics, &header.self_ty.to_token_stream()),
                &source,
            )
        });
    }
    SharedLints.visit_item_impl_mut(&mut block);
    block.attrs.push(allow_kernel_lints());
    let name = Ident::new("implementation", block.impl_token.span);
    let header = scope.mark(Kind::Impl, name, Generics::default(), &header);
    together(header, block.into_token_stream(), members, refusal)
}

pub(super) fn definition(scope: &Scope, mut definition: syn::ItemTrait) -> Vec<Marked> {
    let mut header = syn::ItemTrait { attrs: Vec::new(), items: Vec::new(), ..definition.clone() };
    let (name, (_, arguments, _)) = (definition.ident.clone(), header.generics.split_for_impl());
    let mut own = header.generics.clone();
    own.params.push(parse_quote!(KernovaSelf: #name #arguments));
    let (mut members, mut refusal) = (Vec::new(), None);
    for inner in &mut definition.items {
        let (attributes, name, generics) = match inner {
            TraitItem::Fn(function) => (&mut function.attrs, function.sig.ident.clone(), function.sig.generics.clone()),
            TraitItem::Const(constant) => (&mut constant.attrs, constant.ident.clone(), Generics::default()),
            TraitItem::Type(_) => {
                header.items.push(inner.clone());
                continue;
            }
            _ => {
                refusal = Some(unseen(inner));
                continue;
            }
        };
        if !take_host(attributes) {
            let source = syn::ItemTrait { items: vec![inner.clone()], ..header.clone() };
            members.push(scope.mark(Kind::Associated, name, merged(&own, &generics, &quote!(KernovaSelf)), &source));
        }
    }
    let mut marked = scope.mark(Kind::Trait, name, header.generics.clone(), &header);
    // A call of this compiles only where the trait is in scope.
    let witness = format_ident!("kernova_{:016x}", marked.item.id.0);
    definition.items.push(parse_quote! {
        #[doc(hidden)]
        #[allow(dead_code)]
        fn #witness() where Self: ::core::marker::Sized {}
    });
    definition.attrs.push(allow_kernel_lints());
    marked.visibility = Some(definition.vis.clone());
    together(marked, definition.into_token_stream(), members, refusal)
}

fn unseen(item: &impl ToTokens) -> Error {
    Error::new_spanned(item, "a kernel cannot see what a macro writes here; write these items out")
}

fn together(mut header: Marked, tokens: TokenStream, mut members: Vec<Marked>, refusal: Option<Error>) -> Vec<Marked> {
    header.tokens = tokens;
    refusal.into_iter().for_each(|error| header.fail(error));
    // Each member has the header too, and would report the same again.
    if header.item.kind == Kind::Broken {
        members.clear();
    }
    for Marked { item: Item { id, name, members: owner, .. }, .. } in &mut members {
        *name = name.unraw();
        header.item.members.push(*id);
        owner.push(header.item.id);
    }
    [header].into_iter().chain(members).collect()
}

/// The generics of a free function that could stand for a member. Bounds on what belongs to `Self` are left out.
fn merged(outer: &Generics, inner: &Generics, own: &TokenStream) -> Generics {
    fn replaced(tokens: TokenStream, own: &TokenStream) -> TokenStream {
        let each = tokens.into_iter().map(|token| match token {
            TokenTree::Ident(word) if word == "Self" => own.clone(),
            TokenTree::Group(group) => Group::new(group.delimiter(), replaced(group.stream(), own)).into_token_stream(),
            other => other.into_token_stream(),
        });
        each.collect()
    }
    let mut params: Vec<_> = outer.params.iter().chain(&inner.params).cloned().collect();
    params.sort_by_key(|param| !matches!(param, syn::GenericParam::Lifetime(_)));
    let bounds = [outer, inner].into_iter().flat_map(|generics| &generics.where_clause).flat_map(|all| &all.predicates);
    let bounds = bounds.map(ToTokens::to_token_stream).filter(|bound| !bound.to_string().contains("Self ::"));
    let function = replaced(quote!(fn f<#(#params),*>() where #(#bounds,)* {}), own);
    syn::parse2::<syn::ItemFn>(function).map(|function| function.sig.generics).unwrap_or_default()
}
