//! Learns types from traits: which bound or impl gives one, and what its associated types are.

use proc_macro2::Span;

use super::goals::Goal;
use super::{Inference, MethodUse, Origin};
use crate::front::hir::Operator;
use crate::front::traits::{Impl, Predicate, Selected, may_all_equal};
use crate::front::types::{Con, Trait, Type};
use crate::front::units::{Name, Outcome, Unit};
use crate::scalar::Prim;

impl<'a> Inference<'a> {
    /// The type with a variable in place of each associated type.
    pub(super) fn projected(&mut self, ty: Type, span: Span) -> Outcome<Type> {
        if !ty.contains(&|con| matches!(con, Con::Associated(..))) {
            return Ok(ty);
        }
        let args = ty.args.into_iter().map(|arg| self.projected(arg, span)).collect::<Outcome<Vec<_>>>()?;
        let Con::Associated(of, index) = ty.con else { return Ok(ty.con.of(args)) };
        let result = self.table.fresh();
        self.require_type(span, of, args, &self.units.associated_types(of)?[index], &result).map(|()| result)
    }

    /// The trait's associated type of this name is `result`.
    pub(super) fn require_type(
        &mut self,
        span: Span,
        of: Trait,
        args: Vec<Type>,
        name: &str,
        result: &Type,
    ) -> Outcome<()> {
        let predicate = Predicate { of, args, fixed: vec![(name.to_owned(), result.clone())] };
        self.require(span, Goal::Bound { predicate, is_needed: true })
    }

    pub(super) fn require_bounds(&mut self, unit: &Unit, generics: &[Type], span: Span) -> Outcome<()> {
        for predicate in self.units.predicates(unit)? {
            let Predicate { of, args, fixed } = predicate.substitute(generics);
            let args = args.into_iter().map(|ty| self.projected(ty, span)).collect::<Outcome<Vec<_>>>()?;
            let mut own = Predicate { of, args, fixed: Vec::new() };
            for (name, ty) in fixed {
                let ty = self.projected(ty, span)?;
                match self.units.inherited_type(&own, &name)? {
                    Some(above @ Type { con: Con::Associated(owner, _), .. }) if owner != of => {
                        self.projected(above, span).and_then(|found| self.unify(&found, &ty, span))?;
                    }
                    _ => own.fixed.push((name, ty)),
                }
            }
            self.require(span, Goal::Bound { predicate: own, is_needed: false })?;
        }
        Ok(())
    }

    /// The unit's bounds that may be for these types.
    pub(super) fn bounds_for(&self, of: Trait, args: &[Type]) -> Vec<Predicate> {
        let is_it = |known: &&Predicate| {
            known.of == of && may_all_equal(&self.table.snapshots(&known.args), &self.table.snapshots(args))
        };
        let promised = self.units.promised(&self.table.head(&args[0]));
        self.environment.iter().chain(&promised).filter(is_it).cloned().collect()
    }

    /// The impls in sight that may be for these types.
    pub(super) fn impls_for(&self, of: Option<Trait>, args: &[Type]) -> Outcome<Vec<Selected<'a>>> {
        let mut found = self.units.select(of, &self.table.snapshots(args), &self.environment)?;
        found.retain(|(own, _)| matches!(own.unit.name, Name::Item(id) if self.reach().contains(&id)));
        Ok(found)
    }

    /// With `force`, the only bound or impl that fits is taken even where an argument is not known.
    pub(super) fn bound(&mut self, span: Span, predicate: &Predicate, is_needed: bool, force: bool) -> Outcome<bool> {
        let Predicate { of, args, fixed } = predicate;
        let inner: Vec<Type> = args.iter().map(|ty| self.table.peel(ty).0).collect();
        let is_unknown = |ty: &Type| self.table.unknown(ty).is_some_and(|unknown| unknown.literal.is_none());
        let (is_unclear, has_adt) =
            (inner.iter().any(is_unknown), inner.iter().any(|ty| matches!(ty.con, Con::Adt(_))));
        if self.table.is_open(&inner[0]) && !(force && matches!(of, Trait::Std("Sum" | "Product"))) {
            return Ok(false);
        }
        let bounds = if is_unknown(&inner[0]) { Vec::new() } else { self.bounds_for(*of, args) };
        let impls = if has_adt || matches!(of, Trait::Item(_)) { self.impls_for(Some(*of), args)? } else { Vec::new() };
        let units = self.units;
        match (&bounds[..], &impls[..]) {
            ([], []) if matches!(of, Trait::Std(_)) && !(has_adt && is_needed) => self.built_in(span, predicate, force),
            ([], []) if is_needed && !is_unclear => Err(units.unseen(span, *of, &self.table.snapshots(args))),
            ([], []) => Ok(!is_unclear),
            _ if is_unclear && !force => Ok(false),
            ([known], _) => {
                args.iter().zip(&known.args).try_for_each(|(ty, known)| self.unify(ty, known, span))?;
                for (name, ty) in fixed {
                    let found = match known.fixed.iter().find(|given| given.0 == *name) {
                        Some(given) => Some(units.deeper(span, || self.projected(given.1.clone(), span))?),
                        None => units.inherited_type(known, name)?,
                    };
                    found.into_iter().try_for_each(|found| self.unify(&found, ty, span))?;
                }
                Ok(true)
            }
            ([], [(only, _)]) => {
                self.note_literals(span, predicate, &only.args);
                units.deeper(span, || self.take_impl(span, only, predicate)).map(|()| true)
            }
            _ => Ok(false),
        }
    }

    /// A literal takes the type that the only impl has for it. But with a second impl, rustc would give it its usual type.
    fn note_literals(&mut self, span: Span, Predicate { of, args, .. }: &Predicate, chosen: &[Type]) {
        let usual = args.iter().zip(chosen).map(|(ty, chosen)| match (self.table.snapshot(ty).con, chosen.prim()) {
            (Con::AnyInteger, Some(prim)) if prim != Prim::I32 => Prim::I32.into(),
            (Con::AnyFloat, Some(Prim::F32)) => Prim::F64.into(),
            _ => ty.clone(),
        });
        if let (Trait::Std(name), usual) = (*of, usual.collect::<Vec<Type>>())
            && usual != *args
        {
            self.note_rival(span, name, usual);
        }
    }

    pub(super) fn note_rival(&mut self, span: Span, of: &'static str, args: Vec<Type>) {
        let (name, owner) = (syn::Ident::new(of, span), Con::Tuple.of(args.clone()));
        self.typed.methods.push(MethodUse { name, owner, references: None, origin: Origin::Rival(of), generics: args });
    }

    /// Arguments for the generic parameters of an impl, with which it is for these types.
    pub(super) fn fit_impl(&mut self, span: Span, chosen: &Impl, args: &[Type]) -> Outcome<Vec<Type>> {
        let generics: Vec<Type> = chosen.unit.declaration.generics.iter().map(|_| self.table.fresh()).collect();
        for (own, ty) in chosen.args.iter().zip(args) {
            self.projected(own.substitute(&generics), span).and_then(|own| self.unify(&own, ty, span))?;
        }
        Ok(generics)
    }

    fn take_impl(&mut self, span: Span, chosen: &Impl, predicate: &Predicate) -> Outcome<()> {
        let generics = self.fit_impl(span, chosen, &predicate.args)?;
        self.require_bounds(&chosen.unit, &generics, span)?;
        for (name, ty) in &predicate.fixed {
            let found = self.units.associated_type(&(chosen, generics.clone()), name)?;
            found
                .into_iter()
                .try_for_each(|found| self.projected(found, span).and_then(|found| self.unify(&found, ty, span)))?;
        }
        Ok(())
    }

    /// What follows from the impls that `std` and glam have.
    fn built_in(&mut self, span: Span, Predicate { of, args, fixed }: &Predicate, force: bool) -> Outcome<bool> {
        let (Trait::Std(name), [own, .., other] | [own @ other]) = (*of, &args[..]) else { return Ok(true) };
        let ([inner, other_inner], output) =
            ([own, other].map(|ty| self.table.peel(ty).0), fixed.first().map(|fixed| fixed.1.clone()));
        let (is_adt, result) =
            (|ty: &Type| matches!(ty.con, Con::Adt(_)), output.unwrap_or_else(|| self.table.fresh()));
        match name {
            "Into" => {
                let predicate =
                    Predicate { of: Trait::Std("From"), args: vec![other.clone(), own.clone()], fixed: Vec::new() };
                self.require(span, Goal::Bound { predicate, is_needed: false })?;
            }
            "From" if self.is_only_source(other, own) => self.unify(own, other, span)?,
            "From" | "TryFrom" if self.table.is_open(&other_inner) => return Ok(false),
            "From" => self.relate_numbers(span, &inner, &other_inner)?,
            "PartialEq" | "PartialOrd" if inner.con == other_inner.con || matches!(other_inner.con, Con::Var(_)) => {
                return self.unify_unless(self.table.is_open(&other_inner) && !force, &inner, &other_inner, span);
            }
            _ if is_adt(&inner) || is_adt(&other_inner) => {}
            "Sum" | "Product" if [&inner, &other_inner].iter().all(|ty| matches!(ty.con, Con::Generic(_))) => {}
            "Sum" | "Product" => return self.unify_unless(self.table.is_open(&other_inner), &other_inner, own, span),
            "Neg" | "Not" => self.unify(&inner, &result, span)?,
            "TryFrom" if inner.prim().is_some() => self.unify(&Type::UNIT, &result, span)?,
            "Index" | "IndexMut" => {
                self.require(span, Goal::Index { base: inner, expr: None, index: other.clone(), result })?
            }
            "Deref" => self.require(span, Goal::Deref { reference: own.clone(), expr: None, result })?,
            _ => {
                let Some(op) = of.operator() else { return Ok(true) };
                return self.built_in_binary(span, Operator::Arithmetic(op), [inner, other_inner], &result, force);
            }
        }
        Ok(true)
    }

    /// `from` is a literal, and of all the types that it could have, only `to` itself converts to `to`.
    pub(super) fn is_only_source(&self, from: &Type, to: &Type) -> bool {
        matches!(
            (self.table.snapshot(from).con, self.table.head(to).prim()),
            (Con::AnyInteger, Some(Prim::U8 | Prim::I8)) | (Con::AnyFloat, Some(Prim::F32))
        )
    }

    /// A conversion to or from one of glam's types gives literals the type of its numbers.
    fn relate_numbers(&mut self, span: Span, to: &Type, from: &Type) -> Outcome<()> {
        let Some((glam, other)) = [(to, from), (from, to)].into_iter().find(|pair| matches!(pair.0.con, Con::Glam(_)))
        else {
            return Ok(());
        };
        match other.con {
            Con::Array if self.table.is_open(&other.args[1]) => {
                other.args.iter().zip(&glam.args).try_for_each(|(ty, own)| self.unify(ty, own, span))
            }
            Con::Array | Con::Tuple => {
                let parts = &other.args[..if other.con == Con::Array { 1 } else { other.args.len() }];
                let is_number = |ty: &&Type| {
                    self.table.unknown(ty).is_some_and(|unknown| unknown.literal.is_some() || glam == from)
                };
                Vec::from_iter(parts.iter().filter(is_number))
                    .into_iter()
                    .try_for_each(|ty| self.unify(ty, &glam.args[0], span))
            }
            _ => Ok(()),
        }
    }
}
