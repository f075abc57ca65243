//! Resolves patterns, and brings their bindings into scope.

use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Pat, Token};

use super::{Claim, Resolver, member_name};
use crate::diagnostics::{Result, fail};
use crate::front::hir::{Local, Pattern, PatternKind, Sequence, Variant};

/// What holds for a whole pattern.
#[derive(Clone, Copy)]
struct Whole {
    /// A name may then be a constant.
    refutable: bool,
    /// Alternatives share the locals from here on.
    first_local: Local,
}

impl Resolver {
    pub(super) fn pattern(&mut self, pattern: &Pat, refutable: bool) -> Result<Pattern> {
        self.part(pattern, Whole { refutable, first_local: self.locals.len() })
    }

    fn part(&mut self, pattern: &Pat, whole: Whole) -> Result<Pattern> {
        let kind = match pattern {
            Pat::Paren(inner) => return self.part(&inner.pat, whole),
            Pat::Wild(_) | Pat::Rest(_) => PatternKind::Wild,
            Pat::Ident(binding) => self.name_pattern(binding, whole)?,
            Pat::Lit(literal) => PatternKind::Value(Box::new(self.expr(&syn::Expr::Lit(literal.clone()))?)),
            Pat::Path(name) if self.variant(&name.path) == Some(Variant::None) => {
                PatternKind::Variant(Variant::None, None)
            }
            Pat::Path(name) => PatternKind::Value(Box::new(self.path(name, false)?)),
            Pat::Range(range) => {
                let mut bound = |bound: &Option<Box<syn::Expr>>| {
                    bound.as_deref().map(|bound| self.expr(bound).map(Box::new)).transpose()
                };
                let inclusive = matches!(range.limits, syn::RangeLimits::Closed(_));
                PatternKind::Range { low: bound(&range.start)?, high: bound(&range.end)?, inclusive }
            }
            Pat::Reference(inner) => PatternKind::Deref(Box::new(self.part(&inner.pat, whole)?)),
            Pat::Type(typed) => {
                let ty = self.ty(&typed.ty)?;
                PatternKind::Typed(Box::new(self.part(&typed.pat, whole)?), ty)
            }
            Pat::Or(cases) => {
                PatternKind::Or(cases.cases.iter().map(|case| self.part(case, whole)).collect::<Result<_>>()?)
            }
            Pat::Tuple(tuple) => PatternKind::Tuple(None, self.sequence(&tuple.elems, whole)?),
            Pat::Slice(slice) => PatternKind::Slice(self.sequence(&slice.elems, whole)?),
            Pat::TupleStruct(tuple) => match (self.variant(&tuple.path), tuple.elems.first()) {
                (Some(variant), Some(inner)) => PatternKind::Variant(variant, Some(Box::new(self.part(inner, whole)?))),
                _ => PatternKind::Tuple(Some(self.constructor(&tuple.path)?), self.sequence(&tuple.elems, whole)?),
            },
            Pat::Struct(structure) => {
                let ty = self.constructor(&structure.path)?;
                let fields = structure.fields.iter();
                let fields = fields.map(|field| Ok((member_name(&field.member), self.part(&field.pat, whole)?)));
                PatternKind::Struct(ty, fields.collect::<Result<_>>()?)
            }
            _ => return fail(pattern.span(), "a kernel cannot hold this kind of pattern"),
        };
        Ok(Pattern { span: pattern.span(), kind })
    }

    fn name_pattern(&mut self, binding: &syn::PatIdent, whole: Whole) -> Result<PatternKind> {
        let name = &binding.ident;
        if whole.refutable && binding.by_ref.is_none() && binding.mutability.is_none() && binding.subpat.is_none() {
            if self.variant(&name.clone().into()) == Some(Variant::None) {
                return Ok(PatternKind::Variant(Variant::None, None));
            }
            let is_capital = name.to_string().starts_with(char::is_uppercase) && self.find_local(name).is_none();
            if is_capital || self.find_const(name).is_some() {
                return Ok(PatternKind::Value(Box::new(self.path(&syn::parse_quote!(#name), false)?)));
            }
            self.claim(|_| Claim::Binding(name.clone()), &name.clone().into());
        }
        let by_ref = binding.by_ref.is_some();
        let local = match self.find_local(name) {
            Some(local) if local >= whole.first_local => local,
            _ => self.new_local(name, binding.mutability.is_some() && !by_ref),
        };
        let inner = binding.subpat.as_ref().map(|(_, inner)| self.part(inner, whole).map(Box::new)).transpose()?;
        Ok(PatternKind::Bind { local, by_ref, is_ref_mut: by_ref && binding.mutability.is_some(), inner })
    }

    fn sequence(&mut self, patterns: &Punctuated<Pat, Token![,]>, whole: Whole) -> Result<Sequence> {
        let mut sequence = Sequence { before: Vec::new(), rest: None, after: Vec::new() };
        for pattern in patterns {
            let is_rest = match pattern {
                Pat::Ident(binding) => binding.subpat.as_ref().is_some_and(|inner| matches!(*inner.1, Pat::Rest(_))),
                other => matches!(other, Pat::Rest(_)),
            };
            let pattern = self.part(pattern, whole)?;
            match (is_rest, &sequence.rest) {
                (true, _) => sequence.rest = Some(Box::new(pattern)),
                (false, None) => sequence.before.push(pattern),
                (false, Some(_)) => sequence.after.push(pattern),
            }
        }
        Ok(sequence)
    }
}
