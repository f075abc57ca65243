//! Kernels that read their inputs several times or through ids. They too must stay in registers and
//! avoid bank conflicts.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::nn::{self, Conv2dOptions};
use kernova_kernels::ops;

use crate::bench::Bench;

pub fn layers<T: Float>(bench: &Bench) -> Result<()> {
    let (x, row, ids) = (bench.zeros::<T>(&[64, 1024]), bench.zeros::<T>(&[1024]), bench.zeros::<u32>(&[64]));
    let n = x.len();
    // With so few rows, one stage goes along them, and another along the columns for the parameters' gradients.
    bench.moves::<T, _>("layer_norm_backward", 4 * n, 1.6, || nn::layer_norm_backward(&x, &x, &row, 1e-5))?;
    bench.moves::<T, _>("rms_norm_backward", 4 * n, 1.6, || nn::rms_norm_backward(&x, &x, &row, 1e-5))?;
    bench.count("embedding_backward", || nn::embedding_backward(&x, &ids, &x))?;
    bench.count("add, strided", || ops::add(&bench.zeros::<T>(&[64, 1]), &row))?;
    bench.count("rand", || ops::rand::<T>(&bench.device, [64], &mut ops::Generator::new(1)))?;
    bench.count("randn", || ops::randn::<T>(&bench.device, [64], &mut ops::Generator::new(1)))?;

    let heads = bench.zeros::<T>(&[2, 64, 64]);
    bench.count("causal_attention", || nn::causal_attention(&heads, &heads, &heads))?;
    bench.count("causal_attention_backward", || nn::causal_attention_backward(&heads, &heads, &heads, &heads))?;

    let (image, channel) = (bench.zeros::<T>(&[2, 16, 16, 16]), bench.zeros::<T>(&[16]));
    let (mut mean, mut variance, n) = (bench.zeros::<T>(&[16]), bench.zeros::<T>(&[16]), image.len());
    bench.moves::<T, _>("batch_norm_train", 2 * n + 6 * 16, 1.1, || {
        nn::batch_norm_train(&image, &mut mean, &mut variance, &channel, &channel, 0.1, 1e-5)
    })?;
    bench.moves::<T, _>("batch_norm_train_backward", 3 * n + 3 * 16, 1.1, || {
        nn::batch_norm_train_backward(&image, &image, &channel, 1e-5)
    })?;
    let same = Conv2dOptions::default().padding([1, 1]);
    for (name, inputs, options) in [("conv2d", 16, same), ("conv2d, depthwise", 1, same.groups(16))] {
        let weight = bench.zeros::<T>(&[16, inputs, 3, 3]);
        bench.count(name, || nn::conv2d(&image, &weight, Some(&channel), options))?;
        bench.count(name, || nn::conv2d_backward(&image, &image, &weight, options))?;
    }
    let (large, weight) = (bench.zeros::<T>(&[2, 4, 56, 56]), bench.zeros::<T>(&[128, 4, 3, 3]));
    bench.count("conv2d, large", || nn::conv2d(&large, &weight, None, same))?;
    Ok(())
}
