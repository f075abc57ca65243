//! Softmax written as for a GPU, a group to a row, against a loop over rows under rayon.

use kernova::Result;
use kernova::prelude::*;
use rayon::prelude::*;

use crate::compare::{assert_close, compare, numbers};

const SIDE: usize = 4096;
const THREADS: usize = 256;

#[kernel(groups = x.len() / cols, group_size = THREADS)]
fn with_barriers(x: &[f32], cols: usize, y: &mut [f32]) {
    let mut maxima = shared::<[f32; THREADS]>();
    let mut sums = shared::<[f32; THREADS]>();
    let (row, thread) = (group_id() * cols, local_id());

    let mut max = f32::NEG_INFINITY;
    for col in (thread..cols).step_by(THREADS) {
        max = max.max(x[row + col]);
    }
    maxima[thread] = max;
    barrier();
    let mut half = THREADS / 2;
    while half > 0 {
        if thread < half {
            maxima[thread] = maxima[thread].max(maxima[thread + half]);
        }
        barrier();
        half /= 2;
    }
    let max = maxima[0];

    let mut sum = 0.0;
    for col in (thread..cols).step_by(THREADS) {
        let weight = (x[row + col] - max).exp();
        y[row + col] = weight;
        sum += weight;
    }
    sums[thread] = sum;
    barrier();
    let mut half = THREADS / 2;
    while half > 0 {
        if thread < half {
            sums[thread] += sums[thread + half];
        }
        barrier();
        half /= 2;
    }

    let scale = 1.0 / sums[0];
    for col in (thread..cols).step_by(THREADS) {
        y[row + col] *= scale;
    }
}

#[kernel(groups = x.len() / cols, group_size = THREADS)]
fn with_totals(x: &[f32], cols: usize, y: &mut [f32]) {
    let row = group_id() * cols;
    let mut max = f32::NEG_INFINITY;
    for col in (local_id()..cols).step_by(group_size()) {
        max = max.max(x[row + col]);
    }
    let max = group_max(max);
    let mut sum = 0.0;
    for col in (local_id()..cols).step_by(group_size()) {
        let weight = (x[row + col] - max).exp();
        y[row + col] = weight;
        sum += weight;
    }
    let scale = 1.0 / group_sum(sum);
    for col in (local_id()..cols).step_by(group_size()) {
        y[row + col] *= scale;
    }
}

fn plain(x: &[f32], cols: usize, y: &mut [f32]) {
    y.par_chunks_mut(cols).zip(x.par_chunks(cols)).for_each(|(y, x)| {
        let max = x.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let mut sum = 0.0;
        for (y, x) in y.iter_mut().zip(x) {
            *y = (x - max).exp();
            sum += *y;
        }
        let scale = 1.0 / sum;
        y.iter_mut().for_each(|y| *y *= scale);
    });
}

pub fn run(device: &Device) -> Result<()> {
    let (host, mut expected) = (numbers(SIDE * SIDE, 1), vec![0.0; SIDE * SIDE]);
    let x = Tensor::from_slice(device, &host, [SIDE, SIDE])?;
    let (mut y, mut z) = (Tensor::zeros(device, [SIDE, SIDE])?, Tensor::zeros(device, [SIDE, SIDE])?);

    plain(&host, SIDE, &mut expected);
    with_barriers(&x, SIDE, &mut y)?;
    with_totals(&x, SIDE, &mut z)?;
    assert_close(&y.to_vec()?, &expected, 0.0);
    assert_close(&z.to_vec()?, &expected, 0.0);

    compare(
        "softmax, 4096 x 4096",
        1,
        &mut [
            ("plain Rust under rayon", &mut || {
                plain(&host, SIDE, &mut expected);
                Ok(())
            }),
            ("shared memory and barriers", &mut || with_barriers(&x, SIDE, &mut y)),
            ("group_max and group_sum", &mut || with_totals(&x, SIDE, &mut z)),
        ],
    )
}
