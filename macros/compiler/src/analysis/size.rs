//! Refuses a kernel that compilers would take many minutes over.

use crate::diagnostics::{Result, fail};
use crate::ir::Kernel;

/// LLVM takes from one to four milliseconds for each, in a release build.
const MAX_STATEMENTS: usize = 50_000;

pub(super) fn check(kernel: &Kernel) -> Result<()> {
    let mut count = 0;
    kernel.body.block.iter().for_each(|stmt| stmt.walk(&mut |_| count += 1));
    if count <= MAX_STATEMENTS {
        return Ok(());
    }
    fail(
        kernel.span,
        format!(
            "`{}` has {count} operations in one kernel, with its calls inlined, and the limit is {MAX_STATEMENTS}; \
             use a loop or a table, or launch it in parts",
            kernel.name
        ),
    )
}
