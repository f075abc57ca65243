//! Comparisons and selection.

use super::float::{Adjustments, read_f32};
use super::{Decoder, Result};
use crate::machine::Register;
use crate::ptx::{Class, Type};
use crate::rounding::{Format, Rounding};

// A relation is the set of outcomes for which it holds.
const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const UNORDERED: u64 = 8;

fn relation(name: &str) -> Option<u64> {
    Some(match name {
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        "lt" | "lo" => LESS,
        "le" | "ls" => LESS | EQUAL,
        "gt" | "hi" => GREATER,
        "ge" | "hs" => GREATER | EQUAL,
        "num" => LESS | EQUAL | GREATER,
        "nan" => UNORDERED,
        "equ" | "neu" | "ltu" | "leu" | "gtu" | "geu" => relation(&name[..2])? | UNORDERED,
        _ => return None,
    })
}

#[inline]
fn holds<T: PartialOrd>(relation: u64, a: T, b: T) -> u64 {
    let ordered = (u64::from(a < b) * LESS) | (u64::from(a == b) * EQUAL) | (u64::from(a > b) * GREATER);
    u64::from(relation & if ordered == 0 { UNORDERED } else { ordered } != 0)
}

/// `setp` and `set`.
pub(super) fn set(d: &mut Decoder) -> Result {
    let relation = d.take(relation).ok_or("a comparison is missing or unknown")?;
    let result_type = if d.name == "set" { d.ty()? } else { Type::PREDICATE };
    let (ty, logic, results) = (d.ty()?, d.any_of(&["and", "or", "xor"]), d.destination_pair()?);
    let packed = matches!(ty.class, Class::Packed(_));
    if d.name == "setp" && logic.is_none() && results[1] == d.builder.sink {
        return compare(d, ty, relation, results[0]);
    }
    let outcome = d.builder.register();
    compare(d, ty, relation, outcome)?;
    let other = if logic.is_some() { d.source(Type::PREDICATE)? } else { d.builder.constant(0) };
    let combine: fn(u64, u64) -> u64 = match logic {
        Some("and") => |a, b| a & b & 1,
        Some("xor") => |a, b| (a ^ b) & 1,
        _ => |a, b| (a | b) & 1,
    };
    let truth = result_type.format().map_or(u64::MAX, |format| format.round(1.0, Rounding::Zero));
    d.compute(results, [outcome, other], move |[outcome, other]| {
        let (first, second) = (combine(outcome, other), combine(if packed { outcome >> 1 } else { !outcome }, other));
        match result_type {
            Type::PREDICATE => [first, second],
            _ if packed => [((first * truth) & 0xffff) | (second * truth) << 16, 0],
            _ => [first * truth, 0],
        }
    })
}

/// Compares the next two operands. The upper halves of a packed type set bit 1.
fn compare(d: &mut Decoder, ty: Type, relation: u64, result: Register) -> Result {
    let sources = d.sources(ty)?;
    let Some(format) = ty.format() else {
        return d.compute([result], sources, move |[a, b]| [holds(relation, ty.rank(a), ty.rank(b))]);
    };
    let adjustments = Adjustments::take(d);
    if ty == Type::F32 && adjustments == Adjustments::default() {
        return d.compute([result], sources, move |[a, b]| [holds(relation, read_f32(a), read_f32(b))]);
    }
    let one = move |a, b| holds(relation, adjustments.input(format, a), adjustments.input(format, b));
    d.compute([result], sources, move |[a, b]| {
        [if ty.class == Class::Packed(format) { one(a, b) | one(a >> 16, b >> 16) << 1 } else { one(a, b) }]
    })
}

/// `selp` and `slct`.
pub(super) fn select(d: &mut Decoder) -> Result {
    let ty = d.ty()?;
    let (result, [a, b]) = (d.destination()?, d.sources(ty)?);
    if d.name == "selp" {
        let predicate = d.source(Type::PREDICATE)?;
        return d.compute([result], [a, b, predicate], |[a, b, p]| [if p & 1 == 1 { a } else { b }]);
    }
    let (selector_type, adjustments) = (d.ty()?, Adjustments::take(d));
    let selector = d.source(selector_type)?;
    d.compute([result], [a, b, selector], move |[a, b, c]| {
        let first = if selector_type == Type::F32 { adjustments.input(Format::F32, c) >= 0.0 } else { c as i32 >= 0 };
        [if first { a } else { b }]
    })
}

/// `testp`, for which zero is normal.
pub(super) fn classify(d: &mut Decoder) -> Result {
    let ty = d.ty()?;
    let format = ty.format().ok_or("expected a float type")?;
    let test: fn(f64, bool) -> bool = d
        .take(|word| -> Option<fn(f64, bool) -> bool> {
            Some(match word {
                "finite" => |value, _| value.is_finite(),
                "infinite" => |value, _| value.is_infinite(),
                "number" => |value, _| !value.is_nan(),
                "notanumber" => |value, _| value.is_nan(),
                "normal" => |value, subnormal| value.is_finite() && !subnormal,
                "subnormal" => |_, subnormal| subnormal,
                _ => return None,
            })
        })
        .ok_or("a class is missing or unknown")?;
    d.map(ty, move |[a]| u64::from(test(format.value(a), format.flush(a & ty.mask()) != a & ty.mask())))
}
