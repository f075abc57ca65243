//! The runtime as a process sees it: its environment, its output, its heap and its driver.

#[path = "../support/devices.rs"]
mod devices;

mod batches;
mod cache;
mod child;
mod driver;
mod emulator;
mod heap;
#[cfg(target_os = "linux")]
mod hip;
mod kernels;
mod opencl;
mod opening;
mod options;
mod printing;
mod profiler;
mod soak;
mod spans;
mod tuner;
mod twins;
mod unheard;
