//! Results that other kernel compilers have got wrong, and whole results that programs rely on.

use kernova::prelude::*;

use super::upload;

#[kernel]
fn gelu(x: f32) -> f32 {
    0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044715 * x * x * x)).tanh())
}

/// Each row is tried with `x` and `y` loaded from a tensor, and again as literals.
macro_rules! rows {
    (|$x:ident, $y:ident| $(($first:expr, $second:expr), $case:expr => $want:expr;)*) => {
        #[kernel(threads = 1)]
        fn evaluate(inputs: &[f32], out: &mut [f32]) {
            let mut slot = 0;
            $(
                let ($x, $y) = (inputs[slot], inputs[slot + 1]);
                out[slot] = $case;
                let _ = $y;
                let ($x, $y): (f32, f32) = ($first, $second);
                out[slot + 1] = $case;
                let _ = $y;
                slot += 2;
            )*
            assert!(slot == out.len());
        }

        const INPUTS: &[f32] = &[$($first, $second),*];
        const ROWS: &[(&str, f32)] = &[$((stringify!($case for $first and $second), $want)),*];
    };
}

rows! {
    |x, y|
    (44.0, 0.0), x.tanh() => 1.0;
    (100.0, 0.0), x.tanh() => 1.0;
    (-14.0, 0.0), gelu(x) => 0.0;
    (21.0, 0.0), gelu(x) => 21.0;
    (-9.0, 0.0), x.erf() => -1.0;
    (-2.0, 3.0), x.powf(y) => -8.0;
    (-1.0, 2.0), x.powi(y as i32) => 1.0;
    (3.0, 15.0), x.powf(y) => 14_348_907.0;
    (144.0, 0.5), x.powf(y) => 12.0;
    (-27.0, 0.0), x.cbrt() => -3.0;
    (1000.0, 0.0), x.log10() => 3.0;
    (0.125, 0.0), x.log2() => -3.0;
    (10.0, 0.0), x.exp2() => 1024.0;
    (0.0, 1.0), x.exp() + x.cos() + y.ln() => 2.0;
    (f32::NEG_INFINITY, 3.0), (x - y).exp() => 0.0;
    (-90.0, 0.0), 1.0 / (1.0 + (-x).exp()) => 0.0;
    (1.0, f32::NAN), (x.is_nan() as u32 + 2 * y.is_nan() as u32) as f32 => 2.0;
    (-5.5, 2.0), x % y => -1.5;
    (2.5, -0.5), x.round() * 10.0 + y.round() => 29.0;
    (1.0, 7.0), f16::from_f32(x / y).to_f32() => 585.0 / 4096.0;
}

#[test]
fn well_known_inputs_give_exact_results() {
    for device in crate::devices() {
        let mut out = Tensor::zeros(&device, [INPUTS.len()]).unwrap();
        evaluate(&upload(&device, INPUTS), &mut out).unwrap();
        for (&(row, want), got) in ROWS.iter().zip(out.to_vec().unwrap().chunks(2)) {
            assert_eq!(got, [want; 2], "{row}");
        }
    }
}

#[kernel(groups = 2, group_size = 4)]
fn softmax_rows(x: &[f32], out: &mut [f32]) {
    let value = x[global_id()];
    let weight = (value - group_max(value)).exp();
    out[global_id()] = weight / group_sum(weight);
}

#[test]
fn softmax_honours_a_mask_of_negative_infinity() {
    const MASKED: f32 = f32::NEG_INFINITY;
    for device in crate::devices() {
        let x = upload(&device, &[MASKED, 0.0, 0.0, MASKED, MASKED, MASKED, MASKED, MASKED]);
        let mut out = Tensor::zeros(&device, [8]).unwrap();
        softmax_rows(&x, &mut out).unwrap();
        let out = out.to_vec().unwrap();
        assert_eq!(out[..4], [0.0, 0.5, 0.5, 0.0]);
        assert!(out[4..].iter().all(|weight| weight.is_nan()), "{out:?}");
    }
}
