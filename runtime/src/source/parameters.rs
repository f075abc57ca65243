//! The parameter block of a dispatch, and the bindings around it.
//!
//! The block is a list of 8-byte, little-endian slots: a header, each buffer's size, each buffer's
//! address, and the scalars. WGSL reads it as one uniform buffer, and OpenCL as one struct. CUDA and HIP
//! take the header and the sizes as one struct, and each later slot as an argument of its own.

use crate::descriptor::Launch;

const HEADER_SLOTS: usize = 7;

/// Where a kernel finds a buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffer {
    /// On CUDA and HIP the device address of its first byte; elsewhere that byte's offset in the buffer.
    pub address: u64,
    pub bytes: u64,
}

/// Where a launch reports. Positions count 4-byte words of the status buffer. The default does for
/// a kernel that needs no status buffer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Status {
    /// The device address of the buffer; only CUDA and HIP read it.
    pub address: u64,
    /// The launch's own fault record. Its printed lines carry this number too.
    pub fault: u32,
    /// The print log, which launches may share, and its length.
    pub log: u32,
    pub log_words: u32,
}

/// A box of groups that is small enough for one dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dispatch {
    pub first_group: [u32; 3],
    pub groups: [u32; 3],
}

/// Splits a grid into dispatches of at most `limit` groups an axis.
pub(crate) fn dispatches(groups: [u32; 3], limit: [u32; 3]) -> impl Iterator<Item = Dispatch> {
    let starts = move |axis: usize| (0..groups[axis]).step_by(limit[axis] as usize);
    starts(2).flat_map(move |z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z]))).map(move |first| {
        Dispatch { first_group: first, groups: std::array::from_fn(|axis| limit[axis].min(groups[axis] - first[axis])) }
    })
}

/// Appends the block of one dispatch, padded to a multiple of 16 bytes.
pub(crate) fn write(block: &mut Vec<u64>, launch: &Launch<'_>, dispatch: Dispatch, status: Status, buffers: &[Buffer]) {
    let start = block.len();
    let (threads, groups, first) = (launch.threads, launch.groups, dispatch.first_group);
    // The order gives each triple the alignment of a WGSL `vec3<u32>`.
    for (triple, word) in [(threads, status.fault), (groups, status.log), (first, status.log_words)] {
        block.push(u64::from(triple[0]) | u64::from(triple[1]) << 32);
        block.push(u64::from(triple[2]) | u64::from(word) << 32);
    }
    block.push(status.address);
    debug_assert_eq!(block.len() - start, HEADER_SLOTS);
    block.extend(buffers.iter().map(|buffer| buffer.bytes));
    block.extend(buffers.iter().map(|buffer| buffer.address));
    block.extend(launch.scalars);
    block.resize(start + (block.len() - start).next_multiple_of(2), 0);
}

/// The length of a block without its padding.
pub(crate) fn slots(buffers: usize, scalars: usize) -> usize {
    HEADER_SLOTS + 2 * buffers + scalars
}

/// The length of what [`write()`] appends.
#[cfg(feature = "wgpu")]
pub(crate) fn bytes(buffers: usize, scalars: usize) -> usize {
    (8 * slots(buffers, scalars)).next_multiple_of(16)
}

/// The slot of the block at which each argument of a kernel in CUDA C or HIP starts.
#[cfg(any(feature = "cuda-backend", feature = "hip"))]
pub(crate) fn argument_slots(buffers: usize, scalars: usize) -> impl Iterator<Item = usize> {
    std::iter::once(0).chain((HEADER_SLOTS + buffers..).take(buffers + scalars))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dispatches_cover_a_grid_once() {
        let mut hits = [[[0; 7]; 5]; 2];
        for Dispatch { first_group: first, groups } in dispatches([7, 5, 2], [3, 2, 4]) {
            assert!(groups[0] <= 3 && groups[1] <= 2);
            let range = |axis: usize| first[axis] as usize..(first[axis] + groups[axis]) as usize;
            range(2).for_each(|z| range(1).for_each(|y| range(0).for_each(|x| hits[z][y][x] += 1)));
        }
        assert_eq!(hits, [[[1; 7]; 5]; 2]);
    }

    #[test]
    fn the_largest_grid_does_not_overflow() {
        let total: u64 = dispatches([u32::MAX, 1, 1], [65_535; 3]).map(|part| u64::from(part.groups[0])).sum();
        assert_eq!(total, u64::from(u32::MAX));
    }
}
