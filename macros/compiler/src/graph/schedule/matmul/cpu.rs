//! The CPU's blocked matmul.
//!
//! A group owns one tile of the result, and adds up products of [`PackedBlock`]s for it. The epilogue runs while the tile is
//! still in the cache.

use kernova_schedules::matmul::PackedMatmul;

use super::tile::{Tile, is_partial, splits_to_add};
use super::{fallback, sides};
use crate::graph::plan::Sides;
use crate::graph::schedule::emit::{
    Emitter, Lowering, Operand, PackedBlock, Variant, is_im2col, micro_columns, multiply, split_axes,
};
use crate::graph::tensor::Node;
use crate::ir::{GroupSize, Value};

const MAX_ROWS: u32 = PackedMatmul::TILE[0];
pub(super) const MAX_COLUMNS: u32 = PackedMatmul::TILE[1];
pub(super) const DEPTH: u32 = 256;
/// The rows of the left factor that are in scratch memory at once.
const SLAB: u32 = 72;
/// The same two, where the right factor is windows.
const IM2COL_DEPTH: u32 = 288;
const IM2COL_SLAB: u32 = 132;

/// Some rows of a tile.
#[derive(Clone, Copy)]
struct Slab {
    /// The first, among those of the matmul and among those of the sums.
    first: Value,
    top: Value,
    rows: Value,
}

/// One chunk of a tile's depth.
struct Trip {
    start: Value,
    depth: Value,
    is_first: Value,
    is_last: Value,
}

pub(crate) fn lower(stage: &mut Lowering) {
    let sides = sides(stage);
    let sides = if swaps(&sides) { sides.swapped() } else { sides };
    let schedule = PackedMatmul(fallback(stage.order, &sides));
    stage.add(|e| emit(e, &sides, schedule));
}

/// Windows that move along the depth, as for the gradient of a convolution's weights, go on the left. There
/// they are made in the order of their memory, and on the right they would be stored a number at a time.
fn swaps(Sides { factors: [left, right], rows, columns, depth, .. }: &Sides) -> bool {
    right.along_depth && is_im2col(right, [columns, depth]) && !is_im2col(left, [rows, depth])
}

fn emit(e: &mut Emitter, sides: &Sides, schedule: PackedMatmul) -> Variant {
    let tile = Tile::new(e, sides, [e.tuning.batch, e.tuning.width]);
    if !sides.factors[1].along_depth && is_im2col(&sides.factors[1], [&sides.columns, &sides.depth]) {
        by_panels(e, &tile);
    } else {
        by_blocks(e, &tile);
    }
    tile.finish(e, GroupSize::Subgroup, schedule)
}

/// A block of the right factor is read along its rows, as memory likes, and waits in the second cache.
fn by_blocks(e: &mut Emitter, tile: &Tile) {
    let sums = PackedBlock::right(e, "sums", tile.ty, [MAX_COLUMNS, MAX_ROWS]);
    let left = PackedBlock::left(e, tile.ty, [SLAB, DEPTH], tile.sides.factors[0].along_depth);
    let (right, zero) = (PackedBlock::right(e, "right", tile.ty, [MAX_COLUMNS, DEPTH]), e.b.u32(0));
    each_trip(e, tile, DEPTH, |e, Trip { start, depth, is_first, is_last }| {
        right.pack(e, &operand(tile, 1, [tile.origin[1], start], [tile.extent[1], depth]));
        let is_only = e.eval(is_first & is_last);
        e.each_chunk((zero, tile.extent[0]), SLAB, |e, own, rows| {
            // Sums that are finished at once all take the same lines of the cache.
            let slab = Slab { first: e.eval(tile.origin[0] + own), top: e.select(is_only, zero, own), rows };
            left.pack(e, &operand(tile, 0, [slab.first, start], [rows, depth]));
            multiply(e, [left, right, sums], [rows, tile.extent[1], depth], [slab.top, zero], is_first);
            e.when(is_last, |e| slab.finish(e, tile, sums));
        });
    });
}

/// Windows repeat what is in the cache already, so storing them is what costs. They are made a
/// register's width at a time, and never leave the first cache.
fn by_panels(e: &mut Emitter, tile: &Tile) {
    let sums = PackedBlock::right(e, "sums", tile.ty, [MAX_COLUMNS, IM2COL_SLAB]);
    let left = PackedBlock::left(e, tile.ty, [IM2COL_SLAB, IM2COL_DEPTH], tile.sides.factors[0].along_depth);
    let (right, zero) = (PackedBlock::panel(e, tile.ty, IM2COL_DEPTH), e.b.u32(0));
    e.each_chunk((zero, tile.extent[0]), IM2COL_SLAB, |e, own, rows| {
        let slab = Slab { first: e.eval(tile.origin[0] + own), top: zero, rows };
        each_trip(e, tile, IM2COL_DEPTH, |e, Trip { start, depth, is_first, .. }| {
            let width = micro_columns(e);
            left.pack_weights(e, &operand(tile, 0, [slab.first, start], [rows, depth]));
            e.each_chunk((zero, tile.extent[1]), width, |e, panel, columns| {
                let first = e.eval(tile.origin[1] + panel);
                right.pack(e, &operand(tile, 1, [first, start], [columns, depth]));
                multiply(e, [left, right, sums], [rows, columns, depth], [zero, panel], is_first);
            });
        });
        slab.finish(e, tile, sums);
    });
}

/// An empty depth has one iteration too, which leaves sums of zero.
fn each_trip(e: &mut Emitter, tile: &Tile, most: u32, body: impl FnOnce(&mut Emitter, Trip)) {
    let trips = tile.trips(e, most);
    let trips = e.eval(trips.at_least(1));
    e.up_to(trips, 1, |e, trip| {
        let (start, next) = (e.eval(trip * most + tile.depth.0), e.eval(trip + 1));
        let (depth, is_last) = (e.eval((tile.depth.1 - start).at_most(most)), e.eval(next.equals(trips)));
        let is_first = e.eval(trip.equals(0));
        body(e, Trip { start, depth, is_first, is_last });
    });
}

fn operand<'a>(tile: &'a Tile, side: usize, start: [Value; 2], count: [Value; 2]) -> Operand<'a> {
    let Sides { rows, columns, depth, factors, .. } = tile.sides;
    Operand { factor: &factors[side], dims: [[rows, columns][side], depth], batch: &tile.batch, start, count }
}

impl Slab {
    /// The splits of the depth have loops of their own, which keeps them out of the epilogue's.
    fn finish(self, e: &mut Emitter, tile: &Tile, sums: PackedBlock) {
        let (splits, is_partial) = (splits_to_add(e), is_partial(e));
        e.up_to(splits, 1, |e, split| {
            self.each_sum(e, tile, |e, at, flat| {
                let (earlier, more) = (e.eval(sums.at(at[0], at[1])), tile.load_split(e, split, flat, 1)[0]);
                sums.store(e, at, earlier + more);
            });
        });
        e.b.barrier();
        let store_split = |e: &mut Emitter| {
            self.each_sum(e, tile, |e, at, flat| {
                let sum = e.eval(sums.at(at[0], at[1]));
                tile.store_split(e, flat, &[sum]);
            });
        };
        e.if_else(is_partial, store_split, |e| self.epilogue(e, tile, sums));
        e.b.barrier();
    }

    /// `body` gets a place in the block, and its row and column of the matmul.
    fn each_sum(self, e: &mut Emitter, tile: &Tile, body: impl FnOnce(&mut Emitter, [Value; 2], [Value; 2])) {
        let each_column = |e: &mut Emitter, row| {
            e.each_of(tile.extent[1], |e, column| {
                let at = [column, e.eval(self.top + row)];
                let flat = [e.eval(self.first + row), e.eval(tile.origin[1] + column)];
                body(e, at, flat);
            });
        };
        e.cold(|e| e.up_to(self.rows, 1, each_column));
    }

    fn epilogue(self, e: &mut Emitter, tile: &Tile, sums: PackedBlock) {
        let ([rows, columns], left) = (tile.output_axes(), tile.origin[1]);
        let (bottom, right) = (e.eval(self.first + self.rows), e.eval(left + tile.extent[1]));
        let outputs: Vec<Node> = e.stage.writes.iter().map(|write| write.0).collect();
        let rise = e.eval(self.top - self.first);
        e.hoist(&outputs, &tile.batch);
        e.each_point(&rows, self.first, bottom, |e, line, row| {
            let (line, own_row) = (tile.batch.and(line), e.eval(row + rise));
            e.each_segment(&columns, left, right, |e, segment| {
                let (fixed, shift) = (line.and(&segment.outer), e.eval(segment.origin - left));
                e.hoist(&outputs, &fixed);
                e.each_lane(segment.start, segment.end, |e, position| {
                    let point = fixed.and(&e.along(split_axes(&columns).1, position));
                    let sum = e.eval(sums.at(shift + position, own_row));
                    tile.write(e, &[sum], &[point]);
                });
            });
        });
    }
}
