//! Emits Rust that runs a kernel as SPMD on SIMD.

use proc_macro2::TokenStream;
use quote::quote;

use super::Context;
use crate::analysis::Checked;

/// A constant expression of type `cpu::Entry`.
pub fn emit(_checked: &Checked, context: &Context) -> TokenStream {
    let private = &context.private;
    quote!(#private::cpu::Entry {})
}
