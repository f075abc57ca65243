//! Runs kernels as SPMD on SIMD, on a thread pool.

pub(crate) mod generated;

use super::host::HostBuffer;
use crate::Result;
use crate::descriptor::{Kernel, Launch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Fast,
    Sanitizer,
}

pub(crate) fn group_size(_kernel: &Kernel, _grid: [u32; 3], _mode: Mode) -> [u32; 3] {
    [256, 1, 1]
}

pub(crate) unsafe fn run(kernel: &'static Kernel, _: &Launch, _: &[HostBuffer], _: bool, _: Mode) -> Result<()> {
    Err(crate::launch::invalid(kernel.name, "the CPU runs no kernels".to_owned()))
}
