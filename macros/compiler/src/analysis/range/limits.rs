//! What its definition says about an atom: a position is below its extent, a remainder below its
//! divisor, and so on.

use super::formula::{Number, Operator};
use super::polynomial::{Atom, Polynomial};
use super::search::{Goal, Need, Prover, Side};
use crate::ir::{Binary, Op, Value};

/// A range this wide comes from a type rather than from what the program means.
const WIDE: i128 = 1 << 16;

/// The right operand of a division, or what a shift divides by.
#[derive(Clone, Copy)]
enum Divisor {
    Value(Value),
    Literal(i128),
}

impl Prover<'_> {
    pub(super) fn by_definition(&mut self, goal: &Goal) -> Option<Number> {
        self.by_operation(goal).or_else(|| self.by_range(goal))
    }

    fn by_operation(&mut self, goal: &Goal) -> Option<Number> {
        match (&self.terms.operation(goal.atom), goal.side) {
            (&Op::Builtin(position), Side::Upper) => {
                let extent = self.terms.extent(position)?;
                self.up_to(goal, &self.terms.lift(extent).plus(-1))
            }
            (Op::Bound, _) => self.by_loop(goal),
            (Op::Get(variable), Side::Upper) => self.up_to_value(goal, *self.terms.ceilings.get(variable)?, 0),
            (&Op::Select(condition, a, b), _) => {
                let mut case = |truth, value| {
                    self.scoped(|prover| {
                        prover.assume(condition, truth);
                        prover.up_to_value(goal, value, 0)
                    })
                };
                let (a, b) = (case(true, a)?, case(false, b)?);
                Some(self.terms.formula.apply(Operator::Min, a, b))
            }
            (&Op::Binary(Binary::Min, a, b), Side::Upper) | (&Op::Binary(Binary::Max, a, b), Side::Lower) => {
                self.one_of(goal, |prover| prover.up_to_value(goal, b, 0), |prover| prover.up_to_value(goal, a, 0))
            }
            (&Op::Binary(Binary::Min | Binary::Max, a, b), _) => {
                let (a, b) = (self.up_to_value(goal, a, 0)?, self.up_to_value(goal, b, 0)?);
                Some(self.terms.formula.apply(Operator::Min, a, b))
            }
            (&Op::Binary(Binary::And, a, b), Side::Upper) => {
                self.one_of(goal, |prover| prover.up_to_natural(goal, b), |prover| prover.up_to_natural(goal, a))
            }
            (&Op::Binary(Binary::Rem, a, b), _) => self.by_remainder(goal, a, b),
            (&Op::Binary(Binary::Div, a, b), _) => self.by_quotient(goal, a, Divisor::Value(b)),
            (&Op::Binary(Binary::Shr, a, b), _) => {
                self.by_quotient(goal, a, Divisor::Literal(1 << (self.terms.body.constant(b)? % 32)))
            }
            _ => None,
        }
    }

    /// One hoisted check that a correct launch fails turns all of them back on. So the range of data,
    /// which is seldom filled, may settle a check at compile time, but may not hoist it.
    fn by_range(&mut self, goal: &Goal) -> Option<Number> {
        let term = self.terms.get(goal.atom)?;
        let end = if goal.side == Side::Lower { term.range.low } else { term.range.high };
        let is_meant = end.abs() < WIDE && (!term.data || (goal.side == Side::Lower && end >= 0));
        if !is_meant && goal.need == Need::Size {
            return None;
        }
        let found = self.up_to(goal, &Polynomial::constant(end));
        if is_meant || self.is_certain(found) { found } else { None }
    }

    fn by_loop(&mut self, goal: &Goal) -> Option<Number> {
        let [start, end, step] = *self.terms.loops.get(&goal.atom)?;
        if goal.side == Side::Lower {
            return self.up_to_value(goal, start, 0);
        }
        let last_turn = |prover: &mut Self| {
            let [start, end, step] = [start, end, step].map(|value| prover.terms.launch_value(value));
            let (start, end, step, formula) = (start?, end?, step?, &mut prover.terms.formula);
            if formula.as_constant(step) == Some(1) {
                return None;
            }
            let length = formula.apply(Operator::Sub, end, start);
            let length = formula.plus(length, -1);
            let turns = formula.apply(Operator::Floor, length, step);
            let distance = formula.apply(Operator::Mul, turns, step);
            let last = formula.apply(Operator::Add, start, distance);
            prover.up_to_number(goal, last)
        };
        self.one_of(goal, |prover| prover.up_to_value(goal, end, -1), last_turn)
    }

    fn by_remainder(&mut self, goal: &Goal, a: Value, b: Value) -> Option<Number> {
        if goal.side == Side::Lower && self.terms.get(goal.atom)?.range.low >= 0 {
            return None;
        }
        let positive = self.at_least(b, 1)?;
        let by_divisor = |prover: &mut Self| {
            let bound = prover.bound(b, Side::Upper)?;
            let (side, most) = (prover.prove_all(&bound.side)?, bound.polynomial.plus(-1));
            let found = prover.up_to(goal, &if goal.side == Side::Upper { most } else { -&most });
            prover.given(Some(side), found)
        };
        let by_dividend = |prover: &mut Self| {
            if goal.side == Side::Upper {
                return prover.up_to_natural(goal, a);
            }
            let natural = prover.at_least(a, 0)?;
            let found = prover.up_to(goal, &Polynomial::constant(0));
            prover.given(Some(natural), found)
        };
        let found = self.one_of(goal, by_divisor, by_dividend);
        self.given(Some(positive), found)
    }

    fn by_quotient(&mut self, goal: &Goal, a: Value, b: Divisor) -> Option<Number> {
        let natural = self.at_least(a, 0)?;
        let positive = match b {
            Divisor::Value(b) => self.at_least(b, 1)?,
            Divisor::Literal(_) => self.certain(),
        };
        let by_extremes = |prover: &mut Self| {
            let dividend = prover.extreme(a, goal.side)?;
            let divisor = match b {
                Divisor::Value(b) => {
                    prover.extreme(b, if goal.side == Side::Upper { Side::Lower } else { Side::Upper })?
                }
                Divisor::Literal(number) => prover.terms.formula.constant(number),
            };
            let limit = prover.terms.formula.apply(Operator::Floor, dividend, divisor);
            prover.up_to_number(goal, limit)
        };
        let found = self.one_of(goal, |prover| prover.by_product(goal, a, b), by_extremes);
        let found = self.given(Some(positive), found);
        self.given(Some(natural), found)
    }

    /// `a / b * b` lies between `a - b + 1` and `a`, and `a / b` is at most `a`.
    fn by_product(&mut self, goal: &Goal, a: Value, b: Divisor) -> Option<Number> {
        let (divisor, mut sides) = match b {
            Divisor::Value(b) => {
                let (lower, upper) = (self.bound(b, Side::Lower)?, self.bound(b, Side::Upper)?);
                (lower.polynomial, lower.side.into_iter().chain(upper.side).collect())
            }
            Divisor::Literal(number) => (Polynomial::constant(number), Vec::new()),
        };
        let Some(multiple) = goal.factor.divided_by(&divisor) else {
            let found = if goal.side == Side::Upper { self.up_to_value(goal, a, 0) } else { None };
            return found.filter(|_| goal.need == Need::Sign && self.is_certain(found));
        };
        let dividend = self.bound(a, goal.side)?;
        sides.extend(dividend.side);
        let sides = self.prove_all(&sides)?;
        let quotient = Polynomial::atom(Atom::Thread(goal.atom));
        let remainder = &dividend.polynomial - &(&divisor * &quotient);
        let polynomial = &(&goal.factor * &quotient) + &goal.rest;
        let found = match goal.side {
            Side::Upper => self.subtract(&polynomial, &-&multiple, &remainder, goal.need),
            Side::Lower => self.subtract(&polynomial, &multiple, &(&divisor - &remainder).plus(-1), goal.need),
        };
        self.given(Some(sides), found)
    }

    fn one_of(
        &mut self,
        goal: &Goal,
        first: impl FnOnce(&mut Self) -> Option<Number>,
        second: impl FnOnce(&mut Self) -> Option<Number>,
    ) -> Option<Number> {
        let first = first(self);
        if goal.need == Need::Sign && self.is_certain(first) {
            return first;
        }
        let second = second(self);
        self.terms.formula.either(first, second)
    }

    /// The atom does not pass `value + offset`.
    fn up_to_value(&mut self, goal: &Goal, value: Value, offset: i128) -> Option<Number> {
        let bound = self.bound(value, goal.side)?;
        let side = self.prove_all(&bound.side)?;
        let found = self.up_to(goal, &bound.polynomial.plus(offset));
        self.given(Some(side), found)
    }

    /// The atom does not pass `value`, unless that is negative.
    fn up_to_natural(&mut self, goal: &Goal, value: Value) -> Option<Number> {
        let natural = self.at_least(value, 0)?;
        let found = self.up_to_value(goal, value, 0);
        self.given(Some(natural), found)
    }

    fn at_least(&mut self, value: Value, least: i128) -> Option<Number> {
        if self.terms.get(value)?.range.low >= least {
            return Some(self.certain());
        }
        let bound = self.bound(value, Side::Lower)?;
        self.prove_all(bound.side.iter().chain([&bound.polynomial.plus(-least)]))
    }

    /// A number that the value does not pass in any thread.
    fn extreme(&mut self, value: Value, side: Side) -> Option<Number> {
        let bound = self.bound(value, side)?;
        let fits = self.prove_all(&bound.side)?;
        let extreme = match side {
            Side::Lower => self.least(&bound.polynomial, Need::Size)?,
            Side::Upper => {
                let least = self.least(&-&bound.polynomial, Need::Size)?;
                self.terms.formula.negate(least)
            }
        };
        self.given(Some(fits), Some(extreme))
    }
}
