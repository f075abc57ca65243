//! Test data, and comparisons with a reference.

use kernova::{Device, Element, Float, Tensor};

/// Numbers between -1 and 1 that `f32` holds exactly, the same for each seed.
pub fn noise(seed: u64, len: usize) -> Vec<f64> {
    let mut state = seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) | 1;
    let next = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 44) as f64 / f64::from(1 << 19) - 1.0
    };
    (0..len).map(next).collect()
}

pub fn upload<T: Float>(device: &Device, values: &[f64], shape: &[usize]) -> Tensor<T> {
    tensor(device, &values.iter().map(|&value| T::from_f64(value)).collect::<Vec<T>>(), shape)
}

pub fn tensor<T: Element>(device: &Device, values: &[T], shape: &[usize]) -> Tensor<T> {
    Tensor::from_slice(device, values, shape).unwrap()
}

/// Noise on the host and on the device.
pub fn random(device: &Device, seed: u64, shape: &[usize]) -> (Vec<f64>, Tensor<f32>) {
    let values = noise(seed, shape.iter().product());
    let tensor = upload(device, &values, shape);
    (values, tensor)
}

/// Eighths between -1 and 1, which every float type holds exactly, on the host and on the device.
pub fn eighths<T: Float>(device: &Device, seed: u64, shape: &[usize]) -> (Vec<f64>, Tensor<T>) {
    let values: Vec<f64> = noise(seed, shape.iter().product()).into_iter().map(|x| (x * 8.0).round() / 8.0).collect();
    let tensor = upload(device, &values, shape);
    (values, tensor)
}

pub fn download<T: Float>(tensor: &Tensor<T>) -> Vec<f64> {
    tensor.to_vec().unwrap().into_iter().map(Float::to_f64).collect()
}

/// Each element of a row-major array with this shape, from its position.
pub fn table<const RANK: usize>(shape: [usize; RANK], element: impl Fn([usize; RANK]) -> f64) -> Vec<f64> {
    let position = |mut flat: usize| {
        let mut position = [0; RANK];
        for axis in (0..RANK).rev() {
            (position[axis], flat) = (flat % shape[axis], flat / shape[axis]);
        }
        position
    };
    (0..shape.iter().product()).map(|flat| element(position(flat))).collect()
}

pub fn sum(len: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..len).map(term).sum()
}

pub fn softmax(row: &[f64]) -> Vec<f64> {
    let peak = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = row.iter().map(|x| (x - peak).exp()).sum();
    row.iter().map(|x| (x - peak).exp() / total).collect()
}

/// Agreement to about the precision of `f32`.
#[track_caller]
pub fn assert_close<T: Float>(found: &Tensor<T>, expected: &[f64]) {
    assert_within(&download(found), expected, 2e-5);
}

/// The sums and products of eighths are exact, so only the store rounds.
#[track_caller]
pub fn assert_rounded<T: Float>(found: &Tensor<T>, expected: &[f64]) {
    let rounded: Vec<f64> = expected.iter().map(|&value| T::from_f64(value).to_f64()).collect();
    assert_within(&download(found), &rounded, 0.0);
}

/// The tolerance is absolute for small numbers and relative for large ones.
#[track_caller]
pub fn assert_within(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let is_close = expected.is_finite() && (found - expected).abs() <= tolerance * expected.abs().max(1.0);
        let agrees = is_close || found == expected || (found.is_nan() && expected.is_nan());
        assert!(agrees, "element {index} is {found}, not {expected}");
    }
}

/// How many stages a plan has.
pub fn stages(plan: &str) -> usize {
    plan.lines().filter(|line| line.starts_with("stage ")).count()
}

/// Makes a test of each generic check, which runs it on every device in each type.
macro_rules! for_each_float {
    ($($test:ident: $check:ident,)*) => {$(
        #[test]
        fn $test() {
            for device in crate::devices() {
                $check::<f32>(&device);
                $check::<f16>(&device);
                if device.info().features.f64 {
                    $check::<f64>(&device);
                }
            }
        }
    )*};
}
pub(crate) use for_each_float;
