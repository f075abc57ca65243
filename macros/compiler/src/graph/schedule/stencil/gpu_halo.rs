//! A GPU's stencil in vectors. A thread keeps a tile and its halo in registers, and stores each of its
//! [runs](super::gpu_runs) of results as one vector.

use kernova_schedules::stencil::HaloStencil;

use super::gpu_runs::{Run, Runs};
use super::pattern::Stencil;
use super::{each_tap, is_stencil};
use crate::graph::schedule::emit::{
    EachElement, Element, Emitter, Lowering, Passes, Point, Rows, Share, ThreadMap, Variant,
};
use crate::graph::tensor::{Dim, Node};
use crate::ir::{Memory, Size, Space, Value};

/// One of a thread's results. Its place is its step from the first of the run.
struct Window<'a> {
    rows: Rows,
    over: &'a [Dim],
    run: &'a Run<'a>,
    /// Each reduction, with its array for the run.
    reductions: &'a [(Node, Memory)],
}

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
    let (windows, group, zero) = (runs.specialize(e, width), e.group(), e.b.u32(0));
    runs.each(e, width, group, &Point::default(), |e, run| {
        let (space, taps) = (Space::Local { len: Size::Literal(width) }, e.count(runs.window));
        let array = |&reduction: &Node| (reduction, e.array("run", e.graph[reduction].prim.ty(), space.clone()));
        let reductions: &Vec<_> = &passes.phases.iter().flatten().map(array).collect();
        run.each_window(e, |e, point, step| {
            let rows = Rows { points: vec![point], first: step, place: step };
            let map = &Window { rows, over: runs.window, run, reductions };
            passes.emit(e, Share { map, fixed: Point::default(), split: zero, range: (zero, taps), cache: None });
        });
        let is_whole = e.is(run.len, width);
        e.if_else(is_whole, |e| store(e, run, width, reductions), |e| store(e, run, width / 2, reductions));
    });
    runs.finish(e, &passes, HaloStencil(windows), runs.window)
}

fn store(e: &mut Emitter, run: &Run, len: u32, reductions: &[(Node, Memory)]) {
    let points = e.neighbours(std::slice::from_ref(run.across), run.first, len);
    let points: Vec<Point> = points.iter().map(|point| run.fixed.and(point)).collect();
    for (point, step) in points.iter().zip(0..) {
        for &(reduction, array) in reductions {
            let step = e.b.u32(step);
            let value = e.load(array, step);
            e.remember(e.key(reduction, point), value);
        }
    }
    e.write(&e.stage.writes, &points);
}

impl ThreadMap for Window<'_> {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn each_element(&self, e: &mut Emitter, _: (Value, Value), _: &[Node], body: EachElement) {
        each_tap(e, self.over, &Point::default(), &mut |e, taps| {
            let (point, exists) = (self.rows.points[0].and(taps), e.b.bool(true));
            self.run.recall(e, &point, self.rows.place);
            body(e, &self.rows, &[Element { row: 0, point, place: self.rows.place, exists }]);
        });
    }

    /// The outputs wait for the rest of the run.
    fn write_rows(&self, e: &mut Emitter, _: &[(Node, usize)], rows: &Rows) {
        for &(reduction, array) in self.reductions {
            let value = e.value(reduction, &rows.points[0]);
            e.store(array, rows.place, value);
        }
    }
}
