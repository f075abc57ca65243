//! Decides which values get a line and a name, and which are printed where they are used.
//!
//! A value without a name of the user's that is used once, in its own block, waits for that use. So
//! does the read of a variable, however often it is used. Before a statement changes what a waiting
//! value reads, the value is settled: it gets its line after all.

use std::collections::HashSet;

use super::{Expr, Printer};
use crate::back::gpu::template::type_name;
use crate::ir::{Body, Op, Stmt, Value, Variable};

/// Deeper expressions are hard to read, and parsers limit their nesting.
const MAX_DEPTH: u8 = 5;

/// Something whose content can change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Read {
    Variable(Variable),
    /// Read-only memory counts too, so that loads stay as early as the schedule put them.
    Memory,
}

/// What the text of an expression depends on.
#[derive(Clone, Default)]
struct Footprint {
    reads: Vec<Read>,
    depth: u8,
}

#[derive(Clone, Default)]
struct Slot {
    /// The uses that have not been printed yet.
    uses: u32,
    /// The block of all uses, or `None` if there are several such blocks.
    used_in: Option<u32>,
    is_needed: bool,
    is_used_where_defined: bool,
    text: Option<Expr>,
    footprint: Footprint,
}

pub(super) struct Values {
    slots: Vec<Slot>,
    /// The waiting values that read something.
    unsettled: Vec<Value>,
    /// Of the operands that were fetched for the current value.
    fetched: Footprint,
    blocks: u32,
}

impl Values {
    pub fn new(body: &Body, results: &[Value]) -> Self {
        let slots = vec![Slot::default(); body.values.len()];
        let mut values = Values { slots, unsettled: Vec::new(), fetched: Footprint::default(), blocks: 0 };
        results.iter().for_each(|&result| values.count(result, 0));
        values.count_block(body, &body.block);
        values
    }

    /// The values that are printed.
    pub fn used(&self) -> impl Iterator<Item = Value> {
        (0..self.slots.len() as u32).map(Value).filter(|value| self.slots[value.index()].is_needed)
    }

    pub fn is_used(&self, value: Value) -> bool {
        self.slots[value.index()].uses > 0
    }

    /// Goes backwards, so that uses by dead values do not count.
    fn count_block(&mut self, body: &Body, block: &[Stmt]) {
        let id = self.blocks;
        self.blocks += 1;
        for stmt in block.iter().rev() {
            stmt.blocks().for_each(|inner| self.count_block(body, inner));
            let mut operands = stmt.operands();
            if let Stmt::Define(value) = stmt {
                let slot = &mut self.slots[value.index()];
                slot.is_used_where_defined = slot.used_in == Some(id);
                slot.is_needed |= has_effect(&body[*value].op);
                if slot.is_needed {
                    operands = body[*value].op.operands();
                }
            }
            operands.into_iter().for_each(|operand| self.count(operand, id));
        }
    }

    fn count(&mut self, value: Value, block: u32) {
        let slot = &mut self.slots[value.index()];
        slot.used_in = (slot.uses == 0 || slot.used_in == Some(block)).then_some(block);
        slot.uses += 1;
        slot.is_needed = true;
    }
}

fn has_effect(op: &Op) -> bool {
    matches!(op, Op::Atomic(..) | Op::Collective(..))
}

impl Printer<'_> {
    pub(super) fn define(&mut self, value: Value) {
        let info = &self.body[value];
        if !self.values.slots[value.index()].is_needed {
            return;
        }
        if !matches!(info.op, Op::Get(_)) {
            self.lines.span = Some(info.span);
        }
        self.values.fetched = Footprint::default();
        let Some(text) = self.op(value) else { return };
        let mut footprint = std::mem::take(&mut self.values.fetched);
        let slot = &self.values.slots[value.index()];
        let mut waits = slot.uses == 1 && slot.is_used_where_defined && footprint.depth < MAX_DEPTH;
        footprint.depth += 1;
        if let Op::Get(variable) = info.op {
            (waits, footprint) = (true, Footprint { reads: vec![Read::Variable(variable)], depth: 0 });
        } else if let Op::Load(_) = info.op {
            footprint.reads.push(Read::Memory);
        }

        if has_effect(&info.op) {
            self.settle(|read| read == Read::Memory);
            if self.values.is_used(value) {
                self.bind(value, &text);
            } else {
                self.line(format!("{}{text};", self.syntax.discard));
            }
        } else if waits && info.name.is_none() {
            if !footprint.reads.is_empty() {
                self.values.unsettled.push(value);
            }
            let slot = &mut self.values.slots[value.index()];
            (slot.text, slot.footprint) = (Some(text), footprint);
        } else {
            self.bind(value, &text);
        }
    }

    /// Gives a value its line.
    pub(super) fn bind(&mut self, value: Value, text: &Expr) {
        let info = &self.body[value];
        let name = self.constant(info.name.as_deref().unwrap_or("t"), &type_name(info.ty), text);
        self.name(value, Expr::tight(name));
    }

    /// Says that `text` stands for the value from here on.
    pub(super) fn name(&mut self, value: Value, text: Expr) {
        let slot = &mut self.values.slots[value.index()];
        (slot.text, slot.footprint) = (Some(text), Footprint::default());
    }

    /// One use of a value. The text must be printed only once.
    pub(super) fn operand(&mut self, value: Value) -> Expr {
        let slot = &mut self.values.slots[value.index()];
        slot.uses -= 1;
        let Some(text) = slot.text.clone() else { return self.free(value) };
        let fetched = &mut self.values.fetched;
        fetched.depth = fetched.depth.max(slot.footprint.depth);
        fetched.reads.extend(&slot.footprint.reads);
        text
    }

    /// One use of a value by a statement.
    pub(super) fn root(&mut self, value: Value) -> Expr {
        self.values.fetched = Footprint::default();
        self.operand(value)
    }

    /// One use of a value, as a name or a literal that can be repeated and does not change.
    pub(super) fn stable(&mut self, value: Value) -> Expr {
        let slot = &self.values.slots[value.index()];
        if let Some(text) = slot.text.clone().filter(|_| slot.footprint.depth > 0) {
            self.bind(value, &text);
        }
        self.root(value)
    }

    /// Settles the waiting values that read something which is about to change.
    pub(super) fn settle(&mut self, changes: impl Fn(Read) -> bool) {
        for value in std::mem::take(&mut self.values.unsettled) {
            let slot = &self.values.slots[value.index()];
            if slot.uses == 0 || slot.footprint.reads.is_empty() {
                continue;
            }
            match slot.text.clone().filter(|_| slot.footprint.reads.iter().any(|&read| changes(read))) {
                Some(text) => self.bind(value, &text),
                None => self.values.unsettled.push(value),
            }
        }
    }

    /// Settles all that a statement with blocks may change, since a line inside would be out of scope after it.
    pub(super) fn settle_before(&mut self, stmt: &Stmt) {
        self.settle(|read| read == Read::Memory);
        if self.values.unsettled.is_empty() {
            return;
        }
        let mut changed: HashSet<_> = self.variant.guards.iter().map(|guards| guards.alive).collect();
        stmt.walk(&mut |inner| {
            if let Stmt::Set(variable, _) = inner {
                changed.insert(*variable);
            }
        });
        self.settle(|read| matches!(read, Read::Variable(variable) if changed.contains(&variable)));
    }
}
