//! Replaces each read of a variable by its value, where that is known, and builds the body anew so
//! that the builder folds and shares what this exposes. Branches that cannot run are left out.

use std::mem::take;

use proc_macro2::Span;

use super::unroll::{Turns, defined_in};
use crate::ir::{Block, Body, Builder, Op, Stmt, Unary, Value, ValueInfo, Variable};

pub(super) fn forward(body: &mut Body, results: &mut [Value]) {
    forward_unrolling(body, results, &Turns::default());
}

/// The same, with some loops replaced by their turns.
pub(super) fn forward_unrolling(body: &mut Body, results: &mut [Value], turns: &Turns) {
    let (old_values, block) = (take(&mut body.values), take(&mut body.block));
    let variables = body.variables.len();
    let mut pass = Forward {
        builder: Builder::with_tables(take(body), Span::call_site()),
        values: vec![None; old_values.len()],
        old_values,
        homes: vec![None; variables],
        known: vec![None; variables],
        undo: Vec::new(),
        depth: 0,
        turns,
    };
    pass.append(block);
    results.iter_mut().for_each(|result| *result = pass.value(*result));
    *body = pass.builder.finish();
}

struct Forward<'a> {
    builder: Builder,
    old_values: Vec<ValueInfo>,
    values: Vec<Option<Value>>,
    /// For each old variable, the new one that holds it now, and the depth of its declaration.
    homes: Vec<Option<(Variable, usize)>>,
    /// What each old variable holds, if that is a visible value.
    known: Vec<Option<Value>>,
    /// Earlier entries of `known`, to be restored when a block ends.
    undo: Vec<(Variable, Option<Value>)>,
    depth: usize,
    turns: &'a Turns,
}

impl Forward<'_> {
    fn append(&mut self, block: Block) {
        for stmt in block {
            if self.builder.body().block.last().is_some_and(Stmt::always_jumps) {
                break;
            }
            self.stmt(stmt);
        }
    }

    fn nested(&mut self, block: Block) -> Block {
        let mark = self.undo.len();
        self.depth += 1;
        self.builder.open();
        self.append(block);
        self.depth -= 1;
        for (variable, value) in self.undo.drain(mark..).rev() {
            self.known[variable.index()] = value;
        }
        self.builder.close()
    }

    fn stmt(&mut self, mut stmt: Stmt) {
        stmt.visit_operands(|value| *value = self.value(*value));
        let constant = |value| self.builder.body().constant(value);
        match stmt {
            Stmt::Define(value) => _ = self.value(value),
            Stmt::Declare(variable, value) => self.declare(variable, value),
            Stmt::Set(variable, value) => self.set(variable, value),
            Stmt::If { condition, then, otherwise, span } => self.branch(condition, then, otherwise, span),
            Stmt::For { label, index, body, .. } if self.turns.of(label).is_some() => {
                self.unroll(index, self.turns.of(label).unwrap_or_default(), body);
            }
            Stmt::For { start, end, .. }
                if start == end || constant(end).is_some_and(|end| end <= constant(start).unwrap_or(0)) => {}
            Stmt::Block { .. } | Stmt::Loop { .. } | Stmt::For { .. } => {
                let assigned = assigned(stmt.blocks());
                if !matches!(stmt, Stmt::Block { .. }) {
                    self.forget(&assigned);
                }
                if let Stmt::For { index, .. } = &mut stmt {
                    *index = self.value(*index);
                }
                stmt.blocks_mut().for_each(|body| *body = self.nested(take(body)));
                self.forget(&assigned);
                self.builder.push(stmt);
            }
            Stmt::LoadVector { ref mut values, .. } | Stmt::Native { results: ref mut values, .. } => {
                values.iter_mut().for_each(|value| *value = self.value(*value));
                self.builder.push(stmt);
            }
            Stmt::Check { condition, .. } => {
                if self.builder.needs_check(condition) {
                    self.builder.push(stmt);
                }
            }
            _ => self.builder.push(stmt),
        }
    }

    fn unroll(&mut self, index: Value, indices: &[u32], mut turn: Block) {
        let own = defined_in(&turn);
        for &number in indices {
            own.iter().for_each(|value| self.values[value.index()] = None);
            self.values[index.index()] = Some(self.builder.u32(number));
            self.append(turn.clone());
            turn.retain(|stmt| !matches!(stmt, Stmt::DeclareArray(_)));
        }
    }

    fn branch(&mut self, mut condition: Value, mut then: Block, mut otherwise: Block, span: Span) {
        if let Some(truth) = self.builder.body().constant(condition) {
            return self.append(if truth != 0 { then } else { otherwise });
        }
        let jumps = |block: &Block| block.last().is_some_and(Stmt::always_jumps);
        if then.is_empty() || (jumps(&otherwise) && !jumps(&then)) {
            self.builder.span = span;
            condition = self.builder.unary(Unary::Not, condition);
            std::mem::swap(&mut then, &mut otherwise);
        }
        // After a branch that jumps, the other one needs no block, and what it assigns stays known.
        let (rest, assigned) =
            if jumps(&then) { (take(&mut otherwise), Vec::new()) } else { (Vec::new(), assigned([&then, &otherwise])) };
        let (then, otherwise) = (self.nested(then), self.nested(otherwise));
        self.builder.push(Stmt::If { condition, then, otherwise, span });
        self.forget(&assigned);
        self.append(rest);
    }

    /// Builds a value when it is first met, which is at its definition unless it is free.
    fn value(&mut self, old: Value) -> Value {
        if let Some(value) = self.values[old.index()] {
            return value;
        }
        let mut op = self.old_values[old.index()].op.clone();
        op.visit_operands(|operand| *operand = self.value(*operand));
        let model = &self.old_values[old.index()];
        let value = match op {
            Op::Get(variable) => self.known[variable.index()].unwrap_or_else(|| {
                let (home, _) = self.homes[variable.index()].expect("a variable is declared before its use");
                self.builder.value_like(model, Op::Get(home))
            }),
            _ => self.builder.value_like(model, op.clone()),
        };
        if let Op::Get(variable) = op {
            if let Some(name) = &model.name {
                self.builder.name(value, name);
            }
            self.learn(variable, Some(value));
        }
        self.values[old.index()] = Some(value);
        value
    }

    fn declare(&mut self, variable: Variable, value: Value) {
        let name = self.builder.body()[variable].name.clone();
        self.homes[variable.index()] = Some((self.builder.declare(&name, value), self.depth));
        self.learn(variable, Some(value));
    }

    fn set(&mut self, variable: Variable, value: Value) {
        let (home, depth) = self.homes[variable.index()].expect("a variable is declared before its use");
        if depth == self.depth {
            // Nothing later can see the old contents, so a new variable starts, and the old may die.
            self.declare(variable, value);
        } else if self.known[variable.index()] != Some(value) {
            self.builder.set(home, value);
            self.learn(variable, Some(value));
        }
    }

    fn learn(&mut self, variable: Variable, value: Option<Value>) {
        let before = std::mem::replace(&mut self.known[variable.index()], value);
        if before != value {
            self.undo.push((variable, before));
        }
    }

    fn forget(&mut self, variables: &[Variable]) {
        variables.iter().for_each(|&variable| self.learn(variable, None));
    }
}

fn assigned<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> Vec<Variable> {
    let mut variables = Vec::new();
    for stmt in blocks.into_iter().flatten() {
        stmt.walk(&mut |stmt| {
            if let Stmt::Set(variable, _) = stmt {
                variables.push(*variable);
            }
        });
    }
    variables
}
