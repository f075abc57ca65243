//! Checks, differentiates, fuses and schedules `graph!` functions.
//!
//! [`check`] turns a function into the [`tensor`] IR, calling on [`grad`] for gradients. [`plan`] groups
//! that into stages, [`schedule`] lowers each stage to ordinary kernels, and [`launcher`] writes the
//! Rust that runs them.

mod check;
mod grad;
mod launcher;
mod plan;
mod schedule;
mod syntax;
mod tensor;

use proc_macro2::TokenStream;
use quote::quote;

pub(crate) use self::grad::DECLARE_IT;
use self::launcher::Pass;
use crate::diagnostics::{Error, Failure};
use crate::link::{Batch, Item, ItemId, Kind, Program, Root};

/// An item of a block, once its own tokens have been expanded.
struct Expanded {
    item: Item,
    root: Root,
    /// What rustc gets. It has the item's `#[cfg]`s already.
    tokens: TokenStream,
    confirmations: TokenStream,
    conditions: Vec<syn::Attribute>,
}

/// The first step for a `graph!` block: launchers, and the start of linking.
pub fn expand(krate: &TokenStream, items: TokenStream) -> TokenStream {
    let (mut tokens, mut batches) = (TokenStream::new(), Vec::<Vec<Expanded>>::new());
    for source in syntax::split(items) {
        let expanded = if syntax::is_struct(&source) { expand_struct(krate, source) } else { expand_function(krate, source) };
        // A declared backward function may call its forward one, so neither can wait for the other's carrier.
        let names = |user: &Expanded, used: &Expanded| user.root.wanted.iter().any(|path| path.is_ident(&used.item.name));
        match expanded {
            Ok(new) => match batches.iter_mut().find(|batch| batch.iter().any(|old| names(old, &new) && names(&new, old) && old.conditions == new.conditions)) {
                Some(batch) => batch.push(new),
                None => batches.push(vec![new]),
            },
            Err(error) => tokens.extend(error.into_compile_error()),
        }
    }
    tokens.extend(batches.into_iter().map(|batch| link(krate, batch)));
    tokens
}

fn link(krate: &TokenStream, members: Vec<Expanded>) -> TokenStream {
    let ids = Vec::from_iter(members.iter().map(|member| (member.item.name.clone(), member.item.id)));
    let (mut tokens, mut linking, conditions) = (TokenStream::new(), TokenStream::new(), members[0].conditions.clone());
    let roots = members.into_iter().map(|Expanded { mut item, root, tokens: own, confirmations, .. }| {
        let link = |path: &syn::Path| ids.iter().find(|other| path.is_ident(&other.0) && other.1 != item.id).map_or(ItemId::PENDING, |other| other.1);
        item.links = root.wanted.iter().map(link).collect();
        tokens.extend(own);
        linking.extend(confirmations);
        (root, item)
    });
    let start = Batch::new(krate, Vec::from_iter(roots)).start_or_abandon();
    // An item that is configured away must take its linking with it.
    match conditions.is_empty() {
        true => quote!(#tokens #linking #start),
        false => quote!(#tokens #(#conditions)* #krate::__private::graph::items! { #linking #start }),
    }
}

impl Expanded {
    fn new(item: Item, visibility: &syn::Visibility, attrs: &[syn::Attribute], wanted: Vec<syn::Path>) -> Expanded {
        let root = Root { id: item.id, visibility: Some(visibility.clone()), wanted };
        let conditions = attrs.iter().filter(|attr| attr.path().is_ident("cfg")).cloned().collect();
        Expanded { item, root, tokens: TokenStream::new(), confirmations: TokenStream::new(), conditions }
    }
}

fn expand_struct(krate: &TokenStream, source: TokenStream) -> Result<Expanded, Error> {
    let structure = syntax::Structure::parse(source.clone())?;
    let syn::ItemStruct { attrs, vis, ident, generics, .. } = &structure.item;
    let confirmations = syntax::confirm(krate, generics, source.clone());
    let item = Item::new(Kind::Tensors, ident.clone(), generics.clone(), String::new(), source);
    Ok(Expanded { tokens: launcher::declare(krate, &structure), confirmations, ..Expanded::new(item, vis, attrs, structure.mentions().callees) })
}

fn expand_function(krate: &TokenStream, source: TokenStream) -> Result<Expanded, Error> {
    let (function, error) = match syntax::parse(source.clone()) {
        Ok(function) => (function, None),
        Err(error) => (syntax::parse_signature(source.clone()).map_err(|_| error.clone())?, Some(error)),
    };
    let mut item = item(krate, &function, source.clone());
    let (wanted, confirmations) = match error {
        None => (syntax::Mentions::of(&function).callees, syntax::confirm(krate, &function.generics, source)),
        Some(error) => {
            item.abandon();
            (Vec::new(), error.into_compile_error())
        }
    };
    let tokens = launcher::launchers(krate, &function, item.id);
    Ok(Expanded { tokens, confirmations, ..Expanded::new(item, &function.visibility, &function.attrs, wanted) })
}

fn item(krate: &TokenStream, function: &syntax::Function, source: TokenStream) -> Item {
    let letters = launcher::Signature::of(krate, function, Pass::Plain).letters;
    Item::new(Kind::Graph, function.name.clone(), function.generics.clone(), letters, source)
}

/// The program of one graph that calls nothing, for tests and benchmarks that run without rustc.
pub fn link_alone(krate: TokenStream, source: TokenStream) -> crate::diagnostics::Result<Program> {
    let function = syntax::parse(source.clone())?;
    if let Some(callee) = syntax::Mentions::of(&function).callees.first() {
        return Err(syn::Error::new_spanned(callee, "a graph that is linked alone cannot call anything"));
    }
    let item = item(&krate, &function, source);
    Ok(Program::new(krate, item.id, [item]))
}

/// The last step for a struct of tensors, which publishes nothing.
pub fn finish_struct(program: &Program) -> Result<TokenStream, Failure> {
    check::check_struct(program).map(|()| TokenStream::new())
}

/// The last step for one graph: the impls that publish it.
pub fn finish(program: &Program) -> Result<TokenStream, Failure> {
    let source = check::Source::of(program, program.root)?;
    let function = &source.function;
    let check::Checked { mut graph, constants } = check::check(program, &source, false)?;
    tensor::find_attention(&mut graph);
    let literal = function.max_stages.as_ref();
    let limit = literal.map_or(Ok(usize::MAX), |literal| literal.base10_parse())?;
    let plan = plan::plan(&graph, limit);
    if let Some(literal) = literal.filter(|_| plan.stages.len() > limit) {
        return Err(Failure::ours(literal.span(), plan::over_limit(&graph, &plan, limit)));
    }
    let (results, params) = (graph.results.len(), graph.params.len());
    let mut passes = vec![(Pass::Plain, graph, plan)];
    // Differentiating also checks a declared backward function.
    if function.differentiable.is_some() || function.backward.is_some() {
        let joint = check::check(program, &source, true)?.graph;
        let halves = function.differentiable.iter().flat_map(|how| plan::split(&joint, results, params, how.recomputes));
        passes.extend([Pass::Forward, Pass::Backward].into_iter().zip(halves).map(|(pass, mut graph)| {
            tensor::find_attention(&mut graph);
            let plan = plan::plan(&graph, usize::MAX);
            (pass, graph, plan)
        }));
    }
    let (constants, launchers) = (program.publish_constants(&constants, &[]), launcher::publish(program, &source, &passes)?);
    Ok(quote!(#constants #launchers))
}
