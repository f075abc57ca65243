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
mod numbers;
mod tensors;
mod threads;

use devices::devices;
