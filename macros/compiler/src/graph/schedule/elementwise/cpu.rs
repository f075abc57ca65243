//! Element-wise work and column reductions on the CPU, by strip mining the last axis.
//!
//! A reduction reads a whole strip for each of its elements, and not one vector's column at a time, so it reads memory in order.

use kernova_schedules::elementwise::Strips;

use crate::graph::plan::{Footprint, Order};
use crate::graph::schedule::emit::{
    Axis, EachElement, EachRow, Emitter, Lowering, Passes, Point, Rows, SUM_BLOCK, Share, ThreadMap, Variant, each_few,
    split_axes,
};
use crate::graph::tensor::{Dim, Node};
use crate::ir::{GroupSize, Value};

/// Part of the last axis, which the lanes go along.
struct Strip<'a> {
    over: &'a [Axis],
    outer: Point,
    axis: &'a [Dim],
    origin: Value,
    start: Value,
    len: Value,
}

pub(crate) fn lower(stage: &mut Lowering) {
    let Lowering { footprint, order, .. } = *stage;
    stage.add(|e| emit(e, footprint, order));
}

/// A group takes a batch of strips.
fn emit(e: &mut Emitter, footprint: &Footprint, order: &Order) -> Variant {
    let (passes, dims, over) = (Passes::new(e), footprint.axes(&order.dims), footprint.axes(&order.over));
    let (outer_axes, axis) = split_axes(&dims);
    e.hoist(&passes.nodes(e), &Point::default());
    let (outer, inner, width) = (e.count(&outer_axes.concat()), e.count(axis), e.tuning.width);
    let strips = e.div_ceil(inner, width);
    let (batch, count) = (e.batch_of(outer * strips * e.tuning.active_splits), e.count(&order.over));
    // The innermost loop goes from line to line, so it needs no division, and can fetch ahead.
    let (planes, down) = split_axes(outer_axes);
    let height = e.count(down);
    e.each_stretch(batch, height, |e, item, (top, bottom)| {
        let (item, strip) = e.div_rem(item, strips);
        let all = e.count(&planes.concat());
        let (split, number) = if over.is_empty() { (e.b.u32(0), item) } else { e.div_rem(item, all) };
        let (plane, start, range) = (e.point(planes, number), e.eval(strip * width), e.share(split, count));
        let len = e.eval(width.at_most(inner - start));
        e.each(top, bottom, 1, |e, line| {
            let (fixed, origin) = (plane.and(&e.along(down, line)), e.eval((number * height + line) * inner));
            let map = Strip { over: &over, outer: fixed.clone(), axis, origin, start, len };
            passes.emit(e, Share { map: &map, fixed, split, range, cache: None });
        });
    });
    passes.finish(e, GroupSize::Subgroup, Strips, [&outer_axes.concat(), axis, &order.over, &[]])
}

impl ThreadMap for Strip<'_> {
    fn each_row(&self, e: &mut Emitter, body: EachRow) {
        let Strip { outer, axis, origin, start, len, .. } = self;
        e.each_of(*len, |e, place| {
            let position = e.eval(*start + place);
            let (point, first) = (outer.and(&e.along(axis, position)), e.eval(*origin + position));
            body(e, &Rows { points: vec![point], first, place });
        });
    }

    fn block_len(&self, e: &mut Emitter) -> Option<Value> {
        Some(e.b.u32(SUM_BLOCK))
    }

    fn each_element(&self, e: &mut Emitter, (start, end): (Value, Value), nodes: &[Node], body: EachElement) {
        let mut visit = |e: &mut Emitter, positions: &[(Point, Value)]| {
            positions.iter().for_each(|(position, _)| e.hoist(nodes, &self.outer.and(position)));
            self.each_row(e, &mut |e, rows| {
                let exists = e.b.bool(true);
                let elements = positions.iter().flat_map(|(at, place)| rows.elements(at, *place, exists));
                body(e, rows, &elements.collect::<Vec<_>>());
            });
        };
        if self.over.len() > 1 {
            return e.each_point(self.over, start, end, |e, at, place| visit(e, &[(at.clone(), place)]));
        }
        let one = e.b.u32(1);
        each_few(e, [start, end, one], nodes, |e, places| {
            let positions: Vec<_> = places.iter().map(|&place| (e.point(self.over, place), place)).collect();
            visit(e, &positions);
        });
    }
}
