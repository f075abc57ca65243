//! `atom` and `red`. The lanes of a warp take their turns in order.

use super::access::{ignore_ordering, little_endian};
use super::{Decoder, Result};
use crate::machine::{Access, Fault, Spaces, Write, lanes};
use crate::ptx::{Class, Space, Type};
use crate::rounding::{Format, Rounding};
use crate::status::Status;

/// Takes the type, the old value and the two operands, and gives the new value.
pub(super) type Update = fn(Type, u64, [u64; 2]) -> u64;

pub(super) fn integer_update(name: &str) -> Option<Update> {
    Some(match name {
        "add" => |_, old, [b, _]| old.wrapping_add(b),
        "min" => |ty, old, [b, _]| if ty.rank(b) < ty.rank(old) { b } else { old },
        "max" => |ty, old, [b, _]| if ty.rank(b) > ty.rank(old) { b } else { old },
        "and" => |_, old, [b, _]| old & b,
        "or" => |_, old, [b, _]| old | b,
        "xor" => |_, old, [b, _]| old ^ b,
        "inc" => |ty, old, [b, _]| if old >= b & ty.mask() { 0 } else { old + 1 },
        "dec" => |ty, old, [b, _]| if old == 0 || old > b & ty.mask() { b } else { old - 1 },
        "exch" => |_, _, [b, _]| b,
        "cas" => |ty, old, [b, c]| if old == b & ty.mask() { c } else { old },
        _ => return None,
    })
}

pub(super) fn decode(d: &mut Decoder) -> Result {
    ignore_ordering(d);
    let (space, ty) = (d.space(), d.ty()?);
    let (name, update) = d.take(|word| Some((word, integer_update(word)?))).ok_or("unknown operation")?;
    if ty.format().is_some() && (name != "add" || d.flag("noftz") != (ty != Type::F32 && ty != Type::F64)) {
        return Err("this float operation is not emulated".into());
    }
    let result = if d.name == "atom" { d.destination()? } else { d.builder.sink };
    let (address, b) = (d.address(space)?, d.source(ty)?);
    let c = if name == "cas" { d.source(ty)? } else { b };
    d.effect(move |warp, spaces, active| {
        let (addresses, len) = (address.in_each_lane(warp), ty.bytes());
        spaces.count(address.space, &addresses, len, Access::Atomic, active);
        for lane in lanes(active) {
            let place = Spaces::resolve(address.space, addresses[lane]);
            if place.0 == Space::Local {
                return Err(Fault::new(lane, Status::IllegalAddress, "an atomic operation on local memory".into()));
            }
            spaces.note_writes(&warp.position, place.0, [(lane, place.1)], len, Write::Done)?;
            let bytes = spaces.aligned(&mut [], place, len, Access::Atomic, lane)?;
            let (old, b, c) = (little_endian(bytes), warp.registers[b][lane], warp.registers[c][lane]);
            let new = match ty.class {
                // In global memory, and only there, an `f32` sum flushes subnormals.
                Class::Float(format @ Format::F32) if place.0 == Space::Global => {
                    format.flush(add(format, format.flush(old), format.flush(b)))
                }
                Class::Float(format) => add(format, old, b),
                Class::Packed(format) => add(format, old, b) | add(format, old >> 16, b >> 16) << 16,
                Class::Predicate | Class::Unsigned | Class::Signed => update(ty, old, [b, c]),
            };
            bytes.copy_from_slice(&new.to_le_bytes()[..len]);
            warp.registers[result][lane] = old;
        }
        Ok(())
    })
}

fn add(format: Format, a: u64, b: u64) -> u64 {
    format.multiply_add(format.value(a), 1.0, format.value(b), Rounding::NearestEven)
}
