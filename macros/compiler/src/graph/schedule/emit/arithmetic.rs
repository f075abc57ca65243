//! Arithmetic that schedules share: on positions, which are `U32`s, and on variables.

use super::{Emitter, Expr};
use crate::ir::{Binary, Ty, Value, Variable};

impl Emitter<'_> {
    pub fn select(&mut self, condition: impl Into<Expr>, then: impl Into<Expr>, otherwise: impl Into<Expr>) -> Value {
        let (condition, then, otherwise) = (self.eval(condition), self.eval(then), self.eval(otherwise));
        self.b.select(condition, then, otherwise)
    }

    pub fn cast(&mut self, value: impl Into<Expr>, to: Ty) -> Value {
        let value = self.eval(value);
        self.b.cast(value, to)
    }

    pub fn div_rem(&mut self, a: impl Into<Expr>, b: impl Into<Expr>) -> (Value, Value) {
        let (a, b) = (self.eval(a), self.eval(b));
        let quotient = self.eval(a / b);
        (quotient, self.eval(a - quotient * b))
    }

    /// `a` is not zero.
    pub fn div_ceil(&mut self, a: Value, b: impl Into<Expr>) -> Value {
        self.eval((a - 1) / b + 1)
    }

    /// `min(start + len, limit)`, without overflow. `start` is at most `limit`.
    pub fn end_of(&mut self, start: Value, len: Value, limit: Value) -> Value {
        self.eval(start + len.at_most(limit - start))
    }

    /// Cuts two sizes into tiles of this shape, counted along the first size first. Gives how many whole
    /// rounds of them `number` passes, and the origin and the extent of the tile that it reaches.
    pub fn tile_at(&mut self, number: Value, sizes: [Value; 2], shape: [Value; 2]) -> (Value, [Value; 2], [Value; 2]) {
        let (mut rest, mut origin, mut extent) = (number, sizes, sizes);
        for side in [0, 1] {
            let (tiles, number);
            tiles = self.div_ceil(sizes[side], shape[side]);
            (rest, number) = self.div_rem(rest, tiles);
            origin[side] = self.eval(number * shape[side]);
            extent[side] = self.eval(shape[side].at_most(sizes[side] - origin[side]));
        }
        (rest, origin, extent)
    }

    pub fn zeroed(&mut self, name: &str, ty: Ty) -> Variable {
        let zero = self.b.constant(ty, 0);
        self.b.declare(name, zero)
    }

    pub fn get_all(&mut self, variables: &[Variable]) -> Vec<Value> {
        variables.iter().map(|&variable| self.b.get(variable)).collect()
    }

    pub fn set(&mut self, variable: Variable, value: impl Into<Expr>) {
        let value = self.eval(value);
        self.b.set(variable, value);
    }

    /// `variable = variable op value`.
    pub fn update(&mut self, variable: Variable, op: Binary, value: impl Into<Expr>) {
        let value = self.eval(value);
        self.set(variable, Expr::Binary(op, Box::new([variable.into(), value.into()])));
    }
}
