//! Attention on a GPU, in 13 KiB of shared memory so that every device can run it.
//!
//! The group is 16 × 16 threads. Each has four neighbouring rows, and of those every sixteenth key and
//! every sixteenth column. The weights pass through shared memory between the two products.

use super::super::Variant;
use super::super::blocks::{Part, each_stretch};
use super::super::emitter::Emitter;
use super::super::tiles::RESIDENT_TILES;
use super::{FEWEST_GPU_ROWS, Stretch, Tile, Totals, exponential, rise};
use crate::graph::plan::{Chain, Inner};
use crate::ir::{Binary, GroupSize, Memory, Size, Value, Variable};

const THREADS: u32 = 16;
const OWN_ROWS: u32 = 4;
const ROWS: u32 = THREADS * OWN_ROWS;
const KEYS: u32 = 32;
/// The columns are taken in two halves, since most heads need only the first.
const HALF: u32 = 64;
/// The depth of a block in shared memory.
const STEP: u32 = 16;
/// A line of a block, with padding against bank conflicts that keeps vectors aligned.
const LINE: u32 = ROWS + 4;

/// A variable for each of a thread's rows.
type Column = [Variable; OWN_ROWS as usize];

struct Group<'a> {
    tile: Tile<'a>,
    y: Value,
    x: Value,
    /// Holds the queries, and later the values.
    block: Memory,
    /// Holds the keys, and later the weights.
    weights: Memory,
    sums: Vec<Column>,
    peaks: Column,
    totals: Column,
}

pub(super) fn emit(mut emitter: Emitter, chain: &Chain) -> Variant {
    let e = &mut emitter;
    let (tile, thread, threads) = (Tile::heaviest_first(e, chain, [ROWS, 2 * HALF]), e.lane(), e.b.u32(THREADS));
    let no = e.b.bool(false);
    let may_skip = tile.survey(e, KEYS, (no, 1));
    let ((y, x), nothing) = (e.div_rem(thread, threads), tile.no_totals(e));
    let group = Group {
        block: e.shared("block", tile.ty, STEP * LINE),
        weights: e.shared("weights", tile.ty, KEYS * LINE),
        sums: (0..2 * HALF / THREADS).map(|_| column(e, "sum", nothing.total)).collect(),
        peaks: column(e, "peak", nothing.peak),
        totals: column(e, "total", nothing.total),
        tile,
        y,
        x,
    };
    each_stretch(e, group.tile.keys, KEYS, |e, start, count| {
        let skips = group.tile.skips(e, may_skip, Stretch { start, count });
        let is_needed = e.b.unary(crate::ir::Unary::Not, skips);
        e.when(is_needed, |e| {
            let scores: Vec<_> = chain.inner.iter().map(|inner| group.scores(e, inner, start, count)).collect();
            group.weigh(e, &scores, start, count);
            group.add_values(e, 0, start, count);
            let half = e.b.u32(HALF);
            let is_wide = e.below(half, group.tile.extent[1]);
            e.when(is_wide, |e| group.add_values(e, 1, start, count));
        });
    });
    group.epilogue(e);
    e.b.fit_groups(RESIDENT_TILES);
    group.tile.finish_surveyed(emitter, GroupSize::Fixed([THREADS * THREADS, 1, 1].map(Size::Literal)), FEWEST_GPU_ROWS)
}

fn column(e: &mut Emitter, name: &str, first: Value) -> Column {
    std::array::from_fn(|_| e.b.declare(name, first))
}

impl Group<'_> {
    /// Computes [`STEP`] lines of `side` elements into shared memory. Eight neighbouring threads read
    /// one sector, whichever way the factor's memory runs.
    fn fetch(&self, e: &mut Emitter, memory: Memory, side: u32, part: Part) {
        let (zero, all) = (e.b.u32(0), e.b.u32(side * STEP));
        e.each_lane(zero, all, |e, flat| {
            let (own, k) = if part.factor.along_depth {
                let (rest, low) = (e.with(Binary::Div, flat, 8), e.with(Binary::Rem, flat, 8));
                let (high, eight) = (e.with(Binary::Div, rest, side), e.b.u32(8));
                (e.with(Binary::Rem, rest, side), e.mul_add(high, eight, low))
            } else {
                (e.with(Binary::Rem, flat, side), e.with(Binary::Div, flat, side))
            };
            let (has_own, has_depth) = (e.below(own, part.count[0]), e.below(k, part.count[1]));
            let exists = e.b.binary(Binary::And, has_own, has_depth);
            let value = e.or_zero(exists, self.tile.ty, |e| {
                let point = [own, k].into_iter().enumerate().fold(part.batch.clone(), |point, (way, offset)| {
                    let flat = e.b.add(part.start[way], offset);
                    point.and(&e.point(&part.factor.footprint.axes(part.dims[way]), flat))
                });
                e.value(part.factor.node, &point)
            });
            let place = self.place(e, k, own);
            e.store(memory, place, value);
        });
    }

    fn place(&self, e: &mut Emitter, line: Value, position: Value) -> Value {
        let len = e.b.u32(LINE);
        e.mul_add(line, len, position)
    }

    fn own_rows(&self, e: &mut Emitter, line: Value) -> Value {
        let first = e.with(Binary::Mul, self.y, OWN_ROWS);
        self.place(e, line, first)
    }

    fn load_rows(&self, e: &mut Emitter, memory: Memory, line: Value) -> Vec<Value> {
        let place = self.own_rows(e, line);
        e.load_run(memory, place, OWN_ROWS)
    }

    /// Adds the products of this thread's rows and its positions in one line of `memory`.
    fn accumulate(&self, e: &mut Emitter, rows: &[Value], memory: Memory, line: Value, sums: &[Column]) {
        for (sums, step) in sums.iter().zip(0..) {
            let position = e.with(Binary::Add, self.x, step * THREADS);
            let place = self.place(e, line, position);
            let number = e.load(memory, place);
            for (&row, &sum) in rows.iter().zip(sums) {
                let product = e.b.mul(row, number);
                e.update(sum, Binary::Add, product);
            }
        }
    }

    fn scores(&self, e: &mut Emitter, inner: &Inner, first_key: Value, keys: Value) -> Vec<Column> {
        let (Tile { chain, ty, batch, origin, extent, .. }, range) = (&self.tile, (e.b.u32(0), e.count(&inner.over)));
        let (zero, step) = (e.b.constant(*ty, 0), e.b.u32(STEP));
        let scores: Vec<Column> = (0..KEYS / THREADS).map(|_| column(e, "score", zero)).collect();
        each_stretch(e, range, STEP, |e, start, depth| {
            let sides = [
                (self.block, ROWS, &chain.rows, origin[0], extent[0]),
                (self.weights, KEYS, &chain.depth, first_key, keys),
            ];
            for ((memory, side, own, first, count), factor) in sides.into_iter().zip(&inner.factors) {
                let part =
                    Part { factor, dims: [own, &inner.over], batch, start: [first, start], count: [count, depth] };
                self.fetch(e, memory, side, part);
            }
            e.b.barrier();
            e.up_to(step, 1, |e, k| {
                let queries = self.load_rows(e, self.block, k);
                self.accumulate(e, &queries, self.weights, k, &scores);
            });
            e.b.barrier();
        });
        scores
    }

    fn store_weights(&self, e: &mut Emitter, weights: &[Vec<Value>]) {
        for (values, step) in weights.iter().zip(0..) {
            let key = e.with(Binary::Add, self.x, step * THREADS);
            let place = self.own_rows(e, key);
            e.store_run(self.weights, place, values);
        }
    }

    /// Leaves the weights in shared memory, with zeros for the keys and the rows that do not exist.
    fn weigh(&self, e: &mut Emitter, scores: &[Vec<Column>], start: Value, count: Value) {
        let (tile, first_row) = (&self.tile, e.with(Binary::Mul, self.y, OWN_ROWS));
        let nothing = tile.no_totals(e);
        let absent = if tile.chain.softmax.is_some() { nothing.peak } else { nothing.total };
        let mut weights = vec![Vec::new(); scores[0].len()];
        for (step, own) in (0..weights.len()).flat_map(|step| (0..OWN_ROWS).map(move |own| (step, own))) {
            let (row, key) = (e.with(Binary::Add, first_row, own), e.with(Binary::Add, self.x, step as u32 * THREADS));
            let (has_row, has_key, weight) =
                (e.below(row, tile.extent[0]), e.below(key, count), e.b.declare("weight", absent));
            let exists = e.b.binary(Binary::And, has_row, has_key);
            e.when(exists, |e| {
                let products: Vec<Value> = scores.iter().map(|scores| e.b.get(scores[step][own as usize])).collect();
                let point = tile.row(e, row).and(&tile.at(e, &tile.chain.depth, start, key));
                let value = tile.weight(e, &point, &products);
                e.b.set(weight, value);
            });
            weights[step].push(e.b.get(weight));
        }
        self.store_weights(e, &weights);
        if tile.chain.softmax.is_none() {
            return;
        }
        e.b.barrier();
        let earlier = self.peaks.map(|peak| e.b.get(peak));
        e.up_to(count, 1, |e, key| {
            let logits = self.load_rows(e, self.weights, key);
            self.peaks.iter().zip(logits).for_each(|(&peak, logit)| e.update(peak, Binary::Max, logit));
        });
        e.b.barrier();
        for (own, earlier) in earlier.into_iter().enumerate() {
            let peak = e.b.get(self.peaks[own]);
            let (shift, factor) = rise(e, earlier, peak);
            weights.iter_mut().for_each(|weights| weights[own] = exponential(e, weights[own], shift));
            self.sums.iter().chain([&self.totals]).for_each(|sums| e.update(sums[own], Binary::Mul, factor));
        }
        self.store_weights(e, &weights);
    }

    fn add_values(&self, e: &mut Emitter, half: u32, first_key: Value, keys: Value) {
        let Tile { chain, batch, origin, extent, .. } = &self.tile;
        let (first, columns) =
            (e.with(Binary::Add, origin[1], half * HALF), e.with(Binary::Sub, extent[1], half * HALF));
        let (zero, step, own) = (e.b.u32(0), e.b.u32(STEP), (HALF / THREADS) as usize);
        each_stretch(e, (zero, keys), STEP, |e, done, depth| {
            let (start, dims) = ([first, e.b.add(first_key, done)], [&chain.columns[..], &chain.depth]);
            self.fetch(
                e,
                self.block,
                HALF,
                Part { factor: &chain.values, dims, batch, start, count: [columns, depth] },
            );
            e.b.barrier();
            e.up_to(step, 1, |e, k| {
                let key = e.b.add(done, k);
                let weights = self.load_rows(e, self.weights, key);
                self.accumulate(e, &weights, self.block, k, &self.sums[half as usize * own..][..own]);
                if half == 0 && chain.softmax.is_some() {
                    self.totals.iter().zip(weights).for_each(|(&total, weight)| e.update(total, Binary::Add, weight));
                }
            });
            e.b.barrier();
        });
    }

    /// The variables move up by one on each turn, so the epilogue's code appears once and needs no array.
    fn epilogue(&self, e: &mut Emitter) {
        let (tile, rows, columns) = (&self.tile, e.b.u32(OWN_ROWS), e.b.u32(self.sums.len() as u32));
        let first_sums: Vec<Variable> = self.sums.iter().map(|sums| sums[0]).collect();
        e.up_to(rows, 1, |e, own| {
            let row = e.mul_add(self.y, rows, own);
            let has_row = e.below(row, tile.extent[0]);
            e.when(has_row, |e| {
                let totals = Totals { peak: e.b.get(self.peaks[0]), total: e.b.get(self.totals[0]) };
                let (line, is_writer) = (tile.row(e, row), e.is(self.x, 0));
                let scale = tile.finish_row(e, &line, totals, is_writer);
                e.up_to(columns, 1, |e, step| {
                    let threads = e.b.u32(THREADS);
                    let (column, sum) = (e.mul_add(step, threads, self.x), e.b.get(first_sums[0]));
                    let has_column = e.below(column, tile.extent[1]);
                    e.when(has_column, |e| {
                        tile.finish_run(e, &line, column, &[sum], scale);
                    });
                    move_up(e, &first_sums);
                });
            });
            self.sums.iter().chain([&self.peaks, &self.totals]).for_each(|column| move_up(e, column));
        });
    }
}

fn move_up(e: &mut Emitter, variables: &[Variable]) {
    for pair in variables.windows(2) {
        let next = e.b.get(pair[1]);
        e.b.set(pair[0], next);
    }
}
