//! Interval analysis: works out what a mask does to a whole box of positions, from the box's corners alone.
//!
//! An integer is followed as a run of values that may wrap round, which sums keep exact. A comparison
//! of a run that does wrap can come out either way.

use crate::graph::schedule::emit::{Axis, Emitter, Point};
use crate::graph::tensor::{Dim, Graph, Node, Op, overlap};
use crate::ir::{Binary, Compare, Ty, Value};
use crate::scalar::Prim;

/// Masks are short. The limit keeps a long one with shared parts from taking exponential time.
const MAX_DEPTH: u32 = 10;

/// The `U32`s from `first` to `first + reach`.
#[derive(Clone, Copy)]
struct Run {
    first: Value,
    reach: Value,
}

/// A run along each of some dimensions, at one position along the others.
pub(super) struct Region {
    fixed: Point,
    runs: Vec<(Dim, Run)>,
}

/// Whether [`Region::outcomes`] can follow a node, when these dimensions vary.
pub(super) fn can_follow(graph: &Graph, node: Node, varying: &[Dim]) -> bool {
    follows(graph, node, varying, MAX_DEPTH)
}

fn follows(graph: &Graph, node: Node, varying: &[Dim], depth: u32) -> bool {
    let (info, is_fixed) = (&graph[node], |node: Node| !overlap(&graph[node].dims, varying));
    if !matches!(info.prim, Prim::Bool | Prim::U32 | Prim::I32) || is_fixed(node) {
        return matches!(info.prim, Prim::Bool | Prim::U32 | Prim::I32);
    }
    let is_known = match (&info.op, info.prim) {
        (Op::Not | Op::Binary(Binary::And | Binary::Or), Prim::Bool) => true,
        (Op::Compare(_) | Op::Cast(Prim::U32 | Prim::I32), _) => graph[info.operands[0]].prim != Prim::Bool,
        (Op::Index(_) | Op::Binary(Binary::Add | Binary::Sub), _) => true,
        (Op::Binary(Binary::Mul), _) => info.operands.iter().any(|&operand| is_fixed(operand)),
        (Op::Binary(Binary::Div), Prim::U32) => is_fixed(info.operands[1]),
        _ => false,
    };
    is_known && depth > 0 && info.operands.iter().all(|&operand| follows(graph, operand, varying, depth - 1))
}

impl Region {
    pub fn at(fixed: &Point) -> Region {
        Region { fixed: fixed.clone(), runs: Vec::new() }
    }

    /// Adds a box that holds `count` flat positions of some axes from `start` on. `count` is not zero.
    pub fn spanning(mut self, e: &mut Emitter, axes: &[Axis], start: Value, count: Value) -> Region {
        let last = e.eval(start + count - 1);
        let (ends, mut is_unbroken) = ([start, last].map(|flat| e.point(axes, flat)), e.b.bool(true));
        // A mask's dimensions are never joined to others, so only the last of an axis matters.
        for axis in axes {
            let (dim, size) = (axis[axis.len() - 1], e.count(axis));
            let (part, whole) = (e.eval(ends[1].at(dim) - ends[0].at(dim)), e.eval(size - 1));
            let (first, reach) = (e.select(is_unbroken, ends[0].at(dim), 0), e.select(is_unbroken, part, whole));
            self.runs.push((dim, Run { first, reach }));
            is_unbroken = e.eval(is_unbroken & reach.equals(0));
        }
        self
    }

    fn is_fixed(&self, e: &Emitter, node: Node) -> bool {
        !self.runs.iter().any(|run| e.graph[node].dims.contains(&run.0))
    }

    /// Whether a condition is surely false everywhere, and whether it is surely true.
    pub fn outcomes(&self, e: &mut Emitter, node: Node) -> [Value; 2] {
        let graph = e.graph;
        match (&graph[node].op, &graph[node].operands[..]) {
            _ if self.is_fixed(e, node) => {
                let truth = e.value(node, &self.fixed);
                [e.eval(!truth), truth]
            }
            (Op::Not, &[inner]) => {
                let [never, always] = self.outcomes(e, inner);
                [always, never]
            }
            (&Op::Binary(op), &[a, b]) => {
                let (a, b) = (self.outcomes(e, a), self.outcomes(e, b));
                let dual = if op == Binary::And { Binary::Or } else { Binary::And };
                [e.b.binary(dual, a[0], b[0]), e.b.binary(op, a[1], b[1])]
            }
            (&Op::Compare(op), &[a, b]) => {
                let ((a, a_is_sure), (b, b_is_sure)) = (self.limits(e, a), self.limits(e, b));
                let is_sure = e.eval(a_is_sure & b_is_sure);
                [op.negated(), op].map(|op| {
                    let holds = always(e, op, a, b);
                    e.eval(is_sure & holds)
                })
            }
            _ => unreachable!("`can_follow` allows no other condition"),
        }
    }

    /// The least and the greatest value in the node's own type, and whether the rest lie between them.
    fn limits(&self, e: &mut Emitter, node: Node) -> ([Value; 2], Value) {
        let Run { first, reach } = self.run(e, node);
        let ends = [first, e.eval(first + reach)].map(|end| e.cast(end, e.graph[node].prim.ty()));
        (ends, e.b.compare(Compare::Le, ends[0], ends[1]))
    }

    fn run(&self, e: &mut Emitter, node: Node) -> Run {
        let (graph, zero, most) = (e.graph, e.b.u32(0), e.b.u32(u32::MAX));
        match (&graph[node].op, &graph[node].operands[..]) {
            _ if self.is_fixed(e, node) => {
                let value = e.value(node, &self.fixed);
                Run { first: e.cast(value, Ty::U32), reach: zero }
            }
            (Op::Index(dim), _) => self.runs.iter().find(|run| run.0 == *dim).expect("it is not fixed").1,
            (Op::Cast(_), &[inner]) => self.run(e, inner),
            (Op::Binary(Binary::Mul), &[a, b]) => {
                let [a, by] = if self.is_fixed(e, b) { [a, b] } else { [b, a] }.map(|node| self.run(e, node));
                let (reach, high) = (e.eval(a.reach * by.first), e.b.binary(Binary::MulHigh, a.reach, by.first));
                let fits = e.eval(high.equals(0));
                Run { first: e.eval(a.first * by.first), reach: e.select(fits, reach, most) }
            }
            (Op::Binary(Binary::Div), &[a, by]) => {
                let ((ends, is_sure), by) = (self.limits(e, a), self.run(e, by));
                let [first, last] = ends.map(|end| e.eval(end / by.first));
                let reach = e.eval(last - first);
                Run { first, reach: e.select(is_sure, reach, most) }
            }
            (&Op::Binary(op), &[a, b]) => {
                let (a, b) = (self.run(e, a), self.run(e, b));
                let other = if op == Binary::Sub { e.eval(b.first + b.reach) } else { b.first };
                Run { first: e.b.binary(op, a.first, other), reach: e.end_of(b.reach, a.reach, most) }
            }
            _ => unreachable!("`can_follow` allows no other integer"),
        }
    }
}

/// Whether a comparison holds for all numbers within these limits.
fn always(e: &mut Emitter, op: Compare, a: [Value; 2], b: [Value; 2]) -> Value {
    let (join, sides) = match op {
        Compare::Lt | Compare::Le => return e.b.compare(op, a[1], b[0]),
        Compare::Gt | Compare::Ge => return e.b.compare(op, a[0], b[1]),
        Compare::Eq => (Binary::And, [Compare::Le, Compare::Ge]),
        Compare::Ne => (Binary::Or, [Compare::Lt, Compare::Gt]),
    };
    let [below, above] = sides.map(|op| always(e, op, a, b));
    e.b.binary(join, below, above)
}
