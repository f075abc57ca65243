//! Operations that make, move or convert elements without doing arithmetic on them.

use kernova::prelude::*;
use kernova::{AsView, AsViewMut, Error, Result};

use crate::shape::{self, blame, count, refuse};

/// A new tensor in which every element is `value`.
pub fn full<T: Element>(device: &Device, shape: impl AsRef<[usize]>, value: T) -> Result<Tensor<T>> {
    Tensor::full(device, shape, value)
}

/// Sets every element of `x`.
pub fn fill<T: Element>(x: &mut (impl AsViewMut<T> + ?Sized), value: T) -> Result<()> {
    x.as_view_mut().fill(value)
}

/// A new tensor with the same elements, as from PyTorch's `clone`.
pub fn copy<T: Element>(x: &(impl AsView<T> + ?Sized)) -> Result<Tensor<T>> {
    x.as_view().try_clone()
}

/// The tensors joined along an axis. Their other axes must be the same, but one of shape `[0]` is skipped.
///
/// ```
/// use kernova_kernels::ops;
///
/// let joined = ops::cat(&[vec![1, 2], vec![3]], 0)?;
/// assert_eq!(joined.to_vec()?, [1, 2, 3]);
/// assert_eq!(ops::split(&joined, &[2, 1], 0)?[1].to_vec()?, [3]);
/// # kernova::Result::<()>::Ok(())
/// ```
pub fn cat<T: Element>(tensors: &[impl AsView<T>], dim: isize) -> Result<Tensor<T>> {
    let parts = tensors.iter().enumerate().filter(|(_, part)| part.shape() != [0]);
    let Some(first) = parts.clone().next().map(|(_, part)| part).or(tensors.first()) else {
        return Err(Error::invalid_argument("cat", "the list of tensors is empty"));
    };
    if first.shape().is_empty() {
        return refuse("cat", "a tensor needs an axis to be joined along", &[("tensors[0]", first.shape())]);
    }
    let (axis, mut shape) = (shape::axis("cat", first.shape(), dim)?, first.shape().to_vec());
    shape[axis] = 0;
    for (position, part) in parts.clone() {
        let fits = |(at, (a, b)): (usize, (&usize, &usize))| at == axis || a == b;
        if part.shape().len() != shape.len() || !shape.iter().zip(part.shape()).enumerate().all(fits) {
            let reason = format!("all axes but {dim} must be as in {:?}", first.shape());
            return refuse("cat", &reason, &[(&format!("tensors[{position}]"), part.shape())]);
        }
        shape[axis] = shape[axis].saturating_add(part.shape()[axis]);
    }
    let (mut result, mut start) = (Tensor::zeros(first.device(), shape).map_err(blame("cat"))?, 0);
    for (_, part) in parts {
        let end = start + part.shape()[axis];
        result.narrow_mut(axis, start..end)?.copy_from(part).map_err(blame("cat"))?;
        start = end;
    }
    Ok(result)
}

/// Copies of the parts of `x` that have these sizes along an axis. It is the backward of [`cat`].
pub fn split<T: Element>(x: &(impl AsView<T> + ?Sized), sizes: &[usize], dim: isize) -> Result<Vec<Tensor<T>>> {
    let (x, mut end) = (x.as_view(), 0);
    let axis = shape::axis("split", x.shape(), dim)?;
    if x.shape().get(axis) != Some(&sizes.iter().fold(0, |all, &size| size.saturating_add(all))) {
        return refuse("split", &format!("`sizes` must add up to axis {dim}"), &[("x", x.shape()), ("sizes", sizes)]);
    }
    let part = |size: &usize| {
        end += size;
        x.narrow(axis, end - size..end)?.try_clone()
    };
    sizes.iter().map(part).collect::<Result<_>>().map_err(blame("split"))
}

/// A copy of `x` in which two axes have changed places.
pub fn transpose<T: Float>(x: &(impl AsView<T> + ?Sized), dim0: isize, dim1: isize) -> Result<Tensor<T>> {
    let x = &x.as_view();
    let (dim0, dim1) = (shape::axis("transpose", x.shape(), dim0)?, shape::axis("transpose", x.shape(), dim1)?);
    if dim0 == dim1 {
        return copy(x);
    }
    let (first, second, mut shape) = (dim0.min(dim1), dim0.max(dim1), x.shape().to_vec());
    let [before, between, after] = [&shape[..first], &shape[first + 1..second], &shape[second + 1..]].map(count);
    let (rows, columns) = (shape[first], shape[second]);
    let result = match after {
        1 => swap_with_last(&x.as_view().reshape([before, rows, between, columns])?),
        _ => swap(&x.as_view().reshape([before, rows, between, columns, after])?),
    };
    shape.swap(first, second);
    result.map_err(blame("transpose"))?.reshape(shape)
}

/// A copy of `x`, repeated to fill `shape` under NumPy's rules.
pub fn broadcast_to<T: Float>(x: &(impl AsView<T> + ?Sized), shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
    let x = &x.as_view();
    let shape = shape.as_ref();
    if shape::broadcast(x.shape(), shape).as_deref() != Some(shape) {
        return refuse("broadcast_to", "`x` does not broadcast to `shape`", &[("x", x.shape()), ("shape", shape)]);
    }
    let mut result = Tensor::zeros(x.device(), shape)?;
    let strides = shape::strides(x.shape(), shape.len());
    let axes: Vec<_> = shape.iter().zip(strides).rev().map(|(&size, stride)| [size as u32, stride as u32]).collect();
    stretch(x, &Tensor::from_slice(x.device(), &axes, [axes.len()])?, &mut result).map_err(blame("broadcast_to"))?;
    Ok(result)
}

/// `axes` has the size and the stride of each axis, innermost first.
#[kernel]
fn stretch<T: Float>(x: &[T], axes: &[[u32; 2]], result: &mut [T]) {
    let (mut rest, mut source) = (global_id() as u32, 0);
    for axis in 0..axes.len() {
        let [size, stride] = axes[axis];
        source += rest % size * stride;
        rest /= size;
    }
    result[global_id()] = x[source as usize];
}

graph! {
    /// Each element as the nearest value of another type, as in `cast::<f32, f16>(&x)`. A graph.
    pub fn cast<T: Float, U: Float>(x: T[..]) -> U[..] {
        x as U
    }

    fn swap_with_last<T: Float>(x: T[Before, I, Between, J]) -> T[Before, J, Between, I] {
        x
    }

    fn swap<T: Float>(x: T[Before, I, Between, J, After]) -> T[Before, J, Between, I, After] {
        x
    }
}
