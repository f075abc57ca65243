//! Keeps a long run of early exits from nesting, for WGSL.
//!
//! Shader compilers turn `if (c) { return; } rest` into `if (c) {} else { rest }`, so each `match` arm, early
//! return and check adds a level, and lavapipe silently skips code that lies more than 80 deep. Here such
//! statements are put into blocks, a few at a time. A jump out of a block sets a flag, so the block counts
//! as one exit, and the depth grows with the logarithm of their number.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use super::{Variant, contains, is_check};
use crate::ir::{Block, Body, Op, Stmt, Value, ValueInfo, Variable, VariableInfo};

/// Shallower code is left as it was written.
const SAFE_DEPTH: usize = 48;
const EXITS_IN_A_BLOCK: usize = 5;

pub(super) fn group_exits(mut variant: Variant) -> Variant {
    if depth(&variant.body.block) > SAFE_DEPTH {
        let block = take(&mut variant.body.block);
        variant.body.block = visit(&mut variant.body, block);
        variant.jumps_by_flags = true;
        variant.nesting = Some(depth(&variant.body.block));
    }
    variant
}

/// How deeply a block nests once a shader compiler has removed its jumps.
fn depth(block: &[Stmt]) -> usize {
    let (mut exits, mut deepest) = (0, 0);
    for stmt in block {
        deepest = deepest.max(exits + stmt.blocks().map(|inner| 1 + depth(inner)).max().unwrap_or(0));
        exits += usize::from(is_exit(stmt));
    }
    deepest
}

fn is_exit(stmt: &Stmt) -> bool {
    stmt.may_jump_out() || contains(std::slice::from_ref(stmt), is_check)
}

fn visit(body: &mut Body, mut block: Block) -> Block {
    for inner in block.iter_mut().flat_map(Stmt::blocks_mut) {
        *inner = visit(body, take(inner));
    }
    while block.iter().filter(|stmt| is_exit(stmt)).count() > EXITS_IN_A_BLOCK {
        block = group(body, block);
    }
    block
}

/// Goes backwards, to know which values are used after each block.
fn group(body: &mut Body, mut block: Block) -> Block {
    let exits = block.iter().enumerate().filter(|(_, stmt)| is_exit(stmt)).map(|(at, _)| at);
    let exits: Vec<usize> = exits.collect();
    let (mut used, mut parts) = (HashSet::new(), Vec::new());
    for run in exits.chunks_exact(EXITS_IN_A_BLOCK).rev() {
        let after = block.split_off(run[EXITS_IN_A_BLOCK - 1] + 1);
        note_uses(body, &after, &mut used);
        let wrapped = wrap(body, block.split_off(run[0]), &used);
        note_uses(body, &wrapped, &mut used);
        parts.extend([after, wrapped]);
    }
    block.extend(parts.into_iter().rev().flatten());
    block
}

fn note_uses(body: &Body, stmts: &[Stmt], used: &mut HashSet<Value>) {
    let mut note = |stmt: &Stmt| match stmt {
        Stmt::Define(value) => used.extend(body[*value].op.operands()),
        _ => used.extend(stmt.operands()),
    };
    stmts.iter().for_each(|stmt| stmt.walk(&mut note));
}

/// Puts statements into a block. Its variables are declared before it, and the values that are `used`
/// later leave it through variables.
fn wrap(body: &mut Body, stmts: Block, used: &HashSet<Value>) -> Block {
    let (mut before, mut inner, mut after, mut renamed) = (Vec::new(), Vec::new(), Vec::new(), HashMap::new());
    let declare = |body: &mut Body, variable: Variable| {
        let info =
            ValueInfo { ty: body[variable].ty, op: Op::Const(0), name: None, span: proc_macro2::Span::call_site() };
        Stmt::Declare(variable, body.add_value(info))
    };
    for mut stmt in stmts {
        rename(body, &mut stmt, &renamed);
        let given = match &mut stmt {
            Stmt::Define(value) => std::slice::from_mut(value),
            Stmt::LoadVector { values, .. } => values,
            _ => &mut [],
        };
        let mut saves = Vec::new();
        for value in given.iter_mut().filter(|value| used.contains(value)) {
            let (outside, carrier) = (*value, Variable(body.variables.len() as u32));
            let name = body[outside].name.take().unwrap_or_else(|| "kept".to_owned());
            body.variables.push(VariableInfo { name, ty: body[outside].ty });
            *value = body.add_value(body[outside].clone());
            body[outside].op = Op::Get(carrier);
            renamed.insert(outside, *value);
            before.push(declare(body, carrier));
            saves.push(Stmt::Set(carrier, *value));
            after.push(Stmt::Define(outside));
        }
        match stmt {
            Stmt::Declare(variable, first) => {
                before.push(declare(body, variable));
                inner.push(Stmt::Set(variable, first));
            }
            Stmt::DeclareArray(_) => before.push(stmt),
            _ => inner.push(stmt),
        }
        inner.extend(saves);
    }
    before.push(Stmt::Block { label: body.add_label(), body: inner });
    before.extend(after);
    before
}

fn rename(body: &mut Body, stmt: &mut Stmt, renamed: &HashMap<Value, Value>) {
    let replace = |value: &mut Value| *value = *renamed.get(value).unwrap_or(value);
    stmt.visit_operands(replace);
    if let Stmt::Define(value) = stmt {
        body[*value].op.visit_operands(replace);
    }
    stmt.blocks_mut().flatten().for_each(|inner| rename(body, inner, renamed));
}
