//! `cuda_source!`, `wgsl_source!` and `plan!`, which read what an item has published.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream, Parser};
use syn::{GenericParam, Ident, Path, PathArguments, braced};

use crate::diagnostics::{Result, fail};
use crate::link::{self, Item, Kind};

/// Takes `{ CRATE } WHAT PATH`, where `WHAT` is `Cuda`, `Wgsl` or `Plan`. It invokes the path's
/// carrier, which calls back with the item's records appended.
pub fn describe(tokens: TokenStream) -> TokenStream {
    let parse = |input: ParseStream| {
        let krate;
        braced!(krate in input);
        let (krate, what, path) = (TokenStream::parse(&krate)?, Ident::parse(input)?, Path::parse(input)?);
        input.parse::<Option<syn::Token![,]>>()?;
        if input.is_empty() {
            let mut bare = path.clone();
            bare.segments.iter_mut().for_each(|segment| segment.arguments = PathArguments::None);
            return Ok(quote!(#bare! { { #krate::__private::describe } { #krate } #what #path, }));
        }
        read(&quote!(#krate::__private), &what, &path, &link::carried(input.parse()?)?)
    };
    parse.parse2(tokens).unwrap_or_else(|error| {
        let error = error.into_compile_error();
        quote!({ #error "" })
    })
}

fn read(private: &TokenStream, what: &Ident, path: &Path, item: &Item) -> Result<TokenStream> {
    let Some(last) = path.segments.last() else { return fail(what.span(), "expected the name of a kernel") };
    let (name, span) = (&last.ident, last.ident.span());
    match item.kind {
        Kind::Broken => return Ok(quote!("")),
        Kind::Graph => {}
        Kind::Entry if what != "Plan" => {}
        Kind::Entry => return fail(span, format!("`{name}` is an entry point, and only a graph has a plan")),
        _ => {
            return fail(span, format!("`{name}` is not an entry point or a graph; name one that uses it"));
        }
    }
    let params: Vec<_> = item.generics.params.iter().filter(|p| !matches!(p, GenericParam::Lifetime(_))).collect();
    let mut arguments: Vec<TokenStream> = match &last.arguments {
        PathArguments::AngleBracketed(list) => list.args.iter().map(ToTokens::to_token_stream).collect(),
        PathArguments::None | PathArguments::Parenthesized(_) => Vec::new(),
    };
    let example = params.iter().map(|param| if matches!(param, GenericParam::Type(_)) { "f32" } else { "4" });
    let example: Vec<_> = example.collect();
    // All instances of a graph share one plan.
    if what == "Plan" && arguments.is_empty() {
        arguments = example.iter().filter_map(|argument| argument.parse().ok()).collect();
    }
    if arguments.len() != params.len() {
        let message = match example.join(", ") {
            example if example.is_empty() => format!("`{name}` is not generic; remove the arguments"),
            example => format!("`{name}` is generic; pick an instance, such as `{name}::<{example}>`"),
        };
        return fail(span, message);
    }
    let arguments = params.iter().zip(arguments).map(|(param, argument)| match param {
        GenericParam::Const(param) => link::const_argument(private, &param.ty, argument),
        GenericParam::Type(_) | GenericParam::Lifetime(_) => argument,
    });
    let key = item.id.key(private, quote!(#(#arguments,)*));
    let published = quote!(<#key as #private::Kernels<_>>);
    let text = if what == "Plan" {
        quote!(#published::PLAN)
    } else {
        quote!(#private::source::join!(#what, #published::KERNELS))
    };
    let used = link::mention(private, item, path);
    Ok(quote!({ #used #text }))
}
