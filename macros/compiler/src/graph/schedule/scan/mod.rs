//! Scans: prefix sums along one dimension. The same kernels suit the CPU and GPUs.

pub(super) mod group;
pub(super) mod serial;

use crate::graph::plan::{Footprint, Kind};
use crate::graph::schedule::emit::{Emitter, Lowering};
use crate::graph::tensor::{Dim, Node, Op, without};
use crate::ir::{Binary, Ty, Unary, Value, Variable};

struct Scan<'a> {
    node: Node,
    dim: Dim,
    reverse: bool,
    others: Vec<Dim>,
    footprint: &'a Footprint,
}

impl<'a> Scan<'a> {
    fn of(&Lowering { job, footprint, order, .. }: &Lowering<'a>) -> Scan<'a> {
        let Kind::Scan(node) = job.stage.kind else { unreachable!("the stage is a scan") };
        let Op::Scan { dim, reverse } = job.graph[node].op else { unreachable!("the stage's node is a scan") };
        Scan { node, dim, reverse, others: without(&order.dims, &[dim]), footprint }
    }

    fn position(&self, e: &mut Emitter, step: Value) -> Value {
        if !self.reverse {
            return step;
        }
        let len = e.size(self.dim);
        let last = e.with(Binary::Sub, len, 1);
        e.b.sub(last, step)
    }
}

/// A sum that carries its rounding error along, as Kahan's does.
struct KahanSum {
    sum: Variable,
    excess: Option<Variable>,
}

impl KahanSum {
    fn new(e: &mut Emitter, ty: Ty) -> KahanSum {
        let zero = e.b.constant(ty, 0);
        let is_float = e.graph.is_float(ty);
        KahanSum { sum: e.b.declare("sum", zero), excess: is_float.then(|| e.b.declare("excess", zero)) }
    }

    fn add(&self, e: &mut Emitter, mut value: Value) -> Value {
        let b = &mut e.b;
        let earlier = b.get(self.sum);
        if let Some(excess) = self.excess {
            let excess = b.get(excess);
            value = b.sub(value, excess);
        }
        let sum = b.add(earlier, value);
        b.set(self.sum, sum);
        if let Some(excess) = self.excess {
            let (added, is_finite, zero) =
                (b.sub(sum, earlier), b.unary(Unary::IsFinite, sum), b.constant(b.ty(sum), 0));
            let error = b.sub(added, value);
            let error = b.select(is_finite, error, zero);
            b.set(excess, error);
        }
        sum
    }
}
