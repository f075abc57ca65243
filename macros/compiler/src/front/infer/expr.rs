//! The typing rule of each kind of expression.

use super::Inference;
use super::goals::Goal;
use super::operators::Operation;
use super::unify::{Literal, invalid};
use crate::diagnostics::Failure;
use crate::front::hir::{Closure, Expr, ExprKind, GenericKind, Message, Operator, Pattern, Stmt, Variant};
use crate::front::types::{Con, Trait, Type};
use crate::front::units::Outcome;
use crate::scalar::Prim;

impl<'a> Inference<'a> {
    /// Infers `expr`, which stands where `expected` is needed.
    pub(super) fn check(&mut self, expr: &'a Expr, expected: &Type) -> Outcome<()> {
        // Each branch is coerced by itself, as in `let s: &[f32] = if c { &mut a } else { b }`.
        self.typed.exprs[expr.id] = expected.clone();
        match &expr.kind {
            ExprKind::Block(stmts, tail) => {
                stmts.iter().try_for_each(|stmt| self.stmt(stmt))?;
                tail.as_ref().map_or(Ok(()), |tail| self.check(tail, expected))
            }
            ExprKind::Labeled(target, body) => {
                self.unify(&self.targets[*target].clone(), expected, expr.span)?;
                self.check(body, expected)
            }
            ExprKind::If(condition, then, otherwise) => {
                self.check(condition, &Prim::Bool.into())?;
                self.check(then, expected)?;
                otherwise.as_ref().map_or(Ok(()), |otherwise| self.check(otherwise, expected))
            }
            ExprKind::Match(value, arms) => {
                arms.iter().for_each(|arm| self.borrow_for(&arm.pattern, value));
                let value = self.infer(value)?;
                for arm in arms {
                    self.pattern(&arm.pattern, value.clone(), false)?;
                    arm.guard.iter().try_for_each(|guard| self.check(guard, &Prim::Bool.into()))?;
                    self.check(&arm.body, expected)?;
                }
                Ok(())
            }
            // These give no value, and so fit anywhere.
            ExprKind::Break(target, value) => {
                value.as_ref().map_or(Ok(()), |value| self.check(value, &self.targets[*target].clone()))
            }
            ExprKind::Continue(_) => Ok(()),
            ExprKind::Panic(message) => self.message(message),
            _ => {
                self.infer(expr)?;
                self.require(expr.span, Goal::Coerce(expr, expected.clone()))
            }
        }
    }

    pub(super) fn infer(&mut self, expr: &'a Expr) -> Outcome<Type> {
        let ty = match &expr.kind {
            ExprKind::Binary(operator, left, right) => self.operator(expr, *operator, left, right)?,
            ExprKind::Block(..)
            | ExprKind::Labeled(..)
            | ExprKind::If(..)
            | ExprKind::Match(..)
            | ExprKind::Break(..)
            | ExprKind::Continue(_)
            | ExprKind::Panic(_) => {
                let ty = self.table.fresh();
                self.check(expr, &ty)?;
                ty
            }
            ExprKind::Method(call) => {
                self.infer(&call.receiver)?;
                self.with_arguments(&call.arguments, expr, |result| Goal::Method { id: expr.id, call, result })?
            }
            _ => self.operation(expr)?,
        };
        self.typed.exprs[expr.id] = ty.clone();
        Ok(ty)
    }

    fn message(&mut self, message: &'a Message) -> Outcome<()> {
        message.arguments.iter().try_for_each(|value| self.infer_exactly(value))?;
        message.counts.iter().map(|&at| &message.arguments[at]).try_for_each(|count| {
            self.unify(&self.table.peel(&self.typed.exprs[count.id]).0, &Prim::Usize.into(), count.span)
        })
    }

    /// Infers an expression whose type matters, though nothing is learnt about it here.
    fn infer_exactly(&mut self, expr: &'a Expr) -> Outcome<()> {
        self.infer(expr).map(|ty| self.table.update(&ty, |unknown| unknown.exact = true))
    }

    /// Notes that a place is written to, and so is all that it is a part of.
    pub(super) fn mutate(&mut self, place: &Expr) {
        self.typed.mutated.insert(place.id);
        match &place.kind {
            ExprKind::Field(base, _) | ExprKind::Index(base, _) | ExprKind::Deref(base) => self.mutate(base),
            _ => {}
        }
    }

    fn borrow_for(&mut self, pattern: &Pattern, value: &Expr) {
        if pattern.borrows_mutably() {
            self.mutate(value);
        }
    }

    /// The left side of an assignment may take its value apart.
    fn mutate_targets(&mut self, target: &Expr) {
        match &target.kind {
            ExprKind::Tuple(parts) | ExprKind::Array(parts) => parts.iter().for_each(|part| self.mutate_targets(part)),
            _ if target.is_place() => self.mutate(target),
            _ => {}
        }
    }

    /// The result of a goal that is required at `expr`.
    pub(super) fn result_of(&mut self, expr: &Expr, goal: impl FnOnce(Type) -> Goal<'a>) -> Outcome<Type> {
        let result = self.table.fresh();
        self.require(expr.span, goal(result.clone()))?;
        Ok(result)
    }

    /// A closure among the arguments learns the types of its parameters only from the call.
    fn with_arguments(
        &mut self,
        arguments: &'a [Expr],
        call: &Expr,
        goal: impl FnOnce(Type) -> Goal<'a>,
    ) -> Outcome<Type> {
        let first = self.waiting.len();
        arguments.iter().try_for_each(|argument| self.infer(argument).map(drop))?;
        let result = self.result_of(call, goal)?;
        self.solve(first)?;
        Ok(result)
    }

    fn operator(&mut self, expr: &Expr, operator: Operator, left: &'a Expr, right: &'a Expr) -> Outcome<Type> {
        let truth = Type::from(Prim::Bool);
        if matches!(operator, Operator::And | Operator::Or) {
            self.check(left, &truth)?;
            self.check(right, &truth)?;
            return Ok(truth);
        }
        let (sides, assigns) = ([self.infer(left)?, self.infer(right)?], matches!(expr.kind, ExprKind::Update(..)));
        let result = self.result_of(expr, |result| Goal::Binary(Operation { operator, assigns, sides, result }))?;
        Ok(if matches!(operator, Operator::Compare(_)) { truth } else { result })
    }

    fn operation(&mut self, expr: &'a Expr) -> Outcome<Type> {
        Ok(match &expr.kind {
            ExprKind::Call(callee, arguments) => {
                let callee = self.infer(callee)?;
                self.with_arguments(arguments, expr, |result| Goal::Call { callee, arguments, result })?
            }
            ExprKind::Negate(operand) | ExprKind::Not(operand) => {
                let (operand, result) = (self.infer(operand)?, self.table.fresh());
                let of = Trait::Std(if matches!(expr.kind, ExprKind::Negate(_)) { "Neg" } else { "Not" });
                self.require_type(expr.span, of, vec![operand], "Output", &result)?;
                self.table.computes_with(&result);
                self.table.update(&result, |unknown| unknown.signed |= matches!(expr.kind, ExprKind::Negate(_)));
                result
            }
            ExprKind::Cast(operand, ty) => self.cast(operand, ty)?,
            ExprKind::Assign(place, value) => {
                self.mutate_targets(place);
                let place = self.infer(place)?;
                self.check(value, &place)?;
                Type::UNIT
            }
            ExprKind::Update(op, place, value) => {
                self.mutate(place);
                self.operator(expr, Operator::Arithmetic(*op), place, value)?;
                Type::UNIT
            }
            ExprKind::Borrow { mutable, place } => {
                if *mutable && place.is_place() {
                    self.mutate(place);
                }
                Con::Ref.of([self.infer(place)?])
            }
            ExprKind::Deref(operand) => {
                let reference = self.infer(operand)?;
                self.result_of(expr, |result| Goal::Deref { reference, expr: Some(operand), result })?
            }
            ExprKind::Field(base, name) => {
                self.infer(base)?;
                self.result_of(expr, |result| Goal::Field { base, name, result })?
            }
            ExprKind::Index(operand, index) => {
                let (base, index) = (self.infer(operand)?, self.infer(index)?);
                self.result_of(expr, |result| Goal::Index { base, expr: Some(operand), index, result })?
            }
            ExprKind::Closure(closure) => self.closure(closure)?,
            ExprKind::Let(pattern, value) => {
                self.borrow_for(pattern, value);
                let value = self.infer(value)?;
                self.pattern(pattern, value, false)?;
                Prim::Bool.into()
            }
            ExprKind::Loop { target, condition, body } => {
                condition.iter().try_for_each(|condition| self.check(condition, &Prim::Bool.into()))?;
                self.check(body, &Type::UNIT)?;
                self.targets[*target].clone()
            }
            ExprKind::For(items, each) => {
                let of = self.infer(items)?;
                let item = self.result_of(items, |item| Goal::Items { of, item })?;
                self.pattern(&each.pattern, item, false)?;
                self.check(&each.body, &Type::UNIT)?;
                Type::UNIT
            }
            ExprKind::Print(message) => self.message(message).map(|()| Type::UNIT)?,
            _ => self.aggregate(expr)?,
        })
    }

    fn aggregate(&mut self, expr: &'a Expr) -> Outcome<Type> {
        Ok(match &expr.kind {
            ExprKind::Tuple(fields) => {
                Con::Tuple.of(fields.iter().map(|field| self.infer(field)).collect::<Outcome<Vec<_>>>()?)
            }
            ExprKind::Array(elements) => {
                Con::Array.of([self.common(elements)?, Con::Number(elements.len() as u64).into()])
            }
            ExprKind::Repeat(element, len) => Con::Array.of([self.infer(element)?, self.written(len)?]),
            ExprKind::Range(kind, bounds) if bounds.is_empty() => Con::Range(*kind).of([Prim::Usize.into()]),
            ExprKind::Range(kind, bounds) => Con::Range(*kind).of([self.common(bounds)?]),
            ExprKind::Struct { path, fields, rest } => {
                let (ty, declared) = self.constructor(path, expr.span)?;
                for (name, value) in fields {
                    let field = declared.iter().find(|field| field.0 == *name);
                    self.check(value, &field.ok_or_else(|| invalid(value.span, "no such field"))?.1)?;
                }
                rest.iter().try_for_each(|rest| self.check(rest, &ty))?;
                ty
            }
            _ => self.leaf(expr)?,
        })
    }

    fn leaf(&mut self, expr: &'a Expr) -> Outcome<Type> {
        Ok(match &expr.kind {
            ExprKind::Integer(_, Some(prim)) | ExprKind::Float(_, Some(prim)) => (*prim).into(),
            ExprKind::Integer(number, None) => {
                let ty = self.table.literal(Literal::Integer);
                self.table.update(&ty, |unknown| {
                    (unknown.computed, unknown.signed) = (u32::try_from(*number).is_err(), *number < 0);
                });
                ty
            }
            ExprKind::Float(_, None) => self.table.literal(Literal::Float),
            ExprKind::Bool(_) => Prim::Bool.into(),
            ExprKind::Text(_) => Con::Ref.of([Con::Text.into()]),
            ExprKind::Local(local) => self.typed.locals[*local].clone(),
            ExprKind::SpecConstant(spec_constant) => self.spec_constants[*spec_constant].clone(),
            ExprKind::ConstParam(index) => match self.unit.declaration.generics[*index].kind {
                GenericKind::Const(prim) => prim.into(),
                GenericKind::Type { .. } => return Err(invalid(expr.span, "expected a value")),
            },
            ExprKind::Associated(..)
            | ExprKind::Qualified(..)
            | ExprKind::Either { .. }
            | ExprKind::Constructor(_)
            | ExprKind::Linked(..)
            | ExprKind::Library(..) => self.path(expr)?,
            ExprKind::Variant(variant) => {
                let (value, other) = (self.table.fresh(), self.table.fresh());
                match variant {
                    Variant::None => Con::Option.of([value]),
                    Variant::Some => Type::function([value.clone()], Con::Option.of([value])),
                    Variant::Ok => Type::function([value.clone()], Con::Result.of([value, other])),
                    Variant::Err => Type::function([value.clone()], Con::Result.of([other, value])),
                }
            }
            ExprKind::Shared { ty, slice: false, .. } => self.written(ty)?,
            ExprKind::Shared { ty, slice: true, .. } => Con::Ref.of([self.written(ty)?]),
            ExprKind::Discard => self.table.fresh(),
            _ => return Err(Failure::ours(expr.span, "this expression has no typing rule; this is a bug in Kernova")),
        })
    }

    pub(super) fn all_written(&mut self, types: &[Type]) -> Outcome<Vec<Type>> {
        types.iter().map(|ty| self.written(ty)).collect()
    }

    /// The one type of all these expressions.
    fn common(&mut self, exprs: &'a [Expr]) -> Outcome<Type> {
        let ty = self.table.fresh();
        exprs.iter().try_for_each(|expr| self.check(expr, &ty))?;
        Ok(ty)
    }

    /// A cast tells a bare literal its type, and tells no other operand anything.
    fn cast(&mut self, operand: &'a Expr, ty: &Type) -> Outcome<Type> {
        let ty = self.written(ty)?;
        self.infer_exactly(operand)?;
        let mut inner = operand;
        while let ExprKind::Negate(next)
        | ExprKind::Not(next)
        | ExprKind::Block(_, Some(next))
        | ExprKind::Labeled(_, next) = &inner.kind
        {
            inner = next;
        }
        let adapts = match inner.kind {
            ExprKind::Integer(_, None) => ty.prim().is_some_and(Prim::is_integer),
            ExprKind::Float(_, None) => matches!(ty.prim(), Some(Prim::F32 | Prim::F64)),
            _ => false,
        };
        if adapts {
            self.unify(&self.typed.exprs[inner.id].clone(), &ty, inner.span)?;
        }
        Ok(ty)
    }

    fn closure(&mut self, closure: &'a Closure) -> Outcome<Type> {
        let params: Vec<_> = closure.params.iter().map(|_| self.table.fresh()).collect();
        closure.params.iter().zip(&params).try_for_each(|(pattern, ty)| self.pattern(pattern, ty.clone(), false))?;
        let output = self.written(&closure.output)?;
        self.check(&closure.body, &output)?;
        Ok(Type::function(params, output))
    }

    fn stmt(&mut self, stmt: &'a Stmt) -> Outcome<()> {
        let first = self.waiting.len();
        match stmt {
            Stmt::Expr(expr) => drop(self.infer(expr)?),
            Stmt::Let { pattern, value, otherwise } => {
                let ty = self.table.fresh();
                if value.is_none() {
                    self.assume_shape(pattern, &ty)?;
                }
                self.pattern(pattern, ty.clone(), false)?;
                value.iter().for_each(|value| self.borrow_for(pattern, value));
                value.iter().try_for_each(|value| self.check(value, &ty))?;
                otherwise.iter().try_for_each(|otherwise| self.infer(otherwise).map(drop))?;
            }
        }
        self.solve(first)
    }
}
