//! Adam and AdamW, which differ only in how weights decay.

use kernova::Result;
use kernova::prelude::*;

use super::Optimizer;
use super::rule::{Rule, Update};
use crate::count::as_float;
use crate::options::{options, require, require_not_negative};

/// Adam.
pub type Adam<T> = Optimizer<T, AdamOptions>;

/// Adam with weight decay that bypasses the running averages.
pub type AdamW<T> = Optimizer<T, AdamWOptions>;

options! {
    /// The options of [`Adam`].
    AdamOptions {
        /// The learning rate.
        lr: f64 = 1e-3,
        /// The share that each step keeps of the averages of the gradient and of its square.
        betas: (f64, f64) = (0.9, 0.999),
        /// What is added to the divisor.
        eps: f64 = 1e-8,
        /// The share of a parameter that is added to its gradient.
        weight_decay: f64 = 0.0,
    }
}

options! {
    /// The options of [`AdamW`].
    AdamWOptions {
        /// The learning rate.
        lr: f64 = 1e-3,
        /// The share that each step keeps of the averages of the gradient and of its square.
        betas: (f64, f64) = (0.9, 0.999),
        /// What is added to the divisor.
        eps: f64 = 1e-8,
        /// The share of a parameter, times the learning rate, that each step takes from it.
        weight_decay: f64 = 1e-2,
    }
}

impl Rule for AdamOptions {
    const NAME: &str = "Adam";

    fn check(&self) -> Result<()> {
        self.check_as(Self::NAME)
    }

    fn with_lr(self, lr: f64) -> Self {
        self.lr(lr)
    }

    fn buffers(&self) -> Vec<(&'static str, f64)> {
        vec![("exp_avg", 0.0), ("exp_avg_sq", 0.0)]
    }

    fn update<T: Float>(&self, update: Update<'_, T>) -> Result<()> {
        self.launch(update, self.weight_decay, 0.0)
    }
}

impl Rule for AdamWOptions {
    const NAME: &str = "AdamW";

    fn check(&self) -> Result<()> {
        self.as_adam().check_as(Self::NAME)
    }

    fn with_lr(self, lr: f64) -> Self {
        self.lr(lr)
    }

    fn buffers(&self) -> Vec<(&'static str, f64)> {
        self.as_adam().buffers()
    }

    fn update<T: Float>(&self, update: Update<'_, T>) -> Result<()> {
        self.as_adam().launch(update, 0.0, self.lr * self.weight_decay)
    }
}

impl AdamWOptions {
    fn as_adam(&self) -> AdamOptions {
        let AdamWOptions { lr, betas, eps, weight_decay } = *self;
        AdamOptions { lr, betas, eps, weight_decay }
    }
}

impl AdamOptions {
    fn check_as(&self, name: &'static str) -> Result<()> {
        for beta in [self.betas.0, self.betas.1] {
            require(name, "betas", beta, (0.0..1.0).contains(&beta), "at least 0 and less than 1")?;
        }
        require_not_negative(name, &[("lr", self.lr), ("eps", self.eps), ("weight_decay", self.weight_decay)])
    }

    fn launch<T: Float>(&self, update: Update<'_, T>, decay: f64, shrink: f64) -> Result<()> {
        let Update { param, grad, buffers: [mean, square], skip, skipped, attempts } = update else {
            unreachable!("Adam keeps two buffers")
        };
        // 0.999 as an `f32` is off by 1e-5 of its distance from 1, so the host takes differences and logarithms.
        let [(rate1, log1), (rate2, log2)] =
            [self.betas.0, self.betas.1].map(|beta| (1.0 - beta, beta.ln().max(-100.0)));
        let AdamOptions { lr, eps, .. } = *self;
        adam(param, grad, mean, square, skip, skipped, attempts, lr, rate1, log1, rate2, log2, eps, decay, shrink)
    }
}

graph! {
    #[max_stages(1)]
    fn adam<T: Float>(
        param: &mut T[..], grad: T[..], mean: &mut T[..], square: &mut T[..],
        skip: u32[], skipped: u32[], attempts: u32,
        lr: impl Into<f64>, rate1: impl Into<f64>, log_beta1: impl Into<f64>, rate2: impl Into<f64>,
        log_beta2: impl Into<f64>, eps: impl Into<f64>, decay: impl Into<f64>, shrink: impl Into<f64>,
    ) {
        let step = as_float::<T>(attempts - skipped);
        let (correction1, correction2) = (-(step * log_beta1).exp_m1(), -(step * log_beta2).exp_m1());
        let grad = grad + decay * param;
        let new_mean = mean + (grad - mean) * rate1;
        let new_square = square + (grad * grad - square) * rate2;
        let change = lr / correction1 * new_mean / (new_square.sqrt() * correction2.sqrt().recip() + eps);
        *mean = if skip != 0 { mean } else { new_mean };
        *square = if skip != 0 { square } else { new_square };
        *param = if skip != 0 { param } else { param - shrink * param - change };
    }
}
