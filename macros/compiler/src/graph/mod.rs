//! Checks, differentiates, fuses and schedules `graph!` functions.

use proc_macro2::TokenStream;

use crate::diagnostics::Failure;
use crate::link::Program;

/// The first step for a `graph!` block: launchers, and the start of linking.
pub fn expand(_krate: &TokenStream, _functions: TokenStream) -> TokenStream {
    TokenStream::new()
}

/// The last step for one graph: the impls that publish it.
pub fn finish(_program: &Program) -> Result<TokenStream, Failure> {
    Ok(TokenStream::new())
}
