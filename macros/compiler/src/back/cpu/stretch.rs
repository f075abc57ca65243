//! Works out the length of a [speculative](super::speculation) stretch before it starts, so that its loop tests nothing.
//!
//! This is a slice of the kernel: the scalars that follow from the origin alone, and the branches and loops that they
//! decide. Its guards and checks lower `limit`. The rest, such as those that depend on a load, stay in the loop.

use std::collections::HashSet;

use super::shape::Shape;
use super::writer::{Writer, emit};
use crate::ir::{Block, Condition, Stmt, Value};

/// What the slice has.
#[derive(Default)]
pub(super) struct Slice {
    pub values: HashSet<Value>,
    pub checks: HashSet<*const Stmt>,
    /// It is being written.
    pub is_open: bool,
}

impl Writer<'_> {
    pub fn write_slice(&mut self, body: &Block) {
        self.slice.is_open = true;
        self.line("'slice: {");
        self.slice_block(body);
        self.line("}");
        self.slice.is_open = false;
    }

    /// Says whether the slice can go on, which it cannot past a jump that it has left out.
    fn slice_block(&mut self, block: &Block) -> bool {
        block.iter().all(|stmt| self.slice_stmt(stmt))
    }

    fn slice_stmt(&mut self, stmt: &Stmt) -> bool {
        let has = |value: &Value| {
            self.shapes.value(*value) != Shape::Varying
                && (self.body[*value].op.is_free() || self.slice.values.contains(value))
        };
        if !stmt.operands().iter().all(has) && !matches!(stmt, Stmt::Check { .. }) {
            return !stmt.may_jump_out();
        }
        let mut goes_on = true;
        match *stmt {
            Stmt::Define(value) => {
                let op = &self.body[value].op;
                if op.is_pure() && op.operands().iter().all(has) && self.shapes.value(value) != Shape::Varying {
                    self.slice.values.insert(value);
                    self.define(value);
                }
            }
            Stmt::Check { condition: Condition::Holds(truth), .. } if has(&truth) => {
                emit!(self, "if !{} {{ limit = 0; }}", self.kept(truth));
                self.slice.checks.insert(stmt);
            }
            Stmt::Check { condition: Condition::Below { index, len }, .. }
                if has(&index) && has(&len) && self.shapes.is_uniform(len) =>
            {
                let ([first, len], stride) = ([index, len].map(|it| self.kept(it)), self.shapes.value(index).stride());
                let lanes = match stride.map(u32::cast_signed) {
                    Some(stride) if stride != 0 => {
                        format!("Number::min(limit, lanes_before({first}, {stride}, {len}, true))")
                    }
                    _ => "limit".to_owned(),
                };
                emit!(self, "limit = if {first} < {len} {{ {lanes} }} else {{ 0 }};");
                self.slice.checks.insert(stmt);
            }
            Stmt::If { condition, ref then, ref otherwise, .. } => {
                emit!(self, "if {} {{", self.kept(condition));
                goes_on = self.slice_block(then);
                self.line("} else {");
                goes_on &= self.slice_block(otherwise);
                self.line("}");
            }
            Stmt::Block { label, ref body } => {
                emit!(self, "'slice{}: {{", label.0);
                goes_on = self.slice_block(body);
                self.line("}");
            }
            Stmt::For { index, start, end, step, ref body, .. }
                if [start, end, step].iter().all(|&bound| self.shapes.is_uniform(bound))
                    && !body.iter().any(Stmt::may_jump_out) =>
            {
                self.slice.values.insert(index);
                self.count_together(index, [start, end, step].map(|bound| self.kept(bound)), false, |writer| {
                    // After a check has failed, the kernel would not come here, and the bounds may be anything.
                    writer.line("if limit < S::LANES as u32 { break 'slice; }");
                    writer.slice_block(body);
                });
            }
            Stmt::Break(label) => emit!(self, "break 'slice{};", label.0),
            Stmt::Return => self.line("break 'slice;"),
            _ => goes_on = !stmt.may_jump_out(),
        }
        goes_on
    }
}
