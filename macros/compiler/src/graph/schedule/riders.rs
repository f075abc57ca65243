//! Finds sums down the columns that a GPU can add up while a stage along the rows has their terms on chip.
//!
//! The gradients of a norm's parameters are such *riders*. They keep their own stage, the next one, which
//! then has only partial sums left to combine, as if it had been split. Where no variant with riders suits,
//! it runs as usual.

use std::collections::HashSet;

use super::emitter::Emitter;
use super::passes::Passes;
use super::{Job, Target};
use crate::graph::plan::{Footprint, Kind, MAX_WRITTEN, Order};
use crate::graph::tensor::{Node, Op, Reduction};

/// Each takes as many registers as a kept row.
const MAX_RIDERS: usize = 2;

/// The terms of each of the next stage's totals, in the order of its partials.
pub(super) fn find(job: Job, order: &Order) -> Option<Vec<Node>> {
    let Job { graph, plan, stage } = job;
    let next = plan.stages.iter().skip_while(|other| !std::ptr::eq(*other, stage)).nth(1)?;
    if [stage.kind, next.kind] != [Kind::Reduce; 2] || stage.writes.len() >= MAX_WRITTEN {
        return None;
    }
    let footprint = Footprint::of_stage(graph, next, &plan.slots, None);
    let across = Order::of(graph, next, &footprint);
    let crosses = !across.along_rows && across.dims == order.over && across.over == order.dims;
    let own = Passes::on_chip(&Emitter::new(job, &[], &mut Vec::new(), Target::Gpu));
    let theirs = Passes::new(&mut Emitter::new(Job { stage: next, ..job }, &[], &mut Vec::new(), Target::Gpu));
    let ([totals], [_]) = (&theirs.phases[..], &theirs.partials[..]) else { return None };
    let terms: Vec<Node> = totals.iter().map(|&total| graph[total].operands[0]).collect();
    let is_sum =
        |&total: &Node| matches!(graph[total].op, Op::Reduce(Reduction::Sum, _)) && graph[total].prim.is_float();
    let suits = crosses && footprint.axes(&across.over).len() == 1 && !own.wide.is_empty() && theirs.wide.is_empty();
    (suits && totals.len() <= MAX_RIDERS && totals.iter().all(is_sum) && are_at_hand(job, &terms)).then_some(terms)
}

/// They are element-wise work on what the stage reads and on its own totals.
fn are_at_hand(Job { graph, stage, .. }: Job, terms: &[Node]) -> bool {
    let (mut pending, mut seen) = (terms.to_vec(), HashSet::new());
    while let Some(node) = pending.pop() {
        let info = &graph[node];
        let is_known = stage.slot_of(node).is_some() || stage.reductions(graph).any(|total| total == node);
        if is_known || graph.is_scalar(node) && !info.faults || !seen.insert(node) {
            continue;
        } else if !info.op.is_elementwise() || info.faults {
            return false;
        }
        pending.extend(&info.operands);
    }
    true
}
