//! Arrays in a GPU's registers, and exchanges between lanes. With loops over such arrays, a kernel is far
//! shorter than with variables.

use crate::graph::schedule::emit::{Emitter, Expr};
use crate::ir::{Binary, Collective, Memory, Size, Space, Value};

/// Some numbers for each of a thread's rows. Only loops that are unrolled use them, so they stay in registers.
#[derive(Clone, Copy)]
pub(super) struct Registers {
    pub memory: Memory,
    pub line: u32,
    pub rows: u32,
}

impl Registers {
    pub fn new(e: &mut Emitter, name: &str, [rows, line]: [u32; 2], first: Value) -> Registers {
        let memory = e.array(name, e.b.ty(first), Space::Local { len: Size::Literal(rows * line) });
        let registers = Registers { memory, line, rows };
        registers.fill(e, first);
        registers
    }

    pub fn fill(self, e: &mut Emitter, value: Value) {
        e.unrolled(self.rows * self.line, |e, index| e.store(self.memory, index, value));
    }

    pub fn at(self, row: Value, at: impl Into<Expr>) -> Expr {
        self.memory.at(row * self.line + at)
    }

    pub fn set(self, e: &mut Emitter, row: Value, at: impl Into<Expr>, value: impl Into<Expr>) {
        let value = e.eval(value);
        let (index, ty) = (e.eval(row * self.line + at), e.b.body()[self.memory].format.map(|format| format.ty()));
        let value = e.cast(value, ty.expect("an array has one format"));
        e.store(self.memory, index, value);
    }

    /// Gives the first few numbers and moves the rest up, for a loop that is not unrolled.
    pub fn take(self, e: &mut Emitter, count: u32) -> Vec<Value> {
        let first = (0..count).map(|at| e.load(self.memory, at)).collect();
        e.unrolled(self.rows * self.line - count, |e, index| {
            e.store(self.memory, index, self.memory.at(index + count));
        });
        first
    }
}

/// Combines a number from each of the four lanes that share a row of a fragment.
pub(super) fn across_row(e: &mut Emitter, op: Binary, value: Value) -> Value {
    [1, 2].into_iter().fold(value, |value, bit| {
        let mask = e.b.u32(bit);
        let other = e.b.collective(Collective::ShuffleXor(mask), value);
        e.b.binary(op, value, other)
    })
}

/// The four lanes of a row each have a pair from each of four fragments, and trade them for one
/// fragment's eight.
pub(super) fn trade(e: &mut Emitter, mut sums: Vec<Value>, member: Value) -> Vec<Value> {
    for bit in [1, 2] {
        let (mask, side, distance) = (e.b.u32(bit), e.eval(member / bit % 2), 2 * bit as usize);
        let is_upper = e.eval(side.equals(1));
        for low in (0..sums.len()).filter(|at| at & distance == 0) {
            let (lower, upper) = (sums[low], sums[low + distance]);
            let given = e.select(is_upper, lower, upper);
            let taken = e.b.collective(Collective::ShuffleXor(mask), given);
            (sums[low], sums[low + distance]) = (e.select(is_upper, taken, lower), e.select(is_upper, upper, taken));
        }
    }
    sums
}
