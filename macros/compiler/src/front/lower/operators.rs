//! Operators, casts and indexing, whether they are built in or have an impl.

use super::glam::kind_of;
use super::val::{Array, Val};
use super::{Flow, Lowering};
use crate::diagnostics::Failure;
use crate::front::hir::{Expr, ExprKind, Operator};
use crate::front::library::Family;
use crate::front::types::{Con, RangeKind, Trait};
use crate::ir::{Binary, Value};
use crate::scalar::{self, Prim};

fn is_adt(value: &Val) -> bool {
    matches!(value, Val::Group(Con::Instance(_), _))
}

impl Lowering<'_> {
    /// A type parameter that may not be a float, and so has few operations.
    pub(super) fn is_any_element(&self, prim: Prim) -> bool {
        matches!(prim, Prim::Param(param) if !self.builder.body().type_params[usize::from(param)].float)
    }

    pub(super) fn needs_float<T>(&self) -> Flow<T> {
        self.unsupported("an entry point can do this with a type parameter only if it is bounded by `Float`")
    }

    pub(super) fn cast_expr(&mut self, expr: &Expr, operand: &Expr) -> Flow<Val> {
        let place = self.place(operand)?;
        self.at(expr.span);
        self.check_tag(&place)?;
        let (from, value) = match place {
            Val::Group(_, mut parts) if self.is_enum(&place)? => self.scalar(parts.swap_remove(0))?,
            number => self.scalar(number)?,
        };
        let Some(to) = self.type_of(expr).prim() else { return self.unsupported("only numbers can be converted") };
        self.cast(value, from, to)
    }

    pub(super) fn cast(&mut self, value: Value, from: Prim, to: Prim) -> Flow<Val> {
        if from != to && (self.is_any_element(from) || self.is_any_element(to)) {
            return self.needs_float();
        }
        Ok(Val::number(to, scalar::cast(&mut self.builder, value, from, to)))
    }

    pub(super) fn unary_expr(&mut self, expr: &Expr, operand: &Expr) -> Flow<Val> {
        let value = self.value(operand)?;
        self.at(expr.span);
        self.unary(matches!(expr.kind, ExprKind::Negate(_)), value)
    }

    fn unary(&mut self, negates: bool, operand: Val) -> Flow<Val> {
        let inner = self.peel(operand.clone())?.0;
        if is_adt(&inner) {
            return self.call_impl(
                Trait::Std(if negates { "Neg" } else { "Not" }),
                &[self.type_in(&operand)],
                vec![operand],
            );
        } else if kind_of(&inner).is_some() {
            return self.each_part(&[inner], &|this, parts| this.unary(negates, parts[0].clone()));
        }
        let (prim, value) = self.scalar(inner)?;
        match negates {
            _ if self.is_any_element(prim) => self.needs_float(),
            true if prim.is_float() || prim.is_signed_integer() => Ok(Val::number(prim, scalar::negate(&mut self.builder, prim, value))),
            false if !prim.is_float() => Ok(Val::number(prim, scalar::not(&mut self.builder, prim, value))),
            // rustc says so too, unless the type was assumed.
            _ => Err(Failure::rustc(
                self.builder.span,
                "nothing fixes the type of a constant here; give it a name with one first, as in `let value: i32 = CONSTANT;`",
            )
            .into()),
        }
    }

    pub(super) fn binary(&mut self, expr: &Expr, operator: Operator, left: &Expr, right: &Expr) -> Flow<Val> {
        let truth = match operator {
            Operator::Arithmetic(op) => {
                let (left, right) = (self.value(left)?, self.value(right)?);
                self.at(expr.span);
                return self.arithmetic(op, left, right);
            }
            Operator::Compare(op) => {
                let (left, right) = (self.compared(left)?, self.compared(right)?);
                self.at(expr.span);
                self.compare(op, left, right)?
            }
            Operator::And | Operator::Or => {
                let first = self.number(left)?.1;
                self.short_circuit(first, operator == Operator::And, |this| Ok(this.number(right)?.1))?
            }
        };
        Ok(Val::number(Prim::Bool, truth))
    }

    /// A comparison borrows its operands, so only numbers are read at once.
    fn compared(&mut self, operand: &Expr) -> Flow<Val> {
        let place = self.place(operand)?;
        if matches!(place, Val::Scalar(..)) { self.read(&place) } else { Ok(place) }
    }

    pub(super) fn arithmetic(&mut self, op: Binary, left: Val, right: Val) -> Flow<Val> {
        let inner = [self.peel(left.clone())?.0, self.peel(right.clone())?.0];
        if inner.iter().any(is_adt) {
            return self.call_impl(
                Trait::of_operator(op, false),
                &[self.type_in(&left), self.type_in(&right)],
                vec![left, right],
            );
        } else if inner.iter().any(|side| kind_of(side).is_some()) {
            let (left, right) = (self.read(&inner[0])?, self.read(&inner[1])?);
            return self.glam_arithmetic(op, left, right);
        }
        let [left, right] = inner;
        let ((prim, left), (other, right)) = (self.scalar(left)?, self.scalar(right)?);
        let applies = match op {
            Binary::Shl | Binary::Shr => prim.is_integer() && other.is_integer(),
            Binary::And | Binary::Or | Binary::Xor => prim == other && !prim.is_float(),
            _ => prim == other && prim != Prim::Bool,
        };
        if self.is_any_element(prim) && !matches!(op, Binary::Add | Binary::Sub | Binary::Mul) {
            return self.needs_float();
        }
        if !applies {
            return self.invalid("the operator does not apply to these types");
        }
        Ok(Val::number(prim, scalar::binary(&mut self.builder, op, prim, left, right)))
    }

    /// `target += value` and its kind. Rust evaluates the value first only where both are plainly numbers.
    pub(super) fn compound(&mut self, expr: &Expr, op: Binary, target: &Expr, value: &Expr) -> Flow<Val> {
        let (place, right) = if [target, value].iter().all(|side| self.instance().typed.exprs[side.id].prim().is_some())
        {
            let right = self.value(value)?;
            (self.place(target)?, right)
        } else {
            (self.place(target)?, self.value(value)?)
        };
        self.at(expr.span);
        if is_adt(&place) || is_adt(&self.peel(right.clone())?.0) {
            let args = [self.type_in(&place), self.type_in(&right)];
            return self.call_impl(Trait::of_operator(op, true), &args, vec![place.reference(), right]);
        }
        let result = self.arithmetic(op, place.clone(), right)?;
        self.assign(&place, &result).map(|()| Val::UNIT)
    }

    pub(super) fn index_expr(&mut self, expr: &Expr, base: &Expr, index: &Expr) -> Flow<Val> {
        let (base, index) = (self.place(base).and_then(|base| self.peel(base))?.0, self.value(index)?);
        self.at(expr.span);
        match &base {
            _ if is_adt(&base) || is_adt(&index) => {
                let of =
                    Trait::Std(if self.instance().typed.mutated.contains(&expr.id) { "IndexMut" } else { "Index" });
                let args = [self.type_in(&base), self.type_in(&index)];
                self.call_impl(of, &args, vec![base.reference(), index]).and_then(|found| self.deref(found))
            }
            Val::Group(Con::Glam(_), parts) => self.component(parts, index),
            Val::Group(Con::NdSlice, parts) => Ok(self.nd_element(parts, index, true)?.0),
            _ => self.array(base).and_then(|array| self.index(&array, index, true)),
        }
    }

    /// An element or a sub-slice.
    pub(super) fn index(&mut self, array: &Array, index: Val, checked: bool) -> Flow<Val> {
        let Val::Group(Con::Range(kind), bounds) = index else {
            let index = self.position(index)?;
            if checked {
                self.builder.check_bounds(index, array.len);
            }
            return Ok(self.element(array, index));
        };
        let (start, mut end) = self.bounds(kind, bounds, array.len)?;
        let [start_val, len] = [start, array.len].map(|value| Val::number(Prim::Usize, value));
        if kind.inclusive {
            if checked {
                self.library(Family::Support, "check_last", vec![Val::number(Prim::Usize, end), len.clone()])?;
            }
            let one = self.builder.u32(1);
            end = self.builder.add(end, one);
        }
        if checked && (kind.start || kind.end) {
            self.library(Family::Support, "check_range", vec![start_val, Val::number(Prim::Usize, end), len])?;
        }
        let len = self.builder.sub(end, start);
        Ok(self.part(array, start, len))
    }

    /// The written bounds of a range of positions, with 0 and `len` for those left out.
    pub(super) fn bounds(&mut self, kind: RangeKind, mut bounds: Vec<Val>, len: Value) -> Flow<(Value, Value)> {
        let end = bounds.pop_if(|_| kind.end).map_or(Ok(len), |end| self.position(end))?;
        let zero = self.builder.u32(0);
        Ok((bounds.pop().map_or(Ok(zero), |start| self.position(start))?, end))
    }

    /// A `usize`.
    pub(super) fn position(&mut self, value: Val) -> Flow<Value> {
        match self.scalar(value)? {
            (Prim::Usize, value) => Ok(value),
            _ => self.invalid("expected a `usize`"),
        }
    }
}
