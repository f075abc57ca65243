//! Which identities the builder folds, and which mistakes the verifier reports.

use proc_macro2::Span;

use super::*;
use crate::testing::{GROUPS, check, lower_unchecked, print};

/// What is left of an expression.
fn folded(expression: &str) -> String {
    let mut kernel = lower_unchecked(GROUPS, &format!("println!(\"{{}}\", {expression});"));
    crate::passes::sweep(&mut kernel);
    let text = print(&kernel.body);
    text.strip_prefix("print(").and_then(|text| text.strip_suffix(");")).unwrap_or(&text).to_owned()
}

#[test]
fn integer_identities_fold() {
    check(
        folded,
        &[
            ("(n + 0) * 1", "n"),
            ("n * 0 + (m ^ m)", "0"),
            ("n + m - m", "n"),
            ("1 + n + 2", "n + 3"),
            ("n & u32::MAX", "n"),
            ("n.wrapping_shl(33)", "n << 1"),
            ("!!n", "n"),
        ],
    );
}

#[test]
fn only_an_unsigned_division_becomes_a_shift() {
    check(
        folded,
        &[("n / 8", "n >> 3"), ("n % 8", "n & 7"), ("n / 6", "n / 6"), ("s / 8", "s / 8"), ("s % 8", "s % 8")],
    );
}

#[test]
fn a_float_identity_folds_only_if_it_holds_for_nan_and_negative_zero() {
    check(
        folded,
        &[
            ("f * 1.0", "f"),
            ("f - 0.0", "f"),
            ("f / 4.0", "f * 0.25"),
            ("f + 0.0", "f + 0.0"),
            ("f * 0.0", "f * 0.0"),
            ("f - f", "f - f"),
            ("f / 3.0", "f / 3.0"),
            ("f + 1.0 + 2.0", "(f + 1.0) + 2.0"),
            ("f == f", "f == f"),
            ("!(f < 1.0)", "not(f < 1.0)"),
        ],
    );
}

#[test]
fn a_comparison_folds_if_its_type_settles_it() {
    check(
        folded,
        &[
            ("n == n", "true"),
            ("n < 0", "false"),
            ("s <= i32::MAX", "true"),
            ("s < 0", "s < 0"),
            ("!(n < m)", "n >= m"),
            ("3 < n", "n > 3"),
        ],
    );
}

#[test]
fn a_cast_and_its_inverse_fold_only_if_no_bit_is_lost() {
    check(
        folded,
        &[
            ("n as u64 as u32", "n"),
            ("f as f64 as f32", "f"),
            ("f32::from_bits(f.to_bits())", "f"),
            ("n as f32 as u32", "u32(f32(n))"),
            ("(n as u64 * m as u64 + 1) as u32", "(n * m) + 1"),
            ("((n as u64 * m as u64) >> 1) as u32", "u32((u64(n) * u64(m)) >> 1)"),
        ],
    );
}

/// The verifier's problem with a body that starts with a `u32` input and a read-only buffer.
fn problem(build: fn(&mut Builder, Value, Memory)) -> String {
    let mut builder = Builder::new(Vec::new(), Span::call_site());
    let space = Space::Buffer { writable: false, aligned: false };
    let x = builder.memory(MemoryInfo { name: "x".to_owned(), space, format: Some(Format::U32), atomic: false });
    let n = builder.input("n", Ty::U32);
    build(&mut builder, n, x);
    verify(&builder.finish(), &[], Span::call_site()).map_or_else(|error| error.to_string(), |()| "none".to_owned())
}

#[test]
fn the_verifier_names_what_is_malformed() {
    type Case = (fn(&mut Builder, Value, Memory), &'static str);
    let cases: [Case; 10] = [
        (|b, n, x| _ = b.load(b.at(x, n)), "none"),
        (|b, n, x| b.store(b.at(x, n), n), "`x` is read-only"),
        (|b, n, x| _ = b.atomic(AtomicOp::Load, b.at(x, n)), "`x` mixes atomic and plain accesses"),
        (|b, n, x| _ = b.load(Access { format: Format::F32, ..b.at(x, n) }), "`x` does not hold F32"),
        (|b, n, _| b.when(n, |_| {}), "is U32, not Bool"),
        (|b, n, _| _ = b.unary(Unary::Neg, n), "cannot turn [U32] into U32"),
        (
            |b, n, _| {
                let square = b.mul(n, n);
                b.push(Stmt::Define(square));
            },
            "is defined twice",
        ),
        (
            |b, n, _| {
                let mut inner = None;
                b.repeat(|b, _| inner = Some(b.declare("a", n)));
                b.set(inner.unwrap(), n);
            },
            "`a` is out of scope",
        ),
        (
            |b, _, _| {
                let label = b.label();
                b.push(Stmt::Break(label));
            },
            "is outside its target",
        ),
        (
            |b, _, _| {
                let label = b.label();
                b.push(Stmt::Block { label, body: vec![Stmt::Continue(label)] });
            },
            "names no loop",
        ),
    ];
    for (build, expected) in cases {
        let found = problem(build);
        assert!(found.contains(expected), "expected: {expected}\n   found: {found}");
    }
}
