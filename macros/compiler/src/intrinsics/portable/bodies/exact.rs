// Taking floats apart, putting them together, and the functions that need little else.

pub fn copysign(x: Real, sign: Real) -> Real {
    Real::from_bits((x.to_bits() & !SIGN) | (sign.to_bits() & SIGN))
}

pub fn round_ties_even(x: Real) -> Real {
    let a = x.abs();
    select(a < LEAST_WHOLE, fence(a + LEAST_WHOLE) - LEAST_WHOLE, a).copysign(x)
}

pub fn floor(x: Real) -> Real {
    let whole = round_ties_even(x);
    select(whole > x, whole - 1.0, whole)
}

pub fn ceil(x: Real) -> Real {
    -floor(-x)
}

pub fn trunc(x: Real) -> Real {
    floor(x.abs()).copysign(x)
}

pub fn round(x: Real) -> Real {
    // Adding a whole half would carry the number just below one half up to one.
    (x + BELOW_HALF.copysign(x)).trunc()
}

/// Long division of the significands, `REM_STEP` bits at a time. Every step is exact.
pub fn rem(x: Real, divisor: Real) -> Real {
    let x_bits = x.to_bits() & !SIGN;
    let divisor_bits = divisor.to_bits() & !SIGN;
    let defined = (x_bits < INFINITY_BITS) & (divisor_bits.wrapping_sub(1) < INFINITY_BITS);
    let mut remainder = x;
    if defined & (x_bits >= divisor_bits) {
        let (x_exponent, mut rest) = split(x.abs());
        let (exponent, d) = split(divisor.abs());
        let d_head = head(d);
        let d_tail = fence(d - d_head);
        let inverse = 1.0 / d;
        let mut steps = x_exponent - exponent;
        loop {
            let step = steps.min(REM_STEP);
            let shifted = rest * power_of_two(step);
            let quotient = (shifted * inverse).round_ties_even();
            rest = fence(fence(shifted - quotient * d_head) - quotient * d_tail);
            steps -= step;
            if steps <= 0.0 {
                break;
            }
        }
        remainder = scale(select(rest < 0.0, rest + d, rest), exponent).copysign(x);
    }
    select(defined, remainder, Real::NAN)
}

pub fn hypot(x: Real, y: Real) -> Real {
    let larger = x.abs().max(y.abs());
    let huge = larger > SQUARE_MAX;
    let tiny = larger < SQUARE_MIN;
    let factor = select(huge, SCALE_DOWN, select(tiny, SCALE_UP, 1.0));
    let inverse = select(huge, SCALE_UP, select(tiny, SCALE_DOWN, 1.0));
    let a = fence(x * factor);
    let b = fence(y * factor);
    // An infinite side wins even over a NaN.
    let infinite = (x.to_bits() & !SIGN == INFINITY_BITS) | (y.to_bits() & !SIGN == INFINITY_BITS);
    select(infinite, Real::INFINITY, (a * a + b * b).sqrt() * inverse)
}

/// The same number (or a NaN for a NaN), hidden from a driver that would reassociate around it.
fn fence(x: Real) -> Real {
    Real::from_bits(x.to_bits().min(FENCE))
}

/// Never a branch.
fn select(condition: bool, then: Real, otherwise: Real) -> Real {
    if condition { then } else { otherwise }
}

/// The upper half of the significand, so that the product of two heads is exact.
fn head(x: Real) -> Real {
    Real::from_bits(x.to_bits() & HEAD)
}

/// The nearest integer, and a word whose low bits are that integer plus those of `shifter`.
fn nearest(x: Real, shifter: Real) -> (Real, Bits) {
    let shifted = fence(x + shifter);
    (shifted - shifter, shifted.to_bits())
}

/// `2^k`, for an integer that makes it normal.
fn power_of_two(k: Real) -> Real {
    Real::from_bits((k + BIASED_SHIFTER).to_bits() << FRACTION_BITS)
}

/// `x * 2^k`, which may overflow or be subnormal.
fn scale(x: Real, k: Real) -> Real {
    let half = (k * 0.5).floor();
    fence(x * power_of_two(half)) * power_of_two(k - half)
}

/// An integer `e`, and `m` between √½ and √2, with `x = m * 2^e`. If `x` is not positive and finite,
/// `e` is its logarithm: an infinity or a NaN.
fn split(x: Real) -> (Real, Real) {
    let mut bits = x.to_bits();
    let mut extra: Real = 0.0;
    if bits.wrapping_sub(LEAST_NORMAL_BITS) >= NORMAL_COUNT {
        let special = select(bits == INFINITY_BITS, Real::INFINITY, Real::NAN);
        extra = select(bits << 1 == 0, Real::NEG_INFINITY, select(bits < LEAST_NORMAL_BITS, LEAST_EXPONENT, special));
        // Converting the integer normalises a subnormal, also on a device that flushes them.
        bits = (bits as Signed as Real).to_bits();
    }
    let offset = bits.wrapping_sub(SQRT_HALF_BITS);
    let exponent = (offset as Signed >> FRACTION_BITS) as i32 as Real;
    (exponent + extra, Real::from_bits((offset & FRACTION) + SQRT_HALF_BITS))
}
