//! What the Rust that the CPU back end emits refers to.

/// A kernel compiled for the CPU.
pub struct Entry {}
