//! A kernel, and a graph for each of the main kinds of schedule, against plain Rust. Sizes are odd, so that
//! each has whole vectors and a tail.

use kernova::Result;
use kernova::prelude::*;
use test_support::devices::devices;

const ROWS: usize = 37;
const WIDTH: usize = 83;
const OUT: usize = 45;

#[kernel]
fn steps_to_one(mut n: u32) -> u32 {
    let mut steps = 0;
    while n > 1 {
        n = if n & 1 == 0 { n / 2 } else { 3 * n + 1 };
        steps += 1;
    }
    steps
}

#[kernel]
fn look_up_steps(starts: &[u32], ids: &[u32], steps: &mut [u32]) {
    steps[global_id()] = steps_to_one(starts[ids[global_id()] as usize]);
}

graph! {
    fn dense(x: f32[B, In], w: f32[In, Out], bias: f32[Out]) -> f32[B, Out] {
        ((x * w).sum(In) + bias).tanh()
    }

    fn softmax(x: f16[B, D]) -> f32[B, D] {
        (x as f32).softmax(D)
    }

    fn scale_gradient(x: f32[B, D], scale: f32[D]) -> f32[D] {
        (x * scale).sin().sum().grad(scale)
    }
}

/// Sixty-fourths between -1 and 1, which an `f16` holds exactly.
fn numbers(count: usize, step: usize) -> Vec<f64> {
    (0..count).map(|at| (at * step % 127) as f64 / 64.0 - 1.0).collect()
}

fn upload<const RANK: usize>(device: &Device, numbers: &[f64], shape: [usize; RANK]) -> Result<Tensor<f32>> {
    Tensor::from_slice(device, &Vec::from_iter(numbers.iter().map(|&number| number as f32)), shape)
}

#[track_caller]
fn assert_close(found: Tensor<f32>, expected: &[f64]) {
    let found = found.to_vec().unwrap();
    assert_eq!(found.len(), expected.len());
    for (at, (&found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (f64::from(found) - expected).abs() <= 4e-6 * (1.0 + expected.abs()),
            "{found} at {at}, not {expected}"
        );
    }
}

#[test]
fn a_divergent_loop_matches_the_host_and_a_bad_index_faults() -> Result<()> {
    let starts = Vec::from_iter(1..=1001u32);
    let mut ids = Vec::from_iter((0..1001).rev());
    let expected = Vec::from_iter(starts.iter().rev().map(|&start| steps_to_one(start)));
    for device in devices() {
        let steps = |ids: &[u32]| {
            let (starts, mut steps) = (Tensor::from_slice(&device, &starts, [1001])?, Tensor::zeros(&device, [1001])?);
            look_up_steps(&starts, &Tensor::from_slice(&device, ids, [1001])?, &mut steps)?;
            steps.to_vec()
        };
        ids[999] = 1;
        assert_eq!(steps(&ids)?, expected);
        ids[999] = 1001;
        let error = steps(&ids).unwrap_err().to_string();
        assert!(error.contains("the len is 1001 but the index is 1001"), "{error}");
    }
    Ok(())
}

#[test]
fn a_matmul_with_an_epilogue_matches_f64() -> Result<()> {
    let (x, w, bias) = (numbers(ROWS * WIDTH, 7), numbers(WIDTH * OUT, 11), numbers(OUT, 13));
    let product = |row: usize, out: usize| (0..WIDTH).map(|k| x[row * WIDTH + k] * w[k * OUT + out]).sum::<f64>();
    let expected = Vec::from_iter((0..ROWS * OUT).map(|at| (product(at / OUT, at % OUT) + bias[at % OUT]).tanh()));
    for device in devices() {
        let (x, w) = (upload(&device, &x, [ROWS, WIDTH])?, upload(&device, &w, [WIDTH, OUT])?);
        assert_close(dense(&x, &w, &upload(&device, &bias, [OUT])?)?, &expected);
    }
    Ok(())
}

#[test]
fn a_softmax_of_halves_matches_f64() -> Result<()> {
    let x = numbers(ROWS * WIDTH, 7);
    let total = |row: usize| x[row * WIDTH..][..WIDTH].iter().map(|x| x.exp()).sum::<f64>();
    let expected = Vec::from_iter((0..x.len()).map(|at| x[at].exp() / total(at / WIDTH)));
    let halves = Vec::from_iter(x.iter().map(|&x| f16::from_f64(x)));
    for device in devices() {
        assert_close(softmax(&Tensor::from_slice(&device, &halves, [ROWS, WIDTH])?)?, &expected);
    }
    Ok(())
}

#[test]
fn a_gradient_that_sums_columns_matches_f64() -> Result<()> {
    let (x, scale) = (numbers(ROWS * WIDTH, 7), numbers(WIDTH, 11));
    let slope = |d: usize| x[d..].iter().step_by(WIDTH).map(|x| x * (x * scale[d]).cos()).sum();
    let expected = Vec::from_iter((0..WIDTH).map(slope));
    for device in devices() {
        let (x, scale) = (upload(&device, &x, [ROWS, WIDTH])?, upload(&device, &scale, [WIDTH])?);
        assert_close(scale_gradient(&x, &scale)?, &expected);
    }
    Ok(())
}

/// Without it, the tests above could pass on one lane and say nothing of the vector code.
#[cfg(all(target_arch = "x86_64", any(feature = "simd", not(debug_assertions))))]
#[test]
fn avx512_is_used_where_the_processor_has_it() -> Result<()> {
    #[kernel(groups = 1, group_size = 64)]
    fn lanes(out: &mut [u32]) {
        out[local_id()] = subgroup_size() as u32;
    }

    let mut out = Tensor::zeros(&Device::cpu(), [64])?;
    lanes(&mut out)?;
    let is_wide = is_x86_feature_detected!("avx512vl") && std::env::var_os("KERNOVA_CPU_LANES").is_none();
    assert_eq!(out.to_vec()?[0] == 16, is_wide);
    Ok(())
}
