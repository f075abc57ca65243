//! A multilayer perceptron of any depth.

use kernova::prelude::*;
use kernova::{AsView, Error, Result, View};

use super::{linear, linear_backward, relu, relu_backward};
use crate::ops::{self, Generator};
use crate::shape::{blame, refuse};

/// Linear layers with a ReLU between each and the next.
///
/// ```
/// use kernova::prelude::*;
/// use kernova_kernels::optim::{Sgd, SgdOptions};
/// use kernova_kernels::{nn, ops};
///
/// let (device, mut generator) = (Device::cpu(), ops::Generator::new(1));
/// let mut mlp = nn::Mlp::<f32>::new(&device, &[4, 16, 2], &mut generator)?;
/// let mut sgd = Sgd::new(mlp.parameters(), SgdOptions::default().lr(0.1))?;
/// let (x, target) = (ops::randn(&device, [8, 4], &mut generator)?, Tensor::zeros(&device, [8, 2])?);
///
/// let trace = mlp.trace(&x)?;
/// let grad = nn::mse_loss_backward(&ops::full(&device, [], 1.0)?, trace.output(), &target)?;
/// let (_, grads) = mlp.backward(&grad, &trace)?;
/// sgd.step(mlp.parameters_mut(), &grads)?;
/// # kernova::Result::<()>::Ok(())
/// ```
#[derive(Debug)]
pub struct Mlp<T: Float> {
    parameters: Vec<Tensor<T>>,
}

/// What one pass of an [`Mlp`] has computed, for [`Mlp::backward`].
#[derive(Debug)]
pub struct MlpTrace<'a, T: Float> {
    input: View<'a, T>,
    hidden: Vec<Tensor<T>>,
    output: Tensor<T>,
}

impl<T: Float> Mlp<T> {
    /// A network with these sizes, from the input's to the output's. As in PyTorch, each layer's
    /// weight and bias start out uniform within `1 / sqrt(inputs)` of zero.
    pub fn new(device: &Device, sizes: &[usize], generator: &mut Generator) -> Result<Mlp<T>> {
        if sizes.len() < 2 {
            let reason = format!("`sizes` needs the input's and the output's, but is {sizes:?}");
            return Err(Error::invalid_argument("Mlp::new", reason));
        }
        let mut parameters = Vec::new();
        for (&inputs, &outputs) in sizes.iter().zip(&sizes[1..]) {
            let bound = if inputs == 0 { 0.0 } else { (inputs as f64).sqrt().recip() };
            for shape in [&[outputs, inputs][..], &[outputs]] {
                parameters.push(centered(&ops::rand(device, shape, generator)?, bound)?);
            }
        }
        Ok(Mlp { parameters })
    }

    /// A network with these [`parameters`](Self::parameters).
    pub fn from_parameters(parameters: Vec<Tensor<T>>) -> Result<Mlp<T>> {
        const NAME: &str = "Mlp::from_parameters";
        let (layers @ [_, ..], []) = parameters.as_chunks() else {
            let reason = format!("expected a weight and a bias for each layer, but got {} tensors", parameters.len());
            return Err(Error::invalid_argument(NAME, reason));
        };
        let mut width = None;
        for (layer, [weight, bias]) in layers.iter().enumerate() {
            match (weight.shape(), bias.shape()) {
                (&[outputs, inputs], &[biases]) if biases == outputs && width.is_none_or(|width| width == inputs) => {
                    width = Some(outputs);
                }
                (weight, bias) => {
                    let inputs = width.map_or("In".to_owned(), |width| width.to_string());
                    let reason = format!("layer {layer} needs [Out, {inputs}] and [Out]");
                    return refuse(NAME, &reason, &[("weight", weight), ("bias", bias)]);
                }
            }
        }
        Ok(Mlp { parameters })
    }

    /// Each layer's weight, as `[Out, In]`, and then its bias.
    pub fn parameters(&self) -> &[Tensor<T>] {
        &self.parameters
    }

    /// The [`parameters`](Self::parameters), for an optimizer to change.
    pub fn parameters_mut(&mut self) -> &mut [Tensor<T>] {
        &mut self.parameters
    }

    /// The output for `x`, whose last axis has the first of the sizes. Each layer is one stage.
    pub fn forward(&self, x: &(impl AsView<T> + ?Sized)) -> Result<Tensor<T>> {
        Ok(self.trace(x)?.output)
    }

    /// Like [`forward`](Self::forward), and keeps what [`backward`](Self::backward) needs.
    pub fn trace<'a>(&self, x: &'a (impl AsView<T> + ?Sized)) -> Result<MlpTrace<'a, T>> {
        let layers = self.layers();
        let mut outputs: Vec<Tensor<T>> = Vec::new();
        for (layer, [weight, bias]) in layers.iter().enumerate() {
            let input = outputs.last().map_or(x.as_view(), AsView::as_view);
            let apply = if layer + 1 == layers.len() { linear } else { linear_relu };
            outputs.push(apply(&input, weight, bias).map_err(blame("Mlp::forward"))?);
        }
        let output = outputs.pop().expect("there is at least one layer");
        Ok(MlpTrace { input: x.as_view(), hidden: outputs, output })
    }

    /// The gradients of the input and of each of the [`parameters`](Self::parameters), given that of
    /// the trace's output.
    pub fn backward(
        &self,
        grad: &(impl AsView<T> + ?Sized),
        trace: &MlpTrace<'_, T>,
    ) -> Result<(Tensor<T>, Vec<Tensor<T>>)> {
        const NAME: &str = "Mlp::backward";
        if trace.hidden.len() + 1 != self.layers().len() {
            return Err(Error::invalid_argument(NAME, "the trace comes from a network of another depth"));
        }
        let (mut flowing, mut grads) = (None::<Tensor<T>>, Vec::new());
        for (layer, [weight, _]) in self.layers().iter().enumerate().rev() {
            let grad = flowing.as_ref().map_or(grad.as_view(), AsView::as_view);
            let hidden = layer.checked_sub(1).map(|before| &trace.hidden[before]);
            let input = hidden.map_or(trace.input.clone(), AsView::as_view);
            let (grad_input, grad_weight, grad_bias) = linear_backward(&grad, &input, weight).map_err(blame(NAME))?;
            grads.extend([grad_bias, grad_weight]);
            flowing = Some(if hidden.is_some() { relu_backward(&grad_input, &input)? } else { grad_input });
        }
        grads.reverse();
        Ok((flowing.expect("there is at least one layer"), grads))
    }

    fn layers(&self) -> &[[Tensor<T>; 2]] {
        self.parameters.as_chunks().0
    }
}

impl<T: Float> MlpTrace<'_, T> {
    /// What [`Mlp::forward`] gives.
    pub fn output(&self) -> &Tensor<T> {
        &self.output
    }
}

graph! {
    fn centered<T: Float>(uniform: T[..], bound: impl Into<f64>) -> T[..] {
        (2.0 * uniform - 1.0) * bound
    }

    #[max_stages(1)]
    fn linear_relu<T: Float>(x: T[.., In], weight: T[Out, In], bias: T[Out]) -> T[.., Out] {
        relu(linear(x, weight, bias))
    }
}
