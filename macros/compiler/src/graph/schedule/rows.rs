//! The CPU's walk for reductions along the innermost dimension: the lanes of a vector share a row.

use super::bunches::BUNCH;
use super::cache::Cache;
use super::columns::{FEW, is_light};
use super::emitter::Emitter;
use super::loops::{Axis, Point, split_axes};
use super::passes::{EachElement, Element, Passes, Rows, Share, Walker};
use super::{MOST_LANES, Variant, Walk};
use crate::graph::plan::{Footprint, Kind, Order};
use crate::graph::tensor::{Node, Reduction};
use crate::ir::{Binary, GroupSize, Size, Space, Value};

const CPU_BLOCK: u32 = 2048;
/// The longest row that the CPU keeps between passes, and the least cost that is worth keeping.
const CPU_CACHE: u32 = 1 << 18;
const CPU_CACHE_COST: u32 = 12;
/// The most that a bunch of several rows has. A heavy pass fetches this far ahead, and so the whole of the next bunch.
const BUNCH_ELEMENTS: u32 = 512;

struct Vectors {
    rows: Rows,
    over: Vec<Axis>,
}

/// A group takes a batch of rows, one after another, with its lanes along each.
pub(super) fn on_cpu(mut emitter: Emitter, footprint: &Footprint, order: &Order) -> Variant {
    let (passes, dims, over) = (Passes::new(&mut emitter), footprint.axes(&order.dims), footprint.axes(&order.over));
    if !dims.is_empty() {
        emitter.hoist(&passes.nodes(&emitter), &Point::default());
    }
    let (len, rows) = (emitter.count(&order.over), emitter.count(&order.dims));
    let limit = emitter.b.u32(CPU_CACHE);
    let fits = fits(&mut emitter, len, limit);
    let space = Space::Shared { len: Size::Literal(CPU_CACHE) };
    let cache = Cache::new(&mut emitter, &passes, fits, &space, CPU_CACHE_COST);
    let (items, group, batch) = (emitter.b.mul(rows, emitter.tuning.parts), emitter.group(), emitter.tuning.batch);
    let mut start = emitter.b.mul(group, batch);
    let end = emitter.end_of(start, batch, items);
    if let [terms] = &passes.work(&emitter)[..]
        && !dims.is_empty()
        && is_light(&emitter, terms)
    {
        start = several_at_once(&mut emitter, [&dims, &over], [start, end], len);
    }
    let (bunch, pitch) = bunch_of(&mut emitter, len);
    emitter.each_stretch((start, end), bunch, |emitter, item, count| {
        let (number, part) = emitter.div_rem(item, emitter.tuning.parts);
        let range = emitter.share(part, len);
        passes.emit_bunch(emitter, count, &|emitter, row, body| {
            let number = emitter.b.add(number, row);
            let (first, place) = (row_of(emitter, &dims, number), emitter.b.mul(row, pitch));
            let fixed = emitter.point(&dims, first);
            let walker = Vectors { rows: Rows { points: vec![fixed.clone()], first, place }, over: over.clone() };
            body(emitter, Share { walker: &walker, fixed, part, range, cache: Some(&cache) });
        });
    });
    passes.describe(finish(emitter, GroupSize::Subgroup, Walk::Rows { width: 1 }, footprint, order, &over))
}

/// The rows of a bunch, and their distance in the cache. The parts of a split row are each taken alone.
fn bunch_of(emitter: &mut Emitter, len: Value) -> (Value, Value) {
    let (elements, some) = (emitter.b.u32(BUNCH_ELEMENTS), emitter.with(Binary::Max, len, BUNCH_ELEMENTS / BUNCH));
    let rows = emitter.b.binary(Binary::Div, elements, some);
    let (is_whole, one) = (emitter.is(emitter.tuning.parts, 1), emitter.b.u32(1));
    let (rows, padded) = (emitter.b.binary(Binary::Max, rows, one), emitter.with(Binary::Add, len, MOST_LANES - 1));
    (emitter.b.select(is_whole, rows, one), emitter.with(Binary::And, padded, !(MOST_LANES - 1)))
}

/// Takes whole rows a few at a time, and gives the first that is left. Memory serves several streams faster than
/// one, and one row's lanes are combined while another's are.
fn several_at_once(emitter: &mut Emitter, [dims, over]: [&[Axis]; 2], [start, end]: [Value; 2], len: Value) -> Value {
    let (passes, count, is_whole) =
        (Passes::on_chip(emitter), emitter.b.sub(end, start), emitter.is(emitter.tuning.splits, 1));
    let (turns, zero, few) = (emitter.with(Binary::Div, count, FEW), emitter.b.u32(0), emitter.b.u32(FEW));
    let turns = emitter.b.select(is_whole, turns, zero);
    let rest = emitter.mul_add(turns, few, start);
    emitter.each(start, rest, few, |emitter, first| {
        let points = (0..FEW).map(|step| {
            let number = emitter.with(Binary::Add, first, step);
            let row = row_of(emitter, dims, number);
            emitter.point(dims, row)
        });
        let walker = Vectors { rows: Rows { points: points.collect(), first, place: zero }, over: over.to_vec() };
        passes.emit(
            emitter,
            Share { walker: &walker, fixed: Point::default(), part: zero, range: (zero, len), cache: None },
        );
    });
    rest
}

/// The row that comes at this turn. The two rows of a product alternate, so that their other factor is fetched once.
fn row_of(emitter: &mut Emitter, dims: &[Axis], number: Value) -> Value {
    let (Kind::Product(_), [outer, inner]) = (emitter.stage.kind, dims) else { return number };
    let (outer, inner, two) = (emitter.count(outer), emitter.count(inner), emitter.b.u32(2));
    let ((column, row), is_pair) = (emitter.div_rem(number, two), emitter.is(outer, 2));
    let alternate = emitter.mul_add(row, inner, column);
    emitter.b.select(is_pair, alternate, number)
}

fn fits(emitter: &mut Emitter, len: Value, limit: Value) -> Value {
    let is_short = emitter.b.compare(crate::ir::Compare::Le, len, limit);
    let is_whole = emitter.is(emitter.tuning.splits, 1);
    emitter.b.binary(Binary::And, is_short, is_whole)
}

pub(super) fn finish(
    emitter: Emitter,
    size: GroupSize,
    walk: Walk,
    footprint: &Footprint,
    order: &Order,
    over: &[Axis],
) -> Variant {
    let (outer, inner) = split_axes(over);
    emitter.finish(size, walk, [&order.dims, &[], &outer.concat(), inner], footprint.cost)
}

impl Walker for Vectors {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn block_len(&self, emitter: &mut Emitter) -> Option<Value> {
        Some(emitter.b.u32(CPU_BLOCK))
    }

    fn each_element(&self, emitter: &mut Emitter, (start, end): (Value, Value), nodes: &[Node], body: EachElement) {
        let (inner, unrolls) = (split_axes(&self.over).1, self.rows.points.len() == 1 && is_light(emitter, nodes));
        emitter.each_segment(&self.over, start, end, |emitter, segment| {
            let outers: Vec<Point> = self.rows.points.iter().map(|point| point.and(&segment.outer)).collect();
            outers.iter().for_each(|outer| emitter.hoist(nodes, outer));
            let origin = emitter.b.add(self.rows.place, segment.origin);
            let element = |emitter: &mut Emitter, row: usize, position| Element {
                row,
                point: outers[row].and(&emitter.along(inner, position)),
                place: emitter.b.add(origin, position),
                exists: emitter.b.bool(true),
            };
            let mut rest = segment.start;
            if unrolls {
                let (lane, lanes, len) = (emitter.lane(), emitter.lanes(), emitter.b.sub(segment.end, segment.start));
                let step = emitter.with(Binary::Mul, lanes, 4);
                let turns = emitter.b.binary(Binary::Div, len, step);
                rest = emitter.mul_add(turns, step, segment.start);
                emitter.each(segment.start, rest, step, |emitter, base| {
                    let first = emitter.b.add(base, lane);
                    let elements = [0, 1, 2, 3].map(|vector| {
                        let vector = emitter.b.u32(vector);
                        let position = emitter.mul_add(vector, lanes, first);
                        element(emitter, 0, position)
                    });
                    body(emitter, &self.rows, &elements);
                });
            }
            emitter.each_lane(rest, segment.end, |emitter, position| {
                let elements: Vec<Element> = (0..outers.len()).map(|row| element(emitter, row, position)).collect();
                body(emitter, &self.rows, &elements);
            });
        });
    }

    fn partials(&self, emitter: &mut Emitter) -> (Value, Value) {
        (emitter.lane(), emitter.lanes())
    }

    fn across(&self, emitter: &mut Emitter, how: Reduction, value: Value) -> Value {
        emitter.combine_group(how, value)
    }

    fn is_writer(&self, emitter: &mut Emitter) -> Value {
        let lane = emitter.lane();
        emitter.is(lane, 0)
    }
}
