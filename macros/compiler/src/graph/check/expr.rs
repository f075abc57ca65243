//! Walks expressions.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprCast, ExprIf, ExprMethodCall, UnOp};

use super::names::dim_name;
use super::value::{Tensor, Val};
use super::{Checker, Result, fail, fail_at};
use crate::scalar::Prim;

/// The most expressions in a graph, counting those of its callees at each call.
const MAX_STEPS: usize = 200_000;
const MAX_NESTING: usize = 128;
const NO_LOOPS: &str = "a graph has no loops; make the loop's body a `#[differentiable]` graph, and loop on the host:
    for layer in &layers { let (y, saved) = step::forward(&x, layer)?; tape.push((x, saved)); x = y; }
    for (layer, (x, saved)) in layers.iter().zip(tape).rev() { (grad, grad_layer) = step::backward(&grad, &x, layer, saved)?; }
a loop over the numbers of one element goes in a `#[kernel]` function";

/// An operation on the value to its left.
enum Link<'e> {
    Binary(&'e ExprBinary),
    Method(&'e ExprMethodCall),
    Cast(&'e ExprCast),
    /// `(left * right).sum(…)`.
    Product(&'e ExprBinary, &'e ExprMethodCall),
}

impl Checker<'_> {
    pub(super) fn expr(&mut self, mut expr: &Expr) -> Result<Val> {
        // A long chain of operators or methods is deep on its left side, so that side is a loop.
        let mut chain = Vec::new();
        while let Some((link, left)) = self.link(unwrapped(expr)) {
            chain.push(link);
            expr = left;
        }
        self.steps += chain.len() + 1;
        let expr = unwrapped(expr);
        if self.steps > MAX_STEPS {
            return fail_at(expr, format!("with its calls inlined, a graph can have {MAX_STEPS} operations; split it"));
        }
        self.nested(short_span(expr), |checker| {
            let mut value = checker.operand(expr)?;
            for link in chain.into_iter().rev() {
                value = match link {
                    Link::Binary(binary) => checker.binary(value, binary),
                    Link::Method(call) => checker.method(value, call),
                    Link::Cast(cast) => checker.cast(value, cast),
                    Link::Product(product, sum) => checker.product(value, product, sum),
                }?;
            }
            Ok(value)
        })
    }

    pub(super) fn nested<T>(&mut self, span: Span, check: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return fail(span, format!("this is nested more than {MAX_NESTING} deep; name a part with a typed `let`"));
        }
        self.nesting += 1;
        let result = check(self);
        self.nesting -= 1;
        result
    }

    fn link<'e>(&self, expr: &'e Expr) -> Option<(Link<'e>, &'e Expr)> {
        Some(match expr {
            Expr::Binary(binary) => (Link::Binary(binary), &binary.left),
            Expr::Cast(cast) => (Link::Cast(cast), &cast.expr),
            Expr::MethodCall(call) if self.is_dim_method(call) || is_scatter(call) => return None,
            Expr::MethodCall(call) => match unwrapped(&call.receiver) {
                Expr::Binary(product) if call.method == "sum" && matches!(product.op, BinOp::Mul(_)) => {
                    (Link::Product(product, call), &product.left)
                }
                _ => (Link::Method(call), &call.receiver),
            },
            _ => return None,
        })
    }

    fn is_dim_method(&self, call: &ExprMethodCall) -> bool {
        let is_value = |name: &String| self.frame.bindings.get(name).is_some_and(|bindings| !bindings.is_empty());
        (call.method == "len" || call.method == "index")
            && dim_name(&call.receiver).is_some_and(|name| !is_value(&name))
    }

    fn operand(&mut self, expr: &Expr) -> Result<Val> {
        match expr {
            Expr::Lit(literal) => self.literal(&literal.lit, false),
            Expr::Path(path) => self.path(path),
            Expr::Unary(unary) => match (&unary.op, unwrapped(&unary.expr)) {
                (UnOp::Neg(_), Expr::Lit(literal)) => self.literal(&literal.lit, true),
                (UnOp::Deref(_), inner) => self.expr(inner),
                (op, inner) => {
                    let value = self.expr(inner)?;
                    self.unary(op, value)
                }
            },
            Expr::Reference(reference) => self.expr(&reference.expr),
            Expr::MethodCall(call) if is_scatter(call) => self.scatter(call),
            Expr::MethodCall(call) => self.dim_method(call).map(Val::Tensor),
            Expr::Call(call) => self.call(call),
            Expr::If(choice) => self.choice(choice),
            Expr::Block(block) if block.label.is_none() => Ok(self.block(&block.block)?.0),
            Expr::Unsafe(block) => {
                let outer = std::mem::replace(&mut self.frame.is_unsafe, true);
                let value = self.block(&block.block);
                self.frame.is_unsafe = outer;
                Ok(value?.0)
            }
            Expr::Tuple(tuple) => Ok(Val::Tuple(tuple.elems.iter().map(|e| self.expr(e)).collect::<Result<_>>()?)),
            Expr::Field(field) => match (self.expr(&field.base)?, &field.member) {
                (Val::Tuple(mut values), syn::Member::Unnamed(index)) if (index.index as usize) < values.len() => {
                    Ok(values.swap_remove(index.index as usize))
                }
                (value, member) => {
                    let found = if let syn::Member::Named(name) = member { value.field(&[name]) } else { None };
                    found.map_or_else(|| fail_at(member, "this value has no such field"), Ok)
                }
            },
            Expr::Struct(literal) => self.struct_literal(literal),
            Expr::Assign(assign) => {
                let value = self.expr(&assign.right)?;
                self.assign(&assign.left, value, assign.eq_token.span)
            }
            Expr::Index(_) => fail_at(expr, "a graph works on whole tensors; pick elements with `x.gather(Dim, ids)`"),
            Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_) => fail(short_span(expr), NO_LOOPS),
            Expr::Match(_) | Expr::Closure(_) => {
                fail(short_span(expr), "a graph has no closures or `match`; put this in a `#[kernel]` function and call that")
            }
            Expr::Return(_) => fail(short_span(expr), "a graph gives its last expression; remove this `return`"),
            _ => fail_at(expr, "a graph cannot hold this kind of expression"),
        }
    }

    fn dim_method(&mut self, call: &ExprMethodCall) -> Result<Tensor> {
        self.arity(call, 0)?;
        let dims = self.named_dims(&call.receiver, &[])?;
        self.graph.span = call.method.span();
        let node = if call.method == "len" {
            self.graph.count(&dims, Prim::U32)
        } else {
            let mut flat = self.graph.u32(0);
            for (position, &dim) in dims.iter().enumerate() {
                let (len, index) = (self.graph.len(dim), self.graph.position(dim));
                let before = if position == 0 { flat } else { self.graph.mul(flat, len) };
                flat = self.graph.add(before, index);
            }
            flat
        };
        Ok(self.scalar(node, Prim::U32))
    }

    /// Checks an expression that only some elements compute.
    pub(super) fn in_branch<T>(&mut self, check: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.graph.depth += 1;
        let result = check(self);
        self.graph.depth -= 1;
        result
    }

    fn choice(&mut self, choice: &ExprIf) -> Result<Val> {
        let span = choice.if_token.span;
        let condition = self.expr(&choice.cond)?;
        let condition = self.coerce(condition, Prim::Bool, "a condition", short_span(&choice.cond))?;
        let then = self.in_branch(|checker| checker.block(&choice.then_branch))?.0;
        let Some((_, otherwise)) = &choice.else_branch else {
            return fail(span, "an `if` in a graph picks a value for each element, so it needs an `else`");
        };
        let otherwise = self.in_branch(|checker| checker.expr(otherwise))?;
        self.select(condition, then, otherwise, span)
    }

    fn select(&mut self, condition: Tensor, then: Val, otherwise: Val, span: Span) -> Result<Val> {
        match (then, otherwise) {
            (Val::Tuple(then), Val::Tuple(otherwise)) if then.len() == otherwise.len() => {
                let pairs = then.into_iter().zip(otherwise);
                Ok(Val::Tuple(pairs.map(|(a, b)| self.select(condition.clone(), a, b, span)).collect::<Result<_>>()?))
            }
            (then, otherwise) => {
                self.combine(vec![then, otherwise], "this `if`".to_owned(), span, move |checker, both| {
                    let axes = checker.line_up(&[condition.clone(), both[0].clone(), both[1].clone()], span)?;
                    // A condition made of positions has no layout of its own to offer.
                    let laid_out = both.iter().find(|branch| branch.axes.len() == axes.len());
                    let axes =
                        laid_out.filter(|_| !checker.graph[condition.node].data).map_or(axes, |b| b.axes.clone());
                    let node = checker.graph.select(condition.node, both[0].node, both[1].node);
                    Ok(Tensor { node, prim: both[0].prim, axes })
                })
            }
        }
    }
}

fn is_scatter(call: &ExprMethodCall) -> bool {
    call.method == "scatter" || call.method == "scatter_add"
}

/// The expression inside any parentheses.
pub(crate) fn unwrapped(mut expr: &Expr) -> &Expr {
    loop {
        expr = match expr {
            Expr::Paren(paren) => &paren.expr,
            Expr::Group(group) => &group.expr,
            other => return other,
        };
    }
}

/// The token that stands for an expression. Finding its whole span would mean printing all of it.
pub(super) fn short_span(expr: &Expr) -> Span {
    match unwrapped(expr) {
        Expr::Binary(binary) => binary.op.span(),
        Expr::MethodCall(call) => call.method.span(),
        Expr::Cast(cast) => cast.as_token.span,
        Expr::Call(call) => short_span(&call.func),
        Expr::Path(path) => path.path.segments.last().map_or_else(Span::call_site, |last| last.ident.span()),
        Expr::If(choice) => choice.if_token.span,
        Expr::Unary(unary) => unary.op.span(),
        Expr::Tuple(tuple) => tuple.paren_token.span.join(),
        Expr::Block(block) => block.block.brace_token.span.join(),
        Expr::Unsafe(block) => block.unsafe_token.span,
        other => other.span(),
    }
}
