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
            let fast: Option<Vec<Value>> = points.iter().map(|point| self.known(&self.key(sum, point))).collect();
            let Some(fast) = fast else { continue };
            for ((point, right), fast) in points.iter().zip(self.add_all_again(sum, points, &fast)).zip(fast) {
                self.remember(sum, point, right);
                replaced.push((sum, point, fast));
            }
        }
        let result = inside(self);
        replaced.into_iter().for_each(|(sum, point, fast)| self.remember(sum, point, fast));
        result
    }

    /// The neighbours in a GPU's vector share one loop, which keeps its registers for the work that counts.
    fn add_all_again(&mut self, sum: Node, points: &[Point], fast: &[Value]) -> Vec<Value> {
        let Some((lane, _)) = self.vector.clone().filter(|vector| points.len() > 1 && vector.1.len() == points.len())
        else {
            return points.iter().zip(fast).map(|(point, &fast)| self.add_again_if_nan(sum, point, fast)).collect();
        };
        let totals: Vec<_> = fast.iter().map(|&fast| self.b.declare("total", fast)).collect();
        let each = fast.iter().map(|&fast| self.b.unary(Unary::IsNan, fast)).collect::<Vec<_>>();
        let has_nan = each.into_iter().fold(self.b.bool(false), |any, is_nan| self.eval(any | is_nan));
        self.when(has_nan, |e| {
            e.unrolled_by(1, points.len() as u32, |e, step| {
                let point = points[0].with(lane, e.eval(points[0].at(lane) + step));
                let first = e.b.get(totals[0]);
                let right = e.add_again_if_nan(sum, &point, first);
                totals.windows(2).for_each(|pair| e.set(pair[0], pair[1]));
                e.set(totals[totals.len() - 1], right);
            });
        });
        self.get_all(&totals)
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
            let add_all = |e: &mut Self, label| {
                e.unrolled_by(1, count, |e, flat| {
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
            };
            e.cold(|e| e.labelled(add_all));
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
