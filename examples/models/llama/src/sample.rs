//! Picks the next token on the device, so that only its number comes back.

use checkpoint::Result;
use kernova::prelude::*;
use kernova_kernels::ops;

pub struct Sampler {
    temperature: f32,
    top_k: usize,
    top_p: f32,
    generator: ops::Generator,
}

impl Sampler {
    pub fn new(temperature: f32, top_k: usize, top_p: f32, seed: u64) -> Result<Sampler> {
        if !(0.0..f32::INFINITY).contains(&temperature) || top_k == 0 || !(0.0..=1.0).contains(&top_p) {
            return Err("the temperature cannot be negative, --top-k is at least 1, and --top-p is from 0 to 1".into());
        }
        Ok(Sampler { temperature, top_k, top_p, generator: ops::Generator::new(seed) })
    }

    pub fn sample(&mut self, logits: &Tensor<f32>) -> Result<u32> {
        if self.temperature == 0.0 {
            return Ok(ops::argmax(logits)?.item()?);
        }
        let (best, ids) = ops::topk(logits, self.top_k.min(logits.len()))?;
        let uniform = ops::rand(logits.device(), best.shape(), &mut self.generator)?;
        Ok(draw(&best, &ids, &uniform, self.temperature, self.top_p)?.item()?)
    }
}

graph! {
    /// The logits are in falling order. The greatest one, after Gumbel noise is added, is a draw from their softmax.
    fn draw(logits: f32[K], ids: u32[K], uniform: f32[K], temperature: f32, top_p: f32) -> u32[] {
        let chances = (logits / temperature).softmax(K);
        let is_kept = K.index() == 0 || chances.cumsum(K) - chances < top_p;
        let noisy = logits - temperature * (-uniform.max(1e-30).ln()).ln();
        ids.gather(K, (if is_kept { noisy } else { f32::NEG_INFINITY }).argmax(K))
    }
}
