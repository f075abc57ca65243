//! Lets a macro see the items that its own item names.
//!
//! Each marked item also defines a hidden `macro_rules!` *carrier* under its own name. Macros have
//! their own namespace, so whatever imports the item imports its carrier. [`Batch::start`] invokes the
//! carriers of all that an item names, one after another; each appends its records, and the last
//! calls [`finish`], which then has the whole program and defines the item's own carrier.
//!
//! Invoking a carrier that does not exist is an error. So a path that need not be marked, such as a bound or the owner
//! of a constant, stays unlinked until the front end finds that it needs it. Linking then starts again.
//!
//! Values that only rustc knows travel as trait impls on the runtime's `Key<ID, Generics>`, which
//! any crate can name, whatever the privacy of the item.

mod batch;
mod bounds;
mod identity;
mod keys;
mod record;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::{LazyLock, Mutex, PoisonError};

pub use batch::{Batch, Root, finish, finish_batch};
pub use bounds::{bound_paths, bounds, trait_paths};
pub use identity::mention;
pub use keys::{const_argument, generic_arguments};
use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
pub(crate) use record::carried;
use syn::{Generics, Ident, Path};

/// Names a marked item in every crate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ItemId(pub u64);

impl ItemId {
    /// A link whose carrier has not been asked for, and one whose carrier is about to be.
    pub const UNLINKED: ItemId = ItemId(0);
    pub const PENDING: ItemId = ItemId(1);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Function,
    Entry,
    /// A struct or an enum.
    Adt,
    Alias,
    /// These two have no functions or constants in their source. Each of those is an item of its own.
    Trait,
    Impl,
    /// Its source is its trait or impl, with nothing else inside.
    Associated,
    Module,
    /// A type or a function of glam, which the front end knows by its name.
    Glam,
    Graph,
    /// A struct of a `graph!` block.
    Tensors,
    /// It did not compile, and has said why.
    Broken,
}

/// The `params` of a member of an impl that is left to the host. It has no source of its own.
pub const HOST: &str = "host";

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
    /// The item behind each path that it names.
    pub links: Vec<ItemId>,
    /// What comes with it unnamed: its module, a module's impls, and the functions and constants of an impl or a trait.
    pub members: Vec<ItemId>,
}

/// An item with all that it reaches.
#[derive(Clone, Debug)]
pub struct Program {
    /// The path of the runtime crate.
    pub krate: TokenStream,
    pub root: ItemId,
    wanted: Vec<Path>,
    items: Rc<BTreeMap<ItemId, Item>>,
}

impl Item {
    /// A new item, with an id of its own and no links yet.
    pub fn new(kind: Kind, name: Ident, generics: Generics, params: String, source: TokenStream) -> Self {
        Item { id: fresh_id(&name), kind, name, generics, params, source, links: Vec::new(), members: Vec::new() }
    }

    /// Makes it an item that has failed already, so that its users get no further errors.
    pub fn abandon(&mut self) {
        (self.kind, self.source, self.links, self.members) = (Kind::Broken, TokenStream::new(), Vec::new(), Vec::new());
    }

    /// It is an `unsafe fn`.
    pub fn is_unsafe(&self) -> bool {
        // The source of an associated function has its impl around it.
        let function = match self.source.clone().into_iter().last() {
            Some(TokenTree::Group(braces)) if self.kind == Kind::Associated => braces.stream(),
            _ => self.source.clone(),
        };
        function.into_iter().any(|token| is_word(&token, "unsafe"))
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
        let items = Rc::new(items.into_iter().map(|item| (item.id, item)).collect());
        Program { krate, root, wanted: Vec::new(), items }
    }

    pub fn item(&self, id: ItemId) -> &Item {
        &self.items[&id]
    }

    /// Those of the root's whole batch too.
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.items.values()
    }

    /// An item, and all that it leads to.
    pub fn reach(&self, id: ItemId) -> BTreeSet<ItemId> {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![id]);
        while let Some(id) = pending.pop() {
            if let Some(item) = self.items.get(&id).filter(|_| reached.insert(id)) {
                pending.extend(item.links.iter().chain(&item.members));
            }
        }
        reached
    }

    /// The path of the runtime's `__private` module.
    pub fn private(&self) -> TokenStream {
        let krate = &self.krate;
        quote!(#krate::__private)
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
