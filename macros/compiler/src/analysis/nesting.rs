//! Refuses control flow that is nested more deeply than shader compilers accept.

use proc_macro2::Span;

use crate::diagnostics::{Result, fail};
use crate::ir::{Block, Stmt};

/// WGSL allows 127 levels, but Mesa's lavapipe silently skips code past 80, and printing adds a few.
const MAX_NESTING: usize = 64;

/// `block` is `depth` levels deep, inside the statement at `span`.
pub(super) fn check(block: &Block, depth: usize, span: Span) -> Result<()> {
    if depth > MAX_NESTING {
        return fail(
            span,
            format!("branches and loops can be nested {MAX_NESTING} deep; use early returns or `match`"),
        );
    }
    block.iter().try_for_each(|stmt| {
        let span = if let Stmt::If { span, .. } | Stmt::For { span, .. } = stmt { *span } else { span };
        stmt.blocks().try_for_each(|inner| check(inner, depth + 1, span))
    })
}
