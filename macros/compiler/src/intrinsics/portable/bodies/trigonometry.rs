// The circular functions and their inverses.

pub fn sin(x: Real) -> Real {
    let (turns, sine, cosine) = quarter_turns(x.abs());
    flip(select(turns & 1 == 0, sine, cosine), (turns << WORD_BITS_LESS_2) ^ x.to_bits())
}

pub fn cos(x: Real) -> Real {
    let (turns, sine, cosine) = quarter_turns(x.abs());
    flip(select(turns & 1 == 0, cosine, sine), turns.wrapping_add(1) << WORD_BITS_LESS_2)
}

pub fn tan(x: Real) -> Real {
    let (turns, sine, cosine) = quarter_turns(x.abs());
    let even = turns & 1 == 0;
    flip(select(even, sine, -cosine) / select(even, cosine, sine), x.to_bits())
}

pub fn asin(x: Real) -> Real {
    let (near, angle) = asin_folded(x.abs());
    select(near, angle, FRAC_PI_2 - 2.0 * angle).copysign(x)
}

pub fn acos(x: Real) -> Real {
    let (near, angle) = asin_folded(x.abs());
    select(near, FRAC_PI_2 - angle.copysign(x), select(x < 0.0, PI - 2.0 * angle, 2.0 * angle))
}

pub fn atan(x: Real) -> Real {
    let a = x.abs();
    let steep = a > 1.0;
    let angle = atan_up_to_one(select(steep, 1.0 / a.min(1e30), a));
    select(steep, FRAC_PI_2 - angle, angle).copysign(x)
}

pub fn atan2(y: Real, x: Real) -> Real {
    let steep = y.abs() > x.abs();
    let short = select(steep, x, y).abs();
    let long = select(steep, y, x).abs();
    // A driver may divide by way of the reciprocal, which must stay normal.
    let factor = select(long > SQUARE_MAX, 0.25, 1.0);
    let slope = fence(short * factor) / fence(long * factor);
    let angle = atan_up_to_one(select(short == long, select(long == 0.0, 0.0, 1.0), slope));
    let angle = select(steep, FRAC_PI_2 - angle, angle);
    select(x.to_bits() >= SIGN, PI - angle, angle).copysign(y)
}

/// Negates `x` if the top bit is set.
fn flip(x: Real, bits: Bits) -> Real {
    Real::from_bits(x.to_bits() ^ (bits & SIGN))
}

/// A word whose two low bits count the quarter turns in `a`, and the sine and cosine of the rest.
fn quarter_turns(a: Real) -> (Bits, Real, Real) {
    let (k, mut turns) = nearest(a * FRAC_2_PI, SHIFTER);
    let mut r = fence(fence(fence(a - k * QUARTER_1) - k * QUARTER_2) - k * QUARTER_3) - k * QUARTER_4;
    if (a > QUARTER_MAX) & a.is_finite() {
        let (many, rest) = many_quarter_turns(a);
        turns = many;
        r = rest;
    }
    let z = r * r;
    (turns, r * z * sin_series(z) + r, z * cos_series(z) + 1.0)
}

/// Payne and Hanek's reduction: multiplies the significand by just those bits of 2/π that decide the
/// product modulo four.
fn many_quarter_turns(a: Real) -> (Bits, Real) {
    let significand = (a.to_bits() & FRACTION) | LEAST_NORMAL_BITS;
    let first_bit = (a.to_bits() >> FRACTION_BITS) as u32 - WINDOW_BIAS;
    let (w0, w1, w2, w3) = two_over_pi((first_bit / WORD_BITS) as usize);
    let shift = first_bit % WORD_BITS;
    let middle = window(w1, w2, shift);

    let carried = high_product(significand, window(w2, w3, shift));
    let low = significand.wrapping_mul(middle).wrapping_add(carried);
    let high = significand.wrapping_mul(window(w0, w1, shift)).wrapping_add(high_product(significand, middle));
    let high = high.wrapping_add((low < carried) as Bits);

    // Reading the fraction as signed rounds the count to the nearest.
    let fraction = window(high, low, 2) as Signed;
    let turns = (high >> WORD_BITS_LESS_2) + (fraction < 0) as Bits;
    (turns, fence(fraction as Real + (low << 2) as Real * WORD_UNIT) * QUARTER_UNIT)
}

/// The word that starts `shift` bits into the pair.
fn window(first: Bits, second: Bits, shift: u32) -> Bits {
    (first << shift) | (second >> 1 >> (WORD_BITS - 1 - shift))
}

/// The upper word of a product, from half words, since a device may lack wider integers.
fn high_product(a: Bits, b: Bits) -> Bits {
    let first = (a >> HALF_WORD_BITS) * (b & HALF_WORD) + (((a & HALF_WORD) * (b & HALF_WORD)) >> HALF_WORD_BITS);
    let second = (a & HALF_WORD) * (b >> HALF_WORD_BITS) + (first & HALF_WORD);
    (a >> HALF_WORD_BITS) * (b >> HALF_WORD_BITS) + (first >> HALF_WORD_BITS) + (second >> HALF_WORD_BITS)
}

/// Whether `a` is at most one half; then its arcsine, and otherwise half of its arccosine.
fn asin_folded(a: Real) -> (bool, Real) {
    let near = a <= 0.5;
    let z = select(near, a * a, 0.5 - 0.5 * a);
    let s = select(near, a, select(a > 1.0, Real::NAN, z.sqrt()));
    (near, s * z * asin_series(z) + s)
}

fn atan_up_to_one(t: Real) -> Real {
    let z = t * t;
    t * z * atan_series(z) + t
}
