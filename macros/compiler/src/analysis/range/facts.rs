//! What the enclosing conditions say, and what a check's own condition asks.

use super::formula::{Number, Operator};
use super::polynomial::Polynomial;
use super::search::{Prover, Side};
use crate::ir::{Binary, Compare, Condition, Op, Ty, Unary, Value};

/// The most parts of one condition that are read.
const MAX_PARTS: usize = 64;

/// `claim` is not negative, provided that none of `sides` is.
#[derive(Clone)]
pub(super) struct Inequality {
    pub(super) claim: Polynomial,
    pub(super) sides: Vec<Polynomial>,
}

pub(super) enum Fact {
    Inequality {
        inequality: Inequality,
        /// The search is inside an attempt that relies on it.
        busy: bool,
    },
    /// This condition has this value. Recognising it again takes no arithmetic, so no side condition.
    Truth(Condition, bool),
    /// If this claim holds, no thread gets here.
    Unless(Number),
}

impl Prover<'_> {
    pub(super) fn assume(&mut self, condition: Value, truth: bool) {
        let mut pending = vec![(condition, truth)];
        for _ in 0..MAX_PARTS {
            let Some((condition, truth)) = pending.pop() else { break };
            self.learn(Fact::Truth(Condition::Holds(condition), truth));
            if let Some(never) = self.at_launch(condition, !truth) {
                self.learn(Fact::Unless(never));
            }
            match (&self.terms.body[condition].op, truth) {
                (&Op::Unary(Unary::Not, inner), _) => pending.push((inner, !truth)),
                (&Op::Binary(Binary::And, a, b), true) | (&Op::Binary(Binary::Or, a, b), false) => {
                    pending.extend([(b, truth), (a, truth)]);
                }
                (&Op::Get(flag), _) => pending.extend(self.flags.get(&(flag, truth)).map(|&implied| (implied, true))),
                (&Op::Compare(op, a, b), _) => self.assume_comparison(if truth { op } else { op.negated() }, a, b),
                _ => {}
            }
        }
    }

    /// A loop whose body runs is not empty.
    pub(super) fn assume_entered(&mut self, start: Value, end: Value) {
        if let (Some(first), Some(limit)) = (self.terms.launch_value(start), self.terms.launch_value(end)) {
            let empty = self.terms.formula.apply(Operator::Sub, first, limit);
            self.learn(Fact::Unless(empty));
            self.assume_order(start, end, 1);
        }
    }

    fn assume_comparison(&mut self, op: Compare, a: Value, b: Value) {
        match op {
            Compare::Gt | Compare::Ge => self.assume_comparison(op.swapped(), b, a),
            Compare::Lt => self.assume_order(a, b, 1),
            Compare::Le => self.assume_order(a, b, 0),
            Compare::Eq => [(a, b), (b, a)].into_iter().for_each(|(a, b)| self.assume_order(a, b, 0)),
            Compare::Ne => {
                let (Some(a), Some(b)) = (self.terms.get(a), self.terms.get(b)) else { return };
                // Numbers that differ once wrapped differed before, so a weak order is a strict one.
                let gap = &a.polynomial - &b.polynomial;
                for gap in [-&gap, gap] {
                    if self.rules_out_an_end(&gap) {
                        self.learn_inequality(Inequality { claim: gap.plus(-1), sides: vec![gap] });
                    }
                }
            }
        }
    }

    /// A guess at whether `gap` is never negative. `x != w - 1` is meant to rule out the last `x`,
    /// not the first, and `x != 5` neither.
    fn rules_out_an_end(&self, gap: &Polynomial) -> bool {
        let offset = gap.launch_part();
        match offset.as_constant() {
            _ if gap.is_launch() => true,
            Some(offset) => offset == 0 || self.terms.range_of(gap).low >= 0,
            None => offset.looks_positive(),
        }
    }

    /// `a + gap <= b`.
    fn assume_order(&mut self, a: Value, b: Value, gap: i128) {
        if gap == 1 && self.terms.body[a].ty == Ty::U32 {
            self.learn(Fact::Truth(Condition::Below { index: a, len: b }, true));
        }
        if let (Some(a), Some(b)) = (self.bound(a, Side::Lower), self.bound(b, Side::Upper)) {
            let claim = (&b.polynomial - &a.polynomial).plus(-gap);
            self.learn_inequality(Inequality { claim, sides: a.side.into_iter().chain(b.side).collect() });
        }
    }

    fn learn_inequality(&mut self, inequality: Inequality) {
        let range = self.terms.range_of(&inequality.claim);
        let is_possible = inequality.sides.is_empty() || range.high >= 0;
        if inequality.claim.is_small() && range.low < 0 && is_possible {
            self.learn(Fact::Inequality { inequality, busy: false });
        }
    }

    /// A claim that implies that the check passes wherever it is reached, if there is any hope.
    pub(super) fn passes(&mut self, condition: Condition) -> Option<Number> {
        let mut claim = match condition {
            _ if self.knows(condition, true) => self.certain(),
            Condition::Holds(condition) => self.has_truth(condition, true, &mut { MAX_PARTS })?,
            Condition::Below { index, len } => self.ordered(index, len, 1)?,
        };
        if !self.terms.formula.is_certain(claim) {
            let excuses = self.facts[self.horizon()..].iter().filter_map(|fact| match *fact {
                Fact::Unless(never) if self.terms.formula.range(never).high >= 0 => Some(never),
                _ => None,
            });
            // Joined from the outside in, they share their steps with those of the checks before.
            let excuses: Vec<_> = excuses.collect();
            let never = excuses.into_iter().reduce(|a, b| self.terms.formula.apply(Operator::Either, a, b));
            claim = self.terms.formula.either(Some(claim), never)?;
        }
        Some(claim)
    }

    fn knows(&self, condition: Condition, truth: bool) -> bool {
        self.facts[self.horizon()..]
            .iter()
            .any(|fact| matches!(*fact, Fact::Truth(c, t) if (c, t) == (condition, truth)))
    }

    fn has_truth(&mut self, condition: Value, truth: bool, parts: &mut usize) -> Option<Number> {
        *parts = parts.checked_sub(1)?;
        if self.knows(Condition::Holds(condition), truth) {
            return Some(self.certain());
        }
        let by_parts = self.has_truth_by_parts(condition, truth, parts);
        if self.is_certain(by_parts) { by_parts } else { self.at_launch(condition, truth).or(by_parts) }
    }

    fn has_truth_by_parts(&mut self, condition: Value, truth: bool, parts: &mut usize) -> Option<Number> {
        match self.terms.body[condition].op {
            Op::Unary(Unary::Not, inner) => self.has_truth(inner, !truth, parts),
            Op::Binary(op @ (Binary::And | Binary::Or), a, b) => {
                let (a, b) = (self.has_truth(a, truth, parts), self.has_truth(b, truth, parts));
                if (op == Binary::And) == truth { self.given(a, b) } else { self.terms.formula.either(a, b) }
            }
            Op::Compare(op, a, b) => match if truth { op } else { op.negated() } {
                Compare::Lt => self.ordered(a, b, 1),
                Compare::Le => self.ordered(a, b, 0),
                Compare::Gt => self.ordered(b, a, 1),
                Compare::Ge => self.ordered(b, a, 0),
                Compare::Eq => {
                    let (below, above) = (self.ordered(a, b, 0), self.ordered(b, a, 0));
                    self.given(below, above)
                }
                Compare::Ne => {
                    let (below, above) = (self.ordered(a, b, 1), self.ordered(b, a, 1));
                    self.terms.formula.either(below, above)
                }
            },
            _ => None,
        }
    }

    /// The exact claim that a `Bool` which the host can compute has this value.
    fn at_launch(&mut self, condition: Value, truth: bool) -> Option<Number> {
        let number = self.terms.launch_value(condition)?;
        let formula = &mut self.terms.formula;
        let claim = if truth { formula.plus(number, -1) } else { formula.negate(number) };
        (formula.range(claim).high >= 0).then_some(claim)
    }

    /// A claim that implies `a + gap <= b`.
    fn ordered(&mut self, a: Value, b: Value, gap: i128) -> Option<Number> {
        if self.terms.get(a)?.range.high + gap <= self.terms.get(b)?.range.low {
            return Some(self.certain());
        }
        let (a, b) = (self.bound(a, Side::Upper)?, self.bound(b, Side::Lower)?);
        let sides = self.prove_all(a.side.iter().chain(&b.side))?;
        let claim = self.prove(&(&b.polynomial - &a.polynomial).plus(-gap));
        self.given(Some(sides), claim)
    }
}
