//! IEEE 754 arithmetic in every format and rounding direction of PTX.
//!
//! Operands are `f64`, which holds any value of any format. A result is worked out in integers and rounded once.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rounding {
    NearestEven,
    NearestAway,
    Zero,
    Down,
    Up,
}

impl Rounding {
    pub(crate) fn to_integer(self, x: f64) -> f64 {
        match self {
            Self::NearestEven => x.round_ties_even(),
            Self::NearestAway => x.round(),
            Self::Zero => x.trunc(),
            Self::Down => x.floor(),
            Self::Up => x.ceil(),
        }
    }
}

/// The widths of a binary float's fields.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Format {
    exponent: u32,
    fraction: u32,
}

impl Format {
    pub(crate) const F16: Self = Self { exponent: 5, fraction: 10 };
    pub(crate) const BF16: Self = Self { exponent: 8, fraction: 7 };
    /// Registers hold this in the top 19 of 32 bits.
    pub(crate) const TF32: Self = Self { exponent: 8, fraction: 10 };
    pub(crate) const F32: Self = Self { exponent: 8, fraction: 23 };
    pub(crate) const F64: Self = Self { exponent: 11, fraction: 52 };

    pub(crate) fn sign(self) -> u64 {
        1 << (self.exponent + self.fraction)
    }

    pub(crate) fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction)
    }

    /// The one NaN that arithmetic produces.
    pub(crate) fn nan(self) -> u64 {
        if self == Self::F64 { 0xfff8 << 48 } else { self.sign() - 1 }
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent - 1)) - 1
    }

    /// Turns a subnormal into a zero of the same sign.
    pub(crate) fn flush(self, bits: u64) -> u64 {
        if bits & self.infinity() == 0 { bits & self.sign() } else { bits }
    }

    /// The value of the low bits.
    #[inline]
    pub(crate) fn value(self, bits: u64) -> f64 {
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F16 => {
                let magnitude = match bits & 0x7fff {
                    0x7c00 => f64::INFINITY,
                    0x7c01.. => f64::NAN,
                    // The fields of a half, placed in an `f32`, stand for a value that is 2^112 times too small.
                    finite => f64::from(f32::from_bits((finite as u32) << 13)) * (1u128 << 112) as f64,
                };
                if bits & 0x8000 == 0 { magnitude } else { -magnitude }
            }
            _ => f64::from(f32::from_bits((bits as u32) << (23 - self.fraction))),
        }
    }

    #[inline]
    pub(crate) fn round(self, x: f64, rounding: Rounding) -> u64 {
        if x.is_nan() {
            self.nan()
        } else if x.is_infinite() {
            self.infinity() | if x < 0.0 { self.sign() } else { 0 }
        } else if self == Self::F64 {
            x.to_bits()
        } else if self == Self::F32 && rounding == Rounding::NearestEven {
            u64::from((x as f32).to_bits())
        } else {
            self.pack(Exact::of(x), rounding)
        }
    }

    pub(crate) fn round_integer(self, x: i128, rounding: Rounding) -> u64 {
        self.pack(Exact { negative: x < 0, digits: x.unsigned_abs(), scale: 0 }, rounding)
    }

    pub(crate) fn multiply(self, a: f64, b: f64, rounding: Rounding) -> u64 {
        if !(a.is_finite() && b.is_finite()) {
            return self.round(a * b, rounding);
        }
        self.pack(Exact::of(a).times(Exact::of(b)), rounding)
    }

    pub(crate) fn multiply_add(self, a: f64, b: f64, c: f64, rounding: Rounding) -> u64 {
        if !(a.is_finite() && b.is_finite() && c.is_finite()) {
            return self.round(a.mul_add(b, c), rounding);
        }
        self.pack(Exact::of(a).times(Exact::of(b)).plus(Exact::of(c), rounding), rounding)
    }

    pub(crate) fn divide(self, a: f64, b: f64, rounding: Rounding) -> u64 {
        if !(a.is_finite() && b.is_finite()) || a == 0.0 || b == 0.0 {
            return self.round(a / b, rounding);
        }
        let (a, b) = (Exact::of(a).widened(), Exact::of(b));
        let digits = (a.digits / b.digits) | u128::from(a.digits % b.digits != 0);
        self.pack(Exact { negative: a.negative != b.negative, digits, scale: a.scale - b.scale }, rounding)
    }

    pub(crate) fn square_root(self, a: f64, rounding: Rounding) -> u64 {
        if !a.is_finite() || a <= 0.0 {
            return self.round(a.sqrt(), rounding);
        }
        let a = Exact::of(a).widened();
        let square = a.digits << (a.scale & 1);
        let root = square.isqrt();
        let digits = root | u128::from(root * root != square);
        self.pack(Exact { negative: false, digits, scale: a.scale >> 1 }, rounding)
    }

    fn pack(self, x: Exact, rounding: Rounding) -> u64 {
        let sign = if x.negative { self.sign() } else { 0 };
        if x.digits == 0 {
            return sign;
        }
        let x = x.widened();
        let exponent = (x.scale + Exact::TOP).max(1 - self.bias());
        let dropped = (exponent - self.fraction as i32 - x.scale).min(127);
        let (kept, rest, half) = ((x.digits >> dropped) as u64, x.digits & ((1 << dropped) - 1), 1 << (dropped - 1));
        let outwards = rounding == if x.negative { Rounding::Down } else { Rounding::Up };
        let (increment, may_overflow) = match rounding {
            Rounding::NearestEven => (rest > half || (rest == half && kept & 1 == 1), true),
            Rounding::NearestAway => (rest >= half, true),
            Rounding::Zero | Rounding::Down | Rounding::Up => (outwards && rest != 0, outwards),
        };
        // The leading digit adds one to the exponent field, and so does a carry out of the fraction.
        let field = (exponent.min(self.bias() + 1) + self.bias() - 1) as u64;
        let magnitude = (field << self.fraction) + kept + u64::from(increment);
        sign | magnitude.min(self.infinity() - u64::from(!may_overflow))
    }
}

/// `digits × 2^scale`. An inexact result sets the lowest digit, which lies far below any place that rounding looks at.
#[derive(Clone, Copy)]
struct Exact {
    negative: bool,
    digits: u128,
    scale: i32,
}

impl Exact {
    /// The place of the leading digit after widening. It leaves room for a carry.
    const TOP: i32 = 125;

    fn of(x: f64) -> Self {
        let (field, fraction) = ((x.to_bits() >> 52) as i32 & 0x7ff, x.to_bits() & ((1 << 52) - 1));
        let digits = u128::from(fraction | u64::from(field != 0) << 52);
        Self { negative: x.is_sign_negative(), digits, scale: field.max(1) - 1075 }
    }

    fn widened(self) -> Self {
        let shift = self.digits.leading_zeros() as i32 - (127 - Self::TOP);
        match shift {
            0.. => Self { digits: self.digits << shift, scale: self.scale - shift, ..self },
            _ => self.rescaled(self.scale - shift),
        }
    }

    fn rescaled(self, scale: i32) -> Self {
        let shift = (scale - self.scale).min(127);
        let kept = self.digits >> shift;
        Self { digits: kept | u128::from(kept << shift != self.digits), scale, ..self }
    }

    fn times(self, other: Self) -> Self {
        let negative = self.negative != other.negative;
        Self { negative, digits: self.digits * other.digits, scale: self.scale + other.scale }
    }

    fn plus(self, other: Self, rounding: Rounding) -> Self {
        let cancelled = Self { negative: rounding == Rounding::Down, digits: 0, scale: 0 };
        match (self.digits, other.digits) {
            (0, 0) if self.negative != other.negative => return cancelled,
            (_, 0) => return self,
            (0, _) => return other,
            _ => {}
        }
        let (a, b) = (self.widened(), other.widened());
        let (large, small) = if (a.scale, a.digits) >= (b.scale, b.digits) { (a, b) } else { (b, a) };
        let aligned = small.rescaled(large.scale).digits;
        let digits = if large.negative == small.negative { large.digits + aligned } else { large.digits - aligned };
        if digits == 0 { cancelled } else { Self { digits, ..large } }
    }
}
