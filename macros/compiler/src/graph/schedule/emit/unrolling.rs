//! How many elements a pass takes at once, so that it waits neither for its accumulators nor for memory.

use super::Emitter;
use crate::graph::plan::Footprint;
use crate::graph::tensor::Node;
use crate::ir::Value;

/// On the CPU a pass of no more work than this would wait for its accumulators, so it adds a few elements at a time.
const LIGHT_COST: u32 = 4;
const FEW: u32 = 4;

/// Whether a pass that computes these nodes only adds them up, and they cost less than that does.
pub(crate) fn is_light(e: &Emitter, nodes: &[Node]) -> bool {
    let Emitter { graph, stage, plan, .. } = e;
    let cost = |&node: &Node| Footprint::of_row(graph, stage, &plan.slots, node).cost;
    let stores = nodes.iter().any(|&node| stage.writes.iter().any(|write| write.0 == node));
    !stores && nodes.iter().map(cost).fold(0, u32::saturating_add) <= LIGHT_COST
}

/// Gives `body` the steps of a range: several whole ones at a time if its nodes are [light](is_light), and the rest singly.
pub(crate) fn each_few(
    e: &mut Emitter,
    [start, end, step]: [Value; 3],
    nodes: &[Node],
    mut body: impl FnMut(&mut Emitter, &[Value]),
) {
    let mut rest = start;
    if is_light(e, nodes) {
        let (len, stride) = (e.eval(end - start), e.eval(step * FEW));
        let trips = e.eval(len / stride);
        // Steps that are far apart make streams that the processor can follow. Gathered rows are fetched in order.
        let gathers = nodes.iter().any(|&node| e.may_fault(node));
        let (apart, whole) = (if gathers { step } else { e.eval(trips * step) }, e.eval(trips * stride));
        let zero = e.b.u32(0);
        rest = e.eval(start + whole);
        e.each(zero, whole, stride, |e, done| {
            let first = e.eval(start + done / if gathers { 1 } else { FEW });
            let steps: Vec<Value> = (0..FEW).map(|at| e.eval(apart * at + first)).collect();
            body(e, &steps);
        });
    }
    e.each(rest, end, step, |e, at| body(e, &[at]));
}

/// The iterations of a GPU's loop over memory that are unrolled, so that enough loads are under way.
pub(crate) fn unroll_factor(width: u32) -> u32 {
    if width == 1 { 8 } else { 4 }
}
