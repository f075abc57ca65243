//! Matrix products: how often they load each factor, and how they use shared memory.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::{nn, ops};

use crate::bench::{Bench, Counts};

pub fn one_row<T: Float>(bench: &Bench) -> Result<()> {
    let (x, weight) = (bench.zeros::<T>(&[1, 2048]), bench.zeros::<T>(&[128, 2048]));
    let n = weight.len();
    // Each row of the weights reads `x`, as it would any operand that the rows share.
    bench.streams::<T, _>("linear, one row", 2 * n, || nn::linear_no_bias(&x, &weight))?;
    let weight = weight.reshape([2048, 128])?;
    // Each request for a vector of weights comes with one for the numbers of `x` that they meet.
    let counts = bench.moves::<T, _>("matmul, one row", n, 1.1, || ops::matmul(&x, &weight))?;
    assert!(counts.load_requests as usize <= 2 * n * size_of::<T>() / 512 * 21 / 20, "{counts:?}");
    Ok(())
}

pub fn one_column<T: Float>(bench: &Bench) -> Result<()> {
    let (x, column) = (bench.zeros::<T>(&[128, 2048]), bench.zeros::<T>(&[2048, 1]));
    // Each row reads the column, in vectors. Tiles would also work on 63 columns that are not there.
    let counts = bench.moves::<T, _>("matmul, one column", 2 * x.len(), 1.1, || ops::matmul(&x, &column))?;
    assert!(counts.load_requests as usize <= 2 * x.len() * size_of::<T>() / 512, "{counts:?}");
    Ok(())
}

/// Checks a product that whole tiles of this side fill, in each layout of its factors.
fn each_layout<T: Float>(bench: &Bench, [m, k, n]: [usize; 3], side: usize, check: impl Fn(&Counts)) -> Result<()> {
    let (x, weight, bias) = (bench.zeros::<T>(&[m, k]), bench.zeros::<T>(&[n, k]), bench.zeros::<T>(&[n]));
    let (other, numbers) = (bench.zeros::<T>(&[k, n]), 2 * m * n * k / side + m * n);
    let plain = bench.moves::<T, _>("matmul", numbers, 1.0, || ops::matmul(&x, &other))?;
    let with_bias = bench.count("linear", || nn::linear(&x, &weight, &bias))?;
    assert_eq!((plain.launches, with_bias.launches, with_bias.store_sectors), (1, 1, plain.store_sectors));
    check(&plain);
    assert!(with_bias.shared_requests <= plain.shared_requests * 9 / 8, "{with_bias:?}");
    // The product for the weights has the layout that is left: neither factor runs along the depth.
    let (tall, wide, grad) = (bench.zeros::<T>(&[k, n]), bench.zeros::<T>(&[m, n]), bench.zeros::<T>(&[k, m]));
    bench.count("linear_backward", || nn::linear_backward(&grad, &tall, &wide))?;
    Ok(())
}

pub fn registers<T: Float>(bench: &Bench) -> Result<()> {
    for (sizes @ [m, k, n], side, per_access, per_read) in [([1024, 32, 768], 128, 4, 16), ([128, 64, 192], 64, 1, 8)] {
        each_layout::<T>(bench, sizes, side, |counts| {
            assert_eq!(counts.load_requests as usize, 2 * m * n * k / side / (32 * per_access));
            assert_eq!(counts.store_requests as usize, m * n / (32 * per_access));
            // Each read of shared memory feeds this many products in a thread, and the stores are few.
            let reads = m * n * k / 32 / per_read;
            assert!(counts.shared_requests as usize <= reads * 13 / 10, "{counts:?}");
        })?;
    }
    Ok(())
}

pub fn tensor_cores<T: Float>(bench: &Bench) -> Result<()> {
    let sizes @ [m, k, n] = [256, 192, 128];
    let has_warpgroups = bench.device.info().compute_capability == Some((9, 0));
    each_layout::<T>(bench, sizes, 128, |counts| {
        assert_eq!(counts.load_requests as usize, 2 * m * n * k / 128 / (32 * 8));
        assert_eq!(counts.store_requests as usize, m * n / (32 * 8));
        // Six loads of fragments feed 16 products of 16 × 8 × 16, or a subgroup reads once for a whole row of those.
        let reads = m * n * k / (16 * 8 * 16) * if has_warpgroups { 1 } else { 6 } / 16;
        // Each copy stores once, and the sums are stored in pairs and loaded in fours.
        assert_eq!(counts.shared_requests, (reads + m * n / 64 + m * n / 128) as u64 + counts.load_requests);
    })?;
    if has_warpgroups {
        let ([m, k, n], numbers) = ([1152, 512, 2048], |shape: [usize; 2]| bench.zeros::<T>(&shape));
        let (x, weight, bias) = (numbers([m, k]), numbers([n, k]), bench.zeros::<T>(&[n]));
        let (other, least) = (numbers([k, n]), m * n * k / 128 + m * n * k / 256 + m * n);
        bench.moves::<T, _>("matmul, wide", least, 1.0, || ops::matmul(&x, &other))?;
        bench.count("linear, wide", || nn::linear(&x, &weight, &bias))?;
    }
    let (x, weight) = (bench.zeros::<T>(&[37, 45]), bench.zeros::<T>(&[45, 51]));
    bench.count("matmul, unaligned", || ops::matmul(&x, &weight))?;
    Ok(())
}

#[test]
fn only_halves_get_the_instructions_of_tensor_cores() {
    for instruction in ["mma.sync.aligned.m16n8k16", "wgmma.mma_async", "ldmatrix", "cp.async"] {
        assert!(kernova::cuda_source!(nn::linear::<f16>).contains(instruction));
        assert!(!kernova::cuda_source!(nn::linear::<f32>).contains(instruction));
    }
}

/// Few rows fill their tiles, and split the sum so that the weights are read once, by many groups.
pub fn few_rows<T: Float>(bench: &Bench) -> Result<()> {
    let [m, k, n] = [16, 1024, 512];
    let (x, weight) = (bench.zeros::<T>(&[m, k]), bench.zeros::<T>(&[n, k]));
    let is_half = size_of::<T>() == 2;
    let (tiles, splits) = if is_half { (n / 128, k / 256) } else { (n / 256, k / 128) };
    // Each split's sums are stored and loaded once, as `f32`. Beside halves a thread has eight, in two requests to one sector.
    let partials = splits * 2 * if is_half { 4 } else { 1 };
    let numbers = n * k + tiles * m * k + m * n * (1 + partials);
    let linear = bench.moves::<T, _>("linear, 16 rows", numbers, 1.1, || nn::linear_no_bias(&x, &weight))?;
    let weight = weight.reshape([k, n])?;
    bench.moves::<T, _>("matmul, 16 rows", numbers, 1.1, || ops::matmul(&x, &weight))?;
    // Each read of shared memory feeds eight products in a thread, and none of those is of padding.
    assert!(is_half || linear.shared_requests as usize <= m * n * k / 32 / 8 * 2, "{linear:?}");
    Ok(())
}
