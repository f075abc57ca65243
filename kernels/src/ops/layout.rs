//! Operations that make, move or convert elements without doing arithmetic on them.

use kernova::prelude::*;
use kernova::{AsView, AsViewMut, Result};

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
