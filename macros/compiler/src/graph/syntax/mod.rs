//! Reads the functions and structs of a `graph!` block. Apart from tensor types, they are Rust syntax.

mod claims;
mod mentions;
mod structure;
mod types;

pub(crate) use claims::confirm;
pub(crate) use mentions::{Mentions, owner_of, path_text};
use proc_macro2::{Delimiter, TokenStream, TokenTree};
pub(crate) use structure::{Layout, Structure, is_struct, linked_struct};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Block, FnArg, GenericParam, Generics, Ident, ItemFn, Pat, ReturnType, Visibility};
pub(crate) use types::{AxisDecl, Declared, unwrapped_type};

use crate::diagnostics::{Error, Result, fail};

/// How deeply brackets and prefix operators may nest. Parsing recurses on both.
const MAX_NESTING: usize = 64;

pub(crate) struct Function {
    /// Those that the launcher inherits.
    pub attrs: Vec<Attribute>,
    pub max_stages: Option<syn::LitInt>,
    pub launcher: Launcher,
    pub differentiable: Option<Differentiable>,
    /// The graph that gives its gradients.
    pub backward: Option<syn::Path>,
    pub visibility: Visibility,
    pub safety: syn::Safety,
    pub name: Ident,
    pub generics: Generics,
    pub params: Vec<Param>,
    pub results: Vec<Declared>,
    /// The return type is a tuple, perhaps of one.
    pub returns_tuple: bool,
    pub body: Block,
}

/// What a call from the host does. Only the first needs kernels.
pub(crate) enum Launcher {
    Generated,
    /// `#[launcher(path)]`: it calls this function with the same arguments.
    Custom(syn::ExprPath),
    /// `#[launcher(none)]`: it fails, since the graph is only a part of others.
    None,
}

pub(crate) struct Differentiable {
    pub span: proc_macro2::Span,
    /// It saves nothing.
    pub recomputes: bool,
}

pub(crate) struct Param {
    pub name: Ident,
    pub declared: Declared,
}

/// The tokens of each item of a block, so that a mistake in one spares the others.
pub(crate) fn split(tokens: TokenStream) -> Vec<TokenStream> {
    let mut functions = Vec::new();
    let mut current = Vec::new();
    for token in tokens {
        let is_body = matches!(&token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
        current.push(token);
        if is_body {
            functions.push(current.drain(..).collect());
        }
    }
    functions.extend((!current.is_empty()).then(|| current.into_iter().collect()));
    functions
}

pub(crate) fn parse(tokens: TokenStream) -> Result<Function> {
    check_nesting(tokens.clone(), 0)?;
    let parse = |input: ParseStream| match input.parse()? {
        syn::Item::Fn(function) => Ok(function),
        other => Err(Error::new_spanned(other, "a `graph!` block holds only functions and structs")),
    };
    function(parse.parse2(types::mark_tensor_types(tokens))?)
}

/// The function with an empty body, which gives a launcher its signature when the body does not parse.
pub(crate) fn parse_signature(tokens: TokenStream) -> Result<Function> {
    let mut tokens: Vec<TokenTree> = tokens.into_iter().collect();
    tokens.pop();
    tokens.push(proc_macro2::Group::new(Delimiter::Brace, TokenStream::new()).into());
    parse(tokens.into_iter().collect())
}

fn check_nesting(tokens: TokenStream, depth: usize) -> Result<()> {
    let mut run = 0;
    for token in tokens {
        run = if matches!(token, TokenTree::Punct(_)) { run + 1 } else { 0 };
        if depth + run > MAX_NESTING {
            return fail(token.span(), format!("this is nested more than {MAX_NESTING} deep; name a part with `let`"));
        }
        if let TokenTree::Group(group) = token {
            check_nesting(group.stream(), depth + 1)?;
        }
    }
    Ok(())
}

fn function(item: ItemFn) -> Result<Function> {
    let ItemFn { attrs, vis, sig, block, .. } = item;
    if sig.constness.is_some() || sig.asyncness.is_some() || sig.abi.is_some() || sig.variadic.is_some() {
        return fail(sig.fn_token.span, "a graph cannot be `const`, `async` or `extern`");
    }
    check_generics(&sig.generics)?;
    let (limits, attrs): (Vec<_>, Vec<_>) = attrs.into_iter().partition(|attr| attr.path().is_ident("max_stages"));
    let max_stages = limits.first().map(|attr| {
        let limit = attr.parse_args::<syn::LitInt>().ok().filter(|limit| limit.base10_parse::<usize>().is_ok());
        limit.ok_or_else(|| Error::new_spanned(attr, "expected a number of stages, as in `#[max_stages(1)]`"))
    });
    let (launchers, attrs): (Vec<_>, Vec<_>) = attrs.into_iter().partition(|attr| attr.path().is_ident("launcher"));
    let launcher = launchers.first().map_or(Ok(Launcher::Generated), launcher)?;
    let (pairs, attrs): (Vec<_>, Vec<_>) = attrs.into_iter().partition(|attr| attr.path().is_ident("differentiable"));
    let (rules, attrs): (Vec<_>, Vec<_>) = attrs.into_iter().partition(|attr| attr.path().is_ident("backward"));
    let backward = rules.first().map(|attr| {
        attr.parse_args()
            .map_err(|_| Error::new_spanned(attr, "expected the path of a graph, as in `#[backward(relu_backward)]`"))
    });
    let mut params: Vec<Param> = Vec::new();
    for input in &sig.inputs {
        let param = param(input, &sig.generics)?;
        if params.iter().any(|earlier| earlier.name == param.name) {
            return fail(param.name.span(), format!("there are two parameters named `{}`", param.name));
        }
        params.push(param);
    }
    let (results, returns_tuple) = results(&sig.output, &sig.generics)?;
    let (name, generics, max_stages) = (sig.ident, sig.generics, max_stages.transpose()?);
    Ok(Function {
        attrs,
        max_stages,
        launcher,
        differentiable: pairs.first().map(differentiable).transpose()?,
        backward: backward.transpose()?,
        visibility: vis,
        safety: sig.safety,
        name,
        generics,
        params,
        results,
        returns_tuple,
        body: *block,
    })
}

fn launcher(attr: &Attribute) -> Result<Launcher> {
    match attr.parse_args::<syn::ExprPath>() {
        Ok(function) if function.path.is_ident("none") => Ok(Launcher::None),
        Ok(function) => Ok(Launcher::Custom(function)),
        Err(_) => Err(Error::new_spanned(attr, "expected `#[launcher(none)]`, or the path of a function")),
    }
}

fn differentiable(attr: &Attribute) -> Result<Differentiable> {
    let recomputes = !matches!(attr.meta, syn::Meta::Path(_));
    if recomputes && !attr.parse_args::<Ident>().is_ok_and(|word| word == "recompute") {
        return Err(Error::new_spanned(attr, "expected `#[differentiable]` or `#[differentiable(recompute)]`"));
    }
    Ok(Differentiable { span: syn::spanned::Spanned::span(attr.path()), recomputes })
}

fn check_generics(generics: &Generics) -> Result<()> {
    for param in &generics.params {
        match param {
            GenericParam::Lifetime(param) => return Err(Error::new_spanned(param, "a graph needs no lifetimes")),
            GenericParam::Const(_) => {}
            GenericParam::Type(param) => {
                let bounds = crate::link::bounds(generics, &param.ident);
                if !bounds.iter().any(|bound| bound.ident == "Float" || bound.ident == "Element") {
                    let name = &param.ident;
                    return fail(name.span(), format!("a graph's type parameter needs a bound: `{name}: Float`"));
                }
            }
        }
    }
    Ok(())
}

fn param(input: &FnArg, generics: &Generics) -> Result<Param> {
    let FnArg::Typed(typed) = input else { return Err(Error::new_spanned(input, "a graph cannot take `self`")) };
    match &*typed.pat {
        Pat::Ident(pattern) if pattern.by_ref.is_none() && pattern.subpat.is_none() => {
            if let Some(mutability) = pattern.mutability {
                let message = "to update a tensor in place, declare it as in `x: &mut f32[N]`; else use `let`";
                return fail(mutability.span, message);
            }
            Ok(Param { name: pattern.ident.clone(), declared: Declared::parse_param(&typed.ty, generics)? })
        }
        other => Err(Error::new_spanned(other, "a graph's parameter is a plain name")),
    }
}

fn results(output: &ReturnType, generics: &Generics) -> Result<(Vec<Declared>, bool)> {
    let ReturnType::Type(_, ty) = output else { return Ok((Vec::new(), false)) };
    let (types, is_tuple) = match unwrapped_type(ty) {
        syn::Type::Tuple(tuple) => (tuple.elems.iter().collect(), !tuple.elems.is_empty()),
        ty => (vec![ty], false),
    };
    let results = types.into_iter().map(|ty| match Declared::parse(ty)?.among(generics) {
        declared if (declared.axes.is_some() || declared.is_struct) && !declared.mutable => Ok(declared),
        declared => fail(declared.span, "a graph returns new tensors, such as `f32[N]`; one number is `f32[]`"),
    });
    Ok((results.collect::<Result<_>>()?, is_tuple))
}
