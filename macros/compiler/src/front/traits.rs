//! Finds the impl of a trait for some types, and what follows from an item's bounds.
//!
//! rustc has checked that each impl exists and that none overlap. So one that is in sight and fits is the right one.

use std::rc::Rc;

use proc_macro2::Span;

use super::hir::{Bound, DeclarationKind, GenericKind, Projection, TraitPath};
use super::library::{self, Family};
use super::types::{Con, Glam, Trait, Type};
use super::units::{Name, Outcome, Unit, Units};
use crate::diagnostics::Failure;
use crate::ir::{Binary, Compare};
use crate::link::{HOST, Kind};
use crate::scalar::Prim;

/// The bounds of associated types can lead on for ever, and are followed this far.
const MAX_IMPLIED_DEPTH: usize = 6;

/// A [`Bound`] whose names have been looked up.
#[derive(Clone)]
pub(super) struct Predicate {
    pub of: Trait,
    pub args: Vec<Type>,
    pub fixed: Vec<(String, Type)>,
}

pub(super) struct Impl {
    pub unit: Rc<Unit>,
    pub of: Option<Trait>,
    /// The type that it is for, then the trait's arguments.
    pub args: Vec<Type>,
}

/// An impl, with an argument for each of its generic parameters.
pub(super) type Selected<'u> = (&'u Impl, Vec<Type>);

impl Trait {
    pub fn name(self) -> Name {
        match self {
            Trait::Item(id) => Name::Item(id),
            Trait::Std(name) => Name::Library(Family::Traits, name.to_owned()),
        }
    }

    /// The trait of an operator, or of its form that assigns.
    pub fn of_operator(op: Binary, assigns: bool) -> Trait {
        let bit = if matches!(op, Binary::And | Binary::Or | Binary::Xor) { "Bit" } else { "" };
        Trait::Std(library::std_trait(&format!("{bit}{op:?}{}", if assigns { "Assign" } else { "" })).unwrap_or("Add"))
    }

    pub fn of_comparison(op: Compare) -> Trait {
        Trait::Std(if matches!(op, Compare::Eq | Compare::Ne) { "PartialEq" } else { "PartialOrd" })
    }

    /// The operator of two operands that has this trait, whether it assigns or not.
    pub fn operator(self) -> Option<Binary> {
        use Binary::{Add, And, Div, Mul, Or, Rem, Shl, Shr, Sub, Xor};
        [Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr]
            .into_iter()
            .find(|&op| [false, true].map(|assigns| Trait::of_operator(op, assigns)).contains(&self))
    }
}

impl Predicate {
    pub fn substitute(&self, generics: &[Type]) -> Predicate {
        let fixed = self.fixed.iter().map(|(name, ty)| (name.clone(), ty.substitute(generics)));
        Predicate {
            of: self.of,
            args: self.args.iter().map(|ty| ty.substitute(generics)).collect(),
            fixed: fixed.collect(),
        }
    }
}

impl Units<'_> {
    /// The trait that a unit is, or is a member of.
    pub fn trait_of(&self, unit: &Unit) -> Option<Trait> {
        if let Name::Library(Family::Traits, name) = &unit.name {
            return library::std_trait(name.split("::").next()?).map(Trait::Std);
        }
        let item = self.item(&unit.name)?;
        let owner = if item.kind == Kind::Associated { self.item(&Name::Item(item.members[0]))? } else { item };
        (owner.kind == Kind::Trait).then_some(Trait::Item(owner.id))
    }

    /// A function or a constant of a trait or an impl.
    pub fn member(&self, owner: &Name, name: &str) -> Option<Name> {
        if let Name::Library(Family::Traits, of) = owner {
            return (library::std_trait_with(name) == Some(of))
                .then(|| Name::Library(Family::Traits, format!("{of}::{name}")));
        }
        let mut members = self.item(owner)?.members.iter().map(|&id| Name::Item(id));
        members.find(|member| self.item(member).is_some_and(|item| item.kind == Kind::Associated && item.name == name))
    }

    /// Fails for a function of an impl that is marked `#[host]`.
    pub fn refuse_host(&self, member: &Name, span: Span) -> Outcome<()> {
        match self.item(member).filter(|item| item.params == HOST) {
            Some(item) => {
                Err(Failure::ours(span, format!("`{}` is marked `#[host]`, so kernel code cannot use it", item.name)))
            }
            None => Ok(()),
        }
    }

    /// The names of a trait's associated types.
    pub fn associated_types(&self, of: Trait) -> Outcome<Vec<String>> {
        Ok(if let DeclarationKind::Trait(names) = &self.unit(&of.name())?.declaration.kind {
            names.clone()
        } else {
            Vec::new()
        })
    }

    /// Nothing, if it names what has not been linked.
    pub fn predicate(&self, unit: &Unit, bound: &Bound, fresh: &mut dyn FnMut() -> Type) -> Outcome<Option<Predicate>> {
        let of = match bound.of {
            TraitPath::Std(name) => Some(Trait::Std(name)),
            TraitPath::Own => self.trait_of(unit),
            TraitPath::Wanted(wanted) => {
                self.link(unit, wanted).filter(|item| item.kind == Kind::Trait).map(|item| Trait::Item(item.id))
            }
        };
        let Some(of) = of else { return Ok(None) };
        let is_open = bound.args.len() > 1 && bound.args.last().is_some_and(|last| last.con == Con::Infer);
        let args = bound.args.iter().map(|ty| self.elaborate(unit, ty, fresh)).collect::<Outcome<_>>()?;
        let args = self.completed(&*self.unit(&of.name())?, args, is_open, fresh)?;
        let fixed = bound.fixed.iter().map(|(name, ty)| Ok((name.clone(), self.elaborate(unit, ty, fresh)?)));
        Ok(Some(Predicate { of, args, fixed: fixed.collect::<Outcome<_>>()? }))
    }

    /// The bounds that a unit has written, as far as they are linked.
    pub fn predicates(&self, unit: &Unit) -> Outcome<Vec<Predicate>> {
        let each = unit.declaration.bounds.iter().map(|bound| self.predicate(unit, bound, &mut || Type::UNIT));
        each.filter_map(Result::transpose).collect()
    }

    /// All that a unit's bounds imply.
    pub fn environment(&self, unit: &Unit) -> Outcome<Rc<[Predicate]>> {
        if let Some(known) = unit.environment.get() {
            return Ok(known.clone());
        }
        let (mut all, mut level) = (Vec::<Predicate>::new(), self.predicates(unit)?);
        for _ in 0..MAX_IMPLIED_DEPTH {
            for predicate in std::mem::take(&mut level) {
                if let Some(known) =
                    all.iter_mut().find(|known| (known.of, &known.args) == (predicate.of, &predicate.args))
                {
                    known.fixed.extend(predicate.fixed);
                    continue;
                }
                for implied in self.predicates(&*self.unit(&predicate.of.name())?)? {
                    let mut implied = implied.substitute(&predicate.args);
                    // A bound may fix a type of its supertrait.
                    implied
                        .fixed
                        .extend(predicate.fixed.iter().filter(|_| implied.args[0] == predicate.args[0]).cloned());
                    level.push(implied);
                }
                all.push(predicate);
            }
        }
        Ok(unit.environment.get_or_init(|| all.into()).clone())
    }

    /// What the bounds of an `impl Trait` say about it, or about one of its associated types.
    pub fn promised(&self, ty: &Type) -> Vec<Predicate> {
        match ty.con {
            Con::Associated(..) => self.promised(&ty.args[0]),
            Con::Opaque(id) => {
                let all = self.unit(&Name::Item(id)).and_then(|unit| self.environment(&unit)).unwrap_or_default();
                all.iter()
                    .filter(|each| each.args[0].contains(&|con| con == ty.con))
                    .map(|each| each.substitute(&ty.args))
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// The type that `T::Name` stands for, by the trait that has this name.
    pub fn projection(
        &self,
        unit: &Unit,
        Projection { base, of, name }: &Projection,
        fresh: &mut dyn FnMut() -> Type,
    ) -> Outcome<Type> {
        let Unit { declaration, .. } = unit;
        let own = declaration.bounds.iter().chain(&declaration.implements).filter(|bound| bound.args[0] == *base);
        let bounds: Vec<&Bound> = of.as_ref().map_or_else(|| own.collect(), |given| vec![given]);
        self.deeper(name.span(), || {
            let mut starts = Vec::new();
            for bound in bounds {
                // Its arguments may name this very type, as in `T: Mul<T::Scalar>`.
                let is_circular =
                    |con| matches!(con, Con::Projection(index) if declaration.projections[index].name == *name);
                if !bound.args[1..].iter().any(|ty| ty.contains(&is_circular)) {
                    starts.extend(self.predicate(unit, &Bound { fixed: Vec::new(), ..bound.clone() }, fresh)?);
                }
            }
            let base = self.elaborate(unit, base, fresh)?;
            if let Con::Associated(of, _) = base.con {
                let implied =
                    self.predicates(&*self.unit(&of.name())?)?.into_iter().map(|each| each.substitute(&base.args));
                starts.extend(implied.filter(|each| each.args[0] == base));
            }
            for start in &starts {
                if let Some(found) = self.inherited_type(start, &name.to_string())? {
                    return Ok(found);
                }
            }
            Err(self.unlinked_bounds(unit).unwrap_or_else(|| {
                Failure::ours(name.span(), "a kernel cannot see what this type is; name the type itself")
            }))
        })
    }

    /// An associated type of a trait or of its supertraits.
    pub fn inherited_type(&self, predicate: &Predicate, name: &str) -> Outcome<Option<Type>> {
        if let Some(index) = self.associated_types(predicate.of)?.iter().position(|known| known == name) {
            return Ok(Some(Con::Associated(predicate.of, index).of(predicate.args.clone())));
        }
        let unit = self.unit(&predicate.of.name())?;
        let is_supertrait =
            |bound: &&Bound| bound.args[0].con == Con::Generic(0) && !matches!(bound.of, TraitPath::Own);
        for bound in unit.declaration.bounds.iter().filter(is_supertrait) {
            let Some(above) =
                self.predicate(&unit, &Bound { fixed: Vec::new(), ..bound.clone() }, &mut || Type::UNIT)?
            else {
                continue;
            };
            if let Some(found) = self.deeper(unit.declaration.name.span(), || {
                self.inherited_type(&above.substitute(&predicate.args), name)
            })? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub fn is_unlinked(&self, unit: &Unit, bound: &Bound) -> bool {
        matches!(bound.of, TraitPath::Wanted(wanted) if self.link(unit, wanted).is_none())
    }

    /// Asks for the traits in a unit's bounds that have not been linked, if there are any.
    pub fn unlinked_bounds(&self, unit: &Unit) -> Option<Failure> {
        let wanted = unit.declaration.bounds.iter().filter_map(|bound| match bound.of {
            TraitPath::Wanted(wanted) if self.is_unlinked(unit, bound) => Some(wanted),
            _ => None,
        });
        Some(wanted.collect::<Vec<_>>()).filter(|wanted| !wanted.is_empty()).map(|wanted| unit.needs(wanted))
    }

    /// Those of the whole program.
    pub fn impls(&self) -> Outcome<&[Impl]> {
        if let Some(impls) = self.cache.impls.get() {
            return Ok(impls);
        }
        let mut impls = Vec::new();
        for item in self.program.iter().flat_map(|program| program.items()).filter(|item| item.kind == Kind::Impl) {
            let unit = self.unit(&Name::Item(item.id))?;
            let header = match (&unit.declaration.implements, &unit.declaration.kind) {
                (Some(bound), _) => self
                    .predicate(&unit, bound, &mut || Type::UNIT)
                    .map(|found| found.map(|found| (Some(found.of), found.args))),
                (None, DeclarationKind::Impl(ty, _)) => self.declared(&unit, ty).map(|ty| Some((None, vec![ty]))),
                _ => Ok(None),
            };
            // The impl reports its own mistakes.
            impls.extend(header.ok().flatten().map(|(of, args)| Impl { unit, of, args }));
        }
        Ok(self.cache.impls.get_or_init(|| impls))
    }

    /// The impls of a trait, or the inherent ones, that may be for these types where `environment` holds.
    pub fn select(&self, of: Option<Trait>, args: &[Type], environment: &[Predicate]) -> Outcome<Vec<Selected<'_>>> {
        let mut found = Vec::new();
        for candidate in self.impls()?.iter().filter(|candidate| candidate.of == of) {
            let mut generics = vec![Type::from(Con::Infer); candidate.unit.declaration.generics.len()];
            if candidate.args.iter().zip(args).all(|(pattern, ty)| bind(pattern, ty, &mut generics))
                && self.deeper(candidate.unit.declaration.name.span(), || {
                    self.meets_bounds(&candidate.unit, &mut generics, environment)
                })?
            {
                found.push((candidate, generics));
            }
        }
        // Only the bounds of `std`'s traits, which are taken on trust, can let a blanket impl seem to fit too.
        let is_exact = |candidate: &Selected| candidate.0.args[0].con == args[0].con;
        if found.iter().any(is_exact) {
            found.retain(is_exact);
        }
        Ok(found)
    }

    /// It also learns the arguments that only a bound fixes.
    fn meets_bounds(&self, unit: &Unit, generics: &mut [Type], environment: &[Predicate]) -> Outcome<bool> {
        for (generic, ty) in unit.declaration.generics.iter().zip(&*generics) {
            let may_be_float = ty.prim().map_or(
                matches!(ty.con, Con::Infer | Con::AnyFloat | Con::Generic(_) | Con::Associated(..)),
                Prim::is_float,
            );
            if matches!(generic.kind, GenericKind::Type { float: true }) && !may_be_float {
                return Ok(false);
            }
        }
        for predicate in self.predicates(unit)? {
            let args: Vec<Type> = predicate.args.iter().map(|ty| self.normalize(&ty.substitute(generics))).collect();
            // Numbers and the like have what `std` gives them.
            let is_given = match (predicate.of, self.adt(&args[0])?) {
                (Trait::Std("From" | "Into"), _) | (Trait::Std(_), None) => true,
                (Trait::Std(name), Some(unit)) => unit.adt().derives.contains(&name),
                (Trait::Item(_), _) => false,
            };
            if !is_given && !self.may_implement(predicate.of, &args, environment)? {
                return Ok(false);
            }
            for (name, pattern) in &predicate.fixed {
                let found = self.inherited_type(&Predicate { args: args.clone(), ..predicate.clone() }, name)?;
                found.into_iter().for_each(|found| _ = bind(pattern, &self.normalize(&found), generics));
            }
        }
        Ok(true)
    }

    /// Whether a bound or an impl in sight may give these types a trait.
    pub fn may_implement(&self, of: Trait, args: &[Type], environment: &[Predicate]) -> Outcome<bool> {
        Ok(args[0].con == Con::Infer
            || environment
                .iter()
                .chain(&self.promised(&args[0]))
                .any(|known| known.of == of && may_all_equal(&known.args, args))
            || !self.select(Some(of), args, environment)?.is_empty())
    }

    /// The type that an impl gives to one of its trait's names.
    pub fn associated_type(&self, (selected, generics): &Selected, name: &str) -> Outcome<Option<Type>> {
        let DeclarationKind::Impl(_, types) = &selected.unit.declaration.kind else { return Ok(None) };
        let found = types.iter().find(|own| own.0 == name).map(|own| self.declared(&selected.unit, &own.1));
        Ok(found.transpose()?.map(|ty| ty.substitute(generics)))
    }

    /// The type with each associated type replaced, as far as impls say by what.
    pub fn normalize(&self, ty: &Type) -> Type {
        if !ty.contains(&|con| matches!(con, Con::Associated(..))) {
            return ty.clone();
        }
        let ty = ty.con.of(ty.args.iter().map(|arg| self.normalize(arg)).collect::<Vec<_>>());
        let Con::Associated(of, index) = ty.con else { return ty };
        let is_known = !ty.contains(&|con| matches!(con, Con::Var(_) | Con::Infer))
            && !matches!(ty.args[0].con, Con::Generic(_) | Con::Associated(..));
        let replaced = || {
            Ok(match &self.select(Some(of), &ty.args, &[])?[..] {
                [selected] => self
                    .associated_type(selected, &self.associated_types(of)?[index])?
                    .map(|found| self.normalize(&found)),
                _ => built_in_output(of, &ty.args),
            })
        };
        is_known.then(|| self.deeper(Span::call_site(), replaced).ok().flatten()).flatten().unwrap_or(ty.clone())
    }

    /// As [`Units::normalize`], with the type that each `impl Trait` of a result hides.
    pub fn reveal(&self, ty: &Type) -> Type {
        if !ty.contains(&|con| matches!(con, Con::Opaque(_))) {
            return self.normalize(ty);
        }
        let args = Vec::from_iter(ty.args.iter().map(|arg| self.reveal(arg)));
        let Con::Opaque(id) = ty.con else { return self.normalize(&ty.con.of(args)) };
        let hidden = || {
            let unit = self.unit(&Name::Item(id))?;
            let (typed, body) = (self.typed(&unit)?, unit.function().and_then(|function| function.body.as_ref()));
            Ok(body.map_or(Type::UNIT, |body| self.reveal(&typed.exprs[body.id].substitute(&args))))
        };
        self.deeper(Span::call_site(), hidden).unwrap_or(Type::UNIT)
    }

    /// Says where an impl must be for kernels to see it.
    pub fn unseen(&self, span: Span, of: Trait, args: &[Type]) -> Failure {
        let (ty, own) = (
            self.describe(&args[0]),
            Vec::from_iter(args[1..].iter().filter(|ty| **ty != args[0]).map(|ty| self.describe(ty))),
        );
        let own = if own.is_empty() { String::new() } else { format!("<{}>", own.join(", ")) };
        let (name, advice) = match of {
            _ if matches!(args[0].con, Con::Prim(Prim::Param(_))) => {
                return Failure::ours(
                    span,
                    "an entry point's type parameter stands for any number, so no one impl serves it; write an entry point for each type, or an impl for all `T: Float`",
                );
            }
            Trait::Item(id) => {
                (self.describe(&Con::Adt(id).into()), "move it into the `#[kernel] mod` of the type or of the trait")
            }
            Trait::Std(name @ ("Clone" | "Default" | "PartialEq" | "PartialOrd" | "Ord")) => {
                (name.to_owned(), "derive it below the type's `#[kernel]`, or put both in one `#[kernel] mod`")
            }
            Trait::Std(name) => (name.to_owned(), "put it and the type in one `#[kernel] mod`"),
        };
        Failure::ours(
            span,
            format!("a kernel cannot see `impl {name}{own} for {ty}`; {advice}, with no macro or `#[host]` around it"),
        )
    }
}

/// What an operator gives for numbers, arrays and glam's types.
fn built_in_output(of: Trait, args: &[Type]) -> Option<Type> {
    let (left, right) = (args[0].peeled(), args.last()?.peeled());
    match (of, left.con, right.con) {
        (Trait::Std("Deref"), ..) => args[0].args.first().cloned(),
        (Trait::Std("Index"), Con::Array | Con::Slice | Con::NdSlice | Con::Glam(_), _) => left.args.first().cloned(),
        (Trait::Std(_), Con::Prim(_) | Con::Glam(_), Con::Glam(Glam::Vector))
        | (Trait::Std(_), Con::Prim(_), Con::Glam(_)) => Some(right.clone()),
        (Trait::Std(_), Con::Prim(_) | Con::Glam(_), _) => Some(left.clone()),
        _ => None,
    }
}

/// Whether `ty` may have the form of `pattern`, whose generic parameters then get their arguments.
fn bind(pattern: &Type, ty: &Type, generics: &mut [Type]) -> bool {
    match (pattern.con, ty.con) {
        (Con::Generic(index), _) => {
            let fits = may_equal(&generics[index], ty);
            if matches!(generics[index].con, Con::Infer | Con::AnyInteger | Con::AnyFloat) && ty.con != Con::Infer {
                generics[index] = ty.clone();
            }
            fits
        }
        (Con::Slice, Con::Array) => bind(&pattern.args[0], &ty.args[0], generics),
        (Con::Associated(..), _) => true,
        (a, b) if a == b && pattern.args.len() == ty.args.len() => {
            pattern.args.iter().zip(&ty.args).all(|(a, b)| bind(a, b, generics))
        }
        (a, b) => may_stand_for(a, b) || may_stand_for(b, a),
    }
}

pub(super) fn may_all_equal(a: &[Type], b: &[Type]) -> bool {
    a.iter().zip(b).all(|(a, b)| may_equal(a, b))
}

fn may_equal(a: &Type, b: &Type) -> bool {
    may_stand_for(a.con, b.con)
        || may_stand_for(b.con, a.con)
        || a.con == b.con && a.args.len() == b.args.len() && may_all_equal(&a.args, &b.args)
}

/// Whether what is known only in part may turn out to be `other`.
fn may_stand_for(partial: Con, other: Con) -> bool {
    match (partial, other) {
        (Con::Infer, _) | (Con::SpecConstant(..), Con::Number(_) | Con::SpecConstant(..) | Con::Generic(_)) => true,
        (Con::AnyInteger, Con::Prim(prim)) => prim.is_integer(),
        (Con::AnyFloat, Con::Prim(prim)) => matches!(prim, Prim::F32 | Prim::F64),
        _ => false,
    }
}
