//! Sizes the grid of a stage. The limits here are those that the compiler's schedules are built for.
//!
//! How a reduction is split decides how it rounds, so that depends on sizes alone. The number of CPU
//! threads only changes which group does what.

use super::{Variant, Walk};
use crate::backend::cpu::workers;

const GPU_GROUP: u64 = 256;
const GPU_TILE: u64 = 64;
/// The longest strip whose totals a CPU group can hold.
const CPU_STRIP: u64 = 1024;
/// The largest tile of a product on the CPU, and the sizes that its sides are multiples of.
const CPU_TILE: [u64; 2] = [240, 256];
const CPU_TILE_UNIT: [u64; 2] = [6, 32];
/// The operations that are worth a group of their own on the CPU.
const CPU_GRAIN: u64 = 1 << 17;
/// The most partial totals of one reduction.
const MAX_PARTIALS: u64 = 1 << 22;

/// The first scalars of each kernel of a graph.
#[derive(Clone, Copy)]
pub(super) struct Tuning {
    /// The parts that each reduction is split into.
    pub splits: u64,
    /// The pass that this launch runs, if there are several parts.
    pub step: u64,
    /// The parts that this launch has threads for.
    pub parts: u64,
    /// The length of a part.
    pub chunk: u64,
    /// The length of a strip, the threads that share a row, or the columns of a tile.
    pub width: u64,
    /// The items that a group takes, or the rows of a tile.
    pub batch: u64,
}

pub(super) struct Grid {
    pub tuning: Tuning,
    /// The positions along the kept dimensions.
    pub rows: u64,
    /// The items of one part, and how many make a group. Threads count as groups of one.
    items: u64,
    per_group: u64,
}

impl Tuning {
    pub fn write(self, scalars: &mut [u64]) {
        scalars[..6].copy_from_slice(&[self.splits, self.step, self.parts, self.chunk, self.width, self.batch]);
    }
}

impl Grid {
    /// Nothing, if the stage has no output.
    pub fn new(variant: &Variant, [a, b, c, d]: [u64; 4], on_cpu: bool) -> Option<Grid> {
        let (rows, len) = match variant.walk {
            Walk::Tiles { .. } => (a.saturating_mul(b).saturating_mul(c), d),
            _ => (a.saturating_mul(b), c.saturating_mul(d)),
        };
        if rows == 0 {
            return None;
        }
        let wanted = if variant.partials.is_empty() { 1 } else { splits(variant.walk, rows, len, on_cpu) };
        // A multiple of 16 keeps vectors whole.
        let chunk = len.div_ceil(wanted.clamp(1, (MAX_PARTIALS / rows).max(1))).next_multiple_of(16).min(len);
        let splits = if len == 0 { 1 } else { len.div_ceil(chunk) };
        let tuning = Tuning { splits, step: 0, parts: splits, chunk, width: 1, batch: 1 };
        let mut grid = Grid { tuning, rows, items: rows, per_group: 1 };
        let work = rows.saturating_mul(len.max(1)).saturating_mul(u64::from(variant.cost) + 3);
        match (variant.walk, on_cpu) {
            (Walk::Columns { .. }, true) => grid.cpu_strips(a, b, work, variant.phases > 0),
            (Walk::Columns { width }, false) => grid.items = rows / u64::from(width),
            (Walk::Rows { .. } | Walk::LineGroups, true) => grid.cpu_batches(work),
            (Walk::Rows { width }, false) => grid.gpu_teams(width.into()),
            (Walk::Tiles { .. }, true) => grid.cpu_tiles(a, [b, c], rows.saturating_mul(len) / 8),
            (Walk::Tiles { .. }, false) => grid.items = a * b.div_ceil(GPU_TILE) * c.div_ceil(GPU_TILE),
            (Walk::Lines, _) | (Walk::LineGroups, false) => {}
        }
        Some(grid)
    }

    /// The groups, or the threads, of a launch for this many parts.
    pub fn size(&self, parts: u64) -> u64 {
        (self.items * parts).div_ceil(self.per_group)
    }

    fn cpu_batches(&mut self, work: u64) {
        self.per_group = (self.items * self.tuning.splits).div_ceil(cpu_groups(work));
        self.tuning.batch = self.per_group;
    }

    fn cpu_strips(&mut self, outer: u64, inner: u64, work: u64, has_totals: bool) {
        let (lines, groups) = (outer * self.tuning.splits, cpu_groups(work));
        let mut strips = if has_totals { inner.div_ceil(CPU_STRIP) } else { 1 };
        if lines < groups {
            // A reduction reads memory best in long strips, so it gets only as many as there are threads.
            let wanted = if has_totals { workers() as u64 } else { groups };
            strips = strips.next_multiple_of(wanted.div_ceil(lines));
        }
        self.tuning.width = inner.div_ceil(strips).next_multiple_of(16).min(inner);
        self.items = outer * inner.div_ceil(self.tuning.width);
        self.cpu_batches(work);
    }

    /// Each tile computes its own blocks of the factors, so tiles are as large as keeps the threads busy.
    fn cpu_tiles(&mut self, batches: u64, sides: [u64; 2], work: u64) {
        let threads = cpu_groups(work).min(workers() as u64);
        let mut counts = [0, 1].map(|side| sides[side].div_ceil(CPU_TILE[side]));
        let size =
            |counts: [u64; 2], side: usize| sides[side].div_ceil(counts[side]).next_multiple_of(CPU_TILE_UNIT[side]);
        loop {
            let tiles = batches * self.tuning.splits * counts[0] * counts[1];
            let longer = usize::from(size(counts, 1) >= size(counts, 0));
            if tiles.is_multiple_of(threads) || tiles >= 6 * threads || size(counts, longer) <= 32 {
                break;
            }
            counts[longer] += 1;
        }
        (self.tuning.batch, self.tuning.width) = (size(counts, 0), size(counts, 1));
        self.items = batches * sides[0].div_ceil(self.tuning.batch) * sides[1].div_ceil(self.tuning.width);
    }

    /// A row gets a whole group once it is long, and a part of a subgroup until then.
    fn gpu_teams(&mut self, width: u64) {
        let accesses = self.tuning.chunk.div_ceil(width);
        let team = if accesses > 128 { GPU_GROUP } else { accesses.div_ceil(2).next_power_of_two().min(32) };
        // Threads are counted in 32 bits.
        let most = (u64::from(u32::MAX) - GPU_GROUP) / (self.items * self.tuning.splits);
        self.tuning.width = if team <= most { team } else { 1 << most.clamp(1, 32).ilog2() };
        self.per_group = GPU_GROUP / self.tuning.width;
        self.tuning.batch = self.per_group;
    }
}

/// Several groups for each thread even out their speeds.
fn cpu_groups(work: u64) -> u64 {
    if work < 2 * CPU_GRAIN { 1 } else { (work / CPU_GRAIN).min(8 * workers() as u64) }
}

/// A reduction is split if it has too few rows to fill the device, or is so long that one total would
/// lose accuracy.
fn splits(walk: Walk, rows: u64, len: u64, on_cpu: bool) -> u64 {
    let (filling, shortest, longest) = match (walk, on_cpu) {
        (Walk::Rows { .. }, true) => (32 / rows, 1 << 15, 1 << 19),
        (Walk::Rows { .. }, false) => (1024 / rows, 1 << 14, 1 << 22),
        (Walk::Columns { .. }, true) => (32 / rows.div_ceil(16), ((1 << 17) / rows).max(512), 1 << 15),
        // Each thread of a later pass combines all the parts, so there are no more than their length.
        (Walk::Columns { .. }, false) if len >= 1024 => (((1 << 16) / rows).min(len.isqrt()), 32, 1 << 15),
        (Walk::Tiles { .. }, true) => (16 / rows.div_ceil(1 << 11), 1 << 12, 1 << 18),
        (Walk::Tiles { .. }, false) => (256 / rows.div_ceil(GPU_TILE * GPU_TILE), 1 << 11, 1 << 14),
        _ => return 1,
    };
    filling.min(len / shortest).max(len.div_ceil(longest))
}
