//! CUDA's math library, as NVRTC inlines it, against Rust's. Its long instruction sequences leave no room for a slip.

use crate::harness::{noise, open};

/// An expression, its reference, and the error in units in the last place that the CUDA programming guide allows it
/// in the worse of the two precisions.
type Function = (&'static str, fn(f64, f64) -> f64, f64);

const FUNCTIONS: &[Function] = &[
    ("exp(a)", |a, _| a.exp(), 2.0),
    ("exp2(a)", |a, _| a.exp2(), 2.0),
    ("expm1(a)", |a, _| a.exp_m1(), 1.0),
    ("log(a)", |a, _| a.ln(), 1.0),
    ("log2(a)", |a, _| a.log2(), 1.0),
    ("log10(a)", |a, _| a.log10(), 2.0),
    ("log1p(a)", |a, _| a.ln_1p(), 1.0),
    ("sin(a)", |a, _| a.sin(), 2.0),
    ("cos(a)", |a, _| a.cos(), 2.0),
    ("tan(a)", |a, _| a.tan(), 4.0),
    ("asin(a)", |a, _| a.asin(), 2.0),
    ("acos(a)", |a, _| a.acos(), 2.0),
    ("atan(a)", |a, _| a.atan(), 2.0),
    ("sinh(a)", |a, _| a.sinh(), 3.0),
    ("cosh(a)", |a, _| a.cosh(), 2.0),
    ("tanh(a)", |a, _| a.tanh(), 2.0),
    ("asinh(a)", |a, _| asinh(a), 3.0),
    ("acosh(a)", |a, _| acosh(a), 4.0),
    ("atanh(a)", |a, _| atanh(a), 3.0),
    ("erf(a)", |a, _| erf(a), 2.0),
    ("erfc(a)", |a, _| erfc(a), 5.0),
    ("cbrt(a)", |a, _| a.cbrt(), 1.0),
    ("rsqrt(a)", |a, _| a.sqrt().recip(), 2.0),
    ("pow(a, b)", f64::powf, 4.0),
    ("atan2(a, b)", f64::atan2, 3.0),
    ("hypot(a, b)", f64::hypot, 3.0),
    ("sqrt(a)", |a, _| a.sqrt(), 0.0),
    ("fmod(a, b)", |a, b| a % b, 0.0),
    ("round(a)", |a, _| a.round(), 0.0),
    ("rint(a)", |a, _| a.round_ties_even(), 0.0),
    ("floor(a)", |a, _| a.floor(), 0.0),
    ("ceil(a)", |a, _| a.ceil(), 0.0),
    ("trunc(a)", |a, _| a.trunc(), 0.0),
    ("fmin(a, b)", f64::min, 0.0),
    ("fmax(a, b)", f64::max, 0.0),
    ("copysign(a, b)", f64::copysign, 0.0),
];

// Rust has no `erf`, and works out the inverse hyperbolic functions by formulas that lose accuracy.
unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
    safe fn asinh(x: f64) -> f64;
    safe fn acosh(x: f64) -> f64;
    safe fn atanh(x: f64) -> f64;
}

/// Special values in all pairs, then ordinary ones, then all magnitudes, which reach the slow paths.
fn operands(largest_exponent: u64) -> Vec<[f64; 3]> {
    let special = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.0, 1e-40, 1e30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let mut rows: Vec<_> = special.iter().flat_map(|&a| special.map(|b| [a, b, 0.0])).collect();
    let mut next = noise();
    for range in [3, 7, largest_exponent] {
        let mut value = || {
            let exponent = (next() % (2 * range)) as i32 - range as i32;
            next() as i64 as f64 / i64::MAX as f64 * 2f64.powi(exponent)
        };
        rows.extend((0..400).map(|_| [value(), value(), 0.0]));
    }
    rows
}

fn snippets() -> Vec<String> {
    FUNCTIONS.iter().map(|(expression, ..)| format!("r = {expression}")).collect()
}

#[test]
fn single_precision_functions_are_as_accurate_as_documented() {
    let Some(emulator) = open() else { return };
    let rows: Vec<_> = operands(127).iter().map(|row| row.map(|value| value as f32)).collect();
    for ((name, reference, ulps), results) in FUNCTIONS.iter().zip(emulator.table::<f32, f32>(&snippets(), &rows)) {
        for ([a, b, _], found) in rows.iter().zip(results) {
            let wanted = reference(f64::from(*a), f64::from(*b)) as f32;
            let close = (found - wanted).abs() <= *ulps as f32 * (wanted.abs().next_up() - wanted.abs());
            assert!(found == wanted || close || (found.is_nan() && wanted.is_nan()), "{name} {a:e} {b:e}: {found:e}");
        }
    }
}

#[test]
fn double_precision_functions_are_as_accurate_as_documented() {
    let Some(emulator) = open() else { return };
    let rows = operands(1023);
    for ((name, reference, ulps), results) in FUNCTIONS.iter().zip(emulator.table::<f64, f64>(&snippets(), &rows)) {
        // Here the reference has an error of its own, unless it is exact.
        let ulps = if *ulps == 0.0 { 0.0 } else { ulps + 1.0 };
        for ([a, b, _], found) in rows.iter().zip(results) {
            let wanted = reference(*a, *b);
            let close = (found - wanted).abs() <= ulps * (wanted.abs().next_up() - wanted.abs());
            assert!(found == wanted || close || (found.is_nan() && wanted.is_nan()), "{name} {a:e} {b:e}: {found:e}");
        }
    }
}
