//! Launches every graph and kernel of the library, in each type that all devices have.
//!
//! `tests/scripts/check-translations` collects their WGSL from a run on the CPU. With
//! `KERNOVA_TEST_DEVICES=baseline` they are also compiled and run within WebGPU's default limits.

use std::collections::BTreeSet;
use std::path::Path;

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::amp::{self, GradScaler};
use kernova_kernels::nn::{self, Conv2dOptions};
use kernova_kernels::ops::{self, Generator};
use kernova_kernels::optim::*;
use kernova_kernels::quant::{self, Format, Matrix};

#[test]
fn every_kernel_of_the_library_launches_in_every_type() -> Result<()> {
    let mut defined = BTreeSet::new();
    add_kernels(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &mut defined);
    assert!(defined.contains("softmax") && defined.contains("stretch"), "{defined:?}");
    for device in ["cpu", "baseline"].into_iter().filter_map(crate::devices::device) {
        // Sorting has kernels for the CPU and for the other devices.
        let is_for_others =
            |name: &str| name.ends_with("_by_group") == (device.info().id == "cpu") && name.contains("_by_");
        for launch_all in [launch_all::<f32>, launch_all::<f16>, launch_all::<bf16>] {
            let profiler = device.start_profiler()?;
            launch_all(&device)?;
            let launched = BTreeSet::from_iter(profiler.finish()?.launches().iter().map(|launch| launch.kernel));
            let missed =
                Vec::from_iter(defined.iter().filter(|name| !launched.contains(name.as_str()) && !is_for_others(name)));
            assert!(missed.is_empty(), "add calls that launch {missed:?}");
            device.synchronize()?;
        }
    }
    // The sanitizer sorts as a GPU does, so a run without one still has those kernels' sources.
    ops::sort(&Tensor::<u8>::zeros(&Device::open("sanitizer")?, [300])?, false).map(drop)
}

/// Finds the graphs that have no other launcher, and the entry points, which return nothing.
fn add_kernels(path: &Path, names: &mut BTreeSet<String>) {
    if path.is_dir() {
        return std::fs::read_dir(path).unwrap().for_each(|entry| add_kernels(&entry.unwrap().path(), names));
    }
    let text = std::fs::read_to_string(path).unwrap();
    let (mut graphs_end, mut previous) = (None, "");
    for line in text.lines() {
        let item = line.trim_start();
        if item == "graph! {" {
            graphs_end = Some(line.replace(item, "}"));
        }
        graphs_end.take_if(|end| end == line);
        let is_graph = graphs_end.is_some() && !previous.starts_with("#[launcher");
        let is_entry_point = previous.starts_with("#[kernel") && !previous.contains("helper") && !item.contains("->");
        if let Some((_, signature)) = item.split_once("fn ")
            && (is_graph || is_entry_point)
        {
            names.extend(signature.split(['<', '(']).next().filter(|name| !name.starts_with('$')).map(str::to_owned));
        }
        previous = item;
    }
}

fn launch_all<T: Float>(device: &Device) -> Result<()> {
    operations::<T>(device)?;
    layers::<T>(device)?;
    windows::<T>(device)?;
    quantized(device)?;
    training::<T>(device)
}

fn quantized(device: &Device) -> Result<()> {
    for format in [Format::F32, Format::F16, Format::BF16, Format::Q4_0, Format::Q5_0, Format::Q6K, Format::Q8_0] {
        let bytes = vec![0; 256 / format.block_len() * format.block_bytes()];
        let matrix = Matrix::from_ggml(device, format, &bytes, [1, 256])?;
        quant::linear(&matrix.dequantize()?, &matrix)?;
        quant::linear(&Tensor::zeros(device, [2, 256])?, &matrix)?;
    }
    Ok(())
}

fn operations<T: Float>(device: &Device) -> Result<()> {
    let zeros = |shape: &[usize]| Tensor::<T>::zeros(device, shape);
    let x = zeros(&[2, 2, 2])?;
    for other in [&x, &zeros(&[2])?, &zeros(&[2, 1])?, &zeros(&[2, 1, 2])?] {
        for operation in [ops::add, ops::sub, ops::mul, ops::div] {
            operation(&x, other)?;
        }
    }
    for operation in [ops::exp, ops::log, ops::sqrt, ops::sum, ops::mean, ops::max] {
        operation(&x)?;
    }
    for operation in [ops::add_scalar, ops::mul_scalar, ops::powf] {
        operation(&x, T::ONE)?;
    }
    for dim in [1, 2] {
        ops::sum_dim(&x, dim, false)?;
        ops::max_dim(&x, dim, false)?;
        ops::argmax_dim(&x, dim, false)?;
        ops::transpose(&x, 0, dim)?;
        nn::softmax_dim(&x, dim)?;
        nn::softmax_dim_backward(&x, &x, dim)?;
    }
    ops::cast::<T, f32>(&x)?;
    ops::cast::<T, f16>(&x)?;
    ops::cast::<T, bf16>(&x)?;
    ops::broadcast_to(&x, [2; 4])?;
    ops::bmm(&x, &x)?;
    ops::sort(&zeros(&[2, 300])?, false)?;
    ops::topk(&zeros(&[300])?, 2)?;
    ops::sort(&Tensor::<u64>::zeros(device, [2])?, false)?;
    ops::exclusive_scan(&x)?;
    ops::compact(&x, &Tensor::full(device, [8], true)?)?;
    ops::rand::<T>(device, [2], &mut Generator::new(1))?;
    ops::randn::<T>(device, [2], &mut Generator::new(1)).map(drop)
}

fn layers<T: Float>(device: &Device) -> Result<()> {
    let (x, row) = (Tensor::<T>::zeros(device, [2, 2])?, Tensor::<T>::zeros(device, [2])?);
    let (ids, scale) = (Tensor::<u32>::zeros(device, [2])?, Tensor::<f32>::zeros(device, [])?);
    macro_rules! each {
        ($($function:ident($($argument:expr),*)),* $(,)?) => { $(nn::$function($($argument),*)?;)* };
    }
    let (mut mean, mut variance) = (ops::copy(&row)?, ops::copy(&row)?);
    let (visible, options) = (Tensor::full(device, [2], true)?, nn::CrossEntropyOptions::default());
    let (mask, column) = (nn::Mask::Visible(visible.view(..)?), Tensor::<T>::zeros(device, [2, 1])?);
    each! {
        relu(&x), relu_backward(&x, &x), leaky_relu(&x, 0.1), leaky_relu_backward(&x, &x, 0.1),
        sigmoid(&x), sigmoid_backward(&x, &x), tanh(&x), tanh_backward(&x, &x), silu(&x), silu_backward(&x, &x),
        gelu(&x), gelu_backward(&x, &x), gelu_tanh(&x), gelu_tanh_backward(&x, &x),
        softmax(&x), softmax_backward(&x, &x), log_softmax(&x), log_softmax_backward(&x, &x),
        layer_norm(&x, &row, &row, 1.0), layer_norm_backward(&x, &x, &row, 1.0),
        rms_norm(&x, &row, 1.0), rms_norm_backward(&x, &x, &row, 1.0),
        batch_norm(&x, &row, &row, &row, &row, 1.0), batch_norm_backward(&x, &x, &row, &row, &row, 1.0),
        batch_norm_train(&x, &mut mean, &mut variance, &row, &row, 0.1, 1.0),
        batch_norm_train_backward(&x, &x, &row, 1.0),
        linear(&x, &x, &row), linear_no_bias(&x, &x), linear_backward(&x, &x, &x),
        embedding(&ids, &x), embedding_backward(&x, &ids, &x),
        causal_attention(&x, &x, &x), causal_attention_backward(&x, &x, &x, &x),
        mse_loss(&x, &x), mse_loss_backward(&scale, &x, &x),
        cross_entropy(&x, &ids), cross_entropy_backward(&scale, &x, &ids),
        cross_entropy_with(&x, &ids, None, options), cross_entropy_with_backward(&scale, &x, &ids, None, options),
        mse_loss_with(&x, &x, nn::Reduction::Sum), mse_loss_with_backward(&scale, &x, &x, nn::Reduction::Sum),
        scaled_dot_product_attention(&x, &x, &x, &mask, None),
        scaled_dot_product_attention_backward(&x, &x, &x, &x, &mask, None),
        group_norm(&x, 1, &row, &row, 1.0), group_norm_backward(&x, &x, 1, &row, 1.0),
        dropout(&x, 0.5, &mut Generator::new(1)), rotary_embedding(&x, &column, &column, nn::RotaryPairs::Halves),
    }
    nn::Mlp::new(device, &[2, 2, 2], &mut Generator::new(1))?.forward(&x).map(drop)
}

fn windows<T: Float>(device: &Device) -> Result<()> {
    let x = Tensor::<T>::zeros(device, [1, 2, 2, 2])?;
    for groups in [1, 2] {
        let weight = Tensor::zeros(device, [2, 2 / groups, 1, 1])?;
        nn::conv2d(&x, &weight, None, Conv2dOptions::default().groups(groups))?;
        nn::conv2d_backward(&x, &x, &weight, Conv2dOptions::default().groups(groups))?;
        let strided = Conv2dOptions::default().groups(groups).stride([2, 2]).padding([1, 1]);
        nn::conv2d_backward(&x, &x, &weight, strided)?;
    }
    let (volume, weight) = (Tensor::<T>::zeros(device, [1, 2, 2, 2])?, Tensor::zeros(device, [1; 5])?);
    nn::conv3d_backward(&volume, &volume, &weight, Default::default())?;
    let greatest = nn::max_pool3d(&volume, [2, 1, 1], Default::default())?;
    nn::max_pool3d_backward(&greatest, &volume, [2, 1, 1], Default::default())?;
    let average = nn::avg_pool3d(&volume, [2, 1, 1], Default::default())?;
    nn::avg_pool3d_backward(&average, &volume, [2, 1, 1], Default::default())?;
    let greatest = nn::max_pool2d(&x, [2, 2], Default::default())?;
    nn::max_pool2d_backward(&greatest, &x, [2, 2], Default::default())?;
    let (large, one) = (Tensor::<T>::zeros(device, [1, 1, 5, 5])?, Tensor::zeros(device, [1, 1, 1, 1])?);
    nn::max_pool2d_backward(&one, &large, [5, 5], Default::default())?;
    nn::avg_pool2d_backward(&one, &large, [5, 5], Default::default())?;
    nn::avg_pool2d(&x, [1, 2], Default::default())?;
    let average = nn::avg_pool2d(&x, [2, 2], Default::default())?;
    nn::avg_pool2d_backward(&average, &x, [2, 2], Default::default()).map(drop)
}

fn training<T: Float>(device: &Device) -> Result<()> {
    fn step<T: Float>(grads: &[Tensor<T>; 1], options: impl Algorithm) -> Result<()> {
        let mut params = [ops::copy(&grads[0])?];
        Optimizer::new(&params, options)?.step(&mut params, grads)
    }
    let mut tensors = [Tensor::<T>::zeros(device, [2])?];
    step(&tensors, SgdOptions::default())?;
    step(&tensors, SgdOptions::default().momentum(0.9))?;
    step(&tensors, AdamWOptions::default())?;
    step(&tensors, AdamWOptions::default().amsgrad(true))?;
    step(&tensors, RmsPropOptions::default())?;
    step(&tensors, RmsPropOptions::default().centered(true))?;
    step(&tensors, AdagradOptions::default())?;
    clip_grad_value(&mut tensors, 1.0)?;
    clip_grad_norm(&mut tensors, 1.0)?;

    let (mut scaler, mut masters) = (GradScaler::new(device, Default::default())?, amp::master_weights(&tensors)?);
    let grads = scaler.unscale(&tensors)?;
    scaler.step(&mut Sgd::new(&masters, Default::default())?, &mut masters, &grads)?;
    scaler.update()?;
    amp::copy_weights(&mut tensors, &masters)
}
