//! Sizes that cross the edges of the CPU's blocks, and results that are too large for its caches.

use kernova::prelude::*;

use crate::data::*;
use crate::matmul::{conv2d, matmul};

graph! {
    fn by_transposed<T: Float>(a: T[M, Outer, K], b: T[N, K, Outer], c: T[N, Outer, K]) -> (T[M, N], T[M, N]) {
        ((a * b).sum(Outer, K), (a * (c * 2.0)).sum(Outer, K))
    }

    fn doubled<T: Float>(x: T[Rows, D], bias: T[D]) -> T[Rows, D] {
        x + x + bias
    }
}

pub fn cpus() -> impl Iterator<Item = Device> {
    crate::devices::device("cpu").into_iter().chain(Device::open("sanitizer"))
}

#[test]
fn every_count_of_rows_fills_its_registers() {
    for device in cpus() {
        for [m, k, n] in (3..=14).map(|m| [m, 3, 17]).chain([[521, 2, 9], [75, 260, 4]]) {
            let (a, b) = (random(&device, 1, &[m, k]), random(&device, 2, &[k, n]));
            let expected = table([m, n], |[i, j]| sum(k, |at| a.0[i * k + at] * b.0[at * n + j]));
            assert_close(&matmul(&a.1, &b.1).unwrap(), &expected);
        }
    }
}

fn check_transposed<T: Float>(device: &Device, [m, outer, k, n]: [usize; 4], tolerance: f64) {
    let shapes = [[m, outer, k], [n, k, outer], [n, outer, k]];
    let tensors = [0, 1, 2].map(|at| upload::<T>(device, &noise(at as u64, shapes[at].iter().product()), &shapes[at]));
    let ([a, b, c], len) = (tensors.each_ref().map(download), outer * k);
    let (first, second) = by_transposed(&tensors[0], &tensors[1], &tensors[2]).unwrap();
    let expected = table([m, n], |[i, j]| sum(len, |at| a[i * len + at] * b[j * len + at % k * outer + at / k]));
    assert_within(&download(&first), &expected, tolerance);
    let expected = table([m, n], |[i, j]| sum(len, |at| a[i * len + at] * 2.0 * c[j * len + at]));
    assert_within(&download(&second), &expected, tolerance);
}

#[test]
fn a_transposed_factor_is_read_in_fours_and_then_ones() {
    for device in cpus() {
        for sizes in [[5, 1, 263, 19], [4, 3, 7, 8], [3, 45, 6, 33], [3, 2, 3, 5]] {
            check_transposed::<f32>(&device, sizes, 2e-5);
            check_transposed::<f64>(&device, sizes, 1e-12);
            check_transposed::<bf16>(&device, sizes, 8e-3);
        }
    }
}

#[test]
fn windows_cross_blocks_of_channels_and_ends_of_rows() {
    // More depth than a block, more outputs than a slab, a window larger than a block, and two tiles.
    let cases = [[35, 4, 7, 3, 1], [2, 135, 5, 3, 2], [2, 3, 17, 19, 4], [2, 3, 19, 3, 1]];
    for device in cpus() {
        for [inputs, outputs, side, window, stride] in cases {
            let (x, pad) = (random(&device, 1, &[2, inputs, side, side]), window / 2);
            let (w, places) = (random(&device, 2, &[outputs, inputs, window, window]), (side - 1) / stride + 1);
            let taps = inputs * window * window;
            let expected = table([2, outputs, places, places], |[n, out, y, z]| {
                sum(taps, |tap| {
                    let row = (y * stride + tap / window % window).wrapping_sub(pad);
                    let (column, plane) =
                        ((z * stride + tap % window).wrapping_sub(pad), n * inputs + tap / window / window);
                    let is_inside = row < side && column < side;
                    if is_inside { x.0[(plane * side + row) * side + column] * w.0[out * taps + tap] } else { 0.0 }
                })
            });
            assert_close(&conv2d(&x.1, &w.1, stride as u32, pad as u32).unwrap(), &expected);
        }
    }
}

#[test]
fn a_streamed_result_is_whole_when_its_rows_are_not_aligned() {
    let Some(device) = crate::devices::device("cpu") else { return };
    let [rows, width] = [2100, 1001];
    let (x, bias): (Vec<f64>, _) = ((0..rows * width).map(|at| at as f64).collect(), noise(1, width));
    let found = doubled(&tensor(&device, &x, &[rows, width]), &tensor(&device, &bias, &[width])).unwrap();
    assert!(found.to_vec().unwrap().iter().enumerate().all(|(at, &value)| value == 2.0 * x[at] + bias[at % width]));
}
