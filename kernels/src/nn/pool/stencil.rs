//! Pooling with a window that slides over planes, as graphs that compile to stencils.

use kernova::prelude::*;
use kernova::{Result, View};

use super::Pool;
use crate::nn::window::{Axis, windows};

pub(super) fn max<T: Float>(pool: &Pool, x: View<T>) -> Result<Tensor<T>> {
    let [_, [oh, h, sy, py, dy], [ow, w, sx, px, dx]] = pool.axes.map(|axis| axis.numbers());
    greatest(&x.reshape(pool.volumes()[0])?, oh, ow, h, w, sy, sx, py, px, dy, dx)
}

pub(super) fn max_backward<T: Float>(pool: &Pool, grad: View<T>, x: View<T>) -> Result<Tensor<T>> {
    let [_, [_, h, sy, py, dy], [_, w, sx, px, dx]] = pool.axes.map(|axis| axis.numbers());
    let (grad, x) = (grad.reshape(pool.volumes()[1])?, x.reshape(pool.volumes()[0])?);
    match are_large_tiles(pool) {
        true => tiled_greatest_backward(&grad, &x, h, w, py, px),
        false => greatest_backward(&grad, &x, h, w, sy, sx, py, px, dy, dx),
    }
}

pub(super) fn mean<T: Float>(pool: &Pool, x: View<T>) -> Result<Tensor<T>> {
    let [_, [oh, h, sy, py, _], [ow, w, sx, px, _]] = pool.axes.map(|axis| axis.numbers());
    average(
        &x.reshape(pool.volumes()[0])?,
        oh,
        ow,
        h,
        w,
        sy,
        sx,
        py,
        px,
        pool.counts_padding,
        pool.divisor.unwrap_or(0),
    )
}

pub(super) fn mean_backward<T: Float>(pool: &Pool, grad: View<T>, x: View<T>) -> Result<Tensor<T>> {
    let [_, [_, h, sy, py, _], [_, w, sx, px, _]] = pool.axes.map(|axis| axis.numbers());
    let (grad, x) = (grad.reshape(pool.volumes()[1])?, x.reshape(pool.volumes()[0])?);
    let (counts_padding, divisor) = (pool.counts_padding, pool.divisor.unwrap_or(0));
    match are_large_tiles(pool) {
        true => tiled_average_backward(&grad, &x, h, w, py, px, counts_padding, divisor),
        false => average_backward(&grad, &x, h, w, sy, sx, py, px, counts_padding, divisor),
    }
}

/// Whether large windows lie side by side, as in global pooling. Unless a graph sees that the stride is the size, each
/// element of its gradient tries every place in a window.
fn are_large_tiles(&Pool { axes: [_, down, across], .. }: &Pool) -> bool {
    let tiles = |axis: Axis| (axis.stride, axis.dilation) == (axis.size, 1);
    tiles(down) && tiles(across) && down.size.saturating_mul(across.size) > 16
}

/// How many elements of a window that starts at `start` of a padded axis count towards its average.
#[kernel]
fn counted(start: u32, size: u32, padding: u32, len: u32, counts_padding: bool) -> u32 {
    let (first, end) = if counts_padding { (0, len + 2 * padding) } else { (padding, padding + len) };
    (start + size).min(end) - start.max(first)
}

// The numbers are the output's size, and the window's size, stride, padding and dilation, each along y and x.
graph! {
    fn greatest<T: Float>(
        x: T[.., H, W], oh: u32, ow: u32, h: u32, w: u32, sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[.., OH, OW] {
        let patches: T[.., OH, OW, KH, KW] = windows(x, f32::NEG_INFINITY, oh, ow, h, w, sy, sx, py, px, dy, dx);
        patches.amax(KH, KW)
    }

    /// The same values as `greatest`, whose gradient would be shared among equal elements.
    #[launcher(none)]
    pub(super) fn first_greatest<T: Float>(
        x: T[.., H, W], oh: u32, ow: u32, h: u32, w: u32, sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[.., OH, OW] {
        let patches: T[.., OH, OW, KH, KW] = windows(x, f32::NEG_INFINITY, oh, ow, h, w, sy, sx, py, px, dy, dx);
        // Padding ties with a window of `-inf`, and must not win.
        let is_inside = OH.index() * sy + KH.index() * dy >= py && OW.index() * sx + KW.index() * dx >= px;
        let is_greatest = patches == patches.amax(KH, KW);
        let position = KH.index() * w + KW.index();
        // The least rank is that of the last NaN, or else of the first greatest number.
        let rank = if is_greatest & is_inside { position as i32 } else { i32::MAX };
        let chosen = (if patches.is_nan() { -(position as i32) } else { rank }).amin(KH, KW).unsigned_abs();
        (if position == chosen { patches } else { 0.0 }).sum(KH, KW)
    }

    fn greatest_backward<T: Float>(
        grad: T[.., OH, OW], x: T[.., H, W], h: u32, w: u32, sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[.., H, W] {
        let y: T[.., OH, OW] = first_greatest(x, OH.len(), OW.len(), h, w, sy, sx, py, px, dy, dx);
        (y * grad).sum().grad(x)
    }

    fn tiled_greatest_backward<T: Float>(
        grad: T[.., OH, OW], x: T[.., H, W], h: u32, w: u32, py: u32, px: u32,
    ) -> T[.., H, W] {
        greatest_backward(grad, x, h, w, h, w, py, px, 1, 1)
    }

    /// A `divisor` of zero stands for the count.
    pub(super) fn average<T: Float>(
        x: T[.., H, W], oh: u32, ow: u32, h: u32, w: u32, sy: u32, sx: u32, py: u32, px: u32,
        counts_padding: bool, divisor: i32,
    ) -> T[.., OH, OW] {
        let patches: T[.., OH, OW, KH, KW] = windows(x, 0.0, oh, ow, h, w, sy, sx, py, px, 1, 1);
        let rows = counted(OH.index() * sy, h, py, H.len(), counts_padding);
        let count = rows * counted(OW.index() * sx, w, px, W.len(), counts_padding);
        patches.sum(KH, KW) / (if divisor == 0 { count as i32 } else { divisor }) as f32
    }

    fn average_backward<T: Float>(
        grad: T[.., OH, OW], x: T[.., H, W], h: u32, w: u32, sy: u32, sx: u32, py: u32, px: u32,
        counts_padding: bool, divisor: i32,
    ) -> T[.., H, W] {
        let y: T[.., OH, OW] = average(x, OH.len(), OW.len(), h, w, sy, sx, py, px, counts_padding, divisor);
        (y * grad).sum().grad(x)
    }

    fn tiled_average_backward<T: Float>(
        grad: T[.., OH, OW], x: T[.., H, W], h: u32, w: u32, py: u32, px: u32, counts_padding: bool, divisor: i32,
    ) -> T[.., H, W] {
        average_backward(grad, x, h, w, h, w, py, px, counts_padding, divisor)
    }
}
