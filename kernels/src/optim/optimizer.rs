//! What all optimizers share: checking their arguments, counting steps, and keeping state.

use std::collections::BTreeMap;

use kernova::prelude::*;
use kernova::{AsView, AsViewMut, Error, Result};

use super::rule::{Algorithm, Update};
use crate::ops;
use crate::shape::{blame, refuse};

/// An optimizer, such as [`Sgd`](super::Sgd) or [`AdamW`](super::AdamW), with the state that it keeps
/// for a list of parameters. It does not hold the parameters themselves.
///
/// State has the type of the parameters. For half precision, see [`amp`](crate::amp).
#[derive(Debug)]
pub struct Optimizer<T: Float, A> {
    options: A,
    slots: Vec<Slot<T>>,
    attempts: u32,
    skipped: Tensor<u32>,
    /// The `skip` of a step that no loss scaler guards.
    zero: Tensor<u32>,
}

#[derive(Debug)]
struct Slot<T: Float> {
    shape: Vec<usize>,
    buffers: Vec<Tensor<T>>,
}

/// A copy of an optimizer's state.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct StateDict<T: Float> {
    /// How many steps it has taken, apart from any that a loss scaler skipped.
    pub step: u32,
    /// Each buffer, under its parameter's position and PyTorch's name for it, as in `0.exp_avg`.
    pub buffers: BTreeMap<String, Tensor<T>>,
}

impl<T: Float, A: Algorithm> Optimizer<T, A> {
    /// An optimizer for these parameters, which are on one device.
    pub fn new(params: &[impl AsView<T>], options: A) -> Result<Self> {
        options.check()?;
        let Some(device) = params.first().map(AsView::device) else {
            return Err(Error::invalid_argument(A::NAME, "the list of parameters is empty"));
        };
        let mut slots = Vec::new();
        for (position, param) in params.iter().enumerate() {
            require_device(A::NAME, "parameter", position, param.device(), device)?;
            let buffer = |(_, first)| ops::full(device, param.shape(), T::from_f64(first));
            let buffers = options.buffers().into_iter().map(buffer).collect::<Result<_>>()?;
            slots.push(Slot { shape: param.shape().to_vec(), buffers });
        }
        let (skipped, zero) = (Tensor::zeros(device, [])?, Tensor::zeros(device, [])?);
        Ok(Optimizer { options, slots, attempts: 0, skipped, zero })
    }

    /// Updates each parameter in place, in one launch. Both lists are in the order that
    /// [`new`](Self::new) was given. If any shape is wrong, nothing changes.
    pub fn step(&mut self, params: &mut [impl AsViewMut<T>], grads: &[impl AsView<T>]) -> Result<()> {
        self.step_unless(None, params, grads)
    }

    /// A step that changes nothing unless `skip` holds zero.
    pub(crate) fn step_unless(
        &mut self,
        skip: Option<&Tensor<u32>>,
        params: &mut [impl AsViewMut<T>],
        grads: &[impl AsView<T>],
    ) -> Result<()> {
        self.check_list("parameter", params)?;
        self.check_list("gradient", grads)?;
        if let Some(skip) = skip {
            count_skip(&mut self.skipped, skip).map_err(blame(A::NAME))?;
        }
        self.attempts = self.attempts.saturating_add(1);
        let (skip, skipped, attempts) = (skip.unwrap_or(&self.zero), &self.skipped, self.attempts);
        for ((param, grad), Slot { buffers, .. }) in params.iter_mut().zip(grads).zip(&mut self.slots) {
            let (param, grad) = (&mut param.as_view_mut(), &grad.as_view());
            self.options.update(Update { param, grad, buffers, skip, skipped, attempts }).map_err(blame(A::NAME))?;
        }
        Ok(())
    }

    /// The options in force.
    pub fn options(&self) -> &A {
        &self.options
    }

    /// Sets the learning rate of later steps.
    pub fn set_lr(&mut self, lr: f64) -> Result<()> {
        let options = self.options.with_lr(lr);
        options.check()?;
        self.options = options;
        Ok(())
    }

    /// Copies the state out. This waits for the device.
    ///
    /// ```
    /// use kernova::prelude::*;
    /// use kernova_kernels::optim::{AdamW, AdamWOptions};
    ///
    /// let weight = Tensor::<f32>::zeros(&Device::cpu(), [3])?;
    /// let state = AdamW::new(&[&weight], AdamWOptions::default())?.state_dict()?;
    /// assert_eq!(state.buffers["0.exp_avg"].shape(), [3]);
    ///
    /// let mut resumed = AdamW::new(&[&weight], AdamWOptions::default())?;
    /// resumed.load_state_dict(&state)?;
    /// # kernova::Result::<()>::Ok(())
    /// ```
    pub fn state_dict(&self) -> Result<StateDict<T>> {
        self.copy_state(self.skipped.to_vec().map_err(blame("state_dict"))?[0])
    }

    /// Like [`state_dict`](Self::state_dict), without blocking.
    pub async fn state_dict_async(&self) -> Result<StateDict<T>> {
        self.copy_state(self.skipped.to_vec_async().await?[0])
    }

    fn copy_state(&self, skipped: u32) -> Result<StateDict<T>> {
        let copies = self.slots.iter().flat_map(|slot| &slot.buffers).map(ops::copy);
        let buffers = self.keys().into_iter().zip(copies).map(|(key, copy)| Ok((key, copy?)));
        Ok(StateDict { step: self.attempts - skipped, buffers: buffers.collect::<Result<_>>()? })
    }

    /// Restores a state, from any device. If it does not suit this optimizer, nothing changes.
    pub fn load_state_dict(&mut self, state: &StateDict<T>) -> Result<()> {
        let copies = self.in_order(state)?.into_iter().map(|saved| saved.to_device(self.zero.device()));
        let copies = copies.collect::<Result<_>>().map_err(blame("load_state_dict"))?;
        self.restore(state.step, copies)
    }

    /// Like [`load_state_dict`](Self::load_state_dict), without blocking. If the future is dropped,
    /// nothing changes.
    pub async fn load_state_dict_async(&mut self, state: &StateDict<T>) -> Result<()> {
        let mut copies = Vec::new();
        for saved in self.in_order(state)? {
            copies.push(saved.to_device_async(self.zero.device()).await?);
        }
        self.restore(state.step, copies)
    }

    /// The buffers of a state in this optimizer's order, if they suit it.
    fn in_order<'a>(&self, state: &'a StateDict<T>) -> Result<Vec<&'a Tensor<T>>> {
        let keys = self.keys();
        if let Some(key) = state.buffers.keys().find(|key| !keys.contains(key)) {
            return Err(Error::invalid_argument(A::NAME, format!("the state has `{key}`, which this optimizer lacks")));
        }
        let find = |(key, own): (&String, &Tensor<T>)| match state.buffers.get(key) {
            Some(saved) if saved.shape() == own.shape() => Ok(saved),
            Some(saved) => {
                refuse(A::NAME, &format!("the state needs shape {:?}", own.shape()), &[(key, saved.shape())])
            }
            None => Err(Error::invalid_argument(A::NAME, format!("the state lacks `{key}`"))),
        };
        keys.iter().zip(self.slots.iter().flat_map(|slot| &slot.buffers)).map(find).collect()
    }

    fn restore(&mut self, step: u32, copies: Vec<Tensor<T>>) -> Result<()> {
        self.skipped.fill(0)?;
        self.attempts = step;
        self.slots.iter_mut().flat_map(|slot| &mut slot.buffers).zip(copies).for_each(|(own, copy)| *own = copy);
        Ok(())
    }

    fn keys(&self) -> Vec<String> {
        let names = self.options.buffers();
        let keys = |position| names.iter().map(move |(name, _)| format!("{position}.{name}"));
        (0..self.slots.len()).flat_map(keys).collect()
    }

    fn check_list(&self, what: &str, tensors: &[impl AsView<T>]) -> Result<()> {
        if tensors.len() != self.slots.len() {
            let reason = format!("it was made for {} parameters, but got {} {what}s", self.slots.len(), tensors.len());
            return Err(Error::invalid_argument(A::NAME, reason));
        }
        for (position, (tensor, slot)) in tensors.iter().zip(&self.slots).enumerate() {
            require_device(A::NAME, what, position, tensor.device(), self.zero.device())?;
            if tensor.shape() != slot.shape {
                let reason = format!("{what} {position} is {:?}, but must be {:?}", tensor.shape(), slot.shape);
                return Err(Error::invalid_argument(A::NAME, reason));
            }
        }
        Ok(())
    }
}

fn require_device(operation: &'static str, what: &str, position: usize, found: &Device, wanted: &Device) -> Result<()> {
    if found.mixes_with(wanted) {
        return Ok(());
    }
    let reason = format!("{what} {position} is not on the optimizer's queue; move it with `to_device`");
    Err(Error::invalid_argument(operation, reason))
}

#[kernel]
fn count_skip(skipped: &mut [u32], skip: &[u32]) {
    skipped[0] += (skip[0] != 0) as u32;
}
