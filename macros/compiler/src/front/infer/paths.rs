//! Types the paths that name functions, variants and constants of types.

use proc_macro2::Span;
use syn::Ident;

use super::goals::Goal;
use super::unify::invalid;
use super::{Callee, Inference, constants};
use crate::front::hir::{Bound, Constructor, Expr, ExprKind, GenericKind, TraitPath};
use crate::front::library::Family;
use crate::front::traits::Predicate;
use crate::front::types::{Con, Trait, Type};
use crate::front::units::{Name, Outcome, Unit};
use crate::link::Kind;
use crate::scalar::Prim;

impl<'a> Inference<'a> {
    pub(super) fn path(&mut self, expr: &'a Expr) -> Outcome<Type> {
        let (id, span) = (expr.id, expr.span);
        match &expr.kind {
            ExprKind::Associated(Type { con: Con::Named(wanted), args }, name, given)
                if self.units.link(self.unit, *wanted).is_some_and(|item| item.kind == Kind::Trait) =>
            {
                let args = [&[Con::Infer.into()], &args[..]].concat();
                self.qualified(id, &Bound { of: TraitPath::Wanted(*wanted), args, fixed: Vec::new() }, name, given)
            }
            ExprKind::Associated(owner, name, given) => {
                let owner = self.written(owner)?;
                self.result_of(expr, |result| Goal::Associated { id, owner, name, given, result })
            }
            ExprKind::Qualified(bound, name, given) => self.qualified(id, bound, name, given),
            ExprKind::Either { path, wanted, spec_constant } => {
                let is_path = self.is_path(path, *wanted)?;
                self.either.push((*wanted, *spec_constant, is_path));
                if is_path { self.infer(path) } else { Ok(self.spec_constants[*spec_constant].clone()) }
            }
            ExprKind::Constructor(ty) => self.written(ty).and_then(|ty| self.variant(id, &ty, "", span)),
            ExprKind::Linked(wanted, given) => self.linked(id, *wanted, given, span),
            ExprKind::Library(family, name, given) => {
                let (callee, given) =
                    (self.units.unit(&Name::Library(*family, name.clone()))?, self.all_written(given)?);
                self.instantiate(id, &callee, &[], &given, span)
            }
            _ => Err(invalid(span, "expected a path")),
        }
    }

    fn linked(&mut self, id: usize, wanted: usize, given: &[Type], span: Span) -> Outcome<Type> {
        if let Some(ty @ Type { con: Con::Glam(kind), .. }) = &self.units.glam(self.unit, wanted) {
            return self.of_glam(id, ty, kind.constructor(), span)?.ok_or_else(|| invalid(span, "expected a function"));
        }
        let callee = self.units.linked(self.unit, wanted)?;
        if callee.function().is_some() {
            return self.all_written(given).and_then(|given| self.instantiate(id, &callee, &[], &given, span));
        }
        // An imported variant leads to its enum.
        let ty = self.written(&Con::Named(wanted).of([given, &[Con::Infer.into()]].concat()))?;
        let name = self.unit.declaration.wanted[wanted].segments.last().map(|last| last.ident.to_string());
        self.variant(id, &ty, &name.unwrap_or_default(), span)
    }

    /// Whether a path that could be a constant of rustc's leads to something that kernels see.
    fn is_path(&mut self, path: &Expr, wanted: usize) -> Outcome<bool> {
        let Some(item) = self.units.link(self.unit, wanted) else {
            let name = self.unit.declaration.wanted[wanted].segments.last().map(|last| &last.ident);
            let mut known = self.reach().iter().filter_map(|&id| self.units.item(&Name::Item(id)));
            let is_marked = known.any(|item| matches!(item.kind, Kind::Adt | Kind::Trait) && Some(&item.name) == name);
            return if is_marked { Err(self.unit.needs(vec![wanted])) } else { Ok(false) };
        };
        match &path.kind {
            ExprKind::Associated(owner, name, _) if item.kind != Kind::Trait => {
                let owner = self.written(owner)?;
                Ok(matches!(owner.con, Con::Glam(_))
                    || self.has_variant(&owner, &name.to_string())?
                    || self.has_member(&owner, name)?)
            }
            _ => Ok(true),
        }
    }

    fn qualified(&mut self, id: usize, bound: &Bound, name: &Ident, given: &[Type]) -> Outcome<Type> {
        let predicate = self.units.predicate(self.unit, bound, &mut || self.table.fresh())?;
        let Predicate { of, args, .. } = predicate.ok_or_else(|| invalid(name.span(), "expected a trait"))?;
        let Some(member) = self.units.member(&of.name(), &name.to_string()) else {
            return Err(self.unavailable(name, &args[0], &[]));
        };
        let args = args.into_iter().map(|ty| self.projected(ty, name.span())).collect::<Outcome<Vec<_>>>()?;
        let (callee, given) = (self.units.unit(&member)?, self.all_written(given)?);
        self.instantiate(id, &callee, &args, &given, name.span())
    }

    /// The type of a function or an associated constant. `first` are its first generic arguments, and `given` those of
    /// its turbofish.
    pub(super) fn instantiate(
        &mut self,
        id: usize,
        callee: &Unit,
        first: &[Type],
        given: &[Type],
        span: Span,
    ) -> Outcome<Type> {
        let function = callee.function().ok_or_else(|| invalid(span, "expected a function"))?;
        let (start, mut generics) = (function.inherited.max(first.len()), Vec::new());
        for (position, generic) in callee.declaration.generics.iter().enumerate() {
            let given = first.get(position).or_else(|| given.get(position.checked_sub(start)?));
            let argument = given.cloned().unwrap_or_else(|| self.table.fresh());
            self.units.check_argument(generic, &argument)?;
            if let (GenericKind::Const(prim), Con::SpecConstant(item, spec_constant)) = (&generic.kind, argument.con)
                && self.unit.name == Name::Item(item)
            {
                self.unify(&self.spec_constants[spec_constant].clone(), &(*prim).into(), span)?;
            }
            if constants::may_compute(&callee.name) {
                self.table.update(&argument, |unknown| (unknown.computed, unknown.exact) = (true, true));
            }
            generics.push(argument);
        }
        self.require_bounds(callee, &generics, span)?;
        if let Name::Library(family, name) = &callee.name {
            self.relate_generics(*family, name, &generics, span)?;
        }
        let mut declared = |ty| self.projected(self.units.declared(callee, ty)?.substitute(&generics), span);
        let params = function.params.iter().map(|param| declared(&param.1)).collect::<Outcome<Vec<_>>>()?;
        let output = declared(&function.output)?;
        self.typed.callees.insert(id, Callee::Function(callee.name.clone(), generics));
        Ok(if function.is_constant { output } else { Type::function(params, output) })
    }

    /// What the signatures of the library's free functions do not say.
    fn relate_generics(&mut self, family: Family, name: &str, generics: &[Type], span: Span) -> Outcome<()> {
        let bound = |of, args: [&Type; 2]| {
            let predicate = Predicate { of: Trait::Std(of), args: args.map(Type::clone).into(), fixed: Vec::new() };
            Goal::Bound { predicate, is_needed: false }
        };
        let goal = match (family, name, generics) {
            (Family::Iterator, "sum", [item, total]) => bound("Sum", [total, item]),
            (Family::Iterator, "product", [item, total]) => bound("Product", [total, item]),
            (Family::Number, "from", [to, from]) | (Family::Number, "into", [from, to]) => bound("From", [to, from]),
            (Family::Number, "try_from", [to, from, error]) | (Family::Number, "try_into", [from, to, error]) => {
                let (args, fixed) = (vec![to.clone(), from.clone()], vec![("Error".to_owned(), error.clone())]);
                Goal::Bound { predicate: Predicate { of: Trait::Std("TryFrom"), args, fixed }, is_needed: false }
            }
            (Family::Number, "from_le_bytes" | "from_be_bytes", [number, len]) => {
                // The host's `usize` has more bytes than a kernel's.
                let prim = number.prim().filter(|prim| !matches!(prim, Prim::Usize | Prim::Isize));
                let bytes = prim.and_then(|prim| prim.format().size());
                return bytes.map_or(Ok(()), |bytes| self.unify(len, &Con::Number(bytes.into()).into(), span));
            }
            (Family::Slice, "try_into", [element, array]) => {
                Goal::Index { base: array.clone(), expr: None, index: Prim::Usize.into(), result: element.clone() }
            }
            (Family::Slice, _, [element, index, result]) => Goal::Index {
                base: Con::Slice.of([element.clone()]),
                expr: None,
                index: index.clone(),
                result: result.clone(),
            },
            (Family::Range, "contains", [range, item]) => Goal::Items { of: range.clone(), item: item.clone() },
            _ => return Ok(()),
        };
        self.require(span, goal)
    }

    pub(super) fn has_variant(&self, ty: &Type, name: &str) -> Outcome<bool> {
        Ok(self.units.adt(ty)?.is_some_and(|unit| unit.adt().tag.is_some() && unit.adt().variant(name).is_some()))
    }

    /// The type of a variant or a struct as a value, which for one with parentheses is a function.
    pub(super) fn variant(&mut self, id: usize, ty: &Type, name: &str, span: Span) -> Outcome<Type> {
        let unit = self.units.adt(&self.table.head(ty))?;
        let found = unit.as_ref().and_then(|unit| unit.adt().variant(name).map(|position| (unit, position)));
        let (unit, position) = found.ok_or_else(|| invalid(span, "expected a function"))?;
        self.typed.callees.insert(id, Callee::Variant(position));
        let fields = self.fields(ty, name, span)?.into_iter().map(|field| field.1);
        Ok(if unit.adt().variants[position].is_unit { ty.clone() } else { Type::function(fields, ty.clone()) })
    }

    /// The type that a literal or a pattern names, and its fields.
    pub(super) fn constructor(&mut self, path: &Constructor, span: Span) -> Outcome<(Type, Vec<(String, Type)>)> {
        let ty = self.written(&path.ty)?;
        Ok((ty.clone(), self.fields(&ty, &path.name, span)?))
    }

    /// Those of the variant that has this name, if the type is an enum.
    pub(super) fn fields(&mut self, ty: &Type, variant: &str, span: Span) -> Outcome<Vec<(String, Type)>> {
        let mut ty = self.table.head(ty);
        ty.args.iter_mut().for_each(|arg| *arg = self.table.head(arg));
        let fields = match self.units.adt(&ty)?.and_then(|unit| unit.adt().variant(variant)) {
            Some(position) => self.units.variant_fields(&ty, position)?,
            None => self.units.fields(&ty)?,
        };
        fields.into_iter().map(|(name, ty)| Ok((name, self.projected(ty, span)?))).collect()
    }
}
