//! Removes the checks that cannot fail, and hoists those that one test before the launch can settle.
//!
//! Memory safety rests on this module. An index becomes a polynomial (`terms`), the conditions around
//! it become inequalities (`facts`), and `search` eliminates all that only a thread knows. What is
//! left, such as `a.len() - m * k >= 0`, is either always true or a step of the kernel's [`Proof`].

mod facts;
mod flags;
mod formula;
mod interval;
mod limits;
mod polynomial;
mod search;
mod terms;

pub use formula::{Number, Operator, Proof, Step};
use search::Prover;
use terms::Terms;

use crate::ir::{Block, Condition, Kernel, Stmt};
use crate::passes;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Removed,
    Hoisted,
    Kept,
}

/// Gives the proof that the hoisted checks rely on, if there are any.
pub(super) fn settle_checks(kernel: &mut Kernel) -> Option<Proof> {
    let mut has_checks = false;
    for stmt in &kernel.body.block {
        stmt.walk(&mut |stmt| has_checks |= matches!(stmt, Stmt::Check { .. }));
    }
    if !has_checks {
        return None;
    }
    let mut prover = Prover::new(Terms::new(kernel));
    let mut claims = Vec::new();
    visit(&mut prover, &kernel.body.block, &mut claims);
    prover.terms.formula.ration(&mut claims);

    let verdict = |claim: &Option<Number>| match claim {
        None => Verdict::Kept,
        Some(_) if prover.is_certain(*claim) => Verdict::Removed,
        Some(_) => Verdict::Hoisted,
    };
    let verdicts: Vec<_> = claims.iter().map(verdict).collect();
    let hoisted: Vec<_> = claims.iter().filter(|claim| verdict(claim) == Verdict::Hoisted).flatten().copied().collect();
    let proof = prover.terms.formula.finish(&hoisted, &kernel.body);
    enact(&mut kernel.body.block, &mut verdicts.iter().copied());
    if verdicts.contains(&Verdict::Removed) {
        passes::sweep(kernel);
    }
    proof
}

/// Finds a claim for each check, in order.
fn visit(prover: &mut Prover, block: &Block, claims: &mut Vec<Option<Number>>) {
    for stmt in block {
        match *stmt {
            Stmt::Check { condition, .. } => {
                prover.refuel();
                claims.push(prover.passes(condition));
                // A passed bounds check would only suggest that the next buffer is as long as this one.
                if let Condition::Holds(truth) = condition {
                    prover.assume(truth, true);
                }
            }
            Stmt::If { condition, ref then, ref otherwise, .. } => {
                for (branch, truth) in [(then, true), (otherwise, false)] {
                    prover.scoped(|prover| {
                        if !branch.is_empty() {
                            prover.assume(condition, truth);
                        }
                        visit(prover, branch, claims);
                    });
                }
                for (branch, truth) in [(then, true), (otherwise, false)] {
                    if branch.last().is_some_and(Stmt::always_jumps) {
                        prover.assume(condition, !truth);
                    }
                }
            }
            Stmt::For { start, end, ref body, .. } => prover.scoped(|prover| {
                prover.assume_entered(start, end);
                visit(prover, body, claims);
            }),
            _ => stmt.blocks().for_each(|body| prover.scoped(|prover| visit(prover, body, claims))),
        }
    }
}

fn enact(block: &mut Block, verdicts: &mut impl Iterator<Item = Verdict>) {
    block.retain_mut(|stmt| {
        stmt.blocks_mut().for_each(|inner| enact(inner, verdicts));
        let Stmt::Check { hoisted, .. } = stmt else { return true };
        let verdict = verdicts.next();
        *hoisted = verdict == Some(Verdict::Hoisted);
        verdict != Some(Verdict::Removed)
    });
}
