//! Estimates the operations of one thread, as a formula in the numbers of a launch. The runtime's
//! `backend/wgpu/cost.rs` defines its words, and evaluates it to keep submissions short.
//!
//! It follows a thread of the middle group through the middle turn of each loop. It is text because rustc
//! takes no time over that.

use std::collections::HashMap;

use crate::ir::{Binary, Block, Body, Builtin, Label, Op, Stmt, Ty, Unary, Value, Variable};

/// Each launch evaluates the formula, so a long computation of a loop's end counts as unknown.
const MAX_VALUES: usize = 256;

/// The position of a word, by which later ones name its result.
type Slot = usize;
const UNKNOWN: Slot = 0;

pub(super) fn formula(body: &Body) -> String {
    let (ranges, starts, slots) = Default::default();
    let mut estimate = Estimate { body, ranges, starts, slots, words: vec!["?".to_owned()] };
    estimate.block(&body.block);
    estimate.words.join(" ")
}

struct Estimate<'a> {
    body: &'a Body,
    /// The start and the end of each index.
    ranges: HashMap<Value, (Value, Value)>,
    /// The first value of each variable.
    starts: HashMap<Variable, Value>,
    slots: HashMap<Value, Slot>,
    words: Vec<String>,
}

impl Estimate<'_> {
    /// The result is the last word.
    fn block(&mut self, block: &Block) -> Slot {
        let mut loops = Vec::new();
        let statements = self.count(block, &mut loops);
        let statements = self.word(statements);
        loops.into_iter().fold(statements, |sum, cost| self.apply("+", sum, cost))
    }

    /// Gives the statements outside loops, and gathers the cost of each loop. Both branches of an `if` count.
    fn count(&mut self, block: &Block, loops: &mut Vec<Slot>) -> usize {
        let mut statements = block.len();
        for stmt in block {
            let (turns, inside) = match *stmt {
                Stmt::For { index, start, end, step, ref body, .. } => {
                    self.ranges.insert(index, (start, end));
                    let (span, step) = (self.combine("-", end, start), self.value(step));
                    (self.apply("/", span, step), body)
                }
                Stmt::Loop { label, ref body } => (self.turns_to_exit(label, body), body),
                Stmt::Declare(variable, start) => {
                    self.starts.insert(variable, start);
                    continue;
                }
                _ => {
                    statements += stmt.blocks().map(|inner| self.count(inner, loops)).sum::<usize>();
                    continue;
                }
            };
            let each = self.block(inside);
            loops.push(self.apply("loop", turns, each));
        }
        statements
    }

    /// As many as a counter takes to meet what it is compared with, in steps of one.
    fn turns_to_exit(&mut self, label: Label, block: &Block) -> Slot {
        let mut conditions = Vec::new();
        let leaves = |branch: &Block| matches!(branch.last(), Some(&Stmt::Break(left)) if left == label);
        for stmt in block {
            stmt.walk(&mut |stmt| match *stmt {
                Stmt::If { condition, .. } if stmt.blocks().any(leaves) => conditions.push(condition),
                _ => {}
            });
        }
        let mut turns = UNKNOWN;
        for _ in 0..MAX_VALUES {
            let Some(condition) = conditions.pop() else { break };
            match self.body[condition].op {
                Op::Unary(Unary::Not, inner) => conditions.push(inner),
                Op::Binary(Binary::And | Binary::Or, a, b) => conditions.extend([a, b]),
                Op::Compare(_, a, b) => {
                    let distance = self.combine("distance", self.at_start(a), self.at_start(b));
                    turns = self.apply("either", turns, distance);
                }
                _ => {}
            }
        }
        turns
    }

    fn at_start(&self, value: Value) -> Value {
        let start = if let Op::Get(variable) = self.body[value].op { self.starts.get(&variable) } else { None };
        *start.unwrap_or(&value)
    }

    fn value(&mut self, value: Value) -> Slot {
        if let Some(&slot) = self.slots.get(&value) {
            return slot;
        }
        if !self.body[value].ty.is_integer() || self.slots.len() >= MAX_VALUES {
            return UNKNOWN;
        }
        // It counts from now on, which bounds the recursion too.
        self.slots.insert(value, UNKNOWN);
        let slot = self.compute(value);
        self.slots.insert(value, slot);
        slot
    }

    fn compute(&mut self, value: Value) -> Slot {
        let info = &self.body[value];
        match info.op {
            Op::Const(bits) if info.ty == Ty::I32 => self.word(bits as i32),
            Op::Const(bits) => self.word(bits as i64),
            Op::Input(input) => self.word(format!("scalar:{}", input.0)),
            Op::SpecConstant(spec_constant) => self.word(format!("spec_constant:{}", spec_constant.0)),
            Op::Builtin(Builtin::GlobalId(axis)) => self.word(format!("thread:{}", axis as u8)),
            Op::Builtin(Builtin::GroupId(axis)) => self.word(format!("group:{}", axis as u8)),
            Op::Builtin(Builtin::GroupSize(axis)) => self.word(format!("size:{}", axis as u8)),
            Op::Builtin(Builtin::GroupCount(axis)) => self.word(format!("groups:{}", axis as u8)),
            Op::Builtin(Builtin::SubgroupSize) => self.word(32),
            Op::Builtin(Builtin::SubgroupCount) => self.word(8),
            // The first thread of a group is the one that has work when there is little.
            Op::Builtin(Builtin::LocalId(_) | Builtin::SubgroupId | Builtin::SubgroupLane) => self.word(0),
            Op::Binary(Binary::Add, a, b) => self.combine("+", a, b),
            Op::Binary(Binary::Sub, a, b) => self.combine("-", a, b),
            Op::Binary(Binary::Mul, a, b) => self.combine("*", a, b),
            Op::Binary(Binary::Div, a, b) => self.combine("/", a, b),
            Op::Binary(Binary::Rem, a, b) => self.combine("%", a, b),
            Op::Binary(Binary::Shl, a, b) => self.combine("<<", a, b),
            Op::Binary(Binary::Shr, a, b) => self.combine(">>", a, b),
            Op::Binary(Binary::Min | Binary::And, a, b) => self.combine("min", a, b),
            Op::Binary(Binary::Max | Binary::Or, a, b) | Op::Select(_, a, b) => self.combine("max", a, b),
            Op::Cast(inner) => self.value(inner),
            _ => self.ranges.get(&value).copied().map_or(UNKNOWN, |(start, end)| self.combine("middle", start, end)),
        }
    }

    fn combine(&mut self, name: &str, a: Value, b: Value) -> Slot {
        let (a, b) = (self.value(a), self.value(b));
        self.apply(name, a, b)
    }

    fn apply(&mut self, name: &str, a: Slot, b: Slot) -> Slot {
        self.word(format!("{name}:{a}:{b}"))
    }

    fn word(&mut self, word: impl ToString) -> Slot {
        self.words.push(word.to_string());
        self.words.len() - 1
    }
}
