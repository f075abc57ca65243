//! One suite for every device, with a module for each topic.

mod arguments;
mod atomics;
mod divergence;
mod dots;
mod edges;
mod elements;
mod exits;
mod faults;
mod fragments;
mod grids;
mod group_faults;
mod groups;
#[cfg(feature = "hardware")]
#[path = "../../benches/hardware/mod.rs"]
mod hardware;
mod limits;
mod numbers;
#[cfg(feature = "wgpu")]
mod platforms;
mod pool;
mod records;
mod sanitizer;
mod shared;
mod spelling;
mod subgroups;
mod sums;
mod tensors;
mod threads;
mod transfers;
mod vectors;
mod views;

use test_support::devices::{self, devices};
