//! Finds a lower bound of a polynomial that holds in every thread, as a number that the host computes.
//!
//! Atoms that only a thread knows are eliminated one at a time, the latest first, each by a condition
//! that mentions it or by its definition. Which way is best may depend on the launch, so all are kept.

use std::collections::HashMap;

use super::facts::{Fact, Inequality};
use super::flags::{Flags, flags};
use super::formula::{Number, Operator};
use super::polynomial::Polynomial;
use super::terms::Terms;
use crate::ir::Value;

/// These keep the time near linear and the stack small. A search that runs out keeps its check.
const FUEL_PER_CHECK: u32 = 400;
const FUEL_PER_KERNEL: u32 = 20_000;
const MAX_DEPTH: u32 = 32;
const MAX_FACTS: usize = 256;
/// The most conditions on one atom that are tried, the innermost first.
const MAX_TRIES: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Lower,
    Upper,
}

/// What matters about a lower bound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// Only whether it is negative. The result is then a claim, and may be no bound at all.
    Sign,
    Size,
}

/// A polynomial that bounds a value, provided that `side` is not negative.
pub(super) struct Bound {
    pub(super) polynomial: Polynomial,
    pub(super) side: Option<Polynomial>,
}

/// The polynomial `factor * atom + rest`, whose `factor` has been shown to have the sign that makes
/// it least when the atom is at this side of its range.
pub(super) struct Goal {
    pub(super) atom: Value,
    pub(super) side: Side,
    pub(super) factor: Polynomial,
    pub(super) rest: Polynomial,
    pub(super) need: Need,
}

pub(super) struct Prover<'a> {
    pub(super) terms: Terms<'a>,
    pub(super) facts: Vec<Fact>,
    pub(super) flags: Flags,
    /// Claims that were found under exactly the present facts.
    proven: HashMap<Polynomial, Number>,
    fuel: u32,
    reserve: u32,
    depth: u32,
}

impl<'a> Prover<'a> {
    pub(super) fn new(terms: Terms<'a>) -> Self {
        let flags = flags(terms.body);
        Prover { terms, flags, facts: Vec::new(), proven: HashMap::new(), fuel: 0, reserve: FUEL_PER_KERNEL, depth: 0 }
    }

    pub(super) fn refuel(&mut self) {
        let taken = self.reserve.min(FUEL_PER_CHECK - self.fuel);
        self.reserve -= taken;
        self.fuel += taken;
    }

    pub(super) fn learn(&mut self, fact: Fact) {
        self.proven.clear();
        self.facts.push(fact);
    }

    /// Forgets the facts that `scope` learns.
    pub(super) fn scoped<T>(&mut self, scope: impl FnOnce(&mut Self) -> T) -> T {
        let count = self.facts.len();
        let result = scope(self);
        self.facts.truncate(count);
        self.proven.clear();
        result
    }

    /// The position of the oldest fact that is still consulted.
    pub(super) fn horizon(&self) -> usize {
        self.facts.len().saturating_sub(MAX_FACTS)
    }

    pub(super) fn certain(&mut self) -> Number {
        self.terms.formula.constant(0)
    }

    pub(super) fn is_certain(&self, claim: Option<Number>) -> bool {
        claim.is_some_and(|claim| self.terms.formula.is_certain(claim))
    }

    pub(super) fn given(&mut self, claim: Option<Number>, result: Option<Number>) -> Option<Number> {
        Some(self.terms.formula.apply(Operator::Given, claim?, result?))
    }

    /// Wrapping raises a polynomial that is too small and lowers one that is too large, so each side
    /// has to rule out only one of the two.
    pub(super) fn bound(&self, value: Value, side: Side) -> Option<Bound> {
        let term = self.terms.get(value)?;
        let polynomial = term.polynomial.clone();
        let side = (!term.exact).then(|| match side {
            Side::Upper => polynomial.plus(-term.limits.low),
            Side::Lower => (-&polynomial).plus(term.limits.high),
        });
        Some(Bound { polynomial, side })
    }

    /// A claim that implies that the polynomial is not negative.
    pub(super) fn prove(&mut self, polynomial: &Polynomial) -> Option<Number> {
        if let Some(&claim) = self.proven.get(polynomial) {
            return Some(claim);
        }
        let claim = self.least(polynomial, Need::Sign)?;
        self.proven.insert(polynomial.clone(), claim);
        Some(claim)
    }

    pub(super) fn prove_all<'p>(&mut self, polynomials: impl IntoIterator<Item = &'p Polynomial>) -> Option<Number> {
        let mut all = self.certain();
        for polynomial in polynomials {
            let claim = self.prove(polynomial);
            all = self.given(Some(all), claim)?;
        }
        Some(all)
    }

    pub(super) fn least(&mut self, polynomial: &Polynomial, need: Need) -> Option<Number> {
        if need == Need::Sign {
            let range = self.terms.range_of(polynomial);
            if range.low >= 0 || range.high < 0 {
                return (range.low >= 0).then(|| self.certain());
            }
        }
        let Some(atom) = polynomial.thread_atoms().max() else { return self.at_launch_time(polynomial, need) };
        if self.fuel == 0 || self.depth == MAX_DEPTH || !polynomial.is_small() {
            return None;
        }
        self.fuel -= 1;
        self.depth += 1;
        let best = self.eliminate(polynomial, atom, need);
        self.depth -= 1;
        best
    }

    fn eliminate(&mut self, polynomial: &Polynomial, atom: Value, need: Need) -> Option<Number> {
        let (mut best, mut tries) = (None, 0);
        for position in (self.horizon()..self.facts.len()).rev() {
            if let Fact::Inequality { inequality, .. } = &self.facts[position]
                && tries < MAX_TRIES
                && inequality.claim.thread_atoms().any(|other| other == atom)
            {
                tries += 1;
                let found = self.with_fact(position, |prover, fact| prover.apply(polynomial, atom, fact, need));
                best = self.terms.formula.either(best, found);
                if need == Need::Sign && self.is_certain(best) {
                    return best;
                }
            }
        }
        let found = self.goal(polynomial, atom, need).and_then(|(goal, sign)| {
            let found = self.by_definition(&goal);
            self.given(Some(sign), found)
        });
        self.terms.formula.either(best, found)
    }

    /// Also gives the claim about the factor's sign.
    fn goal(&mut self, polynomial: &Polynomial, atom: Value, need: Need) -> Option<(Goal, Number)> {
        let (factor, rest) = polynomial.split(atom);
        let (side, sign) = if factor.looks_positive() {
            (Side::Lower, self.prove(&factor)?)
        } else {
            (Side::Upper, self.prove(&-&factor)?)
        };
        Some((Goal { atom, side, factor, rest, need }, sign))
    }

    /// No attempt uses a fact twice, or to prove that fact's own side conditions.
    fn with_fact(
        &mut self,
        position: usize,
        attempt: impl FnOnce(&mut Self, &Inequality) -> Option<Number>,
    ) -> Option<Number> {
        let Fact::Inequality { inequality, busy: busy @ false } = &mut self.facts[position] else { return None };
        *busy = true;
        let inequality = inequality.clone();
        let found = attempt(self, &inequality).and_then(|found| {
            let sides = self.prove_all(&inequality.sides);
            self.given(sides, Some(found))
        });
        self.facts[position] = Fact::Inequality { inequality, busy: false };
        found
    }

    /// Uses a fact that mentions `atom`, if it points the right way.
    fn apply(&mut self, polynomial: &Polynomial, atom: Value, fact: &Inequality, need: Need) -> Option<Number> {
        let (scale, rest) = fact.claim.split(atom);
        if scale.looks_positive() != polynomial.split(atom).0.looks_positive() {
            return None;
        }
        // From `4 * i < n`, a division gives a tighter limit than any multiple of the fact.
        if scale.as_constant().is_none_or(|scale| scale.abs() > 1) && scale.is_launch() && rest.is_launch() {
            let (goal, sign) = self.goal(polynomial, atom, need)?;
            let divisor = self.terms.evaluate(&if goal.side == Side::Lower { scale } else { -&scale })?;
            let rest = self.terms.evaluate(&rest)?;
            let quotient = self.terms.formula.apply(Operator::Floor, rest, divisor);
            let limit = if goal.side == Side::Lower { self.terms.formula.negate(quotient) } else { quotient };
            let found = self.up_to_number(&goal, limit);
            return self.given(Some(sign), found);
        }
        let mut pivots = std::iter::once(atom).chain(fact.claim.thread_atoms());
        let multiple = pivots.find_map(|pivot| {
            polynomial.split(pivot).0.divided_by(&fact.claim.split(pivot).0).filter(Polynomial::looks_positive)
        })?;
        self.subtract(polynomial, &multiple, &fact.claim, need)
    }

    /// Bounds a polynomial by what is left of it without a multiple of something that is not negative.
    pub(super) fn subtract(
        &mut self,
        polynomial: &Polynomial,
        multiple: &Polynomial,
        fact: &Polynomial,
        need: Need,
    ) -> Option<Number> {
        let sign = self.prove(multiple)?;
        let found = self.least(&(polynomial - &(multiple * fact)), need);
        self.given(Some(sign), found)
    }

    /// Under `if n > 0`, `n - 1` needs no test at launch.
    fn at_launch_time(&mut self, polynomial: &Polynomial, need: Need) -> Option<Number> {
        for position in (self.horizon()..self.facts.len()).rev() {
            if let Fact::Inequality { inequality, busy: false } = &self.facts[position]
                && need == Need::Sign
                && inequality.claim.is_launch()
                && self.terms.range_of(&(polynomial - &inequality.claim)).low >= 0
                && inequality.sides.iter().all(|side| self.terms.range_of(side).low >= 0)
            {
                return Some(self.certain());
            }
        }
        self.terms.evaluate(polynomial)
    }

    /// Continues with a limit in place of the goal's atom.
    pub(super) fn up_to(&mut self, goal: &Goal, limit: &Polynomial) -> Option<Number> {
        if !limit.is_small() {
            return None;
        }
        self.least(&(&(&goal.factor * limit) + &goal.rest), goal.need)
    }

    pub(super) fn up_to_number(&mut self, goal: &Goal, limit: Number) -> Option<Number> {
        let found = self.up_to(goal, &self.terms.lift(limit));
        if self.terms.formula.is_total(limit) {
            return found;
        }
        // The limit may have cancelled out, but the result still holds only where it is known.
        let known = self.terms.formula.apply(Operator::Less, limit, limit);
        self.given(Some(known), found)
    }
}
