//! What a marked struct or enum gets beside it: a fixed layout, and the impls that make it an element and an argument.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Attribute, Generics, Ident, Visibility, parse_quote};

use super::grid::words;
use crate::front::{self, EnumLayout};
use crate::link::{self, Item, Kind};

/// The item, and its tokens for rustc.
pub(super) fn structure(krate: &TokenStream, structure: &syn::ItemStruct) -> (Item, TokenStream) {
    let (name, mut source) = (&structure.ident, structure.clone());
    source.attrs.retain(is_read);
    source.fields.iter_mut().for_each(|field| field.attrs.clear());
    let item = Item::new(Kind::Adt, name.clone(), structure.generics.clone(), String::new(), source.to_token_stream());
    // A packed struct is refused, and the impls would add errors of their own.
    if has_repr(&source.attrs, "packed") {
        return (item, structure.to_token_stream());
    }
    let layout = (!has_repr(&source.attrs, "C") && !has_repr(&source.attrs, "transparent")).then(|| quote!(#[repr(C)]));
    let (members, types): (Vec<_>, Vec<_>) =
        structure.fields.members().zip(structure.fields.iter().map(|field| &field.ty)).collect();
    let hidden = structure.fields.members().zip(&structure.fields).enumerate();
    let accessors =
        hidden.filter(|field| !matches!(field.1.1.vis, Visibility::Public(_))).map(|(at, (member, field))| {
            let (accessor, ty) = (front::accessor(0, at), &field.ty);
            quote!(pub const fn #accessor(&self) -> &#ty { &self.#member })
        });
    let (header, rest) = (header(&item), common(krate, &item, &structure.vis, accessors.collect()));
    (item, quote!(#layout #structure #krate::__private::structure! { #header { #(#members: #types),* } } #rest))
}

pub(super) fn enumeration(krate: &TokenStream, choice: &syn::ItemEnum) -> (Item, TokenStream) {
    let mut source = choice.clone();
    source.attrs.retain(is_read);
    for variant in &mut source.variants {
        variant.attrs.retain(|attribute| attribute.path().is_ident("default") || attribute.path().is_ident("cfg"));
        variant.fields.iter_mut().for_each(|field| field.attrs.clear());
    }
    let item =
        Item::new(Kind::Adt, choice.ident.clone(), choice.generics.clone(), String::new(), source.to_token_stream());
    // The front end reports what is wrong with it.
    let is_conditional =
        choice.variants.iter().flat_map(|variant| &variant.attrs).any(|attribute| attribute.path().is_ident("cfg"));
    let Some(layout) = EnumLayout::of(choice).ok().filter(|_| !is_conditional) else {
        return (item, choice.to_token_stream());
    };
    let (tag, is_c) = (format_ident!("{}", layout.tag.name().unwrap_or("u32")), layout.is_c);
    let (mut variants, mut accessors) = (Vec::new(), Vec::new());
    for (position, (variant, discriminant)) in choice.variants.iter().zip(&layout.discriminants).enumerate() {
        let (name, members) = (&variant.ident, Vec::from_iter(variant.fields.members()));
        let types = Vec::from_iter(variant.fields.iter().map(|field| &field.ty));
        let locals = (0..members.len()).map(|at| format_ident!("kernova_field{at}"));
        variants.push(quote!(#name = (#discriminant) { #(#members #locals: #types),* }));
        accessors.extend(members.iter().zip(&types).enumerate().map(|(at, (member, ty))| {
            let accessor = front::accessor(position, at);
            quote!(pub const fn #accessor(&self) -> ::core::option::Option<&#ty> {
                match self { Self::#name { #member: kernova_field, .. } => ::core::option::Option::Some(kernova_field), _ => ::core::option::Option::None }
            })
        }));
    }
    let (header, rest, repr) = (header(&item), common(krate, &item, &choice.vis, accessors), &layout.added_repr);
    let impls = quote!(#krate::__private::enumeration! { #header ::core::primitive::#tag, #is_c; #(#variants)* });
    let checks = &layout.checks;
    (item, quote!(#repr #choice #[allow(clippy::all, clippy::pedantic)] const _: () = { #checks }; #impls #rest))
}

/// The front end reads this attribute.
fn is_read(attribute: &Attribute) -> bool {
    attribute.path().is_ident("repr") || attribute.path().is_ident("derive")
}

fn has_repr(attributes: &[Attribute], wanted: &str) -> bool {
    let reprs = attributes.iter().filter(|attribute| attribute.path().is_ident("repr"));
    reprs.flat_map(|attribute| words(attribute.meta.to_token_stream())).any(|word| word == wanted)
}

/// The generic parameters, the type and the bounds, as the runtime's macros take them.
fn header(Item { name, generics, .. }: &Item) -> TokenStream {
    let (params, arguments, _) = generics.split_for_impl();
    let params = params.to_token_stream().into_iter().skip(1).collect::<Vec<_>>();
    let params = params.split_last().map(|(_, inner)| inner).unwrap_or_default();
    let bounds = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    quote!([#(#params)*] [#name #arguments] [#(#bounds,)*])
}

/// `accessors` let any item publish a constant of the type, and its key lets any item name it.
fn common(krate: &TokenStream, item: &Item, visibility: &Visibility, accessors: Vec<TokenStream>) -> TokenStream {
    let (name, private, id) = (&item.name, quote!(#krate::__private), item.id.0);
    let (params, arguments, where_clause) = item.generics.split_for_impl();
    // The two impls overlap if the type has a destructor, which a kernel would not run.
    let no_drop = quote_spanned!(name.span()=> impl #params ATypeInAKernelCannotImplementDrop for #name #arguments #where_clause {});
    let (generics, key, named) = key_of(&private, item);
    let (key_params, _, key_bounds) = generics.split_for_impl();
    quote! {
        #[allow(warnings, drop_bounds, unreachable_patterns, missing_docs, missing_debug_implementations)]
        #[allow(unnameable_types, unreachable_pub, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        const _: () = {
            trait ATypeInAKernelCannotImplementDrop {}
            impl<T: ::core::ops::Drop> ATypeInAKernelCannotImplementDrop for T {}
            #no_drop
            #[doc(hidden)]
            impl #params #name #arguments #where_clause { #(#[doc(hidden)] #accessors)* }
            impl #params #private::constant::Item<#id> for #name #arguments #where_clause {}
            #visibility struct KernovaMarker;
            impl #key_params #private::Named<KernovaMarker> for #key #key_bounds { type Is = #name<#(#named),*>; }
        };
    }
}

/// The parameters of a type's key, that key, and the type's own arguments. One lifetime stands for all that it has.
fn key_of(private: &TokenStream, item: &Item) -> (Generics, TokenStream, Vec<TokenStream>) {
    let (mut generics, first) = (item.generics.clone(), item.generics.lifetimes().next().map(|param| &param.lifetime));
    let types: Vec<&Ident> = item.generics.type_params().map(|param| &param.ident).collect();
    for lifetime in first.iter() {
        generics
            .make_where_clause()
            .predicates
            .extend(types.iter().map(|ty| -> syn::WherePredicate { parse_quote!(#ty: #lifetime) }));
    }
    let named = item.generics.params.iter().map(|param| match param {
        syn::GenericParam::Lifetime(_) => first.to_token_stream(),
        syn::GenericParam::Type(syn::TypeParam { ident, .. })
        | syn::GenericParam::Const(syn::ConstParam { ident, .. }) => ident.to_token_stream(),
    });
    let (lifetimes, arguments) = (first.iter(), link::generic_arguments(private, &item.generics));
    (generics, item.id.key(private, quote!(#(&#lifetimes (),)* #arguments)), named.collect())
}
