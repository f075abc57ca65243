//! RMSprop.

use kernova::Result;
use kernova::prelude::*;

use super::Optimizer;
use super::rule::{Rule, Update, slope};
use crate::options::{options, require_not_negative};

/// RMSprop, which divides each gradient by a running root mean square of it.
pub type RmsProp<T> = Optimizer<T, RmsPropOptions>;

options! {
    /// The options of [`RmsProp`].
    RmsPropOptions {
        /// The learning rate.
        lr: f64 = 1e-2,
        /// The share that each step keeps of the running averages.
        alpha: f64 = 0.99,
        /// What is added to the divisor.
        eps: f64 = 1e-8,
        /// The share of a parameter that is added to its gradient.
        weight_decay: f64 = 0.0,
        /// The share of the last step's direction that is kept.
        momentum: f64 = 0.0,
        /// Whether the divisor is the gradient's standard deviation instead.
        centered: bool = false,
        /// Whether to climb the gradient.
        maximize: bool = false,
    }
}

impl Rule for RmsPropOptions {
    const NAME: &str = "RmsProp";

    fn check(&self) -> Result<()> {
        let RmsPropOptions { lr, alpha, eps, weight_decay, momentum, .. } = *self;
        let options =
            [("lr", lr), ("alpha", alpha), ("eps", eps), ("weight_decay", weight_decay), ("momentum", momentum)];
        require_not_negative(Self::NAME, &options)
    }

    fn with_lr(self, lr: f64) -> Self {
        self.lr(lr)
    }

    fn buffers(&self) -> Vec<(&'static str, f64)> {
        // One graph serves every option, so either of them brings both of its buffers.
        let count = if self.centered || self.momentum != 0.0 { 3 } else { 1 };
        [("square_avg", 0.0), ("grad_avg", 0.0), ("momentum_buffer", 0.0)][..count].to_vec()
    }

    fn update<T: Float>(&self, Update { param, grad, buffers, skip, .. }: Update<'_, T>) -> Result<()> {
        let [lr, rate, eps, decay, momentum] = [self.lr, 1.0 - self.alpha, self.eps, self.weight_decay, self.momentum];
        let RmsPropOptions { centered, maximize, .. } = *self;
        match buffers {
            [square, mean, velocity] => rmsprop_full(
                param, grad, square, mean, velocity, skip, lr, rate, eps, decay, momentum, centered, maximize,
            ),
            _ => rmsprop(param, grad, &mut buffers[0], skip, lr, rate, eps, decay, maximize),
        }
    }
}

graph! {
    #[max_stages(1)]
    fn rmsprop<T: Float>(
        param: &mut T[..], grad: T[..], square: &mut T[..], skip: u32[],
        lr: impl Into<f64>, rate: impl Into<f64>, eps: impl Into<f64>, decay: impl Into<f64>, maximize: bool,
    ) {
        let grad = slope(param, grad, decay, maximize);
        let new_square = square + (grad * grad - square) * rate;
        *square = if skip != 0 { square } else { new_square };
        *param = if skip != 0 { param } else { param - lr * grad / (new_square.sqrt() + eps) };
    }

    #[max_stages(1)]
    fn rmsprop_full<T: Float>(
        param: &mut T[..], grad: T[..], square: &mut T[..], mean: &mut T[..], velocity: &mut T[..], skip: u32[],
        lr: impl Into<f64>, rate: impl Into<f64>, eps: impl Into<f64>, decay: impl Into<f64>,
        momentum: impl Into<f64>, centered: bool, maximize: bool,
    ) {
        let grad = slope(param, grad, decay, maximize);
        let (new_square, new_mean) = (square + (grad * grad - square) * rate, mean + (grad - mean) * rate);
        let spread = if centered { new_square - new_mean * new_mean } else { new_square };
        let new_velocity = momentum * velocity + grad / (spread.sqrt() + eps);
        *square = if skip != 0 { square } else { new_square };
        *mean = if skip != 0 { mean } else { new_mean };
        *velocity = if skip != 0 { velocity } else { new_velocity };
        *param = if skip != 0 { param } else { param - lr * new_velocity };
    }
}
