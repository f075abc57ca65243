//! Types patterns, with Rust's default binding modes.

use super::Inference;
use super::goals::Goal;
use super::unify::invalid;
use crate::front::hir::{ExprKind, Pattern, PatternKind, Sequence, Variant};
use crate::front::types::{Con, Type};
use crate::front::units::Outcome;

impl<'a> Inference<'a> {
    /// `by_ref` says that a reference has been looked through, so that names bind references.
    pub(super) fn pattern(&mut self, pattern: &'a Pattern, ty: Type, by_ref: bool) -> Outcome<()> {
        match &pattern.kind {
            PatternKind::Wild => Ok(()),
            PatternKind::Bind { local, by_ref: explicit, inner, .. } => {
                let bound = if by_ref || *explicit { Con::Ref.of([ty.clone()]) } else { ty.clone() };
                self.unify(&self.typed.locals[*local].clone(), &bound, pattern.span)?;
                inner.as_ref().map_or(Ok(()), |inner| self.pattern(inner, ty, by_ref))
            }
            PatternKind::Typed(inner, written) => {
                let written = self.written(written)?;
                self.unify(&written, &ty, pattern.span)?;
                self.pattern(inner, written, by_ref)
            }
            PatternKind::Or(cases) => cases.iter().try_for_each(|case| self.pattern(case, ty.clone(), by_ref)),
            PatternKind::Deref(inner) => {
                let result = self.table.fresh();
                self.require(pattern.span, Goal::Deref { reference: ty, expr: None, result: result.clone() })?;
                self.pattern(inner, result, false)
            }
            _ => self.require(pattern.span, Goal::Pattern { pattern, ty, by_ref }),
        }
    }

    /// Types a pattern that looks inside its value, once it is known whether that is a reference.
    pub(super) fn destructure(&mut self, pattern: &'a Pattern, ty: &Type, by_ref: bool) -> Outcome<bool> {
        let (ty, references) = self.table.peel(ty);
        let (span, by_ref) = (pattern.span, by_ref || references > 0);
        let needs_shape = matches!(pattern.kind, PatternKind::Tuple(None, _) | PatternKind::Slice(_));
        if self.table.is_open(&ty) || needs_shape && matches!(ty.con, Con::Var(_)) {
            return Ok(false);
        }
        let fields = if let PatternKind::Tuple(Some(path), _) | PatternKind::Struct(path, _) = &pattern.kind {
            let (written, fields) = self.constructor(path, span)?;
            self.unify(&written, &ty, span).map(|()| fields)?
        } else if ty.con == Con::Tuple {
            self.units.fields(&ty)?
        } else {
            Vec::new()
        };
        let (ty, mismatch) = (self.table.head(&ty), || invalid(span, "the pattern does not fit its value"));
        match &pattern.kind {
            PatternKind::Value(value) => {
                if let ExprKind::Either { spec_constant, .. } = value.kind {
                    self.matched.push(spec_constant);
                }
                self.check(value, &ty)?
            }
            PatternKind::Range { low, high, .. } => {
                low.iter().chain(high).try_for_each(|bound| self.check(bound, &ty))?
            }
            PatternKind::Tuple(_, list) => {
                for (position, inner) in list.positions(fields.len()).ok_or_else(mismatch)? {
                    self.pattern(inner, fields[position].1.clone(), by_ref)?;
                }
            }
            PatternKind::Struct(_, named) => {
                for (name, inner) in named {
                    let field = fields.iter().find(|field| field.0 == *name).ok_or_else(mismatch)?;
                    self.pattern(inner, field.1.clone(), by_ref)?;
                }
            }
            PatternKind::Variant(variant, inner) => {
                let (value, other) = (self.table.fresh(), self.table.fresh());
                let whole = match variant {
                    Variant::Some | Variant::None => Con::Option.of([value.clone()]),
                    Variant::Ok => Con::Result.of([value.clone(), other]),
                    Variant::Err => Con::Result.of([other, value.clone()]),
                };
                self.unify(&whole, &ty, span)?;
                inner.iter().try_for_each(|inner| self.pattern(inner, value.clone(), by_ref))?;
            }
            PatternKind::Slice(list) if matches!(ty.con, Con::Array | Con::Slice) => {
                self.elements(list, &ty, by_ref)?
            }
            _ => return Err(mismatch()),
        }
        Ok(true)
    }

    fn elements(&mut self, list: &'a Sequence, ty: &Type, by_ref: bool) -> Outcome<()> {
        let element = &ty.args[0];
        list.before.iter().chain(&list.after).try_for_each(|inner| self.pattern(inner, element.clone(), by_ref))?;
        let named = (list.before.len() + list.after.len()) as u64;
        if let Some(len) = ty.args.get(1).filter(|len| list.rest.is_none() && self.table.is_open(len)) {
            self.table.decide(len, Con::Number(named).into());
        }
        let rest = match ty.args.get(1).map(|len| self.table.head(len).con) {
            Some(Con::Number(len)) => Con::Array.of([element.clone(), Con::Number(len.saturating_sub(named)).into()]),
            _ => Con::Slice.of([element.clone()]),
        };
        list.rest.iter().try_for_each(|inner| self.pattern(inner, rest.clone(), by_ref))
    }

    /// A constant that a pattern takes apart has the pattern's shape, as has a `let` without a value.
    pub(super) fn assume_shape(&mut self, pattern: &Pattern, ty: &Type) -> Outcome<bool> {
        match &pattern.kind {
            PatternKind::Tuple(None, Sequence { before, rest: None, .. }) => {
                let tuple = Con::Tuple.of(before.iter().map(|_| self.table.fresh()).collect::<Vec<_>>());
                self.unify(&self.table.peel(ty).0, &tuple, pattern.span).map(|()| true)
            }
            PatternKind::Slice(Sequence { rest: None, .. }) if self.table.is_open(ty) => {
                let array = Con::Array.of([self.table.fresh(), self.table.fresh()]);
                self.unify_unless(false, ty, &array, pattern.span)
            }
            PatternKind::Slice(_) => self.assume_array(ty, pattern.span),
            _ => Ok(false),
        }
    }
}
