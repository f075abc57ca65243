//! Row reductions on the CPU.

use super::rows;
use crate::grid::{volume, whole_vectors};
use crate::{Grid, MOST_LANES, Problem, Schedule};

/// The lanes of a vector share each row of a batch. The extents are those of `rows`.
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

/// A group has one tile of `batch` rows and `width` columns. The extents are those of a matmul.
#[derive(Debug)]
pub struct AllPairs;

impl AllPairs {
    pub const DEEPEST: u32 = 4096;
    /// The packed numbers that stay in the first cache.
    const PANEL: u64 = 4096;
}

impl Schedule for AllPairs {
    fn pays(&self, &Problem { extents: [_, rows, columns, _], .. }: &Problem) -> bool {
        rows >= 8 && columns >= 6
    }

    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let [batches, rows, columns, depth] = problem.extents;
        let widest = (Self::PANEL / depth.max(1) / u64::from(MOST_LANES)).max(1) * u64::from(MOST_LANES);
        let width = whole_vectors(columns.div_ceil(columns.div_ceil(widest)));
        let (strips, groups) =
            (batches * columns.div_ceil(width), problem.cpu_groups(problem.work(volume(problem.extents), depth)));
        let height = rows.div_ceil(groups.div_ceil(strips)).next_multiple_of(64).min(rows);
        (depth <= Self::DEEPEST.into()).then(|| Grid::of_tiles(problem.extents, [height, width]))
    }
}
