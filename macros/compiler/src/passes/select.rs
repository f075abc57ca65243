//! Turns a small `if` that only computes and assigns into selects, which need no branch or mask.

use std::collections::BTreeMap;
use std::mem::take;

use proc_macro2::Span;

use crate::ir::{Binary, Block, Body, Op, Stmt, Value, ValueInfo, Variable};

/// The most operations that both branches together may hold, since all of them will run.
const MAX_COST: usize = 12;

/// Says whether anything changed.
pub(super) fn select(body: &mut Body) -> bool {
    let mut block = take(&mut body.block);
    let changed = visit(body, &mut block);
    body.block = block;
    changed
}

fn visit(body: &mut Body, block: &mut Block) -> bool {
    let mut changed = false;
    for mut stmt in take(block) {
        stmt.blocks_mut().for_each(|inner| changed |= visit(body, inner));
        match stmt {
            Stmt::If { condition, then, otherwise, span } if is_cheap(body, then.iter().chain(&otherwise)) => {
                let mut flat = Flattener { body, block, condition, span };
                let (then, otherwise) = (flat.speculate(then), flat.speculate(otherwise));
                flat.merge(&then, &otherwise);
                changed = true;
            }
            _ => block.push(stmt),
        }
    }
    changed
}

fn is_cheap<'a>(body: &Body, stmts: impl Iterator<Item = &'a Stmt>) -> bool {
    let mut cost = 0;
    for stmt in stmts {
        cost += match stmt {
            Stmt::Declare(..) => 0,
            Stmt::Set(..) => 1,
            Stmt::Define(value) => match &body[*value].op {
                Op::Get(_) => 0,
                Op::Binary(Binary::Div | Binary::Rem, ..) | Op::Math(..) => return false,
                op if op.is_pure() => 1,
                _ => return false,
            },
            _ => return false,
        };
    }
    cost <= MAX_COST
}

/// The value that each variable has at the end of a branch that assigns it.
type Assignments = BTreeMap<Variable, Value>;

struct Flattener<'a> {
    body: &'a mut Body,
    block: &'a mut Block,
    condition: Value,
    span: Span,
}

impl Flattener<'_> {
    /// Appends all of a branch but its assignments.
    fn speculate(&mut self, branch: Block) -> Assignments {
        let mut assignments = Assignments::new();
        for stmt in branch {
            match stmt {
                Stmt::Set(variable, value) => {
                    assignments.insert(variable, value);
                    continue;
                }
                Stmt::Define(value) => {
                    if let Op::Get(variable) = self.body[value].op
                        && let Some(&assigned) = assignments.get(&variable)
                    {
                        // The IR has no copy, but the builder folds this into one.
                        self.body[value].op = Op::Select(self.condition, assigned, assigned);
                    }
                }
                _ => {}
            }
            self.block.push(stmt);
        }
        assignments
    }

    fn merge(&mut self, then: &Assignments, otherwise: &Assignments) {
        for &variable in then.keys().chain(otherwise.keys().filter(|variable| !then.contains_key(variable))) {
            let [a, b] = [then, otherwise].map(|branch| match branch.get(&variable) {
                Some(&value) => value,
                None => self.define(variable, Op::Get(variable)),
            });
            let merged = self.define(variable, Op::Select(self.condition, a, b));
            self.block.push(Stmt::Set(variable, merged));
        }
    }

    fn define(&mut self, variable: Variable, op: Op) -> Value {
        let value = self.body.add_value(ValueInfo { ty: self.body[variable].ty, op, name: None, span: self.span });
        self.block.push(Stmt::Define(value));
        value
    }
}
