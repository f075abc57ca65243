//! Scans: prefix sums along one dimension. The same kernels suit the CPU and GPUs.

pub(super) mod group;
pub(super) mod serial;

use crate::graph::plan::{Footprint, Kind};
use crate::graph::schedule::emit::{Emitter, Lowering};
use crate::graph::tensor::{Dim, Node, Op, without};
use crate::ir::{Ty, Unary, Value, Variable};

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
        e.eval(len - 1 - step)
    }
}

/// A sum that carries its rounding error along, as Kahan's does.
struct KahanSum {
    sum: Variable,
    excess: Option<Variable>,
}

impl KahanSum {
    fn new(e: &mut Emitter, ty: Ty) -> KahanSum {
        KahanSum { sum: e.zeroed("sum", ty), excess: e.graph.is_float(ty).then(|| e.zeroed("excess", ty)) }
    }

    fn add(&self, e: &mut Emitter, mut value: Value) -> Value {
        let earlier = e.b.get(self.sum);
        value = self.excess.map_or(value, |excess| e.eval(value - excess));
        let sum = e.eval(earlier + value);
        e.set(self.sum, sum);
        if let Some(excess) = self.excess {
            let (added, is_finite) = (e.eval(sum - earlier), e.b.unary(Unary::IsFinite, sum));
            let zero = e.b.constant(e.b.ty(sum), 0);
            let error = e.select(is_finite, added - value, zero);
            e.set(excess, error);
        }
        sum
    }
}
