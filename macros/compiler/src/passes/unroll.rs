//! Unrolls the short loops of a kernel that has dot products of bytes.
//!
//! Those are fast only in straight code: there folding finds the words that arrays of bytes were made from, and joins
//! the products into sums. All other loops are left to the compilers that come after this one.

use crate::ir::{Block, Body, Label, Op, Stmt, Value};

const MOST_TURNS: usize = 8;
/// How many statements unrolling may add to a kernel, which is well within the limit on its size.
const BUDGET: usize = 16_000;

/// `simplify` leaves the body without the loops that [`Turns`] names, and must do so after every round.
pub(super) fn unroll(body: &mut Body, mut simplify: impl FnMut(&mut Body, &Turns)) {
    if !body.values.iter().any(|info| matches!(info.op, Op::Dot4 { .. })) {
        return;
    }
    let mut budget = BUDGET;
    loop {
        let mut turns = Turns::default();
        let mut visit = |stmt: &Stmt| {
            if let Some((label, indices, len)) = short_loop(body, stmt)
                && let Some(rest) = budget.checked_sub(indices.len() * len)
            {
                budget = rest;
                turns.0.push((label, indices));
            }
        };
        body.block.iter().for_each(|stmt| stmt.walk(&mut visit));
        if turns.0.is_empty() {
            return;
        }
        simplify(body, &turns);
    }
}

/// The loops to unroll, with the index of each turn.
#[derive(Default)]
pub(super) struct Turns(Vec<(Label, Vec<u32>)>);

impl Turns {
    pub fn of(&self, label: Label) -> Option<&[u32]> {
        self.0.iter().find(|(own, _)| *own == label).map(|(_, indices)| &indices[..])
    }
}

/// The label, the indices and the number of statements of a loop with few turns. Labels are unique, so it has none inside.
fn short_loop(body: &Body, stmt: &Stmt) -> Option<(Label, Vec<u32>, usize)> {
    let Stmt::For { label, start, end, step, body: ref turn, .. } = *stmt else { return None };
    let [start, end, step] = [start, end, step].map(|bound| body.constant(bound).map(|bits| bits as u32));
    let indices: Vec<u32> = (start?..end?).step_by(step?.max(1) as usize).take(MOST_TURNS + 1).collect();
    let (mut len, mut is_plain) = (1, true);
    let mut visit = |stmt: &Stmt| {
        len += 1;
        is_plain &= !stmt.is_jump() && (stmt.blocks().next().is_none() || matches!(stmt, Stmt::If { .. }));
    };
    turn.iter().for_each(|stmt| stmt.walk(&mut visit));
    (is_plain && indices.len() <= MOST_TURNS && !stmt.blocks().flatten().any(declares_array_in_branch))
        .then_some((label, indices, len))
}

/// An array is declared once, and later turns must see that declaration.
fn declares_array_in_branch(stmt: &Stmt) -> bool {
    let mut found = false;
    stmt.blocks().flatten().for_each(|inner| inner.walk(&mut |it| found |= matches!(it, Stmt::DeclareArray(_))));
    found
}

/// The values that each turn defines anew.
pub(super) fn defined_in(turn: &Block) -> Vec<Value> {
    let mut values = Vec::new();
    let mut visit = |stmt: &Stmt| match stmt {
        Stmt::Define(value) => values.push(*value),
        Stmt::LoadVector { values: own, .. } | Stmt::Native { results: own, .. } => values.extend(own),
        _ => {}
    };
    turn.iter().for_each(|stmt| stmt.walk(&mut visit));
    values
}
