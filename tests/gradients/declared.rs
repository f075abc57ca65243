//! `#[kernel(derivative = …)]` and `#[backward(…)]`.

use kernova::prelude::*;

use crate::{assert_close, devices, random};

#[kernel(derivative = fast_exp)]
fn fast_exp(x: f32) -> f32 {
    f32::from_bits((12102203.0 * x + 1064866805.0) as u32)
}

fn on_host(x: f32) -> f32 {
    fast_exp(x)
}

#[kernel]
fn both_slopes<T: Float>(x: T, _: i32, y: T) -> (T, T) {
    (y + y, x)
}

#[kernel(derivative = both_slopes)]
fn product<T: Float>(x: T, _count: i32, y: T) -> T {
    x * y
}

#[kernel]
mod logistic {
    use kernova::prelude::*;

    #[kernel(derivative = slope)]
    pub fn value(x: f32) -> f32 {
        1.0 / (1.0 + super::fast_exp(-x))
    }

    fn slope(x: f32) -> f32 {
        value(x) * (1.0 - value(x))
    }
}

/// Its exponent's bits are a step function, so it needs no declaration.
#[kernel]
fn scaled(x: f32) -> f32 {
    x * f32::from_bits(((x as i32 + 127) as u32) << 23)
}

#[kernel]
fn within(x: &[f32], y: &mut [f32]) {
    y[global_id()] = 3.0 * fast_exp(x[global_id()]);
}

#[kernel(groups = 1, group_size = 8)]
fn total(x: &[f32], y: &mut [f32]) {
    y[local_id()] = group_sum(x[local_id()]);
}

graph! {
    fn slopes(x: f32[N]) -> (f32[N], f32[N], f32[N], f32[N], f32[N], f32[N]) {
        let first = fast_exp(2.0 * x).sum().grad(x);
        let mut y: f32[N] = zeros();
        within(x, &mut y);
        (first, first.sum().grad(x), product(x, 1, x * x).sum().grad(x), logistic::value(x).sum().grad(x), scaled(x + 2.0).sum().grad(x), y.sum().grad(x))
    }

    fn keep_slope(upstream: f32[N], x: f32[N]) -> f32[N] { upstream }

    #[backward(keep_slope)]
    fn round_through(x: f32[N]) -> f32[N] { x.round() }

    #[differentiable]
    fn quantized(x: f32[N]) -> f32[N] { if x > -0.5 { round_through(4.0 * x).powi(2) } else { x } }

    #[launcher(none)]
    fn spread(upstream: f32[M], x: f32[M], factor: f32[], count: u32) -> (f32[M], f32[]) {
        ((upstream.sum() * factor).broadcast(M), (upstream * summed(x, 1.0, count)).sum())
    }

    #[differentiable]
    #[backward(spread)]
    fn summed(x: f32[N], factor: f32[], count: u32) -> f32[N] {
        let mut y: f32[N] = zeros();
        total(x, &mut y);
        y * factor
    }
}

#[test]
fn a_declared_derivative_holds_wherever_its_function_is_called() {
    for device in devices() {
        // Products of these are exact, so that a fused multiply-add changes no bit.
        let numbers = [-0.75, 0.0, 0.25, 0.5];
        let found = slopes(&Tensor::from_slice(&device, &numbers, [4]).unwrap()).unwrap();
        assert_close(&found.0, numbers.map(|x| 2.0 * on_host(2.0 * x)));
        assert_close(&found.1, numbers.map(|x| 4.0 * on_host(2.0 * x)));
        assert_close(&found.2, numbers.map(|x| 2.0 * x * x + x * 2.0 * x));
        assert_close(&found.3, numbers.map(logistic::value).map(|y| y * (1.0 - y)));
        assert_close(&found.4, [2.0, 4.0, 4.0, 4.0]);
        assert_close(&found.5, numbers.map(|x| 3.0 * on_host(x)));
    }
}

#[test]
fn a_declared_backward_function_replaces_the_derived_one() {
    for device in devices() {
        let (x, upstream) = (random(&device, &[8], 0), random(&device, &[8], 1));
        let (numbers, weights) = (x.to_vec().unwrap(), upstream.to_vec().unwrap());
        let gradient = quantized::backward(&upstream, &x, quantized::forward(&x).unwrap().1).unwrap();
        assert_close(&gradient, numbers.iter().zip(&weights).map(|(&x, g)| g * if x > -0.5 { 8.0 * (4.0 * x).round() } else { 1.0 }));

        let factor = Tensor::from_slice(&device, &[3.0], []).unwrap();
        let (of_x, of_factor) = summed::backward(&upstream, &x, &factor, 0, summed::forward(&x, &factor, 0).unwrap().1).unwrap();
        assert_close(&of_x, [3.0 * weights.iter().sum::<f32>(); 8]);
        assert_close(&of_factor, [weights.iter().sum::<f32>() * numbers.iter().sum::<f32>()]);
    }
}
