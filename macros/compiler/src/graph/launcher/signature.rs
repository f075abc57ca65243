//! The functions that users call. They exist from the first expansion on, whatever becomes of the
//! body, so a mistake in a graph causes no further errors in its callers.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{GenericParam, Generics, Ident};

use crate::graph::syntax::{Declared, Function, Launcher};
use crate::graph::tensor::is_element;
use crate::link::ItemId;
use crate::scalar::Prim;

/// Which function of a graph. Only a `#[differentiable]` one has the last two.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pass {
    Plain,
    Forward,
    Backward,
}

/// What the body is called with. Views keep it from being compiled for each kind of argument.
pub(crate) struct Signature<'a> {
    /// The graph's own, and then the upstream gradients.
    pub params: Vec<(Ident, &'a Declared)>,
    /// The type of what comes before them: a device, or `()` to tell a pass from the plain call.
    pub first: Option<TokenStream>,
    /// Their types, and that of the saved values after them.
    pub arguments: Vec<TokenStream>,
    pub returns_tuple: bool,
    pub output: TokenStream,
    /// As [`link::Item::params`].
    pub letters: String,
}

impl<'a> Signature<'a> {
    pub fn of(krate: &TokenStream, function: &'a Function, pass: Pass) -> Signature<'a> {
        let Function { generics, name, .. } = function;
        let mut params = Vec::from_iter(function.params.iter().map(|param| (param.name.clone(), &param.declared)));
        let (mut results, mut returns_tuple) = (Vec::from_iter(&function.results), function.returns_tuple);
        if pass == Pass::Backward {
            let upstream = results.into_iter().filter(|declared| has_gradient(generics, declared));
            results = params.iter().map(|param| param.1).filter(|declared| has_gradient(generics, declared)).collect();
            params.extend(upstream.enumerate().map(|(position, declared)| (super::hidden(&upstream_name(position)), declared)));
            returns_tuple = results.len() != 1;
        }
        let (mut arguments, mut letters) = (Vec::new(), String::from_iter(needs_device(function).then_some('v')));
        for &(_, declared) in &params {
            let (element, owned) = (element(krate, generics, declared), owned_type(krate, generics, declared));
            let (argument, letter) = match (&declared.axes, declared.mutable) {
                (_, false) if declared.is_struct => (quote!(&'kernova #owned), 'v'),
                (_, true) if declared.is_struct => (quote!(&'kernova mut #owned), 'v'),
                (None, _) => (element, if declared.untyped.is_some() { 'f' } else { 'v' }),
                (Some(_), false) => (quote!(#krate::View<'kernova, #element>), 'r'),
                (Some(_), true) => (quote!(#krate::ViewMut<'kernova, #element>), 'w'),
            };
            arguments.push(argument);
            letters.push(letter);
        }
        let (types, saved) = (results.iter().map(|declared| owned_type(krate, generics, declared)), quote!(#krate::Saved<#name>));
        let output = if returns_tuple || results.is_empty() { quote!((#(#types,)*)) } else { quote!(#(#types)*) };
        let output = if pass == Pass::Forward { quote!((#output, #saved)) } else { output };
        arguments.extend((pass == Pass::Backward).then_some(saved));
        let first = if pass == Pass::Plain { needs_device(function).then(|| quote!(&'kernova #krate::Device)) } else { Some(quote!(())) };
        Signature { params, first, arguments, returns_tuple, output, letters }
    }
}

pub(crate) fn upstream_name(position: usize) -> String {
    if position == 0 { "grad_output".to_owned() } else { format!("grad_output{}", position + 1) }
}

/// It is a struct, or a tensor of floats.
pub(crate) fn has_gradient(generics: &Generics, declared: &Declared) -> bool {
    let is_float = Prim::from_name(&declared.element.to_string()).is_some_and(Prim::is_float) || is_float_param(generics, &declared.element);
    declared.is_struct || declared.axes.is_some() && is_float
}

fn is_float_param(generics: &Generics, name: &Ident) -> bool {
    crate::link::bounds(generics, name).iter().any(|bound| bound.ident == "Float")
}

/// A graph with no tensor to take its device from gets one as its first argument.
fn needs_device(function: &Function) -> bool {
    function.params.iter().all(|param| param.declared.axes.is_none() && !param.declared.is_struct)
}

/// A type that is wrong is reported once, by the checker, so here it becomes one that is not.
fn element(krate: &TokenStream, generics: &Generics, declared: &Declared) -> TokenStream {
    let name = &declared.element;
    let is_param = generics.type_params().any(|param| param.ident == *name);
    match Prim::from_name(&name.to_string()) {
        _ if is_param => quote!(#name),
        Some(Prim::F16 | Prim::BF16) => quote!(#krate::#name),
        Some(prim) if declared.axes.is_none() || is_element(prim) => quote!(::core::primitive::#name),
        _ => quote!(::core::primitive::f32),
    }
}

/// That of a result or a field.
pub(super) fn owned_type(krate: &TokenStream, generics: &Generics, declared: &Declared) -> TokenStream {
    let element = element(krate, generics, declared);
    if declared.is_struct { declared.path.to_token_stream() } else { quote!(#krate::Tensor<#element>) }
}

/// The function's generics, with no bounds but `Float` and `Element`.
pub(crate) fn plain_generics(krate: &TokenStream, function: &Function) -> Generics {
    let params = function.generics.params.iter().map(|param| match param {
        GenericParam::Type(syn::TypeParam { ident, .. }) if is_float_param(&function.generics, ident) => quote!(#ident: #krate::Float),
        GenericParam::Type(syn::TypeParam { ident, .. }) => quote!(#ident: #krate::Element),
        other => quote!(#other),
    });
    syn::parse2(quote!(<#(#params),*>)).unwrap_or_default()
}

/// The graph's own function, and if it is differentiable a type of the same name that holds the other two.
pub(crate) fn launchers(krate: &TokenStream, function: &Function, id: ItemId) -> TokenStream {
    let Function { attrs, visibility, name, .. } = function;
    let plain = launcher(krate, function, id, Pass::Plain);
    if function.differentiable.is_none() {
        return quote!(#(#attrs)* #plain);
    }
    let [forward, backward] = [Pass::Forward, Pass::Backward].map(|pass| launcher(krate, function, id, pass));
    let conditions = Vec::from_iter(attrs.iter().filter(|attr| attr.path().is_ident("cfg")));
    quote! {
        #(#attrs)*
        #[allow(dead_code)]
        #plain

        /// The forward and the backward function of the graph with this name.
        #(#conditions)*
        #[allow(non_camel_case_types, dead_code, missing_copy_implementations)]
        #[derive(Debug)]
        #visibility enum #name {}

        #(#conditions)*
        #[allow(dead_code, clippy::missing_safety_doc)]
        impl #name {
            /// Gives the graph's results, and the values that `backward` needs.
            #forward

            /// Takes the gradient of each float result, the same arguments as `forward`, and what that saved.
            /// Gives the gradient of each float tensor or struct among the arguments.
            #backward
        }
    }
}

fn launcher(krate: &TokenStream, function: &Function, id: ItemId, pass: Pass) -> TokenStream {
    let Function { visibility, safety, name, generics, .. } = function;
    let signature = Signature::of(krate, function, pass);
    let (mut params, mut arguments, mut forwarded) = (Vec::new(), Vec::new(), Vec::new());
    if pass != Pass::Plain {
        arguments.push(quote!(()));
    } else if needs_device(function) {
        let device = super::hidden("device");
        forwarded.push(quote!(#device));
        params.push(quote!(#device: &#krate::Device));
        arguments.push(quote!(#device));
    }
    for (name, declared) in &signature.params {
        let (element, mutability) = (element(krate, generics, declared), declared.mutable.then(|| quote!(mut)));
        let (ty, argument) = match (&declared.axes, declared.mutable) {
            _ if declared.is_struct => {
                let path = &declared.path;
                (quote!(&#mutability #path), quote!(#name))
            }
            (None, _) if declared.untyped.is_some() => (declared.untyped.to_token_stream(), quote!(::core::convert::Into::into(#name))),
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
        forwarded.push(match (declared.axes.is_some() && !declared.is_struct, declared.mutable) {
            (false, _) => quote!(#name),
            (true, false) => quote!(&#name),
            (true, true) => quote!(&mut &mut *#name),
        });
    }
    if pass == Pass::Backward {
        let saved = super::hidden("saved");
        params.rotate_left(function.params.len());
        params.push(quote!(#saved: #krate::Saved<Self>));
        arguments.push(quote!(#saved));
    }
    let private = quote!(#krate::__private);
    let call = id.launcher_body(&private, name, generics, quote!((#(#arguments,)*)));
    let (name, call) = match &function.launcher {
        _ if pass == Pass::Forward => (quote!(forward), call),
        _ if pass == Pass::Backward => (quote!(backward), call),
        Launcher::Generated => (quote!(#name), call),
        Launcher::Custom(path) if matches!(safety, syn::Safety::Unsafe(_)) => {
            (quote!(#name), quote!(#[allow(unused_unsafe, clippy::restriction)] unsafe { #path(#(#forwarded),*) }))
        }
        Launcher::Custom(path) => (quote!(#name), quote!(#path(#(#forwarded),*))),
        Launcher::None => {
            let text = syn::ext::IdentExt::unraw(name).to_string();
            let refusal = quote! {
                let _ = (#(#forwarded,)*);
                let reason = "it is marked `#[launcher(none)]`, so only another graph can call it";
                ::core::result::Result::Err(#krate::Error::invalid_argument(#text, reason))
            };
            (quote!(#name), refusal)
        }
    };
    let (output, where_clause) = (signature.output, &generics.where_clause);
    quote! {
        #[allow(clippy::too_many_arguments, clippy::type_complexity, clippy::missing_errors_doc)]
        #[allow(clippy::many_single_char_names, clippy::similar_names, clippy::used_underscore_binding)]
        #visibility #safety fn #name #generics(#(#params),*) -> #krate::Result<#output> #where_clause {
            #call
        }
    }
}
