//! Flash decoding: attention for a few queries on a GPU, as when a model generates text. Memory is the limit.
//!
//! A group has one row and one split of its keys (split-KV). It takes eight keys side by side, and sixteen threads share
//! the width of each key and of its value. If there are several splits, a second launch adds them up.

use kernova_schedules::VECTOR;
use kernova_schedules::attention::FlashDecoding;

use super::attention_of;
use super::gpu_registers::Registers;
use super::gpu_weights::{Pair, Work};
use super::softmax::{OnlineSoftmax, exponential, rise};
use super::tile::{Chunk, Tile};
use crate::graph::plan::{Attention, Factor, Inner};
use crate::graph::schedule::emit::{
    Axis, Emitter, Lowering, Point, Variant, at_most, fused, group_of, partials_buffer, split_axes, takes_vectors,
};
use crate::graph::tensor::{Dim, Reduction};
use crate::intrinsics::Math;
use crate::ir::{Binary, Memory, Value, Variable};

/// A thread has one column.
const COLUMNS: u32 = FlashDecoding::TILE[1];
const THREADS: u32 = COLUMNS;
const KEYS: u32 = FlashDecoding::KEYS;
/// The threads that share a key, and the keys that a group has side by side.
const PER_KEY: u32 = 16;
const KEYS_ABREAST: u32 = THREADS / PER_KEY;
/// The keys that a thread loads from at once.
const OWN_KEYS: u32 = KEYS / KEYS_ABREAST;
/// The sums of one split, and then its peak and its total.
const PARTIALS: u32 = COLUMNS + 2;
/// The threads that access shared memory together.
const BANKS: u32 = 32;
/// That leaves a thread 96 registers, for the loads that it has under way.
const RESIDENT: u32 = 5;

/// How the threads lie over one factor. Neighbours go along whichever way its memory runs.
struct Layout {
    slot: Value,
    member: Value,
    /// The neighbours that a member takes at a time, along these axes.
    width: u32,
    axes: Vec<Axis>,
    /// How many keys are read by [`BANKS`] neighbouring threads.
    abreast: u32,
}

/// The factors that have keys, each with its other dimensions and whether its memory runs along those.
fn keyed(attention: &Attention) -> impl Iterator<Item = (&Factor, &[Dim], bool)> {
    let keys = attention.inner.iter().map(|inner| (&inner.factors[1], &inner.over[..], inner.factors[1].along_depth));
    keys.chain([(&attention.values, &attention.columns[..], !attention.values.along_depth)])
}

fn suits_vectors((factor, dims, runs_across): (&Factor, &[Dim], bool)) -> bool {
    runs_across && takes_vectors(&factor.footprint, dims.last())
}

struct Group<'a> {
    tile: Tile<'a>,
    line: Point,
    /// Passes the shares of a sum from the threads that have them to the one that adds them.
    shares: Memory,
    weights: Memory,
    /// The row's greatest logit, and this thread's share of its total.
    peak: Variable,
    total: Variable,
}

pub(crate) fn lower(stage: &mut Lowering) {
    let Some(attention) = &attention_of(stage.job) else { return };
    if keyed(attention).any(suits_vectors) {
        let sums = stage.job.graph[attention.matmul].prim.ty().format();
        stage.add_narrow(at_most([sums], 4), |e| emit(e, attention, VECTOR));
    }
    stage.add(|e| emit(e, attention, 1));
}

fn emit(e: &mut Emitter, attention: &Attention, width: u32) -> Variant {
    let (tile, split) = Tile::with_split(e, attention, FlashDecoding::TILE);
    let (zero, nothing, thread, partials) = (e.b.u32(0), tile.empty_softmax(e), e.lane, partials_buffer(e, tile.ty));
    let layouts: Vec<Layout> = keyed(attention).map(|factor| Layout::new(e, attention, factor, width)).collect();
    let group = Group {
        line: tile.row(e, zero),
        shares: e.shared("shares", tile.ty, PER_KEY * (KEYS + KEYS_ABREAST)),
        weights: e.shared("weights", tile.ty, FlashDecoding::MAX_SPLITS),
        peak: e.b.declare("peak", nothing.peak),
        total: e.b.declare("total", nothing.total),
        tile,
    };
    let (tile, tuning, sum) = (&group.tile, e.tuning, e.b.declare("sum", nothing.total));
    let is_first = e.eval(tuning.step.equals(0));
    let first_split = e.eval((tile.family * tile.down + tile.place) * tuning.splits);
    let attend = |e: &mut Emitter| {
        let range = e.share(split, tile.keys.1);
        group.attend(e, &layouts, range, sum);
    };
    e.if_else(is_first, attend, |e| group.add_splits(e, partials, first_split, sum));

    let (total, sum, is_writer) = (e.b.get(group.total), e.b.get(sum), e.eval(thread.equals(0)));
    let total = if attention.softmax.is_some() { e.combine_group(Reduction::Sum, total) } else { total };
    let (state, is_whole) =
        (OnlineSoftmax { peak: e.b.get(group.peak), total }, e.eval(tuning.active_splits.equals(1)));
    let finish = |e: &mut Emitter| {
        let scale = tile.finish_row(e, &group.line, state, is_writer);
        e.when(thread.below(tile.extent[1]), |e| tile.finish_run(e, &group.line, thread, &[sum], scale));
    };
    e.if_else(is_whole, finish, |e| {
        let index = e.eval((first_split + split) * PARTIALS + thread);
        e.store(partials, index, sum);
        e.when(is_writer, |e| {
            for (at, value) in [(COLUMNS, state.peak), (COLUMNS + 1, state.total)] {
                e.store(partials, index + at, value);
            }
        });
    });
    e.b.fit_groups(RESIDENT);
    let (partials, size) = (vec![(tile.ty, PARTIALS)], group_of(THREADS));
    Variant { partials, passes: 1, ..group.tile.finish(e, size, FlashDecoding) }
}

impl Layout {
    fn new(e: &mut Emitter, attention: &Attention, factor: (&Factor, &[Dim], bool), width: u32) -> Layout {
        let (thread, axes) = (e.lane, attention.footprint.axes(factor.1));
        let width = if suits_vectors(factor) { width } else { 1 };
        e.whole_vectors.extend((width > 1).then(|| split_axes(&axes).1.to_vec()));
        let (slot, member, abreast) = match factor.2 {
            true => (e.eval(thread / PER_KEY % KEYS_ABREAST), e.eval(thread % PER_KEY), BANKS / PER_KEY),
            false => (e.eval(thread % KEYS_ABREAST), e.eval(thread / KEYS_ABREAST % PER_KEY), KEYS_ABREAST),
        };
        Layout { slot, member, width, axes, abreast }
    }
}

fn accumulate(e: &mut Emitter, sums: Memory, index: Value, [a, b]: [Value; 2]) {
    let earlier = e.load(sums, index);
    let sum = fused(e, a, b, earlier);
    e.store(sums, index, sum);
}

impl Group<'_> {
    /// Leaves the sum of this thread's column in `sum`.
    fn attend(&self, e: &mut Emitter, layouts: &[Layout], range: (Value, Value), sum: Variable) {
        let (tile, layout, zero) = (&self.tile, &layouts[layouts.len() - 1], e.b.constant(self.tile.ty, 0));
        let sums = Registers::new(e, "sums", [1, COLUMNS / PER_KEY], zero).memory;
        e.each_chunk(range, KEYS, |e, start, count| {
            let keys = Chunk { start, count };
            let products =
                tile.attention.inner.iter().zip(layouts).map(|(inner, layout)| self.score(e, inner, layout, keys));
            let products: Vec<Value> = products.collect();
            if let Some(factor) = self.weigh(e, &products, keys) {
                e.unrolled(COLUMNS / PER_KEY, |e, index| e.store(sums, index, sums.at(index) * factor));
            }
            e.b.barrier();
            self.add_values(e, layout, keys, sums);
        });
        let (line, width) = (COLUMNS + BANKS / layout.abreast, layout.width);
        e.unrolled(COLUMNS / PER_KEY / width, |e, run| {
            let (access, first) = (e.eval(run * PER_KEY + layout.member), e.eval(run * width));
            let own: Vec<_> = (0..width).map(|at| e.load(sums, first + at)).collect();
            let column = e.eval(access * width);
            e.store_run(self.shares, layout.slot * line + column, &own);
        });
        let thread = e.lane;
        let total = self.add_shares(e, thread, [KEYS_ABREAST, line]);
        e.set(sum, total);
    }

    /// Waits for the shares, and adds up one place of this many lines of this length.
    fn add_shares(&self, e: &mut Emitter, place: Value, [lines, len]: [u32; 2]) -> Value {
        let sum = e.zeroed("sum", self.tile.ty);
        e.b.barrier();
        e.unrolled(lines, |e, line| e.update(sum, Binary::Add, self.shares.at(line * len + place)));
        e.b.get(sum)
    }

    /// Gives `body` each of a thread's iterations, with its key's number and position. One past the end has
    /// the last key's position, since a branch would keep the loads apart.
    fn each_key(
        &self,
        e: &mut Emitter,
        slot: Value,
        keys: Chunk,
        body: impl FnOnce(&mut Emitter, Value, Value, &Point),
    ) {
        e.unrolled(OWN_KEYS, |e, trip| {
            let key = e.eval(trip * KEYS_ABREAST + slot);
            let (_, nearest) = keys.nearest(e, key);
            let point = self.line.and(&self.tile.at(e, &self.tile.attention.depth, keys.start, nearest));
            body(e, trip, key, &point);
        });
    }

    /// The inner product of the key with this thread's number.
    fn score(&self, e: &mut Emitter, inner: &Inner, layout: &Layout, keys: Chunk) -> Value {
        let (zero, len, step) = (e.b.constant(self.tile.ty, 0), e.count(&inner.over), e.b.u32(PER_KEY * layout.width));
        let (scores, first) =
            (Registers::new(e, "scores", [1, OWN_KEYS], zero).memory, e.eval(layout.member * layout.width));
        e.each(first, len, step, |e, depth| {
            let points = e.neighbours(&layout.axes, depth, layout.width);
            let query: Vec<Value> =
                points.iter().map(|point| e.value(inner.factors[0].node, &self.line.and(point))).collect();
            self.each_key(e, layout.slot, keys, |e, trip, _, key| {
                for (point, &query) in points.iter().zip(&query) {
                    let key = e.value(inner.factors[1].node, &key.and(point));
                    accumulate(e, scores, trip, [query, key]);
                }
            });
        });
        let line = KEYS + layout.abreast;
        if inner.node != self.tile.attention.inner[0].node {
            e.b.barrier();
        }
        e.unrolled(OWN_KEYS, |e, trip| {
            let (key, share) = (e.eval(trip * KEYS_ABREAST + layout.slot), e.load(scores, trip));
            e.store(self.shares, layout.member * line + key, share);
        });
        let key = e.eval(e.lane % KEYS);
        self.add_shares(e, key, [PER_KEY, line])
    }

    /// Stores the weights, with zeros for the keys that do not exist. Gives a softmax's factor for the sums.
    fn weigh(&self, e: &mut Emitter, products: &[Value], keys: Chunk) -> Option<Value> {
        let (tile, thread, absent) = (&self.tile, e.lane, self.tile.no_weight(e));
        let has_key = e.eval(thread.below(keys.count));
        let mut weight = e.or("weight", has_key, absent, |e| {
            let point = self.line.and(&tile.at(e, &tile.attention.depth, keys.start, thread));
            let pair = Pair { point, row: e.b.u32(0), has_key, products: products.to_vec() };
            Work::of(e, tile.attention).compute(e, tile, &pair, &|e, power| e.b.math(Math::Exp, &[power]))
        });
        let factor = tile.attention.softmax.map(|_| {
            let (earlier, highest) = (e.b.get(self.peak), e.combine_group(Reduction::Peak, weight));
            let peak = e.eval(earlier.at_least(highest));
            let (shift, factor) = rise(e, earlier, peak);
            weight = exponential(e, weight, shift);
            e.set(self.peak, peak);
            e.update(self.total, Binary::Mul, factor);
            e.update(self.total, Binary::Add, weight);
            factor
        });
        e.store(self.weights, thread, weight);
        factor
    }

    fn add_values(&self, e: &mut Emitter, layout: &Layout, keys: Chunk, sums: Memory) {
        let (tile, width, zero) = (&self.tile, layout.width, e.b.constant(self.tile.ty, 0));
        e.unrolled(COLUMNS / PER_KEY / width, |e, run| {
            let (access, first) = (e.eval(run * PER_KEY + layout.member), e.eval(run * width));
            let column = e.eval(access * width);
            let (has_column, flat) = (e.eval(column.below(tile.extent[1])), e.eval(tile.origin[1] + column));
            e.when(has_column, |e| {
                let points = e.neighbours(&layout.axes, flat, width);
                self.each_key(e, layout.slot, keys, |e, _, number, key| {
                    let (weight, has_key) = (e.load(self.weights, number), e.eval(number.below(keys.count)));
                    for (point, at) in points.iter().zip(0..) {
                        let (value, index) = (e.value(tile.attention.values.node, &key.and(point)), e.eval(first + at));
                        // An infinity would turn the weight of zero into NaN.
                        let value = e.select(has_key, value, zero);
                        accumulate(e, sums, index, [weight, value]);
                    }
                });
            });
        });
    }

    /// Weighs each split by how far its own peak lies below the row's.
    fn add_splits(&self, e: &mut Emitter, partials: Memory, first_split: Value, sum: Variable) {
        let (splits, thread, is_softmax) = (e.tuning.splits, e.lane, self.tile.attention.softmax.is_some());
        let load = |e: &mut Emitter, split: Value, at: Value| e.load(partials, (first_split + split) * PARTIALS + at);
        if is_softmax {
            let [peak_at, total_at] = [COLUMNS, COLUMNS + 1].map(|at| e.b.u32(at));
            e.each_of(splits, |e, split| {
                let peak = load(e, split, peak_at);
                e.update(self.peak, Binary::Max, peak);
            });
            let own = e.b.get(self.peak);
            let peak = e.combine_group(Reduction::Peak, own);
            e.set(self.peak, peak);
            e.each_of(splits, |e, split| {
                let (own, total) = (load(e, split, peak_at), load(e, split, total_at));
                let factor = rise(e, own, peak).1;
                let total = e.eval(total * factor);
                e.store(self.weights, split, factor);
                e.update(self.total, Binary::Add, total);
            });
            e.b.barrier();
        }
        e.unrolled_by(2 * OWN_KEYS, splits, |e, split| {
            let factor = if is_softmax { e.load(self.weights, split) } else { e.b.float(self.tile.ty, 1.0) };
            let share = load(e, split, thread);
            e.update(sum, Binary::Add, share * factor);
        });
    }
}
