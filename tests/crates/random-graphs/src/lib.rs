//! Seeded random graphs, and a naive evaluator for them that shares nothing with the compiler.

pub mod cases;
pub mod evaluate;
mod number;
pub mod program;
pub mod source;
