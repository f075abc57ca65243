//! Describes each `Bool`, `U32` and `I32` value as a polynomial that equals it modulo 2³².
//!
//! Sums, products and casts between the two integer types wrap alike, so they are followed with no
//! regard for overflow: only the ends of a chain must be shown to fit. Any other value is an atom.

use std::collections::HashMap;

use super::formula::{Formula, Number, Operator, Step};
use super::interval::Interval;
use super::polynomial::{Atom, Polynomial};
use crate::ir::{
    Axis, Binary, Body, Builtin, Compare, Format, GroupSize, Kernel, Op, Size, Stmt, Ty, Unary, Value, Variable,
};

#[derive(Clone)]
pub(super) struct Term {
    pub(super) polynomial: Polynomial,
    /// Of the value itself, whether or not the polynomial wraps.
    pub(super) range: Interval,
    /// Of its type.
    pub(super) limits: Interval,
    /// The polynomial never wraps.
    pub(super) exact: bool,
    /// It depends on memory, on a variable or on something else that no launch bounds.
    pub(super) data: bool,
}

pub(super) struct Terms<'a> {
    pub(super) body: &'a Body,
    pub(super) formula: Formula,
    group_size: GroupSize,
    terms: Vec<Option<Term>>,
    compared: Vec<bool>,
    /// The first value of each variable that never grows.
    pub(super) ceilings: HashMap<Variable, Value>,
    /// The start, end and step of each loop index.
    pub(super) loops: HashMap<Value, [Value; 3]>,
}

impl<'a> Terms<'a> {
    pub(super) fn new(kernel: &'a Kernel) -> Self {
        let body = &kernel.body;
        let mut terms = Terms {
            body,
            formula: Formula::default(),
            group_size: kernel.group_size,
            terms: vec![None; body.values.len()],
            compared: vec![false; body.values.len()],
            ceilings: HashMap::new(),
            loops: HashMap::new(),
        };
        body.block.iter().for_each(|stmt| stmt.walk(&mut |stmt| terms.survey(stmt)));
        for value in (0..body.values.len() as u32).map(Value).filter(|&value| body[value].op.is_free()) {
            terms.define(value);
        }
        for stmt in &body.block {
            stmt.walk(&mut |stmt| match stmt {
                Stmt::Define(value) | Stmt::For { index: value, .. } => terms.define(*value),
                Stmt::LoadVector { values, .. } | Stmt::Native { results: values, .. } => {
                    values.iter().for_each(|&value| terms.define(value))
                }
                _ => {}
            });
        }
        terms
    }

    fn survey(&mut self, stmt: &Stmt) {
        match *stmt {
            Stmt::Define(value) => {
                if let Op::Compare(_, a, b) = self.body[value].op {
                    (self.compared[a.index()], self.compared[b.index()]) = (true, true);
                }
            }
            Stmt::Declare(variable, first) if self.body[variable].ty == Ty::U32 => {
                self.ceilings.insert(variable, first);
            }
            Stmt::Set(variable, value) if !shrinks(self.body, variable, value) => _ = self.ceilings.remove(&variable),
            Stmt::For { index, start, end, step, .. } => _ = self.loops.insert(index, [start, end, step]),
            _ => {}
        }
    }

    pub(super) fn get(&self, value: Value) -> Option<&Term> {
        self.terms[value.index()].as_ref()
    }

    /// A value's operation, with `a - a / b * b` read as the remainder that it is.
    pub(super) fn operation(&self, value: Value) -> Op {
        let op = |value: Value| &self.body[value].op;
        if let Op::Binary(Binary::Sub, a, product) = *op(value)
            && let Op::Binary(Binary::Mul, x, y) = *op(product)
            && let Some((_, b)) = [(x, y), (y, x)].into_iter().find(|&(q, b)| *op(q) == Op::Binary(Binary::Div, a, b))
        {
            return Op::Binary(Binary::Rem, a, b);
        }
        op(value).clone()
    }

    pub(super) fn range_of(&self, polynomial: &Polynomial) -> Interval {
        let mut sum = Interval::point(0);
        for (factors, coefficient) in polynomial.terms() {
            let mut product = Interval::point(*coefficient);
            for atom in factors {
                product = product
                    * match *atom {
                        Atom::Launch(number) => self.formula.range(number),
                        Atom::Thread(value) => self.get(value).map_or(Interval::ALL, |term| term.range),
                    };
            }
            sum = sum + product;
        }
        sum
    }

    /// A launch number as a polynomial.
    pub(super) fn lift(&self, number: Number) -> Polynomial {
        match self.formula.as_constant(number) {
            Some(constant) if constant.abs() < 1 << 40 => Polynomial::constant(constant),
            _ => Polynomial::atom(Atom::Launch(number)),
        }
    }

    /// A polynomial as a launch number, unless it needs a thread.
    pub(super) fn evaluate(&mut self, polynomial: &Polynomial) -> Option<Number> {
        if !polynomial.is_launch() || !polynomial.is_small() {
            return None;
        }
        let formula = &mut self.formula;
        let (mut sum, mut offset) = (None, 0);
        for (factors, coefficient) in polynomial.terms() {
            let numbers = factors.iter().filter_map(|atom| if let Atom::Launch(n) = atom { Some(*n) } else { None });
            let Some(product) = numbers.reduce(|a, b| formula.apply(Operator::Mul, a, b)) else {
                offset = *coefficient;
                continue;
            };
            let scale = formula.constant(coefficient.abs());
            let term = formula.apply(Operator::Mul, product, scale);
            sum = Some(match (sum, *coefficient > 0) {
                (Some(sum), true) => formula.apply(Operator::Add, sum, term),
                (Some(sum), false) => formula.apply(Operator::Sub, sum, term),
                (None, true) => term,
                (None, false) => formula.negate(term),
            });
        }
        Some(match sum {
            Some(sum) => formula.plus(sum, offset),
            None => formula.constant(offset),
        })
    }

    /// The value itself, if the host can compute it.
    pub(super) fn launch_value(&mut self, value: Value) -> Option<Number> {
        let term = self.get(value).filter(|term| term.polynomial.is_launch())?.clone();
        let number = self.evaluate(&term.polynomial)?;
        Some(self.wrap(number, term.limits))
    }

    /// How many values a position can take.
    pub(super) fn extent(&mut self, position: Builtin) -> Option<Number> {
        let step = match position {
            Builtin::GlobalId(axis) => Step::Threads(axis as usize),
            Builtin::GroupId(axis) => Step::Groups(axis as usize),
            Builtin::LocalId(axis) => return Some(self.group_size(axis)),
            _ => return None,
        };
        Some(self.formula.leaf(step, Interval::new(1, u32::MAX.into())))
    }

    fn spec_constant(&mut self, spec_constant: crate::ir::SpecConstant) -> Number {
        self.argument(
            self.body[spec_constant]
                .input
                .map_or(Step::SpecConstant(spec_constant.index()), |input| Step::Scalar(input.index())),
        )
    }

    fn group_size(&mut self, axis: Axis) -> Number {
        match self.group_size {
            GroupSize::Fixed(sizes) => match sizes[axis as usize] {
                Size::Literal(size) => self.formula.constant(size.into()),
                Size::SpecConstant(spec_constant) => self.spec_constant(spec_constant),
            },
            GroupSize::Open | GroupSize::Subgroup => {
                self.formula.leaf(Step::GroupSize(axis as usize), Interval::new(1, u32::MAX.into()))
            }
        }
    }

    fn argument(&mut self, step: Step) -> Number {
        self.formula.leaf(step, Interval::new(0, u32::MAX.into()))
    }

    fn wrap(&mut self, number: Number, limits: Interval) -> Number {
        let least = self.formula.constant(limits.low);
        self.formula.apply(Operator::Wrap, number, least)
    }

    fn define(&mut self, value: Value) {
        let info = &self.body[value];
        let Some(limits) = Interval::of(info.ty) else { return };
        let op = self.operation(value);
        let mut data = op.operands().into_iter().any(|operand| self.get(operand).is_none_or(|term| term.data));
        let mut polynomial = self.expand(info.ty, &op).filter(Polynomial::is_small);
        // Nothing shows that `ids[i] + 1` does not wrap, so a comparison says more about it whole.
        if data && self.compared[value.index()] {
            polynomial = polynomial.filter(|polynomial| self.range_of(polynomial).is_within(limits));
        }
        if polynomial.is_none() && !data {
            polynomial = self.compute(info.ty, &op).map(|number| {
                let number = if info.ty == Ty::Bool { number } else { self.wrap(number, limits) };
                self.lift(number)
            });
        }
        let term = match polynomial {
            Some(polynomial) => {
                let range = self.range_of(&polynomial);
                Term { polynomial, range: range.wrapped(limits), limits, exact: range.is_within(limits), data }
            }
            None => {
                let (range, unbounded) = self.atom_range(value).unwrap_or((limits, true));
                data |= unbounded;
                let polynomial = Polynomial::atom(Atom::Thread(value));
                Term { polynomial, range: range.wrapped(limits), limits, exact: true, data }
            }
        };
        self.terms[value.index()] = Some(term);
    }

    fn expand(&self, ty: Ty, op: &Op) -> Option<Polynomial> {
        let of = |value| self.get(value).map(|term| &term.polynomial);
        let polynomial = match *op {
            Op::Const(bits) => Polynomial::constant(bits.into()),
            _ if ty == Ty::Bool => return None,
            Op::Cast(a) | Op::Bitcast(a) => of(a)?.clone(),
            Op::Unary(Unary::Neg, a) => -of(a)?,
            Op::Unary(Unary::Not, a) => (-of(a)?).plus(-1),
            Op::Binary(Binary::Add, a, b) => of(a)? + of(b)?,
            Op::Binary(Binary::Sub, a, b) => of(a)? - of(b)?,
            Op::Binary(Binary::Mul, a, b) => of(a)? * of(b)?,
            Op::Binary(Binary::Shl, a, b) => of(a)? * &Polynomial::constant(1 << (self.body.constant(b)? % 32)),
            _ => return None,
        };
        Some(match polynomial.as_constant() {
            Some(number) if ty != Ty::I32 => Polynomial::constant((number as u32).into()),
            _ => polynomial.reduced(),
        })
    }

    /// The steps for an operation whose operands the host can compute, before the result wraps.
    fn compute(&mut self, ty: Ty, op: &Op) -> Option<Number> {
        let operands = op.operands();
        if !operands.iter().all(|&operand| self.get(operand).is_some_and(|term| term.polynomial.is_launch())) {
            return None;
        }
        let operands: Vec<_> = operands.into_iter().map(|operand| self.launch_value(operand)).collect::<Option<_>>()?;
        let one = self.formula.constant(1);
        let bits = match *op {
            Op::Input(input) => Some(self.argument(Step::Scalar(input.index()))),
            Op::SpecConstant(spec_constant) => Some(self.spec_constant(spec_constant)),
            Op::Builtin(Builtin::GroupSize(axis)) => return Some(self.group_size(axis)),
            Op::Builtin(Builtin::GroupCount(axis)) => return self.extent(Builtin::GroupId(axis)),
            _ => None,
        };
        let mut apply = |operator, a, b| self.formula.apply(operator, a, b);
        Some(match (op, &operands[..]) {
            (Op::Input(_) | Op::SpecConstant(_), _) if ty == Ty::Bool => apply(Operator::And, bits?, one),
            (Op::Input(_) | Op::SpecConstant(_), _) => bits?,
            (Op::Unary(Unary::Not, _), &[a]) if ty == Ty::Bool => apply(Operator::Sub, one, a),
            (&Op::Binary(op, ..), &[a, b]) => apply(operator(op)?, a, b),
            (&Op::Compare(op, ..), &[a, b]) => {
                let (less, greater) = (apply(Operator::Less, a, b), apply(Operator::Less, b, a));
                let strict = match op {
                    Compare::Lt | Compare::Ge => less,
                    Compare::Gt | Compare::Le => greater,
                    Compare::Ne | Compare::Eq => apply(Operator::Max, less, greater),
                };
                let is_strict = matches!(op, Compare::Lt | Compare::Gt | Compare::Ne);
                if is_strict { strict } else { apply(Operator::Sub, one, strict) }
            }
            (Op::Select(..), &[condition, a, b]) if ty != Ty::Bool => {
                let other = apply(Operator::Sub, one, condition);
                let (a, b) = (apply(Operator::Mul, condition, a), apply(Operator::Mul, other, b));
                apply(Operator::Add, a, b)
            }
            _ => return None,
        })
    }

    /// The range of an atom before it wraps, and whether the atom is data even if its operands are not.
    fn atom_range(&mut self, value: Value) -> Option<(Interval, bool)> {
        if let Op::Builtin(builtin) = self.body[value].op {
            let extent = self.extent(builtin)?;
            return Some((Interval::new(0, (self.formula.range(extent).high - 1).max(0)), false));
        }
        let of = |value| self.get(value).map(|term| term.range);
        let range = match self.operation(value) {
            Op::Bound => {
                let [start, end, _] = self.loops.get(&value)?.map(|bound| self.get(bound));
                let (start, end) = (start?, end?);
                let range = Interval::new(start.range.low, start.range.low.max(end.range.high - 1));
                return Some((range, start.data || end.data));
            }
            Op::Get(variable) => return Some((Interval::new(0, of(*self.ceilings.get(&variable)?)?.high), true)),
            Op::Load(access) if access.format == Format::U8 => return Some((Interval::new(0, 255), true)),
            Op::Load(access) if access.format == Format::U16 => return Some((Interval::new(0, 65_535), true)),
            Op::Round(Format::U8, _) => return Some((Interval::new(0, 255), true)),
            Op::Unary(Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros, a) => {
                return Some((Interval::new(0, if of(a).is_some() { 32 } else { 64 }), true));
            }
            Op::Compare(..) => return Some((Interval::new(0, 1), true)),
            Op::Select(_, a, b) => of(a)?.hull(of(b)?),
            Op::Binary(op, a, b) => match (op, of(a)?, of(b)?) {
                (Binary::Div, a, b) => a.quotient(b),
                (Binary::Rem, a, b) => a.remainder(b),
                (Binary::Min, a, b) => a.min(b),
                (Binary::Max, a, b) => a.max(b),
                (Binary::And, a, b) => a.and(b),
                (Binary::Or | Binary::Xor, a, b) => a.or(b),
                (Binary::Shl, a, b) => a * b.shift_factor(),
                (Binary::Shr, a, b) => a.quotient(b.shift_factor()),
                (Binary::Add | Binary::Sub | Binary::Mul | Binary::MulHigh, ..) => return None,
            },
            _ => return None,
        };
        Some((range, false))
    }
}

fn operator(op: Binary) -> Option<Operator> {
    Some(match op {
        Binary::Add => Operator::Add,
        Binary::Sub => Operator::Sub,
        Binary::Mul => Operator::Mul,
        Binary::Div => Operator::Div,
        Binary::Rem => Operator::Rem,
        Binary::Min => Operator::Min,
        Binary::Max => Operator::Max,
        Binary::And => Operator::And,
        Binary::Or => Operator::Or,
        Binary::Xor => Operator::Xor,
        Binary::Shl => Operator::Shl,
        Binary::Shr => Operator::Shr,
        Binary::MulHigh => return None,
    })
}

/// `value` is at most what the unsigned `variable` held earlier, like the stride of a tree reduction.
fn shrinks(body: &Body, variable: Variable, value: Value) -> bool {
    let Op::Binary(op, a, b) = body[value].op else { return false };
    let divides = matches!(op, Binary::Div | Binary::Rem) && body.constant(b).is_some_and(|divisor| divisor != 0);
    body[a].op == Op::Get(variable) && (divides || matches!(op, Binary::Shr | Binary::And | Binary::Min))
}
