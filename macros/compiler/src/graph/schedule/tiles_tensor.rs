//! A matrix product of halves on NVIDIA's tensor cores, with sums in `f32`.
//!
//! A group owns a 128 × 128 tile, and each of its eight subgroups 64 × 32 of that. Blocks of depth 32 go
//! round three stages of shared memory, so two are on their way while one is multiplied. A block keeps
//! its factor's own layout, and is transposed, if need be, as its fragments are loaded.

use super::emitter::Emitter;
use super::fetch::{Fetcher, SLICE};
use super::halves::{has_vectors, native, source, trade};
use super::loops::{Point, split_axes};
use super::teams::GPU_GROUP;
use super::tiles::{RESIDENT_TILES, Tile};
use super::{HALF_VECTOR, Variant, Walk, takes_vectors};
use crate::graph::plan::Sides;
use crate::graph::tensor::{Dim, Node};
use crate::ir::{Binary, Format, GroupSize, Memory, MemoryInfo, Native, Size, Space};
use crate::ir::{Ty, Value, Variable};
use crate::scalar::Prim;

const SIDE: u32 = 128;
const DEPTH: u32 = 32;
/// Three take all of the 48 KiB that a kernel may declare.
const STAGES: u32 = 3;
const LANES: u32 = 32;
/// The rows and the columns of a subgroup.
const SUBTILE: [u32; 2] = [64, 32];
/// The side of a fragment, and of the four that are loaded together.
const FRAGMENT: u32 = 8;
const SQUARE: u32 = 2 * FRAGMENT;

/// The stages of one factor in shared memory.
struct Block {
    side: usize,
    memory: Memory,
    along_depth: bool,
    /// The axis that its tensor runs along, if the factor is nothing but a tensor of halves.
    plain: Option<Vec<Dim>>,
}

pub(super) fn emit(mut emitter: Emitter, product: Node, sides: &Sides, half: Prim, walk: Walk) -> Variant {
    let (e, format) = (&mut emitter, half.format());
    let len = e.b.u32(SIDE);
    let tile = Tile::new(e, product, sides, [len, len]);
    let blocks = [0, 1].map(|side| Block::new(e, &tile, side, half));
    let (thread, zero) = (e.lane(), e.b.constant(format.ty(), 0));
    let across = SIDE / SUBTILE[1];
    let corner = [e.with(Binary::Div, thread, LANES * across), e.digit(thread, LANES, across)];
    let corner = [0, 1].map(|side| e.with(Binary::Mul, corner[side], SUBTILE[side]));
    let sums: Vec<Variable> = (0..SUBTILE[0] * SUBTILE[1] / LANES).map(|_| e.b.declare("sum", zero)).collect();

    let (filled, turns, ahead) = (tile.turns(e, DEPTH, 0), tile.turns(e, DEPTH, STAGES - 1), e.b.u32(STAGES - 1));
    e.up_to(turns, 1, |e, turn| {
        native(e, Native::Wait(STAGES - 2), &[], &[]);
        // The oldest block has now arrived for all threads, and none still reads the one before it.
        e.b.barrier();
        let (fills, start, stage) =
            (e.below(turn, filled), e.with(Binary::Mul, turn, DEPTH), e.with(Binary::Rem, turn, STAGES));
        e.when(fills, |e| blocks.iter().for_each(|block| block.fill(e, &tile, stage, start)));
        native(e, Native::Commit, &[], &[]);
        let (is_early, next) = (e.below(turn, ahead), e.with(Binary::Add, turn, 1));
        let oldest = e.with(Binary::Rem, next, STAGES);
        e.if_else(is_early, |_| {}, |e| multiply(e, &blocks, format, oldest, corner, &sums));
    });
    e.b.fit_groups(RESIDENT_TILES);
    epilogue(e, &tile, corner, &sums);
    let variant = tile.finish(emitter, GroupSize::Fixed([GPU_GROUP, 1, 1].map(Size::Literal)), walk);
    Variant { narrow: if let Prim::Param(param) = half { vec![(param, 2)] } else { Vec::new() }, ..variant }
}

impl Block {
    fn new(e: &mut Emitter, tile: &Tile, side: usize, half: Prim) -> Block {
        let (factor, axis, name) = (&tile.sides.factors[side], tile.lane_axis(side), ["left", "right"][side].into());
        let space = Space::Shared { len: Size::Literal(STAGES * SIDE * DEPTH) };
        let memory = e.b.memory(MemoryInfo { name, space, format: Some(half.format()), atomic: false });
        let is_plain = source(e, factor.node)
            .is_some_and(|(slot, axes)| e.plan.slots[slot].element == half && axes.last() == axis.last());
        Block { side, memory, along_depth: factor.along_depth, plain: is_plain.then_some(axis) }
    }

    /// The length of the lines that lie one after another in memory.
    fn line(&self) -> u32 {
        if self.along_depth { DEPTH } else { SIDE }
    }

    /// The vectors of each line are permuted, so that the same one of eight lines covers all the banks.
    fn index(&self, e: &mut Emitter, stage: Value, [place, depth]: [Value; 2]) -> Value {
        let (line, within, twist) = match self.along_depth {
            true => (place, depth, e.digit(place, 2, DEPTH / HALF_VECTOR)),
            false => (depth, place, e.digit(depth, 1, FRAGMENT)),
        };
        let twist = e.with(Binary::Mul, twist, HALF_VECTOR);
        let within = e.b.binary(Binary::Xor, within, twist);
        let index = e.scale_add(line, self.line(), within);
        e.scale_add(stage, SIDE * DEPTH, index)
    }

    /// Fills a stage with the block that starts this far into the tile's depth.
    fn fill(&self, e: &mut Emitter, tile: &Tile, stage: Value, start: Value) {
        let can_copy = match &self.plain {
            Some(axis) => has_vectors(e, axis),
            None => e.b.bool(false),
        };
        e.if_else(can_copy, |e| self.copy(e, tile, stage, start), |e| self.compute(e, tile, stage, start));
    }

    fn copy(&self, e: &mut Emitter, tile: &Tile, stage: Value, start: Value) {
        let (slot, dims) = source(e, tile.sides.factors[self.side].node).expect("a plain factor is a tensor");
        let (thread, run, axes) = (e.lane(), self.line() / HALF_VECTOR, tile.axes(self.side));
        let (first, within) = (e.with(Binary::Div, thread, run), e.digit(thread, 1, run));
        let (within, len) = (e.with(Binary::Mul, within, HALF_VECTOR), e.b.sub(tile.depth.1, tile.depth.0));
        for number in 0..SIDE * DEPTH / HALF_VECTOR / GPU_GROUP {
            let line = e.with(Binary::Add, first, number * GPU_GROUP / run);
            let [place, depth] = if self.along_depth { [line, within] } else { [within, line] };
            let offset = e.b.add(start, depth);
            let (is_inside, is_shallow) = (e.below(place, tile.extent[self.side]), e.below(offset, len));
            let flat = [e.b.add(tile.origin[self.side], place), e.b.add(tile.depth.0, offset)];
            let point = tile.batch.and(&e.point(&axes[0], flat[0])).and(&e.point(&axes[1], flat[1]));
            let point: Point =
                e.plan.slots[slot].axes.iter().zip(&dims).map(|(&own, &dim)| (own, point.at(dim))).collect();
            let (exists, from, zero) =
                (e.b.binary(Binary::And, is_inside, is_shallow), e.offset(slot, &point), e.b.u32(0));
            let (to, from) = (self.index(e, stage, [place, depth]), e.b.select(exists, from, zero));
            native(e, Native::Copy { to: self.memory, from: e.buffer(slot) }, &[to, from, exists], &[]);
        }
    }

    fn compute(&self, e: &mut Emitter, tile: &Tile, stage: Value, start: Value) {
        let (fetcher, depth) = (Fetcher::new(e, tile, self.side, [SIDE, 1], |_, place| place), e.b.u32(DEPTH));
        e.up_to(depth, SLICE, |e, slice| {
            let (start, depth) = (e.b.add(start, slice), e.b.add(slice, fetcher.depth));
            for (access, values) in fetcher.accesses.iter().zip(fetcher.fetch(e, tile, start)) {
                let index = self.index(e, stage, [access.place, depth]);
                let access = e.b.at(self.memory, index);
                let value = e.b.cast(values[0], access.format.ty());
                e.b.store(access, value);
            }
        });
    }

    /// The fragments of the square at this place and depth, going first along the side.
    fn square(&self, e: &mut Emitter, stage: Value, corner: [Value; 2]) -> Vec<Value> {
        let lane = e.lane();
        let mut at = [0, 1].map(|way| {
            let second = e.digit(lane, FRAGMENT << way, 2);
            e.scale_add(second, FRAGMENT, corner[way])
        });
        let (slow, line) = (usize::from(!self.along_depth), e.digit(lane, 1, FRAGMENT));
        at[slow] = e.b.add(at[slow], line);
        let index = self.index(e, stage, at);
        native(e, Native::LoadFragments { memory: self.memory, transposed: !self.along_depth }, &[index], &[Ty::U32; 4])
    }
}

/// A lane's sums are eight rows of eight: two columns from each of the four fragments across.
fn multiply(e: &mut Emitter, blocks: &[Block; 2], format: Format, stage: Value, corner: [Value; 2], sums: &[Variable]) {
    e.unrolled(DEPTH / SQUARE, |e, step| {
        let depth = e.with(Binary::Mul, step, SQUARE);
        let [left, right] = [0, 1].map(|side| {
            let squares = (0..SUBTILE[side] / SQUARE).map(|number| {
                let place = e.with(Binary::Add, corner[side], number * SQUARE);
                blocks[side].square(e, stage, [place, depth])
            });
            squares.collect::<Vec<_>>()
        });
        for (left, rows) in left.iter().zip(sums.chunks(sums.len() / left.len())) {
            let (upper, lower) = rows.split_at(rows.len() / 2);
            let right = right.iter().flat_map(|square| [[square[0], square[2]], [square[1], square[3]]]);
            for ((right, upper), lower) in right.zip(upper.chunks(2)).zip(lower.chunks(2)) {
                let sums = [upper, lower].concat();
                let earlier: Vec<Value> = sums.iter().map(|&sum| e.b.get(sum)).collect();
                let next =
                    native(e, Native::Multiply(format), &[left, &right[..], &earlier].concat(), &[format.ty(); 4]);
                sums.into_iter().zip(next).for_each(|(sum, next)| e.b.set(sum, next));
            }
        }
    });
}

fn epilogue(e: &mut Emitter, tile: &Tile, corner: [Value; 2], sums: &[Variable]) {
    let (lane, axis) = (e.lane(), split_axes(&tile.output_axes()[1]).1.to_vec());
    let (line, member) = (e.digit(lane, 4, FRAGMENT), e.digit(lane, 1, 4));
    let first_row = e.b.add(corner[0], line);
    let has_vectors =
        if takes_vectors(&tile.sides.epilogue, axis.last()) { has_vectors(e, &axis) } else { e.b.bool(false) };
    let read = |e: &mut Emitter, sums: &[Variable]| -> Vec<Value> {
        let values: Vec<Value> = sums.iter().map(|&sum| e.b.get(sum)).collect();
        values.into_iter().map(|value| e.b.cast(value, tile.ty)).collect()
    };
    e.each_run(sums, FRAGMENT, |e, number, sums| {
        // Both a run of sums and the step from row to row are eight long.
        let row = e.b.add(first_row, number);
        let as_vector = |e: &mut Emitter| {
            let (own, column) = (read(e, sums), e.scale_add(member, FRAGMENT, corner[1]));
            let neighbours = trade(e, own, member);
            tile.finish_run(e, &neighbours, [row, column]);
        };
        e.if_else(has_vectors, as_vector, |e| {
            let first_column = e.scale_add(member, 2, corner[1]);
            e.each_run(sums, 1, |e, number, sum| {
                let (fragment, second) = (e.with(Binary::Div, number, 2), e.digit(number, 1, 2));
                let within = e.b.add(first_column, second);
                let (sum, column) = (read(e, sum), e.scale_add(fragment, FRAGMENT, within));
                tile.finish_run(e, &sum, [row, column]);
            });
        });
    });
}
