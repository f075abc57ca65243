//! Times more of the library, at the shapes that models give it.

use std::io::Write;

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::nn::{self, Conv2dOptions};
use kernova_kernels::ops::{self, Generator};

use super::median_seconds;

/// What a call must do at the least.
enum Least {
    /// Move so many numbers.
    Numbers(usize),
    Operations(usize),
}

/// `shrink` divides the long sides, and `copy` is the bytes a second of the device's copy.
pub fn time_all<T: Float>(device: &Device, ty: &str, shrink: usize, copy: f64) -> Result<()> {
    let random = |shape: &[usize]| ops::randn::<T>(device, shape, &mut Generator::new(shape[0] as u64));
    let report = |name: &str, least: Least, call: &mut dyn FnMut() -> Result<()>| -> Result<()> {
        let seconds = median_seconds(device, call)?;
        let rate = match least {
            Least::Numbers(count) => {
                format!("{:>8.0}% of the copy", 100.0 * (count * size_of::<T>()) as f64 / seconds / copy)
            }
            Least::Operations(count) => format!("{:>8.1} TFLOP/s", count as f64 / seconds / 1e12),
        };
        say!("{:<44}{:>9.1} µs{rate}", format!("{name} {ty}"), seconds * 1e6);
        Ok(())
    };
    macro_rules! time {
        ($($name:literal, $kind:ident $amount:expr, $call:expr;)*) => {
            $(report($name, Least::$kind($amount), &mut || $call.map(drop))?;)*
        };
    }

    let (rows, side) = (8192 / shrink, 4096 / shrink);
    let (x, grad, row, column) =
        (random(&[rows, side])?, random(&[rows, side])?, random(&[side])?, random(&[rows, 1])?);
    let (n, ids) = (x.len(), Vec::from_iter((0..rows).map(|row| (row * 37 % side) as u32)));
    let (ids, one) = (Tensor::from_slice(device, &ids, [rows])?, ops::full(device, [], 1f32)?);
    let (short, medium, odd) = (random(&[n / 128, 128])?, random(&[n / 768, 768])?, random(&[rows - 1, side - 1])?);
    let (weight, logits) = (random(&[768])?, random(&[rows / 8, 50_257 / shrink])?);
    time! {
        "gelu", Numbers 2 * n, nn::gelu(&x);
        "add, a column", Numbers 2 * n, ops::add(&x, &column);
        "embedding", Numbers 2 * n, nn::embedding(&ids, &x);
        "transpose, odd sizes", Numbers 2 * odd.len(), ops::transpose(&odd, 0, 1);
        "sum", Numbers n, ops::sum(&x);
        "sum_dim, rows", Numbers n, ops::sum_dim(&x, 1, false);
        "sum_dim, columns", Numbers n, ops::sum_dim(&x, 0, false);
        "argmax", Numbers n, ops::argmax(&x);
        "argmax_dim, columns", Numbers n, ops::argmax_dim(&x, 0, false);
        "softmax, rows of 128", Numbers 2 * n, nn::softmax(&short);
        "softmax, odd rows", Numbers 2 * odd.len(), nn::softmax(&odd);
        "softmax, rows of 50257", Numbers 2 * logits.len(), nn::softmax(&logits);
        "softmax_backward", Numbers 3 * n, nn::softmax_backward(&grad, &x);
        "layer_norm, rows of 768", Numbers 2 * medium.len(), nn::layer_norm(&medium, &weight, &weight, 1e-5);
        "layer_norm_backward", Numbers 3 * n, nn::layer_norm_backward(&grad, &x, &row, 1e-5);
        "rms_norm_backward", Numbers 3 * n, nn::rms_norm_backward(&grad, &x, &row, 1e-5);
        "cross_entropy", Numbers n, nn::cross_entropy(&x, &ids);
        "cross_entropy_backward", Numbers 2 * n, nn::cross_entropy_backward(&one, &x, &ids);
    }

    let (token, tall) = (random(&[1, side])?, random(&[1, rows])?);
    let (medium_side, wide) = (side / 4, random(&[3072 / shrink, 768])?);
    let (square, tokens, bias) = (random(&[medium_side; 2])?, random(&[rows, 768])?, random(&[3072 / shrink])?);
    let (hidden, operations) = (random(&[rows, 3072 / shrink])?, 2 * rows * wide.len());
    let few = random(&[16, side])?;
    time! {
        "linear, one row", Numbers n, nn::linear_no_bias(&token, &x);
        "linear, 16 rows", Numbers n, nn::linear_no_bias(&few, &x);
        "matmul, one row", Numbers n, ops::matmul(&tall, &x);
        "matmul, 1024 cubed", Operations 2 * medium_side.pow(3), ops::matmul(&square, &square);
        "linear, 768 to 3072", Operations operations, nn::linear(&tokens, &wide, &bias);
        "linear_backward", Operations 2 * operations, nn::linear_backward(&hidden, &tokens, &wide);
    }

    let (batch, same) = (128usize.div_ceil(shrink * shrink), Conv2dOptions::default().padding([1, 1]));
    let channels = 64 / shrink.min(8);
    let (image, pooled) = (random(&[batch, channels, 56, 56])?, random(&[batch, channels, 28, 28])?);
    let (filters, own, channel) =
        (random(&[channels, channels, 3, 3])?, random(&[channels, 1, 3, 3])?, random(&[channels])?);
    let (n, mut mean, mut variance) = (image.len(), random(&[channels])?, random(&[channels])?);
    time! {
        "max_pool2d", Numbers n + n / 4, nn::max_pool2d(&image, [2, 2], Default::default());
        "max_pool2d_backward", Numbers 2 * n + n / 4, nn::max_pool2d_backward(&pooled, &image, [2, 2], Default::default());
        "avg_pool2d", Numbers n + n / 4, nn::avg_pool2d(&image, [2, 2], Default::default());
        "conv2d, depthwise", Numbers 2 * n, nn::conv2d(&image, &own, Some(&channel), same.groups(channels));
        "batch_norm_train", Numbers 2 * n, nn::batch_norm_train(&image, &mut mean, &mut variance, &channel, &channel, 0.1, 1e-5);
        "conv2d_backward", Operations 36 * channels * n, nn::conv2d_backward(&image, &image, &filters, same);
    }

    let (heads, length) = (32usize.div_ceil(shrink), 2048 / shrink);
    let (sequence, query, cache) =
        (random(&[heads, length, 64])?, random(&[heads, 1, 128])?, random(&[heads, 2 * length, 128])?);
    let values = random(cache.shape())?;
    time! {
        "causal_attention, one query", Numbers 2 * cache.len(), nn::causal_attention(&query, &cache, &values);
        "causal_attention_backward", Operations 5 * length * sequence.len(),
            nn::causal_attention_backward(&sequence, &sequence, &sequence, &sequence);
    }
    Ok(())
}
