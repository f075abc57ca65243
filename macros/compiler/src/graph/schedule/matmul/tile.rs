//! Which tile a group has, split-K, and the epilogue. The CPU and GPUs share these.
//!
//! When there are few tiles and a great depth, the runtime splits the depth. A first launch then stores each split's sums,
//! and a second adds those up and runs the epilogue.

use kernova_schedules::Schedule;

use crate::graph::plan::Sides;
use crate::graph::schedule::emit::{Axis, Emitter, Point, Target, Variant, partials_buffer, split_axes};
use crate::ir::{Binary, GroupSize, Memory, Ty, Value};

/// The most partial sums that a GPU's thread loads at once. Its own sums leave few registers for them.
const PARTIALS_IN_FLIGHT: u32 = 16;
const RIBBON: u32 = 8;

pub(super) struct Tile<'a> {
    pub sides: &'a Sides,
    pub ty: Ty,
    pub batch: Point,
    /// Its first row and column, how many of each it has, and how many the whole matmul has.
    pub origin: [Value; 2],
    pub extent: [Value; 2],
    sizes: [Value; 2],
    /// Its chunk of the depth, which is empty in the launch that adds up the splits.
    pub depth: (Value, Value),
    batch_number: Value,
    split: Value,
    partials: Memory,
}

impl Sides {
    /// The axes of one factor's own side, and of its depth.
    pub(super) fn axes(&self, side: usize) -> [Vec<Axis>; 2] {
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
    pub fn new(e: &mut Emitter, sides: &'a Sides, shape: [Value; 2]) -> Tile<'a> {
        let ty = e.graph[sides.matmul].prim.ty();
        let (partials, mut number) = (partials_buffer(e, ty), e.group);
        let sizes = [e.count(&sides.rows), e.count(&sides.columns)];
        if e.target == Target::Gpu {
            number = by_ribbons(e, number, sizes, shape);
        }
        let (rest, origin, extent) = e.tile_at(number, sizes, shape);
        let (batches, len) = (e.count(&sides.batch), e.count(&sides.depth));
        let (split, batch_number) = e.div_rem(rest, batches);
        let batch = e.point(&sides.batch.iter().map(|&dim| vec![dim]).collect::<Vec<_>>(), batch_number);
        let ((start, end), multiplies) = (e.share(split, len), e.eval(e.tuning.step.equals(0)));
        let depth = (start, e.select(multiplies, end, start));
        Tile { sides, ty, batch, origin, extent, sizes, depth, batch_number, split, partials }
    }

    /// The axes of the rows and of the columns, as the epilogue can go along them.
    pub fn output_axes(&self) -> [Vec<Axis>; 2] {
        [&self.sides.rows, &self.sides.columns].map(|dims| self.sides.epilogue.axes(dims))
    }

    /// How many blocks of this depth the tile has.
    pub fn trips(&self, e: &mut Emitter, depth: u32) -> Value {
        let len = e.eval(self.depth.1 - self.depth.0);
        e.count_chunks(len, depth)
    }

    /// Takes the sums for one element or one vector, from this row and column of the tile on, if they exist.
    pub fn finish_run(&self, e: &mut Emitter, sums: &[Value], local: [Value; 2]) {
        let axes = self.output_axes();
        e.when(local[0].below(self.extent[0]) & local[1].below(self.extent[1]), |e| {
            let flat = [0, 1].map(|side| e.eval(self.origin[side] + local[side]));
            let row = self.batch.and(&e.point(&axes[0], flat[0]));
            let columns = e.neighbours(&axes[1], flat[1], sums.len() as u32);
            self.finish_elements(e, sums, &columns.iter().map(|column| row.and(column)).collect::<Vec<_>>(), flat);
        });
    }

    fn finish_elements(&self, e: &mut Emitter, sums: &[Value], points: &[Point], flat: [Value; 2]) {
        let (is_partial, splits) = (is_partial(e), splits_to_add(e));
        let add_splits = |e: &mut Emitter| {
            let accumulators: Vec<_> = sums.iter().map(|&sum| e.b.declare("total", sum)).collect();
            e.unrolled_by(PARTIALS_IN_FLIGHT / sums.len().max(4) as u32, splits, |e, split| {
                let values = self.load_split(e, split, flat, sums.len() as u32);
                accumulators.iter().zip(values).for_each(|(&sum, value)| e.update(sum, Binary::Add, value));
            });
            let sums = e.get_all(&accumulators);
            self.write(e, &sums, points);
        };
        e.if_else(is_partial, |e| self.store_split(e, flat, sums), add_splits);
    }

    /// Where one split's sum for this row and column of the matmul lies.
    fn place(&self, e: &mut Emitter, split: Value, [row, column]: [Value; 2]) -> Value {
        let all = e.count(&e.stage.dims);
        let flat = e.eval((self.batch_number * self.sizes[0] + row) * self.sizes[1] + column);
        e.eval(split * all + flat)
    }

    pub fn store_split(&self, e: &mut Emitter, flat: [Value; 2], sums: &[Value]) {
        let index = self.place(e, self.split, flat);
        e.store_run(self.partials, index, sums);
    }

    pub fn load_split(&self, e: &mut Emitter, split: Value, flat: [Value; 2], len: u32) -> Vec<Value> {
        let index = self.place(e, split, flat);
        e.load_run(self.partials, index, len)
    }

    /// Runs the epilogue, given the whole sum for each point.
    pub fn write(&self, e: &mut Emitter, accumulators: &[Value], points: &[Point]) {
        for (&accumulator, point) in accumulators.iter().zip(points) {
            e.remember(self.sides.matmul, point, accumulator);
        }
        e.joined = self.output_axes().concat();
        e.write(&e.stage.writes, points);
    }

    pub fn finish(self, e: &mut Emitter, size: GroupSize, schedule: impl Schedule + 'static) -> Variant {
        let Sides { batch, rows, columns, depth, .. } = self.sides;
        let variant = e.finish(size, schedule, [batch, rows, columns, depth]);
        Variant { partials: vec![(self.ty, 1)], passes: 1, ..variant }
    }
}

/// This launch only stores its split's sums.
pub(super) fn is_partial(e: &mut Emitter) -> Value {
    let one = e.b.u32(1);
    e.eval(one.below(e.tuning.active_splits))
}

/// How many splits an earlier launch has stored.
pub(super) fn splits_to_add(e: &mut Emitter) -> Value {
    e.select(e.tuning.step.equals(0), 0, e.tuning.splits)
}

/// Renumbers the groups so that they go across [`RIBBON`] rows of tiles before they go further down. Those
/// that run at one time then share most of their factors, which they find in the GPU's cache.
fn by_ribbons(e: &mut Emitter, group: Value, sizes: [Value; 2], shape: [Value; 2]) -> Value {
    let [down, across] = [0, 1].map(|side| e.div_ceil(sizes[side], shape[side]));
    let (tiles, full) = (e.eval(down * across), e.eval(across * RIBBON));
    let (round, within) = e.div_rem(group, tiles);
    let (ribbon, within) = e.div_rem(within, full);
    let top = e.eval(ribbon * RIBBON);
    let (column, row) = e.div_rem(within, (down - top).at_most(RIBBON));
    let (column, row) = (e.eval(round * across + column), e.eval(top + row));
    e.eval(column * down + row)
}
