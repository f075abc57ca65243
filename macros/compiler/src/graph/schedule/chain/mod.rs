//! Schedules for attention and its gradients, in which the scores exist only a tile at a time.
//!
//! A group owns some rows and columns of the result, and goes through the keys in stretches. For each
//! it computes the inner products, turns them into weights, and adds those times the values to its
//! sums. A softmax keeps a running maximum, and scales what it has so far whenever that rises.

mod cpu;
mod gpu;
mod mask;
mod registers;
mod sight;
mod single_cpu;
mod single_gpu;
mod split;
mod staging;
mod tensor;
mod weights;

use std::collections::BTreeSet;

use super::blocks::Part;
use super::emitter::Emitter;
use super::halves::half_type;
use super::loops::Point;
use super::{Job, Lowered, Target, VECTOR, Variant, Walk, at_most};
use crate::graph::plan::{Chain, Inner, Kind};
use crate::graph::tensor::{Dim, Node, Reduction};
use crate::intrinsics::Math;
use crate::ir::{Binary, GroupSize, Stmt, Ty, Unary, Value};

/// With fewer, a group for each row is faster than a tile.
const FEWEST_GPU_ROWS: u32 = 9;
/// About the groups that start in the order of their work. They have few enough keys for the GPU's cache.
const BUNDLE: u32 = 512;

/// The stages of a gradient compute the scores again, and take the stored maximum from them. The least difference in
/// how two stages round a large score would become a large factor in its weight. Each schedule sums in an order of its
/// own, so all stages that share scores get one schedule, whatever their counts of rows.
pub(super) fn lower(job: Job, lowered: &mut Lowered, chain: &Chain) {
    let sharers = sharers(job, chain);
    let (has_tiles, is_shared) = (!chain.rows.is_empty(), !chain.rows.is_empty() && sharers.len() > 1);
    let mut add_tiles = |target, emit: &dyn Fn(Emitter) -> Variant| {
        lowered.add(job, target, |emitter| match emit(emitter) {
            variant @ Variant { walk: Walk::Chain { tile, .. }, .. } if is_shared => {
                Variant { walk: Walk::Chain { tile, fewest_rows: 0 }, ..variant }
            }
            variant => variant,
        });
    };
    if has_tiles {
        add_tiles(Target::Cpu, &|emitter| cpu::emit(emitter, chain));
        let mut halves = sharers.iter().map(|(job, chain)| {
            let factors = chain.inner.iter().flat_map(|inner| &inner.factors).chain([&chain.values]);
            half_type(*job, chain.product, &factors.map(|factor| factor.node).collect::<Vec<_>>())
        });
        if let Some(half) = halves.next().flatten().filter(|&half| halves.all(|other| other == Some(half))) {
            let widths = sharers.iter().flat_map(|(_, chain)| chain.widths());
            let widths: BTreeSet<&Vec<Dim>> = widths.collect();
            for width in tensor::WIDTHS {
                add_tiles(Target::Gpu, &|mut emitter| {
                    emitter.bounds.extend(widths.iter().map(|&dims| (dims.clone(), width)));
                    tensor::emit(emitter, chain, half, width)
                });
            }
        }
        add_tiles(Target::Gpu, &|emitter| gpu::emit(emitter, chain));
    }
    if is_shared {
        return;
    }
    lowered.add(job, Target::Cpu, |emitter| single_cpu::emit(emitter, chain));
    let narrow = at_most([job.graph[chain.product].prim.ty().format()], 4);
    if let Some(narrow) = narrow.filter(|_| single_gpu::has_vectors(chain)) {
        lowered.add(job, Target::Gpu, |emitter| Variant { narrow, ..single_gpu::emit(emitter, chain, VECTOR) });
    }
    lowered.add(job, Target::Gpu, |emitter| single_gpu::emit(emitter, chain, 1));
}

/// The stages that compute any of this one's inner products, itself included.
fn sharers<'a>(job: Job<'a>, chain: &Chain) -> Vec<(Job<'a>, Chain)> {
    let all = job.plan.stages.iter().filter_map(|stage| {
        let Kind::Product(product) = stage.kind else { return None };
        Some((Job { stage, ..job }, Chain::of(job.graph, stage, &job.plan.slots, product)?))
    });
    let is_own = |other: &Inner| chain.inner.iter().any(|own| own.node == other.node);
    all.filter(|(_, other)| other.inner.iter().any(is_own)).collect()
}

/// The part of the result that a group has.
struct Tile<'a> {
    chain: &'a Chain,
    ty: Ty,
    shape: [u32; 2],
    batch: Point,
    /// The tiles with one batch and the same columns are a family. This is its number, how many tiles each
    /// has, and which of them this is.
    family: Value,
    down: Value,
    place: Value,
    /// Its first row and column, and how many of each it has.
    origin: [Value; 2],
    extent: [Value; 2],
    keys: (Value, Value),
}

/// Some neighbouring keys, or rows.
#[derive(Clone, Copy)]
struct Stretch {
    start: Value,
    count: Value,
}

impl Stretch {
    /// Whether it has one with this number, and the number of the nearest that it does have.
    fn nearest(self, e: &mut Emitter, number: Value) -> (Value, Value) {
        let last = e.with(Binary::Sub, self.count, 1);
        (e.below(number, self.count), e.b.binary(Binary::Min, number, last))
    }
}

/// The state of one row's softmax.
#[derive(Clone, Copy)]
struct Totals {
    peak: Value,
    total: Value,
}

/// The tiles down the rows and across the columns, and the families.
fn count_tiles(e: &mut Emitter, chain: &Chain, shape: [u32; 2]) -> [Value; 3] {
    let [down, across] = [(&chain.rows, shape[0]), (&chain.columns, shape[1])].map(|(dims, len)| {
        // A softmax's totals may be needed even where there are no columns.
        let (size, len) = (e.count(dims), e.b.u32(len));
        let some = e.with(Binary::Max, size, 1);
        e.div_ceil(some, len)
    });
    let batches = e.count(&chain.batch);
    [down, across, e.b.mul(batches, across)]
}

impl<'a> Tile<'a> {
    fn new(e: &mut Emitter, chain: &'a Chain, shape: [u32; 2]) -> Tile<'a> {
        let ([down, ..], group) = (count_tiles(e, chain, shape), e.group());
        let (family, place) = e.div_rem(group, down);
        Tile::numbered(e, chain, shape, family, place)
    }

    /// For a grid that has a group for each part of each tile's keys. Gives the part too.
    fn with_part(e: &mut Emitter, chain: &'a Chain, shape: [u32; 2]) -> (Tile<'a>, Value) {
        let ([down, ..], group) = (count_tiles(e, chain, shape), e.group());
        // The rows that read the same keys are neighbours, and so find them in the cache.
        let (rest, place) = e.div_rem(group, down);
        let (family, part) = e.div_rem(rest, e.tuning.parts);
        (Tile::numbered(e, chain, shape, family, place), part)
    }

    /// Under a causal mask, a tile at one end has far more work than one at the other, and must not start last.
    fn heaviest_first(e: &mut Emitter, chain: &'a Chain, shape: [u32; 2]) -> Tile<'a> {
        let (zero, one, keys) = (e.b.u32(0), e.b.u32(1), e.count(&chain.depth));
        let (batch, last) = (chain.batch.iter().map(|&dim| (dim, zero)).collect(), e.with(Binary::Sub, keys, 1));
        let Some([starts_light, _]) = mask::corners(e, chain, &batch, [[zero, one], [last, one]]) else {
            return Tile::new(e, chain, shape);
        };
        let ([down, _, families], group, most) = (count_tiles(e, chain, shape), e.group(), e.b.u32(BUNDLE));
        let bundled = e.div_ceil(most, down);
        let groups = e.b.mul(bundled, down);
        let (bundle, within) = e.div_rem(group, groups);
        let first = e.b.mul(bundle, bundled);
        let left = e.b.sub(families, first);
        let abreast = e.b.binary(Binary::Min, bundled, left);
        let ((turn, family), last) = (e.div_rem(within, abreast), e.with(Binary::Sub, down, 1));
        let (family, from_end) = (e.b.add(first, family), e.b.sub(last, turn));
        let place = e.b.select(starts_light, from_end, turn);
        Tile::numbered(e, chain, shape, family, place)
    }

    fn numbered(e: &mut Emitter, chain: &'a Chain, shape: [u32; 2], family: Value, place: Value) -> Tile<'a> {
        let ([down, across, _], sizes) =
            (count_tiles(e, chain, shape), [e.count(&chain.rows), e.count(&chain.columns)]);
        let (batch, column) = e.div_rem(family, across);
        let origin = [e.with(Binary::Mul, place, shape[0]), e.with(Binary::Mul, column, shape[1])];
        let extent = [0, 1].map(|side| {
            let left = e.b.sub(sizes[side], origin[side]);
            e.with(Binary::Min, left, shape[side])
        });
        let batch = e.point(&chain.batch.iter().map(|&dim| vec![dim]).collect::<Vec<_>>(), batch);
        let (ty, keys) = (e.graph[chain.product].prim.ty(), (e.b.u32(0), e.count(&chain.depth)));
        Tile { chain, ty, shape, batch, family, down, place, origin, extent, keys }
    }

    fn stretch(&self, e: &mut Emitter, number: Value, most: u32) -> Stretch {
        let start = e.with(Binary::Mul, number, most);
        let left = e.b.sub(self.keys.1, start);
        Stretch { start, count: e.with(Binary::Min, left, most) }
    }

    /// The number of the first stretch in a range that a GPU's group does not skip, or the end of the range.
    fn next_needed(&self, e: &mut Emitter, may_skip: Value, [from, end]: [Value; 2], most: u32) -> Value {
        if self.chain.mask.is_none() {
            return from;
        }
        let (next, found, one) = (e.b.declare("next", end), e.b.label(), e.b.u32(1));
        let body = e.block(|e| {
            e.each(from, end, one, |e, number| {
                let keys = self.stretch(e, number, most);
                let skips = self.skips(e, may_skip, keys);
                let stop = |e: &mut Emitter| {
                    e.b.set(next, number);
                    e.b.push(Stmt::Break(found));
                };
                e.if_else(skips, |_| {}, stop);
            });
        });
        e.b.push(Stmt::Block { label: found, body });
        e.b.get(next)
    }

    fn queries(&self, e: &mut Emitter, inner: &'a Inner) -> Part<'_> {
        let (start, count) = ([self.origin[0], e.b.u32(0)], [self.extent[0], e.count(&inner.over)]);
        Part { factor: &inner.factors[0], dims: [&self.chain.rows, &inner.over], batch: &self.batch, start, count }
    }

    fn keys(&self, e: &mut Emitter, inner: &'a Inner, keys: Stretch) -> Part<'_> {
        let (start, count) = ([keys.start, e.b.u32(0)], [keys.count, e.count(&inner.over)]);
        Part { factor: &inner.factors[1], dims: [&self.chain.depth, &inner.over], batch: &self.batch, start, count }
    }

    fn values(&self, keys: Stretch) -> Part<'_> {
        let (Chain { values, columns, depth, .. }, batch) = (self.chain, &self.batch);
        let (start, count) = ([self.origin[1], keys.start], [self.extent[1], keys.count]);
        Part { factor: values, dims: [columns, depth], batch, start, count }
    }

    fn at(&self, e: &mut Emitter, dims: &[Dim], start: Value, offset: Value) -> Point {
        let flat = e.b.add(start, offset);
        e.point(&self.chain.footprint.axes(dims), flat)
    }

    /// The position of one of its rows, with the batch.
    fn row(&self, e: &mut Emitter, row: Value) -> Point {
        self.batch.and(&self.at(e, &self.chain.rows, self.origin[0], row))
    }

    /// The same, or the last row's for one past the end.
    fn nearest_row(&self, e: &mut Emitter, row: Value) -> Point {
        let (_, row) = Stretch { start: self.origin[0], count: self.extent[0] }.nearest(e, row);
        self.row(e, row)
    }

    fn column(&self, e: &mut Emitter, column: Value) -> Point {
        self.at(e, &self.chain.columns, self.origin[1], column)
    }

    /// Visits a stretch of keys. `body` gets each one's position, and its number in the stretch.
    fn each_key(&self, e: &mut Emitter, start: Value, count: Value, body: impl FnOnce(&mut Emitter, &Point, Value)) {
        let end = e.b.add(start, count);
        e.each_point(&self.chain.footprint.axes(&self.chain.depth), start, end, |e, key, flat| {
            let number = e.b.sub(flat, start);
            body(e, key, number);
        });
    }

    fn remember_products(&self, e: &mut Emitter, point: &Point, products: &[Value]) {
        self.chain.inner.iter().zip(products).for_each(|(inner, &value)| e.remember(e.key(inner.node, point), value));
    }

    /// The weight or the logit at a point, given the inner products there.
    fn weight(&self, e: &mut Emitter, point: &Point, products: &[Value]) -> Value {
        self.remember_products(e, point, products);
        e.value(self.chain.weights, point)
    }

    fn no_totals(&self, e: &mut Emitter) -> Totals {
        Totals { peak: e.identity(Reduction::Peak, e.graph[self.chain.product].prim), total: e.b.constant(self.ty, 0) }
    }

    /// The weight or the logit of a key that does not exist.
    fn no_weight(&self, e: &mut Emitter) -> Value {
        let nothing = self.no_totals(e);
        if self.chain.softmax.is_some() { nothing.peak } else { nothing.total }
    }

    fn is_total(&self, node: Node) -> bool {
        self.chain.softmax.is_some_and(|softmax| node == softmax.peak || node == softmax.total)
    }

    /// Makes a row's totals known, and stores those that later stages need. Gives the factor for its sums.
    fn finish_row(&self, e: &mut Emitter, row: &Point, totals: Totals, is_writer: Value) -> Value {
        let one = e.b.float(self.ty, 1.0);
        let Some(softmax) = self.chain.softmax else { return one };
        e.remember(e.key(softmax.peak, row), totals.peak);
        e.remember(e.key(softmax.total, row), totals.total);
        let outputs: Vec<_> = e.stage.writes.iter().copied().filter(|write| self.is_total(write.0)).collect();
        let is_first = e.is(self.origin[1], 0);
        let writes = e.b.binary(Binary::And, is_writer, is_first);
        e.when(writes, |e| e.write(&outputs, std::slice::from_ref(row)));
        // A sum over no keys is zero.
        let (is_empty, scale) = (e.is(self.keys.1, 0), e.b.binary(Binary::Div, one, totals.total));
        e.b.select(is_empty, one, scale)
    }

    /// Takes the sums for one element or one vector of a row, from this column of the tile on.
    fn finish_run(&self, e: &mut Emitter, row: &Point, column: Value, sums: &[Value], scale: Value) {
        let outputs: Vec<_> = e.stage.writes.iter().copied().filter(|write| !self.is_total(write.0)).collect();
        let (axes, flat) = (self.chain.footprint.axes(&self.chain.columns), e.b.add(self.origin[1], column));
        let points: Vec<Point> = e.neighbours(&axes, flat, sums.len() as u32).iter().map(|at| row.and(at)).collect();
        for (point, &sum) in points.iter().zip(sums) {
            let value = e.b.mul(sum, scale);
            e.remember(e.key(self.chain.product, point), value);
        }
        e.write(&outputs, &points);
    }

    fn finish(self, emitter: Emitter, size: GroupSize, fewest_rows: u32) -> Variant {
        let Chain { batch, rows, columns, depth, .. } = self.chain;
        emitter.finish(size, Walk::Chain { tile: self.shape, fewest_rows }, [batch, rows, columns, depth], 1)
    }

    /// For a kernel that has a [`Tile::survey`].
    fn finish_surveyed(self, emitter: Emitter, size: GroupSize, fewest_rows: u32) -> Variant {
        let (has_mask, variant) = (self.chain.mask.is_some(), self.finish(emitter, size, fewest_rows));
        if has_mask {
            Variant { partials: vec![(Ty::U32, 1)], phases: 1, stores_elements: true, ..variant }
        } else {
            variant
        }
    }
}

impl Part<'_> {
    fn has(&self, e: &mut Emitter, at: [Value; 2]) -> Value {
        let [has_place, has_depth] = [0, 1].map(|way| e.below(at[way], self.count[way]));
        e.b.binary(Binary::And, has_place, has_depth)
    }

    fn point(&self, e: &mut Emitter, at: [Value; 2]) -> Point {
        (0..2).fold(self.batch.clone(), |point, way| {
            let flat = e.b.add(self.start[way], at[way]);
            point.and(&e.point(&self.factor.footprint.axes(self.dims[way]), flat))
        })
    }
}

/// What to take from the logits of a row with this maximum.
fn shift_for(e: &mut Emitter, peak: Value) -> Value {
    // While all logits are minus infinity, their weights are zero, and must not be NaN.
    let (is_finite, zero) = (e.b.unary(Unary::IsFinite, peak), e.b.constant(e.b.ty(peak), 0));
    e.b.select(is_finite, peak, zero)
}

/// What to take from logits when a row's maximum has risen to `peak`, and the factor for what it has summed.
fn rise(e: &mut Emitter, earlier: Value, peak: Value) -> (Value, Value) {
    let shift = shift_for(e, peak);
    (shift, exponential(e, earlier, shift))
}

fn exponential(e: &mut Emitter, logit: Value, shift: Value) -> Value {
    let shifted = e.b.sub(logit, shift);
    e.b.math(Math::Exp, &[shifted])
}

impl Emitter<'_> {
    /// This thread's number in a group of this size. Unless NVRTC sees that an index cannot wrap, it computes
    /// each address from it anew, where a fixed offset would do.
    fn thread_among(&mut self, threads: u32) -> Value {
        let thread = self.lane();
        self.with(Binary::Rem, thread, threads)
    }

    /// How many stretches of at most this length make up `len`.
    fn stretches(&mut self, len: Value, most: u32) -> Value {
        let (whole, rest) = (self.with(Binary::Div, len, most), self.with(Binary::Rem, len, most));
        let partial = self.with(Binary::Min, rest, 1);
        self.b.add(whole, partial)
    }

    /// Shares `0..count` among the threads of the group.
    fn each_of(&mut self, count: Value, body: impl FnOnce(&mut Self, Value)) {
        let zero = self.b.u32(0);
        self.each_lane(zero, count, body);
    }
}
