//! The toolkit's functions that Rust lacks, against `libm` and plain Rust.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use kernova::prelude::*;

use crate::toolkit::{on_each_device, tensor};

kernova::include_cuda!("tests/import/kernels/functions.cu");

/// Rounding the argument of `erfc` would cost the tail its last digits, so the slope puts them back.
fn normal(x: f64) -> f64 {
    let z = -x * FRAC_1_SQRT_2;
    let lost = (-x).mul_add(FRAC_1_SQRT_2, -z) + x * 4.833_646_656_726_457e-17;
    libm::erfc(z) / 2.0 - if z.is_finite() { lost * (-z * z).exp() / PI.sqrt() } else { 0.0 }
}

fn sinpi(x: f64) -> f64 {
    ((x - x.round()) * PI).sin() * if x.round() % 2.0 == 0.0 { 1.0 } else { -1.0 }
}

fn cospi(x: f64) -> f64 {
    sinpi(0.5 - x.abs() % 2.0)
}

/// Solves `rising(x) == y` by bisection.
fn inverse(rising: impl Fn(f64) -> f64, y: f64) -> f64 {
    let (mut low, mut high) = (-40.0, 40.0);
    for _ in 0..200 {
        let middle = (low + high) / 2.0;
        *(if rising(middle) < y { &mut low } else { &mut high }) = middle;
    }
    high
}

fn erfcinv(q: f64) -> f64 {
    match q {
        0.0 => f64::INFINITY,
        1.0 => 0.0,
        _ if !(0.0..=2.0).contains(&q) => f64::NAN,
        1.0.. => -erfcinv(2.0 - q),
        0.5.. => inverse(libm::erf, 1.0 - q),
        _ => inverse(|x| -libm::erfc(x), -q),
    }
}

fn erfinv(y: f64) -> f64 {
    if y != 0.0 && y.abs() < 0.5 { inverse(libm::erf, y) } else { erfcinv(1.0 - y.abs()).copysign(y) }
}

/// In the order of the kernel's cases: the name, the reference, and the greatest argument.
type Special = (&'static str, fn(f64) -> f64, f32);
const SPECIAL: [Special; 9] = [
    ("sinpi", sinpi, 64.0),
    ("cospi", cospi, 64.0),
    ("erfc", libm::erfc, 32.0),
    ("normcdf", normal, 48.0),
    ("tgamma", libm::tgamma, 160.0),
    ("lgamma", libm::lgamma, 1024.0),
    ("erfinv", erfinv, 1.0),
    ("erfcinv", erfcinv, 2.0),
    ("normcdfinv", |p| -erfcinv(2.0 * p) / FRAC_1_SQRT_2, 1.0),
];

/// The bound that the guide states.
const ULPS: f64 = 16.0;

fn check_special<T: Float>(device: &Device, [epsilon, least]: [f64; 2], run: impl Fn(i32, &mut Tensor<T>)) {
    for ((name, reference, most), which) in SPECIAL.into_iter().zip(0..) {
        let steps = (0..=256).map(|step| step as f32 / 256.0);
        let positive = steps.flat_map(|t| [t * most, t * t * t * most, (-80.0 * t).exp2(), most - (-20.0 * t).exp2()]);
        let x = Vec::from_iter(positive.flat_map(|x| [x, -x]).chain([f32::NAN, f32::INFINITY]).map(T::from_f32));
        let mut y = tensor(device, &x);
        run(which, &mut y);
        for (x, y) in x.iter().map(|x| x.to_f64()).zip(y.to_vec().unwrap().into_iter().map(T::to_f64)) {
            let expected = T::from_f64(reference(x)).to_f64();
            // Below zero `lgamma` is a difference of logarithms, and has zeros.
            let scale = expected.abs().max(if name == "lgamma" && x < 0.0 { 4.0 } else { 0.0 });
            let is_close = (y - expected).abs() <= ULPS * epsilon * scale + least && expected.is_finite();
            let is_same = y == expected || y.is_nan() && expected.is_nan();
            assert!(is_close || is_same, "{name}({x:e}) is {y:e} on {device}, and not {expected:e}");
        }
    }
}

#[test]
fn special_functions_keep_their_digits_in_the_tails() {
    on_each_device(|device| {
        let limits = [f32::EPSILON, 128.0 * f32::MIN_POSITIVE].map(f64::from);
        check_special(device, limits, |which, x| special_float::<1, 1, 1>([x.len(), 1, 1], which, x).unwrap());
        if device.info().features.f64 {
            let limits = [f64::EPSILON, 128.0 * f64::MIN_POSITIVE];
            check_special(device, limits, |which, x| special_double::<1, 1, 1>([x.len(), 1, 1], which, x).unwrap());
            let mut y = tensor(device, &[0.0; 19]);
            factorials::<19, 1, 1>([1; 3], &mut y)?;
            assert_eq!(y.to_vec()?, Vec::from_iter((0..19).map(|n| (1..=n).product::<u64>() as f64)));
        }
        Ok(())
    });
}

#[test]
fn floats_come_apart_exactly() {
    let big = f32::MAX;
    let x = [0.0, 1.0, -0.75, 1023.99994, 1024.0, big, big, 1e-37, -3.5, 7.0, f32::NEG_INFINITY];
    let powers = [9, 127, -120, 3, 0, -250, 1, 240, i32::MAX, i32::MIN, -500];
    let parts =
        x.iter().zip(powers).map(|(&x, n)| [libm::ldexpf(x, n), libm::frexpf(x).0, libm::modff(x).0, x.trunc()]);
    on_each_device(|device| {
        let (mut found, mut exponent) = (tensor(device, &[[1.0; 4]; 11]), tensor(device, &[1; 11]));
        exponents::<1, 1, 1>([11, 1, 1], &tensor(device, &x), &tensor(device, &powers), &mut found, &mut exponent)?;
        assert_eq!(found.to_vec()?, Vec::from_iter(parts.clone()));
        assert_eq!(exponent.to_vec()?, x.map(|x| libm::frexpf(x).1));
        Ok(())
    });
}

#[test]
fn bytes_are_picked_shifted_and_multiplied() {
    let wide = Vec::from_iter((0..65u64).map(|at| !at.wrapping_mul(0x9E37_79B9_7F4A_7C15)));
    let x = Vec::from_iter(wide.iter().zip(0..).map(|(&both, at)| [both as u32, (both >> 32) as u32, at * 0x3579]));
    let expected = wide.iter().zip(&x).flat_map(|(&both, &[a, b, c])| {
        let picked = u32::from_le_bytes([0, 4, 8, 12].map(|at| both.to_le_bytes()[(c >> at & 7) as usize]));
        let dot = |number: fn(u8) -> i32| {
            let products = a.to_le_bytes().into_iter().zip(b.to_le_bytes()).map(|(a, b)| number(a) * number(b));
            c.wrapping_add_signed(products.sum())
        };
        [picked, (both << (c % 32) >> 32) as u32, (both >> (c % 32)) as u32, dot(i32::from), dot(|a| a as i8 as i32)]
    });
    let high = wide.windows(2).map(|pair| ((u128::from(pair[0]) * u128::from(pair[1])) >> 64) as u64);
    on_each_device(|device| {
        let mut y = tensor(device, &[0; 5 * 65]);
        bits::<1, 1, 1>([65, 1, 1], &tensor(device, &x), &mut y)?;
        assert_eq!(y.to_vec()?, Vec::from_iter(expected.clone()));
        if device.info().features.i64 {
            let mut y = tensor(device, &[0; 64]);
            high_products::<1, 1, 1>([64, 1, 1], &tensor(device, &wide), &mut y)?;
            assert_eq!(y.to_vec()?, Vec::from_iter(high.clone()));
        }
        Ok(())
    });
}

#[test]
fn pairs_of_either_half_have_their_functions() {
    on_each_device(|device| {
        let mut x = tensor(device, &[[1.5, -2.0], [4.0, 3.0]]);
        pairs::<1, 1, 1>([1; 3], &mut x)?;
        assert_eq!(x.to_vec()?, [[4.5, 4.0], [2.0, 0.375]]);
        Ok(())
    });
}
