//! A decoder that predicts the next byte. Only its forward pass is written.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::ops::{self, Generator};

const BYTES: usize = 256;
pub const HEAD_WIDTH: usize = 64;

graph! {
    pub struct Embedding<F: Float> { bytes: F[V, C], positions: F[T, C] }

    pub struct Attention<F: Float> { norm: F[C], query: F[H, D, C], key: F[H, D, C], value: F[H, E, C], output: F[C, H, E] }

    pub struct Mlp<F: Float> { norm: F[C], up: F[Wide, C], down: F[C, Wide] }

    pub struct Block<F: Float> { attention: Attention<F>, mlp: Mlp<F> }

    pub struct Head<F: Float> { norm: F[C], weight: F[V, C] }

    #[launcher(none)]
    fn layer_norm<F: Float>(x: F[B, T, C], weight: F[C]) -> F[B, T, C] {
        (x - x.mean(C)) / (x.var(C) + 1e-5).sqrt() * weight
    }

    #[launcher(none)]
    fn attend<F: Float>(x: F[B, T, C], weights: Attention<F>) -> F[B, T, C] {
        let h = layer_norm(x, weights.norm);
        let q = (h * weights.query).sum(C);
        let k = (h * weights.key).sum(C).rename(T, S);
        let v = (h * weights.value).sum(C).rename(T, S);
        let scores = (q * k).sum(D) / (D.len() as f32).sqrt();
        let masked = if S.index() <= T.index() { scores } else { f32::NEG_INFINITY };
        ((masked.softmax(S) * v).sum(S) * weights.output).sum(H, E)
    }

    #[differentiable]
    #[launcher(none)]
    fn embed<F: Float>(text: u8[B, T], weights: Embedding<F>) -> F[B, T, C] {
        weights.bytes.gather(V, text) + weights.positions
    }

    #[differentiable]
    #[launcher(none)]
    fn block<F: Float>(x: F[B, T, C], weights: Block<F>) -> F[B, T, C] {
        let x = x + attend(x, weights.attention);
        let h = (layer_norm(x, weights.mlp.norm) * weights.mlp.up).sum(C);
        let h = 0.5 * h * (1.0 + (0.797_884_6 * (h + 0.044_715 * h * h * h)).tanh());
        x + (h * weights.mlp.down).sum(Wide)
    }

    #[differentiable]
    #[launcher(none)]
    fn loss<F: Float>(x: F[B, T, C], next: u8[B, T], weights: Head<F>) -> f32[] {
        let logits = (layer_norm(x, weights.norm) * weights.weight).sum(C) as f32;
        -logits.log_softmax(V).gather(V, next).mean()
    }
}

pub type Model<F> = (Embedding<F>, Vec<Block<F>>, Head<F>);

pub fn new<F: Float>(device: &Device, [layers, heads, context]: [usize; 3]) -> Result<Model<F>> {
    let (width, mut generator) = (heads * HEAD_WIDTH, Generator::new(0));
    let spread = Tensor::full(device, [], F::from_f64(0.02))?;
    let mut random = |shape: &[usize]| ops::mul(&ops::randn(device, shape, &mut generator)?, &spread);
    let (norm, projection) = (|| Tensor::full(device, [width], F::from_f64(1.0)), [heads, HEAD_WIDTH, width]);
    let embedding = Embedding { bytes: random(&[BYTES, width])?, positions: random(&[context, width])? };
    let head = Head { norm: norm()?, weight: random(&[BYTES, width])? };
    let block = |_| {
        let (query, key, value) = (random(&projection)?, random(&projection)?, random(&projection)?);
        let attention = Attention { norm: norm()?, query, key, value, output: random(&[width, heads, HEAD_WIDTH])? };
        Ok(Block { attention, mlp: Mlp { norm: norm()?, up: random(&[4 * width, width])?, down: random(&[width, 4 * width])? } })
    };
    Ok((embedding, (0..layers).map(block).collect::<Result<_>>()?, head))
}

/// The loss, and the gradients of `scale` times that.
pub fn gradients<F: Float>(model: &Model<F>, text: &Tensor<u8>, next: &Tensor<u8>, scale: &Tensor<f32>) -> Result<(Tensor<f32>, Model<F>)> {
    let (embedding, blocks, head) = model;
    let ((mut x, embedded), mut tape) = (embed::forward(text, embedding)?, Vec::new());
    for weights in blocks {
        let (y, saved) = block::forward(&x, weights)?;
        tape.push((std::mem::replace(&mut x, y), saved));
    }
    let (loss, saved) = loss::forward(&x, next, head)?;
    let ((mut upstream, of_head), mut of_blocks) = (loss::backward(scale, &x, next, head, saved)?, Vec::new());
    for (weights, (x, saved)) in blocks.iter().zip(tape).rev() {
        let (of_x, of_weights) = block::backward(&upstream, &x, weights, saved)?;
        of_blocks.push(of_weights);
        upstream = of_x;
    }
    of_blocks.reverse();
    Ok((loss, (embed::backward(&upstream, text, embedding, embedded)?, of_blocks, of_head)))
}
