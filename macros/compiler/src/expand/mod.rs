//! The Rust that `#[kernel]` expands to.

mod descriptor;

pub use descriptor::{Targets, descriptor};
