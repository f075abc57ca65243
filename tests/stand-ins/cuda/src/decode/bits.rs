//! Logic, shifts and bit fields.

use super::{Decoder, Result};
use crate::ptx::Type;

pub(super) fn logic(d: &mut Decoder) -> Result {
    let ty = d.ty()?;
    match d.name {
        "and" => d.map(ty, |[a, b]| a & b),
        "or" => d.map(ty, |[a, b]| a | b),
        "xor" => d.map(ty, |[a, b]| a ^ b),
        "not" => d.map(ty, |[a]| !a),
        "cnot" => d.map(ty, move |[a]| u64::from(a & ty.mask() == 0)),
        "lop3" => d.map(ty, |[a, b, c, table]| {
            let pick = |value: u64, wanted: u32| if wanted != 0 { value } else { !value };
            let rows = (0..8).filter(|row| table >> row & 1 == 1);
            rows.fold(0, |result, row| result | (pick(a, row & 4) & pick(b, row & 2) & pick(c, row & 1)))
        }),
        "shf" => {
            let (left, clamp) = (d.one_of(&["l", "r"])? == "l", d.one_of(&["clamp", "wrap"])? == "clamp");
            d.map(ty, move |[low, high, count]| {
                let (both, count) = (join(low, high), limit(count, clamp));
                if left { both << count >> 32 } else { both >> count }
            })
        }
        // Oversized shifts move every bit out.
        name => {
            let (result, sources) = ([d.destination()?], [d.source(ty)?, d.source(Type::U32)?]);
            match name {
                "shl" => d.compute(result, sources, |[a, count]| [a.unbounded_shl(count as u32)]),
                _ if ty.is_signed() => d.compute(result, sources, move |[a, count]| {
                    [(ty.extend(a) as i64).unbounded_shr(count as u32) as u64]
                }),
                _ => d.compute(result, sources, move |[a, count]| [(a & ty.mask()).unbounded_shr(count as u32)]),
            }
        }
    }
}

pub(super) fn field(d: &mut Decoder) -> Result {
    let ty = d.ty()?;
    let spare = 64 - ty.bits;
    match d.name {
        "popc" => d.map(ty, move |[a]| u64::from((a & ty.mask()).count_ones())),
        "clz" => d.map(ty, move |[a]| u64::from((a & ty.mask()).leading_zeros() - spare)),
        "brev" => d.map(ty, move |[a]| a.reverse_bits() >> spare),
        "bfind" => {
            let from_top = d.flag("shiftamt");
            d.map(ty, move |[a]| {
                let magnitude = if ty.integer(a) < 0 { !a } else { a } & ty.mask();
                let found = magnitude.checked_ilog2().map(|place| if from_top { ty.bits - 1 - place } else { place });
                u64::from(found.unwrap_or(u32::MAX))
            })
        }
        "bfe" => {
            let (result, a, [start, len]) = (d.destination()?, d.source(ty)?, d.sources(Type::U32)?);
            d.compute([result], [a, start, len], move |[a, start, len]| {
                let (shifted, bits) = ((ty.integer(a) >> (start & 0xff).min(64)) as u64, (len as u32 & 0xff).min(64));
                [if bits == 0 { 0 } else { Type { bits, ..ty }.extend(shifted) }]
            })
        }
        "bfi" => {
            let (result, [a, b], [start, len]) = (d.destination()?, d.sources(ty)?, d.sources(Type::U32)?);
            d.compute([result], [a, b, start, len], |[a, b, start, len]| {
                let start = start as u32 & 0xff;
                let mask = ones(len as u32 & 0xff).unbounded_shl(start);
                [(b & !mask) | (a.unbounded_shl(start) & mask)]
            })
        }
        "bmsk" => {
            let clamp = d.one_of(&["clamp", "wrap"])? == "clamp";
            d.map(ty, move |[start, len]| ones(limit(len, clamp)) << limit(start, clamp))
        }
        "szext" => {
            let clamp = d.one_of(&["clamp", "wrap"])? == "clamp";
            d.map(ty, move |[a, len]| match limit(len, clamp) {
                0 => 0,
                bits => Type { bits, ..ty }.extend(a),
            })
        }
        _ => permute(d, ty),
    }
}

fn permute(d: &mut Decoder, ty: Type) -> Result {
    // Each mode is a choice among four fixed selectors.
    let selectors = d.take(|mode| match mode {
        "f4e" => Some([0x3210, 0x4321, 0x5432, 0x6543]),
        "b4e" => Some([0x5670, 0x6701, 0x7012, 0x0123]),
        "rc8" => Some([0x0000, 0x1111, 0x2222, 0x3333]),
        "ecl" => Some([0x3210, 0x3211, 0x3222, 0x3333]),
        "ecr" => Some([0x0000, 0x1110, 0x2210, 0x3210]),
        "rc16" => Some([0x1010, 0x3232, 0x1010, 0x3232]),
        _ => None,
    });
    d.map(ty, move |[a, b, selector]| {
        let selector = selectors.map_or(selector, |selectors| selectors[selector as usize & 3]);
        (0..4).fold(0, |result, place| {
            let choice = selector >> (4 * place);
            let byte = join(a, b) >> (8 * (choice & 7)) & 0xff;
            result | if choice & 8 == 0 { byte } else { (byte >> 7) * 0xff } << (8 * place)
        })
    })
}

fn join(low: u64, high: u64) -> u64 {
    (low & 0xffff_ffff) | high << 32
}

fn ones(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

fn limit(count: u64, clamp: bool) -> u32 {
    if clamp { (count as u32).min(32) } else { count as u32 % 32 }
}
