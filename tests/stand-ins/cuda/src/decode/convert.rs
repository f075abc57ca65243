//! Moves and conversions.

use super::float::Adjustments;
use super::{Decoder, Result};
use crate::machine::{Spaces, window};
use crate::ptx::{Class, Space, Type};
use crate::rounding::{Format, Rounding};

/// `mov`, which also packs and unpacks vectors.
pub(super) fn copy(d: &mut Decoder) -> Result {
    let (ty, results, sources) = (d.ty()?, d.elements()?, d.elements()?);
    let part = Type { bits: (ty.bits / sources.len().max(1) as u32).max(1), ..ty };
    let results = results.iter().map(|result| d.written(result)).collect::<Result<Vec<_>>>()?;
    let sources = sources.iter().map(|source| d.read(source, part)).collect::<Result<Vec<_>>>()?;
    let (half, quarter) = (ty.bits / 2, ty.bits / 4);
    match (&results[..], &sources[..]) {
        (&[result], &[a]) => {
            d.reads.clear();
            d.builder.sums.moves.push([result, a]);
            d.compute([result], [a], |values| values)
        }
        (&[result], &[a, b]) => d.compute([result], [a, b], move |[a, b]| [(a & part.mask()) | b << half]),
        (&[result], &[a, b, c, e]) => d.compute([result], [a, b, c, e], move |parts| {
            [parts.iter().rev().fold(0, |whole, value| whole << quarter | (value & part.mask()))]
        }),
        (&[a, b], &[whole]) => d.compute([a, b], [whole], move |[whole]| [whole, whole >> half]),
        (&[a, b, c, e], &[whole]) => {
            d.compute([a, b, c, e], [whole], move |[whole]| [0, 1, 2, 3].map(|place| whole >> (place * quarter)))
        }
        _ => Err("these vectors do not match".into()),
    }
}

/// `cvt`. An integer result is extended, because its register may be wider than its type.
pub(super) fn convert(d: &mut Decoder) -> Result {
    let (to, from) = (d.ty()?, d.ty()?);
    match (to.format(), from.format()) {
        (None, None) if d.flag("sat") => d.map(from, move |[a]| to.saturate(from.integer(a))),
        (None, None) => d.map(from, move |[a]| to.extend(from.extend(a))),
        (Some(format), None) => {
            let (rounding, adjustments) = (d.rounding("").ok_or("a rounding is missing")?, Adjustments::take(d));
            d.map(from, move |[a]| adjustments.result(format, format.round_integer(from.integer(a), rounding)))
        }
        (None, Some(format)) => {
            let rounding = d.rounding("i").ok_or("an integer rounding is missing")?;
            let adjustments = Adjustments::take(d).flushing_only_f32(format);
            // Unlike in Rust, a NaN does not always become zero.
            let nan = if format == Format::F64 || to.bits == 64 { to.extend(1 << (to.bits - 1)) } else { 0 };
            d.map(from, move |[a]| match adjustments.input(format, a) {
                value if value.is_nan() => nan,
                value => to.saturate(rounding.to_integer(value) as i128),
            })
        }
        (Some(target), Some(source)) => between_floats(d, (to, target), (from, source)),
    }
}

fn between_floats(d: &mut Decoder, (to, target): (Type, Format), (from, source): (Type, Format)) -> Result {
    let (integral, rounding) = (d.rounding("i"), d.rounding(""));
    if rounding.is_none() && to.bits < from.bits {
        return Err("a rounding is missing".into());
    }
    let rounding = rounding.unwrap_or(Rounding::NearestEven);
    let (adjustments, finite) = (Adjustments::take(d), d.flag("satfinite"));
    let (before, after) = (adjustments.flushing_only_f32(source), adjustments.flushing_only_f32(target));
    let one = move |bits| {
        let value = before.input(source, bits);
        let bits = target.round(integral.map_or(value, |integral| integral.to_integer(value)), rounding);
        after.result(target, bits - u64::from(finite && bits & !target.sign() == target.infinity()))
    };
    match to.class {
        Class::Packed(_) => d.map(from, move |[high, low]| one(high) << 16 | one(low)),
        _ => {
            let padding = if target == Format::TF32 { 13 } else { 0 };
            d.map(from, move |[a]| one(a) << padding)
        }
    }
}

/// `cvta` and `isspacep`.
pub(super) fn address(d: &mut Decoder) -> Result {
    let space = d.take(Space::named).ok_or("a state space is missing or unknown")?;
    if d.name == "isspacep" {
        return d.map(Type::U32, move |[a]| u64::from(Spaces::resolve(Space::Generic, a).0 == space));
    }
    let ty = d.ty()?;
    let step = if d.flag("to") { window(space).wrapping_neg() } else { window(space) };
    d.map(ty, move |[a]| a.wrapping_add(step))
}
