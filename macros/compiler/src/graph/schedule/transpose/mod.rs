//! Tiled transposes: element-wise work whose inputs run along another dimension than its output.
//!
//! A group reads a tile of those inputs along their own lines into shared memory, and then goes over it again along the
//! lines of the output. So all memory is accessed in order.

pub(super) mod cpu;
pub(super) mod gpu;
pub(super) mod gpu_aligned;

use kernova_schedules::Schedule;

use crate::graph::schedule::emit::{Axis, Emitter, Expr, Job, Lowering, Point, Variant, walk};
use crate::graph::tensor::{Dim, Node, Op, includes, renamed};
use crate::ir::{GroupSize, Memory, Value};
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

/// The part of it that a group has.
struct Tile<'a> {
    axes: &'a [Axis; 2],
    batch: Point,
    origin: [Value; 2],
    extent: [Value; 2],
    /// Each value, and the shared memory where it waits.
    arrays: &'a [(Node, Memory)],
}

impl Tile<'_> {
    /// Adds to `fixed` the position that lies this far into the tile along one axis.
    fn at(&self, e: &mut Emitter, fixed: &Point, axis: usize, offset: impl Into<Expr>) -> Point {
        fixed.and(&e.along(&self.axes[axis], self.origin[axis] + offset))
    }
}

impl Transpose {
    fn of(&Lowering { job, footprint, target, .. }: &Lowering) -> Option<Transpose> {
        let (Job { graph, plan, stage }, e) = (job, Emitter::probe(job, target));
        let lane = *plan.slots[stage.writes.first()?.1].axes.last()?;
        let mut found = Vec::new();
        walk(stage.writes.iter().map(|write| write.0), |node, pending| {
            let (info, operands) = (&graph[node], e.eager_operands(node));
            if !info.dims.contains(&lane) {
                return;
            }
            if !operands.is_empty() && !matches!(info.op, Op::Gather(_)) {
                pending.extend(operands);
            } else if let Some(dim) = runs_along(job, node, MAX_NESTING)
                && dim != lane
                && info.prim != Prim::Bool
                && includes(&info.dims, &[dim])
            {
                found.push((node, dim));
            }
        });
        let across = found.iter().max_by_key(|found| graph[found.0].dims.len())?.1;
        let nodes = found.iter().filter(|found| found.1 == across).map(|found| found.0).take(MAX_TRANSPOSED).collect();
        let mut batch = footprint.axes(&footprint.order(&stage.dims, None));
        let mut take = |dim: Dim| batch.iter().position(|axis| axis.last() == Some(&dim)).map(|at| batch.remove(at));
        let axes = [take(across)?, take(lane)?];
        Some(Transpose { nodes, batch, axes })
    }

    fn arrays(&self, e: &mut Emitter, name: &str, len: u32) -> Vec<(Node, Memory)> {
        self.nodes.iter().map(|&node| e.shared_for(name, node, len)).collect()
    }

    /// The tile with this number.
    fn tile<'a>(&'a self, e: &mut Emitter, number: Value, shape: [Value; 2], arrays: &'a [(Node, Memory)]) -> Tile<'a> {
        let sizes = self.axes.each_ref().map(|axis| e.count(axis));
        let (rest, origin, extent) = e.tile_at(number, sizes, shape);
        Tile { axes: &self.axes, batch: e.point(&self.batch, rest), origin, extent, arrays }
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
