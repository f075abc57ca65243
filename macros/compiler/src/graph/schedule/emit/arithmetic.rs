//! Shorthands for the arithmetic of positions, which are `U32`s.

use super::Emitter;
use crate::ir::{Binary, Compare, Value, Variable};

impl Emitter<'_> {
    /// `a op literal`.
    pub fn with(&mut self, op: Binary, a: Value, literal: u32) -> Value {
        let literal = self.b.u32(literal);
        self.b.binary(op, a, literal)
    }

    pub fn is(&mut self, a: Value, literal: u32) -> Value {
        let literal = self.b.u32(literal);
        self.b.compare(Compare::Eq, a, literal)
    }

    pub fn below(&mut self, a: Value, b: Value) -> Value {
        self.b.compare(Compare::Lt, a, b)
    }

    /// `a * b + c`.
    pub fn mul_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        let product = self.b.mul(a, b);
        self.b.add(product, c)
    }

    pub fn div_rem(&mut self, a: Value, b: Value) -> (Value, Value) {
        let quotient = self.b.binary(Binary::Div, a, b);
        let whole = self.b.mul(quotient, b);
        (quotient, self.b.sub(a, whole))
    }

    /// `a` is not zero.
    pub fn div_ceil(&mut self, a: Value, b: Value) -> Value {
        let last = self.with(Binary::Sub, a, 1);
        let quotient = self.b.binary(Binary::Div, last, b);
        self.with(Binary::Add, quotient, 1)
    }

    /// `min(start + len, limit)`, without overflow. `start` is at most `limit`.
    pub fn end_of(&mut self, start: Value, len: Value, limit: Value) -> Value {
        let left = self.b.sub(limit, start);
        let len = self.b.binary(Binary::Min, len, left);
        self.b.add(start, len)
    }

    /// `a * literal + c`.
    pub fn scale_add(&mut self, a: Value, literal: u32, c: Value) -> Value {
        let literal = self.b.u32(literal);
        self.mul_add(a, literal, c)
    }

    /// `a / unit % base`.
    pub fn digit(&mut self, a: Value, unit: u32, base: u32) -> Value {
        let units = self.with(Binary::Div, a, unit);
        self.with(Binary::Rem, units, base)
    }

    /// Cuts two sizes into tiles of this shape, counted along the first size first. Gives how many whole
    /// rounds of them `number` passes, and the origin and the extent of the tile that it reaches.
    pub fn tile_at(&mut self, number: Value, sizes: [Value; 2], shape: [Value; 2]) -> (Value, [Value; 2], [Value; 2]) {
        let (mut rest, mut origin, mut extent) = (number, sizes, sizes);
        for side in [0, 1] {
            let (tiles, number);
            tiles = self.div_ceil(sizes[side], shape[side]);
            (rest, number) = self.div_rem(rest, tiles);
            origin[side] = self.b.mul(number, shape[side]);
            let left = self.b.sub(sizes[side], origin[side]);
            extent[side] = self.b.binary(Binary::Min, shape[side], left);
        }
        (rest, origin, extent)
    }

    /// `variable = variable op value`.
    pub fn update(&mut self, variable: Variable, op: Binary, value: Value) {
        let earlier = self.b.get(variable);
        let next = self.b.binary(op, earlier, value);
        self.b.set(variable, next);
    }
}
