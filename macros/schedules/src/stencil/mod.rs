//! Stencils: reductions over a small window, as in pooling, depthwise convolution and image filters.
//!
//! Unless a schedule says otherwise, the extents are the outer axes of the results, their last two, and the window.

mod halo;

pub use halo::{HaloFilterGradient, HaloStencil, Number, WindowAxis, Windows};

use crate::grid::{count_tiles, volume};
use crate::{Grid, Problem, Schedule};

/// The results that a thread reduces together, one below the other.
pub const STACK: u32 = 4;
/// The most taps of a window on the CPU, and on a GPU, where windows are unrolled.
pub const MAX_CPU_TAPS: u32 = 256;
pub const MAX_GPU_TAPS: u32 = 49;
/// The largest side, stride or dilation on a GPU, which compiles a kernel for each value.
pub const MAX_SIDE: u32 = 16;

/// On the CPU, a group takes a batch of stacks of lines, and pads what they read in scratch memory.
#[derive(Debug)]
pub struct PaddedStencil;

impl Schedule for PaddedStencil {
    /// The lanes go along a line.
    fn pays(&self, problem: &Problem) -> bool {
        problem.extents[2] >= 3
    }

    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let [planes, lines, _, taps] = problem.extents;
        let (stacks, work) = (planes * lines.div_ceil(STACK.into()), problem.work(volume(problem.extents), taps));
        let fits = lines >= STACK.into() && (1..=MAX_CPU_TAPS.into()).contains(&taps);
        fits.then(|| Grid::whole(stacks, taps).batched(problem, work))
    }
}

/// On the CPU, sums over windows that keep the taps. The extents are the channels, the taps, the planes of a channel,
/// and the windows of a plane.
#[derive(Debug)]
pub struct PaddedFilterGradient;

impl Schedule for PaddedFilterGradient {
    /// One thread takes a whole channel, so a single image is better shared by its taps.
    fn pays(&self, problem: &Problem) -> bool {
        problem.extents[0] >= 3
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let [channels, taps, planes, windows] = problem.extents;
        let len = planes.saturating_mul(windows);
        (len > 0).then(|| Grid::whole(channels, len).batched(problem, problem.work(channels * taps, len)))
    }
}

/// On a GPU, a thread takes one stack, and loads single numbers.
#[derive(Debug)]
pub struct UnrolledStencil;

impl Schedule for UnrolledStencil {
    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let [_, lines, _, taps] = problem.extents;
        let fits = lines >= STACK.into() && can_unroll(problem, taps) && problem.specialized().all(|number| number > 0);
        fits.then(|| Grid::whole(count_tiles(problem.extents, [STACK, 1]), taps))
    }
}

/// A GPU reads the edge of a tensor in place of its padding, so each must have one.
fn can_unroll(problem: &Problem, taps: u64) -> bool {
    let is_small = taps <= MAX_GPU_TAPS.into() && problem.specialized().all(|number| number <= MAX_SIDE.into());
    is_small && !problem.has_empty_buffer
}
