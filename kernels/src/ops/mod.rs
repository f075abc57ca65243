//! Arithmetic, reductions, matmul, layout, sorting, scans and random numbers.
//!
//! A `dim` may be negative, and then counts from the last axis.

mod arithmetic;
mod layout;
mod product;
mod random;
mod reduce;
mod scan;
mod sort;
mod unary;

pub use arithmetic::{add, div, mul, sub};
pub use layout::{broadcast_to, cast, cat, copy, fill, full, split, transpose};
pub use product::{bmm, matmul};
pub use random::{Generator, rand, randn, threefry};
pub use reduce::{argmax, argmax_dim, max, max_dim, max_dims, mean, mean_dim, mean_dims, sum, sum_dim, sum_dims};
pub use scan::{compact, exclusive_scan};
pub use sort::{sort, sort_by_key, topk};
pub use unary::{add_scalar, exp, log, mul_scalar, powf, sqrt};
