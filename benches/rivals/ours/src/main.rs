//! Serves Kernova's side of the comparison, on the device that `KERNOVA_DEVICE` picks. The arguments
//! are the folders of distilgpt2 and of ResNet-18.

#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../../../examples/models/gpt2/src/model.rs"]
mod gpt2;
mod layers;
#[path = "../../../../examples/models/resnet/src/model.rs"]
mod resnet;
#[path = "../../../workloads.rs"]
mod workloads;

use kernova::prelude::*;
use kernova_kernels::ops;
use protocol::{Result, Work, converted, numbers};
use workloads::{Workload, workload};

type Call = Box<dyn FnMut(&mut Tensor<f32>) -> Result<()>>;

struct Prepared {
    call: Call,
    result: Tensor<f32>,
}

impl Work for Prepared {
    fn call(&mut self) -> Result<()> {
        (self.call)(&mut self.result)
    }

    fn wait(&mut self) -> Result<()> {
        Ok(self.result.device().synchronize()?)
    }

    fn result(&mut self) -> Result<Vec<f32>> {
        Ok(self.result.to_vec()?)
    }

    fn peak_bytes(&self) -> u64 {
        self.result.device().stats().peak_bytes
    }
}

fn main() -> Result<()> {
    let folder = |position| std::env::args().nth(position).ok_or("the folders of the models are missing");
    protocol::serve(|name, sizes| {
        let device = Device::best()?;
        let call: Call = match (name, sizes) {
            ("gpt2", &[prompt, tokens]) => {
                let model = gpt2::Model::load(&device, &folder(1)?)?;
                Box::new(move |logits| generate(&model, prompt, tokens, logits))
            }
            ("resnet", &[batch, side]) => {
                let model = resnet::Model::load(&device, &folder(2)?)?;
                let pictures =
                    Tensor::from_slice(&device, &numbers(batch * 3 * side * side, 1), [batch, 3, side, side])?;
                Box::new(move |logits| model.forward(&pictures).map(|new| *logits = new))
            }
            _ => {
                if let Some(call) = layers::layer(&device, name, sizes)? {
                    return Ok(Some(Prepared { call, result: Tensor::zeros(&device, [0])? }));
                }
                let Some(Workload { mut call, result }) = workload(&device, name, sizes)? else { return Ok(None) };
                return Ok(Some(Prepared { call: Box::new(move |result| Ok(call(result)?)), result }));
            }
        };
        Ok(Some(Prepared { call, result: Tensor::zeros(&device, [0])? }))
    })
}

/// Takes the likeliest token each time, and leaves the last logits.
fn generate(model: &gpt2::Model, prompt: usize, tokens: usize, logits: &mut Tensor<f32>) -> Result<()> {
    let (mut ids, mut cache): (Vec<u32>, _) = ((1000..).take(prompt).collect(), model.cache(prompt + tokens)?);
    for _ in 0..tokens {
        *logits = model.forward(&ids, &mut cache)?;
        ids = ops::argmax(logits)?.to_vec()?;
    }
    Ok(())
}
