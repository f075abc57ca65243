//! Reductions over a whole tensor, or along some axes.
//!
//! Any axis is the middle one of three, once those before it and those after it are merged. The last
//! axis has graphs of its own, in which neighbouring threads work on one row. Axes that are not
//! neighbours are first brought together by a copy.

use kernova::prelude::*;
use kernova::{AsView, Result, View};

use crate::shape::{self, blame, count, refuse};

graph! {
    /// The sum of all elements, with shape `[]`. A graph.
    #[launcher(sum_of_all)]
    pub fn sum<T: Float>(x: T[..]) -> T[] {
        x.sum()
    }

    /// The mean of all elements, with shape `[]`. It is NaN if there are none. A graph.
    #[launcher(mean_of_all)]
    pub fn mean<T: Float>(x: T[..]) -> T[] {
        x.mean()
    }

    /// The greatest element, or NaN if any is NaN, with shape `[]`. There must be one. A graph.
    #[launcher(max_of_all)]
    pub fn max<T: Float>(x: T[..]) -> T[] {
        x.amax()
    }
}

fn sum_of_all<T: Float>(x: &impl AsView<T>) -> Result<Tensor<T>> {
    row_total(&x.as_view().reshape([1, x.len()])?, false).map_err(blame("sum"))?.reshape([])
}

fn mean_of_all<T: Float>(x: &impl AsView<T>) -> Result<Tensor<T>> {
    row_total(&x.as_view().reshape([1, x.len()])?, true).map_err(blame("mean"))?.reshape([])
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
    sum_dims(x, &[dim], keepdim).map_err(blame("sum_dim"))
}

/// The sums along several axes. As in PyTorch, an empty list stands for all of them.
pub fn sum_dims<T: Float>(x: &(impl AsView<T> + ?Sized), dims: &[isize], keepdim: bool) -> Result<Tensor<T>> {
    along("sum_dims", x.as_view(), dims, keepdim, |rows| row_total(rows, false), |columns| column_total(columns, false))
}

/// The means along an axis. With `keepdim` it stays in the shape, with size 1.
pub fn mean_dim<T: Float>(x: &(impl AsView<T> + ?Sized), dim: isize, keepdim: bool) -> Result<Tensor<T>> {
    mean_dims(x, &[dim], keepdim).map_err(blame("mean_dim"))
}

/// The means along several axes, or along all for an empty list.
pub fn mean_dims<T: Float>(x: &(impl AsView<T> + ?Sized), dims: &[isize], keepdim: bool) -> Result<Tensor<T>> {
    along("mean_dims", x.as_view(), dims, keepdim, |rows| row_total(rows, true), |columns| column_total(columns, true))
}

/// The greatest elements along an axis, as from PyTorch's `amax`. The axis must not be empty.
pub fn max_dim<T: Float>(x: &(impl AsView<T> + ?Sized), dim: isize, keepdim: bool) -> Result<Tensor<T>> {
    max_dims(x, &[dim], keepdim).map_err(blame("max_dim"))
}

/// The greatest elements along several axes, or along all for an empty list. None of them may be empty.
pub fn max_dims<T: Float>(x: &(impl AsView<T> + ?Sized), dims: &[isize], keepdim: bool) -> Result<Tensor<T>> {
    let x = x.as_view();
    require_choice("max_dims", x.shape(), dims)?;
    along("max_dims", x, dims, keepdim, |rows| row_max(rows), |columns| column_max(columns))
}

/// The position of the first greatest element along an axis, which must not be empty.
pub fn argmax_dim<T: Float>(x: &(impl AsView<T> + ?Sized), dim: isize, keepdim: bool) -> Result<Tensor<u32>> {
    let x = x.as_view();
    require_choice("argmax_dim", x.shape(), &[dim])?;
    along("argmax_dim", x, &[dim], keepdim, |rows| row_argmax(rows), |columns| column_argmax(columns))
}

fn one_row<'a, T: Float>(operation: &'static str, x: &'a impl AsView<T>) -> Result<View<'a, T>> {
    if x.is_empty() {
        return refuse(operation, "there is no element to choose", &[("x", x.shape())]);
    }
    x.as_view().reshape([1, x.len()])
}

fn require_choice(operation: &'static str, shape: &[usize], dims: &[isize]) -> Result<()> {
    match reduced_axes(operation, shape, dims)?.into_iter().find(|&axis| shape[axis] == 0) {
        Some(axis) => refuse(operation, &format!("axis {axis} has no element to choose"), &[("x", shape)]),
        None => Ok(()),
    }
}

/// In rising order.
fn reduced_axes(operation: &'static str, shape: &[usize], dims: &[isize]) -> Result<Vec<usize>> {
    let named = dims.iter().map(|&dim| shape::axis(operation, shape, dim)).collect::<Result<Vec<_>>>()?;
    if (1..named.len()).any(|at| named[..at].contains(&named[at])) {
        return refuse(operation, &format!("{dims:?} names an axis twice"), &[("x", shape)]);
    }
    Ok((0..shape.len()).filter(|axis| named.is_empty() || named.contains(axis)).collect())
}

fn along<T: Float, U: Element>(
    operation: &'static str,
    mut x: View<T>,
    dims: &[isize],
    keepdim: bool,
    by_rows: impl Fn(&View<'_, T>) -> Result<Tensor<U>>,
    by_columns: impl Fn(&View<'_, T>) -> Result<Tensor<U>>,
) -> Result<Tensor<U>> {
    let (reduced, rank) = (reduced_axes(operation, x.shape(), dims)?, x.shape().len());
    let kept = |axis| if reduced.contains(&axis) { keepdim.then_some(1) } else { Some(x.shape()[axis]) };
    let shape: Vec<usize> = (0..rank).filter_map(kept).collect();
    let end = reduced.last().map_or(0, |last| last + 1);
    let start = end - reduced.len();
    if reduced.first().is_some_and(|&first| first < start) {
        let mut order = Vec::from_iter(0..rank);
        order[..end].sort_by_key(|axis| reduced.contains(axis));
        x = x.permute(order).map_err(blame(operation))?;
    }
    let [before, size, after] = [0..start, start..end, end..rank].map(|axes| count(&x.shape()[axes]));
    let result = match after {
        1 => by_rows(&x.reshape([before, size])?),
        _ => by_columns(&x.reshape([before, size, after])?),
    };
    result.map_err(blame(operation))?.reshape(shape)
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
