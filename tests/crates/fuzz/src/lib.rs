//! Seeded generators of kernels, and the checks that they feed. `docs/internals/testing.md` has the commands.

mod mutate;
mod program;
mod random;

pub use mutate::mutate;
pub use program::{Program, ROW};
pub use random::{Random, seeds};
