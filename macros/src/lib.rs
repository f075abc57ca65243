//! The procedural macros of Kernova; depend on kernova instead.

use proc_macro::TokenStream;

/// Marks a function, a struct or a type alias for use on devices.
///
/// A function that returns a value stays an ordinary Rust function, and kernels and graphs can call
/// it too. One that returns nothing is an entry point: its name becomes a launcher that takes a
/// `&Tensor<T>` for each `&[T]`, a `&mut Tensor<T>` for each `&mut [T]` or `&[Atomic<T>]`, and
/// returns `kernova::Result<()>`.
///
/// | Argument | Meaning |
/// |---|---|
/// | none | One thread for each element of the `&mut` slices, whose lengths must match. |
/// | `threads = [width, height]` | Exactly these threads run. One number, or two or three. |
/// | `groups = x.len() / cols` | Whole groups run. Shared memory, barriers, and group and subgroup operations need this and `group_size`. |
/// | `group_size = 256` | A constant expression. Chosen for you when absent. |
/// | `helper` | A function that returns nothing, and is not an entry point. |
/// | `crate = path` | The path of `kernova`, if the dependency is renamed. |
///
/// The values of `threads` and `groups` are Rust expressions over the parameters, in which a slice
/// has the tensor's `len()` and `shape()`.
#[proc_macro_attribute]
pub fn kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    kernova_compiler::expand::kernel(arguments.into(), item.into()).into()
}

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
