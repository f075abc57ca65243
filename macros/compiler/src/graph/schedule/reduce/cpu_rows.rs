//! Row reductions on the CPU: the lanes of a vector share a row.

use kernova_schedules::MOST_LANES;
use kernova_schedules::reduce::VectorPerRow;

use super::cpu_batches::ROW_BATCH;
use super::finish_rows;
use crate::graph::plan::{Footprint, Kind, Order};
use crate::graph::schedule::emit::{
    Axis, Cache, EachElement, Element, Emitter, Lowering, Passes, Point, Rows, Share, ThreadMap, Variant, is_light,
    split_axes,
};
use crate::graph::tensor::{Node, Reduction};
use crate::ir::{GroupSize, Size, Space, Value};

const FEW: u32 = VectorPerRow::INTERLEAVED;
const CPU_BLOCK: u32 = 2048;
/// The longest row that the CPU keeps between passes, and the least cost that is worth keeping.
const CPU_CACHE: u32 = 1 << 18;
const CPU_CACHE_COST: u32 = 12;
/// The most that a batch of several rows has. A heavy pass fetches this far ahead, and so the whole of the next batch.
const BATCH_ELEMENTS: u32 = 512;

struct Vectors {
    rows: Rows,
    over: Vec<Axis>,
}

pub(crate) fn lower(stage: &mut Lowering) {
    let Lowering { footprint, order, .. } = *stage;
    // Nothing says whether a window is a few elements or a whole head, so both get a schedule.
    let may_be_window =
        !order.dims.is_empty() && order.over.last().is_some_and(|&lane| footprint.has_window_along(lane));
    stage.add(|e| emit(e, footprint, order, VectorPerRow { may_be_window }));
    stage.is_complete = !may_be_window;
}

/// A group takes a batch of rows, one after another, with its lanes along each.
fn emit(e: &mut Emitter, footprint: &Footprint, order: &Order, schedule: VectorPerRow) -> Variant {
    let (passes, dims, over) = (Passes::new(e), footprint.axes(&order.dims), footprint.axes(&order.over));
    if !dims.is_empty() {
        e.hoist(&passes.nodes(e), &Point::default());
    }
    let (len, rows) = (e.count(&order.over), e.count(&order.dims));
    let fits = e.eval(len.not_above(CPU_CACHE) & e.tuning.splits.equals(1));
    let space = Space::Shared { len: Size::Literal(CPU_CACHE) };
    let cache = Cache::new(e, &passes, fits, &space, CPU_CACHE_COST);
    let (mut start, end) = e.batch_of(rows * e.tuning.active_splits);
    if let [terms] = &passes.work(e)[..]
        && !dims.is_empty()
        && is_light(e, terms)
    {
        start = several_at_once(e, [&dims, &over], [start, end], len);
    }
    let (batch, pitch) = batch_shape(e, len);
    e.each_chunk((start, end), batch, |e, item, count| {
        let (number, split) = e.div_rem(item, e.tuning.active_splits);
        let range = e.share(split, len);
        passes.emit_batch(e, count, &|e, row, body| {
            let number = e.eval(number + row);
            let (first, place) = (row_of(e, &dims, number), e.eval(row * pitch));
            let fixed = e.point(&dims, first);
            let map = Vectors { rows: Rows { points: vec![fixed.clone()], first, place }, over: over.clone() };
            body(e, Share { map: &map, fixed, split, range, cache: Some(&cache) });
        });
    });
    finish_rows(e, &passes, GroupSize::Subgroup, schedule, (footprint, order))
}

/// The rows of a batch, and their distance in the cache. The splits of a row are each taken alone.
fn batch_shape(e: &mut Emitter, len: Value) -> (Value, Value) {
    let elements = e.b.u32(BATCH_ELEMENTS);
    let rows = e.eval(elements / len.at_least(BATCH_ELEMENTS / ROW_BATCH));
    let is_whole = e.eval(e.tuning.active_splits.equals(1));
    let (rows, padded) = (e.eval(rows.at_least(1)), e.eval(len + (MOST_LANES - 1)));
    (e.select(is_whole, rows, 1), e.eval(padded & !(MOST_LANES - 1)))
}

/// Takes whole rows a few at a time, and gives the first that is left. Memory serves several streams faster than
/// one if they are far apart, and one row's lanes are combined while another's are.
fn several_at_once(e: &mut Emitter, [dims, over]: [&[Axis]; 2], [start, end]: [Value; 2], len: Value) -> Value {
    let (passes, count, is_whole) = (Passes::on_chip(e), e.eval(end - start), e.eval(e.tuning.splits.equals(1)));
    let zero = e.b.u32(0);
    let trips = e.select(is_whole, count / FEW, zero);
    let rest = e.eval(trips * FEW + start);
    let is_pair = pair(e, dims).map_or(e.b.bool(false), |pair| pair.0);
    let (apart, stride) = (e.select(is_pair, 1, trips), e.select(is_pair, FEW, 1));
    e.up_to(trips, 1, |e, trip| {
        let first = e.eval(trip * stride + start);
        let points = (0..FEW).map(|step| {
            let number = e.eval(apart * step + first);
            let row = row_of(e, dims, number);
            e.point(dims, row)
        });
        let map = Vectors { rows: Rows { points: points.collect(), first, place: zero }, over: over.to_vec() };
        passes.emit(e, Share { map: &map, fixed: Point::default(), split: zero, range: (zero, len), cache: None });
    });
    rest
}

/// The row that comes at this iteration. The two rows of a matmul alternate, so that their other factor is fetched once.
fn row_of(e: &mut Emitter, dims: &[Axis], number: Value) -> Value {
    let Some((is_pair, inner)) = pair(e, dims) else { return number };
    let (column, row) = e.div_rem(number, 2);
    e.select(is_pair, row * inner + column, number)
}

/// For a matmul, whether it has two rows, and how many columns it has.
fn pair(e: &mut Emitter, dims: &[Axis]) -> Option<(Value, Value)> {
    let (Kind::Matmul(_), [outer, inner]) = (e.stage.kind, dims) else { return None };
    let outer = e.count(outer);
    Some((e.eval(outer.equals(2)), e.count(inner)))
}

impl ThreadMap for Vectors {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn block_len(&self, e: &mut Emitter) -> Option<Value> {
        Some(e.b.u32(CPU_BLOCK))
    }

    fn each_element(&self, e: &mut Emitter, (start, end): (Value, Value), nodes: &[Node], body: EachElement) {
        let (inner, unrolls) = (split_axes(&self.over).1, self.rows.points.len() == 1 && is_light(e, nodes));
        e.each_segment(&self.over, start, end, |e, segment| {
            let outers: Vec<Point> = self.rows.points.iter().map(|point| point.and(&segment.outer)).collect();
            outers.iter().for_each(|outer| e.hoist(nodes, outer));
            let origin = e.eval(self.rows.place + segment.origin);
            let element = |e: &mut Emitter, row: usize, position| Element {
                row,
                point: outers[row].and(&e.along(inner, position)),
                place: e.eval(origin + position),
                exists: e.b.bool(true),
            };
            let mut rest = segment.start;
            if unrolls {
                let len = e.eval(segment.end - segment.start);
                let step = e.eval(e.lanes * 4);
                rest = e.eval(len / step * step + segment.start);
                e.each(segment.start, rest, step, |e, base| {
                    let first = e.eval(base + e.lane);
                    let elements = [0, 1, 2, 3].map(|vector| {
                        let vector = e.b.u32(vector);
                        let position = e.eval(vector * e.lanes + first);
                        element(e, 0, position)
                    });
                    body(e, &self.rows, &elements);
                });
            }
            e.each_lane(rest, segment.end, |e, position| {
                let elements: Vec<Element> = (0..outers.len()).map(|row| element(e, row, position)).collect();
                body(e, &self.rows, &elements);
            });
        });
    }

    fn partials(&self, e: &mut Emitter) -> (Value, Value) {
        (e.lane, e.lanes)
    }

    fn across(&self, e: &mut Emitter, how: Reduction, value: Value) -> Value {
        e.combine_group(how, value)
    }

    fn is_writer(&self, e: &mut Emitter) -> Value {
        e.eval(e.lane.equals(0))
    }
}
