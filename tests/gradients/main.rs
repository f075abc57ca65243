//! Structs of tensors, forward and backward pairs, declared gradients, and gradients through entry points.

#![deny(unsafe_code)]

mod declared;
mod entry_points;
mod pairs;
mod structs;

use kernova::prelude::*;
use test_support::devices::devices;

/// Between -1 and 1, and different for each shape and seed.
fn random(device: &Device, shape: &[usize], seed: u32) -> Tensor<f32> {
    let number = |at: u32| ((at + 97 * seed + shape.len() as u32).wrapping_pow(2).wrapping_mul(0x9E37_79B9) >> 8) as f32 / (1 << 23) as f32 - 1.0;
    Tensor::from_vec(device, (1..=shape.iter().product::<usize>() as u32).map(number).collect(), shape).unwrap()
}

/// The loss whose gradient by `y` is `upstream`.
fn weighted(y: &Tensor<f32>, upstream: &Tensor<f32>) -> kernova::Result<f64> {
    Ok(y.to_vec()?.iter().zip(upstream.to_vec()?).map(|(&y, weight)| f64::from(y) * f64::from(weight)).sum())
}

/// Finite differences take many launches, so they run on the CPU.
fn on_cpu(tensor: &Tensor<f32>) -> Tensor<f32> {
    tensor.to_device(&Device::cpu()).unwrap()
}

#[track_caller]
fn assert_close(found: &Tensor<f32>, expected: impl IntoIterator<Item = f32>) {
    let (found, expected) = (found.to_vec().unwrap(), Vec::from_iter(expected));
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 2e-5 * b.abs().max(1.0);
    assert!(found.len() == expected.len() && found.iter().zip(&expected).all(is_close), "{found:?} is not {expected:?}");
}
