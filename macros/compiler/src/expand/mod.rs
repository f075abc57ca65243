//! The Rust that the macros expand to.

mod adt;
mod cost;
mod descriptor;
mod entry;
mod file;
mod grid;
mod impls;
#[cfg(feature = "cuda-import")]
mod import;
mod kernel;
mod launcher;
mod module;
mod options;
mod scope;
mod sources;

pub(crate) use descriptor::descriptor_where;
pub use descriptor::{Targets, descriptor};
pub(crate) use entry::lower_instance;
pub use file::{link_file, lower_file};
#[cfg(feature = "cuda-import")]
pub use import::include_cuda;
pub use kernel::kernel;
use proc_macro2::{TokenStream, TokenTree};
pub use sources::describe;

use crate::diagnostics::Failure;
use crate::front::{Cache, Root};
use crate::link::{self, Kind, Program};

/// Expands `graph!`, whose first token is the runtime crate's path in braces.
pub fn graph(tokens: TokenStream) -> TokenStream {
    let mut tokens = tokens.into_iter();
    let Some(TokenTree::Group(krate)) = tokens.next() else { return TokenStream::new() };
    crate::graph::expand(&krate.stream(), tokens.collect())
}

/// Expands the last step of linking any item.
pub fn linked(tokens: TokenStream) -> TokenStream {
    let cache = Cache::default();
    link::finish(tokens, |program| publish_with(program, &cache))
}

/// Compiles the root of a program to the impls that publish it.
pub fn publish(program: &Program) -> Result<TokenStream, Failure> {
    publish_with(program, &Cache::default())
}

fn publish_with(program: &Program, cache: &Cache) -> Result<TokenStream, Failure> {
    let root = Root::new(program, cache);
    match program.item(program.root).kind {
        Kind::Graph => crate::graph::finish(program),
        Kind::Tensors => crate::graph::finish_struct(program),
        Kind::Entry => Ok([root.publish()?, entry::publish(program, &root)?].into_iter().collect()),
        Kind::Function | Kind::Adt | Kind::Alias | Kind::Trait | Kind::Impl | Kind::Associated => root.publish(),
        Kind::Module | Kind::Glam => Ok(TokenStream::new()),
        Kind::Broken => Err(Failure::Reported),
    }
}
