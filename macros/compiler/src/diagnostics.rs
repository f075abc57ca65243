//! Compile errors. Each says what is wrong and how to mend it, on the user's own tokens.

use std::fmt::Display;

use proc_macro2::Span;

/// One or more compile errors.
pub type Error = syn::Error;
pub type Result<T> = syn::Result<T>;

/// Fails with `message` at `span`.
pub fn fail<T>(span: Span, message: impl Display) -> Result<T> {
    Err(Error::new(span, message))
}
