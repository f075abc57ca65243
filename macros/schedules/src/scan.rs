//! Prefix sums. The first extent counts the lines, and the last is their length.
//!
//! Lines that are too few to fill the device are split. A first launch then adds up each split, and a second scans it.

use crate::{GPU_GROUP, Grid, MOST_LANES, Problem, Schedule};

/// A thread goes along each line, or each split of one.
#[derive(Debug)]
pub struct SerialScan {
    /// The threads that fill the device.
    pub filling: u32,
}

impl Schedule for SerialScan {
    fn grid(&self, problem: &Problem) -> Option<Grid> {
        Some(split(problem, self.filling.into(), 1024))
    }
}

/// On the CPU, a vector goes along each line or split of a batch.
#[derive(Debug)]
pub struct SimdScan;

impl Schedule for SimdScan {
    fn pays(&self, problem: &Problem) -> bool {
        problem.extents[3] >= MOST_LANES.into()
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let [lines, .., len] = problem.extents;
        Some(split(problem, 32, 1 << 15).batched(problem, problem.work(lines, len)))
    }
}

/// On a GPU, a group goes along each line, or each split of one.
#[derive(Debug)]
pub struct GroupScan;

impl Schedule for GroupScan {
    fn pays(&self, problem: &Problem) -> bool {
        problem.extents[3] >= GPU_GROUP.into()
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        Some(split(problem, 8 * u64::from(problem.gpu.multiprocessors), 8 * u64::from(GPU_GROUP)))
    }
}

/// At most `filling` splits in all, none much shorter than `shortest`.
fn split(problem: &Problem, filling: u64, shortest: u64) -> Grid {
    let [lines, .., len] = problem.extents;
    // Splitting reads each line twice, which pays only if it gives work to many more threads.
    let wanted = if filling / lines > 4 { filling / lines } else { 1 };
    // Each split adds up the totals of those before it, which must not be more work than its own elements are.
    Grid::split(problem, [lines, len], wanted.min(len.isqrt()), [shortest, u64::MAX])
}
