//! The CPU's stencil.
//!
//! The lanes go along a line of results, with four lines in registers. What the windows read is first
//! [padded](super::cpu_padding) in scratch memory, a block at a time, so each tap is one load with no test.

use kernova_schedules::stencil::{PaddedStencil, STACK};

use super::cpu_padding::Padded;
use super::is_stencil;
use super::stack::Stack;
use crate::graph::plan::{Footprint, Order};
use crate::graph::schedule::emit::{Emitter, Lowering, Passes, Variant};
use crate::ir::{GroupSize, Value};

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
    let (height, count) = (e.count(down), e.count(&outer.concat()));
    let stacks = e.div_ceil(height, STACK);
    let (lowest, step) = (e.eval(height - STACK), e.eval(padded.most[0] / STACK));
    let batch = e.batch_of(count * stacks);
    e.each_stretch(batch, stacks, |e, number, (from, to)| {
        let plane = &e.point(outer, number);
        e.each(from, to, step, |e, stack| {
            let past = e.end_of(stack, step, to);
            let top = e.eval((stack * STACK).at_most(lowest));
            let bottom = e.select(past.equals(stacks), height, past * STACK);
            let lines = e.eval(bottom - top);
            let (zero, width) = (e.b.u32(0), e.count(across));
            e.each_chunk((zero, width), padded.most[1], |e, left, columns| {
                padded.fill(e, plane, [down, across], [top, left], [lines, columns]);
                e.each(stack, past, 1, |e, stack| {
                    e.each_of(columns, |e, column| {
                        let fixed = plane.and(&e.along(across, left + column));
                        let (first, map) = Stack::at(e, &fixed, down, stack, &order.over);
                        let line = e.eval(first - top);
                        reduce(e, &passes, &padded, map, [line, column]);
                    });
                });
                e.b.barrier();
            });
        });
    });
    let extents = [&outer.concat()[..], down, across, &order.over];
    passes.finish(e, GroupSize::Subgroup, PaddedStencil, extents)
}

/// Reduces the stack that starts at this line and column of a padded block.
fn reduce(e: &mut Emitter, passes: &Passes, padded: &Padded, stack: Stack, [line, column]: [Value; 2]) {
    stack.reduce(e, passes, &|e, rows, taps| {
        let start = padded.start(e, column, taps);
        padded.recall(e, [line, start], &rows.points, taps);
    });
}
