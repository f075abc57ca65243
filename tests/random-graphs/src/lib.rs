//! Seeded random graphs, and a naive evaluator for them that shares nothing with the compiler.

pub mod evaluate;
pub mod program;
pub mod source;
