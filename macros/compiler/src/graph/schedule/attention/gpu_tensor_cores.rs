//! Flash attention in half precision on NVIDIA's tensor cores, with the scores, the weights and the sums in registers.
//!
//! The queries stay in shared memory. Chunks of keys and values take turns in two stages of it, so the
//! next is on its way while one is multiplied. A subgroup has its own rows, and four lanes share each of
//! them. The sums of one product lie in the lanes just as the left factor of the next must.

use std::collections::BTreeSet;

use kernova_schedules::HALF_VECTOR;
use kernova_schedules::attention::MmaFlashAttention;

use super::gpu_precision::{LEAST_PEAK, Splitter, quick_exp};
use super::gpu_registers::{Registers, across_row, trade};
use super::gpu_staging::{Block, comes_in_vectors};
use super::gpu_weights::{Pair, Work};
use super::mask::any;
use super::softmax::{OnlineSoftmax, shift_for};
use super::tile::{Chunk, Tile};
use super::{sharers, tiled};
use crate::graph::plan::{Attention, Inner, Side};
use crate::graph::schedule::emit::{
    Argument, Emitter, Expr, FRAGMENT, LANES, Lowering, MMA_TILE, Point, RESIDENT_TILES, Variant, group_of, half_type,
    has_vectors, mma, native, only_half_precision, split_axes,
};
use crate::graph::tensor::Dim;
use crate::ir::{Binary, Memory, Native, Stmt, Ty, Unary, Value};
use crate::scalar::Prim;

/// The widths of heads that there is a variant for. A narrower head is padded with zeros.
const WIDTHS: [u32; 2] = [64, 128];
const SUBGROUPS: u32 = 4;
const THREADS: u32 = SUBGROUPS * LANES;
/// The lanes that share a row.
const PER_ROW: u32 = 4;

#[derive(Clone, Copy)]
struct Shape {
    width: u32,
    /// The MMA tiles of rows that each subgroup has. With two, each load of keys or values feeds twice the work.
    mma_tiles: u32,
    keys: u32,
}

impl Shape {
    /// The largest whose sums and scores leave a thread enough of its 255 registers.
    fn new(width: u32, inner_products: usize) -> Shape {
        Shape { width, mma_tiles: 128 / width, keys: 64 / inner_products as u32 }
    }

    /// The MMA tiles that cover a head's width, as a constant.
    fn mma_tiles_across(self, e: &mut Emitter, dims: &[Dim]) -> Value {
        let len = if dims.len() == 1 { e.count(dims) } else { e.b.u32(self.width) };
        let len = e.eval(len.at_most(self.width));
        e.count_chunks(len, MMA_TILE)
    }

    /// The rows that a thread has a share in.
    fn own_rows(self) -> u32 {
        self.mma_tiles * MMA_TILE / FRAGMENT
    }
}

struct Group<'a> {
    tile: Tile<'a>,
    shape: Shape,
    half: Prim,
    work: Work,
    splitter: Splitter,
    /// The first row of this thread's subgroup, and its place among the lanes that share a row.
    top: Value,
    member: Value,
    /// The queries and the keys of each inner product.
    factors: Vec<[Block; 2]>,
    /// In a gradient these may be the block of some keys, and then need no filling.
    values: (Block, bool),
    /// What the [`Work`] computes ahead.
    of_rows: Registers,
    of_keys: Memory,
    sums: Registers,
    /// For a softmax, the greatest logit and this thread's share of the total. Otherwise the greatest magnitude.
    peaks: Registers,
    totals: Registers,
}

/// The stages that share scores use tensor cores only if all of them can.
pub(crate) fn lower(stage: &mut Lowering) {
    let Some((attention, is_shared)) = tiled(stage.job) else { return };
    let sharers = sharers(stage.job, &attention);
    let mut half_types = sharers.iter().map(|(job, attention)| {
        let factors = attention.inner.iter().flat_map(|inner| &inner.factors).chain([&attention.values]);
        half_type(*job, attention.matmul, &factors.map(|factor| factor.node).collect::<Vec<_>>())
    });
    let Some(half) = half_types.next().flatten().filter(|&half| half_types.all(|other| other == Some(half))) else {
        return;
    };
    let widths: BTreeSet<&Vec<Dim>> = sharers.iter().flat_map(|(_, attention)| attention.widths()).collect();
    for width in WIDTHS {
        stage.add_narrow(only_half_precision(half), |e| {
            e.bounds.extend(widths.iter().map(|&dims| (dims.clone(), width)));
            emit(e, &attention, half, width, is_shared)
        });
    }
}

fn emit(e: &mut Emitter, attention: &Attention, half: Prim, width: u32, is_shared: bool) -> Variant {
    let shape = Shape::new(width, attention.inner.len());
    // A model has few widths of heads. As constants they save the tests around copies, and the work on padding.
    for dims in attention.widths() {
        if let [dim] = dims[..]
            && e.graph.fixed_size(dim).is_none()
        {
            e.specialize(Argument::Size(e.graph.original(dim)), width);
        }
    }
    let tile = Tile::heaviest_first(e, attention, [SUBGROUPS * shape.mma_tiles * MMA_TILE, width]);
    let has_vectors = comes_in_vectors(e, &attention.values, [&attention.columns, &attention.depth]);
    let may_skip = tile.prescan(e, shape.keys, (has_vectors, HALF_VECTOR));
    let group = Group::new(e, tile, shape, half);

    // Only a result that is not finite can be wrong for want of care, so only then is it worked out again.
    e.labelled(|e, done| {
        e.unrolled_by(1, 2, |e, attempt| {
            let with_care = e.eval(attempt.equals(1));
            group.clear(e);
            group.go_through_keys(e, may_skip, with_care);
            let is_suspect = group.is_suspect(e);
            e.unless(is_suspect, |e| e.b.push(Stmt::Break(done)));
        });
    });
    group.epilogue(e);
    e.b.fit_groups(RESIDENT_TILES);
    let schedule = MmaFlashAttention { is_shared, tile: group.tile.shape };
    group.tile.finish_with_prescan(e, group_of(THREADS), schedule)
}

impl<'a> Group<'a> {
    /// Starts to fill the blocks of queries.
    fn new(e: &mut Emitter, tile: Tile<'a>, shape: Shape, half: Prim) -> Group<'a> {
        let (attention, first, rows) = (tile.attention, e.b.u32(0), shape.own_rows());
        let factors = attention.inner.iter().map(|inner| {
            let queries = Block::new(e, "queries", &inner.factors[0], half, [tile.shape[0], shape.width], 1);
            let operand = tile.factor(e, inner, 0, tile.rows());
            queries.fill(e, first, &operand, THREADS);
            [queries, Block::new(e, "keys", &inner.factors[1], half, [shape.keys, shape.width], 2)]
        });
        let factors: Vec<[Block; 2]> = factors.collect();
        let is_values =
            |inner: &Inner| inner.factors[1].node == attention.values.node && inner.over == attention.columns;
        let values = match attention.inner.iter().position(is_values) {
            Some(inner) => (factors[inner][1].transposed(), false),
            None => (Block::new(e, "values", &attention.values, half, [shape.width, shape.keys], 2), true),
        };
        let (work, subgroup) = (Work::of(e, attention), e.eval(e.lane / LANES % SUBGROUPS));
        let [of_rows, of_keys] = [Side::Rows, Side::Keys].map(|side| work.ahead(side).len().max(1) as u32);
        let [zero, single, sum] = [tile.ty, Ty::F32, half.format().ty()].map(|ty| e.b.constant(ty, 0));
        work.hoist(e);
        let group = Group {
            splitter: Splitter::new(e, half.format()),
            top: e.eval(subgroup * (shape.mma_tiles * MMA_TILE)),
            member: e.eval(e.lane % PER_ROW),
            of_rows: Registers::new(e, "of_rows", [rows, of_rows], zero),
            of_keys: e.shared("of_keys", tile.ty, 2 * of_keys * shape.keys),
            sums: Registers::new(e, "sums", [rows, shape.width / PER_ROW], sum),
            peaks: Registers::new(e, "peaks", [rows, 1], single),
            totals: Registers::new(e, "totals", [rows, 1], single),
            tile,
            shape,
            half,
            work,
            factors,
            values,
        };
        e.unrolled(rows, |e, own| {
            let line = group.nearest_row(e, own);
            for (&node, at) in group.work.ahead(Side::Rows).iter().zip(0..) {
                let value = e.value(node, &line);
                group.of_rows.set(e, own, at, value);
            }
        });
        group
    }

    /// One of this thread's rows, among those of the tile.
    fn row(&self, e: &mut Emitter, own: Value) -> Value {
        let first = e.eval(self.top + e.lane / PER_ROW % FRAGMENT);
        e.eval(own * FRAGMENT + first)
    }

    fn nearest_row(&self, e: &mut Emitter, own: Value) -> Point {
        let row = self.row(e, own);
        self.tile.nearest_row(e, row)
    }

    /// The key or the column that this number of a thread's row is for: two neighbours from each fragment.
    fn across(&self, e: &mut Emitter, number: Value) -> Value {
        let (fragment, second) = (e.eval(number / 2), e.eval(number % 2));
        let within = e.eval(fragment * FRAGMENT + second);
        e.eval(self.member * 2 + within)
    }

    fn clear(&self, e: &mut Emitter) {
        let least = if self.tile.attention.softmax.is_some() { f64::NEG_INFINITY } else { LEAST_PEAK };
        for (registers, ty, first) in
            [(self.sums, self.half.format().ty(), 0.0), (self.peaks, Ty::F32, least), (self.totals, Ty::F32, 0.0)]
        {
            let first = e.b.float(ty, first);
            registers.fill(e, first);
        }
    }

    /// Each iteration starts to fetch the next chunk that is needed, and multiplies the one before it.
    fn go_through_keys(&self, e: &mut Emitter, may_skip: Value, with_care: Value) {
        let (tile, most, zero, label) = (&self.tile, self.shape.keys, e.b.u32(0), e.b.label());
        let end = e.count_chunks(tile.keys.1, most);
        let [arrived, wanted, trips] =
            [("arrived", end), ("wanted", zero), ("turn", zero)].map(|(name, first)| e.b.declare(name, first));
        let body = e.block(|e| {
            let (from, trip) = (e.b.get(wanted), e.b.get(trips));
            let stage = e.eval(trip % 2);
            let (current, next) = (e.b.get(arrived), tile.next_needed(e, may_skip, [from, end], most));
            native(e, Native::Commit, &[], &[]);
            native(e, Native::Wait(0), &[], &[]);
            // The current chunk has now arrived for all threads, and none still reads the other stage.
            e.b.barrier();
            let (has_current, has_next, other) =
                (e.eval(current.below(end)), e.eval(next.below(end)), e.eval(stage ^ 1));
            e.when(has_next, |e| {
                let keys = tile.chunk(e, next, most);
                self.fill(e, stage, keys);
            });
            e.when(has_current, |e| {
                let keys = tile.chunk(e, current, most);
                self.attend(e, other, keys, with_care);
            });
            e.unless(has_next, |e| e.b.push(Stmt::Break(label)));
            let [after, trip] = [next, trip].map(|value| e.eval(value + 1));
            [(arrived, next), (wanted, after), (trips, trip)].into_iter().for_each(|(to, value)| e.set(to, value));
        });
        e.b.push(Stmt::Loop { label, body });
    }

    fn fill(&self, e: &mut Emitter, stage: Value, keys: Chunk) {
        let tile = &self.tile;
        for (inner, [_, block]) in tile.attention.inner.iter().zip(&self.factors) {
            let operand = tile.factor(e, inner, 1, keys);
            block.fill(e, stage, &operand, THREADS);
        }
        if let (block, true) = self.values {
            block.fill(e, stage, &tile.values(keys), THREADS);
        }
        e.each_of(keys.count, |e, key| {
            let point = tile.batch.and(&tile.at(e, &tile.attention.depth, keys.start, key));
            for (&node, number) in self.work.ahead(Side::Keys).iter().zip(0..) {
                let (index, value) = (e.eval(self.place_of_key(stage, number, key)), e.value(node, &point));
                e.store(self.of_keys, index, value);
            }
        });
    }

    fn place_of_key(&self, stage: Value, number: u32, key: Value) -> Expr {
        (stage + 2 * number) * self.shape.keys + key
    }

    fn attend(&self, e: &mut Emitter, stage: Value, keys: Chunk, with_care: Value) {
        let (tile, attention) = (&self.tile, self.tile.attention);
        let products = attention.inner.iter().zip(&self.factors);
        let scores: Vec<_> = products.map(|(inner, &blocks)| self.scores(e, inner, blocks, stage)).collect();
        // Most chunks are whole and far from the mask's edge, and there no weight needs a test.
        let (is_whole, corners) = (e.eval(keys.count.equals(self.shape.keys)), tile.corners(e, keys));
        let is_plain = match corners {
            _ if e.graph[attention.weights].faults => e.b.bool(false),
            Some([_, is_clear]) => e.eval(is_whole & is_clear),
            None => is_whole,
        };
        let weigh = |e: &mut Emitter, is_plain| self.weigh(e, &scores, (stage, keys), is_plain, corners.is_some());
        e.if_else(is_plain, |e| weigh(e, true), |e| weigh(e, false));
        let add_values = |e: &mut Emitter, with_care| {
            let scales = self.follow_peaks(e, scores[0]);
            self.add_values(e, [scores[0], scales], stage, with_care);
        };
        e.if_else(with_care, |e| add_values(e, true), |e| add_values(e, false));
    }

    fn scores(&self, e: &mut Emitter, inner: &Inner, [queries, keys]: [Block; 2], stage: Value) -> Registers {
        let (zero, first) = (e.b.constant(self.half.format().ty(), 0), e.b.u32(0));
        let scores = Registers::new(e, "scores", [self.shape.own_rows(), self.shape.keys / PER_ROW], zero);
        let (steps, across) = (self.shape.mma_tiles_across(e, &inner.over), e.b.u32(self.shape.keys / MMA_TILE));
        e.unrolled_by(self.shape.width / MMA_TILE, steps, |e, step| {
            let depth = e.eval(step * MMA_TILE);
            let left = (0..self.shape.mma_tiles).map(|mma_tile| {
                let place = e.eval(self.top + mma_tile * MMA_TILE);
                (mma_tile, queries.mma_tile(e, first, [place, depth], 0))
            });
            let left: Vec<_> = left.collect();
            self.multiply(e, &left, (keys, [stage, depth, across]), scores);
        });
        scores
    }

    /// Adds the products of some MMA tiles of rows, each with its number, and some MMA tiles of a block. Those
    /// are in this stage, at this depth, and this many.
    fn multiply(&self, e: &mut Emitter, left: &[(u32, Vec<Value>)], right: (Block, [Value; 3]), sums: Registers) {
        let (format, (block, [stage, depth, across])) = (self.half.format(), right);
        e.unrolled_by(block.shape[0] / MMA_TILE, across, |e, step| {
            let (place, first) = (e.eval(step * MMA_TILE), e.eval(step * (MMA_TILE / PER_ROW)));
            let right = block.mma_tile(e, stage, [place, depth], 1);
            for ((mma_tile, left), side) in left.iter().flat_map(|left| [(left, 0), (left, 1)]) {
                let places = [0, 1, 2, 3].map(|at| (2 * mma_tile + at / 2) * sums.line + 2 * side + at % 2);
                let places = places.map(|place| e.eval(first + place));
                mma(e, format, [left, &right[2 * side as usize..][..2]], sums.memory, places);
            }
        });
    }

    /// Turns the first scores into logits or weights.
    fn weigh(&self, e: &mut Emitter, scores: &[Registers], at: (Value, Chunk), is_plain: bool, knows_mask: bool) {
        let (tile, attention, (stage, keys)) = (&self.tile, self.tile.attention, at);
        let no_lift = e.b.float(Ty::F32, 0.0);
        e.unrolled(scores[0].line, |e, number| {
            let key = self.across(e, number);
            let (has_key, key) = if is_plain { (e.b.bool(true), key) } else { keys.nearest(e, key) };
            let column = tile.batch.and(&tile.at(e, &attention.depth, keys.start, key));
            for (&node, number) in self.work.ahead(Side::Keys).iter().zip(0..) {
                e.remember(node, &column, self.of_keys.at(self.place_of_key(stage, number, key)));
            }
            e.unrolled(self.shape.own_rows(), |e, own| {
                let point = self.nearest_row(e, own).and(&column);
                for (&node, at) in self.work.ahead(Side::Rows).iter().zip(0..) {
                    e.remember(node, &point, self.of_rows.at(own, at));
                }
                if let Some(mask) = attention.mask.filter(|_| is_plain && knows_mask) {
                    let shows = e.b.bool(mask.truth);
                    e.remember(mask.condition, &point, shows);
                }
                let products = scores.iter().map(|scores| e.cast(scores.at(own, number), tile.ty));
                let pair = Pair { products: products.collect(), point, row: self.row(e, own), has_key };
                let weight = self.work.weight(e, tile, pair, &|e, power| quick_exp(e, power, no_lift));
                scores[0].set(e, own, number, weight);
            });
        });
    }

    /// Raises each row's peak and scales its sums to match. Gives the shift for its logits, or its weights' scale.
    fn follow_peaks(&self, e: &mut Emitter, weights: Registers) -> Registers {
        let (is_softmax, zero) = (self.tile.attention.softmax.is_some(), e.b.float(Ty::F32, 0.0));
        let scales = Registers::new(e, "scales", [weights.rows, 1], zero);
        e.unrolled(weights.rows, |e, own| {
            let earlier = e.load(self.peaks.memory, own);
            let peak = e.b.declare("peak", earlier);
            e.unrolled(weights.line, |e, number| {
                let weight = e.cast(weights.at(own, number), Ty::F32);
                let size = if is_softmax { weight } else { e.b.unary(Unary::Abs, weight) };
                e.update(peak, Binary::Max, size);
            });
            let peak = e.b.get(peak);
            let peak = across_row(e, Binary::Max, peak);
            let (scale, factor) = if is_softmax {
                let shift = shift_for(e, peak);
                let fall = e.eval(earlier - shift);
                (shift, quick_exp(e, fall, zero))
            } else {
                (self.splitter.scales(e, peak)[0], self.splitter.rescale(e, earlier, peak))
            };
            e.store(self.peaks.memory, own, peak);
            e.store(scales.memory, own, scale);
            for registers in [self.sums, self.totals] {
                e.unrolled(registers.line, |e, number| {
                    let sum = e.cast(registers.at(own, number), Ty::F32);
                    registers.set(e, own, number, sum * factor);
                });
            }
        });
        scales
    }

    fn add_values(&self, e: &mut Emitter, [weights, scales]: [Registers; 2], stage: Value, with_care: bool) {
        let (lift, across) = (self.splitter.lift(e), self.shape.mma_tiles_across(e, &self.tile.attention.columns));
        let scaled = |e: &mut Emitter, own: Value, number: Value| {
            let (weight, scale) = (e.eval(weights.at(own, number)), e.load(scales.memory, own));
            let weight = e.cast(weight, Ty::F32);
            if self.tile.attention.softmax.is_none() {
                return e.eval(weight * scale);
            }
            let shifted = e.eval(weight - scale);
            let weight = quick_exp(e, shifted, lift);
            e.store(self.totals.memory, own, self.totals.memory.at(own) + weight);
            weight
        };
        e.unrolled(self.shape.keys / MMA_TILE, |e, step| {
            let (depth, first) = (e.eval(step * MMA_TILE), e.eval(step * (MMA_TILE / PER_ROW)));
            let mut parts = [Vec::new(), Vec::new()];
            for mma_tile in 0..self.shape.mma_tiles {
                let fragments = [0, 1, 2, 3].map(|fragment| {
                    let own = e.b.u32(2 * mma_tile + fragment % 2);
                    let numbers = [0, 1].map(|second| e.eval(first + (fragment / 2 * 2 + second)));
                    let pair = numbers.map(|number| scaled(e, own, number));
                    self.splitter.split(e, pair, with_care)
                });
                (0..2).for_each(|part| parts[part].push((mma_tile, fragments.map(|halves| halves[part]).to_vec())));
            }
            self.multiply(e, &parts.concat(), (self.values.0, [stage, depth, across]), self.sums);
        });
    }

    fn is_suspect(&self, e: &mut Emitter) -> Value {
        any(e, |e, note| {
            e.unrolled(self.sums.rows * self.sums.line, |e, index| {
                let sum = e.load(self.sums.memory, index);
                let is_finite = e.b.unary(Unary::IsFinite, sum);
                note(e, !is_finite);
            });
        })
    }

    fn epilogue(&self, e: &mut Emitter) {
        let (tile, axes) = (&self.tile, self.tile.attention.footprint.axes(&self.tile.attention.columns));
        let axis = split_axes(&axes).1;
        let ends_with_it = |write: &(_, usize)| e.plan.slots[write.1].axes.last() == axis.last();
        let has_vectors = if e.stage.writes.iter().any(ends_with_it) { has_vectors(e, axis) } else { e.b.bool(false) };
        e.unrolled_by(1, self.sums.rows, |e, own| {
            let (row, peak, total) = (self.row(e, own), self.peaks.take(e, 1)[0], self.totals.take(e, 1)[0]);
            let undo = if tile.attention.softmax.is_some() {
                self.splitter.unlift(e)
            } else {
                self.splitter.scales(e, peak)[1]
            };
            let total = across_row(e, Binary::Add, total);
            let [peak, total, undo] = [peak, e.eval(total * undo), undo].map(|value| e.cast(value, tile.ty));
            let (has_row, is_first, point) =
                (e.eval(row.below(tile.extent[0])), e.eval(self.member.equals(0)), self.nearest_row(e, own));
            let is_writer = e.eval(has_row & is_first);
            let scale = tile.finish_row(e, &point, OnlineSoftmax { peak, total }, is_writer);
            let scale = e.eval(scale * undo);
            let finish = |e: &mut Emitter, column: Value, sums: &[Value]| {
                e.when(has_row & column.below(tile.extent[1]), |e| tile.finish_run(e, &point, column, sums, scale));
            };
            e.unrolled_by(1, self.sums.line / FRAGMENT, |e, number| {
                let (sums, first) = (self.sums.take(e, FRAGMENT), e.eval(number * FRAGMENT));
                let sums: Vec<Value> = sums.into_iter().map(|sum| e.cast(sum, tile.ty)).collect();
                let as_vector = |e: &mut Emitter| {
                    let neighbours = trade(e, sums.clone(), self.member);
                    let column = e.eval((number * PER_ROW + self.member) * FRAGMENT);
                    finish(e, column, &neighbours);
                };
                e.if_else(has_vectors, as_vector, |e| {
                    let sums: Vec<_> = sums.iter().map(|&sum| e.b.declare("sum", sum)).collect();
                    e.each_run(&sums, 1, |e, at, sum| {
                        let (number, sum) = (e.eval(first + at), e.b.get(sum[0]));
                        let column = self.across(e, number);
                        finish(e, column, &[sum]);
                    });
                });
            });
        });
    }
}
