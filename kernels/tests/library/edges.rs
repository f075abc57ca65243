//! Edge cases that other libraries have got wrong.

use kernova::prelude::*;
use kernova::{Error, Result};
use kernova_kernels::nn::{self, Conv2dOptions, MaxPool2dOptions};
use kernova_kernels::ops;
use kernova_kernels::optim::{AdamW, AdamWOptions, clip_grad_value};

use crate::devices::devices;
use crate::fixture::{tensor, vector};

const NEVER: f32 = f32::NEG_INFINITY;

#[test]
fn adamw_decays_the_weight_before_its_first_step() -> Result<()> {
    for device in devices() {
        let mut weights = [vector(&device, &[1.0f32])];
        AdamW::new(&weights, AdamWOptions::default().lr(0.1))?.step(&mut weights, &[vector(&device, &[1.0])])?;
        assert!((weights[0].to_vec()?[0] - 0.899).abs() < 1e-6);
    }
    Ok(())
}

#[test]
fn a_window_of_negative_infinity_pools_to_it_and_keeps_its_gradient() -> Result<()> {
    for device in devices() {
        let (x, options) = (ops::full(&device, [1, 2, 2], NEVER)?, MaxPool2dOptions::default().padding([1, 1]));
        assert_eq!(nn::max_pool2d(&x, [3, 3], options)?.to_vec()?, [NEVER]);
        let grad = tensor(&device, &[5.0], [1, 1, 1]);
        assert_eq!(nn::max_pool2d_backward(&grad, &x, [3, 3], options)?.to_vec()?, [5.0, 0.0, 0.0, 0.0]);
    }
    Ok(())
}

#[test]
fn inputs_that_a_stride_never_reaches_get_no_gradient() -> Result<()> {
    for device in devices() {
        for channels in [1, 2] {
            let ones = |shape: [usize; 4]| ops::full(&device, shape, 1.0f32);
            let (grad, x, weight) = (ones([1, 1, 1, 2])?, ones([1, channels, 1, 11])?, ones([1, channels, 1, 4])?);
            let (grad_x, ..) = nn::conv2d_backward(&grad, &x, &weight, Conv2dOptions::default().stride([1, 4]))?;
            assert_eq!(grad_x.to_vec()?, [&[1.0; 8][..], &[0.0; 3]].concat().repeat(channels));
            assert_eq!(nn::conv2d(&x, &weight, None, Conv2dOptions::default())?.to_vec()?, [4.0 * channels as f32; 8]);
        }
    }
    Ok(())
}

#[test]
fn the_running_variance_is_unbiased_and_ignores_an_empty_batch() -> Result<()> {
    for device in devices() {
        let [mut mean, mut var, weight, bias] = [0.0f32, 1.0, 1.0, 0.0].map(|value| vector(&device, &[value]));
        for x in [tensor(&device, &[1.0, 2.0, 3.0, 4.0], [4, 1]), tensor(&device, &[], [0, 1])] {
            nn::batch_norm_train(&x, &mut mean, &mut var, &weight, &bias, 0.1, 1e-5)?;
            assert!((var.to_vec()?[0] - 1.066_666_7).abs() < 1e-6 && (mean.to_vec()?[0] - 0.25).abs() < 1e-6);
        }
    }
    Ok(())
}

#[test]
fn softmax_treats_negative_infinity_as_a_mask() -> Result<()> {
    for device in devices() {
        let y = nn::softmax(&tensor(&device, &[NEVER, 0.0, 0.0, NEVER, NEVER, NEVER], [2, 3]))?.to_vec()?;
        assert!(y[..3] == [0.0, 0.5, 0.5] && y[3..].iter().all(|y| y.is_nan()), "{y:?}");
    }
    Ok(())
}

#[test]
fn layer_norm_survives_a_large_mean() -> Result<()> {
    for device in devices() {
        let x = vector(&device, &Vec::from_iter((0..16).map(|step| 100.0 + 0.001 * step as f32)));
        let y = nn::layer_norm(&x, &ops::full(&device, [16], 1.0)?, &Tensor::zeros(&device, [16])?, 1e-5)?.to_vec()?;
        assert!((y[0] + 1.34).abs() < 0.01, "{y:?}");
    }
    Ok(())
}

#[test]
fn halves_are_summed_in_f32() -> Result<()> {
    for device in devices() {
        assert_eq!(ops::sum(&ops::full(&device, [4096], f16::ONE)?)?.to_vec()?, [f16::from_f32(4096.0)]);
        assert_eq!(ops::mean(&ops::full(&device, [70_000], f16::ONE)?)?.to_vec()?, [f16::ONE]);
    }
    Ok(())
}

#[test]
fn nan_wins_maxima_and_passes_relu_and_clipping() -> Result<()> {
    for device in devices() {
        let mut x = [vector(&device, &[1.0, f32::NAN, 3.0, f32::NAN])];
        assert!(ops::max(&x[0])?.to_vec()?[0].is_nan());
        assert_eq!(ops::argmax(&x[0])?.to_vec()?, [1]);
        assert!(nn::relu(&x[0])?.to_vec()?[1].is_nan());
        clip_grad_value(&mut x, 2.0)?;
        assert_eq!(format!("{:?}", x[0].to_vec()?), "[1.0, NaN, 2.0, NaN]");
    }
    Ok(())
}

#[test]
fn empty_tensors_give_empty_results() -> Result<()> {
    for device in devices() {
        let zeros = |shape: &[usize]| Tensor::<f32>::zeros(&device, shape).unwrap();
        assert_eq!(ops::add(&zeros(&[0, 1]), &zeros(&[3]))?.shape(), [0, 3]);
        assert_eq!(ops::matmul(&zeros(&[0, 2]), &zeros(&[2, 3]))?.shape(), [0, 3]);
        assert_eq!(ops::transpose(&zeros(&[0, 2]), 0, 1)?.shape(), [2, 0]);
        assert_eq!(ops::argmax_dim(&zeros(&[0, 2]), 1, false)?.shape(), [0]);
        assert_eq!(nn::softmax(&zeros(&[2, 0]))?.shape(), [2, 0]);
        let convolved = nn::conv2d(&zeros(&[0, 2, 3, 3]), &zeros(&[4, 2, 3, 3]), None, Conv2dOptions::default())?;
        assert_eq!(convolved.shape(), [0, 4, 1, 1]);
        assert_eq!(ops::sum_dim(&zeros(&[0, 2]), 0, false)?.to_vec()?, [0.0, 0.0]);
        assert_eq!(ops::sum(&zeros(&[0]))?.to_vec()?, [0.0]);
        assert!(ops::mean(&zeros(&[0]))?.to_vec()?[0].is_nan());
    }
    Ok(())
}

#[test]
fn one_value_acts_as_a_vector_of_one() -> Result<()> {
    for device in devices() {
        let x = tensor(&device, &[4.0f32], []);
        for y in [ops::sum_dim(&x, -1, true)?, ops::transpose(&x, 0, -1)?, ops::max(&x)?, nn::relu(&x)?] {
            assert_eq!((y.shape(), y.to_vec()?), (&[][..], vec![4.0]));
        }
    }
    Ok(())
}

#[test]
fn an_id_out_of_range_is_a_fault() {
    for device in devices() {
        let (table, ids, one) =
            (tensor(&device, &[1.0f32, 2.0], [1, 2]), vector(&device, &[2u32]), tensor(&device, &[1.0], []));
        let check = |result: Result<Tensor<f32>>| {
            assert!(matches!(result.and_then(|y| y.to_vec()), Err(Error::Fault { .. })));
            device.synchronize().ok();
        };
        check(nn::embedding(&ids, &table));
        check(nn::cross_entropy(&table, &ids));
        check(nn::cross_entropy_backward(&one, &table, &ids));
    }
}

#[test]
fn batch_norm_and_its_gradients_hold_for_long_channels_far_from_zero_and_for_empty_ones() -> Result<()> {
    const SHAPE: [usize; 3] = [9, 2, 4100];
    let (len, channel_of) = (SHAPE.iter().product::<usize>(), |at: usize| at / SHAPE[2] % 2);
    let x: Vec<f32> = (0..len).map(|at| 40.0 * channel_of(at) as f32 + (at * at % 1009) as f32 / 256.0).collect();
    let grad: Vec<f32> = (0..len).map(|at| x[at] / 8.0 + (at % 13) as f32).collect();
    let means = |term: &dyn Fn(usize) -> f64| {
        [0, 1].map(|channel| (0..len).filter(|&at| channel_of(at) == channel).map(term).sum::<f64>() / (len / 2) as f64)
    };
    let mean = means(&|at| x[at].into());
    let centred = |at: usize| f64::from(x[at]) - mean[channel_of(at)];
    let scale = means(&|at| centred(at).powi(2)).map(|variance| (variance + 1e-5).sqrt().recip());
    let normal = |at: usize| centred(at) * scale[channel_of(at)];
    let (plain, weighted) = (means(&|at| grad[at].into()), means(&|at| f64::from(grad[at]) * normal(at)));
    let grad_x = |at: usize| {
        let channel = channel_of(at);
        (f64::from(grad[at]) - plain[channel] - normal(at) * weighted[channel]) * 0.5 * scale[channel]
    };
    let check = |found: Vec<f32>, expected: &dyn Fn(usize) -> f64| {
        for (at, found) in found.into_iter().enumerate() {
            assert!((f64::from(found) - expected(at)).abs() <= 2e-5 * expected(at).abs().max(1.0), "{found} at {at}");
        }
    };
    for device in devices() {
        let (x, grad) = (tensor(&device, &x, SHAPE), tensor(&device, &grad, SHAPE));
        let [mut mean, mut var, weight, bias] = [0.0f32, 1.0, 0.5, 2.0].map(|value| vector(&device, &[value; 2]));
        let y = nn::batch_norm_train(&x, &mut mean, &mut var, &weight, &bias, 0.1, 1e-5)?;
        check(y.to_vec()?, &|at| normal(at) * 0.5 + 2.0);
        let gradients = nn::batch_norm_train_backward(&grad, &x, &weight, 1e-5)?;
        check(gradients.0.to_vec()?, &grad_x);
        check(gradients.1.to_vec()?, &|channel| weighted[channel] * (len / 2) as f64);
        check(gradients.2.to_vec()?, &|channel| plain[channel] * (len / 2) as f64);
        let empty = tensor(&device, &[], [0, 2, 4]);
        assert_eq!(nn::batch_norm_train_backward(&empty, &empty, &weight, 1e-5)?.1.to_vec()?, [0.0; 2]);
    }
    Ok(())
}

#[test]
fn a_window_that_covers_the_image_gives_its_mean() -> Result<()> {
    for device in devices() {
        let numbers = Vec::from_iter((0..24u8).map(f32::from));
        for (shape, pooled) in [(&[2, 2, 2, 3][..], &[2, 2, 1, 1][..]), (&[4, 2, 3], &[4, 1, 1])] {
            let means = nn::avg_pool2d(&tensor(&device, &numbers, shape), [2, 3], Default::default())?;
            assert_eq!((means.shape(), &means.to_vec()?[..]), (pooled, &[2.5, 8.5, 14.5, 20.5][..]));
        }
    }
    Ok(())
}

#[test]
fn the_last_nan_of_a_window_gets_the_gradient_of_its_maximum() -> Result<()> {
    let nan = f32::NAN;
    for device in devices() {
        let x = tensor(&device, &[1.0, nan, nan, 6.0, nan, 2.0, 2.0, 1.0, 1.0, 2.0, 2.0, 1.0], [3, 2, 2]);
        let grad = nn::max_pool2d_backward(&ops::full(&device, [3, 1, 1], 1.0)?, &x, [2, 2], Default::default())?;
        assert_eq!(grad.to_vec()?, [0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0]);
    }
    Ok(())
}

#[test]
fn a_tensor_without_axes_is_a_row_of_one_and_a_row_needs_no_batch() -> Result<()> {
    for device in devices() {
        let (x, one) = (tensor(&device, &[3.0f32], []), tensor(&device, &[1.0f32], []));
        let backwards = [nn::softmax_backward(&one, &x)?, nn::log_softmax_backward(&one, &x)?];
        for (result, expected) in
            [nn::softmax(&x)?, nn::log_softmax(&x)?].iter().chain(&backwards).zip([1.0, 0.0, 0.0, 0.0])
        {
            assert_eq!((result.shape(), result.to_vec()?), (&[][..], vec![expected]));
        }
        let (logits, target) = (vector(&device, &[2.0f32, 2.0]), tensor(&device, &[1u32], []));
        assert!((nn::cross_entropy(&logits, &target)?.to_vec()?[0] - 2f32.ln()).abs() < 1e-6);
        let grad = nn::cross_entropy_backward(&one, &logits, &target)?;
        assert_eq!((grad.shape(), grad.to_vec()?), (&[2][..], vec![0.5, -0.5]));
    }
    Ok(())
}

#[test]
fn one_query_with_large_scores_gives_the_values_a_gradient_that_sums_to_one() -> Result<()> {
    for (device, scale) in devices().flat_map(|device| [(device.clone(), 1024.0), (device, 65536.0)]) {
        let large = |rows: usize| {
            let values = (0..rows * 64).map(|at| scale * ((at + rows) as f32 * 0.7).powi(2).sin());
            tensor(&device, &values.collect::<Vec<_>>(), [rows, 64])
        };
        let (grad, key) = (ops::full(&device, [1, 64], 1.0)?, large(40));
        let sums = nn::causal_attention_backward(&grad, &large(1), &key, &key)?.2.to_vec()?;
        assert!((0..64).all(|column| (sums[column..].iter().step_by(64).sum::<f32>() - 1.0).abs() < 1e-5));
    }
    Ok(())
}

#[test]
fn large_windows_side_by_side_have_their_gradients() -> Result<()> {
    for device in devices() {
        // Two windows of 5 by 4 fit, and the last row and column are in neither.
        let (x, grad) = (Vec::from_iter((0..54).map(|at| at as f32)), tensor(&device, &[20.0f32, 40.0], [1, 1, 2]));
        let x = tensor(&device, &x, [1, 6, 9]);
        let share = |at: usize| if at / 9 < 5 && at % 9 < 8 { 1.0 + (at % 9 / 4) as f32 } else { 0.0 };
        let average = nn::avg_pool2d_backward(&grad, &x, [5, 4], Default::default())?;
        assert_eq!(average.to_vec()?, Vec::from_iter((0..54).map(share)));
        let greatest = nn::max_pool2d_backward(&grad, &x, [5, 4], Default::default())?;
        let expected = (0..54).map(|at| if [39, 43].contains(&at) { 20.0 * share(at) } else { 0.0 });
        assert_eq!(greatest.to_vec()?, Vec::from_iter(expected));
    }
    Ok(())
}

#[test]
fn attention_over_several_tiles_gives_the_same_for_each_way_to_write_a_mask() -> Result<()> {
    use kernova::AsView;

    for device in devices() {
        let mut generator = ops::Generator::new(5);
        let mut random = |rows, heads| ops::randn::<f32>(&device, [1, heads, rows, 8], &mut generator);
        let (query, grad, key, value) = (random(40, 2)?, random(40, 2)?, random(70, 1)?, random(70, 1)?);
        let [all_keys, all_values] = [&key, &value].map(|x| ops::broadcast_to(x, [1, 2, 70, 8]).unwrap());
        let (grad_query, grad_key, grad_value) = nn::causal_attention_backward(&grad, &query, &all_keys, &all_values)?;
        let expected = [
            nn::causal_attention(&query, &all_keys, &all_values)?,
            grad_query,
            ops::sum_dim(&grad_key, 1, true)?,
            ops::sum_dim(&grad_value, 1, true)?,
        ];
        let visible = tensor(&device, &Vec::from_iter((0..40 * 70).map(|at| at % 70 <= at / 70 + 30)), [40, 70]);
        for mask in [nn::Mask::CausalLowerRight, nn::Mask::Visible(visible.as_view())] {
            let (a, b, c) = nn::scaled_dot_product_attention_backward(&grad, &query, &key, &value, &mask, None)?;
            let found = [nn::scaled_dot_product_attention(&query, &key, &value, &mask, None)?, a, b, c];
            for (found, expected) in found.iter().zip(&expected) {
                assert_eq!(found.shape(), expected.shape());
                assert!(found.to_vec()?.iter().zip(expected.to_vec()?).all(|(a, b)| (a - b).abs() < 1e-5));
            }
        }
    }
    Ok(())
}

#[test]
fn layers_with_options_take_empty_tensors() -> Result<()> {
    let device = Device::cpu();
    let zeros = |shape: &[usize]| Tensor::<f32>::zeros(&device, shape).unwrap();
    let (query, no_keys, no_biases) = (zeros(&[2, 3]), zeros(&[0, 3]), zeros(&[0]));
    for mask in [nn::Mask::None, nn::Mask::Bias(no_biases.view(..)?)] {
        assert_eq!(nn::scaled_dot_product_attention(&query, &no_keys, &no_keys, &mask, None)?.to_vec()?, [0.0; 6]);
        assert_eq!(nn::scaled_dot_product_attention(&no_keys, &no_keys, &no_keys, &mask, None)?.shape(), [0, 3]);
    }
    let (volumes, weight) = (zeros(&[0, 1, 2, 2, 2]), zeros(&[1, 1, 2, 2, 2]));
    let spread = nn::conv_transpose3d(&volumes, &weight, None, Default::default())?;
    assert_eq!(spread.shape(), [0, 1, 3, 3, 3]);
    assert_eq!(nn::conv_transpose3d_backward(&spread, &volumes, &weight, Default::default())?.1.to_vec()?, [0.0; 8]);
    assert_eq!(nn::adaptive_avg_pool1d_backward(&zeros(&[2, 0]), &query, [0])?.to_vec()?, [0.0; 6]);
    let each = nn::CrossEntropyOptions::default().reduction(nn::Reduction::None);
    assert_eq!(nn::soft_cross_entropy_backward(&no_biases, &no_keys, &no_keys, None, each)?.shape(), [0, 3]);
    assert_eq!(nn::mse_loss_with_backward(&no_keys, &no_keys, &no_keys, nn::Reduction::None)?.shape(), [0, 3]);
    Ok(())
}
