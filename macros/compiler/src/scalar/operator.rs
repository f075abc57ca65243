//! Operators and casts.

use std::cell::RefCell;

use super::{Num, Prim};
use crate::ir::{Binary, Builder, Math, Op, Ty, Value};

/// Rust's `a op b`, with the checks of a division. A shift's amount may have any integer type.
pub fn binary(builder: &mut Builder, op: Binary, prim: Prim, a: Value, b: Value) -> Value {
    let builder = RefCell::new(builder);
    let b = if matches!(op, Binary::Shl | Binary::Shr) { Num::plain(&builder, b) } else { Num::new(&builder, prim, b) };
    checked_binary(op, Num::new(&builder, prim, a), b).value
}

pub fn negate(builder: &mut Builder, prim: Prim, a: Value) -> Value {
    (-Num::new(&RefCell::new(builder), prim, a)).value
}

pub fn not(builder: &mut Builder, prim: Prim, a: Value) -> Value {
    (!Num::new(&RefCell::new(builder), prim, a)).value
}

/// Rust's `as`, extended to halves, float type parameters and `bool` to float.
pub fn cast(builder: &mut Builder, a: Value, from: Prim, to: Prim) -> Value {
    convert(Num::new(&RefCell::new(builder), from, a), to).value
}

pub(super) fn checked_binary<'a>(op: Binary, a: Num<'a>, b: Num<'a>) -> Num<'a> {
    match op {
        Binary::Rem if a.prim.is_float() => a.math(Math::Rem, &[b]),
        Binary::Div | Binary::Rem if a.prim.is_integer() => {
            require_divisor(op, b);
            if a.prim.is_signed_integer() && b.as_integer().is_none_or(|divisor| divisor == -1) {
                (!division_overflows(a, b)).require(match op {
                    Binary::Div => "attempt to divide with overflow",
                    _ => "attempt to calculate the remainder with overflow",
                });
            }
            a.raw(op, b)
        }
        Binary::Add | Binary::Sub | Binary::Mul | Binary::Div => a.raw(op, b).narrow(),
        Binary::Shl => a.raw(op, shift_amount(a.prim, b)).narrow(),
        Binary::Shr => a.raw(op, shift_amount(a.prim, b)),
        Binary::Rem | Binary::MulHigh | Binary::Min | Binary::Max | Binary::And | Binary::Or | Binary::Xor => {
            a.raw(op, b)
        }
    }
}

/// Faults on a zero divisor of `op`, which is `Div` or `Rem`.
pub(super) fn require_divisor(op: Binary, divisor: Num) {
    if divisor.as_integer().is_none_or(|divisor| divisor == 0) {
        divisor.ne(0).require(match op {
            Binary::Div => "attempt to divide by zero",
            _ => "attempt to calculate the remainder with a divisor of zero",
        });
    }
}

pub(super) fn division_overflows<'a>(a: Num<'a>, b: Num<'a>) -> Num<'a> {
    if a.prim.is_signed_integer() { a.eq(a.prim.lowest()) & b.eq(-1) } else { a.bool(false) }
}

/// The IR masks an amount to 32 or 64 bits, which is too little for a narrow operand.
fn shift_amount(shifted: Prim, amount: Num) -> Num {
    let mask = i128::from(shifted.bits() - 1);
    match amount.as_integer() {
        Some(amount_bits) => amount.u32((amount_bits & mask) as u32),
        None if shifted.bits() < 32 => amount.to(Prim::U32) & mask,
        None => amount.to(Prim::U32),
    }
}

pub(super) fn convert(a: Num, to: Prim) -> Num {
    let from = a.prim;
    let wide = || a.with(to, |builder| builder.cast(a.value, to.ty()));
    match (from, to) {
        _ if from == to => a,
        (_, Prim::Bool) if from.is_float() => a.ne(0.0),
        (_, Prim::Bool) => a.ne(0),
        (Prim::Bool, _) if to.is_float() => a.select(a.seen_as(to).literal(1.0), 0.0),
        (Prim::Bool, _) => wide(),
        (Prim::F64, Prim::BF16) => {
            // The `half` crate looks only at the upper word.
            const UPPER: u64 = 0xFFFF_FFFF_0000_0000;
            let upper = match a.as_float() {
                Some(number) if number.is_nan() => a,
                Some(number) => a.literal(f64::from_bits(number.to_bits() & UPPER)),
                None => {
                    let bits = a.op(Prim::U64, Op::Bitcast(a.value)) & i128::from(UPPER);
                    super::float::is_nan(a).select(a, a.op(Prim::F64, Op::Bitcast(bits.value)))
                }
            };
            upper.to(Prim::F32).to(to)
        }
        _ if to.is_float() => match a.as_float() {
            // So that `T::from_f64(0.5)` runs on a device without `f64`.
            Some(number) if !matches!(from.ty(), Ty::Param(_)) => a.seen_as(to).literal(number).narrow(),
            _ => wide().narrow(),
        },
        _ if from.is_float() => match to {
            Prim::U8 | Prim::U16 => wide().min(to.highest()),
            Prim::I8 | Prim::I16 => wide().min(to.highest()).max(to.lowest()),
            _ => wide(),
        },
        _ => match a.as_integer() {
            Some(number) => a.seen_as(to).literal(number),
            None if to.lowest() <= from.lowest() && from.highest() <= to.highest() => wide(),
            None => wide().narrow(),
        },
    }
}
