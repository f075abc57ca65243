//! What every back end that compiles source text at run time needs.

#[cfg(feature = "__interop")]
mod handwritten;
mod programs;
mod reports;
#[cfg(all(feature = "__testing", feature = "wgpu"))]
mod variants;

#[cfg(feature = "__interop")]
pub use handwritten::KernelArgument;
#[cfg(feature = "__interop")]
pub(super) use handwritten::{Passed, lasting, run};
#[cfg(feature = "__interop")]
pub(super) use programs::dump;
pub(super) use programs::{Programs, checked_source};
pub(super) use reports::{Reports, STATUS_BYTES, StatusBuffer};
#[cfg(all(feature = "__testing", feature = "wgpu"))]
pub(crate) use variants::dump_variants;

use crate::device::Limits;

/// The group size of a kernel that leaves it open.
///
/// The size is part of the compiled code, so it depends only on the grid's rank: a kernel is not
/// compiled again for each size. 256 threads fit a CUDA block whatever their use of registers.
pub(super) fn open_group_size(grid: [u32; 3], limits: &Limits) -> [u32; 3] {
    let wanted: [u32; 3] = match grid {
        [_, 1, 1] => [256, 1, 1],
        [_, _, 1] => [32, 8, 1],
        _ => [16, 4, 4],
    };
    let mut room = limits.group_threads;
    std::array::from_fn(|axis| {
        let size = wanted[axis].min(limits.group_size[axis]).min(room).max(1);
        room /= size;
        size
    })
}
