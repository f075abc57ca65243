//! Ranges of integers that are known at compile time.

use std::ops::{Add, Mul, Neg, Sub};

use crate::ir::Ty;

/// An end of this size or more stands for no limit.
const INFINITE: i128 = 1 << 62;

/// Includes both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Interval {
    pub(super) low: i128,
    pub(super) high: i128,
}

impl Interval {
    pub(super) const ALL: Interval = Interval { low: -INFINITE, high: INFINITE };

    pub(super) fn new(low: i128, high: i128) -> Interval {
        Interval { low: low.clamp(-INFINITE, INFINITE - 1), high: high.clamp(1 - INFINITE, INFINITE) }
    }

    pub(super) fn point(number: i128) -> Interval {
        Interval::new(number, number)
    }

    /// Of the types that the analysis follows.
    pub(super) fn of(ty: Ty) -> Option<Interval> {
        match ty {
            Ty::Bool => Some(Interval::new(0, 1)),
            Ty::U32 => Some(Interval::new(0, u32::MAX.into())),
            Ty::I32 => Some(Interval::new(i32::MIN.into(), i32::MAX.into())),
            Ty::I64 | Ty::U64 | Ty::F32 | Ty::F64 | Ty::Param(_) => None,
        }
    }

    pub(super) fn is_within(self, other: Interval) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    /// What is known of a number in this range, once it has been wrapped into a type.
    pub(super) fn wrapped(self, ty: Interval) -> Interval {
        if self.is_within(ty) { self } else { ty }
    }

    pub(super) fn hull(self, other: Interval) -> Interval {
        Interval::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub(super) fn min(self, other: Interval) -> Interval {
        Interval::new(self.low.min(other.low), self.high.min(other.high))
    }

    pub(super) fn max(self, other: Interval) -> Interval {
        -(-self).min(-other)
    }

    /// However it rounds. A device may give anything for a zero divisor.
    pub(super) fn quotient(self, divisor: Interval) -> Interval {
        if divisor.low <= 0 {
            Interval::ALL
        } else if self.low < 0 || self.high == INFINITE {
            self.hull(Interval::point(0))
        } else {
            Interval::new(self.low / divisor.high, self.high / divisor.low)
        }
    }

    pub(super) fn remainder(self, divisor: Interval) -> Interval {
        if divisor.low <= 0 || divisor.high == INFINITE {
            return Interval::ALL;
        }
        Interval::new(self.low.clamp(1 - divisor.high, 0), self.high.clamp(0, divisor.high - 1))
    }

    pub(super) fn and(self, other: Interval) -> Interval {
        let highs = [self, other].into_iter().filter(|range| range.low >= 0).map(|range| range.high);
        highs.min().map_or(Interval::ALL, |high| Interval::new(0, high))
    }

    /// Of both `|` and `^`.
    pub(super) fn or(self, other: Interval) -> Interval {
        if self.low < 0 || other.low < 0 {
            return Interval::ALL;
        }
        Interval::new(0, (self.high.max(other.high) as u128 + 1).next_power_of_two() as i128 - 1)
    }

    /// What a 32-bit shift by an amount in this range multiplies or divides by.
    pub(super) fn shift_factor(self) -> Interval {
        let amount = self.wrapped(Interval::new(0, 31));
        Interval::new(1 << amount.low, 1 << amount.high)
    }
}

impl Add for Interval {
    type Output = Interval;

    fn add(self, other: Interval) -> Interval {
        let low = if self.low.min(other.low) == -INFINITE { -INFINITE } else { self.low + other.low };
        let high = if self.high.max(other.high) == INFINITE { INFINITE } else { self.high + other.high };
        Interval::new(low, high)
    }
}

impl Neg for Interval {
    type Output = Interval;

    fn neg(self) -> Interval {
        Interval { low: -self.high, high: -self.low }
    }
}

impl Sub for Interval {
    type Output = Interval;

    fn sub(self, other: Interval) -> Interval {
        self + -other
    }
}

impl Mul for Interval {
    type Output = Interval;

    fn mul(self, other: Interval) -> Interval {
        let (a, b, c, d) = (self.low * other.low, self.low * other.high, self.high * other.low, self.high * other.high);
        Interval::new(a.min(b).min(c).min(d), a.max(b).max(c).max(d))
    }
}
