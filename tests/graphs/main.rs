//! Runs graphs on every device, against plain Rust in `f64`.

#![forbid(unsafe_code)]

#[path = "../runtime/child.rs"]
#[allow(dead_code, reason = "the runtime's tests use the rest")]
mod child;
#[path = "../support/devices.rs"]
mod devices;

mod api;
mod attention;
mod attention_masks;
mod blocks;
mod calls;
mod data;
mod fusion;
mod gradients;
mod indexing;
mod narrow;
mod products;
mod reductions;
mod rows;
mod tiles;
mod types;
mod updates;
mod walks;
mod windows;

use devices::devices;
