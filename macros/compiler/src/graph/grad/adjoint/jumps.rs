//! Replaces each jump by flags, so that every block runs to its end and can be run backwards.

use std::collections::HashMap;
use std::mem::take;

use proc_macro2::Span;

use crate::ir::{Block, Body, Builder, Label, Stmt, Unary, Variable};

/// A block, a turn of a loop, or the thread.
struct Scope {
    label: Option<Label>,
    /// The rest of the scope is skipped.
    done: Variable,
    /// For a loop: this turn is its last.
    left: Option<Variable>,
}

struct Pass {
    builder: Builder,
    scopes: Vec<Scope>,
    exits: HashMap<Label, Variable>,
}

/// Gives the flag of each loop that can end after any turn. Each turn declares it anew.
pub(super) fn remove_jumps(body: &mut Body, span: Span) -> HashMap<Label, Variable> {
    let block = take(&mut body.block);
    let mut pass = Pass { builder: Builder::with_tables(take(body), span), scopes: Vec::new(), exits: HashMap::new() };
    pass.scope(None, false, block);
    *body = pass.builder.finish();
    pass.exits
}

impl Pass {
    fn scope(&mut self, label: Option<Label>, is_loop: bool, block: Block) {
        let no = self.builder.bool(false);
        let (done, left) = (self.builder.declare("done", no), is_loop.then(|| self.builder.declare("left", no)));
        self.scopes.push(Scope { label, done, left });
        self.statements(block);
        self.scopes.pop();
    }

    fn nested(&mut self, build: impl FnOnce(&mut Self)) -> Block {
        self.builder.open();
        build(self);
        self.builder.close()
    }

    fn statements(&mut self, block: Block) {
        let mut rest = block.into_iter();
        while let Some(mut stmt) = rest.next() {
            let may_jump = stmt.may_jump_out();
            match stmt {
                Stmt::Break(label) => return self.jump(Some(label), true),
                Stmt::Continue(label) => return self.jump(Some(label), false),
                Stmt::Return => return self.jump(None, true),
                Stmt::Block { label, body } => self.scope(Some(label), false, body),
                Stmt::If { ref mut then, ref mut otherwise, .. } => {
                    let jumps = |block: &Block| block.last().is_some_and(Stmt::always_jumps);
                    // What follows a branch that jumps belongs in the other.
                    if jumps(then) != jumps(otherwise) {
                        if jumps(then) { &mut *otherwise } else { &mut *then }.extend(&mut rest);
                    }
                    [then, otherwise].into_iter().for_each(|block| *block = self.nested(|pass| pass.statements(take(block))));
                    self.builder.push(stmt);
                }
                Stmt::Loop { label, ref mut body } | Stmt::For { label, ref mut body, .. } => {
                    *body = self.nested(|pass| pass.scope(Some(label), true, take(body)));
                    self.builder.push(stmt);
                }
                other => self.builder.push(other),
            }
            if may_jump && rest.len() > 0 {
                let done = self.builder.get(self.scopes[self.scopes.len() - 1].done);
                let (condition, span) = (self.builder.unary(Unary::Not, done), self.builder.span);
                let then = self.nested(|pass| pass.statements(rest.collect()));
                return self.builder.push(Stmt::If { condition, then, otherwise: Vec::new(), span });
            }
        }
    }

    fn jump(&mut self, target: Option<Label>, leaves: bool) {
        let yes = self.builder.bool(true);
        for scope in self.scopes.iter().rev() {
            self.builder.set(scope.done, yes);
            if let Some((label, left)) = scope.label.zip(scope.left).filter(|_| leaves || scope.label != target) {
                self.builder.set(left, yes);
                self.exits.insert(label, left);
            }
            if scope.label == target {
                break;
            }
        }
    }
}
