//! Runs graphs on every device, against plain Rust in `f64`.

#![forbid(unsafe_code)]

#[path = "../support/devices.rs"]
mod devices;

mod api;
mod data;

use devices::devices;
