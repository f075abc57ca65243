//! The methods of integers, apart from the families in [`overflow`](super::overflow).

use super::Num;
use super::Prim::{self, Bool, F32, U8, U32};
use crate::ir::{Binary, Math, Unary};

const NOT_POSITIVE: &str = "argument of integer logarithm must be positive";

methods! { t;
    min(a: t, b: t) -> One(t) => a.min(b);
    max(a: t, b: t) -> One(t) => a.max(b);
    clamp(a: t, low: t, high: t) -> One(t) => clamp(a, low, high);
    midpoint(a: t, b: t) -> One(t) => midpoint(a, b);
    abs_diff(a: t, b: t) -> One(t.unsigned()) => (a.max(b) - a.min(b)).to(t.unsigned());
    pow(a: t, exponent: U32) -> One(t) => a.power(exponent);

    abs(a: t) -> One(t), if t.is_signed_integer() => a.abs();
    unsigned_abs(a: t) -> One(t.unsigned()), if t.is_signed_integer() => a.abs().to(t.unsigned());
    signum(a: t) -> One(t), if t.is_signed_integer() => a.min(1).max(-1);
    is_positive(a: t) -> One(Bool), if t.is_signed_integer() => a.gt(0);
    is_negative(a: t) -> One(Bool), if t.is_signed_integer() => a.lt(0);
    cast_unsigned(a: t) -> One(t.unsigned()), if t.is_signed_integer() => a.to(t.unsigned());
    cast_signed(a: t) -> One(t.signed()), if is_unsigned(t) => a.to(t.signed());

    div_euclid(a: t, b: t) -> One(t) => euclidean_quotient(a / b, a, b);
    rem_euclid(a: t, b: t) -> One(t) => euclidean_remainder(a % b, b);
    div_ceil(a: t, b: t) -> One(t), if is_unsigned(t) => a / b + a.raw(Binary::Rem, b).min(1);
    next_multiple_of(a: t, b: t) -> One(t), if is_unsigned(t) => next_multiple(a, b, a % b);
    checked_next_multiple_of(a: t, b: t) -> Maybe(t), if is_unsigned(t) => {
        let next = next_multiple(a, b, a.raw(Binary::Rem, b));
        (b.ne(0) & next.ge(a), next)
    };
    is_multiple_of(a: t, b: t) -> One(Bool), if is_unsigned(t) => b.eq(0).select(a, a.raw(Binary::Rem, b)).eq(0);

    is_power_of_two(a: t) -> One(Bool), if is_unsigned(t) => a.ne(0) & (a & (a - 1)).eq(0);
    next_power_of_two(a: t) -> One(t), if is_unsigned(t) => next_power_of_two(a);
    checked_next_power_of_two(a: t) -> Maybe(t), if is_unsigned(t) => {
        let next = next_power_of_two(a);
        (next.ne(0), next)
    };

    isqrt(a: t) -> One(t) => {
        if t.is_signed_integer() {
            a.ge(0).require("argument of integer square root cannot be negative");
        }
        square_root(a)
    };
    checked_isqrt(a: t) -> Maybe(t), if t.is_signed_integer() => (a.ge(0), square_root(a));
    ilog2(a: t) -> One(U32) => { a.gt(0).require(NOT_POSITIVE); log2(a) };
    ilog10(a: t) -> One(U32) => { a.gt(0).require(NOT_POSITIVE); log10(a) };
    ilog(a: t, base: t) -> One(U32) => {
        base.ge(2).require("base of integer logarithm must be at least 2");
        a.gt(0).require(NOT_POSITIVE);
        log(a, base)
    };
    checked_ilog2(a: t) -> Maybe(U32) => (a.gt(0), log2(a));
    checked_ilog10(a: t) -> Maybe(U32) => (a.gt(0), log10(a));
    checked_ilog(a: t, base: t) -> Maybe(U32) => (a.gt(0) & base.ge(2), log(a, base));

    count_ones(a: t) -> One(U32) => a.to(t.unsigned()).unary(Unary::CountOnes);
    count_zeros(a: t) -> One(U32) => (!a).to(t.unsigned()).unary(Unary::CountOnes);
    leading_zeros(a: t) -> One(U32) => leading_zeros(a);
    leading_ones(a: t) -> One(U32) => leading_zeros(!a);
    trailing_zeros(a: t) -> One(U32) => trailing_zeros(a);
    trailing_ones(a: t) -> One(U32) => trailing_zeros(!a);
    rotate_left(a: t, n: U32) -> One(t) => (a << n) | (a.to(t.unsigned()) >> -n).to(t);
    rotate_right(a: t, n: U32) -> One(t) => (a << -n) | (a.to(t.unsigned()) >> n).to(t);
    unbounded_shl(a: t, n: U32) -> One(t) => n.lt(width(t)).select(a << n, 0);
    unbounded_shr(a: t, n: U32) -> One(t) => {
        if is_unsigned(t) { n.lt(width(t)).select(a >> n, 0) } else { a >> n.min(width(t) - 1) }
    };
    reverse_bits(a: t) -> One(t) => {
        let reversed = a.to(t.unsigned()).wide().unary(Unary::ReverseBits);
        if t.bits() < 32 { (reversed >> (32 - width(t))).to(t) } else { reversed.to(t) }
    };
    swap_bytes(a: t) -> One(t) => {
        let append = |sum, byte| append_byte(sum, byte, t);
        bytes(a).into_iter().reduce(append).map_or(a, |swapped| swapped.to(t))
    };
    to_le_bytes(a: t) -> Bytes(t.bits() / 8) => bytes(a);
    to_be_bytes(a: t) -> Bytes(t.bits() / 8) => bytes(a).into_iter().rev().collect::<Vec<_>>();

    // The general form in `overflow` would also work out whether these overflowed, which they need not know.
    wrapping_add(a: t, b: t) -> One(t) => a + b;
    wrapping_sub(a: t, b: t) -> One(t) => a - b;
    wrapping_mul(a: t, b: t) -> One(t) => a * b;
    wrapping_pow(a: t, exponent: U32) -> One(t) => a.power(exponent);
    saturating_add(a: t, b: t) -> One(t), if is_unsigned(t) => a + b.min(!a);
    saturating_sub(a: t, b: t) -> One(t), if is_unsigned(t) => a.max(b) - b;
}

pub(super) fn is_unsigned(prim: Prim) -> bool {
    !prim.is_signed_integer()
}

pub(super) fn width(prim: Prim) -> i128 {
    prim.bits().into()
}

fn clamp<'a>(a: Num<'a>, low: Num<'a>, high: Num<'a>) -> Num<'a> {
    if low.as_integer().zip(high.as_integer()).is_none_or(|(low, high)| low > high) {
        low.le(high).require("min > max");
    }
    a.max(low).min(high)
}

/// Rounds towards zero.
fn midpoint<'a>(a: Num<'a>, b: Num<'a>) -> Num<'a> {
    let floor = ((a ^ b) >> 1) + (a & b);
    if is_unsigned(a.prim) { floor } else { floor + floor.lt(0).select((a ^ b) & 1, 0) }
}

/// From the truncated quotient of `a` and `b`.
pub(super) fn euclidean_quotient<'a>(quotient: Num<'a>, a: Num<'a>, b: Num<'a>) -> Num<'a> {
    if is_unsigned(a.prim) {
        return quotient;
    }
    (a - quotient * b).lt(0).select(quotient - b.min(1).max(-1), quotient)
}

/// From the remainder of a truncating division by `b`.
pub(super) fn euclidean_remainder<'a>(remainder: Num<'a>, b: Num<'a>) -> Num<'a> {
    if is_unsigned(b.prim) { remainder } else { remainder.lt(0).select(remainder + b.abs(), remainder) }
}

fn next_multiple<'a>(a: Num<'a>, b: Num<'a>, remainder: Num<'a>) -> Num<'a> {
    remainder.eq(0).select(a, a + (b - remainder))
}

/// Zero if there is none.
fn next_power_of_two(a: Num) -> Num {
    a.gt(1).select((a.literal(a.prim.highest()) >> leading_zeros(a - 1)) + 1, 1)
}

/// Corrects the root of the nearest `f32`.
fn square_root(signed: Num) -> Num {
    let a = signed.to(signed.prim.unsigned()).wide();
    let mut root = a.to(F32).math(Math::Sqrt, &[]).to(a.prim);
    if a.prim.bits() == 64 {
        // The estimate has some 22 good bits of 32, and one of Newton's steps doubles them.
        root = (root + a.raw(Binary::Div, root.max(1))) >> 1;
    }
    let root = root.min((1 << (width(a.prim) / 2)) - 1);
    let root = root - (root * root).gt(a).to(a.prim);
    (root + (a - root * root).gt(root + root).to(a.prim)).to(signed.prim)
}

fn log2(a: Num) -> Num {
    a.u32(a.prim.bits() - 1) - leading_zeros(a)
}

fn log10(a: Num) -> Num {
    let powers = (1..).map(|digits| 10_i128.pow(digits)).take_while(|&power| power <= a.prim.highest());
    powers.fold(a.u32(0), |count, power| count + a.ge(power).to(U32))
}

fn log<'a>(a: Num<'a>, base: Num<'a>) -> Num<'a> {
    // A smaller base has no logarithm, but the loop must still end.
    let base = base.max(2);
    Num::iterate(
        [("digits", a.u32(0)), ("rest", a)],
        |[_, rest]| rest.ge(base),
        |[digits, rest]| [digits + 1, rest.raw(Binary::Div, base)],
    )[0]
}

fn leading_zeros(a: Num) -> Num {
    let zeros = a.to(a.prim.unsigned()).unary(Unary::LeadingZeros);
    if a.prim.bits() < 32 { zeros - (32 - width(a.prim)) } else { zeros }
}

fn trailing_zeros(a: Num) -> Num {
    let zeros = a.unary(Unary::TrailingZeros);
    if a.prim.bits() < 32 { zeros.min(width(a.prim)) } else { zeros }
}

/// The lowest first.
pub(super) fn bytes(a: Num) -> Vec<Num> {
    (0..width(a.prim) / 8).map(|byte| if byte == 0 { a } else { a >> (8 * byte) }.to(U8)).collect()
}

fn append_byte<'a>(sum: Num<'a>, byte: Num<'a>, prim: Prim) -> Num<'a> {
    (sum.to(prim.unsigned()) << 8) | byte.to(prim.unsigned())
}
