//! Flash attention in a GPU's ordinary arithmetic, in 15 KiB of shared memory so that every device can run it.
//!
//! The group is 16 × 8 threads. Each has four neighbouring rows, and of those every eighth key and every
//! eighth column. Both products go through shared memory in slices, and a thread fetches its part of the next
//! while it multiplies one. The left slices of the second product are the weights, from its registers.
//!
//! One variant multiplies queries and keys of `f16` as cooperative matrices. The weights are no halves, so they stay as they are.

use kernova_schedules::attention::{CooperativeFlashAttention, FlashAttention};
use kernova_schedules::{HALF_VECTOR, Schedule, VECTOR};

use super::gpu_weights::{Pair, Work};
use super::softmax::{OnlineSoftmax, exponential, rise};
use super::tile::{Chunk, Tile};
use super::{sharers, tiled};
use crate::graph::plan::{Attention, Inner, Side};
use crate::graph::schedule::emit::{
    Emitter, Fragments, Lowering, Operand, Point, RESIDENT_TILES, Variant, group_of, half_type, only_f16,
};
use crate::intrinsics::Math;
use crate::ir::{Binary, FRAGMENT_SIDE, FRAGMENT_THREADS, Memory, Value, Variable};
use crate::scalar::Prim;

/// The threads that share a row, and all of them.
const PER_ROW: u32 = 8;
const THREADS: u32 = 128;
/// The rows and the keys of a tile, and half of its columns. Most heads need only the first half.
const SIDE: u32 = FlashAttention::TILE[0];
const _: () = assert!(FlashAttention::TILE[1] == 2 * SIDE);
const OWN: u32 = SIDE / PER_ROW;
/// The depth of a slice.
const STEP: u32 = 16;
/// The lines of the left and the right slice, with padding against bank conflicts that keeps vectors aligned.
const LINES: [u32; 2] = [SIDE + VECTOR, 2 * SIDE + VECTOR];

/// The same for slices of halves, and for the scores of a fragment's keys.
const HALF_LINE: u32 = STEP + HALF_VECTOR;

/// A variable for each of a thread's rows.
type Column = [Variable; VECTOR as usize];

struct Group<'a> {
    tile: Tile<'a>,
    work: Work,
    /// This thread's first row, and its place among those that share it.
    top: Value,
    member: Value,
    /// The position of each of its rows. Those past the end have the last one's.
    lines: Vec<Point>,
    slices: [Memory; 2],
    /// A number from each thread for each of its rows.
    shares: Memory,
    sums: Vec<Column>,
    peaks: Column,
    /// This thread's share of each total.
    totals: Column,
}

pub(crate) fn lower(stage: &mut Lowering) {
    let Some((attention, is_shared)) = tiled(stage.job) else { return };
    // The stages that share scores use cooperative matrices only if all of them can.
    let mut half_types = sharers(stage.job, &attention).into_iter().map(|(job, attention)| {
        let factors = attention.inner.iter().flat_map(|inner| &inner.factors).map(|factor| factor.node);
        half_type(job, attention.matmul, &factors.collect::<Vec<_>>()).filter(|_| !attention.inner.is_empty())
    });
    if let Some(half) = half_types.next().flatten().filter(|&half| half_types.all(|other| other == Some(half))) {
        let schedule = CooperativeFlashAttention { is_shared };
        stage.add_narrow(only_f16(half), |e| emit(e, &attention, Some(half), schedule));
    }
    stage.add(|e| emit(e, &attention, None, FlashAttention { is_shared }));
    stage.is_complete = is_shared;
}

fn emit(e: &mut Emitter, attention: &Attention, half: Option<Prim>, schedule: impl Schedule + 'static) -> Variant {
    let (tile, no) = (Tile::heaviest_first(e, attention, FlashAttention::TILE), e.b.bool(false));
    let may_skip = tile.prescan(e, SIDE, (no, 1));
    let group = Group::new(e, tile);
    let halves =
        half.map(|half| Fragments::new(e, half)).map(|it| (it, [(); 2].map(|()| it.shared(e, SIDE * HALF_LINE))));
    e.each_chunk(group.tile.keys, SIDE, |e, start, count| {
        let keys = Chunk { start, count };
        let skips = group.tile.skips(e, may_skip, keys);
        e.unless(skips, |e| {
            let scores: Vec<_> = attention.inner.iter().map(|inner| group.scores(e, inner, keys, halves)).collect();
            group.weigh(e, &scores, keys);
            let shifts = attention.softmax.map(|_| group.follow_peaks(e, &scores[0]));
            group.add_values(e, &scores[0], shifts, keys);
        });
    });
    group.epilogue(e);
    e.b.fit_groups(RESIDENT_TILES);
    group.tile.finish_with_prescan(e, group_of(THREADS), schedule)
}

fn columns(e: &mut Emitter, name: &str, count: u32, first: Value) -> Vec<Column> {
    (0..count).map(|_| std::array::from_fn(|_| e.b.declare(name, first))).collect()
}

/// Moves the contents of some columns up, and puts these at the end. A loop can then treat the first few on
/// each iteration, with no array.
fn rotate(e: &mut Emitter, columns: &[Column], by: usize, last: &[Value]) {
    let variables = columns.concat();
    let moved = e.get_all(&columns[by..].concat());
    variables.into_iter().zip(moved.iter().chain(last)).for_each(|(variable, &value)| e.set(variable, value));
}

/// Takes `depth` in slices. `fetch` gets the start of each, and `store` gets what was fetched.
fn each_slice<Fetched>(
    e: &mut Emitter,
    depth: Value,
    fetch: impl FnOnce(&mut Emitter, Value) -> Fetched,
    store: impl FnOnce(&mut Emitter, Fetched),
    multiply: impl FnOnce(&mut Emitter),
) {
    let slices = e.count_chunks(depth, STEP);
    e.up_to(slices + 1, 1, |e, trip| {
        let start = e.eval(trip * STEP);
        let (fetched, is_first, has_more) = (fetch(e, start), e.eval(trip.equals(0)), e.eval(trip.below(slices)));
        e.unless(is_first, |e| {
            multiply(e);
            e.b.barrier();
        });
        e.when(has_more, |e| {
            store(e, fetched);
            e.b.barrier();
        });
    });
}

/// The places and depths of a slice that this thread fetches. Eight neighbouring threads read one sector,
/// whichever way the factor's memory runs.
fn own_places(e: &mut Emitter, operand: &Operand) -> Vec<[Value; 2]> {
    let (thread, abreast) = (e.thread_among(THREADS), if operand.factor.along_depth { 8 } else { SIDE });
    let (slow, fast) = (e.eval(thread / abreast), e.eval(thread % abreast));
    let first = if operand.factor.along_depth { [slow, fast] } else { [fast, slow] };
    let steps = if operand.factor.along_depth { [THREADS / 8, 8] } else { [SIDE, THREADS / SIDE] };
    let offsets = (0..SIDE / steps[0]).flat_map(|place| (0..STEP / steps[1]).map(move |depth| [place, depth]));
    offsets.map(|offset| [0, 1].map(|way| e.eval(first[way] + offset[way] * steps[way]))).collect()
}

/// This thread's numbers of the slice that starts at this place and depth of an operand, with zeros outside it.
/// A vector of the right slice holds keys or columns that are [`PER_ROW`] apart.
fn fetch(e: &mut Emitter, operand: &Operand, side: usize, start: [Value; 2]) -> Vec<Value> {
    let each = own_places(e, operand).into_iter().map(|[mut place, depth]| {
        if side == 1 {
            let (step, member) = (e.eval(place % VECTOR), e.eval(place / VECTOR % PER_ROW));
            let (span, within) = (e.eval(place / (VECTOR * PER_ROW)), e.eval(step * PER_ROW + member));
            place = e.eval(span * (VECTOR * PER_ROW) + within);
        }
        let at = [e.eval(start[0] + place), e.eval(start[1] + depth)];
        let (exists, ty) = (operand.has(e, at), e.graph[operand.factor.node].prim.ty());
        e.or_zero(exists, ty, |e| {
            let point = operand.point(e, at);
            e.value(operand.factor.node, &point)
        })
    });
    each.collect()
}

impl<'a> Group<'a> {
    fn new(e: &mut Emitter, tile: Tile<'a>) -> Group<'a> {
        let (thread, nothing, work) = (e.lane, tile.empty_softmax(e), Work::of(e, tile.attention));
        // In this order NVIDIA's shared memory serves pairs of lanes with one vector, and stores have no conflicts.
        // From sums of products instead of these masks, NVRTC would compute each address anew.
        let top = e.eval(((thread >> 1) & 0b111000) | ((thread << 2) & 0b100));
        let member = e.eval((thread & 0b110) | ((thread >> 3) & 1));
        let lines = (0..VECTOR).map(|own| {
            let row = e.eval(top + own);
            let line = tile.nearest_row(e, row);
            work.ahead(Side::Rows).iter().for_each(|&node| _ = e.value(node, &line));
            line
        });
        let lines = lines.collect();
        work.hoist(e);
        Group {
            slices: [("left", LINES[0]), ("right", LINES[1])].map(|(name, line)| e.shared(name, tile.ty, STEP * line)),
            shares: e.shared("shares", tile.ty, PER_ROW * LINES[0]),
            sums: columns(e, "sum", 2 * OWN, nothing.total),
            peaks: columns(e, "peak", 1, nothing.peak)[0],
            totals: columns(e, "total", 1, nothing.total)[0],
            tile,
            work,
            top,
            member,
            lines,
        }
    }

    /// Stores what was fetched in one half of a slice.
    fn store(&self, e: &mut Emitter, operand: &Operand, [side, half]: [usize; 2], fetched: &[Value]) {
        for ([place, depth], &value) in own_places(e, operand).into_iter().zip(fetched) {
            let place = e.eval(place + half as u32 * SIDE);
            e.store(self.slices[side], depth * LINES[side] + place, value);
        }
    }

    /// Adds the product of the left slice and one half of the right one.
    fn multiply(&self, e: &mut Emitter, half: u32, sums: &[Column]) {
        e.unrolled(STEP, |e, depth| {
            let (left, own) = (e.eval(depth * LINES[0] + self.top), e.eval(self.member * VECTOR));
            let (rows, right) = (e.load_run(self.slices[0], left, VECTOR), e.eval(depth * LINES[1] + own));
            for (sums, span) in sums.chunks(VECTOR as usize).zip(0..) {
                let index = e.eval(right + (half * SIDE + span * VECTOR * PER_ROW));
                for (number, sums) in e.load_run(self.slices[1], index, VECTOR).into_iter().zip(sums) {
                    for (&row, &sum) in rows.iter().zip(sums) {
                        e.update(sum, Binary::Add, row * number);
                    }
                }
            }
        });
    }

    fn scores(
        &self,
        e: &mut Emitter,
        inner: &'a Inner,
        keys: Chunk,
        halves: Option<(Fragments, [Memory; 2])>,
    ) -> Vec<Column> {
        let (zero, first) = (e.b.constant(self.tile.ty, 0), e.b.u32(0));
        let scores = columns(e, "score", OWN, zero);
        let operands = [(0, self.tile.rows()), (1, keys)].map(|(side, own)| self.tile.factor(e, inner, side, own));
        if let Some((fragments, slices)) = halves {
            self.multiply_fragments(e, fragments, slices, &operands, &scores);
            return scores;
        }
        each_slice(
            e,
            operands[0].count[1],
            |e, start| [0, 1].map(|side| fetch(e, &operands[side], side, [first, start])),
            |e, fetched| (0..2).for_each(|side| self.store(e, &operands[side], [side, 0], &fetched[side])),
            |e| self.multiply(e, 0, &scores),
        );
        scores
    }

    /// Each subgroup has 16 rows. Their scores reach the threads through the right slice, 16 keys at a time.
    fn multiply_fragments(
        &self,
        e: &mut Emitter,
        fragments: Fragments,
        slices: [Memory; 2],
        operands: &[Operand; 2],
        scores: &[Column],
    ) {
        let (sums, first) = (fragments.sums(e, SIDE / FRAGMENT_SIDE), e.b.u32(0));
        let top = e.eval(e.lane / FRAGMENT_THREADS * (FRAGMENT_SIDE * HALF_LINE));
        let store = |e: &mut Emitter, fetched: [Vec<Value>; 2]| {
            for side in 0..2 {
                for ([place, depth], &value) in own_places(e, &operands[side]).into_iter().zip(&fetched[side]) {
                    e.store(slices[side], place * HALF_LINE + depth, value);
                }
            }
        };
        let multiply = |e: &mut Emitter| {
            let queries = fragments.load(e, slices[0], top, HALF_LINE, false);
            for (&sum, block) in sums.iter().zip(0..) {
                let index = e.b.u32(block * FRAGMENT_SIDE * HALF_LINE);
                let keys = fragments.load(e, slices[1], index, HALF_LINE, true);
                fragments.add_product(e, [queries, keys], sum);
            }
        };
        each_slice(
            e,
            operands[0].count[1],
            |e, start| operands.each_ref().map(|it| fetch(e, it, 0, [first, start])),
            store,
            multiply,
        );
        for (&sum, scores) in sums.iter().zip(scores.chunks((FRAGMENT_SIDE / PER_ROW) as usize)) {
            fragments.store_sum(e, self.slices[1], top, HALF_LINE, sum);
            e.b.barrier();
            for (scores, step) in scores.iter().zip(0..) {
                for (&score, own) in scores.iter().zip(0..) {
                    e.set(score, self.slices[1].at((self.top + own) * HALF_LINE + self.member + step * PER_ROW));
                }
            }
            e.b.barrier();
        }
    }

    /// Turns the first scores into logits or weights, a slice's keys at a time.
    fn weigh(&self, e: &mut Emitter, scores: &[Vec<Column>], keys: Chunk) {
        let (tile, run) = (&self.tile, (STEP / PER_ROW) as usize);
        e.unrolled_by(1, SIDE / STEP, |e, slice| {
            let (first, mut weights) = (e.eval(slice * STEP + self.member), Vec::new());
            for step in 0..run {
                let key = e.eval(first + step as u32 * PER_ROW);
                let (has_key, key) = keys.nearest(e, key);
                let column = tile.at(e, &tile.attention.depth, keys.start, key);
                for (own, line) in self.lines.iter().enumerate() {
                    let products = scores.iter().map(|scores| e.b.get(scores[step][own])).collect();
                    let row = e.eval(self.top + own as u32);
                    let pair = Pair { point: line.and(&column), row, has_key, products };
                    weights.push(self.work.weight(e, tile, pair, &|e, power| e.b.math(Math::Exp, &[power])));
                }
            }
            rotate(e, &scores[0], run, &weights);
            scores[1..].iter().for_each(|scores| rotate(e, scores, run, &[]));
        });
    }

    /// Combines a number for each row among the threads that share it. A barrier must come before the next call.
    fn across_row(&self, e: &mut Emitter, op: Binary, own: Column) -> [Value; VECTOR as usize] {
        let values = own.map(|own| e.b.get(own));
        e.store_run(self.shares, self.member * LINES[0] + self.top, &values);
        e.b.barrier();
        let mut all: Vec<Value> = e.load_run(self.shares, self.top, VECTOR);
        for member in 1..PER_ROW {
            let shares = e.load_run(self.shares, self.top + member * LINES[0], VECTOR);
            all.iter_mut().zip(shares).for_each(|(all, share)| *all = e.b.binary(op, *all, share));
        }
        std::array::from_fn(|own| all[own])
    }

    /// Raises each row's peak and scales its sums to match. Gives what to take from its logits.
    fn follow_peaks(&self, e: &mut Emitter, logits: &[Column]) -> [Value; VECTOR as usize] {
        let earlier = self.peaks.map(|peak| e.b.get(peak));
        for (&peak, &logit) in logits.iter().flat_map(|logits| self.peaks.iter().zip(logits)) {
            e.update(peak, Binary::Max, logit);
        }
        let peaks = self.across_row(e, Binary::Max, self.peaks);
        std::array::from_fn(|own| {
            let (shift, factor) = rise(e, earlier[own], peaks[own]);
            e.set(self.peaks[own], peaks[own]);
            self.sums.iter().chain([&self.totals]).for_each(|sums| e.update(sums[own], Binary::Mul, factor));
            shift
        })
    }

    fn add_values(&self, e: &mut Emitter, weights: &[Column], shifts: Option<[Value; 4]>, keys: Chunk) {
        let (operand, [first, second], run) =
            (self.tile.values(keys), [0, SIDE].map(|at| e.b.u32(at)), (STEP / PER_ROW) as usize);
        let (is_wide, (narrow, wide)) = (e.eval(second.below(self.tile.extent[1])), self.sums.split_at(OWN as usize));
        let store = |e: &mut Emitter, (fetched, start): (Vec<Value>, Value)| {
            self.store(e, &operand, [1, 0], &fetched);
            // The registers have no room to fetch this half ahead too.
            e.when(is_wide, |e| {
                let fetched = fetch(e, &operand, 1, [second, start]);
                self.store(e, &operand, [1, 1], &fetched);
            });
            for (weights, step) in weights[..run].iter().zip(0..) {
                let (mut values, key) = (weights.map(|weight| e.b.get(weight)), e.eval(self.member + step * PER_ROW));
                for ((value, shift), total) in values.iter_mut().zip(shifts.into_iter().flatten()).zip(self.totals) {
                    *value = exponential(e, *value, shift);
                    e.update(total, Binary::Add, *value);
                }
                e.store_run(self.slices[0], key * LINES[0] + self.top, &values);
            }
            rotate(e, weights, run, &[]);
        };
        let multiply = |e: &mut Emitter| {
            self.multiply(e, 0, narrow);
            e.when(is_wide, |e| self.multiply(e, 1, wide));
        };
        each_slice(e, keys.count, |e, start| (fetch(e, &operand, 1, [first, start]), start), store, multiply);
    }

    fn epilogue(&self, e: &mut Emitter) {
        let tile = &self.tile;
        if tile.attention.softmax.is_some() {
            let totals = self.across_row(e, Binary::Add, self.totals);
            self.totals.into_iter().zip(totals).for_each(|(total, value)| e.set(total, value));
        }
        let columns = [&[self.peaks, self.totals][..], &self.sums].concat();
        let by_row: Vec<Variable> =
            (0..VECTOR as usize).flat_map(|own| columns.iter().map(move |all| all[own])).collect();
        e.each_run(&by_row, columns.len() as u32, |e, first, variables| {
            let row = e.eval(self.top + first / columns.len() as u32);
            e.when(row.below(tile.extent[0]), |e| {
                let totals = OnlineSoftmax { peak: e.b.get(variables[0]), total: e.b.get(variables[1]) };
                let (line, is_writer) = (tile.row(e, row), e.eval(self.member.equals(0)));
                let scale = tile.finish_row(e, &line, totals, is_writer);
                e.each_run(&variables[2..], 1, |e, step, sum| {
                    let (column, sum) = (e.eval(step * PER_ROW + self.member), e.b.get(sum[0]));
                    e.when(column.below(tile.extent[1]), |e| tile.finish_run(e, &line, column, &[sum], scale));
                });
            });
        });
    }
}
