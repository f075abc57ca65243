//! The Rust that the macros expand to.

mod descriptor;
mod sources;

pub use descriptor::{Targets, descriptor};
pub use sources::describe;
