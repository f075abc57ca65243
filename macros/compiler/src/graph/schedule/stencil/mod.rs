//! Stencils: reductions over a small window, as in pooling, depthwise convolution and image filters, and the gradients of
//! their filters. A convolution that also sums over channels is a matmul with an im2col operand.

pub(super) mod cpu;
pub(super) mod cpu_filter_gradient;
mod cpu_padding;
mod filter_gradient;
pub(super) mod gpu_filter_gradient;
pub(super) mod gpu_halo;
mod gpu_halo_tile;
mod gpu_runs;
pub(super) mod gpu_unrolled;
mod pattern;
mod stack;

use kernova_schedules::stencil::MAX_SIDE;

use crate::graph::plan::Kind;
use crate::graph::schedule::emit::{Emitter, Job, Lowering, Point};
use crate::graph::tensor::{Dim, includes};

fn is_stencil(&Lowering { job: Job { graph, stage, .. }, footprint, order, .. }: &Lowering) -> bool {
    stage.kind == Kind::Reduce
        && order.over.len() <= 3
        && order.over.iter().all(|&dim| graph.shortness(dim) > 0)
        && order.over.iter().any(|&dim| footprint.has_window_along(dim))
        && footprint.axes(&order.dims).len() >= 2
        && stage.writes.iter().all(|write| includes(&stage.dims, &graph[write.0].dims))
}

/// Gives `body` each position in a window with these dimensions, after those that `taps` has.
fn each_tap(e: &mut Emitter, dims: &[Dim], taps: &Point, body: &mut dyn FnMut(&mut Emitter, &Point)) {
    let Some((&dim, rest)) = dims.split_first() else { return body(e, taps) };
    let len = e.size(dim);
    e.unrolled_by(MAX_SIDE, len, |e, at| each_tap(e, rest, &taps.with(dim, at), body));
}
