//! Whole kernels of the usual kinds, against plain Rust, at empty, tiny and awkward sizes.

use kernova::prelude::*;

/// Multiples of a quarter, so that sums and products of a few are exact in any order.
fn quarters(len: usize, seed: usize) -> Vec<f32> {
    (0..len).map(|i| ((i * 37 + seed * 11) % 41) as f32 / 4.0 - 5.0).collect()
}

fn tensor(device: &Device, values: &[f32]) -> Tensor<f32> {
    Tensor::from_slice(device, values, [values.len()]).unwrap()
}

#[test]
fn saxpy_matches_plain_rust() {
    #[kernel]
    fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
        let i = global_id();
        y[i] += a * x[i];
    }

    for device in crate::devices() {
        for len in [0, 1, 7, 1009, 70_001] {
            let (x, y) = (quarters(len, 1), quarters(len, 2));
            let mut result = tensor(&device, &y);
            saxpy(2.5, &tensor(&device, &x), &mut result).unwrap();
            assert_eq!(result.to_vec().unwrap(), x.iter().zip(&y).map(|(x, y)| y + 2.5 * x).collect::<Vec<_>>());
        }
    }
}

#[kernel]
fn laplacian(image: &[f32], [width, height]: [usize; 2], x: usize, y: usize) -> f32 {
    let at = |x: usize, y: usize| image[y.min(height - 1) * width + x.min(width - 1)];
    at(x.saturating_sub(1), y) + at(x + 1, y) + at(x, y.saturating_sub(1)) + at(x, y + 1) - 4.0 * at(x, y)
}

#[test]
fn a_stencil_matches_plain_rust() {
    #[kernel(threads = [width, height])]
    fn stencil(image: &[f32], width: usize, height: usize, result: &mut [f32]) {
        let (x, y) = (global_id(), global_id_y());
        result[y * width + x] = laplacian(image, [width, height], x, y);
    }

    for device in crate::devices() {
        for [width, height] in [[0, 3], [3, 0], [1, 1], [1, 19], [131, 37]] {
            let image = quarters(width * height, 3);
            let mut result = Tensor::zeros(&device, [height, width]).unwrap();
            stencil(&tensor(&device, &image), width, height, &mut result).unwrap();
            let expected = (0..image.len()).map(|i| laplacian(&image, [width, height], i % width, i / width));
            assert_eq!(result.to_vec().unwrap(), expected.collect::<Vec<_>>());
        }
    }
}

#[test]
fn a_tiled_product_matches_plain_rust() {
    const TILE: usize = 16;

    #[kernel(groups = [n.div_ceil(TILE), m.div_ceil(TILE)], group_size = [TILE, TILE])]
    fn matmul(a: &[f32], b: &[f32], m: usize, k: usize, n: usize, c: &mut [f32]) {
        let mut left = shared::<[[f32; TILE]; TILE]>();
        let mut right = shared::<[[f32; TILE]; TILE]>();
        let (x, y, col, row) = (local_id(), local_id_y(), global_id(), global_id_y());
        let mut sum = 0.0;
        for start in (0..k).step_by(TILE) {
            left[y][x] = if row < m && start + x < k { a[row * k + start + x] } else { 0.0 };
            right[y][x] = if start + y < k && col < n { b[(start + y) * n + col] } else { 0.0 };
            barrier();
            for i in 0..TILE {
                sum += left[y][i] * right[i][x];
            }
            barrier();
        }
        if row < m && col < n {
            c[row * n + col] = sum;
        }
    }

    for device in crate::devices() {
        for [m, k, n] in [[0, 3, 2], [2, 0, 3], [1, 1, 1], [37, 53, 19]] {
            let (a, b) = (quarters(m * k, 4), quarters(k * n, 5));
            let mut c = tensor(&device, &vec![f32::NAN; m * n]);
            matmul(&tensor(&device, &a), &tensor(&device, &b), m, k, n, &mut c).unwrap();
            let expected = (0..m * n).map(|at| (0..k).map(|i| a[at / n * k + i] * b[i * n + at % n]).sum::<f32>());
            assert_eq!(c.to_vec().unwrap(), expected.collect::<Vec<_>>());
        }
    }
}

#[kernel]
fn collatz_steps(mut n: u32) -> u32 {
    let mut steps = 0;
    while n != 1 {
        n = if n.is_multiple_of(2) { n / 2 } else { 3 * n + 1 };
        steps += 1;
    }
    steps
}

#[test]
fn a_data_dependent_loop_matches_plain_rust() {
    #[kernel]
    fn collatz(values: &mut [u32]) {
        values[global_id()] = collatz_steps(values[global_id()]);
    }

    for device in crate::devices() {
        for len in [0, 1, 1013] {
            let starts: Vec<u32> = (27..).take(len).collect();
            let mut values = Tensor::from_slice(&device, &starts, [len]).unwrap();
            collatz(&mut values).unwrap();
            assert_eq!(values.to_vec().unwrap(), starts.into_iter().map(collatz_steps).collect::<Vec<_>>());
        }
    }
}
