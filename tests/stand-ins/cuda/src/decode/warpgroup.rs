//! Hopper's `wgmma`, in which four warps multiply 64 × 16 by 16 × N from shared memory, and `fence.proxy.async`.

use std::collections::HashSet;
use std::mem::replace;

use super::matrix::emit_for_whole_warp;
use super::{Decoder, Result};
use crate::machine::{Effect, Fault, Op, PIECE, Register, Spaces, Step, Warp, Warpgroups};
use crate::ptx::{Operand, Type};
use crate::rounding::{Format, Rounding};
use crate::status::Status;

const ROWS: usize = 64;
const DEPTH: usize = 16;

pub(super) fn decode(d: &mut Decoder) -> Result {
    if (d.builder.module.target, d.builder.module.exact_target) != (90, true) {
        return Err("this needs `.target sm_90a`".into());
    }
    d.builder.kernel.has_warpgroups = true;
    let form = d.one_of(&["mma_async", "fence", "commit_group", "wait_group"])?;
    if form == "mma_async" {
        return multiply(d);
    }
    let (line, pending) = (d.builder.line, if form == "wait_group" { d.immediate()? } else { 0 });
    let act: fn(&mut Warpgroups, &Warp, u64) = match form {
        "fence" => |state, warp, _| state.fence_registers(&warp.position),
        "commit_group" => |state, warp, _| state.commit(&warp.position),
        _ => |state, warp, pending| state.wait(&warp.position, pending),
    };
    let effect: Effect = Box::new(move |warp, spaces, _| {
        spaces.warpgroups.issue(&warp.position, (line, [0; 3]))?;
        act(&mut spaces.warpgroups, warp, pending);
        Ok(())
    });
    emit_for_whole_warp(d, effect)
}

pub(super) fn proxy_fence(d: &mut Decoder) -> Result {
    d.one_of(&["async"])?;
    if d.builder.module.target < 90 {
        return Err("this needs `.target sm_90` or later".into());
    }
    if d.any_of(&["shared::cta", "global"]) == Some("global") {
        return Ok(());
    }
    d.builder.kernel.has_warpgroups = true;
    d.effect(|warp, spaces, active| {
        spaces.warpgroups.fence_writes(&warp.position, active);
        Ok(())
    })
}

/// The ISA leaves the order and rounding of the sum open. Here it is taken in `f64` and rounded once.
fn multiply(d: &mut Decoder) -> Result {
    let columns = d.take(|word| word.strip_prefix("m64n")?.strip_suffix("k16")?.parse::<usize>().ok());
    let columns = columns.filter(|columns| (8..=256).contains(columns) && columns.is_multiple_of(8));
    let columns = columns.ok_or("only the shapes m64nNk16 are emulated, where N is a multiple of 8 up to 256")?;
    let format = match [d.ty()?, d.ty()?, d.ty()?] {
        [Type::F32, a, b] if a == b && a.bits == 16 => a.format(),
        _ => None,
    };
    let format = format.ok_or("only .f32.f16.f16 and .f32.bf16.bf16 are emulated")?;
    let sums = d.destination_vector(columns / 2)?;
    d.builder.sums.registers.extend(&sums);
    let a = match d.operand()? {
        Operand::List(_) => return Err("a factor in registers is not emulated".into()),
        descriptor => d.read(descriptor, Type::U64)?,
    };
    let (b, accumulate) = (d.source(Type::U64)?, d.source(Type::PREDICATE)?);
    let sign = either(d, [1, -1])? * either(d, [1, -1])?;
    let transposed = [either(d, [0, 1])? == 1, either(d, [0, 1])? == 1];
    let line = d.builder.line;
    let effect: Effect = Box::new(move |warp, spaces, _| {
        let operands = [uniform(warp, a, u64::MAX)?, uniform(warp, b, u64::MAX)?, uniform(warp, accumulate, 1)?];
        spaces.warpgroups.issue(&warp.position, (line, operands))?;
        let mut pieces = locate(spaces, operands[0], ROWS, transposed[0])?;
        let right_pieces = locate(spaces, operands[1], columns, transposed[1])?;
        // Each warp takes 16 rows, though hardware may read any of the 64 on its behalf.
        let band = &pieces[warp.position.warp as usize % 4 * 2 * DEPTH..][..2 * DEPTH];
        let left = gather(spaces.shared(), band, transposed[0], format);
        let right = gather(spaces.shared(), &right_pieces, transposed[1], format);
        pieces.extend(right_pieces);
        let unfinished = spaces.warpgroups.start(&warp.position, pieces)?;
        spaces.count_product();
        // Each four registers hold 16 rows by 8 columns, as in `mma`.
        for (sums, right) in sums.chunks(4).zip(&right) {
            for (sums, left) in sums.chunks(2).zip(&left) {
                let products = product(left, right);
                for (parity, sum) in sums.iter().enumerate() {
                    for (lane, sum) in warp.registers[*sum].iter_mut().enumerate() {
                        let old = if operands[2] == 1 { Format::F32.value(*sum) } else { 0.0 };
                        let total = old + sign as f64 * products[lane / 4][lane % 4 * 2 + parity];
                        *sum = unfinished | Format::F32.round(total, Rounding::NearestEven);
                    }
                }
            }
        }
        Ok(())
    });
    emit_for_whole_warp(d, effect)
}

fn either(d: &mut Decoder, allowed: [i64; 2]) -> Result<i64> {
    let value = d.immediate()? as i64;
    if allowed.contains(&value) { Ok(value) } else { Err(format!("expected one of {allowed:?}, found {value}")) }
}

fn uniform(warp: &Warp, register: Register, mask: u64) -> Result<u64, Box<Fault>> {
    let row = &warp.registers[register];
    match row.iter().position(|value| (value ^ row[0]) & mask != 0) {
        Some(lane) => Err(Fault::new(lane, Status::LaunchFailed, "the lanes give different operands".into())),
        None => Ok(row[0] & mask),
    }
}

/// The offsets of a factor's pieces, by the ISA's canonical layouts. `extent` is M or N. The factor consists of tiles
/// of 8 × 8, in eight pieces each, and the two tiles along K come one after the other.
fn locate(spaces: &Spaces, descriptor: u64, extent: usize, transposed: bool) -> Result<Vec<usize>, Box<Fault>> {
    const FIELDS: u64 = 0xc000_3fff_3fff_3fff;
    let bad =
        |problem: &str| Fault::new(0, Status::IllegalInstruction, format!("descriptor {descriptor:#x} {problem}"));
    if descriptor & !FIELDS != 0 {
        return Err(bad("has reserved bits, or a base offset, which is not emulated"));
    }
    let [start, leading, stride] = [0, 16, 32].map(|shift| (descriptor >> shift & 0x3fff) as usize * PIECE);
    // The swizzle permutes the pieces within lines of this many.
    let width = [1, 8, 4, 2][(descriptor >> 62) as usize];
    let swizzle = |offset: usize| (offset >> 7 & (width - 1)) * PIECE;
    if swizzle(start) != 0 {
        return Err(bad(&format!("does not start in the first 128 of the {} bytes of its swizzle", width * 128)));
    }
    let mut pieces = Vec::with_capacity(2 * extent);
    for (along, deep) in (0..extent / 8).flat_map(|along| [(along, 0), (along, 1)]) {
        let tile = match (width, transposed) {
            (1, _) => along * stride + deep * leading,
            (_, false) => along * stride + deep * PIECE,
            (_, true) => along / width * leading + along % width * PIECE + deep * stride,
        };
        pieces.extend((0..8).map(|line| start + tile + line * width * PIECE).map(|offset| offset ^ swizzle(offset)));
    }
    spaces.check_factor(start, pieces.iter().fold(start, |last, piece| last.max(*piece)))?;
    Ok(pieces)
}

/// Eight rows of A or eight columns of B, for each step along K.
type Strip = [[f64; 8]; DEPTH];

fn gather(shared: &[u8], pieces: &[usize], transposed: bool, format: Format) -> Vec<Strip> {
    let mut strips = vec![[[0.0; 8]; DEPTH]; pieces.len() / DEPTH];
    for (index, piece) in pieces.iter().enumerate() {
        let (tile, line) = (&mut strips[index / DEPTH][index & 8..][..8], index % 8);
        for (place, bytes) in shared[*piece..][..PIECE].as_chunks().0.iter().enumerate() {
            let (k, along) = if transposed { (line, place) } else { (place, line) };
            tile[k][along] = format.value(u64::from(u16::from_le_bytes(*bytes)));
        }
    }
    strips
}

fn product(left: &Strip, right: &Strip) -> [[f64; 8]; 8] {
    let mut sums = [[0.0; 8]; 8];
    for (left, right) in left.iter().zip(right) {
        for (row, a) in sums.iter_mut().zip(left) {
            row.iter_mut().zip(right).for_each(|(sum, b)| *sum += a * b);
        }
    }
    sums
}

/// Finds the steps that may use a product's sums. A plain `mov` is no use, because `ptxas` removes it.
#[derive(Default)]
pub(super) struct Sums {
    registers: HashSet<Register>,
    /// The result and the source of each plain `mov`.
    pub(super) moves: Vec<[Register; 2]>,
    /// Each other step, with each register that it reads.
    pub(super) uses: Vec<(usize, Register)>,
}

impl Sums {
    /// Makes those steps fail while the product is unfinished.
    pub(super) fn guard(mut self, steps: &mut [Step]) {
        let mut known = 0;
        while replace(&mut known, self.registers.len()) < self.registers.len() {
            for [result, source] in &self.moves {
                if self.registers.contains(source) {
                    self.registers.insert(*result);
                }
            }
        }
        for (step, register) in self.uses.into_iter().filter(|(_, register)| self.registers.contains(register)) {
            let checked = |effect: Effect| -> Effect {
                Box::new(move |warp, spaces, active| {
                    spaces.warpgroups.check_use(&warp.position, &warp.registers[register], active)?;
                    effect(warp, spaces, active)
                })
            };
            steps[step].op = match replace(&mut steps[step].op, Op::Exit) {
                Op::Compute(compute) => Op::Effect(checked(Box::new(move |warp, _, active| {
                    compute(&mut warp.registers, active);
                    Ok(())
                }))),
                Op::Effect(effect) => Op::Effect(checked(effect)),
                Op::Collective(mask, members, effect) => Op::Collective(mask, members, checked(effect)),
                control => control,
            };
        }
    }
}
