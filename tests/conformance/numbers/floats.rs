//! The operators, constants and exactly specified methods of the four float types.

use kernova::prelude::*;

use super::{Mismatches, all_pairs, is_wgsl, ran, upload};

const SIZES: [f64; 15] =
    [0.0, 0.1, 0.49999997, 0.5, 1.0, 1.5, 2.0, 2.5, 5.5, 768.0, 2049.0, 65504.0, 8388609.0, 1e-7, f64::INFINITY];

/// Equal, or within a relative `tolerance`. The sign of a zero counts only if `signed`.
fn agree(got: f64, want: f64, tolerance: f64, signed: bool) -> bool {
    let same = got == want && (!signed || got.is_sign_negative() == want.is_sign_negative());
    same || (got.is_nan() && want.is_nan()) || (tolerance > 0.0 && (got / want - 1.0).abs() <= tolerance)
}

/// `exact` cases agree to the bit, and `zeros` up to the sign of a zero, which Rust or WGSL leaves open.
/// `divided` ones may be a few ulp off on WGSL, and `close` ones anywhere.
macro_rules! cases {
    (|$a:ident, $b:ident| $($kind:ident [$($case:expr,)*])* ; tests [$($test:expr,)*]) => {
        const CASES: &[(&str, &str)] =
            &[$($((stringify!($kind), stringify!($case)),)*)* $(("exact", stringify!($test)),)*];

        #[kernel(helper)]
        fn evaluate<T: Float>($a: T, $b: T, out: &mut [T], row: usize) {
            let mut slot = row * COUNT;
            $($(
                out[slot] = $case;
                slot += 1;
            )*)*
            $(
                out[slot] = if $test { T::ONE } else { T::ZERO };
                slot += 1;
            )*
            assert!(slot == (row + 1) * COUNT);
        }
    };
}

const COUNT: usize = CASES.len();

cases! {
    |a, b|
    exact [
        a.abs(), a.copysign(b), a.signum(), a % b,
        T::ZERO, T::ONE, T::INFINITY, T::NEG_INFINITY, T::NAN, T::from_f32(0.1), T::from_f32(a.to_f32()),
    ]
    zeros [
        -a, a + b, a - b, a * b, a + b + a, a.min(b), a.max(b), a.midpoint(b), a.rem_euclid(b),
        a.floor(), a.ceil(), a.trunc(), a.round(), a.round_ties_even(), a.fract(),
        a.clamp(-T::ONE, b.abs().max(T::ONE)), a.to_degrees(), a.to_radians(), a.powi(0), a.powi(2),
    ]
    divided [a / b, a.recip(), a.div_euclid(T::from_f32(-2.0)), a.abs().sqrt(),]
    close [
        a.powi(3), a.powi(-2), a.powi(b.to_f32() as i32 % 5), a.powf(T::from_f32(2.0)), a.powf(T::from_f32(-1.0)),
        a.abs().log(T::from_f32(3.0)), a.sin_cos().0, a.sin_cos().1, a.tanh(), a.erf(),
    ];
    tests [
        a < b, a <= b, a > b, a >= b, a == b, a != b,
        a.is_nan(), a.is_finite(), a.is_infinite(), a.is_normal(), a.is_subnormal(),
        a.is_sign_positive(), a.is_sign_negative(),
    ]
}

#[kernel(threads = x.len())]
fn generic<T: Float>(x: &[T], y: &[T], out: &mut [T]) {
    evaluate::<T>(x[global_id()], y[global_id()], out, global_id());
}

type Launcher<T> = fn(&Tensor<T>, &Tensor<T>, &mut Tensor<T>) -> kernova::Result<()>;

fn compare<T: Float>(epsilon: f64, launch: Launcher<T>, (x, y): (Vec<T>, Vec<T>)) {
    let mut want = vec![T::ZERO; x.len() * COUNT];
    (0..x.len()).for_each(|row| evaluate(x[row], y[row], &mut want, row));
    let mut mismatches = Mismatches::default();
    for device in crate::devices() {
        let mut out = Tensor::zeros(&device, [x.len(), COUNT]).unwrap();
        if !ran(&device, size_of::<T>() == 8, launch(&upload(&device, &x), &upload(&device, &y), &mut out)) {
            continue;
        }
        // A half is the rounding of an `f32` that is a few ulp off, so it is at most one step away.
        let few = epsilon * if size_of::<T>() == 2 { 1.0 } else { 6.0 };
        for (slot, (got, want)) in out.to_vec().unwrap().into_iter().zip(&want).enumerate() {
            let ((kind, case), row) = (CASES[slot % COUNT], slot / COUNT);
            let tolerance = if kind == "close" || (kind == "divided" && is_wgsl(&device)) { few } else { 0.0 };
            if !agree(got.to_f64(), want.to_f64(), tolerance, kind == "exact") {
                mismatches.add(&device, case, || format!("{got:?}, not {want:?}, for {:?} and {:?}", x[row], y[row]));
            }
        }
    }
    mismatches.assert_none();
}

fn edges<T: Float>() -> (Vec<T>, Vec<T>) {
    // The sign of a NaN is unspecified, so only one is tried.
    all_pairs(&SIZES.iter().flat_map(|&size| [size, -size]).chain([f64::NAN]).map(T::from_f64).collect::<Vec<_>>())
}

macro_rules! float_types {
    ($($module:ident: $t:ident [$($constant:ident)*];)*) => {$(
        mod $module {
            use super::*;

            const EPSILON: $t = $t::EPSILON;

            #[kernel(threads = x.len())]
            fn concrete(x: &[$t], y: &[$t], out: &mut [$t]) {
                evaluate::<$t>(x[global_id()], y[global_id()], out, global_id());
            }

            #[kernel(threads = 1)]
            fn literals(_x: &[$t], _y: &[$t], out: &mut [$t]) {
                evaluate::<$t>($t::from_f32(-5.5), $t::from_f32(2.0), out, 0);
                evaluate::<$t>($t::NEG_INFINITY, $t::NAN, out, 1);
            }

            #[kernel(helper)]
            fn list_constants(floats: &mut [$t], integers: &mut [i32]) {
                let values = [$t::MIN, $t::MAX, $t::EPSILON, $t::MIN_POSITIVE $(, $t::$constant)*];
                let counts = [$t::RADIX as i32, $t::DIGITS as i32, $t::MANTISSA_DIGITS as i32];
                let exponents = [$t::MIN_EXP, $t::MAX_EXP, $t::MIN_10_EXP, $t::MAX_10_EXP];
                for i in 0..values.len() {
                    floats[i] = values[i];
                }
                for i in 0..7 {
                    integers[i] = if i < 3 { counts[i] } else { exponents[i - 3] };
                }
            }

            #[kernel(threads = 1)]
            fn constants(floats: &mut [$t], integers: &mut [i32]) {
                list_constants(floats, integers);
            }

            #[test]
            fn a_type_parameter_means_what_it_does_in_rust() {
                compare(EPSILON.into(), |x, y, out| generic::<$t>(x, y, out), edges());
            }

            #[test]
            fn the_type_itself_means_what_it_does_in_rust() {
                compare(EPSILON.into(), |x, y, out| concrete(x, y, out), edges());
            }

            #[test]
            fn literals_mean_what_they_do_in_rust() {
                let [x, y] = [[-5.5, f32::NEG_INFINITY], [2.0, f32::NAN]].map(|list| list.map($t::from_f32));
                compare(EPSILON.into(), |x, y, out| literals(x, y, out), (x.to_vec(), y.to_vec()));
            }

            #[test]
            fn constants_have_their_values() {
                let (mut floats, mut integers) = ([$t::ZERO; 32], [0; 7]);
                list_constants(&mut floats, &mut integers);
                for device in crate::devices() {
                    let mut got = (Tensor::zeros(&device, [32]).unwrap(), Tensor::zeros(&device, [7]).unwrap());
                    if ran(&device, size_of::<$t>() == 8, constants(&mut got.0, &mut got.1)) {
                        assert_eq!(format!("{:?}", got.0.to_vec().unwrap()), format!("{floats:?}"));
                        assert_eq!(got.1.to_vec().unwrap(), integers);
                    }
                }
            }
        }
    )*};
}

float_types! {
    of_f16: f16 [
        NEG_ZERO NEG_ONE MIN_POSITIVE_SUBNORMAL MAX_SUBNORMAL E PI FRAC_1_PI FRAC_1_SQRT_2 FRAC_2_PI FRAC_2_SQRT_PI
        FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6 FRAC_PI_8 LN_10 LN_2 LOG10_E LOG10_2 LOG2_E LOG2_10 SQRT_2
    ];
    of_bf16: bf16 [
        NEG_ZERO NEG_ONE E PI FRAC_1_PI FRAC_1_SQRT_2 FRAC_2_PI FRAC_2_SQRT_PI
        FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6 FRAC_PI_8 LN_10 LN_2 LOG10_E LOG10_2 LOG2_E LOG2_10 SQRT_2
    ];
    of_f32: f32 [];
    of_f64: f64 [];
}

#[kernel]
fn residual(x: &[f32], out: &mut [f32]) {
    let a = x[global_id()];
    out[global_id()] = a.mul_add(a, -1.0);
}

#[test]
fn mul_add_rounds_once_except_on_wgsl() {
    let a = 1.0 + f32::EPSILON * 1024.0;
    let (fused, unfused) = (a.mul_add(a, -1.0), a * a - 1.0);
    assert_ne!(fused, unfused);
    for device in crate::devices() {
        let mut out = Tensor::zeros(&device, [1]).unwrap();
        residual(&upload(&device, &[a]), &mut out).unwrap();
        let got = out.to_vec().unwrap()[0];
        assert!(got == fused || (is_wgsl(&device) && got == unfused), "{got}");
    }
}
