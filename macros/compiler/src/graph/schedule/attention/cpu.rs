//! Flash attention on the CPU. Both products are transposed, so that the lanes run along the rows: a softmax
//! then needs no sum across lanes, and its weights are already the second product's right block.

use kernova_schedules::attention::PackedFlashAttention;

use super::softmax::{OnlineSoftmax, exponential, rise};
use super::tile::{Chunk, Tile};
use super::tiled;
use crate::graph::plan::{Attention, Inner};
use crate::graph::schedule::emit::{Emitter, Lowering, Operand, PackedBlock, Variant, multiply};
use crate::ir::{Binary, GroupSize, Value, Variable};

/// In a chunk, unless there is a mask. That is followed best by as many keys as there are rows.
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
        stage.add(|e| emit(e, &attention, PackedFlashAttention { is_shared, is_masked: attention.mask.is_some() }));
        stage.is_complete = is_shared;
    }
}

fn emit(e: &mut Emitter, attention: &Attention, schedule: PackedFlashAttention) -> Variant {
    let [height, width] = schedule.tile();
    let (tile, chunk) = (Tile::new(e, attention, [height, width]), if schedule.is_masked { height } else { KEYS });
    let (ty, [rows, columns], zero, no) = (tile.ty, tile.extent, e.b.u32(0), e.b.bool(false));
    let scores = attention.inner.iter().map(|inner| Scores {
        queries: PackedBlock::right(e, "queries", ty, [height, DEPTH]),
        keys: PackedBlock::left(e, ty, [chunk, DEPTH], inner.factors[1].along_depth),
        sums: PackedBlock::right(e, "scores", ty, [height, chunk]),
        has_queries: e.b.declare("has_queries", no),
    });
    let scores: Vec<Scores> = scores.collect();
    let values = PackedBlock::left(e, ty, [width, chunk], attention.values.along_depth);
    let (sums, state) =
        (PackedBlock::right(e, "sums", ty, [height, width]), PackedBlock::right(e, "totals", ty, [height, 2]));
    sums.clear_if_empty(e, [columns, rows], (zero, zero));
    let nothing = tile.empty_softmax(e);
    e.each_of(rows, |e, row| store_softmax(e, state, row, nothing));

    e.each_chunk(tile.keys, chunk, |e, start, count| {
        let keys = Chunk { start, count };
        let is_needed = tile.is_needed(e, keys);
        e.when(is_needed, |e| {
            for (inner, scores) in attention.inner.iter().zip(&scores) {
                scores.compute(e, &tile, inner, keys);
            }
            e.each_of(rows, |e, row| weigh(e, &tile, &scores, [sums, state], row, keys));
            values.pack(e, &tile.values(keys));
            multiply(e, [values, scores[0].sums, sums], [columns, rows, count], [zero, zero], no);
        });
    });

    e.up_to(rows, 1, |e, row| {
        let (line, state, yes) = (tile.row(e, row), load_softmax(e, state, row), e.b.bool(true));
        let scale = tile.finish_row(e, &line, state, yes);
        e.each_of(columns, |e, column| {
            let sum = e.eval(sums.at(row, column));
            tile.finish_run(e, &line, column, &[sum], scale);
        });
    });
    tile.finish(e, GroupSize::Subgroup, schedule)
}

impl Scores {
    fn compute(&self, e: &mut Emitter, tile: &Tile, inner: &Inner, keys: Chunk) {
        let (rows, zero, len) = (tile.extent[0], e.b.u32(0), e.count(&inner.over));
        self.sums.clear_if_empty(e, [keys.count, rows], (zero, len));
        e.each_chunk((zero, len), DEPTH, |e, start, depth| {
            let operand = |e: &mut Emitter, side: usize, own: Chunk| Operand {
                start: [own.start, start],
                count: [own.count, depth],
                ..tile.factor(e, inner, side, own)
            };
            let (queries, chunk) = (operand(e, 0, tile.rows()), operand(e, 1, keys));
            e.unless(self.has_queries, |e| self.queries.pack(e, &queries));
            self.keys.pack(e, &chunk);
            let is_first = e.eval(start.equals(0));
            multiply(e, [self.keys, self.queries, self.sums], [keys.count, rows, depth], [zero, zero], is_first);
        });
        e.set(self.has_queries, len.below(DEPTH + 1));
    }
}

/// Turns a vector of rows' first scores into their weights.
fn weigh(e: &mut Emitter, tile: &Tile, scores: &[Scores], [sums, state]: [PackedBlock; 2], row: Value, keys: Chunk) {
    let (line, weights, earlier) = (tile.row(e, row), scores[0].sums, load_softmax(e, state, row));
    let peak = e.b.declare("peak", earlier.peak);
    e.hoist(&[tile.attention.weights], &line);
    tile.each_key(e, keys, |e, key, number| {
        let products: Vec<Value> = scores.iter().map(|scores| e.eval(scores.sums.at(row, number))).collect();
        let weight = tile.weight(e, &line.and(key), &products);
        weights.store(e, [row, number], weight);
        e.update(peak, Binary::Max, weight);
    });
    if tile.attention.softmax.is_none() {
        return;
    }
    let (peak, zero) = (e.b.get(peak), e.b.constant(tile.ty, 0));
    let ((shift, factor), added) = (rise(e, earlier.peak, peak), e.b.declare("added", zero));
    e.up_to(keys.count, 1, |e, number| {
        let weight = exponential(e, weights.at(row, number), shift);
        weights.store(e, [row, number], weight);
        e.update(added, Binary::Add, weight);
    });
    e.up_to(tile.extent[1], 1, |e, column| sums.store(e, [row, column], sums.at(row, column) * factor));
    let added = e.b.get(added);
    let total = e.eval(earlier.total * factor + added);
    store_softmax(e, state, row, OnlineSoftmax { peak, total });
}

fn load_softmax(e: &mut Emitter, block: PackedBlock, row: Value) -> OnlineSoftmax {
    OnlineSoftmax { peak: e.eval(block.at(row, 0)), total: e.eval(block.at(row, 1)) }
}

fn store_softmax(e: &mut Emitter, block: PackedBlock, row: Value, state: OnlineSoftmax) {
    for (line, value) in [(0, state.peak), (1, state.total)] {
        let line = e.b.u32(line);
        block.store(e, [row, line], value);
    }
}
