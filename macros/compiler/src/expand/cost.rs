//! Estimates the operations of one thread, as a formula in the numbers of a launch. The runtime's
//! `backend/wgpu/cost.rs` defines its words, and evaluates it to keep submissions short.
//!
//! It follows the middle thread through the middle turn of each loop. It is text because rustc takes no
//! time over that, and only speed depends on it.

use std::collections::HashMap;

use crate::ir::{Binary, Block, Body, Builtin, Label, Op, Stmt, Ty, Unary, Value, Variable};

/// The values that are followed for one loop. Expressions share their parts, so a formula could double at each.
const FUEL: u32 = 64;
const UNKNOWN: &str = "?";

pub(super) fn formula(body: &Body) -> String {
    Estimate { body, ranges: HashMap::new(), starts: HashMap::new(), fuel: 0 }.block(&body.block)
}

struct Estimate<'a> {
    body: &'a Body,
    /// The start and the end of each index.
    ranges: HashMap<Value, (Value, Value)>,
    /// The first value of each variable.
    starts: HashMap<Variable, Value>,
    fuel: u32,
}

impl Estimate<'_> {
    fn block(&mut self, block: &Block) -> String {
        let (mut statements, mut loops) = (0, String::new());
        self.count(block, &mut statements, &mut loops);
        format!("{statements}{loops}")
    }

    /// Both branches of an `if` count.
    fn count(&mut self, block: &Block, statements: &mut usize, loops: &mut String) {
        *statements += block.len();
        for stmt in block {
            self.fuel = FUEL;
            let (turns, inside) = match *stmt {
                Stmt::For { index, start, end, step, ref body, .. } => {
                    self.ranges.insert(index, (start, end));
                    let [end, start, step] = [end, start, step].map(|value| self.value(value));
                    (format!("{end} {start} - {step} /"), body)
                }
                Stmt::Loop { label, ref body } => (self.turns_to_exit(label, body), body),
                Stmt::Declare(variable, start) => {
                    self.starts.insert(variable, start);
                    continue;
                }
                _ => {
                    stmt.blocks().for_each(|inner| self.count(inner, statements, loops));
                    continue;
                }
            };
            *loops += &format!(" {turns} {} loop +", self.block(inside));
        }
    }

    /// As many as a counter takes to meet what it is compared with, in steps of one.
    fn turns_to_exit(&mut self, label: Label, block: &Block) -> String {
        let mut conditions = Vec::new();
        let leaves = |branch: &Block| matches!(branch.last(), Some(&Stmt::Break(left)) if left == label);
        for stmt in block {
            stmt.walk(&mut |stmt| match *stmt {
                Stmt::If { condition, .. } if stmt.blocks().any(leaves) => conditions.push(condition),
                _ => {}
            });
        }
        let mut turns = UNKNOWN.to_owned();
        while let Some(condition) = conditions.pop().filter(|_| self.burn()) {
            match self.body[condition].op {
                Op::Unary(Unary::Not, inner) => conditions.push(inner),
                Op::Binary(Binary::And | Binary::Or, a, b) => conditions.extend([a, b]),
                Op::Compare(_, a, b) => turns += &format!(" {} {} - abs either", self.at_start(a), self.at_start(b)),
                _ => {}
            }
        }
        turns
    }

    fn at_start(&mut self, value: Value) -> String {
        let start = if let Op::Get(variable) = self.body[value].op { self.starts.get(&variable) } else { None };
        self.value(*start.unwrap_or(&value))
    }

    fn burn(&mut self) -> bool {
        self.fuel = self.fuel.saturating_sub(1);
        self.fuel > 0
    }

    fn value(&mut self, value: Value) -> String {
        let info = &self.body[value];
        if !info.ty.is_integer() || !self.burn() {
            return UNKNOWN.to_owned();
        }
        let mut apply = |a, b, word| format!("{} {} {word}", self.value(a), self.value(b));
        match info.op {
            Op::Const(bits) if info.ty == Ty::I32 => (bits as i32).to_string(),
            Op::Const(bits) => (bits as i64).to_string(),
            Op::Input(input) => format!("scalar:{}", input.0),
            Op::Hole(hole) => format!("hole:{}", hole.0),
            Op::Builtin(Builtin::GlobalId(axis)) => format!("threads:{} 2 /", axis as u8),
            Op::Builtin(Builtin::LocalId(axis)) => format!("size:{} 2 /", axis as u8),
            Op::Builtin(Builtin::GroupId(axis)) => format!("groups:{} 2 /", axis as u8),
            Op::Builtin(Builtin::GroupSize(axis)) => format!("size:{}", axis as u8),
            Op::Builtin(Builtin::GroupCount(axis)) => format!("groups:{}", axis as u8),
            Op::Builtin(Builtin::SubgroupSize) => "32".to_owned(),
            Op::Builtin(Builtin::SubgroupCount) => "size:0 32 /".to_owned(),
            Op::Builtin(Builtin::SubgroupId | Builtin::SubgroupLane) => "0".to_owned(),
            Op::Binary(Binary::Add, a, b) => apply(a, b, "+"),
            Op::Binary(Binary::Sub, a, b) => apply(a, b, "-"),
            Op::Binary(Binary::Mul, a, b) => apply(a, b, "*"),
            Op::Binary(Binary::Div, a, b) => apply(a, b, "/"),
            Op::Binary(Binary::Rem, a, b) => apply(a, b, "%"),
            Op::Binary(Binary::Shl, a, b) => apply(a, b, "exp2 *"),
            Op::Binary(Binary::Shr, a, b) => apply(a, b, "exp2 /"),
            Op::Binary(Binary::Min | Binary::And, a, b) => apply(a, b, "min"),
            Op::Binary(Binary::Max | Binary::Or, a, b) | Op::Select(_, a, b) => apply(a, b, "max"),
            Op::Cast(inner) => self.value(inner),
            _ => match self.ranges.get(&value) {
                Some(&(start, end)) => format!("{} {} + 2 /", self.value(start), self.value(end)),
                None => UNKNOWN.to_owned(),
            },
        }
    }
}
