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

/// The float functions of the runtime's CPU vectors.
#[doc(hidden)]
#[proc_macro]
pub fn math_functions(_: TokenStream) -> TokenStream {
    kernova_compiler::back::cpu::math_functions().into()
}

/// Marks the runtime's CPU vector code for inlining in optimised builds.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn inline_in_release(_: TokenStream, item: TokenStream) -> TokenStream {
    kernova_compiler::back::cpu::inline_in_release(item.into()).into()
}
