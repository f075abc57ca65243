//! Losses, averaged over the batch.
//!
//! A backward's `grad` is an `f32` whatever the other types, since it is where a loss scale goes in,
//! and 65,536 is too large for an `f16`.

use kernova::prelude::*;

use crate::count::as_float;

/// The target that [`cross_entropy`] skips: PyTorch's -100, as a `u32`.
///
/// ```
/// use kernova::prelude::*;
/// use kernova_kernels::nn::{IGNORE_INDEX, cross_entropy};
///
/// let device = Device::cpu();
/// let logits = Tensor::from_slice(&device, &[0.0f32, 0.0, 9.0, -9.0], [2, 2])?;
/// let target = Tensor::from_slice(&device, &[1, IGNORE_INDEX], [2])?;
/// let loss = cross_entropy(&logits, &target)?.to_vec()?[0];
/// assert!((loss - 2f32.ln()).abs() < 1e-6);
/// # kernova::Result::<()>::Ok(())
/// ```
pub const IGNORE_INDEX: u32 = -100i32 as u32;

graph! {
    /// The mean of the squared differences, with shape `[]`. A graph.
    pub fn mse_loss<T: Float>(x: T[..], target: T[..]) -> T[] {
        let error = x - target;
        (error * error).mean()
    }

    /// The gradient of the input of [`mse_loss`]. `grad` holds 1, or a loss scale. A graph.
    pub fn mse_loss_backward<T: Float>(grad: f32[], x: T[..], target: T[..]) -> T[..] {
        (mse_loss(x, target) * grad).grad(x)
    }

    /// The mean negative log-probability of each row's target class, with shape `[]`.
    ///
    /// Rows whose target is [`IGNORE_INDEX`] do not count, and the result is NaN if no row does. Any
    /// other target that is not a class is a fault. One row needs no axis `N`. A graph.
    pub fn cross_entropy<T: Float>(logits: T[N?, Classes], target: u32[N?]) -> T[] {
        let counts = target != IGNORE_INDEX;
        // This is `log_softmax` of only the target's class, and so has the same gradient.
        let peak = logits.amax(Classes).detach();
        let log_total = (logits - peak).exp().sum(Classes).ln();
        let losses = if counts { log_total - (logits.gather(Classes, target) - peak) } else { 0.0 };
        losses.sum(N) / as_float::<T>((counts as u32).sum(N))
    }

    /// The gradient of the logits of [`cross_entropy`]. `grad` holds 1, or a loss scale. A graph.
    pub fn cross_entropy_backward<T: Float>(grad: f32[], logits: T[N?, Classes], target: u32[N?]) -> T[N?, Classes] {
        let counts = target != IGNORE_INDEX;
        let scale = grad / as_float::<T>((counts as u32).sum(N).max(1));
        // The gather is what makes a fault of a bad target.
        let class = if counts { Classes.index().gather(Classes, target) } else { IGNORE_INDEX };
        let probability = if counts { logits.softmax(Classes) } else { 0.0 };
        (probability - (Classes.index() == class) as u32 as T) * scale
    }
}
