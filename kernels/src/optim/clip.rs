//! Gradient clipping.

use kernova::prelude::*;
use kernova::{AsViewMut, Error, Result};

use crate::options::require_not_negative;
use crate::shape::blame;

/// Limits each element of each gradient to `-clip_value..=clip_value`. A NaN stays.
pub fn clip_grad_value<T: Float>(grads: &mut [impl AsViewMut<T>], clip_value: f32) -> Result<()> {
    require_not_negative("clip_grad_value", &[("clip_value", clip_value.into())])?;
    grads.iter_mut().try_for_each(|grad| clamp(grad, clip_value)).map_err(blame("clip_grad_value"))
}

/// Scales all the gradients by one factor, so that their joint Euclidean norm is at most `max_norm`.
///
/// Returns the norm that they had, with shape `[]`. It is summed in `f32`, and stays on the device.
pub fn clip_grad_norm<T: Float>(grads: &mut [impl AsViewMut<T>], max_norm: f32) -> Result<Tensor<f32>> {
    const NAME: &str = "clip_grad_norm";
    require_not_negative(NAME, &[("max_norm", max_norm.into())])?;
    let Some(first) = grads.first() else {
        return Err(Error::invalid_argument(NAME, "the list of gradients is empty"));
    };
    let mut squares = Tensor::zeros(first.device(), [])?;
    grads.iter().try_for_each(|grad| add_squares(&mut squares, grad)).map_err(blame(NAME))?;
    let norm = crate::ops::sqrt(&squares)?;
    grads.iter_mut().try_for_each(|grad| shrink(grad, &norm, max_norm))?;
    Ok(norm)
}

graph! {
    fn clamp<T: Float>(grad: &mut T[..], limit: f32) {
        *grad = if grad.is_nan() { grad } else { grad.max(-limit).min(limit) };
    }

    fn add_squares<T: Float>(total: &mut f32[], grad: T[..]) {
        *total += (grad * grad).sum() as f32;
    }

    fn shrink<T: Float>(grad: &mut T[..], norm: f32[], max_norm: f32) {
        let factor = max_norm / (norm + 1e-6);
        *grad *= if factor > 1.0 { 1.0 } else { factor };
    }
}
