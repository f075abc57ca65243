//! Keeps WGSL's compilers from reassociating sums of floats.
//!
//! WGSL lets a driver turn `(a + b) - b` into `a`, or `a + b == a` into `b == 0`, which undoes a compensated
//! sum. So a sum passes through a fence on its way to the next one: an exclusive or with a zero that only the
//! launch knows. A fence also keeps `x - x` and `x * 0.0` from folding to zero, where `x` may be infinite.

use super::{Expr, Printer};
use crate::intrinsics::{Dialect, Math};
use crate::ir::{Binary, Op, Ty, Unary, Value};

impl Printer<'_> {
    /// The text of `operand`, where it meets `other` in a binary operation, or in a comparison without an `op`.
    pub(super) fn fenced(&mut self, text: Expr, operand: Value, op: Option<Binary>, other: Value) -> Expr {
        let is_literal = |value: Value| self.body.constant(value).is_some();
        let needs_fence = match (op, &self.body[self.origin(operand)].op) {
            (Some(Binary::Add | Binary::Sub) | None, Op::Binary(Binary::Sub, ..))
            | (None, Op::Binary(Binary::Add, ..)) => true,
            // A fence in each step of a dot product would cost as much as the step.
            (Some(Binary::Add), _) if matches!(self.body[other].op, Op::Binary(Binary::Mul, ..)) => false,
            (Some(Binary::Add | Binary::Sub), origin) => match origin {
                Op::Binary(Binary::Add, ..) | Op::Math(Math::MulAdd, _) | Op::Get(_) | Op::Select(..) => true,
                // The library converts a `u32` as the sum of its halves.
                Op::Cast(integer) => self.body[*integer].ty == Ty::U32,
                Op::Load(access) => !self.body[access.memory].space.is_read_only(),
                _ => false,
            },
            (Some(Binary::Mul), Op::Const(0)) => true,
            // Mesa multiplies out `(x - 1.0) * 1e6`.
            (Some(Binary::Mul | Binary::Div), &Op::Binary(Binary::Add | Binary::Sub, a, b)) => {
                is_literal(other) && (is_literal(a) || is_literal(b))
            }
            _ => false,
        };
        if needs_fence { self.fence(text, operand) } else { text }
    }

    /// Only a float in WGSL needs one.
    pub(super) fn fence(&mut self, text: Expr, value: Value) -> Expr {
        let ty = self.body[value].ty;
        let is_needed = self.syntax.dialect == Dialect::Wgsl && !ty.is_integer() && ty != Ty::Bool;
        if is_needed { self.call("fence", ty, [text]) } else { text }
    }

    /// The value behind any changes of sign, which a compiler sees through.
    fn origin(&self, mut value: Value) -> Value {
        while let Op::Unary(Unary::Neg | Unary::Abs, inner) | Op::Round(_, inner) | Op::Cast(inner) =
            self.body[value].op
            && !self.body[inner].ty.is_integer()
        {
            value = inner;
        }
        value
    }
}
