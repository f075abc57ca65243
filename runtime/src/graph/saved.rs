//! What the forward function of a `#[differentiable]` graph hands to its backward function.

use std::any::{Any, TypeId};
use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;

use super::Call;
use crate::launch::{invalid, same_device};
use crate::tensor::Shape;
use crate::{Device, Element, Result, Tensor};

/// The name of an argument, and its shape or its bits.
type Fact<'a> = (&'static str, &'a [usize], u64);

/// The values that `G::forward` has saved for `G::backward`, where `G` is a `#[differentiable]` graph.
///
/// It owns its tensors, and `backward` frees each as soon as it can. Passing it with arguments of other shapes, with other
/// scalars or on another device is an error.
///
/// ```
/// use kernova::prelude::*;
///
/// graph! {
///     #[differentiable]
///     fn square(x: f32[N]) -> f32[N] { x * x }
/// }
///
/// let x = Tensor::from_slice(&Device::cpu(), &[3.0], [1])?;
/// let (y, saved): (_, kernova::Saved<square>) = square::forward(&x)?;
/// assert_eq!(square::backward(&y, &x, saved)?.to_vec()?, [54.0]);
/// # kernova::Result::<()>::Ok(())
/// ```
pub struct Saved<G> {
    device: Device,
    /// Tells apart the instances of a generic graph.
    instance: TypeId,
    arguments: Vec<(Shape, u64)>,
    tensors: VecDeque<Box<dyn Any + Send + Sync>>,
    bytes: usize,
    graph: PhantomData<fn() -> G>,
}

/// Saved values that suit the call. Its kernels rely on their sizes.
pub struct Restored(VecDeque<Box<dyn Any + Send + Sync>>);

impl<G> Saved<G> {
    /// How much of the device's memory it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[doc(hidden)]
    pub fn with<T: Element>(mut self, tensor: Tensor<T>) -> Self {
        self.bytes += tensor.len() * size_of::<T>();
        self.tensors.push_back(Box::new(tensor));
        self
    }
}

impl<G> fmt::Debug for Saved<G> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Saved").field("tensors", &self.tensors.len()).field("bytes", &self.bytes).finish_non_exhaustive()
    }
}

impl Restored {
    pub fn take<T: Element>(&mut self) -> Result<Tensor<T>> {
        let tensor = self.0.pop_front().and_then(|tensor| tensor.downcast().ok());
        tensor.map(|tensor| *tensor).ok_or_else(|| invalid("backward", "a saved tensor is missing".to_owned()))
    }
}

impl Call {
    pub fn save<G>(&self, instance: TypeId, facts: &[Fact<'_>]) -> Saved<G> {
        let arguments = facts.iter().map(|&(_, shape, bits)| (Shape::new(shape), bits)).collect();
        Saved { device: self.device.clone(), instance, arguments, tensors: VecDeque::new(), bytes: 0, graph: PhantomData }
    }

    pub fn restore<G>(&self, saved: Saved<G>, instance: TypeId, facts: &[Fact<'_>]) -> Result<Restored> {
        same_device(self.name, &[(facts[0].0, &self.device), ("saved", &saved.device)])?;
        if saved.instance != instance {
            return Err(invalid(self.name, "the saved values are those of other generic arguments".to_owned()));
        }
        for (&(name, shape, bits), (old_shape, old_bits)) in facts.iter().zip(&saved.arguments) {
            if **old_shape != *shape {
                let old_shape = &**old_shape;
                return Err(invalid(self.name, format!("`{name}` has shape {shape:?}, but the saved values are for {old_shape:?}")));
            } else if *old_bits != bits {
                return Err(invalid(self.name, format!("the saved values are for another `{name}`")));
            }
        }
        Ok(Restored(saved.tensors))
    }
}
