//! Element-wise work whose inputs run along another dimension than its output, as in a transpose.
//!
//! A group reads a square of those inputs along their own lines into shared memory, and then goes over it
//! again along the lines of the output. So all memory is walked in order.

use std::collections::HashSet;

use super::emitter::Emitter;
use super::loops::{Axis, Point};
use super::{Job, Target, Variant, Walk, squares_cpu};
use crate::graph::plan::Footprint;
use crate::graph::tensor::{Dim, Node, Op, includes, renamed};
use crate::ir::{Binary, GroupSize, Memory, Size, Value};
use crate::scalar::Prim;

/// These two are for GPUs.
const SIDE: u32 = 32;
const THREADS: u32 = 128;
/// Three squares of `f32` fit the shared memory of every GPU.
const MAX_TURNED: usize = 3;
/// How far into a view the search for its tensors goes.
const MAX_NESTING: u32 = 6;

/// What a stage must turn round.
pub(super) struct Turning {
    /// The values that go through shared memory.
    pub nodes: Vec<Node>,
    pub batch: Vec<Axis>,
    /// The axis that their tensors run along, and that of the output.
    pub axes: [Axis; 2],
    pub cost: u32,
}

impl Turning {
    pub fn of(emitter: &Emitter, footprint: &Footprint) -> Option<Turning> {
        let (graph, plan, stage) = (emitter.graph, emitter.plan, emitter.stage);
        let lane = *plan.slots[stage.writes.first()?.1].axes.last()?;
        let mut pending: Vec<Node> = stage.writes.iter().map(|write| write.0).collect();
        let (mut seen, mut found) = (HashSet::new(), Vec::new());
        while let Some(node) = pending.pop() {
            let (info, operands) = (&graph[node], emitter.eager_operands(node));
            if !seen.insert(node) || !info.dims.contains(&lane) {
                continue;
            } else if !operands.is_empty() && !matches!(info.op, Op::Gather(_)) {
                pending.extend(operands);
            } else if let Some(dim) = runs_along(Job { graph, plan, stage }, node, MAX_NESTING)
                && dim != lane
                && info.prim != Prim::Bool
                && includes(&info.dims, &[dim])
            {
                found.push((node, dim));
            }
        }
        let across = found.iter().max_by_key(|found| graph[found.0].dims.len())?.1;
        let nodes = found.iter().filter(|found| found.1 == across).map(|found| found.0).take(MAX_TURNED).collect();
        let mut batch = footprint.axes(&footprint.order(&stage.dims, None));
        let mut take = |dim: Dim| batch.iter().position(|axis| axis.last() == Some(&dim)).map(|at| batch.remove(at));
        let axes = [take(across)?, take(lane)?];
        Some(Turning { nodes, batch, axes, cost: footprint.cost })
    }

    pub fn lanes(&self) -> [Option<&Dim>; 2] {
        self.axes.each_ref().map(|axis| axis.last())
    }

    /// On a GPU a thread takes `width` neighbours at a time.
    pub fn emit(&self, mut emitter: Emitter, width: u32) -> Variant {
        let size = if emitter.target == Target::Cpu {
            squares_cpu::emit(&mut emitter, self);
            GroupSize::Subgroup
        } else {
            self.on_gpu(&mut emitter, width);
            GroupSize::Fixed([THREADS, 1, 1].map(Size::Literal))
        };
        let [across, lane] = &self.axes;
        emitter.finish(size, Walk::Squares { width }, [&self.batch.concat(), across, lane, &[]], self.cost)
    }

    fn on_gpu(&self, e: &mut Emitter, width: u32) {
        // The odd length of a line puts the numbers of a column in different banks.
        let squares: Vec<Memory> =
            self.nodes.iter().map(|&node| e.shared("square", e.graph[node].prim.ty(), SIDE * (SIDE + 1))).collect();
        let number = e.group();
        let (sizes, len) = (self.axes.each_ref().map(|axis| e.count(axis)), e.b.u32(SIDE));
        let (rest, origin, extent) = e.tile_at(number, sizes, [len, len]);
        let square = Square { axes: &self.axes, batch: e.point(&self.batch, rest), origin, extent, width };
        square.each_run(e, 0, |e, elements| {
            for (&node, &memory) in self.nodes.iter().zip(&squares) {
                for (point, index) in elements {
                    let value = e.value(node, point);
                    e.store(memory, *index, value);
                }
            }
        });
        e.b.barrier();
        square.each_run(e, 1, |e, elements| {
            for (&node, &memory) in self.nodes.iter().zip(&squares) {
                for (point, index) in elements {
                    let value = e.load(memory, *index);
                    e.remember(e.key(node, point), value);
                }
            }
            e.write(&e.stage.writes, &elements.iter().map(|element| element.0.clone()).collect::<Vec<_>>());
        });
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

struct Square<'a> {
    axes: &'a [Axis; 2],
    batch: Point,
    origin: [Value; 2],
    extent: [Value; 2],
    width: u32,
}

impl Square<'_> {
    /// Goes over the square with neighbouring threads along one axis. `body` gets a thread's neighbours,
    /// each with its index in shared memory.
    fn each_run(&self, e: &mut Emitter, fast: usize, body: impl FnOnce(&mut Emitter, &[(Point, Value)])) {
        let slow = 1 - fast;
        let line_at = |e: &mut Emitter, line| {
            let position = e.b.add(self.origin[slow], line);
            self.batch.and(&e.along(&self.axes[slow], position))
        };
        let visit = |e: &mut Emitter, fixed: &Point, line, [first, source]: [Value; 2]| {
            let (position, strides) = (e.b.add(self.origin[fast], source), [1, SIDE + 1]);
            let start = e.with(Binary::Mul, line, strides[slow]);
            let points = e.neighbours(&self.axes[fast..=fast], position, self.width);
            let elements = points.iter().zip(0..).map(|(point, step)| {
                let within = e.with(Binary::Add, first, step);
                (fixed.and(point), e.scale_add(within, strides[fast], start))
            });
            let elements: Vec<_> = elements.collect();
            body(e, &elements);
        };
        let (thread, run) = (e.lane(), SIDE / self.width);
        let (first_line, first) = (e.with(Binary::Div, thread, run), e.digit(thread, 1, run));
        let first = e.with(Binary::Mul, first, self.width);
        e.unrolled(SIDE * run / THREADS, |e, turn| {
            let line = e.scale_add(turn, THREADS / run, first_line);
            if fast == 0 {
                // A thread past the edge reads the edge again, where a branch would hold back its later loads.
                let [last_line, last] =
                    [(slow, 1), (fast, self.width)].map(|(side, len)| e.with(Binary::Sub, self.extent[side], len));
                let (inside, source) = (e.b.binary(Binary::Min, line, last_line), e.b.binary(Binary::Min, first, last));
                let fixed = line_at(e, inside);
                return visit(e, &fixed, line, [first, source]);
            }
            let (has_line, has_first) = (e.below(line, self.extent[slow]), e.below(first, self.extent[fast]));
            let exists = e.b.binary(Binary::And, has_line, has_first);
            e.when(exists, |e| {
                let fixed = line_at(e, line);
                visit(e, &fixed, line, [first; 2]);
            });
        });
    }
}
