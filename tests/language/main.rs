//! Ordinary Rust in kernels, on every device. rustc is the oracle: a `#[kernel]` function stays a
//! Rust function, so the host computes each expected value from the same source.

#![forbid(unsafe_code)]

#[macro_use]
mod agree;

mod bindings;
mod constants;
mod control;
mod conversions;
mod enums;
mod generics;
mod glam;
mod iterators;
mod lookups;
mod methods;
mod nd_slices;
mod panics;
mod programs;
mod references;
mod resumption;
mod structs;
mod traits;

use test_support::devices::devices;
