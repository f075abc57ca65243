//! Walks in which neighbouring threads have neighbouring rows: element-wise work, and reductions
//! along any dimension but the innermost.

use super::emitter::Emitter;
use super::loops::{Axis, Point, split_axes};
use super::passes::{EachElement, EachRow, Element, Passes, Rows, Share, Walker};
use super::{Variant, Walk};
use crate::graph::plan::{Footprint, Order};
use crate::graph::tensor::{Dim, Node};
use crate::ir::{Binary, GroupSize, Value};

pub(super) const BLOCK: u32 = 128;
/// On the CPU a pass of no more work than this would wait for its running totals, so it adds a few elements at a time.
const LIGHT_COST: u32 = 4;
pub(super) const FEW: u32 = 4;

struct Columns<'a> {
    over: &'a [Axis],
    rows: Holding<'a>,
}

enum Holding<'a> {
    Resident(Rows),
    /// A stretch of the last axis, which the lanes go along. Reading it whole for each element of the
    /// reduction, rather than one vector's column at a time, reads memory in order.
    Strip {
        outer: Point,
        axis: &'a [Dim],
        origin: Value,
        start: Value,
        len: Value,
    },
}

/// A group takes a batch of strips.
pub(super) fn on_cpu(mut emitter: Emitter, footprint: &Footprint, order: &Order) -> Variant {
    let (passes, dims, over) = (Passes::new(&mut emitter), footprint.axes(&order.dims), footprint.axes(&order.over));
    let (outer_axes, axis) = split_axes(&dims);
    emitter.hoist(&passes.nodes(&emitter), &Point::default());
    let (outer, inner, width) = (emitter.count(&outer_axes.concat()), emitter.count(axis), emitter.tuning.width);
    let strips = emitter.div_ceil(inner, width);
    let items = emitter.b.mul(outer, strips);
    let all = emitter.b.mul(items, emitter.tuning.parts);
    emitter.each_item(all, |emitter, item| {
        let (part, item) = if over.is_empty() { (emitter.b.u32(0), item) } else { emitter.div_rem(item, items) };
        let (line, strip) =
            if outer_axes.is_empty() { (emitter.b.u32(0), item) } else { emitter.div_rem(item, strips) };
        let (fixed, origin, start) =
            (emitter.point(outer_axes, line), emitter.b.mul(line, inner), emitter.b.mul(strip, width));
        let (left, count) = (emitter.b.sub(inner, start), emitter.count(&order.over));
        let (len, range) = (emitter.b.binary(Binary::Min, width, left), emitter.share(part, count));
        let walker = Columns { over: &over, rows: Holding::Strip { outer: fixed.clone(), axis, origin, start, len } };
        passes.emit(emitter, Share { walker: &walker, fixed, part, range, cache: None });
    });
    passes.describe(finish(
        emitter,
        GroupSize::Subgroup,
        Walk::Columns { width: 1, in_bands: false },
        footprint,
        order,
        &dims,
    ))
}

/// A thread takes `width` neighbouring rows.
pub(super) fn on_gpu(mut emitter: Emitter, footprint: &Footprint, order: &Order, width: u32) -> Variant {
    let (passes, dims, over) = (Passes::new(&mut emitter), footprint.axes(&order.dims), footprint.axes(&order.over));
    let e = &mut emitter;
    let (thread, rows, count) = (e.thread(), e.count(&order.dims), e.count(&order.over));
    let threads = e.with(Binary::Div, rows, width);
    let (part, thread) = if over.is_empty() { (e.b.u32(0), thread) } else { e.div_rem(thread, threads) };
    let (first, range) = (e.with(Binary::Mul, thread, width), e.share(part, count));
    let rows = Rows { points: e.neighbours(&dims, first, width), first, place: first };
    let walker = Columns { over: &over, rows: Holding::Resident(rows) };
    passes.emit(e, Share { walker: &walker, fixed: Point::default(), part, range, cache: None });
    passes.describe(finish(emitter, GroupSize::Open, Walk::Columns { width, in_bands: false }, footprint, order, &dims))
}

pub(super) fn finish(
    emitter: Emitter,
    size: GroupSize,
    walk: Walk,
    footprint: &Footprint,
    order: &Order,
    dims: &[Axis],
) -> Variant {
    let (outer, inner) = split_axes(dims);
    emitter.finish(size, walk, [&outer.concat(), inner, &order.over, &[]], footprint.cost)
}

impl Walker for Columns<'_> {
    fn resident(&self) -> Option<&Rows> {
        match &self.rows {
            Holding::Resident(rows) => Some(rows),
            Holding::Strip { .. } => None,
        }
    }

    fn each_row(&self, emitter: &mut Emitter, body: EachRow) {
        match self.rows {
            Holding::Resident(ref rows) => body(emitter, rows),
            Holding::Strip { ref outer, axis, origin, start, len } => {
                let zero = emitter.b.u32(0);
                emitter.each_lane(zero, len, |emitter, place| {
                    let position = emitter.b.add(start, place);
                    let (point, first) = (outer.and(&emitter.along(axis, position)), emitter.b.add(origin, position));
                    body(emitter, &Rows { points: vec![point], first, place });
                });
            }
        }
    }

    fn block_len(&self, emitter: &mut Emitter) -> Option<Value> {
        Some(emitter.b.u32(BLOCK))
    }

    fn each_element(&self, emitter: &mut Emitter, (start, end): (Value, Value), nodes: &[Node], body: EachElement) {
        let mut visit = |emitter: &mut Emitter, positions: &[(Point, Value)]| {
            if let Holding::Strip { outer, .. } = &self.rows {
                positions.iter().for_each(|(position, _)| emitter.hoist(nodes, &outer.and(position)));
            }
            self.each_row(emitter, &mut |emitter, rows| {
                let exists = emitter.b.bool(true);
                let elements = rows.points.iter().enumerate().flat_map(|(row, point)| {
                    positions.iter().map(move |(at, place)| Element {
                        row,
                        point: point.and(at),
                        place: *place,
                        exists,
                    })
                });
                body(emitter, rows, &elements.collect::<Vec<_>>());
            });
        };
        if self.resident().is_some() || self.over.len() > 1 {
            return emitter
                .each_point(self.over, start, end, |emitter, at, place| visit(emitter, &[(at.clone(), place)]));
        }
        let (one, is_light) = (emitter.b.u32(1), is_light(emitter, nodes));
        each_few(emitter, [start, end, one], is_light, |emitter, places| {
            let positions: Vec<_> = places.iter().map(|&place| (emitter.point(self.over, place), place)).collect();
            visit(emitter, &positions);
        });
    }
}

/// Whether a pass that computes these nodes only adds them up, and they cost less than that does.
pub(super) fn is_light(emitter: &Emitter, nodes: &[Node]) -> bool {
    let Emitter { graph, stage, plan, .. } = emitter;
    let cost = |&node: &Node| Footprint::of_row(graph, stage, &plan.slots, node).cost;
    let stores = nodes.iter().any(|&node| stage.writes.iter().any(|write| write.0 == node));
    !stores && nodes.iter().map(cost).fold(0, u32::saturating_add) <= LIGHT_COST
}

/// Gives `body` the steps of a range: several whole ones at a time for a [light](is_light) pass, and the rest singly.
pub(super) fn each_few(
    emitter: &mut Emitter,
    [start, end, step]: [Value; 3],
    is_light: bool,
    mut body: impl FnMut(&mut Emitter, &[Value]),
) {
    let mut rest = start;
    if is_light {
        let (len, stride) = (emitter.b.sub(end, start), emitter.with(Binary::Mul, step, FEW));
        let turns = emitter.b.binary(Binary::Div, len, stride);
        // Steps that are far apart make streams that the processor can follow.
        let (apart, whole) = (emitter.b.mul(turns, step), emitter.b.mul(turns, stride));
        let zero = emitter.b.u32(0);
        rest = emitter.b.add(start, whole);
        emitter.each(zero, whole, stride, |emitter, done| {
            let done = emitter.with(Binary::Div, done, FEW);
            let first = emitter.b.add(start, done);
            let steps: Vec<Value> = (0..FEW).map(|at| emitter.scale_add(apart, at, first)).collect();
            body(emitter, &steps);
        });
    }
    emitter.each(rest, end, step, |emitter, at| body(emitter, &[at]));
}
