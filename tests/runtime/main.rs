//! The runtime as a process sees it: its environment, its output, its heap and its driver.

mod asynchronous;
mod batches;
mod cache;
mod driver;
#[cfg(unix)]
mod guard_pages;
mod heap;
#[cfg(target_os = "linux")]
mod hip;
mod host_memory;
mod kernels;
mod opencl;
mod opening;
mod options;
mod printing;
mod profiler;
mod soak;
mod spans;
mod tuner;
mod unheard;

use test_support::{child, devices, emulator};
