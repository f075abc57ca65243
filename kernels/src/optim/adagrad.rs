//! AdaGrad.

use kernova::Result;
use kernova::prelude::*;

use super::Optimizer;
use super::rule::{Rule, Update, slope};
use crate::count::as_float;
use crate::options::{options, require_not_negative};

/// AdaGrad, which divides each gradient by the root of the sum of its squares so far.
pub type Adagrad<T> = Optimizer<T, AdagradOptions>;

options! {
    /// The options of [`Adagrad`].
    AdagradOptions {
        /// The learning rate.
        lr: f64 = 1e-2,
        /// After `n` steps the learning rate is `lr / (1 + n * lr_decay)`.
        lr_decay: f64 = 0.0,
        /// The share of a parameter that is added to its gradient.
        weight_decay: f64 = 0.0,
        /// Where the sum of squares starts.
        initial_accumulator_value: f64 = 0.0,
        /// What is added to the divisor.
        eps: f64 = 1e-10,
        /// Whether to climb the gradient.
        maximize: bool = false,
    }
}

impl Rule for AdagradOptions {
    const NAME: &str = "Adagrad";

    fn check(&self) -> Result<()> {
        let AdagradOptions { lr, lr_decay, weight_decay, initial_accumulator_value: initial, eps, .. } = *self;
        require_not_negative(Self::NAME, &[("lr", lr), ("lr_decay", lr_decay), ("weight_decay", weight_decay)])?;
        require_not_negative(Self::NAME, &[("initial_accumulator_value", initial), ("eps", eps)])
    }

    fn with_lr(self, lr: f64) -> Self {
        self.lr(lr)
    }

    fn buffers(&self) -> Vec<(&'static str, f64)> {
        vec![("sum", self.initial_accumulator_value)]
    }

    fn update<T: Float>(&self, Update { param, grad, buffers, skip, skipped, attempts }: Update<'_, T>) -> Result<()> {
        let AdagradOptions { lr, lr_decay, eps, weight_decay: decay, .. } = *self;
        adagrad(param, grad, &mut buffers[0], skip, skipped, attempts, lr, lr_decay, eps, decay, self.maximize)
    }
}

graph! {
    #[max_stages(1)]
    fn adagrad<T: Float>(
        param: &mut T[..], grad: T[..], sum: &mut T[..], skip: u32[], skipped: u32[], attempts: u32,
        lr: impl Into<f64>, lr_decay: impl Into<f64>, eps: impl Into<f64>, decay: impl Into<f64>, maximize: bool,
    ) {
        let rate = lr / (1.0 + as_float::<T>(attempts - skipped - 1) * lr_decay);
        let grad = slope(param, grad, decay, maximize);
        let new_sum = sum + grad * grad;
        *sum = if skip != 0 { sum } else { new_sum };
        *param = if skip != 0 { param } else { param - rate * grad / (new_sum.sqrt() + eps) };
    }
}
