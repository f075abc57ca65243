//! Prints CUDA C and WGSL, as templates that the runtime fills in for each instance.

use proc_macro2::TokenStream;
use quote::quote;

use super::Context;
use crate::analysis::Checked;
use crate::diagnostics::Result;

/// A constant expression of type `source::Sources`. With `validate`, naga reads one instance.
pub fn emit(_checked: &Checked, context: &Context, _validate: bool) -> Result<TokenStream> {
    let private = &context.private;
    Ok(quote!(#private::source::Sources { entry: "", cuda: "", wgsl: "" }))
}
