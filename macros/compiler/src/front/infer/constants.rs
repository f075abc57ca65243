//! The types of outside constants.
//!
//! Most follow from their use. Where nothing fixes one, the kernel is lowered in a way that is right
//! for a whole class of types, and rustc is asked to confirm that the constant's type is among them.

use proc_macro2::Span;
use quote::quote;

use super::Inference;
use super::unify::{Literal, Unknown};
use crate::diagnostics::Failure;
use crate::front::hir::SpecConstant;
use crate::front::library::Family;
use crate::front::types::{Con, Type};
use crate::front::units::{Name, Outcome};
use crate::scalar::Prim;

pub(in crate::front) struct TypedSpecConstant {
    /// With its type settled. The length of each array in it is a specialization constant of its own.
    pub spec_constant: SpecConstant,
    pub assumption: Assumption,
}

/// What was assumed about the `u32`s, `i32`s and `f32`s of a constant, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::front) enum Assumption {
    Nothing,
    /// Integers are only counted to, compared and converted, so any type that holds them will do.
    Count,
    /// Integers have 32 bits in a kernel, and a sign only if one is negated.
    Word,
}

/// The function may do arithmetic on values of its generic types.
pub(super) fn may_compute(function: &Name) -> bool {
    match function {
        Name::Library(Family::Iterator, name) => name == "sum" || name == "product",
        Name::Library(Family::Range | Family::Slice | Family::Array | Family::Option, _) => false,
        Name::Library(..) | Name::Item(_) => true,
    }
}

impl Inference<'_> {
    pub(super) fn declare_spec_constants(&mut self) -> Outcome<()> {
        for spec_constant in &self.unit.declaration.spec_constants {
            let unknown = Unknown { constant: true, ..Unknown::default() };
            let ty = self.units.elaborate(self.unit, &spec_constant.ty, &mut || self.table.variable(unknown))?;
            let is_type = spec_constant.or_type.is_some_and(|wanted| self.units.link(self.unit, wanted).is_some());
            self.spec_constants.push(if is_type { Type::UNIT } else { self.units.normalize(&ty) });
            self.assumptions.push(Assumption::Nothing);
        }
        Ok(())
    }

    /// Gives no numbers to the constants whose paths have turned out to be something else.
    pub(super) fn drop_unused_constants(&mut self) {
        for &(_, spec_constant, _) in self.either.iter().filter(|each| each.2) {
            self.table.decide(&self.spec_constants[spec_constant], Type::UNIT);
        }
    }

    /// Asks for the link of a path that was taken for a constant of this type, since only an item would do.
    pub(super) fn link_constant(&self, ty: &Type) -> Option<Failure> {
        let is_it = |constant: usize| {
            let (whole, ty) = (&self.spec_constants[constant], self.table.peel(ty).0);
            self.table.head(whole) == ty
                || self.table.variables(whole, Span::call_site()).is_ok_and(|parts| parts.contains(&ty))
        };
        // One capital by itself is far more often a constant than a struct.
        let is_letter = |wanted: usize| {
            self.unit.declaration.wanted[wanted]
                .segments
                .last()
                .is_some_and(|last| !last.ident.to_string().contains(char::is_lowercase))
        };
        let mut unlinked =
            self.either.iter().filter(|each| self.units.link(self.unit, each.0).is_none() && !is_letter(each.0));
        unlinked.find(|each| is_it(each.1)).map(|each| self.unit.needs(vec![each.0]))
    }

    pub(super) fn untyped_constant(&self, ty: &Type, span: Span) -> Failure {
        let message = "a kernel cannot see the type of this constant; give it a name with a type first, as in `let entry: Type = …;`";
        self.link_constant(ty).unwrap_or_else(|| Failure::ours(span, message))
    }

    /// Settles one number of a constant that nothing has fixed. Says whether there was one.
    pub(super) fn assume_constant(&mut self) -> Outcome<bool> {
        let mut chosen = None;
        for (index, ty) in self.spec_constants.iter().enumerate() {
            let mut numbers = Vec::new();
            self.unknown_numbers(ty, &mut numbers);
            chosen = chosen.or_else(|| numbers.first().cloned());
            if let Some(unknown) =
                chosen.as_ref().filter(|ty| numbers.contains(ty)).and_then(|ty| self.table.unknown(ty))
            {
                let is_count = !unknown.computed || unknown.literal == Some(Literal::Float);
                let assumption = if is_count { Assumption::Count } else { Assumption::Word };
                self.assumptions[index] = self.assumptions[index].max(assumption);
            }
        }
        let Some(chosen) = chosen else { return Ok(false) };
        // What is named like a type, and is handed to a generic function, is a struct without fields.
        let is_like_a_type = |index: usize| {
            let name = &self.unit.declaration.spec_constants[index].name;
            self.table.head(&self.spec_constants[index]) == chosen
                && name.starts_with(char::is_uppercase)
                && name.contains(char::is_lowercase)
        };
        let unknown = self.table.unknown(&chosen).unwrap_or_default();
        // What is both a pattern and a value, and meets no number, is a variant with a name in capitals.
        let is_like_a_variant = unknown.literal.is_none()
            && !unknown.computed
            && self.matched.iter().any(|&constant| {
                let uses = self.either.iter().filter(|each| each.1 == constant).count();
                self.table.head(&self.spec_constants[constant]) == chosen
                    && uses > self.matched.iter().filter(|&&other| other == constant).count()
            });
        // So are letters that stand for each other, as `Axis::X` and `Axis::Y` do.
        let is_letter = |&index: &usize| {
            self.unit.declaration.spec_constants[index].name.len() == 1
                && self.table.head(&self.spec_constants[index]) == chosen
        };
        let are_letters = unknown.literal.is_none()
            && !unknown.computed
            && (0..self.spec_constants.len()).filter(is_letter).count() > 1;
        if is_like_a_variant
            || are_letters
            || unknown.exact && unknown.computed && (0..self.spec_constants.len()).any(is_like_a_type)
        {
            self.link_constant(&chosen).map_or(Ok(()), Err)?;
        }
        let prim = match self.table.unknown(&chosen) {
            Some(Unknown { literal: Some(Literal::Float), .. }) => Prim::F32,
            Some(Unknown { signed: true, .. }) => Prim::I32,
            _ => Prim::U32,
        };
        self.table.decide(&chosen, prim.into());
        Ok(true)
    }

    /// The variables in a type, except for the lengths of arrays.
    fn unknown_numbers(&self, ty: &Type, found: &mut Vec<Type>) {
        let ty = self.table.head(ty);
        match ty.con {
            Con::Var(_) => found.push(ty),
            Con::Array => self.unknown_numbers(&ty.args[0], found),
            _ => ty.args.iter().for_each(|arg| self.unknown_numbers(arg, found)),
        }
    }

    pub(super) fn finish_spec_constants(&mut self) -> Outcome<Vec<TypedSpecConstant>> {
        let declared = &self.unit.declaration.spec_constants;
        let (mut spec_constants, mut lengths) = (Vec::new(), Vec::new());
        for (index, spec_constant) in declared.iter().enumerate() {
            let tokens = &spec_constant.tokens;
            let part = SpecConstant {
                tokens: quote!((#tokens)),
                ty: self.spec_constants[index].clone(),
                ..spec_constant.clone()
            };
            let ty = self.with_lengths(&part, &mut lengths)?;
            spec_constants.push(TypedSpecConstant {
                spec_constant: SpecConstant { ty, ..spec_constant.clone() },
                assumption: self.assumptions[index],
            });
        }
        spec_constants.extend(
            lengths
                .into_iter()
                .map(|spec_constant| TypedSpecConstant { spec_constant, assumption: Assumption::Nothing }),
        );
        Ok(spec_constants)
    }

    /// The type of a part of a constant, with a new specialization constant for the length of each array or slice.
    /// Inference does not tell lengths apart, so the one in the type may be another array's.
    fn with_lengths(&mut self, part: &SpecConstant, lengths: &mut Vec<SpecConstant>) -> Outcome<Type> {
        let (ty, tokens) = (self.table.head(&part.ty), &part.tokens);
        let inner = |tokens, ty: &Type| SpecConstant { tokens, ty: ty.clone(), ..part.clone() };
        Ok(match (ty.con, &self.unit.name) {
            (Con::Array | Con::Slice, &Name::Item(item)) => {
                let len =
                    Type::from(Con::SpecConstant(item, self.unit.declaration.spec_constants.len() + lengths.len()));
                lengths.push(SpecConstant {
                    name: format!("{}_LEN", part.name),
                    ..inner(quote!(#tokens.len()), &Prim::Usize.into())
                });
                ty.args.get(1).into_iter().for_each(|own| self.table.decide(own, len.clone()));
                Con::Array.of([self.with_lengths(&inner(quote!(#tokens[0]), &ty.args[0]), lengths)?, len])
            }
            (Con::Ref, _) => Con::Ref.of([self.with_lengths(&inner(quote!((*#tokens)), &ty.args[0]), lengths)?]),
            (Con::Tuple, _) => {
                let fields = ty.args.iter().enumerate().map(|(position, ty)| {
                    let position = syn::Index::from(position);
                    self.with_lengths(&inner(quote!(#tokens.#position), ty), lengths)
                });
                Con::Tuple.of(fields.collect::<Outcome<Vec<_>>>()?)
            }
            (Con::Func, _) => {
                let message = format!("wrap this function in a closure, as in `|x| {}(x)`", part.name);
                return Err(self.link_constant(&ty).unwrap_or_else(|| Failure::ours(part.span, message)));
            }
            _ => self.table.settle(&ty, part.span)?,
        })
    }
}
