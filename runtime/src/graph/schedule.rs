//! Sizes the grid of a stage. The limits here are those that the compiler's schedules are built for.
//!
//! How a reduction is split decides how it rounds, so that depends on sizes alone. The number of CPU
//! threads only changes which group does what.

use super::{Variant, Walk, cpu, gpu};
use crate::DeviceInfo;

/// The most partial totals of one reduction.
pub(super) const MAX_PARTIALS: u64 = 1 << 22;
/// And of a product on a GPU. In `f64`, they fit the least binding of WebGPU.
const MAX_PARTIALS_OF_TILES: u64 = 1 << 24;

/// The first scalars of each kernel of a graph.
#[derive(Clone, Copy)]
pub(super) struct Tuning {
    /// The parts that each reduction is split into.
    pub splits: u64,
    /// The pass that this launch runs, if there are several parts.
    pub step: u64,
    /// The parts that this launch has threads for.
    pub parts: u64,
    /// The length of a part, or the room for a row that is kept.
    pub chunk: u64,
    /// The length of a strip, the threads that share a row or go along a band, the columns of a tile, or
    /// for tensor cores the halves in the widest access that every buffer's address allows.
    pub width: u64,
    /// The items that a group takes, the threads of a group of teams, or the rows of a tile.
    pub batch: u64,
}

pub(super) struct Grid {
    pub tuning: Tuning,
    /// The positions along the kept dimensions.
    pub rows: u64,
    /// The items of one part, and how many make a group. Threads count as groups of one.
    pub items: u64,
    pub per_group: u64,
}

impl Tuning {
    pub const LEN: usize = 6;

    pub fn write(self, scalars: &mut [u64]) {
        scalars[..Self::LEN].copy_from_slice(&[self.splits, self.step, self.parts, self.chunk, self.width, self.batch]);
    }
}

impl Grid {
    /// Nothing, if the stage has no output.
    pub fn new(variant: &Variant, [a, b, c, d]: [u64; 4], gpu: Option<&DeviceInfo>, is_aligned: bool) -> Option<Grid> {
        let (rows, len) = match variant.walk {
            Walk::Tiles { .. }
            | Walk::Squares { .. }
            | Walk::Skewed { .. }
            | Walk::Windows
            | Walk::Planes
            | Walk::Patches { .. } => (a.saturating_mul(b).saturating_mul(c), d),
            Walk::Chain { tile, .. } => return Grid::of_chain(variant, tile, [a, b, c, d], is_aligned),
            Walk::Folds => (a.saturating_mul(b), c),
            _ => (a.saturating_mul(b), c.saturating_mul(d)),
        };
        if rows == 0 {
            return None;
        }
        // A reduction is split if it has too few rows to fill the device, or is so long that one total
        // would lose accuracy.
        let wanted = match gpu {
            _ if variant.partials.is_empty() => 1,
            None => cpu::splits(variant, [a, b, c, d], rows, len),
            Some(_) => gpu::splits(variant, [a, b, c], len),
        };
        let is_tiled = gpu.is_some() && matches!(variant.walk, Walk::Tiles { .. });
        let most = if is_tiled { MAX_PARTIALS_OF_TILES } else { MAX_PARTIALS };
        // A multiple of 16 keeps vectors whole.
        let chunk = len.div_ceil(wanted.clamp(1, (most / rows).max(1))).next_multiple_of(16).min(len);
        let splits = if len == 0 { 1 } else { len.div_ceil(chunk) };
        let tuning = Tuning { splits, step: 0, parts: splits, chunk, width: 1, batch: 1 };
        let mut grid = Grid { tuning, rows, items: rows, per_group: 1 };
        if let Some(gpu) = gpu {
            grid.lay_on_gpu(gpu, variant, [a, b, c, d], is_aligned);
        } else {
            grid.lay_on_cpu(variant, [a, b, c, d], len);
        }
        Some(grid)
    }

    /// The groups, or the threads, of a launch for this many parts.
    pub fn size(&self, parts: u64) -> u64 {
        (self.items * parts).div_ceil(self.per_group)
    }
}
