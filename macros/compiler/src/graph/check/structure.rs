//! Values that are structs of tensors, and the places that statements change, which may lie inside one.

use std::fmt;

use proc_macro2::Span;
use syn::{Expr, ExprStruct, Ident, Member, UnOp};

use super::value::Val;
use super::{Checker, Result, fail, fail_at, unraw, unwrapped};
use crate::graph::syntax::{Layout, Structure, linked_struct};
use crate::graph::tensor::is_element;
use crate::link::{ItemId, Program};
use crate::scalar::Prim;

/// A variable, and the fields that lead into it.
#[derive(Clone)]
pub(crate) struct Place<'e> {
    pub name: &'e Ident,
    pub fields: Vec<&'e Ident>,
}

impl<'e> Place<'e> {
    /// That of `x`, `*x`, `&mut x`, `x.weight` and the like.
    pub fn of(expr: &'e Expr) -> Option<Place<'e>> {
        match unwrapped(expr) {
            Expr::Path(path) => path.path.get_ident().map(|name| Place { name, fields: Vec::new() }),
            Expr::Reference(reference) => Place::of(&reference.expr),
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => Place::of(&unary.expr),
            Expr::Field(syn::ExprField { base, member: Member::Named(field), .. }) => Place::of(base).map(|outer| outer.within(&[field])),
            _ => None,
        }
    }

    pub fn within(&self, fields: &[&'e Ident]) -> Place<'e> {
        Place { name: self.name, fields: [&self.fields, fields].concat() }
    }

    pub fn overlaps(&self, other: &Place) -> bool {
        self.name == other.name && self.fields.iter().zip(&other.fields).all(|(a, b)| a == b)
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", unraw(self.name))?;
        self.fields.iter().try_for_each(|field| write!(formatter, ".{}", unraw(field)))
    }
}

impl Val {
    /// Each with the fields that lead to it. What is no struct is its own only leaf.
    pub(super) fn leaves(&self) -> Vec<(Vec<&Ident>, &Val)> {
        let Val::Struct(_, fields) = self else { return vec![(Vec::new(), self)] };
        let inner = fields.iter().flat_map(|(name, value)| value.leaves().into_iter().map(move |leaf| (name, leaf)));
        inner.map(|(name, (path, leaf))| ([&[name], &path[..]].concat(), leaf)).collect()
    }

    /// The same structs around other leaves.
    pub(super) fn with_leaves(&self, leaves: &mut impl Iterator<Item = Val>) -> Val {
        match self {
            Val::Struct(item, fields) => Val::Struct(*item, fields.iter().map(|(name, own)| (name.clone(), own.with_leaves(leaves))).collect()),
            own => leaves.next().unwrap_or_else(|| own.clone()),
        }
    }

    pub(super) fn laid_out(layout: &Layout, leaves: &mut impl Iterator<Item = Val>) -> Val {
        match layout {
            Layout::Struct(item, fields) => Val::Struct(*item, fields.iter().map(|(name, own)| (name.clone(), Val::laid_out(own, leaves))).collect()),
            Layout::Leaf(_) => leaves.next().unwrap_or(Val::Tuple(Vec::new())),
        }
    }

    pub(super) fn field_mut(&mut self, path: &[&Ident]) -> Option<&mut Val> {
        match (self, path) {
            (own, []) => Some(own),
            (Val::Struct(_, fields), [first, rest @ ..]) => fields.iter_mut().find(|field| field.0 == **first)?.1.field_mut(rest),
            _ => None,
        }
    }

    pub(super) fn field(&self, path: &[&Ident]) -> Option<Val> {
        self.clone().field_mut(path).cloned()
    }
}

pub(crate) fn check_struct(program: &Program) -> Result<()> {
    let (structure, _) = Structure::layout(program, program.root)?;
    for (_, declared) in structure.fields.iter().filter(|field| !field.1.is_struct) {
        let is_param = structure.item.generics.type_params().any(|param| param.ident == declared.element);
        if !is_param && !Prim::from_name(&declared.element.to_string()).is_some_and(is_element) {
            return fail(declared.span, format!("a tensor cannot hold `{}`", declared.element));
        }
    }
    Ok(())
}

impl Checker<'_> {
    /// The leaves of a value, which must be the struct that the layout is, if it is one.
    pub(super) fn take_apart(&self, value: Val, layout: &Layout, what: &str, span: Span) -> Result<Vec<Val>> {
        match (layout, value) {
            (Layout::Leaf(_), value) => Ok(vec![value]),
            (Layout::Struct(item, layouts), Val::Struct(own, fields)) if own == *item => {
                let parts = fields.into_iter().zip(layouts).map(|(field, layout)| self.take_apart(field.1, &layout.1, what, span));
                Ok(parts.collect::<Result<Vec<_>>>()?.concat())
            }
            (Layout::Struct(item, _), _) => fail(span, format!("{what} needs a `{}` here", self.struct_name(*item))),
        }
    }

    pub(super) fn struct_name(&self, item: ItemId) -> &Ident {
        &self.program.item(item).name
    }

    pub(super) fn struct_literal(&mut self, literal: &ExprStruct) -> Result<Val> {
        let item = linked_struct(self.program, self.frame.item, &self.frame.source.mentions, &literal.path)?;
        let declared = Structure::parse(self.program.item(item).source.clone())?.fields;
        let is = |given: &syn::FieldValue, name: &Ident| given.member == Member::Named(name.clone());
        for (position, given) in literal.fields.iter().enumerate() {
            if !declared.iter().any(|field| is(given, &field.0)) || literal.fields.iter().take(position).any(|earlier| earlier.member == given.member) {
                return fail_at(&given.member, format!("`{}` has no such field, or it is given twice", self.struct_name(item)));
            }
        }
        let (rest, mut fields) = (literal.rest.as_ref().map(|rest| self.expr(rest)).transpose()?, Vec::new());
        for (name, _) in declared {
            let given = literal.fields.iter().find(|given| is(given, &name)).map(|given| self.expr(&given.expr)).transpose()?;
            let Some(value) = given.or_else(|| rest.as_ref()?.field(&[&name])) else {
                return fail_at(&literal.path, format!("the field `{name}` is missing"));
            };
            fields.push((name, value));
        }
        Ok(Val::Struct(item, fields))
    }
}
