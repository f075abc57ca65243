//! Softmax along the last axis, or any other. A tensor of shape `[]` counts as one row of one element.

use kernova::prelude::*;
use kernova::{AsView, Result, View};

use crate::ops::transpose;
use crate::shape::{axis, blame, require_grad};

graph! {
    /// Probabilities along the last axis. `-inf` gives 0, and a row of nothing else gives NaN. A graph.
    pub fn softmax<T: Float>(x: T[.., D?]) -> T[.., D?] {
        x.softmax(D)
    }

    /// The gradient of the input of [`softmax`]. A graph.
    pub fn softmax_backward<T: Float>(grad: T[.., D?], x: T[.., D?]) -> T[.., D?] {
        (softmax(x) * grad).sum().grad(x)
    }

    /// The logarithm of [`softmax`], without its underflow. A graph.
    pub fn log_softmax<T: Float>(x: T[.., D?]) -> T[.., D?] {
        x.log_softmax(D)
    }

    /// The gradient of the input of [`log_softmax`]. A graph.
    pub fn log_softmax_backward<T: Float>(grad: T[.., D?], x: T[.., D?]) -> T[.., D?] {
        (log_softmax(x) * grad).sum().grad(x)
    }
}

/// [`softmax`] along any axis.
pub fn softmax_dim<T: Float>(x: &(impl AsView<T> + ?Sized), dim: isize) -> Result<Tensor<T>> {
    along("softmax_dim", [x.as_view()], dim, |[x]| softmax(x))
}

/// The gradient of the input of [`softmax_dim`].
pub fn softmax_dim_backward<T: Float>(
    grad: &(impl AsView<T> + ?Sized),
    x: &(impl AsView<T> + ?Sized),
    dim: isize,
) -> Result<Tensor<T>> {
    along("softmax_dim_backward", [grad.as_view(), x.as_view()], dim, |[grad, x]| softmax_backward(grad, x))
}

/// [`log_softmax`] along any axis.
pub fn log_softmax_dim<T: Float>(x: &(impl AsView<T> + ?Sized), dim: isize) -> Result<Tensor<T>> {
    along("log_softmax_dim", [x.as_view()], dim, |[x]| log_softmax(x))
}

/// The gradient of the input of [`log_softmax_dim`].
pub fn log_softmax_dim_backward<T: Float>(
    grad: &(impl AsView<T> + ?Sized),
    x: &(impl AsView<T> + ?Sized),
    dim: isize,
) -> Result<Tensor<T>> {
    along("log_softmax_dim_backward", [grad.as_view(), x.as_view()], dim, |[grad, x]| log_softmax_backward(grad, x))
}

/// Runs a function of rows along an axis of `x`, and of a `grad` before it if there is one. Graphs for the other axes
/// would save the transposes, but cost too much build time.
fn along<T: Float, const N: usize>(
    operation: &'static str,
    tensors: [View<T>; N],
    dim: isize,
    by_rows: impl FnOnce([&View<T>; N]) -> Result<Tensor<T>>,
) -> Result<Tensor<T>> {
    let shape = tensors[N - 1].shape();
    require_grad(operation, tensors[0].shape(), shape, shape)?;
    let run = || {
        if axis(operation, shape, dim)? + 1 >= shape.len() {
            return by_rows(tensors.each_ref());
        }
        let moved = tensors.iter().map(|tensor| transpose(tensor, dim, -1)).collect::<Result<Vec<_>>>()?;
        transpose(&by_rows(std::array::from_fn(|at| moved[at].as_view()).each_ref())?, dim, -1)
    };
    run().map_err(blame(operation))
}
