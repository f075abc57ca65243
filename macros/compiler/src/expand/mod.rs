//! The Rust that the macros expand to.

mod cost;
mod descriptor;
mod entry;
mod file;
mod grid;
mod kernel;
mod launcher;
mod options;
mod sources;

pub(crate) use descriptor::descriptor_where;
pub use descriptor::{Targets, descriptor};
pub use file::{link_file, lower_file};
pub use kernel::kernel;
use proc_macro2::{TokenStream, TokenTree};
pub use sources::describe;

use crate::diagnostics::Failure;
use crate::front::Root;
use crate::link::{self, Kind, Program};

/// Expands `graph!`, whose first token is the runtime crate's path in braces.
pub fn graph(tokens: TokenStream) -> TokenStream {
    let mut tokens = tokens.into_iter();
    let Some(TokenTree::Group(krate)) = tokens.next() else { return TokenStream::new() };
    crate::graph::expand(&krate.stream(), tokens.collect())
}

/// Expands the last step of linking any item.
pub fn linked(tokens: TokenStream) -> TokenStream {
    link::finish(tokens, publish)
}

/// Compiles the root of a program to the impls that publish it.
pub fn publish(program: &Program) -> Result<TokenStream, Failure> {
    let root = Root::new(program);
    match program.item(program.root).kind {
        Kind::Graph => crate::graph::finish(program),
        Kind::Entry => Ok([root.publish()?, entry::publish(program, &root)?].into_iter().collect()),
        Kind::Function | Kind::Struct | Kind::Alias => root.publish(),
        Kind::Broken => Err(Failure::Reported),
    }
}
