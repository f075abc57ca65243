//! Turns forward jumps into `if` and `else`, and removes the blocks that then have no `Break`.
//!
//! Inlined functions and `match` arms arrive as blocks that are left by `Break`. WGSL has no such
//! jump, and on the CPU each one costs a mask.

use std::mem::take;

use crate::ir::{Block, Body, Label, Stmt};

/// Shader compilers refuse deep nesting, so a long chain of early exits keeps its jumps.
const MAX_DEPTH: usize = 32;

/// Says whether a block was removed.
pub(super) fn structure(body: &mut Body) -> bool {
    let mut changed = false;
    visit(&mut body.block, 0, &mut changed);
    drop_last(&mut body.block, &|stmt| matches!(stmt, Stmt::Return));
    changed
}

fn visit(block: &mut Block, depth: usize, changed: &mut bool) {
    for mut stmt in take(block) {
        stmt.blocks_mut().for_each(|inner| visit(inner, depth + 1, changed));
        match stmt {
            Stmt::Block { label, mut body } => {
                nest(&mut body, label, depth);
                drop_last(&mut body, &|stmt| matches!(stmt, Stmt::Break(target) if *target == label));
                if body.iter().any(|stmt| breaks(stmt, label)) {
                    block.push(Stmt::Block { label, body });
                } else {
                    *changed = true;
                    block.append(&mut body);
                }
            }
            Stmt::Loop { label, ref mut body } | Stmt::For { label, ref mut body, .. } => {
                drop_last(body, &|stmt| matches!(stmt, Stmt::Continue(target) if *target == label));
                block.push(stmt);
            }
            _ => block.push(stmt),
        }
        if block.last().is_some_and(Stmt::always_jumps) {
            break;
        }
    }
}

/// Moves what follows `if c { …; break label }` into its `else`. `label` ends where `block` does.
fn nest(block: &mut Block, label: Label, depth: usize) {
    let Some(position) = block.iter().position(|stmt| breaks(stmt, label)) else { return };
    let mut rest = block.split_off(position + 1);
    match &mut block[position] {
        Stmt::If { then, otherwise, .. } => {
            let jumps = |block: &Block| block.last().is_some_and(Stmt::always_jumps);
            if depth + height(&rest) < MAX_DEPTH {
                match (jumps(then), jumps(otherwise)) {
                    (true, false) => otherwise.append(&mut rest),
                    (false, true) => then.append(&mut rest),
                    _ => {}
                }
            }
            if rest.is_empty() {
                nest(then, label, depth + 1);
                nest(otherwise, label, depth + 1);
            }
        }
        Stmt::Block { label: inner, body }
        | Stmt::Loop { label: inner, body }
        | Stmt::For { label: inner, body, .. }
            if rest.is_empty() =>
        {
            retarget(body, label, *inner);
        }
        _ => {}
    }
    block.append(&mut rest);
}

/// Removes the jumps that lead to where control would go anyway.
fn drop_last(block: &mut Block, is_needless: &dyn Fn(&Stmt) -> bool) {
    match block.last_mut() {
        Some(last) if is_needless(last) => _ = block.pop(),
        Some(last @ (Stmt::If { .. } | Stmt::Block { .. })) => {
            last.blocks_mut().for_each(|inner| drop_last(inner, is_needless));
        }
        _ => {}
    }
}

fn retarget(block: &mut Block, from: Label, to: Label) {
    for stmt in block {
        match stmt {
            Stmt::Break(label) if *label == from => *label = to,
            _ => stmt.blocks_mut().for_each(|inner| retarget(inner, from, to)),
        }
    }
}

fn breaks(stmt: &Stmt, label: Label) -> bool {
    match stmt {
        Stmt::Break(target) => *target == label,
        Stmt::Define(_) => false,
        _ => stmt.blocks().flatten().any(|inner| breaks(inner, label)),
    }
}

fn height(block: &Block) -> usize {
    block.iter().flat_map(Stmt::blocks).map(|inner| 1 + height(inner)).max().unwrap_or(0)
}
