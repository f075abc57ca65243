//! Gives each loop and branch its own copy of the variables that it assigns.
//!
//! Uniformity belongs to a variable as a whole, so one that holds varying data first and uniform
//! data later has to become two. The copies clutter the output, so only kernels that need it pay.

use std::collections::{BTreeSet, HashSet};
use std::mem::take;

use proc_macro2::Span;

use crate::ir::{Block, Body, Kernel, Label, Op, Stmt, Value, ValueInfo, Variable};

pub(crate) fn split_variables(kernel: &mut Kernel) {
    let mut block = take(&mut kernel.body.block);
    Splitter { body: &mut kernel.body, span: kernel.span }.block(&mut block);
    kernel.body.block = block;
    super::simplify(kernel);
}

struct Splitter<'a> {
    body: &'a mut Body,
    span: Span,
}

/// A variable from outside a statement, and the copy that stands for it inside.
type Pair = (Variable, Variable);

impl Splitter<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut stmt in take(block) {
            let (mut assigned, mut labels) = (BTreeSet::new(), HashSet::new());
            let mut declared = Vec::new();
            stmt.walk(&mut |inner| match *inner {
                Stmt::Set(variable, _) if stmt.blocks().next().is_some() => _ = assigned.insert(variable),
                Stmt::Declare(variable, _) => declared.push(variable),
                Stmt::Block { label, .. } | Stmt::Loop { label, .. } | Stmt::For { label, .. } => {
                    labels.insert(label);
                }
                _ => {}
            });
            for variable in declared {
                assigned.remove(&variable);
            }
            let mut pairs = Vec::new();
            for outer in assigned {
                let copy = Variable(self.body.variables.len() as u32);
                self.body.variables.push(self.body[outer].clone());
                let first = self.get(outer, block);
                block.push(Stmt::Declare(copy, first));
                pairs.push((outer, copy));
            }
            for inner in stmt.blocks_mut() {
                self.rename(inner, &pairs, &labels);
                self.block(inner);
            }
            block.push(stmt);
            self.write_back(&pairs, block);
        }
    }

    /// `labels` are those of the statement that owns the copies.
    fn rename(&mut self, block: &mut Block, pairs: &[Pair], labels: &HashSet<Label>) {
        let rename = |variable: &mut Variable| {
            if let Ok(position) = pairs.binary_search_by_key(variable, |pair| pair.0) {
                *variable = pairs[position].1;
            }
        };
        for mut stmt in take(block) {
            match &mut stmt {
                Stmt::Set(variable, _) => rename(variable),
                Stmt::Define(value) => {
                    if let Op::Get(variable) = &mut self.body[*value].op {
                        rename(variable);
                    }
                }
                Stmt::Break(label) | Stmt::Continue(label) if !labels.contains(label) => self.write_back(pairs, block),
                other => other.blocks_mut().for_each(|inner| self.rename(inner, pairs, labels)),
            }
            block.push(stmt);
        }
    }

    fn write_back(&mut self, pairs: &[Pair], block: &mut Block) {
        for &(outer, copy) in pairs {
            let last = self.get(copy, block);
            block.push(Stmt::Set(outer, last));
        }
    }

    fn get(&mut self, variable: Variable, block: &mut Block) -> Value {
        let ty = self.body[variable].ty;
        let value = self.body.add_value(ValueInfo { ty, op: Op::Get(variable), name: None, span: self.span });
        block.push(Stmt::Define(value));
        value
    }
}
