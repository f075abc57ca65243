//! What the schedules for tensor cores share.

use kernova_schedules::HALF_VECTOR;

use super::{Emitter, Job, Point, at_most};
use crate::graph::tensor::{Dim, Node, Op, renamed};
use crate::ir::{self, Memory, Native, Ty, Value};
use crate::scalar::Prim;

/// The threads of a warp.
pub(crate) const LANES: u32 = 32;
/// The side of a fragment, and of the four that are loaded together.
pub(crate) const FRAGMENT: u32 = 8;
pub(crate) const MMA_TILE: u32 = 2 * FRAGMENT;
/// Bounds the search of [`is_exact`], which follows both sides of each choice.
const MAX_NESTING: u32 = 8;

/// The half type, or the parameter that may be one, that holds these factors exactly. A graph rounds only
/// where it says so, so no other matmul may round its factors for the tensor cores.
pub(crate) fn half_type(job: Job, matmul: Node, factors: &[Node]) -> Option<Prim> {
    let params = job.graph.type_params.iter().zip(0..).filter(|param| param.0.float).map(|param| Prim::Param(param.1));
    [Prim::F16, Prim::BF16].into_iter().chain(params).find(|&half| {
        sums_in(job.graph[matmul].prim, half) && factors.iter().all(|&factor| is_exact(job, factor, half, MAX_NESTING))
    })
}

/// Wherever `half` is a half, `prim` is `f32`.
fn sums_in(prim: Prim, half: Prim) -> bool {
    prim == Prim::F32 || matches!((prim, half), (Prim::Wide(wide), Prim::Param(param)) if wide == param)
}

fn is_exact(job: Job, node: Node, half: Prim, nesting: u32) -> bool {
    let info = &job.graph[node];
    let all = |operands: &[Node]| nesting > 0 && operands.iter().all(|&inner| is_exact(job, inner, half, nesting - 1));
    match info.op {
        _ if job.stage.slot_of(node).is_some_and(|slot| job.plan.slots[slot].element == half) => true,
        Op::Const(bits) => bits == 0,
        Op::Cast(to) => to == half || (sums_in(to, half) && all(&info.operands)),
        Op::Rename(_) | Op::Gather(_) | Op::Neg => all(&info.operands[..1]),
        Op::Select => all(&info.operands[1..]),
        _ => false,
    }
}

pub(crate) fn native(e: &mut Emitter, op: Native, operands: &[Value], results: &[Ty]) -> Vec<Value> {
    e.b.native(op, operands, results)
}

/// Adds the product of two factors' fragments to the four sums at these places of an array.
pub(crate) fn mma(e: &mut Emitter, half: ir::Format, [left, right]: [&[Value]; 2], sums: Memory, places: [Value; 4]) {
    let earlier = places.map(|place| e.load(sums, place));
    let next = native(e, Native::Multiply(half), &[left, right, &earlier].concat(), &[half.ty(); 4]);
    places.into_iter().zip(next).for_each(|(place, next)| e.store(sums, place, next));
}

/// Every buffer is aligned, and vectors of half-precision numbers fill this axis.
pub(crate) fn has_vectors(e: &mut Emitter, axis: &[Dim]) -> Value {
    let len = e.count(axis);
    e.eval((len % HALF_VECTOR).equals(0) & e.tuning.width.equals(HALF_VECTOR))
}

/// Starts to copy the vector of a plain factor at `point` to a place in shared memory, or zeros unless it `exists`.
pub(crate) fn copy_vector(e: &mut Emitter, factor: Node, point: &Point, (memory, to): (Memory, Value), exists: Value) {
    let (slot, dims) = source(e, factor).expect("a plain factor is a tensor");
    let stored: Point = e.plan.slots[slot].axes.iter().zip(&dims).map(|(&own, &dim)| (own, point.at(dim))).collect();
    let from = e.offset(slot, &stored);
    let from = e.select(exists, from, 0);
    native(e, Native::Copy { to: memory, from: e.buffer(slot) }, &[to, from, exists], &[]);
}

/// The slot that a node is only a view of, and the view's names for the slot's axes.
fn source(e: &Emitter, node: Node) -> Option<(usize, Vec<Dim>)> {
    if let Some(slot) = e.stage.slot_of(node) {
        return Some((slot, e.plan.slots[slot].axes.clone()));
    }
    let info = &e.graph[node];
    match &info.op {
        Op::Cast(Prim::F32) => source(e, info.operands[0]),
        Op::Rename(pairs) => source(e, info.operands[0])
            .map(|(slot, axes)| (slot, axes.into_iter().map(|dim| renamed(dim, pairs)).collect())),
        _ => None,
    }
}

/// Whether a factor is nothing but a tensor of half-precision numbers, which runs the way that its threads go.
pub(crate) fn is_plain(e: &Emitter, factor: Node, half: Prim, lane: Option<&Dim>) -> bool {
    source(e, factor).is_some_and(|(slot, axes)| e.plan.slots[slot].element == half && axes.last() == lane)
}

/// What [`Variant::narrow`] must be for a kernel whose [`half_type`] is this.
pub(crate) fn only_half_precision(half: Prim) -> Option<Vec<(u8, u32)>> {
    at_most([half.format()], 2)
}
