//! The kernels for weights that are plain floats. Rows are interleaved in panels, and each thread takes one row from
//! each of two panels. The first panels of all pairs are stored before the second ones, which makes two streams.

use kernova::prelude::*;

use super::blocks::PANEL;

/// The rows of two panels.
pub(super) const PAIR: usize = 2 * PANEL;
/// The inputs that a thread takes at once. With their weights, the twelve sums fill the registers of AVX2.
const TILE: usize = 6;

/// Some rows of a matrix.
#[kernel]
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub rows: usize,
    pub cols: usize,
    /// Its place in the whole matrix.
    pub first_row: usize,
    pub all_rows: usize,
}

/// For one input. Each `span` of columns gives a row of `y`.
#[kernel(threads = [PANEL, layout.cols.div_ceil(span), layout.rows.div_ceil(PAIR)])]
pub(super) fn matvec_floats<T: Float>(weights: &[[T; PANEL]], layout: Layout, span: usize, x: &[f32], y: &mut [f32]) {
    let split = global_id_y();
    let mut sums = [0.0; 2];
    for col in split * span..(split * span + span).min(layout.cols) {
        sums = add_products(sums, load_column(weights, layout, col), x[col]);
    }
    store(y, layout, split, sums);
}

#[kernel(threads = [PANEL, count.div_ceil(TILE), layout.rows.div_ceil(PAIR)])]
pub(super) fn matmul_floats<T: Float>(weights: &[[T; PANEL]], layout: Layout, count: usize, x: &[f32], y: &mut [f32]) {
    let first = global_id_y() * TILE;
    let zeros = [0.0; 2];
    let (mut a, mut b, mut c, mut d, mut e, mut f) = (zeros, zeros, zeros, zeros, zeros, zeros);
    for col in 0..layout.cols {
        let column = load_column(weights, layout, col);
        let add = |sums, n: usize| add_products(sums, column, x[(first + n).min(count - 1) * layout.cols + col]);
        (a, b, c, d, e, f) = (add(a, 0), add(b, 1), add(c, 2), add(d, 3), add(e, 4), add(f, 5));
    }
    for (n, sums) in [a, b, c, d, e, f].into_iter().enumerate() {
        if first + n < count {
            store(y, layout, first + n, sums);
        }
    }
}

/// Each thread gives one weight, if its row is among these.
#[kernel(threads = [layout.cols, ids.len()])]
pub(super) fn widen_rows<T: Float>(weights: &[[T; PANEL]], layout: Layout, ids: &[u32], y: &mut [f32]) {
    let (col, id) = (global_id(), ids[global_id_y()] as usize);
    assert!(id < layout.all_rows, "there is no row {id}");
    let own = id.wrapping_sub(layout.first_row);
    if own < layout.rows {
        let at = own / PANEL % 2 * (weights.len() / 2) + own / PAIR * layout.cols + col;
        y[global_id_y() * layout.cols + col] = weights[at][own % PANEL].to_f32();
    }
}

/// The weights of this thread's two rows.
#[kernel]
fn load_column<T: Float>(weights: &[[T; PANEL]], layout: Layout, col: usize) -> [f32; 2] {
    let at = global_id_z() * layout.cols + col;
    [weights[at][global_id()].to_f32(), weights[weights.len() / 2 + at][global_id()].to_f32()]
}

#[kernel]
fn add_products(sums: [f32; 2], column: [f32; 2], x: f32) -> [f32; 2] {
    [column[0].mul_add(x, sums[0]), column[1].mul_add(x, sums[1])]
}

#[kernel(helper)]
fn store(y: &mut [f32], layout: Layout, output: usize, sums: [f32; 2]) {
    for (half, sum) in sums.into_iter().enumerate() {
        let row = global_id_z() * PAIR + half * PANEL + global_id();
        if row < layout.rows {
            y[output * layout.all_rows + layout.first_row + row] = sum;
        }
    }
}
