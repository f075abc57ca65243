//! Lets a macro see the items that its own item names.
//!
//! Each marked item also defines a hidden `macro_rules!` *carrier* under its own name. Macros have
//! their own namespace, so whatever imports the item imports its carrier. [`start`] invokes the
//! carriers of all that an item names, one after another; each appends its records, and the last
//! calls [`finish`], which then has the whole program and defines the item's own carrier.
//!
//! Values that only rustc knows travel as trait impls on the runtime's `Key<ID, Generics>`, which
//! any crate can name, whatever the privacy of the item.

mod bounds;
mod identity;
mod keys;
mod record;

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{LazyLock, Mutex, PoisonError};

pub use bounds::{bound_paths, bounds, trait_paths};
pub use identity::mention;
pub use keys::{const_argument, generic_arguments};
use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
pub(crate) use record::records;
use syn::{Generics, Ident, Path, Visibility};

use crate::diagnostics::{Failure, Result, fail};

/// Each carrier costs one level of rustc's default recursion limit of 128.
const MAX_WANTED: usize = 100;

/// Names a marked item in every crate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ItemId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Function,
    Entry,
    Struct,
    Alias,
    Graph,
    /// It did not compile, and has said why.
    Broken,
}

/// A marked item, as its carrier holds it.
#[derive(Clone, Debug)]
pub struct Item {
    pub id: ItemId,
    pub kind: Kind,
    pub name: Ident,
    /// With any `where` clause.
    pub generics: Generics,
    /// For a launcher, a letter for each parameter: `r` for a tensor, `w` for a `&mut` tensor, `f` for
    /// an `impl Into<f64>` and `v` for any other.
    pub params: String,
    pub source: TokenStream,
    /// The item behind each path that was given to [`start`].
    pub links: Vec<ItemId>,
}

/// An item with all that it reaches.
#[derive(Clone, Debug)]
pub struct Program {
    /// The path of the runtime crate.
    pub krate: TokenStream,
    pub root: ItemId,
    visibility: Visibility,
    wanted: Vec<Path>,
    items: BTreeMap<ItemId, Item>,
}

impl Item {
    /// A new item, with an id of its own and no links yet.
    pub fn new(kind: Kind, name: Ident, generics: Generics, params: String, source: TokenStream) -> Self {
        Item { id: fresh_id(&name), kind, name, generics, params, source, links: Vec::new() }
    }

    /// It is an `unsafe fn`.
    pub fn is_unsafe(&self) -> bool {
        self.source.clone().into_iter().any(|token| is_word(&token, "unsafe"))
    }
}

/// The token is this word, perhaps in the invisible group of a `macro_rules!` fragment.
fn is_word(token: &TokenTree, word: &str) -> bool {
    match token {
        TokenTree::Ident(ident) => ident == word,
        TokenTree::Group(group) if group.delimiter() == Delimiter::None => {
            group.stream().into_iter().any(|token| is_word(&token, word))
        }
        _ => false,
    }
}

fn fresh_id(name: &Ident) -> ItemId {
    // Namesakes in one crate are told apart by their order: two expansions of a macro agree in all else.
    static SEEN: LazyLock<Mutex<HashMap<u64, u64>>> = LazyLock::new(Mutex::default);
    let mut hasher = DefaultHasher::new();
    for variable in ["CARGO_CRATE_NAME", "CARGO_PKG_NAME", "CARGO_PKG_VERSION", "CARGO_BIN_NAME"] {
        std::env::var_os(variable).hash(&mut hasher);
    }
    name.to_string().hash(&mut hasher);
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    let count = seen.entry(hasher.finish()).or_default();
    *count += 1;
    count.hash(&mut hasher);
    ItemId(hasher.finish())
}

impl Program {
    /// A program whose items are linked already.
    pub fn new(krate: TokenStream, root: ItemId, items: impl IntoIterator<Item = Item>) -> Self {
        let items = items.into_iter().map(|item| (item.id, item)).collect();
        Program { krate, root, visibility: Visibility::Inherited, wanted: Vec::new(), items }
    }

    pub fn item(&self, id: ItemId) -> &Item {
        &self.items[&id]
    }

    /// The path by which the root names an item.
    pub fn path_of(&self, id: ItemId) -> Option<&Path> {
        let position = self.item(self.root).links.iter().position(|&link| link == id)?;
        self.wanted.get(position)
    }

    /// The path of the runtime's `__private` module.
    pub fn private(&self) -> TokenStream {
        let krate = &self.krate;
        quote!(#krate::__private)
    }
}

/// Starts linking `item`, which names the `wanted` paths (without generic arguments). The result
/// stands beside the item.
pub fn start(krate: &TokenStream, visibility: &Visibility, item: &Item, wanted: &[Path]) -> Result<TokenStream> {
    if let Some(path) = wanted.get(MAX_WANTED) {
        let message =
            format!("one item can name at most {MAX_WANTED} `#[kernel]` items; move some calls to a function");
        return fail(last_span(path), message);
    }
    if let Some(path) = wanted.iter().find(|path| path.is_ident(&item.name)) {
        return fail(last_span(path), format!("`{}` uses itself, and kernels cannot recurse; use a loop", item.name));
    }
    let header = record::header(krate, visibility, item, wanted);
    let Some((first, rest)) = wanted.split_first() else {
        return Ok(quote!(#krate::__private::link! { #header }));
    };
    let mut tokens = quote!(#first! { #({ #rest })* { #krate::__private::link } #header });
    // rustc says only "cannot find macro" when a carrier is missing. A launcher's call says more.
    if !matches!(item.kind, Kind::Entry | Kind::Graph) {
        let key = keys::key(&quote!(#krate::__private), item.id, TokenStream::new());
        let span = if rest.is_empty() { last_span(first) } else { item.name.span() };
        let linked = respan(quote!(#krate::__private::linked::<#key, _>()), span);
        tokens.extend(quote!(const _: () = #linked;));
    }
    Ok(tokens)
}

/// Stands in for [`start`] when `item` has failed already, so that its users get no further errors.
pub fn abandon(krate: &TokenStream, visibility: &Visibility, item: &Item) -> TokenStream {
    let item = Item { kind: Kind::Broken, source: TokenStream::new(), ..item.clone() };
    let header = record::header(krate, visibility, &item, &[]);
    quote!(#krate::__private::link! { #header })
}

/// The last step. `compile` gives the impls that publish the root item; `KernovaMarker` is in scope.
pub fn finish(
    tokens: TokenStream,
    compile: impl FnOnce(&Program) -> std::result::Result<TokenStream, Failure>,
) -> TokenStream {
    let mut program = match record::program(tokens) {
        Ok(program) => program,
        Err(error) => return error.into_compile_error(),
    };
    let broken = program.items.values().any(|item| item.kind == Kind::Broken);
    let impls = if broken { Err(Failure::Reported) } else { compile(&program) };
    let impls = impls.unwrap_or_else(|failure| {
        let stub = stub(&program, failure);
        let root = Item { kind: Kind::Broken, source: TokenStream::new(), ..program.item(program.root).clone() };
        program.items = BTreeMap::from([(root.id, Item { links: Vec::new(), ..root })]);
        stub
    });
    let (identity, carrier) = (identity::publish(&program), carrier(&program));
    quote! {
        #[allow(warnings, unused, unused_qualifications, missing_docs, missing_debug_implementations)]
        #[allow(unnameable_types, unreachable_pub)]
        #[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        const _: () = {
            pub struct KernovaMarker;
            #identity
            #impls
        };
        #carrier
    }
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

fn carrier(program: &Program) -> TokenStream {
    let Program { visibility, .. } = program;
    let root = program.item(program.root);
    let (name, hashed) = (&root.name, format_ident!("__kernova_{:016x}", root.id.0));
    let others = program.items.values().filter(|item| item.id != root.id);
    let records = [root].into_iter().chain(others).map(record::write);
    let export = matches!(visibility, Visibility::Public(_)).then(|| quote!(#[macro_export]));
    quote! {
        #[doc(hidden)]
        #[allow(unused_macros, non_local_definitions, clippy::crate_in_macro_def)]
        #export
        macro_rules! #hashed {
            ({ $($next:tt)* } $($state:tt)*) => { $($next)*! { $($state)* [#(#records)*] } };
        }
        #[doc(hidden)]
        #[allow(unused_imports, unreachable_pub, clippy::single_component_path_imports)]
        #visibility use #hashed as #name;
    }
}

fn last_span(path: &Path) -> Span {
    path.segments.last().map_or_else(Span::call_site, |segment| segment.ident.span())
}

/// Moves tokens to `span`, so that rustc's errors about them point there. They must name no local.
pub fn respan(tokens: impl ToTokens, span: Span) -> TokenStream {
    let respan_tree = |mut tree: TokenTree| {
        if let TokenTree::Group(group) = &tree {
            tree = proc_macro2::Group::new(group.delimiter(), respan(group.stream(), span)).into();
        }
        if !matches!(&tree, TokenTree::Ident(word) if word == "$crate") {
            tree.set_span(span);
        }
        tree
    };
    tokens.into_token_stream().into_iter().map(respan_tree).collect()
}
