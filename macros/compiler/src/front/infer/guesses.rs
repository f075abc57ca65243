//! Guesses the struct, enum or type of glam that a constant has, from its use. rustc confirms each guess.

use proc_macro2::Span;
use syn::Ident;

use super::{Assumption, Inference};
use crate::front::hir::Expr;
use crate::front::library::glam;
use crate::front::traits::Predicate;
use crate::front::types::{Con, Type};
use crate::front::units::{Name, Outcome};
use crate::link::Kind;
use crate::scalar::Prim;

impl Inference<'_> {
    /// The constant has the type in sight that has this method, or without `arguments` this field. Of several, it has
    /// that of an argument, or else one of `f32`s.
    pub(super) fn guess_owner(&mut self, constant: &Type, name: &Ident, arguments: Option<&[Expr]>) -> Outcome<bool> {
        let (text, span, mut fitting) = (name.to_string(), name.span(), Vec::new());
        for item in Vec::from_iter(self.reach().iter().filter_map(|&id| self.units.item(&Name::Item(id)))) {
            let ty = match item.kind {
                Kind::Adt => Con::Adt(item.id).of(Vec::from_iter(
                    self.units.unit(&Name::Item(item.id))?.declaration.generics.iter().map(|_| self.table.fresh()),
                )),
                Kind::Glam => glam::named(&item.name.to_string()).unwrap_or(Type::UNIT),
                _ => continue,
            };
            let fits = match ty.con {
                _ if arguments.is_none() => self.units.fields(&ty)?.iter().any(|field| field.0 == text),
                Con::Glam(_) if glam::has_method(&ty, &text) => true,
                _ => self.find_method(&ty, 0, name)?.is_some(),
            };
            fitting.extend((fits && !fitting.contains(&ty)).then_some(ty));
        }
        let given = Vec::from_iter(
            arguments
                .into_iter()
                .flatten()
                .map(|argument| self.table.snapshot(&self.table.peel(&self.typed.exprs[argument.id]).0)),
        );
        let preferences: [&dyn Fn(&Type) -> bool; 2] =
            [&|ty| given.contains(ty), &|ty| ty.args.first() == Some(&Prim::F32.into())];
        for is_preferred in preferences {
            if fitting.iter().any(is_preferred) {
                fitting.retain(is_preferred);
            }
        }
        match &fitting[..] {
            [only] => self.unify_unless(false, &self.table.peel(constant).0, only, span),
            _ => Err(self.untyped_constant(constant, span)),
        }
    }

    /// Where several impls could take a constant, the one for a number.
    pub(super) fn guess_impl(&mut self, span: Span, predicate: &Predicate) -> Outcome<bool> {
        let Some(position) = predicate.args.iter().position(|ty| self.is_constant(ty)) else { return Ok(false) };
        let (constant, impls) =
            (self.table.peel(&predicate.args[position]).0, self.impls_for(Some(predicate.of), &predicate.args)?);
        match Vec::from_iter(impls.iter().filter(|each| each.0.args[position].prim().is_some()))[..] {
            [(only, _)] => {
                for (ty, assumption) in self.spec_constants.iter().zip(&mut self.assumptions) {
                    *assumption = if self.table.head(ty) == constant { Assumption::Word } else { *assumption };
                }
                self.unify_unless(false, &constant, &only.args[position], span)
            }
            _ if impls.is_empty() => Ok(false),
            _ => Err(self.untyped_constant(&constant, span)),
        }
    }
}
