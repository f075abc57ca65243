//! Links some items together: one marked item, or all those of a module, which may name each other.

use std::collections::BTreeMap;
use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Path, Visibility};

use super::{Item, ItemId, Kind, Program, identity, keys, last_span, record, respan};
use crate::diagnostics::{Failure, Result, fail};

/// Each carrier costs one level of rustc's default recursion limit of 128.
const MAX_WANTED: usize = 100;

type Compiled = std::result::Result<TokenStream, Failure>;

pub struct Batch {
    /// The path of the runtime crate.
    pub krate: TokenStream,
    /// The items to publish. The first stands for all in an error.
    pub roots: Vec<Root>,
    /// The roots, and what is known of all that they reach.
    pub items: BTreeMap<ItemId, Item>,
}

pub struct Root {
    pub id: ItemId,
    /// That of its carrier. What has no path of its own, such as a method, has none.
    pub visibility: Option<Visibility>,
    /// The path of each of its links, without generic arguments.
    pub wanted: Vec<Path>,
}

impl Batch {
    pub fn new(krate: &TokenStream, roots: impl IntoIterator<Item = (Root, Item)>) -> Batch {
        let (roots, items) = roots.into_iter().map(|(root, item)| (root, (item.id, item))).unzip();
        Batch { krate: krate.clone(), roots, items }
    }

    /// The paths whose carriers are still to be invoked, each once.
    pub(super) fn pending(&self) -> Vec<Path> {
        let mut paths = Vec::new();
        for root in &self.roots {
            for (&link, path) in self.items[&root.id].links.iter().zip(&root.wanted) {
                paths.extend((link == ItemId::PENDING && !paths.contains(path)).then(|| path.clone()));
            }
        }
        paths
    }

    /// Invokes the first carrier. The result stands beside the roots.
    pub fn start(&self) -> Result<TokenStream> {
        let (krate, item, pending) = (&self.krate, &self.items[&self.roots[0].id], self.pending());
        if let Some(path) = pending.get(MAX_WANTED) {
            let advice = if item.kind == Kind::Module { "split the module" } else { "move some calls to a function" };
            let message = format!("one item can name at most {MAX_WANTED} `#[kernel]` items; {advice}");
            return fail(last_span(path), message);
        }
        if let Some(path) = pending.iter().find(|path| item.kind != Kind::Module && path.is_ident(&item.name)) {
            return fail(
                last_span(path),
                format!("`{}` uses itself, and kernels cannot recurse; use a loop", item.name),
            );
        }
        let header = record::header(self);
        let Some((first, rest)) = pending.split_first() else {
            return Ok(quote!(#krate::__private::link! { #header }));
        };
        let mut tokens = quote!(#first! { #({ #rest })* { #krate::__private::link } #header });
        // rustc says only "cannot find macro" when a carrier is missing. A launcher's call says more.
        if !self.roots.iter().any(|root| matches!(self.items[&root.id].kind, Kind::Entry | Kind::Graph)) {
            let key = keys::key(&quote!(#krate::__private), item.id, TokenStream::new());
            let span = if rest.is_empty() { last_span(first) } else { item.name.span() };
            let linked = respan(quote!(#krate::__private::linked::<#key, _>()), span);
            tokens.extend(quote!(const _: () = #linked;));
        }
        Ok(tokens)
    }

    /// As [`Batch::start`]. If that fails it says why, and leaves the roots' users no further errors.
    pub fn start_or_abandon(mut self) -> TokenStream {
        self.start().unwrap_or_else(|error| {
            self.items.values_mut().for_each(Item::abandon);
            [error.into_compile_error(), self.start().unwrap_or_default()].into_iter().collect()
        })
    }

    /// A program for each root.
    pub fn programs(&self) -> Vec<Program> {
        let items = Rc::new(self.items.clone());
        let program = |root: &Root| Program {
            krate: self.krate.clone(),
            root: root.id,
            wanted: root.wanted.clone(),
            items: items.clone(),
        };
        self.roots.iter().map(program).collect()
    }

    /// Defines the carrier of each root that has a path.
    fn carriers(&self, programs: &[Program]) -> TokenStream {
        let records: BTreeMap<_, _> = self.items.iter().map(|(&id, item)| (id, record::write(item))).collect();
        let carrier = |(root, program): (&Root, &Program)| {
            let (visibility, name) = (root.visibility.as_ref()?, &self.items[&root.id].name);
            let others = program.reach(root.id).into_iter().filter(|&id| id != root.id);
            let records = [root.id].into_iter().chain(others).map(|id| &records[&id]);
            let hashed = format_ident!("__kernova_{:016x}", root.id.0);
            let export = matches!(visibility, Visibility::Public(_)).then(|| quote!(#[macro_export]));
            Some(quote! {
                #[doc(hidden)]
                #[allow(unused_macros, non_local_definitions, clippy::crate_in_macro_def)]
                #export
                macro_rules! #hashed {
                    ({ $($next:tt)* } $($state:tt)*) => { $($next)*! { $($state)* [#(#records)*] } };
                }
                #[doc(hidden)]
                #[allow(unused_imports, unreachable_pub, clippy::single_component_path_imports)]
                #visibility use #hashed as #name;
            })
        };
        self.roots.iter().zip(programs).filter_map(carrier).collect()
    }
}

/// The last step. `compile` gives the impls that publish a program's root; `KernovaMarker` is in scope.
pub fn finish(tokens: TokenStream, compile: impl FnMut(&Program) -> Compiled) -> TokenStream {
    record::batch(tokens).map_or_else(|error| error.into_compile_error(), |batch| finish_batch(batch, compile))
}

pub fn finish_batch(mut batch: Batch, mut compile: impl FnMut(&Program) -> Compiled) -> TokenStream {
    let mut published = BTreeMap::new();
    // An entry point would report again what is wrong with the functions that it inlines.
    for entries in [false, true] {
        let (mut failed, mut is_incomplete) = (Vec::new(), false);
        for program in batch.programs() {
            if (program.item(program.root).kind == Kind::Entry) != entries || published.contains_key(&program.root) {
                continue;
            }
            let is_broken = program.reach(program.root).into_iter().any(|id| program.item(id).kind == Kind::Broken);
            match if is_broken { Err(Failure::Reported) } else { compile(&program) } {
                Ok(impls) => _ = published.insert(program.root, impls),
                Err(Failure::Unlinked { item, links }) if batch.roots.iter().any(|root| root.id.0 == item) => {
                    let own = batch.items.get_mut(&ItemId(item)).map(|item| &mut item.links);
                    own.into_iter().for_each(|own| links.iter().for_each(|&link| own[link] = ItemId::PENDING));
                    is_incomplete = true;
                }
                Err(failure) => {
                    published.insert(program.root, stub(&program, failure));
                    failed.push(program.root);
                }
            }
        }
        if is_incomplete {
            return batch.start_or_abandon();
        }
        batch.items.values_mut().filter(|item| failed.contains(&item.id)).for_each(Item::abandon);
    }
    let programs = batch.programs();
    let blocks = programs.iter().map(|program| {
        let (identity, impls) = (identity::publish(program, &batch.roots), published.get(&program.root));
        quote! {
            #[allow(warnings, unused, unused_qualifications, missing_docs, missing_debug_implementations)]
            #[allow(unnameable_types, unreachable_pub)]
            #[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
            const _: () = {
                pub struct KernovaMarker;
                #identity
                #impls
            };
        }
    });
    blocks.chain([batch.carriers(&programs)]).collect()
}

/// Reports a failure, and publishes an item that accepts any use.
fn stub(program: &Program, failure: Failure) -> TokenStream {
    let private = program.private();
    let report = match failure {
        Failure::Ours(error) => error.into_compile_error(),
        // Only code generation evaluates this constant, and it does not run after a type error.
        Failure::Rustc(error) => {
            let message = error.to_string();
            let panic = quote_spanned!(error.span()=> ::core::panic!("{}", #message));
            quote! {
                fn report<T>() { const { #panic } }
                #[used]
                static REPORT: fn() = report::<()>;
            }
        }
        Failure::Unlinked { .. } => failure.into_error(program.item(program.root).name.span()).into_compile_error(),
        Failure::Reported => TokenStream::new(),
    };
    let id = program.root.0;
    quote! {
        #report
        impl<G, A, R> #private::Call<KernovaMarker, A, R> for #private::Key<#id, G> {
            fn call(_: A) -> #private::Result<R> {
                #private::broken()
            }
        }
        impl<G> #private::Kernels<KernovaMarker> for #private::Key<#id, G> {
            const KERNELS: &'static [&'static #private::Kernel] = &[];
            const PLAN: &'static str = "";
        }
    }
}
