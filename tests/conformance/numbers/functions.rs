//! Each math function keeps its documented bound over its whole domain, on each device.

use kernova::prelude::*;

use super::reference::{Width, arguments, bounds, measure};
use super::{Mismatches, is_wgsl, ran, upload};

macro_rules! functions {
    (|$a:ident, $b:ident| $($function:literal: $call:expr,)*) => {
        const FUNCTIONS: &[&str] = &[$($function),*];
        const COUNT: usize = FUNCTIONS.len();

        #[kernel(threads = x.len())]
        fn apply_all<T: Float>(x: &[T], y: &[T], out: &mut [T]) {
            let ($a, $b) = (x[global_id()], y[global_id()]);
            let mut slot = global_id();
            $(
                out[slot] = $call;
                slot += x.len();
            )*
            assert!(slot == global_id() + COUNT * x.len());
        }
    };
}

functions! {
    |a, b|
    "floor": a.floor(), "ceil": a.ceil(), "trunc": a.trunc(), "round": a.round(),
    "round_ties_even": a.round_ties_even(), "copysign": a.copysign(b), "%": a % b, "sqrt": a.sqrt(), "cbrt": a.cbrt(),
    "hypot": a.hypot(b), "powf": a.powf(b), "exp": a.exp(), "exp2": a.exp2(), "exp_m1": a.exp_m1(), "ln": a.ln(),
    "ln_1p": a.ln_1p(), "log2": a.log2(), "log10": a.log10(), "sin": a.sin(), "cos": a.cos(), "tan": a.tan(),
    "asin": a.asin(), "acos": a.acos(), "atan": a.atan(), "atan2": a.atan2(b), "sinh": a.sinh(), "cosh": a.cosh(),
    "tanh": a.tanh(), "asinh": a.asinh(), "acosh": a.acosh(), "atanh": a.atanh(), "erf": a.erf(),
}

fn keeps_the_bounds<T: Width>() {
    let (x, y) = arguments::<T>();
    let mut mismatches = Mismatches::default();
    for device in crate::devices() {
        let mut out = Tensor::zeros(&device, [COUNT, x.len()]).unwrap();
        if !ran(&device, size_of::<T>() == 8, apply_all::<T>(&upload(&device, &x), &upload(&device, &y), &mut out)) {
            continue;
        }
        let (place, wgsl) = (device.to_string(), is_wgsl(&device));
        for (&function, results) in FUNCTIONS.iter().zip(out.to_vec().unwrap().chunks(x.len())) {
            measure(&place, wgsl, function, (&x, &y), results.iter().copied(), &mut mismatches);
        }
    }
    mismatches.assert_none();
}

#[test]
fn f32_functions_keep_their_bounds() {
    keeps_the_bounds::<f32>();
}

#[test]
fn f64_functions_keep_their_bounds() {
    keeps_the_bounds::<f64>();
}

#[test]
fn every_documented_function_is_measured() {
    // `mul_add` has a test of its own.
    let missing: Vec<&str> = bounds().map(|row| row.0).filter(|function| !FUNCTIONS.contains(function)).collect();
    assert_eq!(missing, ["mul_add"]);
}
