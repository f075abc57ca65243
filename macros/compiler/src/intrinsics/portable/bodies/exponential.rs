// The exponentials, and what is built on them.

pub fn exp(x: Real) -> Real {
    let (k, k_bits) = nearest(x * LOG2_E, SHIFTER);
    let r = less_multiple_of_ln_2(x, k);
    let y = raise_exponent(exp_series(r) * r + 1.0, k_bits);
    // The product overflows, or keeps a NaN.
    select(x <= EXP_MAX, select(x < EXP_MIN, 0.0, y), x * Real::MAX)
}

pub fn exp2(x: Real) -> Real {
    let (k, k_bits) = nearest(x, SHIFTER);
    let r = x - fence(k);
    let y = raise_exponent(exp2_series(r) * r + 1.0, k_bits);
    select(x < EXP2_MAX, select(x < EXP2_MIN, 0.0, y), x * Real::MAX)
}

pub fn exp_m1(x: Real) -> Real {
    let (k, q) = exp_parts(select(x < -40.0, -40.0, x));
    // The last power of two would overflow by itself, so it comes in two factors.
    let most = k.min(GREATEST_EXPONENT);
    let power = power_of_two(most);
    let y = fence(power * q + fence(power - 1.0)) * fence(k - most + 1.0);
    select(x <= EXP_MAX, y.copysign(x), x * Real::MAX)
}

pub fn sinh(x: Real) -> Real {
    let a = x.abs();
    let z = a * a;
    let half = half_exp(a);
    select(a < 1.0, a * z * sinh_series(z) + a, half - 0.25 / half).copysign(x)
}

pub fn cosh(x: Real) -> Real {
    let half = half_exp(x.abs());
    half + 0.25 / half
}

pub fn tanh(x: Real) -> Real {
    // At the cap both sides of the quotient are one power of two, so even a rough division gives 1.
    let grown = exp2_m1(at_most(x.abs() * TWO_LOG2_E, 64.0));
    (grown / (grown + 2.0)).copysign(x)
}

/// One less a power of two, whose exponent is smooth enough for one polynomial to cover it all.
pub fn erf(x: Real) -> Real {
    let a = at_most(x.abs(), ERF_MAX);
    exp2_m1(a * erf_series(a)).copysign(x)
}

/// For an `x` without a sign. Keeps a NaN, and caps an infinity even where a driver expects none.
fn at_most(x: Real, cap: Real) -> Real {
    select(x.is_nan(), x, Real::from_bits(x.to_bits().min(cap.to_bits())))
}

fn less_multiple_of_ln_2(x: Real, k: Real) -> Real {
    fence(x - k * LN_2_HEAD) - k * LN_2_TAIL
}

/// `x * 2^k` for a normal result, with `k` in the low bits.
fn raise_exponent(x: Real, k_bits: Bits) -> Real {
    Real::from_bits(x.to_bits().wrapping_add(k_bits << FRACTION_BITS))
}

/// An integer `k`, and `q`, with `e^x = 2^k * (1 + q)`.
fn exp_parts(x: Real) -> (Real, Real) {
    let k = (x * LOG2_E).round_ties_even();
    let r = less_multiple_of_ln_2(x, k);
    (k, r * r * exp_m1_series(r) + r)
}

/// `e^a / 2` for a positive `a`, which is finite a little further than `e^a`.
fn half_exp(a: Real) -> Real {
    let (k, q) = exp_parts(at_most(a, HALF_EXP_CAP));
    fence((q + 1.0) * power_of_two(k - 2.0)) * 2.0
}

/// `2^x - 1`, for an `x` that keeps the power normal.
fn exp2_m1(x: Real) -> Real {
    let (k, k_bits) = nearest(x, BIASED_SHIFTER);
    let r = x - fence(k);
    let power = Real::from_bits(k_bits << FRACTION_BITS);
    (power * r) * exp2_m1_series(r) + fence(power - 1.0)
}
