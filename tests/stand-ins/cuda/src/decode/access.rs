//! Loads, stores and asynchronous copies.

use super::instruction::Address;
use super::{Decoder, Result, warpgroup};
use crate::POISON;
use crate::machine::{ALL_LANES, Access, Effect, Fault, Op, PendingCopy, Register, Spaces, Warp, Write, lanes};
use crate::ptx::{Space, Type};
use crate::status::Status;

/// Drops the modifiers for ordering and caching. One warp runs at a time, so every access is ordered anyway.
pub(super) fn ignore_ordering(d: &mut Decoder) {
    const ORDERS: &[&str] = &["weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"];
    const SCOPES: &[&str] = &["cta", "gpu", "gl", "sys"];
    const CACHES: &[&str] = &["nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"];
    for words in [ORDERS, SCOPES, CACHES] {
        d.any_of(words);
    }
    while d.take(|word| (word.starts_with("L1") || word.starts_with("L2")).then_some(())).is_some() {}
}

/// Fences, prefetches and sleeps, which change nothing here, but for the fence between proxies.
pub(super) fn hint(d: &mut Decoder) -> Result {
    if d.name == "fence" && d.flag("proxy") {
        return warpgroup::proxy_fence(d);
    }
    ignore_ordering(d);
    d.space();
    if d.name == "nanosleep" {
        d.ty()?;
    }
    if !matches!(d.name, "membar" | "fence") {
        d.operand()?;
    }
    Ok(())
}

pub(super) fn load_or_store(d: &mut Decoder) -> Result {
    ignore_ordering(d);
    let (space, ty) = (d.space(), d.ty()?);
    let count = d.take(|word| ["v2", "v4", "v8"].iter().position(|known| *known == word)).map_or(1, |at| 2 << at);
    let effect = if d.name == "st" {
        let build = [store::<1>, store::<2>, store::<4>, store::<8>][ty.bytes().ilog2() as usize];
        build(d.address(space)?, d.source_vector(count, ty)?)
    } else {
        let build = [load::<1>, load::<2>, load::<4>, load::<8>][ty.bytes().ilog2() as usize];
        build(d.destination_vector(count)?, d.address(space)?, ty)
    };
    d.emit(Op::Effect(effect))
}

#[inline]
pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    let mut all = [0; 8];
    all[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(all)
}

fn load<const SIZE: usize>(results: Vec<Register>, address: Address, ty: Type) -> Effect {
    Box::new(move |warp, spaces, active| {
        let (addresses, len) = (address.in_each_lane(warp), SIZE * results.len());
        spaces.count(address.space, &addresses, len, Access::Load, active);
        if let Some((bytes, offsets)) = spaces.together(address.space, &addresses, len, Access::Load, active) {
            for (index, result) in results.iter().enumerate() {
                let (bytes, row) = (&bytes[index * SIZE..], &mut warp.registers[*result]);
                let value = |lane: usize| ty.extend(little_endian(&bytes[offsets[lane] as usize..][..SIZE]));
                match active {
                    ALL_LANES => (0..32).for_each(|lane| row[lane] = value(lane)),
                    _ => lanes(active).for_each(|lane| row[lane] = value(lane)),
                }
            }
            return Ok(());
        }
        for lane in lanes(active) {
            let bytes = spaces.aligned(&mut warp.local, (address.space, addresses[lane]), len, Access::Load, lane)?;
            for (result, element) in results.iter().zip(bytes.as_chunks::<SIZE>().0) {
                warp.registers[*result][lane] = ty.extend(little_endian(element));
            }
        }
        Ok(())
    })
}

fn store<const SIZE: usize>(address: Address, values: Vec<Register>) -> Effect {
    Box::new(move |warp, spaces, active| {
        let (addresses, len) = (address.in_each_lane(warp), SIZE * values.len());
        spaces.count(address.space, &addresses, len, Access::Store, active);
        let writes = lanes(active).map(|lane| (lane, addresses[lane]));
        spaces.note_writes(&warp.position, address.space, writes, len, Write::Done)?;
        if let Some((bytes, offsets)) = spaces.together(address.space, &addresses, len, Access::Store, active) {
            for (index, value) in values.iter().enumerate() {
                let (bytes, row) = (&mut bytes[index * SIZE..], &warp.registers[*value]);
                for lane in lanes(active) {
                    bytes[offsets[lane] as usize..][..SIZE].copy_from_slice(&row[lane].to_le_bytes()[..SIZE]);
                }
            }
            return Ok(());
        }
        for lane in lanes(active) {
            let bytes = spaces.aligned(&mut warp.local, (address.space, addresses[lane]), len, Access::Store, lane)?;
            for (value, element) in values.iter().zip(bytes.as_chunks_mut::<SIZE>().0) {
                element.copy_from_slice(&warp.registers[*value][lane].to_le_bytes()[..SIZE]);
            }
        }
        Ok(())
    })
}

/// `cp.async`. The destination holds poison from the start of a copy until its thread waits for it.
pub(super) fn copy_async(d: &mut Decoder) -> Result {
    d.one_of(&["async"])?;
    match d.any_of(&["commit_group", "wait_group", "wait_all"]) {
        Some("commit_group") => d.effect(|warp, _, active| {
            warp.copies.iter_mut().for_each(|copy| copy.commits += u64::from(active >> copy.lane & 1));
            Ok(())
        }),
        Some(wait) => {
            let commits = if wait == "wait_all" { 0 } else { d.immediate()?.saturating_add(1) };
            d.effect(move |warp, spaces, active| finish_copies(warp, spaces, active, commits))
        }
        None => start_copy(d),
    }
}

fn start_copy(d: &mut Decoder) -> Result {
    let sizes: &[usize] = if d.one_of(&["ca", "cg"])? == "ca" { &[4, 8, 16] } else { &[16] };
    ignore_ordering(d);
    let spaces = (d.space(), d.space());
    let (to, from, len) = (d.address(Space::Shared)?, d.address(Space::Global)?, d.immediate()? as usize);
    if spaces != (Space::Shared, Space::Global) || !sizes.contains(&len) {
        return Err(format!("this copies {sizes:?} bytes from global to shared memory"));
    }
    let source_len = if d.has_operand() { d.source(Type::U32)? } else { d.builder.constant(len as u64) };
    d.effect(move |warp, spaces, active| {
        let (targets, sources) = (to.in_each_lane(warp), from.in_each_lane(warp));
        let mut reading = 0;
        for lane in lanes(active) {
            let (mut data, read) = ([0; 16], warp.registers[source_len][lane] as u32 as usize);
            if read > len {
                return Err(Fault::new(lane, Status::IllegalInstruction, format!("{read} bytes do not fit in {len}")));
            }
            if read > 0 {
                Spaces::check_alignment(sources[lane], len, lane)?;
                let source = spaces.bytes(&mut [], (Space::Global, sources[lane]), read, Access::Load, lane)?;
                data[..read].copy_from_slice(source);
                reading |= 1 << lane;
            }
            spaces.aligned(&mut [], (Space::Shared, targets[lane]), len, Access::Store, lane)?.fill(POISON);
            spaces.note_writes(&warp.position, Space::Shared, [(lane, targets[lane])], len, Write::Begun)?;
            warp.copies.push(PendingCopy { lane, commits: 0, address: targets[lane], len, data });
        }
        spaces.count(Space::Global, &sources, len, Access::Load, reading);
        spaces.count(Space::Shared, &targets, len, Access::Store, active);
        Ok(())
    })
}

/// Completes the copies that at least this many commits have followed.
fn finish_copies(warp: &mut Warp, spaces: &mut Spaces, active: u32, commits: u64) -> Result<(), Box<Fault>> {
    for copy in warp.copies.extract_if(.., |copy| active >> copy.lane & 1 == 1 && copy.commits >= commits) {
        spaces.note_writes(&warp.position, Space::Shared, [(copy.lane, copy.address)], copy.len, Write::Done)?;
        let target = spaces.bytes(&mut [], (Space::Shared, copy.address), copy.len, Access::Store, copy.lane)?;
        target.copy_from_slice(&copy.data[..copy.len]);
    }
    Ok(())
}
