//! What each math function should give, where to try it, and how far off a result is.

use std::f64::consts::FRAC_PI_2;

use kernova::Float;

use super::{Mismatches, all_pairs, random_words};

/// `std` computes the inverse hyperbolic functions from formulas that cancel or overflow.
fn reference(function: &str, x: f64, y: f64) -> f64 {
    match function {
        "floor" => x.floor(),
        "ceil" => x.ceil(),
        "trunc" => x.trunc(),
        "round" => x.round(),
        "round_ties_even" => x.round_ties_even(),
        "copysign" => x.copysign(y),
        "%" => x % y,
        "sqrt" => x.sqrt(),
        "cbrt" => libm::cbrt(x),
        "hypot" => x.hypot(y),
        "powf" => x.powf(y),
        "exp" => x.exp(),
        "exp2" => x.exp2(),
        "exp_m1" => x.exp_m1(),
        "ln" => x.ln(),
        "ln_1p" => x.ln_1p(),
        "log2" => x.log2(),
        "log10" => x.log10(),
        "sin" => x.sin(),
        "cos" => x.cos(),
        "tan" => x.tan(),
        "asin" => x.asin(),
        "acos" => x.acos(),
        "atan" => x.atan(),
        "atan2" => x.atan2(y),
        "sinh" => x.sinh(),
        "cosh" => x.cosh(),
        "tanh" => x.tanh(),
        "asinh" => libm::asinh(x),
        "acosh" if x < 1.0 => f64::NAN,
        "acosh" => libm::acosh(x),
        "atanh" => libm::atanh(x),
        "erf" => libm::erf(x),
        _ => panic!("`{function}` has no reference"),
    }
}

/// The rows of the documented table: a function, its bound on the CPU and CUDA, and that on WGSL.
pub(super) fn bounds() -> impl Iterator<Item = (&'static str, [f64; 2])> {
    include_str!("../../../docs/reference/math.md").lines().filter_map(|line| {
        let cells: Vec<&str> = line.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect();
        Some((*cells.get(1)?, [cells.get(2)?.parse().ok()?, cells.get(3)?.parse().ok()?]))
    })
}

fn bound(function: &str, wgsl: bool) -> f64 {
    bounds().find(|row| row.0 == function).expect("the function is documented").1[usize::from(wgsl)]
}

/// `f32` or `f64`.
pub(super) trait Width: Float {
    const LIMITS: Limits;

    fn from_word(word: u64) -> Self;
}

pub(super) struct Limits {
    epsilon: f64,
    least_normal: f64,
    max: f64,
}

impl Width for f32 {
    const LIMITS: Limits =
        Limits { epsilon: f32::EPSILON as f64, least_normal: f32::MIN_POSITIVE as f64, max: f32::MAX as f64 };

    fn from_word(word: u64) -> f32 {
        f32::from_bits(word as u32)
    }
}

impl Width for f64 {
    const LIMITS: Limits = Limits { epsilon: f64::EPSILON, least_normal: f64::MIN_POSITIVE, max: f64::MAX };

    fn from_word(word: u64) -> f64 {
        f64::from_bits(word)
    }
}

/// Every pair of special values, the edges of the algorithms, and a seeded sample. `KERNOVA_TEST_SAMPLES`
/// changes its size.
pub(super) fn arguments<T: Width>() -> (Vec<T>, Vec<T>) {
    let Limits { epsilon, least_normal, max } = T::LIMITS;
    let signed = |sizes: &[f64]| -> Vec<T> { sizes.iter().flat_map(|&size| [size, -size]).map(T::from_f64).collect() };
    let specials = [0.0, least_normal * epsilon, least_normal, 0.5, 1.0, 2.0, 3.0, max, f64::INFINITY, f64::NAN];
    let (mut x, mut y) = all_pairs(&signed(&specials));

    // A device that flushes subnormals would lose the smaller square of these.
    for larger in [1e3, 1e4, 1e5].map(|factor| factor * least_normal.sqrt()) {
        x.push(T::from_f64(larger));
        y.push(T::from_f64(0.9 * least_normal.sqrt()));
    }

    let overflows = [max.ln(), max.ln() + 2_f64.ln(), least_normal.ln(), max.log2(), least_normal.log2(), max.sqrt()];
    let seams = [0.5, 1.0, 0.5_f64.sqrt(), 2_f64.sqrt(), 4.0, 6.0, 6400.0, 1.6e6, 1e9, 0.5 / epsilon, 1.0 / epsilon];
    for edge in overflows.into_iter().chain(seams) {
        x.extend(signed(&[-2.0, -1.0, -0.5, 0.0, 1.0, 2.0].map(|step| edge * (1.0 + step * epsilon))));
    }

    let mut word = random_words(3);
    let mut sample = || {
        let (choice, unit) = (word(), (word() as i64) as f64 / 2_f64.powi(63));
        let shrink = 0.5_f64.powi((choice >> 8) as i32 & 31);
        T::from_f64(match choice % 8 {
            // Arithmetic quiets a signalling NaN, which C's `pow` and `hypot` would tell apart.
            0 | 1 => T::from_word(word()).to_f64() + std::hint::black_box(-0.0),
            2 => unit * 1.5,
            3 => unit * 6.0,
            4 => unit * max.log2() * 2.0,
            5 => unit * shrink,
            6 => unit * shrink + 1.0,
            _ => (unit * 5000.0).round() * FRAC_PI_2,
        })
    };
    let samples = std::env::var("KERNOVA_TEST_SAMPLES").map_or(4000, |count| count.parse().unwrap());
    x.extend(std::iter::repeat_with(&mut sample).take(samples));
    y.resize_with(x.len(), sample);
    (x, y)
}

/// In units in the last place of `T`. Infinity counts as the number after the largest.
fn error<T: Width>(got: f64, want: f64, signed_zeros: bool) -> f64 {
    let Limits { epsilon, least_normal, max } = T::LIMITS;
    if got.is_nan() || want.is_nan() {
        return if got.is_nan() == want.is_nan() { 0.0 } else { f64::INFINITY };
    }
    if got.is_sign_negative() != want.is_sign_negative() && (signed_zeros || got != 0.0) {
        return f64::INFINITY;
    }
    if got == T::from_f64(want).to_f64() || (got == 0.0 && want.abs() < least_normal) {
        return 0.0;
    }
    let ulp = f64::from_bits(want.abs().clamp(least_normal, max).to_bits() & f64::INFINITY.to_bits()) * epsilon;
    let steps = |number: f64| if number.abs() > max { max / ulp + 1.0 } else { number.abs() / ulp };
    (steps(got) - steps(want)).abs()
}

/// Holds `results` to the documented bound. Run with `--nocapture` to see the greatest errors.
pub(super) fn measure<T: Width>(
    place: &str,
    wgsl: bool,
    function: &str,
    (x, y): (&[T], &[T]),
    results: impl Iterator<Item = T>,
    mismatches: &mut Mismatches,
) {
    // A subnormal argument may count as zero.
    let readings = |number: T| {
        let number = number.to_f64();
        [number, if number.abs() < T::LIMITS.least_normal { 0_f64.copysign(number) } else { number }]
    };
    let mut worst = (0.0, T::ZERO, T::ZERO, T::ZERO);
    for ((&x, &y), got) in x.iter().zip(y).zip(results) {
        let against = |x, y| error::<T>(got.to_f64(), reference(function, x, y), !wgsl);
        let ([a, flushed_a], [b, flushed_b]) = (readings(x), readings(y));
        let mut ulps = against(a, b);
        if ulps > 0.0 && (a != flushed_a || b != flushed_b) {
            ulps = ulps.min(against(flushed_a, flushed_b)).min(against(a, flushed_b)).min(against(flushed_a, b));
        }
        if ulps > worst.0 {
            worst = (ulps, x, y, got);
        }
    }
    let (ulps, x, y, got) = worst;
    let case = format!("{function} of {}", std::any::type_name::<T>());
    println!("{place}: {case}: {ulps:.2} ulp");
    if ulps > bound(function, wgsl) {
        let want = reference(function, x.to_f64(), y.to_f64());
        mismatches.add(place, &case, || format!("{got:?} is {ulps:.2} ulp from {want:?}, for {x:?} and {y:?}"));
    }
}
