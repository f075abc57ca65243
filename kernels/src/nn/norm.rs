//! Layer, RMS and batch normalisation.

use kernova::prelude::*;
use kernova::{AsView, AsViewMut, Result};

use crate::count::as_float;
use crate::shape::{blame, count, refuse};

graph! {
    /// Gives each row of the last axis mean 0 and variance 1, then scales and shifts it. PyTorch's
    /// default `eps` is 1e-5. A graph.
    pub fn layer_norm<T: Float>(x: T[.., D], weight: T[D], bias: T[D], eps: impl Into<f64>) -> T[.., D] {
        (x - x.mean(D)) * (x.var(D) + eps).sqrt().recip() * weight + bias
    }

    /// The gradients of the input, weight and bias of [`layer_norm`]. A graph.
    pub fn layer_norm_backward<T: Float>(
        grad: T[.., D], x: T[.., D], weight: T[D], eps: impl Into<f64>,
    ) -> (T[.., D], T[D], T[D]) {
        let scale = (x.var(D) + eps).sqrt().recip();
        let (normal, weighted) = ((x - x.mean(D)) * scale, grad * weight);
        let grad_x = (weighted - weighted.mean(D) - normal * (weighted * normal).mean(D)) * scale;
        (grad_x, (grad * normal).sum(..), grad.sum(..))
    }

    /// Divides each row of the last axis by its root mean square, then scales it. A graph.
    pub fn rms_norm<T: Float>(x: T[.., D], weight: T[D], eps: impl Into<f64>) -> T[.., D] {
        x * ((x * x).mean(D) + eps).sqrt().recip() * weight
    }

    /// The gradients of the input and weight of [`rms_norm`]. A graph.
    pub fn rms_norm_backward<T: Float>(
        grad: T[.., D], x: T[.., D], weight: T[D], eps: impl Into<f64>,
    ) -> (T[.., D], T[D]) {
        let loss = (rms_norm(x, weight, eps) * grad).sum();
        (loss.grad(x), loss.grad(weight))
    }

    /// Batch normalisation for inference: normalises each channel (axis 1) by statistics that are
    /// given. PyTorch's default `eps` is 1e-5. A graph.
    pub fn batch_norm<T: Float>(
        x: T[N, C, ..], running_mean: T[C], running_var: T[C], weight: T[C], bias: T[C], eps: impl Into<f64>,
    ) -> T[N, C, ..] {
        (x - running_mean) * (weight / (running_var + eps).sqrt()) + bias
    }

    /// The gradients of the input, weight and bias of [`batch_norm`]. A graph.
    pub fn batch_norm_backward<T: Float>(
        grad: T[N, C, ..], x: T[N, C, ..], running_mean: T[C], running_var: T[C], weight: T[C], eps: impl Into<f64>,
    ) -> (T[N, C, ..], T[C], T[C]) {
        let scale = (running_var + eps).sqrt().recip();
        (grad * (weight * scale), (grad * (x - running_mean)).sum(N, ..) * scale, grad.sum(N, ..))
    }

    /// Batch normalisation for training: normalises each channel (axis 1) by its statistics in this
    /// batch, and moves the running ones towards them by the fraction `momentum`.
    ///
    /// The running variance takes the unbiased estimate, so a channel needs more than one value.
    /// PyTorch's defaults are 0.1 for `momentum` and 1e-5 for `eps`. A graph.
    #[launcher(train_on_enough_values)]
    pub fn batch_norm_train<T: Float>(
        x: T[N, C, ..], running_mean: &mut T[C], running_var: &mut T[C], weight: T[C], bias: T[C],
        momentum: impl Into<f64>, eps: impl Into<f64>,
    ) -> T[N, C, ..] {
        normalize_batch(x, running_mean, running_var, weight, bias, momentum, eps)
    }

    fn normalize_batch<T: Float>(
        x: T[N, C, ..], running_mean: &mut T[C], running_var: &mut T[C], weight: T[C], bias: T[C],
        momentum: impl Into<f64>, eps: impl Into<f64>,
    ) -> T[N, C, ..] {
        let (mean, var, count) = (x.mean(N, ..), x.var(N, ..), N.len() * (..).len());
        *running_mean += (mean - running_mean) * momentum;
        *running_var += (var * as_float::<T>(count) / as_float::<T>(count - 1) - running_var) * momentum;
        batch_norm(x, mean, var, weight, bias, eps)
    }

    /// The gradients of the input, weight and bias of [`batch_norm_train`]. It needs no running
    /// statistics and no momentum. A graph.
    pub fn batch_norm_train_backward<T: Float>(
        grad: T[N, C, ..], x: T[N, C, ..], weight: T[C], eps: impl Into<f64>,
    ) -> (T[N, C, ..], T[C], T[C]) {
        let scale = (x.var(N, ..) + eps).sqrt().recip();
        let (centred, centred_grad) = (x - x.mean(N, ..), grad - grad.mean(N, ..));
        // `centred` sums to zero, so centring `grad` too changes nothing, and lets all the sums share one pass.
        let products = centred_grad * centred;
        let grad_x = (centred_grad - centred * (products.mean(N, ..) * scale * scale)) * (weight * scale);
        let grad_weight = if N.len() * (..).len() == 0 { 0.0 } else { products.sum(N, ..) * scale };
        (grad_x, grad_weight, grad.sum(N, ..))
    }
}

fn train_on_enough_values<T: Float>(
    x: &impl AsView<T>,
    running_mean: &mut impl AsViewMut<T>,
    running_var: &mut impl AsViewMut<T>,
    weight: &impl AsView<T>,
    bias: &impl AsView<T>,
    momentum: impl Into<f64>,
    eps: impl Into<f64>,
) -> Result<Tensor<T>> {
    const NAME: &str = "batch_norm_train";
    let (momentum, eps): (f64, f64) = (momentum.into(), eps.into());
    match x.shape() {
        [batch, _, rest @ ..] if batch.saturating_mul(count(rest)) == 1 => {
            refuse(NAME, "each channel needs more than one value", &[("x", x.shape())])
        }
        // An empty batch has no statistics, so the running ones stay as they are.
        [_, _, ..] if x.is_empty() => batch_norm(x, running_mean, running_var, weight, bias, eps).map_err(blame(NAME)),
        _ => normalize_batch(x, running_mean, running_var, weight, bias, momentum, eps).map_err(blame(NAME)),
    }
}
