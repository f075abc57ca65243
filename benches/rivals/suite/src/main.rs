//! Serves Kernova's side of `suite.py`, on the device that `KERNOVA_DEVICE` picks.
//!
//! The numbers after a graph's name describe its inputs. Each has a kind, a rank and its sizes. The kind is 0 for `f32`,
//! 1 for `f64`, 2 for `bf16`, and otherwise the bound of some ids.

mod graphs;

use graphs::*;
use kernova::prelude::*;
use kernova_kernels::nn::{self, Conv2dOptions};
use protocol::{Result, Work, converted};

#[derive(Default)]
struct Inputs {
    singles: Vec<Tensor<f32>>,
    doubles: Vec<Tensor<f64>>,
    halves: Vec<Tensor<bf16>>,
    ids: Vec<Tensor<u32>>,
}

impl Inputs {
    fn new(device: &Device, mut numbers: &[usize]) -> Result<Inputs> {
        let (mut inputs, mut seed) = (Inputs::default(), 0);
        while let &[kind, rank, ref rest @ ..] = numbers {
            let shape;
            (shape, numbers) = rest.split_at_checked(rank).ok_or("a shape is cut short")?;
            seed += 1;
            match kind {
                0 => inputs.singles.push(tensor(device, shape, seed, |x| x)?),
                1 => inputs.doubles.push(tensor(device, shape, seed, f64::from)?),
                2 => inputs.halves.push(tensor(device, shape, seed, bf16::from_f32)?),
                _ => {
                    inputs.ids.push(tensor(device, shape, seed, |x| ((f64::from(x) + 1.0) / 2.0 * kind as f64) as u32)?)
                }
            }
        }
        Ok(inputs)
    }
}

fn tensor<T: Element>(device: &Device, shape: &[usize], seed: u32, convert: impl Fn(f32) -> T) -> Result<Tensor<T>> {
    Ok(Tensor::from_slice(device, &converted(shape.iter().product(), seed, |number| convert(number / 4.0)), shape)?)
}

/// Reads the numbers of a call's results, one result after another.
type Reader = Box<dyn Fn() -> Result<Vec<f32>>>;

fn reader<T: Float, const N: usize>(results: impl Into<[Tensor<T>; N]>) -> Reader {
    let results = results.into();
    Box::new(move || {
        let each: kernova::Result<Vec<_>> = results.iter().map(Tensor::to_vec).collect();
        Ok(each?.into_iter().flatten().map(T::to_f32).collect())
    })
}

fn call(name: &str, Inputs { singles: x, doubles, halves, ids }: &Inputs) -> Result<Reader> {
    let padded = |weight: &Tensor<f32>| Conv2dOptions::default().padding([weight.shape()[3] / 2; 2]);
    let result = match name {
        "matmul_f64" => return Ok(reader([matmul(&doubles[0], &doubles[1])?])),
        "matmul_bf16" => return Ok(reader([matmul(&halves[0], &halves[1])?])),
        "layer_norm_gradients" => return Ok(reader(layer_norm_gradients(&x[0], &x[1], &x[2], &x[3])?)),
        "attention_gradients" => return Ok(reader(attention_gradients(&x[0], &x[1], &x[2], &x[3])?)),
        "lstm_cell" => return Ok(reader(lstm_cell(&x[0], &x[1])?)),
        "strided_gradients" => {
            return Ok(reader(nn::conv2d_backward(&x[0], &x[1], &x[2], padded(&x[2]).stride([2, 2]))?));
        }
        "first_layer" => nn::conv2d(&x[0], &x[1], None, padded(&x[1]).stride([2, 2])),
        "depthwise" => nn::conv2d(&x[0], &x[1], None, padded(&x[1]).groups(x[1].shape()[0])),
        "matmul" => matmul(&x[0], &x[1]),
        "batched" => batched(&x[0], &x[1]),
        "batched_rows" => batched_rows(&x[0], &x[1]),
        "matrix_vector" => matrix_vector(&x[0], &x[1]),
        "vector_matrix" => vector_matrix(&x[0], &x[1]),
        "dense_gelu" => dense_gelu(&x[0], &x[1], &x[2]),
        "experts" => experts(&x[0], &x[1], &x[2], &ids[0]),
        "covariance" => covariance(&x[0]),
        "atax" => atax(&x[0], &x[1]),
        "squared_distances" => squared_distances(&x[0], &x[1]),
        "manhattan" => manhattan(&x[0], &x[1]),
        "nearest" => nearest(&x[0], &x[1]),
        "shortest_paths" => shortest_paths(&x[0], &x[1]),
        "gravity" => gravity(&x[0], &x[1]),
        "column_sums" => column_sums(&x[0]),
        "group_norm" => group_norm(&x[0], &x[1], &x[2]),
        "log_sum_exp" => log_sum_exp(&x[0]),
        "channel_softmax" => channel_softmax(&x[0]),
        "cosine" => cosine(&x[0], &x[1]),
        "running_sums" => running_sums(&x[0]),
        "divergence" => divergence(&x[0], &x[1]),
        "cross_entropy_gradient" => cross_entropy_gradient(&x[0], &ids[0]),
        "embedding_bag" => embedding_bag(&x[0], &ids[0]),
        "embedding" => embedding(&x[0], &x[1], &ids[0]),
        "embedding_gradient" => embedding_gradient(&x[0], &x[1], &ids[0]),
        "rotary" => rotary(&x[0], &x[1], &x[2]),
        "upsample" => upsample(&x[0]),
        "swap_last" => swap_last(&x[0]),
        "split_heads" => split_heads(&x[0]),
        "channels_last" => channels_last(&x[0], &x[1]),
        "conv1d" => conv1d(&x[0], &x[1]),
        "average_pool" => average_pool(&x[0]),
        "jacobi" => jacobi(&x[0]),
        "heat" => heat(&x[0]),
        "attention" => attention(&x[0], &x[1], &x[2]),
        "mish" => mish(&x[0]),
        "arc_distance" => arc_distance(&x[0], &x[1], &x[2], &x[3]),
        _ => return Err(format!("there is no graph named {name}").into()),
    };
    Ok(reader([result?]))
}

struct Prepared {
    device: Device,
    name: String,
    inputs: Inputs,
    last: Option<Reader>,
}

impl Work for Prepared {
    fn call(&mut self) -> Result<()> {
        // The old result goes back to the pool first, as it does in a model.
        self.last = None;
        self.last = Some(call(&self.name, &self.inputs)?);
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        Ok(self.device.synchronize()?)
    }

    fn result(&mut self) -> Result<Vec<f32>> {
        self.last.as_ref().ok_or("nothing has been called")?()
    }
}

fn main() -> Result<()> {
    protocol::serve(|name, numbers| {
        let device = Device::best()?;
        Ok(Some(Prepared {
            inputs: Inputs::new(&device, numbers)?,
            device,
            name: name.trim_start_matches("suite/").to_owned(),
            last: None,
        }))
    })
}
