//! Associated constants.

use std::f64::consts;

use super::Prim;
use crate::ir::Ty;

/// An associated constant such as `f32::MAX`, `u8::BITS` or `T::ZERO`: its type and the bits of its
/// [`Op::Const`](crate::ir::Op::Const).
pub fn constant(prim: Prim, name: &str) -> Option<(Prim, u64)> {
    if prim.is_integer() {
        return match name {
            "MIN" => Some(integer(prim, prim.lowest())),
            "MAX" => Some(integer(prim, prim.highest())),
            "BITS" => Some(integer(Prim::U32, prim.bits().into())),
            _ => None,
        };
    }
    match name {
        _ if !prim.is_float() => None,
        "ZERO" => Some(float(prim, 0.0)),
        "ONE" => Some(float(prim, 1.0)),
        "INFINITY" => Some(float(prim, f64::INFINITY)),
        "NEG_INFINITY" => Some(float(prim, f64::NEG_INFINITY)),
        "NAN" if prim.ty() == Ty::F32 => Some((prim, f32::NAN.to_bits().into())),
        "NAN" => Some((prim, f64::NAN.to_bits())),
        _ => limit(prim, name).or_else(|| half_constant(prim, name)),
    }
}

/// The bits of the significand, and the least power of two that overflows.
fn layout(prim: Prim) -> Option<(i32, i32)> {
    match prim {
        Prim::F16 => Some((11, 16)),
        Prim::BF16 => Some((8, 128)),
        Prim::F32 => Some((24, 128)),
        Prim::F64 => Some((53, 1024)),
        _ => None,
    }
}

/// The constants that follow from a float's layout.
fn limit(prim: Prim, name: &str) -> Option<(Prim, u64)> {
    let (digits, max_exp) = layout(prim)?;
    let (epsilon, least_normal) = (power_of_two(1 - digits), power_of_two(2 - max_exp));
    let max = (2.0 - epsilon) * power_of_two(max_exp - 1);
    Some(match name {
        "MAX" => float(prim, max),
        "MIN" => float(prim, -max),
        "EPSILON" => float(prim, epsilon),
        "MIN_POSITIVE" => float(prim, least_normal),
        "RADIX" => integer(Prim::U32, 2),
        "MANTISSA_DIGITS" => integer(Prim::U32, digits.into()),
        "DIGITS" => integer(Prim::U32, -epsilon.log10() as i128),
        "MAX_EXP" => integer(Prim::I32, max_exp.into()),
        "MIN_EXP" => integer(Prim::I32, (3 - max_exp).into()),
        "MAX_10_EXP" => integer(Prim::I32, max.log10() as i128),
        "MIN_10_EXP" => integer(Prim::I32, least_normal.log10() as i128),
        _ => return None,
    })
}

/// What the `half` crate has beyond the constants of `f32`.
fn half_constant(prim: Prim, name: &str) -> Option<(Prim, u64)> {
    let (digits, max_exp) = layout(prim).filter(|_| prim.bits() == 16)?;
    let least = power_of_two(3 - max_exp - digits);
    let number = match name {
        "NEG_ZERO" => return Some(float(prim, -0.0)),
        "NEG_ONE" => -1.0,
        "MIN_POSITIVE_SUBNORMAL" => least,
        "MAX_SUBNORMAL" => power_of_two(2 - max_exp) - least,
        "E" => consts::E,
        "PI" => consts::PI,
        "FRAC_1_PI" => consts::FRAC_1_PI,
        "FRAC_1_SQRT_2" => consts::FRAC_1_SQRT_2,
        "FRAC_2_PI" => consts::FRAC_2_PI,
        "FRAC_2_SQRT_PI" => consts::FRAC_2_SQRT_PI,
        "FRAC_PI_2" => consts::FRAC_PI_2,
        "FRAC_PI_3" => consts::FRAC_PI_3,
        "FRAC_PI_4" => consts::FRAC_PI_4,
        "FRAC_PI_6" => consts::FRAC_PI_6,
        "FRAC_PI_8" => consts::FRAC_PI_8,
        "LN_10" => consts::LN_10,
        "LN_2" => consts::LN_2,
        "LOG10_E" => consts::LOG10_E,
        "LOG10_2" => consts::LOG10_2,
        "LOG2_E" => consts::LOG2_E,
        "LOG2_10" => consts::LOG2_10,
        "SQRT_2" => consts::SQRT_2,
        _ => return None,
    };
    let spacing = power_of_two(number.abs().log2().floor() as i32 + 1 - digits);
    Some(float(prim, (number / spacing).round_ties_even() * spacing))
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

fn integer(prim: Prim, number: i128) -> (Prim, u64) {
    (prim, if prim.bits() == 64 { number as u64 } else { (number as u32).into() })
}

fn float(prim: Prim, number: f64) -> (Prim, u64) {
    (prim, if prim.ty() == Ty::F32 { (number as f32).to_bits().into() } else { number.to_bits() })
}
