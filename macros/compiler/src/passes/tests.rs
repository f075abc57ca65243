//! What each pass rewrites, and what it must leave alone. `tests/crates/fuzz` checks that they keep a body's meaning.

use super::*;
use crate::ir::{Space, Stmt};
use crate::testing::{GROUPS, THREADS, check, lower, lower_unchecked, print};

/// Runs a pass, and then sweeps away what it has stranded.
fn after(grid: &str, pass: impl Fn(&mut Kernel)) -> impl Fn(&str) -> String {
    move |body| {
        let mut kernel = lower_unchecked(grid, body);
        pass(&mut kernel);
        sweep(&mut kernel);
        print(&kernel.body)
    }
}

fn forwarded(body: &str) -> String {
    after(GROUPS, |kernel| forward::forward(&mut kernel.body, &mut []))(body)
}

#[test]
fn forwarding_replaces_a_variable_by_the_value_that_it_holds() {
    check(
        forwarded,
        &[
            ("let mut a = n; a += m; y[0] = a;", "y[0] = n + m;"),
            ("let mut a = 2; a *= 3; y[0] = a + 1;", "y[0] = 7;"),
            ("let mut a = n; if m > 0 { y[0] = a; } a = m; y[1] = a;", "if m > 0 { y[0] = n; } y[1] = m;"),
            (
                "let mut a = n; if m > 0 { a = 1; y[0] = a; return; } y[1] = a;",
                "if m > 0 { y[0] = 1; return; } y[1] = n;",
            ),
        ],
    );
}

#[test]
fn forwarding_forgets_what_a_branch_or_a_loop_assigns() {
    check(
        forwarded,
        &[
            ("let mut a = n; if m > 0 { a = 1; } y[0] = a;", "var a = n; if m > 0 { a = 1; } y[0] = a;"),
            ("let mut a = 0; for _ in 0..n { y[0] = a; a = m; }", "var a = 0; L0: for t0 in 0..n { y[0] = a; a = m; }"),
        ],
    );
}

#[test]
fn forwarding_drops_code_that_cannot_run() {
    check(
        forwarded,
        &[
            ("let mut a = 1; a += 1; if a == 2 { y[0] = n; } else { y[0] = m; }", "y[0] = n;"),
            ("let mut a = n; a = 0; for k in 0..a { y[0] = k; }", ""),
            ("let mut a = m; a = n; for k in n..a { y[0] = k; }", ""),
        ],
    );
}

#[test]
fn forwarding_shares_a_load_only_if_nothing_can_write_its_memory() {
    check(
        forwarded,
        &[
            ("let mut k = 0; k = i; y[0] = x[i]; y[1] = x[k];", "let t0 = x[i]; y[0] = t0; y[1] = t0;"),
            ("let mut k = 0; k = i; y[0] = y[i]; y[1] = y[k];", "y[0] = y[i]; y[1] = y[i];"),
        ],
    );
}

fn selected(body: &str) -> String {
    after(GROUPS, |kernel| _ = select::select(&mut kernel.body))(body)
}

#[test]
fn a_small_branch_that_only_assigns_becomes_a_select() {
    check(
        selected,
        &[
            ("let mut a = n; if m > 0 { a = 1; } y[0] = a;", "var a = n; a = select(m > 0, 1, a); y[0] = a;"),
            (
                "let mut a = 0; if m > 0 { a = n + 1; } else { a = n * 3; } y[0] = a;",
                "var a = 0; a = select(m > 0, n + 1, n * 3); y[0] = a;",
            ),
        ],
    );
}

#[test]
fn a_branch_stays_if_it_touches_memory_or_is_costly() {
    let outcome = |branch: &str| {
        let text = selected(&format!("let mut a = n; if m > 0 {{ {branch} }} y[0] = a;"));
        if text.contains("if ") { "branch" } else { "select" }.to_owned()
    };
    let sum =
        |terms: u32| format!("a = {};", Vec::from_iter((0..terms).map(|k| ["n", "m"][k as usize % 2])).join(" + "));
    check(
        outcome,
        &[
            ("a = x[i];", "branch"),
            ("y[i] = 1;", "branch"),
            ("a = n / m;", "branch"),
            ("a = f.sqrt() as u32;", "branch"),
            ("a = group_sum(n);", "branch"),
            ("return;", "branch"),
            (&sum(12), "select"),
            (&sum(13), "branch"),
        ],
    );
}

fn structured(body: &str) -> String {
    after(GROUPS, |kernel| _ = structure::structure(&mut kernel.body))(body)
}

#[test]
fn a_forward_jump_becomes_an_else() {
    check(
        structured,
        &[
            (
                "'a: { if n > 0 { y[0] = 1; break 'a; } y[0] = 2; } y[1] = 3;",
                "if n > 0 { y[0] = 1; } else { y[0] = 2; } y[1] = 3;",
            ),
            (
                "'a: { for k in 0..n { if k == m { break 'a; } y[0] = k; } } y[1] = 3;",
                "L0: for t0 in 0..n { if t0 == m { break L0; } y[0] = t0; } y[1] = 3;",
            ),
        ],
    );
}

#[test]
fn a_jump_to_where_control_goes_anyway_is_dropped() {
    check(
        structured,
        &[
            ("if n > 0 { y[0] = 1; return; }", "if n > 0 { y[0] = 1; }"),
            ("for k in 0..n { y[0] = k; continue; }", "L0: for t0 in 0..n { y[0] = t0; }"),
        ],
    );
}

#[test]
fn a_jump_that_no_else_can_replace_stays() {
    check(
        structured,
        &[
            (
                "'a: { if n > 0 { if m > 0 { break 'a; } y[0] = 1; } y[1] = 2; } y[2] = 3;",
                "L0: { if n > 0 { if m > 0 { break L0; } y[0] = 1; } y[1] = 2; } y[2] = 3;",
            ),
            ("for k in 0..n { y[0] = k; return; }", "L0: for t0 in 0..n { y[0] = t0; return; }"),
        ],
    );
}

fn swept(body: &str) -> String {
    let mut kernel = lower(GROUPS, body);
    sweep(&mut kernel);
    print(&kernel.body)
}

#[test]
fn the_sweep_removes_what_no_effect_needs() {
    check(
        swept,
        &[
            ("let a = n * m + 1;", ""),
            ("let mut a = 0; for k in 0..n { if k > m { a += k; } }", ""),
            ("let mut a = [0; 4]; a[i] = n;", "check i < 4;"),
            ("let a = x[i];", "check i < x_len;"),
        ],
    );
}

#[test]
fn the_sweep_keeps_effects_and_loops_that_may_not_end() {
    check(
        swept,
        &[
            ("if n > 0 { barrier(); }", "if n > 0 { barrier; }"),
            ("let a = group_sum(n);", "let t0 = collective(n);"),
            ("assert!(n > m);", "check n > m;"),
            ("println!(\"{}\", n + 1);", "print(n + 1);"),
            ("loop { if n > m { break; } }", "L0: loop { if n > m { break L0; } }"),
        ],
    );
}

#[test]
fn a_fixed_group_size_settles_only_its_own_builtins() {
    let fixed = |grid: &str| {
        let body = "y[group_size()] = 0; y[local_id()] = 1; y[local_id_y()] = 2; y[global_id_y()] = 3;";
        after(grid, fix_group_size::fix_group_size)(body)
    };
    check(
        fixed,
        &[
            ("groups = 2, group_size = 64", "y[64] = 0; y[LocalId] = 1; y[0] = 2; y[GroupIdY] = 3;"),
            ("groups = [2, 2], group_size = [1, 8]", "y[1] = 0; y[0] = 1; y[LocalIdY] = 2; y[GlobalIdY] = 3;"),
            // Only rustc knows how many axes the constant has.
            ("groups = 2, group_size = SIZE", "y[GROUP_SIZE] = 0; y[LocalId] = 1; y[LocalIdY] = 2; y[GlobalIdY] = 3;"),
        ],
    );
    check(after(THREADS, fix_group_size::fix_group_size), &[("y[global_id_y()] = 0;", "y[GlobalIdY] = 0;")]);
}

#[test]
fn splitting_gives_each_loop_its_own_variable() {
    check(
        after(GROUPS, split_variables),
        &[
            (
                "let mut a = 0; for _ in 0..n { a += 1; } for _ in 0..m { a *= 3; } y[0] = a;",
                "var a = 0; L0: for t0 in 0..n { a = a + 1; } var a' = a; L1: for t1 in 0..m { a' = a' * 3; } y[0] = a';",
            ),
            ("let mut a = n; a = m; for _ in 0..n { y[0] = a; }", "L0: for t0 in 0..n { y[0] = m; }"),
        ],
    );
}

/// Where `t` is zeroed. The front end runs that pass itself.
fn zeroing(body: &str) -> String {
    let mut kernel = lower_unchecked(GROUPS, &format!("let id = local_id(); {body}"));
    simplify(&mut kernel);
    let body = &kernel.body;
    let mut places = Vec::new();
    for outer in &body.block {
        let has_barrier = outer.synchronizes(body);
        outer.walk(&mut |stmt| {
            if matches!(*stmt, Stmt::Store { value, .. } if body.constant(value) == Some(0)) {
                places.push(if has_barrier { "each turn" } else { "once" });
            }
        });
    }
    if places.is_empty() { "never".to_owned() } else { places.join(", ") }
}

#[test]
fn shared_memory_is_zeroed_if_an_entry_may_be_read_first() {
    check(
        zeroing,
        &[
            ("let t = shared::<[u32; 64]>(); y[id] = t[id];", "once"),
            ("let mut t = shared::<[u32; 65]>(); t[id] = n; barrier(); y[id] = t[i];", "once"),
            ("let mut t = shared::<[u32; 64]>(); t[id / 2] = n; barrier(); y[id] = t[i];", "once"),
            ("let mut t = shared::<[u32; 64]>(); if id < i { t[id] = n; } barrier(); y[id] = t[i];", "once"),
            ("let mut t = shared::<[u32; 64]>(); t[id] += n; barrier(); y[id] = t[i];", "once"),
            ("let mut t = shared::<[u32; 64]>(); t[id] = n; y[id] = t[i]; barrier();", "once"),
            // A thread that has faulted fills nothing, and printing would show its entry.
            ("let mut t = shared::<[u32; 64]>(); t[id] = n; barrier(); println!(\"{}\", t[i]);", "once"),
        ],
    );
}

#[test]
fn shared_memory_that_the_threads_fill_first_is_not_zeroed() {
    check(
        zeroing,
        &[
            ("let mut t = shared::<[u32; 64]>(); t[id] = n; barrier(); y[id] = t[i];", "never"),
            (
                "let mut t = shared::<[u32; 64]>(); for k in 0..n { y[id] = k; } t[id] = n; barrier(); y[id] = t[i];",
                "never",
            ),
        ],
    );
}

#[test]
fn shared_memory_in_a_loop_is_zeroed_each_turn() {
    check(zeroing, &[("for _ in 0..n { let mut t = shared::<[u32; 64]>(); t[id] += n; y[id] = t[id]; }", "each turn")]);
}

#[test]
fn a_long_chain_of_constants_becomes_a_lookup() {
    let shape = |body: &str| {
        let mut kernel = lower_unchecked(GROUPS, &format!("let mut a = x[0]; a ^= n; y[0] = {body};"));
        simplify(&mut kernel);
        let tables = kernel.body.memories.iter().filter_map(|memory| match memory.space {
            Space::Table { len: Size::Literal(len), .. } => Some(len),
            _ => None,
        });
        let has_branch = kernel.body.block.iter().any(|stmt| stmt.blocks().next().is_some());
        format!("{:?}{}", Vec::from_iter(tables), if has_branch { " and branches" } else { "" })
    };
    let arms = |count: u32, arm: fn(u32) -> String| (0..count).map(arm).collect::<String>();
    let matching = |arms: String, default: &str| format!("match a {{ {arms} _ => {default} }}");
    let squares = |k| format!("{k} => {},", k * k);
    check(
        shape,
        &[
            (matching(arms(40, squares), "7"), "[41]"),
            (matching(arms(40, squares), "x[1]"), "[41, 41] and branches"),
            (matching(arms(40, |k| format!("{} => {k},", 1000 * k + 5)), "7"), "[81, 81]"),
            (arms(40, |k| format!("if a == {k} {{ {} }} else ", k * k)) + "{ 7 }", "[41, 41]"),
            (matching(arms(15, squares), "7"), "[] and branches"),
            (matching(arms(2100, squares), "7"), "[] and branches"),
            (matching(arms(40, |k| format!("{k} => n + {k},")), "7"), "[] and branches"),
        ],
    );
}
