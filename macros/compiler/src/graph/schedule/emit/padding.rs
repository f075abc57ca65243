//! Sums that [skip their padding](crate::graph::tensor::NodeInfo::skips_padding), as a convolution's gradient does.
//!
//! Schedules multiply the padding's zeros like any number. That adds nothing, unless a weight is not finite, and then it
//! gives NaN. So a sum that comes out as NaN is added up again by a plain loop, which leaves the padding out.

use super::{Axis, Emitter, Point};
use crate::graph::tensor::{Dim, Node, Op};
use crate::ir::{Binary, Stmt, Ty, Unary, Value};

impl Emitter<'_> {
    /// Runs `inside` while the stage's sums have their right values at these points.
    pub(super) fn without_padding<R>(&mut self, points: &[Point], inside: impl FnOnce(&mut Self) -> R) -> R {
        let (graph, mut replaced) = (self.graph, Vec::new());
        for &sum in self.stage.members.iter().filter(|&&member| graph[member].skips_padding) {
            for point in points {
                if let Some(fast) = self.known(&self.key(sum, point)) {
                    let right = self.add_again_if_nan(sum, point, fast);
                    self.remember(sum, point, right);
                    replaced.push((sum, point, fast));
                }
            }
        }
        let result = inside(self);
        replaced.into_iter().for_each(|(sum, point, fast)| self.remember(sum, point, fast));
        result
    }

    pub(super) fn add_again_if_nan(&mut self, sum: Node, point: &Point, fast: Value) -> Value {
        let (info, product) = (&self.graph[sum], self.graph[sum].operands[0]);
        let (Op::Reduce(_, over), Op::Binary(Binary::Mul)) = (&info.op, &self.graph[product].op) else { return fast };
        let apart = |dims: &[Dim]| -> Vec<Axis> { dims.iter().map(|&dim| vec![dim]).collect() };
        let is_nan = self.b.unary(Unary::IsNan, fast);
        self.or("total", is_nan, fast, |e| {
            let joined = e.joined.clone().into_iter().filter(|axis| axis.len() > 1);
            let point = joined
                .fold(point.clone(), |all, axis| all.and(&e.point(&apart(&axis), point.at(axis[axis.len() - 1]))));
            let (zero, count) = (e.b.constant(e.b.ty(fast), 0), e.count(over));
            let total = e.b.declare("total", zero);
            e.vector = None;
            e.labelled(|e, label| {
                e.up_to(count, 1, |e, flat| {
                    let point = point.and(&e.point(&apart(over), flat));
                    let is_read = e.is_read(e.graph[product].operands[0], &point);
                    e.when(is_read, |e| {
                        let term = e.value(product, &point);
                        e.update(total, Binary::Add, term);
                    });
                    // Gradients that have overflowed are all NaN, and must not take long.
                    let so_far = e.b.get(total);
                    let is_nan = e.b.unary(Unary::IsNan, so_far);
                    e.when(is_nan, |e| e.b.push(Stmt::Break(label)));
                });
            });
            e.b.get(total)
        })
    }

    /// Whether a node has something else than padding at this point.
    fn is_read(&mut self, node: Node, point: &Point) -> Value {
        let graph = self.graph;
        match (&graph[node].op, &graph[node].operands[..]) {
            _ if self.stage.slot_of(node).is_some() => self.b.bool(true),
            (Op::Select, &[valid, source, padding]) if !graph[valid].data && graph.literal(padding) == Some(0) => {
                let valid = self.value(valid, point);
                self.or_zero(valid, Ty::Bool, |e| e.is_read(source, point))
            }
            (&Op::Gather(dim), &[source, ids]) if !graph[ids].data => {
                let id = self.value(ids, point);
                self.is_read(source, &point.with(dim, id))
            }
            (Op::Rename(pairs), &[source]) => self.is_read(source, &point.before_rename(&graph[source].dims, pairs)),
            _ => self.b.bool(true),
        }
    }
}
