//! Checks that each carrier belongs to the item that rustc found under the same path.
//!
//! An unmarked local `gelu` shadows a glob-imported marked one, but not its carrier, and would link
//! the wrong body. Function types cannot be compared at compile time, so launchers compare `TypeId`s.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{GenericParam, Ident};

use super::{Item, ItemId, Kind, Program, Root, last_span, respan};
use crate::scalar::Prim;

/// Publishes the root's identity, and a comparison of each of its links. Nothing can hide those of its own `batch`.
pub(super) fn publish(program: &Program, batch: &[Root]) -> TokenStream {
    let private = program.private();
    let root = program.item(program.root);
    let identity = |item, path: &dyn ToTokens| identity(&private, item, &plain_types(program, item), path);
    let own = identity(root, &root.name).unwrap_or_else(|| quote!(#private::type_of(&())));
    let comparisons = program.wanted.iter().zip(&root.links).filter_map(|(path, &id)| {
        let item = (id != ItemId::UNLINKED && (path.segments.len() > 2 || batch.iter().all(|own| own.id != id)))
            .then(|| program.item(id))?;
        if item.kind == Kind::Glam {
            return Some(same_as_glams(&program.krate, path, &item.name));
        }
        let found = identity(item, path)?;
        let (key, text) = (id.key(&private, TokenStream::new()), path.to_token_stream().to_string().replace(' ', ""));
        let user = root.name.to_string();
        Some(quote!(#private::same_item(#found, <#key as #private::Linked<_>>::identity(), #user, #text)?;))
    });
    let key = root.id.key(&private, TokenStream::new());
    quote! {
        #[diagnostic::do_not_recommend]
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

fn same_as_glams(krate: &TokenStream, path: &syn::Path, name: &Ident) -> TokenStream {
    let (span, known) = (last_span(path), quote!(#krate::glam::#name));
    let (krate, known) = (respan(krate, span), respan(known, span));
    match name.to_string().starts_with(char::is_uppercase) {
        true => quote_spanned!(span=> #krate::__private::names::same_type::<#path, #known>();),
        false => quote_spanned!(span=> #krate::__private::names::same_function((#path, #known));),
    }
}

impl Program {
    /// Statements for a launcher, which return an error if any item of the program was linked wrongly.
    pub fn check_links(&self) -> TokenStream {
        let private = self.private();
        let linkers = self.reach(self.root).into_iter().map(|id| self.item(id)).filter(|item| !item.links.is_empty());
        let keys = linkers.map(|item| item.id.key(&private, TokenStream::new()));
        quote!(#(<#keys as #private::Linked<_>>::check()?;)*)
    }
}

/// The names of the item's type parameters, and of the types that it uses which cannot hide a lifetime.
fn plain_types(program: &Program, item: &Item) -> Vec<Ident> {
    let linked = item.links.iter().filter_map(|id| program.items.get(id));
    let linked = linked.filter(|linked| linked.generics.params.is_empty() && linked.kind != Kind::Trait);
    let params = item.generics.type_params().map(|param| &param.ident);
    params.chain(linked.map(|linked| &linked.name)).cloned().collect()
}

/// The `TypeId` of one agreed instance of `item`, found at `path`, if such an instance can be named.
fn identity(private: &TokenStream, item: &Item, plain: &[Ident], path: &dyn ToTokens) -> Option<TokenStream> {
    let arguments = agreed_arguments(item, plain)?;
    match item.kind {
        Kind::Adt | Kind::Alias | Kind::Tensors => Some(quote!(::core::any::TypeId::of::<#path<#(#arguments),*>>())),
        Kind::Function | Kind::Entry | Kind::Graph => {
            let types =
                if item.kind == Kind::Function { stand_ins(item, plain)? } else { launcher_types(private, item) };
            // Only a call fixes `impl` parameters. It is never made.
            let needs_call = types.iter().any(|ty| ty.to_string() != "_");
            let call = needs_call.then(|| quote!(let _ = || unsafe { let _ = item(#(#private::any::<#types>()),*); };));
            Some(quote!({
                let item = #path::<#(#arguments),*>;
                #call
                #private::type_of(&item)
            }))
        }
        Kind::Trait | Kind::Impl | Kind::Associated | Kind::Module | Kind::Glam | Kind::Broken => None,
    }
}

fn launcher_types(private: &TokenStream, launcher: &Item) -> Vec<TokenStream> {
    let ty = |param| match param {
        'r' => quote!(&#private::Tensor<_>),
        'w' => quote!(&mut #private::Tensor<_>),
        'f' => quote!(::core::primitive::f64),
        _ => quote!(_),
    };
    launcher.params.chars().map(ty).collect()
}

/// A type for each parameter of a function, if one is known for each that has an `impl` type.
fn stand_ins(function: &Item, plain: &[Ident]) -> Option<Vec<TokenStream>> {
    fn of(ty: &syn::Type, plain: &[Ident]) -> Option<TokenStream> {
        match ty {
            _ if !has_impl(ty) => Some(quote!(_)),
            syn::Type::Reference(syn::TypeReference { mutability, elem, .. }) => {
                of(elem, plain).map(|target| quote!(&#mutability #target))
            }
            syn::Type::ImplTrait(unnamed) => {
                let bounds = super::trait_paths(&unnamed.bounds);
                closure_or_iterator(&bounds.iter().filter_map(|path| path.segments.last()).collect::<Vec<_>>(), plain)
            }
            _ => None,
        }
    }
    // The body may be long, and is not needed.
    let mut tokens: Vec<_> = function.source.clone().into_iter().collect();
    tokens.pop();
    let signature = syn::parse2::<syn::ItemFn>(quote!(#(#tokens)* {})).ok()?.sig;
    let param = |input: &syn::FnArg| match input {
        syn::FnArg::Typed(param) => of(&param.ty, plain),
        syn::FnArg::Receiver(_) => None,
    };
    signature.inputs.iter().map(param).collect()
}

fn has_impl(ty: &impl ToTokens) -> bool {
    ty.to_token_stream().to_string().contains("impl ")
}

/// A function pointer or an iterator that meets the bounds.
fn closure_or_iterator(bounds: &[&syn::PathSegment], plain: &[Ident]) -> Option<TokenStream> {
    /// The same references, around `plain` types that are left to inference.
    fn outline(tokens: TokenStream, plain: &[Ident]) -> Option<TokenStream> {
        let token = |token: TokenTree| match &token {
            TokenTree::Group(group) => Some(Group::new(group.delimiter(), outline(group.stream(), plain)?).into()),
            TokenTree::Ident(word) if word != "mut" => {
                let is_plain = Prim::from_name(&word.to_string()).is_some() || plain.contains(word);
                is_plain.then(|| Ident::new("_", word.span()).into())
            }
            TokenTree::Punct(punct) if matches!(punct.as_char(), ':' | '<') => None,
            _ => Some(token),
        };
        tokens.into_iter().map(token).collect()
    }
    let is_marker = |name: &Ident| ["Copy", "Clone", "Send", "Sync"].iter().any(|marker| name == marker);
    match bounds.iter().filter(|bound| !is_marker(&bound.ident)).collect::<Vec<_>>()[..] {
        [syn::PathSegment { arguments: syn::PathArguments::Parenthesized(call), .. }] => {
            outline(call.to_token_stream(), plain).map(|signature| quote!(fn #signature))
        }
        [only] if only.ident.to_string().ends_with("Iterator") => {
            let fits = bounds.iter().all(|bound| bound.ident != "Copy") && !has_impl(only);
            fits.then(|| quote!(::core::iter::Empty<_>))
        }
        _ => None,
    }
}

/// A statement that makes rustc count the launcher at `path` as used, and does nothing.
pub fn mention(private: &TokenStream, launcher: &Item, path: &syn::Path) -> TokenStream {
    let mut path = path.clone();
    path.segments.iter_mut().for_each(|segment| segment.arguments = syn::PathArguments::None);
    let identity = identity(private, launcher, &[], &path);
    quote!(let _: fn() = || { #identity; };)
}

/// Generic arguments that meet the item's bounds, unless it has a bound that is not known here.
fn agreed_arguments(item: &Item, plain: &[Ident]) -> Option<Vec<TokenStream>> {
    const OF_FLOATS: &[&str] = &["Float", "Neg"];
    const OF_INTEGERS: &[&str] = &["Eq", "Ord", "Not", "BitAnd", "BitOr", "BitXor", "Shl", "Shr"];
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
    let is_param = |ty: &syn::Type| matches!(ty, syn::Type::Path(ty) if item.generics.type_params().any(|param| ty.path.is_ident(&param.ident)));
    let mut predicates = item.generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    if predicates.any(|predicate| matches!(predicate, syn::WherePredicate::Type(bound) if !is_param(&bound.bounded_ty)))
    {
        return None;
    }
    let mut arguments = Vec::new();
    for param in &item.generics.params {
        arguments.push(match param {
            GenericParam::Lifetime(_) => continue,
            GenericParam::Const(param) if param.ty.to_token_stream().to_string() == "bool" => quote!(true),
            GenericParam::Const(_) => quote!(1),
            GenericParam::Type(param) => {
                let bounds = super::bounds(&item.generics, &param.ident);
                let all_among = |names: &[&str]| {
                    bounds.iter().all(|bound| {
                        let is_bare = bound.arguments.is_none()
                            || bound.arguments.to_token_stream().to_string() == format!("< Output = {} >", param.ident);
                        is_bare && names.iter().chain(OF_BOTH).any(|name| bound.ident == name)
                    })
                };
                if all_among(OF_FLOATS) {
                    quote!(::core::primitive::f32)
                } else if all_among(OF_INTEGERS) {
                    quote!(::core::primitive::u32)
                } else {
                    closure_or_iterator(&bounds, plain).filter(|_| item.kind == Kind::Function)?
                }
            }
        });
    }
    Some(arguments)
}
