//! The library's graphs and functions inside another crate's graphs and kernels.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::{nn, ops};

use crate::devices::devices;
use crate::fixture::Case;

graph! {
    #[max_stages(1)]
    fn dense(x: f32[A, B, In], weight: f32[Out, In], bias: f32[Out]) -> f32[A, B, Out] {
        nn::gelu_tanh(nn::linear(x, weight, bias))
    }

    #[max_stages(1)]
    fn product(a: f32[M, K], b: f32[K, N]) -> f32[M, N] {
        nn::scalar::relu(ops::mul_scalar(ops::matmul(a, b), 2.0))
    }

    #[max_stages(1)]
    fn rows(x: f32[A, B, D], weight: f32[D], bias: f32[D]) -> f32[A, B, D] {
        nn::softmax(nn::layer_norm(ops::add(x, x), weight, bias, 1e-5))
    }

    #[max_stages(1)]
    fn convolve(x: f32[N, C, H, W], weight: f32[F, C, KH, KW], bias: f32[F]) -> f32[N, F, OH, OW] {
        nn::relu(nn::graphs::conv2d(x, weight, bias, 2, 1, 1))
    }

    /// A second stage would mean that the windows are stored.
    #[max_stages(1)]
    #[allow(dead_code, reason = "its plan is the test")]
    fn convolve_back(g: f32[N, F, Y, X], x: f32[N, C, H, W], weight: f32[F, C, KH, KW], bias: f32[F]) -> f32[N, C, H, W] {
        let y: f32[N, F, Y, X] = nn::graphs::conv2d(x, weight, bias, 1, 1, 1);
        (y * g).sum().grad(x)
    }

    fn depthwise(x: f32[N, C, H, W], weight: f32[C, One, KH, KW], bias: f32[C]) -> f32[N, C, OH, OW] {
        nn::graphs::depthwise_conv2d(x, weight, bias, 2, 2, 2)
    }

    fn pools(x: f32[N, C, H, W], grad: f32[N, C, OH, OW]) -> (f32[N, C, OH, OW], f32[N, C, H, W]) {
        let greatest: f32[N, C, OH, OW] = nn::graphs::max_pool2d(x, 3, 2, 1);
        (nn::graphs::avg_pool2d(x, 3, 2, 1), (greatest * grad).sum().grad(x))
    }
}

#[kernel]
fn gelu_in_place(x: &mut [f32]) {
    x[global_id()] = nn::scalar::gelu(x[global_id()]);
}

#[track_caller]
fn assert_close(fused: &Tensor<f32>, separate: &Tensor<f32>) {
    assert_eq!(fused.shape(), separate.shape());
    let (fused, separate) = (fused.to_vec().unwrap(), separate.to_vec().unwrap());
    assert!(fused.iter().zip(&separate).all(|(a, b)| (a - b).abs() < 1e-5), "{fused:?} is not {separate:?}");
}

#[test]
fn fused_calls_equal_separate_ones() -> Result<()> {
    for device in devices() {
        let [x, weight, bias] = Case::new(&device, "linear").arguments();
        assert_close(&dense(&x, &weight, &bias)?, &nn::gelu_tanh(&nn::linear(&x, &weight, &bias)?)?);
        let [a, b] = Case::new(&device, "matmul_matrices").arguments();
        assert_close(&product(&a, &b)?, &nn::relu(&ops::mul_scalar(&ops::matmul(&a, &b)?, 2.0)?)?);
        let [x, weight, bias] = Case::new(&device, "layer_norm").arguments();
        let separate = nn::softmax(&nn::layer_norm(&ops::add(&x, &x)?, &weight, &bias, 1e-5)?)?;
        assert_close(&rows(&x, &weight, &bias)?, &separate);
    }
    Ok(())
}

#[test]
fn window_graphs_match_pytorch() -> Result<()> {
    for device in devices() {
        let case = Case::new(&device, "conv2d_strided");
        let [x, weight, bias] = case.arguments();
        assert_close(&convolve(&x, &weight, &bias)?, &nn::relu(&case.get("out"))?);
        case.check("out", &nn::graphs::conv2d(&x, &weight, &bias, 2, 1, 1)?)?;

        let case = Case::new(&device, "conv2d_depthwise");
        let [x, weight, bias] = case.arguments();
        case.check("out", &depthwise(&x, &weight, &bias)?)?;
        case.check("out", &nn::graphs::depthwise_conv2d(&x, &weight, &bias, 2, 2, 2)?)?;

        let (average, greatest) = (Case::new(&device, "avg_overlapping"), Case::new(&device, "max_overlapping"));
        average.check("out", &pools(&average.get("0"), &average.get("grad"))?.0)?;
        average.check("out", &nn::graphs::avg_pool2d(&average.get("0"), 3, 2, 1)?)?;
        greatest.check("d0", &pools(&greatest.get("0"), &greatest.get("grad"))?.1)?;
        greatest.check("out", &nn::graphs::max_pool2d(&greatest.get("0"), 3, 2, 1)?)?;
    }
    Ok(())
}

#[test]
fn kernels_call_the_scalar_activations() -> Result<()> {
    for device in devices() {
        let case = Case::new(&device, "gelu");
        let mut x = case.get("0");
        gelu_in_place(&mut x)?;
        case.check("out", &x)?;
    }
    Ok(())
}
