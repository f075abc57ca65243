//! The rewrites that only GPUs need. All languages print the same result.

mod exits;
mod guard;
mod jumps;
mod lockstep;
#[cfg(test)]
mod tests;

pub(super) use self::guard::Guards;
use crate::ir::{Block, Body, Stmt};

/// A kernel's body as it is printed.
pub(super) struct Variant {
    pub body: Body,
    /// Present if a thread that faults must go on, because its group will wait for it.
    pub guards: Option<Guards>,
    /// Without `goto`, a `return` or `continue` must leave each block around it by a flag. Chrome lets threads
    /// meet again after a `switch` only if `break` is the sole way out of it, and `exits` relies on it too.
    pub jumps_by_flags: bool,
    /// How deeply a shader compiler will nest it, if that may be too deep for some.
    pub nesting: Option<usize>,
}

pub(super) struct Variants {
    /// Without the checks that the launcher can make instead.
    pub plain: Variant,
    /// With them, if there are any.
    pub with_hoisted: Option<Variant>,
}

impl Variants {
    /// The variants for a language that has no `goto`.
    pub fn with_grouped_exits(self) -> Variants {
        Variants { plain: exits::group_exits(self.plain), with_hoisted: self.with_hoisted.map(exits::group_exits) }
    }
}

pub(super) fn variants(body: &Body) -> Variants {
    let has_hoisted = contains(&body.block, is_hoisted);
    let mut plain = body.clone();
    if has_hoisted {
        drop_hoisted(&mut plain.block);
    }
    Variants { plain: lower(plain), with_hoisted: has_hoisted.then(|| lower(body.clone())) }
}

pub(super) fn lower(mut body: Body) -> Variant {
    let has_collectives = body.block.iter().any(|stmt| stmt.synchronizes(&body));
    let guards = (has_collectives && contains(&body.block, is_check)).then(|| guard::guard(&mut body));
    // Guards add jumps and blocks, so these are tidied after them.
    jumps::tidy(&mut body, guards.as_ref(), has_collectives);
    Variant { body, guards, jumps_by_flags: has_collectives, nesting: None }
}

/// Whether `wanted` holds for any statement, at any depth.
pub(super) fn contains(block: &[Stmt], wanted: impl Fn(&Stmt) -> bool + Copy) -> bool {
    block.iter().any(|stmt| wanted(stmt) || stmt.blocks().any(|inner| contains(inner, wanted)))
}

fn is_check(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Check { .. })
}

fn is_hoisted(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Check { hoisted: true, .. })
}

fn drop_hoisted(block: &mut Block) {
    block.retain(|stmt| !is_hoisted(stmt));
    block.iter_mut().flat_map(Stmt::blocks_mut).for_each(drop_hoisted);
}
