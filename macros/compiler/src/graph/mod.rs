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

use crate::diagnostics::Failure;
use crate::link::{self, Item, Kind, Program};

/// The first step for a `graph!` block: launchers, and the start of linking.
pub fn expand(krate: &TokenStream, functions: TokenStream) -> TokenStream {
    syntax::split(functions).into_iter().map(|function| expand_function(krate, function)).collect()
}

fn expand_function(krate: &TokenStream, source: TokenStream) -> TokenStream {
    let (function, error) = match syntax::parse(source.clone()) {
        Ok(function) => (function, None),
        Err(error) => match syntax::parse_signature(source.clone()) {
            Ok(function) => (function, Some(error)),
            Err(_) => return error.into_compile_error(),
        },
    };
    let confirmations = error.is_none().then(|| syntax::confirm(krate, &function, source.clone()));
    let item = item(krate, &function, source);
    let launcher = launcher::launcher(krate, &function, item.id);
    let wanted = error.map_or_else(|| Ok(syntax::Mentions::of(&function).callees), Err);
    let linking = link::start(krate, &function.visibility, item, wanted);
    // A function that is configured away must take its linking with it.
    let conditions = function.attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
    if conditions.clone().next().is_some() {
        return quote!(#launcher #(#conditions)* #krate::__private::graph::items! { #confirmations #linking });
    }
    quote!(#launcher #confirmations #linking)
}

fn item(krate: &TokenStream, function: &syntax::Function, source: TokenStream) -> Item {
    let letters = launcher::Signature::of(krate, function).letters;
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

/// The last step for one graph: the impls that publish it.
pub fn finish(program: &Program) -> Result<TokenStream, Failure> {
    let source = check::Source::parse(program.item(program.root).source.clone())?;
    let check::Checked { mut graph, constants } = check::check(program, &source)?;
    tensor::find_attention(&mut graph);
    let literal = source.function.max_stages.as_ref();
    let limit = literal.map_or(Ok(usize::MAX), |literal| literal.base10_parse())?;
    let plan = plan::plan(&graph, limit);
    if let Some(literal) = literal.filter(|_| plan.stages.len() > limit) {
        return Err(Failure::ours(literal.span(), plan::over_limit(&graph, &plan, limit)));
    }
    let launcher = match source.function.launcher {
        syntax::Launcher::Generated => launcher::publish(program, &source.function, &graph, &plan)?,
        syntax::Launcher::Custom(_) | syntax::Launcher::None => {
            let text = plan::explain(&graph, &plan, &[]);
            program.publish_kernels(&launcher::plain_generics(&program.krate, &source.function), &[], &text)
        }
    };
    let constants = program.publish_constants(&constants, &[]);
    Ok(quote!(#constants #launcher))
}
