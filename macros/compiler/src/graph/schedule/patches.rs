//! A GPU's walk for reductions over small windows, in [runs](super::runs). A thread stores each run as one vector.

use super::emitter::Emitter;
use super::loops::Point;
use super::passes::{EachElement, Element, Passes, Rows, Share, Walker};
use super::runs::{Run, Runs};
use super::slides::Slides;
use super::windows::each_tap;
use super::{Job, Lowered, Variant};
use crate::graph::plan::{Footprint, Order};
use crate::graph::tensor::{Dim, Node};
use crate::ir::{Memory, Size, Space, Value};

/// One of a thread's results. Its place is its step from the first of the run.
struct Window<'a> {
    rows: Rows,
    over: &'a [Dim],
    run: &'a Run<'a>,
    /// Each total, with its array for the run.
    totals: &'a [(Node, Memory)],
}

pub(super) fn lower(job: Job, lowered: &mut Lowered, footprint: &Footprint, order: &Order) {
    let axes = footprint.axes(&order.dims);
    let [.., down, across] = &axes[..] else { return };
    let Some(slides) = Slides::of(job, [down, across], &order.over) else { return };
    let runs = Runs { slides, axes: &axes, window: &order.over, cost: footprint.cost };
    let outputs: Vec<usize> = job.stage.writes.iter().map(|write| write.1).collect();
    runs.lower(job, lowered, &outputs, |emitter, width| emit(emitter, &runs, width));
}

fn emit(mut emitter: Emitter, runs: &Runs, width: u32) -> Variant {
    let (passes, e) = (Passes::on_chip(&emitter), &mut emitter);
    let (walk, group, zero) = (runs.settle(e, width, false), e.group(), e.b.u32(0));
    runs.each(e, width, group, &Point::default(), |e, run| {
        let (space, taps) = (Space::Local { len: Size::Literal(width) }, e.count(runs.window));
        let array = |&total: &Node| (total, e.array("run", e.graph[total].prim.ty(), space.clone()));
        let totals: &Vec<_> = &passes.phases.iter().flatten().map(array).collect();
        run.each_window(e, |e, point, step| {
            let rows = Rows { points: vec![point], first: step, place: step };
            let walker = &Window { rows, over: runs.window, run, totals };
            passes.emit(e, Share { walker, fixed: Point::default(), part: zero, range: (zero, taps), cache: None });
        });
        let is_whole = e.is(run.len, width);
        e.if_else(is_whole, |e| store(e, run, width, totals), |e| store(e, run, width / 2, totals));
    });
    passes.describe(runs.finish(emitter, walk, runs.window))
}

fn store(e: &mut Emitter, run: &Run, len: u32, totals: &[(Node, Memory)]) {
    let points = e.neighbours(std::slice::from_ref(run.across), run.first, len);
    let points: Vec<Point> = points.iter().map(|point| run.fixed.and(point)).collect();
    for (point, step) in points.iter().zip(0..) {
        for &(total, array) in totals {
            let step = e.b.u32(step);
            let value = e.load(array, step);
            e.remember(e.key(total, point), value);
        }
    }
    e.write(&e.stage.writes, &points);
}

impl Walker for Window<'_> {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn each_element(&self, emitter: &mut Emitter, _: (Value, Value), _: &[Node], body: EachElement) {
        each_tap(emitter, self.over, &Point::default(), &mut |e, taps| {
            let (point, exists) = (self.rows.points[0].and(taps), e.b.bool(true));
            self.run.recall(e, &point, self.rows.place);
            body(e, &self.rows, &[Element { row: 0, point, place: self.rows.place, exists }]);
        });
    }

    /// The outputs wait for the rest of the run.
    fn write_rows(&self, emitter: &mut Emitter, _: &[(Node, usize)], rows: &Rows) {
        for &(total, array) in self.totals {
            let value = emitter.value(total, &rows.points[0]);
            emitter.store(array, rows.place, value);
        }
    }
}
