//! The methods of floats. Halves and type parameters compute in their wide type and round once.

use std::f64::consts::PI;

use super::Prim::{self, BF16, Bool, F16, F32, F64, I32, U32};
use super::integer::bytes;
use super::{Method, Num, Output};
use crate::ir::{Math, Op, Unary};

methods! { t;
    abs(a: t) -> One(t) => a.abs();
    min(a: t, b: t) -> One(t) => a.min(b);
    max(a: t, b: t) -> One(t) => a.max(b);
    clamp(a: t, low: t, high: t) -> One(t) => clamp(a, low, high);
    signum(a: t) -> One(t) => is_nan(a).select(a, sign(a));
    recip(a: t) -> One(t) => a.recip();
    fract(a: t) -> One(t) => a - a.wide().math(Math::Trunc, &[]);
    midpoint(a: t, b: t) -> One(t) => midpoint(a.wide(), b.wide()).to(t);
    div_euclid(a: t, b: t) -> One(t) => euclidean_quotient(a.wide(), b.wide()).to(t);
    rem_euclid(a: t, b: t) -> One(t) => {
        let remainder = a % b;
        remainder.lt(0.0).select(remainder + b.abs(), remainder)
    };
    to_degrees(a: t) -> One(t) => (a.wide() * (180.0 / PI)).to(t);
    to_radians(a: t) -> One(t) => (a.wide() * (PI / 180.0)).to(t);

    powi(a: t, exponent: I32) -> One(t) => integer_power(a.wide(), exponent).to(t);
    powf(a: t, exponent: t) -> One(t) => power(a.wide(), exponent.wide()).to(t);
    log(a: t, base: t) -> One(t) => (a.wide().math(Math::Ln, &[]) / base.wide().math(Math::Ln, &[])).to(t);
    sin_cos(a: t) -> Pair(t, t) => (a.math(Math::Sin, &[]), a.math(Math::Cos, &[]));

    is_nan(a: t) -> One(Bool) => is_nan(a);
    is_finite(a: t) -> One(Bool) => a.unary(Unary::IsFinite);
    is_infinite(a: t) -> One(Bool) => !(a.unary(Unary::IsFinite) | is_nan(a));
    is_normal(a: t) -> One(Bool) => a.unary(Unary::IsFinite) & !is_tiny(a);
    is_subnormal(a: t) -> One(Bool) => is_tiny(a) & if has_bits(t) { (to_bits(a) << 1).ne(0) } else { a.ne(0.0) };
    is_sign_negative(a: t) -> One(Bool) => is_sign_negative(a);
    is_sign_positive(a: t) -> One(Bool) => !is_sign_negative(a);

    to_bits(a: t) -> One(t.unsigned()), if has_bits(t) => to_bits(a);
    from_bits(bits: t.unsigned()) -> One(t), if has_bits(t) => match t {
        F16 | BF16 => bits.op(t, Op::Unpack(t.format(), bits.value)),
        _ => bits.op(t, Op::Bitcast(bits.value)),
    };
    to_le_bytes(a: t) -> Bytes(t.bits() / 8), if has_bits(t) => bytes(to_bits(a));
    to_be_bytes(a: t) -> Bytes(t.bits() / 8), if has_bits(t) => bytes(to_bits(a)).into_iter().rev().collect::<Vec<_>>();
    from_f32(a: F32) -> One(t) => a.to(t);
    from_f64(a: F64) -> One(t) => a.to(t);
    to_f32(a: t) -> One(F32) => a.to(F32);
    to_f64(a: t) -> One(F64) => a.to(F64);
}

/// A row of the table of float functions, as a method.
pub(super) fn math_method(prim: Prim, name: &str) -> Option<Method> {
    // Rust spells the remainder only as an operator.
    let &function = Math::ALL.iter().find(|function| function.name() == name && **function != Math::Rem)?;
    Some(Method::new(name, vec![prim; function.arity()], Output::One(prim), move |arguments| {
        vec![arguments[0].math(function, &arguments[1..]).value]
    }))
}

pub(super) fn is_nan(a: Num) -> Num {
    a.unary(Unary::IsNan)
}

fn has_bits(prim: Prim) -> bool {
    prim.name().is_some()
}

fn to_bits(a: Num) -> Num {
    match a.prim {
        F16 | BF16 => a.op(Prim::U16, Op::Pack(a.prim.format(), a.value)),
        prim => a.op(prim.unsigned(), Op::Bitcast(a.value)),
    }
}

/// One, with the sign of `a`.
fn sign(a: Num) -> Num {
    a.wide().literal(1.0).math(Math::Copysign, &[a]).seen_as(a.prim)
}

fn is_sign_negative(a: Num) -> Num {
    if a.wide().prim == F32 { a.op(I32, Op::Bitcast(a.value)).lt(0) } else { sign(a).lt(0.0) }
}

/// Zero or subnormal.
fn is_tiny(a: Num) -> Num {
    let least_normal = match a.prim {
        F16 => a.literal(2_f64.powi(-14)),
        BF16 | F32 => a.literal(f64::from(f32::MIN_POSITIVE)),
        F64 => a.literal(f64::MIN_POSITIVE),
        // What a type parameter stands for shows in the literals that it rounds to zero.
        _ => {
            let wide = a.literal(1e-60).eq(0.0).select(a.literal(f64::from(f32::MIN_POSITIVE)), f64::MIN_POSITIVE);
            a.literal(1e-20).narrow().eq(0.0).select(a.literal(2_f64.powi(-14)), wide)
        }
    };
    a.abs().lt(least_normal) & !is_nan(a)
}

/// Keeps a NaN, which `max` and `min` would skip.
fn clamp<'a>(a: Num<'a>, low: Num<'a>, high: Num<'a>) -> Num<'a> {
    if !low.as_float().zip(high.as_float()).is_some_and(|(low, high)| low <= high) {
        (low.le(high) & !is_nan(low) & !is_nan(high)).require("min > max, or either was NaN");
    }
    // Drivers turn these selections into `max` and `min`, hence the test of the bits.
    let raised = a.lt(low).select(low, a);
    is_nan(a).select(a, raised.gt(high).select(high, raised))
}

/// Halving first avoids overflow, and loses only bits that a large operand outweighs.
fn midpoint<'a>(a: Num<'a>, b: Num<'a>) -> Num<'a> {
    let small = a.abs().max(b.abs()).lt(1e30);
    let (before, after) = (small.select(a.literal(1.0), 0.5), small.select(a.literal(0.5), 1.0));
    (a * before + b * before) * after
}

fn euclidean_quotient<'a>(a: Num<'a>, b: Num<'a>) -> Num<'a> {
    let quotient = (a / b).math(Math::Trunc, &[]);
    (a % b).lt(0.0).select(quotient - sign(b), quotient)
}

fn integer_power<'a>(a: Num<'a>, exponent: Num<'a>) -> Num<'a> {
    match exponent.as_integer() {
        Some(0..) => a.power(exponent.to(U32)),
        Some(_) => a.power((-exponent).to(U32)).recip(),
        None => {
            let power = a.power(exponent.abs().to(U32));
            exponent.lt(0).select(power.recip(), power)
        }
    }
}

pub(crate) fn power<'a>(a: Num<'a>, exponent: Num<'a>) -> Num<'a> {
    match exponent.as_float() {
        // These few products keep within the bound of `powf`, and agree with it on special values.
        Some(small @ (-1.0 | 0.0 | 1.0 | 2.0 | 3.0 | 4.0)) => integer_power(a, a.seen_as(I32).literal(small as i128)),
        _ => a.math(Math::Powf, &[exponent]),
    }
}
