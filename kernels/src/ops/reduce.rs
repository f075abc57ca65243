//! Reductions over a whole tensor, or along one axis.
//!
//! Any axis is the middle one of three, once those before it and those after it are merged. The last
//! axis has graphs of its own, in which neighbouring threads work on one row.

use kernova::prelude::*;
use kernova::{AsView, Result, View};

use crate::shape::{self, blame, count, refuse};

graph! {
    /// The sum of all elements, with shape `[]`. A graph.
    pub fn sum<T: Float>(x: T[..]) -> T[] {
        x.sum()
    }

    /// The mean of all elements, with shape `[]`. It is NaN if there are none. A graph.
    pub fn mean<T: Float>(x: T[..]) -> T[] {
        x.mean()
    }

    /// The greatest element, or NaN if any is NaN, with shape `[]`. There must be one. A graph.
    #[launcher(max_of_all)]
    pub fn max<T: Float>(x: T[..]) -> T[] {
        x.amax()
    }
}

fn max_of_all<T: Float>(x: &impl AsView<T>) -> Result<Tensor<T>> {
    row_max(&one_row("max", x)?).map_err(blame("max"))?.reshape([])
}

/// The position of the first greatest element of the flattened tensor, with shape `[]`. A NaN counts
/// as greater than any number.
pub fn argmax<T: Float>(x: &(impl AsView<T> + ?Sized)) -> Result<Tensor<u32>> {
    row_argmax(&one_row("argmax", &x)?).map_err(blame("argmax"))?.reshape([])
}

/// The sums along an axis. With `keepdim` it stays in the shape, with size 1.
///
/// ```
/// use kernova::prelude::*;
/// use kernova_kernels::ops;
///
/// let x = Tensor::from_slice(&Device::cpu(), &[1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
/// let sums = ops::sum_dim(&x, -1, true)?;
/// assert_eq!((sums.shape(), sums.to_vec()?), (&[2, 1][..], vec![3.0, 7.0]));
/// # kernova::Result::<()>::Ok(())
/// ```
pub fn sum_dim<T: Float>(x: &(impl AsView<T> + ?Sized), dim: isize, keepdim: bool) -> Result<Tensor<T>> {
    along("sum_dim", &x, dim, keepdim, |rows| row_total(rows, false), |columns| column_total(columns, false))
}

/// The means along an axis. With `keepdim` it stays in the shape, with size 1.
pub fn mean_dim<T: Float>(x: &(impl AsView<T> + ?Sized), dim: isize, keepdim: bool) -> Result<Tensor<T>> {
    along("mean_dim", &x, dim, keepdim, |rows| row_total(rows, true), |columns| column_total(columns, true))
}

/// The greatest elements along an axis, as from PyTorch's `amax`. The axis must not be empty.
pub fn max_dim<T: Float>(x: &(impl AsView<T> + ?Sized), dim: isize, keepdim: bool) -> Result<Tensor<T>> {
    let x = &x.as_view();
    require_choice("max_dim", x.shape(), dim)?;
    along("max_dim", x, dim, keepdim, |rows| row_max(rows), |columns| column_max(columns))
}

/// The position of the first greatest element along an axis, which must not be empty.
pub fn argmax_dim<T: Float>(x: &(impl AsView<T> + ?Sized), dim: isize, keepdim: bool) -> Result<Tensor<u32>> {
    let x = &x.as_view();
    require_choice("argmax_dim", x.shape(), dim)?;
    along("argmax_dim", x, dim, keepdim, |rows| row_argmax(rows), |columns| column_argmax(columns))
}

fn one_row<'a, T: Float>(operation: &'static str, x: &'a impl AsView<T>) -> Result<View<'a, T>> {
    if x.is_empty() {
        return refuse(operation, "there is no element to choose", &[("x", x.shape())]);
    }
    x.as_view().reshape([1, x.len()])
}

fn require_choice(operation: &'static str, shape: &[usize], dim: isize) -> Result<()> {
    if shape.get(shape::axis(operation, shape, dim)?) == Some(&0) {
        return refuse(operation, &format!("axis {dim} has no element to choose"), &[("x", shape)]);
    }
    Ok(())
}

fn along<T: Float, U: Element>(
    operation: &'static str,
    x: &impl AsView<T>,
    dim: isize,
    keepdim: bool,
    by_rows: impl Fn(&View<'_, T>) -> Result<Tensor<U>>,
    by_columns: impl Fn(&View<'_, T>) -> Result<Tensor<U>>,
) -> Result<Tensor<U>> {
    let (before, rest) = x.shape().split_at(shape::axis(operation, x.shape(), dim)?);
    let (&size, after) = rest.split_first().unwrap_or((&1, &[]));
    let result = match count(after) {
        1 => by_rows(&x.as_view().reshape([count(before), size])?),
        columns => by_columns(&x.as_view().reshape([count(before), size, columns])?),
    };
    let kept: &[usize] = if keepdim && !rest.is_empty() { &[1] } else { &[] };
    result.map_err(blame(operation))?.reshape([before, kept, after].concat())
}

graph! {
    fn row_total<T: Float>(x: T[Before, D], average: bool) -> T[Before] {
        if average { x.mean(D) } else { x.sum(D) }
    }

    fn column_total<T: Float>(x: T[Before, D, After], average: bool) -> T[Before, After] {
        if average { x.mean(D) } else { x.sum(D) }
    }

    fn row_max<T: Float>(x: T[Before, D]) -> T[Before] {
        x.amax(D)
    }

    fn column_max<T: Float>(x: T[Before, D, After]) -> T[Before, After] {
        x.amax(D)
    }

    fn row_argmax<T: Float>(x: T[Before, D]) -> u32[Before] {
        x.argmax(D)
    }

    fn column_argmax<T: Float>(x: T[Before, D, After]) -> u32[Before, After] {
        x.argmax(D)
    }
}
