//! Tiled matmuls, and the split of their depth (split-K). The extents are the batches, rows, columns and depth.
//!
//! On a GPU the tuning's `width` is the halves in the widest access that the buffers allow.

use crate::grid::{count_tiles, volume, whole_vectors};
use crate::{Grid, MOST_LANES, Problem, Schedule};

/// The multiprocessors of a large GPU. A split decides how sums round, so it may not depend on the device.
const PROCESSORS: u64 = 132;
/// One sum of more terms would lose accuracy.
const DEEPEST_SPLIT: u64 = 1 << 14;
/// The same for the CPU, which sums in blocks.
const DEEPEST_ON_CPU: u64 = 1 << 18;
/// The most partial sums on a GPU. In `f64`, they fit the least binding of WebGPU.
const MAX_GPU_PARTIALS: u64 = 1 << 24;

/// The tiles of a GPU's group.
pub const SHORT_TILE: [u32; 2] = [16, 256];
pub const SMALL_TILE: [u32; 2] = [64, 64];
pub const FRAGMENT_TILE: [u32; 2] = [64, 128];
pub const LARGE_TILE: [u32; 2] = [128, 128];
pub const WIDE_TILE: [u32; 2] = [128, 256];

/// The sides for which the stage has a reduction to fall back on, which is faster if they are only a few long.
#[derive(Clone, Copy, Debug)]
pub struct Fallback {
    pub rows: bool,
    pub columns: bool,
}

impl Fallback {
    fn is_slower(self, &Problem { extents: [_, rows, columns, _], .. }: &Problem, few: u64) -> bool {
        !(self.rows && rows <= few || self.columns && columns <= few)
    }
}

/// On the CPU, a group has one tile of `batch` rows and `width` columns.
#[derive(Debug)]
pub struct PackedMatmul(pub Fallback);

impl PackedMatmul {
    /// The largest tile.
    pub const TILE: [u32; 2] = [516, 256];
    /// The rows and the vectors of the microkernel. AVX-512 has registers for twice as many, but that gains only about 3%.
    pub const MICRO_ROWS: u32 = 6;
    pub const MICRO_VECTORS: u32 = 2;
}

impl Schedule for PackedMatmul {
    fn pays(&self, problem: &Problem) -> bool {
        self.0.is_slower(problem, 2)
    }

    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    /// Each tile packs its own blocks of the factors, so tiles are as large as keeps the threads busy.
    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let ([batches, rows, columns, depth], results) = (problem.extents, volume(problem.extents));
        let mut grid =
            Grid::split(problem, [results, depth], 16 / results.div_ceil(1 << 11), [1 << 12, DEEPEST_ON_CPU]);
        let threads = problem.cpu_groups(results.saturating_mul(depth) / 8).min(problem.cpu_threads());
        let (sides, units) = ([rows, columns], [Self::MICRO_ROWS, Self::MICRO_VECTORS * MOST_LANES].map(u64::from));
        let mut counts = [0, 1].map(|side| sides[side].div_ceil(Self::TILE[side].into()));
        let size = |counts: [u64; 2], side: usize| sides[side].div_ceil(counts[side]).next_multiple_of(units[side]);
        loop {
            let tiles = batches * grid.tuning.splits * counts[0] * counts[1];
            let longer = usize::from(size(counts, 1) >= size(counts, 0));
            if tiles.is_multiple_of(threads) || tiles >= 6 * threads || size(counts, longer) <= 32 {
                break;
            }
            counts[longer] += 1;
        }
        (grid.tuning.batch, grid.tuning.width) = (size(counts, 0), size(counts, 1));
        Some(grid.with_items(batches * rows.div_ceil(grid.tuning.batch) * columns.div_ceil(grid.tuning.width)))
    }
}

/// On the CPU, for a factor that each row picks from a few. The extents are the rows, columns, depth and choices, and a
/// group has one tile of `batch` rows and `width` columns.
#[derive(Debug)]
pub struct GroupedMatmul;

impl GroupedMatmul {
    /// The most rows of a tile.
    pub const ROWS: u32 = 4096;
}

impl Schedule for GroupedMatmul {
    /// Each choice is packed, which takes as long as a few rows do by themselves.
    fn pays(&self, &Problem { extents: [rows, columns, _, choices], .. }: &Problem) -> bool {
        rows.min(Self::ROWS.into()) >= 4 * choices && columns >= 8
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let [rows, columns, depth, _] = problem.extents;
        let threads = problem.cpu_groups(problem.work(rows * columns, depth) / 32).min(problem.cpu_threads());
        let strips = columns.div_ceil(PackedMatmul::TILE[1].into()).next_multiple_of(threads);
        let shape = [rows.div_ceil(rows.div_ceil(Self::ROWS.into())), whole_vectors(columns.div_ceil(strips))];
        (1..=DEEPEST_ON_CPU).contains(&depth).then(|| Grid::of_tiles([1, rows, columns, 1], shape))
    }
}

/// A [`SMALL_TILE`] in a GPU's ordinary arithmetic.
#[derive(Debug)]
pub struct SmallTileMatmul(pub Fallback);

impl Schedule for SmallTileMatmul {
    fn pays(&self, problem: &Problem) -> bool {
        self.0.is_slower(problem, 8)
    }

    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        Some(split_k(problem, SMALL_TILE, |tiles, depth| (6 * PROCESSORS / tiles).min(depth / 256)))
    }
}

/// The same, for a [`SHORT_TILE`].
#[derive(Debug)]
pub struct ShortTileMatmul(pub Fallback);

impl Schedule for ShortTileMatmul {
    /// Both have as many sums, so it pays where it needs fewer tiles.
    fn pays(&self, problem: &Problem) -> bool {
        self.0.is_slower(problem, 8)
            && problem.extents[1] < SMALL_TILE[0].into()
            && count_tiles(problem.extents, SHORT_TILE) < count_tiles(problem.extents, SMALL_TILE)
    }

    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        Some(split_k(problem, SHORT_TILE, |tiles, depth| (4 * PROCESSORS / tiles).min(depth / 128)))
    }
}

/// The same, for a [`LARGE_TILE`].
#[derive(Debug)]
pub struct LargeTileMatmul(pub Fallback);

impl LargeTileMatmul {
    /// With fewer groups than this, four times as many small tiles are faster.
    const FEWEST_GROUPS: u64 = 48;

    /// These tiles are slow enough that a last round with few groups costs more than adding up splits.
    fn filling(tiles: u64, depth: u64) -> u64 {
        let time = |&splits: &u64| tiles.saturating_mul(splits).div_ceil(PROCESSORS) * (depth / splits + 128);
        (1..=(8 * PROCESSORS / tiles).min(depth / 512)).min_by_key(time).unwrap_or(1)
    }
}

impl Schedule for LargeTileMatmul {
    /// They must be many, and hang over the edges little more than small ones would.
    fn pays(&self, problem: &Problem) -> bool {
        let [large, small] = [LARGE_TILE, SMALL_TILE].map(|tile| count_tiles(problem.extents, tile));
        let groups = || large.saturating_mul(splits(large.max(1), problem.extents[3], Self::filling));
        self.0.is_slower(problem, 8) && small / 3 >= large && groups() >= Self::FEWEST_GROUPS
    }

    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        Some(split_k(problem, LARGE_TILE, Self::filling))
    }
}

/// A [`FRAGMENT_TILE`] of cooperative matrices.
#[derive(Debug)]
pub struct CooperativeMatmul(pub Fallback);

impl Schedule for CooperativeMatmul {
    fn pays(&self, problem: &Problem) -> bool {
        self.0.is_slower(problem, 8)
    }

    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        Some(split_k(problem, FRAGMENT_TILE, |tiles, depth| (4 * PROCESSORS / tiles).min(depth / 256)))
    }
}

/// A [`LARGE_TILE`] on tensor cores, with `mma.sync`.
#[derive(Debug)]
pub struct MmaMatmul(pub Fallback);

impl Schedule for MmaMatmul {
    fn pays(&self, problem: &Problem) -> bool {
        self.0.is_slower(problem, 2)
    }

    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        // Few rows have few partial sums, and wait for memory unless each multiprocessor has two groups.
        let filling: Filling = match problem.extents[1] {
            ..=64 => |tiles, depth| (2 * PROCESSORS / tiles).min(depth / 256),
            _ => |tiles, depth| (2 * PROCESSORS / tiles).min(depth / 1024),
        };
        Some(split_k(problem, LARGE_TILE, filling))
    }
}

/// The same with `wgmma`.
#[derive(Debug)]
pub struct WgmmaMatmul(pub Fallback);

impl Schedule for WgmmaMatmul {
    fn pays(&self, problem: &Problem) -> bool {
        MmaMatmul(self.0).pays(problem)
    }

    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        MmaMatmul(self.0).grid(problem)
    }
}

/// A [`WIDE_TILE`] with `wgmma`.
#[derive(Debug)]
pub struct WideWgmmaMatmul(pub Fallback);

impl Schedule for WideWgmmaMatmul {
    /// A wide tile takes 1.7 times as long as a square one. It has a multiprocessor to itself, which has nothing to
    /// multiply during its epilogue, so it must be deep.
    fn pays(&self, problem: &Problem) -> bool {
        let [wide, square] =
            [WIDE_TILE, LARGE_TILE].map(|tile| count_tiles(problem.extents, tile).div_ceil(PROCESSORS));
        self.0.is_slower(problem, 2) && problem.extents[3] >= 512 && wide.saturating_mul(17) < square.saturating_mul(10)
    }

    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        Some(split_k(problem, WIDE_TILE, |_, _| 1))
    }
}

/// Gives the splits that fill a GPU, for so many tiles of this depth.
type Filling = fn(u64, u64) -> u64;

fn splits(tiles: u64, depth: u64, filling: Filling) -> u64 {
    filling(tiles, depth).max(depth.div_ceil(DEEPEST_SPLIT)).max(1)
}

/// A GPU's group for each split of each tile.
fn split_k(problem: &Problem, tile: [u32; 2], filling: Filling) -> Grid {
    let (tiles, results, depth) = (count_tiles(problem.extents, tile), volume(problem.extents), problem.extents[3]);
    let grid = Grid::split_within(problem, [results, depth], splits(tiles, depth, filling), MAX_GPU_PARTIALS);
    grid.with_items(tiles).with_width(problem.aligned_halves())
}
