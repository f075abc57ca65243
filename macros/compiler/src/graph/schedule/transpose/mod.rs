//! Tiled transposes: element-wise work whose inputs run along another dimension than its output.
//!
//! A group reads a tile of those inputs along their own lines into shared memory, and then goes over it again along the
//! lines of the output. So all memory is accessed in order.

pub(super) mod cpu;
pub(super) mod gpu;
pub(super) mod gpu_aligned;

use std::collections::HashSet;

use kernova_schedules::Schedule;

use crate::graph::schedule::emit::{Axis, Emitter, Job, Lowering, Variant};
use crate::graph::tensor::{Dim, Node, Op, includes, renamed};
use crate::ir::GroupSize;
use crate::scalar::Prim;

/// Three tiles of `f32` fit the shared memory of every GPU.
const MAX_TRANSPOSED: usize = 3;
/// How far into a view the search for its tensors goes.
const MAX_NESTING: u32 = 6;

/// What a stage must turn round.
struct Transpose {
    /// The values that go through shared memory.
    nodes: Vec<Node>,
    batch: Vec<Axis>,
    /// The axis that their tensors run along, and that of the output.
    axes: [Axis; 2],
}

impl Transpose {
    fn of(&Lowering { job, footprint, target, .. }: &Lowering) -> Option<Transpose> {
        let (Job { graph, plan, stage }, e) = (job, Emitter::probe(job, target));
        let lane = *plan.slots[stage.writes.first()?.1].axes.last()?;
        let mut pending: Vec<Node> = stage.writes.iter().map(|write| write.0).collect();
        let (mut seen, mut found) = (HashSet::new(), Vec::new());
        while let Some(node) = pending.pop() {
            let (info, operands) = (&graph[node], e.eager_operands(node));
            if !seen.insert(node) || !info.dims.contains(&lane) {
                continue;
            } else if !operands.is_empty() && !matches!(info.op, Op::Gather(_)) {
                pending.extend(operands);
            } else if let Some(dim) = runs_along(job, node, MAX_NESTING)
                && dim != lane
                && info.prim != Prim::Bool
                && includes(&info.dims, &[dim])
            {
                found.push((node, dim));
            }
        }
        let across = found.iter().max_by_key(|found| graph[found.0].dims.len())?.1;
        let nodes = found.iter().filter(|found| found.1 == across).map(|found| found.0).take(MAX_TRANSPOSED).collect();
        let mut batch = footprint.axes(&footprint.order(&stage.dims, None));
        let mut take = |dim: Dim| batch.iter().position(|axis| axis.last() == Some(&dim)).map(|at| batch.remove(at));
        let axes = [take(across)?, take(lane)?];
        Some(Transpose { nodes, batch, axes })
    }

    fn finish(&self, e: &mut Emitter, size: GroupSize, schedule: impl Schedule + 'static) -> Variant {
        e.finish(size, schedule, [&self.batch.concat(), &self.axes[0], &self.axes[1], &[]])
    }
}

/// The dimension along which the largest tensor behind a node has its neighbours.
fn runs_along(job: Job, node: Node, nesting: u32) -> Option<Dim> {
    if let Some(slot) = job.stage.slot_of(node) {
        return job.plan.slots[slot].axes.last().copied();
    }
    let (info, nesting) = (&job.graph[node], nesting.checked_sub(1)?);
    match &info.op {
        Op::Rename(pairs) => runs_along(job, info.operands[0], nesting).map(|dim| renamed(dim, pairs)),
        Op::Gather(gathered) => runs_along(job, info.operands[0], nesting).filter(|dim| dim != gathered),
        op if op.is_elementwise() => {
            let data = info.operands.iter().copied().filter(|&operand| job.graph[operand].data);
            runs_along(job, data.max_by_key(|&operand| job.graph[operand].dims.len())?, nesting)
        }
        _ => None,
    }
}
