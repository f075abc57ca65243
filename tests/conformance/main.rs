//! One suite for every device, with a module for each topic.

#[path = "../support/devices.rs"]
mod devices;

mod arguments;
mod divergence;
mod faults;
mod grids;
mod limits;
mod pool;
mod sanitizer;
mod tensors;
mod threads;

use devices::devices;
