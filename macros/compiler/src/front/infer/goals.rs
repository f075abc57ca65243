//! The rules that need to know a type before they apply, and the order in which the rest are forced.

use proc_macro2::Span;
use syn::Ident;

use super::Inference;
use super::methods::is_scalar_method;
use super::operators::{Operation, is_shift};
use super::unify::invalid;
use crate::diagnostics::Failure;
use crate::front::hir::{Expr, ExprKind, MethodCall, Operator, Pattern};
use crate::front::library::Family;
use crate::front::traits::Predicate;
use crate::front::types::{Con, Trait, Type};
use crate::front::units::Outcome;
use crate::scalar::Prim;

/// How far a goal may go beyond what is known. Each is tried on all goals before the next.
#[derive(Clone, Copy, PartialEq)]
enum Force {
    /// To what holds in every valid program.
    Sure,
    /// To a vector, and then to a number, for a constant in arithmetic.
    Vector,
    Number,
    LastResort,
}

pub(super) enum Goal<'a> {
    /// The expression stands where this type is expected.
    Coerce(&'a Expr, Type),
    /// `is_needed` says that the body uses the trait, so that an impl must be in sight.
    Bound {
        predicate: Predicate,
        is_needed: bool,
    },
    /// This and `Index` have the operand, unless they come from a pattern or a bound.
    Deref {
        reference: Type,
        expr: Option<&'a Expr>,
        result: Type,
    },
    Binary(Operation),
    Field {
        base: &'a Expr,
        name: &'a str,
        result: Type,
    },
    Index {
        base: Type,
        expr: Option<&'a Expr>,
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
        given: &'a [Type],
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
            let decided = self.table.decided;
            for (span, goal) in self.waiting.split_off(first.min(self.waiting.len())) {
                if self.attempt(span, &goal)? {
                    progress = true;
                } else {
                    self.waiting.push((span, goal));
                }
            }
            progress |= self.table.decided > decided;
        }
        Ok(())
    }

    pub(super) fn solve_all(&mut self) -> Outcome<()> {
        self.drop_unused_constants();
        self.force_all()?;
        while self.assume_constant()? {
            self.force_all()?;
        }
        self.table.default_literals();
        self.force_all()?;
        self.table.default_literals();
        self.solve(0)?;
        match self.waiting.iter().find(|each| !matches!(each.1, Goal::Bound { is_needed: false, .. })) {
            Some((span, _)) => Err(invalid(*span, "a type is not known")),
            None => Ok(()),
        }
    }

    /// Forces goals one at a time, so that each gets the benefit of those before it. Coercions come
    /// last, since what they wait for is most often the result of another goal.
    fn force_all(&mut self) -> Outcome<()> {
        'progress: loop {
            self.solve(0)?;
            for force in [Force::Sure, Force::Vector, Force::Number, Force::LastResort] {
                for position in 0..self.waiting.len() {
                    let (span, goal) = self.waiting.remove(position);
                    let forced = self.force(span, &goal, force)?;
                    if forced
                        && (matches!(goal, Goal::Bound { .. }) && force == Force::Number
                            || self.attempt(span, &goal)?)
                    {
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
            Goal::Bound { predicate, is_needed } => self.bound(span, predicate, *is_needed, false),
            Goal::Deref { reference, expr, result } => self.deref(span, reference, *expr, result),
            Goal::Binary(operation) => self.binary(span, operation, false),
            Goal::Field { base, name, result } => self.field(span, base, name, result),
            Goal::Index { base, expr, index, result } => self.index(span, base, *expr, index, result),
            Goal::Items { of, item } => {
                let (of, references) = self.table.peel(of);
                let found = match of.con {
                    Con::Var(_) => return Ok(false),
                    Con::Array | Con::Slice | Con::Option if references > 0 => Con::Ref.of([of.args[0].clone()]),
                    Con::Array | Con::Option | Con::Iter | Con::Range(_) if !of.args.is_empty() => of.args[0].clone(),
                    Con::Adt(_) => {
                        let advice = "give it a method of its own that returns an `Option`, and use `while let`";
                        return Err(Failure::ours(
                            span,
                            format!("a kernel cannot see the `Iterator` of a struct; {advice}"),
                        ));
                    }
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
            Goal::Associated { id, owner, name, given, result } => self.associated(*id, owner, name, given, result),
            Goal::Pattern { pattern, ty, by_ref } => self.destructure(pattern, ty, *by_ref),
        }
    }

    /// Takes the reading that fits every valid program. Says whether that has changed anything.
    fn force(&mut self, span: Span, goal: &Goal<'a>, force: Force) -> Outcome<bool> {
        let last_resort = force == Force::LastResort;
        match goal {
            Goal::Binary(operation) if force == Force::Vector => self.assume_vector(span, operation),
            // Its vector may follow from another use.
            Goal::Method { .. } | Goal::Field { .. } if force == Force::Sure && self.waits_for_vector(goal) => {
                Ok(false)
            }
            Goal::Binary(operation @ Operation { operator: Operator::Arithmetic(_), sides, .. })
                if force == Force::Number =>
            {
                Ok(!sides.iter().any(|side| self.table.is_open(&self.table.peel(side).0))
                    && self.binary(span, operation, true)?)
            }
            Goal::Bound { predicate, is_needed } if force == Force::Number => {
                self.bound(span, predicate, *is_needed, true)
            }
            Goal::Bound { predicate, is_needed: true } if last_resort => self.guess_impl(span, predicate),
            _ if force == Force::Vector
                || force == Force::Number && !matches!(goal, Goal::Method { .. } | Goal::Field { .. }) =>
            {
                Ok(false)
            }
            Goal::Index { base, index, .. } => {
                if self.assume_array(base, span)? {
                    return Ok(true);
                }
                let is_constant = self.table.unknown(index).is_some_and(|unknown| unknown.constant);
                let unknown = self.table.unknown(index).is_some();
                self.unify_unless(!(is_constant || unknown && last_resort), index, &Prim::Usize.into(), span)
            }
            Goal::Items { of, .. } => self.assume_array(of, span),
            Goal::Method { call, result, .. } => {
                let (receiver, name) = (self.typed.exprs[call.receiver.id].clone(), call.name.to_string());
                let is_for_numbers = is_scalar_method(&name) || Family::Number.has(&name);
                let is_guessed = self.guess_receiver(call, result)?;
                Ok(is_guessed
                    || !is_for_numbers
                        && self.is_constant(&receiver)
                        && self.guess_owner(&receiver, &call.name, Some(&call.arguments))?)
            }
            Goal::Field { base, name, .. } if self.is_constant(&self.typed.exprs[base.id]) => {
                let constant = self.typed.exprs[base.id].clone();
                match syn::parse_str::<Ident>(name) {
                    Ok(_) => self.guess_owner(&constant, &Ident::new(name, span), None),
                    Err(_) if last_resort => Err(self.untyped_constant(&constant, span)),
                    Err(_) => self.link_constant(&constant).map_or(Ok(false), Err),
                }
            }
            Goal::Pattern { pattern, ty, .. } if last_resort || self.is_constant(ty) => self.assume_shape(pattern, ty),
            Goal::Coerce(expr, expected) if last_resort => {
                self.unify_unless(false, &self.typed.exprs[expr.id].clone(), expected, span)
            }
            Goal::Binary(operation) if last_resort => {
                let [left, right] = operation.sides.each_ref().map(|side| self.table.is_open(&self.table.peel(side).0));
                Ok(!is_shift(operation.operator) && left != right && self.binary(span, operation, true)?)
            }
            _ => Ok(false),
        }
    }

    fn waits_for_vector(&self, goal: &Goal) -> bool {
        let (Goal::Method { call: MethodCall { receiver: base, .. }, .. } | Goal::Field { base, .. }) = *goal else {
            return false;
        };
        let (base, is_glam) = (self.table.peel(&self.typed.exprs[base.id]).0, |ty: &Type| {
            matches!(self.table.peel(ty).0.con, Con::Glam(_))
        });
        self.waiting.iter().any(|(_, other)| {
            matches!(other, Goal::Binary(Operation { sides, .. }) if sides.iter().any(is_glam) && sides.iter().any(|side| self.table.peel(side).0 == base))
        })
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

    pub(super) fn unify_unless(&mut self, wait: bool, a: &Type, b: &Type, span: Span) -> Outcome<bool> {
        if wait { Ok(false) } else { self.unify(a, b, span).map(|()| true) }
    }

    /// `&&T` fits where `&T` is expected.
    fn coerce(&mut self, expr: &Expr, expected: &Type) -> Outcome<bool> {
        let mut actual = self.table.head(&self.typed.exprs[expr.id]);
        let ((found, has), (wanted, needs)) = (self.table.peel(&actual), self.table.peel(expected));
        if needs > 0 && self.table.is_open(&found) && !self.table.is_open(&wanted) {
            return Ok(false);
        }
        if needs > 0
            && has > 0
            && self.may_overload(&found)
            && found.con != wanted.con
            && !matches!(wanted.con, Con::Var(_))
        {
            // The two kinds of reference are not told apart, but `&mut` is not written where `&` would do.
            if matches!(expr.kind, ExprKind::Borrow { mutable: true, .. })
                && self.has_trait(Trait::Std("DerefMut"), &found)?
            {
                self.mutate(expr);
            }
            let target = self.autoderef(expr, |_, ty| Ok(ty.con == wanted.con))?;
            return self.unify_unless(false, &target, &wanted, expr.span);
        }
        if needs > 0 && has > needs && !self.table.is_open(&wanted) {
            self.typed.derefs.insert(expr.id, has - needs);
            (needs..has).for_each(|_| actual = self.table.head(&actual.args[0]));
        }
        self.unify_unless(false, &actual, expected, expr.span)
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
