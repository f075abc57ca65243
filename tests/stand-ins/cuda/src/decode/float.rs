//! Floating-point arithmetic.
//!
//! The `.approx` forms are worked out in `f64` and rounded, so they are more accurate than on hardware.

use super::{Decoder, Result};
use crate::ptx::{Class, Type};
use crate::rounding::{Format, Rounding};

/// The modifiers that change an operation's inputs and result, rather than the operation.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Adjustments {
    flush: bool,
    saturate: bool,
    relu: bool,
}

impl Adjustments {
    pub(super) fn take(d: &mut Decoder) -> Self {
        Self { flush: d.flag("ftz"), saturate: d.flag("sat"), relu: d.flag("relu") }
    }

    /// For conversions, where `.ftz` concerns only `f32`.
    pub(super) fn flushing_only_f32(self, format: Format) -> Self {
        Self { flush: self.flush && format == Format::F32, ..self }
    }

    #[inline(always)]
    pub(super) fn input(self, format: Format, bits: u64) -> f64 {
        format.value(if self.flush { format.flush(bits) } else { bits })
    }

    #[inline(always)]
    pub(super) fn result(self, format: Format, bits: u64) -> u64 {
        let bits = if self.flush { format.flush(bits) } else { bits };
        if !(self.saturate || self.relu) {
            return bits;
        }
        match format.value(bits) {
            value if value.is_nan() && self.saturate => 0,
            value if value <= 0.0 => 0,
            value if value > 1.0 && self.saturate => format.round(1.0, Rounding::Zero),
            _ => bits,
        }
    }
}

/// Takes up to three operands, and gives the bits of the rounded result.
type Operation = Box<dyn Fn([f64; 3]) -> u64 + Send + Sync>;

pub(super) fn decode(d: &mut Decoder) -> Result {
    let ty = d.ty()?;
    let format = ty.format().ok_or("expected a float type")?;
    let adjustments = Adjustments::take(d);
    let sign = if ty.class == Class::Packed(format) { format.sign() * 0x1_0001 } else { format.sign() };
    let plain = adjustments == Adjustments::default();
    match d.name {
        "copysign" => return d.map(ty, move |[a, b]| (a & sign) | (b & !sign)),
        "neg" if plain => return d.map(ty, move |[a]| a ^ sign),
        "abs" if plain => return d.map(ty, move |[a]| a & !sign),
        "min" | "max" if plain && ty == Type::F32 => {
            let pick = picker(d);
            return d.map(ty, move |[a, b]| write_f32(pick(read_f32(a).into(), read_f32(b).into()) as f32));
        }
        _ => {}
    }
    let approximate = d.any_of(&["approx", "full"]);
    let rounding = d.rounding("").unwrap_or(Rounding::NearestEven);
    if plain
        && approximate.is_none()
        && rounding == Rounding::NearestEven
        && let Some(decoded) = native(d, ty)
    {
        return decoded;
    }
    let (arity, operation) = match approximate {
        Some("approx") => approximation(d.name, format, adjustments)?,
        _ => exact(d, format, rounding)?,
    };
    let (result, mut sources) = (d.destination()?, [d.builder.constant(0); 3]);
    for source in &mut sources[..arity] {
        *source = d.source(ty)?;
    }
    d.compute([result], sources, move |[a, b, c]| {
        let one = |shift: u32| {
            let input = |bits: u64| adjustments.input(format, bits >> shift);
            adjustments.result(format, operation([input(a), input(b), input(c)]))
        };
        [if ty.class == Class::Packed(format) { one(0) | one(16) << 16 } else { one(0) }]
    })
}

/// The common operations, which the host's own instructions do a warp at a time.
fn native(d: &mut Decoder, ty: Type) -> Option<Result> {
    macro_rules! operations {
        ($read:expr, $write:expr) => {
            match d.name {
                "add" => d.map(ty, |[a, b]| $write($read(a) + $read(b))),
                "sub" => d.map(ty, |[a, b]| $write($read(a) - $read(b))),
                "mul" => d.map(ty, |[a, b]| $write($read(a) * $read(b))),
                "div" => d.map(ty, |[a, b]| $write($read(a) / $read(b))),
                "fma" | "mad" => d.map(ty, |[a, b, c]| $write($read(a).mul_add($read(b), $read(c)))),
                "rcp" => d.map(ty, |[a]| $write($read(a).recip())),
                "sqrt" => d.map(ty, |[a]| $write($read(a).sqrt())),
                _ => return None,
            }
        };
    }
    Some(match ty {
        Type::F32 => operations!(read_f32, write_f32),
        Type::F64 => operations!(f64::from_bits, f64::to_bits),
        _ => return None,
    })
}

#[inline]
pub(super) fn read_f32(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

#[inline]
fn write_f32(value: f32) -> u64 {
    if value.is_nan() { Format::F32.nan() } else { u64::from(value.to_bits()) }
}

fn exact(d: &mut Decoder, format: Format, rounding: Rounding) -> Result<(usize, Operation)> {
    Ok(match d.name {
        "add" => (2, Box::new(move |[a, b, _]| format.multiply_add(a, 1.0, b, rounding))),
        "sub" => (2, Box::new(move |[a, b, _]| format.multiply_add(a, 1.0, -b, rounding))),
        "mul" => (2, Box::new(move |[a, b, _]| format.multiply(a, b, rounding))),
        "fma" | "mad" => (3, Box::new(move |[a, b, c]| format.multiply_add(a, b, c, rounding))),
        "div" => (2, Box::new(move |[a, b, _]| format.divide(a, b, rounding))),
        "rcp" => (1, Box::new(move |[a, ..]| format.divide(1.0, a, rounding))),
        "sqrt" => (1, Box::new(move |[a, ..]| format.square_root(a, rounding))),
        "neg" => (1, Box::new(move |[a, ..]| format.round(-a, rounding))),
        "abs" => (1, Box::new(move |[a, ..]| format.round(a.abs(), rounding))),
        "min" | "max" => {
            let pick = picker(d);
            (2, Box::new(move |[a, b, _]| format.round(pick(a, b), rounding)))
        }
        _ => return Err("this instruction needs .approx".into()),
    })
}

/// `min` or `max`, for which -0 is less than +0.
fn picker(d: &mut Decoder) -> impl Fn(f64, f64) -> f64 + use<> {
    let (smaller, keep_nan) = (d.name == "min", d.flag("NaN"));
    move |a, b| match (a.is_nan(), b.is_nan()) {
        (true, _) | (_, true) if keep_nan => f64::NAN,
        (true, _) => b,
        (false, false) if a.total_cmp(&b).is_lt() != smaller => b,
        (false, _) => a,
    }
}

fn approximation(name: &str, format: Format, adjustments: Adjustments) -> Result<(usize, Operation)> {
    let nearest = move |value| format.round(value, Rounding::NearestEven);
    let function: fn(f64) -> f64 = match name {
        // This multiplies by the reciprocal, which is zero for a divisor above 2^126.
        "div" => {
            let reciprocal = move |b: f64| format.value(format.flush(nearest(b.recip())));
            let divide = move |a, b: f64| if b.abs() < f32::MIN_POSITIVE.into() { a / b } else { a * reciprocal(b) };
            return Ok((2, Box::new(move |[a, b, _]| nearest(divide(a, b)))));
        }
        "rcp" => f64::recip,
        "sqrt" => f64::sqrt,
        "rsqrt" => |a| a.sqrt().recip(),
        "sin" => f64::sin,
        "cos" => f64::cos,
        "ex2" => f64::exp2,
        "lg2" => f64::log2,
        "tanh" => f64::tanh,
        _ => return Err("this instruction has no .approx form".into()),
    };
    if format == Format::F64 && adjustments.flush {
        // These forms read and write only the upper word.
        const UPPER: u64 = u64::MAX << 32;
        let truncate = |a: f64| if a.is_nan() { a } else { f64::from_bits(a.to_bits() & UPPER) };
        return Ok((1, Box::new(move |[a, ..]| nearest(function(truncate(a))) & UPPER)));
    }
    Ok((1, Box::new(move |[a, ..]| nearest(function(a)))))
}
