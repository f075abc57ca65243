// What the bodies need to know about `f32`.
//
// Each series is the polynomial with the least greatest error in the function's result, on the range
// that its comment gives, as `tools/fit_series.py` finds it.

type Real = f32;
type Bits = u32;
type Signed = i32;

const WORD_BITS: u32 = 32;
const WORD_BITS_LESS_2: u32 = 30;
const HALF_WORD_BITS: u32 = 16;
const FRACTION_BITS: u32 = 23;
const HALF_WORD: Bits = 0x0000_FFFF;
const SIGN: Bits = 0x8000_0000;
const FRACTION: Bits = 0x007F_FFFF;
const HEAD: Bits = 0xFFFF_F000;
const FENCE: Bits = 0xFFFF_FFFE;
const LEAST_NORMAL_BITS: Bits = 0x0080_0000;
const SQRT_HALF_BITS: Bits = 0x3F35_04F3;
const INFINITY_BITS: Bits = 0x7F80_0000;
const NORMAL_COUNT: Bits = 0x7F00_0000;
const LEAST_EXPONENT: Real = -149.0;
const GREATEST_EXPONENT: Real = 127.0;
const LEAST_WHOLE: Real = 8388608.0;
const BELOW_HALF: Real = 0.49999997;

/// Adding it rounds to an integer, which is then in the low bits.
const SHIFTER: Real = 12582912.0;
/// The same, plus the exponent's bias.
const BIASED_SHIFTER: Real = 12583039.0;
/// Adding it rounds to a multiple of 2^-11.
const COARSE_SHIFTER: Real = 6144.0;

/// Between these two, a square is finite and its last bit is normal. The scales are powers of two
/// that bring other numbers there.
const SQUARE_MIN: Real = 1e-12;
const SQUARE_MAX: Real = 1e15;
const SCALE_UP: Real = 1.2379401e27;
const SCALE_DOWN: Real = 8.077936e-28;
/// A quotient of about this many bits times half a significand is exact.
const REM_STEP: Real = 9.0;

/// The results are normal between these limits.
const EXP_MIN: Real = -87.33654;
const EXP_MAX: Real = 88.72283;
const EXP2_MIN: Real = -126.0;
const EXP2_MAX: Real = 128.0;
/// Past these, the result no longer changes.
const HALF_EXP_CAP: Real = 89.5;
const POWER_MAX: Real = 200.0;
const ERF_MAX: Real = 4.0;

const THIRD: Real = 0.33333334;
const PI: Real = 3.1415927;
const FRAC_PI_2: Real = 1.5707964;
const FRAC_2_PI: Real = 0.63661975;
const LN_2: Real = 0.6931472;
const LOG2_E: Real = 1.442695;
const LOG10_E: Real = 0.4342945;
const TWO_LOG2_E: Real = 2.88539;
const TWO_THIRDS_LOG2_E: Real = 0.9617967;

/// Each head is short enough for its products to be exact, and the tail makes up the rest.
const LN_2_HEAD: Real = 0.69314575;
const LN_2_TAIL: Real = 1.4286068e-6;
const LOG10_2_HEAD: Real = 0.3010254;
const LOG10_2_TAIL: Real = 4.605039e-6;
const TWO_THIRDS_LOG2_E_HEAD: Real = 0.96191406;
const TWO_THIRDS_LOG2_E_TAIL: Real = -0.000117368574;
const COARSE_LN_2: Real = 0.69311523;

/// π/2 in four parts. The first three have exact products for angles up to `QUARTER_MAX`.
const QUARTER_1: Real = 1.5708008;
const QUARTER_2: Real = -4.4535846e-6;
const QUARTER_3: Real = -8.706138e-10;
const QUARTER_4: Real = 6.223372e-14;
const QUARTER_MAX: Real = 6400.0;
/// 2^-32, and π/2 times that.
const WORD_UNIT: Real = 2.3283064e-10;
const QUARTER_UNIT: Real = 3.6572953e-10;
/// The exponent field less this is the first bit of `two_over_pi` that matters.
const WINDOW_BIAS: u32 = 120;

/// Four words of the fraction 2/π, which has one word of zeros in front.
fn two_over_pi(first: usize) -> (Bits, Bits, Bits, Bits) {
    let words: [Bits; 8] =
        [0, 0xA2F9_836E, 0x4E44_1529, 0xFC27_57D1, 0xF534_DDC0, 0xDB62_9599, 0x3C43_9041, 0xFE51_63AB];
    (words[first], words[first + 1], words[first + 2], words[first + 3])
}

/// For `m` between √½ and √2.
fn ln_near_one(m: Real) -> Real {
    let f = fence(m - 1.0);
    f * f * ln_series(f) + f
}

/// `(e^r - 1) / r`, for `|r| ≤ ln(2) / 2`.
fn exp_series(r: Real) -> Real {
    let p = ((0.0082851825 * r + 0.04189618) * r + 0.16667683) * r + 0.49999163;
    p * r + 0.9999997
}

/// `(e^r - 1 - r) / r²`, for `|r| ≤ ln(2) / 2`.
fn exp_m1_series(r: Real) -> Real {
    let p = ((0.00138776 * r + 0.008366156) * r + 0.041667353) * r + 0.16666548;
    p * r + 0.49999997
}

/// `(2^r - 1) / r`, for `|r| ≤ ½`, to be added to one.
fn exp2_series(r: Real) -> Real {
    let p = ((0.0013288447 * r + 0.009671325) * r + 0.055506732) * r + 0.24022245;
    p * r + 0.693147
}

/// `(2^r - 1) / r`, for `|r| ≤ ½`, to stand alone.
fn exp2_m1_series(r: Real) -> Real {
    let p = ((0.00015399889 * r + 0.0013388273) * r + 0.00961821) * r + 0.05550366;
    (p * r + 0.2402265) * r + 0.6931472
}

/// `(2^r - 1) / r - COARSE_LN_2`, for `|r| ≤ ½`.
fn exp2_tail_series(r: Real) -> Real {
    let p = ((1.5142175e-5 * r + 0.00015455931) * r + 0.0013334125) * r + 0.009618078;
    ((p * r + 0.055504102) * r + 0.2402265) * r + 3.1946332e-5
}

/// `log2(1 - erf(a)) / a`, up to `ERF_MAX`.
fn erf_series(a: Real) -> Real {
    let p = ((-5.9706344e-5 * a + 0.00055706204) * a - 0.0018274997) * a - 0.0002658139;
    let p = ((p * a + 0.027852545) * a - 0.14832163) * a - 0.9184447;
    p * a - 1.627907
}

/// `(sinh(s) - s) / s³`, for `z = s² ≤ 1`.
fn sinh_series(z: Real) -> Real {
    (0.0002037334 * z + 0.008330271) * z + 0.16666716
}

/// `(ln(1 + f) - f) / f²`, for `1 + f` between √½ and √2.
fn ln_series(f: Real) -> Real {
    let p = ((0.08769431 * f - 0.14310038) * f + 0.14906944) * f - 0.1656951;
    let p = ((p * f + 0.1996298) * f - 0.25001812) * f + 0.3333393;
    p * f - 0.4999999
}

/// `(3 atanh(s) - 3s - s³) / s⁵`, for `z = s² ≤ 0.0295`.
fn atanh_tail_series(z: Real) -> Real {
    (0.35129586 * z + 0.42820632) * z + 0.6000023
}

/// `(sin(s) - s) / s³`, for `z = s² ≤ (π/4)²`.
fn sin_series(z: Real) -> Real {
    (-0.00019507884 * z + 0.008332106) * z - 0.16666654
}

/// `(cos(s) - 1) / s²`, for `z = s² ≤ (π/4)²`.
fn cos_series(z: Real) -> Real {
    ((2.4432184e-5 * z - 0.0013887308) * z + 0.041666646) * z - 0.5
}

/// `(asin(s) - s) / s³`, for `z = s² ≤ ¼`.
fn asin_series(z: Real) -> Real {
    let p = ((0.042157136 * z + 0.024185441) * z + 0.045469027) * z + 0.0749531;
    p * z + 0.16666752
}

/// `(atan(s) - s) / s³`, for `z = s² ≤ 1`.
fn atan_series(z: Real) -> Real {
    let p = ((0.0029200478 * z - 0.01636526) * z + 0.04320737) * z - 0.07551821;
    let p = ((p * z + 0.10665816) * z - 0.14211006) * z + 0.19993767;
    p * z - 0.33333153
}
