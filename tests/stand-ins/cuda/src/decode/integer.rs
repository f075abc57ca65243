//! Integer arithmetic.

use super::{Decoder, Result};
use crate::POISON;
use crate::ptx::{Class, Type};

/// The ISA leaves the result of a division by zero to the machine.
const UNSPECIFIED: u64 = u64::from_le_bytes([POISON; 8]);

pub(super) fn decode(d: &mut Decoder) -> Result {
    let ty = d.ty()?;
    if !matches!(ty.class, Class::Signed | Class::Unsigned) {
        return Err("expected an integer type".into());
    }
    let (carry_in, carry_out) = (matches!(d.name, "addc" | "subc" | "madc"), d.flag("cc"));
    if carry_in || carry_out {
        return with_carry(d, ty, carry_in, carry_out);
    }
    let saturate = matches!(d.name, "add" | "sub") && d.flag("sat");
    match d.name {
        "add" if saturate => d.map(ty, move |[a, b]| ty.saturate(ty.integer(a) + ty.integer(b))),
        "sub" if saturate => d.map(ty, move |[a, b]| ty.saturate(ty.integer(a) - ty.integer(b))),
        "add" => d.map(ty, |[a, b]| a.wrapping_add(b)),
        "sub" => d.map(ty, |[a, b]| a.wrapping_sub(b)),
        "neg" => d.map(ty, |[a]| a.wrapping_neg()),
        "abs" => d.map(ty, move |[a]| (ty.extend(a) as i64).unsigned_abs()),
        "min" => d.map(ty, move |[a, b]| if ty.rank(a) < ty.rank(b) { a } else { b }),
        "max" => d.map(ty, move |[a, b]| if ty.rank(a) > ty.rank(b) { a } else { b }),
        "sad" => d.map(ty, move |[a, b, c]| ty.rank(a).abs_diff(ty.rank(b)).wrapping_add(c)),
        "div" => d.map(ty, move |[a, b]| divide(ty, a, b).0),
        "rem" => d.map(ty, move |[a, b]| divide(ty, a, b).1),
        _ => multiply(d, ty),
    }
}

fn divide(ty: Type, a: u64, b: u64) -> (u64, u64) {
    match (ty.extend(a), ty.extend(b)) {
        (_, 0) => (UNSPECIFIED, UNSPECIFIED),
        (a, b) if ty.is_signed() => {
            ((a as i64).wrapping_div(b as i64) as u64, (a as i64).wrapping_rem(b as i64) as u64)
        }
        (a, b) => (a / b, a % b),
    }
}

fn high_half(ty: Type, a: u64, b: u64) -> u64 {
    (ty.integer(a).wrapping_mul(ty.integer(b)) >> ty.bits) as u64
}

/// `mul`, `mad`, `mul24` and `mad24`. A `mul` is a `mad` that adds zero.
fn multiply(d: &mut Decoder, ty: Type) -> Result {
    let part = d.one_of(&["lo", "hi", "wide"])?;
    let (result, [a, b]) = ([d.destination()?], d.sources(ty)?);
    let sources = [a, b, if d.name.starts_with("mad") { d.source(ty)? } else { d.builder.constant(0) }];
    match part {
        _ if d.name.ends_with("24") => {
            let (narrow, shift) = (Type { bits: 24, ..ty }, if part == "hi" { 16 } else { 0 });
            let product = move |a, b| narrow.extend(a).wrapping_mul(narrow.extend(b)) >> shift;
            d.compute(result, sources, move |[a, b, c]| [product(a, b).wrapping_add(c)])
        }
        "lo" => d.compute(result, sources, |[a, b, c]| [a.wrapping_mul(b).wrapping_add(c)]),
        "hi" if d.flag("sat") => {
            d.compute(result, sources, move |[a, b, c]| [ty.saturate(ty.integer(high_half(ty, a, b)) + ty.integer(c))])
        }
        "hi" => d.compute(result, sources, move |[a, b, c]| [high_half(ty, a, b).wrapping_add(c)]),
        _ => d.compute(result, sources, move |[a, b, c]| [ty.extend(a).wrapping_mul(ty.extend(b)).wrapping_add(c)]),
    }
}

fn with_carry(d: &mut Decoder, ty: Type, carry_in: bool, carry_out: bool) -> Result {
    let results = [d.destination()?, if carry_out { d.builder.carry } else { d.builder.sink }];
    let carry = if carry_in { d.builder.carry } else { d.builder.constant(0) };
    let unsigned = move |value: u64| i128::from(value & ty.mask());
    // A borrow makes the sum negative, which sets the same bit as a carry does.
    let split = move |sum: i128| [sum as u64, (sum >> ty.bits) as u64 & 1];
    let add = move |a, b, carry: u64| split(unsigned(a) + unsigned(b) + i128::from(carry & 1));
    let [a, b] = d.sources(ty)?;
    match d.name {
        "add" | "addc" => d.compute(results, [a, b, carry], move |[a, b, carry]| add(a, b, carry)),
        "sub" | "subc" => d.compute(results, [a, b, carry], move |[a, b, borrow]| {
            split(unsigned(a) - unsigned(b) - i128::from(borrow & 1))
        }),
        "mad" | "madc" => {
            let (high, c) = (d.one_of(&["lo", "hi"])? == "hi", d.source(ty)?);
            d.compute(results, [a, b, c, carry], move |[a, b, c, carry]| {
                add(if high { high_half(ty, a, b) } else { a.wrapping_mul(b) }, c, carry)
            })
        }
        _ => Err("this instruction has no carry".into()),
    }
}

pub(super) fn dot_product(d: &mut Decoder) -> Result {
    let (left, right) = (Type { bits: 8, ..d.ty()? }, Type { bits: 8, ..d.ty()? });
    d.map(Type::U32, move |[a, b, c]| {
        let products = (0..4).map(|byte| left.extend(a >> (8 * byte)).wrapping_mul(right.extend(b >> (8 * byte))));
        products.fold(c, u64::wrapping_add)
    })
}

/// Two 16-bit numbers, times the low or the high two bytes of the second operand.
pub(super) fn two_way_dot_product(d: &mut Decoder) -> Result {
    let skipped = if d.any_of(&["lo", "hi"]).ok_or("`.lo` or `.hi` is missing")? == "hi" { 16 } else { 0 };
    let (left, right) = (Type { bits: 16, ..d.ty()? }, Type { bits: 8, ..d.ty()? });
    d.map(Type::U32, move |[a, b, c]| {
        let product = |half: u32| left.extend(a >> (16 * half)).wrapping_mul(right.extend(b >> (skipped + 8 * half)));
        c.wrapping_add(product(0)).wrapping_add(product(1))
    })
}
