//! Binary checkpointing, for a loop whose turns no tape can hold.
//!
//! Level `k` has the loop's state before the turn whose number is the `k` highest set bits of the current one. Going back
//! a turn repeats those since the last level that still holds, so `n` turns repeat about `n / 2 * log2(n)` in all.

use super::Adjoint;
use crate::graph::grad::rules::Holder;
use crate::ir::{Binary, Compare, Memory, MemoryInfo, Size, Space, Unary, Value};

const LEVELS: u32 = u32::BITS + 1;
/// The longest array of a thread that can be part of the state.
pub(super) const LONGEST: u32 = 32;

/// A variable or an array, and its numbers at each level.
#[derive(Clone, Copy)]
pub(super) struct Checkpoints {
    pub holder: Holder,
    len: u32,
    levels: Memory,
}

impl Adjoint<'_> {
    /// Nothing, if it is too large to copy in each turn.
    pub(super) fn checkpoints(&mut self, holder: Holder) -> Option<Checkpoints> {
        let (name, format, len) = match holder {
            Holder::Variable(variable) => (&self.source[variable].name, self.source[variable].ty.format(), 1),
            Holder::Memory(memory) => match self.source[memory] {
                MemoryInfo {
                    ref name, space: Space::Local { len: Size::Literal(len @ ..=LONGEST) }, format, ..
                } => (name, format?, len),
                _ => return None,
            },
            Holder::Value(_) => return None,
        };
        let (name, space) = (format!("{name}_checkpoints"), Space::Local { len: Size::Literal(LEVELS * len.max(1)) });
        let levels = self.b.memory(MemoryInfo { name, space, format: Some(format), atomic: false });
        Some(Checkpoints { holder, len, levels })
    }

    /// Keeps the state as that before a turn.
    pub(super) fn save(&mut self, state: &[Checkpoints], turn: Value) {
        self.exchange(state, turn, true);
    }

    /// Goes back to the last level that holds for a turn, and gives the turn of that. Before the `first` there is only one.
    pub(super) fn restore(&mut self, state: &[Checkpoints], turn: Value, first: Value) -> Value {
        let (zero, one) = (self.b.u32(0), self.b.u32(1));
        let (next, is_first) = (self.b.add(turn, one), self.b.compare(Compare::Eq, turn, first));
        let shared = self.b.binary(Binary::And, turn, next);
        let known = self.b.select(is_first, zero, shared);
        self.exchange(state, known, false);
        known
    }

    fn exchange(&mut self, state: &[Checkpoints], turn: Value, saves: bool) {
        let level = self.b.unary(Unary::CountOnes, turn);
        for &Checkpoints { holder, len, levels } in state {
            let stride = self.b.u32(len);
            let start = self.b.mul(level, stride);
            for at in 0..len {
                let at = self.b.u32(at);
                let index = self.b.add(start, at);
                let kept = self.b.at(levels, index);
                let number = match holder {
                    Holder::Variable(variable) if saves => self.b.get(self.variables[&variable]),
                    Holder::Memory(array) if saves => self.b.load(self.b.at(self.memories[&array], at)),
                    _ => self.b.load(kept),
                };
                match holder {
                    Holder::Variable(variable) if !saves => self.b.set(self.variables[&variable], number),
                    Holder::Memory(array) if !saves => self.b.store(self.b.at(self.memories[&array], at), number),
                    _ => self.b.store(kept, number),
                }
            }
        }
    }
}
