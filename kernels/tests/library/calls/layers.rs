//! The calls of layers and losses, other than those with windows.

use kernova::prelude::*;
use kernova::{AsView, Result};
use kernova_kernels::nn::{self, CrossEntropyOptions, Mask, Reduction, RotaryPairs};
use kernova_kernels::ops::Generator;

use super::Call;

pub fn layer<T: Float>(call: &mut Call<T>) -> Result<bool> {
    macro_rules! unary {
        ($forward:ident, $backward:ident $(, $option:expr)?) => {{
            let x = call.tensor("input");
            call.result(nn::$forward(&x $(, $option)?)?)?;
            call.gradients(["input"], [nn::$backward(&call.grad::<T>(), &x $(, $option)?)?])
        }};
    }
    let done = match call.name {
        "relu" => unary!(relu, relu_backward),
        "sigmoid" => unary!(sigmoid, sigmoid_backward),
        "tanh" => unary!(tanh, tanh_backward),
        "silu" => unary!(silu, silu_backward),
        "gelu" if call.text("approximate") == Some("tanh") => unary!(gelu_tanh, gelu_tanh_backward),
        "gelu" => unary!(gelu, gelu_backward),
        "leaky_relu" => unary!(leaky_relu, leaky_relu_backward, call.number("negative_slope").unwrap_or(0.01)),
        "softmax" => unary!(softmax_dim, softmax_dim_backward, call.integer("dim").unwrap()),
        "log_softmax" => unary!(log_softmax_dim, log_softmax_dim_backward, call.integer("dim").unwrap()),
        "layer_norm" | "rms_norm" => row_norm(call),
        "group_norm" => group_norm(call),
        "batch_norm" => batch_norm(call),
        "linear" => linear(call),
        "embedding" => embedding(call),
        "dropout" => dropout(call),
        "rotary" => rotary(call),
        _ => return Ok(false),
    };
    done.map(|()| true)
}

const INPUT_WEIGHT_BIAS: [&str; 3] = ["input", "weight", "bias"];

fn row_norm<T: Float>(call: &mut Call<T>) -> Result<()> {
    let (given, row_shape) = (call.tensor("input"), call.sizes("normalized_shape"));
    let (shape, len) = (given.shape(), row_shape.iter().product());
    let (x, grad) =
        (given.as_view().reshape([given.len() / len, len])?, call.grad::<T>().reshape([given.len() / len, len])?);
    let (weight, eps) = (call.row_or("weight", len, T::ONE)?, call.number("eps"));
    let (y, grad_x, grad_weight) = if call.name == "rms_norm" {
        // PyTorch's default is the epsilon of the type, and the record is in `f64`.
        let eps = eps.unwrap_or(f64::EPSILON);
        let (grad_x, grad_weight) = nn::rms_norm_backward(&grad, &x, &weight, eps)?;
        (nn::rms_norm(&x, &weight, eps)?, grad_x, grad_weight)
    } else {
        let eps = eps.unwrap_or(1e-5);
        let (grad_x, grad_weight, grad_bias) = nn::layer_norm_backward(&grad, &x, &weight, eps)?;
        call.gradients(["bias"], [grad_bias.reshape(&row_shape)?])?;
        (nn::layer_norm(&x, &weight, &call.row_or("bias", len, T::ZERO)?, eps)?, grad_x, grad_weight)
    };
    call.result(y.reshape(shape)?)?;
    call.gradients(["input", "weight"], [grad_x.reshape(shape)?, grad_weight.reshape(row_shape)?])
}

fn group_norm<T: Float>(call: &mut Call<T>) -> Result<()> {
    let (x, groups, eps) = (call.tensor("input"), call.sizes("num_groups")[0], call.number("eps").unwrap_or(1e-5));
    let (weight, bias) = (call.row_or("weight", x.shape()[1], T::ONE)?, call.row_or("bias", x.shape()[1], T::ZERO)?);
    call.result(nn::group_norm(&x, groups, &weight, &bias, eps)?)?;
    call.gradients(INPUT_WEIGHT_BIAS, nn::group_norm_backward(&call.grad::<T>(), &x, groups, &weight, eps)?)
}

fn batch_norm<T: Float>(call: &mut Call<T>) -> Result<()> {
    let (x, grad) = (call.tensor("input"), call.grad::<T>());
    let row = |name, default| call.row_or(name, x.shape().get(1).copied().unwrap_or(0), default);
    let (mut mean, mut var) = (row("running_mean", T::ZERO)?, row("running_var", T::ONE)?);
    let (weight, bias) = (row("weight", T::ONE)?, row("bias", T::ZERO)?);
    let (momentum, eps) = (call.number("momentum").unwrap_or(0.1), call.number("eps").unwrap_or(1e-5));
    if call.flag("training") != Some(true) {
        call.result(nn::batch_norm(&x, &mean, &var, &weight, &bias, eps)?)?;
        return call.gradients(INPUT_WEIGHT_BIAS, nn::batch_norm_backward(&grad, &x, &mean, &var, &weight, eps)?);
    }
    call.result(nn::batch_norm_train(&x, &mut mean, &mut var, &weight, &bias, momentum, eps)?)?;
    call.output("running_mean", &mean)?;
    call.output("running_var", &var)?;
    call.gradients(INPUT_WEIGHT_BIAS, nn::batch_norm_train_backward(&grad, &x, &weight, eps)?)
}

fn linear<T: Float>(call: &mut Call<T>) -> Result<()> {
    let (x, weight) = (call.tensor("input"), call.tensor("weight"));
    call.result(match call.optional("bias") {
        Some(bias) => nn::linear(&x, &weight, &bias)?,
        None => nn::linear_no_bias(&x, &weight)?,
    })?;
    call.gradients(INPUT_WEIGHT_BIAS, nn::linear_backward(&call.grad::<T>(), &x, &weight)?)
}

fn embedding<T: Float>(call: &mut Call<T>) -> Result<()> {
    let (ids, weight, grad) = (call.ids("input"), call.tensor("weight"), call.grad::<T>());
    call.result(nn::embedding(&ids, &weight)?)?;
    let grad_weight = match call.integer("padding_idx") {
        Some(padding_idx) => nn::padded_embedding_backward(&grad, &ids, &weight, padding_idx)?,
        None => nn::embedding_backward(&grad, &ids, &weight)?,
    };
    call.gradients(["weight"], [grad_weight])
}

fn dropout<T: Float>(call: &mut Call<T>) -> Result<()> {
    let (x, p, generator) = (call.tensor("input"), call.number("p").unwrap_or(0.5), Generator::new(1));
    let p = if call.flag("training") == Some(false) { 0.0 } else { p };
    let y = nn::dropout(&x, p, &mut generator.clone())?;
    call.is_random = 0.0 < p && p < 1.0;
    let is_possible = |(x, y): (T, T)| y == T::ZERO || y == x / T::from_f64(1.0 - p);
    assert!(x.to_vec()?.into_iter().zip(y.to_vec()?).all(is_possible));
    call.result(y)?;
    call.gradients(["input"], [nn::dropout_backward(&call.grad::<T>(), p, &generator)?])
}

fn rotary<T: Float>(call: &mut Call<T>) -> Result<()> {
    let (x, start) = (call.tensor("input"), call.sizes("start")[0]);
    let pairs = if call.flag("interleaved") == Some(true) { RotaryPairs::Interleaved } else { RotaryPairs::Halves };
    let (cos, sin) = nn::rotary_tables::<T>(call.device, start..start + x.shape()[1], x.shape()[2], 100.0)?;
    call.result(nn::rotary_embedding(&x, &cos, &sin, pairs)?)?;
    call.gradients(["input"], [nn::rotary_embedding_backward(&call.grad::<T>(), &cos, &sin, pairs)?])
}

pub fn loss<T: Float>(call: &mut Call<T>) -> Result<bool> {
    if !matches!(call.name, "mse_loss" | "cross_entropy") {
        return Ok(false);
    }
    let (x, grad, weight) = (call.tensor("input"), call.grad::<f32>(), call.optional("weight"));
    let reduction = match call.text("reduction") {
        Some("none") => Reduction::None,
        Some("sum") => Reduction::Sum,
        _ => Reduction::Mean,
    };
    let options = CrossEntropyOptions::default()
        .reduction(reduction)
        .ignore_index(call.integer("ignore_index").map_or(nn::IGNORE_INDEX, |index| index as u32))
        .label_smoothing(call.number("label_smoothing").unwrap_or(0.0));
    let (target, weight) = (call.tensor("target"), weight.as_ref());
    let (loss, grad_x) = if call.name == "mse_loss" {
        (nn::mse_loss_with(&x, &target, reduction)?, nn::mse_loss_with_backward(&grad, &x, &target, reduction)?)
    } else if call.has_floats("target") {
        let loss = nn::soft_cross_entropy(&x, &target, weight, options)?;
        (loss, nn::soft_cross_entropy_backward(&grad, &x, &target, weight, options)?)
    } else {
        let ids = call.ids("target");
        let loss = nn::cross_entropy_with(&x, &ids, weight, options)?;
        (loss, nn::cross_entropy_with_backward(&grad, &x, &ids, weight, options)?)
    };
    call.result(loss)?;
    call.gradients(["input"], [grad_x]).map(|()| true)
}

pub fn attention<T: Float>(call: &mut Call<T>) -> Result<bool> {
    if call.name != "scaled_dot_product_attention" {
        return Ok(false);
    }
    // Heads are grouped whenever their counts differ.
    let ([query, key, value], _) = (["query", "key", "value"].map(|name| call.tensor(name)), call.flag("enable_gqa"));
    let (biases, visible);
    let mask = if call.has_floats("attn_mask") {
        biases = call.tensor("attn_mask");
        Mask::Bias(biases.as_view())
    } else if call.get("attn_mask").is_some() {
        visible = call.mask("attn_mask");
        Mask::Visible(visible.as_view())
    } else if call.flag("is_causal") == Some(true) {
        Mask::Causal
    } else {
        Mask::None
    };
    let scale = call.number("scale");
    call.result(nn::scaled_dot_product_attention(&query, &key, &value, &mask, scale)?)?;
    let gradients = nn::scaled_dot_product_attention_backward(&call.grad::<T>(), &query, &key, &value, &mask, scale)?;
    call.gradients(["query", "key", "value"], gradients).map(|()| true)
}
