//! Folding gives what Rust gives, and an identity holds for every operand.

use kernova::{bf16, f16};
use kernova_compiler::ir::*;
use proc_macro2::Span;

const BINARY: [Binary; 12] = {
    use Binary::*;
    [Add, Sub, Mul, Div, Rem, Min, Max, And, Or, Xor, Shl, Shr]
};

fn builder() -> Builder {
    Builder::new(Vec::new(), Span::call_site())
}

/// The bits of `value` when every input has the bits `input`.
fn bits(body: &Body, value: Value, input: u64) -> Option<u64> {
    match &body[value].op {
        Op::Input(_) => Some(input),
        op => evaluate(body, body[value].ty, op, |operand| bits(body, operand, input)),
    }
}

/// Builds `a op b` from two literals, and from each of them with an input in place of the other.
fn each_way(ty: Ty, op: Binary, a: u64, b: u64) -> [Option<u64>; 3] {
    let right = if matches!(op, Binary::Shl | Binary::Shr) { Ty::U32 } else { ty };
    let mut builder = builder();
    let (literal_a, literal_b) = (builder.constant(ty, a), builder.constant(right, b));
    let (input_a, input_b) = (builder.input("a", ty), builder.input("b", right));
    [(literal_a, literal_b, 0), (input_a, literal_b, a), (literal_a, input_b, b)].map(|(a, b, input)| {
        let value = builder.binary(op, a, b);
        bits(builder.body(), value, input)
    })
}

#[test]
fn integer_operations_fold_as_rust_computes_them() {
    macro_rules! check {
        ($($rust:ty as $unsigned:ty: $ty:expr),*) => {$(
            let edges: [$rust; 11] = [0, 1, 2, 7, 32, 64, 65, !0, !1, <$rust>::MIN, <$rust>::MAX];
            for (a, b, op) in edges.iter().flat_map(|&a| edges.iter().flat_map(move |&b| BINARY.map(|op| (a, b, op)))) {
                let expected = match op {
                    Binary::Add => Some(a.wrapping_add(b)),
                    Binary::Sub => Some(a.wrapping_sub(b)),
                    Binary::Mul => Some(a.wrapping_mul(b)),
                    Binary::Div => a.checked_div(b),
                    Binary::Rem => a.checked_rem(b),
                    Binary::Min => Some(a.min(b)),
                    Binary::Max => Some(a.max(b)),
                    Binary::And => Some(a & b),
                    Binary::Or => Some(a | b),
                    Binary::Xor => Some(a ^ b),
                    Binary::Shl => Some(a.wrapping_shl(b as u32)),
                    Binary::Shr => Some(a.wrapping_shr(b as u32)),
                    Binary::MulHigh => unreachable!(),
                };
                let encode = |number: $rust| number as $unsigned as u64;
                let right = if matches!(op, Binary::Shl | Binary::Shr) { encode(b) & 0xFFFF_FFFF } else { encode(b) };
                assert_eq!(each_way($ty, op, encode(a), right), [expected.map(encode); 3], "{a} {op:?} {b}");
            }
        )*};
    }
    check!(u32 as u32: Ty::U32, i32 as u32: Ty::I32, u64 as u64: Ty::U64, i64 as u64: Ty::I64);
}

#[test]
fn float_identities_keep_signed_zeros_and_nans() {
    let edges = [0.0, -0.0, 1.0, -1.0, 0.25, 3.0, 16_777_216.0, 1e-30, f32::MAX, f32::NEG_INFINITY, f32::NAN];
    for (a, b) in edges.iter().flat_map(|&a| edges.map(|b| (a, b))) {
        for (op, expected) in [(Binary::Add, a + b), (Binary::Sub, a - b), (Binary::Mul, a * b), (Binary::Div, a / b)] {
            for found in each_way(Ty::F32, op, a.to_bits().into(), b.to_bits().into()) {
                let found = f32::from_bits(found.unwrap() as u32);
                assert!(
                    found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan()),
                    "{a} {op:?} {b}"
                );
            }
        }
    }
}

#[test]
fn halves_fold_as_the_half_crate_rounds_them() {
    let mut builder = builder();
    let input = builder.input("x", Ty::F32);
    let [narrow, brain] = [Format::F16, Format::BF16].map(|format| builder.round(format, input));
    // Each exponent, with fractions on and beside the ties of both formats and of their subnormals.
    let ties = (12..23).flat_map(|bit| [1 << bit, 3 << bit, 0x7F_FFFF >> bit << bit]).chain([0, 0x7F_FFFE]);
    for (high, fraction) in ties.flat_map(|tie: u32| (0..512).map(move |high| (high << 23, tie & 0x7F_FFFF))) {
        for number in [u32::MAX, 0, 1].map(|offset| f32::from_bits((high | fraction).wrapping_add(offset))) {
            for (value, expected) in
                [(narrow, f16::from_f32(number).to_f32()), (brain, bf16::from_f32(number).to_f32())]
            {
                let found = f32::from_bits(bits(builder.body(), value, number.to_bits().into()).unwrap() as u32);
                assert!(found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan()), "{number:e}");
            }
        }
    }
}

#[test]
fn a_value_used_outside_its_block_is_reported() {
    let mut builder = builder();
    let (flag, mut inner) = (builder.input("flag", Ty::Bool), None);
    builder.when(flag, |builder| inner = Some(builder.unary(Unary::Not, flag)));
    builder.declare("outer", inner.unwrap());
    let error = verify(&builder.finish(), &[], Span::call_site()).unwrap_err();
    assert!(error.to_string().contains("is used where it does not exist"), "{error}");
}
