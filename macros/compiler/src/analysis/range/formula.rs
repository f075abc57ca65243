//! Arithmetic that the host does before a launch. The runtime's `proof` module gives its meaning.
//!
//! A number may turn out unknown. A claim is a number too: it is proven if known and not negative.

use std::collections::{BTreeMap, HashMap};

use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};

use super::interval::Interval;
use crate::ir::Body;

/// Each launch evaluates the proof, on its stack, so past about this many steps checks are kept.
const MAX_STEPS: usize = 512;

/// The position of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Number(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Number(i64),
    Scalar(usize),
    SpecConstant(usize),
    Threads(usize),
    Groups(usize),
    GroupSize(usize),
    Apply(Operator, Number, Number),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Floor,
    Min,
    Max,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Less,
    Wrap,
    Given,
    Either,
}

/// If the last step gives a number that is not negative, no hoisted check can fail.
#[derive(Clone, Debug)]
pub struct Proof {
    pub steps: Vec<Step>,
    /// The bits of each [`Step::SpecConstant`].
    pub spec_constants: Vec<TokenStream>,
}

#[derive(Clone, Copy)]
struct Entry {
    step: Step,
    /// Holds whenever the number is known.
    range: Interval,
    /// It is known in every launch, given wide enough integers.
    total: bool,
}

/// Equal steps are shared.
#[derive(Default)]
pub(super) struct Formula {
    entries: Vec<Entry>,
    numbers: HashMap<Step, Number>,
}

impl Formula {
    pub(super) fn constant(&mut self, number: i128) -> Number {
        let narrow = i64::try_from(number).expect("only small polynomials are evaluated");
        self.leaf(Step::Number(narrow), Interval::point(number))
    }

    pub(super) fn leaf(&mut self, step: Step, range: Interval) -> Number {
        self.intern(Entry { step, range, total: true })
    }

    pub(super) fn range(&self, number: Number) -> Interval {
        self.entry(number).range
    }

    pub(super) fn is_total(&self, number: Number) -> bool {
        self.entry(number).total
    }

    /// The claim holds in every launch.
    pub(super) fn is_certain(&self, claim: Number) -> bool {
        self.is_total(claim) && self.range(claim).low >= 0
    }

    /// The number, if it is the same in every launch and far from overflowing.
    pub(super) fn as_constant(&self, number: Number) -> Option<i128> {
        let Entry { range, total, .. } = self.entry(number);
        (total && range.low == range.high && range.low.abs() < 1 << 48).then_some(range.low)
    }

    pub(super) fn plus(&mut self, number: Number, offset: i128) -> Number {
        let offset = self.constant(offset);
        self.apply(Operator::Add, number, offset)
    }

    pub(super) fn negate(&mut self, number: Number) -> Number {
        let zero = self.constant(0);
        self.apply(Operator::Sub, zero, number)
    }

    /// The better of two lower bounds, or of two ways to a claim.
    pub(super) fn either(&mut self, a: Option<Number>, b: Option<Number>) -> Option<Number> {
        match (a, b) {
            (Some(a), Some(b)) => Some(self.apply(Operator::Either, a, b)),
            _ => a.or(b),
        }
    }

    pub(super) fn apply(&mut self, operator: Operator, a: Number, b: Number) -> Number {
        if let Some(simpler) = self.simplify(operator, a, b) {
            return simpler;
        }
        let (x, y) = (self.entry(a), self.entry(b));
        let (range, defined) = bounds(operator, x, y);
        let total = if operator == Operator::Either { x.total || y.total } else { x.total && y.total && defined };
        let number = self.intern(Entry { step: Step::Apply(operator, a, b), range, total });
        self.as_constant(number).map_or(number, |constant| self.constant(constant))
    }

    /// Offsets move outwards, so that the claims for `x[i - 1]`, `x[i]` and `x[i + 1]` share all
    /// their other steps, and [`Formula::finish`] can keep the strongest alone.
    fn simplify(&mut self, operator: Operator, a: Number, b: Number) -> Option<Number> {
        let (x, y) = (self.entry(a), self.entry(b));
        let ((a_base, a_offset), (b_base, b_offset)) = (self.offset(a), self.offset(b));
        match (operator, self.as_constant(b)) {
            (Operator::Add | Operator::Sub, Some(0)) | (Operator::Mul | Operator::Floor, Some(1)) => Some(a),
            (Operator::Add, Some(offset)) if a_offset != 0 => Some(self.plus(a_base, a_offset + offset)),
            (Operator::Wrap, Some(least)) if x.range.is_within(Interval::new(least, least + 0xFFFF_FFFF)) => Some(a),
            (Operator::Given, _) if self.is_certain(a) => Some(b),
            (Operator::Given, _) if b_offset != 0 => {
                let inner = self.apply(operator, a, b_base);
                Some(self.plus(inner, b_offset))
            }
            (Operator::Either, _) if x.total && x.range.low >= y.range.high => Some(a),
            (Operator::Either, _) if y.total && y.range.low >= x.range.high => Some(b),
            (Operator::Min, _) if y.total && y.range.low >= x.range.high => Some(a),
            (Operator::Min, _) if x.total && x.range.low >= y.range.high => Some(b),
            (Operator::Either | Operator::Min, _) if a_base == b_base => {
                Some(if (a_offset > b_offset) == (operator == Operator::Either) { a } else { b })
            }
            (Operator::Either | Operator::Min, _) if a_offset != 0 => {
                let shifted = self.plus(b, -a_offset);
                let inner = self.apply(operator, a_base, shifted);
                Some(self.plus(inner, a_offset))
            }
            _ => None,
        }
    }

    fn offset(&self, number: Number) -> (Number, i128) {
        match self.entry(number).step {
            Step::Apply(Operator::Add, base, offset) => self.as_constant(offset).map(|offset| (base, offset)),
            _ => None,
        }
        .unwrap_or((number, 0))
    }

    fn entry(&self, number: Number) -> Entry {
        self.entries[number.0 as usize]
    }

    fn intern(&mut self, entry: Entry) -> Number {
        *self.numbers.entry(entry.step).or_insert_with(|| {
            self.entries.push(entry);
            Number(self.entries.len() as u32 - 1)
        })
    }

    /// Gives up the claims that would make the proof too long.
    pub(super) fn ration(&self, claims: &mut [Option<Number>]) {
        let (mut needed, mut count) = (vec![false; self.entries.len()], 0);
        for claim in claims.iter_mut().filter(|claim| claim.is_some_and(|claim| !self.is_certain(claim))) {
            let (mut pending, mut added) = (Vec::from_iter(claim.map(|claim| self.offset(claim).0)), Vec::new());
            while let Some(Number(position)) = pending.pop().filter(|_| count + added.len() <= MAX_STEPS) {
                if !std::mem::replace(&mut needed[position as usize], true) {
                    added.push(position as usize);
                    if let Step::Apply(_, a, b) = self.entries[position as usize].step {
                        pending.extend([a, b]);
                    }
                }
            }
            if count + added.len() <= MAX_STEPS {
                count += added.len();
            } else {
                added.into_iter().for_each(|position| needed[position] = false);
                *claim = None;
            }
        }
    }

    /// The steps that all of `claims` need, unless there is no claim.
    pub(super) fn finish(mut self, claims: &[Number], body: &Body) -> Option<Proof> {
        let mut strongest = BTreeMap::new();
        for (base, offset) in claims.iter().map(|&claim| self.offset(claim)) {
            strongest.entry(base).and_modify(|least: &mut i128| *least = offset.min(*least)).or_insert(offset);
        }
        let claims: Vec<_> = strongest.into_iter().map(|(base, offset)| self.plus(base, offset)).collect();
        let last = claims.into_iter().reduce(|a, b| self.apply(Operator::Given, a, b))?.0 as usize;

        let mut needed = vec![false; last + 1];
        needed[last] = true;
        for position in (0..=last).rev() {
            if let (true, Step::Apply(_, a, b)) = (needed[position], self.entries[position].step) {
                (needed[a.0 as usize], needed[b.0 as usize]) = (true, true);
            }
        }
        let mut proof = Proof { steps: Vec::new(), spec_constants: Vec::new() };
        let mut moved = Vec::new();
        for (entry, needed) in self.entries.iter().zip(needed) {
            moved.push(Number(proof.steps.len() as u32));
            proof.steps.push(match entry.step {
                _ if !needed => continue,
                Step::Apply(operator, a, b) => Step::Apply(operator, moved[a.0 as usize], moved[b.0 as usize]),
                Step::SpecConstant(spec_constant) => {
                    proof.spec_constants.push(body.spec_constants[spec_constant].bits.clone());
                    Step::SpecConstant(proof.spec_constants.len() - 1)
                }
                leaf => leaf,
            });
        }
        Some(proof)
    }
}

/// The range of a result, and whether known operands always give a known one.
fn bounds(operator: Operator, a: Entry, b: Entry) -> (Interval, bool) {
    let (x, y) = (a.range, b.range);
    match operator {
        Operator::Add => (x + y, true),
        Operator::Sub => (x - y, true),
        Operator::Mul => (x * y, true),
        Operator::Div => (x.quotient(y), y.low > 0),
        Operator::Rem => (x.remainder(y), y.low > 0),
        Operator::Floor => (x.quotient(y.max(Interval::point(1))), y.low > 0),
        Operator::Min => (x.min(y), true),
        Operator::Max => (x.max(y), true),
        Operator::And => (x.and(y), true),
        Operator::Or | Operator::Xor => (x.or(y), true),
        Operator::Shl => (x * y.shift_factor(), true),
        Operator::Shr => (x.quotient(y.shift_factor()), true),
        Operator::Less => (Interval::new((x.high < y.low).into(), (x.low < y.high).into()), true),
        Operator::Wrap => (y + Interval::new(0, 0xFFFF_FFFF), true),
        Operator::Given => (y, x.low >= 0),
        Operator::Either => match (a.total, b.total) {
            (true, true) => (x.max(y), true),
            (true, false) => (x.hull(x.max(y)), true),
            (false, true) => (y.hull(x.max(y)), true),
            (false, false) => (x.hull(y), true),
        },
    }
}

impl Proof {
    /// A Rust expression of type `fn(&Launch) -> bool`. It is a table, since rustc compiles data
    /// much faster than code.
    pub(crate) fn emit(&self, private: &TokenStream) -> TokenStream {
        let steps = self.steps.iter().map(|step| match *step {
            Step::Number(number) => quote!(Number(#number)),
            Step::Scalar(index) => quote!(Scalar(#index)),
            Step::SpecConstant(index) => quote!(SpecConstant(#index)),
            Step::Threads(axis) => quote!(Threads(#axis)),
            Step::Groups(axis) => quote!(Groups(#axis)),
            Step::GroupSize(axis) => quote!(GroupSize(#axis)),
            Step::Apply(operator, Number(a), Number(b)) => {
                let operator = format_ident!("{}", format!("{operator:?}"));
                quote!(Apply(#private::proof::Operator::#operator, #a, #b))
            }
        });
        let (spec_constants, count) = (&self.spec_constants, Literal::usize_unsuffixed(self.steps.len()));
        quote! {
            |__kernova_launch| #private::proof::holds(
                __kernova_launch,
                &const { [#(#spec_constants),*] },
                &[#(#private::proof::Step::#steps),*],
                &mut [::core::option::Option::None; #count],
            )
        }
    }
}
