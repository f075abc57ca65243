//! Attention on the CPU. Both products are transposed, so that the lanes run along the rows: a softmax
//! then needs no sum across lanes, and its weights are already the second product's right block.

use super::super::Variant;
use super::super::blocks::{Block, Part, multiply};
use super::super::emitter::Emitter;
use super::{Stretch, Tile, Totals, exponential, rise};
use crate::graph::plan::{Chain, Inner};
use crate::ir::{Binary, GroupSize, Value, Variable};

const ROWS: u32 = 128;
const COLUMNS: u32 = 516;
const KEYS: u32 = 96;
const DEPTH: u32 = 256;
/// Fewer would leave most lanes empty.
const FEWEST_ROWS: u32 = 5;

/// The blocks of one inner product.
struct Scores {
    queries: Block,
    keys: Block,
    sums: Block,
    /// The queries are in their block, and fit it whole.
    has_queries: Variable,
}

pub(super) fn emit(mut emitter: Emitter, chain: &Chain) -> Variant {
    let e = &mut emitter;
    let tile = Tile::new(e, chain, [ROWS, COLUMNS]);
    let (ty, [rows, columns], zero, no) = (tile.ty, tile.extent, e.b.u32(0), e.b.bool(false));
    let scores = chain.inner.iter().map(|inner| Scores {
        queries: Block::right(e, "queries", ty, [ROWS, DEPTH]),
        keys: Block::left(e, ty, [KEYS, DEPTH], inner.factors[1].along_depth),
        sums: Block::right(e, "scores", ty, [ROWS, KEYS]),
        has_queries: e.b.declare("has_queries", no),
    });
    let scores: Vec<Scores> = scores.collect();
    let values = Block::left(e, ty, [COLUMNS, KEYS], chain.values.along_depth);
    let (sums, totals) = (Block::right(e, "sums", ty, [ROWS, COLUMNS]), Block::right(e, "totals", ty, [ROWS, 2]));
    sums.clear_if_empty(e, [columns, rows], (zero, zero));
    let nothing = tile.no_totals(e);
    e.each_lane(zero, rows, |e, row| store_totals(e, totals, row, nothing));

    let most = e.b.u32(KEYS);
    e.each_stretch(tile.keys, most, |e, start, count| {
        let is_needed = tile.is_needed(e, Stretch { start, count });
        e.when(is_needed, |e| {
            chain.inner.iter().zip(&scores).for_each(|(inner, scores)| scores.compute(e, &tile, inner, start, count));
            e.each_lane(zero, rows, |e, row| weigh(e, &tile, &scores, [sums, totals], [row, start, count]));
            values.pack(e, &tile.values(Stretch { start, count }));
            multiply(e, [values, scores[0].sums, sums], [columns, rows, count], [zero, zero], no);
        });
    });

    e.up_to(rows, 1, |e, row| {
        let (line, totals, yes) = (tile.row(e, row), load_totals(e, totals, row), e.b.bool(true));
        let scale = tile.finish_row(e, &line, totals, yes);
        e.each_lane(zero, columns, |e, column| {
            let sum = sums.load(e, [row, column]);
            tile.finish_run(e, &line, column, &[sum], scale);
        });
    });
    tile.finish(emitter, GroupSize::Subgroup, FEWEST_ROWS)
}

impl Scores {
    fn compute(&self, e: &mut Emitter, tile: &Tile, inner: &Inner, first_key: Value, keys: Value) {
        let (chain, rows, zero, len) = (tile.chain, tile.extent[0], e.b.u32(0), e.count(&inner.over));
        self.sums.clear_if_empty(e, [keys, rows], (zero, len));
        let most = e.b.u32(DEPTH);
        e.each_stretch((zero, len), most, |e, start, depth| {
            let part = |side: usize, own, first, count| Part {
                factor: &inner.factors[side],
                dims: [own, &inner.over],
                batch: &tile.batch,
                start: [first, start],
                count: [count, depth],
            };
            let has_queries = e.b.get(self.has_queries);
            e.if_else(has_queries, |_| {}, |e| self.queries.pack(e, &part(0, &chain.rows[..], tile.origin[0], rows)));
            self.keys.pack(e, &part(1, &chain.depth[..], first_key, keys));
            let is_first = e.is(start, 0);
            multiply(e, [self.keys, self.queries, self.sums], [keys, rows, depth], [zero, zero], is_first);
        });
        let limit = e.b.u32(DEPTH + 1);
        let fits = e.below(len, limit);
        e.b.set(self.has_queries, fits);
    }
}

/// Turns a vector of rows' first scores into their weights.
fn weigh(e: &mut Emitter, tile: &Tile, scores: &[Scores], [sums, totals]: [Block; 2], [row, start, count]: [Value; 3]) {
    let (line, weights, earlier) = (tile.row(e, row), scores[0].sums, load_totals(e, totals, row));
    let peak = e.b.declare("peak", earlier.peak);
    e.hoist(&[tile.chain.weights], &line);
    tile.each_key(e, start, count, |e, key, number| {
        let products: Vec<Value> = scores.iter().map(|scores| scores.sums.load(e, [row, number])).collect();
        let weight = tile.weight(e, &line.and(key), &products);
        weights.store(e, [row, number], weight);
        e.update(peak, Binary::Max, weight);
    });
    if tile.chain.softmax.is_none() {
        return;
    }
    let (peak, zero) = (e.b.get(peak), e.b.constant(tile.ty, 0));
    let ((shift, factor), added) = (rise(e, earlier.peak, peak), e.b.declare("added", zero));
    e.up_to(count, 1, |e, number| {
        let logit = weights.load(e, [row, number]);
        let weight = exponential(e, logit, shift);
        weights.store(e, [row, number], weight);
        e.update(added, Binary::Add, weight);
    });
    e.up_to(tile.extent[1], 1, |e, column| {
        let sum = sums.load(e, [row, column]);
        let scaled = e.b.mul(sum, factor);
        sums.store(e, [row, column], scaled);
    });
    let added = e.b.get(added);
    let total = e.mul_add(earlier.total, factor, added);
    store_totals(e, totals, row, Totals { peak, total });
}

fn load_totals(e: &mut Emitter, block: Block, row: Value) -> Totals {
    let [peak, total] = [0, 1].map(|line| {
        let line = e.b.u32(line);
        block.load(e, [row, line])
    });
    Totals { peak, total }
}

fn store_totals(e: &mut Emitter, block: Block, row: Value, totals: Totals) {
    for (line, value) in [(0, totals.peak), (1, totals.total)] {
        let line = e.b.u32(line);
        block.store(e, [row, line], value);
    }
}
