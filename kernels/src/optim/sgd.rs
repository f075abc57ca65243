//! Stochastic gradient descent.

use kernova::prelude::*;
use kernova::{Error, Result};

use super::Optimizer;
use super::rule::{Rule, Update, slope};
use crate::options::{options, require_not_negative};

/// Stochastic gradient descent, with plain or Nesterov momentum or with none.
pub type Sgd<T> = Optimizer<T, SgdOptions>;

options! {
    /// The options of [`Sgd`].
    SgdOptions {
        /// The learning rate.
        lr: f64 = 1e-3,
        /// The share of the last step's direction that is kept.
        momentum: f64 = 0.0,
        /// The share of each gradient after the first that is left out of the momentum.
        dampening: f64 = 0.0,
        /// The share of a parameter that is added to its gradient.
        weight_decay: f64 = 0.0,
        /// Whether the step looks ahead along the momentum. It needs a momentum, and no dampening.
        nesterov: bool = false,
        /// Whether to climb the gradient.
        maximize: bool = false,
    }
}

impl Rule for SgdOptions {
    const NAME: &str = "Sgd";

    fn check(&self) -> Result<()> {
        let SgdOptions { lr, momentum, dampening, weight_decay, nesterov, .. } = *self;
        if nesterov && (momentum == 0.0 || dampening != 0.0) {
            return Err(Error::invalid_argument(Self::NAME, "`nesterov` needs a `momentum`, and no `dampening`"));
        }
        require_not_negative(Self::NAME, &[("lr", lr), ("momentum", momentum), ("weight_decay", weight_decay)])
    }

    fn with_lr(self, lr: f64) -> Self {
        self.lr(lr)
    }

    fn buffers(&self) -> Vec<(&'static str, f64)> {
        if self.momentum == 0.0 { Vec::new() } else { vec![("momentum_buffer", 0.0)] }
    }

    fn update<T: Float>(&self, Update { param, grad, buffers, skip, skipped, attempts }: Update<'_, T>) -> Result<()> {
        let [lr, decay, momentum, uptake] = [self.lr, self.weight_decay, self.momentum, 1.0 - self.dampening];
        let SgdOptions { nesterov, maximize, .. } = *self;
        match buffers {
            [velocity] => sgd_momentum(
                param, grad, velocity, skip, skipped, attempts, lr, decay, momentum, uptake, nesterov, maximize,
            ),
            _ => sgd(param, grad, skip, lr, decay, maximize),
        }
    }
}

graph! {
    #[max_stages(1)]
    fn sgd<T: Float>(
        param: &mut T[..], grad: T[..], skip: u32[], lr: impl Into<f64>, decay: impl Into<f64>, maximize: bool,
    ) {
        *param = if skip != 0 { param } else { param - lr * slope(param, grad, decay, maximize) };
    }

    #[max_stages(1)]
    fn sgd_momentum<T: Float>(
        param: &mut T[..], grad: T[..], velocity: &mut T[..], skip: u32[], skipped: u32[], attempts: u32,
        lr: impl Into<f64>, decay: impl Into<f64>, momentum: impl Into<f64>, uptake: impl Into<f64>,
        nesterov: bool, maximize: bool,
    ) {
        let grad = slope(param, grad, decay, maximize);
        let new_velocity = if attempts - skipped == 1 { grad } else { momentum * velocity + uptake * grad };
        let direction = if nesterov { grad + momentum * new_velocity } else { new_velocity };
        *velocity = if skip != 0 { velocity } else { new_velocity };
        *param = if skip != 0 { param } else { param - lr * direction };
    }
}
