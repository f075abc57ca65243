//! Chooses the tiles of a product on a GPU, and the parts of its depth.

use super::Tiling;

/// The multiprocessors of a large GPU. A split decides how sums round, so it may not depend on the device.
const PROCESSORS: u64 = 132;
/// With fewer groups than this, four times as many small tiles are faster.
const FEWEST_LARGE_TILES: u64 = 48;
/// A wide tile has a multiprocessor to itself, which has nothing to multiply during its epilogue.
const SHALLOWEST_WIDE_TILE: u64 = 512;
/// One sum of more terms would lose accuracy.
const DEEPEST_PART: u64 = 1 << 14;

impl Tiling {
    /// The tiles of a product with these batches, rows and columns.
    pub(super) fn count(self, [batches, rows, columns]: [u64; 3]) -> u64 {
        let (height, width) = match self {
            Tiling::Small => (64, 64),
            Tiling::Large | Tiling::Tensor => (128, 128),
            Tiling::Wide => (128, 256),
        };
        batches.saturating_mul(rows.div_ceil(height)).saturating_mul(columns.div_ceil(width))
    }

    pub(super) fn suits(self, [batches, rows, columns, depth]: [u64; 4]) -> bool {
        let sizes = [batches, rows, columns];
        match self {
            Tiling::Small | Tiling::Tensor => true,
            // They must be many, and hang over the edges little more than small ones would.
            Tiling::Large => {
                let (large, small) = (self.count(sizes), Tiling::Small.count(sizes));
                large.saturating_mul(self.parts(sizes, depth)) >= FEWEST_LARGE_TILES && small / 3 >= large
            }
            // One takes 1.7 times as long as a square one.
            Tiling::Wide => {
                let [wide, square] = [self, Tiling::Tensor].map(|tiling| tiling.count(sizes).div_ceil(PROCESSORS));
                depth >= SHALLOWEST_WIDE_TILE && wide.saturating_mul(17) < square.saturating_mul(10)
            }
        }
    }

    /// The parts that the depth should have.
    pub(super) fn parts(self, sizes: [u64; 3], depth: u64) -> u64 {
        let tiles = self.count(sizes).max(1);
        let filling = match self {
            Tiling::Wide => 1,
            Tiling::Tensor => (2 * PROCESSORS / tiles).min(depth / 1024),
            Tiling::Small => (6 * PROCESSORS / tiles).min(depth / 256),
            // These are slow enough that a last round with few groups costs more than adding up parts.
            Tiling::Large => {
                let time = |&parts: &u64| tiles.saturating_mul(parts).div_ceil(PROCESSORS) * (depth / parts + 128);
                (1..=(8 * PROCESSORS / tiles).min(depth / 512)).min_by_key(time).unwrap_or(1)
            }
        };
        filling.max(depth.div_ceil(DEEPEST_PART)).max(1)
    }
}
