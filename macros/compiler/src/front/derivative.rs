//! `#[kernel(derivative = …)]`, which names a function that gives the partial derivatives.

use proc_macro2::{TokenStream, TokenTree};

use super::hir::GenericKind;
use super::types::{Con, Type};
use super::units::{Name, Outcome, Unit, Units};
use crate::diagnostics::Failure;

/// The path in a function's attribute.
pub(super) fn declared(item: &syn::Item) -> Option<syn::Path> {
    let syn::Item::Fn(function) = item else { return None };
    let options = function.attrs.iter().find(|attribute| attribute.path().is_ident("kernel"))?.meta.require_list().ok()?;
    let rest = options.tokens.clone().into_iter().skip_while(|token| !matches!(token, TokenTree::Ident(word) if word == "derivative"));
    let path = rest.skip(2).take_while(|token| !matches!(token, TokenTree::Punct(comma) if comma.as_char() == ','));
    syn::parse2(TokenStream::from_iter(path)).ok()
}

impl Units<'_> {
    /// A function's derivative if it declares one, and the positions of its float parameters.
    pub(super) fn derivative(&self, unit: &Unit) -> Outcome<Option<(Name, Vec<usize>)>> {
        let Some((span, wanted)) = unit.declaration.derivative else { return Ok(None) };
        let other = wanted.map_or_else(|| self.unit(&unit.name), |wanted| self.linked(unit, wanted))?;
        let signature = |unit: &Unit| -> Outcome<(Vec<Type>, Type)> {
            let Some(function) = unit.function() else { return Err(Failure::ours(span, "a derivative is a `#[kernel]` function")) };
            let params = function.params.iter().map(|param| self.declared(unit, &param.1)).collect::<Outcome<_>>()?;
            Ok((params, self.declared(unit, &function.output)?))
        };
        let is_float = |ty: &Type| match ty.con {
            Con::Generic(position) => matches!(unit.declaration.generics[position].kind, GenericKind::Type { float: true }),
            _ => ty.prim().is_some_and(|prim| prim.is_float()),
        };
        let (params, output) = signature(unit)?;
        let floats = Vec::from_iter((0..params.len()).filter(|&position| is_float(&params[position])));
        if !is_float(&output) || floats.is_empty() || params.iter().any(|ty| ty.prim().is_none() && !is_float(ty)) {
            return Err(Failure::ours(span, "a function with a `derivative` takes numbers, some of them floats, and returns one float"));
        } else if self.item(&other.name).is_some_and(|item| item.is_unsafe()) && wanted.is_some() {
            return Err(Failure::ours(span, "a derivative cannot be an `unsafe fn`"));
        }
        let slopes = if floats.len() == 1 { output } else { Con::Tuple.of(vec![output; floats.len()]) };
        let generics = |unit: &Unit| Vec::from_iter(unit.declaration.generics.iter().map(|generic| matches!(generic.kind, GenericKind::Const(_))));
        if signature(&other)? != (params.clone(), slopes.clone()) || generics(&other) != generics(unit) {
            let (name, params) = (&unit.declaration.name, Vec::from_iter(params.iter().map(|ty| self.describe(ty))).join(", "));
            let signature = format!("fn({params}) -> {}", self.describe(&slopes));
            return Err(Failure::ours(span, format!("the derivative of `{name}` must be a `{signature}`, with one slope for each float parameter")));
        }
        Ok(Some((other.name.clone(), floats)))
    }
}
