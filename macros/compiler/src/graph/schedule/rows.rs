//! The CPU's walk for reductions along the innermost dimension: the lanes of a vector share a row.

use super::cache::Cache;
use super::emitter::Emitter;
use super::loops::{Axis, Point, split_axes};
use super::passes::{EachElement, EachRow, Element, Passes, Rows, Share, Walker};
use super::{Variant, Walk};
use crate::graph::plan::{Footprint, Order};
use crate::graph::tensor::{Node, Reduction};
use crate::ir::{Binary, GroupSize, Size, Space, Value};

const CPU_BLOCK: u32 = 2048;
/// The longest row that the CPU keeps between passes, and the least cost that is worth keeping.
const CPU_CACHE: u32 = 16_384;
const CPU_CACHE_COST: u32 = 12;
/// A pass of less work than this would wait for its running total, so it takes four vectors a turn.
const CPU_UNROLL_COST: u32 = 4;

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
    let cache = Some(Cache::new(&mut emitter, &passes, fits, &space, CPU_CACHE_COST));
    let items = emitter.b.mul(rows, emitter.tuning.parts);
    emitter.each_item(items, |emitter, item| {
        let (first, part) = emitter.div_rem(item, emitter.tuning.parts);
        let (fixed, range) = (emitter.point(&dims, first), emitter.share(part, len));
        let walker = Vectors { rows: Rows { points: vec![fixed.clone()], first, place: first }, over: over.clone() };
        passes.emit(emitter, Share { walker: &walker, fixed, part, range, cache });
        emitter.b.barrier();
    });
    passes.describe(finish(emitter, GroupSize::Subgroup, Walk::Rows { width: 1 }, footprint, order, &over))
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

    fn each_row(&self, emitter: &mut Emitter, body: EachRow) {
        body(emitter, &self.rows);
    }

    fn block_len(&self, emitter: &mut Emitter) -> Option<Value> {
        Some(emitter.b.u32(CPU_BLOCK))
    }

    fn each_element(&self, emitter: &mut Emitter, (start, end): (Value, Value), nodes: &[Node], body: EachElement) {
        let (graph, stage, inner) = (emitter.graph, emitter.stage, split_axes(&self.over).1);
        let cost = |&node: &Node| Footprint::of_row(graph, stage, &emitter.plan.slots, node).cost;
        let stores = nodes.iter().any(|&node| stage.writes.iter().any(|write| write.0 == node));
        let unrolls = !stores && nodes.iter().map(cost).fold(0, u32::saturating_add) <= CPU_UNROLL_COST;
        emitter.each_segment(&self.over, start, end, |emitter, segment| {
            let outer = self.rows.points[0].and(&segment.outer);
            emitter.hoist(nodes, &outer);
            let element = |emitter: &mut Emitter, position| Element {
                row: 0,
                point: outer.and(&emitter.along(inner, position)),
                place: emitter.b.add(segment.origin, position),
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
                        element(emitter, position)
                    });
                    body(emitter, &self.rows, &elements);
                });
            }
            emitter.each_lane(rest, segment.end, |emitter, position| {
                let element = element(emitter, position);
                body(emitter, &self.rows, &[element]);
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
