//! A GPU's stencil in vectors. A thread keeps a tile and its halo in registers, and stores each of its
//! [runs](super::gpu_runs) of results as one vector.

use kernova_schedules::stencil::HaloStencil;

use super::gpu_runs::{Run, Runs};
use super::is_stencil;
use super::pattern::Stencil;
use super::stack::Stack;
use crate::graph::schedule::emit::{Emitter, Lowering, Passes, Point, Variant};
use crate::graph::tensor::Node;
use crate::ir::{Memory, Size, Space};

pub(crate) fn lower(stage: &mut Lowering) {
    let Lowering { job, footprint, order, .. } = *stage;
    let axes = footprint.axes(&order.dims);
    let ([.., down, across], true) = (&axes[..], is_stencil(stage)) else { return };
    let Some(stencil) = Stencil::of(job, [down, across], &order.over) else { return };
    let runs = Runs { stencil: &stencil, axes: &axes, window: &order.over };
    let outputs: Vec<usize> = job.stage.writes.iter().map(|write| write.1).collect();
    runs.lower(stage, &outputs, |e, width| emit(e, &runs, width));
}

fn emit(e: &mut Emitter, runs: &Runs, width: u32) -> Variant {
    let passes = Passes::on_chip(e);
    let windows = runs.specialize(e, width);
    runs.each(e, width, e.group, &Point::default(), |e, run| {
        let space = Space::Local { len: Size::Literal(width) };
        // Counting the taps here keeps that out of the loop over the windows.
        e.count(runs.window);
        let array = |&reduction: &Node| (reduction, e.array("run", e.graph[reduction].prim.ty(), space.clone()));
        let reductions: &Vec<_> = &passes.phases.iter().flatten().map(array).collect();
        run.each_window(e, |e, point, step| {
            let window = Stack::single(point, runs.window, step, reductions);
            window.reduce(e, &passes, &|e, rows, taps| run.recall(e, &rows.points[0].and(taps), step));
        });
        let is_whole = e.eval(run.len.equals(width));
        e.if_else(is_whole, |e| store(e, run, width, reductions), |e| store(e, run, width / 2, reductions));
    });
    runs.finish(e, &passes, HaloStencil(windows), runs.window)
}

fn store(e: &mut Emitter, run: &Run, len: u32, reductions: &[(Node, Memory)]) {
    let points = e.neighbours(std::slice::from_ref(run.across), run.first, len);
    let points: Vec<Point> = points.iter().map(|point| run.fixed.and(point)).collect();
    for (point, step) in points.iter().zip(0..) {
        let step = e.b.u32(step);
        e.recall(reductions, point, step);
    }
    e.write(&e.stage.writes, &points);
}
