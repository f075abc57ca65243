//! Row reductions on the CPU.

use super::rows;
use crate::grid::whole_vectors;
use crate::{Grid, Problem, Schedule};

/// The lanes of a vector share each row of a batch. The extents are those of [`rows`].
#[derive(Debug)]
pub struct VectorPerRow {
    /// A row may be the few taps of a window, for which a later schedule is better.
    pub may_be_window: bool,
}

impl VectorPerRow {
    /// The rows that a light pass takes at a time.
    pub const INTERLEAVED: u32 = 4;
}

impl Schedule for VectorPerRow {
    fn pays(&self, problem: &Problem) -> bool {
        !self.may_be_window || problem.extents[3] >= 8
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let [rows, len] = rows(problem);
        let grid = Grid::split(problem, [rows, len], 32 / rows, [1 << 15, 1 << 19]);
        let grid = grid.batched(problem, problem.work(rows, len));
        if problem.variant.has_one_pass() && grid.tuning.splits == 1 {
            // A row that is taken by itself rounds otherwise, so only the last few may be.
            return Some(grid.with_batch(grid.per_group.next_multiple_of(Self::INTERLEAVED.into()).min(rows)));
        }
        Some(grid)
    }
}

/// Each lane has a short row to itself. The extents are the rows that the lanes go along, the columns of a matmul, the
/// reduction, and one.
#[derive(Debug)]
pub struct LanePerRow;

impl LanePerRow {
    /// The operations of an element that cost less than reading it by itself.
    const LIGHT_COST: u32 = 6;
}

impl Schedule for LanePerRow {
    /// The rows must be so short that reading them a number at a time costs less than sharing each among the lanes.
    fn pays(&self, &Problem { variant, extents: [rows, columns, len, _], .. }: &Problem) -> bool {
        let is_short = match columns {
            // `VectorPerRow` takes several light rows at a time, so it soon catches up.
            1 if variant.has_one_pass() && variant.cost <= Self::LIGHT_COST => len <= 20,
            1 => true,
            _ => columns <= 8 && columns * (len.min(96) + 3) <= 96,
        };
        is_short && rows >= 8
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let [rows, columns, len, _] = problem.extents;
        let groups = problem.cpu_groups(problem.work(rows * columns, len));
        Some(Grid::whole(rows, len).with_batch(whole_vectors(rows.div_ceil(groups)).min(rows)))
    }
}
