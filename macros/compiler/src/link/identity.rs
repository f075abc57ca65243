//! Checks that each carrier belongs to the item that rustc found under the same path.
//!
//! An unmarked local `gelu` shadows a glob-imported marked one, but not its carrier, and would link
//! the wrong body. Function types cannot be compared at compile time, so launchers compare `TypeId`s.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::GenericParam;

use super::{Item, Kind, Program};

/// Publishes the root's identity, and a comparison of each of its links.
pub(super) fn publish(program: &Program) -> TokenStream {
    let private = program.private();
    let root = program.item(program.root);
    let own = identity(&private, root, &root.name).unwrap_or_else(|| quote!(#private::type_of(&())));
    let comparisons = program.wanted.iter().zip(&root.links).filter_map(|(path, &id)| {
        let found = identity(&private, program.item(id), path)?;
        let (key, text) = (id.key(&private, TokenStream::new()), path.to_token_stream().to_string().replace(' ', ""));
        let user = root.name.to_string();
        Some(quote!(#private::same_item(#found, <#key as #private::Linked<_>>::identity(), #user, #text)?;))
    });
    let key = root.id.key(&private, TokenStream::new());
    quote! {
        impl #private::Linked<KernovaMarker> for #key {
            #[inline]
            fn identity() -> ::core::any::TypeId {
                #own
            }

            #[inline]
            fn check() -> #private::Result<()> {
                #(#comparisons)*
                ::core::result::Result::Ok(())
            }
        }
    }
}

impl Program {
    /// Statements for a launcher, which return an error if any item of the program was linked wrongly.
    pub fn check_links(&self) -> TokenStream {
        let private = self.private();
        let linkers = self.items.values().filter(|item| !item.links.is_empty());
        let keys = linkers.map(|item| item.id.key(&private, TokenStream::new()));
        quote!(#(<#keys as #private::Linked<_>>::check()?;)*)
    }
}

/// The `TypeId` of one agreed instance of `item`, found at `path`, if such an instance can be named.
fn identity(private: &TokenStream, item: &Item, path: &impl ToTokens) -> Option<TokenStream> {
    let arguments = agreed_arguments(item)?;
    match item.kind {
        Kind::Struct | Kind::Alias => Some(quote!(::core::any::TypeId::of::<#path<#(#arguments),*>>())),
        Kind::Function if item.params.is_empty() => Some(quote!(#private::type_of(&#path::<#(#arguments),*>))),
        Kind::Entry | Kind::Graph => {
            // The launcher of an `unsafe fn` is one too.
            let values = any_arguments(private, item);
            Some(quote!({
                let item = #path::<#(#arguments),*>;
                let _ = || unsafe { item(#values) };
                #private::type_of(&item)
            }))
        }
        Kind::Function | Kind::Broken => None,
    }
}

/// Arguments for a call that is never made. Only a call fixes the `impl` parameters of a launcher.
fn any_arguments(private: &TokenStream, launcher: &Item) -> TokenStream {
    let values = launcher.params.chars().map(|param| match param {
        'r' => quote!(#private::any_tensor()),
        'w' => quote!(#private::any_tensor_mut()),
        'f' => quote!(0f64),
        _ => quote!(#private::any()),
    });
    quote!(#(#values),*)
}

/// A statement that makes rustc count the launcher at `path` as used, and does nothing.
pub fn mention(private: &TokenStream, launcher: &Item, path: &syn::Path) -> TokenStream {
    let mut path = path.clone();
    path.segments.iter_mut().for_each(|segment| segment.arguments = syn::PathArguments::None);
    let identity = identity(private, launcher, &path);
    quote!(let _: fn() = || { #identity; };)
}

/// Generic arguments that meet the item's bounds, unless it has a bound that is not known here.
fn agreed_arguments(item: &Item) -> Option<Vec<TokenStream>> {
    const OF_FLOATS: &[&str] = &["Float", "Neg"];
    const OF_BOTH: &[&str] = &[
        "Element",
        "Copy",
        "Clone",
        "Default",
        "Debug",
        "Display",
        "Sized",
        "Send",
        "Sync",
        "PartialEq",
        "PartialOrd",
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Rem",
        "AddAssign",
        "SubAssign",
        "MulAssign",
        "DivAssign",
        "RemAssign",
        "Sum",
    ];
    let mut arguments = Vec::new();
    for param in &item.generics.params {
        arguments.push(match param {
            GenericParam::Lifetime(_) => continue,
            GenericParam::Const(param) if param.ty.to_token_stream().to_string() == "bool" => quote!(true),
            GenericParam::Const(_) => quote!(1),
            GenericParam::Type(param) => {
                let bounds = crate::front::bounds(&item.generics, &param.ident);
                let all_among = |names: &[&str]| {
                    bounds.iter().all(|bound| {
                        let plain = bound.arguments.is_none()
                            || bound.arguments.to_token_stream().to_string() == format!("< Output = {} >", param.ident);
                        plain && names.iter().chain(OF_BOTH).any(|name| bound.ident == name)
                    })
                };
                if all_among(OF_FLOATS) {
                    quote!(f32)
                } else if all_among(&["Eq", "Ord"]) {
                    quote!(u32)
                } else {
                    return None;
                }
            }
        });
    }
    Some(arguments)
}
