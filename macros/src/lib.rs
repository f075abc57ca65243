//! The procedural macros of Kernova; depend on kernova instead.

use proc_macro::TokenStream;

/// The compiler behind `kernova::graph!`, which passes its own crate's path first, in braces.
#[doc(hidden)]
#[proc_macro]
pub fn graph(input: TokenStream) -> TokenStream {
    kernova_compiler::expand::graph(input.into()).into()
}

/// The last step of linking.
#[doc(hidden)]
#[proc_macro]
pub fn link(input: TokenStream) -> TokenStream {
    kernova_compiler::expand::linked(input.into()).into()
}

/// The compiler behind `cuda_source!`, `wgsl_source!` and `plan!`.
#[doc(hidden)]
#[proc_macro]
pub fn describe(input: TokenStream) -> TokenStream {
    kernova_compiler::expand::describe(input.into()).into()
}
