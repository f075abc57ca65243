//! Runs graphs on every device, against plain Rust in `f64`.

#![deny(unsafe_code)]

#[path = "../runtime/child.rs"]
#[allow(dead_code, reason = "the runtime's tests use the rest")]
mod child;
#[path = "../support/devices.rs"]
mod devices;
#[path = "../runtime/emulator.rs"]
#[allow(dead_code, unsafe_code, reason = "the runtime's tests use the rest")]
mod emulator;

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

use devices::devices;
