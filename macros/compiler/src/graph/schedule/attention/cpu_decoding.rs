//! Decoding: attention for a few queries on the CPU, as when a model generates text. A group has one row, and its lanes
//! run along the keys for the weights, and then along the columns for the sums.

use kernova_schedules::attention::SimdDecoding;

use super::attention_of;
use super::softmax::{OnlineSoftmax, exponential, rise};
use super::tile::{Chunk, Tile};
use crate::graph::plan::{Attention, Inner};
use crate::graph::schedule::emit::{Emitter, Lowering, Point, Variant, fused, split_axes};
use crate::graph::tensor::Reduction;
use crate::ir::{Binary, GroupSize, Memory, Value};

const COLUMNS: u32 = SimdDecoding::TILE[1];
const KEYS: u32 = 256;

pub(crate) fn lower(stage: &mut Lowering) {
    if let Some(attention) = attention_of(stage.job) {
        stage.add(|e| emit(e, &attention));
    }
}

fn emit(e: &mut Emitter, attention: &Attention) -> Variant {
    let tile = Tile::new(e, attention, SimdDecoding::TILE);
    let (zero, nothing) = (e.b.u32(0), tile.empty_softmax(e));
    let (line, weights, sums) =
        (tile.row(e, zero), e.shared("weights", tile.ty, KEYS), e.shared("sums", tile.ty, COLUMNS));
    let (peak, total) = (e.b.declare("peak", nothing.peak), e.b.declare("total", nothing.total));
    e.each_of(tile.extent[1], |e, column| e.store(sums, column, nothing.total));

    e.each_chunk(tile.keys, KEYS, |e, start, count| {
        let scores: Vec<Memory> =
            attention.inner.iter().map(|inner| dot_products(e, &tile, inner, &line, [start, count])).collect();
        let earlier = e.b.get(peak);
        let own_peak = e.b.declare("own_peak", earlier);
        e.each_of(count, |e, number| {
            let products: Vec<Value> = scores.iter().map(|&scores| e.load(scores, number)).collect();
            let point = line.and(&tile.at(e, &attention.depth, start, number));
            let weight = tile.weight(e, &point, &products);
            e.store(weights, number, weight);
            e.update(own_peak, Binary::Max, weight);
        });
        let factor = attention.softmax.map(|_| {
            let new_peak = e.combine_group(Reduction::Peak, own_peak);
            let ((shift, factor), added) = (rise(e, earlier, new_peak), e.b.declare("added", nothing.total));
            e.each_of(count, |e, number| {
                let weight = exponential(e, weights.at(number), shift);
                e.store(weights, number, weight);
                e.update(added, Binary::Add, weight);
            });
            let added = e.combine_group(Reduction::Sum, added);
            e.set(peak, new_peak);
            e.update(total, Binary::Mul, factor);
            e.update(total, Binary::Add, added);
            factor
        });
        e.b.barrier();
        e.each_of(tile.extent[1], |e, column| {
            let (line, added) = (tile.batch.and(&tile.column(e, column)), e.b.declare("added", nothing.total));
            tile.each_key(e, Chunk { start, count }, |e, key, number| {
                let (weight, value, sum) =
                    (e.load(weights, number), e.value(attention.values.node, &line.and(key)), e.b.get(added));
                let sum = fused(e, weight, value, sum);
                e.set(added, sum);
            });
            let (earlier, added) = (e.load(sums, column), e.b.get(added));
            let earlier = factor.map_or(earlier, |factor| e.eval(earlier * factor));
            e.store(sums, column, earlier + added);
        });
        e.b.barrier();
    });

    let state = OnlineSoftmax { peak: e.b.get(peak), total: e.b.get(total) };
    let is_writer = e.eval(e.lane.equals(0));
    let scale = tile.finish_row(e, &line, state, is_writer);
    e.each_of(tile.extent[1], |e, column| {
        let sum = e.load(sums, column);
        tile.finish_run(e, &line, column, &[sum], scale);
    });
    tile.finish(e, GroupSize::Subgroup, SimdDecoding)
}

/// An inner product for each key of a chunk, with the lanes along its own depth.
fn dot_products(e: &mut Emitter, tile: &Tile, inner: &Inner, line: &Point, [start, count]: [Value; 2]) -> Memory {
    let (scores, axes) = (e.shared("scores", tile.ty, KEYS), tile.attention.footprint.axes(&inner.over));
    let (first, len, zero) = (e.b.u32(0), e.count(&inner.over), e.b.constant(tile.ty, 0));
    tile.each_key(e, Chunk { start, count }, |e, key, number| {
        let sum = e.b.declare("sum", zero);
        e.each_segment(&axes, first, len, |e, segment| {
            e.each_lane(segment.start, segment.end, |e, position| {
                let point = line.and(key).and(&segment.outer).and(&e.along(split_axes(&axes).1, position));
                let ([a, b], earlier) = ([0, 1].map(|side| e.value(inner.factors[side].node, &point)), e.b.get(sum));
                let next = fused(e, a, b, earlier);
                e.set(sum, next);
            });
        });
        let sum = e.combine_group(Reduction::Sum, sum);
        e.store(scores, number, sum);
    });
    e.b.barrier();
    scores
}
