//! Runs graphs on every device, against plain Rust in `f64`.

#![deny(unsafe_code)]

mod api;
mod attention;
mod attention_masks;
mod attention_scores;
mod blocks;
mod calls;
mod data;
mod fusion;
mod gather_gradients;
mod gradients;
mod indexing;
mod narrow;
mod products;
mod reductions;
mod rows;
mod scalars;
mod tiles;
mod types;
mod updates;
mod walks;
mod windows;

use test_support::devices::{self, devices};
use test_support::{child, emulator};
