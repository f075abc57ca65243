//! One suite for every device, with a module for each topic.

#[path = "../support/devices.rs"]
mod devices;

mod divergence;
mod sanitizer;
mod tensors;

use devices::devices;
