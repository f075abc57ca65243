//! Which barriers are accepted, and what the error blames for the others.

use kernova_compiler::{compile, expand};

/// The second part of the error, if there is one.
fn blame(body: &str) -> Option<String> {
    let source = format!(
        "#[kernel] fn clip(a: usize, n: usize) -> usize {{ if a > n {{ return n; }} a }}
         #[kernel(groups = 2, group_size = 64)]
         fn run(x: &[u32], n: usize, y: &mut [u32]) {{ let mut tile = shared::<[u32; 64]>(); {body} }}"
    );
    let error = compile(expand::lower_file(source.parse().unwrap()).unwrap()).err()?;
    let parts: Vec<_> = error.into_iter().map(|part| part.to_string()).collect();
    assert!(parts.len() == 2 && parts[0].ends_with("may not be reached by every thread of the group"), "{parts:?}");
    Some(parts[1].clone())
}

#[test]
fn conditions_that_a_group_shares_may_hold_a_barrier() {
    for body in [
        "if n > x.len() || group_id() + group_count() > group_size() { barrier(); }",
        "for _ in 0..x[group_id()] { barrier(); }",
        "while group_any(y[global_id()] > 0) { y[global_id()] /= 2; barrier(); }",
        "if group_id() >= n { return; } barrier();",
        "for i in 0..n { if i == local_id() { break; } y[i] = 1; } barrier();",
        "y[clip(local_id(), n)] = 1; if clip(n, 3) > 1 { barrier(); }",
        "assert!(x[global_id()] > 0); if x[local_id()] == 7 { panic!(); } barrier();",
        "if n > 4 { if local_id() > 2 { return; } y[0] = 1; } else { barrier(); }",
        "let sizes = [n, 2 * n]; for k in 0..2 { if sizes[k] > 3 { barrier(); } }",
        "let mut i = local_id(); while i < n { y[i] = 0; i += 64; } i = 32; while i > 0 { barrier(); i /= 2; }",
        "let mut i = n; while i > 9 { barrier(); i /= 2; } while i < local_id() { i += 1; } y[i] = 0;",
        "let mut i = 0; for _ in 0..n { i = local_id(); while i < n { y[i] = 0; i += 64; } \
         i = n; while i > 0 { barrier(); i /= 2; } }",
        "if subgroup_count() > 1 { y[0] = subgroup_sum(1); }",
    ] {
        assert_eq!(blame(body), None, "{body}");
    }
}

#[test]
fn a_barrier_that_some_threads_miss_is_blamed_on_its_cause() {
    for (body, expected) in [
        (
            "if local_id() < 32 { barrier(); }",
            "this condition depends on `local_id()`; move the barrier out of the `if`",
        ),
        ("if global_id() >= n { return; } barrier();", "`global_id()`, so some threads return before the barrier"),
        ("for _ in local_id()..n { barrier(); }", "this range depends on `local_id()`, so threads may leave the loop"),
        ("loop { barrier(); if x[local_id()] == 0 { break; } }", "may leave the loop in different iterations"),
        ("for i in 0..n { if i == local_id() { continue; } barrier(); }", "some threads jump past the barrier"),
        ("for i in 0..n { barrier(); if i == local_id() { return; } }", "return before the barrier"),
        ("tile[0] = 1; if tile[0] > 0 { barrier(); }", "a load from the shared memory `tile`"),
        ("if y[0] > 0 { y[1] = group_sum(1); }", "the writable slice `y`; move the group operation"),
        ("if subgroup_sum(1u32) > 3 { barrier(); }", "a subgroup operation"),
        ("if group_prefix_sum(1u32) > 3 { barrier(); }", "`group_prefix_sum`"),
        ("let mut a = 0; for _ in 0..n { if a > 0 { barrier(); } a += local_id(); }", "`local_id()`"),
        ("let mut a = [0; 2]; a[local_id() % 2] = 1; if a[n % 2] > 0 { barrier(); }", "`local_id()`"),
        ("let mut k = 0; while x[k] > local_id() as u32 { k += 1; } if k > 2 { barrier(); }", "`local_id()`"),
        ("if local_id() > 0 && group_any(n > 0) { y[0] = 1; }", "`local_id()`"),
    ] {
        let blame = blame(body).unwrap_or_else(|| panic!("accepted: {body}"));
        assert!(blame.contains(expected), "{body}: {blame}");
    }
}
