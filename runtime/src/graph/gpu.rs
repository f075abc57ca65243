//! Sizes the grid of a stage on a GPU, and says which of its schedules some sizes suit.

use super::schedule::Grid;
use super::{Variant, Walk};
use crate::DeviceInfo;

const GROUP: u64 = 256;
const SUBGROUP: u64 = 32;
/// The side of the squares of a transpose.
const SQUARE: u64 = 32;
/// That of skewed squares, and the shortest side of a tensor that is worth their further lines.
const SKEWED: u64 = 64;
pub(super) const SHORTEST_SKEWED: u64 = 256;
const SECTOR_BYTES: u32 = 32;
/// The windows that a thread takes, the largest of their sizes and steps, and their most elements.
const STACK: u64 = 4;
pub(super) const WINDOW_SIDE: u64 = 16;
pub(super) const WINDOW: u64 = 49;
/// About the threads that keep a large GPU busy.
const BUSY_THREADS: u64 = 1 << 17;

impl Grid {
    pub(super) fn lay_on_gpu(&mut self, gpu: &DeviceInfo, variant: &Variant, [a, b, c, _]: [u64; 4], is_aligned: bool) {
        match variant.walk {
            Walk::Columns { width, in_bands: false } => self.items = self.rows / u64::from(width),
            Walk::Columns { width, in_bands: true } => self.bands(width.into()),
            Walk::Rows { width } => self.teams(gpu, variant, width.into()),
            Walk::Windows => self.items = a * b.div_ceil(STACK) * c,
            Walk::Tiles { tiling, .. } => {
                (self.items, self.tuning.width) = (tiling.count([a, b, c]), if is_aligned { 8 } else { 1 });
            }
            Walk::Squares { .. } => self.items = a * b.div_ceil(SQUARE) * c.div_ceil(SQUARE),
            Walk::Skewed { bytes } => {
                self.tuning.width = (SECTOR_BYTES / bytes).clamp(8, 16).into();
                self.items = a * b.div_ceil(SKEWED) * (c + self.tuning.width - 1).div_ceil(SKEWED);
            }
            Walk::Patches { .. }
            | Walk::Chain { .. }
            | Walk::KeptRows { .. }
            | Walk::ShortRows
            | Walk::Folds
            | Walk::Planes
            | Walk::TapSums
            | Walk::Lines
            | Walk::LineGroups => {}
        }
    }

    /// More threads share each row until the GPU is busy, or each has only a few elements left.
    fn bands(&mut self, width: u64) {
        let accesses = self.rows / width;
        let wanted = (BUSY_THREADS / (accesses * self.tuning.splits)).min(self.tuning.chunk / 4);
        let members = 1 << wanted.clamp(1, most_members(accesses, width)).ilog2();
        self.tuning.width = GROUP / members;
        self.items = accesses.div_ceil(self.tuning.width);
    }
}

/// Windows are unrolled, and compiled for each value of their settings.
pub(super) fn are_small_windows([_, down, _, window]: [u64; 4], mut settings: impl Iterator<Item = u64>) -> bool {
    down >= STACK && window <= WINDOW && settings.all(|setting| (1..=WINDOW_SIDE).contains(&setting))
}

/// A band is at least one cache line wide, unless the rows are fewer.
fn most_members(accesses: u64, width: u64) -> u64 {
    GROUP / accesses.min(if width > 1 { 8 } else { SUBGROUP }).next_power_of_two()
}

/// The parts that a reduction of this length should have. The first three extents are not empty.
pub(super) fn splits(variant: &Variant, [a, b, c]: [u64; 3], len: u64) -> u64 {
    let rows = a.saturating_mul(b);
    let (filling, shortest, longest) = match variant.walk {
        // A check holds back the loads after it, so a thread waits for memory once for each element.
        Walk::Rows { .. } if variant.kernel.has_kept_checks => (1024 / rows, 1 << 9, 1 << 22),
        Walk::Rows { .. } => (1024 / rows, 1 << 14, 1 << 22),
        Walk::Columns { width, in_bands: true } => {
            let accesses = rows / u64::from(width);
            (BUSY_THREADS / accesses / most_members(accesses, width.into()), 1 << 10, 1 << 17)
        }
        // Each thread of a later pass combines all the parts, so there are no more than their length.
        Walk::Columns { .. } if len >= 1024 => (((1 << 16) / rows).min(len.isqrt()), 32, 1 << 15),
        Walk::Tiles { tiling, .. } => return tiling.parts([a, b, c], len),
        _ => return 1,
    };
    filling.min(len / shortest).max(len.div_ceil(longest))
}
