//! Wrong arguments are errors that name the operation and the shapes. No device is involved in
//! finding them, so these run on the CPU.

use std::fmt::Debug;

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::amp::{self, GradScaler, GradScalerOptions};
use kernova_kernels::nn::{self, AvgPool2dOptions, Conv2dOptions, MaxPool2dOptions};
use kernova_kernels::ops;
use kernova_kernels::optim::*;

#[track_caller]
fn assert_refused(result: Result<impl Debug>, operation: &str, parts: &[&str]) {
    let text = result.unwrap_err().to_string();
    assert!(text.starts_with(&format!("{operation}: ")) && parts.iter().all(|part| text.contains(part)), "{text}");
}

fn gpus() -> impl Iterator<Item = Device> {
    crate::devices::devices().filter(|device| !device.mixes_with(&Device::cpu()))
}

fn ones_on(device: &Device) -> impl Fn(&[usize]) -> Tensor<f32> {
    |shape| ops::full(device, shape, 1.0).unwrap()
}

#[test]
fn operations_refuse_shapes_that_do_not_fit() {
    let device = Device::cpu();
    let t = ones_on(&device);
    assert_refused(ops::add(&t(&[2, 3]), &t(&[2])), "add", &["[2, 3]", "[2]"]);
    assert_refused(ops::div(&t(&[1 << 16, 1]), &t(&[1 << 16])), "div", &["[65536, 65536]"]);
    gpus().for_each(|gpu| assert_refused(ops::mul(&t(&[2]), &ones_on(&gpu)(&[2])), "mul", &["cpu", "to_device"]));
    assert_refused(ops::matmul(&t(&[2, 3]), &t(&[4, 5])), "matmul", &["[2, 3]", "[4, 5]"]);
    assert_refused(ops::matmul(&t(&[2, 1, 1]), &t(&[3, 1, 1])), "matmul", &["batch", "[2, 1, 1]", "[3, 1, 1]"]);
    assert_refused(ops::matmul(&t(&[]), &t(&[1])), "matmul", &["[]", "[1]"]);
    assert_refused(ops::sum_dim(&t(&[2, 3]), 2, false), "sum_dim", &["axis 2", "[2, 3]"]);
    assert_refused(ops::transpose(&t(&[2, 3]), 0, -3), "transpose", &["axis -3", "[2, 3]"]);
    assert_refused(ops::broadcast_to(&t(&[2, 3]), [3]), "broadcast_to", &["[2, 3]", "[3]"]);
    assert_refused(ops::max(&t(&[2, 0])), "max", &["[2, 0]"]);
    assert_refused(ops::argmax_dim(&t(&[2, 0]), 1, false), "argmax_dim", &["[2, 0]"]);
}

#[test]
fn layers_refuse_shapes_that_do_not_fit() {
    let device = Device::cpu();
    let t = ones_on(&device);
    assert_refused(nn::layer_norm(&t(&[2, 3]), &t(&[4]), &t(&[3]), 1e-5), "layer_norm", &["[2, 3]", "[4]"]);
    assert_refused(nn::linear(&t(&[2, 3]), &t(&[3]), &t(&[1])), "linear", &["weight", "[3]"]);
    assert_refused(nn::relu_backward(&t(&[2, 3]), &t(&[3, 2])), "relu_backward", &["[2, 3]", "[3, 2]"]);
    assert_refused(nn::softmax_backward(&t(&[1]), &t(&[])), "softmax_backward", &["`grad`", "[]"]);
    let train = |x| nn::batch_norm_train(&t(x), &mut t(&[3]), &mut t(&[3]), &t(&[3]), &t(&[3]), 0.1, 1e-5);
    assert_refused(train(&[1, 3, 1]), "batch_norm_train", &["more than one value", "[1, 3, 1]"]);
    assert_refused(train(&[2, 4]), "batch_norm_train", &["[2, 4]", "[3]"]);
    assert_refused(nn::Mlp::<f32>::new(&device, &[3], &mut ops::Generator::new(0)), "Mlp::new", &["[3]"]);
    let parameters = vec![t(&[4, 3]), t(&[4]), t(&[2, 5]), t(&[2])];
    assert_refused(nn::Mlp::from_parameters(parameters), "Mlp::from_parameters", &["layer 1", "[2, 5]"]);
}

#[test]
fn windows_refuse_what_cannot_slide() {
    let device = Device::cpu();
    let (t, plain) = (ones_on(&device), Conv2dOptions::default());
    let convolve = |x, options| nn::conv2d(&t(x), &t(&[4, 2, 3, 3]), None, options);
    assert_refused(convolve(&[5, 5], plain), "conv2d", &["[5, 5]", "[4, 2, 3, 3]"]);
    assert_refused(convolve(&[1, 3, 5, 5], plain), "conv2d", &["3 channels", "[1, 3, 5, 5]"]);
    assert_refused(convolve(&[1, 2, 2, 5], plain), "conv2d", &["does not fit", "[1, 2, 2, 5]"]);
    assert_refused(convolve(&[1, 2, 5, 5], plain.stride([0, 1])), "conv2d", &["`stride`"]);
    assert_refused(convolve(&[1, 2, 5, 5], plain.padding([usize::MAX, 0])), "conv2d", &["too large"]);
    assert_refused(convolve(&[1, 6, 5, 5], plain.groups(3)), "conv2d", &["3 groups"]);
    let (x, weight) = (t(&[1, 2, 5, 5]), t(&[4, 2, 3, 3]));
    assert_refused(nn::conv2d(&x, &weight, Some(&t(&[2, 2])), plain), "conv2d", &["bias", "[2, 2]"]);
    assert_refused(nn::conv2d_backward(&x, &x, &weight, plain), "conv2d_backward", &["[1, 4, 3, 3]", "[1, 2, 5, 5]"]);
    let (max, average) = (MaxPool2dOptions::default(), AvgPool2dOptions::default());
    assert_refused(nn::max_pool2d(&x, [2, 2], max.padding([2, 0])), "max_pool2d", &["more than half"]);
    assert_refused(nn::avg_pool2d(&t(&[5, 5]), [2, 2], average), "avg_pool2d", &["[5, 5]"]);
    assert_refused(nn::max_pool2d_backward(&x, &x, [2, 2], max), "max_pool2d_backward", &["[1, 2, 2, 2]"]);
}

#[test]
fn other_ranks_and_transposed_windows_refuse_too() {
    let device = Device::cpu();
    let (t, plain) = (ones_on(&device), nn::ConvTranspose1dOptions::default());
    let spread = |x, options| nn::conv_transpose1d(&t(x), &t(&[2, 3, 2]), None, options);
    assert_refused(spread(&[3, 4], plain), "conv_transpose1d", &["3 channels", "[2, 3, 2]"]);
    assert_refused(spread(&[2, 4], plain.output_padding([1])), "conv_transpose1d", &["`output_padding`"]);
    assert_refused(spread(&[2, 4], plain.padding([3])), "conv_transpose1d", &["no output"]);
    assert_refused(spread(&[2, 4], plain.stride([1 << 30])), "conv_transpose1d", &["too large"]);
    assert_refused(spread(&[2, 4], plain.groups(0)), "conv_transpose1d", &["0 groups"]);
    let same = nn::Conv3dOptions::default().same_padding(true).stride([1, 1, 2]);
    assert_refused(nn::conv3d(&t(&[1; 5]), &t(&[1; 5]), None, same), "conv3d", &["`same_padding`"]);
    assert_refused(nn::conv3d(&t(&[1; 3]), &t(&[1; 5]), None, same), "conv3d", &["[N, In, D, H, W]"]);
    let no_divisor = nn::AvgPool3dOptions::default().divisor_override(Some(0));
    assert_refused(nn::avg_pool3d(&t(&[1; 4]), [1; 3], no_divisor), "avg_pool3d", &["`divisor_override`"]);
    assert_refused(nn::adaptive_max_pool1d(&t(&[2, 0]), [1]), "adaptive_max_pool1d", &["[2, 0]"]);
    assert_refused(nn::adaptive_avg_pool1d(&t(&[2, 2]), [usize::MAX]), "adaptive_avg_pool1d", &["too large"]);
}

#[test]
fn axes_masks_and_targets_that_do_not_fit_are_refused() {
    let device = Device::cpu();
    let t = ones_on(&device);
    let (x, row) = (t(&[2, 3]), t(&[3]));
    assert_refused(ops::sum_dims(&x, &[1, -1], false), "sum_dims", &["twice"]);
    assert_refused(ops::max_dims(&t(&[2, 0]), &[], false), "max_dims", &["axis 1", "[2, 0]"]);
    assert_refused(ops::cat(&[&x, &t(&[3, 3])], 1), "cat", &["tensors[1]", "[3, 3]", "[2, 3]"]);
    assert_refused(ops::cat(&[&x; 0], 0), "cat", &["empty"]);
    assert_refused(ops::split(&x, &[1, 1], 1), "split", &["[1, 1]", "[2, 3]"]);
    assert_refused(nn::softmax_dim_backward(&t(&[3, 2]), &x, 0), "softmax_dim_backward", &["[3, 2]", "[2, 3]"]);
    assert_refused(nn::group_norm(&x, 2, &row, &row, 1e-5), "group_norm", &["3 channels", "2 groups"]);
    assert_refused(nn::dropout(&x, 1.5, &mut ops::Generator::new(0)), "dropout", &["`p`", "1.5"]);
    assert_refused(nn::rotary_embedding(&x, &x, &x, nn::RotaryPairs::Halves), "rotary_embedding", &["even"]);
    assert_refused(nn::padded_embedding_backward(&t(&[1, 3]), &[0], &x, -3), "padded_embedding_backward", &["-3"]);

    let entropy = |ids: &[u32], weight, options| nn::cross_entropy_with(&x, ids, weight, options);
    let (plain, two) = (nn::CrossEntropyOptions::default(), t(&[2]));
    assert_refused(entropy(&[0], None, plain), "cross_entropy_with", &["[2]", "[1]"]);
    assert_refused(entropy(&[0, 1], Some(&two), plain), "cross_entropy_with", &["weight", "[2]"]);
    assert_refused(entropy(&[0, 1], None, plain.label_smoothing(2.0)), "cross_entropy_with", &["`label_smoothing`"]);
    for reduction in [nn::Reduction::None, nn::Reduction::Mean, nn::Reduction::Sum] {
        let loss = entropy(&[0, 3], None, plain.reduction(reduction)).and_then(|loss| loss.to_vec());
        assert!(matches!(loss, Err(kernova::Error::Fault { .. })), "{loss:?}");
    }

    let attend = |key, mask| nn::scaled_dot_product_attention(&t(&[4, 3, 2]), &t(key), &t(key), &mask, None);
    assert_refused(attend(&[3, 5, 2], nn::Mask::None), "scaled_dot_product_attention", &["4 heads", "share 3"]);
    assert_refused(attend(&[2, 2, 2], nn::Mask::CausalLowerRight), "scaled_dot_product_attention", &["3 queries"]);
    let mask = nn::Mask::Bias(x.view(..).unwrap());
    assert_refused(attend(&[2, 5, 2], mask), "scaled_dot_product_attention", &["[2, 3]", "[4, 3, 5]"]);
}

#[test]
fn a_refused_step_changes_nothing() -> Result<()> {
    let device = Device::cpu();
    let t = ones_on(&device);
    let mut params = [t(&[2]), t(&[3])];
    let mut adam = Adam::new(&params, AdamOptions::default())?;
    assert_refused(adam.step(&mut params, &[t(&[2])]), "Adam", &["2 parameters", "1 gradient"]);
    assert_refused(adam.step(&mut params, &[t(&[2]), t(&[1, 3])]), "Adam", &["gradient 1", "[1, 3]", "[3]"]);
    for gpu in gpus() {
        assert_refused(adam.step(&mut params, &[t(&[2]), ones_on(&gpu)(&[3])]), "Adam", &["gradient 1", "queue"]);
    }
    let mut state = adam.state_dict()?;
    state.step = 9;
    state.buffers.insert("1.exp_avg".to_owned(), t(&[4]));
    assert_refused(adam.load_state_dict(&state), "Adam", &["1.exp_avg", "[4]", "[3]"]);
    assert_refused(adam.load_state_dict(&StateDict::default()), "Adam", &["lacks `0.exp_avg`"]);
    assert_refused(amp::copy_weights(&mut params, &[t(&[2])]), "copy_weights", &["[[2], [3]]", "[[2]]"]);
    assert_eq!((params[0].to_vec()?, adam.state_dict()?.step), (vec![1.0; 2], 0));
    Ok(())
}

#[test]
fn options_out_of_range_are_refused() -> Result<()> {
    let device = Device::cpu();
    let params = [ones_on(&device)(&[2])];
    assert_refused(Sgd::new(&params, SgdOptions::default().nesterov(true)), "Sgd", &["nesterov"]);
    assert_refused(Sgd::new(&params[..0], SgdOptions::default()), "Sgd", &["empty"]);
    assert_refused(AdamW::new(&params, AdamWOptions::default().betas((0.9, 1.0))), "AdamW", &["betas"]);
    assert_refused(Adagrad::new(&params, AdagradOptions::default())?.set_lr(f64::NAN), "Adagrad", &["`lr`", "NaN"]);
    let options = GradScalerOptions::default();
    assert_refused(GradScaler::new(&device, options.growth_factor(1.0)), "GradScaler", &["growth_factor"]);
    assert_refused(GradScaler::new(&device, options)?.update(), "GradScaler::update", &["unscale"]);
    Ok(())
}
