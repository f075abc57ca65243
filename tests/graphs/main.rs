//! Runs graphs on every device, against plain Rust in `f64`.

#![deny(unsafe_code)]

mod api;
mod attention;
mod attention_masks;
mod attention_scores;
mod branch_gradients;
mod calls;
mod cpu_blocks;
mod data;
mod fusion;
mod gather_gradients;
mod gradients;
mod indexing;
mod matmul;
mod matmul_tiles;
mod memory_bound;
mod pairs;
mod products;
mod reductions;
mod rows;
mod scalars;
mod schedules;
mod short_axes;
mod small_elements;
mod stencils;
mod types;
mod updates;

use test_support::devices::{self, devices};
use test_support::{child, emulator};
