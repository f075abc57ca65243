//! Each mistake gives one error, on the user's own tokens. `TRYBUILD=overwrite` rewrites the
//! expected output.

#[test]
fn mistakes_are_compile_errors() {
    let cases = trybuild::TestCases::new();
    // With a passing case trybuild builds instead of checking, and some errors come only then.
    cases.pass("pass/*.rs");
    cases.compile_fail("kernel/*.rs");
    cases.compile_fail("graph/*.rs");
}
