//! Flash attention. The extents are the batches, the rows of queries, the columns of values, and the keys.
//!
//! The stages of a gradient must round their scores alike. So a tiled schedule that `is_shared` among stages takes any
//! number of rows.

use crate::grid::count_tiles;
use crate::{Grid, HALF_VECTOR, Problem, Schedule};

/// With fewer rows, a GPU is faster with a group for each than with a tile.
const FEWEST_GPU_ROWS: u64 = 9;
/// A group goes through this many keys in less time than another launch would take.
const FEW_KEYS: u64 = 256;

/// On the CPU, a group has one tile.
#[derive(Debug)]
pub struct PackedFlashAttention {
    pub is_shared: bool,
    pub is_masked: bool,
}

impl PackedFlashAttention {
    /// Fewer rows follow a causal mask more closely, but pack the keys more often.
    pub fn tile(&self) -> [u32; 2] {
        [if self.is_masked { 64 } else { 128 }, 516]
    }
}

impl Schedule for PackedFlashAttention {
    /// Fewer rows would leave most lanes empty.
    fn pays(&self, problem: &Problem) -> bool {
        self.is_shared || problem.extents[1] >= 5
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        Some(tiled(problem, self.tile()))
    }
}

/// On the CPU, a group has one row.
#[derive(Debug)]
pub struct SimdDecoding;

impl SimdDecoding {
    pub const TILE: [u32; 2] = [1, 512];
}

impl Schedule for SimdDecoding {
    fn grid(&self, problem: &Problem) -> Option<Grid> {
        Some(tiled(problem, Self::TILE))
    }
}

/// A GPU's group has one tile, in ordinary arithmetic.
#[derive(Debug)]
pub struct FlashAttention {
    pub is_shared: bool,
}

impl FlashAttention {
    pub const TILE: [u32; 2] = [64, 128];
}

impl Schedule for FlashAttention {
    fn pays(&self, problem: &Problem) -> bool {
        self.is_shared || problem.extents[1] >= FEWEST_GPU_ROWS
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        Some(with_prescan(problem, Self::TILE))
    }
}

/// The same, with the scores from cooperative matrices.
#[derive(Debug)]
pub struct CooperativeFlashAttention {
    pub is_shared: bool,
}

impl Schedule for CooperativeFlashAttention {
    fn pays(&self, problem: &Problem) -> bool {
        FlashAttention { is_shared: self.is_shared }.pays(problem)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        Some(with_prescan(problem, FlashAttention::TILE))
    }
}

/// The same on tensor cores, where the tile depends on the width of a head.
#[derive(Debug)]
pub struct MmaFlashAttention {
    pub is_shared: bool,
    pub tile: [u32; 2],
}

impl Schedule for MmaFlashAttention {
    fn pays(&self, problem: &Problem) -> bool {
        self.is_shared || problem.extents[1] >= FEWEST_GPU_ROWS
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        Some(with_prescan(problem, self.tile))
    }
}

/// A GPU's group has one row and one split of its keys (split-KV).
#[derive(Debug)]
pub struct FlashDecoding;

impl FlashDecoding {
    pub const TILE: [u32; 2] = [1, 128];
    /// The keys that a group takes at a time.
    pub const KEYS: u32 = 64;
    /// One group adds up the splits of a row, and has a weight for each in shared memory.
    pub const MAX_SPLITS: u32 = 256;
    /// About the groups that a large GPU holds at once.
    const BUSY_GROUPS: u64 = 640;
}

impl Schedule for FlashDecoding {
    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let (tiles, keys) = (tiled(problem, Self::TILE).items, problem.extents[3]);
        let splits = if keys <= FEW_KEYS { 1 } else { (Self::BUSY_GROUPS / tiles).clamp(1, Self::MAX_SPLITS.into()) };
        Some(Grid::in_chunks(tiles, keys, keys.div_ceil(splits).next_multiple_of(Self::KEYS.into()).min(keys)))
    }
}

fn tiled(problem: &Problem, tile: [u32; 2]) -> Grid {
    let [batches, rows, columns, keys] = problem.extents;
    // A softmax's maximum and sum may be needed even where there are no columns.
    Grid::whole(count_tiles([batches, rows, columns.max(1), keys], tile), keys).with_width(problem.aligned_halves())
}

/// Under a mask there are two launches, each with a group for each tile. In the first, the groups that have the same
/// values share the search for one that the mask cannot hide.
fn with_prescan(problem: &Problem, tile: [u32; 2]) -> Grid {
    let (grid, [_, rows, _, keys]) = (tiled(problem, tile), problem.extents);
    if problem.variant.partials.is_empty() || keys <= FEW_KEYS {
        return grid;
    }
    let down = rows.div_ceil(tile[0].into());
    let share = keys.div_ceil(down).next_multiple_of(HALF_VECTOR.into()).min(keys);
    Grid::whole(grid.items / down, share).with_splits(down).with_width(problem.aligned_halves())
}
