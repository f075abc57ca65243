//! Statements, branches and loops.

use std::rc::Rc;

use super::layout::Home;
use super::val::{Func, Iter, Storage, Val};
use super::{Exit, Flow, Lowering, Stop, reached};
use crate::front::hir::{Arm, Expr, ExprKind, ForBody, Operator, Pattern, PatternKind, Stmt, Target};
use crate::front::types::Con;
use crate::ir::{self, Condition, Label, Op, Ty, Unary, Value};
use crate::scalar::Prim;

impl Lowering<'_> {
    pub(super) fn statements(&mut self, stmts: &[Stmt], tail: Option<&Expr>) -> Flow<Val> {
        for stmt in stmts {
            match stmt {
                Stmt::Expr(expr) => drop(self.place(expr)?),
                Stmt::Let { pattern, value, otherwise } => self.declare(pattern, value.as_ref(), otherwise.as_ref())?,
            }
        }
        tail.map_or(Ok(Val::UNIT), |tail| self.value(tail))
    }

    fn declare(&mut self, pattern: &Pattern, value: Option<&Expr>, otherwise: Option<&Expr>) -> Flow<()> {
        let Some(value) = value else {
            self.at(pattern.span);
            return self.allocate_locals(pattern);
        };
        if let ExprKind::Shared { ty, slice, is_local } = &value.kind {
            return self.share(pattern, value, slice.then_some(ty), *is_local);
        }
        let place = self.place(value)?;
        if let Some(otherwise) = otherwise {
            let matches = self.test(pattern, place.clone())?;
            self.at(pattern.span);
            self.fork(matches, |_| Ok(()), |this| this.place(otherwise).map(drop))?;
        }
        self.bind(pattern, place, false)
    }

    /// `slice` is the written type of the array behind a `shared_slice`.
    fn share(
        &mut self,
        pattern: &Pattern,
        value: &Expr,
        slice: Option<&crate::front::types::Type>,
        is_local: bool,
    ) -> Flow<()> {
        self.at(value.span);
        let PatternKind::Bind { local, by_ref: false, inner: None, .. } = pattern.untyped().kind else {
            return self.unsupported("give shared memory one plain name");
        };
        self.use_builtin(if is_local { "local_slice" } else { "shared" }, !is_local);
        let (ty, name) = (self.type_of(value), self.local_name(local));
        if let Some(written) = slice {
            let array = Con::Array.of([ty.args[0].args[0].clone(), self.written(&written.args[1])?]);
            let place = match is_local {
                true => self.filled(&array, |this| this.default(&array.args[0]))?,
                false => self.allocate_in(Home::Group, &array, &name, &[])?,
            };
            return self.bind(pattern, place.reference(), false);
        }
        let place = self.allocate_in(Home::Group, &ty, &name, &[])?;
        self.frame().locals.insert(local, place);
        Ok(())
    }

    /// Runs one of two branches. It diverges if both do.
    pub(super) fn fork(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Flow<()>,
        otherwise: impl FnOnce(&mut Self) -> Flow<()>,
    ) -> Flow<()> {
        if let Some(truth) = self.builder.body().constant(condition) {
            return if truth != 0 { then(self) } else { otherwise(self) };
        }
        let span = self.builder.span;
        let ((then, then_ends), (otherwise, otherwise_ends)) = (self.block(then)?, self.block(otherwise)?);
        // A branch that only panics is a check, which range analysis understands and may remove.
        let is_panic = |block: &[ir::Stmt]| matches!(block, [ir::Stmt::Check { condition: Condition::Holds(truth), .. }] if self.builder.body().constant(*truth) == Some(0));
        let (then_panics, otherwise_panics) =
            (is_panic(&then) && otherwise.is_empty(), is_panic(&otherwise) && then.is_empty());
        if then_panics || otherwise_panics {
            let holds = if then_panics { self.builder.unary(Unary::Not, condition) } else { condition };
            for mut check in then.into_iter().chain(otherwise) {
                if let ir::Stmt::Check { condition, .. } = &mut check {
                    *condition = Condition::Holds(holds);
                }
                self.builder.push(check);
            }
        } else {
            self.builder.push(ir::Stmt::If { condition, then, otherwise, span });
        }
        then_ends.or(otherwise_ends).ok_or(Stop::Diverged)
    }

    pub(super) fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self) -> Flow<()>) -> Flow<()> {
        self.fork(condition, then, |_| Ok(()))
    }

    /// `first && second`, or without `and`, `first || second`.
    pub(super) fn short_circuit(
        &mut self,
        first: Value,
        and: bool,
        second: impl FnOnce(&mut Self) -> Flow<Value>,
    ) -> Flow<Value> {
        if self.builder.ty(first) != Ty::Bool {
            return self.invalid("expected a `bool`");
        }
        if let Some(truth) = self.builder.body().constant(first) {
            return if (truth != 0) == and { second(self) } else { Ok(first) };
        }
        let result = self.builder.declare(if and { "both" } else { "either" }, first);
        let undecided = if and { first } else { self.builder.unary(Unary::Not, first) };
        self.when(undecided, |this| second(this).map(|value| this.builder.set(result, value)))?;
        Ok(self.builder.get(result))
    }

    fn jump(&mut self, stmt: ir::Stmt) -> Flow<()> {
        self.builder.push(stmt);
        Err(Stop::Diverged)
    }

    /// Leaves `label` unless a condition holds, and binds the names of its `let`s.
    fn guard(&mut self, condition: &Expr, label: Label) -> Flow<()> {
        match &condition.kind {
            ExprKind::Binary(Operator::And, left, right) if has_let(condition) => {
                self.nested(condition.span, |this| this.guard(left, label))?;
                self.guard(right, label)
            }
            ExprKind::Let(pattern, value) => {
                let place = self.place(value)?;
                self.matching(pattern, place, label)
            }
            _ => {
                let holds = self.number(condition)?.1;
                self.at(condition.span);
                self.leave_unless(holds, label)
            }
        }
    }

    fn leave_unless(&mut self, holds: Value, label: Label) -> Flow<()> {
        let fails = self.builder.unary(Unary::Not, holds);
        self.when(fails, |this| this.jump(ir::Stmt::Break(label)))
    }

    /// Leaves `label` unless a pattern matches, and binds its names.
    fn matching(&mut self, pattern: &Pattern, place: Val, label: Label) -> Flow<()> {
        let matches = self.test(pattern, place.clone())?;
        self.at(pattern.span);
        self.leave_unless(matches, label)?;
        self.bind(pattern, place, false)
    }

    /// A block that `body` may leave by its label. Gives whether control can fall off its end.
    pub(super) fn breakable(&mut self, body: impl FnOnce(&mut Self, Label) -> Flow<()>) -> Flow<bool> {
        let label = self.builder.label();
        let (body, ends) = self.block(|this| body(this, label))?;
        self.builder.push(ir::Stmt::Block { label, body });
        Ok(ends.is_some())
    }

    fn result_place(&mut self, expr: &Expr) -> Flow<Val> {
        self.at(expr.span);
        self.allocate(&self.type_of(expr), "result")
    }

    /// The value of an expression whose branches have written it to `place`.
    fn result(&mut self, place: &Val) -> Flow<Val> {
        self.read(&place.clone().stored(Storage::Fresh))
    }

    fn evaluate_into(&mut self, place: &Val, expr: &Expr) -> Flow<()> {
        let value = self.value(expr)?;
        self.assign(place, &value)
    }

    pub(super) fn branch(&mut self, expr: &Expr, condition: &Expr, then: &Expr, otherwise: Option<&Expr>) -> Flow<Val> {
        let (holds, binding) = match &condition.kind {
            ExprKind::Let(pattern, value) => {
                let place = self.place(value)?;
                (self.test(pattern, place.clone())?, Some((&**pattern, place)))
            }
            _ if has_let(condition) => return self.chain(expr, condition, then, otherwise),
            _ => (self.number(condition)?.1, None),
        };
        let bind = |this: &mut Self| binding.map_or(Ok(()), |(pattern, place)| this.bind(pattern, place, false));
        if let Some(truth) = self.builder.body().constant(holds) {
            let taken = if truth != 0 { bind(self).map(|()| Some(then))? } else { otherwise };
            return taken.map_or(Ok(Val::UNIT), |taken| self.value(taken));
        }
        let result = self.result_place(expr)?;
        self.at(condition.span);
        self.fork(
            holds,
            |this| bind(this).and_then(|()| this.evaluate_into(&result, then)),
            |this| this.otherwise_into(&result, otherwise),
        )?;
        self.result(&result)
    }

    /// An `else if` writes to the same result, so that a chain stays a chain and does not nest.
    fn otherwise_into(&mut self, result: &Val, otherwise: Option<&Expr>) -> Flow<()> {
        let Some(expr) = otherwise else { return Ok(()) };
        match &expr.kind {
            ExprKind::If(condition, then, otherwise) if !has_let(condition) => self.nested(expr.span, |this| {
                let holds = this.number(condition)?.1;
                this.at(condition.span);
                this.fork(
                    holds,
                    |this| this.evaluate_into(result, then),
                    |this| this.otherwise_into(result, otherwise.as_deref()),
                )
            }),
            _ => self.evaluate_into(result, expr),
        }
    }

    /// An `if` whose condition is a chain with a `let` in it.
    fn chain(&mut self, expr: &Expr, condition: &Expr, then: &Expr, otherwise: Option<&Expr>) -> Flow<Val> {
        let result = self.result_place(expr)?;
        self.breakable(|this, done| {
            this.breakable(|this, failed| {
                this.guard(condition, failed)?;
                this.evaluate_into(&result, then)?;
                this.jump(ir::Stmt::Break(done))
            })?;
            otherwise.map_or(Ok(()), |otherwise| this.evaluate_into(&result, otherwise))
        })?;
        self.result(&result)
    }

    /// The arms follow each other in one block, so that a long `match` nests no deeper than a short one.
    pub(super) fn choose(&mut self, expr: &Expr, value: &Expr, arms: &[Arm]) -> Flow<Val> {
        let place = self.place(value)?;
        // No guard can change it, so one read serves all the tests.
        let is_tested = arms.iter().any(|arm| !arm.pattern.always_matches());
        let tested = if is_tested && matches!(place, Val::Scalar(..)) { self.read(&place)? } else { place.clone() };
        let result = self.result_place(expr)?;
        // A guard is tried again for each alternative that matches, with that one's bindings.
        let (mut cases, mut ends) = (Vec::new(), false);
        for arm in arms {
            let choices = if arm.guard.is_some() { self.choices(&arm.pattern)? } else { vec![Vec::new()] };
            cases.extend(choices.into_iter().map(|chosen| (chosen, arm)));
        }
        self.breakable(|this, done| {
            for (position, (chosen, arm)) in cases.iter().enumerate() {
                let pattern = &arm.pattern;
                this.chosen.clone_from(chosen);
                // rustc has checked that some arm matches.
                let matches = if position + 1 == cases.len() {
                    this.builder.bool(true)
                } else {
                    this.test(pattern, tested.clone())?
                };
                let mut finish = |this: &mut Self| {
                    this.evaluate_into(&result, &arm.body)?;
                    ends = true;
                    this.jump(ir::Stmt::Break(done))
                };
                this.at(pattern.span);
                this.when(matches, |this| {
                    this.bind(pattern, place.clone(), false)?;
                    let Some(guard) = &arm.guard else { return finish(this) };
                    this.breakable(|this, failed| this.guard(guard, failed).and_then(|()| finish(this))).map(drop)
                })?;
            }
            Ok(())
        })?;
        if ends { self.result(&result) } else { Err(Stop::Diverged) }
    }

    pub(super) fn labeled(&mut self, expr: &Expr, target: Target, body: &Expr) -> Flow<Val> {
        let result = self.result_place(expr)?;
        let ends = self.breakable(|this, label| {
            this.frame().exits.insert(target, Exit::new(label, result.clone()));
            this.evaluate_into(&result, body)
        })?;
        if ends || self.frame().exits[&target].taken { self.result(&result) } else { Err(Stop::Diverged) }
    }

    pub(super) fn repeat(&mut self, expr: &Expr, target: Target, condition: Option<&Expr>, body: &Expr) -> Flow<Val> {
        let result = if condition.is_some() { Val::UNIT } else { self.result_place(expr)? };
        let label = self.builder.label();
        self.frame().exits.insert(target, Exit::new(label, result.clone()));
        let body = self.loop_body(|this| {
            condition.iter().try_for_each(|condition| this.guard(condition, label))?;
            this.place(body).map(drop)
        })?;
        self.builder.push(ir::Stmt::Loop { label, body });
        if condition.is_some() || self.frame().exits[&target].taken {
            self.result(&result)
        } else {
            Err(Stop::Diverged)
        }
    }

    pub(super) fn leave(&mut self, target: Target, value: Option<&Expr>) -> Flow<Val> {
        let Some(exit) = self.frame().exits.get(&target).cloned() else { return self.invalid("there is no such loop") };
        value.iter().try_for_each(|value| self.evaluate_into(&exit.result, value))?;
        self.frame().exits.insert(target, Exit { taken: true, ..exit.clone() });
        self.jump(exit.leave).map(|()| Val::UNIT)
    }

    pub(super) fn next_turn(&mut self, target: Target) -> Flow<Val> {
        match self.frame().exits.get(&target).and_then(|exit| exit.next.clone()) {
            Some(next) => self.jump(next).map(|()| Val::UNIT),
            None => self.invalid("there is no such loop"),
        }
    }

    /// An [`ir::Stmt::For`]; `body` gets the index, and the ways out of the loop.
    pub(super) fn count(
        &mut self,
        start: Value,
        end: Value,
        step: Value,
        mut body: impl FnMut(&mut Self, Value, Exit) -> Flow<()>,
    ) -> Flow<()> {
        let (label, span) = (self.builder.label(), self.builder.span);
        let index = self.builder.value(Ty::U32, Op::Bound);
        let body = self.loop_body(|this| body(this, index, Exit::new(label, Val::UNIT)))?;
        self.builder.push(ir::Stmt::For { label, index, start, end, step, body, span });
        Ok(())
    }

    pub(super) fn for_each(&mut self, expr: &Expr, items: &Expr, each: &Rc<ForBody>) -> Flow<Val> {
        let iterable = self.value(items)?;
        self.at(items.span);
        let turn = |this: &mut Self, item, exit| {
            this.frame().exits.insert(each.target, exit);
            this.turn(each, item)
        };
        match &*self.iterator(iterable)? {
            Iter::Steps(steps) => self.for_each_step(steps, turn)?,
            Iter::Items { each: Some(generator), .. } => {
                self.breakable(|this, label| {
                    this.frame().exits.insert(each.target, Exit { next: None, ..Exit::new(label, Val::UNIT) });
                    this.at(expr.span);
                    this.call(generator.clone(), vec![Val::func(Func::LoopBody(this.current, each.clone()))]).map(drop)
                })?;
            }
            Iter::Items { indexed, .. } => {
                let Some(indexed) = indexed else { return self.invalid("expected an iterator") };
                let (zero, one) = (self.builder.u32(0), self.builder.u32(1));
                self.loop_then_overflow(indexed.has_more, |this, leave| {
                    this.count(zero, indexed.count, one, |this, position, exit| {
                        let item = this.call(indexed.item.clone(), vec![Val::number(Prim::Usize, position)])?;
                        turn(this, item, leave(exit))
                    })
                })?;
            }
        }
        Ok(Val::UNIT)
    }

    fn turn(&mut self, each: &ForBody, item: Val) -> Flow<()> {
        self.bind_value(&each.pattern, item)?;
        self.place(&each.body).map(drop)
    }

    /// Runs the body of the loop in `frame` on an item that a generated iterator has emitted.
    pub(super) fn emit(&mut self, frame: usize, each: &ForBody, item: Val) -> Flow<Val> {
        let generator = std::mem::replace(&mut self.current, frame);
        let result = self.breakable(|this, label| {
            if let Some(exit) = this.frame().exits.get_mut(&each.target) {
                exit.next = Some(ir::Stmt::Break(label));
            }
            this.turn(each, item)
        });
        self.current = generator;
        reached(result).map(|_| Val::UNIT)
    }
}

fn has_let(condition: &Expr) -> bool {
    let mut rest = condition;
    while let ExprKind::Binary(Operator::And, left, right) = &rest.kind {
        if matches!(right.kind, ExprKind::Let(..)) {
            return true;
        }
        rest = left;
    }
    matches!(rest.kind, ExprKind::Let(..))
}
