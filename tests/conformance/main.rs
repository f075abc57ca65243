//! One suite for every device, with a module for each topic.

#[path = "../support/devices.rs"]
mod devices;

mod tensors;

use devices::devices;
