//! The compiler behind Kernova's macros. It is an ordinary library so that tests can call it, and
//! it promises no stable interface: depend on `kernova` instead.
//!
//! A macro's tokens pass through these modules:
//!
//! 1. [`expand`] has the entry of each macro, and [`link`] gathers the source of the items that it names.
//! 2. [`front`] lowers a `#[kernel]` function to the [`ir`]. [`graph`] lowers a `graph!` function to several
//!    such kernels. Both get their arithmetic from [`scalar`] and [`intrinsics`].
//! 3. [`compile`] simplifies a kernel with [`passes`], and checks it with [`analysis`].
//! 4. [`back`] prints it for GPUs and for the CPU.
//!
//! `docs/internals/architecture.md` in the repository explains each step.

#![allow(rustdoc::private_intra_doc_links, reason = "only people who work on it read these pages")]

pub mod analysis;
pub mod back;
pub mod diagnostics;
pub mod expand;
pub mod front;
pub mod graph;
pub mod intrinsics;
pub mod ir;
pub mod link;
pub mod passes;
pub mod scalar;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;

use analysis::Checked;
use diagnostics::Result;

/// Optimises and checks a kernel, so that any back end can print it.
pub fn compile(mut kernel: ir::Kernel) -> Result<Checked> {
    ir::verify(&kernel.body, &[], kernel.span)?;
    passes::simplify(&mut kernel);
    analysis::check(kernel)
}
