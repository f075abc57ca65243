//! Sizes the grid of attention.

use super::Variant;
use super::schedule::{Grid, Tuning};

/// About the groups for single rows that a large GPU holds at once.
const BUSY_GROUPS: u64 = 640;
/// The keys that such a group takes at a time.
const STRETCH: u64 = 64;
/// One group adds up the parts of a row, one after another.
const MAX_PARTS: u64 = 256;
/// A group looks at the values of this many keys in less time than another launch would take.
const FEW_KEYS: u64 = 256;

impl Grid {
    /// Nothing, if there are no rows.
    pub(super) fn of_chain(variant: &Variant, tile: [u32; 2], extents: [u64; 4], is_aligned: bool) -> Option<Grid> {
        let [batches, rows, columns, keys] = extents;
        // A softmax's totals may be needed even where there are no columns.
        let (down, across) = (rows.div_ceil(tile[0].into()), columns.div_ceil(tile[1].into()).max(1));
        let tiles = batches.saturating_mul(down).saturating_mul(across);
        if tiles == 0 {
            return None;
        }
        let (items, splits, chunk) = if variant.partials.is_empty() || keys <= FEW_KEYS {
            (tiles, 1, keys)
        } else if variant.stores_elements {
            // Both launches have a group for each tile. In the first, those that have the same values share the
            // search for one that a mask cannot hide.
            (tiles / down, down, keys.div_ceil(down).next_multiple_of(8).min(keys))
        } else {
            let chunk = keys.div_ceil((BUSY_GROUPS / tiles).clamp(1, MAX_PARTS)).next_multiple_of(STRETCH).min(keys);
            (tiles, keys.div_ceil(chunk), chunk)
        };
        let tuning = Tuning { splits, step: 0, parts: splits, chunk, width: if is_aligned { 8 } else { 1 }, batch: 1 };
        Some(Grid { tuning, rows: items, items, per_group: 1 })
    }
}
