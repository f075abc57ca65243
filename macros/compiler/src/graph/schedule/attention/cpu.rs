//! Flash attention on the CPU. Both products are transposed, so that the lanes run along the rows: a softmax
//! then needs no sum across lanes, and its weights are already the second product's right block.

use kernova_schedules::attention::PackedFlashAttention;

use super::softmax::{OnlineSoftmax, exponential, rise};
use super::tile::{Chunk, Tile};
use super::tiled;
use crate::graph::plan::{Attention, Inner};
use crate::graph::schedule::emit::{Emitter, Lowering, Operand, PackedBlock, Variant, multiply};
use crate::ir::{Binary, GroupSize, Value, Variable};

const ROWS: u32 = PackedFlashAttention::TILE[0];
const COLUMNS: u32 = PackedFlashAttention::TILE[1];
const KEYS: u32 = 96;
const DEPTH: u32 = 256;

/// The blocks of one inner product.
struct Scores {
    queries: PackedBlock,
    keys: PackedBlock,
    sums: PackedBlock,
    /// The queries are in their block, and fit it whole.
    has_queries: Variable,
}

pub(crate) fn lower(stage: &mut Lowering) {
    if let Some((attention, is_shared)) = tiled(stage.job) {
        stage.add(|e| emit(e, &attention, PackedFlashAttention { is_shared }));
        stage.is_complete = is_shared;
    }
}

fn emit(e: &mut Emitter, attention: &Attention, schedule: PackedFlashAttention) -> Variant {
    let tile = Tile::new(e, attention, [ROWS, COLUMNS]);
    let (ty, [rows, columns], zero, no) = (tile.ty, tile.extent, e.b.u32(0), e.b.bool(false));
    let scores = attention.inner.iter().map(|inner| Scores {
        queries: PackedBlock::right(e, "queries", ty, [ROWS, DEPTH]),
        keys: PackedBlock::left(e, ty, [KEYS, DEPTH], inner.factors[1].along_depth),
        sums: PackedBlock::right(e, "scores", ty, [ROWS, KEYS]),
        has_queries: e.b.declare("has_queries", no),
    });
    let scores: Vec<Scores> = scores.collect();
    let values = PackedBlock::left(e, ty, [COLUMNS, KEYS], attention.values.along_depth);
    let (sums, totals) =
        (PackedBlock::right(e, "sums", ty, [ROWS, COLUMNS]), PackedBlock::right(e, "totals", ty, [ROWS, 2]));
    sums.clear_if_empty(e, [columns, rows], (zero, zero));
    let nothing = tile.empty_softmax(e);
    e.each_lane(zero, rows, |e, row| store_softmax(e, totals, row, nothing));

    let most = e.b.u32(KEYS);
    e.each_chunk(tile.keys, most, |e, start, count| {
        let is_needed = tile.is_needed(e, Chunk { start, count });
        e.when(is_needed, |e| {
            attention
                .inner
                .iter()
                .zip(&scores)
                .for_each(|(inner, scores)| scores.compute(e, &tile, inner, start, count));
            e.each_lane(zero, rows, |e, row| weigh(e, &tile, &scores, [sums, totals], [row, start, count]));
            values.pack(e, &tile.values(Chunk { start, count }));
            multiply(e, [values, scores[0].sums, sums], [columns, rows, count], [zero, zero], no);
        });
    });

    e.up_to(rows, 1, |e, row| {
        let (line, totals, yes) = (tile.row(e, row), load_softmax(e, totals, row), e.b.bool(true));
        let scale = tile.finish_row(e, &line, totals, yes);
        e.each_lane(zero, columns, |e, column| {
            let sum = sums.load(e, [row, column]);
            tile.finish_run(e, &line, column, &[sum], scale);
        });
    });
    tile.finish(e, GroupSize::Subgroup, schedule)
}

impl Scores {
    fn compute(&self, e: &mut Emitter, tile: &Tile, inner: &Inner, first_key: Value, keys: Value) {
        let (attention, rows, zero, len) = (tile.attention, tile.extent[0], e.b.u32(0), e.count(&inner.over));
        self.sums.clear_if_empty(e, [keys, rows], (zero, len));
        let most = e.b.u32(DEPTH);
        e.each_chunk((zero, len), most, |e, start, depth| {
            let operand = |side: usize, own, first, count| Operand {
                factor: &inner.factors[side],
                dims: [own, &inner.over],
                batch: &tile.batch,
                start: [first, start],
                count: [count, depth],
            };
            let has_queries = e.b.get(self.has_queries);
            e.if_else(
                has_queries,
                |_| {},
                |e| self.queries.pack(e, &operand(0, &attention.rows[..], tile.origin[0], rows)),
            );
            self.keys.pack(e, &operand(1, &attention.depth[..], first_key, keys));
            let is_first = e.is(start, 0);
            multiply(e, [self.keys, self.queries, self.sums], [keys, rows, depth], [zero, zero], is_first);
        });
        let limit = e.b.u32(DEPTH + 1);
        let fits = e.below(len, limit);
        e.b.set(self.has_queries, fits);
    }
}

/// Turns a vector of rows' first scores into their weights.
fn weigh(
    e: &mut Emitter,
    tile: &Tile,
    scores: &[Scores],
    [sums, totals]: [PackedBlock; 2],
    [row, start, count]: [Value; 3],
) {
    let (line, weights, earlier) = (tile.row(e, row), scores[0].sums, load_softmax(e, totals, row));
    let peak = e.b.declare("peak", earlier.peak);
    e.hoist(&[tile.attention.weights], &line);
    tile.each_key(e, start, count, |e, key, number| {
        let products: Vec<Value> = scores.iter().map(|scores| scores.sums.load(e, [row, number])).collect();
        let weight = tile.weight(e, &line.and(key), &products);
        weights.store(e, [row, number], weight);
        e.update(peak, Binary::Max, weight);
    });
    if tile.attention.softmax.is_none() {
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
    store_softmax(e, totals, row, OnlineSoftmax { peak, total });
}

fn load_softmax(e: &mut Emitter, block: PackedBlock, row: Value) -> OnlineSoftmax {
    let [peak, total] = [0, 1].map(|line| {
        let line = e.b.u32(line);
        block.load(e, [row, line])
    });
    OnlineSoftmax { peak, total }
}

fn store_softmax(e: &mut Emitter, block: PackedBlock, row: Value, totals: OnlineSoftmax) {
    for (line, value) in [(0, totals.peak), (1, totals.total)] {
        let line = e.b.u32(line);
        block.store(e, [row, line], value);
    }
}
