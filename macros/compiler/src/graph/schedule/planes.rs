//! The CPU's walk for reductions over windows, as in pooling, depthwise convolution and image filters.
//!
//! The lanes go along a line of results, with four lines in registers. What the windows slide over is first
//! [spread](super::spread) in scratch memory, a band at a time, so each tap is one load with no test.

use super::emitter::Emitter;
use super::loops::{Axis, Point};
use super::passes::{Passes, Rows, Share};
use super::spread::Spread;
use super::windows::{STACK, Stack};
use super::{Variant, Walk};
use crate::graph::plan::{Footprint, Order};
use crate::ir::{Binary, Compare, GroupSize, Value};

/// Some lines of one plane, and the stacks that they make.
struct Band {
    plane: Point,
    stacks: (Value, Value),
    top: Value,
    lines: Value,
}

struct Planes<'a> {
    passes: &'a Passes,
    spread: &'a Spread,
    axes: [&'a Axis; 2],
    order: &'a Order,
}

/// A group takes a batch of stacks.
pub(super) fn on_cpu(mut emitter: Emitter, footprint: &Footprint, order: &Order) -> Variant {
    let (passes, axes, e) = (Passes::on_chip(&emitter), footprint.axes(&order.dims), &mut emitter);
    let [outer @ .., down, across] = &axes[..] else { unreachable!("the stage has two axes") };
    let spread = Spread::new(e, &passes.work(e).concat(), [down, across], &order.over);
    let planes = Planes { passes: &passes, spread: &spread, axes: [down, across], order };
    let (height, len, count) = (e.count(down), e.b.u32(STACK), e.count(&outer.concat()));
    let (stacks, group, batch) = (e.div_ceil(height, len), e.group(), e.tuning.batch);
    let (start, all) = (e.b.mul(group, batch), e.b.mul(count, stacks));
    let end = e.end_of(start, batch, all);
    let (first, last) = (e.b.binary(Binary::Div, start, stacks), e.div_ceil(end, stacks));
    let (lowest, step) = (e.b.sub(height, len), e.with(Binary::Div, spread.most[0], STACK));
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
            planes.reduce(e, &Band { plane: plane.clone(), stacks: (stack, past), top, lines });
        });
    });
    let extents = [&outer.concat()[..], down, across, &order.over];
    passes.describe(emitter.finish(GroupSize::Subgroup, Walk::Planes, extents, footprint.cost))
}

impl Planes<'_> {
    fn reduce(&self, e: &mut Emitter, band: &Band) {
        let (zero, one, width) = (e.b.u32(0), e.b.u32(1), e.count(self.axes[1]));
        e.each_stretch((zero, width), self.spread.most[1], |e, left, columns| {
            self.spread.fill(e, &band.plane, self.axes, [band.top, left], [band.lines, columns]);
            e.each(band.stacks.0, band.stacks.1, one, |e, stack| {
                e.each_lane(zero, columns, |e, own| {
                    let column = e.b.add(left, own);
                    let fixed = band.plane.and(&e.along(self.axes[1], column));
                    let (top, mut walker) = Stack::at(e, &fixed, self.axes[0], stack, &self.order.over);
                    let line = e.b.sub(top, band.top);
                    let recall = |e: &mut Emitter, rows: &Rows, taps: &Point| {
                        let start = self.spread.start(e, own, taps);
                        self.spread.recall(e, [line, start], &rows.points, taps);
                    };
                    walker.before_tap = Some(&recall);
                    let range = (zero, e.count(&self.order.over));
                    self.passes
                        .emit(e, Share { walker: &walker, fixed: Point::default(), part: zero, range, cache: None });
                });
            });
            e.b.barrier();
        });
    }
}
