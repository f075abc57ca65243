//! The tensor-core instructions `mma.sync` and `ldmatrix`.
//!
//! In all their fragments, each four lanes share a row (or a column of B), and each lane has one word of it.

use super::access::little_endian;
use super::{Decoder, Result};
use crate::machine::{ALL_LANES, Access, Effect, Fault, Members, Op, Register, Row, Spaces};
use crate::ptx::{Space, Type};
use crate::rounding::{Format, Rounding};
use crate::status::Status;

pub(super) fn emit_for_whole_warp(d: &mut Decoder, effect: Effect) -> Result {
    d.one_of(&["sync"])?;
    d.one_of(&["aligned"])?;
    let mask = d.builder.constant(u64::from(ALL_LANES));
    d.emit(Op::Collective(mask, Members::MustBeLive, effect))
}

/// The ISA leaves the order and rounding of the sum open. Here it is taken in `f64` and rounded once.
pub(super) fn multiply(d: &mut Decoder) -> Result {
    let depth = match d.one_of(&["m16n8k16", "m16n8k8", "m16n8k4"])? {
        "m16n8k16" => 16,
        "m16n8k8" => 8,
        _ => 4,
    };
    d.one_of(&["row"])?;
    d.one_of(&["col"])?;
    let (sum_type, input_type, b_type, c_type) = (d.ty()?, d.ty()?, d.ty()?, d.ty()?);
    let (sum, input) = match (sum_type.format(), input_type.format(), depth) {
        _ if input_type != b_type || sum_type != c_type => return Err("these types do not match".into()),
        (Some(sum @ Format::F32), Some(input @ (Format::F16 | Format::BF16)), 8 | 16)
        | (Some(sum @ Format::F16), Some(input @ Format::F16), 8 | 16)
        | (Some(sum @ Format::F32), Some(input @ Format::TF32), 4 | 8) => (sum, input),
        _ => return Err("these types are not emulated in this shape".into()),
    };
    let (b_words, c_words) = (depth * input_type.bytes() / 16, sum_type.bytes());
    let results = d.destination_vector(c_words)?;
    let (a, b) = (d.source_vector(2 * b_words, Type::U32)?, d.source_vector(b_words, Type::U32)?);
    let c = d.source_vector(c_words, sum_type)?;
    let effect: Effect = Box::new(move |warp, _, _| {
        let (a, b) = (gather::<2>(&warp.registers, &a, input), gather::<1>(&warp.registers, &b, input));
        for lane in 0..32 {
            let mut words = [0; 4];
            for element in 0..4 {
                let (word, shift) = if c_words == 4 { (element, 0) } else { (element / 2, element % 2 * 16) };
                let (row, column) = (&a[element / 2][lane / 4], &b[0][lane % 4 * 2 + element % 2]);
                let products: f64 = row.iter().zip(column).take(depth).map(|(a, b)| a * b).sum();
                let total = products + sum.value(warp.registers[c[word]][lane] >> shift);
                words[word] |= sum.round(total, Rounding::NearestEven) << shift;
            }
            results.iter().zip(words).for_each(|(result, word)| warp.registers[*result][lane] = word);
        }
        Ok(())
    });
    emit_for_whole_warp(d, effect)
}

/// Collects a fragment as `BANDS` bands of eight rows. Its registers go through the bands first, then along the rows.
fn gather<const BANDS: usize>(registers: &[Row], fragment: &[Register], format: Format) -> [[[f64; 16]; 8]; BANDS] {
    let mut bands = [[[0.0; 16]; 8]; BANDS];
    for (index, register) in fragment.iter().enumerate() {
        for (lane, &word) in registers[*register].iter().enumerate() {
            let (row, place) = (&mut bands[index % BANDS][lane / 4], index / BANDS * 4 + lane % 4);
            match format {
                Format::TF32 => row[place] = format.value(word >> 13),
                _ => [row[2 * place], row[2 * place + 1]] = [format.value(word), format.value(word >> 16)],
            }
        }
    }
    bands
}

/// Each of the first 8, 16 or 32 lanes gives the address of one row of 16 bytes.
pub(super) fn load(d: &mut Decoder) -> Result {
    d.one_of(&["m8n8"])?;
    d.one_of(&["b16"])?;
    let count = match d.one_of(&["x1", "x2", "x4"])? {
        "x1" => 1,
        "x2" => 2,
        _ => 4,
    };
    let (transposed, space) = (d.flag("trans"), d.space());
    let (results, address) = (d.destination_vector(count)?, d.address(space)?);
    let effect: Effect = Box::new(move |warp, spaces, _| {
        let addresses = address.in_each_lane(warp);
        spaces.count(address.space, &addresses, 16, Access::Load, ALL_LANES >> (32 - 8 * count));
        for (matrix, result) in results.iter().enumerate() {
            let mut rows = [[0; 16]; 8];
            for (lane, row) in (8 * matrix..).zip(&mut rows) {
                let place = Spaces::resolve(address.space, addresses[lane]);
                if place.0 != Space::Shared {
                    return Err(Fault::new(lane, Status::IllegalAddress, "this row is not in shared memory".into()));
                }
                row.copy_from_slice(spaces.aligned(&mut [], place, 16, Access::Load, lane)?);
            }
            let element = |row: usize, column: usize| {
                let (row, column) = if transposed { (column, row) } else { (row, column) };
                little_endian(&rows[row][2 * column..][..2])
            };
            warp.registers[*result] =
                std::array::from_fn(|lane| element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16);
        }
        Ok(())
    });
    emit_for_whole_warp(d, effect)
}
