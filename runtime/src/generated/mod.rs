//! What the expansions of `#[kernel]` call, beside the launch itself.

pub(crate) mod adt;
pub(crate) mod arguments;
pub(crate) mod attributes;
pub(crate) mod constant;
pub(crate) mod keys;
pub(crate) mod names;
pub(crate) mod shown;
