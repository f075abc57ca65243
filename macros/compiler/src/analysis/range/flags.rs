//! Sees through the variables that stand for `a && b` and `a || b` where `b` needs a branch, as a load does.

use std::collections::HashMap;

use crate::ir::{Block, Body, Stmt, Ty, Value, Variable};

/// For a `Bool` variable and a value of it, a condition that must then be true.
pub(super) type Flags = HashMap<(Variable, bool), Value>;

/// Finds each variable that starts as a condition or as its negation, and is assigned only in the
/// very next `if` on that condition.
pub(super) fn flags(body: &Body) -> Flags {
    let mut assignments = vec![0; body.variables.len()];
    body.block.iter().for_each(|stmt| count(stmt, &mut |variable| assignments[variable.index()] += 1));
    let mut flags = Flags::new();
    visit(body, &body.block, &assignments, &mut flags);
    flags
}

fn visit(body: &Body, block: &Block, assignments: &[usize], flags: &mut Flags) {
    let mut latest = None;
    for stmt in block {
        match (stmt, latest) {
            (&Stmt::Declare(variable, first), _) if body[variable].ty == Ty::Bool => latest = Some((variable, first)),
            (&Stmt::If { condition, ref then, .. }, Some((variable, first))) => {
                let mut inside = 0;
                then.iter().for_each(|stmt| count(stmt, &mut |other| inside += usize::from(other == variable)));
                // While the condition is false, the variable keeps its first value.
                if inside == assignments[variable.index()]
                    && (first == condition || body.are_opposite(first, condition))
                {
                    flags.insert((variable, first == condition), condition);
                }
                latest = None;
            }
            _ => {}
        }
        stmt.blocks().for_each(|inner| visit(body, inner, assignments, flags));
    }
}

fn count(stmt: &Stmt, assigned: &mut impl FnMut(Variable)) {
    stmt.walk(&mut |stmt| {
        if let Stmt::Set(variable, _) = *stmt {
            assigned(variable);
        }
    });
}
