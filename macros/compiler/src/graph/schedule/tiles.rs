//! What the tiled matrix products of the CPU and of GPUs share: which tile a group has, and what
//! becomes of each finished element.
//!
//! When there are few tiles and a great depth, the runtime splits the depth. A first launch then stores
//! each part's sums, and a second adds those up and runs the epilogue.

use super::emitter::Emitter;
use super::loops::{Axis, Point};
use super::passes::partials_buffer;
use super::{Variant, Walk};
use crate::graph::plan::Sides;
use crate::graph::tensor::Node;
use crate::ir::{Binary, GroupSize, Memory, Ty, Value};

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

impl<'a> Tile<'a> {
    /// The tile of this group, when tiles have this many rows and columns.
    pub fn new(emitter: &mut Emitter, product: Node, sides: &'a Sides, shape: [Value; 2]) -> Tile<'a> {
        let ty = emitter.graph[product].prim.ty();
        let (partials, mut rest) = (partials_buffer(emitter, ty), emitter.group());
        let sizes = [emitter.count(&sides.rows), emitter.count(&sides.columns)];
        let (mut origin, mut extent) = (sizes, sizes);
        for side in [0, 1] {
            let (tiles, number);
            tiles = emitter.div_ceil(sizes[side], shape[side]);
            (rest, number) = emitter.div_rem(rest, tiles);
            origin[side] = emitter.b.mul(number, shape[side]);
            let left = emitter.b.sub(sizes[side], origin[side]);
            extent[side] = emitter.b.binary(Binary::Min, shape[side], left);
        }
        let (batches, len) = (emitter.count(&sides.batch), emitter.count(&sides.depth));
        let (part, batch_number) = emitter.div_rem(rest, batches);
        let batch = emitter.point(&sides.batch.iter().map(|&dim| vec![dim]).collect::<Vec<_>>(), batch_number);
        let ((start, end), multiplies) = (emitter.share(part, len), emitter.is(emitter.tuning.step, 0));
        let depth = (start, emitter.b.select(multiplies, end, start));
        Tile { sides, ty, batch, origin, extent, sizes, depth, product, batch_number, part, partials }
    }

    /// The axes of one factor's own side, and of its depth.
    pub fn axes(&self, side: usize) -> [Vec<Axis>; 2] {
        let own = if side == 0 { &self.sides.rows } else { &self.sides.columns };
        [own, &self.sides.depth].map(|dims| self.sides.factors[side].footprint.axes(dims))
    }

    /// The axes of the rows and of the columns, as the epilogue can walk them.
    pub fn output_axes(&self) -> [Vec<Axis>; 2] {
        [&self.sides.rows, &self.sides.columns].map(|dims| self.sides.epilogue.axes(dims))
    }

    /// Takes this group's sum for the element at `point`, which is at this row and column of the product.
    pub fn finish_element(&self, emitter: &mut Emitter, sum: Value, point: &Point, [row, column]: [Value; 2]) {
        let (tuning, all) = (emitter.tuning, emitter.count(&emitter.stage.dims));
        let place = |emitter: &mut Emitter, part| {
            let line = emitter.mul_add(self.batch_number, self.sizes[0], row);
            let flat = emitter.mul_add(line, self.sizes[1], column);
            emitter.mul_add(part, all, flat)
        };
        let store_part = |emitter: &mut Emitter| {
            let index = place(emitter, self.part);
            emitter.store(self.partials, index, sum);
        };
        let (one, zero, multiplies) = (emitter.b.u32(1), emitter.b.u32(0), emitter.is(tuning.step, 0));
        let (is_partial, parts) = (emitter.below(one, tuning.parts), emitter.b.select(multiplies, zero, tuning.splits));
        emitter.if_else(is_partial, store_part, |emitter| {
            let total = emitter.b.declare("total", sum);
            emitter.up_to(parts, 1, |emitter, part| {
                let index = place(emitter, part);
                let (earlier, value) = (emitter.b.get(total), emitter.load(self.partials, index));
                let sum = emitter.b.add(earlier, value);
                emitter.b.set(total, sum);
            });
            let total = emitter.b.get(total);
            emitter.remember(emitter.key(self.product, point), total);
            emitter.write(&emitter.stage.writes, std::slice::from_ref(point));
        });
    }

    pub fn finish(self, emitter: Emitter, size: GroupSize, walk: Walk) -> Variant {
        let Sides { batch, rows, columns, depth, .. } = self.sides;
        let variant = emitter.finish(size, walk, [batch, rows, columns, depth], 1);
        Variant { partials: vec![(self.ty, 1)], phases: 1, ..variant }
    }
}
