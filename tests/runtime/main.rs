//! The runtime as a process sees it: its environment, its output, its heap and its driver.

#[path = "../support/devices.rs"]
mod devices;

mod cache;
mod child;
#[cfg(feature = "cuda")]
mod driver;
mod heap;
mod opening;
mod options;
mod printing;
