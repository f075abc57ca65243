//! How faults, jumps and long runs of exits are rewritten for GPUs.

use super::{Variant, variants};
use crate::testing::{GROUPS, check, lower, lower_unchecked, print};

/// The variant that has all of the body's checks. No analysis has removed any.
fn guarded(body: &str) -> String {
    let mut kernel = lower(GROUPS, body);
    crate::passes::simplify(&mut kernel);
    print(&super::lower(kernel.body).body)
}

#[test]
fn a_thread_that_no_other_waits_for_needs_no_guard() {
    check(
        guarded,
        &[("y[i] = 1;", "check i < y_len; y[i] = 1;"), ("barrier(); y[i] = 1;", "barrier; check i < y_len; y[i] = 1;")],
    );
}

#[test]
fn a_thread_that_has_faulted_reaches_each_barrier_and_stores_nothing() {
    check(
        guarded,
        &[
            ("y[i] = 1; barrier();", "var alive = true; L0: { check i < y_len; y[i] = 1; } barrier;"),
            (
                "y[i] = 1; barrier(); y[i] = 2; barrier(); y[i] = 3;",
                "var alive = true; L0: { check i < y_len; y[i] = 1; } barrier;
             if alive { y[i] = 2; } barrier; if not(alive) { return; } y[i] = 3;",
            ),
        ],
    );
}

#[test]
fn a_load_that_steers_a_barrier_runs_after_a_fault_but_stays_in_its_buffer() {
    check(
        guarded,
        &[(
            "if x[i] > 0 { barrier(); }",
            "var alive = true; L0: { check i < x_len; } let t0 = i < x_capacity;
         var kept = 0; if t0 { kept = x[i]; } if kept > 0 { barrier; }",
        )],
    );
}

#[test]
fn only_a_loop_that_may_be_long_polls_for_a_fault() {
    let polls = |body: &str| guarded(body).contains("if collective(not(alive)) { return; }").to_string();
    check(
        polls,
        &[
            ("for _ in 0..n { y[i] = 1; barrier(); }", "true"),
            ("for _ in 0..16 { y[i] = 1; barrier(); }", "false"),
            ("for _ in 0..n { barrier(); } y[i] = 1;", "false"),
        ],
    );
}

#[test]
fn hoisted_checks_are_in_a_variant_of_their_own() {
    let both = |body: &str| {
        let variants = variants(&crate::compile(lower(GROUPS, body)).unwrap().kernel().body);
        let texts = [Some(variants.plain), variants.with_hoisted].into_iter().flatten().map(|each| print(&each.body));
        Vec::from_iter(texts).join(" or ")
    };
    check(
        both,
        &[
            ("y[i] = 1;", "y[i] = 1; or check i < y_len; y[i] = 1;"),
            ("if i < y.len() { y[i] = 1; }", "if i < y_len { y[i] = 1; }"),
        ],
    );
}

fn without_goto(body: &str) -> Variant {
    let mut kernel = lower_unchecked(GROUPS, body);
    crate::passes::simplify(&mut kernel);
    variants(&kernel.body).with_grouped_exits().plain
}

#[test]
fn continue_becomes_a_break_only_in_a_loop_with_a_barrier() {
    check(
        |body| print(&without_goto(body).body),
        &[
            (
                "for k in 0..n { if k == m { continue; } barrier(); }",
                "L0: for t0 in 0..n { L1: { if t0 == m { break L1; } barrier; } }",
            ),
            (
                "for k in 0..n { if k == m { continue; } y[0] = k; } barrier();",
                "L0: for t0 in 0..n { if t0 == m { continue L0; } y[0] = t0; } barrier;",
            ),
        ],
    );
}

/// `count` copies of `arm`, each with its own number for `K`.
fn repeated(arm: &str, count: &str) -> String {
    (0..count.parse().unwrap()).map(|k: u32| arm.replace('K', &k.to_string())).collect()
}

#[test]
fn only_a_long_else_if_chain_is_flattened() {
    let elses = |count: &str| {
        let chain = repeated("if n == K { y[K] = 1; } else ", count) + "{ y[i] = 2; } y[i] += 1;";
        print(&without_goto(&chain).body).matches("else").count().to_string()
    };
    check(elses, &[("12", "12"), ("13", "0")]);
}

#[test]
fn a_long_run_of_exits_nests_only_as_deep_as_its_logarithm() {
    let nesting = |count: &str| {
        let variant = without_goto(&repeated("if n == K { return; } y[K] = m; ", count));
        assert_eq!(print(&variant.body).matches("return").count().to_string(), count);
        // Five exits share a block, so each factor of five adds at most five levels.
        let most = 5 * (count.parse::<u32>().unwrap().ilog(5) as usize + 1);
        variant.nesting.map_or("as written", |depth| if depth <= most { "shallow" } else { "deep" }).to_owned()
    };
    check(nesting, &[("48", "as written"), ("49", "shallow"), ("300", "shallow")]);
}
