//! Resolves expressions and statements.

use std::rc::Rc;

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{BinOp, UnOp};

use super::{ExitKind, Resolver, member_name};
use crate::diagnostics::{Result, fail};
use crate::front::hir::*;
use crate::front::library;
use crate::front::types::{Con, RangeKind};
use crate::ir::{Binary, Compare};
use crate::scalar::Prim;

/// Each `else if` nests one level deeper, and shader compilers refuse deep nesting.
const MAX_NESTED_BRANCHES: usize = 24;

impl Resolver {
    /// Only dispatches, to keep the stack frame of deep expressions small.
    pub(super) fn expr(&mut self, expr: &syn::Expr) -> Result<Expr> {
        match expr {
            syn::Expr::Paren(inner) => self.expr(&inner.expr),
            syn::Expr::Group(inner) => self.expr(&inner.expr),
            syn::Expr::Path(path) => self.path(path, false),
            syn::Expr::Binary(binary) => self.binary(binary),
            syn::Expr::Unary(unary) => self.unary(unary),
            syn::Expr::MethodCall(call) => self.method(call),
            syn::Expr::If(branch) => self.scoped(|this| this.branch(branch)),
            _ => self.other(expr),
        }
    }

    fn other(&mut self, expr: &syn::Expr) -> Result<Expr> {
        let (span, kind) = match expr {
            syn::Expr::Lit(literal) => (literal.lit.span(), self::literal(&literal.lit)?),
            syn::Expr::Macro(call) => return self.macro_call(&call.mac),
            syn::Expr::Unsafe(inner) => {
                let outer = std::mem::replace(&mut self.is_unsafe, true);
                let block = self.block(&inner.block);
                self.is_unsafe = outer;
                return block;
            }
            syn::Expr::Block(inner) if inner.label.is_none() => return self.block(&inner.block),
            syn::Expr::Call(call) => {
                let callee = self.callee(&call.func)?;
                let is_library = matches!(&callee.kind, ExprKind::Library(_, name, _) if library::takes_function(name));
                (callee.span, ExprKind::Call(Box::new(callee), self.call_arguments(&call.args, is_library)?))
            }
            syn::Expr::Cast(cast) => {
                let ty = self.ty(&cast.ty)?;
                if let (Some(name), Some(prim)) = (self.outer_constant(&cast.expr), ty.prim()) {
                    return self.hoisted(&name, &cast.expr, Some(prim));
                }
                (cast.as_token.span, ExprKind::Cast(self.boxed(&cast.expr)?, ty))
            }
            syn::Expr::Field(field) => match self.outer_constant(expr) {
                Some(name) => return self.hoisted(&name, expr, None),
                None if self.column_of(field).is_some() => return self.column(field),
                None => (field.member.span(), ExprKind::Field(self.boxed(&field.base)?, member_name(&field.member))),
            },
            syn::Expr::Index(index) => {
                (index.bracket_token.span.join(), ExprKind::Index(self.boxed(&index.expr)?, self.boxed(&index.index)?))
            }
            syn::Expr::Assign(assign) => {
                (assign.eq_token.span, ExprKind::Assign(self.boxed(&assign.left)?, self.boxed(&assign.right)?))
            }
            syn::Expr::Infer(blank) => (blank.underscore_token.span, ExprKind::Discard),
            syn::Expr::Reference(borrow) => {
                let place = self.boxed(&borrow.expr)?;
                (borrow.and_token.span, ExprKind::Borrow { mutable: borrow.mutability.is_some(), place })
            }
            syn::Expr::Const(block) => {
                let span = block.const_token.span;
                (span, ExprKind::SpecConstant(self.spec_constant("CONSTANT", &block.block, span, Con::Infer.into())?))
            }
            syn::Expr::Closure(closure) => (closure.inputs_begin.span, self.scoped(|this| this.closure(closure))?),
            _ => self.aggregate(expr)?,
        };
        Ok(self.node(span, kind))
    }

    fn aggregate(&mut self, expr: &syn::Expr) -> Result<(Span, ExprKind)> {
        Ok(match expr {
            syn::Expr::Tuple(tuple) => (tuple.paren_token.span.join(), ExprKind::Tuple(self.list(&tuple.elems)?)),
            syn::Expr::Array(array) => (array.bracket_token.span.join(), ExprKind::Array(self.list(&array.elems)?)),
            syn::Expr::Repeat(repeat) => {
                let kind = ExprKind::Repeat(self.boxed(&repeat.expr)?, self.length(&repeat.len)?);
                (repeat.bracket_token.span.join(), kind)
            }
            syn::Expr::Struct(literal) => {
                let path = self.constructor(&literal.path)?;
                let fields =
                    literal.fields.iter().map(|field| Ok((member_name(&field.member), self.expr(&field.expr)?)));
                let fields = fields.collect::<Result<_>>()?;
                (literal.path.span(), ExprKind::Struct { path, fields, rest: self.optional(&literal.rest)? })
            }
            syn::Expr::Range(range) => {
                let inclusive = matches!(range.limits, syn::RangeLimits::Closed(_));
                let kind = RangeKind { start: range.start.is_some(), end: range.end.is_some(), inclusive };
                let bounds = self.list(range.start.as_deref().into_iter().chain(range.end.as_deref()))?;
                (range.limits.span(), ExprKind::Range(kind, bounds))
            }
            _ => self.control(expr)?,
        })
    }

    fn control(&mut self, expr: &syn::Expr) -> Result<(Span, ExprKind)> {
        Ok(match expr {
            syn::Expr::Block(inner) => {
                let (target, body) =
                    self.with_exit(ExitKind::Block, inner.label.as_ref(), |this| this.block(&inner.block))?;
                (body.span, ExprKind::Labeled(target, Box::new(body)))
            }
            syn::Expr::Let(test) => {
                let value = self.boxed(&test.expr)?;
                (test.let_token.span, ExprKind::Let(Box::new(self.pattern(&test.pat, true)?), value))
            }
            syn::Expr::Match(choice) => {
                let value = self.boxed(&choice.expr)?;
                let arms = choice.arms.iter().map(|arm| self.scoped(|this| this.arm(arm))).collect::<Result<_>>()?;
                (choice.match_token.span, ExprKind::Match(value, arms))
            }
            syn::Expr::Loop(repeat) => {
                (repeat.loop_token.span, self.repeat(repeat.label.as_ref(), None, &repeat.body)?)
            }
            syn::Expr::While(repeat) => {
                (repeat.while_token.span, self.repeat(repeat.label.as_ref(), Some(&repeat.cond), &repeat.body)?)
            }
            syn::Expr::ForLoop(each) => {
                let items = self.boxed(&each.expr)?;
                let (target, (pattern, body)) = self.with_exit(ExitKind::Loop, each.label.as_ref(), |this| {
                    Ok((this.pattern(&each.pat, false)?, this.block(&each.body)?))
                })?;
                (each.for_token.span, ExprKind::For(items, Rc::new(ForBody { target, pattern, body })))
            }
            syn::Expr::Break(jump) => {
                let span = jump.break_token.span;
                let target = self.jump_target(ExitKind::Loop, jump.label.as_ref(), span)?;
                (span, ExprKind::Break(target, self.optional(&jump.expr)?))
            }
            syn::Expr::Continue(jump) => {
                let span = jump.continue_token.span;
                (span, ExprKind::Continue(self.jump_target(ExitKind::Loop, jump.label.as_ref(), span)?))
            }
            syn::Expr::Return(jump) => {
                let span = jump.return_token.span;
                (span, ExprKind::Break(self.jump_target(ExitKind::Function, None, span)?, self.optional(&jump.expr)?))
            }
            syn::Expr::Try(attempt) => (attempt.question_token.span, self.attempt(attempt)?),
            syn::Expr::RawAddr(_) => return fail(expr.span(), "kernels have no raw pointers; use a reference"),
            syn::Expr::Async(_) | syn::Expr::Await(_) => return fail(expr.span(), "a kernel cannot be `async`"),
            _ => return fail(expr.span(), "a kernel cannot hold this kind of expression"),
        })
    }

    fn boxed(&mut self, expr: &syn::Expr) -> Result<Box<Expr>> {
        self.expr(expr).map(Box::new)
    }

    fn optional(&mut self, expr: &Option<Box<syn::Expr>>) -> Result<Option<Box<Expr>>> {
        expr.as_deref().map(|expr| self.boxed(expr)).transpose()
    }

    fn list<'a>(&mut self, exprs: impl IntoIterator<Item = &'a syn::Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn callee(&mut self, expr: &syn::Expr) -> Result<Expr> {
        match expr {
            syn::Expr::Group(inner) => self.callee(&inner.expr),
            syn::Expr::Paren(inner) => self.callee(&inner.expr),
            syn::Expr::Path(path) => self.path(path, true),
            _ => self.expr(expr),
        }
    }

    /// With `ends_in_function`, a path as the last argument names a function, not a constant.
    fn call_arguments(
        &mut self,
        arguments: &syn::punctuated::Punctuated<syn::Expr, syn::Token![,]>,
        ends_in_function: bool,
    ) -> Result<Vec<Expr>> {
        let function = arguments.len().checked_sub(1).filter(|_| ends_in_function);
        let arguments = arguments.iter().enumerate();
        arguments
            .map(|(index, expr)| if Some(index) == function { self.callee(expr) } else { self.expr(expr) })
            .collect()
    }

    fn method(&mut self, call: &syn::ExprMethodCall) -> Result<Expr> {
        let receiver = self.expr(&call.receiver)?;
        if !self.is_unsafe && (call.method == "get_unchecked" || call.method == "get_unchecked_mut") {
            self.unchecked = Some(call.method.clone());
        }
        let turbofish = call.turbofish.as_ref().map(|list| self.argument_list(list, true)).transpose()?;
        let arguments = self.call_arguments(&call.args, library::takes_function(&call.method.to_string()))?;
        let method =
            MethodCall { receiver, name: call.method.clone(), turbofish: turbofish.unwrap_or_default(), arguments };
        Ok(self.node(call.method.span(), ExprKind::Method(Box::new(method))))
    }

    fn unary(&mut self, unary: &syn::ExprUnary) -> Result<Expr> {
        let operand = self.boxed(&unary.expr)?;
        let kind = match (&unary.op, &operand.kind) {
            (UnOp::Neg(_), &ExprKind::Integer(number, suffix)) if number > 0 => ExprKind::Integer(-number, suffix),
            (UnOp::Neg(_), _) => ExprKind::Negate(operand),
            (UnOp::Not(_), _) => ExprKind::Not(operand),
            _ => ExprKind::Deref(operand),
        };
        Ok(self.node(unary.op.span(), kind))
    }

    fn binary(&mut self, binary: &syn::ExprBinary) -> Result<Expr> {
        let (left, right) = (self.boxed(&binary.left)?, self.boxed(&binary.right)?);
        let kind = match operator(&binary.op)? {
            (Operator::Arithmetic(op), true) => ExprKind::Update(op, left, right),
            (operator, _) => ExprKind::Binary(operator, left, right),
        };
        Ok(self.node(binary.op.span(), kind))
    }

    fn branch(&mut self, branch: &syn::ExprIf) -> Result<Expr> {
        let links =
            std::iter::successors(Some(branch), |link| match link.else_branch.as_ref().map(|other| &*other.1) {
                Some(syn::Expr::If(next)) => Some(next),
                _ => None,
            });
        let links: Vec<_> = links.collect();
        if links.len() > MAX_NESTED_BRANCHES {
            return self.long_chain(&links);
        }
        let (condition, then) =
            self.scoped(|this| Ok((this.boxed(&branch.cond)?, this.block(&branch.then_branch)?)))?;
        let otherwise = branch.else_branch.as_ref().map(|(_, expr)| self.boxed(expr)).transpose()?;
        Ok(self.node(branch.if_token.span, ExprKind::If(condition, Box::new(then), otherwise)))
    }

    /// A chain of `else if`s as one block, which each branch leaves.
    fn long_chain(&mut self, links: &[&syn::ExprIf]) -> Result<Expr> {
        let (target, stmts) = self.with_exit(ExitKind::Block, None, |this| {
            let target = this.targets.len() - 1;
            let mut link = |link: &&syn::ExprIf| {
                let (condition, then) =
                    this.scoped(|this| Ok((this.boxed(&link.cond)?, this.block(&link.then_branch)?)))?;
                let leave = this.node(then.span, ExprKind::Break(target, Some(Box::new(then))));
                Ok(Stmt::Expr(this.node(link.if_token.span, ExprKind::If(condition, Box::new(leave), None))))
            };
            links.iter().map(&mut link).collect::<Result<Vec<_>>>()
        })?;
        let otherwise =
            links.last().and_then(|last| last.else_branch.as_ref()).map(|(_, expr)| self.boxed(expr)).transpose()?;
        let span = links[0].if_token.span;
        let block = self.node(span, ExprKind::Block(stmts, otherwise));
        Ok(self.node(span, ExprKind::Labeled(target, Box::new(block))))
    }

    fn arm(&mut self, arm: &syn::Arm) -> Result<Arm> {
        let (pattern, guard) = match &arm.pat {
            syn::Pat::Guard(guarded) => (self.pattern(&guarded.pat, true)?, Some(self.expr(&guarded.guard)?)),
            pattern => (self.pattern(pattern, true)?, None),
        };
        Ok(Arm { pattern, guard, body: self.expr(&arm.body)? })
    }

    fn repeat(
        &mut self,
        label: Option<&syn::Label>,
        condition: Option<&syn::Expr>,
        body: &syn::Block,
    ) -> Result<ExprKind> {
        let (target, (condition, body)) = self.with_exit(ExitKind::Loop, label, |this| {
            Ok((condition.map(|condition| this.boxed(condition)).transpose()?, this.block(body)?))
        })?;
        Ok(ExprKind::Loop { target, condition, body: Box::new(body) })
    }

    /// `option?` or `result?`.
    fn attempt(&mut self, attempt: &syn::ExprTry) -> Result<ExprKind> {
        let value = self.boxed(&attempt.expr)?;
        let span = attempt.question_token.span;
        let arms: [syn::Arm; 2] = if self.returns_result {
            [
                syn::parse_quote_spanned!(span=> ::core::result::Result::Ok(value @ _) => value),
                syn::parse_quote_spanned!(span=> ::core::result::Result::Err(error @ _) => {
                    return ::core::result::Result::Err(::core::convert::From::from(error));
                }),
            ]
        } else {
            [
                syn::parse_quote_spanned!(span=> ::core::option::Option::Some(value @ _) => value),
                syn::parse_quote_spanned!(span=> _ => return ::core::option::Option::None),
            ]
        };
        Ok(ExprKind::Match(value, arms.iter().map(|arm| self.scoped(|this| this.arm(arm))).collect::<Result<_>>()?))
    }

    fn closure(&mut self, closure: &syn::ExprClosure) -> Result<ExprKind> {
        if let Some(token) = closure.asyncness {
            return fail(token.span, "a kernel cannot be `async`");
        }
        self.closures.push((self.locals.len(), Vec::new()));
        let params = closure.inputs.iter().map(|param| self.pattern(param, false)).collect::<Result<_>>()?;
        let output = self.output(&closure.output, Con::Infer.into())?;
        let outer = std::mem::replace(&mut self.returns_result, output.con == Con::Result);
        let body = self.function_body(|this| this.expr(&closure.body))?;
        self.returns_result = outer;
        let captures = self.closures.pop().map(|closure| closure.1).unwrap_or_default();
        Ok(ExprKind::Closure(Rc::new(Closure { params, output, body, captures, moves: closure.capture.is_some() })))
    }

    pub(super) fn block(&mut self, block: &syn::Block) -> Result<Expr> {
        self.scoped(|this| {
            this.declare_consts(block)?;
            let (mut stmts, mut tail) = (Vec::new(), None);
            for stmt in &block.stmts {
                let (expr, semicolon) = match stmt {
                    syn::Stmt::Item(_) => continue,
                    syn::Stmt::Local(local) => {
                        stmts.extend(tail.take().map(Stmt::Expr));
                        stmts.push(this.local(local)?);
                        continue;
                    }
                    syn::Stmt::Expr(expr, semicolon) => (this.expr(expr)?, semicolon),
                    syn::Stmt::Macro(call) => (this.macro_call(&call.mac)?, &call.semi_token),
                };
                stmts.extend(tail.replace(expr).map(Stmt::Expr));
                if semicolon.is_some() {
                    stmts.extend(tail.take().map(Stmt::Expr));
                }
            }
            Ok(this.node(block.brace_token.span.join(), ExprKind::Block(stmts, tail.map(Box::new))))
        })
    }

    fn declare_consts(&mut self, block: &syn::Block) -> Result<()> {
        let mut consts = Vec::new();
        for stmt in &block.stmts {
            match stmt {
                syn::Stmt::Item(syn::Item::Const(item)) => {
                    self.scope.push((item.ident.clone(), None));
                    consts.push(syn::Item::Const(item.clone()));
                }
                syn::Stmt::Item(syn::Item::Use(item)) => {
                    self.import(
                        &item.tree,
                        syn::Path { leading_colon: item.leading_colon, segments: Default::default() },
                    )?;
                    consts.push(syn::Item::Use(item.clone()));
                }
                syn::Stmt::Item(item) => {
                    return fail(
                        item.span(),
                        "a kernel's body may hold no items but `const` and `use`; move this one outside",
                    );
                }
                _ => {}
            }
        }
        self.consts.extend((!consts.is_empty()).then_some(consts));
        Ok(())
    }

    fn local(&mut self, local: &syn::Local) -> Result<Stmt> {
        let Some(init) = &local.init else {
            return Ok(Stmt::Let { pattern: self.pattern(&local.pat, false)?, value: None, otherwise: None });
        };
        let value = match self.shared(&init.expr)? {
            Some(shared) => shared,
            None => self.expr(&init.expr)?,
        };
        let otherwise = init.diverge.as_ref().map(|(_, expr)| self.expr(expr)).transpose()?;
        Ok(Stmt::Let { pattern: self.pattern(&local.pat, otherwise.is_some())?, value: Some(value), otherwise })
    }
}

pub(super) fn literal(literal: &syn::Lit) -> Result<ExprKind> {
    let suffix = match literal.suffix() {
        "" => None,
        name => match Prim::from_name(name) {
            Some(prim) => Some(prim),
            None => return fail(literal.span(), format!("kernels have no `{name}`")),
        },
    };
    Ok(match literal {
        syn::Lit::Int(number) if suffix.is_some_and(Prim::is_float) => {
            ExprKind::Float(number.base10_digits().to_owned(), suffix)
        }
        syn::Lit::Int(number) => ExprKind::Integer(number.base10_parse()?, suffix),
        syn::Lit::Float(number) => ExprKind::Float(number.base10_digits().to_owned(), suffix),
        syn::Lit::Byte(byte) => ExprKind::Integer(byte.value().into(), Some(Prim::U8)),
        syn::Lit::Bool(truth) => ExprKind::Bool(truth.value),
        syn::Lit::Str(text) => ExprKind::Text(text.value()),
        _ => return fail(literal.span(), "kernels have no characters or strings; use bytes such as `b'a'`"),
    })
}

/// The operator, and whether it assigns.
fn operator(op: &BinOp) -> Result<(Operator, bool)> {
    let arithmetic = Operator::Arithmetic;
    Ok(match op {
        BinOp::Add(_) => (arithmetic(Binary::Add), false),
        BinOp::Sub(_) => (arithmetic(Binary::Sub), false),
        BinOp::Mul(_) => (arithmetic(Binary::Mul), false),
        BinOp::Div(_) => (arithmetic(Binary::Div), false),
        BinOp::Rem(_) => (arithmetic(Binary::Rem), false),
        BinOp::BitXor(_) => (arithmetic(Binary::Xor), false),
        BinOp::BitAnd(_) => (arithmetic(Binary::And), false),
        BinOp::BitOr(_) => (arithmetic(Binary::Or), false),
        BinOp::Shl(_) => (arithmetic(Binary::Shl), false),
        BinOp::Shr(_) => (arithmetic(Binary::Shr), false),
        BinOp::AddAssign(_) => (arithmetic(Binary::Add), true),
        BinOp::SubAssign(_) => (arithmetic(Binary::Sub), true),
        BinOp::MulAssign(_) => (arithmetic(Binary::Mul), true),
        BinOp::DivAssign(_) => (arithmetic(Binary::Div), true),
        BinOp::RemAssign(_) => (arithmetic(Binary::Rem), true),
        BinOp::BitXorAssign(_) => (arithmetic(Binary::Xor), true),
        BinOp::BitAndAssign(_) => (arithmetic(Binary::And), true),
        BinOp::BitOrAssign(_) => (arithmetic(Binary::Or), true),
        BinOp::ShlAssign(_) => (arithmetic(Binary::Shl), true),
        BinOp::ShrAssign(_) => (arithmetic(Binary::Shr), true),
        BinOp::And(_) => (Operator::And, false),
        BinOp::Or(_) => (Operator::Or, false),
        BinOp::Eq(_) => (Operator::Compare(Compare::Eq), false),
        BinOp::Ne(_) => (Operator::Compare(Compare::Ne), false),
        BinOp::Lt(_) => (Operator::Compare(Compare::Lt), false),
        BinOp::Le(_) => (Operator::Compare(Compare::Le), false),
        BinOp::Gt(_) => (Operator::Compare(Compare::Gt), false),
        BinOp::Ge(_) => (Operator::Compare(Compare::Ge), false),
        _ => return fail(op.span(), "a kernel cannot hold this operator"),
    })
}
