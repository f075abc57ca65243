//! Two convolutions and a linear layer, with `f16` weights. The backward pass is derived at build time.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::{nn, ops};

use crate::data::Pictures;

const FIRST: usize = 16;
const SECOND: usize = 32;

pub struct Network {
    /// The weight and then the bias of each layer.
    pub weights: [Tensor<f16>; 6],
}

impl Network {
    pub fn new(device: &Device, pictures: &Pictures, seed: u32) -> Result<Network> {
        let mut generator = ops::Generator::new(seed.into());
        let mut weight = |shape: [usize; 4]| {
            let deviation = (1.0 / shape[1..].iter().product::<usize>() as f32).sqrt();
            ops::mul_scalar(&ops::randn(device, shape, &mut generator)?, f16::from_f32(deviation))
        };
        let (classes, bias) = (pictures.classes(), |size| Tensor::zeros(device, [size]));
        let (w1, w2) = (weight([FIRST, 1, 3, 3])?, weight([SECOND, FIRST, 3, 3])?);
        let w3 = weight([classes, SECOND, pictures.height / 4, pictures.width / 4])?;
        Ok(Network { weights: [w1, bias(FIRST)?, w2, bias(SECOND)?, w3, bias(classes)?] })
    }

    /// The loss, and `scale` times its gradient for each of the weights.
    pub fn gradients(
        &self,
        x: &Tensor<f16>,
        labels: &Tensor<u32>,
        scale: &Tensor<f32>,
    ) -> Result<(Tensor<f32>, [Tensor<f16>; 6])> {
        let [w1, b1, w2, b2, w3, b3] = &self.weights;
        let (loss, dw1, db1, dw2, db2, dw3, db3) = gradients(x, labels, scale, w1, b1, w2, b2, w3, b3)?;
        Ok((loss, [dw1, db1, dw2, db2, dw3, db3]))
    }

    /// Adds how many pictures it labels correctly.
    pub fn add_correct(&self, correct: &mut Tensor<u32>, x: &Tensor<f16>, labels: &Tensor<u32>) -> Result<()> {
        let [w1, b1, w2, b2, w3, b3] = &self.weights;
        count_matches(correct, &logits(x, w1, b1, w2, b2, w3, b3)?, labels)
    }
}

graph! {
    fn logits(
        x: f16[N, Grey, H, W],
        w1: f16[C1, Grey, KH, KW], b1: f16[C1],
        w2: f16[C2, C1, KH, KW], b2: f16[C2],
        w3: f16[Class, C2, H2, W2], b3: f16[Class],
    ) -> f16[N, Class] {
        let first: f16[N, C1, H1, W1] = nn::relu(nn::graphs::max_pool2d(nn::graphs::conv2d(x, w1, b1, 1, 1, 1), 2, 2, 0));
        let second: f16[N, C2, H2, W2] =
            nn::relu(nn::graphs::max_pool2d(nn::graphs::conv2d(first, w2, b2, 1, 1, 1), 2, 2, 0));
        (second * w3).sum(C2, H2, W2) + b3
    }

    fn gradients(
        x: f16[N, Grey, H, W], labels: u32[N], scale: f32[],
        w1: f16[C1, Grey, KH, KW], b1: f16[C1],
        w2: f16[C2, C1, KH, KW], b2: f16[C2],
        w3: f16[Class, C2, H2, W2], b3: f16[Class],
    ) -> (f32[], f16[C1, Grey, KH, KW], f16[C1], f16[C2, C1, KH, KW], f16[C2], f16[Class, C2, H2, W2], f16[Class]) {
        let loss = nn::cross_entropy(logits(x, w1, b1, w2, b2, w3, b3), labels) as f32;
        let scaled = loss * scale;
        (loss, scaled.grad(w1), scaled.grad(b1), scaled.grad(w2), scaled.grad(b2), scaled.grad(w3), scaled.grad(b3))
    }

    fn count_matches(correct: &mut u32[], logits: f16[N, Class], labels: u32[N]) {
        *correct += ((logits.argmax(Class) == labels) as u32).sum();
    }
}
