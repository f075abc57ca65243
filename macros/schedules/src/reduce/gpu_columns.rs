//! Column reductions on a GPU.

use crate::{GPU_GROUP, Grid, Problem, Schedule};

const GROUP: u64 = GPU_GROUP as u64;
/// About the threads that keep a large GPU busy.
const BUSY_THREADS: u64 = 1 << 17;

/// A thread takes so many neighbouring rows. A group has the tuning's `width` threads side by side, and the others share
/// the length of each row. The extents are the outer axes of the results, their last axis, and the reduction.
#[derive(Debug)]
pub struct ColumnReduction {
    pub width: u32,
}

impl Schedule for ColumnReduction {
    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let [outer, inner, len, _] = problem.extents;
        if !problem.has_vectors(self.width, inner) {
            return None;
        }
        let (rows, accesses) = (outer * inner, outer * inner / u64::from(self.width));
        // A group reads at least one cache line of each element, unless the rows are fewer.
        let most_per_row = GROUP / accesses.min(if self.width > 1 { 8 } else { 32 }).next_power_of_two();
        let mut grid = match problem.inherited {
            // Inherited splits are shared as the elements of a row that is not split would be.
            Some(splits) => Grid::whole(rows, splits),
            None => Grid::split(problem, [rows, len], BUSY_THREADS / accesses / most_per_row, [1 << 10, 1 << 17]),
        };
        // More threads share each row until the GPU is busy, or each has only a few elements left.
        let wanted = (BUSY_THREADS / (accesses * grid.tuning.splits)).min(grid.tuning.chunk / 4);
        let abreast = GROUP >> wanted.clamp(1, most_per_row).ilog2();
        if let Some(splits) = problem.inherited {
            grid = grid.with_splits(splits);
            grid.tuning.step = 1;
        }
        Some(grid.with_width(abreast).with_items(accesses.div_ceil(abreast)))
    }
}
