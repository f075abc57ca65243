//! Seeded generators of kernels, and the checks that they feed. `docs/testing.md` has the commands.

mod random;

pub use random::{Random, seeds};
