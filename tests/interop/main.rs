//! Kernova beside other people's cudarc and wgpu code.

mod convention;
mod cuda_kernels;
mod cuda_sharing;
mod plain;
mod wgpu_sharing;
mod wgsl_kernels;

use kernova::prelude::*;
use test_support::{child, devices, emulator};

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    y[global_id()] += a * x[global_id()];
}

/// Keeps the bounds check of `table`.
#[kernel]
fn look_up(table: &[f32], ids: &[u32], out: &mut [f32]) {
    out[global_id()] = table[ids[global_id()] as usize];
}

/// A tensor of one element, from a launch that faults.
fn poisoned(device: &Device) -> Tensor<f32> {
    let (table, ids) = (Tensor::zeros(device, [1]).unwrap(), Tensor::from_slice(device, &[5], [1]).unwrap());
    let mut out = Tensor::zeros(device, [1]).unwrap();
    look_up(&table, &ids, &mut out).unwrap();
    out
}

#[track_caller]
fn assert_refused<T>(result: Result<T, impl Into<kernova::Error>>, expected: &str) {
    let error = result.map(drop).map_err(Into::into).unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");
}
