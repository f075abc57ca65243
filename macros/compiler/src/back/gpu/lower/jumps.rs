//! Removes the jumps that control would take anyway, and the blocks that nothing leaves early, since
//! the rest need a `goto` or a flag.
//!
//! In a loop with a collective, `continue` becomes a `break` from a block around the body. Chrome
//! takes threads to meet again after such a block, but never after a `continue`.
//!
//! A long `else if` chain becomes a block that each arm leaves, since compilers limit nesting.

use super::Guards;
use crate::ir::{Block, Body, Label, Stmt};

/// Chrome allows 127 levels, and counts each `else if` as one.
const LONGEST_CHAIN: usize = 12;

pub(super) fn tidy(body: &mut Body, guards: Option<&Guards>, has_collectives: bool) {
    let mut block = std::mem::take(&mut body.block);
    let labels = body.labels as usize;
    let mut tidier = Tidier { body, has_collectives, left: vec![false; labels], continued: vec![false; labels] };
    guards.iter().flat_map(|guards| &guards.regions).for_each(|region| tidier.left[region.0 as usize] = true);
    tidier.block(&mut block, &[Jump::Return]);
    body.block = block;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Jump {
    Break(Label),
    Continue(Label),
    Return,
}

struct Tidier<'a> {
    body: &'a mut Body,
    has_collectives: bool,
    /// For each label, whether a `Break` to it was kept.
    left: Vec<bool>,
    continued: Vec<bool>,
}

impl Tidier<'_> {
    /// Running off the end of the block does the same as each of `needless`.
    fn block(&mut self, block: &mut Block, needless: &[Jump]) {
        let mut stmts = std::mem::take(block);
        if stmts.last().and_then(jump).is_some_and(|last| needless.contains(&last)) {
            stmts.pop();
        }
        let count = stmts.len();
        for (at, stmt) in stmts.into_iter().enumerate() {
            // A block that was unwrapped may have ended in a jump.
            if block.last().is_some_and(Stmt::is_jump) {
                break;
            }
            self.stmt(stmt, if at + 1 == count { needless } else { &[] }, block);
        }
    }

    fn stmt(&mut self, mut stmt: Stmt, needless: &[Jump], out: &mut Block) {
        if std::iter::successors(Some(&stmt), |link| next_link(link)).nth(LONGEST_CHAIN).is_some() {
            stmt = flatten(stmt, self.label());
        }
        match jump(&stmt) {
            Some(Jump::Break(label)) => self.left[label.0 as usize] = true,
            Some(Jump::Continue(label)) => self.continued[label.0 as usize] = true,
            Some(Jump::Return) | None => {}
        }
        if let Stmt::Block { label, body } = &mut stmt {
            self.block(body, &[needless, &[Jump::Break(*label)]].concat());
            if !self.left[label.0 as usize] {
                return out.append(body);
            }
        } else if let Stmt::Loop { label, body } | Stmt::For { label, body, .. } = &mut stmt {
            self.block(body, &[Jump::Continue(*label)]);
            if self.has_collectives
                && self.continued[label.0 as usize]
                && body.iter().any(|inner| inner.synchronizes(self.body))
            {
                let turn = self.label();
                redirect(body, *label, turn);
                *body = vec![Stmt::Block { label: turn, body: std::mem::take(body) }];
            }
        } else {
            stmt.blocks_mut().for_each(|branch| self.block(branch, needless));
        }
        out.push(stmt);
    }

    fn label(&mut self) -> Label {
        self.left.push(false);
        self.continued.push(false);
        self.body.add_label()
    }
}

/// The `if` that ends the `else` of this one.
fn next_link(stmt: &Stmt) -> Option<&Stmt> {
    let Stmt::If { otherwise, .. } = stmt else { return None };
    otherwise.last().filter(|last| matches!(last, Stmt::If { .. }))
}

fn flatten(chain: Stmt, label: Label) -> Stmt {
    let mut body = vec![chain];
    while let Some(Stmt::If { then, otherwise, .. }) = body.last_mut()
        && !otherwise.is_empty()
    {
        if !then.last().is_some_and(Stmt::is_jump) {
            then.push(Stmt::Break(label));
        }
        let mut rest = std::mem::take(otherwise);
        body.append(&mut rest);
    }
    Stmt::Block { label, body }
}

fn jump(stmt: &Stmt) -> Option<Jump> {
    if let Stmt::Break(label) = stmt {
        Some(Jump::Break(*label))
    } else if let Stmt::Continue(label) = stmt {
        Some(Jump::Continue(*label))
    } else {
        matches!(stmt, Stmt::Return).then_some(Jump::Return)
    }
}

fn redirect(block: &mut Block, from: Label, to: Label) {
    for stmt in block {
        if jump(stmt) == Some(Jump::Continue(from)) {
            *stmt = Stmt::Break(to);
        }
        stmt.blocks_mut().for_each(|inner| redirect(inner, from, to));
    }
}
