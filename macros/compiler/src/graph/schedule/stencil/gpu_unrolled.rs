//! A GPU's stencil for any small window.
//!
//! A window's sizes and steps are specialization constants, so its loops are unrolled and its divisions are by constants.
//! A thread takes a [`Stack`] of results, which share the work of finding their place. It loads single numbers, so it
//! suits the sizes and ids that [halo tiles](super::gpu_halo) do not.

use std::collections::BTreeSet;

use kernova_schedules::MAX_SPECIALIZED;
use kernova_schedules::stencil::{STACK, UnrolledStencil};

use super::is_stencil;
use super::stack::Stack;
use crate::graph::plan::{Footprint, Order};
use crate::graph::schedule::emit::{Argument, Emitter, Lowering, Passes, Variant, walk};
use crate::graph::tensor::{Dim, Node, Op};
use crate::ir::{Binary, GroupSize};
use crate::scalar::Prim;

pub(crate) fn lower(stage: &mut Lowering) {
    let Lowering { footprint, order, .. } = *stage;
    if is_stencil(stage) {
        stage.add(|e| emit(e, footprint, order));
    }
}

fn emit(e: &mut Emitter, footprint: &Footprint, order: &Order) -> Variant {
    let (passes, axes) = (Passes::on_chip(e), footprint.axes(&order.dims));
    specialize_window(e, &order.over, &[], MAX_SPECIALIZED);
    e.reads_ahead = true;
    let [outer @ .., down, across] = &axes[..] else { unreachable!("the stage has two axes") };
    let (height, width) = (e.count(down), e.count(across));
    let ((rest, column), stacks) = (e.div_rem(e.thread, width), e.div_ceil(height, STACK));
    let (rest, stack) = e.div_rem(rest, stacks);
    let fixed = e.point(outer, rest).and(&e.along(across, column));
    let (_, stack) = Stack::at(e, &fixed, down, stack, &order.over);
    stack.reduce(e, &passes, &|_, _, _| {});
    // A window of 7 x 7 would spill with the 128 registers that two groups leave.
    e.b.fit_groups(1);
    let extents = [&outer.concat()[..], down, across, &order.over];
    passes.finish(e, GroupSize::Open, UnrolledStencil, extents)
}

/// Makes at most so many specialization constants: of the window's sides, then of `needed`, and then of the other steps.
pub(super) fn specialize_window(e: &mut Emitter, over: &[Dim], needed: &[Argument], most: usize) {
    let sides = over.iter().filter(|&&dim| e.graph.fixed_size(dim).is_none());
    let sides: Vec<_> = sides.map(|&dim| (Argument::Size(e.graph.original(dim)), 3)).collect();
    let others = steps(e).into_iter().map(Argument::Scalar).filter(|step| !needed.contains(step));
    let steps = needed.iter().copied().chain(others).map(|step| (step, 1));
    sides.into_iter().chain(steps).take(most).for_each(|(argument, usual)| e.specialize(argument, usual));
}

/// The scalars that the stage multiplies positions by: strides and dilations.
fn steps(e: &Emitter) -> BTreeSet<usize> {
    let (graph, mut steps) = (e.graph, BTreeSet::new());
    walk(e.stage.members.iter().copied(), |node, pending| {
        let info = &graph[node];
        if e.stage.slot_of(node).is_some() {
            return;
        }
        if info.op == Op::Binary(Binary::Mul) && info.prim == Prim::U32 && !info.data && !info.dims.is_empty() {
            let scalar = |&operand: &Node| if let Op::Scalar(param) = graph[operand].op { Some(param) } else { None };
            steps.extend(info.operands.iter().filter_map(scalar));
        }
        pending.extend(&info.operands);
    });
    steps
}
