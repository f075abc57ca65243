//! Polynomials with integer coefficients, in which `(r + 1) * n - r * n` is plainly `n`.

use std::ops::{Add, Mul, Neg, Sub};

use super::formula::Number;
use crate::ir::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Atom {
    /// The host can compute it before the launch.
    Launch(Number),
    /// Only a thread knows it.
    Thread(Value),
}

/// Terms and their factors are sorted, and no coefficient is zero, so equal polynomials compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Polynomial {
    terms: Vec<(Vec<Atom>, i128)>,
}

impl Polynomial {
    pub(super) fn constant(number: i128) -> Polynomial {
        Polynomial::sum(vec![(Vec::new(), number)])
    }

    pub(super) fn atom(atom: Atom) -> Polynomial {
        Polynomial { terms: vec![(vec![atom], 1)] }
    }

    fn sum(mut terms: Vec<(Vec<Atom>, i128)>) -> Polynomial {
        terms.sort();
        terms.dedup_by(|next, kept| {
            let alike = next.0 == kept.0;
            if alike {
                kept.1 += next.1;
            }
            alike
        });
        terms.retain(|term| term.1 != 0);
        Polynomial { terms }
    }

    /// The constant term comes first.
    pub(super) fn terms(&self) -> &[(Vec<Atom>, i128)] {
        &self.terms
    }

    pub(super) fn as_constant(&self) -> Option<i128> {
        match &self.terms[..] {
            [] => Some(0),
            [(factors, number)] if factors.is_empty() => Some(*number),
            _ => None,
        }
    }

    pub(super) fn plus(&self, number: i128) -> Polynomial {
        self + &Polynomial::constant(number)
    }

    /// Small enough to be worth following, and for a product of two not to overflow.
    pub(super) fn is_small(&self) -> bool {
        self.terms.len() <= 32
            && self.terms.iter().all(|(factors, number)| factors.len() <= 6 && number.abs() < 1 << 40)
    }

    /// An equal polynomial modulo 2³², in which `u32::MAX` has become -1.
    pub(super) fn reduced(self) -> Polynomial {
        Polynomial::sum(self.terms.into_iter().map(|(factors, number)| (factors, (number as i32).into())).collect())
    }

    /// The atoms that only a thread knows, with repeats.
    pub(super) fn thread_atoms(&self) -> impl Iterator<Item = Value> + '_ {
        self.terms.iter().flat_map(|term| &term.0).filter_map(|atom| match *atom {
            Atom::Thread(value) => Some(value),
            Atom::Launch(_) => None,
        })
    }

    pub(super) fn is_launch(&self) -> bool {
        self.thread_atoms().next().is_none()
    }

    /// The terms that need no thread.
    pub(super) fn launch_part(&self) -> Polynomial {
        let is_launch = |factors: &[Atom]| factors.iter().all(|atom| matches!(atom, Atom::Launch(_)));
        Polynomial { terms: self.terms.iter().filter(|term| is_launch(&term.0)).cloned().collect() }
    }

    /// `(factor, rest)` such that this is `factor * value + rest`, and `rest` is free of `value`.
    pub(super) fn split(&self, value: Value) -> (Polynomial, Polynomial) {
        let (mut factor, mut rest) = (Vec::new(), Vec::new());
        for mut term in self.terms.iter().cloned() {
            match term.0.iter().position(|&atom| atom == Atom::Thread(value)) {
                Some(position) => {
                    term.0.remove(position);
                    factor.push(term);
                }
                None => rest.push(term),
            }
        }
        (Polynomial::sum(factor), Polynomial { terms: rest })
    }

    /// A guess at the sign: that of a term of the highest degree.
    pub(super) fn looks_positive(&self) -> bool {
        self.terms.iter().max_by_key(|term| term.0.len()).is_some_and(|term| term.1 > 0)
    }

    /// The quotient, if the divisor is a single term and divides each of these.
    pub(super) fn divided_by(&self, divisor: &Polynomial) -> Option<Polynomial> {
        let [(atoms, number)] = &divisor.terms[..] else { return None };
        let mut terms = self.terms.clone();
        for (factors, coefficient) in &mut terms {
            for atom in atoms {
                factors.remove(factors.iter().position(|factor| factor == atom)?);
            }
            *coefficient = (*coefficient % number == 0).then(|| *coefficient / number)?;
        }
        Some(Polynomial::sum(terms))
    }
}

impl Add for &Polynomial {
    type Output = Polynomial;

    fn add(self, other: &Polynomial) -> Polynomial {
        Polynomial::sum([&self.terms[..], &other.terms[..]].concat())
    }
}

impl Neg for &Polynomial {
    type Output = Polynomial;

    fn neg(self) -> Polynomial {
        Polynomial { terms: self.terms.iter().map(|(factors, number)| (factors.clone(), -number)).collect() }
    }
}

impl Sub for &Polynomial {
    type Output = Polynomial;

    fn sub(self, other: &Polynomial) -> Polynomial {
        self + &-other
    }
}

impl Mul for &Polynomial {
    type Output = Polynomial;

    fn mul(self, other: &Polynomial) -> Polynomial {
        let mut terms = Vec::with_capacity(self.terms.len() * other.terms.len());
        for (left, a) in &self.terms {
            for (right, b) in &other.terms {
                let mut factors = [&left[..], &right[..]].concat();
                factors.sort();
                terms.push((factors, a * b));
            }
        }
        Polynomial::sum(terms)
    }
}
