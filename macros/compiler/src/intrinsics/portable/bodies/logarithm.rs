// The logarithms, and what is built on them.

pub fn ln(x: Real) -> Real {
    let (e, m) = split(x);
    e * LN_2 + ln_near_one(m)
}

pub fn log2(x: Real) -> Real {
    let (e, m) = split(x);
    ln_near_one(m) * LOG2_E + e
}

pub fn log10(x: Real) -> Real {
    let (e, m) = split(x);
    // The exact product of the heads makes powers of ten come out whole.
    e * LOG10_2_HEAD + fence(ln_near_one(m) * LOG10_E + e * LOG10_2_TAIL)
}

pub fn ln_1p(x: Real) -> Real {
    let sum = fence(x + 1.0);
    let (e, m) = split(sum);
    let lost = select((sum > 0.0) & (sum < 1e30), (x - fence(sum - 1.0)) / sum, 0.0);
    (e * LN_2 + (ln_near_one(m) + lost)).copysign(x)
}

pub fn asinh(x: Real) -> Real {
    let a = x.abs();
    let far = a > 1e9;
    let near = a * a / ((a * a + 1.0).sqrt() + 1.0) + a;
    (ln_1p(select(far, a - 1.0, near)) + select(far, LN_2, 0.0)).copysign(x)
}

pub fn acosh(x: Real) -> Real {
    let t = fence(x - 1.0);
    let far = x > 1e9;
    let y = ln_1p(select(far, t, (t * (t + 2.0)).sqrt() + t)) + select(far, LN_2, 0.0);
    select(x < 1.0, Real::NAN, y)
}

pub fn atanh(x: Real) -> Real {
    let a = x.abs();
    let y = 0.5 * ln_1p(2.0 * a / (1.0 - a));
    select(a > 1.0, Real::NAN, select(a == 1.0, Real::INFINITY, y)).copysign(x)
}

pub fn cbrt(x: Real) -> Real {
    let (e, m) = split(x.abs());
    let k = (e * THIRD).round_ties_even();
    let rest = e - 3.0 * k;
    let guess = exp2((ln_near_one(m) * LOG2_E + fence(rest)) * THIRD);
    let root = fence(m * power_of_two(rest) / (guess * guess) - guess) * THIRD + guess;
    select(e.is_finite(), (root * power_of_two(k)).copysign(x), x)
}

pub fn powf(x: Real, y: Real) -> Real {
    let a = x.abs();
    let (log_head, log_tail, log) = long_log2(a);
    let y_head = head(y);
    let power = long_exp2(y_head * log_head, fence(fence(y - y_head) * log_head + y * log_tail));

    // Zeros, infinities and NaNs spoil the long product, but the plain one tells what they give.
    let rough = y * log;
    // Without `abs`, NVIDIA's Vulkan driver multiplies a literal `y` by the maximum first, and makes zero of the rest.
    let beyond = select(rough < 0.0, 0.0, rough.abs() * Real::MAX);
    let size = select((y == 0.0) | (a == 1.0), 1.0, select(rough.abs() < POWER_MAX, power, beyond));

    let whole = y.trunc() == y;
    let odd = whole & ((y * 0.5).trunc() * 2.0 != y);
    let negative = (x.to_bits() > SIGN) & x.is_finite();
    let undefined = (x.is_nan() & (y != 0.0)) | (y.is_nan() & (x != 1.0)) | (negative & !whole);
    select(undefined, Real::NAN, select(odd, size.copysign(x), size))
}

/// `log2(a)` to some ten more bits than a `Real` holds, as a head and a tail, and then rounded.
fn long_log2(a: Real) -> (Real, Real, Real) {
    let (e, m) = split(a);
    // ln(m) = 2 atanh(s), where s = (m - 1) / (m + 1).
    let f = fence(m - 1.0);
    let inverse = 1.0 / (m + 1.0);
    let s_head = head(f * inverse);
    let sum_head = head(m + 1.0);
    let sum_tail = fence(m - fence(sum_head - 1.0));
    let s_tail = fence(fence(f - s_head * sum_head) - s_head * sum_tail) * inverse;
    let s = s_head + s_tail;
    let z = s * s;

    // 3 atanh(s) = st, where t = 3 + s² + a series that is too small for its rounding to matter.
    let square = fence(s_head * s_head);
    let small = fence(z * z * atanh_tail_series(z) + s_tail * (s_head + s));
    let t_head = head(square + small + 3.0);
    let t_tail = fence(small - fence(fence(t_head - 3.0) - square));
    let heads = fence(s_head * t_head);
    let tails = fence(s_tail * t_head + s * t_tail);
    let st_head = head(heads + tails);
    let st_tail = tails - fence(st_head - heads);

    let most = fence(st_head * TWO_THIRDS_LOG2_E_HEAD);
    let rest = fence(st_head * TWO_THIRDS_LOG2_E_TAIL + st_tail * TWO_THIRDS_LOG2_E);
    let log = e + (most + rest);
    let log_head = head(log);
    (log_head, fence(fence(fence(e - log_head) + most) + rest), log)
}

/// `2^(most + rest)`, with so little error before the last rounding that whole powers come out whole.
fn long_exp2(most: Real, rest: Real) -> Real {
    let k = (most + rest).round_ties_even();
    let near = fence(most - k);
    let r = near + rest;
    let coarse = fence(fence(r + COARSE_SHIFTER) - COARSE_SHIFTER);
    let fine = fence(near - coarse) + rest;
    scale(fence(coarse * COARSE_LN_2 + 1.0) + fence(fine * COARSE_LN_2 + r * exp2_tail_series(r)), k)
}
