//! The back ends. Each turns a checked kernel into one field of its run-time descriptor.

pub mod cpu;
mod fragments;
pub mod gpu;

use proc_macro2::TokenStream;

/// Where generated Rust will stand.
#[derive(Clone, Debug)]
pub struct Context {
    /// The path of the runtime's `__private` module.
    pub private: TokenStream,
    /// The launcher's type and const parameters, which are in scope for generated expressions.
    /// Their only bounds are `Float` or `Element`, so a nested item can repeat them.
    pub generics: syn::Generics,
}
