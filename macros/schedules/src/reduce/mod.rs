//! Reductions in which several threads, or several lanes, work on one row. A *row* is the elements that reduce to one result.

mod cpu;
mod gpu_columns;
mod gpu_rows;

pub use cpu::{AllPairs, LanePerRow, VectorPerRow};
pub use gpu_columns::ColumnReduction;
pub use gpu_rows::{FusedColumnSums, LoopedRows, PersistentRows};

use crate::Problem;

/// The count and the length of rows whose extents are the rows, one, the outer axes of the reduction, and its last axis.
fn rows(&Problem { extents: [rows, _, outer, inner], .. }: &Problem) -> [u64; 2] {
    [rows, outer.saturating_mul(inner)]
}
