//! The arithmetic of activations, which bounds them in halves.

use kernova::prelude::*;
use kernova::{Result, cuda_source};
use kernova_kernels::nn;

use crate::bench::Bench;

#[kernel]
fn reciprocals(x: &[f32], divisors: &mut [f32], plain: &mut [f32], general: &mut [f32]) {
    let i = global_id();
    let divisor = 1.0 + (-x[i].abs()).exp();
    (divisors[i], plain[i]) = (divisor, divisor.recip());
    general[i] = (1.0 + x[i].exp()).recip();
}

#[test]
fn a_reciprocal_without_a_branch_is_still_correctly_rounded() -> Result<()> {
    assert_eq!(cuda_source!(reciprocals).matches("kn_plain_reciprocal_f32(divisor)").count(), 1);
    let Some(device) = Bench::open().map(|bench| bench.device) else { return Ok(()) };
    let specials = [0.0, -0.0, 1e-7, 100.0, f32::INFINITY, f32::NEG_INFINITY];
    let x: Vec<f32> = specials.into_iter().chain([f32::NAN]).chain((0..4096).map(|at| at as f32 / 256.0)).collect();
    let x = Tensor::from_slice(&device, &x, [x.len()])?;
    let [mut divisors, mut plain, mut general] = [(); 3].map(|()| Tensor::zeros(&device, [x.len()]).unwrap());
    reciprocals(&x, &mut divisors, &mut plain, &mut general)?;
    for (divisor, found) in divisors.to_vec()?.into_iter().zip(plain.to_vec()?) {
        assert!(found == 1.0 / divisor || (found.is_nan() && divisor.is_nan()), "1 / {divisor} is not {found}");
    }
    // This divisor can be infinite, so it keeps its test.
    assert_eq!(general.to_vec()?[3..6], [0.0, 0.0, 1.0]);
    Ok(())
}

#[test]
fn the_activations_take_no_division_and_no_call_of_erff() {
    for source in [cuda_source!(nn::gelu_tanh::<f32>), cuda_source!(nn::silu::<f32>), cuda_source!(nn::gelu::<f32>)] {
        assert!(!source.contains(" / (") && !source.contains("erff("), "{source}");
    }
}
