//! The calls of convolutions and pooling.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::nn::{self, AvgPoolOptions, ConvOptions, ConvTransposeOptions, MaxPoolOptions};

use super::Call;

pub fn convolution<T: Float>(call: &mut Call<T>) -> Result<bool> {
    macro_rules! layers {
        ($($forward:ident, $backward:ident, $options:ident;)*) => {
            match call.name {
                $(stringify!($forward) => {
                    let (x, weight, options) = (call.tensor("input"), call.tensor("weight"), $options(call));
                    call.result(nn::$forward(&x, &weight, call.optional("bias").as_ref(), options)?)?;
                    nn::$backward(&call.grad::<T>(), &x, &weight, options)?
                })*
                _ => return Ok(false),
            }
        };
    }
    let gradients = layers! {
        conv1d, conv1d_backward, plain;
        conv2d, conv2d_backward, plain;
        conv3d, conv3d_backward, plain;
        conv_transpose1d, conv_transpose1d_backward, transposed;
        conv_transpose2d, conv_transpose2d_backward, transposed;
        conv_transpose3d, conv_transpose3d_backward, transposed;
    };
    call.gradients(["input", "weight", "bias"], gradients).map(|()| true)
}

pub fn pooling<T: Float>(call: &mut Call<T>) -> Result<bool> {
    macro_rules! layers {
        ($($forward:ident, $backward:ident $(, $with_indices:ident)?: $arguments:tt;)*) => {
            match call.name {
                $(stringify!($forward) => {
                    let x = call.tensor("input");
                    call.result(with!(nn::$forward, [&x] $arguments)?)?;
                    $(if call.flag("return_indices") == Some(true) {
                        let (values, indices) = with!(nn::$with_indices, [&x] $arguments)?;
                        call.result(values)?;
                        call.indices(1, &indices)?;
                    })?
                    with!(nn::$backward, [&call.grad::<T>(), &x] $arguments)?
                })*
                _ => return Ok(false),
            }
        };
    }
    macro_rules! with {
        ($function:path, [$($tensor:expr),*] ($($argument:ident),*)) => { $function($($tensor,)* $($argument(call)),*) };
    }
    let grad_x = layers! {
        max_pool1d, max_pool1d_backward, max_pool1d_with_indices: (kernel_size, max);
        max_pool2d, max_pool2d_backward, max_pool2d_with_indices: (kernel_size, max);
        max_pool3d, max_pool3d_backward, max_pool3d_with_indices: (kernel_size, max);
        avg_pool1d, avg_pool1d_backward: (kernel_size, average);
        avg_pool2d, avg_pool2d_backward: (kernel_size, average);
        avg_pool3d, avg_pool3d_backward: (kernel_size, average);
        adaptive_max_pool1d, adaptive_max_pool1d_backward, adaptive_max_pool1d_with_indices: (output_size);
        adaptive_max_pool2d, adaptive_max_pool2d_backward, adaptive_max_pool2d_with_indices: (output_size);
        adaptive_max_pool3d, adaptive_max_pool3d_backward, adaptive_max_pool3d_with_indices: (output_size);
        adaptive_avg_pool1d, adaptive_avg_pool1d_backward: (output_size);
        adaptive_avg_pool2d, adaptive_avg_pool2d_backward: (output_size);
        adaptive_avg_pool3d, adaptive_avg_pool3d_backward: (output_size);
    };
    call.gradients(["input"], [grad_x]).map(|()| true)
}

fn plain<T: Float, const N: usize>(call: &Call<T>) -> ConvOptions<N> {
    ConvOptions::default()
        .stride(call.per_axis("stride").unwrap_or([1; N]))
        .padding(call.per_axis("padding").unwrap_or([0; N]))
        .same_padding(call.text("padding") == Some("same"))
        .dilation(call.per_axis("dilation").unwrap_or([1; N]))
        .groups(call.integer("groups").unwrap_or(1) as usize)
}

fn transposed<T: Float, const N: usize>(call: &Call<T>) -> ConvTransposeOptions<N> {
    let ConvOptions { stride, padding, dilation, groups, .. } = plain(call);
    let options = ConvTransposeOptions::default().stride(stride).padding(padding).dilation(dilation).groups(groups);
    options.output_padding(call.per_axis("output_padding").unwrap_or([0; N]))
}

fn kernel_size<T: Float, const N: usize>(call: &Call<T>) -> [usize; N] {
    call.per_axis("kernel_size").unwrap()
}

fn max<T: Float, const N: usize>(call: &Call<T>) -> MaxPoolOptions<N> {
    MaxPoolOptions::default()
        .stride(call.per_axis("stride"))
        .padding(call.per_axis("padding").unwrap_or([0; N]))
        .dilation(call.per_axis("dilation").unwrap_or([1; N]))
        .ceil_mode(call.flag("ceil_mode").unwrap_or(false))
}

fn average<T: Float, const N: usize>(call: &Call<T>) -> AvgPoolOptions<N> {
    let MaxPoolOptions { stride, padding, ceil_mode, .. } = max(call);
    let options = AvgPoolOptions::default().stride(stride).padding(padding).ceil_mode(ceil_mode);
    options
        .count_include_pad(call.flag("count_include_pad").unwrap_or(true))
        .divisor_override(call.integer("divisor_override").map(|divisor| divisor as i32))
}

/// PyTorch's `None` is the size of the input.
fn output_size<T: Float, const N: usize>(call: &Call<T>) -> [usize; N] {
    let (sizes, x) = (call.list("output_size"), call.tensor("input"));
    let image: [usize; N] = *x.shape().last_chunk().unwrap();
    std::array::from_fn(|axis| sizes[axis % sizes.len()].map_or(image[axis], |size| size as usize))
}
