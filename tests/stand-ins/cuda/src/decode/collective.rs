//! Instructions in which the lanes of a warp, or the threads of a group, act together.

use super::atomic::integer_update;
use super::{Decoder, Result};
use crate::POISON;
use crate::machine::{Members, Op, Reduction, Register, Row, lanes};
use crate::ptx::Type;

/// Emits a collective whose last operand is its mask. `function` takes the registers, a lane and the lanes of that
/// lane's mask, and gives its two results.
fn across_lanes(
    d: &mut Decoder,
    results: [Register; 2],
    members: Members,
    function: impl Fn(&[Row], usize, u32) -> [u64; 2] + Send + Sync + 'static,
) -> Result {
    d.one_of(&["sync"])?;
    let mask = d.source(Type::U32)?;
    d.emit(Op::Collective(
        mask,
        members,
        Box::new(move |warp, _, active| {
            // A result may replace a source, so every lane reads before any writes.
            let mut values = [[0; 2]; 32];
            for lane in lanes(active) {
                values[lane] = function(&warp.registers, lane, warp.registers[mask][lane] as u32 & active);
            }
            for lane in lanes(active) {
                [warp.registers[results[0]][lane], warp.registers[results[1]][lane]] = values[lane];
            }
            Ok(())
        }),
    ))
}

fn lanes_where(members: u32, test: impl Fn(usize) -> bool) -> u32 {
    lanes(members).fold(0, |mask, lane| mask | u32::from(test(lane)) << lane)
}

pub(super) fn shuffle(d: &mut Decoder) -> Result {
    let mode = d.one_of(&["up", "down", "bfly", "idx"])?;
    let choose: fn(i32, i32, i32) -> i32 = match mode {
        "up" => |lane, b, _| lane - b,
        "down" => |lane, b, _| lane + b,
        "bfly" => |lane, b, _| lane ^ b,
        _ => |lane, b, segment| (lane & segment) | (b & !segment),
    };
    let (upwards, ty) = (mode == "up", d.ty()?);
    let (results, [a, b, c]) = (d.destination_pair()?, d.sources(ty)?);
    across_lanes(d, results, Members::MustBeLive, move |registers, lane, members| {
        let (b, c) = (registers[b][lane] as i32, registers[c][lane] as i32);
        let segment = c >> 8 & 31;
        let (chosen, bound) = (choose(lane as i32, b & 31, segment), (lane as i32 & segment) | (c & 31 & !segment));
        let in_range = if upwards { chosen >= bound } else { chosen <= bound };
        let source = if in_range { chosen as usize } else { lane };
        let value = if members >> source & 1 == 1 { registers[a][source] } else { u64::from_le_bytes([POISON; 8]) };
        [value, u64::from(in_range)]
    })
}

pub(super) fn vote(d: &mut Decoder) -> Result {
    let decide: fn(u32, u32) -> u32 = match d.one_of(&["all", "any", "uni", "ballot"])? {
        "all" => |ayes, members| u32::from(ayes == members),
        "any" => |ayes, _| u32::from(ayes != 0),
        "uni" => |ayes, members| u32::from(ayes == 0 || ayes == members),
        _ => |ayes, _| ayes,
    };
    d.ty()?;
    let (results, predicate) = (d.destination_pair()?, d.source(Type::PREDICATE)?);
    across_lanes(d, results, Members::MayHaveExited, move |registers, _, members| {
        [u64::from(decide(lanes_where(members, |other| registers[predicate][other] & 1 == 1), members)), 0]
    })
}

pub(super) fn reduce(d: &mut Decoder) -> Result {
    let update = integer_update(d.one_of(&["add", "min", "max", "and", "or", "xor"])?).ok_or("unknown operation")?;
    let ty = d.take(|word| Type::named(word).filter(|ty| ty.format().is_none())).ok_or("expected an integer type")?;
    let (results, a) = (d.destination_pair()?, d.source(ty)?);
    across_lanes(d, results, Members::MayHaveExited, move |registers, _, members| {
        let values = lanes(members).map(|other| registers[a][other]);
        [values.reduce(|total, value| update(ty, total, [value, 0])).unwrap_or_default(), 0]
    })
}

pub(super) fn matching(d: &mut Decoder) -> Result {
    let (any, ty) = (d.one_of(&["any", "all"])? == "any", d.ty()?);
    let (results, a) = (d.destination_pair()?, d.source(ty)?);
    across_lanes(d, results, Members::MayHaveExited, move |registers, lane, members| {
        let same = lanes_where(members, |other| (registers[a][other] ^ registers[a][lane]) & ty.mask() == 0);
        if any || same == members { [u64::from(same), 1] } else { [0, 0] }
    })
}

pub(super) fn active_mask(d: &mut Decoder) -> Result {
    d.ty()?;
    let result = d.destination()?;
    d.emit(Op::Compute(Box::new(move |registers, active| {
        lanes(active).for_each(|lane| registers[result][lane] = u64::from(active));
    })))
}

pub(super) fn barrier(d: &mut Decoder) -> Result {
    if d.flag("warp") {
        return across_lanes(d, [d.builder.sink; 2], Members::MayHaveExited, |_, _, _| [0; 2]);
    }
    d.flag("cta");
    d.flag("aligned");
    // The barrier's number does not matter, because the whole group must wait at the same instruction.
    if d.one_of(&["sync", "red"])? == "sync" {
        d.source(Type::U32)?;
        if d.has_operand() {
            return Err("barriers for a part of the group are not emulated".into());
        }
        return d.emit(Op::Barrier(None));
    }
    let combine: fn(u32, u32) -> u64 = match d.one_of(&["popc", "and", "or"])? {
        "popc" => |ayes, _| u64::from(ayes),
        "and" => |ayes, threads| u64::from(ayes == threads),
        _ => |ayes, _| u64::from(ayes != 0),
    };
    d.ty()?;
    let (result, _, predicate) = (d.destination()?, d.source(Type::U32)?, d.source(Type::PREDICATE)?);
    d.emit(Op::Barrier(Some(Reduction { result, predicate, combine })))
}
