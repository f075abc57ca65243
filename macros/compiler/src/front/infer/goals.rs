//! The rules that need to know a type before they apply, and the order in which the rest are forced.

use proc_macro2::Span;
use syn::Ident;

use super::Inference;
use super::unify::{Literal, invalid};
use crate::diagnostics::Failure;
use crate::front::hir::{Expr, MethodCall, Operator, Pattern};
use crate::front::types::{Con, Type};
use crate::front::units::Outcome;
use crate::ir::Binary;
use crate::scalar::Prim;

pub(super) enum Goal<'a> {
    /// The expression stands where this type is expected.
    Coerce(&'a Expr, Type),
    /// The result is the operand behind any references.
    Peeled {
        operand: Type,
        result: Type,
    },
    Deref {
        reference: Type,
        result: Type,
    },
    Binary {
        operator: Operator,
        left: Type,
        right: Type,
        result: Type,
    },
    Field {
        base: Type,
        name: &'a str,
        result: Type,
    },
    Index {
        base: Type,
        index: Type,
        result: Type,
    },
    Items {
        of: Type,
        item: Type,
    },
    Call {
        callee: Type,
        arguments: &'a [Expr],
        result: Type,
    },
    Method {
        id: usize,
        call: &'a MethodCall,
        result: Type,
    },
    Associated {
        id: usize,
        owner: Type,
        name: &'a Ident,
        result: Type,
    },
    Pattern {
        pattern: &'a Pattern,
        ty: Type,
        by_ref: bool,
    },
}

impl<'a> Inference<'a> {
    /// Applies a rule now, or as soon as it can be.
    pub(super) fn require(&mut self, span: Span, goal: Goal<'a>) -> Outcome<()> {
        if !self.attempt(span, &goal)? {
            self.waiting.push((span, goal));
        }
        Ok(())
    }

    /// Attempts the waiting goals from `first` on, until none of them gets any further.
    pub(super) fn solve(&mut self, first: usize) -> Outcome<()> {
        let mut progress = true;
        while std::mem::take(&mut progress) {
            for (span, goal) in self.waiting.split_off(first.min(self.waiting.len())) {
                if self.attempt(span, &goal)? {
                    progress = true;
                } else {
                    self.waiting.push((span, goal));
                }
            }
        }
        Ok(())
    }

    pub(super) fn solve_all(&mut self) -> Outcome<()> {
        self.force_all()?;
        while self.assume_constant()? {
            self.force_all()?;
        }
        self.table.default_literals();
        self.force_all()?;
        self.table.default_literals();
        self.solve(0)?;
        match self.waiting.first() {
            Some((span, _)) => Err(invalid(*span, "a type is not known")),
            None => Ok(()),
        }
    }

    /// Forces goals one at a time, so that each gets the benefit of those before it. Coercions come
    /// last, since what they wait for is most often the result of another goal.
    fn force_all(&mut self) -> Outcome<()> {
        'progress: loop {
            self.solve(0)?;
            for last_resort in [false, true] {
                for position in 0..self.waiting.len() {
                    let (span, goal) = self.waiting.remove(position);
                    let forced = self.force(span, &goal, last_resort)?;
                    if forced && self.attempt(span, &goal)? {
                        continue 'progress;
                    }
                    self.waiting.insert(position, (span, goal));
                    if forced {
                        continue 'progress;
                    }
                }
            }
            return Ok(());
        }
    }

    /// Says whether the rule has been applied.
    fn attempt(&mut self, span: Span, goal: &Goal<'a>) -> Outcome<bool> {
        match goal {
            Goal::Coerce(expr, expected) => self.coerce(expr, expected),
            Goal::Peeled { operand, result } => {
                let operand = self.table.peel(operand).0;
                self.unify_unless(self.table.is_open(&operand), &operand, result, span)
            }
            Goal::Deref { reference, result } => {
                // A constant slice is taken for an array, so `*` may meet what is no reference here.
                let reference = self.table.head(reference);
                let target = if reference.con == Con::Ref { &reference.args[0] } else { &reference };
                self.unify_unless(self.table.is_open(&reference), target, result, span)
            }
            Goal::Binary { operator, left, right, result } => {
                self.binary(span, *operator, [left, right], result, false)
            }
            Goal::Field { base, name, result } => {
                let base = self.table.peel(base).0;
                if matches!(base.con, Con::Var(_)) {
                    return Ok(false);
                }
                let field = self.units.fields(&base)?.into_iter().find(|field| field.0 == *name);
                self.unify_unless(false, &field.ok_or_else(|| invalid(span, "no such field"))?.1, result, span)
            }
            Goal::Index { base, index, result } => self.index(span, base, index, result),
            Goal::Items { of, item } => {
                let (of, references) = self.table.peel(of);
                let found = match of.con {
                    Con::Var(_) => return Ok(false),
                    Con::Array | Con::Slice if references > 0 => Con::Ref.of([of.args[0].clone()]),
                    Con::Array | Con::Iter | Con::Range(_) if !of.args.is_empty() => of.args[0].clone(),
                    _ => return Err(invalid(span, "expected an iterator")),
                };
                self.unify_unless(false, &found, item, span)
            }
            Goal::Call { callee, arguments, result } => {
                let callee = self.table.peel(callee).0;
                match callee.con {
                    Con::Var(_) => Ok(false),
                    Con::Func => self.call(span, &callee.args, arguments, result).map(|()| true),
                    _ => Err(invalid(span, "expected a function")),
                }
            }
            Goal::Method { id, call, result } => self.method(*id, call, result),
            Goal::Associated { id, owner, name, result } => self.associated(*id, owner, name, result),
            Goal::Pattern { pattern, ty, by_ref } => self.destructure(pattern, ty, *by_ref),
        }
    }

    /// Takes the reading that fits every valid program. Says whether that has changed anything.
    fn force(&mut self, span: Span, goal: &Goal<'a>, last_resort: bool) -> Outcome<bool> {
        match goal {
            Goal::Index { base, index, .. } => {
                if self.assume_array(base, span)? {
                    return Ok(true);
                }
                let is_constant = self.table.unknown(index).is_some_and(|unknown| unknown.constant);
                let unknown = self.table.unknown(index).is_some();
                self.unify_unless(!(is_constant || unknown && last_resort), index, &Prim::Usize.into(), span)
            }
            Goal::Items { of, .. } => self.assume_array(of, span),
            Goal::Method { call, result, .. } => self.guess_receiver(call, result),
            Goal::Field { base, .. } if last_resort && self.is_constant(base) => Err(Failure::ours(
                span,
                "a kernel cannot see the type of this constant; give it a name with a type first, as in `let entry: Type = …;`",
            )),
            Goal::Pattern { pattern, ty, .. } if last_resort || self.is_constant(ty) => self.assume_shape(pattern, ty),
            Goal::Coerce(expr, expected) if last_resort => {
                self.unify_unless(false, &self.exprs[expr.id].clone(), expected, span)
            }
            Goal::Binary { operator, left, right, result } if last_resort => {
                let open = [left, right].map(|side| self.table.is_open(&self.table.peel(side).0));
                let is_shift = matches!(operator, Operator::Arithmetic(Binary::Shl | Binary::Shr));
                Ok(!is_shift && open[0] != open[1] && self.binary(span, *operator, [left, right], result, true)?)
            }
            _ => Ok(false),
        }
    }

    pub(super) fn is_constant(&self, ty: &Type) -> bool {
        self.table.unknown(&self.table.peel(ty).0).is_some_and(|unknown| unknown.constant && unknown.literal.is_none())
    }

    /// A constant that is indexed or iterated over is an array.
    pub(super) fn assume_array(&mut self, ty: &Type, span: Span) -> Outcome<bool> {
        if !self.is_constant(ty) {
            return Ok(false);
        }
        let array = Con::Array.of([self.table.fresh(), self.table.fresh()]);
        self.unify_unless(false, &self.table.peel(ty).0, &array, span)
    }

    fn unify_unless(&mut self, wait: bool, a: &Type, b: &Type, span: Span) -> Outcome<bool> {
        if wait { Ok(false) } else { self.unify(a, b, span).map(|()| true) }
    }

    /// `&&T` fits where `&T` is expected.
    fn coerce(&mut self, expr: &Expr, expected: &Type) -> Outcome<bool> {
        let mut actual = self.table.head(&self.exprs[expr.id]);
        let ((found, has), (wanted, needs)) = (self.table.peel(&actual), self.table.peel(expected));
        if needs > 0 && self.table.is_open(&found) && !self.table.is_open(&wanted) {
            return Ok(false);
        }
        if needs > 0 && has > needs && !self.table.is_open(&wanted) {
            self.derefs.insert(expr.id, has - needs);
            (needs..has).for_each(|_| actual = self.table.head(&actual.args[0]));
        }
        self.unify_unless(false, &actual, expected, expr.span)
    }

    fn binary(
        &mut self,
        span: Span,
        operator: Operator,
        sides: [&Type; 2],
        result: &Type,
        force: bool,
    ) -> Outcome<bool> {
        let [left, right] = sides.map(|side| self.table.peel(side).0);
        let is_shift = matches!(operator, Operator::Arithmetic(Binary::Shl | Binary::Shr));
        if !force && (self.table.is_open(&left) || self.table.is_open(&right) && !is_shift) {
            return Ok(false);
        }
        if let Operator::Arithmetic(_) = operator {
            if matches!(left.con, Con::Struct(_)) || matches!(right.con, Con::Struct(_)) {
                let message = "a kernel cannot see the operators of a struct; write this as a `#[kernel]` function";
                return Err(Failure::ours(span, message));
            }
            self.table.computes_with(&left);
            self.unify(&left, result, span)?;
        }
        Ok(is_shift || self.unify_unless(false, &left, &right, span)?)
    }

    pub(super) fn index(&mut self, span: Span, base: &Type, index: &Type, result: &Type) -> Outcome<bool> {
        let (base, index) = (self.table.peel(base).0, self.table.head(index));
        let unknown = self.table.unknown(&index);
        if matches!(base.con, Con::Var(_)) || unknown.is_some_and(|unknown| unknown.literal != Some(Literal::Integer)) {
            return Ok(false);
        }
        if !matches!(base.con, Con::Array | Con::Slice) {
            return Err(invalid(span, "expected an array or a slice"));
        }
        let element = base.args[0].clone();
        let (position, found) = match index.con {
            Con::Range(_) => (index.args[0].clone(), Con::Slice.of([element])),
            _ => (index, element),
        };
        self.unify(&position, &Prim::Usize.into(), span)?;
        self.unify_unless(false, &found, result, span)
    }

    /// `signature` is the parameters, then the result.
    pub(super) fn call(&mut self, span: Span, signature: &[Type], arguments: &'a [Expr], result: &Type) -> Outcome<()> {
        let Some((output, params)) = signature.split_last().filter(|(_, params)| params.len() == arguments.len())
        else {
            return Err(invalid(span, "the wrong number of arguments"));
        };
        for (argument, param) in arguments.iter().zip(params) {
            self.require(argument.span, Goal::Coerce(argument, param.clone()))?;
        }
        self.unify(output, result, span)
    }
}
