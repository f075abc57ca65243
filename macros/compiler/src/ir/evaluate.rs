//! What each pure operation gives for known operands. Numbers are encoded as in [`Op::Const`].

use super::{Binary, Body, Compare, Format, Math, Op, Ty, Unary, Value};

/// The result of `op`, given the bits of its operands. There is none if an operand is unknown, or if
/// the result is unspecified, depends on a type parameter, or may differ between devices.
pub fn evaluate(body: &Body, ty: Ty, op: &Op, bits: impl Fn(Value) -> Option<u64>) -> Option<u64> {
    let number = |value: Value| Number::decode(body[value].ty, bits(value)?);
    match *op {
        Op::Const(bits) => Some(bits),
        Op::Unary(op, a) => unary(op, body[a].ty, bits(a)?),
        Op::Binary(op, a, b) => match (number(a)?, number(b)?) {
            (Number::Integer(a), Number::Integer(b)) => integer_binary(op, ty, a, b),
            (Number::Float(a), Number::Float(b)) => float_binary(op, ty, a, b),
            _ => None,
        },
        Op::Compare(op, a, b) => Some(compare(op, number(a)?, number(b)?).into()),
        Op::Select(condition, a, b) => bits(if bits(condition)? != 0 { a } else { b }),
        Op::Cast(a) => cast(number(a)?, ty),
        Op::Bitcast(a) => bits(a),
        Op::Round(Format::U8, a) => Some(bits(a)? & 0xFF),
        Op::Round(format, a) => {
            let half = Half::of(format)?;
            encode_float(ty, half.unpack(half.pack(number(a)?.float()?)))
        }
        Op::Pack(format, a) => Some(Half::of(format)?.pack(number(a)?.float()?)),
        Op::Unpack(format, a) => encode_float(ty, Half::of(format)?.unpack(bits(a)?)),
        Op::Math(function, ref arguments) => {
            let arguments: Vec<f64> = arguments.iter().map(|&a| number(a)?.float()).collect::<Option<_>>()?;
            exact_math(function, ty, &arguments)
        }
        Op::Dot4 { a, b, sum } => {
            let [a, b] = [bits(a)?, bits(b)?].map(|word| (word as u32).to_le_bytes().map(|byte| i32::from(byte as i8)));
            let products: i32 = a.iter().zip(b).map(|(a, b)| a * b).sum();
            Some((bits(sum)? as u32).wrapping_add_signed(products).into())
        }
        Op::SpecConstant(_) | Op::Input(_) | Op::Builtin(_) => None,
        Op::Bound | Op::Get(_) | Op::Load(_) | Op::Atomic(..) | Op::Collective(..) | Op::CustomDerivative(_) => None,
    }
}

/// Wide enough to hold a number of any concrete type exactly.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub(super) fn decode(ty: Ty, bits: u64) -> Option<Number> {
        Some(match ty {
            Ty::Bool | Ty::U32 | Ty::U64 => Number::Integer(bits.into()),
            Ty::I32 => Number::Integer((bits as i32).into()),
            Ty::I64 => Number::Integer((bits as i64).into()),
            Ty::F32 => Number::Float(f32::from_bits(bits as u32).into()),
            Ty::F64 => Number::Float(f64::from_bits(bits)),
            Ty::Param(_) => return None,
        })
    }

    pub(super) fn integer(self) -> Option<i128> {
        if let Number::Integer(number) = self { Some(number) } else { None }
    }

    fn float(self) -> Option<f64> {
        if let Number::Float(number) = self { Some(number) } else { None }
    }
}

fn width(ty: Ty) -> u32 {
    match ty {
        Ty::Bool => 1,
        Ty::I32 | Ty::U32 | Ty::F32 => 32,
        Ty::I64 | Ty::U64 | Ty::F64 | Ty::Param(_) => 64,
    }
}

/// Every bit that a number of this type has.
pub(super) fn all_ones(ty: Ty) -> u64 {
    u64::MAX >> (64 - width(ty))
}

fn encode_float(ty: Ty, number: f64) -> Option<u64> {
    match ty {
        Ty::F32 => Some((number as f32).to_bits().into()),
        Ty::F64 => Some(number.to_bits()),
        _ => None,
    }
}

fn unary(op: Unary, ty: Ty, bits: u64) -> Option<u64> {
    let (sign, padding) = (1 << (width(ty) - 1), 64 - width(ty));
    let result = match (op, Number::decode(ty, bits)?) {
        (Unary::Neg, Number::Integer(a)) => -a as u64,
        (Unary::Abs, Number::Integer(a)) => a.unsigned_abs() as u64,
        (Unary::Neg, Number::Float(_)) => bits ^ sign,
        (Unary::Abs, Number::Float(_)) => bits & !sign,
        (Unary::Not, _) => !bits,
        (Unary::CountOnes, _) => bits.count_ones().into(),
        (Unary::LeadingZeros, _) => (bits.leading_zeros() - padding).into(),
        (Unary::TrailingZeros, _) => bits.trailing_zeros().min(width(ty)).into(),
        (Unary::ReverseBits, _) => bits.reverse_bits() >> padding,
        (Unary::IsNan, a) => a.float()?.is_nan().into(),
        (Unary::IsFinite, a) => a.float()?.is_finite().into(),
    };
    Some(result & all_ones(ty))
}

fn integer_binary(op: Binary, ty: Ty, a: i128, b: i128) -> Option<u64> {
    let overflows = b == -1 && a == -(1 << (width(ty) - 1));
    let amount = b as u32 % width(ty);
    let result = match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a.wrapping_mul(b),
        Binary::Div | Binary::Rem if b == 0 || overflows => return None,
        Binary::Div => a / b,
        Binary::Rem => a % b,
        Binary::MulHigh => a.wrapping_mul(b) >> 32,
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => a << amount,
        Binary::Shr => a >> amount,
    };
    Some(result as u64 & all_ones(ty))
}

// An `f64` has more than twice the digits of an `f32`, so rounding these twice changes nothing.
fn float_binary(op: Binary, ty: Ty, a: f64, b: f64) -> Option<u64> {
    let result = match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        _ => return None,
    };
    encode_float(ty, result)
}

fn compare(op: Compare, a: Number, b: Number) -> bool {
    match op {
        Compare::Eq => a == b,
        Compare::Ne => a != b,
        Compare::Lt => a < b,
        Compare::Le => a <= b,
        Compare::Gt => a > b,
        Compare::Ge => a >= b,
    }
}

fn cast(a: Number, to: Ty) -> Option<u64> {
    Some(match (a, to) {
        (_, Ty::Bool | Ty::Param(_)) => return None,
        (Number::Integer(a), Ty::F32) => (a as f32).to_bits().into(),
        (Number::Integer(a), Ty::F64) => (a as f64).to_bits(),
        (Number::Integer(a), Ty::I32 | Ty::U32 | Ty::I64 | Ty::U64) => a as u64 & all_ones(to),
        (Number::Float(a), Ty::F32 | Ty::F64) => encode_float(to, a)?,
        (Number::Float(a), Ty::I32) => (a as i32 as u32).into(),
        (Number::Float(a), Ty::U32) => (a as u32).into(),
        (Number::Float(a), Ty::I64) => a as i64 as u64,
        (Number::Float(a), Ty::U64) => a as u64,
    })
}

/// The other functions are left to the device, so that a literal gives what a loaded number would.
fn exact_math(function: Math, ty: Ty, arguments: &[f64]) -> Option<u64> {
    let result = match (function, arguments) {
        (Math::Floor, [a]) => a.floor(),
        (Math::Ceil, [a]) => a.ceil(),
        (Math::Trunc, [a]) => a.trunc(),
        (Math::Round, [a]) => a.round(),
        (Math::RoundTiesEven, [a]) => a.round_ties_even(),
        (Math::Sqrt, [a]) => a.sqrt(),
        (Math::Copysign, [a, b]) => a.copysign(*b),
        (Math::Rem, [a, b]) => a % b,
        (Math::MulAdd, &[a, b, c]) if ty == Ty::F32 => (a as f32).mul_add(b as f32, c as f32).into(),
        (Math::MulAdd, &[a, b, c]) => a.mul_add(b, c),
        _ => return None,
    };
    encode_float(ty, result)
}

/// A 16-bit float format.
#[derive(Clone, Copy)]
struct Half {
    fraction_bits: i32,
    bias: i32,
}

impl Half {
    fn of(format: Format) -> Option<Half> {
        match format {
            Format::F16 => Some(Half { fraction_bits: 10, bias: 15 }),
            Format::BF16 => Some(Half { fraction_bits: 7, bias: 127 }),
            _ => None,
        }
    }

    fn infinity(self) -> u64 {
        0x7FFF >> self.fraction_bits << self.fraction_bits
    }

    fn pack(self, number: f64) -> u64 {
        let sign = number.to_bits() >> 63 << 15;
        if number.is_nan() {
            return sign | self.infinity() | 1 << (self.fraction_bits - 1);
        }
        let exponent = ((number.abs().to_bits() >> 52) as i32 - 1023).clamp(1 - self.bias, self.bias + 1);
        let digits = (number.abs() * power_of_two(self.fraction_bits - exponent)).round_ties_even() as u32;
        // The leading one, or a carry out of the fraction, adds itself to the exponent.
        let magnitude = (((exponent + self.bias - 1) as u64) << self.fraction_bits) + u64::from(digits);
        sign | magnitude.min(self.infinity())
    }

    fn unpack(self, bits: u64) -> f64 {
        let one = 1 << self.fraction_bits;
        let (field, fraction) = ((bits & 0x7FFF) >> self.fraction_bits, bits & (one - 1));
        let magnitude = if bits & self.infinity() == self.infinity() {
            if fraction == 0 { f64::INFINITY } else { f64::NAN }
        } else {
            let digits = if field == 0 { fraction } else { fraction | one };
            digits as f64 * power_of_two(field.max(1) as i32 - self.bias - self.fraction_bits)
        };
        if bits & 0x8000 == 0 { magnitude } else { -magnitude }
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
