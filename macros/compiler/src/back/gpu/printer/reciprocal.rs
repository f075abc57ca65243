//! Finds the reciprocals that CUDA can take without testing their argument.
//!
//! A correctly rounded one branches to a slow path for zero, infinity and numbers near either. With a sigmoid
//! for each element, those branches are a quarter of a kernel's instructions.

use super::Printer;
use crate::intrinsics::{Dialect, Math};
use crate::ir::{Binary, Compare, Op, Ty, Unary, Value};

impl Printer<'_> {
    /// `a / b` is one over a number from 1 to 2, or over NaN.
    pub(super) fn is_plain_reciprocal(&self, a: Value, b: Value) -> bool {
        let Op::Binary(Binary::Add, first, second) = self.body[b].op else { return false };
        let is_sum = |one: Value, rest: Value| self.is_literal(one, 1.0) && self.is_fraction(rest);
        self.syntax.dialect == Dialect::Cuda
            && (is_sum(first, second) || is_sum(second, first))
            && self.is_literal(a, 1.0)
    }

    fn is_fraction(&self, value: Value) -> bool {
        matches!(&self.body[value].op, Op::Math(Math::Exp | Math::Exp2, power) if self.is_never_positive(power[0]))
    }

    fn is_never_positive(&self, value: Value) -> bool {
        let negates = |negated: Value, x: Value| self.body[negated].op == Op::Unary(Unary::Neg, x);
        match self.body[value].op {
            Op::Unary(Unary::Neg, size) => matches!(self.body[size].op, Op::Unary(Unary::Abs, _)),
            Op::Select(condition, then, otherwise) => match self.body[condition].op {
                Op::Compare(Compare::Lt | Compare::Le, x, zero) if self.is_literal(zero, 0.0) => {
                    then == x && negates(otherwise, x)
                }
                Op::Compare(Compare::Gt | Compare::Ge, x, zero) if self.is_literal(zero, 0.0) => {
                    otherwise == x && negates(then, x)
                }
                _ => false,
            },
            _ => false,
        }
    }

    /// `value` is a float.
    fn is_literal(&self, value: Value, number: f32) -> bool {
        let bits = if self.body[value].ty == Ty::F32 { number.to_bits().into() } else { f64::from(number).to_bits() };
        self.body.constant(value) == Some(bits)
    }
}
