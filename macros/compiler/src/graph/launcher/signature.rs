//! The function that users call. It exists from the first expansion on, whatever becomes of the
//! body, so a mistake in a graph causes no further errors in its callers.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{GenericParam, Generics};

use crate::graph::syntax::{Declared, Function, Launcher};
use crate::graph::tensor::is_element;
use crate::link::ItemId;
use crate::scalar::Prim;

/// The types that the body is called with. Views keep it from being compiled for each kind of argument.
pub(crate) struct Signature {
    pub arguments: Vec<TokenStream>,
    pub output: TokenStream,
    /// As [`link::Item::params`].
    pub letters: String,
}

impl Signature {
    pub fn of(krate: &TokenStream, function: &Function) -> Signature {
        let (mut arguments, mut letters) = (Vec::new(), String::new());
        if needs_device(function) {
            arguments.push(quote!(&'kernova #krate::Device));
            letters.push('v');
        }
        for declared in function.params.iter().map(|param| &param.declared) {
            let element = element(krate, function, declared);
            let (argument, letter) = match (&declared.axes, declared.mutable) {
                (None, _) => (element, if declared.untyped.is_some() { 'f' } else { 'v' }),
                (Some(_), false) => (quote!(#krate::View<'kernova, #element>), 'r'),
                (Some(_), true) => (quote!(#krate::ViewMut<'kernova, #element>), 'w'),
            };
            arguments.push(argument);
            letters.push(letter);
        }
        let results = function.results.iter().map(|declared| element(krate, function, declared));
        let output = match function.returns_tuple || function.results.is_empty() {
            true => quote!((#(#krate::Tensor<#results>,)*)),
            false => quote!(#(#krate::Tensor<#results>)*),
        };
        Signature { arguments, output, letters }
    }
}

/// A graph with no tensor to take its device from gets one as its first argument.
fn needs_device(function: &Function) -> bool {
    function.params.iter().all(|param| param.declared.axes.is_none())
}

/// A type that is wrong is reported once, by the checker, so here it becomes one that is not.
fn element(krate: &TokenStream, function: &Function, declared: &Declared) -> TokenStream {
    let name = &declared.element;
    let is_param = function.generics.type_params().any(|param| param.ident == *name);
    match Prim::from_name(&name.to_string()) {
        _ if is_param => quote!(#name),
        Some(Prim::F16 | Prim::BF16) => quote!(#krate::#name),
        Some(prim) if declared.axes.is_none() || is_element(prim) => quote!(::core::primitive::#name),
        _ => quote!(::core::primitive::f32),
    }
}

/// The function's generics, with no bounds but `Float` and `Element`.
pub(crate) fn plain_generics(krate: &TokenStream, function: &Function) -> Generics {
    let params = function.generics.params.iter().map(|param| match param {
        GenericParam::Type(syn::TypeParam { ident, .. }) => {
            let is_float = crate::link::bounds(&function.generics, ident).iter().any(|bound| bound.ident == "Float");
            if is_float { quote!(#ident: #krate::Float) } else { quote!(#ident: #krate::Element) }
        }
        other => quote!(#other),
    });
    syn::parse2(quote!(<#(#params),*>)).unwrap_or_default()
}

pub(crate) fn launcher(krate: &TokenStream, function: &Function, id: ItemId) -> TokenStream {
    let Function { attrs, visibility, safety, name, generics, .. } = function;
    let (mut params, mut arguments, mut forwarded) = (Vec::new(), Vec::new(), Vec::new());
    if needs_device(function) {
        let device = super::hidden("device");
        forwarded.push(quote!(#device));
        params.push(quote!(#device: &#krate::Device));
        arguments.push(quote!(#device));
    }
    for param in &function.params {
        let (name, element) = (&param.name, element(krate, function, &param.declared));
        let (ty, argument) = match (&param.declared.axes, param.declared.mutable) {
            (None, _) if param.declared.untyped.is_some() => {
                (param.declared.untyped.to_token_stream(), quote!(::core::convert::Into::into(#name)))
            }
            (None, _) => (element, quote!(#name)),
            (Some(_), false) => (
                quote!(&(impl #krate::AsView<#element> + ?::core::marker::Sized)),
                quote!(#krate::AsView::as_view(#name)),
            ),
            (Some(_), true) => (
                quote!(&mut (impl #krate::AsViewMut<#element> + ?::core::marker::Sized)),
                quote!(#krate::AsViewMut::as_view_mut(#name)),
            ),
        };
        params.push(quote!(#name: #ty));
        arguments.push(argument);
        // A custom launcher need not take what is unsized.
        forwarded.push(match (&param.declared.axes, param.declared.mutable) {
            (None, _) => quote!(#name),
            (Some(_), false) => quote!(&#name),
            (Some(_), true) => quote!(&mut &mut *#name),
        });
    }
    let private = quote!(#krate::__private);
    let call = id.launcher_body(&private, name, generics, quote!((#(#arguments,)*)));
    let call = match &function.launcher {
        Launcher::Generated => call,
        Launcher::Custom(path) if matches!(safety, syn::Safety::Unsafe(_)) => {
            quote!(#[allow(unused_unsafe, clippy::restriction)] unsafe { #path(#(#forwarded),*) })
        }
        Launcher::Custom(path) => quote!(#path(#(#forwarded),*)),
        Launcher::None => {
            let name = syn::ext::IdentExt::unraw(name).to_string();
            quote! {
                let _ = (#(#forwarded,)*);
                let reason = "it is marked `#[launcher(none)]`, so only another graph can call it";
                ::core::result::Result::Err(#krate::Error::invalid_argument(#name, reason))
            }
        }
    };
    let (output, where_clause) = (Signature::of(krate, function).output, &generics.where_clause);
    quote! {
        #(#attrs)*
        #[allow(clippy::too_many_arguments, clippy::type_complexity, clippy::missing_errors_doc)]
        #[allow(clippy::many_single_char_names, clippy::similar_names, clippy::used_underscore_binding)]
        #visibility #safety fn #name #generics(#(#params),*) -> #krate::Result<#output> #where_clause {
            #call
        }
    }
}
