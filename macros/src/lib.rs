//! The procedural macros of Kernova. Depend on `kernova` instead, which re-exports and documents them.
//!
//! [`macro@kernel`] is the `#[kernel]` attribute. The other macros are hidden, since `kernova` wraps them in
//! `graph!`, `plan!` and the source macros. Each only passes its tokens to `kernova-compiler`.

#![warn(missing_docs)]

use proc_macro::TokenStream;

/// Mark every function, struct, enum and type alias that a kernel uses. Constants need no attribute.
///
/// On a module, it makes all the items kernel code, with their methods, operators and traits. Entry points in it
/// are still marked, and an item marked `#[host]` is left alone.
///
/// # Entry points
///
/// A function that returns nothing is an entry point. Its name becomes a launcher, which returns
/// `kernova::Result<()>`. On a GPU the launcher only queues the work.
///
/// | Parameter | The launcher takes |
/// |---|---|
/// | `&[T]` | `&Tensor<T>`, or a view |
/// | `&mut [T]`, `&[Atomic<T>]` | `&mut Tensor<T>`, or a mutable view |
/// | `&NdSlice<T, N>`, `&mut NdSlice<T, N>` | The same, with rank `N` |
/// | A number, or an array, tuple or marked type of numbers | The value itself |
///
/// # Arguments
///
/// | Argument | Meaning |
/// |---|---|
/// | none | One thread for each element of the `&mut NdSlice`s, or else of the `&mut` slices, whose sizes must match |
/// | `threads = [width, height]` | Exactly these threads. It is one number, or an array of two or three. |
/// | `groups = x.len() / cols` | This many whole groups. Shared memory, barriers, and group and subgroup operations need this and `group_size`. |
/// | `group_size = 256` | The threads of a group, as a constant expression. Kernova chooses it if you do not. |
/// | `helper` | The function returns nothing, but is not an entry point. |
/// | `crate = path` | The path of `kernova`, if the dependency is renamed |
///
/// `threads` and `groups` are Rust expressions over the parameters. In them, a slice has its tensor's
/// `len()` and `shape()`.
///
/// # The body
///
/// Loops, `match`, closures, iterators, arrays, enums, generics and `println!` work. Allocation,
/// recursion and `dyn` are compile errors.
///
/// A kernel computes what release-mode Rust computes on a 32-bit target. What would panic, such as a bad
/// index, is an `Error::Fault`. `docs/reference/language.md` in the repository has the details.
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

/// The compiler behind `kernova::include_cuda!`.
#[cfg(feature = "cuda-import")]
#[doc(hidden)]
#[proc_macro]
pub fn include_cuda(input: TokenStream) -> TokenStream {
    kernova_compiler::expand::include_cuda(input.into()).into()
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
