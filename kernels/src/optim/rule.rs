//! What sets one optimizer apart from the others.

use kernova::prelude::*;
use kernova::{Result, View, ViewMut};

/// The options of an [`Optimizer`](super::Optimizer), whose type picks its algorithm. The trait is sealed.
pub trait Algorithm: Rule {}

impl<R: Rule> Algorithm for R {}

pub trait Rule: Copy {
    const NAME: &str;

    fn check(&self) -> Result<()>;

    fn with_lr(self, lr: f64) -> Self;

    /// PyTorch's name for each tensor that is kept beside a parameter, and its first value.
    fn buffers(&self) -> Vec<(&'static str, f64)>;

    /// Updates one parameter and its buffers in one launch.
    fn update<T: Float>(&self, update: Update<'_, T>) -> Result<()>;
}

/// The arguments of one update.
///
/// Only the device knows whether a loss scaler has found an overflow. So an update changes nothing
/// unless `skip` is zero, and the number of its step, counted from 1, is `attempts - skipped`.
pub struct Update<'a, T> {
    pub param: &'a mut ViewMut<'a, T>,
    pub grad: &'a View<'a, T>,
    pub buffers: &'a mut [Tensor<T>],
    pub skip: &'a Tensor<u32>,
    pub skipped: &'a Tensor<u32>,
    pub attempts: u32,
}

graph! {
    /// The gradient that a step descends, with its weight decay.
    #[launcher(none)]
    pub(super) fn slope<T: Float>(param: T[..], grad: T[..], decay: impl Into<f64>, maximize: bool) -> T[..] {
        (if maximize { -grad } else { grad }) + decay * param
    }
}
