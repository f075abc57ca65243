//! Types operators, indexing and dereferencing, whether they are built in or have an impl.

use proc_macro2::Span;

use super::Inference;
use super::goals::Goal;
use super::unify::{Literal, invalid};
use crate::diagnostics::Failure;
use crate::front::hir::{Expr, Operator};
use crate::front::traits::Predicate;
use crate::front::types::{Con, Glam, Trait, Type};
use crate::front::units::{Name, Outcome};
use crate::ir::Binary;
use crate::link::Kind;
use crate::scalar::Prim;

/// `Deref` impls that lead to each other are followed this far.
const MAX_DEREFS: usize = 16;

#[derive(Clone)]
pub(super) struct Operation {
    pub operator: Operator,
    pub assigns: bool,
    pub sides: [Type; 2],
    pub result: Type,
}

pub(super) fn is_shift(operator: Operator) -> bool {
    matches!(operator, Operator::Arithmetic(Binary::Shl | Binary::Shr))
}

impl Inference<'_> {
    /// An impl or a bound may give it operators.
    pub(super) fn may_overload(&self, ty: &Type) -> bool {
        matches!(ty.con, Con::Adt(_) | Con::Opaque(_) | Con::Associated(..))
            || ty.con.is_abstract() && !self.environment.is_empty()
    }

    pub(super) fn binary(&mut self, span: Span, operation: &Operation, force: bool) -> Outcome<bool> {
        let Operation { operator, assigns, sides, result } = operation;
        let inner = [0, 1].map(|side| self.table.peel(&sides[side]).0);
        if !inner.iter().any(|ty| self.may_overload(ty)) || self.table.is_open(&inner[0]) {
            return self.built_in_binary(span, *operator, inner, result, force);
        }
        let predicate = match *operator {
            Operator::Arithmetic(op) if !assigns => {
                return self
                    .require_type(span, Trait::of_operator(op, false), sides.to_vec(), "Output", result)
                    .map(|()| true);
            }
            Operator::Arithmetic(op) => {
                Predicate { of: Trait::of_operator(op, true), args: sides.to_vec(), fixed: Vec::new() }
            }
            Operator::Compare(op) => Predicate { of: Trait::of_comparison(op), args: inner.into(), fixed: Vec::new() },
            Operator::And | Operator::Or => return Ok(true),
        };
        self.require(span, Goal::Bound { predicate, is_needed: false }).map(|()| true)
    }

    /// The sides are without their references.
    pub(super) fn built_in_binary(
        &mut self,
        span: Span,
        operator: Operator,
        [left, right]: [Type; 2],
        result: &Type,
        force: bool,
    ) -> Outcome<bool> {
        if !force && (self.table.is_open(&left) || self.table.is_open(&right) && !is_shift(operator)) {
            return Ok(false);
        }
        if let Operator::Arithmetic(_) = operator {
            if matches!(left.con, Con::Glam(_)) || matches!(right.con, Con::Glam(_)) {
                return self.with_vector(span, operator, [left, right], result);
            }
            self.table.computes_with(&left);
            if !force && !is_shift(operator) && self.may_be_vector(span, [&left, &right], result)? {
                return Ok(false);
            }
            self.unify(&left, result, span)?;
        }
        Ok(is_shift(operator) || self.unify_unless(false, &left, &right, span)?)
    }

    fn with_vector(
        &mut self,
        span: Span,
        operator: Operator,
        [left, right]: [Type; 2],
        result: &Type,
    ) -> Outcome<bool> {
        let is_right = right.con == Con::Glam(Glam::Vector) && !is_shift(operator) || !matches!(left.con, Con::Glam(_));
        let (own, other) = if is_right { (right, left) } else { (left, right) };
        let is_unclear = self.is_constant(&other) && !is_shift(operator);
        if own.con == Con::Glam(Glam::Vector) || !is_unclear {
            self.unify(&own, result, span)?;
        }
        match other.con {
            _ if is_unclear => Ok(false),
            Con::Glam(_) => Ok(true),
            _ if is_shift(operator) => Ok(true),
            _ if self.table.is_open(&other) => self.unify_unless(false, &other, &own, span),
            _ => self.unify_unless(false, &other, &own.args[0], span),
        }
    }

    /// A constant beside a number may be one of glam's vectors, until a use shows otherwise.
    fn may_be_vector(&mut self, span: Span, sides: [&Type; 2], result: &Type) -> Outcome<bool> {
        let has_vectors =
            |ty: &Type| ty.prim().is_none_or(|prim| matches!(prim, Prim::F32 | Prim::F64 | Prim::I32 | Prim::U32));
        let (constants, result) = (sides.map(|side| self.is_constant(side)), self.table.head(result));
        let is_glam = |&id| self.units.item(&Name::Item(id)).is_some_and(|item| item.kind == Kind::Glam);
        if constants == [false; 2]
            || !sides.into_iter().all(has_vectors)
            || result.prim().is_some()
            || self.table.unknown(&result).is_some_and(|unknown| unknown.literal.is_some())
            || !self.reach().iter().any(is_glam) && sides.into_iter().all(|side| self.link_constant(side).is_none())
        {
            return Ok(false);
        }
        match constants {
            [true, true] => self.table.update(&result, |unknown| unknown.constant = true),
            [is_left, _] => self.unify(sides[usize::from(!is_left)], &result, span)?,
        }
        Ok(true)
    }

    /// Takes a constant that meets a vector for a vector too. If it is a number, all the components are that number.
    pub(super) fn assume_vector(
        &mut self,
        span: Span,
        Operation { operator, sides, result, .. }: &Operation,
    ) -> Outcome<bool> {
        let types = [result, &sides[0], &sides[1]].map(|ty| self.table.peel(ty).0);
        let (Some(glam), Some(constant)) =
            (types.iter().find(|ty| matches!(ty.con, Con::Glam(_))), types[1..].iter().find(|ty| self.is_constant(ty)))
        else {
            return Ok(false);
        };
        let is_exact = self.table.unknown(constant).is_some_and(|unknown| unknown.exact);
        let is_number =
            is_exact || glam.con != Con::Glam(Glam::Vector) && *operator == Operator::Arithmetic(Binary::Div);
        self.unify_unless(false, constant, if is_number { &glam.args[0] } else { glam }, span)
    }

    /// The first type that `fits` among the one behind an expression's references and those that its `Deref` leads to,
    /// or else the last of them.
    pub(super) fn autoderef(
        &mut self,
        expr: &Expr,
        mut fits: impl FnMut(&mut Self, &Type) -> Outcome<bool>,
    ) -> Outcome<Type> {
        let ((mut ty, mut references), mut steps) = (self.table.peel(&self.typed.exprs[expr.id]), Vec::new());
        while self.may_overload(&ty) && steps.len() < MAX_DEREFS && !fits(self, &ty)? {
            let Some(target) = self.target(expr.span, &ty)? else { break };
            let (inner, around) = self.table.peel(&target);
            steps.push((std::mem::replace(&mut references, around + 1), std::mem::replace(&mut ty, inner)));
        }
        if !steps.is_empty() {
            self.typed.overloaded_derefs.insert(expr.id, steps);
        }
        Ok(ty)
    }

    /// What a `Deref` in sight leads to.
    fn target(&mut self, span: Span, ty: &Type) -> Outcome<Option<Type>> {
        let (of, target) = (Trait::Std("Deref"), self.table.fresh());
        if !self.has_trait(of, ty)? {
            return Ok(None);
        }
        self.require_type(span, of, vec![ty.clone()], "Target", &target).map(|()| Some(target))
    }

    pub(super) fn deref(&mut self, span: Span, reference: &Type, expr: Option<&Expr>, result: &Type) -> Outcome<bool> {
        let reference = self.table.head(reference);
        if let Some(expr) = expr.filter(|_| self.may_overload(&reference))
            && let Some(target) = self.target(span, &reference)?
        {
            self.typed.overloaded_derefs.insert(expr.id, vec![(0, reference)]);
            return self.unify_unless(false, &target, result, span);
        }
        if let (Con::Adt(_), Some(_)) = (reference.con, expr) {
            return Err(self.units.unseen(span, Trait::Std("Deref"), &self.table.snapshots(&[reference])));
        }
        // A constant slice is taken for an array, so `*` may meet what is no reference here.
        let target = if reference.con == Con::Ref { &reference.args[0] } else { &reference };
        self.unify_unless(self.table.is_open(&reference), target, result, span)
    }

    pub(super) fn field(&mut self, span: Span, base: &Expr, name: &str, result: &Type) -> Outcome<bool> {
        let find =
            |this: &mut Self, ty: &Type| Ok(this.fields(ty, "", span)?.into_iter().find(|field| field.0 == name));
        let ty = self.autoderef(base, |this, ty| find(this, ty).map(|field| field.is_some()))?;
        // rustc passes over a field that it may not use here, and a macro does not know where it stands.
        if let Some(unit) =
            self.units.adt(&ty)?.filter(|unit| self.module_of(&unit.name) != self.module_of(&self.unit.name))
            && unit.adt().variants[0].fields.iter().any(|field| field.name == name && !field.is_public)
            && let Some(target) = self.target(span, &ty)?
            && find(self, &target)?.is_some()
        {
            return Err(Failure::ours(
                span,
                format!("this type and the one behind its `Deref` both have a field `{name}`; rename one"),
            ));
        }
        if matches!(ty.con, Con::Var(_)) {
            return Ok(false);
        }
        let field = find(self, &ty)?.ok_or_else(|| invalid(span, "no such field"))?;
        self.unify_unless(false, &field.1, result, span)
    }

    /// `expr` is the one that has the type `base`.
    pub(super) fn index(
        &mut self,
        span: Span,
        base: &Type,
        expr: Option<&Expr>,
        index: &Type,
        result: &Type,
    ) -> Outcome<bool> {
        let of = Trait::Std("Index");
        let base = match expr {
            Some(expr) => self.autoderef(expr, |this, ty| {
                let has_index = this.has_trait(of, ty)?;
                if !has_index && this.has_trait(Trait::Std("Deref"), ty)? {
                    this.note_rival(span, "Index", vec![ty.clone(), index.clone()]);
                }
                Ok(has_index)
            })?,
            None => self.table.peel(base).0,
        };
        let (index, usize) = (self.table.head(index), Type::from(Prim::Usize));
        let is_unclear = self.table.unknown(&index).is_some_and(|unknown| unknown.literal != Some(Literal::Integer));
        let (position, expected, found) = match (base.con, index.con) {
            (Con::Var(_), _) => return Ok(false),
            _ if self.may_overload(&base) && expr.is_some() => {
                return self.require_type(span, of, vec![base, index], "Output", result).map(|()| true);
            }
            (Con::Array | Con::Slice | Con::NdSlice | Con::Glam(_), Con::Adt(_)) => {
                return self.require_type(span, of, vec![base, index], "Output", result).map(|()| true);
            }
            (Con::NdSlice, _) => (index, Con::Array.of([usize, base.args[1].clone()]), base.args[0].clone()),
            (Con::Glam(Glam::Matrix), _) => (index, usize, Con::Glam(Glam::Vector).of(base.args)),
            (Con::Glam(_), _) => (index, usize, base.args[0].clone()),
            (Con::Array | Con::Slice, _) if is_unclear => return Ok(false),
            (Con::Array | Con::Slice, Con::Range(_)) => {
                (index.args[0].clone(), usize, Con::Slice.of([base.args[0].clone()]))
            }
            (Con::Array | Con::Slice, _) => (index, usize, base.args[0].clone()),
            _ => return Err(invalid(span, "expected an array or a slice")),
        };
        self.unify(&position, &expected, span)?;
        self.unify_unless(false, &found, result, span)
    }
}
