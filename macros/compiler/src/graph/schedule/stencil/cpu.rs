//! The CPU's stencil.
//!
//! The lanes go along a line of results, with four lines in registers. What the windows read is first
//! [padded](super::cpu_padding) in scratch memory, a block at a time, so each tap is one load with no test.

use kernova_schedules::stencil::{PaddedStencil, STACK};

use super::cpu_padding::Padded;
use super::is_stencil;
use super::stack::Stack;
use crate::graph::plan::{Footprint, Order};
use crate::graph::schedule::emit::{Axis, Emitter, Lowering, Passes, Point, Rows, Share, Variant};
use crate::ir::{Binary, Compare, GroupSize, Value};

/// Some lines of one plane, and the stacks that they make.
struct Block {
    plane: Point,
    stacks: (Value, Value),
    top: Value,
    lines: Value,
}

struct Lines<'a> {
    passes: &'a Passes,
    padded: &'a Padded,
    axes: [&'a Axis; 2],
    order: &'a Order,
}

pub(crate) fn lower(stage: &mut Lowering) {
    let Lowering { footprint, order, .. } = *stage;
    if is_stencil(stage) {
        stage.add(|e| emit(e, footprint, order));
    }
}

/// A group takes a batch of stacks.
fn emit(e: &mut Emitter, footprint: &Footprint, order: &Order) -> Variant {
    let (passes, axes) = (Passes::on_chip(e), footprint.axes(&order.dims));
    let [outer @ .., down, across] = &axes[..] else { unreachable!("the stage has two axes") };
    let padded = Padded::new(e, &passes.work(e).concat(), [down, across], &order.over);
    let kernel = Lines { passes: &passes, padded: &padded, axes: [down, across], order };
    let (height, len, count) = (e.count(down), e.b.u32(STACK), e.count(&outer.concat()));
    let (stacks, group, batch) = (e.div_ceil(height, len), e.group(), e.tuning.batch);
    let (start, all) = (e.b.mul(group, batch), e.b.mul(count, stacks));
    let end = e.end_of(start, batch, all);
    let (first, last) = (e.b.binary(Binary::Div, start, stacks), e.div_ceil(end, stacks));
    let (lowest, step) = (e.b.sub(height, len), e.with(Binary::Div, padded.most[0], STACK));
    e.each_point(outer, first, last, |e, plane, number| {
        let origin = e.b.mul(number, stacks);
        let (from, to) = (e.b.binary(Binary::Max, start, origin), e.b.sub(end, origin));
        let (from, to) = (e.b.sub(from, origin), e.b.binary(Binary::Min, to, stacks));
        e.each(from, to, step, |e, stack| {
            let (past, top) = (e.end_of(stack, step, to), e.b.mul(stack, len));
            let (top, is_last) = (e.b.binary(Binary::Min, top, lowest), e.b.compare(Compare::Eq, past, stacks));
            let bottom = e.b.mul(past, len);
            let bottom = e.b.select(is_last, height, bottom);
            let lines = e.b.sub(bottom, top);
            kernel.reduce(e, &Block { plane: plane.clone(), stacks: (stack, past), top, lines });
        });
    });
    let extents = [&outer.concat()[..], down, across, &order.over];
    passes.finish(e, GroupSize::Subgroup, PaddedStencil, extents)
}

impl Lines<'_> {
    fn reduce(&self, e: &mut Emitter, block: &Block) {
        let (zero, one, width) = (e.b.u32(0), e.b.u32(1), e.count(self.axes[1]));
        e.each_chunk((zero, width), self.padded.most[1], |e, left, columns| {
            self.padded.fill(e, &block.plane, self.axes, [block.top, left], [block.lines, columns]);
            e.each(block.stacks.0, block.stacks.1, one, |e, stack| {
                e.each_lane(zero, columns, |e, own| {
                    let column = e.b.add(left, own);
                    let fixed = block.plane.and(&e.along(self.axes[1], column));
                    let (top, mut map) = Stack::at(e, &fixed, self.axes[0], stack, &self.order.over);
                    let line = e.b.sub(top, block.top);
                    let recall = |e: &mut Emitter, rows: &Rows, taps: &Point| {
                        let start = self.padded.start(e, own, taps);
                        self.padded.recall(e, [line, start], &rows.points, taps);
                    };
                    map.before_tap = Some(&recall);
                    let range = (zero, e.count(&self.order.over));
                    self.passes.emit(e, Share { map: &map, fixed: Point::default(), split: zero, range, cache: None });
                });
            });
            e.b.barrier();
        });
    }
}
