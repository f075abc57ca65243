//! The derivatives against finite differences, and the tables against their page and their cases.

use proc_macro2::Span;

use super::{Dialect, Math};
use crate::ir::{Body, Builder, Op, Ty, Value, evaluate};
use crate::scalar::{Prim, method_names};

fn call(function: Math, arguments: &[f64]) -> f64 {
    let (x, y) = (arguments[0], arguments[arguments.len().min(2) - 1]);
    match function {
        Math::Floor => x.floor(),
        Math::Ceil => x.ceil(),
        Math::Trunc => x.trunc(),
        Math::Round => x.round(),
        Math::RoundTiesEven => x.round_ties_even(),
        Math::Copysign => x.copysign(y),
        Math::MulAdd => x.mul_add(y, arguments[2]),
        Math::Rem => x % y,
        Math::Sqrt => x.sqrt(),
        Math::Cbrt => x.cbrt(),
        Math::Hypot => x.hypot(y),
        Math::Powf => x.powf(y),
        Math::Exp => x.exp(),
        Math::Exp2 => x.exp2(),
        Math::ExpM1 => x.exp_m1(),
        Math::Ln => x.ln(),
        Math::Ln1p => x.ln_1p(),
        Math::Log2 => x.log2(),
        Math::Log10 => x.log10(),
        Math::Sin => x.sin(),
        Math::Cos => x.cos(),
        Math::Tan => x.tan(),
        Math::Asin => x.asin(),
        Math::Acos => x.acos(),
        Math::Atan => x.atan(),
        Math::Atan2 => x.atan2(y),
        Math::Sinh => x.sinh(),
        Math::Cosh => x.cosh(),
        Math::Tanh => x.tanh(),
        Math::Asinh => x.asinh(),
        Math::Acosh => x.acosh(),
        Math::Atanh => x.atanh(),
        Math::Erf => {
            let terms = (0..60).scan(x, |term, n| Some(std::mem::replace(term, *term * -x * x / f64::from(n + 1))));
            let sum: f64 = terms.zip((1..).step_by(2)).map(|(term, odd)| term / f64::from(odd)).sum();
            sum * std::f64::consts::FRAC_2_SQRT_PI
        }
    }
}

fn run(body: &Body, value: Value, inputs: &[f64]) -> u64 {
    match &body[value].op {
        Op::Input(input) => inputs[input.index()].to_bits(),
        Op::Math(function, arguments) => {
            let arguments: Vec<f64> = arguments.iter().map(|&value| f64::from_bits(run(body, value, inputs))).collect();
            call(*function, &arguments).to_bits()
        }
        op => evaluate(body, body[value].ty, op, |operand| Some(run(body, operand, inputs))).unwrap(),
    }
}

fn slope(function: Math, at: &[f64], by: usize) -> f64 {
    let mut builder = Builder::new(Vec::new(), Span::call_site());
    let arguments: Vec<Value> = at.iter().map(|_| builder.input("x", Ty::F64)).collect();
    let result = builder.math(function, &arguments);
    let slope = function.derivative(&mut builder, &arguments, result, by);
    slope.map_or(0.0, |slope| f64::from_bits(run(builder.body(), slope, at)))
}

#[test]
fn derivatives_match_finite_differences() {
    const STEP: f64 = 1e-6;
    for &function in Math::ALL {
        let points = [[0.3, 1.7, -2.0], [-0.8, -0.35, 0.4], [2.3, -0.6, 1.0], [-1.9, 0.7, 3.0]];
        let points = points.iter().map(|point| &point[..function.arity()]);
        let defined: Vec<_> = points.filter(|at| call(function, at).is_finite()).collect();
        assert!(!defined.is_empty(), "no point lies in the domain of {function:?}");
        for (at, by) in defined.into_iter().flat_map(|at| (0..at.len()).map(move |by| (at, by))) {
            let moved = |step| {
                let mut at = at.to_vec();
                at[by] += step;
                call(function, &at)
            };
            let (got, want) = (slope(function, at, by), (moved(STEP) - moved(-STEP)) / (2.0 * STEP));
            assert!((got - want).abs() < 1e-7, "{function:?} by {by} at {at:?}: {got}, not {want}");
        }
    }
}

#[test]
fn derivatives_are_finite_at_the_usual_trouble_spots() {
    assert_eq!(0.0 * slope(Math::Exp, &[1000.0], 0), 0.0);
    assert_eq!(0.0 * slope(Math::Cosh, &[-1000.0], 0), 0.0);
    assert_eq!(slope(Math::Tanh, &[1000.0], 0), 0.0);
    assert_eq!(slope(Math::Powf, &[0.0, 2.0], 0), 0.0);
    assert_eq!(slope(Math::Powf, &[0.0, 0.0], 0), 0.0);
    assert_eq!(slope(Math::Powf, &[0.0, 2.0], 1), 0.0);
    assert_eq!(slope(Math::Powf, &[-2.0, 3.0], 0), 12.0);
    assert_eq!(slope(Math::Hypot, &[0.0, 0.0], 0), 0.0);
    assert_eq!(slope(Math::Atan2, &[0.0, 0.0], 1), 0.0);
}

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn all_methods() -> impl Iterator<Item = String> {
    [Prim::U32, Prim::I32, Prim::F32, Prim::Bool].into_iter().flat_map(method_names)
}

/// The conformance suite holds each device to the bounds on that page.
#[test]
fn the_documented_bounds_are_those_of_the_table() {
    let page = read("docs/reference/math.md");
    for &function in Math::ALL {
        let name = if function == Math::Rem { "%" } else { function.name() };
        let [cpu, wgsl] = [Dialect::Cpu, Dialect::Wgsl].map(|dialect| function.error_bound(dialect));
        let row = format!("| `{name}` | {cpu} | {wgsl} |");
        assert!(page.contains(&row), "docs/reference/math.md lacks {row}");
    }
}

#[test]
fn every_method_is_documented() {
    let page = read("docs/reference/math.md");
    let families = ["wrapping_", "checked_", "overflowing_", "saturating_"];
    for name in all_methods() {
        let stem = families.iter().find_map(|family| name.strip_prefix(family)).unwrap_or(&name);
        assert!(page.contains(&format!("`{stem}`")), "docs/reference/math.md does not list `{name}`");
    }
}

#[test]
fn every_method_has_a_conformance_case() {
    let files = ["integers", "floats", "casts", "functions"];
    let cases = files.map(|file| read(&format!("tests/conformance/numbers/{file}.rs"))).concat();
    for name in all_methods() {
        let is_called = ['.', ':'].iter().any(|before| cases.contains(&format!("{before}{name}(")));
        assert!(is_called, "no case calls `{name}`");
    }
}
