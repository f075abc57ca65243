//! A blocked matrix product for the CPU.
//!
//! A group owns one tile of the result. It computes blocks of both factors into scratch memory, which
//! fuses their producers and hides their layouts, and multiplies those with six rows of two vectors in
//! registers. The epilogue runs while the tile is still in the cache.

use super::emitter::Emitter;
use super::loops::split_axes;
use super::tiles::Tile;
use super::{Variant, Walk};
use crate::graph::plan::Sides;
use crate::graph::tensor::Node;
use crate::intrinsics::Math;
use crate::ir::{Binary, GroupSize, Memory, Ty, Value};

const MAX_ROWS: u32 = 240;
const MAX_COLUMNS: u32 = 256;
const DEPTH: u32 = 256;
/// The rows of the left factor that are in scratch memory at once.
const SLAB: u32 = 48;
const MICRO_ROWS: u32 = 6;
const MICRO_VECTORS: u32 = 2;
/// One cache line more than a power of two, so that the rows of a block fall in different cache sets.
const PADDING: u32 = 16;

/// A block in scratch memory, with the distances between its elements along its side and its depth.
#[derive(Clone, Copy)]
struct Block {
    memory: Memory,
    strides: [u32; 2],
}

impl Block {
    fn index(self, emitter: &mut Emitter, [side, depth]: [Value; 2]) -> Value {
        let (side, depth) =
            (emitter.with(Binary::Mul, side, self.strides[0]), emitter.with(Binary::Mul, depth, self.strides[1]));
        emitter.b.add(side, depth)
    }

    /// Zeroes these positions along the side, for `depth` positions along the depth.
    fn clear(self, emitter: &mut Emitter, ty: Ty, (start, end): (Value, Value), depth: Value) {
        let (zero, origin, one, has_any) =
            (emitter.b.constant(ty, 0), emitter.b.u32(0), emitter.b.u32(1), emitter.below(start, end));
        let store = |emitter: &mut Emitter, at| {
            let index = self.index(emitter, at);
            emitter.store(self.memory, index, zero);
        };
        emitter.when(has_any, |emitter| match self.strides[0] {
            1 => emitter
                .up_to(depth, 1, |emitter, k| emitter.each_lane(start, end, |emitter, at| store(emitter, [at, k]))),
            _ => emitter.each(start, end, one, |emitter, at| {
                emitter.each_lane(origin, depth, |emitter, k| store(emitter, [at, k]))
            }),
        });
    }
}

pub(super) fn emit(mut emitter: Emitter, product: Node, sides: &Sides, walk: Walk) -> Variant {
    let e = &mut emitter;
    let tile = Tile::new(e, product, sides, [e.tuning.batch, e.tuning.width]);
    let (ty, [rows, columns], line) = (tile.ty, tile.extent, MAX_COLUMNS + PADDING);
    let strides = if sides.factors[0].along_depth { [DEPTH + PADDING, 1] } else { [1, SLAB] };
    let left = Block { memory: e.shared("left", ty, SLAB * (DEPTH + PADDING)), strides };
    let right = Block { memory: e.shared("right", ty, DEPTH * line), strides: [1, line] };
    let sums = Block { memory: e.shared("sums", ty, MAX_ROWS * line), strides: [1, line] };
    let (zero, lanes, micro_rows) = (e.b.u32(0), e.lanes(), e.b.u32(MICRO_ROWS));
    let micro_columns = e.with(Binary::Mul, lanes, MICRO_VECTORS);
    let (padded_rows, padded_columns) = (round_up(e, rows, micro_rows), round_up(e, columns, micro_columns));
    sums.clear(e, ty, (zero, padded_columns), padded_rows);

    let (block_depth, slab_rows) = (e.b.u32(DEPTH), e.b.u32(SLAB));
    e.each(tile.depth.0, tile.depth.1, block_depth, |e, start| {
        let rest = e.b.sub(tile.depth.1, start);
        let depth = e.b.binary(Binary::Min, rest, block_depth);
        pack(e, &tile, 1, right, [tile.origin[1], start], [columns, depth]);
        right.clear(e, ty, (columns, padded_columns), depth);
        e.up_to(rows, SLAB, |e, slab| {
            let (rest, first) = (e.b.sub(rows, slab), e.b.add(tile.origin[0], slab));
            let count = e.b.binary(Binary::Min, rest, slab_rows);
            let padded = round_up(e, count, micro_rows);
            pack(e, &tile, 0, left, [first, start], [count, depth]);
            left.clear(e, ty, (count, padded), depth);
            e.b.barrier();
            e.each(zero, columns, micro_columns, |e, column| {
                e.up_to(count, MICRO_ROWS, |e, row| multiply(e, ty, [left, right, sums], [row, column, slab], depth));
            });
            e.b.barrier();
        });
    });
    e.b.barrier();
    epilogue(e, &tile, sums);
    tile.finish(emitter, GroupSize::Subgroup, walk)
}

fn round_up(emitter: &mut Emitter, count: Value, unit: Value) -> Value {
    let units = emitter.div_ceil(count, unit);
    emitter.b.mul(units, unit)
}

/// Computes a block of one factor, with the lanes along whichever way its memory runs.
fn pack(emitter: &mut Emitter, tile: &Tile, side: usize, block: Block, start: [Value; 2], count: [Value; 2]) {
    let (factor, axes) = (&tile.sides.factors[side], tile.axes(side));
    let (outer, inner) = if factor.along_depth { (0, 1) } else { (1, 0) };
    let end = [0, 1].map(|way| emitter.b.add(start[way], count[way]));
    emitter.hoist(&[factor.node], &tile.batch);
    emitter.each_point(&axes[outer], start[outer], end[outer], |emitter, line, flat| {
        let (line, mut at) = (tile.batch.and(line), start);
        at[outer] = emitter.b.sub(flat, start[outer]);
        emitter.each_segment(&axes[inner], start[inner], end[inner], |emitter, segment| {
            let (fixed, shift) = (line.and(&segment.outer), emitter.b.sub(segment.origin, start[inner]));
            emitter.hoist(&[factor.node], &fixed);
            emitter.each_lane(segment.start, segment.end, |emitter, position| {
                let point = fixed.and(&emitter.along(split_axes(&axes[inner]).1, position));
                let value = emitter.value(factor.node, &point);
                at[inner] = emitter.b.add(shift, position);
                let index = block.index(emitter, at);
                emitter.store(block.memory, index, value);
            });
        });
    });
}

/// Adds the products for the registers' worth of sums at this row of the slab and this column.
fn multiply(e: &mut Emitter, ty: Ty, [left, right, sums]: [Block; 3], [row, column, slab]: [Value; 3], depth: Value) {
    let (zero, lane, lanes) = (e.b.constant(ty, 0), e.lane(), e.lanes());
    let first = e.b.add(column, lane);
    let columns = (0..MICRO_VECTORS).map(|vector| {
        let vector = e.b.u32(vector);
        e.mul_add(vector, lanes, first)
    });
    let columns: Vec<Value> = columns.collect();
    let rows: Vec<Value> = (0..MICRO_ROWS).map(|step| e.with(Binary::Add, row, step)).collect();
    let totals: Vec<Vec<_>> = rows.iter().map(|_| columns.iter().map(|_| e.b.declare("sum", zero)).collect()).collect();
    let fuses = match ty {
        Ty::Param(param) => e.graph.type_params[usize::from(param)].float,
        other => !other.is_integer(),
    };
    let load = |e: &mut Emitter, block: Block, at| {
        let index = block.index(e, at);
        e.load(block.memory, index)
    };
    e.up_to(depth, 1, |e, k| {
        let vectors: Vec<Value> = columns.iter().map(|&column| load(e, right, [column, k])).collect();
        for (&row, totals) in rows.iter().zip(&totals) {
            let number = load(e, left, [row, k]);
            for (&vector, &total) in vectors.iter().zip(totals) {
                let earlier = e.b.get(total);
                let sum = if fuses {
                    e.b.math(Math::MulAdd, &[number, vector, earlier])
                } else {
                    e.mul_add(number, vector, earlier)
                };
                e.b.set(total, sum);
            }
        }
    });
    for (&row, totals) in rows.iter().zip(&totals) {
        let row = e.b.add(slab, row);
        for (&column, &total) in columns.iter().zip(totals) {
            let (earlier, total, index) = (load(e, sums, [column, row]), e.b.get(total), sums.index(e, [column, row]));
            let sum = e.b.add(earlier, total);
            e.store(sums.memory, index, sum);
        }
    }
}

fn epilogue(emitter: &mut Emitter, tile: &Tile, sums: Block) {
    let ([rows, columns], origin) = (tile.output_axes(), tile.origin);
    let end = [0, 1].map(|side| emitter.b.add(origin[side], tile.extent[side]));
    let outputs: Vec<Node> = emitter.stage.writes.iter().map(|write| write.0).collect();
    emitter.hoist(&outputs, &tile.batch);
    emitter.each_point(&rows, origin[0], end[0], |emitter, line, row| {
        let (line, local_row) = (tile.batch.and(line), emitter.b.sub(row, origin[0]));
        emitter.each_segment(&columns, origin[1], end[1], |emitter, segment| {
            let fixed = line.and(&segment.outer);
            emitter.hoist(&outputs, &fixed);
            emitter.each_lane(segment.start, segment.end, |emitter, position| {
                let point = fixed.and(&emitter.along(split_axes(&columns).1, position));
                let column = emitter.b.add(segment.origin, position);
                let local_column = emitter.b.sub(column, origin[1]);
                let index = sums.index(emitter, [local_column, local_row]);
                let sum = emitter.load(sums.memory, index);
                tile.finish_element(emitter, sum, &point, [row, column]);
            });
        });
    });
}
