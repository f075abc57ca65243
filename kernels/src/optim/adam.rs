//! Adam and AdamW, which differ only in how weights decay.

use kernova::Result;
use kernova::prelude::*;

use super::Optimizer;
use super::rule::{Rule, Update, slope};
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
        /// Whether the divisor comes from the greatest average of squares so far.
        amsgrad: bool = false,
        /// Whether to climb the gradient.
        maximize: bool = false,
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
        /// Whether the divisor comes from the greatest average of squares so far.
        amsgrad: bool = false,
        /// Whether to climb the gradient.
        maximize: bool = false,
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
        [("exp_avg", 0.0), ("exp_avg_sq", 0.0), ("max_exp_avg_sq", 0.0)][..2 + usize::from(self.amsgrad)].to_vec()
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
        let AdamWOptions { lr, betas, eps, weight_decay, amsgrad, maximize } = *self;
        AdamOptions { lr, betas, eps, weight_decay, amsgrad, maximize }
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
        let Update { param, grad, buffers, skip, skipped, attempts } = update;
        // 0.999 as an `f32` is off by 1e-5 of its distance from 1, so the host takes differences and logarithms.
        let [(rate1, log1), (rate2, log2)] =
            [self.betas.0, self.betas.1].map(|beta| (1.0 - beta, beta.ln().max(-100.0)));
        let AdamOptions { lr, eps, maximize, .. } = *self;
        macro_rules! launch {
            ($graph:ident($($buffer:ident),*)) => {
                $graph(
                    param, grad, $($buffer,)* skip, skipped, attempts,
                    lr, rate1, log1, rate2, log2, eps, decay, shrink, maximize,
                )
            };
        }
        match buffers {
            [mean, square] => launch!(adam(mean, square)),
            [mean, square, peak] => launch!(amsgrad(mean, square, peak)),
            _ => unreachable!("Adam keeps two or three buffers"),
        }
    }
}

graph! {
    #[max_stages(1)]
    fn adam<T: Float>(
        param: &mut T[..], grad: T[..], mean: &mut T[..], square: &mut T[..],
        skip: u32[], skipped: u32[], attempts: u32,
        lr: impl Into<f64>, rate1: impl Into<f64>, log_beta1: impl Into<f64>, rate2: impl Into<f64>,
        log_beta2: impl Into<f64>, eps: impl Into<f64>, decay: impl Into<f64>, shrink: impl Into<f64>, maximize: bool,
    ) {
        let grad = slope(param, grad, decay, maximize);
        let (new_mean, new_square) = (mean + (grad - mean) * rate1, square + (grad * grad - square) * rate2);
        let change = change(new_mean, new_square, attempts - skipped, lr, log_beta1, log_beta2, eps);
        *mean = if skip != 0 { mean } else { new_mean };
        *square = if skip != 0 { square } else { new_square };
        *param = if skip != 0 { param } else { param - shrink * param - change };
    }

    #[max_stages(1)]
    fn amsgrad<T: Float>(
        param: &mut T[..], grad: T[..], mean: &mut T[..], square: &mut T[..], peak: &mut T[..],
        skip: u32[], skipped: u32[], attempts: u32,
        lr: impl Into<f64>, rate1: impl Into<f64>, log_beta1: impl Into<f64>, rate2: impl Into<f64>,
        log_beta2: impl Into<f64>, eps: impl Into<f64>, decay: impl Into<f64>, shrink: impl Into<f64>, maximize: bool,
    ) {
        let grad = slope(param, grad, decay, maximize);
        let (new_mean, new_square) = (mean + (grad - mean) * rate1, square + (grad * grad - square) * rate2);
        let new_peak = if peak > new_square { peak } else { new_square };
        let change = change(new_mean, new_peak, attempts - skipped, lr, log_beta1, log_beta2, eps);
        *peak = if skip != 0 { peak } else { new_peak };
        *mean = if skip != 0 { mean } else { new_mean };
        *square = if skip != 0 { square } else { new_square };
        *param = if skip != 0 { param } else { param - shrink * param - change };
    }

    /// What a step takes from a parameter, once the averages are corrected for having started at zero.
    #[launcher(none)]
    fn change<T: Float>(
        mean: T[..], square: T[..], step: u32[],
        lr: impl Into<f64>, log_beta1: impl Into<f64>, log_beta2: impl Into<f64>, eps: impl Into<f64>,
    ) -> T[..] {
        let step = as_float::<T>(step);
        let (correction1, correction2) = (-(step * log_beta1).exp_m1(), -(step * log_beta2).exp_m1());
        lr / correction1 * mean / (square.sqrt() * correction2.sqrt().recip() + eps)
    }
}
