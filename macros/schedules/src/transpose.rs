//! Tiled transposes. The extents are the batches, the inputs' last axis, the output's last axis, and one.

use crate::grid::{count_tiles, volume};
use crate::{Grid, Problem, Schedule};

fn has_sides_of(problem: &Problem, shortest: u64) -> bool {
    problem.extents[1..3].iter().all(|&len| len >= shortest)
}

/// On the CPU, a group takes a batch of tiles, and turns them in registers. A tile has `width` of the inputs' last axis.
#[derive(Debug)]
pub struct SimdTranspose;

impl SimdTranspose {
    pub const SIDE: u32 = 64;
    /// If the output's last axis is shorter than this, the tiles are thin, and have this width.
    pub const THIN: u32 = 8;
    pub const THIN_WIDTH: u32 = 256;
}

impl Schedule for SimdTranspose {
    fn pays(&self, problem: &Problem) -> bool {
        has_sides_of(problem, 8) || problem.extents[1] >= 32 && problem.extents[2] > 1
    }

    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let width = if problem.extents[2] < Self::THIN.into() { Self::THIN_WIDTH } else { Self::SIDE };
        let tiles = count_tiles(problem.extents, [width, Self::SIDE]);
        Some(Grid::whole(tiles, 1).with_width(width.into()).batched(problem, problem.work(volume(problem.extents), 1)))
    }
}

/// On a GPU, a group passes one tile through shared memory. A thread takes `width` elements at a time.
#[derive(Debug)]
pub struct TiledTranspose {
    pub width: u32,
}

impl TiledTranspose {
    pub const SIDE: u32 = 32;
}

impl Schedule for TiledTranspose {
    fn pays(&self, problem: &Problem) -> bool {
        has_sides_of(problem, 8)
    }

    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let has_vectors = problem.extents[1..3].iter().all(|&len| problem.has_vectors(self.width, len));
        has_vectors.then(|| Grid::whole(count_tiles(problem.extents, [Self::SIDE; 2]), 1))
    }
}

/// The same in single numbers, with each store starting on a sector of the output. A sector has `width` numbers.
#[derive(Debug)]
pub struct AlignedTranspose;

impl AlignedTranspose {
    pub const SIDE: u32 = 64;
    /// The fewest and the most numbers that count as a sector.
    pub const SECTORS: [u32; 2] = [8, 16];
    const SECTOR_BYTES: u32 = 32;
}

impl Schedule for AlignedTranspose {
    /// Each tile loads a sector's worth of further lines.
    fn pays(&self, problem: &Problem) -> bool {
        has_sides_of(problem, 256)
    }

    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    fn grid(&self, &Problem { variant, extents: [batches, rows, columns, _], .. }: &Problem) -> Option<Grid> {
        let sector = u64::from((Self::SECTOR_BYTES / variant.output_bytes).clamp(Self::SECTORS[0], Self::SECTORS[1]));
        Some(Grid::whole(count_tiles([batches, rows, columns + sector - 1, 1], [Self::SIDE; 2]), 1).with_width(sector))
    }
}
