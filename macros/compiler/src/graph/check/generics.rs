//! Works out the generic arguments of a call, from a turbofish and from the values passed.

use proc_macro2::Span;
use syn::{Expr, GenericParam, Generics, Lit, Path, PathArguments, Type, UnOp};

use super::value::Val;
use super::{Checker, Result, fail, fail_at, unwrapped};
use crate::front::GenericArgument;
use crate::graph::syntax::{Declared, unwrapped_type};
use crate::graph::tensor::plain;
use crate::scalar::Prim;

impl Checker<'_> {
    /// `uses` gives, for each value, the position of the type parameter that is its type.
    pub(super) fn generic_arguments(
        &mut self,
        generics: &Generics,
        path: &Path,
        uses: &[(Option<usize>, &Val)],
        span: Span,
    ) -> Result<Vec<GenericArgument>> {
        let params: Vec<_> = generics.params.iter().filter(|p| !matches!(p, GenericParam::Lifetime(_))).collect();
        let written: Vec<_> = match path.segments.last().map(|last| &last.arguments) {
            Some(PathArguments::AngleBracketed(list)) if list.args.len() == params.len() => list.args.iter().collect(),
            Some(PathArguments::None) | None => Vec::new(),
            Some(list) => return fail_at(list, format!("expected {} generic arguments", params.len())),
        };
        let mut arguments = Vec::new();
        for (position, param) in params.into_iter().enumerate() {
            let written = written.get(position).copied().filter(|argument| !is_inferred(argument));
            arguments.push(match (param, written) {
                (GenericParam::Type(param), _) => {
                    let prim = match written {
                        Some(syn::GenericArgument::Type(ty)) => plain(self.prim(&Declared::parse(ty)?.element)?),
                        Some(other) => return fail_at(other, "expected a type"),
                        None => self.inferred(&param.ident, position, uses, span)?,
                    };
                    let is_bound =
                        |name| crate::link::bounds(generics, &param.ident).iter().any(|bound| bound.ident == name);
                    if is_bound("Float") && !self.is_float(prim) {
                        return self.misfit(&format!("the bound on `{}`", param.ident), prim, span);
                    }
                    GenericArgument::Type(prim)
                }
                (GenericParam::Const(param), Some(written)) => self.const_argument(written, &param.ty)?,
                _ => return fail(span, "this has a const parameter; give it a value, as in `name::<4>(…)`"),
            });
        }
        Ok(arguments)
    }

    fn inferred(
        &mut self,
        name: &syn::Ident,
        position: usize,
        uses: &[(Option<usize>, &Val)],
        span: Span,
    ) -> Result<Prim> {
        let values: Vec<Val> = uses.iter().filter(|used| used.0 == Some(position)).map(|used| used.1.clone()).collect();
        if values.is_empty() {
            return fail(span, format!("no argument fixes the type `{name}`; give it, as in `name::<f32>(…)`"));
        }
        Ok(self.unify(&values, &format!("`{name}`"), span)?[0].prim)
    }

    fn const_argument(&mut self, written: &syn::GenericArgument, ty: &Type) -> Result<GenericArgument> {
        let mut expr = match written {
            syn::GenericArgument::Const(expr) => unwrapped(expr),
            syn::GenericArgument::Type(ty) => match unwrapped_type(ty) {
                Type::Path(ty) => return self.constant_argument(&ty.path),
                _ => return fail_at(written, "expected a literal or a constant"),
            },
            _ => return fail_at(written, "expected a literal or a constant"),
        };
        if let Expr::Block(block) = expr
            && let [syn::Stmt::Expr(inner, None)] = &block.block.stmts[..]
        {
            expr = unwrapped(inner);
        }
        let (literal, negative): (&Lit, bool) = match expr {
            Expr::Path(path) => return self.constant_argument(&path.path),
            Expr::Lit(literal) => (&literal.lit, false),
            Expr::Unary(unary) => match (&unary.op, &*unary.expr) {
                (UnOp::Neg(_), Expr::Lit(literal)) => (&literal.lit, true),
                _ => return fail_at(expr, "expected a literal or a constant"),
            },
            _ => return fail_at(expr, "expected a literal or a constant; name this value with `const`"),
        };
        let (value, prim) = (self.literal(literal, negative)?, plain(self.prim(&Declared::parse(ty)?.element)?));
        let value = self.coerce(value, prim, "this parameter", literal.span())?;
        Ok(GenericArgument::Literal(self.graph.literal(value.node).unwrap_or(0)))
    }
}

fn is_inferred(argument: &syn::GenericArgument) -> bool {
    matches!(argument, syn::GenericArgument::Type(Type::Infer(_)))
}
