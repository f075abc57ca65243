//! Blocks, `let`, and the statements that change a tensor. A change binds the name to a new node, so
//! values that were bound earlier keep their meaning.

use proc_macro2::Span;
use syn::{Block, Expr, ExprCall, ExprMethodCall, Pat, Stmt, Type};

use super::expr::short_span;
use super::value::{Tensor, Val};
use super::{Access, Binding, Checker, Place, Result, fail, fail_at, unwrapped};
use crate::graph::syntax::{Declared, unwrapped_type};
use crate::graph::tensor::{Scattering, gathered_dims, plain, union, wide, without};
use crate::ir::Binary;

const NOTHING: Val = Val::Tuple(Vec::new());

impl Checker<'_> {
    /// The value of a block, and where it comes from.
    pub(super) fn block(&mut self, block: &Block) -> Result<(Val, Span)> {
        let outer = self.frame.bound.len();
        let mut result = (NOTHING, block.brace_token.span.close());
        for (position, stmt) in block.stmts.iter().enumerate() {
            match stmt {
                Stmt::Local(local) => self.local(local)?,
                Stmt::Expr(expr, None) if position + 1 == block.stmts.len() => {
                    result = (self.expr(expr)?, short_span(expr));
                }
                Stmt::Expr(expr, _) => {
                    if !matches!((self.expr(expr)?, unwrapped(expr)), (Val::Tuple(_), _) | (_, Expr::Call(_))) {
                        return fail(
                            short_span(expr),
                            "this value is never used; remove the `;`, or bind it with `let`",
                        );
                    }
                }
                Stmt::Item(syn::Item::Const(item)) => {
                    let value = self.expr(&item.expr)?;
                    let value = self.annotated(value, &item.ty, item.ident.span())?;
                    self.bind(&item.ident, value, Access::Fixed, None);
                }
                other => return fail_at(other, "a graph holds only `let`, assignments and calls"),
            }
        }
        for name in self.frame.bound.split_off(outer) {
            self.frame.bindings.entry(name).or_default().pop();
        }
        Ok(result)
    }

    fn local(&mut self, local: &syn::Local) -> Result<()> {
        let Some(init) = local.init.as_ref().filter(|init| init.diverge.is_none()) else {
            return fail(local.let_token.span, "a `let` in a graph needs a value, and cannot have an `else`");
        };
        let (pattern, ty) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, Some(&*typed.ty)),
            pattern => (pattern, None),
        };
        let span = short_span(&init.expr);
        let value = match (built_in_call(&init.expr), ty) {
            (Some(("dim", call)), _) => return self.dimension(&local.pat, call),
            (Some(("zeros", call)), Some(ty)) if call.args.is_empty() => self.zeros(ty)?,
            (_, Some(ty)) => {
                let value = self.expr(&init.expr)?;
                self.annotated(value, ty, span)?
            }
            (_, None) => self.expr(&init.expr)?,
        };
        self.destructure(pattern, value)
    }

    fn dimension(&mut self, pattern: &Pat, call: &ExprCall) -> Result<()> {
        let (Pat::Ident(name), Some(size), 1) = (pattern, call.args.first(), call.args.len()) else {
            return fail_at(call, "a new dimension is written as in `let Out = dim(N.len() / 2);`");
        };
        let span = name.ident.span();
        let size = self.size(size, short_span(size))?;
        self.define_dim(&name.ident.to_string(), size, "`dim`", span)
    }

    fn zeros(&mut self, ty: &Type) -> Result<Val> {
        let declared = Declared::parse(ty)?;
        self.declare_fixed_dims(&declared)?;
        let prim = plain(self.element(&declared)?);
        let axes = self.declared_axes(declared.axes.as_deref().unwrap_or_default())?;
        Ok(Val::Tensor(Tensor { node: self.graph.zero(wide(prim)), prim, axes }))
    }

    fn annotated(&mut self, value: Val, ty: &Type, span: Span) -> Result<Val> {
        match (unwrapped_type(ty), value) {
            (Type::Infer(_), value) => Ok(value),
            (ty, Val::Struct(item, fields)) if Declared::parse(ty)?.element == *self.struct_name(item) => {
                Ok(Val::Struct(item, fields))
            }
            (Type::Tuple(types), Val::Tuple(values)) if types.elems.len() == values.len() => {
                let pairs = values.into_iter().zip(&types.elems);
                Ok(Val::Tuple(pairs.map(|(value, ty)| self.annotated(value, ty, span)).collect::<Result<_>>()?))
            }
            (Type::Tuple(types), _) => fail(span, format!("expected a tuple of {} values", types.elems.len())),
            (ty, value) => self.conform(value, &Declared::parse(ty)?, "the declared type", span).map(Val::Tensor),
        }
    }

    fn destructure(&mut self, pattern: &Pat, value: Val) -> Result<()> {
        match (pattern, value) {
            (Pat::Wild(_), _) => Ok(()),
            (Pat::Paren(paren), value) => self.destructure(&paren.pat, value),
            (Pat::Ident(name), value) if name.by_ref.is_none() && name.subpat.is_none() => {
                let access = if name.mutability.is_some() { Access::Local } else { Access::Fixed };
                self.bind(&name.ident, value, access, None);
                Ok(())
            }
            (Pat::Tuple(tuple), Val::Tuple(values)) if tuple.elems.len() == values.len() => {
                tuple.elems.iter().zip(values).try_for_each(|(pattern, value)| self.destructure(pattern, value))
            }
            (Pat::Tuple(tuple), value) => {
                let count = if let Val::Tuple(values) = value { values.len() } else { 1 };
                fail_at(tuple, format!("this pattern takes {} values, but gets {count}", tuple.elems.len()))
            }
            (other, _) => fail_at(other, "a pattern in a graph is a name, `_`, or a tuple of these"),
        }
    }

    /// The variable that `expr` names, which a statement is about to change.
    pub(super) fn place<'e>(&self, expr: &'e Expr) -> Result<(Place<'e>, Binding)> {
        let Some((binding, place)) = Place::of(expr).and_then(|place| Some((self.frame.binding(place.name)?, place)))
        else {
            return fail_at(expr, "only a `&mut` parameter or a `let mut` variable can be changed");
        };
        let (name, Some(value)) = (place.name, binding.value.field(&place.fields)) else {
            return fail_at(expr, "there is no such field");
        };
        if binding.access == Access::Fixed {
            let advice = format!("declare it as in `{name}: &mut f32[N]`, or with `let mut`");
            return fail(name.span(), format!("`{name}` cannot be changed; {advice}"));
        }
        if self.graph.depth > self.frame.depth {
            let advice = format!("put the `if` in the value, as in `*{name} = if … {{ … }} else {{ {name} }};`");
            return fail(name.span(), format!("a branch cannot change `{name}`; {advice}"));
        }
        let first = binding.value.leaves().iter().position(|leaf| leaf.0.starts_with(&place.fields)).unwrap_or(0);
        Ok((
            place,
            Binding { value, access: binding.access, home: binding.home.map(|home| home + first), history: Vec::new() },
        ))
    }

    /// Binds a changeable place to its next value.
    pub(super) fn update(&mut self, place: &Place, value: Val) {
        let value = self.named(place, &value);
        if let Some(binding) = self.frame.bindings.get_mut(&place.name.to_string()).and_then(|all| all.last_mut()) {
            binding.history.push(binding.value.clone());
            binding.value.field_mut(&place.fields).into_iter().for_each(|old| *old = value.clone());
        }
    }

    pub(super) fn assign(&mut self, target: &Expr, value: Val, span: Span) -> Result<Val> {
        let (place, binding) = self.place(target)?;
        if binding.access == Access::Reference && matches!(unwrapped(target), Expr::Path(_)) {
            return fail(place.name.span(), format!("`{place}` is a `&mut` tensor; write `*{place}` to change it"));
        }
        let value = self.replacing(binding.value, value, binding.access, &format!("`{place}`"), span)?;
        self.update(&place, value);
        Ok(NOTHING)
    }

    /// The new value with the type and the axes of the old.
    fn replacing(&mut self, old: Val, new: Val, access: Access, what: &str, span: Span) -> Result<Val> {
        match (old, new) {
            (Val::Tensor(old), new) => {
                let new = self.coerce(new, old.prim, what, span)?;
                let mut new = self.fit(new, old.axes, what, span)?;
                if access == Access::Reference {
                    self.graph.span = span;
                    new.node = self.graph.cast(new.node, new.prim);
                }
                Ok(Val::Tensor(new))
            }
            (Val::Struct(item, old), Val::Struct(other, new)) if other == item => {
                let fields = old
                    .into_iter()
                    .zip(new)
                    .map(|(old, new)| Ok((old.0, self.replacing(old.1, new.1, access, what, span)?)));
                Ok(Val::Struct(item, fields.collect::<Result<_>>()?))
            }
            (Val::Struct(item, _), _) => fail(span, format!("{what} needs a `{}`", self.struct_name(item))),
            (_, new) => Ok(new),
        }
    }

    pub(super) fn scatter(&mut self, call: &ExprMethodCall) -> Result<Val> {
        self.arity(call, 3)?;
        let (span, ids, values) = (call.method.span(), self.expr(&call.args[1])?, self.expr(&call.args[2])?);
        let (name, binding) = self.place(&call.receiver)?;
        let target = self.tensor(binding.value, span)?;
        let dim = self.own_dim(&target, &call.args[0])?;
        let ids = self.ids(ids, short_span(&call.args[1]))?;
        let values_span = short_span(&call.args[2]);
        let values = self.coerce(values, target.prim, &format!("`{name}`"), values_span)?;
        let axes = gathered_dims(&target.axes, dim, &ids.axes);
        let values = self.fit(values, axes, "what these ids pick", values_span)?;
        self.graph.span = span;
        // Halves are added up in `f32`, and rounded once.
        let is_widened = call.method == "scatter_add" && self.is_float(target.prim) && wide(target.prim) != target.prim;
        let base = match is_widened {
            true => self.graph.keep(target.node, wide(target.prim), &target.axes, None),
            false => self.in_memory(&target, binding.home, span)?,
        };
        let how = if call.method == "scatter" { Scattering::Replace } else { Scattering::Add };
        if how == Scattering::Add && target.prim == crate::scalar::Prim::Bool {
            return self.misfit("`scatter_add`", target.prim, span);
        }
        // A scatter runs over the dimensions of its nodes, which may lack some that the ids were repeated along.
        let own = union(&self.graph[ids.node].dims, &self.graph[values.node].dims);
        let ids = without(&ids.axes, &own).into_iter().fold(ids.node, |ids, dim| {
            let (position, zero) = (self.graph.position(dim), self.graph.u32(0));
            let nothing = self.graph.binary(Binary::And, position, zero);
            self.graph.add(ids, nothing)
        });
        let node = self.graph.scatter(base, dim, ids, values.node, how);
        let node =
            if is_widened && binding.access == Access::Reference { self.graph.cast(node, target.prim) } else { node };
        self.update(&name, Val::Tensor(Tensor { node, ..target }));
        Ok(NOTHING)
    }
}

/// The name and call in `dim(…)` or `zeros()`.
fn built_in_call(expr: &Expr) -> Option<(&'static str, &ExprCall)> {
    let Expr::Call(call) = unwrapped(expr) else { return None };
    let Expr::Path(callee) = unwrapped(&call.func) else { return None };
    ["dim", "zeros"].into_iter().find(|name| callee.path.is_ident(name)).map(|name| (name, call))
}
