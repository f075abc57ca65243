//! What the tiled matrix products of the CPU and of GPUs share: which tile a group has, and what
//! becomes of each finished element.
//!
//! When there are few tiles and a great depth, the runtime splits the depth. A first launch then stores
//! each part's sums, and a second adds those up and runs the epilogue.

use super::emitter::Emitter;
use super::loops::{Axis, Point, split_axes};
use super::passes::partials_buffer;
use super::{Target, Variant, Walk};
use crate::graph::plan::Sides;
use crate::graph::tensor::Node;
use crate::ir::{Binary, GroupSize, Memory, Ty, Value};

/// With two tiles on a multiprocessor, one multiplies while the other waits at a barrier. That leaves a thread 128
/// registers, which the tiles all but fill.
pub(super) const RESIDENT_TILES: u32 = 2;
/// The most partial sums that a GPU's thread loads at once. Its own sums leave few registers for them.
const PARTIALS_IN_FLIGHT: u32 = 16;
const RIBBON: u32 = 8;

pub(super) struct Tile<'a> {
    pub sides: &'a Sides,
    pub ty: Ty,
    pub batch: Point,
    /// Its first row and column, how many of each it has, and how many the whole product has.
    pub origin: [Value; 2],
    pub extent: [Value; 2],
    sizes: [Value; 2],
    /// Its stretch of the depth, which is empty in the launch that adds up the parts.
    pub depth: (Value, Value),
    product: Node,
    batch_number: Value,
    part: Value,
    partials: Memory,
}

impl Sides {
    fn axes(&self, side: usize) -> [Vec<Axis>; 2] {
        let own = if side == 0 { &self.rows } else { &self.columns };
        [own, &self.depth].map(|dims| self.factors[side].footprint.axes(dims))
    }

    /// The axis along which a factor's neighbouring threads go.
    pub(super) fn lane_axis(&self, side: usize) -> Axis {
        split_axes(&self.axes(side)[usize::from(self.factors[side].along_depth)]).1.to_vec()
    }
}

impl<'a> Tile<'a> {
    /// The tile of this group, when tiles have this many rows and columns.
    pub fn new(emitter: &mut Emitter, product: Node, sides: &'a Sides, shape: [Value; 2]) -> Tile<'a> {
        let ty = emitter.graph[product].prim.ty();
        let (partials, mut number) = (partials_buffer(emitter, ty), emitter.group());
        let sizes = [emitter.count(&sides.rows), emitter.count(&sides.columns)];
        if emitter.target == Target::Gpu {
            number = by_ribbons(emitter, number, sizes, shape);
        }
        let (rest, origin, extent) = emitter.tile_at(number, sizes, shape);
        let (batches, len) = (emitter.count(&sides.batch), emitter.count(&sides.depth));
        let (part, batch_number) = emitter.div_rem(rest, batches);
        let batch = emitter.point(&sides.batch.iter().map(|&dim| vec![dim]).collect::<Vec<_>>(), batch_number);
        let ((start, end), multiplies) = (emitter.share(part, len), emitter.is(emitter.tuning.step, 0));
        let depth = (start, emitter.b.select(multiplies, end, start));
        Tile { sides, ty, batch, origin, extent, sizes, depth, product, batch_number, part, partials }
    }

    /// The axes of one factor's own side, and of its depth.
    pub fn axes(&self, side: usize) -> [Vec<Axis>; 2] {
        self.sides.axes(side)
    }

    /// The axes of the rows and of the columns, as the epilogue can walk them.
    pub fn output_axes(&self) -> [Vec<Axis>; 2] {
        [&self.sides.rows, &self.sides.columns].map(|dims| self.sides.epilogue.axes(dims))
    }

    /// How many blocks of this depth the tile has, plus `extra`.
    pub fn turns(&self, emitter: &mut Emitter, depth: u32, extra: u32) -> Value {
        let len = emitter.b.sub(self.depth.1, self.depth.0);
        let (whole, rest) = (emitter.with(Binary::Div, len, depth), emitter.with(Binary::Rem, len, depth));
        let partial = emitter.with(Binary::Min, rest, 1);
        let blocks = emitter.b.add(whole, partial);
        emitter.with(Binary::Add, blocks, extra)
    }

    /// Takes the sums for one element or one vector, from this row and column of the tile on, if they exist.
    pub fn finish_run(&self, emitter: &mut Emitter, sums: &[Value], local: [Value; 2]) {
        let [has_row, has_column] = [0, 1].map(|side| emitter.below(local[side], self.extent[side]));
        let (exists, axes) = (emitter.b.binary(Binary::And, has_row, has_column), self.output_axes());
        emitter.when(exists, |emitter| {
            let flat = [0, 1].map(|side| emitter.b.add(self.origin[side], local[side]));
            let row = self.batch.and(&emitter.point(&axes[0], flat[0]));
            let columns = emitter.neighbours(&axes[1], flat[1], sums.len() as u32);
            self.finish_elements(
                emitter,
                sums,
                &columns.iter().map(|column| row.and(column)).collect::<Vec<_>>(),
                flat,
            );
        });
    }

    fn finish_elements(&self, emitter: &mut Emitter, sums: &[Value], points: &[Point], flat: [Value; 2]) {
        let (is_partial, parts) = (is_partial(emitter), parts_to_add(emitter));
        emitter.if_else(
            is_partial,
            |emitter| self.store_part(emitter, flat, sums),
            |emitter| {
                let totals: Vec<_> = sums.iter().map(|&sum| emitter.b.declare("total", sum)).collect();
                emitter.unrolled_by(PARTIALS_IN_FLIGHT / sums.len().max(4) as u32, parts, |emitter, part| {
                    for (&total, value) in totals.iter().zip(self.load_part(emitter, part, flat, sums.len() as u32)) {
                        let earlier = emitter.b.get(total);
                        let sum = emitter.b.add(earlier, value);
                        emitter.b.set(total, sum);
                    }
                });
                let totals: Vec<Value> = totals.into_iter().map(|total| emitter.b.get(total)).collect();
                self.write(emitter, &totals, points);
            },
        );
    }

    /// Where one part's sum for this row and column of the product lies.
    fn place(&self, emitter: &mut Emitter, part: Value, [row, column]: [Value; 2]) -> Value {
        let (all, line) = (emitter.count(&emitter.stage.dims), emitter.mul_add(self.batch_number, self.sizes[0], row));
        let flat = emitter.mul_add(line, self.sizes[1], column);
        emitter.mul_add(part, all, flat)
    }

    pub fn store_part(&self, emitter: &mut Emitter, flat: [Value; 2], sums: &[Value]) {
        let index = self.place(emitter, self.part, flat);
        emitter.store_run(self.partials, index, sums);
    }

    pub fn load_part(&self, emitter: &mut Emitter, part: Value, flat: [Value; 2], len: u32) -> Vec<Value> {
        let index = self.place(emitter, part, flat);
        emitter.load_run(self.partials, index, len)
    }

    /// Runs the epilogue, given the whole sum for each point.
    pub fn write(&self, emitter: &mut Emitter, totals: &[Value], points: &[Point]) {
        for (&total, point) in totals.iter().zip(points) {
            emitter.remember(emitter.key(self.product, point), total);
        }
        emitter.write(&emitter.stage.writes, points);
    }

    pub fn finish(self, emitter: Emitter, size: GroupSize, walk: Walk) -> Variant {
        let Sides { batch, rows, columns, depth, .. } = self.sides;
        let variant = emitter.finish(size, walk, [batch, rows, columns, depth], 1);
        Variant { partials: vec![(self.ty, 1)], phases: 1, ..variant }
    }
}

/// This launch only stores its part's sums.
pub(super) fn is_partial(emitter: &mut Emitter) -> Value {
    let one = emitter.b.u32(1);
    emitter.below(one, emitter.tuning.parts)
}

/// How many parts an earlier launch has stored.
pub(super) fn parts_to_add(emitter: &mut Emitter) -> Value {
    let (zero, multiplies) = (emitter.b.u32(0), emitter.is(emitter.tuning.step, 0));
    emitter.b.select(multiplies, zero, emitter.tuning.splits)
}

/// Renumbers the groups so that they go across [`RIBBON`] rows of tiles before they go further down. Those
/// that run at one time then share most of their factors, which they find in the GPU's cache.
fn by_ribbons(emitter: &mut Emitter, group: Value, sizes: [Value; 2], shape: [Value; 2]) -> Value {
    let [down, across] = [0, 1].map(|side| emitter.div_ceil(sizes[side], shape[side]));
    let (tiles, full) = (emitter.b.mul(down, across), emitter.with(Binary::Mul, across, RIBBON));
    let (round, within) = emitter.div_rem(group, tiles);
    let (ribbon, within) = emitter.div_rem(within, full);
    let top = emitter.with(Binary::Mul, ribbon, RIBBON);
    let left = emitter.b.sub(down, top);
    let height = emitter.with(Binary::Min, left, RIBBON);
    let (column, row) = emitter.div_rem(within, height);
    let (column, row) = (emitter.mul_add(round, across, column), emitter.b.add(top, row));
    emitter.mul_add(column, down, row)
}
