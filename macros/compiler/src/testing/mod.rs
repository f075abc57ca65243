//! What the unit tests share. A case is the body of a kernel in Rust, and the text that it should give.

mod print;

pub(crate) use print::print;

use crate::ir::{Block, Kernel, Stmt};

/// The attribute's arguments for a kernel that may use barriers and shared memory.
pub(crate) const GROUPS: &str = "groups = 2, group_size = 64";
/// Those for one that has a thread for each element.
pub(crate) const THREADS: &str = "threads = y.len()";

/// Reports every case for which `run` gives another text than the expected one, ignoring line breaks.
#[track_caller]
pub(crate) fn check<Input: AsRef<str>>(run: impl Fn(&str) -> String, cases: &[(Input, &str)]) {
    let mut failures = String::new();
    for (input, expected) in cases {
        let (input, found) = (input.as_ref(), run(input.as_ref()));
        if !found.split_whitespace().eq(expected.split_whitespace()) {
            failures += &format!("\n    case: {input}\nexpected: {expected}\n   found: {found}\n");
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

/// What the front end makes of a body that may use the parameters below.
pub(crate) fn lower(grid: &str, body: &str) -> Kernel {
    let source = format!(
        "#[kernel({grid})] fn run(x: &[u32], n: u32, m: u32, s: i32, f: f32, i: usize, y: &mut [u32]) {{ {body} }}"
    );
    crate::expand::lower_file(source.parse().unwrap()).unwrap_or_else(|error| panic!("{body}: {error}"))
}

/// As [`lower`], for the cases in which bounds checks would only be noise.
pub(crate) fn lower_unchecked(grid: &str, body: &str) -> Kernel {
    fn drop_checks(block: &mut Block) {
        block.retain(|stmt| !matches!(stmt, Stmt::Check { .. }));
        block.iter_mut().flat_map(Stmt::blocks_mut).for_each(drop_checks);
    }
    let mut kernel = lower(grid, body);
    drop_checks(&mut kernel.body.block);
    kernel
}
