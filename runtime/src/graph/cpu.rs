//! Sizes the grid of a stage on the CPU, where a group is one vector that does a long stretch of work.

use super::schedule::Grid;
use super::{Variant, Walk};
use crate::backend::cpu::workers;

/// The longest strip whose totals a CPU group can hold.
const CPU_STRIP: u64 = 1024;
/// The largest tile of a product on the CPU, and the sizes that its sides are multiples of.
const CPU_TILE: [u64; 2] = [516, 256];
const CPU_TILE_UNIT: [u64; 2] = [6, 32];
/// The side of the squares in which the CPU transposes.
const CPU_SQUARE: u64 = 64;
/// The operations that are worth a group of their own on the CPU.
const CPU_GRAIN: u64 = 1 << 17;

impl Grid {
    /// Takes the first three extents, and the length of the reduction.
    pub(super) fn lay_on_cpu(&mut self, variant: &Variant, [a, b, c]: [u64; 3], len: u64) {
        let work = self.rows.saturating_mul(len.max(1)).saturating_mul(u64::from(variant.cost) + 3);
        match variant.walk {
            Walk::Columns { .. } => self.cpu_strips(a, b, work, variant.phases > 0),
            Walk::Rows { .. } | Walk::LineGroups => self.cpu_batches(work),
            Walk::Tiles { .. } => self.cpu_tiles(a, [b, c], self.rows.saturating_mul(len) / 8),
            Walk::Squares { .. } => {
                self.items = a * b.div_ceil(CPU_SQUARE) * c.div_ceil(CPU_SQUARE);
                self.cpu_batches(work);
            }
            Walk::Chain { .. } | Walk::Lines | Walk::KeptRows { .. } | Walk::Windows => {}
            Walk::Patches { .. } | Walk::Skewed { .. } => {}
        }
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
}

/// Several groups for each thread even out their speeds.
fn cpu_groups(work: u64) -> u64 {
    if work < 2 * CPU_GRAIN { 1 } else { (work / CPU_GRAIN).min(8 * workers() as u64) }
}

/// The parts that a reduction of this length should have.
pub(super) fn splits(walk: Walk, rows: u64, len: u64) -> u64 {
    let (filling, shortest, longest) = match walk {
        Walk::Rows { .. } => (32 / rows, 1 << 15, 1 << 19),
        Walk::Columns { .. } => (32 / rows.div_ceil(16), ((1 << 17) / rows).max(512), 1 << 15),
        Walk::Tiles { .. } => (16 / rows.div_ceil(1 << 11), 1 << 12, 1 << 18),
        _ => return 1,
    };
    filling.min(len / shortest).max(len.div_ceil(longest))
}
