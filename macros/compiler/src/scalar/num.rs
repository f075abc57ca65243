//! A typed value that carries its builder, so that formulas can be written with Rust's operators.

use std::cell::RefCell;
use std::ops;

use super::{Prim, operator};
use crate::ir::{Binary, Builder, Compare, Math, Op, Stmt, Unary, Value};

/// Each operation appends to the builder, and means what it means on `prim` in a kernel.
#[derive(Clone, Copy)]
pub(crate) struct Num<'a> {
    builder: &'a RefCell<&'a mut Builder>,
    pub(super) prim: Prim,
    pub(crate) value: Value,
}

/// A right-hand operand: another value, or a literal that takes the type of the left one.
pub(crate) trait Operand<'a>: Copy {
    fn beside(self, left: Num<'a>) -> Num<'a>;
}

impl<'a> Operand<'a> for Num<'a> {
    fn beside(self, _: Num<'a>) -> Num<'a> {
        self
    }
}

impl<'a> Operand<'a> for i128 {
    fn beside(self, left: Num<'a>) -> Num<'a> {
        left.with(left.prim, |builder| builder.integer(left.prim.ty(), left.prim.wrap(self)))
    }
}

impl<'a> Operand<'a> for f64 {
    fn beside(self, left: Num<'a>) -> Num<'a> {
        left.with(left.prim, |builder| builder.float(left.prim.ty(), self))
    }
}

macro_rules! operators {
    ($($trait:ident $name:ident $op:ident,)*) => {$(
        impl<'a, T: Operand<'a>> ops::$trait<T> for Num<'a> {
            type Output = Num<'a>;

            fn $name(self, right: T) -> Num<'a> {
                operator::checked_binary(Binary::$op, self, right.beside(self))
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr,
}

impl ops::Neg for Num<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        // Back ends and tables look for literals, and Rust spells a negative one as a negation.
        match (self.as_integer(), self.as_float()) {
            (Some(number), _) => self.literal(-number),
            (_, Some(number)) => self.literal(-number),
            _ if self.prim.is_float() => self.unary(Unary::Neg),
            _ if self.prim.is_signed_integer() => self.unary(Unary::Neg).narrow(),
            _ => self.literal(0) - self,
        }
    }
}

impl ops::Not for Num<'_> {
    type Output = Self;

    fn not(self) -> Self {
        match self.prim {
            Prim::U8 | Prim::U16 => self ^ self.prim.highest(),
            _ => self.unary(Unary::Not),
        }
    }
}

macro_rules! comparisons {
    ($($name:ident $op:ident,)*) => {$(
        pub(crate) fn $name(self, right: impl Operand<'a>) -> Self {
            let right = right.beside(self);
            self.with(Prim::Bool, |builder| builder.compare(Compare::$op, self.value, right.value))
        }
    )*};
}

impl<'a> Num<'a> {
    pub(super) fn new(builder: &'a RefCell<&'a mut Builder>, prim: Prim, value: Value) -> Self {
        Num { builder, prim, value }
    }

    /// A value of its IR type, which no operation narrows.
    pub(crate) fn plain(builder: &'a RefCell<&'a mut Builder>, value: Value) -> Self {
        Num { builder, prim: Prim::of(builder.borrow().ty(value)), value }
    }

    comparisons! { eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge, }

    /// Another value from the same builder.
    pub(super) fn with(self, prim: Prim, build: impl FnOnce(&mut Builder) -> Value) -> Self {
        Num { prim, value: build(&mut self.builder.borrow_mut()), ..self }
    }

    /// The same value, seen as another type that has the same IR type.
    pub(super) fn seen_as(self, prim: Prim) -> Self {
        Num { prim, ..self }
    }

    /// The same value, seen as its IR type.
    pub(super) fn wide(self) -> Self {
        self.seen_as(Prim::of(self.prim.ty()))
    }

    /// A literal of this value's type.
    pub(crate) fn literal(self, number: impl Operand<'a>) -> Self {
        number.beside(self)
    }

    pub(super) fn u32(self, number: u32) -> Self {
        self.with(Prim::U32, |builder| builder.u32(number))
    }

    pub(super) fn bool(self, truth: bool) -> Self {
        self.with(Prim::Bool, |builder| builder.bool(truth))
    }

    /// The number, if this is an integer literal.
    pub(super) fn as_integer(self) -> Option<i128> {
        let bits = self.builder.borrow().body().constant(self.value)?;
        self.prim.is_integer().then(|| self.prim.wrap(bits.into()))
    }

    /// The number, if this is a float literal.
    pub(crate) fn as_float(self) -> Option<f64> {
        let bits = self.builder.borrow().body().constant(self.value)?;
        match self.wide().prim {
            Prim::F32 => Some(f32::from_bits(bits as u32).into()),
            Prim::F64 | Prim::Wide(_) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// Wraps or rounds the result of a wide operation into this value's type.
    pub(super) fn narrow(self) -> Self {
        let spare = 32_u32.saturating_sub(self.prim.bits());
        match self.prim {
            Prim::U8 | Prim::U16 => self.raw(Binary::And, self.literal(self.prim.highest())),
            Prim::I8 | Prim::I16 => self.raw(Binary::Shl, self.u32(spare)).raw(Binary::Shr, self.u32(spare)),
            Prim::F16 | Prim::BF16 | Prim::Param(_) => {
                self.with(self.prim, |builder| builder.round(self.prim.format(), self.value))
            }
            _ => self,
        }
    }

    /// The IR's own operation, with no check and no narrowing.
    pub(super) fn raw(self, op: Binary, right: Self) -> Self {
        self.with(self.prim, |builder| builder.binary(op, self.value, right.value))
    }

    /// The IR's own operation, with no narrowing.
    pub(super) fn unary(self, op: Unary) -> Self {
        let prim = match op {
            Unary::Neg | Unary::Not | Unary::Abs | Unary::ReverseBits => self.prim,
            Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros => Prim::U32,
            Unary::IsNan | Unary::IsFinite => Prim::Bool,
        };
        self.with(prim, |builder| builder.unary(op, self.value))
    }

    pub(super) fn op(self, prim: Prim, op: Op) -> Self {
        self.with(prim, |builder| builder.value(prim.ty(), op))
    }

    /// Rust's `as`.
    pub(super) fn to(self, prim: Prim) -> Self {
        operator::convert(self, prim)
    }

    pub(crate) fn abs(self) -> Self {
        match self.prim {
            prim if prim.is_float() => self.unary(Unary::Abs),
            prim if prim.is_signed_integer() => self.unary(Unary::Abs).narrow(),
            _ => self,
        }
    }

    pub(crate) fn min(self, right: impl Operand<'a>) -> Self {
        self.raw(Binary::Min, right.beside(self))
    }

    pub(crate) fn max(self, right: impl Operand<'a>) -> Self {
        self.raw(Binary::Max, right.beside(self))
    }

    pub(crate) fn recip(self) -> Self {
        self.literal(1.0) / self
    }

    /// A row of the table of float functions, with this as its first argument.
    pub(crate) fn math(self, function: Math, others: &[Self]) -> Self {
        let arguments: Vec<Value> = [self].iter().chain(others).map(|argument| argument.value).collect();
        self.with(self.prim, |builder| builder.math(function, &arguments)).narrow()
    }

    /// `if self { then } else { otherwise }`, with both computed.
    pub(crate) fn select(self, then: Self, otherwise: impl Operand<'a>) -> Self {
        let otherwise = otherwise.beside(then);
        self.with(then.prim, |builder| builder.select(self.value, then.value, otherwise.value))
    }

    /// Faults unless this is true.
    pub(super) fn require(self, text: &str) {
        self.builder.borrow_mut().require(self.value, text);
    }

    /// `while go_on(state) { state = step(state) }`.
    pub(super) fn iterate<const N: usize>(
        state: [(&str, Self); N],
        go_on: impl FnOnce([Self; N]) -> Self,
        step: impl FnOnce([Self; N]) -> [Self; N],
    ) -> [Self; N] {
        let builder = state[0].1.builder;
        let variables = state.map(|(name, first)| (builder.borrow_mut().declare(name, first.value), first));
        let read = || variables.map(|(variable, first)| first.with(first.prim, |builder| builder.get(variable)));

        let label = builder.borrow_mut().label();
        builder.borrow_mut().open();
        let current = read();
        let done = !go_on(current);
        builder.borrow_mut().when(done.value, |builder| builder.push(Stmt::Break(label)));
        for ((variable, _), next) in variables.into_iter().zip(step(current)) {
            builder.borrow_mut().set(variable, next.value);
        }
        let body = builder.borrow_mut().close();
        builder.borrow_mut().push(Stmt::Loop { label, body });
        read()
    }

    /// Raises to an unsigned power by squaring, in the order of Rust's `pow` and `powi`.
    pub(super) fn power(self, exponent: Self) -> Self {
        let one = if self.prim.is_float() { self.literal(1.0) } else { self.literal(1) };
        let Some(mut exponent) = exponent.as_integer() else {
            return Num::iterate(
                [("power", one), ("base", self), ("exponent", exponent)],
                |[_, _, exponent]| exponent.ne(0),
                |[power, base, exponent]| [power * (exponent & 1).ne(0).select(base, one), base * base, exponent >> 1],
            )[0];
        };
        let (mut power, mut base) = (None, self);
        loop {
            if exponent & 1 != 0 {
                power = Some(power.map_or(base, |power| power * base));
            }
            exponent >>= 1;
            if exponent == 0 {
                return power.unwrap_or(one);
            }
            base = base * base;
        }
    }
}
