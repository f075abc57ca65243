//! Online softmax and `argmax`: reductions that need a maximum over the same elements, and are still worked out in its pass.
//!
//! Such a *follower* is kept relative to the maximum so far, its *leader*, and is rebased whenever that grows. The sum of
//! `exp(x - max)` is one, and the position of an `argmax` is another. That of an `argmin` follows a minimum.

use super::Emitter;
use crate::graph::tensor::{Node, Op, Reduction};
use crate::intrinsics::Math;
use crate::ir::{Binary, Compare, Unary, Value};

impl Emitter<'_> {
    /// The maximum of this stage that a reduction can follow.
    pub fn leader(&self, reduction: Node) -> Option<Node> {
        let graph = self.graph;
        // Work that the stage reads from memory was done with the final maximum.
        let first_operand =
            |node: Node| graph[node].operands.first().filter(|&&next| self.stage.slot_of(next).is_none());
        let source = *first_operand(reduction)?;
        let meeting = match (&graph[reduction].op, &graph[source].op) {
            (Op::Reduce(Reduction::Sum, _), &Op::Call { callee, .. }) => {
                let is_exp = graph.callees[callee].is_method && graph.callees[callee].function.name == "exp";
                *first_operand(source).filter(|&&shifted| is_exp && graph[shifted].op == Op::Binary(Binary::Sub))?
            }
            (Op::Reduce(Reduction::First, _), Op::Select) => {
                let next = |&node: &Node| first_operand(node).copied().filter(|&next| graph[next].op.is_elementwise());
                std::iter::successors(Some(source), next).find(|&node| graph[node].op == Op::Compare(Compare::Eq))?
            }
            _ => return None,
        };
        let &[x, leader] = &graph[meeting].operands[..] else { return None };
        let can_lead = matches!(
            (&graph[leader].op, &graph[source].op),
            (Op::Reduce(Reduction::Max | Reduction::Peak, _), _) | (Op::Reduce(Reduction::Min, _), Op::Select)
        );
        let is_own = self.stage.reductions(graph).any(|own| own == leader);
        (can_lead && is_own && graph[leader].operands == [x]).then_some(leader)
    }

    /// What a follower's elements take for their leader's value so far.
    pub fn stand_in(&mut self, how: Reduction, maximum: Value) -> Value {
        if how == Reduction::First {
            return maximum;
        }
        // Elements of `-inf` add nothing if a number comes later, where `-inf - -inf` would add NaN.
        let (is_lowest, zero) = (self.is_lowest(maximum), self.b.constant(self.b.ty(maximum), 0));
        self.select(is_lowest, zero, maximum)
    }

    /// A follower's value once its leader has grown from `old` to `new`.
    pub fn rebase(&mut self, how: Reduction, value: Value, [old, new]: [Value; 2]) -> Value {
        if how == Reduction::Sum {
            let new = self.stand_in(how, new);
            let drop = self.eval(old - new);
            let factor = self.b.math(Math::Exp, &[drop]);
            return self.eval(value * factor);
        }
        let mut is_beaten = self.b.compare(Compare::Ne, old, new);
        if !self.b.ty(old).is_integer() {
            // A driver may assume that no operand of a comparison is NaN.
            let [was_nan, is_nan] = [old, new].map(|maximum| self.b.unary(Unary::IsNan, maximum));
            is_beaten = self.eval((is_beaten | is_nan) & !was_nan);
        }
        self.select(is_beaten, u32::MAX, value)
    }

    /// A sum that has followed its leader to the end. If no number came, each element was NaN after all.
    pub fn finished_sum(&mut self, sum: Value, maximum: Value) -> Value {
        let (is_lowest, len, zero) = (self.is_lowest(maximum), self.count(&self.stage.over), self.b.u32(0));
        let (has_any, nan) = (self.eval(zero.below(len)), self.b.float(self.b.ty(sum), f64::NAN));
        self.select(is_lowest & has_any, nan, sum)
    }

    fn is_lowest(&mut self, maximum: Value) -> Value {
        let lowest = self.b.float(self.b.ty(maximum), f64::NEG_INFINITY);
        self.eval(maximum.equals(lowest))
    }
}
