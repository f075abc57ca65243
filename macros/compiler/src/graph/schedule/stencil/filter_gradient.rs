//! Finds sums that keep the taps of a window and add up over its places, as the gradient of a depthwise filter does.

use super::pattern::Stencil;
use crate::graph::plan::{Kind, MAX_WRITTEN};
use crate::graph::schedule::emit::{Axis, Emitter, Expr, Job, Lowering, Point};
use crate::graph::tensor::{Dim, Node, Op, Reduction, includes, without};
use crate::ir::Value;

pub(super) struct FilterGradient {
    pub stencil: Stencil,
    /// The axes that the windows lie along, of which there are at least two, and their own dimensions.
    pub axes: Vec<Axis>,
    pub window: Vec<Dim>,
    pub reduction: Node,
    /// The kept axes that are not the window's.
    pub channels: Vec<Axis>,
}

impl FilterGradient {
    pub fn of(&Lowering { job, footprint, order, .. }: &Lowering) -> Option<FilterGradient> {
        let Job { graph, stage, .. } = job;
        let (axes, reductions) = (footprint.axes(&order.over), Vec::from_iter(stage.reductions(graph)));
        let ([.., down, across], &[reduction], Kind::Reduce) = (&axes[..], &reductions[..], stage.kind) else {
            return None;
        };
        let is_narrow = stage.writes.iter().all(|write| includes(&stage.dims, &graph[write.0].dims));
        if !matches!(graph[reduction].op, Op::Reduce(Reduction::Sum, _))
            || !is_narrow
            || stage.writes.len() >= MAX_WRITTEN
        {
            return None;
        }
        // The first search only finds which of the kept dimensions are taps.
        let found = Stencil::of(job, [down, across], &stage.dims)?;
        let window: Vec<Dim> = found.each().filter_map(|motion| Some(motion.taps?.dim)).collect();
        if window.is_empty() || window[1..].contains(&window[0]) {
            return None;
        }
        let (stencil, channels) =
            (Stencil::of(job, [down, across], &window)?, footprint.axes(&without(&order.dims, &window)));
        let has_all_taps = stencil.each().filter_map(|motion| motion.taps).count() == window.len();
        has_all_taps.then_some(FilterGradient { stencil, axes, window, reduction, channels })
    }

    /// The number of a point's tap, after those of so many channels.
    pub fn number(&self, e: &mut Emitter, point: &Point, channels: Value) -> Value {
        self.window.iter().fold(channels, |number, &dim| {
            let size = e.size(dim);
            e.eval(number * size + point.at(dim))
        })
    }
}

/// Gives `body` the sum over the group, in one of its threads.
pub(super) fn sum_over_group(e: &mut Emitter, own: impl Into<Expr>, body: impl FnOnce(&mut Emitter, Value)) {
    let sum = e.combine_group(Reduction::Sum, own);
    e.when(e.lane.equals(0), |e| body(e, sum));
}
