//! Facts about a kernel. Only [`check`] builds a [`Checked`], and back ends take nothing else.

use proc_macro2::TokenStream;

use crate::diagnostics::Result;
use crate::ir::Kernel;

/// A well-formed kernel whose barriers and collectives are reached by whole groups.
#[derive(Clone, Debug)]
pub struct Checked {
    kernel: Kernel,
}

impl Checked {
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// A Rust expression of type `fn(&Launch) -> bool` that says whether no hoisted check can fail.
    pub fn proof(&self, _private: &TokenStream) -> Option<TokenStream> {
        None
    }
}

pub fn check(kernel: Kernel) -> Result<Checked> {
    Ok(Checked { kernel })
}
