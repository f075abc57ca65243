//! Gradient clipping.

use kernova::prelude::*;
use kernova::{AsViewMut, Error, Result};

use crate::options::require_not_negative;
use crate::shape::blame;

/// Limits each element of each gradient to `-clip_value..=clip_value`. A NaN stays.
pub fn clip_grad_value<T: Float>(grads: &mut [impl AsViewMut<T>], clip_value: impl Into<f64>) -> Result<()> {
    let clip_value = clip_value.into();
    require_not_negative("clip_grad_value", &[("clip_value", clip_value)])?;
    grads.iter_mut().try_for_each(|grad| clamp(grad, clip_value)).map_err(blame("clip_grad_value"))
}

/// Scales all the gradients by one factor, so that their joint Euclidean norm is at most `max_norm`.
///
/// Returns the norm that they had, with shape `[]`. It stays on the device. For `f64` gradients it is worked
/// out and used in `f64`, and rounded only to be returned.
pub fn clip_grad_norm<T: Float>(grads: &mut [impl AsViewMut<T>], max_norm: impl Into<f64>) -> Result<Tensor<f32>> {
    if const { size_of::<T>() == 8 } {
        clip_norm_in::<T, f64>(grads, max_norm.into())
    } else {
        clip_norm_in::<T, f32>(grads, max_norm.into())
    }
}

/// `U` is the type that a `T` is computed in.
fn clip_norm_in<T: Float, U: Float>(grads: &mut [impl AsViewMut<T>], max_norm: f64) -> Result<Tensor<f32>> {
    const NAME: &str = "clip_grad_norm";
    require_not_negative(NAME, &[("max_norm", max_norm)])?;
    let Some(first) = grads.first() else {
        return Err(Error::invalid_argument(NAME, "the list of gradients is empty"));
    };
    let mut squares = Tensor::<U>::zeros(first.device(), [])?;
    grads.iter().try_for_each(|grad| add_squares(&mut squares, grad)).map_err(blame(NAME))?;
    let (norm, rounded) = root(&squares)?;
    grads.iter_mut().try_for_each(|grad| shrink(grad, &norm, max_norm))?;
    Ok(rounded)
}

graph! {
    fn clamp<T: Float>(grad: &mut T[..], limit: impl Into<f64>) {
        *grad = if grad.is_nan() { grad } else { grad.max(-limit).min(limit) };
    }

    fn add_squares<T: Float, U: Float>(total: &mut U[], grad: T[..]) {
        *total += (grad * grad).sum() as U;
    }

    fn root<U: Float>(squares: U[]) -> (U[], f32[]) {
        (squares.sqrt(), squares.sqrt() as f32)
    }

    fn shrink<T: Float, U: Float>(grad: &mut T[..], norm: U[], max_norm: impl Into<f64>) {
        let factor = max_norm / (norm + 1e-6);
        *grad = (grad as U * if factor > 1.0 { 1.0 } else { factor }) as T;
    }
}
