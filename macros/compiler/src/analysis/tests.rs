//! The verdict of each analysis on the smallest kernels that show it.

use crate::compile;
use crate::ir::Stmt;
use crate::testing::{GROUPS, check, lower, lower_unchecked};

/// Whether the threads of a group agree on what `a` holds after the body.
fn uniformity(body: &str) -> String {
    let checked = compile(lower_unchecked(GROUPS, &format!("let id = local_id() as u32; {body} y[0] = a;"))).unwrap();
    let Some(&Stmt::Store { value, .. }) = checked.kernel().body.block.last() else { panic!("{body} stores nothing") };
    if checked.uniformity().value(value) { "uniform" } else { "varying" }.to_owned()
}

#[test]
fn a_value_varies_if_it_comes_from_a_thread_or_from_writable_memory() {
    check(
        uniformity,
        &[
            ("let a = n * m + group_id() as u32;", "uniform"),
            ("let a = n + id;", "varying"),
            ("let a = x[i];", "uniform"),
            ("let a = x[local_id()];", "varying"),
            ("let a = y[i];", "varying"),
            ("let a = group_sum(id);", "uniform"),
            ("let a = subgroup_sum(n);", "varying"),
            ("let mut t = [0; 4]; t[i] = n; let a = t[m as usize];", "uniform"),
            ("let mut t = [0; 4]; t[local_id()] = n; let a = t[m as usize];", "varying"),
        ],
    );
}

#[test]
fn a_variable_varies_if_only_some_threads_assign_it() {
    check(
        uniformity,
        &[
            ("let mut a = 0; if n > 0 { a = x[0]; }", "uniform"),
            ("let mut a = 0; if id > 0 { a = x[0]; }", "varying"),
            ("let mut a = 0; for _ in 0..n { a += 1; }", "uniform"),
            ("let mut a = 0; for _ in 0..id { a += 1; }", "varying"),
            ("let mut a = 0; for k in 0..n { a += 1; if k == id { break; } }", "varying"),
            ("let (mut a, mut b) = (0, 0); for _ in 0..n { a = b; b = id; }", "varying"),
            // The threads that remain agree.
            ("if id > n { return; } let a = x[0];", "uniform"),
        ],
    );
}

#[test]
fn a_barrier_is_refused_if_part_of_a_group_may_skip_it() {
    let verdict =
        |body: &str| compile(lower(GROUPS, body)).map_or_else(|error| error.to_string(), |_| "accepted".into());
    let refused = "this barrier may not be reached by every thread of the group";
    check(
        verdict,
        &[
            ("if n > 0 { barrier(); }", "accepted"),
            ("if local_id() > 0 { y[0] = 1; } barrier();", "accepted"),
            ("assert!(local_id() < i); barrier();", "accepted"),
            ("if local_id() > 0 { barrier(); }", refused),
            ("if local_id() > 0 { return; } barrier();", refused),
            ("for _ in 0..local_id() { barrier(); }", refused),
        ],
    );
}

/// What becomes of the checks in the body.
fn fate(body: &str) -> String {
    let checked = compile(lower(GROUPS, body)).unwrap();
    let mut fates = Vec::new();
    let mut note = |stmt: &Stmt| {
        if let Stmt::Check { hoisted, .. } = *stmt {
            fates.push(if hoisted { "hoisted" } else { "kept" });
        }
    };
    checked.kernel().body.block.iter().for_each(|stmt| stmt.walk(&mut note));
    assert_eq!(checked.formula().is_some(), fates.contains(&"hoisted"), "the proof of {body}");
    if fates.is_empty() { "removed".to_owned() } else { fates.join(", ") }
}

/// As [`fate`], where `k` comes from memory, so that no launch can settle a check of it. `t` has 8 entries.
fn fate_with_data(body: &str) -> String {
    fate(&format!("let mut t = [0; 8]; let k = unsafe {{ *x.get_unchecked(global_id()) }} as usize; {body}"))
}

#[test]
fn a_check_that_the_conditions_around_it_imply_is_removed() {
    check(
        fate_with_data,
        &[
            ("if k < y.len() { y[k] = 1; }", "removed"),
            ("if k >= y.len() { return; } y[k] = 1;", "removed"),
            ("if k < 7 { t[k + 1] = 1; }", "removed"),
            ("if k > 0 && k <= 8 { t[k - 1] = 1; }", "removed"),
            // Only the assertion remains.
            ("assert!(k < 8); t[k] = 1;", "kept"),
            ("for j in k..8 { t[j] = 1; }", "removed"),
            ("t[k % 8] = 1; t[k.min(7)] = 1; t[local_id() / 8] = 1;", "removed"),
        ],
    );
}

#[test]
fn a_check_that_is_off_by_one_stays() {
    check(
        fate_with_data,
        &[
            ("if k <= y.len() { y[k] = 1; }", "kept"),
            ("if k < 8 { t[k + 1] = 1; }", "kept"),
            ("if k <= 8 { t[k - 1] = 1; }", "kept"),
            ("t[k % 9] = 1;", "kept"),
            ("t[k.min(8)] = 1;", "kept"),
        ],
    );
}

#[test]
fn a_condition_says_nothing_once_it_has_ended_or_if_it_may_wrap() {
    check(
        fate_with_data,
        &[
            ("if k < 8 { println!(); } t[k] = 1;", "kept"),
            ("if k < 8 || n > 0 { t[k] = 1; }", "kept"),
            ("let mut j = k; if j < 8 { j += k; t[j] = 1; }", "kept"),
            ("if k + 1 < 8 { t[k] = 1; }", "kept"),
            ("if k * 2 < 8 { t[k] = 1; }", "kept"),
            ("if (k as i32) < 8 { t[k] = 1; }", "kept"),
        ],
    );
}

#[test]
fn a_check_that_depends_only_on_the_launch_is_hoisted() {
    check(
        fate,
        &[
            ("y[i] = 1;", "hoisted"),
            ("y[global_id()] = 1;", "hoisted"),
            ("for j in 0..i { y[group_id() * i + j] = 1; }", "hoisted"),
            ("y[x[global_id()] as usize] = 1;", "hoisted, kept"),
        ],
    );
}

#[test]
fn a_kernel_of_too_many_operations_is_refused() {
    let verdict = |count: usize| {
        let mut kernel = lower_unchecked(GROUPS, "y[0] = n;");
        kernel.body.block = vec![kernel.body.block[0].clone(); count];
        super::size::check(&kernel).map_err(|error| error.to_string())
    };
    assert_eq!(verdict(50_000), Ok(()));
    assert!(verdict(50_001).unwrap_err().starts_with("`run` has 50001 operations in one kernel"));
}
