//! Training in mixed precision.
//!
//! Small gradients vanish in `f16`, so the backward pass starts from a large *scale* instead of 1. A
//! [`GradScaler`] divides it out again, skips any step whose gradients overflowed, and keeps the scale
//! as high as it safely can. All of that is decided on the device, and the host never waits.
//!
//! Small updates vanish in half precision too, so the optimizer works on `f32` master copies of the weights.
//!
//! ```
//! use kernova::prelude::*;
//! use kernova_kernels::amp::{self, GradScaler, GradScalerOptions};
//! use kernova_kernels::optim::{AdamW, AdamWOptions};
//! use kernova_kernels::{nn, ops};
//!
//! let (device, mut generator) = (Device::cpu(), ops::Generator::new(1));
//! let mut mlp = nn::Mlp::<f16>::new(&device, &[4, 16, 2], &mut generator)?;
//! let mut masters = amp::master_weights(mlp.parameters())?;
//! let mut adamw = AdamW::new(&masters, AdamWOptions::default())?;
//! let mut scaler = GradScaler::new(&device, GradScalerOptions::default())?;
//! let (x, target) = (ops::randn(&device, [8, 4], &mut generator)?, Tensor::zeros(&device, [8, 2])?);
//!
//! let trace = mlp.trace(&x)?;
//! let grad = nn::mse_loss_backward(scaler.scale(), trace.output(), &target)?;
//! let grads = scaler.unscale(&mlp.backward(&grad, &trace)?.1)?;
//! scaler.step(&mut adamw, &mut masters, &grads)?;
//! scaler.update()?;
//! amp::copy_weights(mlp.parameters_mut(), &masters)?;
//! # kernova::Result::<()>::Ok(())
//! ```

use kernova::prelude::*;
use kernova::{AsView, AsViewMut, Error, Result};

use crate::ops;
use crate::optim::{Algorithm, Optimizer};
use crate::options::{options, require};
use crate::shape::blame;

options! {
    /// The options of a [`GradScaler`].
    GradScalerOptions {
        /// The first scale.
        init_scale: f32 = 65536.0,
        /// What the scale is multiplied by after enough good steps in a row.
        growth_factor: f32 = 2.0,
        /// What the scale is multiplied by after an overflow.
        backoff_factor: f32 = 0.5,
        /// How many good steps in a row are enough.
        growth_interval: u32 = 2000,
    }
}

/// A dynamic loss scaler. Each iteration calls [`unscale`](Self::unscale), [`step`](Self::step) and
/// [`update`](Self::update), in that order.
#[derive(Debug)]
pub struct GradScaler {
    options: GradScalerOptions,
    scale: Tensor<f32>,
    good_steps: Tensor<u32>,
    /// One if a gradient since the last update was infinite or NaN, and otherwise zero.
    overflowed: Tensor<u32>,
    has_unscaled: bool,
}

/// What a [`GradScaler`] has learnt, for a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScalerState {
    /// The current scale.
    pub scale: f32,
    /// The good steps in a row since that changed.
    pub good_steps: u32,
}

impl GradScaler {
    /// A scaler for gradients on this device.
    pub fn new(device: &Device, options: GradScalerOptions) -> Result<GradScaler> {
        let GradScalerOptions { init_scale: scale, growth_factor: growth, backoff_factor: backoff, growth_interval } =
            options;
        let require = |name, value, is_valid, rule| require("GradScaler", name, value, is_valid, rule);
        require("init_scale", scale.into(), scale > 0.0 && scale.is_finite(), "positive and finite")?;
        require("growth_factor", growth.into(), growth > 1.0, "more than 1")?;
        require("backoff_factor", backoff.into(), backoff > 0.0 && backoff < 1.0, "between 0 and 1")?;
        require("growth_interval", growth_interval.into(), growth_interval > 0, "at least 1")?;
        let (good_steps, overflowed) = (Tensor::zeros(device, [])?, Tensor::zeros(device, [])?);
        Ok(GradScaler { options, scale: ops::full(device, [], scale)?, good_steps, overflowed, has_unscaled: false })
    }

    /// The scale, with shape `[]`: the `grad` to give the backward of a loss.
    pub fn scale(&self) -> &Tensor<f32> {
        &self.scale
    }

    /// The gradients in `f32`, divided by the scale, and so ready to be clipped. It also notes whether
    /// any is infinite or NaN.
    pub fn unscale<T: Float>(&mut self, grads: &[impl AsView<T>]) -> Result<Vec<Tensor<f32>>> {
        let unscaled = grads.iter().map(|grad| unscale(grad, &self.scale, &mut self.overflowed));
        let unscaled = unscaled.collect::<Result<_>>().map_err(blame("GradScaler::unscale"))?;
        self.has_unscaled = true;
        Ok(unscaled)
    }

    /// Takes the optimizer's step, unless any gradient that was unscaled since the last update had
    /// overflowed. Then no parameter changes, and nor does the optimizer's state or count of steps.
    pub fn step<A: Algorithm>(
        &self,
        optimizer: &mut Optimizer<f32, A>,
        params: &mut [impl AsViewMut<f32>],
        grads: &[impl AsView<f32>],
    ) -> Result<()> {
        self.require_unscaled("GradScaler::step")?;
        optimizer.step_unless(Some(&self.overflowed), params, grads)
    }

    /// Ends an iteration: lowers the scale after an overflow, and raises it after enough good steps.
    pub fn update(&mut self) -> Result<()> {
        self.require_unscaled("GradScaler::update")?;
        self.has_unscaled = false;
        let GradScalerOptions { growth_factor, backoff_factor, growth_interval, .. } = self.options;
        rescale(
            &mut self.scale,
            &mut self.good_steps,
            &mut self.overflowed,
            growth_factor,
            backoff_factor,
            growth_interval,
        )
    }

    /// Copies the state out, between two iterations. This waits for the device.
    pub fn state_dict(&self) -> Result<ScalerState> {
        Ok(ScalerState { scale: self.scale.item()?, good_steps: self.good_steps.item()? })
    }

    /// Restores a state.
    pub fn load_state_dict(&mut self, ScalerState { scale, good_steps }: ScalerState) -> Result<()> {
        require("GradScaler", "scale", scale.into(), scale >= 0.0 && scale.is_finite(), "finite and not negative")?;
        self.has_unscaled = false;
        self.scale.fill(scale)?;
        self.overflowed.fill(0)?;
        self.good_steps.fill(good_steps.min(self.options.growth_interval - 1))
    }

    fn require_unscaled(&self, operation: &'static str) -> Result<()> {
        if self.has_unscaled {
            return Ok(());
        }
        Err(Error::invalid_argument(operation, "no gradient has been tested for overflow; call `unscale` first"))
    }
}

/// An `f32` copy of each weight, for an optimizer to work on.
pub fn master_weights<T: Float>(weights: &[impl AsView<T>]) -> Result<Vec<Tensor<f32>>> {
    weights.iter().map(ops::cast::<T, f32>).collect()
}

/// Rounds each master copy into its weight. If any shape is wrong, nothing changes.
pub fn copy_weights<T: Float>(weights: &mut [impl AsViewMut<T>], masters: &[impl AsView<f32>]) -> Result<()> {
    let (own, wanted) = (weights.iter().map(AsView::shape), masters.iter().map(AsView::shape));
    if own.clone().ne(wanted.clone()) {
        let reason =
            format!("the weights are {:?}, but the masters are {:?}", Vec::from_iter(own), Vec::from_iter(wanted));
        return Err(Error::invalid_argument("copy_weights", reason));
    }
    weights
        .iter_mut()
        .zip(masters)
        .try_for_each(|(weight, master)| round(weight, master))
        .map_err(blame("copy_weights"))
}

graph! {
    fn unscale<T: Float>(grad: T[..], scale: f32[], overflowed: &mut u32[]) -> f32[..] {
        let unscaled = grad as f32 * scale.recip();
        // Some drivers do not keep infinities through arithmetic, and a scale below 1 can make new ones.
        *overflowed |= (!grad.is_finite() || !unscaled.is_finite()).any() as u32;
        unscaled
    }

    fn round<T: Float>(weight: &mut T[..], master: f32[..]) {
        *weight = master as T;
    }
}

#[kernel]
fn rescale(
    scale: &mut [f32],
    good_steps: &mut [u32],
    overflowed: &mut [u32],
    growth: f32,
    backoff: f32,
    interval: u32,
) {
    good_steps[0] += 1;
    if overflowed[0] != 0 {
        scale[0] *= backoff;
        good_steps[0] = 0;
    } else if good_steps[0] == interval {
        if (scale[0] * growth).is_finite() {
            scale[0] *= growth;
        }
        good_steps[0] = 0;
    }
    overflowed[0] = 0;
}
