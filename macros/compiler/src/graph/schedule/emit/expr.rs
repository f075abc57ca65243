//! Operators on values, so that index arithmetic reads as it would in a kernel: `e.load(tile, line * PITCH + column)`.
//!
//! An operator only describes a computation. The [`Emitter`] method that takes it emits it there, operands first and from
//! left to right. A literal is a `U32`, and a variable stands for its value at that time.

use std::ops;

use super::Emitter;
use crate::ir::{Binary, Compare, Memory, Unary, Value, Variable};

#[must_use]
pub enum Expr {
    Value(Value),
    Literal(u32),
    Get(Variable),
    Load(Memory, Box<Expr>),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<[Expr; 2]>),
    Compare(Compare, Box<[Expr; 2]>),
}

impl Emitter<'_> {
    pub fn eval(&mut self, expr: impl Into<Expr>) -> Value {
        match expr.into() {
            Expr::Value(value) => value,
            Expr::Literal(number) => self.b.u32(number),
            Expr::Get(variable) => self.b.get(variable),
            Expr::Load(memory, index) => self.load(memory, *index),
            Expr::Unary(op, a) => {
                let a = self.eval(*a);
                self.b.unary(op, a)
            }
            Expr::Binary(op, operands) => {
                let [a, b] = operands.map(|operand| self.eval(operand));
                self.b.binary(op, a, b)
            }
            Expr::Compare(op, operands) => {
                let [a, b] = operands.map(|operand| self.eval(operand));
                self.b.compare(op, a, b)
            }
        }
    }
}

impl From<Value> for Expr {
    fn from(value: Value) -> Expr {
        Expr::Value(value)
    }
}

impl From<u32> for Expr {
    fn from(number: u32) -> Expr {
        Expr::Literal(number)
    }
}

impl From<Variable> for Expr {
    fn from(variable: Variable) -> Expr {
        Expr::Get(variable)
    }
}

impl Memory {
    pub(crate) fn at(self, index: impl Into<Expr>) -> Expr {
        Expr::Load(self, Box::new(index.into()))
    }
}

/// Gives values and expressions the same operators. `min` and `max` would hide those of `Ord`.
macro_rules! operators {
    ($left:ty) => {
        operators!($left: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem, Shl shl Shl, Shr shr Shr);
        operators!($left: BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
        operators!($left; at_most Binary Min, at_least Binary Max, below Compare Lt, equals Compare Eq);

        impl ops::Not for $left {
            type Output = Expr;
            fn not(self) -> Expr {
                Expr::Unary(Unary::Not, Box::new(self.into()))
            }
        }
    };
    ($left:ty: $($trait:ident $method:ident $op:ident),*) => {
        $(impl<T: Into<Expr>> ops::$trait<T> for $left {
            type Output = Expr;
            fn $method(self, right: T) -> Expr {
                Expr::Binary(Binary::$op, Box::new([self.into(), right.into()]))
            }
        })*
    };
    ($left:ty; $($method:ident $kind:ident $op:ident),*) => {
        impl $left {
            $(pub(crate) fn $method(self, right: impl Into<Expr>) -> Expr {
                Expr::$kind($kind::$op, Box::new([self.into(), right.into()]))
            })*
        }
    };
}

operators!(Value);
operators!(Value; not_above Compare Le, differs_from Compare Ne);
operators!(Expr);
