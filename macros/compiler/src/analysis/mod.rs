//! Facts about a kernel. Only [`check`] builds a [`Checked`], and back ends take nothing else.

mod divergence;
mod nesting;
pub mod range;
mod size;
mod subgroups;
#[cfg(test)]
mod tests;
mod uniformity;

use proc_macro2::TokenStream;
pub use uniformity::Uniformity;

use crate::diagnostics::Result;
use crate::ir::{self, Kernel};
use crate::passes;

/// A well-formed kernel whose barriers and collectives are reached by whole groups.
#[derive(Clone, Debug)]
pub struct Checked {
    kernel: Kernel,
    uniformity: Uniformity,
    proof: Option<range::Proof>,
    subgroup_multiples: Vec<(ir::SpecConstant, &'static str)>,
}

impl Checked {
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    pub fn uniformity(&self) -> &Uniformity {
        &self.uniformity
    }

    /// A Rust expression of type `fn(&Launch) -> bool` that says whether no hoisted check can fail.
    pub fn proof(&self, private: &TokenStream) -> Option<TokenStream> {
        self.proof.as_ref().map(|proof| proof.emit(private))
    }

    /// The constants that rustc must confirm to be multiples of the threads that hold a fragment, each with its message.
    pub fn subgroup_multiples(&self) -> &[(ir::SpecConstant, &'static str)] {
        &self.subgroup_multiples
    }

    /// What [`Checked::proof`] computes.
    pub fn formula(&self) -> Option<&range::Proof> {
        self.proof.as_ref()
    }
}

pub fn check(mut kernel: Kernel) -> Result<Checked> {
    size::check(&kernel)?;
    nesting::check(&kernel.body.block, 0, kernel.span)?;
    ir::verify(&kernel.body, &[], kernel.span)?;
    let proof = range::settle_checks(&mut kernel);
    let uniformity = uniformity::analyze(&kernel.body).or_else(|_| {
        passes::split_variables(&mut kernel);
        uniformity::analyze(&kernel.body)
    })?;
    let subgroup_multiples = subgroups::check(&kernel).or_else(|_| {
        passes::split_variables(&mut kernel);
        subgroups::check(&kernel)
    })?;
    let uniformity =
        if kernel.body.fragment_ops().is_empty() { uniformity } else { uniformity::analyze(&kernel.body)? };
    Ok(Checked { kernel, uniformity, proof, subgroup_multiples })
}
