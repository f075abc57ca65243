//! Sizes the grid of a stage on the CPU, where a group is one vector that does a long stretch of work.

use super::schedule::Grid;
use super::{Variant, Walk};
use crate::backend::cpu::workers;

/// The longest strip whose totals a CPU group can hold. One pass reads memory best in such.
const LONG_STRIP: u64 = 4096;
/// The longest that is folded, or read more than once.
const CPU_STRIP: u64 = 1024;
/// The longest line of which several are folded into one strip.
const SHORT_LINE: u64 = 64;
/// The operations of an element that cost less than reading it by itself.
const LIGHT_COST: u32 = 6;
/// The rows that a light pass takes at a time.
const FEW_ROWS: u64 = 4;
/// The largest tile of a product on the CPU, and the sizes that its sides are multiples of.
const CPU_TILE: [u64; 2] = [516, 256];
const CPU_TILE_UNIT: [u64; 2] = [6, 32];
/// The side of the squares in which the CPU transposes.
const CPU_SQUARE: u64 = 64;
/// The lines of windows that are reduced together, and the most elements of a window that is spread.
const CPU_STACK: u64 = 4;
const CPU_WINDOW: u64 = 256;
/// The operations that are worth a group of their own on the CPU.
const CPU_GRAIN: u64 = 1 << 17;

impl Grid {
    /// Takes the extents, and the length of the reduction.
    pub(super) fn lay_on_cpu(&mut self, variant: &Variant, [a, b, c, d]: [u64; 4], len: u64) {
        let work = self.rows.saturating_mul(len.max(1)).saturating_mul(u64::from(variant.cost) + 3);
        match variant.walk {
            Walk::Columns { .. } => self.cpu_strips(variant, [a, b], work),
            Walk::Rows { .. } | Walk::LineGroups => {
                self.cpu_batches(work);
                if has_one_pass(variant) && self.tuning.splits == 1 {
                    // A row that is taken by itself rounds otherwise, so only the last few may be.
                    self.per_group = self.per_group.next_multiple_of(FEW_ROWS).min(self.items);
                    self.tuning.batch = self.per_group;
                }
            }
            Walk::ShortRows => {
                self.items = a;
                self.per_group = a.div_ceil(cpu_groups(work)).next_multiple_of(16).min(a);
                self.tuning.batch = self.per_group;
            }
            Walk::Folds => self.cpu_folds([a, b, c, d], work.saturating_mul(d), variant.phases > 0),
            Walk::Tiles { .. } => self.cpu_tiles(a, [b, c], self.rows.saturating_mul(len) / 8),
            Walk::Planes => {
                self.items = a * b.div_ceil(CPU_STACK);
                self.cpu_batches(work);
            }
            Walk::TapSums => {
                self.items = a;
                self.cpu_batches(work);
            }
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

    fn cpu_strips(&mut self, variant: &Variant, [outer, inner]: [u64; 2], work: u64) {
        let (has_totals, longest) = (variant.phases > 0, if has_one_pass(variant) { LONG_STRIP } else { CPU_STRIP });
        let (lines, groups) = (outer * self.tuning.splits, cpu_groups(work));
        let mut strips = if has_totals { inner.div_ceil(longest) } else { 1 };
        if lines < groups {
            // A reduction reads memory best in long strips, so it gets only as many as there are threads.
            let wanted = if has_totals { workers() as u64 } else { groups };
            strips = strips.next_multiple_of(wanted.div_ceil(lines));
        }
        self.tuning.width = inner.div_ceil(strips).next_multiple_of(16).min(inner);
        self.items = outer * inner.div_ceil(self.tuning.width);
        self.cpu_batches(work);
    }

    fn cpu_folds(&mut self, [batches, middle, lines, tail]: [u64; 4], work: u64, has_totals: bool) {
        let (groups, most) = (cpu_groups(work), CPU_STRIP / tail);
        let mut strips = middle.div_ceil(if most >= 16 { most / 16 * 16 } else { most });
        // A line that is folded must stay whole.
        let is_folded = middle * tail <= SHORT_LINE;
        if has_totals && !is_folded && batches * self.tuning.splits < groups {
            strips = strips.next_multiple_of((workers() as u64).div_ceil(batches * self.tuning.splits));
        }
        let width = middle.div_ceil(strips).next_multiple_of(16).min(most).min(middle);
        self.tuning.width = if is_folded { middle } else { width };
        self.items = batches * middle.div_ceil(self.tuning.width);
        if !has_totals {
            // Each part makes its tables again, so there are only as many as the threads need.
            let parts = groups.min(2 * workers() as u64).div_ceil(self.items);
            self.tuning.chunk = lines.div_ceil(parts).next_multiple_of(16).min(lines);
            self.tuning.splits = lines.div_ceil(self.tuning.chunk);
        }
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

/// Whether the rows are so short that reading them a number at a time costs less than sharing each among the lanes.
pub(super) fn has_short_rows(variant: &Variant, [rows, columns, len, _]: [u64; 4]) -> bool {
    let is_short = match columns {
        // The usual walk takes several light rows at a time, so it soon catches up.
        1 if has_one_pass(variant) && variant.cost <= LIGHT_COST => len <= 20,
        1 => true,
        _ => columns <= 8 && columns * (len.min(96) + 3) <= 96,
    };
    is_short && rows >= 8
}

/// Whether there is enough work to pay for tables. The variant's bounds say how short the last axis must be.
pub(super) fn is_worth_folding(variant: &Variant, [_, middle, lines, tail]: [u64; 4]) -> bool {
    // Making a table costs about as much as four lines do.
    let is_narrow = if variant.extents[3].is_empty() { lines >= 256 } else { tail <= 4 * lines + 4 };
    is_narrow && middle.saturating_mul(lines).saturating_mul(tail) >= CPU_STRIP
}

fn has_one_pass(variant: &Variant) -> bool {
    variant.phases == 1 && !variant.stores_elements
}

/// Whether the results fill a stack and some lanes, and their windows fit.
pub(super) fn are_planes([_, lines, columns, window]: [u64; 4]) -> bool {
    lines >= CPU_STACK && columns >= 3 && (1..=CPU_WINDOW).contains(&window)
}

/// One thread takes a whole channel, so a single image is better shared by its taps.
pub(super) fn has_channels_to_share([channels, _, planes, windows]: [u64; 4]) -> bool {
    channels >= 3 && planes > 0 && windows > 0
}

/// Several groups for each thread even out their speeds.
fn cpu_groups(work: u64) -> u64 {
    if work < 2 * CPU_GRAIN { 1 } else { (work / CPU_GRAIN).min(8 * workers() as u64) }
}

/// The parts that a reduction of this length should have.
pub(super) fn splits(variant: &Variant, [outer, middle, _, tail]: [u64; 4], rows: u64, len: u64) -> u64 {
    let (filling, shortest, longest) = match variant.walk {
        Walk::Rows { .. } => (32 / rows, 1 << 15, 1 << 19),
        // The second row of a product finds a part of the other factor still in the cache.
        Walk::Columns { .. } if outer == 2 && middle >= CPU_STRIP && has_one_pass(variant) => {
            (256, ((1 << 18) / middle).max(64), 1 << 15)
        }
        Walk::Columns { .. } => (32 / rows.div_ceil(16), ((1 << 17) / rows).max(512), 1 << 15),
        // A fold has at least sixteen totals for each row, and each later pass combines the parts of all.
        Walk::Folds if middle * tail <= SHORT_LINE => (8 * middle / rows, (1 << 17) / (middle * tail), 1 << 19),
        Walk::Folds => (32 / rows.saturating_mul(tail).div_ceil(16), 512, 1 << 15),
        Walk::Tiles { .. } => (16 / rows.div_ceil(1 << 11), 1 << 12, 1 << 18),
        _ => return 1,
    };
    filling.min(len / shortest).max(len.div_ceil(longest))
}
